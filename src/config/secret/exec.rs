//! The `exec` provider: a value that a program prints, in OpenClaw's protocol.

use std::fs;
use std::io::Write;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Command, Stdio};
use std::time::Duration;

use rustix::process::{Pid, Signal, kill_process_group};
use serde_json::{Value, json};

use super::file::trusted;
use super::{Found, MAX_BYTES};
use crate::config::file::read_text;
use crate::config::{Block, ConfigError};
use crate::text::span;

/// OpenClaw's default.
const TIMEOUT: Duration = Duration::from_secs(5);

pub(super) fn is_exec_id(id: &str) -> bool {
    id.len() <= 256
        && id.starts_with(|c: char| c.is_ascii_alphanumeric())
        && id.chars().all(|c| c.is_ascii_alphanumeric() || "._:/#-".contains(c))
        && id.split('/').all(|segment| !matches!(segment, "." | ".."))
}

pub(super) fn from_command(provider: &mut Block, alias: &str, id: &str) -> Result<Found, ConfigError> {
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
