//! Users, and the credentials of a request, read as kube-apiserver reads them.

use std::net::IpAddr;
use std::sync::Arc;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use http::HeaderMap;
use http::header::AUTHORIZATION;
use http::request::Parts;
use rustls::pki_types::CertificateDer;
use x509_parser::asn1_rs::Tag;
use x509_parser::parse_x509_certificate;
use x509_parser::x509::AttributeTypeAndValue;

use super::cache::{Digest, digest};
pub use crate::apiserver::UserInfo;

const AUTHENTICATED: &str = "system:authenticated";
pub(super) const CREDENTIAL_ID: &str = "authentication.kubernetes.io/credential-id";
/// The attribute of a certificate's subject that holds a user's uid.
const UID_ATTRIBUTE: &str = "1.3.6.1.4.1.57683.2";

/// Someone who has been authenticated.
#[derive(Debug)]
pub struct User {
    pub info: UserInfo,
    /// Stands for all of `info` in the keys of cached decisions.
    pub(super) digest: Digest,
    /// Roughly its bytes in memory.
    pub(super) size: usize,
}

impl User {
    pub(super) fn new(mut info: UserInfo) -> Arc<Self> {
        let is_classed =
            |group: &String| [AUTHENTICATED, "system:unauthenticated"].contains(&&**group);
        if info.username != "system:anonymous" && !info.groups.iter().any(is_classed) {
            info.groups.push(AUTHENTICATED.to_owned());
        }
        let whole = serde_json::json!(info).to_string();
        Arc::new(Self {
            info,
            digest: digest(whole.as_bytes()),
            size: 2 * whole.len(),
        })
    }
}

/// A client certificate that the handshake verified.
#[derive(Debug)]
pub struct Certified {
    pub user: Arc<User>,
    /// When the first certificate of its chain expires, which a connection may outlive.
    expires: SystemTime,
}

impl Certified {
    /// `None` if the chain names nobody.
    pub fn from_chain(chain: &[CertificateDer<'_>]) -> Option<Self> {
        let parsed = chain.iter().map(|der| parse_x509_certificate(der).ok());
        let parsed: Vec<_> = parsed.map(|both| Some(both?.1)).collect::<Option<_>>()?;
        let subject = parsed.first()?.subject();
        let uids = subject
            .iter_attributes()
            .filter(|attribute| attribute.attr_type().to_id_string() == UID_ATTRIBUTE);
        let uid = match uids.collect::<Vec<_>>()[..] {
            [] => String::new(),
            [uid] => text(uid).filter(|uid| !uid.is_empty())?,
            _ => return None,
        };
        let fingerprint = digest(chain.first()?).map(|byte| format!("{byte:02x}"));
        let id = format!("X509SHA256={}", fingerprint.concat());
        let info = UserInfo {
            username: text(subject.iter_common_name().last()?).filter(|name| !name.is_empty())?,
            uid,
            groups: Option::from_iter(subject.iter_organization().map(text))?,
            extra: [(CREDENTIAL_ID.to_owned(), vec![id])].into(),
        };
        let ends = parsed.iter().map(|c| c.validity().not_after.timestamp());
        Some(Self {
            user: User::new(info),
            expires: UNIX_EPOCH.checked_add(Duration::from_secs(ends.min()?.try_into().ok()?))?,
        })
    }
}

/// Old tools, which are the ones that make version 1 certificates, use the two legacy string types.
fn text(attribute: &AttributeTypeAndValue) -> Option<String> {
    let value = attribute.attr_value();
    match value.tag() {
        Tag::T61String => Some(value.data.iter().copied().map(char::from).collect()),
        Tag::BmpString => Some(value.as_bmpstring().ok()?.string()),
        _ => attribute.as_str().ok().map(str::to_owned),
    }
}

/// What the connection says about the caller.
#[derive(Debug, Clone)]
pub struct Peer {
    pub address: Option<IpAddr>,
    pub certified: Option<Arc<Certified>>,
}

/// The one credential of a request that counts. It has no `Debug`, so it cannot be logged.
#[derive(Clone, Copy)]
pub enum Credential<'a> {
    Certificate(&'a Arc<User>),
    /// Not yet reviewed.
    Token(&'a [u8]),
    /// A certificate that has expired, and no token to try in its place.
    Expired,
    None,
}

impl<'a> Credential<'a> {
    /// A valid certificate wins over a token. The request's extensions hold its [`Peer`].
    pub fn of(request: &'a Parts) -> Self {
        let peer = request.extensions.get::<Peer>();
        let otherwise = match peer.and_then(|peer| peer.certified.as_ref()) {
            Some(certified) if SystemTime::now() <= certified.expires => {
                return Self::Certificate(&certified.user);
            }
            Some(_) => Self::Expired,
            None => Self::None,
        };
        bearer_token(&request.headers).map_or(otherwise, Self::Token)
    }
}

fn bearer_token(headers: &HeaderMap) -> Option<&[u8]> {
    let value = headers.get(AUTHORIZATION)?.as_bytes().trim_ascii();
    let (scheme, rest) = value.split_at_checked("bearer ".len())?;
    let token = &rest[..memchr::memchr(b' ', rest).unwrap_or(rest.len())];
    (scheme.eq_ignore_ascii_case(b"bearer ") && !token.is_empty()).then_some(token)
}

/// Whether the caller asks to act as someone else, which only kube-apiserver can grant.
pub fn impersonates(headers: &HeaderMap) -> bool {
    let mut names = headers.keys();
    names.any(|name| name.as_str().starts_with("impersonate-"))
}
