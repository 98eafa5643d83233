//! Which certificate authorities TLS trusts.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Read};
use std::path::Path;
use std::sync::Arc;

use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;
use rustls::{CertificateError, ClientConfig, RootCertStore};

use super::NetSettings;

/// `caFile`, `SSL_CERT_FILE` and the system's store. The bundled roots stand in only where the system has none.
pub(super) fn client_config(settings: &NetSettings) -> io::Result<ClientConfig> {
    let system = SYSTEM_BUNDLES.iter().find_map(|bundle| authorities(Path::new(bundle)).ok());
    let named = settings.ssl_cert_file.as_deref().and_then(|path| {
        authorities(path).inspect_err(|why| log::warn!("SSL_CERT_FILE is not used: {why}")).ok()
    });
    let mut store = RootCertStore::empty();
    for root in system.into_iter().chain(named).flat_map(|store| store.roots) {
        if !store.roots.contains(&root) {
            store.roots.push(root);
        }
    }
    if store.is_empty() {
        store.roots = webpki_roots::TLS_SERVER_ROOTS.to_vec();
    }
    if let Some(path) = &settings.ca_file {
        store.extend(authorities(path).map_err(|why| io::Error::other(format!("caFile: {why}")))?.roots);
    }
    Ok(ClientConfig::builder_with_provider(Arc::new(rustls::crypto::aws_lc_rs::default_provider()))
        .with_safe_default_protocol_versions()
        .map_err(io::Error::other)?
        .with_root_certificates(store)
        .with_no_client_auth())
}

/// Checks that the file holds authorities, and sums them up.
pub(super) fn checksum(path: &Path) -> Result<u32, String> {
    let mut sum = crc32fast::Hasher::new();
    authorities(path)?.roots.iter().for_each(|root| sum.update(&root.subject_public_key_info));
    Ok(sum.finalize())
}

/// Adds the fix to a failed handshake.
pub(super) fn explain(error: io::Error) -> io::Error {
    use CertificateError::{ExpiredContext, NotValidForNameContext, NotValidYetContext};
    use rustls::Error::{InvalidCertificate, InvalidMessage};
    let fix = match error.get_ref().and_then(|inner| inner.downcast_ref()) {
        Some(InvalidCertificate(ExpiredContext { .. } | NotValidYetContext { .. })) => {
            "check this machine's clock, or renew the certificate (caFile does not help here)"
        }
        Some(InvalidCertificate(NotValidForNameContext { .. })) => {
            "use a name from the certificate in the URL (caFile does not help here)"
        }
        Some(InvalidCertificate(_)) => {
            "set caFile to the PEM file of the authority that signed it; a self-signed one must say CA:FALSE"
        }
        Some(InvalidMessage(_)) => "that port may not speak TLS",
        _ => return error,
    };
    io::Error::other(format!("{error}; {fix}"))
}

/// Debian, Ubuntu and Arch; Fedora and RHEL; SUSE; Alpine, the BSDs and macOS.
const SYSTEM_BUNDLES: [&str; 5] = [
    "/etc/ssl/certs/ca-certificates.crt",
    "/etc/pki/ca-trust/extracted/pem/tls-ca-bundle.pem",
    "/etc/pki/tls/certs/ca-bundle.crt",
    "/etc/ssl/ca-bundle.pem",
    "/etc/ssl/cert.pem",
];

const MAX_BYTES: u64 = 16 << 20;

/// Reads one certificate at a time and keeps only its name and key.
fn authorities(path: &Path) -> Result<RootCertStore, String> {
    let fail = |why: String| format!("{} {why}", path.display());
    let mut file =
        BufReader::new(File::open(path).map_err(|error| fail(format!("cannot be read: {error}")))?);
    if file.fill_buf().is_ok_and(|start| start.starts_with("\u{feff}".as_bytes())) {
        file.consume(3);
    }
    let mut store = RootCertStore::empty();
    for certificate in CertificateDer::pem_reader_iter(file.take(MAX_BYTES)) {
        store.add_parsable_certificates([certificate.map_err(|error| fail(format!("is not PEM: {error}")))?]);
    }
    if store.is_empty() {
        return Err(fail(
            "holds no PEM certificate; convert a DER file with: openssl x509 -inform der".into(),
        ));
    }
    Ok(store)
}
