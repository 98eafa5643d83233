//! The `delivery` frame. It is read in one pass that copies nothing, since a backlog is made of these.

use std::borrow::Cow;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use serde_json::{Value, json};

use super::{MAX_ID, Unreadable, bare_actor, millis};
use crate::ledger::Millis;
use crate::text::{count_values, well_formed};

/// A `delivery_attempt`, exactly as the server wrote it.
pub type Attempt = Arc<RawValue>;

/// What every frame about a delivery repeats.
#[derive(Clone, Debug, Serialize)]
pub struct Routing {
    pub delivery_id: String,
    pub thread_id: String,
    #[serde(serialize_with = "verbatim")]
    pub delivery_attempt: Attempt,
}

impl Routing {
    /// 0 if the server gave no count.
    pub fn attempt_count(&self) -> u64 {
        #[derive(Deserialize)]
        struct Counted {
            attempt_count: u64,
        }
        serde_json::from_str(self.delivery_attempt.get()).map_or(0, |counted: Counted| counted.attempt_count)
    }

    /// As much of a frame as it takes to answer it, whatever its payload is.
    pub fn of(frame: &str) -> Option<Self> {
        serde_json::from_str::<Frame<serde::de::IgnoredAny>>(frame).ok()?.routing().ok()
    }
}

pub struct Delivery<'a> {
    pub routing: Routing,
    payload: Payload<'a>,
    message: Message<'a>,
}

/// A frame that may be a delivery.
pub struct Envelope<'a>(Frame<'a, Payload<'a>>);

impl<'a> Envelope<'a> {
    /// `None` for a frame of another type, and for one whose objects are not objects.
    pub fn parse(text: &'a str) -> Option<Self> {
        let frame: Frame<_> = serde_json::from_str(text).ok()?;
        (string(frame.kind)? == "delivery" && text.trim_start().starts_with('{')).then_some(Self(frame))
    }

    pub fn check(self) -> Result<Delivery<'a>, Unreadable> {
        let routing = self.0.routing()?;
        let mut payload = self.0.payload.ok_or(Unreadable::Missing("payload"))?;
        let message = payload.message.take().ok_or(Unreadable::Missing("payload.message"))?;
        if !message.message_text.is_some_and(|text| text.get().starts_with('"')) {
            return Err(Unreadable::Missing("payload.message.message_text"));
        }
        for (id, name) in [(payload.session_key, "session_key"), (message.sender_id, "sender_id")] {
            if id.is_some_and(|id| id.get().len() > MAX_ID) {
                return Err(Unreadable::TooLong(name));
            }
        }
        Ok(Delivery { routing, payload, message })
    }

    /// Why a frame of this type did not parse.
    pub(super) fn fault(frame: &Value) -> Unreadable {
        match &frame["payload"] {
            payload if !payload.is_object() => Unreadable::Missing("payload"),
            payload if !payload["message"].is_object() => Unreadable::Missing("payload.message"),
            _ => Unreadable::Repeats,
        }
    }
}

