//! Dialling: URLs, proxies, trust and backoff.

use clawpost::net::{Backoff, Proxy, Url, encode, is_private};

use super::*;
use fakes::http::On;
use fakes::stall::{self, Stall};

#[test]
fn a_private_authority_needs_one_setting() {
    let site = Site::tls();
    let url = site.server.url();
    for outcome in both_clients(&site.dialler_with(json!({ "caFile": null }), &[]), &url) {
        assert!(fails(outcome, "set caFile").unsent);
    }
    assert!(site.server.requests(On::any()).is_empty());
    assert_eq!(both_clients(&site.dialler(), &url), [Ok(()), Ok(())]);

    let path = site.dir.path().join("ca.pem");
    let by_variable =
        site.dialler_with(json!({ "caFile": null }), &[("SSL_CERT_FILE", path.to_str().unwrap())]);
    assert_eq!(
        both_clients(&by_variable, &format!("https://localhost:{}", site.server.port())),
        [Ok(()), Ok(())]
    );

    let before = site.dialler();
    assert_eq!(before, site.dialler());
    std::fs::write(&path, Ca::loopback().pem()).unwrap();
    assert_ne!(before, site.dialler());
}

#[test]
fn a_trusted_certificate_for_another_name_is_refused() {
    let ca = Ca::for_names(&["other.example"]);
    let site = Site::new(Server::serve_tls(Echo::default(), &ca), &ca);
    for outcome in both_clients(&site.dialler(), &site.server.url()) {
        assert!(fails(outcome, "not valid for name").unsent);
    }
}

#[test]
fn a_peer_that_only_the_proxy_can_reach_works_with_tls_inside() {
    let (ca, proxy) = (Ca::for_names(&["peer.test"]), fakes::proxy::Proxy::start());
    let site = Site::new(Server::serve_tls(Echo::default(), &ca), &ca);
    proxy.map("peer.test", site.server.port());
    proxy.require_login("me", "p@ss:hunter2");
    let through = |variable, login: &str| {
        let url = format!("http://{login}@127.0.0.1:{}", proxy.port());
        both_clients(&site.dialler_with(json!({}), &[(variable, &url)]), "https://peer.test")
    };
    for variable in ["HTTPS_PROXY", "https_proxy"] {
        assert_eq!(through(variable, "me:p%40ss:hunter2"), [Ok(()), Ok(())]);
    }
    for failure in through("HTTPS_PROXY", "me:hunter2").map(|outcome| fails(outcome, "407")) {
        assert!(failure.unsent && !failure.message.contains("hunter2"));
    }
    assert!(proxy.tunnels().iter().all(|tunnel| tunnel.target == "peer.test:443"));
    let seen = site.server.requests(On::any());
    assert_eq!(seen.iter().filter(|request| request.header("proxy-authorization").is_none()).count(), 4);
}

#[test]
fn plain_connections_and_no_proxy_hosts_go_around_the_proxy() {
    let proxy = fakes::proxy::Proxy::start();
    for (site, no_proxy, tunnels) in
        [(Site::plain(), "", 0), (Site::tls(), "a.test, 127.0.0.1", 0), (Site::tls(), "a.test", 2)]
    {
        let dialler = site.dialler_with(json!({ "proxy": proxy.url() }), &[("NO_PROXY", no_proxy)]);
        assert_eq!(both_clients(&dialler, &site.server.url()), [Ok(()), Ok(())]);
        assert_eq!(proxy.tunnels().len(), tunnels);
    }
}

#[test]
fn a_slow_proxy_or_handshake_ends_and_names_its_phase() {
    let (site, gap) = (Site::tls(), SHORT / 8);
    for (stall, as_proxy, phase) in [
        (Stall::silent(), true, "CONNECT to the proxy"),
        (Stall::trickling(stall::IN_HEADERS, gap), true, "CONNECT to the proxy"),
        (Stall::after(b"HTTP/1.1 200 OK\r\n\r\n"), true, "TLS handshake"),
        (Stall::silent(), false, "TLS handshake"),
        (Stall::trickling(stall::IN_TLS_HANDSHAKE, gap), false, "TLS handshake"),
    ] {
        let proxy = as_proxy.then(|| stall.url("http"));
        let dialler =
            site.dialler_with(json!({ "proxy": proxy, "connectTimeoutMs": SHORT.as_millis() }), &[]);
        fakes::wait::until(phase, || {
            let failures =
                both_clients(&dialler, &stall.url("https")).map(|outcome| fails(outcome, "timed out"));
            failures.iter().all(|failure| failure.unsent && failure.message.contains(phase))
        });
    }
}

#[test]
fn plain_connections_are_for_private_addresses() {
    let private = "127.0.0.1 10.1.2.3 172.31.0.1 192.168.1.1 100.64.0.1 ::1 fd00::1 fe80::1 ::ffff:10.0.0.1";
    let public = "192.0.2.1 172.32.0.1 100.128.0.1 2001:db8::1 ::ffff:192.0.2.1 64:ff9b::a00:1";
    for (addresses, expected) in [(private, true), (public, false)] {
        addresses
            .split(' ')
            .for_each(|address| assert_eq!(is_private(address.parse().unwrap()), expected, "{address}"));
    }
}

#[test]
fn no_proxy_covers_domains_addresses_and_ranges() {
    let rules = "Example.com, .corp.test,*.lab.test only.test:8443,10.0.0.0/8,192.0.2.1,[::1]:443,fd00::/8";
    let proxy = Proxy::parse("proxy.test:3128", rules).unwrap();
    let around = "example.com a.EXAMPLE.com corp.test a.lab.test 10.9.8.7 192.0.2.1 ::1 fd12::1";
    let through = "badexample.com example.com.test only.test 11.0.0.1 192.0.2.10 fe00::1";
    for (hosts, expected) in [(around, true), (through, false)] {
        hosts.split(' ').for_each(|host| assert_eq!(proxy.is_bypassed(host, 443), expected, "{host}"));
    }
    assert!(proxy.is_bypassed("only.test", 8443));
    assert!(Proxy::parse("http://proxy.test/", "*").unwrap().is_bypassed("any.test", 443));
    assert!(!Proxy::parse("socks5://me:hunter2@proxy.test", "").unwrap_err().contains("hunter2"));
}

#[test]
fn a_base_url_is_checked_and_joined() {
    assert_eq!(Url::parse(" HTTP://[::1]:80/Api// ").unwrap().join("a?b"), "http://[::1]:80/Api/a?b");
    for bad in "a.test ftp://a.test https:// https:///a https://u:p@a.test https://a.test?b https://a.test/#b"
        .split(' ')
    {
        assert!(Url::parse(bad).is_err(), "{bad}");
    }
    for bad in ["https://a.test:99999", "https://a.test:x", "https://a .test", "https://é.test"] {
        assert!(Url::parse(bad).is_err(), "{bad}");
    }
    assert_eq!([encode("a b/é?&+.txt"), encode("..")], ["a%20b%2F%C3%A9%3F%26%2B.txt", "%2E%2E"]);
}

#[test]
fn delays_grow_to_their_limit_and_start_again() {
    let mut backoff = Backoff::new(Duration::from_secs(1), Duration::from_secs(32));
    let delays: Vec<_> = (0..100).map(|_| backoff.next().as_secs_f64()).collect();
    assert!(delays[..6].is_sorted() && delays[5..].iter().all(|delay| (24.0..=32.0).contains(delay)));
    assert!(delays[6..].iter().any(|delay| *delay != delays[5]));
    backoff.reset();
    assert!(backoff.next() <= Duration::from_secs(1));
}
