//! One socket's life: it opens, frames pass both ways, some wait for an answer, and it closes.

use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;

use crossbeam_channel::bounded;

use super::Ama2;
use super::api::Keeper;
use super::letters::not_connected;
use super::wire::frames::{self, CREDENTIAL_CLOSE, Incoming, Refusal};
use super::wire::{Routing, STALE_DELIVERY_ATTEMPT};
use crate::engine::EntryId;
use crate::failure::{Class, Failure};
use crate::ledger::Millis;
use crate::net::Closed;
use crate::office::{Signal, lock};
use crate::text::{one_line, span};

/// The id of the stored message, or why there is none.
pub type Answer = Result<String, Refusal>;

impl Ama2 {
    pub fn opened(&self) {
        // Read now, since the writer's thread will need them and cannot wait.
        drop(self.leases());
        self.connected_at.store(self.host.now(), SeqCst);
        self.keep_leases_alive();
        self.host.wake();
    }

    pub fn receive(self: &Arc<Self>, text: &str) {
        self.log_frame("inbound", text);
        match frames::parse(text) {
            Ok(Incoming::Delivery(Ok(delivery))) => self.take_delivery(delivery, text, &self.config()),
            Ok(Incoming::Delivery(Err(fault))) => self.refuse_delivery(&fault, text),
            Ok(Incoming::Stored { request, message_id }) => _ = self.answer(&request, Ok(message_id)),
            Ok(Incoming::Error { request, refusal }) => self.take_error(request, refusal),
            Ok(Incoming::Refreshed { credential, expires }) => self.refreshed(credential, expires),
            Ok(Incoming::Ready { agent, expires }) => {
                *lock(&self.identity) = agent.map(|agent| one_line(&agent, 80));
                self.learn_expiry(expires);
                self.switchboard.signal(Signal::Changed);
            }
            Ok(Incoming::Ping) => _ = self.write(frames::pong()),
            Ok(Incoming::Pong) => {}
            Err(fault) => self.keep(&format!("a frame {fault}"), text),
        }
    }

    /// The socket has closed, or could not be opened. True if only another credential can help.
    pub fn lost(&self, how: &Closed) -> bool {
        lock(&self.asked).clear();
        match how {
            Closed::ByPeer { code: CREDENTIAL_CLOSE, .. } => self.give_up(&how.to_string()),
            Closed::Failed(failure) if failure.class == Class::TerminalAuth => self.give_up(&failure.message),
            Closed::Failed(failure) => self.note_error(failure),
            Closed::ByPeer { .. } | Closed::ByUs => {}
        }
        lock(&self.keyring).usable().is_err()
    }

    /// Does what time has made due. Call it again after the milliseconds that it gives, or when the host is woken.
    pub fn tick(&self) -> Option<Millis> {
        [self.tend_credential(), self.report_progress()].into_iter().flatten().min()
    }

    pub(super) fn connected_at(&self) -> Millis {
        self.connected_at.load(SeqCst)
    }

    pub(super) fn write(&self, frame: String) -> bool {
        self.log_frame("outbound", &frame);
        self.host.write(frame)
    }

    /// Writes a frame under the entry's newest attempt. The lock keeps it from following a newer one's receipt.
    pub(super) fn write_about(
        &self,
        entry: EntryId,
        first: &Routing,
        frame: impl FnOnce(&Routing) -> String,
    ) -> bool {
        let leases = self.leases();
        self.write(frame(&leases.current(entry, first)))
    }

    pub(super) fn new_request(&self) -> String {
        format!("req-{}", self.requests.fetch_add(1, SeqCst))
    }

    /// Has `write` send a frame under a new request id, and waits for the answer.
    pub(super) fn ask(&self, write: impl FnOnce(&str) -> bool) -> Answer {
        let (request, (answer, answered), patience) =
            (self.new_request(), bounded(1), self.config().answer_time);
        lock(&self.asked).insert(request.clone(), answer);
        let answer = write(&request).then(|| self.host.wait(&answered, patience));
        let why = match lock(&self.asked).remove(&request) {
            Some(_) => format!("the server did not acknowledge the reply within {}", span(patience)),
            None => "the socket closed before the reply was acknowledged".into(),
        };
        answer.ok_or_else(not_connected)?.unwrap_or_else(|| Err(Failure::transient(why).into()))
    }

    /// Whether anyone waited for it.
    fn answer(&self, request: &str, answer: Answer) -> bool {
        lock(&self.asked).remove(request).is_some_and(|asker| asker.send(answer).is_ok())
    }

    fn take_error(&self, request: Option<String>, refusal: Refusal) {
        let expected = request.is_some_and(|request| {
            self.answer(&request, Err(refusal.clone())) || self.refresh_refused(&request, &refusal.failure)
        });
        // Any frame can cross a redelivery on the wire.
        if !expected && refusal.code != STALE_DELIVERY_ATTEMPT {
            log::warn!("AMA2 refused a frame: {}", refusal.failure);
            self.note_error(&refusal.failure);
        }
    }

    fn log_frame(&self, direction: &str, text: &str) {
        if self.frame_debug.load(SeqCst) {
            let [kind, delivery_id, thread_id, attempt] = frames::routing_data(text);
            log::info!(
                event = "channel.frame", direction, "type":% = kind, delivery_id:%, thread_id:%, attempt:%;
                "AMA2 frame"
            );
        }
    }
}
