//! Verifies the peer of a handshake, so that the certificates that Go takes work here too.
//!
//! webpki decides first. It refuses some chains for their form alone: a version 1 certificate, a
//! CA's certificate as the peer's own, or a peer that is trusted by its own certificate. Those go to
//! OpenSSL, which verifies the whole chain afresh. So does every chain once an authority has
//! expired, or if one is not a CA, since webpki looks at neither. No rule of path validation is
//! written here.

use std::fmt;
use std::sync::{Arc, OnceLock};

use openssl::error::ErrorStack;
use openssl::stack::Stack;
use openssl::x509::store::X509StoreBuilder;
use openssl::x509::verify::{X509CheckFlags, X509VerifyFlags, X509VerifyParam};
use openssl::x509::{X509, X509PurposeId, X509StoreContext};
use rustls::client::WebPkiServerVerifier;
use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::pki_types::{CertificateDer, ServerName, UnixTime};
use rustls::server::WebPkiClientVerifier;
use rustls::server::danger::{ClientCertVerified, ClientCertVerifier};
use rustls::{
    CertificateError, DigitallySignedStruct, DistinguishedName, Error, OtherError, SignatureScheme,
};
use x509_parser::x509::X509Version;

use super::pem::roots;
use super::{provider, signature};

/// OpenSSL's security level of 112 bits: no SHA-1, and no RSA below 2048 bits, as in webpki.
const SECURITY_LEVEL: i32 = 2;

/// webpki's verifier `V`, and the same authorities for OpenSSL.
#[derive(Debug)]
pub struct Verifier<V: ?Sized> {
    webpki: Arc<V>,
    authorities: Vec<CertificateDer<'static>>,
    /// Until this Unix time, every authority is a CA that has not expired.
    are_sound_until: i64,
    /// Parsed at first need, so that most processes never start OpenSSL.
    parsed: OnceLock<Vec<X509>>,
}

/// For `insecure-skip-tls-verify`. The server must still hold the key of what it presents.
#[derive(Debug)]
pub struct AnyServer;

type Built<V> = Result<Arc<Verifier<V>>, rustls::client::VerifierBuilderError>;

pub fn of_servers(authorities: Vec<CertificateDer<'static>>) -> Built<WebPkiServerVerifier> {
    let builder = WebPkiServerVerifier::builder_with_provider(roots(&authorities), provider());
    Ok(Verifier::new(builder.build()?, authorities))
}

/// A client may present no certificate.
pub fn of_clients(authorities: Vec<CertificateDer<'static>>) -> Built<dyn ClientCertVerifier> {
    let builder = WebPkiClientVerifier::builder_with_provider(roots(&authorities), provider());
    let webpki = builder.allow_unauthenticated().build()?;
    Ok(Verifier::new(webpki, authorities))
}

impl<V: ?Sized> Verifier<V> {
    fn new(webpki: Arc<V>, authorities: Vec<CertificateDer<'static>>) -> Arc<Self> {
        let parsed = OnceLock::new();
        let sound_until = |der: &CertificateDer<'_>| match x509_parser::parse_x509_certificate(der)
        {
            Ok((_, own)) if own.is_ca() || own.version() == X509Version::V1 => {
                own.validity().not_after.timestamp()
            }
            _ => 0,
        };
        let are_sound_until = authorities.iter().map(sound_until).min().unwrap_or(0);
        Arc::new(Self {
            webpki,
            authorities,
            are_sound_until,
            parsed,
        })
    }

