//! What the agent is told of a message.

use serde_json::{Map, json};

use crate::channels::fmsg::detail::Detail;
use crate::engine::Mail;
use crate::failure::Failure;
use crate::office::Brief;
use crate::text::untrusted;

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
