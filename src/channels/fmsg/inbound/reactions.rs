//! Other people's reactions. Each change is a message in the inbox, so catch-up finds those made offline.

use serde_json::json;

use super::intake::Intake;
use crate::channels::fmsg::account::Account;
use crate::channels::fmsg::settings::Notifications;
use crate::channels::fmsg::wire::{Id, Message};
use crate::channels::fmsg::{NAME, address};
use crate::engine::Engine;
use crate::office::SessionEvent;
use crate::text::{one_line, untrusted};

/// An emoji, empty once cleared, and the message that carried it.
type Reaction = (String, Id);

/// Records the change, and gives the event for it if the agent is to be told.
pub fn take(engine: &mut Engine, intake: &Intake, carrier: &Message) -> Option<SessionEvent> {
    let (subject, emoji) = (carrier.pid?, one_line(carrier.reaction.as_ref()?, 64));
    let Intake { account, settings } = intake;
    // Anyone can write to us, so only allowed senders get room in the table.
    if !settings.access.allows(&carrier.from) {
        return None;
    }
    let before = record(engine, account, (subject, &carrier.from), &emoji, carrier.id)?;
    let place = account.place(engine, subject).filter(|place| match settings.notifications {
        Notifications::Off => false,
        Notifications::Own => place.is_ours(),
        Notifications::All => true,
    })?;
    let (peer, from) = (place.peer?, address::identity(&carrier.from));
    let mut change = json!({"messageId": subject.to_string(), "from": from});
    match (before.as_str(), emoji.as_str()) {
        (before, after) if before == after => return None,
        ("", after) => change["added"] = json!(after),
        (before, "") => change["removed"] = json!(before),
        (before, after) => change["changed"] = json!({"from": before, "to": after}),
    }
    Some(SessionEvent {
        channel: NAME.into(),
        session: place.branch.session(&peer),
        key: format!("fmsg:reaction:{subject}:{from}:{}", carrier.id),
        text: untrusted("fmsg reaction", &change),
        peer,
    })
}

/// Remembers a reaction from before our time, and tells nobody.
pub fn seed_reaction(engine: &mut Engine, account: &Account, of: (Id, &str), emoji: &str, carrier: Id) {
    record(engine, account, of, &one_line(emoji, 64), carrier);
}

/// Gives the emoji that this one replaces. `None` if a later change is already known.
fn record(
    engine: &mut Engine,
    account: &Account,
    (subject, from): (Id, &str),
    emoji: &str,
    carrier: Id,
) -> Option<String> {
    let key = format!("{subject} {}", address::identity(from));
    let known = engine.notes().get::<Reaction>(&account.reactions, &key);
    if known.as_ref().is_some_and(|(_, latest)| *latest >= carrier) {
        return None;
    }
    engine.note(&account.reactions, [(key, (emoji, carrier))]);
    Some(known.unwrap_or_default().0)
}
