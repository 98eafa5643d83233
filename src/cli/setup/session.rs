//! What one run of `setup` or `remove` knows. `gather` fills it in, and `finish` acts on it.

use std::path::{Path, PathBuf};

use crate::cli::output::remark;
use crate::cli::prompt;
use crate::config::Home;
use crate::exit::{self, Exit};
use crate::setup::{Draft, OpenClaw, Wishes, migration};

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
    pub is_missing: bool,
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

    pub fn is_owner(&self, owner: &str) -> bool {
        self.wishes.owners.iter().any(|other| other.eq_ignore_ascii_case(owner))
            || self.openclaw.as_ref().is_some_and(|openclaw| openclaw.has_owner(owner))
    }
}

pub fn full_path(path: &Path) -> Result<String, Exit> {
    let full = std::path::absolute(path)
        .map_err(Exit::cannot(exit::USAGE, format_args!("use {}", path.display())))?;
    Ok(full.to_string_lossy().into_owned())
}
