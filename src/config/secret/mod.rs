//! Credentials: plain text, a variable, or one of OpenClaw's secret references.

use std::fs::{self, File, Metadata};
use std::io::Write;
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::Duration;

use rustix::process::{Pid, Signal, geteuid, kill_process_group};
use serde_json::{Value, json};

use super::file::read_text;
use super::source::is_variable_name;
use super::{Block, ConfigError};
use crate::redact::{SHORTEST_SECRET, Secret};
use crate::text::span;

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

/// OpenClaw's defaults for a provider.
const MAX_BYTES: u64 = 1 << 20;
const TIMEOUT: Duration = Duration::from_secs(5);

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

fn is_exec_id(id: &str) -> bool {
    id.len() <= 256
        && id.starts_with(|c: char| c.is_ascii_alphanumeric())
        && id.chars().all(|c| c.is_ascii_alphanumeric() || "._:/#-".contains(c))
        && id.split('/').all(|segment| !matches!(segment, "." | ".."))
}

fn from_file(provider: &mut Block, id: &str) -> Result<Found, ConfigError> {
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

fn pick(text: String, pointer: Option<&str>) -> Result<String, String> {
    let Some(pointer) = pointer else { return Ok(text) };
    let json: Value = serde_json::from_str(&text).map_err(|error| format!("is not JSON: {error}"))?;
    let found = json.pointer(pointer).and_then(Value::as_str);
    found.map(String::from).ok_or_else(|| format!("has no text at {}", pointer.escape_debug()))
}

fn read_private(path: &Path, limit: u64) -> Result<String, String> {
    let unreadable = |error| format!("cannot be read: {error}");
    // Without this flag, opening a named pipe would wait for ever.
    let flags = rustix::fs::OFlags::NONBLOCK.bits() as i32;
    let file = File::options().read(true).custom_flags(flags).open(path).map_err(unreadable)?;
    trusted(&file.metadata().map_err(unreadable)?, 0o027, "is open to other users; run chmod 600 on it")?;
    read_text(file, limit)
}

fn trusted(file: &Metadata, forbidden_mode: u32, too_open: &str) -> Result<(), String> {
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

fn from_command(provider: &mut Block, alias: &str, id: &str) -> Result<Found, ConfigError> {
    if provider.has("pluginIntegration") {
        return Err(
            provider.invalid("pluginIntegration", "works only inside OpenClaw; give command and args")
        );
    }
    let command = command(provider)?;
    let program = Path::new(command.get_program()).display().to_string();
    let timeout = provider.millis("timeoutMs", 1..=120_000)?.unwrap_or(TIMEOUT);
    let limit = provider.number("maxOutputBytes", 1..=20 * MAX_BYTES)?.unwrap_or(MAX_BYTES);
    let json_only = provider.flag("jsonOnly")?.unwrap_or(true);
    let request = json!({ "protocolVersion": 1, "provider": alias, "ids": [id] });
    let text = run(command, request.to_string(), timeout, limit)
        .and_then(|output| answer(output, id, json_only))
        .map_err(|why| provider.invalid("command", format!("{program} {why}")))?;
    Ok(Found::new(Some(&text), format!("exec {program}")))
}

/// The provider's program, with only the variables that it names.
fn command(provider: &mut Block) -> Result<Command, ConfigError> {
    let program = provider.path("command")?.ok_or_else(|| provider.missing("command"))?;
    let trusted_dirs = provider.list("trustedDirs")?.unwrap_or_default();
    let fail = |why: String| provider.invalid("command", format!("{} {why}", program.display()));
    let (file, real) = fs::canonicalize(&program)
        .and_then(|real| Ok((real.metadata()?, real)))
        .map_err(|error| fail(format!("cannot be run: {error}")))?;
    trusted(&file, 0o022, "can be changed by other users; run chmod go-w on it").map_err(fail)?;
    let mut dirs =
        trusted_dirs.iter().filter_map(|dir| provider.source.locate(dir).ok()?.canonicalize().ok());
    if !trusted_dirs.is_empty() && !dirs.any(|dir| real.starts_with(dir)) {
        return Err(fail("is outside trustedDirs".into()));
    }

    let mut command = Command::new(&program);
    // Arguments are the program's own business: they are neither trimmed nor expanded.
    let args = provider.raw("args").cloned().map(serde_json::from_value::<Vec<String>>).transpose();
    command.args(args.map_err(|_| provider.invalid("args", "must be a list of texts"))?.unwrap_or_default());
    command.env_clear();
    for name in provider.list("passEnv")?.unwrap_or_default() {
        command.envs(provider.variable(&name).map(|value| (&name, value)));
    }
    let mut env = provider.block("env")?;
    for name in env.keys() {
        command.env(name, env.text(name)?.unwrap_or_default());
    }
    Ok(command)
}

/// The program's output. Its standard error is dropped, since it may hold the secret.
fn run(mut command: Command, request: String, timeout: Duration, limit: u64) -> Result<String, String> {
    command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::null()).process_group(0);
    let mut child = command.spawn().map_err(|error| format!("cannot be run: {error}"))?;
    let group = Pid::from_child(&child);
    let kill = move || _ = kill_process_group(group, Signal::KILL);
    let pipes = child.stdin.take().zip(child.stdout.take());
    let (mut stdin, stdout) = pipes.ok_or("has no pipes")?;
    let (done, outcome) = crossbeam_channel::bounded(1);
    std::thread::spawn(move || {
        // A program that knows only one secret need not read the request.
        let _ = stdin.write_all(request.as_bytes());
        drop(stdin);
        let output = read_text(stdout, limit).map_err(|why| format!("gave output that {why}"));
        let output = output.inspect_err(|_| kill());
        done.send((output, child.wait()))
    });
    match outcome.recv_timeout(timeout) {
        Ok((Ok(_), Ok(status))) if !status.success() => Err(format!("failed ({status})")),
        Ok((output, _)) => output,
        Err(_) => {
            kill();
            Err(format!("did not finish within {}; raise timeoutMs if it needs longer", span(timeout)))
        }
    }
}

fn answer(output: String, id: &str, json_only: bool) -> Result<String, String> {
    let reply = match serde_json::from_str(&output) {
        Ok(reply @ Value::Object(_)) => reply,
        Ok(Value::String(text)) if !json_only => return Ok(text),
        _ if !json_only => return Ok(output),
        _ => {
            return Err("did not print a JSON object; set jsonOnly: false if it prints the bare value".into());
        }
    };
    if reply["protocolVersion"] != 1 {
        return Err("did not answer with protocolVersion 1".into());
    }
    // Anything else in an error may hold the secret.
    match (reply["errors"][id]["code"].as_str(), reply["values"][id].as_str()) {
        (Some(code @ ("NOT_FOUND" | "AMBIGUOUS_DUPLICATE_KEY")), _) => {
            Err(format!("answered {code} for {id}"))
        }
        (_, Some(value)) if reply["errors"][id].is_null() => Ok(value.into()),
        _ => Err(format!("gave no value for {id}")),
    }
}
