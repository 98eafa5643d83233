//! An HTTP proxy that tunnels with CONNECT, and the hosts that go around it.

use std::io;
use std::net::IpAddr;
use std::time::Instant;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use http::header::{HOST, PROXY_AUTHORIZATION};

use super::dialler::Place;
use super::handshake::Answer;
use super::stream::Stream;
use crate::redact::Secret;

#[derive(Clone, Debug, PartialEq)]
pub struct Proxy {
    pub(super) place: Place,
    /// `user:password` in base64.
    login: Option<Secret>,
    /// Held only so that it is redacted.
    password: Option<Secret>,
    bypass: Vec<String>,
}

impl Proxy {
    /// Takes the values of `HTTPS_PROXY` and `NO_PROXY`. The error does not repeat the URL, which may hold a password.
    pub fn parse(url: &str, no_proxy: &str) -> Result<Self, String> {
        let (scheme, rest) = url.split_once("://").unwrap_or(("http", url));
        if !scheme.eq_ignore_ascii_case("http") {
            return Err("must be an http:// proxy; TLS to the peer runs inside its tunnel".into());
        }
        let (login, address) = rest.rsplit_once('@').map_or((None, rest), |(login, at)| (Some(login), at));
        let uri = super::Url::parse(&format!("http://{address}"))?.to_string().parse().ok();
        let password = login.and_then(|login| login.split_once(':')).map(|(_, password)| {
            Secret::new(percent_encoding::percent_decode_str(password).decode_utf8_lossy())
        });
        let login = login.map(|login| {
            let login = if login.contains(':') { login.into() } else { format!("{login}:") };
            Secret::new(BASE64_STANDARD.encode(Vec::from_iter(percent_encoding::percent_decode_str(&login))))
        });
        let rules = no_proxy.split([',', ' ']).filter(|rule| !rule.is_empty());
        let place = uri.as_ref().and_then(Place::of).ok_or("must have a host")?;
        Ok(Self { place, login, password, bypass: rules.map(str::to_ascii_lowercase).collect() })
    }

    /// Whether `NO_PROXY` covers the host: by `*`, a domain, an address or a CIDR range, with or without a port.
    pub fn is_bypassed(&self, host: &str, port: u16) -> bool {
        let (host, port) = (host.to_ascii_lowercase(), format!(":{port}"));
        let covers = |rule: &str| match host.parse() {
            Ok(address) => in_range(address, rule).unwrap_or(false),
            Err(_) => {
                let below = host.trim_end_matches('.').strip_suffix(rule.trim_matches(['*', '.']));
                below.is_some_and(|below| below.is_empty() || below.ends_with('.'))
            }
        };
        self.bypass
            .iter()
            .any(|rule| rule == "*" || covers(rule) || rule.strip_suffix(&port).is_some_and(covers))
    }

    pub(super) fn tunnel(&self, stream: &mut Stream, to: &Place, deadline: Instant) -> io::Result<()> {
        let mut request = http::Request::connect(format!("http://{to}")).header(HOST, to.to_string());
        if let Some(login) = &self.login {
            request = request.header(PROXY_AUTHORIZATION, format!("Basic {}", login.expose()));
        }
        let status = Answer::to(request.body(()).map_err(io::Error::other)?, stream, deadline)?.head.status();
        match status.as_u16() {
            200..300 => Ok(()),
            407 => {
                Err(io::Error::other(format!("{status}; put the right user:password@ in the proxy's URL")))
            }
            _ => Err(io::Error::other(status.to_string())),
        }
    }
}

fn in_range(address: IpAddr, range: &str) -> Option<bool> {
    let (network, bits) = range.split_once('/').unwrap_or((range, "128"));
    let same_bits = match (address, network.trim_matches(['[', ']']).parse().ok()?) {
        (IpAddr::V4(a), IpAddr::V4(b)) => (u128::from(a.to_bits() ^ b.to_bits()) << 96).leading_zeros(),
        (IpAddr::V6(a), IpAddr::V6(b)) => (a.to_bits() ^ b.to_bits()).leading_zeros(),
        _ => return None,
    };
    Some(same_bits >= bits.parse().ok()?)
}
