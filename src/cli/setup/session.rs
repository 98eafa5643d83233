//! One run of `setup` or `remove`: gather, check, show, and only then change anything.

use std::path::{Path, PathBuf};

use serde_json::Value;

use crate::agent::plugin;
use crate::api::control::{Client, Request};
use crate::channels::fmsg::import;
use crate::cli::entries::replay;
use crate::cli::ledger::while_stopped;
use crate::cli::output::{remark, say};
use crate::cli::prompt;
use crate::cli::stop::while_held;
use crate::config::{Home, write_private};
use crate::daemon::{Settings, hold_file};
use crate::exit::{self, Exit};
use crate::failure::Class;
use crate::net::{Dialler, Url};
use crate::redact::redact;
use crate::setup::{Draft, OpenClaw, Rewiring, Wiring, Wishes, differences, migration, plugin_dir};
use crate::text::one_line;

#[derive(clap::Args)]
#[command(next_help_heading = "How")]
pub struct Manner {
    /// Show what would change, and change nothing
    #[arg(long, global = true)]
    pub dry_run: bool,
    /// Ask nothing, even in a terminal
    #[arg(long, short, global = true)]
    yes: bool,
    /// OpenClaw's command, if it is not on the PATH; it is remembered
    #[arg(long, global = true, value_name = "PATH")]
    openclaw: Option<PathBuf>,
    /// Leave OpenClaw alone, as when another program is the agent
    #[arg(long, global = true, conflicts_with = "openclaw")]
    no_openclaw: bool,
}

/// The Node fmsg plugin's state file, on its way in or out.
pub enum Handover {
    Import(PathBuf),
    Export(PathBuf),
}

pub struct Session {
    pub draft: Draft,
    pub manner: Manner,
    /// Whether servers are asked before anything is saved.
    pub checks: bool,
    pub openclaw: Option<OpenClaw>,
    /// OpenClaw was looked for in vain.
    is_missing: bool,
    pub wishes: Wishes,
    pub handover: Option<Handover>,
    /// Shown with the changes.
    pub notes: Vec<String>,
}

impl Session {
    pub fn open(home: &Home, manner: Manner) -> Result<Self, Exit> {
        let mut draft = Draft::open(home)?;
        if let Some(command) = &manner.openclaw {
            draft.config.set(&["openclawCommand"], full_path(command)?);
        }
        let (wishes, notes) = Default::default();
        Ok(Self {
            draft,
            manner,
            checks: true,
            openclaw: None,
            is_missing: false,
            wishes,
            handover: None,
            notes,
        })
    }

    /// With `link.group`, an `openclaw` run by this user would not be the gateway's.
    pub fn find_openclaw(&mut self) -> Result<(), Exit> {
        if self.manner.no_openclaw || self.draft.config.get(&["link", "group"]).is_some() {
            return Ok(());
        }
        if self.is_interactive() {
            remark("Looking for OpenClaw…");
        }
        self.openclaw = OpenClaw::find(self.draft.openclaw_command()?.as_deref())?;
        self.is_missing = self.openclaw.is_none();
        if self.is_missing {
            migration::refuse_unseen_plugin(&self.draft)?;
        }
        Ok(())
    }

    pub fn is_interactive(&self) -> bool {
        !self.manner.yes && prompt::has_terminal()
    }

    /// Whether another plugin serves the channel now.
    pub fn has_rival(&self, channel: &str) -> bool {
        self.openclaw.iter().flat_map(|openclaw| openclaw.rivals(channel)).any(|rival| rival.enabled)
    }

    /// Two readers of one inbox would both answer.
    pub fn refuse_beside_running_rival(&self, channel: &str) -> Result<(), Exit> {
        let matters = self.checks && !self.manner.dry_run && self.has_rival(channel);
        match self.openclaw.as_ref().filter(|openclaw| matters && openclaw.is_running()) {
            Some(_) => Err(Exit::new(
                exit::TRY_AGAIN,
                format!(
                    "the gateway is running, with its own plugin for {channel}; run `openclaw gateway stop` first"
                ),
            )),
            None => Ok(()),
        }
    }

