//! The steps from a job to its acknowledgement, with no thread and no clock: decide, commit, release.

use std::collections::HashSet;
use std::sync::Arc;

use super::{AfterCommit, Job, Step};
use crate::engine::{Effect, Engine, Limits, Output};
use crate::ledger::{Disk, Error, Ledger, Millis};

/// What one round decided, and what waits for that to be on the disk.
pub struct Batch {
    at: Millis,
    pub output: Output,
    then: Vec<AfterCommit>,
}

/// The engine, with the jobs that watch it.
pub struct Decider {
    pub engine: Engine,
    watchers: Vec<Job>,
}

/// The ledger, with what waits for its next commit.
pub struct Committer {
    pub(super) ledger: Ledger,
    waiting: Vec<(Vec<AfterCommit>, Vec<Effect>)>,
}

/// Only a commit gives one, so nothing can be acknowledged before its fsync.
#[must_use]
pub struct Committed(Vec<(Vec<AfterCommit>, Vec<Effect>)>);

/// Opens the ledger and resumes from it. Also gives the stored files that it names.
pub fn replay(
    disk: Arc<dyn Disk>,
    limits: Limits,
    now: Millis,
) -> Result<(Decider, Committer, HashSet<String>), Error> {
    let (mut engine, mut named) = (Engine::new(limits, now), HashSet::new());
    let ledger = Ledger::open(disk, now, |line| {
        named.extend(engine.replay(line)?.files().into_iter().map(|file| file.file.clone()));
        Ok(())
    })?;
    engine.resume(ledger.last_seq());
    Ok((Decider { engine, watchers: Vec::new() }, Committer { ledger, waiting: Vec::new() }, named))
}

impl Decider {
    /// Acts on what is due by the steady time `now`, and runs the jobs. `at` is the time of day.
    pub fn round(&mut self, now: Millis, at: Millis, jobs: impl Iterator<Item = Job>) -> Option<Batch> {
        let (engine, mut then) = (&mut self.engine, Vec::new());
        engine.advance(now);
        let mut run = |engine: &mut Engine, mut job: Job, again: &mut Vec<Job>| match job(engine) {
            Step::Done => {}
            Step::Then(after) => then.push(after),
            Step::Again => again.push(job),
        };
        let mut waiting = std::mem::take(&mut self.watchers);
        jobs.for_each(|job| run(engine, job, &mut waiting));
        let output = engine.output();
        // Watchers only look, and they look last, at all that this round did.
        waiting.into_iter().for_each(|job| run(engine, job, &mut self.watchers));
        let is_empty = output.records.is_empty() && output.effects.is_empty() && then.is_empty();
        (!is_empty).then_some(Batch { at, output, then })
    }
}

impl Committer {
    pub fn ledger(&self) -> &Ledger {
        &self.ledger
    }

    pub fn stage(&mut self, Batch { at, output, then }: Batch) -> Result<(), Error> {
        output.records.iter().try_for_each(|(seq, record)| self.ledger.append(*seq, at, record))?;
        self.waiting.push((then, output.effects));
        Ok(())
    }

    /// One fsync for all that is staged. Only [`Error::Full`] allows another try.
    pub fn commit(&mut self) -> Result<Committed, Error> {
        self.ledger.commit()?;
        Ok(Committed(std::mem::take(&mut self.waiting)))
    }

    /// A full disk only costs the seal.
    pub fn close(self, now: Millis) -> Result<(), Error> {
        match self.ledger.close(now) {
            Err(Error::Full(_)) => Ok(()),
            result => result,
        }
    }
}

impl Committed {
    /// Acknowledges, and hands over the effects, in the order in which they were decided.
    pub fn release(self, mut carry_out: impl FnMut(Effect)) {
        for (then, effects) in self.0 {
            then.into_iter().for_each(|after| after());
            effects.into_iter().for_each(&mut carry_out);
        }
    }
}
