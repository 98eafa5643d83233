//! The thread that writes to the agent: turns, answers, state and events, in the order they were decided.

use std::collections::VecDeque;
use std::io::{BufWriter, Write};
use std::net::Shutdown;
use std::os::unix::net::UnixStream;
use std::sync::Arc;

use crossbeam_channel::Receiver;
use serde_json::{Map, Value, json};

use super::Shared;
use crate::agent::wire::VERSION;
use crate::engine::{Outcome, TurnEnd, TurnOrder};
use crate::failure::Failure;
use crate::net::local::write_line;
use crate::office::{Permit, SessionEvent, Signal, Turn, lock};
use crate::redact::redact;

/// How many events wait for an agent that is away. They are hints, and are not stored.
pub const MOST_EVENTS: usize = 1000;

pub enum Outgoing {
    Attach { link: u64, stream: UnixStream, running: Vec<TurnOrder> },
    Detach(u64),
    Turn(TurnOrder),
    TurnOver { turn: String, outcome: Option<Outcome>, cancelled: bool },
    Answer { link: u64, frame: Value, _room: Permit },
    Signal(Signal),
}

pub fn write(shared: &Shared, waiting: &Receiver<Outgoing>) {
    let mut writer = Writer { shared, agent: None, state: Value::Null, events: VecDeque::new() };
    while let Ok(outgoing) = waiting.recv() {
        writer.handle(outgoing);
        if waiting.is_empty() {
            writer.attempt(Write::flush);
        }
    }
}

struct Writer<'a> {
    shared: &'a Shared,
    agent: Option<(u64, BufWriter<UnixStream>)>,
    /// As last sent.
    state: Value,
    events: VecDeque<SessionEvent>,
}

impl Writer<'_> {
    fn handle(&mut self, outgoing: Outgoing) {
        match outgoing {
            Outgoing::Attach { link, stream, running } => {
                (self.agent, self.state) =
                    (Some((link, BufWriter::with_capacity(64 << 10, stream))), Value::Null);
                self.send_state();
                running.into_iter().for_each(|order| self.send_turn(order));
                self.send(&json!({"type": "ready"}));
                self.send_events();
            }
            Outgoing::Detach(link) => {
                self.agent.take_if(|(current, _)| *current == link);
                if self.agent.is_none() {
                    let turns: Vec<_> = lock(&self.shared.turns).keys().cloned().collect();
                    turns.iter().for_each(|turn| self.forget(turn, None));
                }
            }
            Outgoing::Turn(order) if self.is_current(order.link) => self.send_turn(order),
            Outgoing::Answer { link, frame, .. } if self.is_current(link) => self.send(&frame),
            Outgoing::Turn(_) | Outgoing::Answer { .. } => {}
            Outgoing::TurnOver { turn, outcome, cancelled } => {
                self.forget(&turn, outcome);
                if cancelled {
                    self.send(&json!({"type": "cancel", "turn": turn}));
                }
            }
            Outgoing::Signal(Signal::Changed) => self.send_state(),
            Outgoing::Signal(Signal::Event(event)) => {
                self.events.drain(..self.events.len().saturating_sub(MOST_EVENTS - 1));
                self.events.push_back(event);
                self.send_events();
            }
        }
    }

    fn is_current(&self, link: u64) -> bool {
        self.agent.as_ref().is_some_and(|(current, _)| *current == link)
    }

    fn send_turn(&mut self, order: TurnOrder) {
        let name = order.turn.clone();
        match self.begin(order) {
            Ok(frame) => self.send(&frame),
            Err(failure) => {
                self.shared.office.post(move |engine| engine.end_turn(&name, TurnEnd::Error(failure.message)))
            }
        }
    }

    fn begin(&self, order: TurnOrder) -> Result<Value, Failure> {
        let mut turn = Turn { mail: self.shared.office.mail(order.entry, order.fetched)?, order };
        let (channel, Turn { order, mail }) = (self.shared.switchboard.channel(&turn.mail.channel)?, &turn);
        let (brief, sender) = (channel.brief(&turn)?, order.credited.id(&mail.sender));
        let mut frame = json!({
            "type": "turn",
            "turn": order.turn,
            "attempt": order.attempt,
            "channel": mail.channel,
            "session": mail.conversation,
            "sender": {"id": sender, "name": brief.sender_name.as_deref().unwrap_or(sender)},
            "owner": order.owner,
            "files": mail.body.as_ref().map_or(&[][..], |body| &body.files),
            "replies": order.next_index,
        });
        if let Some(boot) = &order.given_to {
            frame["givenTo"] = json!(boot);
        }
        // Turns last long and many run at once, so each keeps only what its replies need.
        let outline = channel.outline(mail);
        if let Some(body) = &mut turn.mail.body {
            body.text = String::new();
            if let Some(outline) = outline {
                body.detail = outline;
            }
        }
        let turn = Arc::new(turn);
        if lock(&self.shared.turns).insert(turn.order.turn.clone(), turn.clone()).is_none() {
            channel.turn_began(&turn);
        }
        Ok(merged(frame, json!(brief)))
    }

    fn forget(&self, turn: &str, outcome: Option<Outcome>) {
        let turn = lock(&self.shared.turns).remove(turn);
        if let Some(turn) = turn
            && let Ok(channel) = self.shared.switchboard.channel(&turn.mail.channel)
        {
            channel.turn_ended(&turn, outcome);
        }
    }

    fn send_state(&mut self) {
        let (mut channels, mut policy) = (Map::new(), Map::new());
        for (name, channel) in self.shared.switchboard.all() {
            let (health, mut profile) = (channel.health(), channel.profile());
            if profile.has_guests {
                let widened = lock(&self.shared.guests).tools.clone();
                if widened.iter().any(|tool| tool == "*") {
                    profile.gate.guest.clear();
                }
                profile.gate.guest.extend(widened);
            }
            let error = health.problem.map(|problem| redact(&problem.message).into_owned());
            let state = json!({"connected": health.connected, "identity": health.identity, "error": error});
            policy.insert(name.clone(), json!(profile.gate));
            channels.insert(name, merged(json!(profile), state));
        }
        let state = json!({"type": "state", "link": VERSION, "policy": policy, "channels": channels});
        if state != self.state {
            self.send(&state);
            self.state = state;
        }
    }

    fn send_events(&mut self) {
        while self.agent.is_some()
            && let Some(event) = self.events.pop_front()
        {
            self.send(&merged(json!({"type": "event"}), json!(event)));
        }
    }

    fn send(&mut self, frame: &Value) {
        self.attempt(|out| write_line(out, frame));
    }

    /// A failure closes the socket, and its reader does the rest.
    fn attempt(&mut self, write: impl FnOnce(&mut BufWriter<UnixStream>) -> std::io::Result<()>) {
        if let Some((_, out)) = &mut self.agent
            && write(out).is_err()
        {
            let _ = out.get_ref().shutdown(Shutdown::Both);
            self.agent = None;
        }
    }
}

/// Adds the members of `more` that are not null.
fn merged(mut frame: Value, more: Value) -> Value {
    if let (Some(frame), Value::Object(more)) = (frame.as_object_mut(), more) {
        frame.extend(more.into_iter().filter(|(_, value)| !value.is_null()));
    }
    frame
}
