//! Notices, approvals and the HTTP server: the real binary against a gateway's hooks endpoint.

mod approvals;
mod browser;
mod hook_delivery;
mod hook_format;
mod http_limits;
mod http_programs;
mod on_fmsg;
mod page;

use std::io::{Read, Write};
use std::net::{Shutdown, TcpStream};

use clawpost::api::generate_owner_secret;
use fakes::hooks::{Gateway, TOKEN};
use fakes::http::{On, Request, Response};
use fakes::rig::{Process, Ran, Rig};
use fakes::wait::{LIMIT, until};
use fakes::world::REQUESTER;
use serde_json::{Value, json};

use crate::assert_has;

/// A gateway, and a home with one hooks route, an owner's secret and the HTTP server.
struct Desk {
    gateway: Gateway,
    rig: Rig,
    secret: String,
}

impl Desk {
    fn new() -> Self {
        let (gateway, (secret, hash)) = (Gateway::start(), generate_owner_secret());
        let rig = crate::rig(json!({
            "channels": {"hooks": route(&gateway)},
            "approvals": {"secretHash": hash},
            "http": {"listen": "127.0.0.1:0", "requesterToken": REQUESTER},
            "retryDelayMs": 10,
        }));
        Self { gateway, rig, secret }
    }

    /// Sets a key of the config, named with dots.
    fn with(self, key: &str, value: Value) -> Self {
        self.rig.set(key, value);
        self
    }

    fn with_hooks(self, key: &str, value: Value) -> Self {
        self.with(&format!("channels.hooks.{key}"), value)
    }

    #[track_caller]
    fn notify(&self, args: &[&str]) -> Ran {
        self.rig.run(&[&["notify"], args].concat()).exits(0)
    }

    fn hooks(&self) -> Vec<Request> {
        self.gateway.requests(On::any())
    }

    /// `approve` or `deny`, with the right secret.
    fn answer(&self, args: &[&str]) -> Ran {
        self.rig.run_with_input(args, self.secret.as_bytes())
    }

    fn http(&self, request: Request) -> Response {
        http(&self.rig, request)
    }

    fn as_requester(&self, target: &str, body: Value) -> Response {
        self.http(Request::new("POST", target).with_bearer(REQUESTER).with_json(&body))
    }

    /// Asks over HTTP, and gives the request's id.
    #[track_caller]
    fn question(&self, body: Value) -> String {
        let response = self.as_requester("/api/approvals", body);
        assert_eq!(response.status, 201, "{}", text(&response));
        response.json()["id"].as_str().unwrap().to_owned()
    }

    /// The `decided` records' decisions.
    fn decisions(&self) -> Vec<Value> {
        self.rig.records("decided").into_iter().map(|record| record["decision"].clone()).collect()
    }
}

fn route(gateway: &Gateway) -> Value {
    json!({"baseUrl": gateway.url(), "hooksToken": TOKEN, "deliver": {"channel": "telegram", "to": "12345"}})
}

/// Starts `ask`, and gives the id of the request that it waits for.
#[track_caller]
fn ask(rig: &Rig, args: &[&str]) -> (Process, String) {
    let ids = || -> Vec<String> {
        let log = rig.log();
        let waits = log.lines().filter(|line| line.contains(" waits for the owner until "));
        waits.map(|line| line["request ".len()..][..10].to_owned()).collect()
    };
    let (earlier, process) = (ids().len(), rig.spawn(&[&["ask"], args].concat()));
    (process, until("the request to be stored", || ids().get(earlier).cloned()))
}

fn connect(address: &str) -> TcpStream {
    let stream = TcpStream::connect(address).unwrap();
    stream.set_read_timeout(Some(LIMIT)).unwrap();
    stream
}

fn bytes_of(request: Request) -> Vec<u8> {
    let Request { method, target, headers, body, .. } = request;
    let headers: String = headers.iter().map(|(name, value)| format!("{name}: {value}\r\n")).collect();
    let head = format!(
        "{method} {target} HTTP/1.1\r\nhost: test\r\ncontent-length: {}\r\n{headers}\r\n",
        body.len()
    );
    [head.into_bytes(), body].concat()
}

fn http(rig: &Rig, request: Request) -> Response {
    let mut stream = connect(&rig.http_address());
    stream.write_all(&bytes_of(request)).unwrap();
    response_on(stream)
}

/// Sends these bytes and no more.
fn raw(address: &str, bytes: &[u8]) -> Response {
    let mut stream = connect(address);
    stream.write_all(bytes).and_then(|()| stream.shutdown(Shutdown::Write)).unwrap();
    response_on(stream)
}

fn response_on(mut stream: TcpStream) -> Response {
    let mut whole = String::new();
    stream.read_to_string(&mut whole).unwrap();
    let whole = whole.trim_start_matches("HTTP/1.1 100 Continue\r\n\r\n");
    let (head, body) = whole.split_once("\r\n\r\n").unwrap_or_else(|| panic!("no response in {whole:?}"));
    let mut response = Response::empty(head["HTTP/1.1 ".len()..][..3].parse().unwrap());
    response.body = body.into();
    let headers = head.lines().filter_map(|line| line.split_once(": "));
    headers.fold(response, |response, (name, value)| response.with_header(name, value))
}

fn text(response: &Response) -> String {
    String::from_utf8_lossy(&response.body).into_owned()
}
