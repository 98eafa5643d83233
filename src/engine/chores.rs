//! Work with the networks (downloads, sends, settlements): what starts when, and what a failure leads to.

use std::collections::{BTreeMap, HashMap};

use serde_json::Value;

use super::circuit::Circuit;
use super::limits::{HOUR, MINUTE};
use super::outbox::Position;
use super::record::{Body, Ending, EntryId, Outcome, Record, tidy_reason};
use super::state::Chore;
use super::tables::{Name, Timer};
use super::{Effect, Engine};
use crate::failure::{Class, Failure};
use crate::ledger::{Millis, Seq};

const FETCHES_AT_ONCE: usize = 8;
const SETTLEMENTS_AT_ONCE: usize = 8;
/// After this many failures a download settles for what it can get.
const FULL_FETCH_TRIES: u32 = 4;
/// In units of the least free disk, so that guests' files cannot close the door to everyone.
const GUESTS_LEAVE_FREE: u64 = 8;
const SETTLE_TRIES: u32 = 12;
/// So that an outage does not fill the ledger with reasons.
const DELAYS_RECORDED: u32 = 3;

#[derive(Clone, Debug)]
pub struct ChoreOrder {
    pub entry: EntryId,
    pub channel: String,
    pub task: Task,
}

#[derive(Clone, Debug)]
pub enum Task {
    /// Answer with [`Engine::fetched`].
    Fetch(Fetching),
    /// Answer with [`Engine::sent`].
    Send(Position),
    /// Answer with [`Engine::settled`].
    Settle { fetched: Option<Seq>, ending: Ending },
}

#[derive(Clone, Copy, Debug)]
pub struct Fetching {
    /// It has failed so often that it should leave out what it can.
    pub make_do: bool,
    /// A file that would leave less room than this on the disk is left out.
    pub leave_free: u64,
}

#[derive(Default)]
pub(super) struct Chores {
    busy: HashMap<EntryId, (Name, Chore)>,
    busy_counts: BTreeMap<(Name, Chore), usize>,
    failures: BTreeMap<EntryId, u32>,
    /// Of letters that have yet to be handed out.
    pub openings: BTreeMap<EntryId, Value>,
    pub circuits: BTreeMap<Name, Circuit>,
}

impl Chores {
    pub fn is_idle(&self) -> bool {
        self.busy.is_empty()
    }

    pub fn is_busy(&self, entry: EntryId) -> bool {
        self.busy.contains_key(&entry)
    }

    pub fn under_way(&self, channel: Name, chore: Chore) -> usize {
        self.busy_counts.get(&(channel, chore)).copied().unwrap_or(0)
    }

    fn take_back(&mut self, entry: EntryId) -> Option<Name> {
        let pool = self.busy.remove(&entry)?;
        *self.busy_counts.get_mut(&pool)? -= 1;
        Some(pool.0)
    }
}

impl Engine {
    pub fn fetched(&mut self, entry: EntryId, result: Result<Body, Failure>) {
        self.chores.take_back(entry);
        match result {
            Ok(body) => {
                self.forget_tries(entry);
                self.record(Record::Fetched { entry, body });
            }
            Err(failure) if failure.is_final() => {
                self.end(entry, Ending::new(Outcome::Failed, failure.message))
            }
            Err(failure) => self.delay(entry, &failure),
        }
    }

    /// The channel is done with a letter, for now or for good.
    pub fn sent(&mut self, entry: EntryId, result: Result<Ending, Failure>) {
        let Some(channel) = self.chores.take_back(entry) else { return };
        let limits =
            self.state.limits.channels.get(self.state.names.text(channel)).copied().unwrap_or_default();
        let circuit = self.chores.circuits.entry(channel).or_default();
        let failure = match result {
            Err(failure) if !failure.is_final() => failure,
            answer => {
                circuit.close();
                return self.end_letter(
                    entry,
                    answer.unwrap_or_else(|failure| Ending::new(Outcome::Failed, failure.message)),
                );
            }
        };
        let pause = match failure.class {
            Class::RetryRate => Some(self.wait_after(entry, &failure)),
            _ => circuit.fail(entry, self.now, &limits.circuit).then_some(limits.circuit.cooldown),
        };
        if let Some(pause) = pause {
            let until = self.timers.due(Timer::Pause(channel)).unwrap_or(0).max(self.now + pause);
            self.timers.set(Timer::Pause(channel), until);
        }
        self.delay(entry, &failure);
    }

    pub fn settled(&mut self, entry: EntryId, result: Result<(), Failure>) {
        self.chores.take_back(entry);
        match result {
            Err(failure) if !failure.is_final() && self.failures(entry) < SETTLE_TRIES => {
                self.delay(entry, &failure)
            }
            _ => {
                self.forget_tries(entry);
                self.record(Record::Settled { entry });
            }
        }
    }

