//! The HTTP routes that clawpost uses for itself, and what it reads from their answers.

use std::time::Duration;

use serde_json::{Value, json};

use super::{Routing, Unreadable, required};
use crate::redact::Secret;

pub const IDEMPOTENCY_HEADER: &str = "Idempotency-Key";

pub const SIGNUP_START: &str = "/public/v1/agents/signup/start";
pub const SIGNUP_POLL: &str = "/public/v1/agents/signup/poll";
pub const SIGNUP_ACK: &str = "/public/v1/agents/signup/ack";
pub const LOGIN_START: &str = "/public/v1/auth/device/start";
pub const LOGIN_POLL: &str = "/public/v1/auth/device/poll";
pub const OWNED_AGENTS: &str = "/sdk/v1/owner/agents";
pub const MINT: &str = "/sdk/v1/owner/external-agents/tokens";

const HARNESS: &str = "openclaw";

pub fn hosted_tool(name: &str) -> String {
    format!("/runtime/v1/hosted-agents/tools/{name}")
}

/// The body of a hosted call. One that writes names its delivery, and a key.
pub fn hosted_call(arguments: &Value, scope: Option<(&Routing, &str)>) -> Vec<u8> {
    let Some((Routing { delivery_id, delivery_attempt, .. }, key)) = scope else {
        return json!({"arguments": arguments}).to_string().into();
    };
    let (id, key) = (json!(delivery_id), json!(key));
    format!(
        r#"{{"delivery_id":{id},"delivery_attempt":{delivery_attempt},"tool_call_id":{key},"arguments":{arguments}}}"#
    )
    .into()
}

pub fn answer(text: &str) -> Result<Value, Unreadable> {
    if text.trim().is_empty() { Ok(json!({})) } else { super::object(text) }
}

/// Empty if the body of an error has none.
pub fn error_code(body: &[u8]) -> String {
    let body: Value = serde_json::from_slice(body).unwrap_or_default();
    body["code"].as_str().or(body["error"]["code"].as_str()).unwrap_or_default().into()
}

pub fn read_token(read: &Value) -> Result<&str, Unreadable> {
    required(read, "read_token")
}

/// The id of a message that was stored. The server need not give one.
pub fn receipt(sent: &Value) -> String {
    crate::text::one_line(required(sent, "message_id").unwrap_or("stored"), super::MAX_ID)
}

/// The id of the message in `history` by which an agent said `text` after the message numbered `after`.
pub fn find_said(history: &Value, text: &str, after: u64) -> Result<Option<String>, Unreadable> {
    let messages = history["messages"].as_array().ok_or(Unreadable::Missing("messages"))?;
    let found = messages.iter().find(|message| {
        (message["message_text"] == text || message["content"] == text)
            && message["sender_kind"] != "user"
            && message["thread_seq"].as_u64().is_none_or(|seq| seq > after)
    });
    Ok(found.map(receipt))
}

/// Takes out of a read what the agent remembers of people from their other threads.
pub fn drop_relationships(read: &mut Value) {
    read.as_object_mut().map(|members| members.shift_remove("relationship_memories"));
}

/// An agent on AMA2. Its names are other people's text.
#[derive(Clone, Debug, PartialEq)]
pub struct Identity {
    pub actor_id: String,
    pub name: Option<String>,
    pub slug: Option<String>,
}

pub fn identity(agent: &Value) -> Result<Identity, Unreadable> {
    let optional = |member| required(agent, member).ok().map(String::from);
    Ok(Identity {
        actor_id: required(agent, "agent_actor_id").or_else(|_| required(agent, "agent_id"))?.into(),
        name: optional("agent_display_name"),
        slug: optional("agent_slug"),
    })
}

pub fn owned_agents(answer: &Value) -> Result<Vec<Identity>, Unreadable> {
    answer["agents"].as_array().ok_or(Unreadable::Missing("agents"))?.iter().map(identity).collect()
}

/// A sign-up or login that waits for a person's approval.
#[derive(Clone, Debug)]
pub struct Grant {
    pub user_code: String,
    pub approval_url: String,
    pub expires_in: Duration,
    pub poll_interval: Duration,
    device_code: Secret,
}

impl Grant {
    pub(in crate::channels::ama2) fn parse(answer: &Value) -> Result<Self, Unreadable> {
        Ok(Self {
            user_code: required(answer, "user_code")?.into(),
            approval_url: required(answer, "approval_url")?.into(),
            expires_in: Duration::from_secs(answer["expires_in"].as_u64().unwrap_or(600).min(86_400)),
            poll_interval: poll_interval(answer),
            device_code: Secret::new(required(answer, "device_code")?),
        })
    }

    pub(in crate::channels::ama2) fn claim(&self) -> Value {
        json!({"device_code": self.device_code.expose()})
    }
}

#[derive(Clone, Debug, PartialEq)]
pub enum Poll {
    /// Ask again after this long.
    Pending(Duration),
    Approved(Secret),
    Denied,
    /// Start over.
    Expired,
    /// It was acknowledged, and the token is gone.
    Delivered,
}

pub fn signup_poll(answer: &Value) -> Result<Poll, Unreadable> {
    poll(answer, "runtime_token")
}

pub fn login_poll(answer: &Value) -> Result<Poll, Unreadable> {
    poll(answer, "setup_token")
}

pub fn signup_request(agent_name: &str) -> Value {
    json!({"agent_name": agent_name, "harness": HARNESS})
}

pub fn login_request() -> Value {
    json!({"client": HARNESS})
}

pub fn mint_request(agent: &Identity) -> Value {
    json!({"agent_actor_id": agent.actor_id, "agent_display_name": agent.name})
}

pub fn minted(answer: &Value) -> Result<Secret, Unreadable> {
    required(answer, "raw_token").map(Secret::new)
}

fn poll(answer: &Value, token: &'static str) -> Result<Poll, Unreadable> {
    Ok(match required(answer, "status")? {
        "pending" => Poll::Pending(poll_interval(answer)),
        "approved" => Poll::Approved(Secret::new(required(answer, token)?)),
        "denied" => Poll::Denied,
        "expired" => Poll::Expired,
        "delivered" => Poll::Delivered,
        _ => return Err(Unreadable::Missing("status")),
    })
}

fn poll_interval(answer: &Value) -> Duration {
    Duration::from_secs(answer["poll_interval"].as_u64().unwrap_or(5).clamp(1, 60))
}
