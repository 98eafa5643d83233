//! Opening a connection: name lookup, proxy, TCP and TLS, all under one deadline.

use std::fmt;
use std::io::{self, ErrorKind};
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr, TcpStream, ToSocketAddrs};
use std::path::PathBuf;
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use http::Uri;
use rustls::{ClientConfig, ClientConnection};

use super::stream::Stream;
use super::{Proxy, trust};
use crate::config::{Block, ConfigError};
use crate::failure::Failure;
use crate::redact::redact;
use crate::text::one_line;

#[derive(Clone, Debug, PartialEq)]
pub struct NetSettings {
    /// Authorities to trust besides the system's.
    pub ca_file: Option<PathBuf>,
    /// Lets a reload see that the file's content has changed.
    pub ca_checksum: Option<u32>,
    pub ssl_cert_file: Option<PathBuf>,
    pub proxy: Option<Proxy>,
    /// For all of name lookup, TCP, CONNECT and TLS; and again for a WebSocket's upgrade.
    pub connect_timeout: Duration,
}

impl NetSettings {
    /// Reads `caFile`, `proxy`, `noProxy` and `connectTimeoutMs` from the top of the config.
    pub fn read(root: &mut Block) -> Result<Self, ConfigError> {
        root.env_default("proxy", "https_proxy").env_default("proxy", "HTTPS_PROXY");
        root.env_default("noProxy", "no_proxy").env_default("noProxy", "NO_PROXY");
        let ca_file = root.path("caFile")?;
        let ca_checksum = ca_file.as_deref().map(trust::checksum).transpose();
        // Without a proxy, NO_PROXY is not a variable that we depend on.
        root.raw("noProxy");
        let no_proxy = if root.has("proxy") { root.list("noProxy")?.unwrap_or_default() } else { Vec::new() };
        Ok(Self {
            ca_file,
            ca_checksum: ca_checksum.map_err(|why| root.invalid("caFile", why))?,
            ssl_cert_file: root.variable("SSL_CERT_FILE").map(PathBuf::from),
            proxy: root.parsed("proxy", |url| Proxy::parse(url, &no_proxy.join(",")))?,
            connect_timeout: root.millis("connectTimeoutMs", 1..=600_000)?.unwrap_or(CONNECT_TIMEOUT),
        })
    }
}

impl Default for NetSettings {
    fn default() -> Self {
        Self {
            ca_file: None,
            ca_checksum: None,
            ssl_cert_file: None,
            proxy: None,
            connect_timeout: CONNECT_TIMEOUT,
        }
    }
}

/// The one way out, for HTTP and WebSocket alike. Clones share the trusted roots, which load on first use.
#[derive(Clone, Debug)]
pub struct Dialler(Arc<(NetSettings, OnceLock<Arc<ClientConfig>>)>);

impl Dialler {
    pub fn new(settings: NetSettings) -> Self {
        Self(Arc::new((settings, OnceLock::new())))
    }

    pub fn settings(&self) -> &NetSettings {
        &self.0.0
    }

    /// Connects within `time`, or `connect_timeout` if that is shorter. Any failure is transient and `unsent`.
    pub(super) fn dial(&self, to: &Place, time: Duration) -> Result<Stream, Failure> {
        let deadline = Instant::now() + time.min(self.settings().connect_timeout);
        self.open(to, deadline).map_err(|failure| Failure { unsent: true, ..failure })
    }

    fn open(&self, to: &Place, deadline: Instant) -> Result<Stream, Failure> {
        // A proxy would see all of a plain connection, credentials included.
        let proxy =
            self.settings().proxy.as_ref().filter(|it| to.secure && !it.is_bypassed(&to.host, to.port));
        let first = proxy.map_or(to, |proxy| &proxy.place);
        let via = proxy.map(|proxy| format!(" to the proxy {}", proxy.place)).unwrap_or_default();

        let addresses = resolve(first, deadline).map_err(|error| first.failed("name lookup", error))?;
        let allowed: Vec<_> = addresses.into_iter().filter(|it| to.secure || is_private(it.ip())).collect();
        if allowed.is_empty() {
            let why = "not loopback or a private network, so credentials need https:// or wss://";
            return Err(to.failed("connecting", why));
        }
        let mut stream =
            connect(&allowed, deadline).map_err(|error| to.failed(&format!("connecting{via}"), error))?;
        if let Some(proxy) = proxy {
            proxy
                .tunnel(&mut stream, to, deadline)
                .map_err(|error| to.failed(&format!("CONNECT{via}"), error))?;
        }
        if to.secure {
            let started = self.tls_for(&to.host).and_then(|tls| stream.start_tls(tls, deadline));
            started.map_err(|error| to.failed("TLS handshake", trust::explain(error)))?;
        }
        Ok(stream)
    }

