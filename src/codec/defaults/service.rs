//! The computed defaults of a Service.

use std::net::Ipv6Addr;

use crate::api::builtin::Settings;
use crate::codec::draft::Draft;
use crate::codec::schema::Type;
use crate::codec::{validate, wire};

/// A target of 0 or of the empty name means the port itself.
pub fn target_port(port: &mut Draft<'_>, _: &Settings) {
    let is_unset = match validate::int_or_string(port.text("targetPort")) {
        Ok((Type::String, name)) => name.is_empty(),
        Ok((_, number)) => wire::number(number) == 0,
        Err(_) => false,
    };
    if is_unset {
        port.put_number(
            "targetPort",
            (port.number("port").unwrap_or(0) as i32).into(),
        );
    }
}

/// The families and the policy of a Service from before dual stack.
pub fn families(spec: &mut Draft<'_>, settings: &Settings) {
    let ipv6 = match (spec.text("type"), spec.text("clusterIP")) {
        (b"ExternalName", _) => return,
        (_, b"None") if spec.is_set("selector") => vec![settings.ipv6_first],
        // Without a selector, nothing tells which family its endpoints have.
        (_, b"None") => vec![settings.ipv6_first, !settings.ipv6_first],
        _ => spec.all("clusterIPs").into_iter().map(is_ipv6).collect(),
    };
    spec.put(
        "ipFamilies",
        ipv6.iter().map(|&ipv6| if ipv6 { "IPv6" } else { "IPv4" }),
    );
    match ipv6.len() {
        1 => spec.set("ipFamilyPolicy", "SingleStack"),
        2 => spec.set("ipFamilyPolicy", "RequireDualStack"),
        _ => {}
    }
}

fn is_ipv6(address: &[u8]) -> bool {
    let address = str::from_utf8(address)
        .ok()
        .and_then(|text| text.parse::<Ipv6Addr>().ok());
    address.is_some_and(|address| address.to_ipv4_mapped().is_none())
}
