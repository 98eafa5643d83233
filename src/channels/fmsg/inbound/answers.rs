//! An approver's "approve" or "deny" under one of our requests.

use super::intake::{Intake, Taken};
use crate::channels::fmsg::audience::Audience;
use crate::channels::fmsg::outbound::{Route, Wish};
use crate::channels::fmsg::places::{Origin, Place};
use crate::channels::fmsg::wire;
use crate::engine::{Admission, Answer, Engine, Letter, Mail};
use crate::failure::Failure;
use crate::office::Message;

/// What the message would say if it were an approver's reply to a request.
pub fn reading(message: &wire::Message) -> Option<Answer> {
    Answer::of_reply(message.short_text.as_deref().filter(|_| message.pid.is_some())?)
}

/// `None` if it is ordinary mail.
pub fn take(engine: &mut Engine, intake: &Intake, message: &wire::Message) -> Option<Taken> {
    let (account, answer) = (&intake.account, reading(message)?);
    let id: String = engine.notes().get(&account.requests(), &message.pid?.to_string())?;
    let mail = Some(intake.mail(message)).filter(|mail| engine.is_from_approver(mail))?;
    let Some(branch) = account.branch_for(engine, message.id, message.pid) else {
        return Some(Taken::NeedsAncestors);
    };
    let answer = match answer.approved && !message.is_whole() {
        true => Err(Failure::invalid("it is too long to be a plain approve")),
        false => Ok(answer),
    };
    let (peer, conversation) = (mail.sender.id.clone(), branch.session(&mail.sender.id));
    let route = Route {
        peer: peer.clone(),
        audience: Audience::of(message, &account.address),
        thread: Wish::Reply { account: account.address.clone(), parent: message.id, branch },
        no_reply: false,
        report: false,
        // After a refusal, the approver may well try again right under it.
        request: Some(id.clone()),
    };
    let lane = conversation.clone();
    let reply = |text: &str| -> Letter {
        route.letter(lane, Message::within_limit(text), intake.settings.message_max)
    };
    if let Admission::NoRoom(_) = engine.take_answer(Mail { conversation, ..mail }, &id, answer, reply) {
        return Some(Taken::NoRoom);
    }
    account.set_place(engine, message.id, message.pid, Place::new(branch, Some(peer), Origin::Other));
    Some(Taken::Done(None))
}
