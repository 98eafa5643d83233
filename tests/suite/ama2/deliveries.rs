//! From `delivery` to its final frame, and what each kind of redelivery gets.

use std::time::Duration;

use fakes::wait::until;

use super::*;

#[test]
fn a_delivery_is_stored_accepted_answered_and_completed_in_each_mode() {
    for mode in Mode::BOTH {
        let site = Site::new(mode);
        let _daemon = site.start();
        let id = site.backend.post(Post::new(&site.alice, "Hello").with("/payload/novelty", "kept too"));
        site.reaches(&id, Stage::Accepted);
        let envelope = &site.rig.records("received")[0]["body"]["detail"];
        assert_eq!(
            (&envelope["delivery_id"], &envelope["payload"]["novelty"]),
            (&json!(id), &json!("kept too"))
        );

        let mut agent = site.agent();
        let turn = agent.turn();
        assert_eq!(turn["session"], format!("ama2:thread:{}", site.thread()));
        assert_eq!((&turn["text"], &turn["peer"]), (&json!("Hello"), &json!(site.thread())));
        agent.reply(&turn, 0, "Hi");
        site.backend.wait_for_sent(&site.thread(), 1);
        agent.end(&turn, "done");
        assert_eq!(site.backend.wait_for_completion(&id).reply_texts(), ["Hi"]);
        let sequence = ["delivery.accepted", "typing.set", "reply.send", "typing.set", "delivery.completed"];
        assert_eq!(site.backend.frame_types(&id), sequence);
        assert_eq!(site.events("turn_completed").len(), 1);
    }
}

#[test]
fn a_silence_completes_it_and_a_turn_that_merely_ends_does_not() {
    let site = Site::self_hosted().with_top("maxTurnAttempts", 1);
    let (_daemon, mut agent) = site.start_with_agent();
    let id = site.write("Hello");
    for outcome in ["done", "error", "silent"] {
        let turn = agent.turn();
        agent.end(&turn, outcome);
    }
    let delivery = site.backend.wait_for_completion(&id);
    assert_eq!((delivery.attempts, &delivery.failures), (3, &vec!["DELIVERY_NO_REPLY".to_owned(); 2]));
    assert_eq!((site.said().len(), site.events("turn_failed").len()), (0, 2));
    assert!(!json!(site.backend.frames()).to_string().contains("the model failed"));
    // Each new attempt took the one before off the operator's list.
    assert_eq!(site.until("status", |_| true)["queue"]["troubled"], json!({}));
}

#[test]
fn an_ended_delivery_is_completed_again_without_a_turn_after_restart_and_compaction() {
    let site = Site::self_hosted().with_top("ledger", json!({"keepBodiesHours": 0}));
    let (daemon, mut agent) = site.start_with_agent();
    let ids = [site.write("answered"), site.write("silent")];
    let turn = agent.turn();
    agent.answer(&turn, "Yes");
    let turn = agent.turn();
    agent.end(&turn, "silent");
    ids.iter().for_each(|id| drop(site.backend.wait_for_completion(id)));
    site.rig.run(&["ledger", "compact"]).exits(0);
    daemon.kill();

    let (_daemon, mut agent) = site.start_with_agent();
    for id in &ids {
        site.backend.redeliver(id);
        assert_eq!(site.backend.wait_for_completion(id).attempts, 2);
    }
    assert_eq!((agent.pending("turn").len(), site.said().len()), (0, 1));
}

#[test]
fn a_redelivery_joins_the_running_turn_under_its_own_attempt() {
    let site = Site::self_hosted();
    let (_daemon, mut agent) = site.start_with_agent();
    let id =
        site.backend.post(Post::new(&site.alice, "Hello").with("/delivery_attempt/opaque", json!([1, "é"])));
    let turn = agent.turn();
    site.backend.redeliver(&id);
    site.reaches(&id, Stage::Accepted);
    agent.answer(&turn, "Hi");
    assert_eq!(site.backend.wait_for_completion(&id).reply_texts(), ["Hi"]);
    let [reply] = &site.backend.frames_of("reply.send")[..] else { panic!("not one reply") };
    assert_eq!(
        (&reply["delivery_attempt"]["attempt_count"], &reply["delivery_attempt"]["opaque"]),
        (&json!(2), &json!([1, "é"]))
    );
    assert_eq!(agent.pending("turn").len(), 0);
}

