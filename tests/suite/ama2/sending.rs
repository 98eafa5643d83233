//! Replies and direct sends: each is stored once, whatever happens to the answer or the lease.

use std::time::Duration;

use fakes::ama2::{FrameFault, RateLimit, error};

use super::*;

#[test]
fn a_reply_whose_acknowledgement_is_lost_goes_again_under_the_same_key() {
    let faults = [
        FrameFault::HandleThenDrop,
        FrameFault::HandleSilently,
        FrameFault::Drop,
        FrameFault::RateLimited(Duration::from_millis(20)),
        FrameFault::Error { code: "SOMETHING_NEW", retryable: true },
    ];
    let site = Site::self_hosted().with("ackTimeoutMs", 500);
    let _running = site.start_with_echo();
    for (number, fault) in faults.into_iter().enumerate() {
        site.backend.fault_frames(On::frame("reply.send").once(), fault);
        let id = site.write(&number.to_string());
        assert_eq!(site.backend.wait_for_completion(&id).reply_texts(), [format!("echo: {number}")]);
        assert!(site.backend.frame_types(&id).iter().filter(|kind| *kind == "reply.send").count() > 1);
    }
    assert_eq!((site.said().len(), site.rig.turns().len()), (faults.len(), faults.len()));
}

#[test]
fn long_text_is_split_and_every_part_of_every_reply_has_its_own_key() {
    let site = Site::self_hosted();
    let (_daemon, mut agent) = site.start_with_agent();
    let (id, long) = (site.write("Hello"), "😀".repeat(3000));
    let turn = agent.turn();
    agent.reply(&turn, 0, &long);
    agent.reply(&turn, 1, &format!("My key is {}", site.credential));
    agent.end(&turn, "done");
    let replies = site.backend.wait_for_completion(&id).replies;
    let keys: Vec<_> = replies.iter().map(|reply| reply.key.clone().unwrap()).collect();
    assert_eq!(keys, [0, 1, 2].map(|index| format!("{id}:{index}")));
    assert_eq!(site.said().concat(), format!("{long}My key is [redacted]"));
}

#[test]
fn a_refused_part_is_parked_later_replies_flow_and_a_retry_sends_only_that_part() {
    let site = Site::self_hosted();
    let (daemon, mut agent) = site.start_with_agent();
    let poison = FrameFault::Error { code: "VALIDATION_ERROR", retryable: false };
    site.backend.fault_frames(On::frame("reply.send").containing("poison"), poison);
    let (id, first) = (site.write("Hello"), "a".repeat(5000));
    let turn = agent.turn();
    agent.answer(&turn, &format!("{first}poison"));
    assert_has(site.rig.wait_for_ending("failed"), "VALIDATION_ERROR");
    assert_eq!(site.backend.wait_for_completion(&id).reply_texts(), [&first]);
    daemon.kill();

    let _running = site.start_with_echo();
    site.retry_last("queued");
    site.backend.wait_for_completion(&site.write("more"));
    assert_eq!(site.said(), [&first, "poison", "echo: more"]);
}

#[test]
fn an_answer_whose_lease_is_gone_is_posted_by_rest() {
    for site in [Site::self_hosted(), Site::new(Mode::Hosted).with_agent_token()] {
        let _daemon = site.start();
        let id = site.write("Hello");
        site.reaches(&id, Stage::Accepted);
        site.backend.give_up(&id);
        site.backend.fault(On::post(SEND).once(), Fault::HandleThenReset);
        let _agent = site.rig.echo(&[]);
        site.rig.until_ended("ama2", "answered", 1);
        site.backend.redeliver(&id);
        assert_eq!(site.backend.wait_for_completion(&id).replies, []);
        assert_eq!(site.said(), ["echo: Hello"]);
    }
}

#[test]
fn hosted_without_an_agent_token_says_why_it_cannot_post() {
    let site = Site::new(Mode::Hosted).with("redeliveryWaitMs", 0);
    let _daemon = site.start();
    site.rig.run(&["send", "--channel", "ama2", "--to", &site.thread(), "Hi"]).says("agentToken");
    assert_eq!(site.rig.records("queued").len(), 0);
    let id = site.write("Hello");
    site.reaches(&id, Stage::Accepted);
    site.backend.give_up(&id);
    let _agent = site.rig.echo(&[]);
    assert_has(site.rig.wait_for_ending("failed"), "agentToken");
}

