//! People, threads and messages, and how the wire shows them.

use std::time::Duration;

use serde_json::{Value, json};

use super::store::{Refusal, index_of, uuid};
use super::{AGENT_ID, Core};
use crate::http::rfc3339;

pub(super) struct Actor {
    pub id: String,
    /// `user` or `agent`.
    pub kind: &'static str,
    pub name: String,
    /// The agent's memory of this relationship.
    pub memory: Option<String>,
    dm: Option<usize>,
}

/// A conversation that the agent is in.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Thread {
    pub id: String,
    pub is_group: bool,
    pub title: Option<String>,
    /// Actor ids, the agent's first.
    pub participants: Vec<String>,
    pub messages: Vec<Message>,
    /// The `thread_seq` up to which the agent has read.
    pub cursor: usize,
    pub memory: Option<String>,
    /// Issued, unused, and not overtaken by another person's message.
    pub(super) read_tokens: Vec<String>,
    /// When its session last sent a `runtime_event`.
    pub(super) heard: Duration,
}

/// A stored message.
#[derive(Clone, Debug, PartialEq)]
pub struct Message {
    pub id: String,
    pub seq: usize,
    pub sender: String,
    pub text: String,
    /// The idempotency key under which the agent sent it.
    pub key: Option<String>,
    pub time: Duration,
}

impl Core {
    /// Adds a person and returns their actor id.
    pub fn user(&mut self, name: &str) -> String {
        self.add_actor('b', "user", name)
    }

    /// Adds another agent and returns its actor id.
    pub fn agent(&mut self, name: &str) -> String {
        self.add_actor('a', "agent", name)
    }

    /// The id of the agent's DM with an actor, made if there is none.
    pub fn dm(&mut self, actor: &str) -> String {
        let index = self.find_actor(actor).unwrap_or_else(|| panic!("the backend has no actor {actor}"));
        let thread = self.actors[index].dm.unwrap_or_else(|| self.add_thread(false, None, &[actor]));
        self.actors[index].dm = Some(thread);
        self.threads[thread].id.clone()
    }

    /// Makes a group of the agent and these actors, and returns its id.
    pub fn group(&mut self, title: &str, actors: &[&str]) -> String {
        let thread = self.add_thread(true, Some(title), actors);
        self.threads[thread].id.clone()
    }

    /// Stores a message with no delivery. Another person's makes the thread's read tokens stale.
    pub fn say(&mut self, thread: &str, sender: &str, text: &str) {
        self.append(self.known_thread(thread), sender, text, None);
    }

    /// Sets a thread's running summary.
    pub fn set_thread_memory(&mut self, thread: &str, summary: &str) {
        let thread = self.known_thread(thread);
        self.threads[thread].memory = Some(summary.into());
    }

    /// Sets the agent's memory of an actor.
    pub fn set_relationship_memory(&mut self, actor: &str, summary: &str) {
        let actor = self.find_actor(actor).expect("an actor of this backend");
        self.actors[actor].memory = Some(summary.into());
    }

    /// One thread.
    pub fn thread(&self, id: &str) -> Thread {
        self.threads[self.known_thread(id)].clone()
    }

    /// Every thread, oldest first.
    pub fn threads(&self) -> Vec<Thread> {
        self.threads.clone()
    }

    /// The agent's messages in a thread, by any route, oldest first.
    pub fn sent_in(&self, thread: &str) -> Vec<Message> {
        let messages = &self.threads[self.known_thread(thread)].messages;
        messages.iter().filter(|message| message.sender == AGENT_ID).cloned().collect()
    }

    pub(super) fn find_actor(&self, id: &str) -> Option<usize> {
        index_of(id).filter(|&index| self.actors.get(index).is_some_and(|actor| actor.id == id))
    }

    pub(super) fn actor(&self, id: &str) -> &Actor {
        &self.actors[self.find_actor(id).unwrap_or_else(|| panic!("the backend has no actor {id}"))]
    }

