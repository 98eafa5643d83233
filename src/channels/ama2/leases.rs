//! The newest attempt of each open delivery that has come more than once. The first is in its envelope.
//!
//! None of this needs to survive a restart: the server delivers again what a lost connection held.

use std::collections::{BTreeMap, VecDeque};

use super::wire::{Attempt, Routing};
use crate::engine::EntryId;

const RECENTLY_ANSWERED: usize = 256;

#[derive(Default)]
pub struct Leases {
    newest: BTreeMap<EntryId, Attempt>,
    /// A backlog that comes again mostly does so under equal attempts, which can share one copy.
    last: Option<Attempt>,
    /// Keys and attempt counts of redeliveries that found their entry ended.
    answered: VecDeque<(u64, u64)>,
}

impl Leases {
    pub fn renew(&mut self, entry: EntryId, attempt: &Attempt) {
        self.last.take_if(|last| last.get() != attempt.get());
        self.newest.insert(entry, self.last.get_or_insert_with(|| attempt.clone()).clone());
    }

    /// `routing` under the entry's newest attempt.
    pub fn current(&self, entry: EntryId, routing: &Routing) -> Routing {
        let delivery_attempt = self.newest.get(&entry).unwrap_or(&routing.delivery_attempt).clone();
        Routing { delivery_attempt, ..routing.clone() }
    }

    pub fn release(&mut self, entry: EntryId) {
        self.newest.remove(&entry);
    }

    pub fn note_answered(&mut self, key: u64, attempt_count: u64) {
        if self.answered.len() == RECENTLY_ANSWERED {
            self.answered.pop_front();
        }
        self.answered.push_back((key, attempt_count));
    }

    /// Whether a later attempt has had an answer of its own, so that this one needs none.
    pub fn is_overtaken(&self, key: u64, attempt_count: u64) -> bool {
        self.answered.iter().any(|(other, count)| *other == key && *count > attempt_count)
    }
}
