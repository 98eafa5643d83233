//! Threads: named ones, and workers that come when there is work and go when there is none.

use std::io;
use std::sync::{Arc, LazyLock, Mutex};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use crossbeam_channel::{Sender, bounded};

use super::{Allowance, lock};

const LINGER: Duration = Duration::from_secs(20);

type Work = Box<dyn FnOnce() + Send>;

/// Failing to start a thread ends the process, as any panic does.
pub fn spawn<R: Send + 'static>(name: &str, run: impl FnOnce() -> R + Send + 'static) -> JoinHandle<R> {
    thread::Builder::new().name(name.to_owned()).spawn(run).expect("the system has no room for a thread")
}

/// Work never waits here. Whoever hands it out bounds how much is under way, and so the threads.
#[derive(Clone)]
pub struct Pool {
    name: &'static str,
    /// The last to come is the first to be given work, so that those left over from a burst leave.
    idle: Arc<Mutex<Vec<Sender<Work>>>>,
}

impl Pool {
    pub fn new(name: &'static str) -> Self {
        Self { name, idle: Arc::default() }
    }

    pub fn run(&self, work: impl FnOnce() + Send + 'static) {
        let worker = lock(&self.idle).pop();
        let _ = worker.unwrap_or_else(|| self.hire()).send(Box::new(work));
    }

    fn hire(&self) -> Sender<Work> {
        let ((worker, given), idle) = (bounded::<Work>(1), self.idle.clone());
        let me = worker.clone();
        spawn(self.name, move || {
            loop {
                if let Ok(work) = given.recv_timeout(LINGER) {
                    work();
                    lock(&idle).push(me.clone());
                // If it is no longer listed, work is on its way.
                } else if lock(&idle).extract_if(.., |other| other.same_channel(&me)).next().is_some() {
                    return;
                }
            }
        });
        worker
    }
}

/// For brief work that takes much memory. The allocator keeps what a thread has freed for that thread, so
/// such work costs least if one thread does all of it.
pub(super) fn one_at_a_time<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> T {
    static WORKER: LazyLock<Mutex<Pool>> = LazyLock::new(|| Mutex::new(Pool::new("large records")));
    let (worker, (answer, answered)) = (lock(&WORKER), bounded(1));
    worker.run(move || _ = answer.send(work()));
    answered.recv().expect("a panic ends the process")
}

/// Gives each connection a thread, and closes at once those that come while `most` are open.
pub fn serve<S: Send + 'static>(
    incoming: impl Iterator<Item = io::Result<S>>,
    name: &'static str,
    most: usize,
    handle: impl Fn(S) + Send + Sync + 'static,
) {
    let (handle, pool, room) = (Arc::new(handle), Pool::new(name), Allowance::new(most));
    for connection in incoming {
        match (connection, room.try_take(1)) {
            (Ok(connection), Some(permit)) => {
                let handle = handle.clone();
                pool.run(move || {
                    handle(connection);
                    drop(permit);
                });
            }
            (Ok(_), None) => log::debug!("{name}: a connection past the limit of {most} was closed"),
            (Err(error), _) => {
                log::warn!("{name}: cannot accept a connection: {error}");
                // Running out of descriptors would otherwise spin.
                thread::sleep(Duration::from_millis(200));
            }
        }
    }
}
