//! Certificates and keys from PEM text, of any X.509 version.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use rustls::RootCertStore;
use rustls::pki_types::pem::{self, PemObject};
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::sign::{CertifiedKey, SingleCertAndKey};

use super::{Error, fault, provider};

/// PEM text, and the name that errors give it. It has no `Debug`, so a key cannot be logged.
pub struct Pem {
    pub source: PathBuf,
    pub text: Vec<u8>,
}

/// A certificate chain, and the private key of its first certificate.
#[derive(Clone)]
pub struct Identity(pub(super) Arc<SingleCertAndKey>);

impl Pem {
    pub fn read(path: &Path) -> Result<Self, Error> {
        let text = std::fs::read(path).map_err(|error| fault(path, error))?;
        let source = path.into();
        Ok(Self { source, text })
    }

    fn fault(&self, cause: impl ToString) -> Error {
        fault(&self.source, cause)
    }

    /// At least one. As in Go, a damaged block is passed over.
    fn certificates(&self) -> Result<Vec<CertificateDer<'static>>, Error> {
        let blocks = || CertificateDer::pem_slice_iter(&self.text);
        let certificates = Vec::from_iter(blocks().flatten());
        match blocks().next() {
            _ if !certificates.is_empty() => Ok(certificates),
            Some(Err(error)) => Err(self.fault(damage(&error))),
            _ => Err(self.fault(
                "holds no PEM certificate: no line is -----BEGIN CERTIFICATE----- in plain ASCII",
            )),
        }
    }

    /// As in Go, a bundle is usable if any of its certificates is.
    pub(super) fn authorities(&self) -> Result<Vec<CertificateDer<'static>>, Error> {
        let certificates = self.certificates()?;
        match roots(&certificates).is_empty() {
            true => Err(self.fault("holds no well-formed X.509 certificate")),
            false => Ok(certificates),
        }
    }

    fn private_key(&self) -> Result<PrivateKeyDer<'static>, Error> {
        let is_encrypted = || self.text.windows(9).any(|word| word == b"ENCRYPTED");
        PrivateKeyDer::from_pem_slice(&self.text).map_err(|error| {
            self.fault(match error {
                _ if is_encrypted() => "the private key is encrypted; give it without a passphrase",
                pem::Error::NoItemsFound => "holds no PEM private key",
                _ => damage(&error),
            })
        })
    }
}

/// The reader's own messages quote the text, which may be a key.
fn damage(error: &pem::Error) -> &'static str {
    match error {
        pem::Error::MissingSectionEnd { .. } => "a PEM block has no END line",
        pem::Error::IllegalSectionStart { .. } => "a PEM block has a malformed BEGIN line",
        _ => "a PEM block is not base64",
    }
}

pub(super) fn roots(authorities: &[CertificateDer<'static>]) -> Arc<RootCertStore> {
    let mut roots = RootCertStore::empty();
    roots.add_parsable_certificates(authorities.iter().cloned());
    roots.into()
}

impl Identity {
    pub fn new(certificate: &Pem, key: &Pem) -> Result<Self, Error> {
        let chain = certificate.certificates()?;
        // webpki reads a version 1 certificate only as a trust anchor. Nothing is trusted here.
        let own = webpki::anchor_from_trusted_cert(&chain[0]).map_err(|error| {
            certificate.fault(format_args!("not an X.509 certificate: {error}"))
        })?;
        let signer = provider().key_provider.load_private_key(key.private_key()?);
        let signer = signer.map_err(|_| {
            key.fault("the key is not RSA of 2048 bits or more, ECDSA on P-256, P-384 or P-521, or Ed25519")
        })?;
        let certified = webpki::spki_for_anchor(&own);
        if signer
            .public_key()
            .is_some_and(|public| public != certified)
        {
            return Err(key.fault(format_args!(
                "not the key of the first certificate in {:?}",
                certificate.source
            )));
        }
        Ok(Self(Arc::new(CertifiedKey::new(chain, signer).into())))
    }
}