    /// After webpki's verdict on the server called `name`, or on a client.
    fn reconsider(
        &self,
        refusal: Option<Error>,
        own: &CertificateDer<'_>,
        intermediates: &[CertificateDer<'_>],
        name: Option<&ServerName<'_>>,
        now: UnixTime,
    ) -> Result<(), Error> {
        use CertificateError::*;
        match refusal {
            None if now.as_secs().cast_signed() <= self.are_sound_until => return Ok(()),
            None
            | Some(Error::InvalidCertificate(
                Other(_)
                | BadEncoding
                | UnknownIssuer
                | BadSignature
                | UnsupportedSignatureAlgorithmContext { .. }
                | UnsupportedSignatureAlgorithmForPublicKeyContext { .. },
            )) => {}
            Some(refusal) => return Err(refusal),
        }
        let own = parse(own)?;
        let intermediates = intermediates.iter().map(parse).collect::<Result<_, _>>()?;
        match self
            .openssl_fault(&own, intermediates, name)
            .map_err(refuse)?
        {
            None => Ok(()),
            Some(fault) if name.is_some() && own.subject_alt_names().is_none() => {
                Err(refuse(format_args!(
                    "{fault}; it has no subjectAltName, which a server's certificate needs"
                )))
            }
            Some(fault) => Err(refuse(fault)),
        }
    }

    fn openssl_fault(
        &self,
        own: &X509,
        intermediates: Vec<X509>,
        name: Option<&ServerName<'_>>,
    ) -> Result<Option<&'static str>, ErrorStack> {
        let mut rules = X509VerifyParam::new()?;
        // As in Go, whatever is in the authority's file is trusted, self-signed or not.
        rules.set_flags(X509VerifyFlags::PARTIAL_CHAIN)?;
        rules.set_auth_level(SECURITY_LEVEL);
        rules.set_hostflags(
            X509CheckFlags::NEVER_CHECK_SUBJECT | X509CheckFlags::NO_PARTIAL_WILDCARDS,
        );
        rules.set_purpose(match name {
            Some(_) => X509PurposeId::SSL_SERVER,
            None => X509PurposeId::SSL_CLIENT,
        })?;
        match name {
            Some(ServerName::IpAddress(address)) => rules.set_ip((*address).into())?,
            Some(name) => rules.set_host(name.to_str().trim_end_matches('.'))?,
            None => {}
        }
        let mut store = X509StoreBuilder::new()?;
        store.set_param(&rules)?;
        let parse_all = || self.authorities.iter().flat_map(parse).collect();
        for authority in self.parsed.get_or_init(parse_all) {
            store.add_cert(authority.clone())?;
        }
        let mut untrusted = Stack::new()?;
        for certificate in intermediates {
            untrusted.push(certificate)?;
        }
        X509StoreContext::new()?.init(&store.build(), own, &untrusted, |context| {
            let is_valid = context.verify_cert()?;
            Ok((!is_valid).then(|| context.error().error_string()))
        })
    }
}

/// OpenSSL would overlook bytes after the end, and so let a peer choose its fingerprint.
pub(super) fn parse(der: &CertificateDer<'_>) -> Result<X509, Error> {
    let parsed = X509::from_der(der).ok();
    let whole = parsed.filter(|parsed| parsed.to_der().is_ok_and(|again| again == **der));
    whole.ok_or(CertificateError::BadEncoding.into())
}

pub(super) fn refuse(cause: impl ToString) -> Error {
    CertificateError::Other(OtherError(Arc::new(Refusal(cause.to_string())))).into()
}

#[derive(thiserror::Error)]
#[error("{0}")]
struct Refusal(String);

/// rustls shows this form.
impl fmt::Debug for Refusal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

/// The methods that rustls' two traits have in common.
macro_rules! handshake_signatures {
    () => {
        fn verify_tls12_signature(
            &self,
            message: &[u8],
            own: &CertificateDer<'_>,
            signed: &DigitallySignedStruct,
        ) -> Result<HandshakeSignatureValid, Error> {
            signature::verify_tls12(message, own, signed)
        }

        fn verify_tls13_signature(
            &self,
            message: &[u8],
            own: &CertificateDer<'_>,
            signed: &DigitallySignedStruct,
        ) -> Result<HandshakeSignatureValid, Error> {
            signature::verify_tls13(message, own, signed)
        }

        fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
            signature::ALGORITHMS.supported_schemes()
        }
    };
}

impl ServerCertVerifier for Verifier<WebPkiServerVerifier> {
    fn verify_server_cert(
        &self,
        own: &CertificateDer<'_>,
        intermediates: &[CertificateDer<'_>],
        name: &ServerName<'_>,
        ocsp: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        let verdict = self
            .webpki
            .verify_server_cert(own, intermediates, name, ocsp, now);
        self.reconsider(verdict.err(), own, intermediates, Some(name), now)?;
        Ok(ServerCertVerified::assertion())
    }

    handshake_signatures!();
}

impl ClientCertVerifier for Verifier<dyn ClientCertVerifier> {
    fn client_auth_mandatory(&self) -> bool {
        self.webpki.client_auth_mandatory()
    }

    fn root_hint_subjects(&self) -> &[DistinguishedName] {
        self.webpki.root_hint_subjects()
    }

    fn verify_client_cert(
        &self,
        own: &CertificateDer<'_>,
        intermediates: &[CertificateDer<'_>],
        now: UnixTime,
    ) -> Result<ClientCertVerified, Error> {
        let verdict = self.webpki.verify_client_cert(own, intermediates, now);
        self.reconsider(verdict.err(), own, intermediates, None, now)?;
        Ok(ClientCertVerified::assertion())
    }

    handshake_signatures!();
}

impl ServerCertVerifier for AnyServer {
    fn verify_server_cert(
        &self,
        _: &CertificateDer<'_>,
        _: &[CertificateDer<'_>],
        _: &ServerName<'_>,
        _: &[u8],
        _: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        Ok(ServerCertVerified::assertion())
    }

    handshake_signatures!();
}
