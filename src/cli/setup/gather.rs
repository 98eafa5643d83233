//! Filling in the draft from flags and questions, until the server takes the credential.

use serde_json::Value;

use super::session::Session;
use crate::cli::output::{remark, say};
use crate::cli::prompt;
use crate::exit::{self, Exit};
use crate::failure::Class;
use crate::net::{Dialler, Url};
use crate::redact::redact;
use crate::text::one_line;

/// A setting that a flag or an answer gives as text.
pub struct Field {
    pub path: &'static [&'static str],
    pub flag: &'static str,
    pub question: &'static str,
    pub required: bool,
    pub parse: fn(&str) -> Result<String, String>,
}

pub fn url(text: &str) -> Result<String, String> {
    Url::parse(text.trim()).map(|_| text.trim().to_owned())
}

impl Session {
    /// Sets the field to what a flag gave. Else it asks, if the value is missing or is to be `reviewed`.
    pub fn settle(&mut self, field: &Field, given: Option<&str>, reviewed: bool) -> Result<(), Exit> {
        let current = self.draft.config.get(field.path).and_then(Value::as_str);
        let text = match given {
            Some(text) => {
                (field.parse)(text).map_err(|why| Exit::new(exit::USAGE, format!("{} {why}", field.flag)))?
            }
            None if self.is_interactive() && (reviewed || current.is_none() && field.required) => {
                let parse = |text: &str| match text {
                    _ if Some(text) == current || (text.is_empty() && !field.required) => Ok(text.to_owned()),
                    "" => Err("is needed".into()),
                    _ => (field.parse)(text),
                };
                prompt::ask(field.question, current, parse)?
            }
            None if current.is_none() && field.required => {
                return Err(Exit::new(exit::USAGE, format!("{} is needed: {}", field.flag, field.question)));
            }
            None => return Ok(()),
        };
        if !text.is_empty() {
            self.draft.config.set(field.path, text);
        }
        Ok(())
    }

    /// Runs `gather` until the server takes the channel's credential. It is told when it must ask afresh.
    pub fn gather(
        &mut self,
        channel: &str,
        mut gather: impl FnMut(&mut Self, bool) -> Result<(), Exit>,
    ) -> Result<(), Exit> {
        self.wishes.added = Some(channel.to_owned());
        if self.draft.config.get(&["channels", channel, "enabled"]).is_some_and(|enabled| enabled != true) {
            self.draft.config.set(&["channels", channel, "enabled"], true);
        }
        gather(self, false)?;
        while let Err(refusal) = self.verify(channel) {
            if !self.is_interactive() {
                return Err(Exit::new(refusal.code, format!("{}; nothing was saved", refusal.message)));
            }
            remark(redact(&refusal.message));
            if !prompt::confirm("Enter it again?", true)? {
                return Err(Exit::new(refusal.code, "nothing was saved"));
            }
            gather(self, true)?;
        }
        Ok(())
    }

    /// Says what a guest cannot do, and asks whether `owner` is to be more than that.
    pub fn offer_ownership(&mut self, owner: String, who: &str) -> Result<(), Exit> {
        if !self.is_interactive() || self.is_owner(&owner) {
            return Ok(());
        }
        remark(
            "\nWhoever may write is a guest: the agent answers and reacts, but for a guest it runs no other\n\
             tool or slash command, sends no file, and writes to nobody else. An owner can have it do\n\
             all that it can do, shell commands on this machine included.",
        );
        if prompt::confirm(&format!("Give owner rights to {who}?"), false)? {
            self.wishes.owners.push(owner);
        }
        Ok(())
    }

    fn verify(&self, channel: &str) -> Result<(), Exit> {
        let draft = &self.draft;
        if draft.awaits_store(channel) {
            say("Not checked: only the gateway can read a store reference.");
        } else if self.checks && draft.config.value() != draft.original.value() {
            say(format_args!("Checked: {}", one_line(&self.probe(channel)?, 400)));
        }
        Ok(draft.settings().map(drop)?)
    }

    /// What the server says of the channel's credential.
    fn probe(&self, channel: &str) -> Result<String, Exit> {
        let settings = self.draft.settings()?;
        let Some(probed) = settings.channels.get(channel) else {
            return Err(Exit::new(exit::CONFIG, format!("the config leaves {channel} switched off")));
        };
        probed.probe(&Dialler::new(settings.net)).map_err(|failure| match failure.class {
            Class::TerminalAuth | Class::TerminalUser | Class::Validation => {
                Exit::new(exit::CONFIG, format!("the server refuses: {failure}"))
            }
            _ => Exit::new(
                exit::TRY_AGAIN,
                format!("cannot check the credential (--no-check skips this): {failure}"),
            ),
        })
    }
}
