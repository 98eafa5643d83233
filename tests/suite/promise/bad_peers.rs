//! Peers that stall, repeat themselves or refuse, where other tests show it only below the binary.

use std::thread;
use std::time::Duration;

use fakes::ama2::{self, Backend, Mode};
use fakes::fmsg::{Core, Generation, Host};
use fakes::http::{Ca, Fault, On, SocketAction};
use fakes::proxy::Proxy;
use fakes::stall::{IN_BODY, IN_HEADERS, IN_TLS_HANDSHAKE, Stall};

use super::*;

#[test]
fn each_phase_that_stalls_or_trickles_is_given_up_by_both_clients() {
    let phases: [(&str, &[u8], &str); 5] = [
        ("proxy", IN_HEADERS, "CONNECT"),
        ("https", IN_TLS_HANDSHAKE, "TLS handshake"),
        ("http", b"HTTP/1.1 200 ", "timed out"),
        ("http", IN_HEADERS, "timed out"),
        ("http", IN_BODY, "timed out"),
    ];
    let stall = |(scheme, opening, named): (&str, &[u8], &str), gap: u64| {
        let peer = Stall::trickling(opening, Duration::from_millis(gap));
        let url = peer.url(if scheme == "proxy" { "https" } else { scheme });
        let rig = crate::rig(json!({"connectTimeoutMs": 300, "channels": {
            "fmsg": {"apiUrl": url, "apiKey": "fmsgk_0123456789", "requestTimeoutMs": 600},
            "ama2": {"baseUrl": url, "credential": "ama_eat_0123456789"},
        }}));
        if scheme == "proxy" {
            rig.set("proxy", peer.url("http"));
            rig.set("channels.fmsg.apiUrl", "https://peer.test");
            rig.set("channels.ama2.baseUrl", "https://peer.test");
        }
        let daemon = rig.start();
        // fmsg begins with a request, and AMA2 with an upgrade, which a 200 ends whatever its body does.
        for (channel, named) in [("fmsg", named), ("ama2", if opening == IN_BODY { "200" } else { named })] {
            rig.until_status(&format!("{channel} to name {named}"), |status| {
                status["channels"][channel]["problem"].to_string().contains(named)
            });
        }
        until("both to hang up", || peer.abandoned() >= 2);
        assert_eq!(daemon.terminate(), 0);
    };
    thread::scope(|threads| {
        for phase in phases {
            threads.spawn(move || stall(phase, 20));
            threads.spawn(move || stall(phase, 3_600_000));
        }
    });
}

#[test]
fn a_dead_socket_shows_in_status_is_replaced_and_never_holds_up_sigterm() {
    let die = |death: SocketAction| {
        let ca = Ca::loopback();
        let world = World {
            host: Host::serve_tls(Core::new(Generation::New), &ca),
            backend: Backend::serve_tls(
                ama2::Core::new(ama2::Config { max_attempts: 1000, ..<_>::default() }),
                &ca,
            ),
            ..world()
        };
        world.rig.trust(&ca);
        world.rig.set("channels.fmsg.apiUrl", world.host.url());
        world.rig.set("channels.fmsg.apiKey", world.host.account(US));
        world.rig.set("channels.ama2.baseUrl", world.backend.url());
        world.rig.set("channels.ama2.credential", world.backend.credential(Mode::SelfHosted));
        let _agent = world.echo();
        let start_and_die = |silence: u64| {
            for channel in ["fmsg", "ama2"] {
                world.rig.set(&format!("channels.{channel}.silenceTimeoutMs"), silence);
            }
            let daemon = world.start();
            let held = [
                world.host.fault(On::upgrade(), Fault::Stall),
                world.backend.fault(On::upgrade(), Fault::Stall),
            ];
            world.host.on_sockets(death.clone());
            world.backend.on_sockets(death.clone());
            (daemon, held)
        };
        let wait_until_noticed = || {
            world.rig.until_status("ill health", |status| {
                ["fmsg", "ama2"].iter().all(|channel| status["channels"][channel]["connected"] == false)
            });
            world.rig.run(&["status"]).exits(1);
        };

        // Before any deadline has passed, and then in the middle of dialling again.
        for (silence, is_noticed) in [(600_000, false), (1500, true)] {
            let (daemon, held) = start_and_die(silence);
            is_noticed.then(wait_until_noticed);
            assert_eq!(daemon.terminate(), 0);
            held.iter().for_each(|held| held.lift());
        }

        let (_daemon, held) = start_and_die(1500);
        wait_until_noticed();
        let (id, delivery) = (world.mail("missed"), world.deliver("missed"));
        held.iter().for_each(|held| held.lift());
        assert_eq!(world.host.wait_for_reply(id).text(), "echo: missed");
        assert_eq!(world.backend.wait_for_completion(&delivery).reply_texts(), ["echo: missed"]);
    };
    thread::scope(|threads| {
        for death in [SocketAction::HalfClose, SocketAction::Mute, SocketAction::StopMidFrame] {
            threads.spawn(move || die(death));
        }
    });
}

