//! clawpost's end of the link. One thread reads each connection, and one writes for all of them.

mod connection;
mod outgoing;
mod requests;
mod uploads;

use std::collections::HashMap;
use std::os::unix::net::UnixListener;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex};

use crossbeam_channel::{Receiver, Sender, unbounded};
use serde::{Deserialize, Serialize};

use crate::engine::Effect;
use crate::office::{Office, Pool, Signal, Switchboard, Turn, lock, spawn};
use outgoing::Outgoing;

/// What guests get beyond a chat.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct GuestRights {
    pub tools: Vec<String>,
    pub files: bool,
}

/// The link as `status` shows it.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct LinkStatus {
    pub linked: bool,
    pub name: Option<String>,
    /// The build of the plugin, if the agent is one.
    pub plugin: Option<String>,
    pub workspace_only: bool,
    /// The OS user that the agent runs as.
    pub uid: Option<u32>,
    /// Why the last agent was turned away.
    pub refusal: Option<String>,
}

#[derive(Clone)]
pub struct Link(Arc<Shared>);

struct Shared {
    office: Office,
    switchboard: Switchboard,
    /// Turns are bounded by the engine, answers by each connection's allowance, and events by their sender.
    outgoing: Sender<Outgoing>,
    /// The turns that the agent has been told of.
    turns: Mutex<HashMap<String, Arc<Turn>>>,
    status: Mutex<LinkStatus>,
    guests: Mutex<GuestRights>,
    connections: AtomicU64,
    callers: Pool,
}

impl Link {
    /// Also makes the switchboard, whose signals come to the link.
    pub fn start(office: Office, guests: GuestRights) -> (Self, Switchboard) {
        let (outgoing, waiting): (_, Receiver<Outgoing>) = unbounded();
        let signals = outgoing.clone();
        let switchboard = Switchboard::new(move |signal| {
            if signals.len() < outgoing::MOST_EVENTS || matches!(signal, Signal::Changed) {
                let _ = signals.send(Outgoing::Signal(signal));
            }
        });
        let link = Self(Arc::new(Shared {
            office,
            switchboard: switchboard.clone(),
            outgoing,
            turns: Mutex::default(),
            status: Mutex::default(),
            guests: Mutex::new(guests),
            connections: AtomicU64::new(0),
            callers: Pool::new("tool call"),
        }));
        let shared = link.0.clone();
        spawn("link out", move || outgoing::write(&shared, &waiting));
        (link, switchboard)
    }

    pub fn serve(&self, listener: UnixListener) {
        let shared = self.0.clone();
        spawn("link", move || {
            crate::office::serve(
                listener.incoming(),
                "link in",
                connection::MOST_CONNECTIONS,
                move |stream| {
                    connection::serve(&shared, stream, shared.connections.fetch_add(1, Ordering::Relaxed));
                },
            );
        });
    }

    /// Takes the effects that concern turns. It does not block.
    pub fn carry_out(&self, effect: Effect) {
        self.0.send(match effect {
            Effect::Turn(order) => Outgoing::Turn(order),
            Effect::TurnOver { turn, outcome, cancelled } => Outgoing::TurnOver { turn, outcome, cancelled },
            Effect::Chore(_) | Effect::Compact(_) | Effect::Warn(_) => return,
        });
    }

    pub fn status(&self) -> LinkStatus {
        lock(&self.0.status).clone()
    }

    pub fn set_guests(&self, guests: GuestRights) {
        *lock(&self.0.guests) = guests;
    }
}

impl Shared {
    fn send(&self, outgoing: Outgoing) {
        let _ = self.outgoing.send(outgoing);
    }
}
