//! `remove`: set-up's undoing, through the same session.

use std::path::PathBuf;

use super::setup::{Handover, Manner, Session};
use crate::channels::{ama2, fmsg};
use crate::config::Home;
use crate::exit::{self, Exit};
use crate::setup::migration;

/// Undo a channel's set-up, here and in OpenClaw; the ledger is kept
#[derive(clap::Args)]
#[command(after_help = "Example:\n  clawpost remove ama2 --dry-run\n  clawpost remove fmsg --restore-plugin")]
pub struct Args {
    #[arg(value_parser = ["fmsg", "ama2", "hooks", "approvals"])]
    channel: String,
    /// Go back to the Node plugin that set-up disabled, and tell it which mail is answered
    #[arg(long)]
    restore_plugin: bool,
    /// Where the AGENTS.md with the AMA2 block is, if set-up was told
    #[arg(long, value_name = "DIR")]
    workspace: Option<PathBuf>,
    #[command(flatten)]
    manner: Manner,
}

impl Args {
    pub fn run(self, home: &Home) -> Result<(), Exit> {
        let (mut session, name) = (Session::open(home, self.manner)?, self.channel.as_str());
        session.find_openclaw()?;
        match name {
            "approvals" => session.draft.config.remove(&[name]),
            _ => session.draft.config.remove(&["channels", name]),
        }
        if name == "fmsg" {
            session.draft.ignore(fmsg::VARIABLES.map(|(_, variable)| variable));
        }
        let rival =
            session.openclaw.as_ref().and_then(|openclaw| Some((openclaw, openclaw.rivals(name).next()?)));
        match (rival, self.restore_plugin) {
            (None, true) => return Err(Exit::new(exit::USAGE, format!("OpenClaw has no other plugin for {name}"))),
            (Some((openclaw, rival)), true) if name == "fmsg" && !rival.enabled => {
                session.handover = Some(Handover::Export(migration::fmsg_state_file(openclaw)));
            }
            (Some((_, rival)), false) if !rival.enabled => session.notes.push(format!(
                "The Node plugin {} stays disabled. To go back to it, use `clawpost remove {name} --restore-plugin`.",
                rival.id
            )),
            _ if name == "hooks" => session.notes.push("OpenClaw's hooks stay on, since others may use them.".into()),
            _ => {}
        }
        session.wishes.removed =
            Some(self.channel.clone()).filter(|name| !["hooks", "approvals"].contains(&&**name));
        session.wishes.swap_plugin = self.restore_plugin;
        session.wishes.workspace = self.workspace;
        let forgets_refreshed_credential = name == "ama2" && !session.manner.dry_run;
        session.finish()?;
        if forgets_refreshed_credential {
            let _ = std::fs::remove_file(home.dir().join(ama2::CREDENTIAL_FILE));
        }
        Ok(())
    }
}