    /// Sets `path` to what a flag gave. Else it asks, if the value is missing or is to be `reviewed`.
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

    pub fn is_owner(&self, owner: &str) -> bool {
        self.wishes.owners.iter().any(|other| other.eq_ignore_ascii_case(owner))
            || self.openclaw.as_ref().is_some_and(|openclaw| openclaw.has_owner(owner))
    }

    /// Shows the changes to both sides, and makes them.
    pub fn finish(mut self) -> Result<(), Exit> {
        let settings = self.draft.settings()?;
        let wiring = Wiring::new(&self.draft, &settings, std::mem::take(&mut self.wishes));
        let home = &self.draft.home;
        let rewiring = self.openclaw.as_ref().map(|it| Rewiring::plan(&wiring, it, home)).transpose()?;
        if !self.agree(rewiring.iter().flat_map(Rewiring::describe).collect(), &settings)? {
            return Ok(());
        }
        if self.is_interactive() && rewiring.is_some() {
            remark("Working…");
        }
        let rewire = || rewiring.as_ref().map_or(Ok(false), Rewiring::apply);
        // Neither side may start on the mail before it knows what the other has answered.
        let must_restart = match &self.handover {
            Some(Handover::Import(file)) => while_held(home, || {
                let must_restart = rewire()?;
                let state = migration::read_fmsg_state(file)?;
                while_stopped(home, |office| Ok(state.import(office)?))?;
                self.draft.save().map(|()| must_restart)
            })?,
            Some(Handover::Export(file)) => while_held(home, || {
                if crate::office::has_ledger(home)? {
                    migration::hand_back_fmsg(file, import::handled(&replay(home, |_, _| ())?))?;
                }
                self.draft.save().and_then(|()| rewire())
            })?,
            None => self.draft.save().and_then(|()| rewire())?,
        };
        let daemon = self.reload(&settings)?;
        say("Done.");
        let gateway = match &self.openclaw {
            Some(openclaw) => gateway_steps(openclaw, wiring.needed, must_restart),
            None => self.leave_to_gateway_user(&wiring)?,
        };
        gateway.into_iter().chain(daemon).for_each(|step| say(format_args!("Next: {step}")));
        match self.is_missing {
            true => Err(Exit::new(
                exit::FAILED,
                "`openclaw` is not on the PATH, so OpenClaw's side is still to do",
            )),
            false => Ok(()),
        }
    }

    /// Shows the changes: the config's, then `others`. False if they are not to be made.
    pub fn agree(&self, others: Vec<(PathBuf, Vec<String>)>, settings: &Settings) -> Result<bool, Exit> {
        let (draft, home) = (&self.draft, &self.draft.home);
        let mut changes = vec![(home.config(), differences(draft.original.value(), draft.config.value()))];
        changes.extend(others);
        changes.extend(self.handover.as_ref().map(|handover| match handover {
            Handover::Import(file) => (home.ledger(), vec![format!("import {}", file.display())]),
            Handover::Export(file) => (file.clone(), vec!["add the mail that clawpost has handled".into()]),
        }));
        changes.retain(|(_, lines)| !lines.is_empty());
        for (file, lines) in &changes {
            say(format_args!("\n{}", file.display()));
            lines.iter().for_each(|line| say(format_args!("  {line}")));
        }
        say(if changes.is_empty() { "Nothing to change." } else { "" });
        let mut notes = self.notes.clone();
        notes.extend(draft.overriding_variables().into_iter().map(|name| {
            format!("{name} is set here, and overrides the config for a daemon started from this shell.")
        }));
        notes.extend(settings.variables_used.iter().filter(|_| !settings.channels.is_empty()).map(|name| {
            format!(
                "The daemon needs {name} in its own environment; cron and systemd do not have this shell's."
            )
        }));
        notes.iter().for_each(|note| say(format_args!("Note: {}", one_line(note, 2000))));
        if self.manner.dry_run {
            say("This was a dry run: nothing has changed.");
            return Ok(false);
        }
        match changes.is_empty() || !self.is_interactive() || prompt::confirm("Make these changes?", true)? {
            true => Ok(true),
            false => Err(Exit::new(exit::FAILED, "stopped, without making them")),
        }
    }

