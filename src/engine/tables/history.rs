//! The ended entries that are still listed. Each kind has its own bound, so that a flood of denials
//! pushes out no answers, and a day of answers pushes out no failures.

use std::collections::{BTreeMap, HashMap};

use super::Name;
use crate::engine::{EntryId, Outcome};
use crate::ledger::{Millis, Seq};

const ROUTINE: usize = 0;
const DENIED: usize = 1;
const TROUBLED: usize = 2;

#[derive(Clone, Copy, Debug)]
pub struct Past {
    pub ended: Millis,
    /// The record that put it in its place.
    pub seq: Seq,
    pub sent: Sent,
    pub channel: Name,
    pub outcome: Outcome,
    /// It went wrong, and the operator has neither retried nor dropped it.
    pub needs_attention: bool,
    pub has_body: bool,
}

/// Which of a letter's parts the network took whole.
#[derive(Clone, Copy, Debug, Default)]
pub struct Sent {
    pub parts: u32,
    /// A bit for each of those that had a flaw, counted from the letter's end, where its 32 files at most are.
    pub flawed: u32,
}

impl Sent {
    pub fn bit(parts_after: u32) -> u32 {
        1u32.checked_shl(parts_after).unwrap_or(0)
    }

    /// What a retry sends. A letter can also end badly with all of its parts taken, and then that is the last.
    pub fn owed<T>(self, parts: Vec<T>) -> Vec<T> {
        let last = (parts.len() as u32).saturating_sub(1);
        let first_unsent = if self.flawed == 0 { self.parts.min(last) } else { self.parts };
        let is_owed = |index: u32| index >= first_unsent || self.flawed & Self::bit(last - index) != 0;
        (0..).zip(parts).filter(|(index, _)| is_owed(*index)).map(|(_, part)| part).collect()
    }
}

#[derive(Default)]
pub struct History {
    entries: HashMap<EntryId, Past>,
    /// Routine, denied and troubled entries, each oldest first.
    shelves: [BTreeMap<Seq, EntryId>; 3],
}

impl History {
    pub fn get(&self, entry: EntryId) -> Option<&Past> {
        self.entries.get(&entry)
    }

    pub fn iter(&self) -> impl Iterator<Item = (EntryId, &Past)> {
        self.entries.iter().map(|(entry, past)| (*entry, past))
    }

    pub fn count(&self) -> usize {
        self.entries.len()
    }

    pub fn troubled(&self) -> impl Iterator<Item = (EntryId, &Past)> {
        self.shelves[TROUBLED].values().map(|entry| (*entry, &self.entries[entry]))
    }

    /// Adds or replaces an entry. Gives how many that pushed out.
    pub fn put(&mut self, entry: EntryId, past: Past, bound: usize) -> usize {
        if let Some(old) = self.entries.insert(entry, past) {
            self.shelves[shelf(&old)].remove(&old.seq);
        }
        let bound = if shelf(&past) == DENIED { bound.div_ceil(10) } else { bound };
        self.shelves[shelf(&past)].insert(past.seq, entry);
        self.trim(shelf(&past), |left, _| left > bound)
    }

    pub fn forget_before(&mut self, time: Millis) -> usize {
        [ROUTINE, DENIED, TROUBLED]
            .into_iter()
            .map(|shelf| self.trim(shelf, |_, past| past.ended < time))
            .sum()
    }

    pub fn lose_bodies(&mut self, is_due: impl Fn(&Past) -> bool) {
        self.entries.values_mut().filter(|past| is_due(past)).for_each(|past| past.has_body = false);
    }

    fn trim(&mut self, shelf: usize, goes: impl Fn(usize, &Past) -> bool) -> usize {
        let (shelf, before) = (&mut self.shelves[shelf], self.entries.len());
        while let Some((_, entry)) = shelf.first_key_value()
            && goes(shelf.len(), &self.entries[entry])
        {
            self.entries.remove(entry);
            shelf.pop_first();
        }
        before - self.entries.len()
    }
}

fn shelf(past: &Past) -> usize {
    match past.outcome {
        _ if past.needs_attention => TROUBLED,
        Outcome::Denied => DENIED,
        _ => ROUTINE,
    }
}
