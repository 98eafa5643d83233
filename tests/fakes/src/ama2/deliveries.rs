//! Deliveries, their leases and their attempts.

use std::collections::BTreeSet;
use std::time::Duration;

use serde_json::{Value, json};

use super::store::{Channel, Refusal, index_of, required, uuid};
use super::{Core, Message, Mode, OWNER_ID, RUNTIME_ID};
use crate::http::SocketId;

/// A message for [`Core::post`].
#[derive(Clone, Debug)]
pub struct Post {
    sender: String,
    text: String,
    thread: Option<String>,
    changes: Vec<(String, Option<Value>)>,
}

impl Post {
    /// A message in the sender's DM with the agent. One from [`OWNER_ID`] is marked as the owner's.
    pub fn new(sender: &str, text: &str) -> Self {
        Self { sender: sender.into(), text: text.into(), thread: None, changes: Vec::new() }
    }

    /// Puts it in another thread.
    pub fn thread(self, id: &str) -> Self {
        Self { thread: Some(id.into()), ..self }
    }

    /// Sets a member of its `delivery` frame, named by a JSON pointer such as `/payload/session_key`.
    pub fn with(mut self, pointer: &str, value: impl Into<Value>) -> Self {
        self.changes.push((pointer.into(), Some(value.into())));
        self
    }

    /// Leaves a member out of its `delivery` frame.
    pub fn without(mut self, pointer: &str) -> Self {
        self.changes.push((pointer.into(), None));
        self
    }
}

/// Where a delivery stands.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Stage {
    /// For a socket, or for its next attempt.
    #[default]
    Waiting,
    /// Leased, and this attempt is not yet accepted.
    Sent,
    Accepted,
    Completed,
    /// The client failed it as not retryable.
    Failed,
    /// Its attempts are used up.
    Exhausted,
}

/// The backend's record of a delivery.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Delivery {
    pub id: String,
    pub thread_id: String,
    pub stage: Stage,
    /// How many times it has been sent.
    pub attempts: u32,
    /// The replies stored by `reply.send`, one per key.
    pub replies: Vec<Message>,
    /// The `error_code` of each `delivery.failed` that was taken.
    pub failures: Vec<String>,
    /// How many `delivery.completed` frames were taken.
    pub completions: usize,
    /// When it was first sent.
    pub sent_at: Option<Duration>,
    /// When it was first accepted.
    pub accepted_at: Option<Duration>,
    /// The newest attempt that a client has named in a frame.
    pub(super) attempt_seen: u32,
    pub(super) thread: usize,
    /// When the last frame about it passed.
    pub(super) heard: Duration,
    lease_owner: String,
    socket: SocketId,
    /// Its key in `waiting` or `leased`.
    due: Duration,
    message: usize,
    changes: Vec<(String, Option<Value>)>,
}

impl Delivery {
    /// The text of each stored reply.
    pub fn reply_texts(&self) -> Vec<&str> {
        self.replies.iter().map(|reply| reply.text.as_str()).collect()
    }
}

#[derive(Default)]
pub(super) struct Deliveries {
    pub all: Vec<Delivery>,
    /// By the time from which each may be sent.
    waiting: BTreeSet<(Duration, usize)>,
    /// By the earliest time at which each lease can end.
    leased: BTreeSet<(Duration, usize)>,
    counts: [usize; Stage::Exhausted as usize + 1],
}

impl Deliveries {
    /// The one place where a stage changes. `due` matters for the waiting and leased stages.
    pub(super) fn set_stage(&mut self, index: usize, stage: Stage, due: Duration) {
        let delivery = &mut self.all[index];
        self.waiting.remove(&(delivery.due, index));
        self.leased.remove(&(delivery.due, index));
        self.counts[delivery.stage as usize] -= 1;
        self.counts[stage as usize] += 1;
        (delivery.stage, delivery.due) = (stage, due);
        match stage {
            Stage::Waiting => self.waiting.insert((due, index)),
            Stage::Sent | Stage::Accepted => self.leased.insert((due, index)),
            _ => false,
        };
    }
}

