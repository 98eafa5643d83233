//! Homes that released versions wrote, in `tests/fixtures/<version>`. Every later version must open them whole.
//! A fixture is never changed. A version with a new record type adds its own:
//!
//! ```sh
//! cargo test --test suite promise::fixtures::write -- --ignored
//! ```

use std::collections::BTreeSet;
use std::path::PathBuf;

use clawpost::engine::{Outcome, Record};
use fakes::ama2::Post;
use fakes::fmsg::Delivery;
use fakes::http::{Fault, On};
use fakes::shim;

use super::*;

const FIXTURES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fixtures");
const GUEST: &str = "@guest@example.com";
const REMOTE: &str = "@zoe@remote.example";

#[test]
fn the_fixtures_hold_every_record_type_and_outcome() {
    let (mut types, mut outcomes) = (BTreeSet::new(), BTreeSet::new());
    for fixture in fixtures() {
        types.extend(
            lines(&fixture).iter().flat_map(|line| line["record"].as_object().unwrap().keys().cloned()),
        );
        outcomes.extend(entries(&fixture).iter().map(|entry| entry["state"].as_str().unwrap().to_owned()));
    }
    assert_eq!(&variants::<Record>() - &types, BTreeSet::new());
    assert_eq!(&variants::<Outcome>() - &outcomes, BTreeSet::new());
}

#[test]
fn each_fixture_opens_whole_and_its_open_entries_go_on() {
    for fixture in fixtures() {
        let (world, secret) = world_with_approvals();
        copy_state(&fixture, &world.rig.home());
        // As of the day it was written, or its entries would have expired.
        let written = lines(&fixture).last().unwrap()["at"].as_i64().unwrap();
        shim::preload_switches(&world.rig);
        shim::switch(&world.rig, "clock", (written - clawpost::office::wall_time() as i64) / 1000 + 2);

        let records = lines(&fixture).len() - 2;
        world.rig.run(&["ledger", "verify"]).exits(0).says(&format!("sound: {records} records"));
        let assert_listed = || {
            let (expected, listed) = (entries(&fixture), listing(&world));
            assert_eq!(listed.len(), expected.len());
            for (expected, listed) in expected.iter().zip(&listed) {
                expected
                    .as_object()
                    .unwrap()
                    .iter()
                    .for_each(|(name, value)| assert_eq!(&listed[name], value, "{expected}"));
            }
        };
        assert_listed();
        world.rig.run(&["ledger", "compact"]).exits(0);
        assert_listed();

        // These peers do not know its mail, so the turn is only taken.
        let (_daemon, mut agent) = (world.rig.start(), world.agent());
        let turn = agent.turn();
        assert_eq!((&turn["text"], agent.download(&turn["files"][0])), (&json!("open é"), b"content".into()));
        world.rig.run(&["notify", "--key", "k", "delivered"]).exits(0).says("already queued");
        world.rig.run_with_input(&["approve", &request_id(&world, "open")], secret.as_bytes()).exits(0);
        until("the open notice", || hooks_with(&world, "open notice") == 1);
    }
}

