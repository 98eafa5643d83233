//! Stored files: attachments, durable before a record refers to them. A name is random, and ends with the
//! checksum of the content.

use std::collections::HashSet;
use std::fs::{self, DirBuilder, File, OpenOptions};
use std::io::{self, BufRead, BufReader, Write};
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use crc32fast::Hasher;

#[derive(Clone)]
pub struct Files {
    dir: Arc<Path>,
}

impl Files {
    pub fn new(dir: &Path) -> Self {
        Self { dir: dir.into() }
    }

    /// Creates the folder, and removes the files that no record names: a kill left them.
    pub fn tidy(&self, named: &HashSet<String>) -> io::Result<()> {
        DirBuilder::new().recursive(true).mode(0o700).create(&self.dir)?;
        File::open(self.dir.parent().unwrap_or(&self.dir))?.sync_all()?;
        for entry in fs::read_dir(&self.dir)? {
            let name = entry?.file_name().to_string_lossy().into_owned();
            if !named.contains(&name) {
                self.remove(&name);
            }
        }
        Ok(())
    }

    pub fn stage(&self) -> io::Result<Staged> {
        let name = random_name()?;
        let file = OpenOptions::new().write(true).create_new(true).mode(0o600).open(self.dir.join(&name))?;
        Ok(Staged { files: self.clone(), name: Some(name), file, size: 0, checksum: Hasher::new() })
    }

    pub fn open(&self, name: &str) -> io::Result<File> {
        File::open(self.path(name)?)
    }

    /// Reads the file through. The error names it, and says whether it is missing or damaged.
    pub fn verify(&self, name: &str) -> Result<(), String> {
        let checksum = || {
            let (mut input, mut checksum) =
                (BufReader::with_capacity(64 << 10, self.open(name)?), Hasher::new());
            while let block @ [_, ..] = input.fill_buf()? {
                checksum.update(block);
                let read = block.len();
                input.consume(read);
            }
            io::Result::Ok(checksum)
        };
        match checksum() {
            Ok(checksum) if with_checksum(name, checksum.clone()) == name => Ok(()),
            Ok(_) => Err(format!("its stored copy, files/{name}, is damaged")),
            Err(error) => Err(format!("its stored copy, files/{name}, cannot be read: {error}")),
        }
    }

    pub fn remove(&self, name: &str) {
        let _ = self.path(name).and_then(fs::remove_file);
    }

    /// The room that is left on the disk.
    pub fn free_bytes(&self) -> io::Result<u64> {
        let disk = rustix::fs::statvfs(&*self.dir)?;
        Ok(disk.f_bavail.saturating_mul(disk.f_frsize))
    }

    fn path(&self, name: &str) -> io::Result<PathBuf> {
        let ours = name.len() == 32 && name.bytes().all(|byte| byte.is_ascii_hexdigit());
        ours.then(|| self.dir.join(name)).ok_or(io::ErrorKind::NotFound.into())
    }
}

/// A file being written. It is removed unless it is kept.
pub struct Staged {
    files: Files,
    name: Option<String>,
    file: File,
    size: u64,
    checksum: Hasher,
}

impl Staged {
    pub fn size(&self) -> u64 {
        self.size
    }

    /// Makes the file durable, and gives its name.
    pub fn keep(mut self) -> io::Result<String> {
        let name = self.seal()?;
        self.release();
        Ok(name)
    }

    /// As [`keep`](Self::keep), but the file is still removed unless it is [released](Self::release).
    pub fn seal(&mut self) -> io::Result<String> {
        let staged = self.name.clone().unwrap_or_default();
        let name = with_checksum(&staged, self.checksum.clone());
        fs::rename(self.files.path(&staged)?, self.files.path(&name)?)?;
        self.name = Some(name.clone());
        self.file.sync_data()?;
        File::open(&self.files.dir)?.sync_all()?;
        Ok(name)
    }

    /// Leaves a sealed file to the record that names it.
    pub fn release(mut self) {
        self.name = None;
    }
}

impl Write for Staged {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let written = self.file.write(bytes)?;
        self.size += written as u64;
        self.checksum.update(&bytes[..written]);
        Ok(written)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl Drop for Staged {
    fn drop(&mut self) {
        if let Some(name) = &self.name {
            self.files.remove(name);
        }
    }
}

fn with_checksum(name: &str, checksum: Hasher) -> String {
    format!("{name:.24}{:08x}", checksum.finalize())
}

fn random_name() -> io::Result<String> {
    let mut bytes = [0; 16];
    getrandom::fill(&mut bytes).map_err(|error| io::Error::other(error.to_string()))?;
    Ok(format!("{:032x}", u128::from_be_bytes(bytes)))
}
