//! Loops end, and backlogs do not.

use serde_json::json;

use super::*;

#[test]
fn a_peer_that_always_answers_is_stopped_and_stays_stopped_after_restart_and_compaction() {
    let post = Post::newer().with("agentTurnWindowMs", json!(3_600_000));
    let (daemon, _agent) = post.start_with_echo();
    let (mut id, mut flags) = (post.write(ALICE, "ping"), Vec::new());
    for _ in 0..8 {
        let reply = post.host.wait_for_reply(id);
        flags.push(reply.no_reply);
        id = post.write_under(reply.id, ALICE, "ping");
    }
    assert_eq!(flags, [false, false, false, false, false, false, false, true]);
    assert!(post.rig.wait_for_ending("suppressed").contains("maxAgentTurnsPerThread"));
    post.host.wait_for_read(id, US);

    for _ in 8..20 {
        post.host.wait_for_reply(post.write(ALICE, "fresh thread"));
    }
    post.rig.run(&["ledger", "compact"]).exits(0);
    daemon.kill();
    let _daemon = post.start();
    (0..3).for_each(|_| _ = post.write(ALICE, "again"));
    post.rig.until_ended("fmsg", "suppressed", 4);
    post.host.wait_for_reply(post.write(BOB, "spared"));
    assert_eq!(post.host.sent_count(US), 21);
    assert_eq!(post.rig.log().matches("maxAgentTurnsPerSender").count(), 1, "one warning for each window");
}

#[test]
fn a_root_budget_covers_all_its_branches() {
    let post =
        Post::newer().with("maxAgentTurnsPerRoot", json!(3)).with("agentTurnWindowMs", json!(3_600_000));
    let _running = post.start_with_echo();
    let root = post.host.post(Mail::new(ALICE, US, "root").also_to(BOB).also_to(OWNER));
    post.host.wait_for_reply(root);
    for from in [ALICE, BOB] {
        post.host.wait_for_reply(post.write_under(root, from, "fork"));
    }
    post.write_under(root, OWNER, "one too many");
    assert!(post.rig.wait_for_ending("suppressed").contains("maxAgentTurnsPerRoot"));
}

#[test]
fn a_reply_from_outside_a_thread_neither_spends_its_budgets_nor_forks_it() {
    for by_way_of_another in [false, true] {
        // An older host lets anyone name any message as the parent.
        let post = Post::new(Generation::Old).with("agentTurnWindowMs", json!(3_600_000));
        let _running = post.start_with_echo();
        let root = post.write(OWNER, "mine");
        let ours = post.host.wait_for_reply(root).id;
        let mut parent =
            if by_way_of_another { post.host.post(Mail::new(BOB, ALICE, "step").pid(ours)) } else { ours };
        for _ in 0..7 {
            parent = post.host.wait_for_reply(post.write_under(parent, BOB, "me too")).id;
        }
        let next = post.write_under(ours, OWNER, "still mine");
        post.host.wait_for_read(next, US);
        post.rig.until_ended("fmsg", "answered", 9);
        let in_thread =
            post.rig.turns().into_iter().filter(|turn| text_of(&turn["threadId"]).parse() == Ok(root));
        assert_eq!(in_thread.map(|turn| turn["text"].clone()).collect::<Vec<_>>(), ["mine", "still mine"]);
    }
}

#[test]
fn mail_that_was_waiting_waits_for_the_window() {
    let post = Post::newer().with("maxAgentTurnsPerSender", json!(3)).with("agentTurnWindowMs", json!(200));
    post.start().kill();
    (0..5).for_each(|_| _ = post.write(ALICE, "while the daemon was away"));
    let _daemon = post.start();
    (0..5).for_each(|_| _ = post.write(ALICE, "while the agent was away"));
    post.wait_for_waiting(10);
    let _agent = post.rig.echo(&[]);
    post.rig.until_ended("fmsg", "answered", 10);
}

#[test]
fn silent_turns_spend_a_guests_hour_but_no_loop_budget() {
    let post =
        Post::newer().with("maxAgentTurnsPerSender", json!(1)).with_top("maxGuestTurnsPerHour", json!(3));
    let (_daemon, mut agent) = post.start_with_agent();
    for from in [ALICE, ALICE, ALICE, OWNER, OWNER, OWNER, OWNER] {
        post.write(from, "hm");
        let turn = agent.turn();
        agent.end(&turn, "silent");
    }
    post.write(ALICE, "fourth");
    assert!(post.rig.wait_for_ending("suppressed").contains("maxGuestTurnsPerHour"));
}

#[test]
fn a_full_queue_leaves_mail_on_the_host_and_keeps_room_for_others() {
    let post =
        Post::newer().without_budgets().with_top("maxQueue", json!(20)).with("catchUpIntervalMs", json!(20));
    let _daemon = post.start();
    drop(post.agent());
    post.rig.until_status("the agent to go", |status| status["agent"]["linked"] == false);
    let mut flood = vec![post.write(ALICE, "0")];
    (1..12).for_each(|number| flood.push(post.write_under(flood[number - 1], ALICE, &number.to_string())));
    post.wait_for_waiting(2);
    (0..17).for_each(|guest| _ = post.write(&format!("@guest{guest}@example.com"), "hi"));
    post.wait_for_waiting(18);
    (0..3).for_each(|_| _ = post.write(OWNER, "mine"));
    post.wait_for_waiting(20);
    post.rig.run(&["send", "--channel", "fmsg", "hi"]).exits(75).says("the queue is full");

    let _agent = post.rig.echo(&[]);
    post.rig.until_ended("fmsg", "answered", 32);
    let alice: Vec<_> = post
        .rig
        .turns()
        .into_iter()
        .filter(|turn| turn["peer"] == ALICE)
        .map(|turn| turn["text"].clone())
        .collect();
    assert_eq!(alice, (0..12).map(|number| json!(number.to_string())).collect::<Vec<_>>());
}
