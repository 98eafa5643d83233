//! Whose turn starts next: the slots, owners before guests, and mail that waits for a budget.

use std::collections::{HashMap, VecDeque};

use super::Engine;
use super::record::EntryId;
use super::state::Stage;
use super::tables::{Tag, Timer};

#[derive(Default)]
pub(super) struct Scheduler {
    /// The linked agent's number and boot.
    pub agent: Option<(u64, String)>,
    /// Mail that waits for room in a budget.
    parked: HashMap<Tag, VecDeque<EntryId>>,
    /// Parked mail is let out one at a time: when one is dealt with, the next follows.
    let_out: HashMap<EntryId, Tag>,
}

impl Scheduler {
    pub fn is_linked(&self) -> bool {
        self.agent.is_some()
    }

    pub fn unpark_all(&mut self) {
        self.parked.clear();
        self.let_out.clear();
    }
}

impl Engine {
    pub(super) fn wake_turn(&mut self, entry: EntryId) {
        if let Some(detached) = self.state.inbound.get(&entry).map(|mail| mail.detached) {
            self.state.turn_lanes(detached).wake(entry);
        }
    }

    /// Mail that ends while it is let out may never be tried, and the next must not wait for that.
    pub(super) fn give_up_place(&mut self, entry: EntryId) {
        self.state.released.extend(self.scheduler.let_out.remove(&entry));
    }

    pub(super) fn busy_slots(&self) -> usize {
        self.state.running.iter().filter(|entry| !self.state.inbound[entry].detached).count()
    }

    pub(super) fn start_turns(&mut self) {
        for tag in std::mem::take(&mut self.state.released) {
            self.let_out_next(tag);
        }
        if self.stopping || !self.scheduler.is_linked() {
            return;
        }
        let mut free = self.state.limits.concurrent_turns.saturating_sub(self.busy_slots());
        loop {
            if let Some(entry) = self.state.long_tasks.next_ready() {
                self.try_start(entry);
            } else if free > 0
                && let Some(entry) = self.next_for_slot()
            {
                free -= usize::from(self.try_start(entry));
            } else {
                return;
            }
        }
    }

    /// Owners' mail goes first. No slot is kept free for it, which would hold up guests for nothing.
    fn next_for_slot(&mut self) -> Option<EntryId> {
        if self.owners().is_empty() {
            return self.state.turns.next_ready();
        }
        let (mut turns, state) = (std::mem::take(&mut self.state.turns), &self.state);
        let next = turns
            .next_favoured(|entry| state.inbound.get(&entry).is_some_and(|mail| state.authority(mail).0))
            .or_else(|| turns.next_ready());
        self.state.turns = turns;
        next
    }

    fn try_start(&mut self, entry: EntryId) -> bool {
        let let_out_of = self.scheduler.let_out.remove(&entry);
        let verdict = self.may_start(entry);
        let mut started = false;
        match verdict {
            Some(Ok((guest, last))) => started = self.start(entry, guest, last).is_some(),
            Some(Err(tag)) => {
                let parked = self.scheduler.parked.entry(tag).or_default();
                if let_out_of == Some(tag) {
                    parked.push_front(entry)
                } else {
                    parked.push_back(entry)
                }
                // With no refund to come, running turns hold the budget, and they release it.
                if let Some(refund) = self.state.meters.next_refund(tag, self.now) {
                    self.timers.set(Timer::Budget(tag), refund);
                }
                if let_out_of == Some(tag) {
                    return false;
                }
            }
            None => {}
        }
        if let Some(tag) = let_out_of {
            self.let_out_next(tag);
        }
        started
    }

    /// `None` if it is not this mail's moment. Otherwise whether it is a guest's and the last that is
    /// allowed, or the budget that holds it back.
    fn may_start(&mut self, entry: EntryId) -> Option<Result<(bool, bool), Tag>> {
        let mail = self.state.inbound.get(&entry).filter(|mail| mail.stage == Stage::Waiting)?;
        let (lane, detached) = (mail.conversation, mail.detached);
        if !self.state.turn_lanes(detached).is_head(lane, entry)
            || self.timers.due(Timer::Turn(entry)).is_some()
            || self.expire_if_due(entry)
        {
            return None;
        }
        let (state, mail) = (&self.state, &self.state.inbound[&entry]);
        let channel = state.names.text(mail.channel);
        state.limits.channels.get(channel)?;
        let (owner, _) = state.authority(mail);
        let first_attempt = mail.work.as_ref().is_none_or(|work| work.attempts == 0);
        let mut budgets = state.loop_budgets(channel, mail.metered.then_some(mail.thread), mail.sender);
        budgets.extend(state.guest_budget(channel, mail.sender).filter(|_| !owner && first_attempt));
        let tightest = budgets
            .iter()
            .map(|budget| (state.meters.room(budget, self.now), budget))
            .min_by_key(|(room, _)| *room);
        Some(match tightest {
            Some((0, budget)) => Err(budget.tag),
            _ => Ok((!owner, tightest.is_some_and(|(room, _)| room == 1))),
        })
    }

    fn let_out_next(&mut self, tag: Tag) {
        while let Some(entry) = self.scheduler.parked.get_mut(&tag).and_then(VecDeque::pop_front) {
            if self.state.inbound.get(&entry).is_some_and(|mail| mail.stage == Stage::Waiting)
                && !self.scheduler.let_out.contains_key(&entry)
            {
                self.scheduler.let_out.insert(entry, tag);
                return self.wake_turn(entry);
            }
        }
        self.scheduler.parked.remove(&tag);
    }
}
