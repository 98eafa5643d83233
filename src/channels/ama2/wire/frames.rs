//! The socket's frames, in both directions.

use std::time::Duration;

use serde::Serialize;
use serde_json::{Value, json};

use super::{Delivery, Envelope, Routing, Unreadable, class_of, millis, object, required};
use crate::failure::{Class, Failure};
use crate::ledger::Millis;
use crate::redact::{Secret, redact};
use crate::text::one_line;

pub const SELF_HOSTED_PATH: &str = "/sdk/v1/agents/me/channel/ws";
pub const HOSTED_PATH: &str = "/runtime/v1/hosted-agents/channel/ws";

/// Closes the socket for good, from either side.
pub const CREDENTIAL_CLOSE: u16 = 4010;
pub const REFRESH_FAILED: &str = "credential_refresh_failed";

pub const PING_EVERY: Duration = Duration::from_secs(30);
pub const SILENCE: Duration = Duration::from_secs(90);
pub const ANSWER_TIME: Duration = Duration::from_secs(30);
/// How long the server leaves a delivery with a client that says nothing about it.
pub const LEASE: Duration = Duration::from_secs(120);

#[expect(clippy::large_enum_variant, reason = "it is matched at once, and a box would cost each delivery")]
pub enum Incoming<'a> {
    Delivery(Result<Delivery<'a>, Unreadable>),
    Ready { agent: Option<String>, expires: Option<Millis> },
    Stored { request: String, message_id: String },
    Refreshed { credential: Secret, expires: Option<Millis> },
    Error { request: Option<String>, refusal: Refusal },
    Ping,
    Pong,
}

/// An error from the server, on the socket or over HTTP.
#[derive(Clone, Debug)]
pub struct Refusal {
    /// Empty if it had none.
    pub code: String,
    pub failure: Failure,
}

impl From<Failure> for Refusal {
    fn from(failure: Failure) -> Self {
        Self { code: String::new(), failure }
    }
}

impl From<Refusal> for Failure {
    fn from(refusal: Refusal) -> Self {
        refusal.failure
    }
}

pub fn parse(text: &str) -> Result<Incoming<'_>, Unreadable> {
    if let Some(envelope) = Envelope::parse(text) {
        return Ok(Incoming::Delivery(envelope.check()));
    }
    let frame = object(text)?;
    let payload = if frame["payload"].is_object() { &frame["payload"] } else { &frame };
    let optional = |object: &Value, member| required(object, member).ok().map(String::from);
    let expires = || match &payload["expires_at"] {
        Value::Null => Ok(None),
        time => time.as_str().and_then(millis).map(Some).ok_or(Unreadable::Missing("expires_at")),
    };
    Ok(match required(&frame, "type")? {
        "delivery" => Incoming::Delivery(Err(Envelope::fault(&frame))),
        "connection.ready" => {
            Incoming::Ready { agent: optional(payload, "agent_actor_id"), expires: expires()? }
        }
        "reply.ack" => Incoming::Stored {
            request: required(&frame, "request_id")?.into(),
            message_id: super::routes::receipt(payload),
        },
        "auth.refreshed" => Incoming::Refreshed {
            credential: Secret::new(required(payload, "credential")?),
            expires: expires()?,
        },
        "error" => Incoming::Error { request: optional(&frame, "request_id"), refusal: refusal(payload)? },
        "ping" => Incoming::Ping,
        "pong" => Incoming::Pong,
        other => return Err(Unreadable::UnknownType(one_line(&redact(other), 60))),
    })
}

/// What the frame log may show of any frame: its type, delivery, thread and attempt.
pub fn routing_data(text: &str) -> [String; 4] {
    let frame = object(text).unwrap_or_default();
    let members = ["/type", "/delivery_id", "/thread_id", "/delivery_attempt/attempt_count"];
    members.map(|member| match frame.pointer(member) {
        Some(Value::String(text)) => one_line(&redact(text), 80),
        Some(Value::Number(number)) => number.to_string(),
        _ => String::new(),
    })
}

