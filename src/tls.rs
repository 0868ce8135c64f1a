//! TLS configurations from PEM files, read again when the files change.

mod pem;
mod reloading;
#[cfg(feature = "server")]
mod signature;
#[cfg(feature = "server")]
mod verifier;

use std::path::{Path, PathBuf};
use std::sync::Arc;

#[cfg(feature = "server")]
use rustls::ServerConfig;
use rustls::client::WantsClientCert;
use rustls::crypto::{CryptoProvider, aws_lc_rs};
use rustls::{CipherSuite, ClientConfig, ConfigBuilder, WantsVerifier};

pub use self::pem::{Identity, Pem};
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

impl KeyPair {
    fn files(&self) -> [PathBuf; 2] {
        [self.certificate.clone(), self.key.clone()]
    }

    fn read(&self) -> Result<Identity, Error> {
        Identity::new(&Pem::read(&self.certificate)?, &Pem::read(&self.key)?)
    }
}

/// Which servers a client believes.
#[derive(Clone)]
pub struct Trust(ConfigBuilder<ClientConfig, WantsClientCert>);

impl Trust {
    fn builder() -> ConfigBuilder<ClientConfig, WantsVerifier> {
        ClientConfig::builder_with_provider(provider())
            .with_safe_default_protocol_versions()
            .expect(VERSIONS)
    }

    /// The client library on its own does without OpenSSL, and takes what webpki takes.
    #[cfg(not(feature = "server"))]
    pub fn authority(authority: &Pem) -> Result<Self, Error> {
        let roots = pem::roots(&authority.authorities()?);
        Ok(Self(Self::builder().with_root_certificates(roots)))
    }

    pub fn client(&self, identity: Option<&Identity>) -> ClientConfig {
        match identity {
            Some(identity) => self.0.clone().with_client_cert_resolver(identity.0.clone()),
            None => self.0.clone().with_no_client_auth(),
        }
    }
}

#[cfg(feature = "server")]
impl Trust {
    /// Those that present one of these certificates, or one that they have signed.
    pub fn authority(authority: &Pem) -> Result<Self, Error> {
        let verifier = verifier::of_servers(authority.authorities()?);
        Ok(Self::by(verifier.map_err(|e| fault(&authority.source, e))?))
    }

    /// `None` if the operating system has no authorities.
    pub fn system() -> Option<Self> {
        let verifier = verifier::of_servers(rustls_native_certs::load_native_certs().certs);
        Some(Self::by(verifier.ok()?))
    }

    pub fn no_server() -> Self {
        Self(Self::builder().with_root_certificates(pem::roots(&[])))
    }

    pub fn any_server() -> Self {
        Self::by(Arc::new(verifier::AnyServer))
    }

    fn by(verifier: Arc<dyn rustls::client::danger::ServerCertVerifier>) -> Self {
        let builder = Self::builder().dangerous();
        Self(builder.with_custom_certificate_verifier(verifier))
    }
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
                let trust = Trust::authority(&Pem::read(&ca)?)?;
                let identity = identity.as_ref().map(KeyPair::read).transpose()?;
                let mut config = trust.client(identity.as_ref());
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
                let builder = ServerConfig::builder_with_provider(provider())
                    .with_safe_default_protocol_versions()
                    .expect(VERSIONS);
                let builder = match &client_ca {
                    Some(ca) => {
                        let verifier = verifier::of_clients(Pem::read(ca)?.authorities()?);
                        builder.with_client_cert_verifier(verifier.map_err(|e| fault(ca, e))?)
                    }
                    None => builder.with_no_client_auth(),
                };
                let mut config = builder.with_cert_resolver(identity.read()?.0);
                config.alpn_protocols = vec![b"h2".to_vec(), b"http/1.1".to_vec()];
                config.ignore_client_order = true;
                Ok(config)
            },
        )
    }
}
