//! What the agent can call: `fmsg_send`, and the `message` tool's `react` and `reactions`.

use std::time::Duration;

use serde::Deserialize;
use serde_json::{Value, json};

use super::detail::Detail;
use super::outbound::{Proactive, REPORTS};
use super::wire::{self, Id};
use super::{Fmsg, address};
use crate::engine::{Letter, Outcome, Standing};
use crate::failure::Failure;
use crate::office::{Address, Message, ToolCall, send_key};

/// After this the agent is told that the message is queued, which it stays.
const WAIT_FOR_SEND: Duration = Duration::from_secs(20);

pub fn description() -> Value {
    json!({
        "name": "fmsg_send",
        "label": "Send an fmsg message",
        "description": "Write to an fmsg address. The message joins your latest one-to-one thread with that address, or starts a thread if there is none.",
        "parameters": {
            "type": "object",
            "properties": {
                "to": {"type": "string", "description": "The address, such as @name@example.com"},
                "text": {"type": "string", "description": "The message"},
                "fmsg_new_thread": {"type": "boolean", "description": "Start a thread even if there is one to join"},
                "topic": {"type": "string", "description": "The topic, if this starts a thread"},
            },
            "required": ["to", "text"],
        },
    })
}

#[derive(Deserialize)]
struct Send {
    to: String,
    text: String,
    fmsg_new_thread: Option<bool>,
    topic: Option<String>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct React {
    message_id: Option<Value>,
    emoji: Option<String>,
    remove: Option<bool>,
}

impl Fmsg {
    pub(super) fn run_tool(&self, call: &ToolCall) -> Result<Value, Failure> {
        match call.tool.as_str() {
            "fmsg_send" if call.guest_turn().is_some() => {
                Err(Failure::refused("a guest's turn can only answer in its own conversation"))
            }
            "fmsg_send" => self.send_tool(&call.key, call.arguments()?),
            "react" | "reactions" if !self.settings().reactions => {
                Err(Failure::refused("reactions are turned off (channels.fmsg.actions.reactions)"))
            }
            "react" => {
                let args: React = call.arguments()?;
                self.react(
                    &self.subject(call, &args)?,
                    args.emoji.as_deref().unwrap_or_default().trim(),
                    args.remove == Some(true),
                )
            }
            "reactions" => {
                let subject = self.subject(call, &call.arguments()?)?;
                Ok(json!({"messageId": subject.id.to_string(), "reactions": subject.reactions}))
            }
            _ => Err(call.unknown()),
        }
    }

    fn send_tool(&self, key: &str, args: Send) -> Result<Value, Failure> {
        let (office, message) = (&self.context.office, Message::new(&args.text)?);
        if message.is_blank() {
            return Err(Failure::invalid("fmsg_send: text is empty"));
        }
        let how = Proactive {
            new_thread: args.fmsg_new_thread == Some(true),
            topic: args.topic,
            report: true,
            request: None,
        };
        let letter = self.letter_to(&Address { to: Some(args.to), ..Address::default() }, message, how)?;
        let (to, key) = (letter.to.clone(), Some(send_key("fmsg_send", key, &[])));
        let Some(entry) = office.call(move |engine| engine.post(Letter { key, ..letter }))??.entry() else {
            return Ok(json!({"to": to, "status": "already sent"}));
        };
        let ended = office.wait(WAIT_FOR_SEND, move |engine| match engine.standing(entry) {
            Some(Standing::Ended { outcome, .. }) => {
                Some((outcome, engine.notes().get::<Value>(REPORTS, &entry.to_string())))
            }
            _ => None,
        });
        match ended {
            Some((Outcome::Sent, report)) => Ok(report.unwrap_or(json!({"to": to, "status": "sent"}))),
            Some((outcome, _)) => Err(Failure::refused(format!(
                "the message ended {outcome}; `clawpost trace {entry}` says why"
            ))),
            None => Ok(
                json!({"to": to, "status": "queued: it leaves when the host answers, so do not send it again"}),
            ),
        }
    }

    fn react(&self, subject: &wire::Message, emoji: &str, remove: bool) -> Result<Value, Failure> {
        if subject.terminal {
            return Err(Failure::refused(format!(
                "message {} is terminal, and takes no reactions",
                subject.id
            )));
        }
        let us = &self.account()?.address;
        let mut groups = subject.reactions.iter().flatten();
        let ours = groups
            .find(|group| group.from.iter().any(|from| address::same(from, us)))
            .map_or("", |group| &group.emoji);
        let wanted = match remove {
            true if emoji.is_empty() || emoji == ours => "",
            true => ours,
            false => emoji,
        };
        if wanted != ours {
            self.api
                .react(subject.id, wanted)
                .map_err(|refusal| if refusal.no_route { unsupported() } else { refusal.failure })?;
        }
        Ok(
            json!({"messageId": subject.id.to_string(), "emoji": (!wanted.is_empty()).then_some(wanted), "changed": wanted != ours}),
        )
    }

    /// The message that a reaction call is about: the turn's own, unless it names another.
    fn subject(&self, call: &ToolCall, args: &React) -> Result<wire::Message, Failure> {
        let current = call
            .turn
            .as_ref()
            .filter(|turn| turn.mail.channel == super::NAME)
            .map(|turn| turn.mail.reference.clone());
        let named =
            args.message_id.as_ref().map(|id| id.as_str().map_or(id.to_string(), |id| id.trim().to_owned()));
        let id = named
            .or(current)
            .and_then(|id| id.parse::<Id>().ok())
            .filter(|id| (1..=i64::MAX as Id).contains(id));
        let id = id.ok_or_else(|| Failure::invalid("messageId must be the number of an fmsg message"))?;
        if let Some(turn) = call.guest_turn() {
            let (account, own) = (self.account()?, Detail::of(&turn.mail)?);
            let place = self.context.office.peek(move |engine| account.place(engine, id))?;
            if id != own.id
                && !place.is_some_and(|place| {
                    place.branch == own.branch && place.peer.as_ref() == Some(&turn.mail.sender.id)
                })
            {
                return Err(Failure::refused(
                    "a guest's turn can only reach messages of its own conversation",
                ));
            }
        }
        let subject = self.api.message(id)?;
        if subject.reactions.is_none() {
            return Err(unsupported());
        }
        Ok(subject)
    }
}

fn unsupported() -> Failure {
    Failure::refused("this fmsg server has no reactions; they need Web API 0.2.0 or newer")
}
