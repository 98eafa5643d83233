//! What the agent is told of a delivery, and what the server is told while the agent has it, or has yet to.

use std::collections::{BTreeMap, HashSet};
use std::sync::atomic::Ordering::SeqCst;

use serde_json::{Map, json};

use super::deliveries::{holds_lease, stored};
use super::wire::Routing;
use super::wire::frames::{self, Event};
use super::{Ama2, NAME, remaining};
use crate::engine::{EntryId, Outcome};
use crate::failure::Failure;
use crate::ledger::Millis;
use crate::office::{Brief, Turn, lock};
use crate::text::{one_line, untrusted};

#[derive(Default)]
pub struct Progress {
    working: BTreeMap<EntryId, Working>,
    /// For the sessions whose mail waits.
    waiting: Option<Pulse>,
}

struct Working {
    turn: String,
    routing: Routing,
    session_key: String,
    pulse: Pulse,
}

#[derive(Clone, Copy)]
struct Pulse {
    last: Millis,
    ticks: u64,
}

impl Pulse {
    fn wait(&self, now: Millis, interval: Millis) -> Millis {
        remaining(self.last + interval, now, interval)
    }

    fn beat(&mut self, now: Millis, interval: Millis) -> Option<Event> {
        (self.wait(now, interval) == 0).then(|| {
            *self = Self { last: now, ticks: self.ticks + 1 };
            Event::Progress { tick: self.ticks }
        })
    }
}

pub fn brief(turn: &Turn, now: Millis) -> Result<Brief, Failure> {
    let delivery = stored(&turn.mail)?;
    let text =
        delivery.text().map_err(|fault| Failure::invalid(format!("the delivery {fault}")))?.into_owned();
    let mut lines: Vec<_> = delivery.context().iter().map(|(label, data)| untrusted(label, data)).collect();
    lines.extend([String::new(), text.clone()]);
    Ok(Brief {
        peer: delivery.routing.thread_id.clone(),
        thread_id: None,
        message_id: delivery.message_id().map_or_else(|| turn.mail.reference.clone(), String::from),
        reply_to_id: None,
        time: delivery.created().unwrap_or(now),
        sender_name: delivery.sender_name().map(|name| one_line(&name, 80)),
        text,
        prompt: lines.join("\n"),
        extra: Map::from_iter([("Ama2DeliveryId".into(), json!(turn.mail.reference))]),
    })
}

impl Ama2 {
    pub(super) fn start_working(&self, turn: &Turn) {
        let Some(delivery) = stored(&turn.mail).ok().filter(|_| holds_lease(&turn.mail)) else { return };
        let working = Working {
            turn: turn.order.turn.clone(),
            session_key: delivery.session_key().into(),
            routing: delivery.routing,
            pulse: Pulse { last: self.host.now(), ticks: 0 },
        };
        let mut progress = lock(&self.progress);
        self.write_about(turn.order.entry, &working.routing, |routing| frames::typing(routing, true));
        if progress.working.is_empty() && progress.waiting.is_none() {
            self.host.wake();
        }
        progress.working.insert(turn.order.entry, working);
    }

    /// The turn's end and the entry's both call this, in either order. `turn` keeps a later turn of the entry going.
    pub(super) fn stop_working(&self, entry: EntryId, turn: Option<&str>, outcome: Option<Outcome>) {
        let mut progress = lock(&self.progress);
        let is_it = |_: &EntryId, working: &mut Working| turn.is_none_or(|turn| working.turn == turn);
        let Some((_, working)) = progress.working.extract_if(entry..=entry, is_it).next() else { return };
        self.write_about(entry, &working.routing, |routing| frames::typing(routing, false));
        let event = match outcome {
            Some(Outcome::Answered | Outcome::Silent) => Event::Completed,
            Some(_) => Event::Failed,
            None => return self.keep_leases_alive(),
        };
        self.write(frames::event(&working.routing.thread_id, &working.session_key, event));
    }

    /// Says that mail may be waiting. Its sessions get `progress` events until it no longer is, since the
    /// server would otherwise take each lease back, and spend an attempt, for as long as the gateway is away.
    pub(super) fn keep_leases_alive(&self) {
        if !self.mail_may_wait.swap(true, SeqCst) {
            self.host.wake();
        }
    }

    /// Sends the events that are due, and says how long it is until the next.
    pub(super) fn report_progress(&self) -> Option<Millis> {
        let interval = self.config().progress_interval.filter(|_| self.host.is_open())?;
        let (now, mut progress) = (self.host.now(), lock(&self.progress));
        let Progress { working, waiting } = &mut *progress;
        for working in working.values_mut() {
            if let Some(event) = working.pulse.beat(now, interval) {
                self.write(frames::event(&working.routing.thread_id, &working.session_key, event));
            }
        }
        *waiting = self.mail_may_wait.load(SeqCst).then(|| waiting.unwrap_or(Pulse { last: now, ticks: 0 }));
        if let Some(event) = waiting.as_mut().and_then(|pulse| pulse.beat(now, interval)) {
            let busy = working.values().map(|working| working.session_key.clone()).collect();
            drop(progress);
            self.report_waiting(event, &busy, interval / 2);
            return Some(0);
        }
        working
            .values()
            .map(|working| &working.pulse)
            .chain(&*waiting)
            .map(|pulse| pulse.wait(now, interval))
            .min()
    }

    /// Mail younger than `least_age` has a fresh lease, and its turn may be about to start.
    fn report_waiting(&self, event: Event, busy: &HashSet<String>, least_age: Millis) {
        // Cleared before looking, so that mail which comes meanwhile sets it again.
        self.mail_may_wait.store(false, SeqCst);
        let entries = self.office.call(|engine| engine.waiting_conversations(NAME)).unwrap_or_default();
        self.mail_may_wait.fetch_or(!entries.is_empty(), SeqCst);
        let waited = entries.into_iter().filter(|(_, age)| *age >= least_age);
        for mail in waited.filter_map(|(entry, _)| self.office.mail(entry, None).ok()) {
            if let Some(delivery) =
                stored(&mail).ok().filter(|delivery| !busy.contains(&*delivery.session_key()))
            {
                self.write(frames::event(&delivery.routing.thread_id, &delivery.session_key(), event));
            }
        }
    }
}
