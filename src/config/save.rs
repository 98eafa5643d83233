//! Replacing a small private file in one step.

use std::fs::{self, File};
use std::io::{self, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;

/// After a crash the file holds either its old bytes or all the new ones. Only the user can read it.
///
/// A symbolic link stays, and its target is replaced. One writer at a time may write a given path.
pub fn write_private(path: &Path, bytes: &[u8]) -> io::Result<()> {
    let path = fs::canonicalize(path).or_else(|_| std::path::absolute(path))?;
    // The name is fixed, so that what a killed writer leaves is cleared by the next.
    let temporary = path.with_added_extension("clawpost-new");
    let _ = fs::remove_file(&temporary);
    let mut file = File::options().write(true).create_new(true).mode(0o600).open(&temporary)?;
    file.write_all(bytes)
        .and_then(|()| file.sync_all())
        .and_then(|()| fs::rename(&temporary, &path))
        .inspect_err(|_| drop(fs::remove_file(&temporary)))?;
    path.parent().map_or(Ok(()), |dir| File::open(dir)?.sync_all())
}
