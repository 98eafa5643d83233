//! `queue` and `trace`, beside a daemon and without one.

use fakes::rig::Rig;
use serde_json::{Value, json};

use crate::fmsg::{ALICE, BOB, Post, text_of};

fn states(rig: &Rig, options: &[&str]) -> Vec<String> {
    let rows = rig.run(&[&["queue", "--json"], options].concat()).exits(0).json();
    rows.as_array().unwrap().iter().map(|row| text_of(&row["state"]).to_owned()).collect()
}

fn first_entry(rig: &Rig, state: &str) -> String {
    rig.run(&["queue", "list", "--json", "--state", state]).json()[0]["entry"].to_string()
}

/// A stopped daemon, with mail that failed, mail that is uncertain, and two that wait.
fn troubled() -> Post {
    let post = Post::newer().with_top("maxTurnAttempts", json!(1));
    let (daemon, mut agent) = post.start_with_agent();
    post.write(ALICE, "private words");
    let turn = agent.turn();
    agent.end(&turn, "error");
    post.write(BOB, "private words");
    let turn = agent.turn();
    agent.ask(&turn, "tool", json!({})).unwrap();
    agent.end(&turn, "error");
    drop(agent);
    post.rig.until_status("the agent to go", |status| status["agent"]["linked"] == false);
    post.write(ALICE, "private words");
    post.write(ALICE, "private words");
    post.wait_for_waiting(2);
    assert_eq!(daemon.terminate(), 0);
    post
}

#[test]
fn it_lists_what_waits_and_what_failed_with_no_daemon_no_credential_and_no_text() {
    let post = troubled().with("apiKey", json!("${UNSET}"));
    let ledger = post.rig.ledger();
    assert_eq!(states(&post.rig, &[]), ["failed", "uncertain", "waiting", "waiting"]);
    assert_eq!(states(&post.rig, &["--state", "Waiting", "--limit", "1"]), ["waiting"]);
    assert_eq!(states(&post.rig, &["--channel", "ama2"]), [""; 0]);
    let table = post
        .rig
        .run(&["queue", "--limit", "3"])
        .exits(0)
        .says("the model failed")
        .says("3 of 4")
        .says("not running")
        .out;
    let columns: Vec<_> = table.lines().map(|line| line.find("from @").or(line.find("PEER"))).collect();
    assert!(columns.iter().all(|column| *column == columns[0]) && !table.contains("private"), "{table}");
    assert_eq!(post.rig.ledger(), ledger);

    post.rig
        .run(&["queue", "drop", &first_entry(&post.rig, "waiting"), "999999"])
        .exits(1)
        .says("no entry 999999");
    post.rig.run(&["queue", "drop", "--all"]).exits(0);
    assert_eq!(states(&post.rig, &[]), ["waiting"]);
    assert_eq!(states(&post.rig, &["--all"]), ["failed", "uncertain", "dropped", "waiting"]);
}

#[test]
fn retrying_all_leaves_what_is_uncertain_until_that_is_named() {
    let post = troubled();
    post.rig.run(&["queue", "retry", "--all"]).exits(0).says("left 1 uncertain").says("next start");
    let _running = post.start_with_echo();
    post.rig.until_ended("fmsg", "answered", 3);
    assert_eq!(states(&post.rig, &[]), ["uncertain"]);
    let uncertain = first_entry(&post.rig, "uncertain");
    post.rig.run(&["queue", "retry", "--all", "--state", "uncertain"]).exits(0).says("queued again");
    post.rig.run(&["queue", "retry", &uncertain]).exits(1).says("already retried");
    post.rig.until_ended("fmsg", "answered", 4);
    post.rig.run(&["queue"]).exits(0).says("nothing waits");
    assert_eq!(post.sent_texts().len(), 4);
}

#[test]
fn a_trace_joins_the_mail_its_retry_and_the_reply_under_any_of_their_ids() {
    let post = Post::new(fakes::fmsg::Config { first_id: 7000, ..fakes::fmsg::Generation::New.into() });
    let post = post.with_top("maxTurnAttempts", json!(1));
    let (_daemon, mut agent) = post.start_with_agent();
    let id = post.write(ALICE, "private \u{1b}[2J words");
    let turn = agent.turn();
    agent.end(&turn, "error");
    let entry = first_entry(&post.rig, "failed");
    post.rig.run(&["queue", "retry", &entry]).exits(0);
    let turn = agent.turn();
    agent.answer(&turn, "private answer");
    let reply = post.host.wait_for_reply(id).id;
    post.rig.until_ended("fmsg", "answered", 1);

    for name in [entry.clone(), id.to_string(), format!("fmsg:{reply}")] {
        let ran = post.rig.run(&["trace", &name, "--json"]).exits(0);
        let pick = |list: &str, member: &str| -> Vec<Value> {
            ran.json()[0][list].as_array().unwrap().iter().map(|item| item[member].clone()).collect()
        };
        assert_eq!(pick("entries", "state"), ["failed", "answered", "sent"]);
        let mut events = pick("events", "event");
        events.retain(|event| ["received", "started", "queued", "sent"].contains(&text_of(event)));
        assert_eq!(events, ["received", "started", "received", "started", "queued", "sent"]);
        assert!(!ran.out.contains("private"));
    }
    let with_text =
        post.rig.run(&["trace", &entry, "--text"]).exits(0).says("| private answer").says("the model failed");
    assert!(!with_text.out.contains('\u{1b}'));
    post.rig.run(&["trace", &format!("ama2:{id}")]).exits(1).says("no entry or message");
}
