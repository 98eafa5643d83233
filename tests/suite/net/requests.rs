//! The HTTP client.

use std::io::{self, Read, Write};
use std::net::TcpListener;
use std::thread;

use clawpost::failure::Class;
use clawpost::redact::Secret;
use fakes::http::{Fault, On};

use super::*;

fn upload(url: &str, len: u64) -> Request {
    Request::new(Method::POST, url.into()).stream("a/b", len, Box::new(io::repeat(7))).timeout(LIMIT)
}

#[test]
fn requests_of_each_kind_share_one_connection() {
    for site in Site::both() {
        let (client, url) = (HttpClient::new(&site.dialler()), site.server.url());
        let request = |method| Request::new(method, format!("{url}/a?b=c")).bearer(&Secret::new("the-token"));
        let answer = |request: Request| client.send(request.timeout(LIMIT)).unwrap();
        for method in [Method::GET, Method::POST, Method::DELETE] {
            assert_eq!(answer(request(method)).bytes(0), Ok(vec![]));
        }
        assert_eq!(answer(request(Method::PUT).json(&[1, 2])).json(5), Ok([1, 2]));
        assert!(answer(upload(&url, 5 << 20)).bytes(5 << 20) == Ok(vec![7; 5 << 20]));

        let seen = site.server.requests(On::any());
        assert_eq!((seen[0].target.as_str(), seen[0].bearer()), ("/a?b=c", Some("the-token")));
        let lengths: Vec<_> = seen.iter().map(|request| request.header("content-length")).collect();
        assert_eq!(lengths, [None, Some("0"), None, Some("5"), Some("5242880")]);
        assert_eq!(site.server.connections(), 1);
    }
}

#[test]
fn a_post_that_may_have_arrived_is_not_repeated() {
    for site in Site::both() {
        let (client, url) = (HttpClient::new(&site.dialler()), site.server.url());
        for fault in [Fault::HandleThenReset, Fault::HandleThenDrop] {
            client.send(post(&url)).unwrap().bytes(5).unwrap();
            site.server.fault(On::any().once(), fault);
            let failure = fails(client.send(post(&url)), "waiting for the response");
            assert_eq!((failure.class, failure.unsent), (Class::RetryTransient, false));
        }
        assert_eq!(site.server.requests(On::any()).len(), 4);
    }
}

#[test]
fn a_kept_connection_that_the_server_closed_is_replaced() {
    for site in Site::both() {
        let (client, url) = (HttpClient::new(&site.dialler()), site.server.url());
        client.send(post(&url)).unwrap().bytes(5).unwrap();
        site.server.go_down();
        site.server.come_up();
        assert_eq!(client.send(post(&url)).unwrap().bytes(5).unwrap(), b"hello");
    }
}

#[test]
fn redirects_are_not_followed() {
    let (site, elsewhere) = (Site::plain(), Site::plain());
    site.server.fault(On::any(), Fault::redirect(307, &elsewhere.server.url()));
    assert_eq!(HttpClient::new(&site.dialler()).send(post(&site.server.url())).unwrap().status, 307);
    fails(connect(&site.dialler(), &site.server.url(), PATIENT), "HTTP 307");
    assert_eq!(elsewhere.server.connections(), 0);
}

#[test]
fn a_slow_or_broken_response_ends_and_names_its_phase() {
    let gap = SHORT / 8;
    for (fault, time, words) in [
        (Fault::Stall, SHORT, "waiting for the response: timed out"),
        (Fault::TrickleHead(gap), SHORT, "waiting for the response: timed out"),
        (Fault::TrickleBody(gap), SHORT, "response body: time"),
        (Fault::CutBody, LIMIT, "response body"),
    ] {
        for site in Site::both() {
            site.server.fault(On::any(), fault.clone());
            // On a loaded machine the deadline may pass in an earlier phase. It must never be outlasted.
            fakes::wait::until(words, || {
                let failure =
                    exchange(&site.dialler(), upload(&site.server.url(), 2000).timeout(time)).unwrap_err();
                assert_eq!(failure.class, Class::RetryTransient);
                failure.message.contains(words)
            });
        }
    }
}

#[test]
fn a_body_past_the_limit_is_refused() {
    let site = Site::tls();
    let client = HttpClient::new(&site.dialler());
    let announced = fake::Response::empty(200).with_header("Content-Length", "314572800");
    for (fault, most) in
        [(Fault::Answer(announced), 0), (Fault::Flood { status: 200, bytes: 300 << 20 }, 1 << 20)]
    {
        site.server.fault(On::any().once(), fault);
        let mut kept = Vec::new();
        let copied = client.send(post(&site.server.url())).unwrap().copy_to(&mut kept, 1 << 20);
        assert_eq!((fails(copied, "limit of 1048576 bytes").class, kept.len()), (Class::Validation, most));
    }
}

#[test]
fn an_upload_that_is_not_read_ends_with_the_early_answer_or_the_deadline() {
    let too_large = "HTTP/1.1 413 Too Large\r\nContent-Length: 2\r\n\r\nno";
    for (answer, hang_up) in [(too_large, true), (too_large, false), ("", false)] {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let request = upload(&format!("http://{}", listener.local_addr().unwrap()), 64 << 20);
        let server = thread::spawn(move || {
            let (mut tcp, _) = listener.accept().unwrap();
            tcp.read_exact(&mut [0; 1000]).and_then(|()| tcp.write_all(answer.as_bytes())).unwrap();
            (!hang_up).then_some(tcp)
        });
        let client = HttpClient::new(&Dialler::new(NetSettings::default()));
        if answer.is_empty() {
            fails(client.send(request.timeout(SHORT * 5)), "sending the request: timed out");
        } else {
            assert_eq!(client.send(request).unwrap().into_failure(), Failure::invalid("HTTP 413 no"));
        }
        server.join().unwrap();
    }
}

#[test]
fn a_header_cannot_carry_another() {
    let site = Site::plain();
    let failure =
        fails(exchange(&site.dialler(), post(&site.server.url()).header("x-id", "a\r\nb: c")), "x-id");
    assert_eq!((failure.class, failure.unsent, site.server.connections()), (Class::Validation, true, 0));
}

#[test]
fn retry_after_is_seconds_or_a_date() {
    for (text, seconds) in [
        ("30", Some(30)),
        ("Sun, 06 Nov 1994 08:49:37 GMT", Some(0)),
        ("Fri, 31 Dec 2100 23:59:59 GMT", Some(86_400)),
        ("1e400", Some(86_400)),
        ("NaN", None),
        ("-1", None),
        ("soon", None),
    ] {
        let headers = [(http::header::RETRY_AFTER, text.parse().unwrap())].into_iter().collect();
        let response = clawpost::net::Response { status: 429, headers, body: Box::new(io::empty()) };
        assert_eq!(response.retry_after(), seconds.map(Duration::from_secs), "{text}");
    }
}
