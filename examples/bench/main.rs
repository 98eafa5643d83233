//! `cargo run --release --example bench [PART…]`: drives the real binary from outside, and prints each
//! figure beside its baseline, measured in the same run on the same disk. Durability stays on.

mod accepts;
mod commands;
mod fmsg;
mod footprint;
mod hose;
mod latency;
mod redis;
mod relay;
mod report;

use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::LazyLock;

use fakes::rig::{Rig, static_binary};
use serde_json::Value;

const PARTS: &[(&str, fn())] = &[
    ("accepts", accepts::against_redis),
    ("latency", latency::against_the_floor),
    ("crowded", latency::beside_stuck_conversations),
    ("slow-disk", fmsg::on_a_slow_disk),
    ("memory", footprint::memory_and_wake_ups),
    ("history", footprint::after_a_million),
    ("compaction", accepts::during_compaction),
    ("inbox", fmsg::large_inboxes_and_deep_threads),
    ("commands", commands::commands_and_routes),
    ("gateway", on_the_real_gateway),
];

static BINARY: LazyLock<PathBuf> = LazyLock::new(static_binary);

fn main() {
    let chosen: Vec<_> = std::env::args().skip(1).collect();
    let names: Vec<_> = PARTS.iter().map(|(name, _)| *name).collect();
    assert!(chosen.iter().all(|name| names.contains(&name.as_str())), "the parts are {names:?}");
    LazyLock::force(&BINARY);
    report::heading();
    for (_, part) in
        PARTS.iter().filter(|(name, _)| chosen.is_empty() || chosen.iter().any(|chosen| chosen == name))
    {
        part();
    }
}

/// The acceptance suite has the gateway, so it takes this figure.
fn on_the_real_gateway() {
    let mut suite = Command::new(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/gateway/run"));
    let output = suite.args(["2026.9.6", "speed"]).stderr(Stdio::inherit()).output().unwrap();
    match String::from_utf8_lossy(&output.stdout).lines().find(|line| line.starts_with("| ")) {
        Some(row) => println!("{row}"),
        None => report::skipped("A turn on the real gateway", "`tests/gateway/run` did not get that far"),
    }
}

/// A home with these channels, and no limit on guests' turns. Scratch homes are under `TMPDIR`.
fn rig(channels: Value) -> Rig {
    rig_of(&BINARY, channels)
}

fn rig_of(binary: &Path, channels: Value) -> Rig {
    Rig::new(binary, serde_json::json!({"channels": channels, "maxGuestTurnsPerHour": 0}))
}
