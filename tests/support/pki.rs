//! A certificate authority, and the certificates that it signs, as PEM files.

use std::fs;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::{Duration, UNIX_EPOCH};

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

impl Default for Pki {
    fn default() -> Self {
        Self::new()
    }
}

impl Pki {
    /// A new authority that nobody trusts yet.
    pub fn new() -> Self {
        let mut params = CertificateParams::default();
        params
            .distinguished_name
            .push(DnType::CommonName, "test authority");
        params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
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
        let serial = self.serial();
        Identity {
            cert: self.write(&format!("{serial}.crt"), &cert.pem()),
            key: self.write(&format!("{serial}.key"), &key.serialize_pem()),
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
    KeyPair::generate().expect("generate a key")
}
