//! The config as it will be once set-up saves it.

use std::path::PathBuf;

use serde_json::Value;

use super::Document;
use crate::config::{Block, ConfigError, Env, Home, Source, write_private};
use crate::daemon::Settings;
use crate::exit::{self, Exit};
use crate::redact::{REDACTED, redact};
use crate::text::one_line;

pub struct Draft {
    pub home: Home,
    pub config: Document,
    pub original: Document,
    /// Variables of this shell that would hide what is being saved.
    ignored: Vec<&'static str>,
}

impl Draft {
    pub fn open(home: &Home) -> Result<Self, ConfigError> {
        let config = Document::read(&home.config())?;
        Ok(Self { home: home.clone(), original: config.clone(), config, ignored: Vec::new() })
    }

    /// Reads the draft as a daemon would that lacks these variables, unless the file refers to them.
    pub fn ignore(&mut self, variables: impl IntoIterator<Item = &'static str>) {
        self.ignored.extend(variables);
    }

    pub fn settings(&self) -> Result<Settings, ConfigError> {
        Settings::read(&self.source(), &self.home)
    }

    /// Reads one thing, although the rest may be incomplete.
    pub fn read<T>(
        &self,
        path: &[&str],
        read: impl FnOnce(&mut Block) -> Result<T, ConfigError>,
    ) -> Result<T, ConfigError> {
        let source = self.source();
        read(&mut path.iter().try_fold(source.root(), |mut block, key| block.block(key))?)
    }

    /// One channel's own settings.
    pub fn channel<T>(
        &self,
        name: &str,
        read: fn(&mut Block) -> Result<Option<T>, ConfigError>,
    ) -> Result<T, ConfigError> {
        let found = self.read(&["channels", name], read)?;
        found.ok_or_else(|| ConfigError::new(format!("channels.{name}"), "is switched off"))
    }

    pub fn openclaw_command(&self) -> Result<Option<PathBuf>, ConfigError> {
        self.read(&[], |root| root.path("openclawCommand"))
    }

    /// The variables that are set here, and would override the saved file for a daemon started from this shell.
    pub fn overriding_variables(&self) -> Vec<&'static str> {
        let env = Env::of_process();
        self.hidden().filter(|name| env.get(name).is_some()).collect()
    }

    /// Whether the channel's credential is a `store` reference, which only the gateway can read.
    pub fn awaits_store(&self, channel: &str) -> bool {
        self.store_references(channel).next().is_some()
    }

    pub fn store_references(&self, channel: &str) -> impl Iterator<Item = (&String, &Value)> {
        let block = self.config.get(&["channels", channel]).and_then(Value::as_object);
        block.into_iter().flatten().filter(|(_, value)| value["source"] == "store")
    }

    fn is_changed(&self) -> bool {
        self.config.text() != self.original.text()
    }

    pub fn save(&self) -> Result<(), Exit> {
        if !self.is_changed() {
            return Ok(());
        }
        let file = self.home.config();
        if Document::read(&file)?.text() != self.original.text() {
            return Err(Exit::new(
                exit::TRY_AGAIN,
                format!("{} was changed meanwhile; run this again", file.display()),
            ));
        }
        let saved = self.home.create().and_then(|()| write_private(&file, self.config.text().as_bytes()));
        saved.map_err(Exit::cannot_write(&file))
    }

    fn hidden(&self) -> impl Iterator<Item = &'static str> {
        let values = self.config.value().to_string();
        self.ignored.iter().copied().filter(move |name| !values.contains(name))
    }

    fn source(&self) -> Source {
        let env = self.hidden().fold(Env::of_process(), Env::without);
        let source = Source::new(self.config.value().clone(), env, self.home.dir().to_owned());
        if self.is_changed() { source.named("the new config".into()) } else { source }
    }
}

/// What turns `old` into `new`, a line for each setting. No credential is shown.
pub fn differences(old: &Value, new: &Value) -> Vec<String> {
    let mut lines = Vec::new();
    compare("", old, new, &mut lines);
    lines
}

fn compare(name: &str, old: &Value, new: &Value, lines: &mut Vec<String>) {
    let within = |key: &str| if name.is_empty() { key.to_owned() } else { format!("{name}.{key}") };
    let is_reference = new.get("source").is_some() && new.get("id").is_some();
    let line = match new {
        _ if old == new => return,
        Value::Object(members) if !is_reference => {
            let gone = old
                .as_object()
                .into_iter()
                .flat_map(|old| old.keys())
                .filter(|key| !members.contains_key(*key));
            return gone
                .chain(members.keys())
                .for_each(|key| compare(&within(key), &old[key], &new[key], lines));
        }
        Value::Null => format!("remove {name}"),
        Value::String(text) if is_credential(name) && !text.starts_with("${") => {
            format!("{name} = {REDACTED}")
        }
        value => format!("{name} = {value}"),
    };
    lines.push(one_line(&redact(&line), 400));
}

fn is_credential(name: &str) -> bool {
    let name = name.to_lowercase();
    name.contains(".env.") || ["key", "token", "credential", "hash"].iter().any(|end| name.ends_with(end))
}
