//! The newest attempt of each open delivery that has come more than once. The first is in its envelope.
//!
//! The ledger's notes hold the latest few thousand across a restart. For the rest, the server calls
//! the first attempt stale and sends a new one.

use std::collections::{BTreeMap, VecDeque};
use std::sync::{Mutex, MutexGuard};

use super::Ama2;
use super::wire::{Attempt, Routing};
use crate::engine::{Engine, EntryId};
use crate::office::lock;

const NOTES: &str = "ama2 attempts";
const RECENTLY_ANSWERED: usize = 256;

#[derive(Default)]
pub struct Leases {
    newest: BTreeMap<EntryId, Attempt>,
    /// A backlog that comes again mostly does so under equal attempts, which can share one copy.
    last: Option<Attempt>,
    /// Keys and attempt counts of redeliveries that found their entry ended.
    answered: VecDeque<(u64, u64)>,
}

impl Ama2 {
    /// The first call reads the notes, and so must not come from the engine's or the writer's thread.
    pub(super) fn leases(&self) -> MutexGuard<'_, Leases> {
        lock(self.leases.get_or_init(|| Mutex::new(self.office.peek(Leases::recall).unwrap_or_default())))
    }
}

pub fn note(engine: &mut Engine, entry: EntryId, attempt: &Attempt) {
    engine.note(NOTES, [(entry.to_string(), &**attempt)]);
}

pub fn forget(engine: &mut Engine, entry: EntryId) {
    engine.forget(NOTES, entry.to_string());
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

    /// Whether the entry had a later attempt.
    pub fn release(&mut self, entry: EntryId) -> bool {
        self.newest.remove(&entry).is_some()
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

    fn recall(engine: &Engine) -> Self {
        let mut leases = Self::default();
        for (entry, attempt) in engine.notes().all(NOTES) {
            if let Ok(entry) = entry.parse() {
                leases.renew(entry, &attempt.to_owned().into());
            }
        }
        leases
    }
}
