//! The WebSocket pump.

use std::thread;

use clawpost::failure::Class;
use clawpost::net::{Closed, Outlet, outlet};
use crossbeam_channel::{Receiver, unbounded};
use fakes::http::{Fault, On};
use fakes::wait;

use super::*;

/// A socket that is being pumped on a thread of its own.
struct Pumped {
    outlet: Outlet,
    texts: Receiver<String>,
    closed: Receiver<Closed>,
}

impl Pumped {
    fn start(site: &Site, options: SocketOptions) -> Self {
        let nth = site.server.sockets_opened() + 1;
        let socket = connect(&site.dialler(), &site.server.url(), options).unwrap();
        site.server.wait_for_socket(nth);
        let ((outlet, inlet), (text, texts), (close, closed)) = (outlet(), unbounded(), unbounded());
        inlet.open();
        thread::spawn(move || close.send(socket.pump(&inlet, |frame| drop(text.send(frame.into())))));
        Self { outlet, texts, closed }
    }

    fn text(&self) -> String {
        self.texts.recv_timeout(LIMIT).unwrap()
    }

    fn closed(&self) -> Closed {
        self.closed.recv_timeout(LIMIT).unwrap()
    }

    #[track_caller]
    fn fails(&self, words: &str) {
        let Closed::Failed(failure) = self.closed() else { panic!("a clean close") };
        assert_eq!(fails::<()>(Err(failure), words).class, Class::RetryTransient);
        assert!(!self.outlet.is_open() && !self.outlet.send("late".into()));
    }
}

#[test]
fn a_frame_leaves_at_once_for_a_silent_peer_and_pings_are_answered() {
    for site in Site::both() {
        let socket = Pumped::start(&site, SocketOptions { silence: LIMIT * 10, ..PATIENT });
        for text in ["one".into(), String::new(), "é".repeat(1 << 19)] {
            assert!(socket.outlet.send(text.clone()));
            assert!(socket.text() == text);
        }
        site.server.on_sockets(SocketAction::Ping);
        wait::until("the pong", || site.server.pongs() == 1);
        assert_eq!(site.server.requests(On::upgrade())[0].bearer(), Some("k"));
    }
}

#[test]
fn a_torrent_both_ways_keeps_its_order() {
    for site in Site::both() {
        let socket = Pumped::start(&site, PATIENT);
        let frame = |number: usize| format!("{number:1000}");
        for number in 0..12_000 {
            wait::until("room in the queue", || socket.outlet.send(frame(number)));
        }
        assert!((0..12_000).all(|number| socket.text() == frame(number)));
    }
}

#[test]
fn closing_sends_what_is_queued_first() {
    let site = Site::tls();
    let socket = Pumped::start(&site, PATIENT);
    assert!((0..200).all(|_| socket.outlet.send("x".into())));
    socket.outlet.close(1000, &"é".repeat(100));
    assert!(!socket.outlet.send("late".into()));
    assert_eq!(socket.closed(), Closed::ByUs);
    let close = site.server.wait_for_close();
    assert_eq!(
        (close.code, close.reason, site.server.with(|echo| echo.received)),
        (1000, "é".repeat(61), 200)
    );
}

#[test]
fn a_close_while_connecting_applies_to_that_connection_alone() {
    let (site, (outlet, inlet)) = (Site::plain(), outlet());
    let open = || connect(&site.dialler(), &site.server.url(), PATIENT).unwrap();
    assert!(!outlet.send("early".into()));
    outlet.close(1001, "stop");
    assert_eq!(open().pump(&inlet, |_| {}), Closed::ByUs);
    assert_eq!(site.server.wait_for_close().code, 1001);

    let (socket, mut texts) = (open(), Vec::new());
    inlet.open();
    assert!(outlet.send("again".into()));
    socket.pump(&inlet, |text| {
        texts.push(text.to_owned());
        outlet.close(1000, "");
    });
    assert_eq!(texts, ["again"]);
}

#[test]
fn the_peers_last_words_arrive_although_our_writes_fail() {
    for site in Site::both() {
        let (socket, (outlet, inlet)) =
            (connect(&site.dialler(), &site.server.url(), PATIENT).unwrap(), outlet());
        site.server.wait_for_socket(1);
        let close = [b"\x88\x09", &4010u16.to_be_bytes()[..], b"revoked"].concat();
        for action in [SocketAction::Binary(b"bye".into()), SocketAction::Raw(close), SocketAction::Reset] {
            site.server.on_sockets(action);
        }
        wait::until("the reset", || site.server.sockets_open() == 0);
        inlet.open();
        assert!(outlet.send("x".repeat(1 << 20)));
        let mut texts = Vec::new();
        let closed = socket.pump(&inlet, |text| texts.push(text.to_owned()));
        assert_eq!(
            (closed, texts),
            (Closed::ByPeer { code: 4010, reason: "revoked".into() }, vec!["bye".into()])
        );
    }
}

