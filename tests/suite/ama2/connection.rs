//! The socket: dying, coming back, stopping, and what the operator can see of it.

use std::fs;

use fakes::ama2::Core;
use fakes::http::Ca;
use fakes::proxy::Proxy;
use fakes::wait::until;

use super::*;

fn over_tls(ca: &Ca) -> Site {
    Site::on(Backend::serve_tls(Core::new(Config::default()), ca), Mode::SelfHosted)
}

#[test]
fn a_dead_socket_of_any_kind_is_replaced_and_its_mail_answered() {
    let ca = Ca::loopback();
    let site =
        over_tls(&ca).with("silenceTimeoutMs", 600).with_backend(|backend| backend.max_attempts = 1000);
    site.rig.trust(&ca);
    let (daemon, _agent) = site.start_with_echo();
    let deaths = [
        SocketAction::HalfClose,
        SocketAction::Mute,
        SocketAction::StopMidFrame,
        SocketAction::Reset,
        SocketAction::Close(1012, "restarting".into()),
        SocketAction::Huge(300 << 20),
    ];
    for death in deaths {
        let opened = site.backend.sockets_opened();
        site.backend.on_sockets(death);
        let id = site.write("Hello");
        site.backend.wait_for_socket(opened + 1);
        assert_eq!(site.backend.wait_for_completion(&id).reply_texts(), ["echo: Hello"]);
    }
    assert!(daemon.figure("VmHWM") < 64 << 10);
    site.backend.on_sockets(SocketAction::Mute);
    assert_eq!(daemon.terminate(), 0);
}

#[test]
fn the_status_file_follows_the_socket_and_stop_closes_with_1000() {
    let site = Site::self_hosted();
    let file = site.rig.scratch("state/channel-ledger/channel-status.json");
    let site = site.with("statusFile", json!(file));
    let says = |connected: bool| {
        let read = || serde_json::from_slice::<Value>(&fs::read(&file).ok()?).ok();
        until("the status file", || read().is_some_and(|status| status["channel_ws_connected"] == connected));
    };
    let daemon = site.start();
    says(true);
    site.backend.go_down();
    says(false);
    site.backend.come_up();
    says(true);
    let health = site.until("the greeting", |health| health["identity"] == fakes::ama2::AGENT_ID);
    assert_eq!(health["reconnects"], 1);
    assert_eq!(daemon.terminate(), 0);
    let close = site.backend.wait_for_close();
    assert_eq!((close.code, close.reason.as_str()), (1000, "stop"));
    says(false);
}

#[test]
fn the_frame_log_has_routing_data_only_and_a_reload_keeps_the_socket() {
    let site = Site::self_hosted().with_top("log", json!({"format": "json"})).with("frameDebug", false);
    site.rig.set_variable("AMA2_CHANNEL_FRAME_DEBUG", "1");
    let _running = site.start_with_echo();
    site.backend.wait_for_completion(&site.write("private words"));
    assert!(!site.rig.log().contains("channel.frame"));

    let site = site.with("frameDebug", Value::Null);
    site.rig.run(&["reload"]).exits(0);
    let id = site.write("private words");
    site.backend.wait_for_completion(&id);
    let log = site.rig.log();
    let lines: Vec<Value> = log.lines().filter_map(|line| serde_json::from_str(line).ok()).collect();
    for (direction, kind) in [("inbound", "delivery"), ("outbound", "reply.send")] {
        let line =
            lines.iter().find(|line| line["type"] == kind && line["event"] == "channel.frame").expect(&log);
        assert_eq!([&line["direction"], &line["delivery_id"], &line["attempt"]], [direction, &id, "1"]);
    }
    assert!(!log.contains("private words"));
    assert_eq!(site.backend.sockets_opened(), 1);
}

#[test]
fn a_private_ca_and_a_proxy_serve_the_socket_and_rest_alike() {
    let ca = Ca::for_names(&["ama2.test"]);
    let site = over_tls(&ca).with("baseUrl", "https://ama2.test");
    let proxy = Proxy::start();
    proxy.map("ama2.test", site.backend.port());
    site.rig.set_variable("HTTPS_PROXY", &proxy.url());
    let daemon = site.rig.start();
    site.until("the missing trust to be named", |health| health["problem"].to_string().contains("caFile"));
    daemon.kill();

    site.rig.trust(&ca);
    let _running = site.start_with_echo();
    site.backend.wait_for_completion(&site.write("Hello"));
    site.rig.run(&["send", "--channel", "ama2", "--to", &site.thread(), "Direct"]).exits(0);
    assert_eq!(site.backend.wait_for_sent(&site.thread(), 2)[1].text, "Direct");
}
