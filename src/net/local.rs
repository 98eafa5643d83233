//! Unix sockets that carry lines of JSON: the link and the control socket.

use std::fs::{self, Permissions};
use std::io::{self, BufRead, Read, Write};
use std::os::unix::fs::{FileTypeExt, PermissionsExt};
use std::os::unix::net::{UnixListener, UnixStream};
use std::path::Path;

use serde::Serialize;

pub const MAX_LINE: usize = 8 << 20;

/// Listens for this user, and for `group` if given. A socket that a killed run left is replaced.
pub fn listen(path: &Path, group: Option<u32>) -> io::Result<UnixListener> {
    if fs::symlink_metadata(path).is_ok_and(|found| found.file_type().is_socket())
        && UnixStream::connect(path).is_err()
    {
        fs::remove_file(path)?;
    }
    let listener = UnixListener::bind(path)?;
    std::os::unix::fs::chown(path, None, group)?;
    fs::set_permissions(path, Permissions::from_mode(if group.is_some() { 0o660 } else { 0o600 }))?;
    Ok(listener)
}

/// Fills `line` with the next one that is not blank. False at the end; a line that the end cuts short is dropped.
pub fn read_line(input: &mut impl BufRead, line: &mut Vec<u8>) -> io::Result<bool> {
    loop {
        line.clear();
        line.shrink_to(512 << 10);
        input.take(MAX_LINE as u64).read_until(b'\n', line)?;
        match line.last() {
            Some(b'\n') if line.trim_ascii().is_empty() => {}
            Some(b'\n') => return Ok(true),
            _ if line.len() < MAX_LINE => return Ok(false),
            _ => {
                return Err(io::Error::other(format!("a line is longer than the limit of {MAX_LINE} bytes")));
            }
        }
    }
}

pub fn write_line(out: &mut impl Write, frame: &impl Serialize) -> io::Result<()> {
    let mut line = serde_json::to_string(frame)?;
    // JSON allows these in a text, but Node's `readline` and Python's `splitlines` end a line at them.
    for separator in ['\u{85}', '\u{2028}', '\u{2029}'] {
        if line.contains(separator) {
            line = line.replace(separator, &format!("\\u{:04x}", u32::from(separator)));
        }
    }
    line.push('\n');
    out.write_all(line.as_bytes())
}
