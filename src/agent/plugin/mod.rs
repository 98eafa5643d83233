//! The OpenClaw plugin: its source, embedded, and the folder that OpenClaw loads it from.

use std::path::Path;
use std::{fs, io};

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
    fs::create_dir_all(dir)?;
    for (name, source) in SOURCES {
        fs::write(dir.join(name), source)?;
    }
    generated.iter().try_for_each(|(name, value)| fs::write(dir.join(name), format!("{value:#}\n")))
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
