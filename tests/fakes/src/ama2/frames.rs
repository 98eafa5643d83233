//! What the backend makes of a client's frames.

use std::time::Duration;

use serde_json::{Value, json};

use super::store::{Refusal, message_text, required, valid};
use super::{AGENT_ID, Core, Stage};
use crate::http::{On, Request, SocketAction, SocketId, rfc3339};

/// What happens to a client's frame in place of its ordinary handling. The frame is logged all the same.
#[derive(Clone, Copy, Debug)]
pub enum FrameFault {
    /// It has no effect and gets no answer.
    Ignore,
    /// It takes effect and gets no answer.
    HandleSilently,
    /// It has no effect, and the socket is dropped.
    Drop,
    /// It takes effect, and the socket is dropped before any answer.
    HandleThenDrop,
    /// It gets an `error` frame with this code.
    Error { code: &'static str, retryable: bool },
    /// It gets `RATE_LIMITED` with this `retry_after_ms`.
    RateLimited(Duration),
    /// The socket's credential is revoked, which closes it with 4010.
    Revoke,
}

impl Core {
    /// Applies `fault` to the frames that `on` picks, as in `On::frame("reply.send").once()`.
    pub fn fault_frames(&mut self, on: On, fault: FrameFault) {
        self.frame_faults.push((on, fault));
    }

    /// Lifts every fault on frames.
    pub fn lift_frame_faults(&mut self) {
        self.frame_faults.clear();
    }

    /// Every frame that clients sent, oldest first.
    pub fn frames(&self) -> Vec<Value> {
        self.frames.clone()
    }

    /// The clients' frames of one `type`.
    pub fn frames_of(&self, kind: &str) -> Vec<Value> {
        self.frames.iter().filter(|frame| frame["type"] == kind).cloned().collect()
    }

    /// The `type` of each frame that clients sent about one delivery.
    pub fn frame_types(&self, delivery: &str) -> Vec<String> {
        let frames = self.frames.iter().filter(|frame| frame["delivery_id"] == delivery);
        frames.filter_map(|frame| frame["type"].as_str().map(String::from)).collect()
    }

    pub(super) fn take_frame(&mut self, socket: SocketId, text: &str) {
        let frame = serde_json::from_str(text).unwrap_or_else(|_| Value::from(text));
        let kind = frame["type"].as_str().unwrap_or("untyped frame");
        let fault = self.frame_faults.iter_mut().find_map(|(on, fault)| {
            on.picks(&Request { body: text.into(), ..Request::new("FRAME", kind) }).then_some(*fault)
        });
        let answer = match fault {
            None | Some(FrameFault::HandleSilently | FrameFault::HandleThenDrop) => {
                self.apply(socket, kind, &frame)
            }
            Some(FrameFault::Error { code, retryable }) => {
                Err(Refusal::new(if retryable { 503 } else { 409 }, code, "refused by a fault"))
            }
            Some(FrameFault::RateLimited(pause)) => Err(Refusal::rate_limited(pause)),
            Some(FrameFault::Ignore | FrameFault::Drop | FrameFault::Revoke) => Ok(None),
        };
        let answer = answer.unwrap_or_else(|refusal| {
            self.note(kind, &refusal);
            Some(("error", error_payload(refusal)))
        });
        match (fault, answer) {
            (Some(FrameFault::Drop | FrameFault::HandleThenDrop), _) => {
                self.hang_up(socket, SocketAction::Drop)
            }
            (Some(FrameFault::Revoke), _) => self.revoke_at(self.sockets[&socket].credential),
            (Some(FrameFault::HandleSilently), _) | (_, None) => {}
            (_, Some((kind, payload))) => self.push(socket, &answer_to(&frame, kind, payload)),
        }
        if self.config.keeps_frames {
            self.frames.push(frame);
        }
    }

    /// The type and payload of the answer, if the frame has one.
    fn apply(
        &mut self,
        socket: SocketId,
        kind: &str,
        frame: &Value,
    ) -> Result<Option<(&'static str, Value)>, Refusal> {
        let payload = &frame["payload"];
        valid(payload.is_object() || matches!(kind, "ping" | "pong"), "payload is required")?;
        if matches!(kind, "reply.send" | "auth.refresh") {
            let request_id = required(frame, "request_id")?.into();
            let is_new =
                self.sockets.get_mut(&socket).is_some_and(|open| open.request_ids.insert(request_id));
            valid(is_new, "request_id was used before on this socket")?;
        }
        match kind {
            "reply.send" => return Ok(Some(("reply.ack", self.store_reply(frame)?))),
            "auth.refresh" => return Ok(Some(("auth.refreshed", self.refresh(socket)?))),
            "ping" => return Ok(Some(("pong", json!({})))),
            "pong" => {}
            "delivery.accepted" => self.accept(frame)?,
            "delivery.completed" => self.complete(frame)?,
            "delivery.failed" => self.fail(frame)?,
            "runtime_event" => self.runtime_event(frame)?,
            "typing.set" => {
                valid(payload["status"] == "started" || payload["status"] == "stopped", "unknown status")?;
                self.leased(frame)?;
            }
            _ => return Err(Refusal::invalid("unknown frame type")),
        }
        Ok(None)
    }

