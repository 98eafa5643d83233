//! What `docs/guarantees.md` promises, on the real binary with all three channels.

mod bad_input;
mod bad_peers;
mod clock;
mod damage;
mod disk;
mod fixtures;
mod kills;
mod limits;
mod past_limits;
mod secrets;
mod syscalls;

use std::fs;
use std::path::Path;

use clawpost::api::generate_owner_secret;
use fakes::fmsg::Mail;
use fakes::rig::{Process, Ran};
use fakes::wait::until;
use fakes::world::{OWNER, US, World};
use serde_json::{Value, json};

fn world() -> World {
    World::new(env!("CARGO_BIN_EXE_clawpost"))
}

/// Also gives the owner's secret.
fn world_with_approvals() -> (World, String) {
    let (secret, hash) = generate_owner_secret();
    (world().with("approvals.secretHash", hash), secret)
}

/// Waits until a request with this title is stored, and gives its id.
#[track_caller]
fn request_id(world: &World, title: &str) -> String {
    let find = || world.rig.records("asked").into_iter().find(|asked| asked["title"] == title);
    until("the request to be stored", find)["id"].as_str().unwrap().to_owned()
}

/// How many turns the gateway has run with this text.
fn hooks_with(world: &World, text: &str) -> usize {
    world.gateway.runs().iter().filter(|run| run.message().contains(text)).count()
}

/// The names in a folder, sorted.
fn names_in(folder: &Path) -> Vec<String> {
    let entries = fs::read_dir(folder).into_iter().flatten();
    let mut names: Vec<_> = entries.map(|entry| entry.unwrap().file_name().into_string().unwrap()).collect();
    names.sort();
    names
}

/// Compacts a daemon that keeps no bodies, and asserts that its home holds nothing but its own state.
#[track_caller]
fn assert_no_litter(world: &World) {
    world.wait_until_empty();
    until("the stored files to go", || {
        world.rig.run(&["ledger", "compact"]).code == 0
            && names_in(&world.rig.home().join("files")).is_empty()
    });
    let mut names = names_in(&world.rig.home());
    names.retain(|name| !name.starts_with("ledger.jsonl.torn-"));
    let own = "channel-status.json config.json control.sock files ledger.jsonl ledger.lock link.sock";
    assert_eq!(names.join(" "), own);
    world.rig.run(&["ledger", "verify"]).exits(0);
}
