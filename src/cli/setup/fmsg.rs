//! `setup fmsg`: the host, the key, who may write, and the Node plugin's state.

use std::path::PathBuf;

use serde_json::{Value, json};

use super::credential::{self, Slot};
use super::gather::{Field, url};
use super::session::{Handover, Session};
use crate::channels::fmsg::{Access, Config, VARIABLES, address};
use crate::cli::output::say;
use crate::config::Env;
use crate::exit::Exit;
use crate::setup::migration;

/// Connect to an fmsg host, or take over from the Node fmsg plugin
#[derive(clap::Args, Default, PartialEq)]
#[group(id = "fmsg")]
#[command(
    after_help = "Example:\n  clawpost setup fmsg --url https://fmsg.example.com --home-channel @me@example.com --key-stdin < key.txt"
)]
pub struct Args {
    /// The host's Web API
    #[arg(long, alias = "api-url")]
    url: Option<String>,
    /// Your own address: it may write, and notices go there
    #[arg(long, value_name = "ADDR")]
    home_channel: Option<String>,
    /// Let this address write too; can be repeated
    #[arg(long, value_name = "ADDR", value_parser = address::parse)]
    allow: Vec<String>,
    /// Give this address owner rights in OpenClaw, and let it write; can be repeated
    #[arg(long, value_name = "ADDR", value_parser = address::parse)]
    owner: Vec<String>,
    /// Import this state file of the Node plugin's [default: OpenClaw's, when taking over]
    #[arg(long, value_name = "FILE")]
    state: Option<PathBuf>,
    /// Take over neither the Node plugin's settings nor its state
    #[arg(long, conflicts_with = "state")]
    fresh: bool,
    /// Accepted as for ama2, although this plugin is replaced without it
    #[arg(long, hide = true)]
    replace_plugin: bool,
    #[command(flatten)]
    key: credential::Args,
}

const NAME: &str = "fmsg";
const KEY: Slot = Slot { channel: NAME, key: "apiKey", name: "API key" };
const ALLOWED: [&str; 3] = ["channels", NAME, "allowedUsers"];
const URL: Field = Field {
    path: &["channels", NAME, "apiUrl"],
    flag: "--url",
    question: "URL of the fmsg Web API",
    required: true,
    parse: url,
};
const HOME: Field = Field {
    path: &["channels", NAME, "homeChannel"],
    flag: "--home-channel",
    question: "Your own fmsg address, such as @me@example.com",
    required: false,
    parse: address::parse,
};

impl Args {
    pub fn run(self, mut session: Session) -> Result<(), Exit> {
        let is_new = session.draft.config.get(&["channels", NAME]).is_none();
        session.draft.ignore(VARIABLES.map(|(_, variable)| variable));
        session.wishes.swap_plugin = true;
        session.refuse_beside_running_rival(NAME)?;
        let carried = is_new && !self.fresh && carry_over(&mut session)?;
        if is_new {
            keep_variables(&mut session);
        }
        let old_url = session.draft.config.get(URL.path).cloned();
        // A list that only names the home address moves with it.
        let only_home = |session: &Session| session.draft.config.get(HOME.path).map(|home| json!([home]));
        let follows_home = match session.draft.config.get(&ALLOWED) {
            Some(allowed) => Some(allowed) == only_home(&session).as_ref(),
            None => is_new && !carried,
        };
        let reviewed = self == Self::default() && !carried;
        session.gather(NAME, |session, again| {
            let flags = if again { &Self::default() } else { &self };
            session.settle(&URL, flags.url.as_deref(), reviewed || again)?;
            let lacks_home = is_new && session.draft.config.get(HOME.path).is_none();
            session.settle(&HOME, flags.home_channel.as_deref(), !again && (reviewed || lacks_home))?;
            flags.key.settle(session, KEY, reviewed || again)
        })?;
        if let Some(allowed) = only_home(&session).filter(|_| follows_home) {
            session.draft.config.set(&ALLOWED, allowed);
        }
        self.admit(&mut session, is_new || reviewed)?;

        // Ids mean nothing on another host.
        let same_host = old_url.is_none_or(|old| Some(&old) == session.draft.config.get(URL.path));
        let takes_over = !self.fresh && same_host && (carried || session.has_rival(NAME));
        let usual = session.openclaw.as_ref().map(migration::fmsg_state_file);
        if let Some(file) = self.state.or(usual.filter(|file| takes_over && file.exists())) {
            let found = migration::read_fmsg_state(&file)?.summary();
            say(format_args!(
                "The Node plugin's state has {} message(s) in threads, {} handled and {} unfinished.",
                found.messages, found.handled, found.pending
            ));
            session.handover = Some(Handover::Import(file));
        }
        session.finish()
    }

    /// Who may write, and which of them are owners.
    fn admit(&self, session: &mut Session, offers_ownership: bool) -> Result<(), Exit> {
        let before = session.draft.channel(NAME, Config::read)?;
        let new: Vec<_> =
            self.allow.iter().chain(&self.owner).filter(|it| !before.access.allows(it)).collect();
        if !new.is_empty() {
            let allowed = address::distinct(before.access.allowlist().iter().chain(new), "");
            session.draft.config.set(&ALLOWED, allowed);
        }
        let owner = |address: &String| format!("{NAME}:{}", address::identity(address));
        session.wishes.owners.extend(self.owner.iter().map(owner));
        if let Some(home) = before.home.as_ref().filter(|_| offers_ownership && self.owner.is_empty()) {
            session.offer_ownership(owner(home), home)?;
        }
        let guests = match session.draft.channel(NAME, Config::read)?.access {
            Access::Everyone => "everyone who is not an owner".into(),
            Access::Only(allowed) if allowed.is_empty() => {
                session.notes.push("Nobody may write yet; give --home-channel or --allow.".into());
                return Ok(());
            }
            Access::Only(mut allowed) => {
                allowed.retain(|address| !session.is_owner(&owner(address)));
                allowed.join(", ")
            }
        };
        if !guests.is_empty() {
            let loss = if session.has_rival(NAME) { "lose the tools that they had" } else { "get no tools" };
            let fix = "`clawpost setup fmsg --owner ADDR` makes an owner";
            session.notes.push(format!("Guests can chat, and {loss}: {guests}. {fix}."));
        }
        Ok(())
    }
}

fn carry_over(session: &mut Session) -> Result<bool, Exit> {
    let Some(openclaw) = &session.openclaw else { return Ok(false) };
    migration::carry_over(&mut session.draft, openclaw, NAME, &VARIABLES)
}

/// What this shell's variables say goes into the file, so that a daemon under cron has it too.
fn keep_variables(session: &mut Session) {
    let env = Env::of_process();
    for (key, variable) in VARIABLES {
        let Some(text) = env.get(variable) else { continue };
        let value = if key == KEY.key { json!(format!("${{{variable}}}")) } else { Value::from(text) };
        session.draft.config.set(&["channels", NAME, key], value);
    }
}
