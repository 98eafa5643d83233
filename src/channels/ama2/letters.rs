//! Getting text to a thread once: on the socket under a delivery's lease, or by REST without one.
//!
//! The two ways do not share their keys. So a part records which way it took before it leaves, and
//! never takes the other while the first may have stored it.

use serde::{Deserialize, Serialize};
use serde_json::json;

use super::api::Scope;
use super::deliveries::{holds_lease, stored};
use super::wire::frames::{self, Refusal};
use super::wire::{MAX_MESSAGE, NOT_FOUND, Routing, STALE_DELIVERY_ATTEMPT, routes, tools};
use super::{Ama2, NAME, NEEDS_AGENT_TOKEN, names, remaining};
use crate::engine::{Ending, EntryId, Letter, Outcome};
use crate::failure::{Class, Failure};
use crate::office::{Address, Fate, Message, Sending, Turn};
use crate::text::Unit;

/// How many of a thread's latest messages are searched for a reply that the operator retries.
const HISTORY_SEARCHED: usize = 100;

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Route {
    thread: String,
    /// Random, and the start of each part's REST key.
    key: String,
    /// How many parts the letter had at first. The operator's retry drops those that were sent.
    parts: usize,
    /// For a reply that can go on the socket, the `thread_seq` of the message that it answers, or 0.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    leased_after: Option<u64>,
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Way {
    Socket,
    Rest,
}

impl Ama2 {
    pub(super) fn direct_letter(&self, address: &Address, message: Message) -> Result<Letter, Failure> {
        let config = self.config();
        if !config.has_rest() {
            return Err(Failure::refused(format!("a direct send {NEEDS_AGENT_TOKEN}")));
        }
        let to = address.to.as_ref().or(config.home_thread.as_ref());
        let to = to.ok_or_else(|| Failure::invalid("name a thread, or set channels.ama2.homeChannel"))?;
        letter(names::thread(to)?, None, message)
    }

    pub(super) fn reply_letter(&self, turn: &Turn, message: Message) -> Result<Letter, Failure> {
        let delivery = stored(&turn.mail)?;
        let leased_after = holds_lease(&turn.mail).then(|| delivery.thread_seq().unwrap_or(0));
        letter(delivery.routing.thread_id, leased_after, message)
    }

    pub(super) fn send_part(&self, sending: &mut Sending) -> Result<Fate, Failure> {
        let (route, way): (Route, _) = (sending.route()?, sending.saved::<Way>());
        match (route.leased_after.filter(|_| way != Some(Way::Rest)), sending.letter.answers) {
            (Some(_), Some(answers)) => self.reply_on_socket(sending, &route, answers.entry),
            // The operator's retry of a reply, whose first part the socket may have stored.
            (Some(after), None) if sending.position.part == 0 => {
                let arguments = json!({tools::THREAD_ID: route.thread, tools::LIMIT: HISTORY_SEARCHED});
                let find = |history: &_| routes::find_said(history, &sending.part().text, after);
                match self.rest("a retry")?.call_for(&tools::HISTORY, &arguments, Scope::default(), find)? {
                    Some(message_id) => Ok(Fate::Taken(message_id)),
                    None => self.post(sending, &route),
                }
            }
            _ => self.post(sending, &route),
        }
    }

    fn reply_on_socket(&self, sending: &mut Sending, route: &Route, entry: EntryId) -> Result<Fate, Failure> {
        if !self.host.is_open() {
            return Err(not_connected());
        }
        let first = stored(&self.office.mail(entry, None)?)?.routing;
        let index = sending.position.earlier_parts as usize + sending.position.part;
        let may_be_stored = sending.saved::<Way>().is_some();
        if !may_be_stored {
            sending.save(&Way::Socket)?;
        }
        let text = &sending.part().text;
        let answer = self.under_lease(entry, &first, |_| {
            self.ask(|request| {
                self.write_about(entry, &first, |routing| frames::reply(routing, request, index, text))
            })
        });
        let Refusal { code, failure } = match answer {
            Ok(message_id) => return Ok(Fate::Taken(message_id)),
            Err(refusal) => refusal,
        };
        if !may_be_stored && (failure.unsent || failure.class != Class::RetryTransient) {
            sending.save(&())?;
        }
        if !matches!(code.as_str(), STALE_DELIVERY_ATTEMPT | NOT_FOUND) {
            return Err(failure);
        }
        let (config, gone) = (self.config(), "the server has taken back the delivery's lease");
        if !may_be_stored && config.has_rest() {
            return self.post(sending, route);
        }
        let patience = config.redelivery_time;
        if remaining(self.connected_at() + patience, self.host.now(), patience) > 0 {
            return Err(Failure::transient(format!("{gone}, and may deliver it again")));
        }
        let ending = match may_be_stored {
            true => Ending::new(
                Outcome::Uncertain,
                format!("{gone}, and never said whether it stored this reply"),
            ),
            false => {
                Ending::new(Outcome::Failed, format!("{gone}, and a reply without one {NEEDS_AGENT_TOKEN}"))
            }
        };
        Ok(Fate::Ends { receipt: None, ending })
    }

    /// Runs `act`, and again whenever the server calls its attempt stale and has sent a newer one.
    pub(super) fn under_lease<T>(
        &self,
        entry: EntryId,
        first: &Routing,
        act: impl Fn(&Routing) -> Result<T, Refusal>,
    ) -> Result<T, Refusal> {
        let mut routing = self.leases().current(entry, first);
        loop {
            let refusal = match act(&routing) {
                Err(refusal) if refusal.code == STALE_DELIVERY_ATTEMPT => refusal,
                result => return result,
            };
            // A redelivery that came ahead of the refusal may still be on its way through the ledger.
            self.office.call(|_| ())?;
            let newest = self.leases().current(entry, first);
            if newest.delivery_attempt.get() == routing.delivery_attempt.get() {
                return Err(refusal);
            }
            routing = newest;
        }
    }

    fn post(&self, sending: &mut Sending, route: &Route) -> Result<Fate, Failure> {
        let api = self.rest("a message without a lease")?;
        let dropped = route.parts.saturating_sub(sending.letter.parts.len());
        let key = format!("{}-{}", route.key, dropped + sending.position.part);
        if sending.saved() != Some(Way::Rest) {
            sending.save(&Way::Rest)?;
        }
        let arguments = json!({tools::THREAD_ID: route.thread, tools::MESSAGE_TEXT: sending.part().text});
        let sent = api.read_then_send(arguments, Scope { key: &key, delivery: None })?;
        Ok(Fate::Taken(routes::receipt(&sent)))
    }
}

pub fn not_connected() -> Failure {
    Failure { unsent: true, ..Failure::transient("the AMA2 socket is not open") }
}

fn letter(thread: String, leased_after: Option<u64>, message: Message) -> Result<Letter, Failure> {
    let mut parts = message.into_parts(MAX_MESSAGE, Unit::Utf16);
    parts.retain(|part| !part.text.trim().is_empty());
    if parts.is_empty() {
        return Err(Failure::invalid("the message has no text, and AMA2 is sent no files"));
    }
    let random = || getrandom::u64().map_err(Failure::transient);
    let key = format!("clawpost-{:016x}{:016x}", random()?, random()?);
    let route = json!(Route { thread: thread.clone(), key, parts: parts.len(), leased_after });
    let opening = Some(json!(if leased_after.is_some() { Way::Socket } else { Way::Rest }));
    Ok(Letter {
        channel: NAME.into(),
        to: thread.clone(),
        lane: thread,
        parts,
        route,
        opening,
        ..Letter::default()
    })
}
