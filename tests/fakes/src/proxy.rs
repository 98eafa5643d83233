//! A CONNECT proxy that reaches only loopback and never looks a name up.

use std::collections::HashMap;
use std::io::{self, BufReader, Read, Write};
use std::net::{Ipv4Addr, Shutdown, TcpStream};
use std::sync::{Arc, Mutex};
use std::thread;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;

use crate::http::{Request, read_head};
use crate::listener::{Listener, lock};

/// A running proxy. It stops when dropped.
pub struct Proxy {
    state: Arc<Mutex<State>>,
    listener: Listener,
}

/// One request to the proxy.
#[derive(Clone, Debug, PartialEq)]
pub struct Tunnel {
    /// As asked for, such as `fmsg.test:443`.
    pub target: String,
    /// 200 if it opened; 403 not loopback, 405 not CONNECT, 407 no login, 502 nothing listening.
    pub status: u16,
}

#[derive(Default)]
struct State {
    names: HashMap<String, u16>,
    authorization: Option<String>,
    tunnels: Vec<Tunnel>,
}

impl Proxy {
    /// Starts on a free loopback port.
    pub fn start() -> Self {
        let state = Arc::<Mutex<State>>::default();
        let shared = Arc::clone(&state);
        Self { state, listener: Listener::start(move |client| drop(serve(&shared, &client))) }
    }

    /// The value for `HTTPS_PROXY`.
    pub fn url(&self) -> String {
        format!("http://127.0.0.1:{}", self.port())
    }

    /// The loopback port.
    pub fn port(&self) -> u16 {
        self.listener.port()
    }

    /// Sends tunnels for a made-up host name, whatever their port, to this loopback port.
    pub fn map(&self, name: &str, port: u16) {
        lock(&self.state).names.insert(name.into(), port);
    }

    /// Demands Basic authentication from now on.
    pub fn require_login(&self, user: &str, password: &str) {
        lock(&self.state).authorization =
            Some(format!("Basic {}", STANDARD.encode(format!("{user}:{password}"))));
    }

    /// Every request so far, oldest first.
    pub fn tunnels(&self) -> Vec<Tunnel> {
        lock(&self.state).tunnels.clone()
    }
}

impl State {
    /// The loopback port that a request may reach, or the status that refuses it.
    fn destination(&self, request: &Request) -> Result<u16, u16> {
        if request.method != "CONNECT" {
            return Err(405);
        }
        if self
            .authorization
            .as_deref()
            .is_some_and(|login| request.header("proxy-authorization") != Some(login))
        {
            return Err(407);
        }
        let port = match request.target.rsplit_once(':') {
            Some((name, _)) if self.names.contains_key(name) => Some(self.names[name]),
            Some(("localhost" | "127.0.0.1", port)) => port.parse().ok(),
            _ => None,
        };
        port.ok_or(403)
    }
}

fn serve(state: &Mutex<State>, mut client: &TcpStream) -> io::Result<()> {
    let mut reader = BufReader::new(client);
    let request = read_head(&mut reader)?;
    let port = lock(state).destination(&request);
    let server = port.and_then(|port| TcpStream::connect((Ipv4Addr::LOCALHOST, port)).map_err(|_| 502));
    let status = *server.as_ref().err().unwrap_or(&200);
    lock(state).tunnels.push(Tunnel { target: request.target, status });
    let Ok(server) = server else {
        return client
            .write_all(format!("HTTP/1.1 {status} Refused\r\nContent-Length: 0\r\n\r\n").as_bytes());
    };
    server.set_nodelay(true)?;
    client.write_all(b"HTTP/1.1 200 Connection established\r\n\r\n")?;
    thread::scope(|scope| {
        scope.spawn(|| relay(&server, client));
        relay(reader, &server);
    });
    Ok(())
}

/// Copies one direction, then ends the other too.
fn relay(mut from: impl Read, mut to: &TcpStream) {
    let _ = io::copy(&mut from, &mut to);
    let _ = to.shutdown(Shutdown::Both);
}

#[cfg(test)]
mod tests {
    use ureq::tls::{Certificate, RootCerts, TlsConfig};

    use super::*;
    use crate::fmsg::{Core, Generation, Host};
    use crate::http::Ca;

    #[test]
    fn a_made_up_name_is_reached_over_tls_after_a_login() {
        let ca = Ca::for_names(&["fmsg.test"]);
        let (host, proxy) = (Host::serve_tls(Core::new(Generation::New), &ca), Proxy::start());
        let get = |login: &str| {
            let roots = RootCerts::new_with_certs(&[Certificate::from_pem(ca.pem().as_bytes()).unwrap()]);
            let provider = Arc::new(rustls::crypto::aws_lc_rs::default_provider());
            let tls =
                TlsConfig::builder().root_certs(roots).unversioned_rustls_crypto_provider(provider).build();
            let via = ureq::Proxy::new(&format!("http://{login}127.0.0.1:{}", proxy.port())).unwrap();
            let agent = ureq::Agent::config_builder().tls_config(tls).proxy(Some(via)).build().new_agent();
            agent.get("https://fmsg.test/healthz").call().is_ok()
        };
        assert!(!get(""));
        proxy.map("fmsg.test", host.port());
        proxy.require_login("user", "secret");
        assert_eq!([get(""), get("user:secret@")], [false, true]);
        assert_eq!(
            proxy.tunnels(),
            [403, 407, 200].map(|status| Tunnel { target: "fmsg.test:443".into(), status })
        );
    }
}
