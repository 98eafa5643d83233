//! The ledger file, as the real binary keeps, mends and refuses it.

use std::fs;
use std::os::unix::fs::PermissionsExt;

use serde_json::json;

use crate::fmsg::{ALICE, Post, US};

/// A stopped daemon's home, with one message answered and one waiting.
fn used() -> Post {
    let post = Post::newer();
    let (daemon, agent) = post.start_with_echo();
    post.host.wait_for_read(post.write(ALICE, "answered"), US);
    agent.kill();
    post.rig.until_status("the agent to go", |status| status["agent"]["linked"] == false);
    post.write(ALICE, "waiting é");
    post.wait_for_waiting(1);
    assert_eq!(daemon.terminate(), 0);
    post
}

fn saved_copies(post: &Post, kind: &str) -> Vec<Vec<u8>> {
    let paths = fs::read_dir(post.rig.home()).unwrap().map(|entry| entry.unwrap().path());
    paths
        .filter(|path| path.to_string_lossy().contains(&format!("jsonl.{kind}")))
        .map(|path| fs::read(path).unwrap())
        .collect()
}

#[test]
fn a_second_run_is_silent_and_reads_nothing() {
    let post = Post::newer();
    let _daemon = post.start();
    fs::write(post.rig.home().join("config.json"), "not even a config").unwrap();
    let second = post.rig.run(&["run"]).exits(0);
    assert_eq!((&*second.out, &*second.err), ("", ""));
    post.rig.run(&["ledger", "repair"]).exits(75).says("stop --hold");
    for name in ["ledger.jsonl", "ledger.lock", "files", "link.sock", "control.sock"] {
        assert_eq!(
            fs::metadata(post.rig.home().join(name)).unwrap().permissions().mode() & 0o077,
            0,
            "{name}"
        );
    }
}

#[test]
fn a_torn_tail_is_saved_cut_and_logged() {
    let post = used();
    let (whole, torn) = (fs::read(post.rig.ledger_path()).unwrap(), b"\0\0\0\n{\"seq\":99,\"record\":\"\xc3");
    fs::write(post.rig.ledger_path(), [&whole[..], torn].concat()).unwrap();
    post.rig.run(&["ledger", "verify"]).exits(0).says("unfinished write");
    assert_eq!(fs::read(post.rig.ledger_path()).unwrap().len(), whole.len() + torn.len());

    let (daemon, _agent) = post.start_with_echo();
    post.rig.until_ended("fmsg", "answered", 2);
    assert_eq!(saved_copies(&post, "torn"), [torn]);
    assert!(post.rig.log().contains("unfinished write"));
    daemon.kill();
    post.rig.run(&["ledger", "verify"]).exits(0);
}

#[test]
fn damage_is_refused_with_the_file_untouched() {
    let post = used();
    let whole = post.rig.ledger();
    let lines: Vec<_> = whole.split_inclusive('\n').collect();
    let damaged = [
        String::new(),
        lines[0].to_owned(),
        whole.replacen("answered", "answerex", 1),
        whole.replacen("waiting", "waitinh", 1),
        whole.replacen(lines[4], "", 1),
        whole.replacen(lines[4], &lines[4].repeat(2), 1),
        whole.replace('\n', "\r\n"),
        format!("\u{feff}{whole}"),
    ];
    for ledger in damaged {
        fs::write(post.rig.ledger_path(), &ledger).unwrap();
        for command in [&["run"][..], &["ledger", "verify"], &["ledger", "compact"]] {
            post.rig
                .run(command)
                .exits(65)
                .says("ledger.jsonl is damaged at line")
                .says("clawpost ledger repair");
        }
        assert_eq!(post.rig.ledger(), ledger);
    }
}

