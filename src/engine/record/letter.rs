//! A letter, as it is stored.

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{EntryId, StoredFile};

/// A message to a network.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Letter {
    pub channel: String,
    /// The destination, as people see it.
    pub to: String,
    /// Letters in one lane leave in order.
    pub lane: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub answers: Option<Answers>,
    /// The approval that it puts to the owner.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub asks: Option<EntryId>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub key: Option<SendKey>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub retry_of: Option<EntryId>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub parts: Vec<Part>,
    /// Whatever the channel needs to send it.
    #[serde(default, skip_serializing_if = "Value::is_null")]
    pub route: Value,
    /// What the channel expects to save before the first part leaves. It is recorded as the letter is
    /// handed out, which spares the channel a commit of its own.
    #[serde(skip)]
    pub opening: Option<Value>,
}

/// Makes a letter a turn's reply.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Answers {
    pub entry: EntryId,
    pub index: u32,
}

/// A caller's key, hashed alone and with the content, so that a repeat can be told from a clash.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct SendKey {
    pub name: u64,
    pub content: u64,
}

/// As much of a letter as the network takes in one message.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Part {
    pub text: String,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub files: Vec<StoredFile>,
}
