//! Taking letters, and following each one part by part.

use serde_json::Value;

use super::Engine;
use super::record::{Answers, Ending, EntryId, Letter, Outcome, Record, SendKey, tidy_reason};
use super::state::SEND_KEYS;
use crate::failure::Failure;

const MOST_REPLIES_IN_A_TURN: usize = 200;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Accepted {
    New(EntryId),
    /// It was taken before, as this entry if that is still remembered.
    Repeat(Option<EntryId>),
}

impl Accepted {
    pub fn entry(self) -> Option<EntryId> {
        match self {
            Self::New(entry) => Some(entry),
            Self::Repeat(entry) => entry,
        }
    }
}

/// How far a letter has got.
#[derive(Clone, Debug, Default)]
pub struct Position {
    /// The first part that is not known to be sent.
    pub part: usize,
    /// How many parts the same turn's earlier replies have.
    pub earlier_parts: u32,
    /// The receipt of the part before, in this letter or an earlier reply of the same turn.
    pub previous: Option<String>,
    /// What the channel saved when it began this part.
    pub state: Option<Value>,
    /// The letter's `opening`, which is now on the disk in place of `state`.
    pub saved_ahead: Option<Value>,
    /// An earlier try may have got some way with this part, and saved nothing.
    pub tried_before: bool,
}

impl Engine {
    /// Takes a letter that is not a turn's reply.
    pub fn post(&mut self, letter: Letter) -> Result<Accepted, Failure> {
        if let Some(repeat) = letter.key.map(|key| self.repeat_of(key)).transpose()?.flatten() {
            return Ok(repeat);
        }
        if let Some(reason) = self.queue_is_full() {
            return Err(Failure::transient(reason));
        }
        Ok(Accepted::New(self.queue(letter)))
    }

    /// Takes a running turn's reply. A full queue does not refuse it, since it is how the queue empties.
    pub fn reply(&mut self, turn: &str, index: u32, letter: Letter) -> Result<Accepted, Failure> {
        let (entry, work) = self.running_turn(turn)?;
        if index < work.next_index {
            return Ok(Accepted::Repeat(None));
        }
        if work.replies.len() >= MOST_REPLIES_IN_A_TURN {
            return Err(Failure::invalid(format!("a turn may reply at most {MOST_REPLIES_IN_A_TURN} times")));
        }
        Ok(Accepted::New(self.queue(Letter { answers: Some(Answers { entry, index }), ..letter })))
    }

    /// `Null` says that the part is known not to have left.
    pub fn progress(&mut self, entry: EntryId, state: Value) {
        self.record(Record::Progressed { entry, state });
    }

    /// After a `flaw` the other parts still go, and the letter then ends as failed.
    pub fn part_sent(&mut self, entry: EntryId, receipt: String, flaw: Option<String>) {
        self.record(Record::Sent { entry, receipt, flaw: flaw.as_deref().map(tidy_reason) });
    }

    /// The network took the letter, and then could not deliver it.
    pub fn bounce(&mut self, entry: EntryId, reason: &str) {
        let Ending { reason, .. } = Ending::new(Outcome::Failed, reason);
        self.warn(format!("entry {entry} bounced: {reason}"));
        self.record(Record::Bounced { entry, reason });
    }

    /// Whether a letter has not ended.
    pub fn is_unsent(&self, entry: EntryId) -> bool {
        self.state.outbound.contains_key(&entry)
    }

    pub(super) fn position(&self, entry: EntryId) -> Option<Position> {
        let letter = self.state.outbound.get(&entry)?;
        let progress = letter.progress.as_deref();
        let of_turn = || self.state.inbound.get(&letter.answers?)?.work.as_ref()?.last_receipt.clone();
        Some(Position {
            part: letter.sent as usize,
            earlier_parts: letter.earlier_parts,
            previous: progress.and_then(|progress| progress.last_receipt.clone()).or_else(of_turn),
            state: progress.and_then(|progress| progress.state.clone()),
            saved_ahead: None,
            tried_before: entry <= self.resumed_at || self.failures(entry) > 0,
        })
    }

    pub(super) fn conclude_letter(&mut self, entry: EntryId) {
        if self.state.outbound.get(&entry).is_some_and(|letter| letter.sent >= letter.parts) {
            self.end_letter(entry, Ending::new(Outcome::Sent, ""));
        }
    }

    pub(super) fn end_letter(&mut self, entry: EntryId, ending: Ending) {
        let progress = self.state.outbound.get(&entry).and_then(|letter| letter.progress.as_ref());
        let flaw = progress.and_then(|progress| progress.flaw.as_ref()).filter(|_| ending.outcome.has_left());
        self.end(entry, flaw.map_or(ending, |flaw| Ending::new(Outcome::Failed, flaw)));
    }

    pub(super) fn queue(&mut self, mut letter: Letter) -> EntryId {
        let opening = letter.opening.take();
        let entry = self.record(Record::Queued(Box::new(letter)));
        self.chores.openings.extend(opening.map(|opening| (entry, opening)));
        entry
    }

    pub(super) fn repeat_of(&self, key: SendKey) -> Result<Option<Accepted>, Failure> {
        let days = || self.state.sets.iter().filter(|(name, _)| name.starts_with(SEND_KEYS));
        let known = |id| days().any(|(_, ids)| ids.contains(id));
        match known(key.name) {
            false => Ok(None),
            true if known(key.content) => {
                Ok(Some(Accepted::Repeat(self.state.notes.get(SEND_KEYS.trim_end(), &key.name.to_string()))))
            }
            true => {
                Err(Failure::invalid("that key was used for another message in the last week; use a new key"))
            }
        }
    }
}
