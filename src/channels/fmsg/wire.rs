//! The fmsg Web API's JSON, for both generations of the server. A feature shows by its members being there.

use serde::{Deserialize, Deserializer, Serialize};
use serde_json::value::RawValue;

use super::address;
use crate::text::count_values;

/// From 1 to 2^63-1.
pub type Id = u64;

#[derive(Deserialize)]
pub struct Token {
    pub access_token: String,
    pub expires_in: Option<u64>,
}

#[derive(Deserialize)]
pub struct Claims {
    pub sub: String,
}

#[derive(Deserialize)]
pub struct Created {
    pub id: Id,
}

#[derive(Deserialize)]
pub struct Event<'a> {
    #[serde(rename = "type")]
    pub kind: String,
    #[serde(borrow)]
    pub data: Option<&'a RawValue>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct Message {
    /// `GET /fmsg/:id` leaves it out.
    pub id: Id,
    pub pid: Option<Id>,
    pub from: String,
    #[serde(deserialize_with = "or_empty")]
    pub to: Vec<String>,
    #[serde(deserialize_with = "or_empty")]
    pub to_delivery: Vec<Delivery>,
    #[serde(deserialize_with = "or_empty")]
    pub add_to: Vec<Batch>,
    /// Seconds, by the sender's clock. `None` on a draft.
    pub time: Option<f64>,
    #[serde(deserialize_with = "or_empty")]
    pub topic: String,
    #[serde(rename = "type", deserialize_with = "or_empty")]
    pub media_type: String,
    pub size: u64,
    pub short_text: Option<String>,
    pub read: bool,
    pub important: bool,
    pub no_reply: bool,
    pub terminal: bool,
    #[serde(deserialize_with = "or_empty")]
    pub attachments: Vec<Attachment>,
    /// On a message that only carries a reaction to its parent. Empty if it clears one.
    pub reaction: Option<String>,
    /// `None` on a server without reactions.
    pub reactions: Option<Vec<Reactions>>,
    /// The message only carries an edit of another.
    pub edit: bool,
    pub edited: Option<Edited>,
    /// `purged` in a `trash` event, when mail has left the inbox for good.
    pub trash: Option<String>,
    /// Set by us, on an entry of which only the id could be read.
    #[serde(skip)]
    pub unreadable: Option<String>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct Batch {
    pub add_to_from: String,
    #[serde(deserialize_with = "or_empty")]
    pub to: Vec<String>,
    #[serde(deserialize_with = "or_empty")]
    pub to_delivery: Vec<Delivery>,
    pub time: Option<f64>,
    pub sha256: Option<String>,
}

#[derive(Clone, Debug, Deserialize)]
pub struct Delivery {
    pub addr: String,
    pub time_delivered: Option<String>,
    pub response_code: Option<i32>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Attachment {
    pub filename: String,
    pub size: u64,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Reactions {
    pub emoji: String,
    #[serde(deserialize_with = "or_empty")]
    pub from: Vec<String>,
}

#[derive(Clone, Debug, Deserialize)]
pub struct Edited {
    pub size: u64,
}

/// A message's id, or the hash of one of its add-to batches.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(untagged)]
pub enum Parent {
    Id(Id),
    Batch(String),
}

#[derive(Serialize)]
pub struct Draft<'a> {
    pub version: u8,
    pub from: &'a str,
    pub to: &'a [String],
    #[serde(rename = "type")]
    pub media_type: &'a str,
    pub data: &'a str,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub pid: Option<&'a Parent>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub topic: Option<&'a str>,
    pub no_reply: bool,
}

impl Message {
    /// An entry of a list or an event. One odd entry must not hide the others, so only its id is required.
    pub fn listed(json: &RawValue) -> Option<Self> {
        let whole = count_values(json.get().as_bytes())
            .map_err(|why| why.to_string())
            .and_then(|()| serde_json::from_str(json.get()).map_err(|_| "is not in a known form".to_owned()));
        let message = whole.map(Some).unwrap_or_else(|why| {
            let Created { id } = serde_json::from_str(json.get()).ok()?;
            Some(Self::unreadable(id, &format!("the server's description of it {why}")))
        });
        message.filter(|message| message.id > 0)
    }

    pub fn unreadable(id: Id, why: &str) -> Self {
        Self { id, time: Some(0.0), unreadable: Some(why.to_owned()), ..Self::default() }
    }

    /// About how many bytes of memory it holds. Its sender decides that.
    pub fn weight(&self) -> usize {
        let texts = (self.participants(&self.add_to).chain([&self.topic]).chain(&self.short_text))
            .chain(self.deliveries().map(|copy| &copy.addr))
            .chain(self.attachments.iter().map(|file| &file.filename))
            .chain(self.reactions.iter().flatten().flat_map(|reactions| &reactions.from));
        size_of::<Self>() + texts.map(|text| text.len() + 64).sum::<usize>()
    }

    pub fn is_draft(&self) -> bool {
        self.time.is_none()
    }

    /// Whether it only carries a change to another message.
    pub fn is_carrier(&self) -> bool {
        self.reaction.is_some() || self.edit
    }

    /// Everyone on it but `us`, the author first.
    pub fn others(&self, us: &str) -> Vec<String> {
        address::distinct(self.participants(&self.add_to), us)
    }

    /// Those on the message as it was written, and in `batches`.
    pub fn participants<'a>(&'a self, batches: &'a [Batch]) -> impl Iterator<Item = &'a String> {
        let added = batches.iter().flat_map(|batch| [&batch.add_to_from].into_iter().chain(&batch.to));
        [&self.from].into_iter().chain(&self.to).chain(added)
    }

    pub fn is_addressed_to(&self, us: &str) -> bool {
        self.to.iter().any(|to| address::same(to, us))
    }

    /// The batch that added `us`, if we were not on it from the start.
    pub fn batch_of(&self, us: &str) -> Option<&Batch> {
        let adds_us = |batch: &&Batch| batch.to.iter().any(|to| address::same(to, us));
        self.add_to.iter().find(adds_us).filter(|_| !self.is_addressed_to(us))
    }

    /// Who put it in our inbox.
    pub fn sender(&self, us: &str) -> &str {
        self.batch_of(us).map_or(&self.from, |batch| &batch.add_to_from)
    }

    /// When it reached us, in milliseconds.
    pub fn arrival(&self, us: &str) -> u64 {
        (self.batch_of(us).and_then(|batch| batch.time).or(self.time).unwrap_or(0.0) * 1000.0) as u64
    }

    pub fn body_size(&self) -> u64 {
        self.edited.as_ref().map_or(self.size, |edited| edited.size)
    }

    /// Whether `short_text` is all of the body.
    pub fn is_whole(&self) -> bool {
        self.short_text.as_ref().map_or(0, String::len) as u64 == self.body_size()
    }

    pub fn deliveries(&self) -> impl Iterator<Item = &Delivery> {
        self.to_delivery.iter().chain(self.add_to.iter().flat_map(|batch| &batch.to_delivery))
    }
}

/// The server writes `null` for an empty array.
fn or_empty<'de, D: Deserializer<'de>, T: Deserialize<'de> + Default>(input: D) -> Result<T, D::Error> {
    Ok(Option::deserialize(input)?.unwrap_or_default())
}
