//! Signs tokens as kube-apiserver does, and in ways that it never would.

use std::fs;

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use openssl::ec::{EcGroup, EcKey};
use openssl::ecdsa::EcdsaSig;
use openssl::hash::MessageDigest;
use openssl::nid::Nid;
use openssl::pkey::{Id, PKey, Private};
use openssl::rsa::Rsa;
use serde_json::{Value, json};
use support::ISSUER;
use tempfile::NamedTempFile;

pub struct Signer {
    pub key: PKey<Private>,
    pub algorithm: &'static str,
    /// Holds the public key.
    pub file: NamedTempFile,
}

pub fn encode(bytes: impl AsRef<[u8]>) -> String {
    URL_SAFE_NO_PAD.encode(bytes)
}

pub fn now() -> i64 {
    jiff::Timestamp::now().as_second()
}

/// Those of a good token for an account whose uid is `uid-NAME`.
pub fn claims(namespace: &str, account: &str) -> Value {
    json!({
        "iss": ISSUER,
        "aud": [ISSUER],
        "sub": format!("system:serviceaccount:{namespace}:{account}"),
        "iat": now(),
        "nbf": now(),
        "exp": now() + 3600,
        "kubernetes.io": {"namespace": namespace, "serviceaccount": reference(account)},
    })
}

pub fn reference(name: &str) -> Value {
    json!({"name": name, "uid": format!("uid-{name}")})
}

impl Signer {
    pub fn new(algorithm: &'static str) -> Self {
        let on = |curve| EcKey::generate(&EcGroup::from_curve_name(curve).unwrap()).unwrap();
        let key = match algorithm {
            "RS256" => PKey::from_rsa(Rsa::generate(2048).unwrap()),
            "ES256" => PKey::from_ec_key(on(Nid::X9_62_PRIME256V1)),
            "ES384" => PKey::from_ec_key(on(Nid::SECP384R1)),
            _ => PKey::from_ec_key(on(Nid::SECP521R1)),
        };
        let (key, file) = (key.unwrap(), NamedTempFile::new().unwrap());
        fs::write(&file, key.public_key_to_pem().unwrap()).unwrap();
        Self {
            key,
            algorithm,
            file,
        }
    }

    /// The flag that makes kube-apiserver, or the sidecar, trust it.
    pub fn flag(&self) -> String {
        format!("--service-account-key-file={}", self.file.path().display())
    }

    pub fn header(&self) -> Value {
        let id = openssl::sha::sha256(&self.key.public_key_to_der().unwrap());
        json!({"alg": self.algorithm, "kid": encode(id)})
    }

    pub fn token(&self, claims: &Value) -> String {
        self.sign(&self.header(), claims)
    }

    /// With its own algorithm, whatever `header` says, except for the two that need no private key.
    pub fn sign(&self, header: &Value, claims: &Value) -> String {
        let signed = [header, claims].map(|it| encode(it.to_string())).join(".");
        let (digest, width) = match self.algorithm {
            "ES384" => (MessageDigest::sha384(), 48),
            "ES512" => (MessageDigest::sha512(), 66),
            _ => (MessageDigest::sha256(), 32),
        };
        let with = |key: &PKey<Private>| {
            let mut signer = openssl::sign::Signer::new(digest, key).unwrap();
            signer.sign_oneshot_to_vec(signed.as_bytes()).unwrap()
        };
        let signature = match header["alg"].as_str() {
            Some("none") => Vec::new(),
            Some("HS256") => with(&PKey::hmac(&fs::read(&self.file).unwrap()).unwrap()),
            _ if self.key.id() == Id::RSA => with(&self.key),
            _ => {
                let pair = EcdsaSig::from_der(&with(&self.key)).unwrap();
                let padded = [pair.r(), pair.s()].map(|it| it.to_vec_padded(width).unwrap());
                padded.concat()
            }
        };
        format!("{signed}.{}", encode(signature))
    }
}
