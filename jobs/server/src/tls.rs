//! The server's TLS certificate, which can be replaced while it runs.

use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use tokio_rustls::TlsAcceptor;
use tokio_rustls::rustls::ServerConfig;
use tokio_rustls::rustls::crypto::aws_lc_rs;
use tokio_rustls::rustls::pki_types::pem::PemObject;
use tokio_rustls::rustls::pki_types::{CertificateDer, PrivateKeyDer};

use crate::fresh::lock;

/// A certificate and its key. Clones share what was last read.
#[derive(Clone)]
pub struct Tls {
    certificate: PathBuf,
    key: PathBuf,
    acceptor: Arc<Mutex<TlsAcceptor>>,
}

impl Tls {
    /// Reads a chain and its private key, both in PEM.
    pub fn load(certificate: &Path, key: &Path) -> Result<Self, String> {
        let acceptor = Mutex::new(read(certificate, key)?).into();
        Ok(Self { certificate: certificate.into(), key: key.into(), acceptor })
    }

    /// Reads the files again, for new connections. After an error the old certificate stays.
    pub fn reload(&self) -> Result<(), String> {
        read(&self.certificate, &self.key).map(|new| *lock(&self.acceptor) = new)
    }

    pub(crate) fn acceptor(&self) -> TlsAcceptor {
        lock(&self.acceptor).clone()
    }
}

fn read(certificate: &Path, key: &Path) -> Result<TlsAcceptor, String> {
    let chain =
        CertificateDer::pem_file_iter(certificate).and_then(Iterator::collect::<Result<Vec<_>, _>>);
    let chain = chain.map_err(|error| format!("{}: {error}", certificate.display()))?;
    // The parser's error can quote a line of the key.
    let key_bytes = std::fs::read(key).map_err(|error| format!("{}: {error}", key.display()))?;
    let private = PrivateKeyDer::from_pem_slice(&key_bytes)
        .map_err(|_| format!("{}: it holds no unencrypted private key in PEM", key.display()))?;
    let config = ServerConfig::builder_with_provider(aws_lc_rs::default_provider().into())
        .with_safe_default_protocol_versions()
        .and_then(|config| config.with_no_client_auth().with_single_cert(chain, private));
    let config = config.map_err(|error| {
        let (certificate, key) = (certificate.display(), key.display());
        format!("{certificate} and {key} are not a PEM certificate and its key: {error}")
    })?;
    Ok(Arc::new(config).into())
}
