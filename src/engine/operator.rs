//! What the operator can do to an entry: `queue retry` and `queue drop`.

use super::Engine;
use super::admission::{Admission, Arrival};
use super::record::{Ending, EntryId, Letter, Mail, Outcome, Record};
use super::state::{Stage, refused_set};
use super::tables::Timer;
use crate::failure::Failure;

/// An entry's first record, read back from the ledger.
pub enum Original {
    Mail(Mail),
    Letter(Letter),
}

impl Engine {
    /// Tries a waiting entry at once, or queues one that went wrong as a new entry. Gives the entry to watch.
    pub fn retry(&mut self, entry: EntryId, original: Original) -> Result<EntryId, Failure> {
        let Some(past) = self.state.history.get(entry).copied() else {
            self.stage_of(entry)?;
            self.timers.clear(Timer::Turn(entry));
            self.timers.clear(Timer::Chore(entry));
            self.wake_turn(entry);
            self.wake_chore(entry);
            return Ok(entry);
        };
        if !past.needs_attention {
            let why = if past.outcome.is_trouble() {
                ", and was already retried or dropped, or only its reply went wrong"
            } else {
                ""
            };
            return Err(Failure::refused(format!("entry {entry} ended {}{why}", past.outcome)));
        }
        if !past.has_body {
            return Err(Failure::refused(format!("entry {entry} no longer has its body")));
        }
        match original {
            Original::Mail(mail) => {
                // The network tries failed mail again by itself, and only one of us may.
                let contested =
                    mail.key.clone().filter(|_| mail.redelivered && past.outcome == Outcome::Failed);
                if contested.as_ref().is_some_and(|key| self.prior(key).is_some()) {
                    return Err(Failure::refused(format!(
                        "the message of entry {entry} has had another attempt since; drop this entry"
                    )));
                }
                if let Some(key) = &contested {
                    self.mark(&refused_set(&key.set), vec![key.id]);
                }
                let again = Mail { key: None, ending: None, retry_of: Some(entry), ..mail };
                match self.admit(again, Arrival::Backlog) {
                    Admission::Queued(again) | Admission::Ended(again, _) => Ok(again),
                    Admission::NoRoom(reason) => {
                        if let Some(key) = &contested {
                            self.unmark(&refused_set(&key.set), &[key.id]);
                        }
                        Err(Failure::transient(reason))
                    }
                    Admission::Repeat(_) => Ok(entry),
                }
            }
            Original::Letter(mut letter) => {
                letter.parts = past.sent.owed(letter.parts);
                let again =
                    self.post(Letter { key: None, answers: None, retry_of: Some(entry), ..letter })?;
                Ok(again.entry().unwrap_or(entry))
            }
        }
    }

    /// Ends an open entry, or takes one that went wrong off the list.
    pub fn discard(&mut self, entry: EntryId) -> Result<(), Failure> {
        match self.state.history.get(entry) {
            Some(past) if past.needs_attention => _ = self.record(Record::Dismissed { entry }),
            Some(past) => {
                return Err(Failure::refused(format!("entry {entry} has already ended {}", past.outcome)));
            }
            None if self.state.approvals.is_pending(entry) => {
                self.close_approval(entry, Outcome::Dropped, "the operator dropped it");
            }
            None if self.chores.is_busy(entry) => {
                return Err(Failure::transient(format!(
                    "entry {entry} is on the network at this moment; try again"
                )));
            }
            None if self.stage_of(entry)? == Some(Stage::Replying) => {
                return Err(Failure::refused(format!(
                    "entry {entry} only waits for its replies; drop those"
                )));
            }
            None => self.end(entry, Ending::new(Outcome::Dropped, "the operator dropped it")),
        }
        Ok(())
    }

    /// `None` for a letter.
    fn stage_of(&self, entry: EntryId) -> Result<Option<Stage>, Failure> {
        let stage =
            self.state.inbound.get(&entry).map(|mail| mail.stage).filter(|stage| *stage != Stage::Settling);
        if stage.is_none() && !self.state.outbound.contains_key(&entry) {
            return Err(Failure::refused(format!("there is no entry {entry}")));
        }
        Ok(stage)
    }
}
