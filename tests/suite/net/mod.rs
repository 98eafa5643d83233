//! The dialler, the HTTP client and the WebSocket pump against loopback servers.

mod dialling;
mod requests;
mod sockets;

use std::time::Duration;

use clawpost::config::{Env, Source};
use clawpost::failure::Failure;
use clawpost::net::{Dialler, Http, HttpClient, NetSettings, Request, Socket, SocketOptions};
use fakes::http::{self as fake, Ca, Peer, Push, Server, SocketAction, SocketId};
use fakes::wait::LIMIT;
use http::Method;
use serde_json::{Value, json};

/// A deadline that a test expects to pass.
const SHORT: Duration = Duration::from_millis(400);

const PATIENT: SocketOptions =
    SocketOptions { max_message: 1 << 20, silence: LIMIT, ping_every: None, write_timeout: LIMIT };

/// Sends back each request's body and each socket message.
#[derive(Default)]
struct Echo {
    sockets: SocketId,
    received: usize,
    pushes: Vec<Push>,
}

impl Peer for Echo {
    fn advance(&mut self, _: Duration) {}

    fn respond(&mut self, request: &fake::Request) -> fake::Response {
        if request.is_upgrade() {
            self.sockets += 1;
            return fake::Response::upgrade(self.sockets);
        }
        fake::Response::bytes(200, "text/plain", request.body.clone())
    }

    fn receive(&mut self, socket: SocketId, text: &str) {
        self.received += 1;
        self.pushes.push(Push { socket, action: SocketAction::Text(text.into()) });
    }

    fn take_pushes(&mut self) -> Vec<Push> {
        std::mem::take(&mut self.pushes)
    }
}

/// An echo server, and a directory whose `ca.pem` is its authority.
struct Site {
    server: Server<Echo>,
    dir: tempfile::TempDir,
}

impl Site {
    fn plain() -> Self {
        Self::new(Server::serve(Echo::default()), &Ca::loopback())
    }

    fn tls() -> Self {
        let ca = Ca::loopback();
        Self::new(Server::serve_tls(Echo::default(), &ca), &ca)
    }

    fn both() -> [Self; 2] {
        [Self::plain(), Self::tls()]
    }

    fn new(server: Server<Echo>, ca: &Ca) -> Self {
        let dir = tempfile::tempdir().unwrap();
        // As Notepad saves it.
        std::fs::write(dir.path().join("ca.pem"), format!("\u{feff}{}", ca.pem().replace('\n', "\r\n")))
            .unwrap();
        Self { server, dir }
    }

    fn dialler(&self) -> Dialler {
        self.dialler_with(json!({}), &[])
    }

    fn dialler_with(&self, mut config: Value, env: &[(&str, &str)]) -> Dialler {
        let defaults = [("caFile", json!("ca.pem")), ("connectTimeoutMs", json!(LIMIT.as_millis()))];
        for (key, value) in defaults {
            config.as_object_mut().unwrap().entry(key).or_insert(value);
        }
        let source = Source::new(config, Env::from_iter(env.iter().copied()), self.dir.path().into());
        Dialler::new(NetSettings::read(&mut source.root()).unwrap())
    }
}

fn post(url: &str) -> Request {
    Request::new(Method::POST, url.into()).bytes("text/plain", b"hello".into()).timeout(LIMIT)
}

fn exchange(dialler: &Dialler, request: Request) -> Result<Vec<u8>, Failure> {
    HttpClient::new(dialler).send(request)?.bytes(32 << 20)
}

fn connect(dialler: &Dialler, url: &str, options: SocketOptions) -> Result<Socket, Failure> {
    Socket::connect(dialler, &url.replacen("http", "ws", 1), &[("Authorization", "Bearer k")], options)
}

/// How each client fares: HTTP, then WebSocket.
fn both_clients(dialler: &Dialler, url: &str) -> [Result<(), Failure>; 2] {
    [
        exchange(dialler, post(url)).map(|body| assert_eq!(body, b"hello")),
        connect(dialler, url, PATIENT).map(drop),
    ]
}

#[track_caller]
fn fails<T>(outcome: Result<T, Failure>, words: &str) -> Failure {
    let failure = outcome.err().expect("a failure");
    assert!(failure.message.contains(words), "{failure}");
    failure
}
