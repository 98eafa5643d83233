//! An OpenClaw installation. We read its config file, and change it only through its own command line.

use std::io::{self, ErrorKind, Write};
use std::net::{Ipv4Addr, SocketAddr, TcpStream};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::Duration;

use rustix::process::{Pid, Signal, kill_process};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::agent::plugin;
use crate::config::{ConfigError, Env, read_json5, read_json5_value};
use crate::exit::{self, Exit};
use crate::text::{one_line, span};

/// OpenClaw's own limit.
const MAX_INCLUDE_DEPTH: usize = 10;
/// A call takes seconds, and on a small, busy machine a minute.
const TIME_TO_ANSWER: Duration = Duration::from_secs(300);

pub struct OpenClaw {
    command: PathBuf,
    /// Such as `2026.9.6`.
    pub version: String,
    pub config_file: PathBuf,
    /// With its `$include`s filled in, and its `${VARIABLES}` not.
    pub config: Value,
    plugins: Vec<Plugin>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Plugin {
    pub id: String,
    pub enabled: bool,
    #[serde(default)]
    channel_ids: Vec<String>,
}

impl OpenClaw {
    /// `None` if no command is named and the PATH has no `openclaw`.
    pub fn find(command: Option<&Path>) -> Result<Option<Self>, Exit> {
        let named = command.is_some();
        let command = command.unwrap_or(Path::new("openclaw")).to_owned();
        let is_on_path = || {
            let path = std::env::var_os("PATH").unwrap_or_default();
            std::env::split_paths(&path).any(|dir| dir.join(&command).is_file())
        };
        if !named && !is_on_path() {
            return Ok(None);
        }
        let ask = |args: &[&str]| run(&command, args, "");
        let version = ask(&["--version"])?;
        let version = version.split_whitespace().find(|word| word.starts_with(|c: char| c.is_ascii_digit()));
        // The command may be a wrapper that sets a profile, so only OpenClaw can say which file it uses.
        let config_file = PathBuf::from(ask(&["config", "file"])?.trim().lines().last().unwrap_or_default());
        if !config_file.is_absolute() {
            return Err(Exit::new(
                exit::FAILED,
                format!("`{} config file` printed no path", command.display()),
            ));
        }
        #[derive(Deserialize)]
        struct Listed {
            plugins: Vec<Plugin>,
        }
        Ok(Some(Self {
            version: one_line(version.unwrap_or("unknown"), 40),
            config: read_config(&config_file)?,
            plugins: ask_json::<Listed>(&command, &["plugins", "list", "--json"])?.plugins,
            config_file,
            command,
        }))
    }

    pub fn state_dir(&self) -> PathBuf {
        let env = Env::of_process();
        match env.get("OPENCLAW_CONFIG_PATH") {
            Some(_) => usual_state_dir(&env),
            None => self.config_file.with_file_name(""),
        }
    }

    pub fn gateway_address(&self) -> SocketAddr {
        let in_config = self.config["gateway"]["port"].as_u64().and_then(|port| port.try_into().ok());
        let in_variable = Env::of_process().get("OPENCLAW_GATEWAY_PORT").and_then(|port| port.parse().ok());
        (Ipv4Addr::LOCALHOST, in_variable.or(in_config).unwrap_or(18789)).into()
    }

    pub fn is_running(&self) -> bool {
        TcpStream::connect_timeout(&self.gateway_address(), Duration::from_secs(2)).is_ok()
    }

    /// Whether `commands.ownerAllowFrom` names `CHANNEL:ID`. An entry with no channel counts on each.
    pub fn has_owner(&self, owner: &str) -> bool {
        let names = [owner, owner.split_once(':').map_or(owner, |(_, id)| id)].map(str::to_lowercase);
        let owners = self.list("/commands/ownerAllowFrom");
        owners.iter().filter_map(Value::as_str).any(|listed| names.contains(&listed.trim().to_lowercase()))
    }

    /// The list at a JSON pointer.
    pub fn list(&self, pointer: &str) -> Vec<Value> {
        self.config.pointer(pointer).and_then(Value::as_array).cloned().unwrap_or_default()
    }

    /// The plugins besides ours that declare the channel, enabled or not.
    pub fn rivals(&self, channel: &str) -> impl Iterator<Item = &Plugin> {
        self.plugins
            .iter()
            .filter(move |it| it.id != plugin::ID && it.channel_ids.iter().any(|id| id == channel))
    }

    pub fn loads_our_plugin(&self) -> bool {
        self.plugins.iter().any(|it| it.id == plugin::ID && it.enabled)
    }

    /// How to lift a ban that is the operator's to lift.
    pub fn ban(&self) -> Option<&'static str> {
        if self.config["plugins"]["enabled"] == false {
            return Some("OpenClaw has all plugins off; run `openclaw config set plugins.enabled true`");
        }
        let denied = self.list("/plugins/deny").iter().any(|id| id == plugin::ID);
        denied.then_some("OpenClaw's plugins.deny lists clawpost; take it off that list")
    }

