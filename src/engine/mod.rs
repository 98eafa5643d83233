//! Every decision, and no input or output. Calls and the time go in; records and effects come out.
//! Whoever drives the engine must commit the records before carrying out the effects, or passing on
//! what a call returned.

mod admission;
mod answers;
mod apply;
mod approvals;
mod chores;
mod circuit;
mod compaction;
mod limits;
mod memory;
mod operator;
mod outbox;
mod record;
mod report;
mod scheduler;
mod state;
mod tables;
mod turns;

pub use admission::{Admission, Arrival, Prior};
pub use approvals::{Answer, ApprovalState, MOST_PENDING};
pub use chores::{ChoreOrder, Fetching, Task};
pub use compaction::Compaction;
pub use limits::{ChannelLimits, CircuitLimits, DAY, HOUR, Limits, MINUTE, SECOND};
pub use operator::Original;
pub use outbox::{Accepted, Position};
pub use record::{
    Answers, Body, Choice, Decision, Ending, EntryId, Key, Letter, Mail, Outcome, Part, Question, Record,
    SendKey, Sender, StoredFile, Thread, Totals,
};
pub use report::{ChannelReport, Report, Standing};
pub use tables::{IdSet, Notes, Tag, tag};
pub use turns::{TurnEnd, TurnOrder};

use crate::ledger::{Line, Millis, Seq};
use chores::Chores;
use scheduler::Scheduler;
use state::{Stage, State};
use tables::{Timer, Timers};

const SWEEP_EVERY: Millis = MINUTE;

pub struct Engine {
    state: State,
    now: Millis,
    last_seq: Seq,
    /// The last record of earlier runs.
    resumed_at: Seq,
    timers: Timers,
    scheduler: Scheduler,
    chores: Chores,
    compactor: compaction::Schedule,
    /// Why no new work is taken, if so.
    closed: Option<&'static str>,
    stopping: bool,
    output: Output,
}

#[derive(Default)]
pub struct Output {
    pub records: Vec<(Seq, Record)>,
    pub effects: Vec<Effect>,
}

pub enum Effect {
    Turn(TurnOrder),
    /// A turn is over. If it is `cancelled`, the agent does not know yet.
    TurnOver {
        turn: String,
        outcome: Option<Outcome>,
        cancelled: bool,
    },
    Chore(ChoreOrder),
    Compact(Compaction),
    Warn(String),
}

impl Engine {
    /// `now` must never go back, so it is the time of day only as of the start.
    pub fn new(limits: Limits, now: Millis) -> Self {
        Self {
            state: State { limits, ..State::default() },
            now,
            last_seq: 0,
            resumed_at: 0,
            timers: Timers::default(),
            scheduler: Scheduler::default(),
            chores: Chores::default(),
            compactor: compaction::Schedule::default(),
            closed: None,
            stopping: false,
            output: Output::default(),
        }
    }

    /// Takes in one stored line. An error means that this version does not know the record.
    pub fn replay(&mut self, line: &Line) -> Result<Record, String> {
        let record = Record::parse(line)?;
        self.last_seq = line.seq;
        // A clock that has since been set back must not leave anything in the future.
        self.state.apply(line.seq, line.at.min(self.now), &record);
        self.state.released.clear();
        Ok(record)
    }

    /// Ends replay. A crash may have come between two records that were written together.
    pub fn resume(&mut self, last_seq: Seq) {
        (self.last_seq, self.resumed_at) = (last_seq, last_seq);
        for entry in self.open_entries() {
            if entry < self.state.doubtful_before {
                let reason = "the ledger was repaired, and records about this entry may be missing";
                self.end(entry, Ending::new(Outcome::Uncertain, reason));
            }
            self.conclude_letter(entry);
            self.conclude_mail(entry);
        }
        self.resume_approvals();
        self.wake_all();
        self.sweep();
    }

    pub fn now(&self) -> Millis {
        self.now
    }

    /// Moves the clock, and acts on whatever has come due.
    pub fn advance(&mut self, now: Millis) {
        self.now = self.now.max(now);
        while let Some(timer) = self.timers.take_due(self.now) {
            match timer {
                Timer::Deadline(entry) => self.meet_deadline(entry),
                Timer::Turn(entry) => self.wake_turn(entry),
                Timer::Chore(entry) => self.wake_chore(entry),
                Timer::Budget(tag) => self.state.released.push(tag),
                Timer::Expiry(entry) => self.expire_approval(entry),
                Timer::Pause(_) => {}
                Timer::Sweep => self.sweep(),
            }
        }
    }

    /// Starts whatever can start, and hands over all that was decided since the last call.
    pub fn output(&mut self) -> Output {
        self.start_turns();
        self.start_chores();
        self.consider_compaction();
        std::mem::take(&mut self.output)
    }

