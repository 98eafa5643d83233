//! The ways to give a channel its credential. None puts it in an argument list.

use std::path::PathBuf;

use serde_json::{Value, json};

use super::session::{Session, full_path};
use crate::cli::output::remark;
use crate::cli::prompt;
use crate::config::parse_json5;
use crate::exit::{self, Exit};
use crate::redact::redact;
use crate::setup::migration::adopt;

#[derive(clap::Args, Default, PartialEq)]
#[group(id = "credential", multiple = false)]
#[command(next_help_heading = "The key or token")]
pub struct Args {
    /// Read it from standard input, and keep it in the config
    #[arg(long, alias = "token-stdin")]
    key_stdin: bool,
    /// The daemon reads it from this variable
    #[arg(long, alias = "token-env", value_name = "NAME")]
    key_env: Option<String>,
    /// The daemon reads it from this file
    #[arg(long, alias = "token-file", value_name = "FILE")]
    key_file: Option<PathBuf>,
    /// An OpenClaw SecretRef, such as {source:"store",provider:"default",id:"FMSG_KEY"}
    #[arg(long, alias = "token-ref", value_name = "JSON")]
    key_ref: Option<String>,
}

/// Where a credential goes: `channels.<channel>.<key>`.
#[derive(Clone, Copy)]
pub struct Slot {
    pub channel: &'static str,
    pub key: &'static str,
    /// What people call it.
    pub name: &'static str,
}

impl Args {
    pub fn is_given(&self) -> bool {
        *self != Self::default()
    }

    /// Takes the credential from the flags. Else it asks, if the one there is unusable or is to be `reviewed`.
    pub fn settle(&self, session: &mut Session, slot: Slot, reviewed: bool) -> Result<(), Exit> {
        if self.is_given() {
            return self.apply(session, slot);
        }
        if session.is_interactive() {
            return if slot.is_kept(session, reviewed)? { Ok(()) } else { Self::ask(session, slot) };
        }
        let why = match slot.is_filled(session) {
            Ok(true) => return Ok(()),
            Ok(false) => format!("the {} is needed", slot.name),
            Err(why) => why.message,
        };
        Err(Exit::new(
            exit::USAGE,
            format!("{why}; give it with --key-stdin, --key-env, --key-file or --key-ref"),
        ))
    }

    pub fn ask(session: &mut Session, slot: Slot) -> Result<(), Exit> {
        let ways = [
            "Paste it now; it is kept in the config, which only you can read",
            "In an environment variable of the daemon's",
            "In a file",
            "Behind an OpenClaw SecretRef",
        ];
        let text = |question| prompt::text(question).map(Some);
        let way = match prompt::choose(&format!("Where is the {}?", slot.name), &ways)? {
            0 => Self { key_stdin: true, ..Self::default() },
            1 => Self { key_env: text("The variable's name")?, ..Self::default() },
            2 => Self { key_file: text("The file's path")?.map(PathBuf::from), ..Self::default() },
            _ => Self { key_ref: text("The reference, as {source, provider, id}")?, ..Self::default() },
        };
        way.apply(session, slot)
    }

    fn apply(&self, session: &mut Session, slot: Slot) -> Result<(), Exit> {
        let value = if let Some(name) = &self.key_env {
            json!({"source": "env", "provider": "default", "id": name.trim().trim_start_matches('$')})
        } else if let Some(file) = &self.key_file {
            let alias = format!("{}-file", slot.channel);
            // No shell has expanded a typed ~, and the config takes one.
            let path =
                if file.starts_with("~") { file.to_string_lossy().into_owned() } else { full_path(file)? };
            let provider = json!({"source": "file", "path": path, "mode": "singleValue"});
            session.draft.config.set(&["secrets", "providers", &alias], provider);
            json!({"source": "file", "provider": alias, "id": "value"})
        } else if let Some(reference) = &self.key_ref {
            let mut reference = parse_json5(reference)
                .map_err(|why| Exit::new(exit::USAGE, format!("the reference {why}")))?;
            if reference["provider"].is_null() {
                reference["provider"] = json!("default");
            }
            reference
        } else {
            Value::from(prompt::secret(&format!("The {}", slot.name))?.expose())
        };
        adopt(&mut session.draft, session.openclaw.as_ref(), &slot.path(), value)
    }
}

impl Slot {
    pub fn path(self) -> [&'static str; 3] {
        ["channels", self.channel, self.key]
    }

    /// Whether there is a usable one, and the person at the terminal leaves it be.
    pub fn is_kept(self, session: &Session, reviewed: bool) -> Result<bool, Exit> {
        let is_filled =
            self.is_filled(session).inspect_err(|why| remark(redact(&why.message))).unwrap_or(false);
        Ok(is_filled && (!reviewed || prompt::confirm(&format!("Keep the {}?", self.name), true)?))
    }

    fn is_filled(self, session: &Session) -> Result<bool, Exit> {
        Ok(session.draft.read(&["channels", self.channel], |block| block.secret(self.key))?.is_some())
    }
}