impl Core {
    /// Stores a message, delivers it once a socket is open, and returns the delivery's id.
    pub fn post(&mut self, post: Post) -> String {
        let thread_id = post.thread.unwrap_or_else(|| self.dm(&post.sender));
        let (thread, index) = (self.known_thread(&thread_id), self.deliveries.all.len());
        let message = self.append(thread, &post.sender, &post.text, None).seq - 1;
        let (id, changes) = (uuid('d', index), post.changes);
        self.deliveries.all.push(Delivery {
            id: id.clone(),
            thread_id,
            thread,
            message,
            changes,
            ..Default::default()
        });
        self.deliveries.counts[Stage::Waiting as usize] += 1;
        self.redeliver(&id);
        id
    }

    /// Starts a new attempt now, whatever the stage and the cap.
    pub fn redeliver(&mut self, id: &str) {
        self.deliveries.set_stage(self.known_delivery(id), Stage::Waiting, Duration::ZERO);
        self.send_waiting();
    }

    /// Ends a delivery as if its attempts were used up. Later frames about it are stale.
    pub fn give_up(&mut self, id: &str) {
        self.deliveries.set_stage(self.known_delivery(id), Stage::Exhausted, self.now);
    }

    /// One delivery.
    pub fn delivery(&self, id: &str) -> Delivery {
        self.deliveries.all[self.known_delivery(id)].clone()
    }

    /// Every delivery, oldest first.
    pub fn deliveries(&self) -> &[Delivery] {
        &self.deliveries.all
    }

    /// How many deliveries are at a stage. Cheap, however many there are.
    pub fn count(&self, stage: Stage) -> usize {
        self.deliveries.counts[stage as usize]
    }

    /// The delivery that a frame or hosted call names, and the attempt that it claims.
    pub(super) fn claimed_attempt(&self, claim: &Value) -> Result<(usize, u32), Refusal> {
        let index = self.find_delivery(required(claim, "delivery_id")?);
        let index = index.ok_or_else(|| Refusal::not_found("delivery"))?;
        let (delivery, attempt) = (&self.deliveries.all[index], &claim["delivery_attempt"]);
        let owner = required(attempt, "lease_owner")?;
        let count = attempt["attempt_count"].as_u64().and_then(|count| u32::try_from(count).ok());
        let issued = |&count: &u32| {
            count < delivery.attempts || count == delivery.attempts && owner == delivery.lease_owner
        };
        let count =
            count.filter(issued).ok_or_else(|| Refusal::invalid("delivery_attempt is not as it was sent"))?;
        Ok((index, count))
    }

    pub(super) fn check_current(&self, index: usize, attempt: u32) -> Result<(), Refusal> {
        let delivery = &self.deliveries.all[index];
        if attempt < delivery.attempts || matches!(delivery.stage, Stage::Failed | Stage::Exhausted) {
            return Err(Refusal::new(409, "STALE_DELIVERY_ATTEMPT", "lease has moved on"));
        }
        Ok(())
    }

    /// Ends an attempt. The next, if the cap allows one, may start at `due`.
    pub(super) fn retry(&mut self, index: usize, due: Duration) {
        let spent = self.deliveries.all[index].attempts >= self.config.max_attempts;
        self.deliveries.set_stage(index, if spent { Stage::Exhausted } else { Stage::Waiting }, due);
    }

    pub(super) fn release_leases(&mut self, socket: SocketId) {
        let leased = self.deliveries.leased.iter().map(|entry| entry.1);
        let lost: Vec<usize> = leased.filter(|&index| self.deliveries.all[index].socket == socket).collect();
        lost.into_iter().for_each(|index| self.retry(index, Duration::ZERO));
    }

