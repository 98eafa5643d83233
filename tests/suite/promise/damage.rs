//! Each file in the home emptied, cut, bit-flipped or removed.

use std::time::Duration;

use super::*;

type Harm = fn(&[u8]) -> Option<Vec<u8>>;

const HARMS: [(&str, Harm); 4] = [
    ("emptied", |_| Some(Vec::new())),
    ("cut", |bytes| Some(bytes[..bytes.len().saturating_sub(5)].to_vec())),
    ("flipped", |bytes| {
        let flip = |(place, byte): (usize, &u8)| if place == bytes.len() / 2 { byte ^ 0x80 } else { *byte };
        Some(bytes.iter().enumerate().map(flip).collect())
    }),
    ("removed", |_| None),
];

/// A stopped daemon's home, with a refreshed credential, one message answered, and one with a file waiting.
fn used() -> World {
    let world = world();
    world.backend.with(|core| core.config.credential_life = Some(Duration::from_secs(2)));
    let (daemon, mut agent) = (world.start(), world.agent());
    world.backend.with(|core| core.config.credential_life = None);
    let id = world.mail("answered");
    let turn = agent.turn();
    agent.answer(&turn, "once");
    world.host.wait_for_read(id, US);
    world.host.post(Mail::new(OWNER, US, "waiting").attach("a.txt", "the file's content"));
    agent.turn();
    drop(agent);
    until("a refresh", || world.rig.home().join("ama2-credential.json").exists());
    assert_eq!(daemon.terminate(), 0);
    world
}

#[test]
fn each_file_is_done_without_or_named_and_nothing_starts_afresh() {
    let world = used();
    let (home, stored) = (world.rig.home(), names_in(&world.rig.home().join("files")));
    let names = names_in(&home).into_iter().filter(|name| name != "files");
    let names = names.chain(stored.iter().map(|name| format!("files/{name}")));
    let whole: Vec<_> = names.map(|name| (fs::read(home.join(&name)).unwrap(), name)).collect();
    assert_eq!(whole.len(), 6, "a new file in the home needs a line below");

    for ((bytes, name), (how, harm)) in whole.iter().flat_map(|file| HARMS.map(|harm| (file, harm))) {
        eprintln!("{name} {how}");
        whole.iter().for_each(|(bytes, name)| fs::write(home.join(name), bytes).unwrap());
        let harmed = harm(bytes);
        match &harmed {
            Some(bytes) => fs::write(home.join(name), bytes).unwrap(),
            None => fs::remove_file(home.join(name)).unwrap(),
        }
        let refusal = match (name.as_str(), how) {
            ("config.json", _) => Some(78),
            ("ledger.jsonl", "emptied" | "flipped" | "removed") => Some(65),
            _ => None,
        };
        if let Some(code) = refusal {
            world.rig.run(&["run"]).exits(code).says(name);
            assert_eq!((fs::read(home.join(name)).ok(), &names_in(&home.join("files"))), (harmed, &stored));
            continue;
        }
        let (logged, _daemon, mut agent) = (world.rig.log().len(), world.rig.start(), world.agent());
        let turn = agent.turn();
        assert_eq!((&turn["text"], agent.pending("turn").len()), (&json!("waiting"), 0));
        if name.starts_with("files/") {
            let read = agent.request(json!({"type": "read", "file": turn["files"][0]["file"]}));
            assert!(read.unwrap_err().contains(name));
        } else {
            assert_eq!(agent.download(&turn["files"][0]), b"the file's content");
        }
        if name == "ledger.jsonl" || (name == "ama2-credential.json" && harmed.is_some()) {
            assert!(world.rig.log()[logged..].contains(name));
        }
    }
    assert_eq!(world.host.sent_count(US), 1);
}

#[test]
fn a_damaged_file_is_not_sent_and_its_text_says_so() {
    for (_, harm) in HARMS {
        let world = world();
        let _daemon = world.start();
        let held = world.host.fault(fakes::http::On::post("/fmsg"), fakes::http::Fault::Stall);
        world.rig.run(&["send", "--channel", "fmsg", "--attach", "Cargo.toml", "see"]).exits(0);
        let files = world.rig.home().join("files");
        let path = files.join(&names_in(&files)[0]);
        harm(&fs::read(&path).unwrap())
            .map_or_else(|| fs::remove_file(&path), |bytes| fs::write(&path, bytes))
            .unwrap();
        held.lift();
        assert!(world.rig.wait_for_ending("failed").contains("Cargo.toml"));
        let sent = &world.host.sent_by(US)[0];
        assert!(sent.attachments.is_empty() && sent.text().contains("Cargo.toml was not sent"));
        assert!(!sent.text().contains(files.to_str().unwrap()));
    }
}

#[test]
fn only_a_repair_starts_a_used_home_without_its_ledger() {
    let world = world();
    let running = (world.start(), world.echo());
    world.host.wait_for_read(world.mail("answered"), US);
    drop(running);
    fs::remove_file(world.rig.ledger_path()).unwrap();
    for command in [&["run"][..], &["queue"], &["trace", "1"], &["ledger", "verify"], &["ledger", "compact"]]
    {
        world.rig.run(command).exits(65).says("ledger.jsonl is missing").says("clawpost ledger repair");
    }
    world.rig.run(&["check"]).says("ledger.jsonl is missing");
    let unread = world.mail("unread");
    world.rig.run(&["ledger", "repair"]).exits(0).says("a new ledger");
    let _running = (world.start(), world.echo());
    world.host.wait_for_read(unread, US);
    assert_eq!(world.host.sent_count(US), 2);
}

#[test]
fn the_last_record_cut_at_any_byte_is_followed_by_a_new_one_that_lasts() {
    // The list of owners is the shortest record that holds text of our choice.
    let record = |world: &World, owner: &str| {
        let daemon = world.rig.start();
        world.rig.agent(json!({"owners": [owner]})).pending("turn");
        daemon.kill();
    };
    let world = world().with("channels.fmsg.enabled", false).with("channels.ama2.enabled", false);
    record(&world, "é€𝄞");
    let whole = world.rig.ledger();
    let start = whole.trim_end().rfind('\n').unwrap() + 1;
    assert!(whole[start..].contains("é€𝄞"), "{whole}");
    for end in start..whole.len() {
        fs::write(world.rig.ledger_path(), &whole.as_bytes()[..end]).unwrap();
        let owner = format!("after {end}");
        record(&world, &owner);
        let _daemon = world.rig.start();
        assert_eq!(world.rig.status()["owners"], json!([owner]));
    }
}
