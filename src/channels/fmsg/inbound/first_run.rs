//! Telling history from new mail, while the inbox is surveyed for the first time. The rule is stored
//! before anything is taken, so that a kill half-way changes nothing.

use serde::{Deserialize, Serialize};

use super::backlog::Backlog;
use super::intake::Intake;
use crate::channels::fmsg::account::Account;
use crate::channels::fmsg::api::{Api, PAGE, Page};
use crate::channels::fmsg::wire::{Id, Message};
use crate::engine::Engine;
use crate::failure::Failure;
use crate::office::Office;

const MOST_UNREAD: usize = 50;
/// How far down the inbox those are looked for.
const ENTRIES_SEARCHED: u64 = 1000;

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Survey {
    UnderWay(Horizon),
    Done,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Horizon {
    /// What was in the inbox at the start has no higher id and did not arrive later.
    newest: Id,
    arrived: u64,
    /// The old mail that is answered all the same.
    pub chosen: Vec<Id>,
    /// Unread mail above this came after the Node plugin stopped.
    unread_above: Option<Id>,
}

/// Where the Node plugin left off.
#[derive(Debug, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Handover {
    pub pending: Vec<Id>,
    pub newest_handled: Option<Id>,
}

impl Handover {
    pub fn save(&self, engine: &mut Engine, account: &Account) {
        engine.note(&account.start, [("handover".to_owned(), self)]);
    }
}

impl Survey {
    /// The stored survey, or a new one. A new one comes with the chosen messages that it saw.
    pub fn load_or_begin(office: &Office, api: &Api, intake: &Intake) -> Result<(Self, Backlog), Failure> {
        let table = intake.account.start.clone();
        let (stored, handover) = office.call(move |engine| {
            (engine.notes().get(&table, "survey"), engine.notes().get::<Handover>(&table, "handover"))
        })?;
        if let Some(survey) = stored {
            return Ok((survey, Backlog::default()));
        }
        let Handover { pending, newest_handled } = handover.unwrap_or_default();
        let (us, began) = (&intake.account.address, office.peek(Engine::now)?);
        let mut horizon =
            Horizon { newest: 0, arrived: began, chosen: pending, unread_above: newest_handled };
        let (mut unread, mut offset) = (Vec::<Id>::new(), 0);
        let mut backlog = Backlog::default();
        let most = if newest_handled.is_some() { 0 } else { MOST_UNREAD };
        while offset < ENTRIES_SEARCHED {
            let Page { messages, is_last } = api.inbox(offset, PAGE)?;
            offset += messages.len() as u64;
            for message in messages {
                horizon.newest = horizon.newest.max(message.id);
                horizon.arrived = horizon.arrived.max(message.arrival(us));
                if !message.read && intake.calls_for_turn(&message) && !unread.contains(&message.id) {
                    unread.push(message.id);
                    if unread.len() <= most {
                        backlog.add(intake, message, true);
                    }
                }
            }
            if is_last || unread.len() >= MOST_UNREAD {
                break;
            }
        }
        horizon.chosen.extend(unread.iter().take(most));
        let survey = Self::UnderWay(horizon);
        survey.save(office, &intake.account)?;
        Ok((survey, backlog))
    }

    pub fn save(&self, office: &Office, account: &Account) -> Result<(), Failure> {
        let (table, survey) = (account.start.clone(), self.clone());
        office.call(move |engine| engine.note(&table, [("survey".to_owned(), survey)]))
    }

    pub fn is_history(&self, message: &Message, us: &str) -> bool {
        let Self::UnderWay(horizon) = self else { return false };
        let missed = !message.read && horizon.unread_above.is_some_and(|above| message.id > above);
        message.id <= horizon.newest
            && message.arrival(us) <= horizon.arrived
            && !missed
            && !horizon.chosen.contains(&message.id)
    }
}
