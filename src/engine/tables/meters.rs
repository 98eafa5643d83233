//! Turns counted in sliding windows.

use std::collections::{HashMap, VecDeque};

use serde::{Deserialize, Serialize};

use super::Tag;
use crate::ledger::Millis;

/// At most `turns` in any `window`, for one thread, root or sender.
#[derive(Clone, Copy, Debug)]
pub struct Budget {
    pub tag: Tag,
    pub turns: u32,
    pub window: Millis,
    /// The setting behind it, for messages.
    pub setting: &'static str,
}

#[derive(Default)]
pub struct Meters {
    /// When each counted turn leaves its window, soonest first.
    spent: HashMap<Tag, VecDeque<Millis>>,
    /// Running turns, which count only if they reply.
    reserved: HashMap<Tag, u32>,
    warned_until: HashMap<Tag, Millis>,
    prune_at_len: usize,
}

/// A tag, and how long each of its turns still counts.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct SavedMeter(Tag, Vec<Millis>);

impl Meters {
    pub fn spent(&self, tag: Tag, now: Millis) -> u32 {
        self.spent.get(&tag).map_or(0, |until| (until.len() - until.partition_point(|at| *at <= now)) as u32)
    }

    pub fn room(&self, budget: &Budget, now: Millis) -> u32 {
        let reserved = self.reserved.get(&budget.tag).copied().unwrap_or(0);
        budget.turns.saturating_sub(self.spent(budget.tag, now) + reserved)
    }

    pub fn next_refund(&self, tag: Tag, now: Millis) -> Option<Millis> {
        let until = self.spent.get(&tag)?;
        until.get(until.partition_point(|at| *at <= now)).copied()
    }

    pub fn is_unused(&self) -> bool {
        self.spent.is_empty()
    }

    pub fn spend(&mut self, budget: &Budget, now: Millis) {
        let until = self.spent.entry(budget.tag).or_default();
        until.drain(..until.partition_point(|at| *at <= now));
        until.insert(until.partition_point(|at| *at <= now + budget.window), now + budget.window);
        if self.spent.len() > self.prune_at_len {
            self.prune(now);
        }
    }

    pub fn reserve(&mut self, tag: Tag) {
        *self.reserved.entry(tag).or_default() += 1;
    }

    pub fn release(&mut self, tag: Tag) {
        if let Some(more @ 2..) = self.reserved.remove(&tag) {
            self.reserved.insert(tag, more - 1);
        }
    }

    /// True once per budget and window.
    pub fn should_warn(&mut self, budget: &Budget, now: Millis) -> bool {
        let until = self.warned_until.entry(budget.tag).or_default();
        let due = *until <= now;
        if due {
            *until = now + budget.window;
        }
        due
    }

    pub fn prune(&mut self, now: Millis) {
        self.spent.retain(|_, until| until.back().is_some_and(|at| *at > now));
        self.warned_until.retain(|_, until| *until > now);
        self.prune_at_len = 2 * self.spent.len() + 64;
    }

    pub fn save(&mut self, now: Millis) -> Vec<SavedMeter> {
        self.prune(now);
        let left =
            |until: &VecDeque<Millis>| until.iter().filter(|at| **at > now).map(|at| at - now).collect();
        let mut saved: Vec<_> = self.spent.iter().map(|(tag, until)| SavedMeter(*tag, left(until))).collect();
        saved.sort_unstable_by_key(|meter| meter.0);
        saved
    }

    pub fn forget_spent(&mut self) {
        self.spent.clear();
    }

    pub fn load(&mut self, SavedMeter(tag, left): &SavedMeter, saved_at: Millis) {
        self.spent.insert(*tag, left.iter().map(|left| saved_at.saturating_add(*left)).collect());
    }
}
