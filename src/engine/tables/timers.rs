//! Everything that the engine waits for on the clock.

use std::collections::{BTreeSet, HashMap};

use super::{Name, Tag};
use crate::engine::EntryId;
use crate::ledger::Millis;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Timer {
    /// A running turn has taken too long.
    Deadline(EntryId),
    /// An interrupted turn may start again.
    Turn(EntryId),
    /// A download, send or settlement may be tried again.
    Chore(EntryId),
    /// A budget has room again.
    Budget(Tag),
    /// A channel may send again, after a rate limit or an open circuit.
    Pause(Name),
    /// An approval has had no answer in time.
    Expiry(EntryId),
    /// Look for what has grown too old.
    Sweep,
}

#[derive(Default)]
pub struct Timers {
    order: BTreeSet<(Millis, Timer)>,
    times: HashMap<Timer, Millis>,
}

impl Timers {
    pub fn set(&mut self, timer: Timer, at: Millis) {
        self.clear(timer);
        self.times.insert(timer, at);
        self.order.insert((at, timer));
    }

    pub fn clear(&mut self, timer: Timer) {
        if let Some(at) = self.times.remove(&timer) {
            self.order.remove(&(at, timer));
        }
    }

    pub fn due(&self, timer: Timer) -> Option<Millis> {
        self.times.get(&timer).copied()
    }

    pub fn next(&self) -> Option<Millis> {
        self.order.first().map(|(at, _)| *at)
    }

    pub fn take_due(&mut self, now: Millis) -> Option<Timer> {
        let (_, timer) = *self.order.first().filter(|(at, _)| *at <= now)?;
        self.clear(timer);
        Some(timer)
    }
}