    /// Gives what is left to do about the daemon.
    pub fn reload(&self, settings: &Settings) -> Result<Option<String>, Exit> {
        let home = &self.draft.home;
        let step = match Client::connect(home)? {
            Some(_) if settings.channels.is_empty() => {
                Client::require(home)?.ask::<Value>(&Request::Reload)?;
                "no channel is left, so take clawpost out of cron or systemd, and run `clawpost stop`"
            }
            Some(mut daemon) => {
                let reloaded: Result<Vec<String>, String> = daemon.ask(&Request::Reload)?;
                let refused = "make the running daemon take the config, which is saved";
                let warnings = reloaded.map_err(Exit::cannot(exit::CONFIG, refused))?;
                warnings.iter().for_each(|warning| remark(format_args!("warning: {warning}")));
                say("The running daemon has the new config.");
                return Ok(None);
            }
            None if settings.channels.is_empty() => return Ok(None),
            None if hold_file(home).exists() => {
                "end the hold with `clawpost stop --release`, and start `clawpost run`"
            }
            None => {
                "start `clawpost run`, unless cron or systemd does; `clawpost check` then tries every part"
            }
        };
        Ok(Some(step.into()))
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

    fn leave_to_gateway_user(&self, wiring: &Wiring) -> Result<Vec<String>, Exit> {
        let file = self.draft.home.dir().join("wiring.json");
        let written = serde_json::to_vec_pretty(wiring).map_err(std::io::Error::from);
        let written = written.and_then(|bytes| write_private(&file, &bytes));
        written.map_err(Exit::cannot(exit::DISK, format_args!("write {}", file.display())))?;
        // One that is there may be loaded, and must change together with OpenClaw's config.
        let dir = plugin_dir(&self.draft.home);
        let is_shared = self.draft.config.get(&["link", "group"]).is_some();
        if wiring.needed && !is_shared && !dir.exists() {
            let written = plugin::write(&dir, &wiring.link, &wiring.channels);
            written.map_err(Exit::cannot(exit::DISK, format_args!("write {}", dir.display())))?;
        }
        let file = file.display();
        Ok(vec![match is_shared {
            true => format!("as the gateway's user, run `sudo cat {file} | clawpost setup plugin --from -`"),
            false => format!(
                "for OpenClaw to be the agent, install it (`npm install -g openclaw`) or add `--openclaw PATH`, \
                 and run `clawpost setup plugin --from {file}`"
            ),
        }])
    }
}

/// A setting that a flag or an answer gives as text.
pub struct Field<'a> {
    pub path: &'a [&'a str],
    pub flag: &'static str,
    pub question: &'static str,
    pub required: bool,
    pub parse: fn(&str) -> Result<String, String>,
}

pub fn url(text: &str) -> Result<String, String> {
    Url::parse(text.trim()).map(|_| text.trim().to_owned())
}

pub fn full_path(path: &Path) -> Result<String, Exit> {
    let full = std::path::absolute(path)
        .map_err(Exit::cannot(exit::USAGE, format_args!("use {}", path.display())))?;
    Ok(full.to_string_lossy().into_owned())
}

pub fn gateway_steps(openclaw: &OpenClaw, plugin_is_needed: bool, must_restart: bool) -> Vec<String> {
    let ban = openclaw.ban().filter(|_| plugin_is_needed);
    let restart = must_restart.then_some("the gateway must be restarted: `openclaw gateway restart`");
    ban.into_iter().chain(restart).map(String::from).collect()
}