#[test]
#[ignore = "adds this version's fixture"]
fn write() {
    let folder = Path::new(FIXTURES).join(env!("CARGO_PKG_VERSION"));
    assert!(!folder.exists(), "this version has its fixture");
    let (world, secret) = world_with_approvals();
    let world = (world.with("channels.fmsg.allowAllUsers", false).with("maxGuestTurnsPerHour", 1))
        .with("channels.fmsg.allowedUsers", json!([OWNER, GUEST]))
        .with("channels.fmsg.catchUpIntervalMs", 100);
    let daemon = world.start();
    end_mail_every_way(&world);
    end_letters_every_way(&world);
    for (title, answer, code) in [("approved", "approve", 0), ("rejected", "deny", 1)] {
        let asker = world.rig.spawn(&["ask", "--title", title, "--option", "a=A"]);
        until("the owner to be asked", || hooks_with(&world, title) == 1);
        let answer = [answer, &request_id(&world, title), ["--option", "--reason"][code], "a"];
        world.rig.run_with_input(&answer, secret.as_bytes()).exits(0);
        assert_eq!(asker.wait(), code as i32);
    }
    world.rig.run(&["ask", "--title", "expired", "--timeout", "1s"]).exits(2);
    world.post("/api/approvals", &json!({"title": "open"}));
    world.wait_until_empty();

    world.host.post(Mail::new(OWNER, US, "open é").attach("a.txt", "content"));
    until("the download", || world.rig.ledger().contains(r#""name":"a.txt""#));
    world.gateway.fault(On::any(), Fault::retry_after(429, 600));
    world.rig.run(&["notify", "open notice"]).exits(0);
    until("a refusal", || world.rig.ledger().contains("OpenClaw 429"));
    assert_eq!(daemon.terminate(), 0);
    // Line ends that an editor changed call for a repair, and lose no record.
    fs::write(world.rig.ledger_path(), world.rig.ledger().replace('\n', "\r\n")).unwrap();
    world.rig.run(&["ledger", "repair"]).exits(0);

    copy_state(&world.rig.home(), &folder);
    let listed: String = listing(&world).iter().map(|entry| format!("{entry}\n")).collect();
    fs::write(folder.join("entries.jsonl"), listed).unwrap();
}

fn end_mail_every_way(world: &World) {
    let mut agent = world.agent();
    let first = world.host.post(Mail::new(GUEST, US, "answered"));
    let turn = agent.turn();
    agent.answer(&turn, "an answer");
    world.host.wait_for_read(first, US);
    world.rig.run(&["ledger", "compact"]).exits(0);

    world.host.wait_for_read(world.host.post(Mail::new(GUEST, US, "suppressed")), US);
    let denied = world.host.post(Mail::new("@stranger@example.com", US, "denied"));
    world.host.wait_for_read(denied, US);
    until("it to be listed", || {
        world.rig.records("marked").iter().any(|marked| marked["ids"] == json!([denied]))
    });
    world.host.purge(denied, US);
    until("it to be forgotten", || !world.rig.records("unmarked").is_empty());

    world.backend.post(Post::new(&world.backend.user("Ann"), "answered on its second try"));
    let turn = agent.turn();
    agent.end(&turn, "error");
    let turn = agent.turn();
    agent.answer(&turn, "an answer");
    for (outcome, acts) in [("silent", false), ("error", true)] {
        world.mail(outcome);
        let turn = agent.turn();
        acts.then(|| agent.ask(&turn, "tool", json!({})).unwrap());
        agent.end(&turn, outcome);
    }
    drop(agent);
    world.mail("dropped");
    let mail = until("it to be stored", || {
        world.rig.records("received").pop().filter(|mail| mail["body"]["text"] == "dropped")
    });
    world.rig.run(&["queue", "drop", &mail["seq"].to_string()]).exits(0);
    world.rig.run(&["queue", "drop", "--all", "--state", "suppressed"]).exits(0);
}

fn end_letters_every_way(world: &World) {
    world.host.set_delivery(REMOTE, Delivery::Bounced(100));
    world.rig.run(&["send", "--channel", "fmsg", "--to", REMOTE, "bounced"]).exits(0);
    until("the bounce", || !world.rig.records("bounced").is_empty());
    world.rig.run(&["send", "--channel", "ama2", "sent"]).exits(0);
    world.rig.run(&["notify", "--key", "k", "delivered"]).exits(0);
    world.wait_until_empty();
    world.gateway.with(|core| core.config.reports_completion = false);
    world.rig.run(&["notify", "admitted"]).exits(0);
    world.wait_until_empty();
}

fn fixtures() -> Vec<PathBuf> {
    let paths = names_in(Path::new(FIXTURES)).into_iter().map(|name| Path::new(FIXTURES).join(name));
    let folders: Vec<_> = paths.filter(|path| path.is_dir()).collect();
    assert!(!folders.is_empty());
    folders
}

fn lines(fixture: &Path) -> Vec<Value> {
    json_lines(&fixture.join("ledger.jsonl"))
}

/// What the version that wrote it listed.
fn entries(fixture: &Path) -> Vec<Value> {
    json_lines(&fixture.join("entries.jsonl"))
}

fn json_lines(path: &Path) -> Vec<Value> {
    fs::read_to_string(path).unwrap().lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

/// Each entry as `queue` lists it, with the texts that `trace` shows.
fn listing(world: &World) -> Vec<Value> {
    let mut entries = world.rig.run(&["queue", "--all", "--json"]).json().as_array().unwrap().clone();
    for entry in &mut entries {
        let stories = world.rig.run(&["trace", &entry["entry"].to_string(), "--json", "--text"]).json();
        let events = stories.as_array().unwrap().iter().flat_map(|story| story["events"].as_array().unwrap());
        let own = events.filter(|event| event["entry"] == entry["entry"]);
        entry["texts"] = own.filter_map(|event| event.get("text").cloned()).collect();
    }
    entries
}

fn copy_state(from: &Path, to: &Path) {
    fs::create_dir_all(to.join("files")).unwrap();
    let files = names_in(&from.join("files")).into_iter().map(|name| format!("files/{name}"));
    files
        .chain(["ledger.jsonl".into()])
        .for_each(|name| _ = fs::copy(from.join(&name), to.join(name)).unwrap());
}

/// serde names them all when it meets one that it does not know.
fn variants<T: serde::de::DeserializeOwned + std::fmt::Debug>() -> BTreeSet<String> {
    let error = serde_json::from_str::<T>(r#""?""#).unwrap_err().to_string();
    let names: BTreeSet<_> = error.split('`').skip(3).step_by(2).map(str::to_owned).collect();
    assert!(names.len() > 10, "{error}");
    names
}
