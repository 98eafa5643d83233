//! Every name that passes between us and AMA2. Most are assumed, since AMA2 publishes few of them:
//! `docs/ama2.md` says which. If a real server disagrees, this is the one module to correct.

mod delivery;
pub mod frames;
pub mod routes;
pub mod tools;

use serde_json::Value;

pub use delivery::{Attempt, Delivery, Envelope, Routing};

use crate::failure::Class;
use crate::ledger::Millis;
use crate::redact::{REDACTED, redact};
use crate::text::{TooManyValues, count_values, well_formed};

pub const AGENT_TOKEN_PREFIX: &str = "ama_eat_";
pub const HOSTED_CREDENTIAL_PREFIX: &str = "ama_hrc_";
pub const RUNTIME_HEADER: &str = "X-AMA2-Runtime-ID";

/// In UTF-16 units.
pub const MAX_MESSAGE: usize = 5000;
pub const MAX_FRAME: usize = 1 << 20;
/// In bytes, for each id that we repeat or name a session by.
pub const MAX_ID: usize = 512;

pub const STALE_READ_TOKEN: &str = "STALE_READ_TOKEN";
pub const STALE_DELIVERY_ATTEMPT: &str = "STALE_DELIVERY_ATTEMPT";
pub const NOT_FOUND: &str = "NOT_FOUND";

/// Something from the server that we cannot use. It reads as the end of a sentence about that thing.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum Unreadable {
    #[error("is not a JSON object")]
    NotJson,
    #[error("has no usable {0}")]
    Missing(&'static str),
    #[error("has a {0} longer than {MAX_ID} bytes")]
    TooLong(&'static str),
    #[error(transparent)]
    Dense(#[from] TooManyValues),
    #[error("is nested deeper than the limit of 127")]
    Deep,
    #[error("repeats a member")]
    Repeats,
    #[error("has the unknown type {0}")]
    UnknownType(String),
}

/// `None` for a code that we do not know.
pub fn class_of(code: &str) -> Option<Class> {
    Some(match code {
        "VALIDATION_ERROR" | "BAD_REQUEST" | "TOO_MANY_ATTACHMENTS" | "READ_TOKEN_REQUIRED" => {
            Class::Validation
        }
        "UNAUTHORIZED" => Class::TerminalAuth,
        "FORBIDDEN" | NOT_FOUND | "AGENT_NOT_FOUND" | "USER_NOT_FOUND" => Class::TerminalUser,
        "CONFLICT" | "IDEMPOTENCY_KEY_CONFLICT" | STALE_DELIVERY_ATTEMPT => Class::TerminalUser,
        "RATE_LIMITED" => Class::RetryRate,
        STALE_READ_TOKEN | "INTERNAL_ERROR" | "SERVICE_UNAVAILABLE" => Class::RetryTransient,
        _ => return None,
    })
}

/// An actor id without the `user:` or `agent:` that some members put before it.
pub fn bare_actor(id: &str) -> &str {
    id.strip_prefix("user:").or_else(|| id.strip_prefix("agent:")).unwrap_or(id)
}

/// What may be kept of something unreadable. A credential in it may have a shape that we do not know.
pub fn without_secrets(text: &str) -> String {
    fn blank(value: &mut Value, secret: bool) {
        let is_secret =
            |name: &str| ["credential", "token"].iter().any(|word| name.to_lowercase().contains(word));
        match value {
            Value::String(text) if secret => *text = REDACTED.into(),
            Value::Array(items) => items.iter_mut().for_each(|item| blank(item, secret)),
            Value::Object(members) => {
                members.iter_mut().for_each(|(name, member)| blank(member, secret || is_secret(name)))
            }
            _ => {}
        }
    }
    if count_values(text.as_bytes()).is_err() {
        return String::new();
    }
    let Ok(mut value) = serde_json::from_str(&well_formed(text)) else { return redact(text).into_owned() };
    blank(&mut value, false);
    redact(&value.to_string()).into_owned()
}

fn object(text: &str) -> Result<Value, Unreadable> {
    count_values(text.as_bytes())?;
    match serde_json::from_str::<Value>(&well_formed(text)) {
        Ok(value) if value.is_object() => Ok(value),
        Err(error) if error.to_string().starts_with("recursion limit") => Err(Unreadable::Deep),
        _ => Err(Unreadable::NotJson),
    }
}

fn required<'a>(object: &'a Value, member: &'static str) -> Result<&'a str, Unreadable> {
    object[member].as_str().filter(|text| !text.is_empty()).ok_or(Unreadable::Missing(member))
}

fn millis(time: &str) -> Option<Millis> {
    time.parse::<jiff::Timestamp>().ok()?.as_millisecond().try_into().ok()
}
