//! The engine's thread. It runs jobs, and passes what they decided to the writer without waiting for it.

use std::collections::HashSet;
use std::sync::Arc;

use crossbeam_channel::{Receiver, RecvTimeoutError, Sender, unbounded};

use super::clock::{SteadyClock, wall_time};
use super::writer::{Batch, Writer};
use super::{Desk, Job, Office, Step, spawn};
use crate::config::Home;
use crate::engine::{Effect, Engine, Limits};
use crate::ledger::{self, Files, Ledger, OsDisk};

/// Small enough that the writer can start on one batch while the next is decided.
const JOBS_PER_BATCH: usize = 128;

/// A replayed ledger whose threads are still to start.
pub struct Opened {
    pub office: Office,
    engine: Engine,
    ledger: Ledger,
    clock: SteadyClock,
    jobs: Receiver<Job>,
}

/// The caller must hold the ledger's lock.
pub fn open(home: &Home, limits: Limits) -> Result<Opened, ledger::Error> {
    let clock = SteadyClock::start();
    let mut engine = Engine::new(limits, clock.now());
    let mut named = HashSet::new();
    let ledger = Ledger::open(Arc::new(OsDisk::new(home.dir())), wall_time(), |line| {
        named.extend(engine.replay(line)?.files().into_iter().map(|file| file.file.clone()));
        Ok(())
    })?;
    engine.resume(ledger.last_seq());
    let files = Files::new(&home.files());
    files.tidy(&named).map_err(|source| ledger::Error::Disk { action: "tidy the files of", source })?;
    // What waits here is bounded by the office's allowance.
    let (desk, jobs) = unbounded();
    let office = Office::new(Arc::new(desk), ledger.reader(), files);
    Ok(Opened { office, engine, ledger, clock, jobs })
}

impl Opened {
    /// `carry_out` gets each effect once its records are on the disk. It must not block or post.
    pub fn start(self, carry_out: impl FnMut(Effect) + Send + 'static) -> Writer {
        let Self { office, engine, ledger, clock, jobs } = self;
        let writer = Writer::start(ledger, office, carry_out);
        let handle = writer.clone();
        spawn("engine", move || decide(engine, clock, &jobs, &writer));
        handle
    }
}

impl Desk for Sender<Job> {
    fn submit(&self, job: Job) {
        let _ = self.send(job);
    }
}

fn decide(mut engine: Engine, clock: SteadyClock, jobs: &Receiver<Job>, writer: &Writer) {
    let (mut first, mut watchers) = (None, Vec::new());
    loop {
        engine.advance(clock.now());
        let (mut then, earlier_watchers) = (Vec::new(), std::mem::take(&mut watchers));
        let fresh = first.into_iter().chain(jobs.try_iter().take(JOBS_PER_BATCH));
        let mut run = |engine: &mut Engine, mut job: Job, again: &mut Vec<Job>| match job(engine) {
            Step::Done => {}
            Step::Then(after) => then.push(after),
            Step::Again => again.push(job),
        };
        let mut waiting = earlier_watchers;
        fresh.for_each(|job| run(&mut engine, job, &mut waiting));
        let output = engine.output();
        // Watchers only look, and they look last, at all that this round did.
        waiting.into_iter().for_each(|job| run(&mut engine, job, &mut watchers));
        if !(output.records.is_empty() && output.effects.is_empty() && then.is_empty()) {
            writer.commit(Batch { at: wall_time(), output, then });
        }
        first = match engine.next_wake().map(|at| jobs.recv_deadline(clock.instant(at))) {
            Some(Ok(job)) => Some(job),
            Some(Err(RecvTimeoutError::Timeout)) => None,
            Some(Err(RecvTimeoutError::Disconnected)) | None => return,
        };
    }
}