    /// The workspace of the agent that answers on `channel`.
    pub fn workspace(&self, channel: &str) -> Result<PathBuf, Exit> {
        #[derive(Deserialize)]
        #[serde(rename_all = "camelCase")]
        struct Agent {
            id: String,
            workspace: PathBuf,
            #[serde(default)]
            is_default: bool,
        }
        let agents: Vec<Agent> = ask_json(&self.command, &["agents", "list", "--json"])?;
        let bindings = self.list("/bindings");
        let is_whole =
            |binding: &&Value| binding["match"]["channel"] == channel && binding["match"]["peer"].is_null();
        let bound = bindings.iter().find(is_whole).and_then(|binding| binding["agentId"].as_str());
        let answers = |agent: &&Agent| {
            bound
                .map_or(agent.is_default || agents.len() == 1, |id| id.trim().eq_ignore_ascii_case(&agent.id))
        };
        agents.iter().find(answers).map(|agent| agent.workspace.clone()).ok_or_else(|| {
            let fix = format!("run `openclaw agents bind --agent ID --bind {channel}`");
            Exit::new(
                exit::CONFIG,
                format!("OpenClaw has several agents, and none answers on {channel}; {fix}"),
            )
        })
    }

    /// Objects merge, `null` deletes, and all else replaces. True if the gateway must restart to apply it.
    pub fn patch(&self, patch: &Value) -> Result<bool, Exit> {
        Ok(run(&self.command, &["config", "patch", "--stdin"], &patch.to_string())?
            .contains("Restart the gateway"))
    }
}

/// Where OpenClaw keeps its state when only the environment says.
pub fn usual_state_dir(env: &Env) -> PathBuf {
    let expand = |dir: &str| match Path::new(dir).strip_prefix("~") {
        Ok(rest) => std::env::home_dir().unwrap_or_default().join(rest),
        Err(_) => dir.into(),
    };
    let home = || expand(env.get("OPENCLAW_HOME").unwrap_or("~"));
    env.get("OPENCLAW_STATE_DIR").map_or_else(|| home().join(".openclaw"), expand)
}

/// An OpenClaw that has no config file yet has an empty config.
pub fn read_config(file: &Path) -> Result<Value, ConfigError> {
    include(read_json5(file)?.unwrap_or_default(), file, 0)
}

fn include(value: Value, file: &Path, depth: usize) -> Result<Value, ConfigError> {
    let fail = |why: String| ConfigError::new(format!("{}: $include", file.display()), why);
    let Value::Object(mut members) = value else { return Ok(value) };
    let names = match members.shift_remove("$include") {
        Some(Value::Array(names)) => names,
        name => Vec::from_iter(name),
    };
    let mut whole = Value::Object(Default::default());
    for name in names {
        if depth == MAX_INCLUDE_DEPTH {
            return Err(fail(format!("is nested deeper than the limit of {MAX_INCLUDE_DEPTH}")));
        }
        let other = file.with_file_name(name.as_str().ok_or_else(|| fail("must name a file".into()))?);
        let found = read_json5_value(&other)?;
        let found = found.ok_or_else(|| fail(format!("{} does not exist", other.display())))?;
        merge(&mut whole, include(found, &other, depth + 1)?);
    }
    for (key, member) in members {
        merge(&mut whole, Value::from_iter([(key, include(member, file, depth)?)]));
    }
    Ok(whole)
}

/// As OpenClaw joins included files: objects merge, and lists add up.
fn merge(into: &mut Value, from: Value) {
    match (into, from) {
        (Value::Object(into), Value::Object(from)) => {
            from.into_iter().for_each(|(key, value)| merge(into.entry(key).or_insert(Value::Null), value));
        }
        (Value::Array(into), Value::Array(from)) => into.extend(from),
        (into, from) => *into = from,
    }
}

fn ask_json<T: DeserializeOwned>(command: &Path, args: &[&str]) -> Result<T, Exit> {
    let action = format!("read what `{} {}` printed", command.display(), args.join(" "));
    serde_json::from_str(&run(command, args, "")?).map_err(Exit::cannot(exit::FAILED, action))
}

fn run(command: &Path, args: &[&str], input: &str) -> Result<String, Exit> {
    let mut process = Command::new(command);
    process
        .args(args)
        .env("NO_COLOR", "1")
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(Stdio::piped());
    let output = process.spawn().and_then(|mut child| {
        // A command that fails before it has read this gives the better error.
        let _ = child.stdin.take().map(|mut stdin| stdin.write_all(input.as_bytes()));
        let (pid, (done, finished)) = (Pid::from_child(&child), crossbeam_channel::bounded(1));
        std::thread::spawn(move || done.send(child.wait_with_output()));
        finished.recv_timeout(TIME_TO_ANSWER).unwrap_or_else(|_| {
            let _ = kill_process(pid, Signal::TERM);
            Err(io::Error::other(format!("it did not finish within {}", span(TIME_TO_ANSWER))))
        })
    });
    let output = output.map_err(|error| {
        let hint =
            if error.kind() == ErrorKind::NotFound { "; give its path with `setup --openclaw`" } else { "" };
        Exit::new(exit::CONFIG, format!("cannot run {}: {error}{hint}", command.display()))
    })?;
    let [out, err] = [output.stdout, output.stderr].map(|bytes| String::from_utf8_lossy(&bytes).into_owned());
    if output.status.success() {
        return Ok(out);
    }
    let said =
        crate::redact::redact(&format!("{err} {out}")).split_whitespace().collect::<Vec<_>>().join(" ");
    let call = format!("{} {}", command.display(), args.join(" "));
    Err(Exit::new(exit::FAILED, format!("`{call}` failed ({}): {}", output.status, one_line(&said, 1500))))
}
