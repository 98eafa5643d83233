//! Many first-in, first-out queues, whose heads take turns.

use std::collections::{BTreeSet, HashSet, VecDeque};

use super::Tag;
use crate::engine::EntryId;

#[derive(Default)]
pub struct Lanes {
    waiting: BTreeSet<(Tag, EntryId)>,
    /// Heads that want attention. One may have left its lane since.
    ready: VecDeque<EntryId>,
    /// Those taken out of `ready` to go first, and how many at its front were looked at and left.
    favoured: VecDeque<EntryId>,
    sifted: usize,
}

impl Lanes {
    /// An entry that is older than the head takes its place, as when mail ends out of order.
    pub fn push(&mut self, lane: Tag, entry: EntryId) {
        if self.head(lane).is_none_or(|head| entry < head) {
            self.ready.push_back(entry);
        }
        self.waiting.insert((lane, entry));
    }

    /// The lane's next head goes to the back of the round.
    pub fn remove(&mut self, lane: Tag, entry: EntryId) {
        let was_head = self.is_head(lane, entry);
        self.waiting.remove(&(lane, entry));
        if was_head {
            self.ready.extend(self.head(lane));
        }
        // Replay, and hours with no agent, remove heads that nobody takes from the round.
        if self.ready.len() + self.favoured.len() > 2 * self.waiting.len() + 64 {
            let waiting: HashSet<_> = self.waiting.iter().map(|(_, entry)| *entry).collect();
            self.ready.retain(|entry| waiting.contains(entry));
            self.favoured.retain(|entry| waiting.contains(entry));
            self.sifted = 0;
        }
    }

    pub fn is_head(&self, lane: Tag, entry: EntryId) -> bool {
        self.head(lane) == Some(entry)
    }

    pub fn wake(&mut self, entry: EntryId) {
        self.ready.push_back(entry);
    }

    /// Puts every head in the round, oldest first.
    pub fn wake_all(&mut self) {
        let mut lane = None;
        let heads = self.waiting.iter().filter(|(tag, _)| lane.replace(*tag) != Some(*tag));
        self.ready = heads.map(|(_, entry)| *entry).collect();
        self.ready.make_contiguous().sort_unstable();
        (self.favoured, self.sifted) = Default::default();
    }

    pub fn next_ready(&mut self) -> Option<EntryId> {
        self.sifted = self.sifted.saturating_sub(1);
        self.ready.pop_front()
    }

    /// The next head that may go before the others. Each is judged once, so [`wake_all`](Self::wake_all)
    /// must follow a change of mind.
    pub fn next_favoured(&mut self, is_favoured: impl Fn(EntryId) -> bool) -> Option<EntryId> {
        for index in self.sifted..self.ready.len() {
            let entry = self.ready[index];
            if is_favoured(entry) {
                self.favoured.push_back(entry);
            } else {
                self.ready[self.sifted] = entry;
                self.sifted += 1;
            }
        }
        self.ready.truncate(self.sifted);
        self.favoured.pop_front()
    }

    pub fn count(&self) -> usize {
        self.waiting.len()
    }

    fn head(&self, lane: Tag) -> Option<EntryId> {
        self.waiting.range((lane, 0)..).next().filter(|(tag, _)| *tag == lane).map(|(_, entry)| *entry)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_entry_that_goes_ahead_of_a_busy_head_gets_its_round() {
        let mut lanes = Lanes::default();
        lanes.push(1, 3);
        assert_eq!(lanes.next_ready(), Some(3));
        lanes.push(1, 2);
        lanes.remove(1, 3);
        assert_eq!(lanes.next_ready(), Some(2));
    }
}
