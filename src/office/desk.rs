//! The engine's thread. It runs jobs, and passes what they decided to the writer without waiting for it.

use std::sync::Arc;

use crossbeam_channel::{Receiver, RecvTimeoutError, Sender, unbounded};

use super::clock::{SteadyClock, wall_time};
use super::{Committer, Decider, Desk, Job, Office, Writer, replay, spawn};
use crate::config::Home;
use crate::engine::{Effect, Limits};
use crate::ledger::{self, Files, OsDisk};

/// Small enough that the writer can start on one batch while the next is decided.
const JOBS_PER_BATCH: usize = 128;

/// A replayed ledger whose threads are still to start.
pub struct Opened {
    pub office: Office,
    decider: Decider,
    committer: Committer,
    clock: SteadyClock,
    jobs: Receiver<Job>,
}

/// False for a new home. The folder of files is made only once the ledger is on the disk, so it outlasts a lost one.
pub fn has_ledger(home: &Home) -> Result<bool, ledger::Error> {
    // In this order, since a first start may be making both.
    match (home.files().exists(), home.ledger().exists()) {
        (true, false) => Err(ledger::Error::Missing { file: home.ledger().display().to_string() }),
        (_, exists) => Ok(exists),
    }
}

/// The caller must hold the ledger's lock.
pub fn open(home: &Home, limits: Limits) -> Result<Opened, ledger::Error> {
    has_ledger(home)?;
    let clock = SteadyClock::start();
    let (decider, committer, named) = replay(Arc::new(OsDisk::new(home.dir())), limits, clock.now())?;
    let files = Files::new(&home.files());
    files.tidy(&named).map_err(|source| ledger::Error::Disk { action: "tidy the files of", source })?;
    // What waits here is bounded by the office's allowance.
    let (desk, jobs) = unbounded();
    let office = Office::new(Arc::new(desk), committer.ledger().reader(), files);
    Ok(Opened { office, decider, committer, clock, jobs })
}

impl Opened {
    /// `carry_out` gets each effect once its records are on the disk. It must not block or post.
    pub fn start(self, carry_out: impl FnMut(Effect) + Send + 'static) -> Writer {
        let Self { office, decider, committer, clock, jobs } = self;
        let writer = Writer::start(committer, office, carry_out);
        let handle = writer.clone();
        spawn("engine", move || decide(decider, clock, &jobs, &writer));
        handle
    }
}

impl Desk for Sender<Job> {
    fn submit(&self, job: Job) {
        let _ = self.send(job);
    }
}

fn decide(mut decider: Decider, clock: SteadyClock, jobs: &Receiver<Job>, writer: &Writer) {
    let mut first = None;
    loop {
        let fresh = first.into_iter().chain(jobs.try_iter().take(JOBS_PER_BATCH));
        if let Some(batch) = decider.round(clock.now(), wall_time(), fresh) {
            writer.commit(batch);
        }
        first = match decider.engine.next_wake().map(|at| jobs.recv_deadline(clock.instant(at))) {
            Some(Ok(job)) => Some(job),
            Some(Err(RecvTimeoutError::Timeout)) => None,
            Some(Err(RecvTimeoutError::Disconnected)) | None => return,
        };
    }
}
