//! A turn from its start to what follows when it ends, and the agent that takes it.

use std::collections::BTreeMap;

use super::limits::MINUTE;
use super::record::{Ending, EntryId, Outcome, Record, tidy_reason};
use super::state::{Stage, Work};
use super::tables::{Credited, Timer};
use super::{Effect, Engine};
use crate::failure::Failure;
use crate::ledger::{Millis, Seq};

/// A turn that vanished with the agent is not the mail's fault, up to a point.
const EXTRA_ATTEMPTS_WHEN_LOST: u32 = 7;
/// A model's troubles outlast a network's.
const TURN_BACKOFF_FACTOR: u64 = 5;

#[derive(Clone, Debug)]
pub struct TurnOrder {
    pub entry: EntryId,
    /// The record with the downloaded body, if there is one.
    pub fetched: Option<Seq>,
    pub turn: String,
    pub attempt: u32,
    /// The link that it is for. An order for an earlier link is repeated on the next.
    pub link: u64,
    /// For a turn that was already running, the agent process that it was given to.
    pub given_to: Option<String>,
    pub owner: bool,
    pub credited: Credited,
    pub next_index: u32,
    /// A budget allows no turn after this one.
    pub last: bool,
}

#[derive(Clone, Debug, PartialEq)]
pub enum TurnEnd {
    Done,
    Silent,
    Error(String),
    Lost,
}

impl Engine {
    /// An agent has joined. Gives the turns that were already running.
    pub fn link(&mut self, link: u64, boot: &str) -> Vec<TurnOrder> {
        self.scheduler.agent = Some((link, boot.to_owned()));
        let running: Vec<_> = self.state.running.iter().copied().collect();
        running.into_iter().filter_map(|entry| self.order_turn(entry, true)).collect()
    }

    /// Deadlines do not run while there is no agent.
    pub fn unlink(&mut self) {
        self.scheduler.agent = None;
        self.state.running.iter().for_each(|entry| self.timers.clear(Timer::Deadline(*entry)));
    }

    /// The name that the linked agent gave to this run of its process.
    pub fn agent_boot(&self) -> Option<&str> {
        self.scheduler.agent.as_ref().map(|(_, boot)| boot.as_str())
    }

    pub fn set_owners(&mut self, owners: Vec<String>) {
        if owners != self.owners() {
            self.record(Record::Owners(owners));
            self.wake_all();
        }
    }

    pub fn owners(&self) -> &[String] {
        self.state.owners.listed()
    }

    /// The oldest mail that waits for an agent in each of the channel's conversations, with its age.
    /// Long tasks do not count.
    pub fn waiting_conversations(&self, channel: &str) -> Vec<(EntryId, Millis)> {
        let (channel, linked) = (self.state.names.find(channel), self.scheduler.is_linked());
        let mut oldest = BTreeMap::new();
        for (entry, mail) in &self.state.inbound {
            let waits = mail.stage == Stage::Waiting || (mail.stage == Stage::Running && !linked);
            if waits && Some(mail.channel) == channel && !mail.detached {
                let known = oldest.entry(mail.conversation).or_insert(*entry);
                *known = *entry.min(known);
            }
        }
        let age = |entry| self.now.saturating_sub(self.state.inbound[&entry].arrived);
        oldest.into_values().map(|entry| (entry, age(entry))).collect()
    }

    pub fn tool_ran(&mut self, turn: &str) -> Result<(), Failure> {
        let (entry, work) = self.running_turn(turn)?;
        if !work.tool_ran {
            self.record(Record::ToolRan { entry });
        }
        Ok(())
    }

    /// Does nothing for a turn that is already over.
    pub fn end_turn(&mut self, turn: &str, end: TurnEnd) {
        if let Ok((entry, _)) = self.running_turn(turn) {
            self.finish(entry, end, false);
        }
    }

    pub(super) fn running_turn(&self, turn: &str) -> Result<(EntryId, &Work), Failure> {
        let find = || {
            let entry = turn.split('-').next()?.parse().ok()?;
            let mail = self.state.inbound.get(&entry).filter(|mail| mail.stage == Stage::Running)?;
            Some((entry, mail.work.as_deref().filter(|work| work.turn == turn)?))
        };
        find().ok_or_else(|| Failure::refused(format!("turn {} is over", crate::text::one_line(turn, 80))))
    }

    pub(super) fn meet_deadline(&mut self, entry: EntryId) {
        self.finish(
            entry,
            TurnEnd::Error("the turn did not end before its deadline (turnTimeoutMs)".into()),
            true,
        );
    }

