//! Which headers cross the sidecar, and the ones that name an impersonated user.

use std::net::IpAddr;

use http::header::{AUTHORIZATION, CONNECTION, EXPECT, HOST, UPGRADE};
use http::{HeaderMap, HeaderName, HeaderValue};

use crate::api::status::Status;
use crate::apiserver::{UserInfo, impersonation};

/// These describe one connection, as do any that `Connection` names.
const HOP_BY_HOP: [&str; 9] = [
    "connection",
    "keep-alive",
    "proxy-authenticate",
    "proxy-authorization",
    "proxy-connection",
    "te",
    "trailer",
    "transfer-encoding",
    "upgrade",
];

fn connection_options(headers: &HeaderMap) -> impl Iterator<Item = &[u8]> {
    let values = headers.get_all(CONNECTION).into_iter();
    values.flat_map(|value| {
        value
            .as_bytes()
            .split(|&b| b == b',')
            .map(<[u8]>::trim_ascii)
    })
}

/// An offer of `h2c` concerns only this hop, and is declined.
pub fn wants_upgrade(headers: &HeaderMap) -> bool {
    let protocol = headers.get(UPGRADE);
    protocol.is_some_and(|protocol| !protocol.as_bytes().eq_ignore_ascii_case(b"h2c"))
        && connection_options(headers).any(|option| option.eq_ignore_ascii_case(b"upgrade"))
}

/// With `upgrade`, the two headers that ask for one, or grant it, are kept.
pub fn strip_hops(headers: &mut HeaderMap, upgrade: bool) {
    let protocol = headers.get(UPGRADE).filter(|_| upgrade).cloned();
    let named: Vec<_> = connection_options(headers)
        .flat_map(HeaderName::from_bytes)
        .collect();
    for name in named.iter().map(HeaderName::as_str).chain(HOP_BY_HOP) {
        headers.remove(name);
    }
    if let Some(protocol) = protocol {
        headers.insert(CONNECTION, HeaderValue::from_static("Upgrade"));
        headers.insert(UPGRADE, protocol);
    }
}

/// kube-apiserver believes `X-Remote-*` from a front proxy, which the sidecar's user might be.
pub fn for_apiserver(received: &HeaderMap) -> HeaderMap {
    let passes = |name: &HeaderName| {
        ![HOST, EXPECT].contains(name) && !name.as_str().starts_with("x-remote-")
    };
    let mut headers = HeaderMap::with_capacity(received.keys_len());
    for (name, value) in received.iter().filter(|(name, _)| passes(name)) {
        headers.append(name, value.clone());
    }
    strip_hops(&mut headers, wants_upgrade(received));
    headers
}

/// For the audit log's `sourceIPs`. kube-apiserver reads only the first such header.
pub fn add_source(headers: &mut HeaderMap, address: IpAddr) {
    const NAME: &str = "x-forwarded-for";
    let address = address.to_string();
    let earlier = headers.get_all(NAME).iter().flat_map(HeaderValue::to_str);
    let all = Vec::from_iter(earlier.chain([&*address])).join(", ");
    if let Ok(all) = HeaderValue::try_from(all) {
        headers.insert(NAME, all);
    }
}

/// Names `user` in place of any token. It comes last, so that no header of the caller's undoes it.
pub fn impersonate(headers: &mut HeaderMap, user: &UserInfo) -> Result<(), Status> {
    headers.remove(AUTHORIZATION);
    impersonation::add(headers, user).map_err(|fault| {
        Status::forbidden(format!(
            "the certificate's {fault}, so it cannot be impersonated"
        ))
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn passed(received: &[(&'static str, &'static str)]) -> Vec<String> {
        let mut headers = HeaderMap::new();
        for (name, value) in received {
            headers.append(*name, HeaderValue::from_static(value));
        }
        let headers = for_apiserver(&headers);
        let mut lines: Vec<_> = headers.iter().map(|(n, v)| format!("{n}: {v:?}")).collect();
        lines.sort();
        lines
    }

    #[test]
    fn only_end_to_end_headers_that_claim_no_identity_pass() {
        let received = [
            ("host", "sidecar"),
            ("connection", "close, X-Hop"),
            ("x-hop", "1"),
            ("te", "trailers"),
            ("upgrade", "websocket"),
            ("x-remote-user", "admin"),
            ("x-remote-extra-scopes", "all"),
            ("impersonate-group", "a"),
            ("impersonate-group", "b"),
        ];
        let expected = [r#"impersonate-group: "a""#, r#"impersonate-group: "b""#];
        assert_eq!(passed(&received), expected);
    }

    #[test]
    fn the_callers_address_follows_any_that_it_claims() {
        let mut headers = HeaderMap::new();
        for address in [[192, 0, 2, 1], [192, 0, 2, 2]] {
            add_source(&mut headers, address.into());
        }
        assert_eq!(headers["x-forwarded-for"], "192.0.2.1, 192.0.2.2");
    }

    #[test]
    fn an_upgrade_keeps_its_two_headers() {
        let received = [
            ("connection", "keep-alive, upgrade"),
            ("upgrade", "SPDY/3.1"),
        ];
        let expected = [r#"connection: "Upgrade""#, r#"upgrade: "SPDY/3.1""#];
        assert_eq!(passed(&received), expected);
    }
}
