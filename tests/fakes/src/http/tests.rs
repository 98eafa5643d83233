//! The server under the fakes, and the faults that it injects.

use std::io::{Read, Write};
use std::net::TcpStream;
use std::sync::Arc;
use std::thread;
use std::time::Duration;

use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;
use tungstenite::{Error, Message, WebSocket};

use super::*;
use crate::wait;

/// Sends back each body and each text message.
#[derive(Default)]
struct Echo {
    handled: u64,
    pushes: Vec<Push>,
    rules: SocketRules,
}

impl Peer for Echo {
    fn advance(&mut self, _now: Duration) {}

    fn respond(&mut self, request: &Request) -> Response {
        self.handled += 1;
        if request.is_upgrade() {
            Response::upgrade(self.handled)
        } else {
            Response::plain(200, &request.text())
        }
    }

    fn receive(&mut self, socket: SocketId, text: &str) {
        self.pushes.push(Push { socket, action: SocketAction::Text(text.into()) });
    }

    fn take_pushes(&mut self) -> Vec<Push> {
        std::mem::take(&mut self.pushes)
    }

    fn socket_rules(&self) -> SocketRules {
        self.rules
    }
}

fn post(url: &str, body: &str) -> Result<String, ureq::Error> {
    let agent = ureq::Agent::config_builder().proxy(None).build().new_agent();
    agent.post(url).send(body)?.body_mut().read_to_string()
}

fn dial(server: &Server<Echo>) -> TcpStream {
    let tcp = TcpStream::connect(("127.0.0.1", server.port())).unwrap();
    tcp.set_read_timeout(Some(wait::LIMIT)).unwrap();
    tcp
}

fn upgrade<S: Read + Write>(stream: S) -> WebSocket<S> {
    tungstenite::client("ws://localhost/ws", stream).map_err(|error| error.to_string()).unwrap().0
}

#[test]
fn one_connection_carries_plain_and_chunked_requests() {
    let server = Server::serve(Echo::default());
    let agent = ureq::Agent::config_builder().proxy(None).build().new_agent();
    let long = "long ".repeat(50_000);
    let mut chunked =
        agent.post(server.url()).send(ureq::SendBody::from_reader(&mut long.as_bytes())).unwrap();
    assert_eq!(chunked.body_mut().read_to_string().unwrap(), long);
    assert_eq!(agent.post(server.url()).send("hi").unwrap().body_mut().read_to_string().unwrap(), "hi");
    assert_eq!(server.connections(), 1);
    assert_eq!(server.requests(On::any())[0].header("transfer-encoding"), Some("chunked"));
}

#[test]
fn each_fault_strikes_on_its_own_side_of_the_peer() {
    let gap = Duration::from_micros(10);
    for (fault, answer, handled) in [
        (Fault::retry_after(429, 3), None, 0),
        (Fault::HandleThenAnswer(Response::empty(502)), None, 1),
        (Fault::Reset, None, 0),
        (Fault::HandleThenReset, None, 1),
        (Fault::HandleThenDrop, None, 1),
        (Fault::CutBody, None, 1),
        (Fault::TrickleHead(gap), Some("hello"), 1),
        (Fault::TrickleBody(gap), Some("hello"), 1),
        (Fault::Flood { status: 200, bytes: 3 }, Some("xxx"), 0),
    ] {
        let server = Server::serve(Echo::default());
        let url = format!("{}/a/7", server.url());
        server.fault(On::post("/a/*").containing("hello").once(), fault.clone());
        assert_eq!(post(&url, "other").unwrap(), "other");
        assert_eq!(post(&url, "hello").ok().as_deref(), answer, "{fault:?}");
        assert_eq!(server.with(|echo| echo.handled), 1 + handled, "{fault:?}");
        assert_eq!(post(&url, "hello").unwrap(), "hello");
    }
}

#[test]
fn a_stall_lasts_until_it_is_lifted() {
    for (fault, handled) in [(Fault::Stall, 0), (Fault::HandleThenStall, 1)] {
        let server = Server::serve(Echo::default());
        let (rule, url) = (server.fault(On::any(), fault), server.url());
        let client = thread::spawn(move || post(&url, "late").unwrap());
        rule.wait_for_hits(1);
        assert_eq!(server.with(|echo| echo.handled), handled);
        rule.lift();
        assert_eq!(client.join().unwrap(), "late");
    }
}

