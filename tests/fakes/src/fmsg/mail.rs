//! What other people, and other clients of an address, do to a host. None of it is checked as the routes check.

use std::time::Duration;

use serde_json::json;

use super::store::{alike, is_on};
use super::{Attachment, Core, Edit, Id, Message, Recipient};

/// A message for [`Core::post`] or [`Core::draft`].
#[derive(Clone, Debug)]
pub struct Mail {
    message: Message,
    time: Option<Duration>,
    age: Duration,
    silent: bool,
}

impl Mail {
    /// A plain-text root with an empty topic.
    pub fn new(from: &str, to: &str, text: &str) -> Self {
        let message = Message {
            version: 1,
            from: from.into(),
            to: vec![Recipient::new(to)],
            media_type: "text/plain; charset=utf-8".into(),
            body: text.into(),
            ..Message::default()
        };
        Self { message, time: None, age: Duration::ZERO, silent: false }
    }

    /// Adds a recipient.
    pub fn also_to(mut self, address: &str) -> Self {
        self.message.to.push(Recipient::new(address));
        self
    }

    /// Makes it a reply.
    pub fn pid(mut self, parent: Id) -> Self {
        self.message.pid = Some(parent);
        self
    }

    /// Sets the topic.
    pub fn topic(mut self, topic: &str) -> Self {
        self.message.topic = topic.into();
        self
    }

    /// Replaces the text with a body of any type.
    pub fn body(mut self, media_type: &str, bytes: impl Into<Vec<u8>>) -> Self {
        (self.message.media_type, self.message.body) = (media_type.into(), bytes.into());
        self
    }

    /// Adds a file, under any name at all.
    pub fn attach(mut self, filename: &str, bytes: impl Into<Vec<u8>>) -> Self {
        self.message.attachments.push(Attachment { filename: filename.into(), bytes: bytes.into() });
        self
    }

    /// Sets `important`.
    pub fn important(mut self) -> Self {
        self.message.important = true;
        self
    }

    /// Sets `no_reply`.
    pub fn no_reply(mut self) -> Self {
        self.message.no_reply = true;
        self
    }

    /// Sets `terminal`, which only the new generation knows.
    pub fn terminal(mut self) -> Self {
        self.message.terminal = true;
        self
    }

    /// Stamps it with this time since the Unix epoch, as a sender's clock does.
    pub fn time(self, time: Duration) -> Self {
        Self { time: Some(time), ..self }
    }

    /// Stamps it this far in the past. The new generation files it that far down the inbox.
    pub fn aged(self, age: Duration) -> Self {
        Self { age, ..self }
    }

    /// Pushes no frame for it, so that only catch-up finds it.
    pub fn silently(self) -> Self {
        Self { silent: true, ..self }
    }
}

impl Core {
    /// Stores and sends a message.
    pub fn post(&mut self, mail: Mail) -> Id {
        let was_silent = self.silent;
        self.silent |= mail.silent;
        let id = self.create(mail.message);
        self.dispatch(id, mail.time.unwrap_or(self.now).saturating_sub(mail.age));
        self.silent = was_silent;
        id
    }

    /// Stores a draft, which takes its id now. The old generation lists it in its recipients' inboxes.
    pub fn draft(&mut self, mail: Mail) -> Id {
        self.create(mail.message)
    }

    /// Sends a draft.
    pub fn send_draft(&mut self, id: Id) {
        self.dispatch(id, self.now);
    }

    /// Deletes a draft.
    pub fn delete_draft(&mut self, id: Id) {
        self.remove_draft(id);
    }

    /// Adds recipients and returns the batch's id. The old generation pushes them nothing.
    pub fn add_to(&mut self, id: Id, by: &str, addresses: &[&str]) -> u64 {
        self.add_batch(id, by, &addresses.iter().map(|&address| address.into()).collect::<Vec<_>>())
    }

    /// Sets a reaction, or clears it with `""`, and returns the id of the message that carries it.
    pub fn react(&mut self, id: Id, from: &str, emoji: &str) -> Id {
        let carrier = Message { reaction: Some(emoji.into()), ..self.carrier(id, from, emoji) };
        let reactions = &mut self.stored_mut(id).reactions;
        reactions.retain(|person, _| !alike(person, from));
        if !emoji.is_empty() {
            reactions.insert(from.into(), emoji.into());
        }
        let carrier = self.create(carrier);
        self.send_draft(carrier);
        carrier
    }

    /// Changes a message's text as its author, and returns the id of the message that carries the edit.
    pub fn edit(&mut self, id: Id, text: &str) -> Id {
        let carrier = self.create(Message { edit: true, ..self.carrier(id, &self.stored(id).from, text) });
        self.stored_mut(id).edited = Some(Edit { id: carrier, time: self.now, body: text.into() });
        self.send_draft(carrier);
        carrier
    }

    /// Marks a message read for one recipient.
    pub fn mark_read(&mut self, id: Id, address: &str) {
        let now = self.now;
        let copy = self.stored_mut(id).recipients_mut().find(|copy| alike(&copy.address, address));
        let copy = copy.unwrap_or_else(|| panic!("{address} is no recipient of message {id}"));
        if copy.read.is_none() {
            copy.read = Some(now);
            if self.is_new() {
                self.push_message("read", id, |_, listener| alike(listener, address));
            }
        }
    }

    /// Puts a message in the trash of `address`.
    pub fn trash(&mut self, id: Id, address: &str) {
        assert!(self.is_new(), "the old generation has no trash");
        self.mailbox_mut(address).trashed.insert(id);
        self.push_message("trash", id, |_, listener| alike(listener, address));
    }

    /// Removes a message and its replies for good, for `address` only.
    pub fn purge(&mut self, id: Id, address: &str) {
        assert!(self.is_new(), "the old generation cannot purge");
        let mut doomed = vec![id];
        while let Some(id) = doomed.pop() {
            doomed.extend(self.children.get(&id).into_iter().flatten());
            self.unlist(address, id);
            let mailbox = self.mailbox_mut(address);
            mailbox.trashed.remove(&id);
            mailbox.purged.insert(id);
        }
        self.push("trash", |_, listener| {
            alike(listener, address).then(|| json!({"id": id, "trash": "purged"}))
        });
    }

    /// Pushes the frame that tells of a sent message. Calling it again repeats the frame.
    pub fn announce(&mut self, id: Id) {
        let message = self.stored(id);
        match message.pid {
            Some(subject) if message.reaction.is_some() => self.push_message("reaction", subject, is_on),
            Some(subject) if message.edit => self.push_message("edit", subject, is_on),
            _ => self.push_message("new_msg", id, |message, address| {
                message.recipients().any(|copy| alike(&copy.address, address))
            }),
        }
    }

    /// While silent, every event is lost although the sockets stay healthy.
    pub fn set_silent(&mut self, silent: bool) {
        self.silent = silent;
    }

    /// A terminal reply to everyone else on `subject`.
    pub(super) fn carrier(&self, subject: Id, from: &str, body: &str) -> Message {
        assert!(self.is_new(), "the old generation has no reactions or edits");
        let mut to: Vec<Recipient> = Vec::new();
        for address in self.stored(subject).participants() {
            if !alike(address, from) && !to.iter().any(|copy| alike(&copy.address, address)) {
                to.push(Recipient::new(address));
            }
        }
        let mail = Mail::new(from, from, "").body("text/plain;charset=UTF-8", body);
        Message { to, ..mail.pid(subject).terminal().no_reply().message }
    }
}