#[test]
fn a_frame_leaves_for_a_peer_that_says_nothing() {
    // No timer of the socket's comes round within the test's patience.
    let world = (world().with("channels.ama2.silenceTimeoutMs", 600_000))
        .with("channels.ama2.progressIntervalMs", 600_000);
    let (_daemon, mut agent) = (world.start(), world.agent());
    world.deliver("hello");
    let turn = agent.turn();
    world.backend.wait_for_frames("delivery.accepted", 1);
    agent.reply(&turn, 0, "into the silence");
    assert_eq!(world.backend.wait_for_frames("reply.send", 1).len(), 1);
    assert_eq!(world.backend.sockets_opened(), 1);
}

#[test]
fn a_peer_that_keeps_talking_and_stops_reading_is_left() {
    let world = world().with("channels.ama2.silenceTimeoutMs", 1000);
    let _daemon = world.start();
    world.backend.on_sockets(SocketAction::StopReading);
    // Each ping is a sign of life, and asks for a pong that the peer never takes.
    let pings = [&[0x89, 125][..], &[0; 125]].concat().repeat(2000);
    until("the socket to be given up", || {
        world.backend.on_sockets(SocketAction::Raw(pings.clone()));
        world.backend.sockets_opened() > 1
    });
    assert!(world.rig.log().contains("stopped reading"), "{}", world.rig.log());
    let _agent = world.echo();
    world.backend.wait_for_completion(&world.deliver("hello"));
}

#[test]
fn a_refused_credential_is_tried_ever_more_slowly() {
    let world = world();
    let refusal = world.host.fault(On::upgrade(), Fault::status(401));
    let (began, _daemon) = (std::time::Instant::now(), world.rig.start());
    refusal.wait_for_hits(4);
    // A lower bound, which no load can break. Three pauses like the first come to 1.2 s at most.
    assert!(began.elapsed() >= Duration::from_secs(2));
    world.rig.run(&["status"]).exits(1).says("the credential is refused");
}

#[test]
fn no_proxy_takes_a_host_past_the_proxy() {
    let (ca, proxy) = (Ca::loopback(), Proxy::start());
    let post = crate::fmsg::Post::on(Host::serve_tls(Core::new(Generation::New), &ca), US);
    post.rig.trust(&ca);
    post.rig.set_variable("HTTPS_PROXY", &proxy.url());
    post.rig.set_variable("NO_PROXY", "example.org, 127.0.0.1, localhost");
    let _running = post.start_with_echo();
    post.host.wait_for_reply(post.write(OWNER, "hi"));
    assert!(proxy.tunnels().is_empty());
}

#[test]
fn history_that_is_served_again_starts_no_turn() {
    let world = world().with("ledger", json!({"history": 10, "keepBodiesHours": 0}));
    let (mut daemon, _agent) = (world.start(), world.echo());
    let history: Vec<_> = (0..30).map(|_| (world.mail("old"), world.deliver("old"))).collect();
    world.rig.until_ended("ama2", "answered", 30);
    world.rig.until_ended("fmsg", "answered", 30);
    for round in 1..=2 {
        daemon.kill();
        daemon = world.start();
        for (id, delivery) in &history {
            world.backend.wait_for_completion(delivery);
            world.backend.redeliver(delivery);
            world.host.announce(*id);
        }
        world.host.wait_for_read(world.mail("new"), US);
        world.backend.wait_for_completion(&world.deliver("new"));
        assert_eq!(world.rig.turns().len(), 60 + 2 * round);
        world.rig.run(&["ledger", "compact"]).exits(0);
    }
}

#[test]
fn a_turn_that_ends_while_the_link_is_down_is_answered_and_not_run_again() {
    let world = world();
    let (_daemon, id) = (world.start(), world.mail("hello"));
    let link = || world.rig.agent(json!({"boot": "the same"}));
    let turn = link().turn();
    let mut agent = link();
    let again = agent.turn();
    assert_eq!((&again["turn"], &again["givenTo"]), (&turn["turn"], &json!("the same")));
    agent.answer(&turn, "made while away");
    world.host.wait_for_read(id, US);
    assert_eq!((world.host.sent_count(US), world.rig.records("started").len()), (1, 1));
}

#[test]
fn a_plugin_of_another_link_version_is_named_by_check() {
    let world = world();
    let _daemon = world.start();
    let mut agent = fakes::rig::Agent::dial(&world.rig.home().join("link.sock")).unwrap();
    agent.write(b"{\"type\":\"hello\",\"link\":2,\"boot\":\"b\"}\n");
    agent.next("refused");
    world.rig.run(&["check"]).says("link version 2").says("clawpost setup");
}