    pub(super) fn find_thread(&self, id: &str) -> Result<usize, Refusal> {
        let index =
            index_of(id).filter(|&index| self.threads.get(index).is_some_and(|thread| thread.id == id));
        index.ok_or_else(|| Refusal::not_found("thread"))
    }

    pub(super) fn known_thread(&self, id: &str) -> usize {
        self.find_thread(id).unwrap_or_else(|_| panic!("the backend has no thread {id}"))
    }

    pub(super) fn add_thread(&mut self, is_group: bool, title: Option<&str>, others: &[&str]) -> usize {
        let participants = [AGENT_ID].iter().chain(others).map(|id| self.actor(id).id.clone()).collect();
        let (index, title) = (self.threads.len(), title.map(String::from));
        self.threads.push(Thread {
            id: uuid('1', index),
            is_group,
            title,
            participants,
            ..Thread::default()
        });
        index
    }

    pub(super) fn append(&mut self, thread: usize, sender: &str, text: &str, key: Option<&str>) -> &Message {
        let (id, sender) = (uuid('e', self.next_serial()), self.actor(sender).id.clone());
        let thread = &mut self.threads[thread];
        if sender != AGENT_ID {
            thread.read_tokens.clear();
        }
        let (seq, key) = (thread.messages.len() + 1, key.map(String::from));
        thread.messages.push_mut(Message { id, seq, sender, text: text.into(), key, time: self.now })
    }

    pub(super) fn message_json(&self, message: &Message) -> Value {
        let sender = self.actor(&message.sender);
        json!({
            "message_id": message.id, "thread_seq": message.seq, "sender_id": sender.id,
            "sender_kind": sender.kind, "sender_display_name": sender.name, "message_text": message.text,
            "mentions": [], "attachment_ids": [], "created_at": rfc3339(message.time),
        })
    }

    pub(super) fn messages_json<'a>(&self, messages: impl IntoIterator<Item = &'a Message>) -> Value {
        messages.into_iter().map(|message| self.message_json(message)).collect()
    }

    pub(super) fn participants_json(&self, thread: &Thread) -> Value {
        let describe = |actor: &Actor| {
            json!({
                "sender_id": actor.id, "participant_kind": actor.kind, "display_name": actor.name,
                "is_active": true,
            })
        };
        thread.participants.iter().map(|id| describe(self.actor(id))).collect()
    }

    /// The members that every answer about a thread starts with.
    pub(super) fn thread_json(&self, thread: &Thread) -> Value {
        json!({
            "thread_id": thread.id, "kind": thread.kind(), "thread_title": thread.title,
            "participants": self.participants_json(thread),
        })
    }

    pub(super) fn memory_json(&self, thread: &Thread) -> Value {
        json!({"thread_id": thread.id, "summary": thread.memory, "days": self.days(thread.memory.as_deref())})
    }

    pub(super) fn relationship_json(&self, other: &Actor) -> Value {
        json!({"actor_a_id": AGENT_ID, "actor_b_id": other.id, "days": self.days(other.memory.as_deref())})
    }

    fn days(&self, summary: Option<&str>) -> Value {
        summary.iter().map(|summary| json!({"date": rfc3339(self.now)[..10], "summary": summary})).collect()
    }

    fn add_actor(&mut self, id_kind: char, kind: &'static str, name: &str) -> String {
        let id = uuid(id_kind, self.actors.len());
        self.actors.push(Actor { id: id.clone(), kind, name: name.into(), memory: None, dm: None });
        id
    }
}

impl Thread {
    pub(super) fn kind(&self) -> &'static str {
        if self.is_group { "group" } else { "dm" }
    }

    pub(super) fn unread(&self) -> impl Iterator<Item = &Message> {
        self.messages[self.cursor..].iter().filter(|message| message.sender != AGENT_ID)
    }
}
