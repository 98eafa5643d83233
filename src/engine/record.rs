//! What the ledger holds. These shapes are the stored format: see `docs/ledger.md` before changing one.

use std::collections::BTreeMap;
use std::fmt;

use serde::{Deserialize, Serialize};
use serde_json::Value;
use serde_json::value::RawValue;

use super::tables::{IdBlock, SavedMeter};
use crate::ledger::{Line, Millis, Seq};

/// An entry is named by the number of its first record.
pub type EntryId = Seq;

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", rename_all_fields = "camelCase", deny_unknown_fields)]
pub enum Record {
    /// Opens an inbound entry.
    Received(Box<Mail>),
    /// The rest of the mail was downloaded. This body replaces the first.
    Fetched {
        entry: EntryId,
        body: Body,
    },
    /// `last` marks the last turn that a budget allows.
    Started {
        entry: EntryId,
        turn: String,
        boot: String,
        guest: bool,
        last: bool,
    },
    ToolRan {
        entry: EntryId,
    },
    /// The turn came to nothing, and will be tried again.
    Interrupted {
        entry: EntryId,
        reason: String,
    },
    /// The turn is over. The entry ends this way once its replies have left.
    Finished {
        entry: EntryId,
        ending: Ending,
    },

    /// Opens an outbound entry.
    Queued(Box<Letter>),
    /// What the channel needs to send the next part only once, such as a draft id.
    Progressed {
        entry: EntryId,
        state: Value,
    },
    /// The network took the next part, under this id. `flaw` says what of it the network refused.
    Sent {
        entry: EntryId,
        receipt: String,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        flaw: Option<String>,
    },

    /// Work with the network failed, and will be tried again.
    Delayed {
        entry: EntryId,
        reason: String,
    },
    Ended {
        entry: EntryId,
        ending: Ending,
    },
    /// The network has been told that the inbound entry ended.
    Settled {
        entry: EntryId,
    },
    /// A letter that was sent turned out not to have arrived.
    Bounced {
        entry: EntryId,
        reason: String,
    },
    /// The operator retried an entry that had gone wrong, or took it off the list.
    Dismissed {
        entry: EntryId,
    },

    /// Opens an approval. The letter that asks it follows.
    Asked(Box<Question>),
    Decided {
        entry: EntryId,
        decision: Decision,
    },
    /// The decision was handed out, and is spent. `by` is a hash of the collector's ticket.
    Collected {
        entry: EntryId,
        by: u64,
    },

    Owners(Vec<String>),
    /// A channel's own memory. A null value removes the note.
    Noted {
        table: String,
        notes: Vec<(String, Option<Box<RawValue>>)>,
    },
    Marked {
        set: String,
        ids: Vec<u64>,
    },
    Unmarked {
        set: String,
        ids: Vec<u64>,
    },
    /// Records numbered below `before` may be missing.
    Repaired {
        before: Seq,
    },

    /// Compaction's restatement of the tables begins: the records after it fill them afresh.
    Checkpoint {
        repairs: u64,
        totals: Totals,
    },
    IdBlocks {
        set: String,
        blocks: Vec<IdBlock>,
    },
    Meters(Vec<SavedMeter>),
}

/// How many entries ended each way, by channel.
pub type Totals = BTreeMap<String, BTreeMap<Outcome, u64>>;

impl Record {
    /// An error means that this version does not know the record.
    pub fn parse(line: &Line) -> Result<Self, String> {
        serde_json::from_slice(line.record).map_err(|error| error.to_string())
    }

