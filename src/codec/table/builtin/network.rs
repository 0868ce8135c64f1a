//! The computed cells of services, endpoints and ingresses.

use std::collections::BTreeSet;

use serde_json::Value;

use super::read::{abridged, at, each, first, is_set, items, joined, number, or, text};

/// How many addresses, ports or hosts a cell shows.
const SHOWN: usize = 3;

fn balancer_addresses(object: &Value) -> Vec<String> {
    let points = items(object, "status.loadBalancer.ingress").iter();
    let sorted: BTreeSet<_> = points
        .map(|point| first(point, &["ip", "hostname"]))
        .collect();
    sorted.into_iter().collect()
}

pub fn external_address(service: &Value) -> String {
    let own = each(service, "spec.externalIPs", "");
    match &*text(service, "spec.type") {
        "ClusterIP" | "NodePort" => or(own.join(","), "<none>"),
        "LoadBalancer" => or(
            joined(&[balancer_addresses(service), own].concat(), ","),
            "<pending>",
        ),
        "ExternalName" => text(service, "spec.externalName"),
        _ => "<unknown>".to_owned(),
    }
}

pub fn service_ports(service: &Value) -> String {
    let ports = items(service, "spec.ports").iter().map(|port| {
        let numbers = joined(
            &[number(port, "port").to_string(), text(port, "nodePort")],
            ":",
        );
        format!("{numbers}/{}", text(port, "protocol"))
    });
    or(ports.collect::<Vec<_>>().join(","), "<none>")
}

pub fn endpoints(endpoints: &Value) -> String {
    let subsets = items(endpoints, "subsets");
    if subsets.is_empty() {
        return "<none>".to_owned();
    }
    let all = subsets.iter().flat_map(|subset| {
        // A headless service need not have ports.
        let ports = match items(subset, "ports") {
            [] => std::slice::from_ref(&Value::Null),
            ports => ports,
        };
        ports.iter().flat_map(move |port| {
            items(subset, "addresses").iter().map(move |address| {
                match (text(address, "ip"), number(port, "port")) {
                    (ip, _) if port.is_null() => ip,
                    (ip, port) if ip.contains(':') => format!("[{ip}]:{port}"),
                    (ip, port) => format!("{ip}:{port}"),
                }
            })
        })
    });
    abridged(all, SHOWN, ",")
}

pub fn slice_ports(slice: &Value) -> String {
    let ports = items(slice, "ports").iter().map(|port| {
        let key = ["port", "name"].into_iter().find(|key| is_set(port, key));
        key.map_or("*".to_owned(), |key| text(port, key))
    });
    or(abridged(ports, SHOWN, ","), "<unset>")
}

pub fn slice_addresses(slice: &Value) -> String {
    let endpoints = items(slice, "endpoints").iter();
    let addresses = endpoints.flat_map(|endpoint| each(endpoint, "addresses", ""));
    or(abridged(addresses, SHOWN, ","), "<unset>")
}

/// Rules without a host are not shown, but count towards the rest.
pub fn ingress_hosts(ingress: &Value) -> String {
    let hosts = each(ingress, "spec.rules", "host");
    let mut rules = hosts.iter();
    let shown: Vec<_> = rules
        .by_ref()
        .filter(|host| !host.is_empty())
        .take(SHOWN)
        .collect();
    match rules.next() {
        Some(_) => format!("{} + {} more...", joined(&shown, ","), hosts.len() - SHOWN),
        None => or(joined(&shown, ","), "*"),
    }
}

pub fn ingress_address(ingress: &Value) -> String {
    joined(&balancer_addresses(ingress), ",")
}

pub fn ingress_ports(ingress: &Value) -> String {
    if is_set(ingress, "spec.tls") {
        "80, 443"
    } else {
        "80"
    }
    .to_owned()
}

pub fn class_parameters(class: &Value) -> String {
    let parameters = at(class, "spec.parameters");
    let kind = joined(&["kind", "apiGroup"].map(|key| text(parameters, key)), ".");
    or(joined(&[kind, text(parameters, "name")], "/"), "<none>")
}

pub fn address_parent(address: &Value) -> String {
    let part = |key| text(at(address, "spec.parentRef"), key);
    let resource = joined(&["resource", "group"].map(part), ".").to_lowercase();
    or(
        joined(&[resource, part("namespace"), part("name")], "/"),
        "<none>",
    )
}