#[test]
fn a_reply_that_may_be_stored_never_takes_the_other_route_and_its_retry_leaves_one_copy() {
    for fault in [FrameFault::HandleSilently, FrameFault::Ignore] {
        let site = Site::self_hosted().with("redeliveryWaitMs", 0);
        let _running = site.start_with_echo();
        site.backend.fault_frames(On::frame("reply.send").once(), fault);
        let id = site.write("Hello");
        site.backend.wait_for_frames("reply.send", 1);
        site.backend.give_up(&id);
        site.backend.on_sockets(SocketAction::Drop);
        assert_has(site.rig.wait_for_ending("uncertain"), "never said whether it stored");
        assert_eq!(site.backend.requests(On::post(SEND)).len(), 0);

        site.retry_last("queued");
        site.rig.until_ended("ama2", "sent", 1);
        assert_eq!(site.said(), ["echo: Hello"]);
    }
}

#[test]
fn a_direct_send_reads_first_and_survives_stale_tokens_and_lost_answers() {
    let site = Site::self_hosted();
    let thread = site.thread();
    let site = site.with("homeChannel", format!(" ama2:{} ", thread.to_uppercase()));
    let _daemon = site.start();
    site.backend.fault(On::post(SEND).once(), Fault::Answer(error(409, "STALE_READ_TOKEN", "read again")));
    site.backend.fault(On::post(SEND).once(), Fault::HandleThenReset);
    site.rig.run(&["send", "--channel", "ama2", "same"]).exits(0);
    site.rig.run(&["send", "--channel", "ama2", "--to", &thread, "same"]).exits(0);
    site.rig.run(&["send", "--channel", "ama2", "--to", "@alice@example.com", "no"]).says("thread id");
    site.rig.run(&["notify", "--title", "Backup", "It is done"]).exits(0);
    site.rig.until_ended("ama2", "sent", 3);
    let said = site.said();
    assert_eq!((&said[..2], said.len()), (&["same".to_owned(), "same".to_owned()][..], 3));
    assert_has(&said[2], "It is done");
}

#[test]
fn a_retried_direct_send_keeps_each_parts_key() {
    let site = Site::self_hosted();
    let _daemon = site.start();
    site.backend.fault(
        On::post(SEND).containing("tail").once(),
        Fault::HandleThenAnswer(error(403, "FORBIDDEN", "no")),
    );
    let head = "a".repeat(5000);
    site.rig.run(&["send", "--channel", "ama2", "--to", &site.thread(), &format!("{head}tail")]).exits(0);
    site.rig.wait_for_ending("failed");
    site.retry_last("queued");
    site.rig.until_ended("ama2", "sent", 1);
    assert_eq!(site.said(), [&head, "tail"]);
}

#[test]
fn a_backlog_of_replies_leaves_in_order_within_the_servers_rate() {
    let limit = RateLimit { count: 10, window: Duration::from_millis(300) };
    let site = Site::self_hosted().with_backend(|backend| backend.rate_limit = Some(limit));
    let _running = site.start_with_echo();
    let ids: Vec<_> = (0..35).map(|number| site.write(&number.to_string())).collect();
    ids.iter().for_each(|id| drop(site.backend.wait_for_completion(id)));
    assert_eq!(site.said(), (0..35).map(|number| format!("echo: {number}")).collect::<Vec<_>>());
}

#[test]
fn failing_sends_open_the_circuit_and_a_reconnect_closes_it() {
    let site = Site::self_hosted().with("circuit", json!({"failureThreshold": 1, "cooldownMs": 3_600_000}));
    let (_daemon, mut agent) = site.start_with_agent();
    site.write_as_owner("Hello");
    let turn = agent.turn();
    site.backend.fault(On::post(SEND).once(), Fault::Answer(error(503, "SERVICE_UNAVAILABLE", "later")));
    site.rig.run(&["send", "--channel", "ama2", "--to", &site.thread(), "Hi"]).exits(0);
    let health = site.until("the circuit to open", |health| health["queue"]["circuitOpen"] == true);
    assert_eq!(health["details"]["lastError"]["class"], "retry-transient");
    let send = json!({"thread_id": site.thread(), "message_text": "No"});
    assert_has(agent.call(&turn, "ama_thread_send", send).unwrap_err(), "circuit_open");
    site.backend.on_sockets(SocketAction::Drop);
    assert_eq!(site.backend.wait_for_sent(&site.thread(), 1)[0].text, "Hi");
}