#[test]
fn a_dead_socket_is_noticed() {
    let watchful = SocketOptions { silence: SHORT * 3, ping_every: Some(SHORT / 8), ..PATIENT };
    for (action, options, words) in [
        (SocketAction::HalfClose, PATIENT, "closed the connection"),
        (SocketAction::Drop, PATIENT, "closed the connection"),
        (SocketAction::Reset, PATIENT, "reset"),
        (SocketAction::Mute, watchful, "silent for"),
        (SocketAction::StopMidFrame, watchful, "silent for"),
    ] {
        for site in Site::both() {
            let socket = Pumped::start(&site, options);
            site.server.on_sockets(action.clone());
            socket.fails(words);
        }
    }
}

#[test]
fn pongs_count_as_life() {
    let site = Site::plain();
    let socket =
        Pumped::start(&site, SocketOptions { silence: SHORT * 8, ping_every: Some(SHORT), ..PATIENT });
    wait::until("more pings than fit in the silence", || site.server.pings() >= 10);
    assert!(socket.outlet.is_open());
}

#[test]
fn a_peer_that_stops_reading_meets_the_write_deadline() {
    for site in Site::both() {
        let socket = Pumped::start(&site, SocketOptions { write_timeout: SHORT, ..PATIENT });
        site.server.on_sockets(SocketAction::StopReading);
        wait::until("the deadline", || {
            while socket.outlet.send("x".repeat(50_000)) {}
            !socket.outlet.is_open()
        });
        socket.fails("stopped reading");
    }
}

#[test]
fn a_stuck_socket_pushes_back_still_receives_and_can_be_closed() {
    let site = Site::tls();
    let socket =
        Pumped::start(&site, SocketOptions { silence: LIMIT * 10, write_timeout: LIMIT * 10, ..PATIENT });
    site.server.on_sockets(SocketAction::StopReading);
    site.server.on_sockets(SocketAction::Text("stopped".into()));
    assert_eq!(socket.text(), "stopped");
    assert!(!(0..1_000).all(|_| socket.outlet.send("x".repeat(100_000))));
    site.server.on_sockets(SocketAction::Text("still here".into()));
    assert_eq!(socket.text(), "still here");
    socket.outlet.close(1000, "");
    assert_eq!(socket.closed(), Closed::ByUs);
}

#[test]
fn a_message_past_the_limit_is_refused() {
    let fragment = |opcode: u8| [&[opcode, 126, 0xff, 0xff][..], &[b'x'; 0xffff]].concat();
    let fragments = [fragment(1), fragment(0).repeat(20)].concat();
    for action in [SocketAction::Huge(300 << 20), SocketAction::Raw(fragments)] {
        let site = Site::tls();
        let socket = Pumped::start(&site, PATIENT);
        site.server.on_sockets(action);
        socket.fails("limit of 1048576 bytes");
    }
}

#[test]
fn a_refused_upgrade_is_classed_by_its_status() {
    let site = Site::tls();
    let refusal = |fault, words| {
        site.server.fault(On::any().once(), fault);
        let failure =
            fails(connect(&site.dialler(), &format!("{}/?token=hunter2", site.server.url()), PATIENT), words);
        assert!(failure.message.len() < 500 && !failure.message.contains("hunter2"));
        (failure.class, failure.retry_after.map(|time| time.as_secs()))
    };
    let revoked = Fault::Answer(fake::Response::plain(401, "ama_eat_0123456789\nis revoked"));
    assert_eq!(refusal(revoked, "HTTP 401 [redacted]\\nis revoked"), (Class::TerminalAuth, None));
    assert_eq!(refusal(Fault::status(403), "HTTP 403"), (Class::TerminalAuth, None));
    assert_eq!(refusal(Fault::retry_after(429, 7), "HTTP 429"), (Class::RetryRate, Some(7)));
    assert_eq!(
        refusal(Fault::Flood { status: 503, bytes: 300 << 20 }, "503 xxx"),
        (Class::RetryTransient, None)
    );
    assert_eq!(refusal(Fault::status(200), "HTTP 200"), (Class::RetryTransient, None));
}

#[test]
fn a_slow_upgrade_ends_and_names_its_phase() {
    for fault in [Fault::Stall, Fault::TrickleHead(SHORT / 8)] {
        for site in Site::both() {
            site.server.fault(On::any(), fault.clone());
            let dialler = site.dialler_with(json!({ "connectTimeoutMs": SHORT.as_millis() }), &[]);
            wait::until("the upgrade's deadline", || {
                fails(connect(&dialler, &site.server.url(), PATIENT), "timed out").message.contains("upgrade")
            });
        }
    }
}