#[test]
fn a_turn_that_ran_a_tool_and_failed_is_not_run_again() {
    let site = Site::self_hosted();
    let (_daemon, mut agent) = site.start_with_agent();
    let id = site.write("Hello");
    let turn = agent.turn();
    agent.ask(&turn, "end", json!({"outcome": "error", "toolRan": true})).unwrap();
    assert_eq!(site.reaches(&id, Stage::Failed).attempts, 2);
    assert_eq!(agent.pending("turn").len(), 0);
    site.rig.wait_for_ending("uncertain");
}

#[test]
fn progress_counts_up_during_a_turn_and_stops_with_it() {
    let site = Site::self_hosted().with("progressIntervalMs", 20);
    let (_daemon, mut agent) = site.start_with_agent();
    let key = |name: &str| Post::new(&site.alice, "Hello").with("/payload/session_key", name);
    let progress_of = |name: &str| {
        let events = site.events("progress").into_iter().filter(|event| event["session_key"] == name);
        events.map(|event| event["tick"].as_u64().unwrap()).collect::<Vec<_>>()
    };
    let id = site.backend.post(key("first"));
    let turn = agent.turn();
    assert_eq!(
        until("three ticks", || Some(progress_of("first")).filter(|ticks| ticks.len() > 2))[..3],
        [1, 2, 3]
    );
    agent.answer(&turn, "Hi");
    site.backend.wait_for_completion(&id);

    let ticks = progress_of("first");
    site.backend.post(key("second"));
    until("another turn's ticks", || progress_of("second").len() > 3);
    assert_eq!(progress_of("first"), ticks);
}

#[test]
fn a_gateway_outage_keeps_the_leases_and_spends_no_attempt() {
    let site = Site::self_hosted().with("progressIntervalMs", 20);
    let _daemon = site.start();
    let ids = [site.write("one"), site.write("two")];
    site.reaches(&ids[1], Stage::Accepted);
    for _ in 0..8 {
        let heard = site.events("progress").len();
        until("the session to be kept alive", || site.events("progress").len() > heard);
        site.backend.skip(Duration::from_secs(50));
    }
    let _agent = site.rig.echo(&[]);
    assert_eq!(ids.map(|id| site.backend.wait_for_completion(&id).attempts), [1, 1]);
    assert_eq!(site.said(), ["echo: one", "echo: two"]);
}

#[test]
fn a_full_queue_leaves_the_delivery_with_the_server() {
    let site =
        Site::self_hosted().with_top("maxQueue", 10).with_backend(|backend| backend.max_attempts = 1000);
    let _daemon = site.start();
    let (_, second) = (site.write("one"), site.write("two"));
    let refused = site.backend.wait_for_delivery(&second, "to be refused", |it| !it.failures.is_empty());
    assert_eq!((refused.failures[0].as_str(), refused.accepted_at), ("LEDGER_WRITE_FAILED", None));
    let _agent = site.rig.echo(&[]);
    assert_eq!(site.backend.wait_for_completion(&second).reply_texts(), ["echo: two"]);
}

#[test]
fn a_stuck_thread_with_a_backlog_holds_up_no_other_and_keeps_its_order() {
    let site = Site::self_hosted().with_top("maxGuestTurnsPerHour", 0);
    let (_daemon, mut agent) = site.start_with_agent();
    (0..=500).for_each(|number| drop(site.write(&number.to_string())));
    let stuck = agent.turn();
    let other = site.write_as_owner("Hello");
    let turn = agent.turn();
    agent.answer(&turn, "Hi");
    site.backend.wait_for_completion(&other);
    site.catch_up();

    agent.end(&stuck, "silent");
    for number in 1..=20 {
        let turn = agent.turn();
        assert_eq!(turn["text"], number.to_string());
        agent.end(&turn, "silent");
    }
}

#[test]
fn the_operators_retry_of_a_delivery_is_answered_by_rest_beside_the_stored_reply() {
    let site = Site::self_hosted();
    let (_daemon, mut agent) = site.start_with_agent();
    let id = site.write("Hello");
    let turn = agent.turn();
    agent.reply(&turn, 0, "First try");
    agent.end(&turn, "error");
    site.backend.wait_for_completion(&id);
    site.retry_last("received");
    let turn = agent.turn();
    agent.answer(&turn, "Second try");
    site.rig.until_ended("ama2", "answered", 1);
    assert_eq!(site.said(), ["First try", "Second try"]);
}
