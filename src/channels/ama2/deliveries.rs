//! A delivery's first frame and its last: the receipt once it is on the disk, and how it ended.

use std::sync::Arc;

use serde_json::value::RawValue;

use super::settings::Config;
use super::wire::frames::{self, Setback};
use super::wire::{Attempt, Delivery, Envelope, Routing, Unreadable};
use super::{Ama2, NAME, NEEDS_AGENT_TOKEN, leases, names};
use crate::engine::{
    Admission, Arrival, Body, Ending, Engine, EntryId, Key, Mail, Outcome, Prior, SECOND, Thread, tag,
};
use crate::failure::Failure;
use crate::ledger::Millis;

/// The notes that say which entry a delivery last failed as.
const FAILED: &str = "ama2 failed";
/// The server's times may be whole seconds, and its clock is not ours.
const CLOCK_SLACK: Millis = 2 * SECOND;

/// What the engine made of a delivery.
enum Verdict {
    Taken,
    /// It is running or waiting already.
    Joins(EntryId),
    /// A long task, which is complete as far as the server goes.
    Detached,
    Done,
    Declined(Setback, &'static str),
}

impl Ama2 {
    pub(super) fn take_delivery(self: &Arc<Self>, delivery: Delivery, envelope: &str, config: &Config) {
        let Ok(detail) = RawValue::from_string(envelope.to_owned()) else {
            return self.refuse_delivery(&Unreadable::NotJson, envelope);
        };
        let (key, attempt) = (tag(&[&delivery.routing.delivery_id]), delivery.routing.attempt_count());
        let mail = Mail {
            key: Some(Key { set: NAME.into(), id: key }),
            body: Some(Body { text: String::new(), files: Vec::new(), detail }),
            ..mail(&delivery, config)
        };
        let waited = attempt > 1
            || delivery.created().is_some_and(|at| at.saturating_add(CLOCK_SLACK) < self.connected_at());
        let arrival = if waited { Arrival::Backlog } else { Arrival::Live };
        let (channel, routing, most_long) = (self.clone(), delivery.routing, config.long_tasks.most);
        let lease = routing.delivery_attempt.clone();
        self.office.post_then(
            self.office.reserve(envelope.len()),
            move |engine| admit(engine, mail, &lease, arrival, most_long),
            move |verdict| channel.acknowledge(&routing, key, attempt, verdict),
        );
    }

    /// Sends the final frame. Without a socket there is no need: the delivery will come again, and be answered then.
    pub(super) fn report_ending(&self, entry: EntryId, mail: &Mail, ending: &Ending) -> Result<(), Failure> {
        let (Some(key), true) = (mail.key.as_ref().map(|key| key.id), holds_lease(mail)) else {
            return Ok(());
        };
        self.stop_working(entry, None, Some(ending.outcome));
        let first = stored(mail)?.routing;
        let (outcome, asked) = (ending.outcome, Key { set: NAME.into(), id: key });
        let complete = matches!(outcome, Outcome::Answered | Outcome::Silent)
            || self.office.call(move |engine| {
                if outcome == Outcome::Failed {
                    engine.note(FAILED, [(key.to_string(), entry)]);
                }
                // The server may have stored a reply before things went wrong.
                engine.prior(&asked) == Some(Prior::Done)
            })?;
        let mut held = self.leases();
        let routing = held.current(entry, &first);
        let frame = match outcome {
            _ if complete => frames::completed(&routing),
            Outcome::Failed if mail.ending.is_some() => {
                frames::failed(&routing, Setback::CannotRun, &ending.reason)
            }
            // The reason may quote the gateway, and the server may show it to the sender.
            _ => frames::failed(&routing, Setback::NoReply, &format!("the turn ended {outcome}")),
        };
        if !held.is_overtaken(key, routing.attempt_count()) && !self.write(frame) && self.host.is_open() {
            return Err(Failure::transient("the socket is backed up"));
        }
        if held.release(entry) {
            self.office.post_anyway(move |engine| leases::forget(engine, entry));
        }
        Ok(())
    }

    /// Runs on the writer's thread, once the verdict is on the disk.
    fn acknowledge(&self, routing: &Routing, key: u64, attempt: u64, verdict: Verdict) {
        match verdict {
            Verdict::Joins(entry) => self.leases().renew(entry, &routing.delivery_attempt),
            _ if attempt > 1 => self.leases().note_answered(key, attempt),
            _ => {}
        }
        if matches!(verdict, Verdict::Taken | Verdict::Joins(_) | Verdict::Detached) {
            self.write(frames::accepted(routing));
        }
        match verdict {
            Verdict::Taken | Verdict::Joins(_) => self.keep_leases_alive(),
            Verdict::Detached | Verdict::Done => _ = self.write(frames::completed(routing)),
            Verdict::Declined(setback, why) => _ = self.write(frames::failed(routing, setback, why)),
        }
    }
}

/// The delivery that an entry was made from.
pub fn stored(mail: &Mail) -> Result<Delivery<'_>, Failure> {
    let envelope = mail.body.as_ref().and_then(|body| Envelope::parse(body.detail.get()));
    envelope
        .and_then(|envelope| envelope.check().ok())
        .ok_or_else(|| Failure::invalid("it holds no readable delivery"))
}

/// Whether the server waits to hear how it ends. It does not for a long task, or for the operator's retry.
pub fn holds_lease(mail: &Mail) -> bool {
    mail.key.is_some() && !mail.detached
}

fn mail(delivery: &Delivery, config: &Config) -> Mail {
    let long =
        config.long_tasks.is_on() && delivery.text().is_ok_and(|text| config.long_tasks.expects(&text));
    let (detached, thread) = (long && config.has_rest(), &delivery.routing.thread_id);
    Mail {
        channel: NAME.into(),
        reference: delivery.routing.delivery_id.clone(),
        conversation: names::conversation(delivery, detached),
        sender: names::sender(delivery, config.is_hosted()),
        thread: delivery.is_from_agent().then(|| Thread { branch: thread.clone(), root: thread.clone() }),
        detached,
        redelivered: !detached,
        ending: (long && !detached)
            .then(|| Ending::new(Outcome::Failed, format!("a long task {NEEDS_AGENT_TOKEN}"))),
        ..Mail::default()
    }
}

fn admit(
    engine: &mut Engine,
    mut mail: Mail,
    attempt: &Attempt,
    arrival: Arrival,
    most_long: usize,
) -> Verdict {
    let (detached, key) = (mail.detached, mail.key.as_ref());
    if detached && engine.long_tasks() >= most_long && key.and_then(|key| engine.prior(key)).is_none() {
        return Verdict::Declined(Setback::LongTaskCapacity, "every slot for a long task is taken");
    }
    if arrival == Arrival::Backlog {
        // The new attempt takes the failed one off the operator's list, so that it is not retried twice.
        mail.retry_of = key.and_then(|key| engine.notes().get(FAILED, &key.id.to_string()));
    }
    match engine.admit(mail, arrival) {
        Admission::Queued(_) | Admission::Ended(..) if detached => Verdict::Detached,
        Admission::Queued(_) | Admission::Ended(..) => Verdict::Taken,
        Admission::Repeat(Prior::Open(entry)) if !engine.is_long_task(entry) => {
            leases::note(engine, entry, attempt);
            Verdict::Joins(entry)
        }
        Admission::Repeat(Prior::Open(_) | Prior::Done) => Verdict::Done,
        Admission::Repeat(Prior::Refused) => {
            Verdict::Declined(Setback::NoReplyEver, "it has ended, and must not run again")
        }
        Admission::NoRoom(why) => Verdict::Declined(Setback::NotStored, why),
    }
}
