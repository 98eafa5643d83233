//! Kill it at any instant.

use std::time::Duration;

use fakes::ama2::FrameFault;

use super::*;

#[test]
fn two_hundred_kills_under_traffic_leave_one_stored_reply_for_each_delivery() {
    let site = Site::self_hosted()
        .with("longTask", json!({"phrases": ["long"]}))
        .with_top("maxGuestTurnsPerHour", 0)
        .with_top("ledger", json!({"compactAfter": 20, "history": 10}))
        .with_backend(|backend| (backend.max_attempts, backend.keeps_frames) = (u32::MAX, false));
    site.backend.stop_logging();
    site.backend.fault_frames(On::frame("reply.send").every(41), FrameFault::HandleThenDrop);
    site.backend.fault(On::post(SEND).every(5), Fault::HandleThenReset);
    let _agent = site.rig.echo(&["--delay", "3", "--owner", "ama2:owner"]);
    let senders = [site.alice.clone(), site.backend.user("Bob"), OWNER_ID.into()];
    let (mut random, mut posted) = (fastrand::Rng::with_seed(4), Vec::new());
    for _ in 0..200 {
        let daemon = site.rig.spawn(&["run"]);
        for _ in 0..3 {
            // The pauses pick the instant of the kill. Nothing waits on them.
            std::thread::sleep(Duration::from_micros(random.u64(..50_000)));
            let text = format!("{} {}", if random.u8(..10) == 0 { "long" } else { "quick" }, posted.len());
            posted.push((site.backend.post(Post::new(random.choice(&senders).unwrap(), &text)), text));
        }
        std::thread::sleep(Duration::from_micros(random.u64(..8_000)));
        daemon.kill();
    }
    site.backend.lift_frame_faults();
    let _daemon = site.start();
    let deliveries: Vec<_> = posted.iter().map(|(id, _)| site.backend.wait_for_completion(id)).collect();
    site.rig.wait_until_empty();

    for (delivery, (_, text)) in deliveries.iter().zip(&posted) {
        let copies = site
            .backend
            .sent_in(&delivery.thread_id)
            .into_iter()
            .filter(|it| it.text == format!("echo: {text}"));
        assert_eq!(copies.count(), 1, "{text}");
    }
    assert_eq!(site.rig.turns().len(), posted.len());
    site.rig.run(&["ledger", "verify"]).exits(0);
}

#[test]
fn a_kill_between_the_server_storing_a_reply_and_our_record_leaves_one_copy() {
    let site = Site::new(Mode::Hosted);
    let (mut daemon, _agent) = site.start_with_echo();
    site.backend.fault_frames(On::frame("reply.send"), FrameFault::HandleSilently);
    let id = site.write("once");
    for kills in 1..=3 {
        site.backend.wait_for_frames("reply.send", kills);
        daemon.kill();
        if kills == 3 {
            assert_eq!(site.backend.delivery(&id).completions, 0);
            site.backend.lift_frame_faults();
        }
        daemon = site.rig.start();
    }
    site.backend.wait_for_completion(&id);
    assert_eq!((site.said(), site.rig.turns().len()), (vec!["echo: once".to_owned()], 1));
}

#[test]
fn an_owner_and_a_guest_keep_their_own_routes_across_a_restart() {
    let site = Site::self_hosted();
    let (daemon, mut agent) = site.start_with_agent();
    let ids = [site.write("guest"), site.write_as_owner("owner")];
    let _running = [agent.turn(), agent.turn()];
    daemon.kill();
    let (_daemon, mut agent) = site.start_with_agent();
    for turn in [agent.turn(), agent.turn()].iter().rev() {
        agent.answer(turn, &format!("{} {}", turn["text"], turn["owner"]));
    }
    let replies = ids.map(|id| site.backend.wait_for_completion(&id).reply_texts().concat());
    assert_eq!(replies, [r#""guest" false"#, r#""owner" true"#]);
}
