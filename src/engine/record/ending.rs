//! The ways in which an entry can end.

use std::fmt;

use serde::{Deserialize, Serialize};

use super::EntryId;
use crate::redact::redact;
use crate::text::one_line;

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
pub fn tidy_reason(reason: &str) -> String {
    one_line(&redact(reason), 1000)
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
