//! Showing the changes, making them, and saying what is left to do.

use std::path::PathBuf;

use super::session::{Handover, Session};
use crate::agent::plugin;
use crate::api::control::Client;
use crate::channels::fmsg::import;
use crate::cli::entries::{Entries, blank_engine};
use crate::cli::offline::while_stopped;
use crate::cli::output::{remark, say};
use crate::cli::prompt;
use crate::cli::stop::while_held;
use crate::config::write_private;
use crate::daemon::Settings;
use crate::exit::{self, Exit};
use crate::setup::{OpenClaw, Rewiring, Wiring, differences, migration, plugin_dir};
use crate::text::one_line;

impl Session {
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
                    let mut engine = blank_engine(home);
                    Entries::scan(home, |line| engine.replay(line))?;
                    migration::hand_back_fmsg(file, import::handled(&engine))?;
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
            Some(daemon) if settings.channels.is_empty() => {
                let _ = daemon.reload()?;
                "no channel is left, so take clawpost out of cron or systemd, and run `clawpost stop`"
            }
            Some(daemon) => {
                let refused = "make the running daemon take the config, which is saved";
                let warnings = daemon.reload()?.map_err(Exit::cannot(exit::CONFIG, refused))?;
                warnings.iter().for_each(|warning| remark(format_args!("warning: {warning}")));
                say("The running daemon has the new config.");
                return Ok(None);
            }
            None if settings.channels.is_empty() => return Ok(None),
            None if home.hold_file().exists() => {
                "end the hold with `clawpost stop --release`, and start `clawpost run`"
            }
            None => {
                "start `clawpost run`, unless cron or systemd does; `clawpost check` then tries every part"
            }
        };
        Ok(Some(step.into()))
    }

    fn leave_to_gateway_user(&self, wiring: &Wiring) -> Result<Vec<String>, Exit> {
        let file = self.draft.home.dir().join("wiring.json");
        let written = serde_json::to_vec_pretty(wiring).map_err(std::io::Error::from);
        let written = written.and_then(|bytes| write_private(&file, &bytes));
        written.map_err(Exit::cannot_write(&file))?;
        // One that is there may be loaded, and must change together with OpenClaw's config.
        let dir = plugin_dir(&self.draft.home);
        let is_shared = self.draft.config.get(&["link", "group"]).is_some();
        if wiring.needed && !is_shared && !dir.exists() {
            let written = plugin::write(&dir, &wiring.link, &wiring.channels);
            written.map_err(Exit::cannot_write(&dir))?;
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

pub fn gateway_steps(openclaw: &OpenClaw, plugin_is_needed: bool, must_restart: bool) -> Vec<String> {
    let ban = openclaw.ban().filter(|_| plugin_is_needed);
    let restart = must_restart.then_some("the gateway must be restarted: `openclaw gateway restart`");
    ban.into_iter().chain(restart).map(String::from).collect()
}
