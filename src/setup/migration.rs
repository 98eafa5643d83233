//! Taking a channel over from its Node plugin, and handing it back. The plugin's own settings stay as they are.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::{Path, PathBuf};

use serde_json::{Map, Value, json};

use super::openclaw::{read_config, usual_state_dir};
use super::{Draft, OpenClaw};
use crate::channels::KINDS;
use crate::channels::fmsg::import::NodeState;
use crate::config::{ConfigError, Env, parse_json5, read_json5, read_text_file, write_private};
use crate::exit::{self, Exit};

/// How many handled ids the Node plugin keeps.
const MOST_PROCESSED: usize = 5000;

/// Copies what the gateway gives the channel's Node plugin, if anything. Each of `variables` overrides its key.
/// A value from the gateway's own files is filled in, since clawpost will not have those variables.
pub fn carry_over(
    draft: &mut Draft,
    openclaw: &OpenClaw,
    channel: &str,
    variables: &[(&str, &str)],
) -> Result<bool, Exit> {
    let env = gateway_variables(openclaw)?;
    let block = openclaw.config["channels"][channel].as_object().into_iter().flatten();
    let mut settings: Map<_, _> = block.map(|(key, value)| (key.clone(), fill_in(value, &env))).collect();
    settings
        .extend(variables.iter().filter_map(|(key, name)| Some((key.to_string(), json!(env.get(*name)?)))));
    settings.shift_remove("enabled");
    let found_some = !settings.is_empty();
    for (key, value) in settings {
        adopt(draft, Some(openclaw), &["channels", channel, &key], value)?;
    }
    Ok(found_some)
}

/// Without OpenClaw's command a Node plugin cannot be disabled, and would answer beside us.
pub fn refuse_unseen_plugin(draft: &Draft) -> Result<(), Exit> {
    let file = usual_state_dir(&Env::of_process()).join("openclaw.json");
    let theirs = read_config(&file)?;
    let is_new = |name: &str| draft.config.get(&["channels", name]).is_none();
    match KINDS.iter().find(|kind| theirs["channels"][kind.name].is_object() && is_new(kind.name)) {
        Some(kind) => Err(Exit::new(
            exit::FAILED,
            format!(
                "{} has channels.{}, but `openclaw` is not on the PATH; give --openclaw PATH",
                file.display(),
                kind.name
            ),
        )),
        None => Ok(()),
    }
}

/// Sets a value in the draft. A secret reference brings its provider along from OpenClaw's config.
pub fn adopt(
    draft: &mut Draft,
    openclaw: Option<&OpenClaw>,
    path: &[&str],
    value: Value,
) -> Result<(), Exit> {
    if let (Some(alias), Some(openclaw)) = (value["provider"].as_str(), openclaw) {
        let (place, secrets) = (["secrets", "providers", alias], &openclaw.config["secrets"]);
        match (&secrets["providers"][alias], draft.config.get(&place)) {
            (Value::Null, _) => {}
            (theirs, None) => draft.config.set(&place, shallow(&place, theirs.clone())?),
            (theirs, Some(ours)) if theirs == ours => {}
            _ => {
                let why = "differs between clawpost's config and OpenClaw's; rename one of them";
                return Err(ConfigError::new(place.join("."), why).into());
            }
        }
        if let Some(source) = value["source"].as_str().filter(|source| secrets["defaults"][source] == alias) {
            draft.config.set(&["secrets", "defaults", source], alias);
        }
    }
    draft.config.set(path, shallow(path, value)?);
    Ok(())
}

pub fn fmsg_state_file(openclaw: &OpenClaw) -> PathBuf {
    openclaw.state_dir().join("fmsg/default.json")
}

