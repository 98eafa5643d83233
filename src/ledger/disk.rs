//! The few file operations that the ledger needs, so that tests can supply a disk that misbehaves.

use std::fs::{self, File, OpenOptions};
use std::io::{self, Read};
use std::os::unix::fs::{FileExt, OpenOptionsExt};
use std::path::PathBuf;
use std::sync::Arc;

use rustix::fs::{Advice, FallocateFlags, fadvise, fallocate};

const ALLOCATE_AHEAD: u64 = 256 << 10;

/// One directory.
pub trait Disk: Send + Sync {
    fn open(&self, name: &str) -> io::Result<Arc<dyn DiskFile>>;
    /// An empty private file, in place of any by that name.
    fn create(&self, name: &str) -> io::Result<Arc<dyn DiskFile>>;
    fn rename(&self, from: &str, to: &str) -> io::Result<()>;
    fn remove(&self, name: &str) -> io::Result<()>;
    fn sync_dir(&self) -> io::Result<()>;
    /// The file's name as a person would look for it.
    fn describe(&self, name: &str) -> String;
}

pub trait DiskFile: Send + Sync {
    fn size(&self) -> io::Result<u64>;
    fn read_at(&self, buffer: &mut [u8], offset: u64) -> io::Result<usize>;
    /// Writes all of `bytes`; after an error, any part of them may be there.
    fn write_at(&self, bytes: &[u8], offset: u64) -> io::Result<()>;
    fn truncate(&self, size: u64) -> io::Result<()>;
    fn sync(&self) -> io::Result<()>;
    /// Makes later reads come from the disk, except for what is still to be written to it.
    fn drop_cache(&self);
}

pub struct OsDisk {
    dir: PathBuf,
    writable: bool,
}

impl OsDisk {
    pub fn new(dir: impl Into<PathBuf>) -> Self {
        Self { dir: dir.into(), writable: true }
    }

    pub fn read_only(dir: impl Into<PathBuf>) -> Self {
        Self { dir: dir.into(), writable: false }
    }
}

impl Disk for OsDisk {
    fn open(&self, name: &str) -> io::Result<Arc<dyn DiskFile>> {
        Ok(Arc::new(OpenOptions::new().read(true).write(self.writable).open(self.dir.join(name))?))
    }

    fn create(&self, name: &str) -> io::Result<Arc<dyn DiskFile>> {
        let mut options = OpenOptions::new();
        options.read(true).write(self.writable).create(true).truncate(true).mode(0o600);
        Ok(Arc::new(options.open(self.dir.join(name))?))
    }

    fn rename(&self, from: &str, to: &str) -> io::Result<()> {
        fs::rename(self.dir.join(from), self.dir.join(to))
    }

    fn remove(&self, name: &str) -> io::Result<()> {
        fs::remove_file(self.dir.join(name))
    }

    fn sync_dir(&self) -> io::Result<()> {
        File::open(&self.dir)?.sync_all()
    }

    fn describe(&self, name: &str) -> String {
        self.dir.join(name).display().to_string()
    }
}

impl DiskFile for File {
    fn size(&self) -> io::Result<u64> {
        Ok(self.metadata()?.len())
    }

    fn read_at(&self, buffer: &mut [u8], offset: u64) -> io::Result<usize> {
        FileExt::read_at(self, buffer, offset)
    }

    fn write_at(&self, bytes: &[u8], offset: u64) -> io::Result<()> {
        // A sync that has no blocks to allocate is about a sixth quicker. The file's size is not changed.
        let (start, end) =
            (offset.div_ceil(ALLOCATE_AHEAD), (offset + bytes.len() as u64).div_ceil(ALLOCATE_AHEAD));
        if end > start {
            let _ = fallocate(self, FallocateFlags::KEEP_SIZE, offset, end * ALLOCATE_AHEAD - offset);
        }
        self.write_all_at(bytes, offset)
    }

    fn truncate(&self, size: u64) -> io::Result<()> {
        self.set_len(size)
    }

    fn sync(&self) -> io::Result<()> {
        self.sync_data()
    }

    fn drop_cache(&self) {
        let _ = fadvise(self, 0, None, Advice::DontNeed);
    }
}

/// After a failed fsync the cache goes on showing data that the disk lacks, and the next start would
/// build on it.
pub(super) fn sync_or_forget(file: &dyn DiskFile) -> io::Result<()> {
    file.sync().inspect_err(|_| file.drop_cache())
}

/// A range of a file, as a stream.
pub(super) struct Span<'a> {
    pub file: &'a dyn DiskFile,
    pub range: std::ops::Range<u64>,
}

impl Read for Span<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let wanted = self.range.end.saturating_sub(self.range.start).min(buffer.len() as u64) as usize;
        let read = self.file.read_at(&mut buffer[..wanted], self.range.start)?;
        self.range.start += read as u64;
        Ok(read)
    }
}
