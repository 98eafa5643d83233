//! What is stored of a message beside its text, and the prompt that is made of both.

use serde::{Deserialize, Serialize};
use serde_json::value::to_raw_value;
use serde_json::{Map, json};

use crate::channels::fmsg::outbound::Audience;
use crate::channels::fmsg::places::Branch;
use crate::channels::fmsg::wire::{Attachment, Id};
use crate::engine::{Body, Mail, StoredFile};
use crate::failure::Failure;
use crate::office::Brief;
use crate::text::untrusted;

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

pub fn brief(mail: &Mail) -> Result<Brief, Failure> {
    let detail = Detail::of(mail)?;
    let (text, files) = mail.body.as_ref().map_or(("", &[][..]), |body| (&body.text, &body.files));
    let others: Vec<_> = detail.audience.everyone().collect();
    let mut context = Vec::new();
    if !detail.ancestry.is_empty() {
        context.push(untrusted(
            "fmsg ancestry, the nearest messages on the direct line to this one, oldest first",
            &detail.ancestry,
        ));
    }
    if let Some(author) = &mail.sender.author {
        context.push(untrusted(
            "fmsg message that you were added to",
            &json!({"writtenBy": author, "addedBy": mail.sender.id}),
        ));
    }
    if others.len() > 1 {
        context.push(untrusted("fmsg participants, who all get your reply", &others));
    }
    if !detail.topic.is_empty() {
        context.push(untrusted("fmsg topic", &detail.topic));
    }
    if !files.is_empty() {
        context.push(untrusted(
            "names of the attached files",
            &files.iter().map(|file| &file.name).collect::<Vec<_>>(),
        ));
    }
    if !detail.missing.is_empty() {
        context.push(untrusted("files that could not be fetched", &detail.missing));
    }
    let mut extra = Map::new();
    if detail.important {
        context.push("[the sender marked this message as important]".into());
        extra.insert("FmsgImportant".into(), json!(true));
    }
    if context.is_empty() && text.trim().is_empty() {
        context.push("[the message is empty]".into());
    }
    let prompt =
        if context.is_empty() { text.to_owned() } else { format!("{}\n\n{text}", context.join("\n")) };
    Ok(Brief {
        peer: mail.sender.id.clone(),
        thread_id: Some(detail.branch.name()),
        message_id: detail.id.to_string(),
        reply_to_id: detail.pid.map(|pid| pid.to_string()),
        time: detail.time,
        sender_name: None,
        text: text.to_owned(),
        prompt,
        extra,
    })
}
