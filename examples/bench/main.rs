//! `cargo run --release --example bench [PART…]`: drives the real binary from outside, and prints each
//! figure beside its baseline, measured in the same run on the same disk. Durability stays on.

mod accepts;
mod commands;
mod fmsg;
mod footprint;
mod hose;
mod latency;
mod redis;
mod report;

use std::path::PathBuf;
use std::sync::LazyLock;

use fakes::rig::{Rig, build_binary};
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
];

static BINARY: LazyLock<PathBuf> = LazyLock::new(build_binary);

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

/// A home with these channels, and no limit on guests' turns. Scratch homes are under `TMPDIR`.
fn rig(channels: Value) -> Rig {
    Rig::new(&*BINARY, serde_json::json!({"channels": channels, "maxGuestTurnsPerHour": 0}))
}