    pub(super) fn expire_leases(&mut self) {
        while let Some(&(_, index)) = self.deliveries.leased.first().filter(|entry| entry.0 <= self.now) {
            let delivery = &self.deliveries.all[index];
            let end = delivery.heard.max(self.threads[delivery.thread].heard) + self.config.lease;
            if end <= self.now {
                self.retry(index, Duration::ZERO);
            } else {
                self.deliveries.set_stage(index, delivery.stage, end);
            }
        }
    }

    /// Sends all that is due on the newest socket.
    pub(super) fn send_waiting(&mut self) {
        let Some((&socket, &Channel { mode, .. })) = self.sockets.last_key_value() else { return };
        while let Some((_, index)) = self.next_to_send().filter(|entry| entry.0 <= self.now) {
            let delivery = &mut self.deliveries.all[index];
            delivery.attempts += 1;
            delivery.lease_owner = match mode {
                Mode::SelfHosted => format!("lease-{socket}-{}", delivery.attempts),
                Mode::Hosted => format!("runtime:{RUNTIME_ID}:gen:{socket}"),
            };
            (delivery.socket, delivery.heard) = (socket, self.now);
            delivery.sent_at.get_or_insert(self.now);
            self.deliveries.set_stage(index, Stage::Sent, self.now + self.config.lease);
            self.push(socket, &self.delivery_frame(&self.deliveries.all[index]));
        }
    }

    pub(super) fn next_delivery_event(&self) -> Option<Duration> {
        self.next_to_send().iter().chain(self.deliveries.leased.first()).map(|entry| entry.0).min()
    }

    fn next_to_send(&self) -> Option<(Duration, usize)> {
        let has_room = !self.sockets.is_empty() && self.count(Stage::Sent) < self.config.max_unaccepted;
        self.deliveries.waiting.first().copied().filter(|_| has_room)
    }

    fn find_delivery(&self, id: &str) -> Option<usize> {
        index_of(id).filter(|&index| self.deliveries.all.get(index).is_some_and(|delivery| delivery.id == id))
    }

    fn known_delivery(&self, id: &str) -> usize {
        self.find_delivery(id).unwrap_or_else(|| panic!("the backend has no delivery {id}"))
    }

    fn delivery_frame(&self, delivery: &Delivery) -> Value {
        let thread = &self.threads[delivery.thread];
        let message = &thread.messages[delivery.message];
        let earlier =
            &thread.messages[delivery.message.saturating_sub(self.config.context_messages)..delivery.message];
        let mut frame = json!({
            "type": "delivery", "delivery_id": delivery.id, "thread_id": thread.id,
            "delivery_attempt": {"attempt_count": delivery.attempts, "lease_owner": delivery.lease_owner},
            "payload": {
                "session_key": format!("ama2:thread:{}", thread.id),
                "thread": {"kind": thread.kind(), "thread_title": thread.title},
                "metadata": {"owner_originated": message.sender == OWNER_ID},
            },
        });
        // Moved in, since `json!` would copy them.
        frame["payload"]["message"] = self.message_json(message);
        let context = &mut frame["payload"]["context"];
        context["messages"] = self.messages_json(earlier);
        context["participants"] = self.participants_json(thread);
        context["thread_memory"] = thread.memory.as_ref().map(|_| self.memory_json(thread)).into();
        for (pointer, value) in &delivery.changes {
            change(&mut frame, pointer, value.clone())
                .unwrap_or_else(|| panic!("a delivery has no {pointer}"));
        }
        frame
    }
}

fn change(frame: &mut Value, pointer: &str, value: Option<Value>) -> Option<()> {
    let (parent, name) = pointer.rsplit_once('/')?;
    let parent = frame.pointer_mut(parent)?.as_object_mut()?;
    match value {
        Some(value) => drop(parent.insert(name.into(), value)),
        None => drop(parent.remove(name)?),
    }
    Some(())
}
