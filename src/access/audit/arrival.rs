//! What an audit event takes from the head of a request.

use std::net::IpAddr;

use http::header::{AUTHORIZATION, USER_AGENT};
use http::{HeaderMap, HeaderName, HeaderValue, Request};
use jiff::Timestamp;

use crate::access::Peer;

const AUDIT_ID: HeaderName = HeaderName::from_static("audit-id");
const LONGEST_AGENT: usize = 1024;

/// It owns its text, so that a long watch does not keep the connection's buffer alive.
#[derive(Clone)]
pub struct Arrival {
    pub(super) id: String,
    pub(super) received: Timestamp,
    pub(super) uri: String,
    pub(super) agent: String,
    pub(super) sources: Vec<IpAddr>,
    pub(super) has_credentials: bool,
}

impl Arrival {
    pub fn of<B>(request: &Request<B>) -> Self {
        let (headers, peer) = (request.headers(), request.extensions().get::<Peer>());
        let id = header(headers, AUDIT_ID.as_str());
        let agent = header(headers, USER_AGENT.as_str());
        let mut shown = lossy(&agent[..agent.len().min(LONGEST_AGENT)]);
        if agent.len() > LONGEST_AGENT {
            shown += "...TRUNCATED";
        }
        let uri = request.uri().path_and_query();
        Self {
            id: if id.is_empty() { uuid() } else { lossy(id) },
            received: Timestamp::now(),
            uri: uri.map_or("/", |uri| uri.as_str()).to_owned(),
            agent: shown,
            sources: sources(headers, peer.and_then(|peer| peer.address)),
            has_credentials: headers.contains_key(AUTHORIZATION)
                || peer.is_some_and(|peer| peer.certified.is_some()),
        }
    }

    /// Tells the caller the id of its events.
    pub fn add_id(&self, reply: &mut HeaderMap) {
        if let Ok(id) = HeaderValue::from_bytes(self.id.as_bytes()) {
            reply.insert(AUDIT_ID, id);
        }
    }
}

fn header<'a>(headers: &'a HeaderMap, name: &str) -> &'a [u8] {
    headers.get(name).map_or(&[], HeaderValue::as_bytes)
}

fn lossy(bytes: &[u8]) -> String {
    String::from_utf8_lossy(bytes).into_owned()
}

/// Version 4.
fn uuid() -> String {
    let bits = (fastrand::u128(..) & !(0xf << 76) & !(0x3 << 62)) | (0x4 << 76) | (0x2 << 62);
    let mut text = format!("{bits:032x}");
    for at in [20, 16, 12, 8] {
        text.insert(at, '-');
    }
    text
}

/// The addresses that the caller claims, and last the one that it has.
fn sources(headers: &HeaderMap, peer: Option<IpAddr>) -> Vec<IpAddr> {
    let parse = |text: &[u8]| {
        let address: IpAddr = str::from_utf8(text).ok()?.trim().parse().ok()?;
        Some(address.to_canonical())
    };
    let forwarded = header(headers, "x-forwarded-for").split(|&byte| byte == b',');
    let mut sources = Vec::from_iter(forwarded.filter_map(parse));
    let real = parse(header(headers, "x-real-ip")).filter(|real| !sources.contains(real));
    sources.extend(real);
    let peer = peer.map(|peer| peer.to_canonical());
    let peer = peer.filter(|peer| sources.last() != Some(peer));
    sources.extend(peer);
    sources
}
