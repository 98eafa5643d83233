//! The `file` provider: a value in a file that others cannot read.

use std::fs::{File, Metadata};
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use std::path::Path;

use rustix::process::geteuid;
use serde_json::Value;

use super::{Found, MAX_BYTES};
use crate::config::file::read_text;
use crate::config::{Block, ConfigError};

pub(super) fn from_file(provider: &mut Block, id: &str) -> Result<Found, ConfigError> {
    let path = provider.path("path")?.ok_or_else(|| provider.missing("path"))?;
    let single = provider.choice("mode", &[("json", false), ("singleValue", true)])?.unwrap_or(false);
    let limit = provider.number("maxBytes", 1..=20 * MAX_BYTES)?.unwrap_or(MAX_BYTES);
    let value = |text: String| match (single, id) {
        (true, "value") => Ok(text),
        (true, _) => Err("holds a single value, so the reference's id must be \"value\"".into()),
        (false, _) if !id.starts_with('/') => {
            Err("is read as JSON, so the reference's id must start with /; or set mode: \"singleValue\""
                .into())
        }
        (false, _) => pick(text, Some(id)),
    };
    let text = read_private(&path, limit)
        .and_then(value)
        .map_err(|why| provider.invalid("path", format!("{} {why}", path.display())))?;
    let (source, pointer) = (format!("file {}", path.display()), (!single).then(|| id.to_owned()));
    Ok(Found { text: Some(text), source, file: Some(path), pointer })
}

pub(super) fn pick(text: String, pointer: Option<&str>) -> Result<String, String> {
    let Some(pointer) = pointer else { return Ok(text) };
    let json: Value = serde_json::from_str(&text).map_err(|error| format!("is not JSON: {error}"))?;
    let found = json.pointer(pointer).and_then(Value::as_str);
    found.map(String::from).ok_or_else(|| format!("has no text at {}", pointer.escape_debug()))
}

pub(super) fn read_private(path: &Path, limit: u64) -> Result<String, String> {
    let unreadable = |error| format!("cannot be read: {error}");
    // Without this flag, opening a named pipe would wait for ever.
    let flags = rustix::fs::OFlags::NONBLOCK.bits() as i32;
    let file = File::options().read(true).custom_flags(flags).open(path).map_err(unreadable)?;
    trusted(&file.metadata().map_err(unreadable)?, 0o027, "is open to other users; run chmod 600 on it")?;
    read_text(file, limit)
}

pub(super) fn trusted(file: &Metadata, forbidden_mode: u32, too_open: &str) -> Result<(), String> {
    if !file.is_file() {
        Err("is not a regular file".into())
    } else if ![0, geteuid().as_raw()].contains(&file.uid()) {
        Err("belongs to another user; chown it to the user that runs clawpost".into())
    } else if file.mode() & forbidden_mode != 0 {
        Err(too_open.into())
    } else {
        Ok(())
    }
}
