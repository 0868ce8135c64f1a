//! A certificate authority, and the certificates that it signs, as PEM files.

use std::fs;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::{Duration, UNIX_EPOCH};

use openssl::asn1::Asn1Time;
use openssl::hash::MessageDigest;
use openssl::pkey::{PKey, Private};
use openssl::x509::{X509, X509Builder, X509Name};
use rcgen::{
    BasicConstraints, CertificateParams, CertifiedIssuer, DnType, ExtendedKeyUsagePurpose, IsCa,
    KeyPair,
};
use tempfile::TempDir;

/// A certificate authority. Its files last until it is dropped.
pub struct Pki {
    issuer: CertifiedIssuer<'static, KeyPair>,
    folder: TempDir,
    issued: AtomicUsize,
}

/// The paths of a certificate and its private key.
#[derive(Clone, Debug)]
pub struct Identity {
    /// The certificate's file.
    pub cert: String,
    /// The private key's file.
    pub key: String,
}

impl Identity {
    /// Its key, for OpenSSL.
    pub fn private_key(&self) -> PKey<Private> {
        let pem = fs::read(&self.key).expect("read a key");
        PKey::private_key_from_pem(&pem).expect("a PEM key")
    }
}

impl Default for Pki {
    fn default() -> Self {
        Self::new()
    }
}

impl Pki {
    /// A new authority that nobody trusts yet.
    pub fn new() -> Self {
        Self::with(|_| {})
    }

    /// The same, after a change to its own certificate.
    pub fn with(set: impl FnOnce(&mut CertificateParams)) -> Self {
        let mut params = CertificateParams::default();
        params
            .distinguished_name
            .push(DnType::CommonName, "test authority");
        params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        set(&mut params);
        let pki = Self {
            issuer: CertifiedIssuer::self_signed(params, new_key()).expect("sign the authority"),
            folder: TempDir::new().expect("create a folder"),
            issued: AtomicUsize::new(0),
        };
        pki.write("ca.crt", &pki.issuer.pem());
        pki
    }

    /// The path of the authority's certificate.
    pub fn ca(&self) -> String {
        self.path("ca.crt")
    }

    /// A server's identity for `localhost` and `127.0.0.1`.
    pub fn server(&self) -> Identity {
        self.server_for(&["localhost", "127.0.0.1"])
    }

    /// A server's identity for these host names and addresses.
    pub fn server_for(&self, hosts: &[&str]) -> Identity {
        let hosts: Vec<_> = hosts.iter().map(ToString::to_string).collect();
        let mut params = CertificateParams::new(hosts).expect("valid host names");
        params.distinguished_name.push(DnType::CommonName, "server");
        // etcd dials itself with its serving certificate.
        params
            .extended_key_usages
            .push(ExtendedKeyUsagePurpose::ServerAuth);
        self.issue(params)
    }

    /// A client's identity, with the user as its CN and the group as its O.
    pub fn client(&self, user: &str, group: Option<&str>) -> Identity {
        let mut params = CertificateParams::default();
        params.distinguished_name.push(DnType::CommonName, user);
        if let Some(group) = group {
            params
                .distinguished_name
                .push(DnType::OrganizationName, group);
        }
        self.issue(params)
    }

    /// A client's identity that expires after `life`, less a part of a second.
    pub fn brief_client(&self, user: &str, life: Duration) -> Identity {
        let mut params = CertificateParams::default();
        params.distinguished_name.push(DnType::CommonName, user);
        let now = UNIX_EPOCH.elapsed().expect("a clock past 1970");
        params.not_after = rcgen::date_time_ymd(1970, 1, 1) + now + life;
        self.issue(params)
    }

    /// The authority's own certificate and key.
    pub fn authority(&self) -> Identity {
        let key = self.write("ca.key", &self.issuer.key().serialize_pem());
        Identity {
            cert: self.ca(),
            key,
        }
    }

    /// A server's identity for `hosts` that is its own authority, with CA:TRUE.
    pub fn self_signed(
        &self,
        hosts: &[&str],
        set: impl FnOnce(&mut CertificateParams),
    ) -> Identity {
        let hosts: Vec<_> = hosts.iter().map(ToString::to_string).collect();
        let mut params = CertificateParams::new(hosts).expect("valid host names");
        params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        set(&mut params);
        let key = new_key();
        let cert = params.self_signed(&key).expect("sign a certificate");
        self.keep(&cert.pem(), &key.serialize_pem())
    }

    /// An X.509 version 1 identity, as `openssl x509 -req` used to make without an extension file.
    /// It is valid for one more day, and its file ends with the certificate of its `issuer`.
    pub fn version_1(&self, user: &str, group: &str, issuer: &Identity) -> Identity {
        self.version_1_with(user, group, issuer, 1, MessageDigest::sha256())
    }

    /// The same, until so many `days` from now, and signed with `digest`.
    pub fn version_1_with(
        &self,
        user: &str,
        group: &str,
        issuer: &Identity,
        days: i64,
        digest: MessageDigest,
    ) -> Identity {
        let (key, above) = (
            new_key().serialize_pem(),
            fs::read_to_string(&issuer.cert).expect("read a certificate"),
        );
        let build = || {
            let now = UNIX_EPOCH
                .elapsed()
                .expect("a clock past 1970")
                .as_secs()
                .cast_signed();
            let day = |days: i64| Asn1Time::from_unix(now + days * 86_400);
            let mut subject = X509Name::builder()?;
            subject.append_entry_by_text("O", group)?;
            subject.append_entry_by_text("CN", user)?;
            let mut cert = X509Builder::new()?;
            cert.set_subject_name(&subject.build())?;
            cert.set_issuer_name(X509::from_pem(above.as_bytes())?.subject_name())?;
            cert.set_not_before(&*day(-7)?)?;
            cert.set_not_after(&*day(days)?)?;
            cert.set_pubkey(&*PKey::private_key_from_pem(key.as_bytes())?)?;
            cert.sign(&issuer.private_key(), digest)?;
            cert.build().to_pem()
        };
        let cert = String::from_utf8(build().expect("sign a certificate")).expect("PEM is text");
        self.keep(&(cert + &above), &key)
    }

    /// The paths of a new public key and its private key, for signing tokens.
    pub(crate) fn signing_keys(&self) -> (String, String) {
        let key = new_key();
        (
            self.write("signing.pub", &key.public_key_pem()),
            self.write("signing.key", &key.serialize_pem()),
        )
    }

    fn issue(&self, mut params: CertificateParams) -> Identity {
        params
            .extended_key_usages
            .push(ExtendedKeyUsagePurpose::ClientAuth);
        let key = new_key();
        let cert = params
            .signed_by(&key, &self.issuer)
            .expect("sign a certificate");
        self.keep(&cert.pem(), &key.serialize_pem())
    }

    fn keep(&self, cert: &str, key: &str) -> Identity {
        let serial = self.serial();
        Identity {
            cert: self.write(&format!("{serial}.crt"), cert),
            key: self.write(&format!("{serial}.key"), key),
        }
    }

    pub(crate) fn serial(&self) -> usize {
        self.issued.fetch_add(1, Ordering::Relaxed)
    }

    fn path(&self, name: &str) -> String {
        self.folder.path().join(name).display().to_string()
    }

    pub(crate) fn write(&self, name: &str, pem: &str) -> String {
        let path = self.path(name);
        fs::write(&path, pem).expect("write a PEM file");
        path
    }
}

fn new_key() -> KeyPair {
    KeyPair::generate_for(&rcgen::PKCS_ECDSA_P256_SHA256).expect("generate a key")
}
