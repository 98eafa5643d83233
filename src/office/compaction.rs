//! A compaction's three steps: copy beside the writer, swap between two commits, clear up.

use std::collections::HashSet;
use std::sync::Arc;

use super::{Committer, Office};
use crate::engine::Compaction;
use crate::ledger::{Disk, DiskFile, Error, Millis, Rewrite};

/// The new file, but for what is committed from now on.
pub struct Copied {
    rewrite: Rewrite,
    /// The stored files that only the old file names.
    unnamed: HashSet<String>,
}

/// What is left to remove. That can be slow, so the writer does not do it.
pub struct Swapped {
    old_file: Arc<dyn DiskFile>,
    unnamed: HashSet<String>,
}

impl Office {
    pub fn copy_ledger(&self, plan: Compaction, disk: Arc<dyn Disk>) -> Result<Copied, Error> {
        let now = self.time_of_day();
        let mut rewrite = Rewrite::begin(disk, now)?;
        let unnamed = plan.write(&self.reader, &mut rewrite, now)?;
        Ok(Copied { rewrite, unnamed })
    }

    pub fn end_compaction(&self, result: Result<Swapped, Error>) {
        let succeeded = result.is_ok();
        match result {
            Ok(Swapped { old_file, unnamed }) => {
                drop(old_file);
                unnamed.iter().for_each(|file| self.files.remove(file));
                log::debug!("the ledger is now {} bytes", self.ledger_size());
            }
            Err(error) => log::error!("compaction failed: {error}"),
        }
        self.post(move |engine| engine.compacted(succeeded));
    }
}

impl Committer {
    /// Nothing may be staged. The outer error is final, and the inner one only ends this compaction.
    pub fn swap(&mut self, copied: Copied, now: Millis) -> Result<Result<Swapped, Error>, Error> {
        let Copied { rewrite, unnamed } = copied;
        Ok(self.ledger.adopt(rewrite, now)?.map(|old_file| Swapped { old_file, unnamed }))
    }
}
