//! The approvals that are pending or lately decided. Their text stays on the disk.

use std::collections::{BTreeMap, BTreeSet, HashMap, VecDeque};

use super::Name;
use crate::engine::{EntryId, Outcome, Question};
use crate::ledger::{Millis, Seq};

const DECISIONS_KEPT: usize = 10_000;

pub struct Approval {
    pub id: String,
    pub channel: Name,
    pub key: Option<u64>,
    pub expires: Millis,
    /// Their ids, while it is pending.
    pub options: Vec<String>,
    pub multiple: bool,
    pub has_body: bool,
    /// The newest letter that asks it, and how that ended.
    pub letter: Option<EntryId>,
    pub letter_outcome: Option<Outcome>,
    pub decided: Option<(Outcome, Seq)>,
    pub collector: Option<u64>,
}

#[derive(Default)]
pub struct Approvals {
    entries: BTreeMap<EntryId, Approval>,
    ids: HashMap<String, EntryId>,
    unspent_keys: HashMap<u64, EntryId>,
    pending: BTreeSet<EntryId>,
    /// Oldest first.
    decided: VecDeque<(Millis, EntryId)>,
    /// Letters that have not ended, and what each asks.
    letters: HashMap<EntryId, EntryId>,
}

impl Approvals {
    pub fn get(&self, entry: EntryId) -> Option<&Approval> {
        self.entries.get(&entry)
    }

    pub fn find(&self, id: &str) -> Option<(EntryId, &Approval)> {
        let entry = *self.ids.get(id)?;
        Some((entry, self.get(entry)?))
    }

    pub fn iter(&self) -> impl Iterator<Item = (EntryId, &Approval)> {
        self.entries.iter().map(|(entry, approval)| (*entry, approval))
    }

    pub fn pending(&self) -> impl ExactSizeIterator<Item = EntryId> {
        self.pending.iter().copied()
    }

    pub fn is_pending(&self, entry: EntryId) -> bool {
        self.pending.contains(&entry)
    }

    pub fn unspent(&self, key: u64) -> Option<EntryId> {
        self.unspent_keys.get(&key).copied()
    }

    pub fn asked_by(&self, letter: EntryId) -> Option<EntryId> {
        self.letters.get(&letter).copied()
    }

    pub fn open(&mut self, entry: EntryId, at: Millis, channel: Name, question: &Question) {
        let approval = Approval {
            id: question.id.clone(),
            channel,
            key: question.key,
            expires: at.saturating_add(question.timeout),
            options: question.options.iter().map(|option| option.id.clone()).collect(),
            multiple: question.multiple,
            has_body: !question.title.is_empty(),
            letter: None,
            letter_outcome: None,
            decided: None,
            collector: None,
        };
        self.ids.insert(question.id.clone(), entry);
        self.unspent_keys.extend(question.key.map(|key| (key, entry)));
        self.pending.insert(entry);
        self.entries.insert(entry, approval);
    }

    pub fn letter_queued(&mut self, letter: EntryId, entry: EntryId) {
        self.letters.insert(letter, entry);
        if let Some(approval) = self.entries.get_mut(&entry) {
            (approval.letter, approval.letter_outcome) = (Some(letter), None);
        }
    }

    pub fn letter_ended(&mut self, letter: EntryId, outcome: Outcome) {
        if let Some(approval) = self.letters.remove(&letter).and_then(|entry| self.entries.get_mut(&entry)) {
            approval.letter_outcome = Some(outcome);
        }
    }

    pub fn letter_bounced(&mut self, letter: EntryId) {
        let carried = self.pending().find(|entry| self.entries[entry].letter == Some(letter));
        if let Some(approval) = carried.and_then(|entry| self.entries.get_mut(&entry)) {
            approval.letter_outcome = Some(Outcome::Failed);
        }
    }

    /// `None` unless it was pending.
    pub fn decide(&mut self, entry: EntryId, at: Millis, outcome: Outcome, seq: Seq) -> Option<&Approval> {
        self.pending.take(&entry)?;
        if self.decided.len() >= DECISIONS_KEPT {
            self.forget_oldest();
        }
        self.decided.push_back((at, entry));
        let approval = self.entries.get_mut(&entry)?;
        (approval.decided, approval.options) = (Some((outcome, seq)), Vec::new());
        Some(approval)
    }

    pub fn collect(&mut self, entry: EntryId, by: u64) {
        if let Some(approval) = self.entries.get_mut(&entry) {
            approval.collector = Some(by);
            let key = approval.key;
            self.free_key(key, entry);
        }
    }

    pub fn forget_before(&mut self, time: Millis) {
        while self.decided.front().is_some_and(|(at, _)| *at < time) {
            self.forget_oldest();
        }
    }

    fn forget_oldest(&mut self) {
        let Some((_, entry)) = self.decided.pop_front() else { return };
        if let Some(approval) = self.entries.remove(&entry) {
            self.ids.remove(&approval.id);
            self.free_key(approval.key, entry);
        }
    }

    fn free_key(&mut self, key: Option<u64>, entry: EntryId) {
        if let Some(key) = key.filter(|key| self.unspent(*key) == Some(entry)) {
            self.unspent_keys.remove(&key);
        }
    }
}
