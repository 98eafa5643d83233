//! When the ledger is compacted, and what stays. Entries that are open or listed keep their own
//! records; everything else that still matters is restated after them.

use std::collections::HashSet;

use super::limits::{DAY, HOUR};
use super::record::{EntryId, Record};
use super::state::SEND_KEYS;
use super::tables::Past;
use super::{Effect, Engine};
use crate::ledger::{self, Keep, Line, Millis, Reader, Rewrite, Seq};

/// How long an ended entry is listed at most, and a send key remembered at least.
const REMEMBER_FOR: Millis = 7 * DAY;
const ITEMS_PER_RECORD: usize = 500;

#[derive(Default)]
pub(super) struct Schedule {
    running: bool,
    wanted: bool,
    /// Spaces out the compactions that only drop old bodies, and those after a failure.
    not_before: Millis,
    failed: bool,
}

pub struct Compaction {
    /// The last record that the plan takes into account. The tables take the numbers after it.
    last: Seq,
    whole: Vec<EntryId>,
    bare: Vec<EntryId>,
    tables: Vec<Record>,
}

impl Compaction {
    /// Writes the new file. Gives the stored files that it no longer names.
    pub fn write(
        self,
        old: &Reader,
        new: &mut Rewrite,
        at: Millis,
    ) -> Result<HashSet<String>, ledger::Error> {
        let (mut dropped, mut kept) = (HashSet::new(), HashSet::new());
        new.copy_through(old, self.last, |line| self.sift(line, &mut dropped, &mut kept))?;
        for (seq, record) in (self.last + 1..).zip(self.tables) {
            new.append(seq, at, &record)?;
        }
        new.catch_up(old)?;
        Ok(&dropped - &kept)
    }

    fn sift(
        &self,
        line: &Line,
        dropped: &mut HashSet<String>,
        kept: &mut HashSet<String>,
    ) -> Result<Keep, String> {
        let record = Record::parse(line)?;
        let Some(entry) = record.entry(line.seq) else { return Ok(Keep::Nothing) };
        let files = record.files().into_iter().map(|file| file.file.clone());
        if self.whole.binary_search(&entry).is_ok() {
            kept.extend(files);
            return Ok(Keep::Whole);
        }
        dropped.extend(files);
        match self.bare.binary_search(&entry).ok().and_then(|_| record.without_bodies()) {
            Some(bare) => serde_json::to_vec(&bare).map(Keep::As).map_err(|error| error.to_string()),
            None => Ok(Keep::Nothing),
        }
    }
}

impl Engine {
    pub fn request_compaction(&mut self) {
        self.compactor.wanted = true;
    }

    /// Whether a compaction is running or about to.
    pub fn is_compacting(&self) -> bool {
        self.compactor.running || self.compactor.wanted
    }

    /// The answer to [`Effect::Compact`].
    pub fn compacted(&mut self, succeeded: bool) {
        self.compactor =
            Schedule { running: false, not_before: self.now + HOUR, failed: !succeeded, ..self.compactor };
    }

    pub fn compaction_failed(&self) -> bool {
        self.compactor.failed
    }

    pub(super) fn forget_old(&mut self) {
        let (now, state) = (self.now, &mut self.state);
        let forgotten =
            state.history.forget_before(now.saturating_sub(REMEMBER_FOR.max(state.limits.keep_bodies)));
        state.needless += forgotten;
        state.meters.prune(now);
        state.sets.retain(|name, _| {
            let day = name.strip_prefix(SEND_KEYS).and_then(|day| day.parse::<u64>().ok());
            day.is_none_or(|day| (day + 1) * DAY + REMEMBER_FOR > now)
        });
        let is_due = self.body_is_due();
        let leftovers = self.state.needless > 0 || self.state.history.iter().any(|(_, past)| is_due(past));
        self.compactor.wanted |= now >= self.compactor.not_before && (leftovers || self.compactor.failed);
    }

    pub(super) fn consider_compaction(&mut self) {
        let state = &self.state;
        // Rewriting costs as much as what stays, so wait until a fair share of that can go.
        let staying = state.inbound.len() + state.outbound.len() + state.history.count();
        let grown = state.needless >= state.limits.compact_after.max(staying / 2) && !self.compactor.failed;
        if (grown || self.compactor.wanted) && !self.compactor.running && !self.stopping {
            (self.compactor.running, self.compactor.wanted) = (true, false);
            let plan = self.plan();
            self.output.effects.push(Effect::Compact(plan));
        }
    }

    fn body_is_due(&self) -> impl Fn(&Past) -> bool + use<> {
        let before = self.now.saturating_sub(self.state.limits.keep_bodies);
        move |past| past.has_body && !past.needs_attention && past.ended <= before
    }

    fn plan(&mut self) -> Compaction {
        self.state.history.lose_bodies(self.body_is_due());
        self.state.needless = 0;
        let (mut whole, mut bare) = (self.open_entries(), Vec::new());
        // Open mail counts its replies when it is replayed, also those that have long ended.
        whole.extend(self.state.inbound.values().flat_map(|mail| &mail.work).flat_map(|work| &work.replies));
        // A channel reads a reply's mail to send it, also when that mail was dropped meanwhile.
        whole.extend(self.state.outbound.values().filter_map(|letter| letter.answers));
        for (entry, past) in self.state.history.iter() {
            if past.has_body { whole.push(entry) } else { bare.push(entry) }
        }
        for (entry, approval) in self.state.approvals.iter() {
            if approval.collector.is_none() {
                whole.push(entry)
            } else {
                bare.push(entry)
            }
            whole.extend(approval.letter.filter(|_| approval.decided.is_none()));
        }
        whole.sort_unstable();
        bare.sort_unstable();
        let (last, tables) = (self.last_seq, self.tables());
        self.last_seq += tables.len() as u64;
        Compaction { last, whole, bare, tables }
    }

    fn tables(&mut self) -> Vec<Record> {
        let state = &mut self.state;
        let checkpoint = Record::Checkpoint { repairs: state.repairs, totals: state.totals.clone() };
        let mut records = vec![checkpoint, Record::Owners(state.owners.listed().to_vec())];
        for (set, ids) in &state.sets {
            records
                .extend(in_batches(ids.blocks()).map(|blocks| Record::IdBlocks { set: set.clone(), blocks }));
        }
        for table in state.notes.tables() {
            let notes = state.notes.all(table).map(|(key, value)| (key.to_owned(), Some(value.to_owned())));
            records.extend(in_batches(notes).map(|notes| Record::Noted { table: table.to_owned(), notes }));
        }
        records.extend(in_batches(state.meters.save(self.now).into_iter()).map(Record::Meters));
        records
    }
}

fn in_batches<T>(mut items: impl Iterator<Item = T>) -> impl Iterator<Item = Vec<T>> {
    std::iter::from_fn(move || {
        Some(items.by_ref().take(ITEMS_PER_RECORD).collect::<Vec<_>>()).filter(|batch| !batch.is_empty())
    })
}
