//! Threads: named ones, and workers that come when there is work and go when there is none.

use std::io;
use std::sync::{Arc, LazyLock, Mutex};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use crossbeam_channel::{Receiver, Sender, bounded, unbounded};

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
    work: (Sender<Work>, Receiver<Work>),
    /// Waiting workers that no work is promised to.
    idle: Arc<Mutex<usize>>,
}

impl Pool {
    pub fn new(name: &'static str) -> Self {
        Self { name, work: unbounded(), idle: Arc::default() }
    }

    pub fn run(&self, work: impl FnOnce() + Send + 'static) {
        if self.claim_idle_worker() {
            let _ = self.work.0.send(Box::new(work));
            return;
        }
        let pool = self.clone();
        spawn(self.name, move || {
            work();
            while let Some(work) = pool.next() {
                work();
            }
        });
    }

    fn next(&self) -> Option<Work> {
        *lock(&self.idle) += 1;
        loop {
            match self.work.1.recv_timeout(LINGER) {
                Ok(work) => return Some(work),
                Err(_) if self.claim_idle_worker() => return None,
                Err(_) => {}
            }
        }
    }

    fn claim_idle_worker(&self) -> bool {
        let mut idle = lock(&self.idle);
        idle.checked_sub(1).map(|fewer| *idle = fewer).is_some()
    }
}

/// For brief work that takes much memory. The allocator keeps what a thread has freed for that thread, so
/// such work costs least if one thread does all of it.
pub(super) fn one_at_a_time<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> T {
    static WORKER: LazyLock<Sender<Work>> = LazyLock::new(|| {
        let (worker, waiting) = unbounded::<Work>();
        spawn("large records", move || waiting.iter().for_each(|work| work()));
        worker
    });
    let (answer, answered) = bounded(1);
    let _ = WORKER.send(Box::new(move || _ = answer.send(work())));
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
