//! What the ledger holds. These shapes are the stored format: see `docs/ledger.md` before changing one.

mod approval;
mod ending;
mod letter;
mod mail;

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::Value;
use serde_json::value::RawValue;

pub use approval::{Choice, Decision, Question};
pub use ending::{Ending, Outcome, tidy_reason};
pub use letter::{Answers, Letter, Part, SendKey};
pub use mail::{Body, Key, Mail, Sender, StoredFile, Thread};

use super::tables::{IdBlock, SavedMeter};
use crate::ledger::{Line, Seq};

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
    /// The operator took an entry that had gone wrong off the list.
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

fn is_false(flag: &bool) -> bool {
    !flag
}
