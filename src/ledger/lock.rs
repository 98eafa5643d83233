//! One writer per home, under a lock that the kernel releases when the process dies.

use std::fs::{File, OpenOptions, TryLockError};
use std::io;
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;

/// Never replaced or removed, unlike the ledger itself.
const NAME: &str = "ledger.lock";

pub struct Lock {
    _held: File,
}

impl Lock {
    /// `None` if another process holds it.
    pub fn take(dir: &Path) -> io::Result<Option<Self>> {
        let file = OpenOptions::new().append(true).create(true).mode(0o600).open(dir.join(NAME))?;
        match file.try_lock() {
            Ok(()) => Ok(Some(Self { _held: file })),
            Err(TryLockError::WouldBlock) => Ok(None),
            Err(TryLockError::Error(error)) => Err(error),
        }
    }
}