    /// Ends mail whose turn is over and whose replies have all ended.
    pub(super) fn conclude_mail(&mut self, entry: EntryId) {
        let mail = self.state.inbound.get(&entry).filter(|mail| mail.stage == Stage::Replying);
        let Some(work) = mail.and_then(|mail| mail.work.as_deref()).filter(|work| work.unsent_replies == 0)
        else {
            return;
        };
        let own = work.ending.clone();
        let ending = own.clone().filter(|own| own.outcome.is_trouble()).or(work.mishap.clone()).or(own);
        if let Some(ending) = ending {
            self.end(entry, ending);
        }
    }

    pub(super) fn announce_turn_over(&mut self, entry: EntryId, outcome: Option<Outcome>, cancelled: bool) {
        self.timers.clear(Timer::Deadline(entry));
        if let Some(work) = self.state.inbound.get(&entry).and_then(|mail| mail.work.as_ref()) {
            self.output.effects.push(Effect::TurnOver { turn: work.turn.clone(), outcome, cancelled });
        }
    }

    pub(super) fn start(&mut self, entry: EntryId, guest: bool, last: bool) -> Option<()> {
        let boot = self.scheduler.agent.as_ref()?.1.clone();
        let attempt = self.state.inbound.get(&entry)?.work.as_ref().map_or(0, |work| work.attempts) + 1;
        // The agent remembers turn names, perhaps for longer than this ledger has existed.
        let turn = format!("{entry}-{attempt}-{:x}", self.now);
        self.record(Record::Started { entry, turn, boot, guest, last });
        let order = self.order_turn(entry, false)?;
        self.output.effects.push(Effect::Turn(order));
        Some(())
    }

    fn order_turn(&mut self, entry: EntryId, resumed: bool) -> Option<TurnOrder> {
        let mail = self.state.inbound.get(&entry)?;
        let (work, limits) = (mail.work.as_ref()?, &self.state.limits);
        let deadline = if mail.detached { limits.long_task_deadline } else { limits.turn_deadline };
        self.timers.set(Timer::Deadline(entry), self.now + deadline);
        let (owner, credited) = self.state.authority(mail);
        Some(TurnOrder {
            entry,
            fetched: work.fetched,
            turn: work.turn.clone(),
            attempt: work.attempts,
            link: self.scheduler.agent.as_ref()?.0,
            given_to: resumed.then(|| work.boot.clone()),
            owner,
            credited,
            next_index: work.next_index,
            last: work.last,
        })
    }

    fn finish(&mut self, entry: EntryId, end: TurnEnd, cancelled: bool) {
        let Some(work) = self.state.inbound.get(&entry).and_then(|mail| mail.work.as_deref()) else { return };
        let (replied, attempts, lost) = (!work.replies.is_empty(), work.attempts, end == TurnEnd::Lost);
        let allowed = self.state.limits.turn_attempts + if lost { EXTRA_ATTEMPTS_WHEN_LOST } else { 0 };
        let verdict = match end {
            TurnEnd::Done | TurnEnd::Silent if replied => Ok(Ending::new(Outcome::Answered, "")),
            TurnEnd::Silent => Ok(Ending::new(Outcome::Silent, "the agent chose not to reply")),
            TurnEnd::Done => Err("the turn ended with no reply".to_owned()),
            TurnEnd::Error(error) => Err(error),
            TurnEnd::Lost => Err("the agent stopped during the turn".to_owned()),
        };
        let ending = match verdict {
            Ok(ending) => ending,
            Err(reason) if replied || work.tool_ran => {
                let act = if replied { "replied" } else { "run a tool" };
                Ending::new(
                    Outcome::Uncertain,
                    format!("it had already {act}, so it is not run again: {reason}"),
                )
            }
            Err(reason) if attempts >= allowed => {
                Ending::new(Outcome::Failed, format!("after {attempts} attempts: {reason}"))
            }
            Err(reason) => {
                self.announce_turn_over(entry, None, cancelled);
                self.record(Record::Interrupted { entry, reason: tidy_reason(&reason) });
                let wait =
                    if lost { 0 } else { TURN_BACKOFF_FACTOR * self.state.limits.backoff(attempts, MINUTE) };
                return self.timers.set(Timer::Turn(entry), self.now + wait);
            }
        };
        self.announce_turn_over(entry, Some(ending.outcome), cancelled);
        self.record(Record::Finished { entry, ending });
        self.conclude_mail(entry);
    }
}
