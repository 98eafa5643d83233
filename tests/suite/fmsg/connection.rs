//! Tokens, dead sockets, TLS and proxies.

use std::time::Duration;

use fakes::fmsg::{Config, Core, Generation, Host, Mail, Standing};
use fakes::http::{Ca, Fault, On, SocketAction};
use fakes::proxy::Proxy;
use serde_json::json;

use super::*;

#[test]
fn a_token_is_renewed_early_and_after_a_401_without_a_new_socket() {
    let post = Post::new(Config { token_life: Duration::from_secs(1), ..Config::new(Generation::Old) });
    let post = post.with("catchUpIntervalMs", json!(50));
    let _running = post.start_with_echo();
    post.host.wait_for_requests(On::post("/fmsg/token"), 3);
    post.host.expire_tokens();
    post.host.wait_for_reply(post.write(ALICE, "hi"));
    assert_eq!(post.host.sockets_opened(), 1);
}

#[test]
fn a_refused_key_is_blamed_and_mail_waits_for_a_good_one() {
    for standing in [Standing::Revoked, Standing::SourceDenied, Standing::Unregistered] {
        let post = Post::newer().with("catchUpIntervalMs", json!(50));
        let (_daemon, mut agent) = post.start_with_agent();
        let id = post.write(ALICE, "hi");
        let turn = agent.turn();
        post.host.set_standing(&post.key, standing);
        agent.answer(&turn, "kept");
        post.rig.until_status("blame", |status| {
            status["problems"].to_string().contains("the credential is refused")
        });
        post.rig.run(&["status"]).exits(1);
        fakes::wait::until("a failed send", || !post.rig.records("delayed").is_empty());
        post.host.set_standing(&post.key, Standing::Good);
        assert_eq!(post.host.wait_for_reply(id).text(), "kept");
        post.rig.until_status("health", |status| status["healthy"] == true);
    }
}

#[test]
fn a_dead_socket_is_noticed_and_what_it_missed_is_caught_up() {
    let ca = Ca::loopback();
    let post =
        Post::on(Host::serve_tls(Core::new(Generation::New), &ca), US).with("silenceTimeoutMs", json!(1500));
    post.rig.trust(&ca);
    let (daemon, _agent) = post.start_with_echo();
    for death in [
        SocketAction::HalfClose,
        SocketAction::Mute,
        SocketAction::StopMidFrame,
        SocketAction::Huge(300 << 20),
    ] {
        let refusal = post.host.fault(On::upgrade(), Fault::status(503));
        post.host.on_sockets(death);
        post.rig.until_status("ill health", |status| status["channels"]["fmsg"]["connected"] == false);
        let id = post.write(ALICE, "missed");
        refusal.lift();
        post.host.wait_for_reply(id);
        post.wait_until_caught_up();
    }
    assert!(daemon.figure("VmHWM") < 32 << 10);
    post.host.on_sockets(SocketAction::Mute);
    assert_eq!(daemon.terminate(), 0);
}

#[test]
fn odd_frames_do_no_harm() {
    let post = Post::newer();
    let _running = post.start_with_echo();
    let frames = [
        "",
        "null",
        "[1]",
        r#"{"type":"new"}"#,
        r#"{"type":"new_msg"}"#,
        r#"{"type":"new_msg","data":{"id":-1}}"#,
    ];
    frames.iter().for_each(|frame| post.host.on_sockets(SocketAction::Text((*frame).into())));
    post.host
        .on_sockets(SocketAction::Text(format!(r#"{{"type":"new_msg","data":{}}}"#, "[".repeat(100_000))));
    post.host.on_sockets(SocketAction::Text(r#"{"type":"new_msg","data":{"id":900,"to":7}}"#.into()));
    assert!(post.rig.wait_for_ending("failed").contains("not in a known form"));
    post.host.wait_for_reply(post.write(ALICE, "hi"));
    assert_eq!(post.host.sockets_opened(), 1);
}

#[test]
fn sigterm_lets_a_turn_finish_and_closes_with_1000() {
    let post = Post::newer();
    let (daemon, mut agent) = post.start_with_agent();
    let id = post.write(ALICE, "hi");
    let turn = agent.turn();
    let stop = post.rig.spawn(&["stop"]);
    fakes::wait::until("draining", || post.rig.log().contains("stopping"));
    agent.answer(&turn, "just in time");
    assert_eq!((daemon.wait(), stop.wait()), (0, 0));
    assert_eq!(post.host.wait_for_close().code, 1000);
    post.rig.run(&["status"]).exits(3);

    let _daemon = post.start();
    post.host.wait_for_read(id, US);
    assert_eq!(post.sent_texts(), ["just in time"]);
}

#[test]
fn a_private_ca_needs_one_setting_and_the_error_names_it() {
    let ca = Ca::loopback();
    let post = Post::on(Host::serve_tls(Core::new(Generation::New), &ca), US);
    let _running = (post.rig.start(), post.rig.echo(&[]));
    post.rig.until_status("the hint", |status| status["problems"].to_string().contains("caFile"));
    post.rig.trust(&ca);
    post.rig.run(&["reload"]).exits(0);
    post.wait_until_caught_up();
    post.host.wait_for_reply(post.write(ALICE, "hi"));
}

#[test]
fn requests_socket_and_files_all_go_through_a_proxy() {
    let (ca, proxy) = (Ca::for_names(&["fmsg.test"]), Proxy::start());
    let post = Post::on(Host::serve_tls(Core::new(Generation::New), &ca), US);
    post.rig.trust(&ca);
    proxy.map("fmsg.test", post.host.port());
    post.rig.set_variable("HTTPS_PROXY", &proxy.url());
    let post = post.with("apiUrl", json!("https://fmsg.test"));
    let _running = post.start_with_echo();
    let id = post.host.post(Mail::new(OWNER, US, "hi").attach("a.bin", vec![7; 300_000]));
    assert_eq!(post.host.wait_for_reply(id).attachments[0].bytes, vec![7; 300_000]);
    assert!(proxy.tunnels().len() >= 2);
}

#[test]
fn a_request_that_hangs_meets_its_deadline_and_a_socket_lost_meanwhile_is_noticed() {
    let post = Post::newer().with("requestTimeoutMs", json!(2000));
    post.start().kill();
    let id = post.write(ALICE, "hi");
    let hung = post.host.fault(On::get("/fmsg").once(), Fault::Stall);
    post.host.fault(On::post("/fmsg/*/send").once(), Fault::HandleThenStall);
    let _running = (post.rig.start(), post.rig.echo(&[]));
    hung.wait_for_hits(1);
    post.host.on_sockets(SocketAction::Drop);
    post.host.wait_for_socket(3);
    post.host.wait_for_read(id, US);
    assert_eq!(post.sent_texts(), ["echo: hi"]);
}
