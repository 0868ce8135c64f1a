//! The computed defaults of a pod.

use std::collections::BTreeMap;

use crate::api::builtin::Settings;
use crate::codec::draft::Draft;
use crate::codec::quantity::Quantity;
use crate::codec::wire;

type Resources<'a> = BTreeMap<&'a [u8], Quantity<'a>>;

const LIMITS: &str = "resources.limits";
const REQUESTS: &str = "resources.requests";
const HUGE_PAGES: &[u8] = b"hugepages-";

pub fn positive_grace_period(spec: &mut Draft<'_>, _: &Settings) {
    if spec
        .number("terminationGracePeriodSeconds")
        .is_some_and(i64::is_negative)
    {
        spec.set("terminationGracePeriodSeconds", "1");
    }
}

/// `serviceAccount` is the old name of `serviceAccountName`, which wins where they disagree.
pub fn service_account_alias(spec: &mut Draft<'_>, _: &Settings) {
    match (spec.text("serviceAccountName"), spec.text("serviceAccount")) {
        (name, alias) if name == alias => {}
        ([], alias) => spec.put("serviceAccountName", [alias.to_vec()]),
        (name, _) => spec.put("serviceAccount", [name.to_vec()]),
    }
}

/// `podIP` is the first of `podIPs`, and wins where they disagree.
pub fn addresses(status: &mut Draft<'_>, _: &Settings) {
    let all = status.items("podIPs");
    match (
        status.text("podIP"),
        all.first().map(|first| first.text("ip")),
    ) {
        (single, first) if single == first.unwrap_or_default() => {}
        ([], Some(first)) => status.put("podIP", [first.to_vec()]),
        (single, _) => {
            let mut only = Vec::new();
            wire::put_bytes(1, single, &mut only);
            status.put("podIPs", [only]);
        }
    }
}

/// A pod with limits of its own requests what its containers do, or else its limits.
pub fn requests(spec: &mut Draft<'_>, _: &Settings) {
    let before = spec.clone();
    let (containers, mut wanted) = (containers(&before), resources(&before, LIMITS));
    wanted.extend(total(&containers, REQUESTS));
    wanted.retain(|name, _| matches!(*name, b"cpu" | b"memory"));
    add(spec, REQUESTS, &wanted);
}

/// A pod with resources of its own may use the huge pages that its containers may.
pub fn huge_page_limits(spec: &mut Draft<'_>, _: &Settings) {
    add_huge_page_limits(spec, |_| true);
}

/// The same, but not for the sizes that the pod already requests.
pub fn unrequested_huge_page_limits(spec: &mut Draft<'_>, _: &Settings) {
    let before = spec.clone();
    let requested = before.entries(REQUESTS);
    add_huge_page_limits(spec, |name| !requested.contains_key(name));
}

fn add_huge_page_limits(spec: &mut Draft<'_>, is_wanted: impl Fn(&[u8]) -> bool) {
    if spec.is_set(LIMITS) || spec.is_set(REQUESTS) {
        let before = spec.clone();
        let containers = containers(&before);
        let mut wanted = total(&containers, LIMITS);
        wanted.retain(|name, _| name.starts_with(HUGE_PAGES) && is_wanted(name));
        add(spec, LIMITS, &wanted);
    }
}

/// Huge pages cannot be overcommitted, so their request is the limit.
pub fn huge_page_requests(spec: &mut Draft<'_>, _: &Settings) {
    let before = spec.clone();
    let mut wanted = resources(&before, LIMITS);
    wanted.retain(|name, _| name.starts_with(HUGE_PAGES));
    add(spec, REQUESTS, &wanted);
}

fn containers<'a>(spec: &'a Draft<'_>) -> [Vec<Draft<'a>>; 2] {
    ["containers", "initContainers"].map(|name| spec.items(name))
}

fn resources<'a>(holder: &'a Draft<'_>, path: &str) -> Resources<'a> {
    let entries = holder.entries(path).into_iter();
    entries
        .filter_map(|(name, payload)| Some((name, Quantity::read(payload)?)))
        .collect()
}

/// Gives the list at `path` those of `wanted` that it lacks.
fn add(spec: &mut Draft<'_>, path: &str, wanted: &Resources<'_>) {
    let payloads = Vec::from_iter(
        wanted
            .iter()
            .map(|(name, quantity)| (*name, quantity.payload())),
    );
    spec.add_entries(
        path,
        payloads
            .iter()
            .map(|(name, payload)| (*name, &payload[..]))
            .collect(),
    );
}

/// The most that the containers take at one time. Init containers run one by one, each beside the
/// sidecars that started before it, and the sidecars go on beside the other containers.
fn total<'a>([containers, init_containers]: &'a [Vec<Draft<'_>>; 2], path: &str) -> Resources<'a> {
    let (mut running, mut sidecars, mut peak) =
        (Resources::new(), Resources::new(), Resources::new());
    for container in containers {
        sum(&mut running, &resources(container, path));
    }
    for container in init_containers {
        let mut own = resources(container, path);
        if container.text("restartPolicy") == b"Always" {
            sum(&mut running, &own);
            sum(&mut sidecars, &own);
            own = sidecars.clone();
        } else {
            sum(&mut own, &sidecars);
        }
        raise(&mut peak, &own);
    }
    raise(&mut running, &peak);
    running
}

fn sum<'a>(into: &mut Resources<'a>, more: &Resources<'a>) {
    for (name, quantity) in more {
        into.entry(name)
            .and_modify(|own| *own = own.plus(*quantity))
            .or_insert(*quantity);
    }
}

fn raise<'a>(into: &mut Resources<'a>, other: &Resources<'a>) {
    for (name, quantity) in other {
        if into.get(name).is_none_or(|own| own.nanos < quantity.nanos) {
            into.insert(name, *quantity);
        }
    }
}
