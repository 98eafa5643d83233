//! Seeded cases for what the networks send.

use std::collections::HashMap;

use fakes::ama2::{OWNER_ID, Post};
use fakes::http::{Fault, On, Peer, Request, Response, SocketAction};
use fastrand::Rng;

use super::*;
use crate::seeded::{each_seed, jumble};

/// Replaces one member or item, at any depth.
fn mangle(random: &mut Rng, value: &mut Value) {
    let children: Vec<&mut Value> = match value {
        Value::Object(members) => members.values_mut().collect(),
        Value::Array(items) => items.iter_mut().collect(),
        _ => Vec::new(),
    };
    if let Some(child) = random.choice(children).filter(|_| random.u8(..10) > 0) {
        return mangle(random, child);
    }
    let odd = json!([
        null,
        true,
        0,
        -1,
        1,
        u64::MAX,
        i64::MAX,
        1e308,
        "",
        "@",
        "@:@İ",
        "../\u{0}",
        [],
        {},
        [null],
        [{}]
    ]);
    *value = random.choice(odd.as_array().unwrap()).unwrap().clone();
}

#[test]
fn mangled_fmsg_frames_and_lists_stop_nothing_and_leave_a_ledger_that_opens() {
    let world = world().with("channels.fmsg.catchUpIntervalMs", 50);
    let (daemon, _agent) = (world.start(), world.echo());
    let root = world.mail("root");
    let id = world.host.post(Mail::new(OWNER, US, "hi").pid(root).attach("a.txt", "x"));
    world.host.add_to(id, OWNER, &["@bob@example.com"]);
    world.host.react(id, OWNER, "👍");
    let token = world.host.requests(On::upgrade())[0].bearer().unwrap().to_owned();
    let list = Request::new("GET", "/fmsg").with_bearer(&token);
    let sound = world.host.with(|core| core.respond(&list)).json().as_array().unwrap().clone();
    let entry = |random: &mut Rng| {
        let mut entry = random.choice(&sound).unwrap().clone();
        entry["id"] = json!(random.u64(1_000_000..1 << 62));
        (0..random.u8(1..4)).for_each(|_| mangle(random, &mut entry));
        entry
    };
    each_seed(200, |random| {
        let kind =
            random.choice(["new_msg", "new_msg", "recipients_added", "delivered", "trash", "reaction"]);
        world.host.on_sockets(SocketAction::Text(json!({"type": kind, "data": entry(random)}).to_string()));
    });
    each_seed(12, |random| {
        let page = Response::of_json(
            200,
            &(0..5).map(|_| entry(random)).filter(|entry| entry["id"].as_u64() > Some(0)).collect(),
        );
        let is_head = |request: &Request| request.query("offset").as_deref() == Some("0");
        world.host.fault(On::get("/fmsg").when(is_head).once(), Fault::Answer(page)).wait_for_hits(1);
    });
    world.host.wait_for_reply(world.mail("still there?"));
    assert!(world.rig.records("received").len() > 50);
    assert_eq!(daemon.terminate(), 0);
    let _daemon = world.start();
    world.host.wait_for_reply(world.mail("and after a restart?"));
}

#[test]
fn different_names_never_share_a_session_even_in_lower_case() {
    let world = world().with("maxConcurrentTurns", 64);
    let (_daemon, mut agent) = (world.start(), world.agent());
    let pieces = ["a", "A", ":", "_3a", "_", "\u{212a}", "k", "İ", "i", ":thread:1"];
    let mut random = Rng::with_seed(1);
    for _ in 0..60 {
        let name = format!("x{}", jumble(&mut random, &pieces, 2));
        world.backend.post(Post::new(OWNER_ID, &name).with("/payload/session_key", &*name));
        // fmsg takes letter case for the same address.
        let text = name.to_ascii_lowercase();
        world.host.post(Mail::new(&format!("@{name}@example.com"), US, &text));
    }
    let mut names = HashMap::new();
    for _ in 0..120 {
        let turn = agent.turn();
        let session = turn["session"].as_str().unwrap().to_lowercase();
        let (key, colons) = match session.rsplit_once(":thread:") {
            Some((sender, _)) if turn["channel"] == "fmsg" => (sender.to_owned(), 4),
            _ => (session.clone(), 2),
        };
        assert_eq!(session.matches(':').count(), colons, "{session}");
        assert_eq!(names.entry(key).or_insert(turn["text"].clone()), &turn["text"], "{session}");
        agent.end(&turn, "silent");
    }
    assert!(names.len() > 40);
}

#[test]
fn a_credential_that_lies_across_a_split_leaves_in_no_part() {
    let world = world().with("channels.fmsg.maxMessageBytes", 512);
    let (_daemon, mut agent) = (world.start(), world.agent());
    let mut random = Rng::with_seed(1);
    let mut expected = [String::new(), String::new()];
    for ((channel, part), expected) in [("fmsg", 512), ("ama2", 5000)].into_iter().zip(&mut expected) {
        for key in 0..40 {
            // With no space in it, the text is split where a part is full.
            let secret = crate::redaction::credential(&mut random);
            let before = "!".repeat(part - random.usize(1..secret.len()));
            let text = format!("{before}{secret}!!!");
            agent.request(json!({"type": "send", "key": format!("{channel}{key}"), "channel": channel, "text": text})).unwrap();
            *expected += &format!("{before}[redacted]!!!");
        }
    }
    world.wait_until_empty();
    let on_fmsg: String = world.host.sent_by(US).iter().map(|part| part.text()).collect();
    let on_ama2 =
        world.backend.sent_in(&world.backend.dm(OWNER_ID)).into_iter().map(|part| part.text).collect();
    assert!([on_fmsg, on_ama2] == expected);
}
