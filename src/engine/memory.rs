//! A channel's own durable memory: notes, and sets of ids.

use serde::Serialize;
use serde_json::value::to_raw_value;

use super::Engine;
use super::record::Record;
use super::tables::{IdSet, Notes};

impl Engine {
    pub fn notes(&self) -> &Notes {
        &self.state.notes
    }

    /// Writes notes, all in one record.
    pub fn note<T: Serialize>(&mut self, table: &str, notes: impl IntoIterator<Item = (String, T)>) {
        let notes = notes.into_iter().map(|(key, value)| (key, to_raw_value(&value).ok())).collect();
        self.record(Record::Noted { table: table.to_owned(), notes });
    }

    pub fn forget(&mut self, table: &str, key: String) {
        self.record(Record::Noted { table: table.to_owned(), notes: vec![(key, None)] });
    }

    pub fn ids(&self, set: &str) -> Option<&IdSet> {
        self.state.sets.get(set)
    }

    pub fn is_marked(&self, set: &str, id: u64) -> bool {
        self.state.has(set, id)
    }

    /// Marking an id in the set of a [`Key`](super::Key) makes that mail count as handled.
    pub fn mark(&mut self, set: &str, mut ids: Vec<u64>) {
        ids.retain(|id| !self.state.has(set, *id));
        if !ids.is_empty() {
            self.record(Record::Marked { set: set.to_owned(), ids });
        }
    }

    pub fn unmark(&mut self, set: &str, ids: &[u64]) {
        for ids in ids.chunks(10_000) {
            self.record(Record::Unmarked { set: set.to_owned(), ids: ids.to_vec() });
        }
    }

    /// How often the ledger was repaired. What a channel remembers from before may have holes.
    pub fn repairs(&self) -> u64 {
        self.state.repairs
    }
}
