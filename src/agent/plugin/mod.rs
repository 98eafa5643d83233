//! The OpenClaw plugin: its source, embedded, and the folder that OpenClaw loads it from.

use std::fs;
use std::io::{self, Write};
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt};
use std::path::Path;

use serde_json::{Map, Value, json};

/// The plugin's id in OpenClaw's config.
pub const ID: &str = "clawpost";

/// Names this version of the plugin's source. A running plugin reports its own as `hello.plugin`.
pub fn build() -> String {
    let mut hash = crc32fast::Hasher::new();
    SOURCES.iter().for_each(|(_, source)| hash.update(source.as_bytes()));
    format!("{:08x}", hash.finalize())
}

/// Writes the plugin into `dir`, to dial `link_socket` and register these channels.
///
/// A channel is `{id, label, blurb, targetPattern, reactions, media, tools: [{name, label, description, parameters}]}`.
pub fn write(dir: &Path, link_socket: &Path, channels: &[Value]) -> io::Result<()> {
    // OpenClaw refuses a plugin that others can write to, whatever the umask was.
    fs::DirBuilder::new().recursive(true).mode(0o755).create(dir)?;
    files(link_socket, channels)?.into_iter().try_for_each(|(name, text)| {
        let mut options = fs::File::options();
        options
            .write(true)
            .create(true)
            .truncate(true)
            .mode(0o644)
            .open(dir.join(name))?
            .write_all(text.as_bytes())
    })
}

/// Whether `dir` holds just what [`write`] would put there.
pub fn is_written(dir: &Path, link_socket: &Path, channels: &[Value]) -> bool {
    let is_there =
        |(name, text): &(&str, String)| fs::read(dir.join(name)).is_ok_and(|found| found == text.as_bytes());
    files(link_socket, channels).is_ok_and(|files| files.iter().all(is_there))
}

/// The channels that the plugin in `dir` was written for.
pub fn written_channels(dir: &Path) -> Vec<Value> {
    let settings =
        fs::read(dir.join("relay.json")).ok().and_then(|bytes| serde_json::from_slice::<Value>(&bytes).ok());
    settings.and_then(|settings| settings["channels"].as_array().cloned()).unwrap_or_default()
}

/// What to tell the operator, if a running plugin that reports this build is not ours.
pub fn staleness(running: &str) -> Option<String> {
    (running != build()).then(|| {
        let fix = "run `clawpost setup plugin`, then restart the gateway";
        format!("the plugin in the gateway is stale (build {running}, not {}); {fix}", build())
    })
}

fn files(link_socket: &Path, channels: &[Value]) -> io::Result<Vec<(&'static str, String)>> {
    let link = serde_json::to_value(std::path::absolute(link_socket)?)?;
    let package = json!({
        "name": ID,
        "version": env!("CARGO_PKG_VERSION"),
        "type": "module",
        "openclaw": {"extensions": ["./index.mjs"]},
    });
    let generated = [
        ("package.json", package),
        ("openclaw.plugin.json", manifest(channels)),
        ("relay.json", json!({"build": build(), "link": link, "channels": channels})),
    ];
    let sources = SOURCES.iter().map(|(name, source)| (*name, source.to_string()));
    Ok(sources.chain(generated.map(|(name, value)| (name, format!("{value:#}\n")))).collect())
}

fn manifest(channels: &[Value]) -> Value {
    let ids = || channels.iter().filter_map(|channel| channel["id"].as_str());
    let blocks: Map<_, _> = ids().map(|id| (id.to_owned(), json!({"schema": {"type": "object"}}))).collect();
    let tools = channels.iter().filter_map(|channel| channel["tools"].as_array()).flatten();
    json!({
        "id": ID,
        "name": ID,
        "description": "Relays between OpenClaw and the clawpost daemon",
        // The gate on notices must be there even when no channel is.
        "activation": {"onStartup": true},
        "channels": ids().collect::<Vec<_>>(),
        "channelConfigs": blocks,
        "contracts": {"tools": tools.map(|tool| &tool["name"]).collect::<Vec<_>>()},
        "configSchema": {"type": "object", "additionalProperties": false},
    })
}

macro_rules! sources {
    ($($name:literal),* $(,)?) => { &[$(($name, include_str!($name))),*] };
}

const SOURCES: &[(&str, &str)] = sources![
    "channel.mjs",
    "dispatch.mjs",
    "files.mjs",
    "gate.mjs",
    "inbound.mjs",
    "index.mjs",
    "link.mjs",
    "notices.mjs",
    "outbound.mjs",
    "relay.mjs",
    "secret-contract-api.mjs",
    "session.mjs",
    "turn.mjs",
];

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_module_that_the_plugin_imports_is_written() {
        let dir = tempfile::tempdir().unwrap();
        write(dir.path(), Path::new("link.sock"), &[]).unwrap();
        let mentions = SOURCES.iter().flat_map(|(_, source)| source.split("\"./").skip(1));
        let names: Vec<_> = mentions.filter_map(|rest| rest.split('"').next()).collect();
        assert!(names.contains(&"relay.json"));
        for name in names {
            assert!(dir.path().join(name).is_file(), "{name} is missing");
        }
    }

    #[test]
    fn the_manifest_declares_the_given_channels_and_their_tools() {
        let manifest = manifest(&[json!({"id": "post", "tools": [{"name": "post_send"}]})]);
        assert_eq!(manifest["channels"], json!(["post"]));
        assert!(manifest["channelConfigs"]["post"].is_object());
        assert_eq!(manifest["contracts"]["tools"], json!(["post_send"]));
    }
}