    /// A channel has its connection back, so what failed for want of it need not wait.
    pub fn channel_up(&mut self, channel: &str) {
        let Some(channel) = self.state.names.find(channel) else { return };
        if self.chores.circuits.remove(&channel).is_some_and(|circuit| circuit.is_open()) {
            self.timers.clear(Timer::Pause(channel));
        }
        let delayed: Vec<_> = self.chores.failures.keys().copied().collect();
        for entry in delayed {
            if self.state.chore_of(entry).is_some_and(|(of, ..)| of == channel) {
                self.timers.clear(Timer::Chore(entry));
                self.wake_chore(entry);
            }
        }
    }

    /// Whether the channel's circuit is open, and the time has not yet come to try it.
    pub fn is_cooling_down(&self, channel: &str) -> bool {
        self.state.names.find(channel).is_some_and(|channel| {
            self.chores.circuits.get(&channel).is_some_and(Circuit::is_open)
                && self.timers.due(Timer::Pause(channel)).is_some()
        })
    }

    pub(super) fn wake_chore(&mut self, entry: EntryId) {
        if let Some((channel, chore, _)) = self.state.chore_of(entry) {
            self.state.lanes(channel, chore).wake(entry);
        }
    }

    pub(super) fn forget_tries(&mut self, entry: EntryId) {
        self.chores.failures.remove(&entry);
        self.chores.openings.remove(&entry);
        self.timers.clear(Timer::Chore(entry));
    }

    pub(super) fn start_chores(&mut self) {
        // Settlements come last, since an entry that expires here needs one.
        let mut after = None;
        while let Some(pool @ (channel, chore)) =
            self.state.chores.keys().copied().find(|pool| Some(*pool) > after)
        {
            after = Some(pool);
            while self.chores.under_way(channel, chore) < self.capacity(channel, chore)
                && let Some(entry) = self.state.lanes(channel, chore).next_ready()
            {
                self.try_chore(entry, pool);
            }
        }
    }

    fn capacity(&self, channel: Name, chore: Chore) -> usize {
        let Some(limits) = self.state.limits.channels.get(self.state.names.text(channel)) else { return 0 };
        match chore {
            Chore::Fetch if self.stopping => 0,
            Chore::Fetch => FETCHES_AT_ONCE,
            Chore::Settle => SETTLEMENTS_AT_ONCE,
            Chore::Send if self.timers.due(Timer::Pause(channel)).is_some() => 0,
            Chore::Send if self.chores.circuits.get(&channel).is_some_and(Circuit::is_open) => 1,
            Chore::Send => limits.in_flight,
        }
    }

    fn try_chore(&mut self, entry: EntryId, pool: (Name, Chore)) -> Option<()> {
        let (channel, chore, lane) =
            self.state.chore_of(entry).filter(|(of, chore, _)| (*of, *chore) == pool)?;
        // Mail is settled in the order it ends, which need not be the order it came in.
        if (chore != Chore::Settle && !self.state.lanes(channel, chore).is_head(lane, entry))
            || self.chores.is_busy(entry)
            || self.timers.due(Timer::Chore(entry)).is_some()
            || self.expire_if_due(entry)
        {
            return None;
        }
        let task = match chore {
            Chore::Fetch => {
                let (owner, _) = self.state.authority(self.state.inbound.get(&entry)?);
                Task::Fetch(Fetching {
                    make_do: self.failures(entry) >= FULL_FETCH_TRIES,
                    leave_free: if owner {
                        0
                    } else {
                        self.state.limits.min_free_bytes.saturating_mul(GUESTS_LEAVE_FREE)
                    },
                })
            }
            Chore::Send => {
                let position =
                    Position { saved_ahead: self.chores.openings.remove(&entry), ..self.position(entry)? };
                if let Some(opening) = &position.saved_ahead {
                    self.progress(entry, opening.clone());
                }
                Task::Send(position)
            }
            Chore::Settle => {
                let work = self.state.inbound.get(&entry)?.work.as_ref()?;
                Task::Settle { fetched: work.fetched, ending: work.ending.clone()? }
            }
        };
        self.chores.busy.insert(entry, pool);
        *self.chores.busy_counts.entry(pool).or_default() += 1;
        let channel = self.state.names.text(channel).to_owned();
        self.output.effects.push(Effect::Chore(ChoreOrder { entry, channel, task }));
        Some(())
    }

    pub(super) fn failures(&self, entry: EntryId) -> u32 {
        self.chores.failures.get(&entry).copied().unwrap_or(0)
    }

    fn wait_after(&self, entry: EntryId, failure: &Failure) -> Millis {
        let asked = failure.retry_after.map_or(0, |wait| wait.as_millis().min(HOUR.into()) as Millis);
        asked.max(self.state.limits.backoff(self.failures(entry) + 1, MINUTE))
    }

    fn delay(&mut self, entry: EntryId, failure: &Failure) {
        self.timers.set(Timer::Chore(entry), self.now + self.wait_after(entry, failure));
        let failures = self.failures(entry) + 1;
        self.chores.failures.insert(entry, failures);
        if failures <= DELAYS_RECORDED {
            self.record(Record::Delayed { entry, reason: tidy_reason(&failure.message) });
        }
    }
}
