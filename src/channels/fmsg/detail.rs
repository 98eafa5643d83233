//! What is stored of a message beside its text.

use serde::{Deserialize, Serialize};
use serde_json::value::to_raw_value;

use super::audience::Audience;
use super::places::Branch;
use super::wire::{Attachment, Id};
use crate::engine::{Body, Mail, StoredFile};
use crate::failure::Failure;

#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Detail {
    /// Our address when it came.
    pub account: String,
    pub id: Id,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub pid: Option<Id>,
    pub branch: Branch,
    pub time: u64,
    /// Where a reply goes if the host cannot be asked.
    pub audience: Audience,
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub topic: String,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub important: bool,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub to_fetch: Option<ToFetch>,
    /// Oldest first.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub ancestry: Vec<Ancestor>,
    /// What could not be downloaded.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub missing: Vec<Missing>,
}

#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct ToFetch {
    /// Its type and size, unless the stored text is all of it.
    pub body: Option<(String, u64)>,
    pub attachments: Vec<Attachment>,
    /// The session has not seen what it replies to.
    pub ancestry: bool,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Ancestor {
    pub id: String,
    pub from: String,
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub topic: String,
    pub text: String,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Missing {
    pub file: String,
    pub why: String,
}

impl Detail {
    pub fn of(mail: &Mail) -> Result<Self, Failure> {
        let body = mail.body.as_ref().ok_or_else(|| Failure::refused("its body is no longer stored"))?;
        serde_json::from_str(body.detail.get())
            .map_err(|error| Failure::refused(format!("its details are unreadable: {error}")))
    }

    pub fn into_body(self, text: String, files: Vec<StoredFile>) -> Body {
        Body { text, files, detail: to_raw_value(&self).expect("it has text keys") }
    }
}
