//! Mail, as it is stored.

use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use super::{Ending, EntryId, is_false};

/// A message from a network.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Mail {
    pub channel: String,
    /// The network's id for it, as people see it.
    pub reference: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub key: Option<Key>,
    /// Mail in one conversation is handled in order, in one session of the agent.
    pub conversation: String,
    pub sender: Sender,
    /// What the channel's turn budgets count it under. Without it only the guest limit applies.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub thread: Option<Thread>,
    /// The channel has more to download before a turn can start.
    #[serde(default, skip_serializing_if = "is_false")]
    pub incomplete: bool,
    /// A long task: it has the longer deadline, and takes none of the turn slots.
    #[serde(default, skip_serializing_if = "is_false")]
    pub detached: bool,
    /// The network delivers failed mail again, and that is a new attempt.
    #[serde(default, skip_serializing_if = "is_false")]
    pub redelivered: bool,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub retry_of: Option<EntryId>,
    /// Set when it ends on arrival, with no turn.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub ending: Option<Ending>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub body: Option<Body>,
}

/// What makes two arrivals the same mail: an id within a named set.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Key {
    pub set: String,
    pub id: u64,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Sender {
    pub id: String,
    /// Another name that the network itself vouches for, which the owner list may use.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub alias: Option<String>,
    /// Who wrote the text, when the sender only passed it on.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub author: Option<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Thread {
    pub branch: String,
    pub root: String,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Body {
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub text: String,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub files: Vec<StoredFile>,
    /// Whatever else the channel keeps.
    pub detail: Box<RawValue>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct StoredFile {
    /// Its name in the home's `files` folder.
    pub file: String,
    /// What its sender called it. Untrusted.
    pub name: String,
    #[serde(rename = "type")]
    pub media_type: String,
    pub size: u64,
}
