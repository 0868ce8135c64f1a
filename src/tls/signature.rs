//! Checks that a peer holds the key of its certificate.
//!
//! rustls' own check parses the certificate with webpki. Where that fails, OpenSSL takes the public
//! key out of it, and the same algorithms verify the signature.

use std::sync::LazyLock;

use rustls::client::danger::HandshakeSignatureValid;
use rustls::crypto::{self, WebPkiSupportedAlgorithms};
use rustls::pki_types::{CertificateDer, SubjectPublicKeyInfoDer};
use rustls::server::ParsedCertificate;
use rustls::{CertificateError, DigitallySignedStruct, Error};
use webpki::RawPublicKeyEntity;

use super::provider;
use super::verifier::{parse, refuse};

const LEAST_RSA_BITS: u32 = 2048;

pub static ALGORITHMS: LazyLock<WebPkiSupportedAlgorithms> =
    LazyLock::new(|| provider().signature_verification_algorithms);

type Verdict = Result<HandshakeSignatureValid, Error>;

pub fn verify_tls13(
    message: &[u8],
    own: &CertificateDer<'_>,
    signed: &DigitallySignedStruct,
) -> Verdict {
    crypto::verify_tls13_signature_with_raw_key(message, &public_key(own)?, signed, &ALGORITHMS)
        .map_err(|error| explain(error, own))
}

/// In TLS 1.2 a scheme does not name the curve, so it stands for several algorithms.
pub fn verify_tls12(
    message: &[u8],
    own: &CertificateDer<'_>,
    signed: &DigitallySignedStruct,
) -> Verdict {
    let key = public_key(own)?;
    let key = RawPublicKeyEntity::try_from(&key).map_err(refuse)?;
    let schemes = ALGORITHMS.mapping.iter();
    let is_valid = schemes
        .filter(|(scheme, _)| *scheme == signed.scheme)
        .flat_map(|(_, algorithms)| *algorithms)
        .any(|algorithm| {
            key.verify_signature(*algorithm, message, signed.signature())
                .is_ok()
        });
    match is_valid {
        true => Ok(HandshakeSignatureValid::assertion()),
        false => Err(explain(CertificateError::BadSignature.into(), own)),
    }
}

fn public_key(own: &CertificateDer<'_>) -> Result<SubjectPublicKeyInfoDer<'static>, Error> {
    if let Ok(parsed) = ParsedCertificate::try_from(own) {
        return Ok(parsed.subject_public_key_info());
    }
    let key = parse(own)?.public_key();
    let der = key.and_then(|key| key.public_key_to_der());
    Ok(der.map_err(refuse)?.into())
}

/// A key that is too short looks like a bad signature.
fn explain(error: Error, own: &CertificateDer<'_>) -> Error {
    match parse(own).ok().and_then(|own| own.public_key().ok()) {
        Some(key) if key.rsa().is_ok() && key.bits() < LEAST_RSA_BITS => refuse(format_args!(
            "its RSA key has {} bits, and at least {LEAST_RSA_BITS} are needed",
            key.bits()
        )),
        _ => error,
    }
}
