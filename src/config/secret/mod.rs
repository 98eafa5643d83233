//! Credentials: plain text, a variable, or one of OpenClaw's secret references.

mod exec;
mod file;

use std::path::PathBuf;

use serde_json::Value;

use super::source::is_variable_name;
use super::{Block, ConfigError};
use crate::redact::{SHORTEST_SECRET, Secret};
use exec::{from_command, is_exec_id};
use file::{from_file, pick, read_private};

#[derive(Clone, Debug, PartialEq)]
pub struct Credential {
    /// `None` for a `store` reference, whose value the plugin hands over later.
    pub value: Option<Secret>,
    /// Where it came from, for `status`: `config`, `env FMSG_API_KEY`, `file /run/key`.
    pub source: String,
    /// The file to watch for a rotated value.
    pub file: Option<PathBuf>,
    /// Where in that file the value is, if the file is JSON.
    pointer: Option<String>,
}

impl Credential {
    /// What its file holds now. `None` if it has no file, or no value there at this moment.
    pub fn read_again(&self) -> Option<Secret> {
        let text = read_private(self.file.as_ref()?, 20 * MAX_BYTES).ok()?;
        let text = pick(text, self.pointer.as_deref()).ok()?;
        Some(text.trim()).filter(|text| !text.is_empty() && !text.contains(char::is_control)).map(Secret::new)
    }
}

impl Block<'_> {
    pub fn secret(&mut self, key: &str) -> Result<Option<Credential>, ConfigError> {
        let in_file = self.raw(key);
        let shorthand = in_file.and_then(Value::as_str).and_then(shorthand_variable);
        let is_object = in_file.is_some_and(Value::is_object);
        let found = if let Some(variable) = self.deciding_variable(key) {
            let named = shorthand.or_else(|| in_file.filter(|it| it["source"] == "env")?["id"].as_str());
            if (is_object || shorthand.is_some()) && named != Some(variable) {
                let name = self.name(key);
                self.warn(format!(
                    "{variable} is set, so the reference in {name} is not used; unset {variable}"
                ));
            }
            if let Some(overridden) = in_file.and_then(Value::as_str).filter(|_| shorthand.is_none()) {
                // It may still be valid, so the redactor learns it too.
                Secret::new(overridden.trim());
            }
            Found::new(self.variable(variable), format!("env {variable}"))
        } else if let Some(variable) = shorthand {
            self.resolve(key, Kind::Env, None, variable)?
        } else if is_object {
            let mut reference = self.block(key)?;
            let (kind, provider) = (reference.choice("source", &KINDS)?, reference.text("provider")?);
            let id = reference.text("id")?;
            reference.finish()?;
            let kind = kind.ok_or_else(|| reference.missing("source"))?;
            self.resolve(key, kind, provider, &id.ok_or_else(|| reference.missing("id"))?)?
        } else {
            let Some(text) = self.text(key)? else { return Ok(None) };
            Found::new(Some(&text), "config".into())
        };
        let value = found.text.map(|text| self.checked(key, text.trim(), &found.source)).transpose()?;
        Ok(Some(Credential { value, source: found.source, file: found.file, pointer: found.pointer }))
    }

    /// A credential that is needed from the start, and so cannot wait for the plugin.
    pub fn token(&mut self, key: &str) -> Result<Option<Secret>, ConfigError> {
        let unresolved = "cannot be a store reference; use text, or an env, file or exec reference";
        self.secret(key)?.map(|found| found.value.ok_or_else(|| self.invalid(key, unresolved))).transpose()
    }

    fn checked(&self, key: &str, text: &str, source: &str) -> Result<Secret, ConfigError> {
        let fault = match text {
            "" => "is empty",
            "__OPENCLAW_REDACTED__" => "is OpenClaw's stand-in for a hidden value; give the real one",
            _ if text.contains(char::is_control) => "has a line break or a control character in it",
            _ => {
                if text.len() < SHORTEST_SECRET {
                    self.warn(format!("{} is too short to be redacted; use a longer one", self.name(key)));
                }
                return Ok(Secret::new(text));
            }
        };
        Err(self.invalid(key, format!("the value from {source} {fault}")))
    }

    fn resolve(&self, key: &str, kind: Kind, alias: Option<String>, id: &str) -> Result<Found, ConfigError> {
        let fail = |why: String| self.invalid(key, why);
        let is_name = is_variable_name(id) && id.len() <= 128;
        if matches!(kind, Kind::Env | Kind::Store) && !is_name {
            return Err(fail("its id must be a name in capitals, such as FMSG_API_KEY".into()));
        }
        let (alias, mut provider) = self.provider(key, kind, alias)?;
        match kind {
            Kind::Env => {
                if provider.list("allowlist")?.is_some_and(|allowed| !allowed.iter().any(|name| name == id)) {
                    return Err(provider.invalid("allowlist", format!("does not allow {id}; add it")));
                }
                Ok(Found::new(Some(self.source.required(id).map_err(fail)?), format!("env {id}")))
            }
            Kind::Store => Ok(Found::new(None, format!("store {id}"))),
            Kind::File => from_file(&mut provider, id),
            Kind::Exec if !is_exec_id(id) => Err(fail(
                "its id must be up to 256 letters, digits and ._:/#-, with no . or .. segment".into(),
            )),
            Kind::Exec => from_command(&mut provider, &alias, id),
        }
    }

    /// The entry in `secrets.providers`. The default `env` and `store` providers need none, and get an empty one.
    fn provider(
        &self,
        key: &str,
        kind: Kind,
        alias: Option<String>,
    ) -> Result<(String, Block<'_>), ConfigError> {
        let kind_name = KINDS[kind as usize].0;
        let mut secrets = self.source.root().block("secrets")?;
        let default = secrets.block("defaults")?.text(kind_name)?.unwrap_or_else(|| "default".into());
        let alias = alias.unwrap_or_else(|| default.clone());
        let mut providers = secrets.block("providers")?;
        let mut provider = providers.block(&alias)?;
        if provider.choice("source", &KINDS)? == Some(kind) {
            Ok((alias, provider))
        } else if alias == default && matches!(kind, Kind::Env | Kind::Store) {
            Ok((alias, Block::new(self.source, String::new(), None)))
        } else {
            let name = providers.name(&alias);
            Err(self.invalid(key, format!("needs {name} with source: \"{kind_name}\"; add that provider")))
        }
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Kind {
    Env,
    File,
    Exec,
    Store,
}

const KINDS: [(&str, Kind); 4] =
    [("env", Kind::Env), ("file", Kind::File), ("exec", Kind::Exec), ("store", Kind::Store)];

/// OpenClaw's default for what a provider may give.
const MAX_BYTES: u64 = 1 << 20;

/// A credential before its value is checked.
struct Found {
    text: Option<String>,
    source: String,
    file: Option<PathBuf>,
    pointer: Option<String>,
}

impl Found {
    fn new(text: Option<&str>, source: String) -> Self {
        Self { text: text.map(String::from), source, file: None, pointer: None }
    }
}

/// The name in `${NAME}` or `$NAME`.
fn shorthand_variable(text: &str) -> Option<&str> {
    let name = text.trim().strip_prefix('$')?;
    let braced = name.strip_prefix('{').and_then(|name| name.strip_suffix('}'));
    Some(braced.unwrap_or(name)).filter(|name| is_variable_name(name))
}