    /// The entry that this record, numbered `seq`, is about.
    pub fn entry(&self, seq: Seq) -> Option<EntryId> {
        match self {
            Self::Received(_) | Self::Queued(_) | Self::Asked(_) => Some(seq),
            Self::Fetched { entry, .. }
            | Self::Started { entry, .. }
            | Self::ToolRan { entry }
            | Self::Interrupted { entry, .. }
            | Self::Finished { entry, .. }
            | Self::Progressed { entry, .. }
            | Self::Sent { entry, .. }
            | Self::Delayed { entry, .. }
            | Self::Ended { entry, .. }
            | Self::Settled { entry }
            | Self::Bounced { entry, .. }
            | Self::Decided { entry, .. }
            | Self::Collected { entry, .. }
            | Self::Dismissed { entry } => Some(*entry),
            Self::Owners(_)
            | Self::Noted { .. }
            | Self::Marked { .. }
            | Self::Unmarked { .. }
            | Self::Repaired { .. }
            | Self::Checkpoint { .. }
            | Self::IdBlocks { .. }
            | Self::Meters(_) => None,
        }
    }

    /// The stored files that it refers to.
    pub fn files(&self) -> Vec<&StoredFile> {
        match self {
            Self::Received(mail) => mail.body.iter().flat_map(|body| &body.files).collect(),
            Self::Fetched { body, .. } => body.files.iter().collect(),
            Self::Queued(letter) => letter.parts.iter().flat_map(|part| &part.files).collect(),
            _ => Vec::new(),
        }
    }

    /// The record without anything that people wrote, if that leaves a record.
    pub fn without_bodies(self) -> Option<Self> {
        match self {
            Self::Received(mail) => Some(Self::Received(Box::new(Mail { body: None, ..*mail }))),
            Self::Queued(letter) => {
                Some(Self::Queued(Box::new(Letter { parts: Vec::new(), route: Value::Null, ..*letter })))
            }
            Self::Asked(mut question) => {
                (question.title, question.body, question.options) = Default::default();
                Some(Self::Asked(question))
            }
            Self::Fetched { .. } | Self::Progressed { .. } => None,
            other => Some(other),
        }
    }
}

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

/// What the owner is asked to approve.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Question {
    /// Its name in links and commands. It is random, and no secret.
    pub id: String,
    pub channel: String,
    pub to: String,
    /// A hash of the caller's key together with the content.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub key: Option<u64>,
    /// Expiry is counted from the record. `expires_at` is what people are told.
    pub timeout: Millis,
    pub expires_at: Millis,
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub title: String,
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub body: String,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub options: Vec<Choice>,
    #[serde(default, skip_serializing_if = "is_false")]
    pub multiple: bool,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub agent: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub run: Option<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Choice {
    pub id: String,
    pub label: String,
    /// Shown on the page and in the terminal, and never sent.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub detail: String,
}

/// How an approval ended. Every outcome but `approved` is a no.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Decision {
    pub outcome: Outcome,
    /// Who answered, and where. Empty if nobody did.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub by: String,
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub reason: String,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub selected: Vec<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Ending {
    pub outcome: Outcome,
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub reason: String,
    /// The reply whose fate this is. That letter is the one to retry, not the turn.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub cause: Option<EntryId>,
}

impl Ending {
    pub fn new(outcome: Outcome, reason: impl AsRef<str>) -> Self {
        Self { outcome, reason: tidy_reason(reason.as_ref()), cause: None }
    }
}

/// Reasons often quote a peer, and are shown in logs and terminals.
pub(super) fn tidy_reason(reason: &str) -> String {
    crate::text::one_line(&crate::redact::redact(reason), 1000).to_string()
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Outcome {
    Answered,
    Silent,
    Sent,
    /// OpenClaw took the hook, and did not say that it reached the chat.
    Admitted,
    Delivered,
    Approved,
    /// The owner denied the request.
    Rejected,
    Denied,
    Dropped,
    Suppressed,
    Failed,
    Expired,
    Uncertain,
}

impl Outcome {
    /// Whether a letter that ended this way is with its peer.
    pub fn has_left(self) -> bool {
        matches!(self, Self::Sent | Self::Admitted | Self::Delivered)
    }

    /// Whether the operator may want to look at it.
    pub fn is_trouble(self) -> bool {
        matches!(self, Self::Suppressed | Self::Failed | Self::Expired | Self::Uncertain)
    }
}

impl fmt::Display for Outcome {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        self.serialize(out)
    }
}

fn is_false(flag: &bool) -> bool {
    !flag
}
