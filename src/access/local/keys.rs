//! The keys of `--service-account-key-file`, and the signatures of JSON Web Tokens.

use std::path::{Path, PathBuf};

use aws_lc_rs::signature::{
    ECDSA_P256_SHA256_FIXED, ECDSA_P384_SHA384_FIXED, ECDSA_P521_SHA512_FIXED, ParsedPublicKey,
    RSA_PKCS1_2048_8192_SHA256, VerificationAlgorithm,
};
use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use openssl::error::ErrorStack;
use openssl::nid::Nid;
use openssl::pkey::{Id, PKey, Public};
use openssl::rsa::Rsa;
use openssl::x509::X509;
use serde::Deserialize;
use x509_parser::pem::Pem as Block;

use crate::access::cache::digest;
use crate::tls::{self, Pem};

const UNSUPPORTED: &str =
    "holds a key that is not RSA of 2048 to 8192 bits, or ECDSA on P-256, P-384 or P-521";

/// Public keys. Each verifies with the one algorithm that kube-apiserver signs with for such a key,
/// so a token cannot choose its own.
pub struct Keys(Vec<Key>);

struct Key {
    /// The `kid` that kube-apiserver derives from it.
    id: String,
    /// The `alg` of its tokens.
    algorithm: &'static str,
    public: ParsedPublicKey,
}

/// Any other member, such as `crit`, could change what the signature means.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Header {
    alg: String,
    #[serde(default)]
    kid: String,
    #[serde(rename = "typ")]
    _type: Option<String>,
}

impl Keys {
    /// Each file holds at least one key: public, private or in a certificate.
    pub fn read(files: &[PathBuf]) -> Result<Self, tls::Error> {
        let each = files.iter().map(|file| read_file(file));
        let each: Vec<_> = each.collect::<Result<_, _>>()?;
        Ok(Self(each.into_iter().flatten().collect()))
    }

    /// The claims of a token in compact form, as JSON, if one of the keys has signed it.
    pub fn open(&self, token: &[u8]) -> Option<Vec<u8>> {
        let (signed, signature) = str::from_utf8(token).ok()?.rsplit_once('.')?;
        let (header, claims) = signed.split_once('.')?;
        let decode = |part| URL_SAFE_NO_PAD.decode(part).ok();
        let header: Header = serde_json::from_slice(&decode(header)?).ok()?;
        let signature = decode(signature)?;
        let has_signed = |key: &Key| {
            key.algorithm == header.alg
                && (header.kid.is_empty() || header.kid == key.id)
                && key.public.verify_sig(signed.as_bytes(), &signature).is_ok()
        };
        self.0.iter().any(has_signed).then(|| decode(claims))?
    }
}

fn read_file(path: &Path) -> Result<Vec<Key>, tls::Error> {
    let fault = |cause| tls::fault(path, cause);
    let (text, mut keys) = (Pem::read(path)?.text, Vec::new());
    // An editor's byte-order mark would hide the first key.
    let text = text.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&text);
    for block in Block::iter_from_buffer(text) {
        let block = block.map_err(|_| fault("a PEM block is damaged or encrypted"))?;
        let public =
            public_key(&block).map_err(|_| fault("a PEM block is not the key it names"))?;
        if let Some(public) = public {
            keys.push(Key::new(&public).ok_or_else(|| fault(UNSUPPORTED))?);
        }
    }
    match keys.is_empty() {
        true => Err(fault(
            "holds no key: no line is -----BEGIN PUBLIC KEY-----, or that of a private key or a certificate, in plain ASCII",
        )),
        false => Ok(keys),
    }
}

/// `None` for a block of another kind, such as `EC PARAMETERS`.
fn public_key(block: &Block) -> Result<Option<PKey<Public>>, ErrorStack> {
    let der = &block.contents;
    Ok(Some(match &*block.label {
        "PUBLIC KEY" | "RSA PUBLIC KEY" => PKey::public_key_from_der(der)
            .or_else(|_| PKey::from_rsa(Rsa::public_key_from_der_pkcs1(der)?))?,
        "PRIVATE KEY" | "RSA PRIVATE KEY" | "EC PRIVATE KEY" => {
            PKey::public_key_from_der(&PKey::private_key_from_der(der)?.public_key_to_der()?)?
        }
        "CERTIFICATE" => X509::from_der(der)?.public_key()?,
        _ => return Ok(None),
    }))
}

impl Key {
    fn new(public: &PKey<Public>) -> Option<Self> {
        let curve = || public.ec_key().ok()?.group().curve_name();
        let (algorithm, verifier): (_, &'static dyn VerificationAlgorithm) = match public.id() {
            Id::RSA if (2048..=8192).contains(&public.bits()) => {
                ("RS256", &RSA_PKCS1_2048_8192_SHA256)
            }
            _ => match curve()? {
                Nid::X9_62_PRIME256V1 => ("ES256", &ECDSA_P256_SHA256_FIXED),
                Nid::SECP384R1 => ("ES384", &ECDSA_P384_SHA384_FIXED),
                Nid::SECP521R1 => ("ES512", &ECDSA_P521_SHA512_FIXED),
                _ => return None,
            },
        };
        let der = public.public_key_to_der().ok()?;
        Some(Self {
            id: URL_SAFE_NO_PAD.encode(digest(&der)),
            algorithm,
            public: ParsedPublicKey::new(verifier, &der).ok()?,
        })
    }
}
