//! Everything that settings are read from.

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use serde_json::Value;

use super::Block;
use super::home::CONFIG_FILE;

/// A snapshot of environment variables.
#[derive(Clone, Default)]
pub struct Env(BTreeMap<String, String>);

impl Env {
    pub fn of_process() -> Self {
        std::env::vars_os()
            .map(|(name, value)| (name.to_string_lossy().into_owned(), value.to_string_lossy().into_owned()))
            .collect()
    }

    pub fn without(mut self, name: &str) -> Self {
        self.0.remove(name);
        self
    }

    /// The trimmed value. An empty one counts as unset.
    pub fn get(&self, name: &str) -> Option<&str> {
        self.0.get(name).map(|value| value.trim()).filter(|value| !value.is_empty())
    }
}

impl<K: Into<String>, V: Into<String>> FromIterator<(K, V)> for Env {
    fn from_iter<I: IntoIterator<Item = (K, V)>>(pairs: I) -> Self {
        Self(pairs.into_iter().map(|(name, value)| (name.into(), value.into())).collect())
    }
}

/// A parsed config file with its environment. It notes what the reading turned up.
pub struct Source {
    pub(super) root: Value,
    pub(super) file: PathBuf,
    pub(super) dir: PathBuf,
    env: Env,
    warnings: RefCell<Vec<String>>,
    variables_used: RefCell<BTreeSet<String>>,
}

impl Source {
    /// Relative paths start at `dir`, and errors name the `config.json` there.
    pub fn new(root: Value, env: Env, dir: PathBuf) -> Self {
        let file = dir.join(CONFIG_FILE);
        Self { root, file, dir, env, warnings: RefCell::default(), variables_used: RefCell::default() }
    }

    /// Makes errors name another file.
    pub fn named(self, file: PathBuf) -> Self {
        Self { file, ..self }
    }

    pub fn root(&self) -> Block<'_> {
        let mut root = Block::new(self, String::new(), self.root.as_object());
        // Read only when a reference needs it, but always a known key.
        root.raw("secrets");
        root
    }

    pub fn warnings(&self) -> Vec<String> {
        self.warnings.borrow().clone()
    }

    /// The variables that supplied a value, sorted. A daemon started by cron will lack them.
    pub fn variables_used(&self) -> Vec<String> {
        self.variables_used.borrow().iter().cloned().collect()
    }

    pub(super) fn is_set(&self, name: &str) -> bool {
        self.env.get(name).is_some()
    }

    pub(super) fn variable(&self, name: &str) -> Option<&str> {
        let value = self.env.get(name)?;
        self.variables_used.borrow_mut().insert(name.into());
        Some(value)
    }

    pub(super) fn warn(&self, text: String) {
        let mut warnings = self.warnings.borrow_mut();
        if !warnings.contains(&text) {
            warnings.push(text);
        }
    }

    /// Fills in each `${NAME}`, as OpenClaw does in any string. `$${NAME}` stands for itself.
    pub(super) fn expand(&self, text: &str) -> Result<String, String> {
        let mut pieces = text.split("${");
        let mut expanded = pieces.next().unwrap_or_default().to_owned();
        for piece in pieces {
            match piece.split_once('}').filter(|(name, _)| is_variable_name(name)) {
                Some(_) if expanded.ends_with('$') => expanded.extend(["{", piece]),
                Some((name, rest)) => expanded.extend([self.required(name)?, rest]),
                None => expanded.extend(["${", piece]),
            }
        }
        Ok(expanded)
    }

    pub(super) fn required(&self, name: &str) -> Result<&str, String> {
        self.variable(name).ok_or_else(|| format!("needs the variable {name}, which is not set"))
    }

    pub(super) fn locate(&self, path: &str) -> Result<PathBuf, String> {
        let Ok(in_home) = Path::new(path).strip_prefix("~") else { return Ok(self.dir.join(path)) };
        let home = self.env.get("HOME").ok_or("starts with ~, but HOME is not set; write the full path")?;
        Ok(Path::new(home).join(in_home))
    }
}

pub(super) fn is_variable_name(name: &str) -> bool {
    name.starts_with(|c: char| c.is_ascii_uppercase() || c == '_')
        && name.bytes().all(|byte| matches!(byte, b'A'..=b'Z' | b'0'..=b'9' | b'_'))
}
