//! Builds a new file beside the ledger, to replace it: for compaction, repair and the first start.

use std::sync::Arc;

use serde::Serialize;

use super::disk::{Disk, DiskFile};
use super::line::{Appender, HEADER};
use super::reader::Mark;
use super::scan::Lines;
use super::{Error, FILE, Line, Millis, Reader, Seq, failed};

const TEMPORARY: &str = "ledger.jsonl.new";
const WRITE_EVERY: usize = 256 << 10;
/// Unsynced data here would lengthen the writer's own syncs, on file systems with one journal.
const SYNC_EVERY: u64 = 512 << 10;

type Installed = (Arc<dyn DiskFile>, Appender, Vec<Mark>);

/// What compaction does with a record.
pub enum Keep {
    Whole,
    As(Vec<u8>),
    Nothing,
}

pub struct Rewrite {
    temporary: Temporary,
    file: Arc<dyn DiskFile>,
    appender: Appender,
    marks: Vec<Mark>,
    synced: u64,
    /// How much of the old file has been read.
    copied: u64,
}

impl Rewrite {
    pub fn begin(disk: Arc<dyn Disk>, now: Millis) -> Result<Self, Error> {
        let file = disk.create(TEMPORARY).map_err(failed("create"))?;
        let appender = Appender::default();
        let mut rewrite =
            Self { temporary: Temporary(disk), file, appender, marks: Vec::new(), synced: 0, copied: 0 };
        rewrite.push(0, now, HEADER)?;
        Ok(rewrite)
    }

    /// Copies what `sift` keeps of the records up to and including `last`.
    pub fn copy_through(
        &mut self,
        old: &Reader,
        last: Seq,
        mut sift: impl FnMut(&Line) -> Result<Keep, String>,
    ) -> Result<(), Error> {
        let (file, committed) = old.committed();
        let mut lines = Lines::new(&*file, self.copied..committed);
        let unreadable = |why: String| failed("compact")(std::io::Error::other(why));
        while let Some(bytes) = lines.next()? {
            let damaged =
                || unreadable(format!("it is damaged at byte {}; run `clawpost ledger verify`", self.copied));
            let line = Line::parse(bytes).ok_or_else(damaged)?;
            if line.seq > last {
                break;
            }
            self.copied += bytes.len() as u64;
            if line.is_own() {
                continue;
            }
            match sift(&line).map_err(unreadable)? {
                Keep::Whole => self.push(line.seq, line.at, line.record)?,
                Keep::As(record) => self.push(line.seq, line.at, &record)?,
                Keep::Nothing => {}
            }
        }
        Ok(())
    }

    pub fn append(&mut self, seq: Seq, at: Millis, record: &impl Serialize) -> Result<(), Error> {
        let record = serde_json::to_vec(record).map_err(|error| failed("encode")(error.into()))?;
        self.push(seq, at, &record)
    }

    /// Copies and syncs what was committed meanwhile, to leave the writer little to do.
    pub fn catch_up(&mut self, old: &Reader) -> Result<(), Error> {
        self.copy_rest(old)?;
        self.flush(true)?;
        self.copy_rest(old)
    }

    pub(super) fn copy_rest(&mut self, old: &Reader) -> Result<(), Error> {
        self.copy_through(old, Seq::MAX, |_| Ok(Keep::Whole))
    }

    pub(super) fn push(&mut self, seq: Seq, at: Millis, record: &[u8]) -> Result<(), Error> {
        self.appender.push_bytes(seq, at, record).map_err(failed("encode"))?;
        if self.appender.pending().len() >= WRITE_EVERY {
            self.flush(self.appender.offset() - self.synced >= SYNC_EVERY)?;
        }
        Ok(())
    }

    pub(super) fn seal(&mut self, now: Millis) -> Result<(), Error> {
        self.appender.seal(now).map_err(failed("encode"))?;
        self.flush(true)
    }

    pub(super) fn rename(self) -> Result<Installed, Error> {
        let disk = &self.temporary.0;
        disk.rename(TEMPORARY, FILE).map_err(failed("replace"))?;
        disk.sync_dir().map_err(failed("sync"))?;
        Ok((self.file, self.appender, self.marks))
    }

    pub(super) fn install(mut self, now: Millis) -> Result<Installed, Error> {
        self.seal(now)?;
        self.rename()
    }

    fn flush(&mut self, sync: bool) -> Result<(), Error> {
        self.file.write_at(self.appender.pending(), self.appender.offset()).map_err(failed("rewrite"))?;
        self.marks.extend(self.appender.written());
        if sync {
            self.file.sync().map_err(failed("sync"))?;
            self.synced = self.appender.offset();
        }
        Ok(())
    }
}

/// Removes the file of a rewrite that a kill cut short.
pub(super) fn remove_leftover(disk: &dyn Disk) {
    let _ = disk.remove(TEMPORARY);
}

struct Temporary(Arc<dyn Disk>);

impl Drop for Temporary {
    fn drop(&mut self) {
        remove_leftover(&*self.0);
    }
}