    fn tls_for(&self, host: &str) -> io::Result<ClientConnection> {
        let (settings, loaded) = &*self.0;
        let config = match loaded.get() {
            Some(config) => config,
            None => trust::client_config(settings).map(|config| loaded.get_or_init(|| config.into()))?,
        };
        let name = host.to_owned().try_into().map_err(io::Error::other)?;
        ClientConnection::new(config.clone(), name).map_err(io::Error::other)
    }
}

impl PartialEq for Dialler {
    fn eq(&self, other: &Self) -> bool {
        self.settings() == other.settings()
    }
}

/// Whether plain `http` or `ws` may go there: this machine, or an address that the internet does not route.
pub fn is_private(address: IpAddr) -> bool {
    match address.to_canonical() {
        IpAddr::V4(v4) => {
            // 100.64.0.0/10 is where Tailscale and the like put their hosts.
            let shared = matches!(v4.octets(), [100, 64..=127, ..]);
            v4.is_loopback() || v4.is_unspecified() || v4.is_private() || v4.is_link_local() || shared
        }
        IpAddr::V6(v6) => v6.is_loopback() || v6.is_unique_local() || v6.is_unicast_link_local(),
    }
}

const CONNECT_TIMEOUT: Duration = Duration::from_secs(15);

/// Where a URL leads. It has no path or query, which may hold a token, so errors can show it.
#[derive(Clone, Debug, PartialEq)]
pub(super) struct Place {
    host: String,
    port: u16,
    secure: bool,
}

impl Place {
    pub fn of(uri: &Uri) -> Option<Self> {
        let secure = match uri.scheme_str()? {
            "https" | "wss" => true,
            "http" | "ws" => false,
            _ => return None,
        };
        let port = uri.port_u16().unwrap_or(if secure { 443 } else { 80 });
        Some(Self { host: uri.host()?.trim_matches(['[', ']']).into(), port, secure })
    }

    /// A transient failure that names the place and the phase.
    pub fn failed(&self, phase: &str, why: impl fmt::Display) -> Failure {
        Failure::transient(one_line(&redact(&format!("{self}: {phase}: {why}")), 600))
    }
}

impl fmt::Display for Place {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let Self { host, port, .. } = self;
        if host.contains(':') { write!(f, "[{host}]:{port}") } else { write!(f, "{host}:{port}") }
    }
}

fn resolve(place: &Place, deadline: Instant) -> io::Result<Vec<SocketAddr>> {
    let (host, port) = (place.host.clone(), place.port);
    if let Ok(address) = host.parse() {
        return Ok(vec![SocketAddr::new(address, port)]);
    }
    // RFC 6761 fixes this name, so it works where there is no /etc/hosts.
    if host == "localhost" {
        return Ok(vec![(Ipv4Addr::LOCALHOST, port).into(), (Ipv6Addr::LOCALHOST, port).into()]);
    }
    // The system's lookup takes no deadline, so it gets a thread that we can walk away from.
    let (done, found) = crossbeam_channel::bounded(1);
    std::thread::Builder::new()
        .name("lookup".into())
        .spawn(move || done.send((host, port).to_socket_addrs()))?;
    Ok(found.recv_deadline(deadline).map_err(|_| ErrorKind::TimedOut)??.collect())
}

/// Tries each address with its share of the time left, so that a dead one cannot use it all.
fn connect(addresses: &[SocketAddr], deadline: Instant) -> io::Result<Stream> {
    let mut first_error = None;
    for (tried, address) in addresses.iter().enumerate() {
        let share =
            deadline.saturating_duration_since(Instant::now()) / (addresses.len() - tried).min(3) as u32;
        match TcpStream::connect_timeout(address, share.max(Duration::from_millis(1))) {
            Ok(tcp) => return Stream::new(tcp),
            Err(error) => first_error = first_error.or(Some(error)),
        }
    }
    Err(first_error.unwrap_or(ErrorKind::AddrNotAvailable.into()))
}