#[derive(Clone, Copy, Debug)]
pub enum Setback {
    NoReply,
    /// A delivery that ended badly has come again, and must not run again.
    NoReplyEver,
    LongTaskCapacity,
    NotStored,
    Invalid,
    CannotRun,
}

#[derive(Clone, Copy, Debug)]
pub enum Event {
    Progress { tick: u64 },
    Completed,
    Failed,
}

pub fn accepted(routing: &Routing) -> String {
    about(routing, "delivery.accepted", None, json!({}))
}

pub fn completed(routing: &Routing) -> String {
    about(routing, "delivery.completed", None, json!({}))
}

pub fn failed(routing: &Routing, setback: Setback, why: &str) -> String {
    let (code, retryable) = match setback {
        Setback::NoReply => ("DELIVERY_NO_REPLY", true),
        Setback::NoReplyEver => ("DELIVERY_NO_REPLY", false),
        Setback::LongTaskCapacity => ("LONG_TASK_CAPACITY", true),
        Setback::NotStored => ("LEDGER_WRITE_FAILED", true),
        Setback::Invalid => ("INVALID_DELIVERY", false),
        Setback::CannotRun => ("DISPATCH_FAILED", false),
    };
    let status = if retryable { "retrying" } else { "failed" };
    let payload = json!({"status": status, "error_code": code, "retryable": retryable, "error_message": why});
    about(routing, "delivery.failed", None, payload)
}

pub fn typing(routing: &Routing, started: bool) -> String {
    about(routing, "typing.set", None, json!({"status": if started { "started" } else { "stopped" }}))
}

/// `index` counts a delivery's replies from 0.
pub fn reply(routing: &Routing, request: &str, index: usize, text: &str) -> String {
    let key = format!("{}:{index}", routing.delivery_id);
    let payload = json!({"message_text": text, "client_message_id": key, "idempotency_key": key});
    about(routing, "reply.send", Some(request), payload)
}

pub fn event(thread: &str, session_key: &str, event: Event) -> String {
    let mut payload = json!({"session_key": session_key});
    payload["event_type"] = json!(match event {
        Event::Progress { tick } => {
            payload["tick"] = json!(tick);
            "progress"
        }
        Event::Completed => "turn_completed",
        Event::Failed => "turn_failed",
    });
    json!({"type": "runtime_event", "thread_id": thread, "payload": payload}).to_string()
}

pub fn refresh(request: &str) -> String {
    json!({"type": "auth.refresh", "request_id": request, "payload": {}}).to_string()
}

pub fn pong() -> String {
    json!({"type": "pong"}).to_string()
}

fn about(routing: &Routing, kind: &str, request_id: Option<&str>, payload: Value) -> String {
    #[derive(Serialize)]
    struct Frame<'a> {
        #[serde(rename = "type")]
        kind: &'a str,
        #[serde(skip_serializing_if = "Option::is_none")]
        request_id: Option<&'a str>,
        #[serde(flatten)]
        routing: &'a Routing,
        payload: Value,
    }
    let mut text = Vec::with_capacity(256);
    serde_json::to_writer(&mut text, &Frame { kind, request_id, routing, payload })
        .expect("its keys are text");
    String::from_utf8(text).expect("JSON is UTF-8")
}

fn refusal(payload: &Value) -> Result<Refusal, Unreadable> {
    let code = required(payload, "code")?;
    let unknown = if payload["retryable"] == false { Class::TerminalUser } else { Class::RetryTransient };
    let words = format!("{code} {}", payload["message"].as_str().unwrap_or_default());
    let failure = Failure {
        retry_after: payload["retry_after_ms"].as_u64().map(Duration::from_millis),
        ..Failure::new(class_of(code).unwrap_or(unknown), one_line(&redact(words.trim_end()), 300))
    };
    Ok(Refusal { code: code.into(), failure })
}
