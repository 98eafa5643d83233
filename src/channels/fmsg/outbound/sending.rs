//! Sending one part exactly once. The draft's id is the idempotency key: it is on our disk before the
//! first `/send`, and the host never makes two messages of one draft.

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use serde_json::json;

use super::deliveries;
use super::destination::Destination;
use super::letter::{Route, Wish};
use crate::channels::fmsg::account::Account;
use crate::channels::fmsg::api::{PAGE, Refusal};
use crate::channels::fmsg::places::{Branch, Origin, Place};
use crate::channels::fmsg::wire::{self, Draft, Id, Parent};
use crate::channels::fmsg::{Fmsg, address};
use crate::engine::{Ending, Engine, Outcome, Part};
use crate::failure::Failure;
use crate::office::{Fate, Message, Sending};

/// The note table in which `fmsg_send` finds what became of its letter.
pub const REPORTS: &str = "fmsg reports";

/// What is saved of a part that has been begun.
#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Begun {
    account: String,
    draft: Id,
    destination: Destination,
    /// Its files are uploaded, so `/send` may have been asked.
    ready: bool,
    /// The files that the host would not take, and why.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    refused: Vec<(String, String)>,
}

impl Fmsg {
    pub(in crate::channels::fmsg) fn send_part(&self, sending: &mut Sending) -> Result<Fate, Failure> {
        let (account, route, part) = (self.account()?, sending.route::<Route>()?, sending.part().clone());
        let mut attempt = Attempt { channel: self, account, route, part, sending, fewer: None };
        let saved = attempt.sending.saved::<Begun>();
        let asked_before = saved.as_ref().is_some_and(|begun| begun.ready);
        let mut begun = saved.map_or_else(|| attempt.begin(), Ok)?;
        let unknown =
            |why: &str| Ok(Fate::Ends { receipt: None, ending: Ending::new(Outcome::Uncertain, why) });
        if !address::same(&begun.account, &attempt.account.address) {
            return unknown(&format!(
                "its draft belongs to {}, which is no longer our address",
                begun.account
            ));
        }
        if !begun.ready {
            attempt.upload(&mut begun)?;
        }
        match attempt.send(&mut begun) {
            Err(Refusal { status: Some(404), .. }) if asked_before => {
                unknown("it was removed from the host, sent or not")
            }
            Err(refusal) => Err(refusal.failure),
            Ok(()) => attempt.finish(&begun, asked_before),
        }
    }
}

struct Attempt<'a, 'b> {
    channel: &'a Fmsg,
    account: Arc<Account>,
    route: Route,
    part: Part,
    sending: &'a mut Sending<'b>,
    /// Whom the draft is now addressed to, if some of its audience had to be left out.
    fewer: Option<Vec<String>>,
}

impl Attempt<'_, '_> {
    fn begin(&mut self) -> Result<Begun, Failure> {
        let previous = self
            .sending
            .position
            .previous
            .as_ref()
            .and_then(|receipt| receipt.rsplit(' ').next()?.parse().ok());
        let destination = self.channel.destination(&self.account, &self.route, previous)?;
        let (account, ready) = (self.account.address.clone(), self.part.files.is_empty());
        let mut begun = Begun { account, draft: 0, destination, ready, refused: Vec::new() };
        let orphan = if self.sending.position.tried_before { self.orphan(&begun.destination)? } else { None };
        begun.draft = match orphan {
            Some(id) => self.with_draft(&begun, |draft| self.channel.api.rewrite(id, draft)).map(|()| id)?,
            None => self.with_draft(&begun, |draft| self.channel.api.create(draft))?,
        };
        self.sending.save_with(&begun, self.remember(&begun))?;
        Ok(begun)
    }

    /// A draft that an earlier try made, and was cut off before it could save. Nothing has sent it, and an
    /// older host would go on showing it to its recipients.
    fn orphan(&self, destination: &Destination) -> Result<Option<Id>, Failure> {
        let (text, to) = (&self.part.text, &destination.audience.to);
        let matches = |draft: &wire::Message| {
            draft.is_draft()
                && (draft.pid, draft.size, draft.to.len())
                    == (destination.parent, text.len() as u64, to.len())
                && text.starts_with(draft.short_text.as_deref().unwrap_or_default())
                && draft.to.iter().all(|address| to.contains(address))
                && draft.attachments.is_empty()
        };
        let drafts: Vec<_> =
            self.channel.api.sent(PAGE)?.into_iter().filter(matches).map(|draft| draft.id).collect();
        let account = self.account.clone();
        self.channel
            .context
            .office
            .peek(move |engine| drafts.into_iter().find(|id| account.place(engine, *id).is_none()))
    }

