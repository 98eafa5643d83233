//! The HTTP server against bad requests.

use std::io::{Read, Write};

use fakes::hooks::TOKEN;
use fakes::http::Request;
use fakes::wait::until;
use serde_json::json;

use super::{Desk, REQUESTER, assert_has, bytes_of, connect, raw, response_on, text};
use crate::seeded::each_seed;

fn notice() -> Request {
    Request::new("POST", "/api/notices").with_bearer(REQUESTER)
}

#[test]
fn just_past_a_size_limit_the_refusal_names_it() {
    let desk = Desk::new();
    let (_daemon, address) = (desk.rig.start(), desk.rig.http_address());
    let head =
        |size: usize| format!("GET /ready HTTP/1.1\r\nx: {}\r\n\r\n", "x".repeat(size - 28)).into_bytes();
    let body = |size: usize| format!("{{\"body\":\"{}\"}}", "x".repeat(size - 11));
    let sized = |size| bytes_of(notice().with_body("application/json", body(size)));
    let start = format!(
        "POST /api/notices HTTP/1.1\r\nauthorization: Bearer {REQUESTER}\r\nexpect: 100-continue\r\n"
    );
    let chunked = |size| {
        format!("{start}transfer-encoding: chunked\r\n\r\n{size:x}\r\n{}\r\n0\r\n\r\n", body(size))
            .into_bytes()
    };
    let form = |size| bytes_of(Request::new("POST", "/approvals").with_body("text/plain", "x".repeat(size)));
    let cases = [
        (&head as &dyn Fn(usize) -> Vec<u8>, 16 << 10, [200, 431]),
        (&sized, 256 << 10, [200, 413]),
        (&chunked, 256 << 10, [200, 413]),
        (&form, 32 << 10, [403, 413]),
    ];
    for (request, limit, statuses) in cases {
        let [within, past] = [limit, limit + 1].map(|size| raw(&address, &request(size)));
        assert_eq!([within.status, past.status], statuses, "{}", text(&within));
        assert_has(text(&past), &limit.to_string());
    }
    assert_eq!(raw(&address, format!("{start}content-length: 300000000\r\n\r\n").as_bytes()).status, 413);
    assert_eq!(
        raw(&address, &bytes_of(notice().with_body("application/json", "[".repeat(100_000)))).status,
        400
    );
}

#[test]
fn clients_that_say_nothing_are_bounded_and_cut_off() {
    let desk = Desk::new();
    let (_daemon, address) = (desk.rig.start(), desk.rig.http_address());
    let mut idle: Vec<_> = (0..128).map(|_| connect(&address)).collect();
    idle[0].write_all(b"GET /rea").unwrap();
    assert_eq!(connect(&address).read(&mut [0]).unwrap(), 0, "one past the limit is closed unanswered");
    desk.notify(&["the rest goes on"]);
    assert!(idle.into_iter().all(|stream| response_on(stream).status == 408));
    assert_eq!(desk.http(Request::new("GET", "/ready")).status, 200);
}

#[test]
fn waiting_programs_leave_room_for_the_owner() {
    let desk = Desk::new();
    let (_daemon, address) = (desk.rig.start(), desk.rig.http_address());
    let id = desk.question(json!({"title": "Deploy?"}));
    desk.rig.until_ended("hooks", "delivered", 1);
    let wait = Request::new("POST", &format!("/api/approvals/{id}/decision?ticket=t&wait=300"))
        .with_bearer(REQUESTER);
    let waiting: Vec<_> = (0..65).map(|_| connect(&address)).collect();
    waiting.iter().for_each(|mut stream| stream.write_all(&bytes_of(wait.clone())).unwrap());
    let has_answer = |stream: &std::net::TcpStream| {
        let flags = rustix::net::RecvFlags::PEEK | rustix::net::RecvFlags::DONTWAIT;
        rustix::net::recv(stream, &mut [0], flags).is_ok()
    };
    until("one to be turned away", || waiting.iter().any(has_answer));
    assert_eq!(desk.http(Request::new("GET", "/approvals")).status, 200);
    desk.answer(&["deny", &id]).exits(0);
    let statuses: Vec<_> = waiting.into_iter().map(|stream| response_on(stream).status).collect();
    assert_eq!([200, 503].map(|status| statuses.iter().filter(|found| **found == status).count()), [64, 1]);
}