    /// The delivery whose current attempt the frame names. The frame renews its lease.
    fn leased(&mut self, frame: &Value) -> Result<usize, Refusal> {
        let (index, attempt) = self.claimed_attempt(frame)?;
        let delivery = &mut self.deliveries.all[index];
        valid(frame["thread_id"] == delivery.thread_id, "thread_id is not the delivery's")?;
        if attempt < delivery.attempt_seen {
            let (kind, seen) = (&frame["type"], delivery.attempt_seen);
            self.violations
                .push(format!("{kind} names attempt {attempt} of {} after attempt {seen}", delivery.id));
        }
        delivery.attempt_seen = delivery.attempt_seen.max(attempt);
        if frame["type"] == "delivery.accepted" {
            delivery.accepted_at.get_or_insert(self.now);
        }
        self.check_current(index, attempt)?;
        self.deliveries.all[index].heard = self.now;
        Ok(index)
    }

    fn accept(&mut self, frame: &Value) -> Result<(), Refusal> {
        let index = self.leased(frame)?;
        if self.deliveries.all[index].stage == Stage::Sent {
            self.deliveries.set_stage(index, Stage::Accepted, self.now + self.config.lease);
        }
        Ok(())
    }

    fn complete(&mut self, frame: &Value) -> Result<(), Refusal> {
        let index = self.leased(frame)?;
        self.deliveries.all[index].completions += 1;
        self.deliveries.set_stage(index, Stage::Completed, self.now);
        Ok(())
    }

    fn fail(&mut self, frame: &Value) -> Result<(), Refusal> {
        let payload = &frame["payload"];
        let (code, retryable) = (required(payload, "error_code")?, payload["status"] == "retrying");
        valid(retryable || payload["status"] == "failed", "unknown status")?;
        valid(payload["retryable"] == retryable, "retryable disagrees with status")?;
        let index = self.leased(frame)?;
        let delivery = &mut self.deliveries.all[index];
        valid(delivery.stage != Stage::Completed, "the delivery is already completed")?;
        delivery.failures.push(code.into());
        match retryable {
            true => self.retry(index, self.now + self.config.retry_delay),
            false => self.deliveries.set_stage(index, Stage::Failed, self.now),
        }
        Ok(())
    }

    fn store_reply(&mut self, frame: &Value) -> Result<Value, Refusal> {
        let payload = &frame["payload"];
        let (text, key) = (message_text(payload)?, required(payload, "idempotency_key")?);
        let index = self.leased(frame)?;
        let delivery = &self.deliveries.all[index];
        let is_well_formed =
            key.split_once(':').is_some_and(|(id, n)| id == delivery.id && n.parse::<u32>().is_ok());
        valid(
            is_well_formed && payload["client_message_id"] == key,
            "both keys must be <delivery_id>:<index>",
        )?;
        if delivery.accepted_at.is_none() {
            self.violations.push(format!("reply {key} came before delivery.accepted"));
        }
        let known = delivery.replies.iter().find(|reply| reply.key.as_deref() == Some(key)).cloned();
        let replayed = known.is_some();
        let reply = match known {
            Some(reply) => reply,
            None => {
                valid(delivery.stage != Stage::Completed, "the delivery is already completed")?;
                let thread = delivery.thread;
                self.spend("send")?;
                let reply = self.append(thread, AGENT_ID, text, Some(key)).clone();
                self.deliveries.all[index].replies.push(reply.clone());
                reply
            }
        };
        if reply.text != text {
            self.violations.push(format!("reply {key} was repeated with other text, which is lost"));
        }
        Ok(json!({"message_id": reply.id, "created_at": rfc3339(reply.time), "replayed": replayed}))
    }

    fn runtime_event(&mut self, frame: &Value) -> Result<(), Refusal> {
        let payload = &frame["payload"];
        required(payload, "session_key")?;
        valid(frame.get("delivery_id").is_none(), "an event has no delivery_id")?;
        match required(payload, "event_type")? {
            "progress" => valid(payload["tick"].as_u64() >= Some(1), "tick must count from 1")?,
            "turn_completed" | "turn_failed" => {
                valid(payload.get("tick").is_none(), "only progress has a tick")?
            }
            _ => return Err(Refusal::invalid("unknown event_type")),
        }
        let thread = self.find_thread(required(frame, "thread_id")?)?;
        self.threads[thread].heard = self.now;
        Ok(())
    }
}

fn error_payload(refusal: Refusal) -> Value {
    let retryable = refusal.status >= 429;
    let mut payload = json!({"code": refusal.code, "message": refusal.message, "retryable": retryable});
    if let Some(pause) = refusal.retry_after {
        payload["retry_after_ms"] = (pause.as_nanos().div_ceil(1_000_000) as u64).into();
    }
    payload
}

fn answer_to(cause: &Value, kind: &str, payload: Value) -> Value {
    let mut answer = json!({"type": kind});
    let thread_id = (kind != "error").then_some("thread_id");
    for name in ["request_id", "delivery_id"].into_iter().chain(thread_id) {
        if let Some(value) = cause.get(name) {
            answer[name] = value.clone();
        }
    }
    answer["payload"] = payload;
    answer
}