    /// The draft gets its place now, since an answer to it can come before we hear that it was sent.
    fn remember(&self, begun: &Begun) -> impl FnOnce(&mut Engine) + Send + use<> {
        let (account, route, entry) = (self.account.clone(), self.route.clone(), self.sending.entry);
        let (id, Destination { parent, audience }) = (begun.draft, begun.destination.clone());
        let (aside, first) = (self.is_aside(begun), self.sending.position.part == 0);
        move |engine| {
            if let Some(request) = &route.request {
                engine.note(&account.requests(), [(id.to_string(), request)]);
            }
            let known = parent.and_then(|parent| account.place(engine, parent));
            let (branch, origin) = match route.thread {
                Wish::Reply { branch, .. } => (Some(branch), Origin::Reply),
                _ if parent.is_none() => (Some(Branch::from_root(id)), Origin::Proactive),
                _ => (known.map(|parent| parent.branch), Origin::Proactive),
            };
            // Under a parent that we do not know, it is placed when someone answers it.
            if let Some(branch) = branch {
                let place = Place::new(branch, Some(route.peer.clone()), origin);
                account.set_place(engine, id, parent.filter(|_| !aside), place);
            }
            if audience.everyone().count() == 1 && !aside {
                account.set_latest_direct(engine, &route.peer, id);
            }
            deliveries::expect(engine, &account, id, entry);
            if route.report && first {
                let report = json!({
                    "to": audience.to.first(),
                    "recipients": audience.everyone().collect::<Vec<_>>(),
                    "messageId": id.to_string(),
                    "pid": parent.map(|parent| parent.to_string()),
                    "threadId": branch.map(Branch::name),
                    "createdRoot": parent.is_none(),
                });
                engine.note(REPORTS, [(entry.to_string(), report)]);
            }
        }
    }

    /// A second upload under the same name replaces the first, so after a crash all are uploaded again.
    fn upload(&mut self, begun: &mut Begun) -> Result<(), Failure> {
        let store = self.channel.context.office.files();
        for file in &self.part.files {
            let open = || {
                store.verify(&file.file).map_err(Failure::refused)?;
                store
                    .open(&file.file)
                    .map_err(|error| Failure::refused(format!("it is no longer stored: {error}")))
            };
            // The stored name is random, so the file cannot hold it.
            match self
                .channel
                .api
                .attach(begun.draft, (&file.name, file.size, &file.file), open)
                .map_err(Failure::from)
            {
                Ok(()) => {}
                Err(failure) if failure.is_final() => {
                    begun.refused.push((file.name.clone(), failure.message))
                }
                Err(failure) => return Err(failure),
            }
        }
        self.make_ready(begun)
    }

    fn make_ready(&mut self, begun: &mut Begun) -> Result<(), Failure> {
        if !begun.refused.is_empty() {
            self.with_draft(begun, |draft| self.channel.api.rewrite(begun.draft, draft))?;
        }
        begun.ready = true;
        self.sending.save(begun)
    }

    fn send(&mut self, begun: &mut Begun) -> Result<(), Refusal> {
        let api = &self.channel.api;
        let refusal = match api.send(begun.draft) {
            Err(refusal) if refusal.failure.is_final() || refusal.is_for_size() => refusal,
            answer => return answer,
        };
        // 409 means "already sent" as well as "cannot be sent", and only the message itself says which.
        let draft = api.message(begun.draft)?;
        if !draft.is_draft() {
            return Ok(());
        }
        if refusal.status == Some(409) && self.leave_out_the_unreachable(begun)? {
            return self.send(begun);
        }
        let attached = |name: &String| begun.refused.iter().all(|(refused, _)| refused != name);
        let files: Vec<_> = self.part.files.iter().map(|file| file.name.clone()).filter(attached).collect();
        if files.is_empty() || !refusal.is_for_size() {
            return Err(refusal);
        }
        // A quota on size must not take the text with the files. Until the draft says so it is not ready.
        begun.ready = false;
        self.sending.save(begun)?;
        for name in files {
            api.detach(begun.draft, &name)?;
            begun.refused.push((name, refusal.failure.message.clone()));
        }
        self.make_ready(begun)?;
        self.send(begun)
    }

