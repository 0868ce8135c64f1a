//! TLS configurations from PEM files, read again when the files change.

mod reloading;

use std::path::{Path, PathBuf};
use std::sync::Arc;

use rustls::crypto::{CryptoProvider, aws_lc_rs};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::{CipherSuite, ClientConfig, RootCertStore};
#[cfg(feature = "server")]
use rustls::{ServerConfig, server::WebPkiClientVerifier};

pub use self::reloading::Reloading;

pub type ClientTls = Reloading<ClientConfig>;
#[cfg(feature = "server")]
pub type ServerTls = Reloading<ServerConfig>;

#[derive(Debug, thiserror::Error)]
#[error("{path:?}: {cause}")]
pub struct Error {
    path: PathBuf,
    cause: String,
}

const VERSIONS: &str = "the default provider supports the default TLS versions";

/// AES-128 comes first, as in Go: encryption is a large part of what a list costs.
fn provider() -> Arc<CryptoProvider> {
    let mut provider = aws_lc_rs::default_provider();
    provider
        .cipher_suites
        .sort_by_key(|suite| suite.suite() != CipherSuite::TLS13_AES_128_GCM_SHA256);
    Arc::new(provider)
}

pub fn fault(path: &Path, cause: impl ToString) -> Error {
    Error {
        path: path.into(),
        cause: cause.to_string(),
    }
}

/// The files of a certificate chain and its private key.
#[derive(Debug, Clone)]
pub struct KeyPair {
    pub certificate: PathBuf,
    pub key: PathBuf,
}

impl ClientTls {
    /// For HTTP/2 to a server signed by `ca`.
    pub fn client(ca: PathBuf, identity: Option<KeyPair>) -> Result<Self, Error> {
        let files = identity
            .iter()
            .flat_map(KeyPair::files)
            .chain([ca.clone()])
            .collect();
        Self::new(
            move || Vec::clone(&files),
            move || {
                let builder = ClientConfig::builder_with_provider(provider())
                    .with_safe_default_protocol_versions()
                    .expect(VERSIONS)
                    .with_root_certificates(roots(&ca)?);
                let mut config = match &identity {
                    Some(pair) => {
                        pair.apply(|chain, key| builder.with_client_auth_cert(chain, key))?
                    }
                    None => builder.with_no_client_auth(),
                };
                config.alpn_protocols = vec![b"h2".to_vec()];
                Ok(config)
            },
        )
    }
}

#[cfg(feature = "server")]
impl ServerTls {
    /// A client certificate is verified against `client_ca` but not demanded: probes have none.
    pub fn server(identity: KeyPair, client_ca: Option<PathBuf>) -> Result<Self, Error> {
        let files = identity
            .files()
            .into_iter()
            .chain(client_ca.clone())
            .collect();
        Self::new(
            move || Vec::clone(&files),
            move || {
                let verifier = match &client_ca {
                    Some(ca) => {
                        WebPkiClientVerifier::builder_with_provider(roots(ca)?.into(), provider())
                            .allow_unauthenticated()
                            .build()
                            .map_err(|error| fault(ca, error))?
                    }
                    None => WebPkiClientVerifier::no_client_auth(),
                };
                let builder = ServerConfig::builder_with_provider(provider())
                    .with_safe_default_protocol_versions()
                    .expect(VERSIONS)
                    .with_client_cert_verifier(verifier);
                let mut config =
                    identity.apply(|chain, key| builder.with_single_cert(chain, key))?;
                config.alpn_protocols = vec![b"h2".to_vec(), b"http/1.1".to_vec()];
                config.ignore_client_order = true;
                Ok(config)
            },
        )
    }
}

impl KeyPair {
    fn files(&self) -> [PathBuf; 2] {
        [self.certificate.clone(), self.key.clone()]
    }

    fn apply<T>(
        &self,
        with: impl FnOnce(
            Vec<CertificateDer<'static>>,
            PrivateKeyDer<'static>,
        ) -> Result<T, rustls::Error>,
    ) -> Result<T, Error> {
        let chain = certificates(&self.certificate)?;
        let key = PrivateKeyDer::from_pem_file(&self.key).map_err(|error| {
            fault(
                &self.key,
                format_args!("cannot read a PEM private key: {error}"),
            )
        })?;
        with(chain, key).map_err(|error| {
            fault(
                &self.key,
                format_args!("not a usable key for {:?}: {error}", self.certificate),
            )
        })
    }
}

fn certificates(path: &Path) -> Result<Vec<CertificateDer<'static>>, Error> {
    let chain: Vec<_> = CertificateDer::pem_file_iter(path)
        .and_then(Iterator::collect)
        .map_err(|error| fault(path, format_args!("cannot read PEM certificates: {error}")))?;
    if chain.is_empty() {
        return Err(fault(path, "holds no PEM certificate"));
    }
    Ok(chain)
}

fn roots(path: &Path) -> Result<RootCertStore, Error> {
    let mut roots = RootCertStore::empty();
    for certificate in certificates(path)? {
        roots.add(certificate).map_err(|error| fault(path, error))?;
    }
    Ok(roots)
}
