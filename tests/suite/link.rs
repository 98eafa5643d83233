//! What dies, and what must follow; and an agent that breaks the protocol.

use std::io::{BufRead, BufReader, Write};
use std::os::unix::net::UnixStream;

use fakes::rig::Agent;
use fakes::wait::LIMIT;
use serde_json::{Value, json};

use crate::fmsg::{ALICE, BOB, Post, US, text_of};
use crate::seeded::{each_seed, jumble};

#[test]
fn a_turn_outlives_the_daemon_and_a_repeated_reply_is_sent_once() {
    let post = Post::newer();
    let (daemon, mut agent) = (post.start(), post.rig.agent(json!({"boot": "one"})));
    let id = post.write(ALICE, "hi");
    let turn = agent.turn();
    agent.reply(&turn, 0, "first");
    daemon.kill();

    let (_daemon, mut agent) = (post.start(), post.rig.agent(json!({"boot": "one"})));
    let again = agent.turn();
    assert_eq!(
        [&again["turn"], &again["givenTo"], &again["replies"]],
        [&turn["turn"], &json!("one"), &json!(1)]
    );
    agent.reply(&turn, 0, "first");
    agent.reply(&turn, 1, "second");
    agent.end(&turn, "done");
    agent.end(&turn, "done");
    post.host.wait_for_read(id, US);
    assert_eq!(post.sent_texts(), ["first", "second"]);
}