    /// When [`advance`](Self::advance) next has something to do.
    pub fn next_wake(&self) -> Option<Millis> {
        self.timers.next()
    }

    pub fn configure(&mut self, limits: Limits) {
        self.state.limits = limits;
        self.wake_all();
    }

    /// While the disk is nearly full no new work is taken, which leaves room to finish the old.
    pub fn set_disk_low(&mut self, low: bool) {
        self.closed = low.then_some("the disk is nearly full (ledger.minFreeBytes)");
    }

    pub fn has_disk_room(&self) -> bool {
        self.closed.is_none()
    }

    /// No more turns start. Replies still leave.
    pub fn begin_stop(&mut self) {
        self.stopping = true;
    }

    /// For changes to a stopped daemon's ledger: with no channels, no work is handed out.
    pub fn work_offline(&mut self) {
        self.state.limits.channels.clear();
    }

    /// Whether stopping now would cut nothing short.
    pub fn is_idle(&self) -> bool {
        self.chores.is_idle() && !(self.scheduler.is_linked() && self.busy_slots() > 0)
    }

    fn record(&mut self, record: Record) -> Seq {
        self.last_seq += 1;
        self.state.apply(self.last_seq, self.now, &record);
        self.output.records.push((self.last_seq, record));
        self.last_seq
    }

    /// Ends an open entry, wherever it stands. A running turn's mail first waits for its replies.
    fn end(&mut self, entry: EntryId, ending: Ending) {
        let stage = self.state.inbound.get(&entry).map(|mail| mail.stage);
        let answered = self.state.outbound.get(&entry).map(|letter| letter.answers);
        if matches!(stage, None | Some(Stage::Settling)) && answered.is_none() {
            return;
        }
        if stage == Some(Stage::Running) {
            self.announce_turn_over(entry, Some(ending.outcome), true);
            // The network must not hear of the end while replies are still to leave.
            if self.state.inbound[&entry].work.as_ref().is_some_and(|work| work.unsent_replies > 0) {
                self.record(Record::Finished { entry, ending });
                return;
            }
        }
        if ending.outcome.is_trouble() && ending.cause.is_none() {
            self.warn(format!("entry {entry} ended {}: {}", ending.outcome, ending.reason));
        }
        self.timers.clear(Timer::Turn(entry));
        self.give_up_place(entry);
        self.forget_tries(entry);
        self.record(Record::Ended { entry, ending });
        if let Some(Some(mail)) = answered {
            self.conclude_mail(mail);
        }
    }

    fn warn(&mut self, message: String) {
        self.output.effects.push(Effect::Warn(message));
    }

    fn wake_all(&mut self) {
        self.scheduler.unpark_all();
        self.state.turns.wake_all();
        self.state.long_tasks.wake_all();
        self.state.chores.values_mut().for_each(tables::Lanes::wake_all);
    }

    /// Oldest first, with mail that only waits to be settled.
    fn open_entries(&self) -> Vec<EntryId> {
        let mut entries: Vec<_> =
            self.state.inbound.keys().chain(self.state.outbound.keys()).copied().collect();
        entries.sort_unstable();
        entries
    }

    fn sweep(&mut self) {
        self.timers.set(Timer::Sweep, self.now + SWEEP_EVERY);
        for entry in self.open_entries() {
            self.expire_if_due(entry);
        }
        self.forget_old_decisions();
        self.forget_old();
    }

    /// Whether the entry had waited too long, and has now ended.
    fn expire_if_due(&mut self, entry: EntryId) -> bool {
        if self.withdraw_if_moot(entry) {
            return true;
        }
        let limits = &self.state.limits;
        let (since, lifetime, unknown) =
            match (self.state.inbound.get(&entry), self.state.outbound.get(&entry)) {
                (Some(mail), _) if !matches!(mail.stage, Stage::Replying | Stage::Settling) => {
                    (mail.arrived, limits.inbound_lifetime, mail.stage == Stage::Running)
                }
                (_, Some(letter)) => (letter.queued, limits.outbound_lifetime, letter.may_have_left()),
                _ => return false,
            };
        let is_under_way = self.chores.is_busy(entry) || self.timers.due(Timer::Deadline(entry)).is_some();
        if self.now.saturating_sub(since) <= lifetime || is_under_way {
            return false;
        }
        let waited = crate::text::span(std::time::Duration::from_millis(lifetime));
        let ending = match unknown {
            true => Ending::new(
                Outcome::Uncertain,
                format!("it was begun, and how that went is still unknown after {waited}"),
            ),
            false => Ending::new(Outcome::Expired, format!("it waited for more than {waited}")),
        };
        self.end(entry, ending);
        true
    }
}
