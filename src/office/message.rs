//! Outbound text on its way to becoming a letter. There is no way to make one that skips redaction.

use std::path::Path;

use crate::engine::{Accepted, Part, SendKey, StoredFile, tag};
use crate::failure::Failure;
use crate::ledger::Files;
use crate::redact::redact;
use crate::text::{Unit, json_len, one_line, split};

pub const MAX_TEXT: usize = 1 << 20;
pub const MAX_FILES: usize = 32;

#[derive(Clone, Debug)]
pub struct Message {
    text: String,
    files: Vec<StoredFile>,
}

impl Message {
    /// Text is redacted whole, so that no secret survives by being split across parts.
    pub fn new(text: &str) -> Result<Self, Failure> {
        let size = json_len(text);
        if size > MAX_TEXT {
            return Err(Failure::invalid(format!(
                "the text takes {size} bytes, and the limit is {MAX_TEXT}"
            )));
        }
        Ok(Self::within_limit(text))
    }

    /// For a text that is known to be within the limit.
    pub fn within_limit(text: &str) -> Self {
        Self { text: redact(text).into_owned(), files: Vec::new() }
    }

    pub fn attach(&mut self, file: StoredFile) {
        self.files.push(StoredFile { name: one_line(&redact(&file.name), 255), ..file });
    }

    /// Tells the recipient of a file that will not come.
    pub fn note_missing(&mut self, name: &str, why: &str) {
        self.text = Self::with_note(&self.text, name, why);
    }

    pub fn with_note(text: &str, file: &str, why: &str) -> String {
        let gap = if text.is_empty() { "" } else { "\n\n" };
        format!(
            "{text}{gap}[The file {} was not sent: {}]",
            one_line(&redact(file), 120),
            one_line(&redact(why), 200)
        )
    }

    pub fn too_many_files() -> Failure {
        Failure::invalid(format!("a message may have at most {MAX_FILES} files"))
    }

    /// Why a file does not fit a channel whose largest is `limit`.
    pub fn too_large(limit: u64) -> String {
        match limit {
            0 => "this channel carries no files".into(),
            _ => format!("it is larger than the limit of {limit} bytes (mediaMaxBytes)"),
        }
    }

    pub fn text(&self) -> &str {
        &self.text
    }

    /// Removes the message's files from the store, unless a record comes to name them.
    pub fn unclaimed_files(&self, store: &Files) -> Unclaimed {
        Unclaimed { store: store.clone(), names: self.files.iter().map(|file| file.file.clone()).collect() }
    }

    pub fn is_blank(&self) -> bool {
        self.text.trim().is_empty() && self.files.is_empty()
    }

    /// Parts of at most `max` units. The files go with the last.
    pub fn into_parts(self, max: usize, unit: Unit) -> Vec<Part> {
        let texts = split(&self.text, max, unit).into_iter();
        let mut parts: Vec<_> = texts.map(|text| Part { text: text.to_owned(), files: Vec::new() }).collect();
        if let Some(last) = parts.last_mut() {
            last.files = self.files;
        }
        parts
    }
}

pub struct Unclaimed {
    store: Files,
    names: Vec<String>,
}

impl Unclaimed {
    pub fn claim_if_new(mut self, accepted: Accepted) -> Accepted {
        if matches!(accepted, Accepted::New(_)) {
            self.names.clear();
        }
        accepted
    }
}

impl Drop for Unclaimed {
    fn drop(&mut self) {
        self.names.iter().for_each(|name| self.store.remove(name));
    }
}

/// `scope` keeps apart the keys of different callers. `content` is whatever makes two messages differ.
pub fn send_key(scope: &str, key: &str, content: &[&str]) -> SendKey {
    SendKey { name: tag(&[scope, key]), content: tag(&[&[scope, key, "content"], content].concat()) }
}

/// For a file whose sender gave only a name.
pub fn media_type_of(name: &str) -> &'static str {
    let extension = Path::new(name).extension().unwrap_or_default().to_ascii_lowercase();
    match extension.to_str().unwrap_or_default() {
        "png" => "image/png",
        "jpg" | "jpeg" => "image/jpeg",
        "gif" => "image/gif",
        "webp" => "image/webp",
        "pdf" => "application/pdf",
        "json" => "application/json",
        "txt" | "log" | "md" | "csv" => "text/plain",
        _ => "application/octet-stream",
    }
}