#[test]
fn no_reader_can_take_a_character_of_the_mail_for_the_end_of_a_frame() {
    const LINE_ENDS: [char; 7] = ['\r', '\u{b}', '\u{c}', '\u{1e}', '\u{85}', '\u{2028}', '\u{2029}'];
    let (post, text) = (Post::newer(), format!("a\\{}b", String::from_iter(LINE_ENDS.iter().rev())));
    let _daemon = post.start();
    post.write(ALICE, &text);
    let mut link = UnixStream::connect(post.rig.home().join("link.sock")).unwrap();
    link.set_read_timeout(Some(LIMIT)).unwrap();
    writeln!(link, "{}", json!({"type": "hello", "link": 1, "boot": "one"})).unwrap();
    let mut lines = BufReader::new(link).lines().map(Result::unwrap);
    let turn = lines.find(|line| line.starts_with(r#"{"type":"turn""#)).unwrap();
    assert!(!turn.contains(LINE_ENDS), "{turn:?}");
    assert_eq!(serde_json::from_str::<Value>(&turn).unwrap()["text"], text);
}

#[test]
fn mail_waits_for_an_agent_and_status_says_so() {
    let post = Post::newer();
    let _daemon = post.start();
    let id = post.write(ALICE, "hi");
    post.wait_for_waiting(1);
    post.rig.run(&["status"]).exits(1).says("no agent is linked");
    assert!(!post.host.is_read(id, US));
    let _agent = post.rig.echo(&[]);
    post.host.wait_for_reply(id);
    post.rig.run(&["status"]).exits(0);
}

#[test]
fn turns_that_an_agent_forgot_run_again_and_the_old_attempts_are_shut_out() {
    let post = Post::newer();
    let (_daemon, mut agent) = post.start_with_agent();
    (0..10).for_each(|number| _ = post.write(ALICE, &number.to_string()));
    let forgotten: Vec<_> = (0..10).map(|_| agent.turn()).collect();
    drop(agent);

    let mut agent = post.agent();
    for turn in agent.pending("turn") {
        agent.end(&turn, "lost");
    }
    for old in &forgotten {
        let turn = agent.turn();
        assert_eq!(turn["attempt"], 2);
        assert!(agent.ask(old, "reply", json!({"index": 0, "text": "late"})).unwrap_err().contains("over"));
        agent.answer(&turn, "ok");
    }
    post.rig.until_ended("fmsg", "answered", 10);
    assert_eq!(post.sent_texts(), ["ok"; 10]);
}

#[test]
fn a_failing_turn_is_tried_three_times_and_its_error_reaches_no_peer() {
    let post = Post::newer();
    let (_daemon, mut agent) = post.start_with_agent();
    let id = post.write(ALICE, "hi");
    for outcome in ["error", "done", "error"] {
        let turn = agent.turn();
        assert!(!post.host.is_read(id, US));
        agent.end(&turn, outcome);
    }
    assert_eq!(post.rig.wait_for_ending("failed"), "after 3 attempts: the model failed");
    post.host.wait_for_read(id, US);
    assert_eq!(post.host.sent_count(US), 0);

    post.rig.run(&["queue", "retry", &post.rig.records("received")[0]["seq"].to_string()]).exits(0);
    let turn = agent.turn();
    agent.answer(&turn, "at last");
    assert_eq!(post.host.wait_for_reply(id).text(), "at last");
}

#[test]
fn a_turn_that_has_acted_is_never_run_again() {
    let post = Post::newer();
    let (_daemon, mut agent) = post.start_with_agent();
    let acts = [
        ("tool", json!({})),
        ("reply", json!({"index": 0, "text": "half"})),
        ("end", json!({"outcome": "lost", "toolRan": true})),
    ];
    for (kind, members) in acts {
        post.write(ALICE, "hi");
        let turn = agent.turn();
        agent.ask(&turn, kind, members).unwrap();
        agent.end(&turn, "error");
    }
    post.rig.until_ended("fmsg", "uncertain", 3);
    assert_eq!((post.rig.records("started").len(), post.sent_texts()), (3, vec!["half".to_owned()]));
}

#[test]
fn a_turn_that_never_ends_is_cancelled_and_its_conversation_moves() {
    let post = Post::newer().with_top("turnTimeoutMs", json!(100)).with_top("maxTurnAttempts", json!(1));
    let (_daemon, mut agent) = post.start_with_agent();
    post.write_under(post.write(ALICE, "hangs"), ALICE, "next");
    let turn = agent.turn();
    assert_eq!(agent.next("cancel")["turn"], turn["turn"]);
    assert_eq!(agent.turn()["text"], "next");
    assert!(post.rig.wait_for_ending("failed").contains("turnTimeoutMs"));
}

#[test]
fn conversations_share_the_slots_in_turn() {
    let post = Post::newer().with_top("maxConcurrentTurns", json!(1));
    let _daemon = post.start();
    for from in [ALICE, BOB] {
        let second = post.write_under(post.write(from, "1"), from, "2");
        post.write_under(second, from, "3");
    }
    post.wait_for_waiting(6);
    let mut agent = post.agent();
    for (from, text) in [(ALICE, "1"), (BOB, "1"), (ALICE, "2"), (BOB, "2"), (ALICE, "3"), (BOB, "3")] {
        let turn = agent.turn();
        assert_eq!((text_of(&turn["peer"]), text_of(&turn["text"])), (from, text));
        assert!(agent.pending("turn").is_empty());
        agent.end(&turn, "silent");
    }
}

#[test]
fn the_policy_is_a_chat_unless_widened() {
    for (widened, guest) in [
        (Value::Null, json!(["message"])),
        (json!(["read"]), json!(["message", "read"])),
        (json!(["*"]), json!(["*"])),
    ] {
        let post = Post::newer().with_top("guestTools", widened);
        let (_daemon, mut agent) = post.start_with_agent();
        assert_eq!(agent.next("state")["policy"]["fmsg"]["guest"], guest);
    }
}

#[test]
fn another_version_and_a_second_agent_are_turned_away() {
    let post = Post::newer();
    let _daemon = post.start();
    let refusal = |version: u32| {
        let mut agent = Agent::dial(&post.rig.home().join("link.sock")).unwrap();
        agent.write(format!("{}\n", json!({"type": "hello", "link": version, "boot": "b"})).as_bytes());
        agent.next("refused")["code"].clone()
    };
    post.write(ALICE, "stays queued");
    assert_eq!(refusal(2), "version");
    post.rig.run(&["status"]).exits(1).says("link version 2").says("clawpost setup");
    let mut agent = post.agent();
    assert_eq!(refusal(1), "busy");
    assert_eq!(agent.turn()["text"], "stays queued");
}

#[test]
fn the_link_refuses_what_is_not_its_business_or_is_too_large() {
    let post = Post::newer().with("mediaMaxBytes", json!(300_000));
    let (daemon, mut agent) = post.start_with_agent();
    post.write(ALICE, "hi");
    let turn = agent.turn();
    for kind in ["approve", "retry", "drop", "status"] {
        assert!(agent.request(json!({"type": kind})).unwrap_err().contains("no request"));
    }
    assert!(agent.request(json!({"type": "read", "file": "../config.json"})).is_err());
    assert!(agent.upload("big", &[0; 300_001]).unwrap_err().contains("mediaMaxBytes"));
    let long = json!({"index": 0, "text": "x".repeat((1 << 20) + 1)});
    assert!(agent.ask(&turn, "reply", long).unwrap_err().contains("limit"));
    agent.write(&vec![b' '; 9 << 20]);
    assert_eq!(agent.find(|_| false), None);
    assert!(daemon.figure("VmHWM") < 32 << 10);
    assert_eq!(post.agent().turn()["turn"], turn["turn"]);
}

#[test]
fn no_frame_brings_the_daemon_down() {
    let post = Post::newer();
    let _daemon = post.start();
    post.write(ALICE, "hi");
    let kinds = ["hello", "reply", "tool", "end", "send", "call", "read", "write", "x"];
    let members = [
        r#","turn":"TURN""#,
        r#","turn":7"#,
        r#","index":4294967295"#,
        r#","index":-1"#,
        r#","text":"\u0000é""#,
        r#","text":null"#,
        r#","files":[{}]"#,
        r#","files":[{"upload":"1"}]"#,
        r#","key":"k","channel":"fmsg""#,
        r#","tool":"react","args":[]"#,
        r#","to":"@""#,
        r#","data":"AAAA""#,
        r#","data":"!""#,
        r#","upload":{}"#,
        r#","file":"","offset":18446744073709551615"#,
        r#","owners":["",":"]"#,
        r#","outcome":"lost""#,
        r#","id":[]"#,
        "\u{feff}",
        "{",
    ];
    each_seed(60, |random| {
        let mut agent = post.agent();
        let turn = agent.pending("turn").pop().unwrap_or_default();
        for _ in 0..20 {
            let members =
                jumble(random, &members, 4).replace("TURN", turn["turn"].as_str().unwrap_or_default());
            agent.write(
                format!("{{\"type\":\"{}\"{members}}}\r\n", kinds[random.usize(..kinds.len())]).as_bytes(),
            );
        }
    });
    let _agent = post.rig.echo(&[]);
    post.host.wait_for_reply(post.write(BOB, "still there?"));
    post.rig.run(&["ledger", "verify"]).exits(0);
}
