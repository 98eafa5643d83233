//! What the server sent and we could not read. It is kept, redacted, as an entry that failed on arrival.

use std::collections::HashSet;
use std::sync::Arc;

use serde_json::value::to_raw_value;

use super::api::Keeper;
use super::wire::frames::{self, Setback};
use super::wire::{self, Routing, Unreadable};
use super::{Ama2, NAME};
use crate::engine::{Arrival, Body, Ending, Engine, Mail, Outcome, Sender};
use crate::office::lock;

const KEPT_BYTES: usize = 64 << 10;
/// A server that we misread may repeat itself all day, so of other things than deliveries one of each kind is kept.
const KINDS_KEPT: usize = 100;

#[derive(Default)]
pub struct Tally {
    pub count: u64,
    pub last: Option<String>,
    kinds: HashSet<String>,
}

impl Ama2 {
    /// The server is told too, if the frame says enough for that.
    pub(super) fn refuse_delivery(self: &Arc<Self>, fault: &Unreadable, text: &str) {
        let (problem, routing, channel) = (format!("a delivery {fault}"), Routing::of(text), self.clone());
        self.count(&problem);
        let store = storing(routing.as_ref().map_or("unreadable", |it| &it.delivery_id), &problem, text);
        self.office.post_then(self.office.reserve(text.len().min(KEPT_BYTES)), store, move |()| {
            if let Some(routing) = &routing {
                channel.write(frames::failed(routing, Setback::Invalid, &problem));
            }
        });
    }

    /// Whether it is the first of its kind.
    fn count(&self, problem: &str) -> bool {
        let mut tally = lock(&self.unreadable);
        (tally.count, tally.last) = (tally.count + 1, Some(problem.into()));
        let is_new = tally.kinds.len() < KINDS_KEPT && tally.kinds.insert(problem.into());
        if is_new {
            log::warn!("AMA2: {problem}; it is kept, and `clawpost queue` lists it");
        }
        is_new
    }
}

impl Keeper for Ama2 {
    fn keep(&self, problem: &str, text: &str) {
        if self.count(problem) {
            self.office.post(storing("unreadable", problem, text));
        }
    }
}

fn storing(reference: &str, problem: &str, text: &str) -> impl FnOnce(&mut Engine) + Send + use<> {
    let kept = wire::without_secrets(text);
    let detail = to_raw_value(&kept[..kept.floor_char_boundary(KEPT_BYTES)]).ok();
    let mail = Mail {
        channel: NAME.into(),
        reference: reference.into(),
        conversation: "ama2:unreadable".into(),
        sender: Sender { id: "the server".into(), ..Sender::default() },
        ending: Some(Ending::new(Outcome::Failed, problem)),
        body: detail.map(|detail| Body { text: String::new(), files: Vec::new(), detail }),
        ..Mail::default()
    };
    move |engine| _ = engine.admit(mail, Arrival::Backlog)
}
