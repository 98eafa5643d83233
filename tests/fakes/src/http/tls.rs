//! A private certificate authority, and a stream that is plain or TLS.

use std::io::{self, Read, Write};
use std::net::TcpStream;
use std::sync::Arc;

use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair};
use rustls::pki_types::PrivatePkcs8KeyDer;
use rustls::{ServerConfig, ServerConnection, StreamOwned};

/// A new private CA, with one server certificate that it signed.
#[derive(Clone)]
pub struct Ca {
    pem: String,
    config: Arc<ServerConfig>,
}

impl Ca {
    /// A CA whose server certificate names `localhost` and `127.0.0.1`.
    pub fn loopback() -> Self {
        Self::for_names(&["localhost", "127.0.0.1"])
    }

    /// A CA whose server certificate has exactly these names.
    pub fn for_names(names: &[&str]) -> Self {
        Self::generate(names).expect("certificates for these names")
    }

    /// The CA's certificate, for a client to trust.
    pub fn pem(&self) -> &str {
        &self.pem
    }

    fn generate(names: &[&str]) -> Result<Self, Box<dyn std::error::Error>> {
        let mut root = CertificateParams::default();
        root.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        root.distinguished_name.push(DnType::CommonName, "Loopback test CA");
        let root = CertifiedIssuer::self_signed(root, KeyPair::generate()?)?;
        let key = KeyPair::generate()?;
        let names: Vec<String> = names.iter().map(|&name| name.into()).collect();
        let leaf = CertificateParams::new(names)?.signed_by(&key, &root)?;
        let config =
            ServerConfig::builder_with_provider(rustls::crypto::aws_lc_rs::default_provider().into())
                .with_safe_default_protocol_versions()?
                .with_no_client_auth()
                .with_single_cert(
                    vec![leaf.der().clone()],
                    PrivatePkcs8KeyDer::from(key.serialize_der()).into(),
                )?;
        Ok(Self { pem: root.pem(), config: Arc::new(config) })
    }
}

pub(super) enum Stream {
    Plain(TcpStream),
    Tls(Box<StreamOwned<ServerConnection, TcpStream>>),
}

impl Stream {
    pub(super) fn new(tcp: TcpStream, ca: Option<&Ca>) -> io::Result<Self> {
        let Some(ca) = ca else { return Ok(Self::Plain(tcp)) };
        let session = ServerConnection::new(Arc::clone(&ca.config)).map_err(io::Error::other)?;
        Ok(Self::Tls(Box::new(StreamOwned::new(session, tcp))))
    }

    pub(super) fn tcp(&self) -> &TcpStream {
        match self {
            Self::Plain(tcp) => tcp,
            Self::Tls(tls) => &tls.sock,
        }
    }
}

impl Read for Stream {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        match self {
            Self::Plain(tcp) => tcp.read(buffer),
            Self::Tls(tls) => tls.read(buffer),
        }
    }
}

impl Write for Stream {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        match self {
            Self::Plain(tcp) => tcp.write(bytes),
            Self::Tls(tls) => tls.write(bytes),
        }
    }

    fn flush(&mut self) -> io::Result<()> {
        match self {
            Self::Plain(_) => Ok(()),
            Self::Tls(tls) => tls.flush(),
        }
    }
}
