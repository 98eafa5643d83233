//! A notice reaches the gateway once, or its entry says why not.

use std::time::Duration;

use clawpost::config::Home;
use clawpost::daemon::Settings;
use clawpost::net::Dialler;
use fakes::hooks::{Completion, Gateway, TOKEN, refusal};
use fakes::http::{Fault, On, Response};
use fakes::wait::until;
use serde_json::json;

use super::{Desk, assert_has, route};

/// Sends one notice that meets `fault` first. Gives the desk once the notice has ended this way, and the reason.
#[track_caller]
fn after(fault: Fault, outcome: &str) -> (Desk, String) {
    let desk = Desk::new();
    desk.gateway.fault(On::any().once(), fault);
    let _daemon = desk.rig.start();
    desk.notify(&["hi"]);
    let reason = desk.rig.wait_for_ending(outcome);
    (desk, reason)
}

fn first_delay(desk: &Desk) -> String {
    until("a delay", || desk.rig.records("delayed").first()?["reason"].as_str().map(str::to_owned))
}

/// A port on which nothing listens.
fn closed_url() -> String {
    format!("http://{}", std::net::TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap())
}

#[test]
fn without_a_daemon_nothing_is_claimed() {
    let desk = Desk::new();
    desk.rig.run(&["notify", "hi"]).exits(75).says("not running");
    desk.rig.run(&["ask", "--title", "Deploy?"]).exits(75).says("not running");
}

#[test]
fn a_key_or_a_run_dedupes_and_nothing_else_does() {
    let desk = Desk::new();
    let calls: [&[&str]; 4] =
        [&["same"], &["--key", "k", "keyed"], &["--run", "r1", "a"], &["--run", "r1", "b"]];
    for _ in 0..2 {
        let daemon = desk.rig.start();
        calls.iter().for_each(|call| _ = desk.notify(call));
        desk.rig.wait_until_empty();
        desk.rig.run(&["ledger", "compact"]).exits(0);
        desk.gateway.forget();
        daemon.kill();
    }
    let _daemon = desk.rig.start();
    desk.notify(calls[1]).says("already queued");
    desk.rig.run(&["notify", "--key", "k", "other"]).exits(64).says("another message");
    desk.notify(&["--run", "r2", "a"]);
    desk.rig.until_ended("hooks", "delivered", 6);
    assert_eq!(desk.hooks().len(), 6);
}

#[test]
fn admitted_is_told_from_delivered() {
    let desk = Desk::new();
    let _daemon = desk.rig.start();
    let cases = [
        (Completion::Delivered, "delivered", "by run"),
        (Completion::Silent, "failed", "not delivered: the agent's reply was silent"),
        (Completion::Empty, "failed", "not delivered: the agent's reply was empty"),
        (Completion::Error, "failed", "not delivered: the turn's status is error"),
        (Completion::Skipped, "failed", "not delivered: the turn's status is skipped"),
        (
            Completion::DeliveryFailed(format!("no chat {TOKEN}")),
            "failed",
            "not delivered: no chat [redacted]",
        ),
        (Completion::Delivered, "admitted", "did not report"),
    ];
    for (sent, (completion, outcome, reason)) in cases.into_iter().enumerate() {
        desk.gateway.with(|core| core.config.reports_completion = outcome != "admitted");
        desk.gateway.script(completion);
        desk.notify(&["hi"]);
        let ending = until("the ending", || desk.rig.endings().get(sent).cloned());
        assert_eq!(ending["outcome"], outcome);
        assert_has(ending["reason"].as_str().unwrap(), reason);
        assert_has(ending["reason"].as_str().unwrap(), &desk.gateway.runs()[sent].id);
    }
}

#[test]
fn any_2xx_is_admitted() {
    for answer in
        [Response::empty(202), Response::of_json(200, &json!({"ok": false})), Response::plain(200, "<p>")]
    {
        assert_eq!(after(Fault::Answer(answer), "admitted").0.hooks().len(), 1);
    }
}