#[test]
fn an_outage_keeps_the_port_and_a_drop_closes_sockets() {
    let server = Server::serve(Echo::default());
    server.go_down();
    assert!(post(&server.url(), "x").is_err());
    server.come_up();
    let mut ws = upgrade(dial(&server));
    drop(server);
    assert!(matches!(ws.read(), Err(Error::Protocol(_))));
}

#[test]
fn a_socket_works_over_tls_and_records_the_close() {
    let ca = Ca::loopback();
    let server = Server::serve_tls(Echo::default(), &ca);
    let mut roots = rustls::RootCertStore::empty();
    roots.add(CertificateDer::from_pem_slice(ca.pem().as_bytes()).unwrap()).unwrap();
    let config =
        rustls::ClientConfig::builder_with_provider(rustls::crypto::aws_lc_rs::default_provider().into());
    let config = config
        .with_safe_default_protocol_versions()
        .unwrap()
        .with_root_certificates(roots)
        .with_no_client_auth();
    let session = rustls::ClientConnection::new(Arc::new(config), "127.0.0.1".try_into().unwrap()).unwrap();
    let mut ws = upgrade(rustls::StreamOwned::new(session, dial(&server)));
    server.on_sockets(SocketAction::Huge(8 << 20));
    server.on_sockets(SocketAction::Text("after".into()));
    assert_eq!(ws.read().unwrap().len(), 8 << 20);
    assert_eq!(ws.read().unwrap(), Message::text("after"));
    ws.send(Message::text("echo")).unwrap();
    assert_eq!(ws.read().unwrap(), Message::text("echo"));
    ws.close(Some(tungstenite::protocol::CloseFrame { code: 1000.into(), reason: "stop".into() })).unwrap();
    assert_eq!(server.wait_for_close(), Close { code: 1000, reason: "stop".into() });
    assert!(matches!(ws.read(), Ok(Message::Close(_))));
}

#[test]
fn a_socket_can_end_without_a_close_frame() {
    for action in [SocketAction::Drop, SocketAction::Reset, SocketAction::HalfClose] {
        let server = Server::serve(Echo::default());
        let mut ws = upgrade(dial(&server));
        server.on_sockets(action);
        assert!(ws.read().is_err());
    }
}

#[test]
fn a_socket_stopped_mid_frame_answers_nothing_more() {
    let server = Server::serve(Echo::default());
    let mut ws = upgrade(dial(&server));
    server.on_sockets(SocketAction::StopMidFrame);
    ws.get_mut().read_exact(&mut [0; 10]).unwrap();
    ws.send(Message::Ping(Default::default())).unwrap();
    wait::until("the ping to arrive", || server.pings() == 1);
    server.on_sockets(SocketAction::Drop);
    assert_eq!(ws.get_mut().read(&mut [0; 1]).unwrap(), 0);
}

#[test]
fn a_socket_that_stopped_reading_still_pushes_and_sees_the_client_leave() {
    let server = Server::serve(Echo::default());
    let mut ws = upgrade(dial(&server));
    for (action, text) in [(SocketAction::StopReading, "first"), (SocketAction::Raw(Vec::new()), "second")] {
        server.on_sockets(action);
        server.on_sockets(SocketAction::Text(text.into()));
        assert_eq!(ws.read().unwrap(), Message::text(text));
        ws.send(Message::Ping(Default::default())).unwrap();
    }
    drop(ws);
    wait::until("the socket to end", || server.sockets_open() == 0);
    assert_eq!(server.pings(), 0);
}

#[test]
fn socket_rules_are_enforced() {
    let soon = Some(Duration::from_millis(5));
    let serve = |rules| Server::serve(Echo { rules, ..Echo::default() });

    let server = serve(SocketRules { ping_every: soon, ..SocketRules::default() });
    assert!(upgrade(dial(&server)).read().unwrap().is_ping());

    let server = serve(SocketRules { pong_within: soon, ..SocketRules::default() });
    assert!(matches!(upgrade(dial(&server)).read(), Err(Error::Protocol(_))));

    let server = serve(SocketRules { max_message: Some(4), ..SocketRules::default() });
    let mut ws = upgrade(dial(&server));
    ws.send(Message::text("12345")).unwrap();
    assert!(matches!(ws.read(), Ok(Message::Close(Some(frame))) if u16::from(frame.code) == 1009));
}
