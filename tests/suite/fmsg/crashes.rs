//! Kill it at any instant.

use std::collections::HashSet;
use std::time::Duration;

use fakes::fmsg::Generation;
use fakes::http::{Fault, On};
use serde_json::json;

use super::*;

#[test]
fn two_hundred_kills_under_traffic_leave_one_answer_for_each_message() {
    for generation in Generation::BOTH {
        let post = Post::new(generation)
            .without_budgets()
            .with_top("ledger", json!({"compactAfter": 20, "history": 10}));
        post.start().kill();
        post.host.stop_logging();
        post.host.fault(On::post("/fmsg/*/send").every(5), Fault::HandleThenDrop);
        post.host.fault(On::post("/fmsg").every(23), Fault::HandleThenReset);
        let _agent = post.rig.echo(&["--delay", "3"]);
        let (mut random, mut ids) = (fastrand::Rng::with_seed(7), Vec::new());
        for _ in 0..200 {
            let daemon = post.rig.spawn(&["run"]);
            for _ in 0..3 {
                // The pauses pick the instant of the kill. Nothing waits on them.
                std::thread::sleep(Duration::from_micros(random.u64(..50_000)));
                let (from, text) = ([ALICE, BOB][ids.len() % 2], format!("m{}", ids.len()));
                let earlier = ids.len().checked_sub(2 * random.usize(1..4)).filter(|_| random.bool());
                ids.push(earlier.map_or_else(
                    || post.write(from, &text),
                    |parent| post.write_under(ids[parent], from, &text),
                ));
            }
            std::thread::sleep(Duration::from_micros(random.u64(..8_000)));
            daemon.kill();
        }
        let _daemon = post.start();
        ids.iter().for_each(|id| post.host.wait_for_read(*id, US));

        let answers = post.host.sent_by(US);
        for (number, id) in ids.iter().enumerate() {
            let texts: Vec<_> =
                answers.iter().filter(|answer| answer.pid == Some(*id)).map(|answer| answer.text()).collect();
            assert_eq!(texts, [format!("echo: m{number}")]);
        }
        let turns = post.rig.turns();
        let asked: HashSet<_> = turns.iter().map(|turn| text_of(&turn["messageId"])).collect();
        assert_eq!((answers.len(), turns.len(), asked.len()), (ids.len(), ids.len(), ids.len()));
        assert_eq!(post.host.violations(), [] as [&str; 0]);
        post.rig.run(&["ledger", "verify"]).exits(0);
    }
}

#[test]
fn a_kill_between_the_host_taking_a_reply_and_our_record_leaves_one_copy() {
    each_generation(|post| {
        let (mut daemon, _agent) = post.start_with_echo();
        let held = post.host.fault(On::post("/fmsg/*/send"), Fault::HandleThenStall);
        let id = post.write(ALICE, "once");
        for restarts in 1..=3 {
            held.wait_for_hits(restarts);
            assert!(!post.host.is_read(id, US));
            daemon.kill();
            daemon = post.rig.start();
        }
        held.lift();
        post.host.wait_for_read(id, US);
        assert_eq!(post.sent_texts(), ["echo: once"]);
        assert_eq!(post.rig.turns().len(), 1);
    });
}

#[test]
fn a_draft_whose_id_we_never_heard_is_used_rather_than_left() {
    each_generation(|post| {
        let (daemon, _agent) = post.start_with_echo();
        let held = post.host.fault(On::post("/fmsg").once(), Fault::HandleThenStall);
        let id = post.write(ALICE, "once");
        held.wait_for_hits(1);
        daemon.kill();
        let _daemon = post.start();
        post.host.wait_for_read(id, US);
        assert_eq!((post.sent_texts(), post.host.drafts_by(US).len()), (vec!["echo: once".to_owned()], 0));
    });
}