    /// A newer host refuses a whole reply if one recipient's host lacks its parent. False if that is not
    /// the trouble, or nobody would be left.
    fn leave_out_the_unreachable(&mut self, begun: &Begun) -> Result<bool, Failure> {
        let Some(parent) = begun.destination.parent else { return Ok(false) };
        let (parent, to) = (self.channel.api.message(parent)?, self.recipients(begun));
        let reachable = |to: &&String| !deliveries::has_missed_host(&parent, to, &self.account.address);
        let fewer: Vec<_> = to.iter().filter(reachable).cloned().collect();
        if fewer.is_empty() || fewer.len() == to.len() {
            return Ok(false);
        }
        self.fewer = Some(fewer);
        self.with_draft(begun, |draft| self.channel.api.rewrite(begun.draft, draft))?;
        Ok(true)
    }

    /// Only the sent message says whom an earlier try left out.
    fn left_out(&self, begun: &Begun, asked_before: bool) -> Result<Vec<String>, Failure> {
        let Destination { parent, audience } = &begun.destination;
        let reached = match asked_before && parent.is_some() && audience.to.len() > 1 {
            true => match self.channel.api.message(begun.draft).map_err(Failure::from) {
                Ok(sent) => sent.to,
                Err(failure) if failure.is_final() => self.recipients(begun).to_vec(),
                Err(failure) => return Err(failure),
            },
            false => self.recipients(begun).to_vec(),
        };
        let is_left_out = |to: &&String| !reached.iter().any(|other| address::same(to, other));
        Ok(audience.to.iter().filter(is_left_out).cloned().collect())
    }

    fn finish(&self, begun: &Begun, asked_before: bool) -> Result<Fate, Failure> {
        let left_out = self.left_out(begun, asked_before)?;
        let (entry, later) = (self.sending.entry, &begun.destination.audience.later);
        // After a repeat, 400 says that they were added before.
        match (!later.is_empty()).then(|| self.channel.api.add_to(begun.draft, later)) {
            Some(Err(refusal)) if !refusal.failure.is_final() => return Err(refusal.failure),
            Some(Err(refusal)) if refusal.status != Some(400) => {
                self.channel
                    .remember_error(entry, &format!("not everyone could be added: {}", refusal.failure));
            }
            _ => {}
        }
        self.channel.rounds.follow_deliveries_soon();
        // The last word of a receipt is what the next part replies to.
        let receipt = match begun.destination.parent {
            Some(parent) if self.is_aside(begun) => format!("{} beside {parent}", begun.draft),
            _ => begun.draft.to_string(),
        };
        let people = left_out.iter().map(|to| format!("to {to}, whose host lacks what it replies to"));
        let files = begun.refused.iter().map(|(name, why)| format!("the file {name}: {why}"));
        let flaws: Vec<_> = people.chain(files).collect();
        if flaws.is_empty() {
            return Ok(Fate::Taken(receipt));
        }
        let reason = format!("the text was sent, but not {}", flaws.join("; nor "));
        self.channel.remember_error(entry, &reason);
        Ok(Fate::Flawed { receipt, reason })
    }

    /// Files alone may bounce for their size, so nothing else is made to hang from them.
    fn is_aside(&self, begun: &Begun) -> bool {
        self.part.text.is_empty() && begun.destination.parent.is_some()
    }

    fn recipients<'a>(&'a self, begun: &'a Begun) -> &'a [String] {
        self.fewer.as_ref().unwrap_or(&begun.destination.audience.to)
    }

    fn with_draft<T>(&self, begun: &Begun, act: impl FnOnce(&Draft) -> T) -> T {
        let Destination { parent, audience } = &begun.destination;
        let pid = parent.map(|parent| audience.batch.clone().map_or(Parent::Id(parent), Parent::Batch));
        let topic = match &self.route.thread {
            Wish::Continue { topic, .. } | Wish::Root { topic } if pid.is_none() => Some(topic.as_str()),
            _ => None,
        };
        // The reason is for the operator: it quotes the host, or names a path of ours.
        let text = begun.refused.iter().fold(self.part.text.clone(), |text, (file, _)| {
            Message::with_note(&text, file, "it could not be attached")
        });
        act(&Draft {
            version: 1,
            from: &self.account.address,
            to: self.recipients(begun),
            media_type: "text/plain; charset=utf-8",
            data: &text,
            pid: pid.as_ref(),
            topic,
            no_reply: self.route.no_reply,
        })
    }
}