#[test]
fn a_newer_format_or_record_stops_the_start() {
    let post = Post::newer();
    let unknown = [
        vec![r#"{"ledger":{"format":2}}"#],
        vec![r#"{"ledger":{"format":1}}"#, r#"{"sealed":{}}"#, r#"{"novel":{}}"#],
    ];
    for records in unknown {
        let (mut ledger, mut prev) = (String::new(), 0);
        for record in records {
            let covered = format!(r#"{{"seq":0,"at":0,"batch":0,"prev":"{prev:08x}","record":{record}"#);
            prev = crc32fast::hash(covered.as_bytes());
            ledger += &format!("{covered},\"crc\":\"{prev:08x}\"}}\n");
        }
        fs::write(post.rig.ledger_path(), &ledger).unwrap();
        post.rig.run(&["run"]).exits(65).says("newer version");
        post.rig.run(&["ledger", "repair"]).exits(65);
        assert_eq!(post.rig.ledger(), ledger);
    }
}

#[test]
fn repair_keeps_the_original_and_neither_loses_mail_nor_repeats_an_answer() {
    for lost in ["\"ended\"", "\"queued\"", "waiting é", "\r\n"] {
        let post = used();
        let damaged = if lost == "\r\n" {
            post.rig.ledger().replace('\n', lost)
        } else {
            post.rig.ledger().replace(lost, "?")
        };
        fs::write(post.rig.ledger_path(), &damaged).unwrap();
        post.rig.run(&["ledger", "repair"]).exits(0).says("the original is saved as");
        assert_eq!(saved_copies(&post, "damaged"), [damaged.as_bytes()]);
        post.rig.run(&["ledger", "repair"]).exits(0).says("nothing to repair");

        let _running = post.start_with_echo();
        post.host.wait_for_sent(US, 2);
        post.wait_until_empty();
        assert_eq!(post.sent_texts(), ["echo: answered", "echo: waiting é"], "after losing {lost}");
    }
}

#[test]
fn compaction_drops_old_bodies_and_keeps_what_waits() {
    let post = used().with_top("ledger", json!({"keepBodiesHours": 0}));
    post.rig.run(&["ledger", "compact"]).exits(0).says("compacted from");
    let ledger = post.rig.ledger();
    assert!(
        !ledger.contains("echo: answered")
            && !ledger.contains(r#""text":"answered""#)
            && ledger.contains("waiting é")
    );
    assert_eq!(post.rig.endings().len(), 2);
    let _running = post.start_with_echo();
    post.rig.until_ended("fmsg", "answered", 2);
    assert_eq!(post.sent_texts(), ["echo: answered", "echo: waiting é"]);
}

#[test]
fn the_ledger_compacts_by_itself_and_a_denied_flood_leaves_only_ids() {
    let post = Post::newer()
        .with("allowAllUsers", json!(false))
        .with_top("ledger", json!({"compactAfter": 100, "history": 100}));
    let post = post.with("catchUpIntervalMs", json!(200));
    let _daemon = post.start();
    (0..3000).for_each(|_| _ = post.write(ALICE, &"spam ".repeat(100)));
    post.rig.until_ended("fmsg", "denied", 3000);
    fakes::wait::until("a small ledger", || post.rig.ledger().len() < 100_000);
    assert!(!post.rig.ledger().contains("spam"));
}

#[test]
fn no_new_work_is_taken_on_a_nearly_full_disk() {
    let post = Post::newer()
        .with_top("ledger", json!({"minFreeBytes": 1u64 << 60}))
        .with("catchUpIntervalMs", json!(50));
    let _running = post.start_with_echo();
    let id = post.write(ALICE, "hi");
    post.rig.run(&["send", "--channel", "fmsg", "hi"]).exits(75).says("disk is nearly full");
    post.rig.run(&["status"]).exits(1).says("disk is nearly full");
    assert!(post.rig.records("received").is_empty());

    post.rig.configure(|config| config["ledger"] = json!({}));
    post.rig.run(&["reload"]).exits(0);
    post.host.wait_for_reply(id);
}