#[test]
fn waiting_programs_hold_no_place_for_a_large_body() {
    let desk = Desk::new();
    let (_daemon, address) = (desk.rig.start(), desk.rig.http_address());
    let id = desk.question(json!({"title": "Deploy?"}));
    // Many clients send an empty body in chunks. The server has begun to read it once it says to continue.
    let wait = format!(
        "POST /api/approvals/{id}/decision?ticket=t&wait=300 HTTP/1.1\r\nauthorization: Bearer {REQUESTER}\r\n\
         expect: 100-continue\r\ntransfer-encoding: chunked\r\n\r\n0\r\n\r\n"
    );
    let _waiting = [(); 2].map(|()| {
        let mut stream = connect(&address);
        stream.write_all(wait.as_bytes()).and_then(|()| stream.read_exact(&mut [0])).unwrap();
        stream
    });
    assert_eq!(desk.http(notice().with_json(&json!({"body": "x".repeat(40_000)}))).status, 200);
}

#[test]
fn pending_requests_are_bounded() {
    let desk = Desk::new();
    let (_daemon, address) = (desk.rig.start(), desk.rig.http_address());
    let ask = Request::new("POST", "/api/approvals").with_bearer(REQUESTER).with_json(&json!({"title": "t"}));
    assert!((0..500).all(|_| raw(&address, &bytes_of(ask.clone())).status == 201));
    desk.rig.run(&["ask", "--title", "one more"]).exits(75).says("500 requests");
}

#[test]
fn a_mangled_request_gets_an_answer_and_decides_nothing() {
    let desk = Desk::new();
    let (mut daemon, address) = (desk.rig.start(), desk.rig.http_address());
    let id = desk.question(json!({"title": "Deploy?"}));
    let question = json!({"title": "t", "options": [{"id": "a", "label": "é"}], "multiple": true});
    let chunked = format!(
        "POST /hooks/agent HTTP/1.1\r\nx-openclaw-token: {TOKEN}\r\ntransfer-encoding: chunked\r\n\r\nf\r\n{{\"message\":\"m\"}}\r\n0\r\n\r\n"
    );
    let page = |method| {
        Request::new(method, &format!("/approvals?approval={id}&skip=1"))
            .with_header("Cookie", "clawpost=a; b=c")
    };
    let sound = [
        bytes_of(notice().with_json(&json!({"body": "b", "key": "k"}))),
        bytes_of(Request::new("POST", "/api/approvals").with_bearer(REQUESTER).with_json(&question)),
        bytes_of(
            Request::new("POST", &format!("/api/approvals/{id}/decision?ticket=%41")).with_bearer(REQUESTER),
        ),
        bytes_of(
            page("POST").with_body("application/x-www-form-urlencoded", "do=approve&token=%ff&secret=a+b"),
        ),
        bytes_of(page("GET")),
        chunked.into_bytes(),
    ];
    let pieces: [&[u8]; 12] = [
        b"\r\n",
        b"\n",
        b"\0",
        b"\xff\xfe",
        b"%",
        b"//",
        b"../",
        b" ",
        b"99999999999999999999",
        b"-1",
        b"content-length: 3\r\n",
        b"transfer-encoding: chunked\r\n",
    ];
    each_seed(1500, |rng| {
        let mut bytes = sound[rng.usize(..sound.len())].clone();
        for _ in 0..rng.usize(1..4) {
            let at = rng.usize(..=bytes.len());
            let end = (at + rng.usize(..8)).min(bytes.len());
            match rng.u8(..8) {
                0 => bytes.truncate(at),
                1 | 2 => bytes[at..end].fill_with(|| rng.u8(..)),
                3 => _ = bytes.drain(at..end),
                _ => _ = bytes.splice(at..at, pieces[rng.usize(..pieces.len())].iter().copied()),
            }
        }
        assert!(raw(&address, &bytes).status < 500, "{}", bytes.escape_ascii());
    });
    assert!(daemon.exit_code().is_none() && desk.decisions().is_empty());
}
