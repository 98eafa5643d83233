//! Making a letter, which needs no network.

use serde::{Deserialize, Serialize};
use serde_json::json;

use crate::channels::fmsg::audience::Audience;
use crate::channels::fmsg::detail::Detail;
use crate::channels::fmsg::filename::distinct_filenames;
use crate::channels::fmsg::places::Branch;
use crate::channels::fmsg::wire::Id;
use crate::channels::fmsg::{Fmsg, NAME, address};
use crate::engine::{Letter, Mail, Part};
use crate::failure::Failure;
use crate::office::{Address, Message};
use crate::redact::redact;
use crate::text::Unit;

const USUAL_TOPIC: &str = "OpenClaw";
const LONGEST_TOPIC: usize = 255;

#[derive(Default)]
pub struct Proactive {
    pub new_thread: bool,
    pub topic: Option<String>,
    /// Someone waits to hear the message's id.
    pub report: bool,
    pub request: Option<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Route {
    /// Whose session it belongs to.
    pub peer: String,
    /// As far as is known when the letter is made.
    pub audience: Audience,
    pub thread: Wish,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub no_reply: bool,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub report: bool,
    /// The approval that a reply to it answers.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub request: Option<String>,
}

impl Route {
    /// A letter with parts of at most `most` bytes.
    pub fn letter(self, lane: String, message: Message, most: usize) -> Letter {
        let to = self.audience.everyone().map(String::as_str).collect::<Vec<_>>().join(", ");
        let parts = message.into_parts(most, Unit::Bytes);
        Letter { channel: NAME.into(), to, lane, parts, route: json!(self), ..Letter::default() }
    }
}

/// Where its first part is to go.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", rename_all_fields = "camelCase")]
pub enum Wish {
    Reply {
        account: String,
        parent: Id,
        branch: Branch,
    },
    /// Under this message or at the end of this branch, if the recipient is on it. Otherwise in the
    /// latest thread with the recipient alone, or else a new one.
    Continue {
        parent: Option<Id>,
        branch: Option<Branch>,
        topic: String,
    },
    Root {
        topic: String,
    },
}

impl Fmsg {
    pub(in crate::channels::fmsg) fn reply_to(
        &self,
        mail: &Mail,
        message: Message,
        no_reply: bool,
    ) -> Result<Letter, Failure> {
        let Detail { account, id, branch, audience, .. } = Detail::of(mail)?;
        let thread = Wish::Reply { account, parent: id, branch };
        let route =
            Route { peer: mail.sender.id.clone(), audience, thread, no_reply, report: false, request: None };
        Ok(self.letter(mail.conversation.clone(), route, message))
    }

    pub(in crate::channels::fmsg) fn letter_to(
        &self,
        to: &Address,
        message: Message,
        how: Proactive,
    ) -> Result<Letter, Failure> {
        let named = to.to.clone().filter(|to| !to.trim().is_empty()).or_else(|| self.settings().home.clone());
        let named = named.ok_or_else(|| {
            Failure::invalid("no recipient is given, and channels.fmsg.homeChannel is not set")
        })?;
        let recipient = address::target(&named)?;
        let topic = how
            .topic
            .map(|topic| redact(topic.trim()).replace(char::is_control, " "))
            .filter(|topic| !topic.is_empty());
        let topic = topic
            .map_or(USUAL_TOPIC.into(), |topic| topic[..topic.floor_char_boundary(LONGEST_TOPIC)].to_owned());
        let (parent, branch) = (
            to.reply_to_id.as_ref().and_then(|id| id.parse().ok()),
            to.thread_id.as_deref().and_then(Branch::parse),
        );
        let thread =
            if how.new_thread { Wish::Root { topic } } else { Wish::Continue { parent, branch, topic } };
        let (peer, audience) = (address::identity(&recipient), Audience::only(&recipient));
        Ok(self.letter(
            peer.clone(),
            Route { peer, audience, thread, no_reply: false, report: how.report, request: how.request },
            message,
        ))
    }

    pub(super) fn letter(&self, lane: String, route: Route, message: Message) -> Letter {
        let most = self.settings().message_max;
        let us = self.known_account();
        let at_home = route
            .audience
            .everyone()
            .all(|to| us.as_ref().is_some_and(|us| address::same_host(to, &us.address)));
        let mut letter = route.letter(lane, message, most);
        let parts = &mut letter.parts;
        if let Some(last) = parts.last_mut() {
            let names = distinct_filenames(last.files.iter().map(|file| &*file.name));
            last.files.iter_mut().zip(names).for_each(|(file, name)| file.name = name);
            // Another host bounces a message that is too large, and would take the text with the files.
            let size = last.files.iter().map(|file| file.size).sum::<u64>() + last.text.len() as u64;
            if !at_home && size > most as u64 {
                let alone: Vec<_> = last
                    .files
                    .drain(..)
                    .map(|file| Part { text: String::new(), files: vec![file] })
                    .collect();
                parts.retain(|part| !part.text.is_empty());
                parts.extend(alone);
            }
        }
        letter
    }
}
