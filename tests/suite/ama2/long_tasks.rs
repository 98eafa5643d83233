//! Work that is expected to be long: completed at once, run apart, and posted once.

use super::*;

fn site(mode: Mode) -> Site {
    Site::new(mode).with("longTask", json!({"phrases": ["Deep Research"], "minChars": 500}))
}

#[test]
fn it_is_completed_at_once_holds_up_nothing_and_posts_its_result() {
    for site in [site(Mode::SelfHosted), site(Mode::Hosted).with_agent_token()] {
        let site = site.with_top("maxConcurrentTurns", 1);
        let (_daemon, mut agent) = site.start_with_agent();
        let id = site.write("Do some deep research");
        site.backend.wait_for_completion(&id);
        let long = agent.turn();
        site.backend.redeliver(&id);
        site.backend.wait_for_completion(&id);

        let quick = site.write("Hello");
        let turn = agent.turn();
        assert!(turn["text"] == "Hello" && turn["session"] != long["session"]);
        agent.answer(&turn, "Hi");
        site.backend.wait_for_completion(&quick);
        agent.answer(&long, "The result");
        site.rig.until_ended("ama2", "answered", 2);
        assert_eq!(site.said(), ["Hi", "The result"]);
        assert_eq!(
            site.backend.frame_types(&id),
            ["delivery.accepted", "delivery.completed", "delivery.completed"]
        );
    }
}

#[test]
fn past_capacity_it_is_refused_before_any_receipt_and_taken_later() {
    let site = site(Mode::SelfHosted)
        .with("dispatch", json!({"maxPendingDeliveries": 1}))
        .with_backend(|backend| backend.max_attempts = 1000);
    let (_daemon, mut agent) = site.start_with_agent();
    let (_, second) = (site.write("deep research"), site.write(&"x".repeat(500)));
    let refused = site.backend.wait_for_delivery(&second, "to be refused", |it| !it.failures.is_empty());
    assert_eq!((refused.failures[0].as_str(), refused.accepted_at), ("LONG_TASK_CAPACITY", None));
    assert_eq!(site.rig.records("received").len(), 1);
    let turn = agent.turn();
    agent.end(&turn, "silent");
    site.backend.wait_for_completion(&second);
}

#[test]
fn a_failure_posts_nothing_is_listed_and_is_not_run_again() {
    let site = site(Mode::SelfHosted).with_top("maxTurnAttempts", 1);
    let (_daemon, mut agent) = site.start_with_agent();
    let id = site.write("deep research");
    let turn = agent.turn();
    agent.end(&turn, "error");
    assert_has(site.rig.wait_for_ending("failed"), "the model failed");
    site.backend.redeliver(&id);
    assert_eq!(site.backend.wait_for_completion(&id).failures, [""; 0]);
    assert_eq!((agent.pending("turn").len(), site.said().len()), (0, 0));
}

#[test]
fn stop_does_not_wait_for_it_and_its_result_survives_a_kill_and_posts_once() {
    let site = site(Mode::SelfHosted);
    let (daemon, mut agent) = site.start_with_agent();
    site.write("deep research");
    agent.turn();
    assert_eq!(daemon.terminate(), 0);
    assert!(!site.rig.log().contains("drain_deadline_exceeded"));

    let (daemon, mut agent) = site.start_with_agent();
    let held = site.backend.fault(On::post(SEND).once(), Fault::HandleThenStall);
    let turn = agent.turn();
    agent.answer(&turn, "The result");
    held.wait_for_hits(1);
    daemon.kill();
    let _daemon = site.start();
    site.rig.until_ended("ama2", "answered", 1);
    assert_eq!(site.said(), ["The result"]);
}

#[test]
fn hosted_without_an_agent_token_refuses_it_with_the_reason() {
    let site = site(Mode::Hosted);
    let (_daemon, mut agent) = site.start_with_agent();
    assert_eq!(site.reaches(&site.write("deep research"), Stage::Failed).attempts, 1);
    assert_has(&site.backend.frames_of("delivery.failed")[0], "agentToken");
    assert_has(site.rig.wait_for_ending("failed"), "agentToken");
    assert_eq!(agent.pending("turn").len(), 0);
}
