//! The engine at work: its thread, the ledger's writer, and the handle through which every other
//! thread reaches them. Also the contract that a channel fulfils.

mod allowance;
mod answer;
mod batch;
mod channel;
mod clock;
mod compaction;
pub mod courier;
mod desk;
mod latency;
mod message;
mod notice;
mod pool;
mod switchboard;
mod writer;

use std::io;
use std::sync::{Arc, Weak};
use std::time::Duration;

pub use allowance::{Allowance, Permit};
pub use batch::{Batch, Committed, Committer, Decider, replay};
pub use channel::{
    Address, Brief, Channel, Context, Fate, Gate, Health, Kind, NamedRoute, Profile, SessionEvent, Settings,
    ToolCall, Turn, read_send_limits,
};
pub use clock::wall_time;
pub use compaction::{Copied, Swapped};
pub use courier::Sending;
pub use desk::{Opened, has_ledger, open};
pub use latency::{Histogram, LATENCY_BOUNDS_MS, Latencies};
pub use message::{MAX_FILES, MAX_TEXT, Message, media_type_of, send_key};
pub use notice::{Asking, LinkTemplate, Notice, iso_time, quoted};
pub use pool::{Pool, serve, spawn};
pub use switchboard::{Signal, Switchboard};
pub use writer::{DiskGauges, Writer};

use crate::engine::{Engine, EntryId, Mail, Original, Record};
use crate::failure::Failure;
use crate::ledger::{Files, Millis, Reader, Seq};

/// How much may be on its way to the disk before those who post have to wait.
const UNCOMMITTED_BYTES: usize = 2 << 20;
const BYTES_PER_JOB: usize = 256;
const LARGE_RECORD: u64 = 64 << 10;

/// Runs on the engine's thread, so it must not block.
pub type Job = Box<dyn FnMut(&mut Engine) -> Step + Send>;
/// Runs on the writer's thread, so it must not block or post.
pub type AfterCommit = Box<dyn FnOnce() + Send>;

pub enum Step {
    Done,
    /// Run this once all that the engine has recorded so far is on the disk.
    Then(AfterCommit),
    /// Run the job again after the next change.
    Again,
}

/// Wherever jobs go: the engine's thread, or a simulation. A job that is dropped was never committed.
pub trait Desk: Send + Sync {
    fn submit(&self, job: Job);

    /// For a caller that will block until the job is done. A desk with no thread must do it now.
    fn submit_awaited(&self, job: Job) {
        self.submit(job);
    }

    fn time_of_day(&self) -> Millis {
        wall_time()
    }
}

#[derive(Clone)]
pub struct Office {
    desk: Arc<dyn Desk>,
    reader: Reader,
    files: Files,
    allowance: Allowance,
}

impl Office {
    pub fn new(desk: Arc<dyn Desk>, reader: Reader, files: Files) -> Self {
        Self { desk, reader, files, allowance: Allowance::new(UNCOMMITTED_BYTES) }
    }