#[test]
fn what_can_never_succeed_is_parked_with_its_reason() {
    let long = format!("OpenClaw 400: {} … (cut, 9500 more characters)", "e".repeat(500));
    for (answer, reason) in [
        (Response::plain(400, &"e".repeat(10_000)), &*long),
        (Response::plain(400, &format!(" bad {TOKEN}\n")), "OpenClaw 400: bad [redacted]"),
        (refusal(404), "OpenClaw 404: Not Found"),
        (refusal(413), r#"OpenClaw 413: {"ok":false,"error":"payload too large"}"#),
    ] {
        let (desk, found) = after(Fault::Answer(answer), "failed");
        assert_eq!((&*found, desk.hooks().len()), (reason, 1));
    }
    let elsewhere = Gateway::start();
    for status in [302, 307] {
        let (_, reason) = after(Fault::redirect(status, &(elsewhere.url() + "/hooks/agent")), "failed");
        assert_has(&reason, "redirects are not followed");
    }
    assert_eq!(elsewhere.connections(), 0);
}

#[test]
fn other_failures_are_retried_with_the_same_key_and_bytes() {
    let plain = |status, text| Fault::Answer(Response::plain(status, text));
    for (fault, reason) in [
        (plain(401, "Unauthorized"), "OpenClaw 401: Unauthorized"),
        (plain(409, "busy"), "OpenClaw 409: busy"),
        (plain(503, "later"), "OpenClaw 503: later"),
        (plain(500, " \n"), "OpenClaw 500: no response body"),
        (Fault::Reset, "OpenClaw request failed: "),
        (Fault::HandleThenDrop, "OpenClaw request failed: "),
        (Fault::HandleThenReset, "OpenClaw request failed: "),
    ] {
        let (desk, _) = after(fault, "delivered");
        assert_has(first_delay(&desk), reason);
        let sent: Vec<_> = desk
            .hooks()
            .iter()
            .map(|hook| (hook.text(), hook.header("idempotency-key").unwrap().to_owned()))
            .collect();
        assert_eq!((sent.len(), &sent[0], desk.gateway.runs().len()), (2, &sent[1], 1));
    }
}

#[test]
fn retry_after_is_obeyed() {
    let desk = Desk::new();
    desk.gateway.fault(On::any(), Fault::retry_after(429, 3000));
    let _daemon = desk.rig.start();
    desk.notify(&["hi"]);
    assert_has(first_delay(&desk), "(retry after 3000)");
    assert!(desk.rig.status()["channels"]["hooks"]["queue"]["pausedMs"].as_u64() > Some(2_000_000));
    assert_eq!(desk.hooks().len(), 1);
}

#[test]
fn a_route_that_fails_or_is_limited_holds_up_no_other() {
    for fault in [Fault::status(503), Fault::retry_after(429, 3000)] {
        let dead = Gateway::start();
        dead.fault(On::any(), fault);
        let desk = Desk::new()
            .with_hooks("routes.dead", route(&dead))
            .with_hooks("circuit.cooldownMs", json!(3_000_000));
        let _daemon = desk.rig.start();
        for chat in ["1", "2", "3", "4", "5", "6"] {
            let entry = desk
                .notify(&["--route", "dead", "--to", chat, "hi"])
                .out
                .trim()
                .rsplit(' ')
                .next()
                .unwrap()
                .parse::<u64>()
                .unwrap();
            until("its first try to fail", || {
                desk.rig.records("delayed").iter().any(|delay| delay["entry"] == entry)
            });
        }
        desk.notify(&["hi"]);
        desk.gateway.wait_for_runs(1);
    }
}

#[test]
fn even_a_very_short_token_is_redacted() {
    let desk = Desk::new().with_hooks("hooksToken", json!("zq7"));
    let echo = Response::plain(503, "not zq7").with_header("Retry-After", "zq7");
    desk.gateway.fault(On::any(), Fault::Answer(echo));
    let _daemon = desk.rig.start();
    desk.notify(&["hi"]);
    assert_eq!(first_delay(&desk), "OpenClaw 503: not [redacted] (retry after [redacted])");
}

#[test]
fn an_outage_is_waited_out_however_long_it_lasts() {
    let desk = Desk::new().with_hooks("baseUrl", json!(closed_url())).with_hooks("replayWindowMs", json!(0));
    let daemon = desk.rig.start();
    desk.notify(&["hi"]);
    until("several tries", || desk.rig.records("delayed").len() == 3);
    desk.rig.run(&["status"]).exits(1).says("route openclaw: OpenClaw request failed");
    assert_eq!(daemon.terminate(), 0);
    let url = desk.gateway.url();
    let desk = desk.with_hooks("baseUrl", json!(url));
    let _daemon = desk.rig.start();
    desk.rig.wait_for_ending("delivered");
}

#[test]
fn a_turn_that_outlasts_the_timeout_is_admitted_once() {
    let desk = Desk::new().with_hooks("timeoutMs", json!(1500));
    desk.gateway.fault(On::any().containing("waitForCompletion"), Fault::HandleThenStall);
    let _daemon = desk.rig.start();
    desk.notify(&["hi"]);
    assert_has(desk.rig.wait_for_ending("admitted"), &desk.gateway.runs()[0].id);
    assert_eq!(desk.gateway.runs().len(), 1);
}

#[test]
fn a_gateway_that_hangs_past_the_replay_window_is_uncertain() {
    let desk = Desk::new().with_hooks("timeoutMs", json!(1000)).with_hooks("replayWindowMs", json!(500));
    desk.gateway.fault(On::any(), Fault::HandleThenStall);
    let _daemon = desk.rig.start();
    desk.notify(&["hi"]);
    assert_has(desk.rig.wait_for_ending("uncertain"), "replay window");
    assert_eq!((&*first_delay(&desk), desk.hooks().len()), ("OpenClaw did not answer within 1000ms.", 1));
}

/// Kills the daemon while the gateway has the request and has not answered.
fn killed_in_doubt() -> Desk {
    let desk = Desk::new();
    let held = desk.gateway.fault(On::any().once(), Fault::HandleThenStall);
    let daemon = desk.rig.start();
    desk.notify(&["hi"]);
    held.wait_for_hits(1);
    daemon.kill();
    desk
}

#[test]
fn a_kill_before_the_response_leaves_one_turn() {
    let desk = killed_in_doubt().with_hooks("deliver.to", json!("changed since"));
    desk.gateway.skip(Duration::from_secs(60));
    let _daemon = desk.rig.start();
    desk.rig.wait_for_ending("delivered");
    assert_eq!((desk.hooks().len(), desk.gateway.runs().len()), (2, 1));
}

#[test]
fn a_repeat_is_not_risked_once_the_gateway_may_have_forgotten() {
    let restarting = killed_in_doubt();
    restarting.gateway.forget();
    restarting.gateway.fault(On::any().once(), Fault::Answer(refusal(503)));
    let rekeyed = killed_in_doubt().with_hooks("hooksToken", json!("another-token"));
    rekeyed.gateway.with(|core| core.config.token = "another-token".into());
    let late = killed_in_doubt().with_hooks("replayWindowMs", json!(1));
    for (desk, why) in [(restarting, "restarted"), (rekeyed, "changed"), (late, "replay window")] {
        let _daemon = desk.rig.start();
        assert_has(desk.rig.wait_for_ending("uncertain"), why);
        assert_eq!(desk.gateway.runs().len(), 1);
    }
}

#[test]
fn the_probe_checks_the_token_and_starts_no_turn() {
    let probe = |desk: Desk| {
        let settings = Settings::load(&Home::find(Some(desk.rig.home())).unwrap()).unwrap();
        let found = settings.channels["hooks"].probe(&Dialler::new(settings.net.clone()));
        assert!(desk.gateway.runs().is_empty());
        found.map_err(|failure| failure.message)
    };
    assert_has(probe(Desk::new()).unwrap(), "takes the token");
    assert_has(probe(Desk::new().with_hooks("hooksToken", json!("wrong-token"))).unwrap_err(), "401");
    assert_has(probe(Desk::new().with_hooks("hooksPath", json!("/other"))).unwrap_err(), "hooks.enabled");
}

#[test]
fn kills_and_lost_responses_leave_one_turn_for_each_notice() {
    let desk = Desk::new();
    desk.gateway.fault(On::any().every(5), Fault::HandleThenDrop);
    let mut rng = fastrand::Rng::with_seed(1);
    std::thread::scope(|threads| {
        let sender = threads.spawn(|| {
            for key in (0..150).map(|key| key.to_string()) {
                until("the notice to be stored", || desk.rig.run(&["notify", "--key", &key, &key]).code == 0);
            }
        });
        while !sender.is_finished() {
            let (daemon, requests) = (desk.rig.start(), desk.hooks().len() + rng.usize(1..8));
            until("more requests", || sender.is_finished() || desk.hooks().len() >= requests);
            daemon.kill();
        }
    });
    let _daemon = desk.rig.start();
    desk.rig.until_ended("hooks", "delivered", 150);
    let keys: Vec<_> = desk.gateway.runs().into_iter().map(|run| run.key.unwrap()).collect();
    assert_eq!(keys, (0..150).map(|key| key.to_string()).collect::<Vec<_>>());
}

#[test]
fn the_operators_retry_starts_a_new_turn() {
    let desk = Desk::new();
    desk.gateway.script(Completion::Error);
    let _daemon = desk.rig.start();
    desk.notify(&["--key", "k", "hi"]);
    desk.rig.wait_for_ending("failed");
    desk.rig.run(&["queue", "retry", &desk.rig.records("queued")[0]["seq"].to_string()]).exits(0);
    assert_has(desk.rig.wait_for_ending("delivered"), &desk.gateway.runs()[1].id);
}

#[test]
fn a_proxys_502_for_a_gateway_that_dies_with_the_request_is_no_refusal() {
    let desk = Desk::new();
    let (_daemon, plugin) = (desk.rig.start(), desk.rig.agent(json!({"boot": "before"})));
    let proxy = desk.gateway.fault(On::any(), Fault::HandleThenAnswer(Response::plain(502, "Bad Gateway")));
    desk.notify(&["Deployed."]);
    proxy.wait_for_hits(1);
    drop(plugin);
    let _plugin = desk.rig.agent(json!({"boot": "after"}));
    assert_has(desk.rig.wait_for_ending("uncertain"), "restarted");
}

#[test]
fn the_plugin_tells_whether_the_gateway_restarted_with_us() {
    for (boot, outcome) in [("before", "delivered"), ("after", "uncertain")] {
        let desk = Desk::new();
        let (daemon, _plugin) = (desk.rig.start(), desk.rig.agent(json!({"boot": "before"})));
        let held = desk.gateway.fault(On::any().once(), Fault::HandleThenStall);
        desk.notify(&["Deployed."]);
        held.wait_for_hits(1);
        daemon.kill();

        let _daemon = desk.rig.start();
        until("the wait for the plugin", || desk.rig.ledger().contains("waits for the plugin"));
        let _plugin = desk.rig.agent(json!({"boot": boot}));
        desk.rig.wait_for_ending(outcome);
        assert_eq!(desk.hooks().len(), if boot == "before" { 2 } else { 1 });
    }
}
