//! Following a sent message to each recipient. The host's 200 only means that it will try.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::letter::{Route, Wish};
use crate::channels::fmsg::account::Account;
use crate::channels::fmsg::api::PAGE;
use crate::channels::fmsg::audience::Audience;
use crate::channels::fmsg::wire::{self, Delivery, Id};
use crate::channels::fmsg::{Fmsg, address};
use crate::engine::{Engine, EntryId, HOUR, Letter};
use crate::failure::Failure;
use crate::ledger::Millis;
use crate::office::{Message, Office, send_key};

/// The host gives up after a day.
const FOLLOW_FOR: Millis = 26 * HOUR;
/// Of the messages that the newest page of the sent list does not show.
const LOOK_UPS_PER_ROUND: usize = 20;

#[derive(Clone, Copy, Serialize, Deserialize)]
struct Expected {
    entry: EntryId,
    since: Millis,
    /// How many recipients it is already listed as having missed.
    #[serde(default)]
    bounces: usize,
}

pub(super) fn expect(engine: &mut Engine, account: &Account, id: Id, entry: EntryId) {
    let since = engine.now();
    engine.note(&account.undelivered, [(id.to_string(), Expected { entry, since, bounces: 0 })]);
}

/// A `delivered` event. When it settles a message, the host need never be asked.
pub fn note_delivered(office: &Office, account: Arc<Account>, message: &wire::Message) {
    let key = message.id.to_string();
    if message.deliveries().all(|copy| copy.time_delivered.is_some())
        && let Some(permit) = office.try_reserve(0)
    {
        let settle = move |engine: &mut Engine| {
            if engine.notes().get::<Expected>(&account.undelivered, &key).is_some() {
                engine.forget(&account.undelivered, key);
            }
        };
        office.post_then(permit, settle, drop);
    }
}

/// Whether a try at some recipient has failed. Their host would refuse whatever replies to it.
pub(super) fn has_missed_someone(message: &wire::Message) -> bool {
    message.deliveries().any(has_failed)
}

/// Whether the host of `to` is neither ours nor the author's, and has taken no copy that it was offered.
pub(super) fn has_missed_host(message: &wire::Message, to: &str, us: &str) -> bool {
    let mut copies = message.deliveries().filter(|copy| address::same_host(&copy.addr, to)).peekable();
    !address::same_host(to, us)
        && !address::same_host(to, &message.from)
        && copies.peek().is_some()
        && copies.all(has_failed)
}

fn has_failed(copy: &Delivery) -> bool {
    matches!(fate(copy, copy.response_code.is_some()), Some(Err(_)))
}

impl Fmsg {
    /// Whatever fails here is looked at again in the next round.
    pub fn follow_deliveries(&self) {
        if let Some(Err(failure)) = self.known_account().map(|account| self.follow(&account)) {
            log::debug!("fmsg cannot follow deliveries: {failure}");
        }
    }

    fn follow(&self, account: &Arc<Account>) -> Result<(), Failure> {
        let (office, ours) = (&self.context.office, account.clone());
        let (now, expected) = office.peek(move |engine| {
            let notes = engine.notes().all(&ours.undelivered);
            let parsed = notes.filter_map(|(id, note)| {
                Some((id.parse::<Id>().ok()?, serde_json::from_str::<Expected>(note.get()).ok()?))
            });
            (
                engine.now(),
                parsed.filter(|(_, expected)| !engine.is_unsent(expected.entry)).collect::<Vec<_>>(),
            )
        })?;
        if expected.is_empty() {
            return Ok(());
        }
        let (recent, mut look_ups) = (self.api.sent(PAGE)?, 0..LOOK_UPS_PER_ROUND);
        for (id, expected) in expected {
            let listed = recent.iter().find(|message| message.id == id).cloned();
            let looked_up = listed.is_none();
            let message = match listed
                .map(Ok)
                .or_else(|| look_ups.next().map(|_| self.api.message(id).map_err(Failure::from)))
            {
                None => continue,
                Some(Err(failure)) if !failure.is_final() => return Err(failure),
                Some(found) => found.ok().filter(|message| !message.is_draft()),
            };
            let given_up = now.saturating_sub(expected.since) > FOLLOW_FOR;
            let fates: Vec<_> = message
                .iter()
                .flat_map(wire::Message::deliveries)
                .map(|copy| (&copy.addr, fate(copy, given_up)))
                .collect();
            let bounces: Vec<_> =
                fates.iter().filter_map(|(to, fate)| Some(((*to).clone(), fate.clone()?.err()?))).collect();
            let (table, has_news) = (account.undelivered.clone(), bounces.len() > expected.bounces);
            if let Some(message) = message.as_ref().filter(|_| has_news) {
                self.bounce(account, message, expected.entry, &bounces)?;
            }
            if given_up || fates.iter().all(|(_, fate)| fate.is_some()) {
                office.post(move |engine| engine.forget(&table, id.to_string()));
            } else if has_news || looked_up {
                // Writing it again also puts it behind the others that wait for a look-up.
                let expected = Expected { bounces: bounces.len(), ..expected };
                office.post(move |engine| engine.note(&table, [(id.to_string(), expected)]));
            }
        }
        Ok(())
    }