    /// Returns once whatever `decide` recorded, or saw, is on the disk. Its result may be acknowledged.
    pub fn call<R: Send + 'static>(
        &self,
        decide: impl FnOnce(&mut Engine) -> R + Send + 'static,
    ) -> Result<R, Failure> {
        let (answer, awaited) = answer::answer();
        self.desk.submit_awaited(job(self.reserve(0), decide, move |result| answer.give(result)));
        awaited.within(Duration::MAX).ok_or_else(stopping)
    }

    /// As [`call`](Self::call), without waiting.
    pub fn post(&self, decide: impl FnOnce(&mut Engine) + Send + 'static) {
        self.post_then(self.reserve(0), decide, drop);
    }

    /// As [`call`](Self::call), but the result goes to `then`, on the writer's thread. It must not block or post.
    pub fn post_then<R: Send + 'static>(
        &self,
        permit: Permit,
        decide: impl FnOnce(&mut Engine) -> R + Send + 'static,
        then: impl FnOnce(R) + Send + 'static,
    ) {
        self.desk.submit(job(permit, decide, then));
    }

    /// Waits for room to post about this many bytes. This is how a slow or full disk pushes back.
    pub fn reserve(&self, bytes: usize) -> Permit {
        self.allowance.take(BYTES_PER_JOB + bytes)
    }

    pub fn try_reserve(&self, bytes: usize) -> Option<Permit> {
        self.allowance.try_take(BYTES_PER_JOB + bytes)
    }

    /// Room beyond the limit, for the few small jobs of a thread that must never wait for the disk.
    pub fn overdraw(&self) -> Permit {
        self.allowance.overdraw(BYTES_PER_JOB)
    }

    pub fn post_anyway(&self, decide: impl FnOnce(&mut Engine) + Send + 'static) {
        self.post_then(self.overdraw(), decide, drop);
    }

    /// Looks at the state without waiting for the disk. What it sees must not be acknowledged.
    pub fn peek<R: Send + 'static>(
        &self,
        look: impl FnOnce(&Engine) -> R + Send + 'static,
    ) -> Result<R, Failure> {
        let (answer, awaited) = answer::answer();
        self.desk.submit_awaited(once(move |engine| {
            answer.give(look(engine));
            Step::Done
        }));
        awaited.within(Duration::MAX).ok_or_else(stopping)
    }

    /// Waits until `look` finds something and that is on the disk. `None` if it takes too long.
    pub fn wait<R: Send + 'static>(
        &self,
        timeout: Duration,
        mut look: impl FnMut(&Engine) -> Option<R> + Send + 'static,
    ) -> Option<R> {
        let (answer, awaited) = answer::answer();
        let waiting = Arc::new(());
        let (waiter, mut answer) = (Arc::downgrade(&waiting), Some(answer));
        self.desk.submit(Box::new(move |engine| match look(engine) {
            Some(found) => {
                answer.take().map_or(Step::Done, |answer| Step::Then(Box::new(move || answer.give(found))))
            }
            None if Weak::strong_count(&waiter) == 0 => Step::Done,
            None => Step::Again,
        }));
        awaited.within(timeout)
    }

    /// Compacts the ledger now. Gives its size before and after.
    pub fn compact(&self, timeout: Duration) -> Result<(u64, u64), Failure> {
        let before = self.ledger_size();
        self.call(Engine::request_compaction)?;
        match self.wait(timeout, |engine| (!engine.is_compacting()).then(|| engine.compaction_failed())) {
            Some(false) => Ok((before, self.ledger_size())),
            _ => Err(Failure::transient("compaction did not succeed; the log says why")),
        }
    }

    /// See [`Engine::retry`].
    pub fn retry(&self, entry: EntryId) -> Result<EntryId, Failure> {
        let original = self.original(entry)?;
        self.call(move |engine| engine.retry(entry, original))?
    }

    pub fn time_of_day(&self) -> Millis {
        self.desk.time_of_day()
    }

    pub fn files(&self) -> &Files {
        &self.files
    }

    pub fn ledger_size(&self) -> u64 {
        self.reader.size()
    }

    pub fn read(&self, seq: Seq) -> Result<Record, Failure> {
        self.read_part(seq, |record| record)
    }

    /// As [`read`](Self::read), for a caller that will hold only what `pick` takes of a record.
    pub fn read_part<T: Send + 'static>(
        &self,
        seq: Seq,
        pick: impl FnOnce(Record) -> T + Send + 'static,
    ) -> Result<T, Failure> {
        let reader = self.reader.clone();
        let read = move || reader.read(seq, |line| Ok(serde_json::from_slice(line.record)?)).map(pick);
        let result = if self.reader.cost(seq) > LARGE_RECORD { pool::one_at_a_time(read) } else { read() };
        result.map_err(|error| match error.kind() {
            io::ErrorKind::NotFound => Failure::refused(format!("there is no entry {seq}")),
            _ => Failure::transient(format!("cannot read the ledger: {error}")),
        })
    }

    pub fn original(&self, entry: EntryId) -> Result<Original, Failure> {
        match self.read(entry)? {
            Record::Received(mail) => Ok(Original::Mail(*mail)),
            Record::Queued(letter) => Ok(Original::Letter(*letter)),
            Record::Asked(_) => {
                Err(Failure::refused(format!("entry {entry} is a request; only its letter can be retried")))
            }
            _ => Err(Failure::refused(format!("there is no entry {entry}"))),
        }
    }

    /// An inbound entry, with the body from the record `fetched` if there is one.
    pub fn mail(&self, entry: EntryId, fetched: Option<Seq>) -> Result<Mail, Failure> {
        match (self.read(entry)?, fetched.map(|seq| self.read(seq)).transpose()?) {
            (Record::Received(mail), Some(Record::Fetched { body, .. })) => {
                Ok(Mail { body: Some(body), ..*mail })
            }
            (Record::Received(mail), None) => Ok(*mail),
            _ => Err(Failure::refused(format!("entry {entry} is not mail"))),
        }
    }
}

fn job<R: Send + 'static>(
    permit: Permit,
    decide: impl FnOnce(&mut Engine) -> R + Send + 'static,
    then: impl FnOnce(R) + Send + 'static,
) -> Job {
    once(move |engine| {
        let result = decide(engine);
        Step::Then(Box::new(move || {
            then(result);
            drop(permit);
        }))
    })
}

fn once(job: impl FnOnce(&mut Engine) -> Step + Send + 'static) -> Job {
    let mut job = Some(job);
    Box::new(move |engine| job.take().map_or(Step::Done, |job| job(engine)))
}

fn stopping() -> Failure {
    Failure::transient("clawpost is stopping")
}

/// A panic ends the process, so no lock is ever found poisoned.
pub fn lock<T>(mutex: &std::sync::Mutex<T>) -> std::sync::MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(std::sync::PoisonError::into_inner)
}
