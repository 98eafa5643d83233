//! The circuit breaker on a channel's sends.

use super::limits::CircuitLimits;
use super::record::EntryId;
use crate::ledger::Millis;

/// Once open, it lets one letter through after each cooldown, until one gets an answer.
#[derive(Default)]
pub(super) struct Circuit {
    /// Each letter counts once, so that one bad letter cannot hold up the rest.
    failed: Vec<(EntryId, Millis)>,
    open: bool,
}

impl Circuit {
    pub fn is_open(&self) -> bool {
        self.open
    }

    pub fn close(&mut self) {
        *self = Self::default();
    }

    /// Whether the channel must now cool down.
    pub fn fail(&mut self, letter: EntryId, now: Millis, limits: &CircuitLimits) -> bool {
        if !self.open {
            self.failed.retain(|(other, at)| *other != letter && at + limits.window > now);
            self.failed.push((letter, now));
            self.open = self.failed.len() >= limits.failures;
        }
        self.open
    }
}