    fn bounce(
        &self,
        account: &Arc<Account>,
        message: &wire::Message,
        entry: EntryId,
        bounces: &[(String, String)],
    ) -> Result<(), Failure> {
        let listed: Vec<_> = bounces.iter().map(|(to, why)| format!("{to} ({why})")).collect();
        let reason = format!("message {} did not reach {}", message.id, listed.join(", "));
        self.remember_error(entry, &reason);
        let (ours, id) = (account.clone(), message.id);
        let place = self.context.office.peek(move |engine| ours.place(engine, id))?;

        // Whoever is missing files for their size is told so, beside the message that carried them.
        let too_big =
            bounces.iter().find(|(_, why)| why == TOO_BIG).filter(|_| !message.attachments.is_empty());
        let mut notice =
            Message::new(message.short_text.as_deref().filter(|_| message.is_whole()).unwrap_or_default())?;
        message
            .attachments
            .iter()
            .for_each(|file| notice.note_missing(&file.filename, "it is too large for a recipient's host"));
        let letter = too_big.map(|(to, _)| {
            let thread = match (message.pid, &place) {
                (Some(parent), Some(place)) => {
                    Wish::Reply { account: account.address.clone(), parent, branch: place.branch }
                }
                _ => Wish::Root { topic: message.topic.clone() },
            };
            let peer = place.and_then(|place| place.peer).unwrap_or_else(|| address::identity(to));
            self.letter(
                peer.clone(),
                Route {
                    peer,
                    audience: Audience::only(to),
                    thread,
                    no_reply: true,
                    report: false,
                    request: None,
                },
                notice,
            )
        });
        // It goes to everyone on its parent, so a later bounce of the same message adds none.
        let key = Some(send_key(&account.undelivered, &id.to_string(), &[]));
        self.context.office.call(move |engine| {
            if let Some(letter) = letter {
                let _ = engine.post(Letter { key, ..letter });
            }
            engine.bounce(entry, &reason);
        })
    }
}

const TOO_BIG: &str = "too big for their host";

/// `None` while the host is still trying.
fn fate(copy: &Delivery, given_up: bool) -> Option<Result<(), String>> {
    let code = copy.response_code;
    // A duplicate has arrived before, and -2 leaves the recipient to another host.
    if copy.time_delivered.is_some() || matches!(code, Some(200 | 10 | 103 | -2)) {
        return Some(Ok(()));
    }
    if matches!(code, None | Some(-1 | 3 | 5 | 101)) && !given_up {
        return None;
    }
    Some(Err(match code {
        None | Some(-1) => "their host did not answer".into(),
        Some(1) => "invalid".into(),
        Some(4) => TOO_BIG.into(),
        Some(6) => "their host lacks the parent".into(),
        Some(7..=9) => "its time was refused".into(),
        Some(100) => "unknown user".into(),
        Some(101) => "mailbox full".into(),
        Some(102) => "not accepting mail".into(),
        Some(code) => format!("code {code}"),
    }))
}