impl Delivery<'_> {
    pub fn text(&self) -> Result<Cow<'_, str>, Unreadable> {
        string(self.message.message_text).ok_or(Unreadable::Missing("payload.message.message_text"))
    }

    /// The server's name for the session.
    pub fn session_key(&self) -> Cow<'_, str> {
        let given = string(self.payload.session_key).filter(|key| !key.is_empty());
        given.unwrap_or_else(|| format!("{THREAD_SESSION}{}", self.routing.thread_id).into())
    }

    /// Whether the session is the thread's own, as it is by default.
    pub fn has_thread_session(&self) -> bool {
        self.session_key().strip_prefix(THREAD_SESSION) == Some(&self.routing.thread_id)
    }

    /// The bare actor id.
    pub fn sender(&self) -> Option<String> {
        Some(bare_actor(&string(self.message.sender_id)?).to_owned()).filter(|id| !id.is_empty())
    }

    pub fn sender_name(&self) -> Option<Cow<'_, str>> {
        string(self.message.sender_display_name)
    }

    pub fn is_from_agent(&self) -> bool {
        string(self.message.sender_kind).is_some_and(|kind| kind == "agent")
            || self.message.sender_id.is_some_and(|id| id.get().starts_with("\"agent:"))
    }

    /// Only the JSON value `true` counts.
    pub fn is_from_owner(&self) -> bool {
        #[derive(Deserialize)]
        struct Metadata {
            owner_originated: bool,
        }
        let metadata = self.payload.metadata.map(RawValue::get).filter(|text| text.starts_with('{'));
        metadata.is_some_and(|text| serde_json::from_str(text).is_ok_and(|it: Metadata| it.owner_originated))
    }

    pub fn message_id(&self) -> Option<Cow<'_, str>> {
        string(self.message.message_id)
    }

    pub fn thread_seq(&self) -> Option<u64> {
        self.message.thread_seq?.get().parse().ok()
    }

    pub fn created(&self) -> Option<Millis> {
        millis(&string(self.message.created_at)?)
    }

    /// A frame with only what it takes to answer this one.
    pub fn outline(&self) -> Option<Box<RawValue>> {
        let routing = serde_json::to_string(&self.routing).ok()?;
        let message = json!({"thread_seq": self.thread_seq(), "message_text": ""});
        let payload = json!({"session_key": self.session_key(), "message": message});
        RawValue::from_string(format!(r#"{{"type":"delivery","payload":{payload},{}"#, &routing[1..])).ok()
    }

    /// What the server sent along with the message, each piece with a label. Empty pieces are left out.
    pub fn context(&self) -> Vec<(&'static str, Value)> {
        let value = |raw: Option<&RawValue>| {
            let json = raw?.get();
            count_values(json.as_bytes()).ok().and_then(|()| serde_json::from_str(&well_formed(json)).ok())
        };
        let context: Value = value(self.payload.context).unwrap_or_default();
        let sender = json!({"actor_id": self.sender(), "display_name": self.sender_name()});
        let mut pieces = vec![
            (
                "AMA2 thread",
                json!({"thread_id": self.routing.thread_id, "about": value(self.payload.thread)}),
            ),
            ("participants", context["participants"].clone()),
            ("thread memory", context["thread_memory"].clone()),
            ("earlier messages", context["messages"].clone()),
            ("sender", sender),
            ("mentions", value(self.message.mentions).unwrap_or_default()),
            (
                "ids of attachments, which are not fetched",
                value(self.message.attachment_ids).unwrap_or_default(),
            ),
        ];
        pieces
            .retain(|(_, piece)| !piece.is_null() && piece.as_array().is_none_or(|items| !items.is_empty()));
        pieces
    }
}

const THREAD_SESSION: &str = "ama2:thread:";

/// A member is taken raw, so that an optional one of the wrong type costs only itself.
type Member<'a> = Option<&'a RawValue>;

#[derive(Deserialize)]
struct Frame<'a, P> {
    #[serde(borrow, rename = "type")]
    kind: Member<'a>,
    #[serde(borrow)]
    delivery_id: Member<'a>,
    #[serde(borrow)]
    thread_id: Member<'a>,
    #[serde(borrow)]
    delivery_attempt: Member<'a>,
    payload: Option<P>,
}

impl<P> Frame<'_, P> {
    fn routing(&self) -> Result<Routing, Unreadable> {
        // An id is repeated to the server, so one that had to be mended is of no use.
        let is_exact = |id: &&RawValue| well_formed(id.get()) == id.get();
        let id = |member: Member, name| match string(member.filter(is_exact)).filter(|id| !id.is_empty()) {
            None => Err(Unreadable::Missing(name)),
            Some(id) if id.len() > MAX_ID => Err(Unreadable::TooLong(name)),
            Some(id) => Ok(id.into_owned()),
        };
        let (delivery_id, thread_id) =
            (id(self.delivery_id, "delivery_id")?, id(self.thread_id, "thread_id")?);
        match self.delivery_attempt.filter(|attempt| attempt.get().starts_with('{')) {
            None => Err(Unreadable::Missing("delivery_attempt")),
            Some(attempt) if attempt.get().len() > MAX_ID => Err(Unreadable::TooLong("delivery_attempt")),
            Some(attempt) => {
                Ok(Routing { delivery_id, thread_id, delivery_attempt: attempt.to_owned().into() })
            }
        }
    }
}

#[derive(Deserialize)]
struct Payload<'a> {
    #[serde(borrow)]
    session_key: Member<'a>,
    #[serde(borrow)]
    thread: Member<'a>,
    #[serde(borrow)]
    message: Option<Message<'a>>,
    #[serde(borrow)]
    context: Member<'a>,
    #[serde(borrow)]
    metadata: Member<'a>,
}

#[derive(Deserialize)]
struct Message<'a> {
    #[serde(borrow)]
    message_id: Member<'a>,
    #[serde(borrow)]
    thread_seq: Member<'a>,
    #[serde(borrow)]
    sender_id: Member<'a>,
    #[serde(borrow)]
    sender_kind: Member<'a>,
    #[serde(borrow)]
    sender_display_name: Member<'a>,
    #[serde(borrow)]
    message_text: Member<'a>,
    #[serde(borrow)]
    mentions: Member<'a>,
    #[serde(borrow)]
    attachment_ids: Member<'a>,
    #[serde(borrow)]
    created_at: Member<'a>,
}

fn string(member: Member<'_>) -> Option<Cow<'_, str>> {
    let json = member?.get();
    match json.strip_prefix('"')?.strip_suffix('"')? {
        plain if !plain.contains('\\') => Some(plain.into()),
        _ => serde_json::from_str::<String>(&well_formed(json)).ok().map(Cow::Owned),
    }
}

fn verbatim<S: serde::Serializer>(attempt: &Attempt, out: S) -> Result<S::Ok, S::Error> {
    RawValue::serialize(attempt, out)
}
