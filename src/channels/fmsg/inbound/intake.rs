//! What becomes of one message, whether a frame or a list showed it. This runs on the engine's thread,
//! so that finding its place and recording it are one step.

use std::sync::Arc;

use super::{Depth, answers, reactions};
use crate::channels::fmsg::account::Account;
use crate::channels::fmsg::audience::Audience;
use crate::channels::fmsg::detail::{Detail, ToFetch};
use crate::channels::fmsg::places::{Branch, Origin, Place};
use crate::channels::fmsg::wire::Message;
use crate::channels::fmsg::{Config, Fmsg, NAME, address};
use crate::engine::{Admission, Arrival, Ending, Engine, Mail, Outcome, Sender, Thread};
use crate::office::{SessionEvent, Signal};
use crate::text::one_line;

#[derive(Clone)]
pub struct Intake {
    pub account: Arc<Account>,
    pub settings: Arc<Config>,
}

pub enum Taken {
    /// Nothing more is to be done, but to pass on the event once this is committed.
    Done(Option<SessionEvent>),
    /// Its place is unknown. Since a message is never taken before its parent, conversations keep their order.
    NeedsAncestors,
    NoRoom,
}

/// What a message calls for, by its own content.
enum Verdict {
    Ignore,
    Reaction,
    End(Ending),
    Turn,
}

impl Intake {
    pub fn take(&self, engine: &mut Engine, message: &Message, arrival: Arrival) -> Taken {
        if self.is_known(engine, message) {
            return Taken::Done(None);
        }
        let verdict = self.judge(message);
        if matches!(verdict, Verdict::Turn | Verdict::End(_))
            && let Some(taken) = answers::take(engine, self, message)
        {
            return taken;
        }
        match verdict {
            Verdict::Ignore => Taken::Done(None),
            Verdict::Reaction => Taken::Done(reactions::take(engine, self, message)),
            Verdict::End(ending) => {
                let mail = self.mail(message);
                let conversation = mail.sender.id.clone();
                match engine.admit(Mail { conversation, ending: Some(ending), ..mail }, arrival) {
                    Admission::NoRoom(_) => Taken::NoRoom,
                    _ => Taken::Done(None),
                }
            }
            Verdict::Turn => match self.account.sure_branch_for(engine, message) {
                Some(branch) => self.admit(engine, message, branch, arrival),
                None => Taken::NeedsAncestors,
            },
        }
    }

    pub fn is_known(&self, engine: &Engine, message: &Message) -> bool {
        engine.prior(&self.account.key(message.id)).is_some()
    }

    /// Whether it must wait for older mail to be taken first.
    pub fn needs_order(&self, message: &Message) -> bool {
        matches!(self.judge(message), Verdict::Turn | Verdict::Reaction)
            || answers::reading(message).is_some()
    }

    pub fn calls_for_turn(&self, message: &Message) -> bool {
        matches!(self.judge(message), Verdict::Turn)
    }

    pub fn sender(&self, message: &Message) -> String {
        address::identity(message.sender(&self.account.address))
    }

    fn judge(&self, message: &Message) -> Verdict {
        let us = &self.account.address;
        let (sender, end) =
            (message.sender(us), |outcome, why: &str| Verdict::End(Ending::new(outcome, why)));
        let for_us = message.is_addressed_to(us) || message.batch_of(us).is_some();
        match &message.unreadable {
            Some(why) => end(Outcome::Failed, why),
            None if message.is_draft() || message.edit || !for_us => Verdict::Ignore,
            None if address::same(&message.from, us) || address::same(sender, us) => Verdict::Ignore,
            None if message.reaction.is_some() => Verdict::Reaction,
            None if !self.settings.access.allows(sender) => {
                end(Outcome::Denied, "the sender is not in allowedUsers")
            }
            None if message.terminal => end(Outcome::Silent, "it is terminal, and takes no reply"),
            None if message.no_reply => end(Outcome::Silent, "the sender asked for no reply"),
            None => Verdict::Turn,
        }
    }

    pub(super) fn mail(&self, message: &Message) -> Mail {
        let (id, author) = (self.sender(message), address::identity(&message.from));
        let author = (author != id).then(|| one_line(&author, 420));
        Mail {
            channel: NAME.into(),
            reference: message.id.to_string(),
            key: Some(self.account.key(message.id)),
            sender: Sender {
                id: if address::is_valid(&id) { id } else { one_line(&id, 420) },
                alias: None,
                author,
            },
            ..Mail::default()
        }
    }

    fn admit(&self, engine: &mut Engine, message: &Message, branch: Branch, arrival: Arrival) -> Taken {
        let (account, mail) = (&self.account, self.mail(message));
        let peer = mail.sender.id.clone();
        let in_session =
            |pid| account.place(engine, pid).is_some_and(|parent| parent.is_in_session(&peer, branch));
        let to_fetch = ToFetch {
            body: (!message.is_whole()).then(|| (one_line(&message.media_type, 200), message.body_size())),
            attachments: message.attachments.clone(),
            ancestry: message.pid.is_some_and(|pid| !in_session(pid)),
        };
        let incomplete = to_fetch.body.is_some() || to_fetch.ancestry || !to_fetch.attachments.is_empty();
        let detail = Detail {
            account: account.address.clone(),
            id: message.id,
            pid: message.pid,
            branch,
            time: message.arrival(&account.address),
            audience: Audience::of(message, &account.address),
            topic: message.topic.clone(),
            important: message.important,
            to_fetch: incomplete.then_some(to_fetch),
            ancestry: Vec::new(),
            missing: Vec::new(),
        };
        let one_to_one = detail.audience.everyone().count() == 1;
        let mail = Mail {
            conversation: branch.session(&peer),
            thread: Some(Thread { branch: branch.name(), root: branch.root.to_string() }),
            incomplete,
            body: Some(detail.into_body(message.short_text.clone().unwrap_or_default(), Vec::new())),
            ..mail
        };
        let origin = match engine.admit(mail, arrival) {
            Admission::NoRoom(_) => return Taken::NoRoom,
            Admission::Queued(_) => Origin::Inbound,
            Admission::Ended(..) | Admission::Repeat(_) => Origin::Other,
        };
        if one_to_one {
            account.set_latest_direct(engine, &peer, message.id);
        }
        account.set_place(engine, message.id, message.pid, Place::new(branch, Some(peer), origin));
        Taken::Done(None)
    }
}

impl Fmsg {
    /// Never waits: what cannot be taken at once is left to the next round.
    pub(in crate::channels::fmsg) fn take_live(&self, account: Arc<Account>, message: Message, bytes: usize) {
        let (office, rounds) = (&self.context.office, self.rounds.clone());
        let Some(permit) = office.try_reserve(bytes) else { return rounds.request(Depth::Head) };
        let (intake, switchboard) =
            (Intake { account, settings: self.settings() }, self.context.switchboard.clone());
        let decide = move |engine: &mut Engine| (intake.take(engine, &message, Arrival::Live), message);
        office.post_then(permit, decide, move |(taken, message)| match taken {
            Taken::Done(Some(event)) => switchboard.signal(Signal::Event(event)),
            Taken::Done(None) => {}
            Taken::NeedsAncestors => rounds.hand_over(message),
            Taken::NoRoom => rounds.request(Depth::Head),
        });
    }
}