pub fn read_fmsg_state(file: &Path) -> Result<NodeState, ConfigError> {
    let fix = "; mend it, or give --fresh to start without it, which answers the newest 50 unread messages";
    let read = read_json5(file).and_then(|state| {
        let parsed = state.map_or(Err("there is no such file".into()), |state| NodeState::parse(&state));
        parsed
            .map_err(|why| ConfigError::new(file.display(), format!("is not the fmsg plugin's state: {why}")))
    });
    read.map_err(|error| ConfigError { problem: error.problem + fix, ..error })
}

/// Tells the Node plugin of the mail that we handled, all of which it would otherwise answer again.
pub fn hand_back_fmsg(file: &Path, handled: impl IntoIterator<Item = u64>) -> Result<(), Exit> {
    let original = read_json5(file)?;
    let mut state = original.clone().unwrap_or_else(|| json!({"version": 1}));
    let ids = |list: &Value| -> Vec<u64> {
        list.as_array().into_iter().flatten().filter_map(|id| id.as_str()?.parse().ok()).collect()
    };
    let processed: BTreeSet<_> = ids(&state["processed"]).into_iter().chain(handled).collect();
    let Some(newest) = processed.last() else { return Ok(()) };
    let pending = ids(&state["pendingInbound"]).into_iter().filter(|id| !processed.contains(id));
    state["pendingInbound"] = pending.map(|id| id.to_string()).collect();
    state["processed"] = processed.iter().rev().take(MOST_PROCESSED).rev().map(u64::to_string).collect();
    state["highWaterId"] = json!(newest.to_string());
    let copy = file.with_added_extension("before-clawpost");
    let copied = if original.is_some() && !copy.exists() { fs::copy(file, copy).map(drop) } else { Ok(()) };
    copied
        .and_then(|()| file.parent().map_or(Ok(()), fs::create_dir_all))
        .and_then(|()| write_private(file, state.to_string().as_bytes()))
        .map_err(Exit::cannot_write(file))
}

/// Those of the config's `env` block, and above them those of `.env` in the state directory.
pub fn gateway_variables(openclaw: &OpenClaw) -> Result<BTreeMap<String, String>, ConfigError> {
    let block = &openclaw.config["env"];
    let members = [&block["vars"], block].into_iter().filter_map(Value::as_object).flatten();
    let in_config = members.filter_map(|(name, value)| Some((name.as_str(), value.as_str()?)));
    let file = read_text_file(&openclaw.state_dir().join(".env"))?.unwrap_or_default();
    let all = in_config.chain(file.lines().filter_map(assignment));
    Ok(all
        .filter(|(_, value)| !value.trim().is_empty())
        .map(|(name, value)| (name.into(), value.into()))
        .collect())
}

/// Refuses a value that would nest the config past its limit.
fn shallow(path: &[&str], value: Value) -> Result<Value, ConfigError> {
    let placed = path.iter().fold(value.clone(), |value, key| json!({*key: value}));
    parse_json5(&placed.to_string()).map(|_| value).map_err(|why| ConfigError::new(path.join("."), why))
}

fn assignment(line: &str) -> Option<(&str, &str)> {
    let (name, value) = line.trim().trim_start_matches("export ").split_once('=')?;
    let value = value.trim();
    let quoted = ['"', '\'', '`'].into_iter().find_map(|quote| value.strip_prefix(quote)?.split_once(quote));
    Some((name.trim(), quoted.or_else(|| value.split_once('#')).map_or(value, |(value, _)| value.trim())))
}

pub fn fill_in(value: &Value, env: &BTreeMap<String, String>) -> Value {
    let named = match value {
        Value::String(text) => text.strip_prefix('$'),
        reference => reference["id"].as_str().filter(|_| reference["source"] == "env"),
    };
    match (named.and_then(|name| env.get(name)), value) {
        (Some(found), _) => json!(found),
        (None, Value::Array(items)) => items.iter().map(|item| fill_in(item, env)).collect(),
        (None, Value::String(text)) => {
            json!(
                env.iter()
                    .fold(text.clone(), |text, (name, found)| text.replace(&format!("${{{name}}}"), found))
            )
        }
        (None, other) => other.clone(),
    }
}
