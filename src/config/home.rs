//! The directory that holds one daemon's config and state.

use std::fs::{DirBuilder, File};
use std::io;
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};

use super::ConfigError;

pub(super) const CONFIG_FILE: &str = "config.json";

#[derive(Clone, Debug, PartialEq)]
pub struct Home(PathBuf);

impl Home {
    /// `--home`, else `CLAWPOST_HOME`, else `~/.clawpost`.
    pub fn find(flag: Option<PathBuf>) -> Result<Self, ConfigError> {
        let variable = || std::env::var_os("CLAWPOST_HOME").filter(|dir| !dir.is_empty()).map(PathBuf::from);
        let dir = flag.or_else(variable).unwrap_or_else(|| "~/.clawpost".into());
        let fail = |why: String| ConfigError::new(dir.display(), format!("{why}; give --home a full path"));
        // No shell expands the ~ in a crontab variable or a systemd unit.
        let expanded = match dir.strip_prefix("~") {
            Ok(rest) => std::env::home_dir().ok_or_else(|| fail("HOME is not set".into()))?.join(rest),
            Err(_) => dir.clone(),
        };
        std::path::absolute(expanded).map(Self).map_err(|error| fail(error.to_string()))
    }

    /// Makes the directory, private to the user, unless it exists.
    pub fn create(&self) -> io::Result<()> {
        let new: Vec<_> = self.0.ancestors().take_while(|dir| !dir.exists()).collect();
        DirBuilder::new().recursive(true).mode(0o700).create(&self.0)?;
        // A power cut must not take the directory away from under a ledger that was synced.
        new.iter().filter_map(|dir| dir.parent()).try_for_each(|parent| File::open(parent)?.sync_all())
    }

    pub fn dir(&self) -> &Path {
        &self.0
    }

    pub fn config(&self) -> PathBuf {
        self.0.join(CONFIG_FILE)
    }

    pub fn ledger(&self) -> PathBuf {
        self.0.join("ledger.jsonl")
    }

    pub fn files(&self) -> PathBuf {
        self.0.join("files")
    }

    /// While this file exists, `run` does nothing.
    pub fn hold_file(&self) -> PathBuf {
        self.0.join("hold")
    }

    pub fn link_socket(&self) -> PathBuf {
        self.0.join("link.sock")
    }

    pub fn control_socket(&self) -> PathBuf {
        self.0.join("control.sock")
    }
}
