//! An append-only file of checksummed JSON lines. It does not know what a record means.
//! `docs/ledger.md` gives the format and the recovery rules.

mod disk;
mod files;
mod line;
mod lock;
mod reader;
mod repair;
mod rewrite;
mod scan;

use std::io;
use std::sync::Arc;

use serde::Serialize;

pub use disk::{Disk, DiskFile, OsDisk};
pub use files::{Files, Staged};
pub use line::{Line, MAX_LINE};
pub use lock::Lock;
pub use reader::Reader;
pub use repair::{Repaired, repair};
pub use rewrite::{Keep, Rewrite};
pub use scan::{Scanned, scan, scan_to_read};

use disk::sync_or_forget;
use line::Appender;

pub const FILE: &str = "ledger.jsonl";

/// A record's number. It rises through the file and survives compaction.
pub type Seq = u64;
/// Milliseconds since 1970.
pub type Millis = u64;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(
        "{file} is damaged at line {line}: {why}. It was left untouched; `clawpost ledger repair` mends it"
    )]
    Damaged { file: String, line: u64, why: String },
    #[error(
        "{file} is missing, although this home has been used. Put it back, or let `clawpost ledger repair` start a new one"
    )]
    Missing { file: String },
    #[error("{file} cannot be read by this version of clawpost, at line {line}: {why}. Use a newer version")]
    Unknown { file: String, line: u64, why: String },
    #[error("cannot {action} the ledger: {source}")]
    Disk { action: &'static str, source: io::Error },
    /// Nothing was written, and the same commit can be tried again.
    #[error("the disk is full: {0}")]
    Full(io::Error),
}

/// The one writer. Its owner must hold the [`Lock`].
pub struct Ledger {
    disk: Arc<dyn Disk>,
    file: Arc<dyn DiskFile>,
    appender: Appender,
    reader: Reader,
    /// After a final error, what the disk holds is unknown.
    broken: bool,
}

impl Ledger {
    /// Replays every record into `visit`, mends a torn tail, and creates the ledger if there is none.
    pub fn open(
        disk: Arc<dyn Disk>,
        now: Millis,
        visit: impl FnMut(&Line) -> Result<(), String>,
    ) -> Result<Self, Error> {
        let file = match disk.open(FILE) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => {
                log::info!("starting a new ledger at {}", disk.describe(FILE));
                Rewrite::begin(disk.clone(), now)?.install(now)?.0
            }
            opened => opened.map_err(failed("open"))?,
        };
        // What a killed run left in the cache must be on the disk before we act on it.
        sync_or_forget(&*file).map_err(failed("sync"))?;
        disk.sync_dir().map_err(failed("sync"))?;

        let mut scanned = scan::scan_file(&*disk, &*file, visit)?;
        if scanned.torn_bytes > 0 {
            repair::cut_torn_tail(&*disk, &*file, &scanned, now)?;
        }
        rewrite::remove_leftover(&*disk);
        let appender = Appender::after(&scanned);
        let reader = Reader::new(file.clone(), std::mem::take(&mut scanned.marks), scanned.bytes);
        Ok(Self { disk, file, appender, reader, broken: false })
    }

    pub fn reader(&self) -> Reader {
        self.reader.clone()
    }

    pub fn last_seq(&self) -> Seq {
        self.appender.last_seq()
    }

    /// Adds a record to the batch that the next [`commit`](Self::commit) writes.
    pub fn append(&mut self, seq: Seq, at: Millis, record: &impl Serialize) -> Result<(), Error> {
        self.appender.push(seq, at, |out| Ok(serde_json::to_writer(out, record)?)).map_err(failed("encode"))
    }

    /// Writes and syncs the batch. After any error but [`Error::Full`] every later commit fails too.
    pub fn commit(&mut self) -> Result<(), Error> {
        if self.broken {
            return Err(failed("write")(io::Error::other("an earlier write failed")));
        }
        if self.appender.pending().is_empty() {
            return Ok(());
        }
        self.write().inspect_err(|error| self.broken = !matches!(error, Error::Full(_)))?;
        let marks = self.appender.written();
        self.reader.extend(marks, self.appender.offset());
        Ok(())
    }

    /// Puts a batch after the last records, so that later damage to them cannot pass for a torn tail.
    pub fn close(mut self, now: Millis) -> Result<(), Error> {
        self.appender.seal(now).map_err(failed("encode"))?;
        self.commit()
    }

    /// Swaps in a compacted file, between commits. The outer error is final. After the inner one the
    /// ledger goes on as it was. Dropping the old file can be slow, so it is handed back.
    pub fn adopt(
        &mut self,
        mut rewrite: Rewrite,
        now: Millis,
    ) -> Result<Result<Arc<dyn DiskFile>, Error>, Error> {
        if let Err(error) = rewrite.copy_rest(&self.reader).and_then(|_| rewrite.seal(now)) {
            return Ok(Err(error));
        }
        let (file, appender, marks) = rewrite.rename().inspect_err(|_| self.broken = true)?;
        self.reader.replace(file.clone(), marks, appender.offset());
        self.appender = appender;
        Ok(Ok(std::mem::replace(&mut self.file, file)))
    }

    pub fn disk(&self) -> Arc<dyn Disk> {
        self.disk.clone()
    }

    fn write(&self) -> Result<(), Error> {
        if let Err(error) = self.file.write_at(self.appender.pending(), self.appender.offset()) {
            self.file.truncate(self.appender.offset()).map_err(failed("truncate"))?;
            return Err(match error.kind() {
                io::ErrorKind::StorageFull | io::ErrorKind::QuotaExceeded => Error::Full(error),
                _ => failed("write")(error),
            });
        }
        sync_or_forget(&*self.file).map_err(failed("sync"))
    }
}

fn failed(action: &'static str) -> impl Fn(io::Error) -> Error {
    move |source| Error::Disk { action, source }
}
