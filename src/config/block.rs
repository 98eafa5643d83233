//! One object of the config file: where each value comes from, and which keys nobody asked for.

use std::path::PathBuf;

use serde_json::{Map, Value};

use super::{ConfigError, Source};
use crate::redact::redact;
use crate::text::one_line;

/// A reader of one object. Ask for every key that it may hold, then call [`Block::finish`].
///
/// `null` and empty text count as absent.
pub struct Block<'a> {
    pub(super) source: &'a Source,
    /// The keys that lead here, each followed by a dot.
    prefix: String,
    members: Option<&'a Map<String, Value>>,
    asked: Vec<String>,
    bindings: Vec<Binding>,
}

impl<'a> Block<'a> {
    /// The object under `key`. An absent one reads as empty.
    pub fn block(&mut self, key: &str) -> Result<Block<'a>, ConfigError> {
        let members = match self.raw(key) {
            None => None,
            Some(Value::Object(members)) => Some(members),
            Some(_) => return Err(self.invalid(key, "must be an object: { … }")),
        };
        Ok(Block::new(self.source, format!("{}{key}.", self.prefix), members))
    }

    /// Whether the file has this object.
    pub fn is_present(&self) -> bool {
        self.members.is_some()
    }

    /// The keys in the file, in its order.
    pub fn keys(&self) -> Vec<&'a str> {
        self.members.into_iter().flat_map(Map::keys).map(String::as_str).collect()
    }

    /// Whether the file or a bound variable gives `key` a value. This is not asking for it.
    pub fn has(&self, key: &str) -> bool {
        self.in_file(key).is_some() || self.deciding_variable(key).is_some()
    }

    /// The value as the file has it, whatever the variables say.
    pub fn raw(&mut self, key: &str) -> Option<&'a Value> {
        self.asked.push(key.into());
        self.in_file(key)
    }

    /// Lets `variable` override the file's `key`.
    pub fn env(&mut self, key: &str, variable: &str) -> &mut Self {
        self.bindings.push(Binding { key: key.into(), variable: variable.into(), overrides: true });
        self
    }

    /// Lets `variable` supply `key` where the file does not.
    pub fn env_default(&mut self, key: &str, variable: &str) -> &mut Self {
        self.bindings.push(Binding { key: key.into(), variable: variable.into(), overrides: false });
        self
    }

    /// A variable that belongs to no key, such as `NO_PROXY`.
    pub fn variable(&self, name: &str) -> Option<&'a str> {
        self.source.variable(name)
    }

    /// A file of that name beside the config file.
    pub fn in_home(&self, name: &str) -> PathBuf {
        self.source.dir.join(name)
    }

    /// `why` follows the name of the key or variable, as in "must be an address such as @me@example.com".
    pub fn invalid(&self, key: &str, why: impl ToString) -> ConfigError {
        match self.deciding_variable(key) {
            Some(variable) => ConfigError::new(format!("{variable} (for {})", self.name(key)), why),
            None => ConfigError::new(format!("{}: {}", self.source.file.display(), self.name(key)), why),
        }
    }

    pub fn missing(&self, key: &str) -> ConfigError {
        // Right keys that have yet to be read are among these, so only a close match counts.
        let slip = |unasked: &&str| distance(unasked, key) <= (key.len() / 3).min(2);
        if let Some(misspelt) = self.unasked().find(slip) {
            return self.unknown(misspelt, Some(key));
        }
        let binding = self.bindings.iter().find(|binding| binding.key == key);
        let or_variable = binding.map(|binding| format!(", or set {}", binding.variable)).unwrap_or_default();
        self.invalid(key, format!("is missing; add it{or_variable}"))
    }

    pub fn warn(&self, text: impl ToString) {
        self.source.warn(text.to_string());
    }

    /// Refuses any key that was never asked for.
    pub fn finish(&self) -> Result<(), ConfigError> {
        let Some(key) = self.unasked().next() else { return Ok(()) };
        let nearest = self.asked.iter().min_by_key(|known| distance(key, known));
        let likely = nearest.filter(|known| distance(key, known) <= known.len().div_ceil(2));
        Err(self.unknown(key, likely.map(String::as_str)))
    }

    /// The full name of `key`, such as `channels.fmsg.apiUrl`.
    pub fn name(&self, key: &str) -> String {
        one_line(&redact(&format!("{}{key}", self.prefix)), LONGEST_NAME)
    }

    pub(super) fn new(source: &'a Source, prefix: String, members: Option<&'a Map<String, Value>>) -> Self {
        Self { source, prefix, members, asked: Vec::new(), bindings: Vec::new() }
    }

    /// The variable whose value counts for `key`, if one does.
    pub(super) fn deciding_variable(&self, key: &str) -> Option<&str> {
        let applies = |binding: &&Binding| {
            binding.key == key
                && (binding.overrides || self.in_file(key).is_none())
                && self.source.is_set(&binding.variable)
        };
        self.bindings.iter().find(applies).map(|binding| binding.variable.as_str())
    }

    fn in_file(&self, key: &str) -> Option<&'a Value> {
        let blank =
            |value: &Value| value.is_null() || value.as_str().is_some_and(|text| text.trim().is_empty());
        self.members?.get(key).filter(|value| !blank(value))
    }

    fn unasked(&self) -> impl Iterator<Item = &'a str> {
        self.keys().into_iter().filter(|key| !self.asked.iter().any(|asked| asked == key))
    }

    fn unknown(&self, key: &str, meant: Option<&str>) -> ConfigError {
        let mut known = self.asked.clone();
        known.sort();
        known.dedup();
        let fix = match meant {
            Some(meant) => format!("did you mean {meant}?"),
            None => format!("the settings here are: {}", known.join(", ")),
        };
        self.invalid(key, format!("is not a setting; {fix}"))
    }
}

const LONGEST_NAME: usize = 120;

struct Binding {
    key: String,
    variable: String,
    overrides: bool,
}

/// Edits between two keys, letter case and separators aside.
fn distance(a: &str, b: &str) -> usize {
    let plain = |key: &str| -> String {
        key.chars().take(LONGEST_NAME).filter(|c| c.is_alphanumeric()).flat_map(char::to_lowercase).collect()
    };
    strsim::osa_distance(&plain(a), &plain(b))
}
