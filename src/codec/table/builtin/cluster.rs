//! The computed cells of nodes, events, volumes, and the cluster's rules.

use std::collections::BTreeSet;

use serde_json::Value;

use super::read::{
    abridged, at, condition, each, entries, first, is_deleted, is_set, items, joined, number,
    of_type, or, text,
};
use crate::codec::table::{Content, age};

const ACCESS_MODES: [(&str, &str); 4] = [
    ("ReadWriteOnce", "RWO"),
    ("ReadOnlyMany", "ROX"),
    ("ReadWriteMany", "RWX"),
    ("ReadWriteOncePod", "RWOP"),
];

pub fn node_status(node: &Value) -> String {
    let readiness = match condition(node, "Ready") {
        Value::Null => "Unknown",
        ready if ready["status"] == "True" => "Ready",
        _ => "NotReady",
    };
    let cordon = if *at(node, "spec.unschedulable") == true {
        ",SchedulingDisabled"
    } else {
        ""
    };
    [readiness, cordon].concat()
}

pub fn node_roles(node: &Value) -> String {
    let roles = entries(node, "metadata.labels").filter_map(|(key, value)| match &**key {
        "kubernetes.io/role" => Some(value),
        key => key
            .strip_prefix("node-role.kubernetes.io/")
            .map(str::to_owned),
    });
    or(
        joined(&Vec::from_iter(roles.collect::<BTreeSet<_>>()), ","),
        "<none>",
    )
}

pub fn node_address(node: &Value, kind: &str) -> String {
    or(
        text(of_type(node, "status.addresses", kind), "address"),
        "<none>",
    )
}

pub fn node_kernel(node: &Value) -> String {
    let kernel = or(text(node, "status.nodeInfo.kernelVersion"), "<unknown>");
    match &*text(node, "status.nodeInfo.architecture") {
        "" => kernel,
        architecture => format!("{kernel} ({architecture})"),
    }
}

// An Event's fields have one name in the core group and another in events.k8s.io.

pub fn first_seen(event: &Value) -> Content {
    age::age(
        &first(
            event,
            &["firstTimestamp", "deprecatedFirstTimestamp", "eventTime"],
        )
        .into(),
    )
}

pub fn last_seen(event: &Value) -> Content {
    match first(event, &["lastTimestamp", "deprecatedLastTimestamp"]) {
        _ if is_set(event, "series") => age::age(at(event, "series.lastObservedTime")),
        last if last.is_empty() => first_seen(event),
        last => age::age(&last.into()),
    }
}

pub fn event_count(event: &Value) -> i64 {
    match number(event, "count") + number(event, "deprecatedCount") {
        _ if is_set(event, "series") => number(event, "series.count"),
        0 => 1,
        count => count,
    }
}

pub fn event_object(event: &Value) -> String {
    let kind = first(event, &["involvedObject.kind", "regarding.kind"]).to_lowercase();
    followed(
        kind,
        "/",
        &first(event, &["involvedObject.name", "regarding.name"]),
    )
}

pub fn event_source(event: &Value) -> String {
    let component = first(
        event,
        &[
            "source.component",
            "deprecatedSource.component",
            "reportingComponent",
            "reportingController",
        ],
    );
    followed(
        component,
        ", ",
        &first(
            event,
            &["source.host", "deprecatedSource.host", "reportingInstance"],
        ),
    )
}

fn followed(head: String, separator: &str, tail: &str) -> String {
    if tail.is_empty() {
        head
    } else {
        [&head, separator, tail].concat()
    }
}

pub fn volume_phase(volume: &Value) -> String {
    if is_deleted(volume) {
        "Terminating".to_owned()
    } else {
        text(volume, "status.phase")
    }
}

pub fn access_modes(part: &Value) -> String {
    let modes = items(part, "accessModes");
    let has = |name: &str| modes.iter().any(|mode| mode == name);
    joined(
        &ACCESS_MODES.map(|(name, short)| if has(name) { short } else { "" }),
        ",",
    )
}

/// A claim's status counts only once it names a volume.
pub fn if_bound(claim: &Value, cell: fn(&Value) -> String) -> String {
    if is_set(claim, "spec.volumeName") {
        cell(&claim["status"])
    } else {
        String::new()
    }
}

pub fn storage_class(volume: &Value) -> String {
    let old = volume["metadata"]["annotations"]["volume.beta.kubernetes.io/storage-class"].as_str();
    old.map_or_else(|| text(volume, "spec.storageClassName"), str::to_owned)
}

/// The name of a class, marked if one of `annotations` makes it the default.
pub fn class_name(class: &Value, annotations: &[&str]) -> String {
    let is_default = annotations
        .iter()
        .any(|key| class["metadata"]["annotations"][key] == "true");
    text(class, "metadata.name") + if is_default { " (default)" } else { "" }
}

pub fn quota(quota: &Value, limits: bool) -> String {
    let wanted =
        entries(quota, "status.hard").filter(|(name, _)| name.starts_with("limits.") == limits);
    let used = |name: &str| or(text(&quota["status"]["used"][name], ""), "0");
    let parts: Vec<_> = wanted
        .map(|(name, hard)| format!("{name}: {}/{hard}", used(name)))
        .collect();
    parts.join(", ")
}

pub fn subjects(binding: &Value, kind: &str) -> String {
    let subjects = items(binding, "subjects")
        .iter()
        .filter(|subject| subject["kind"] == kind);
    let names = subjects.map(|subject| match kind {
        "ServiceAccount" => format!("{}/{}", text(subject, "namespace"), text(subject, "name")),
        _ => text(subject, "name"),
    });
    names.collect::<Vec<_>>().join(", ")
}

pub fn requested_duration(request: &Value) -> String {
    let seconds = at(request, "spec.expirationSeconds").as_i64();
    seconds.map_or("<none>".to_owned(), age::duration)
}

pub fn signing_state(request: &Value) -> String {
    let has = |kind| !condition(request, kind).is_null();
    let verdict = ["Denied", "Approved"].into_iter().find(|kind| has(kind));
    let failed = if has("Failed") { ",Failed" } else { "" };
    let issued = if is_set(request, "status.certificate") {
        ",Issued"
    } else {
        ""
    };
    [verdict.unwrap_or("Pending"), failed, issued].concat()
}

/// The last of the true conditions that is among `states`.
pub fn latest_state(object: &Value, states: &[&str], otherwise: &str) -> String {
    let conditions = items(object, "status.conditions").iter().rev();
    let mut kinds = conditions
        .filter(|c| c["status"] == "True")
        .map(|c| text(c, "type"));
    kinds
        .find(|kind| states.contains(&&**kind))
        .unwrap_or(otherwise.to_owned())
}

pub fn parameter(binding: &Value) -> String {
    let reference = at(binding, "spec.paramRef");
    if is_set(reference, "name") {
        return format!(
            "{}/{}",
            or(text(reference, "namespace"), "*"),
            text(reference, "name")
        );
    }
    let selector @ Value::Object(_) = &reference["selector"] else {
        return "<unset>".to_owned();
    };
    // kube-apiserver shows Go's debugging form.
    let labels: String = entries(selector, "matchLabels")
        .map(|(key, value)| format!("{key}: {value},"))
        .collect();
    let expressions = items(selector, "matchExpressions").iter().map(|term| {
        let (key, operator, values) = (
            text(term, "key"),
            text(term, "operator"),
            each(term, "values", "").join(" "),
        );
        format!("LabelSelectorRequirement{{Key:{key},Operator:{operator},Values:[{values}],}},")
    });
    let expressions: String = expressions.collect();
    format!(
        "&LabelSelector{{MatchLabels:map[string]string{{{labels}}},MatchExpressions:[]LabelSelectorRequirement{{{expressions}}},}}"
    )
}

pub fn availability(service: &Value) -> String {
    let available = condition(service, "Available");
    match (text(available, "status"), text(available, "reason")) {
        (status, reason) if status == "True" || reason.is_empty() => or(status, "Unknown"),
        (status, reason) => format!("{status} ({reason})"),
    }
}

pub fn served_versions(definition: &Value) -> String {
    let served = items(definition, "spec.versions")
        .iter()
        .filter(|version| version["served"] == true);
    let label = |version: &Value| {
        text(version, "name")
            + if version["storage"] == true {
                "(storage)"
            } else {
                ""
            }
    };
    Vec::from_iter(served.map(label).collect::<BTreeSet<_>>()).join(",")
}

pub fn encodings(object: &Value) -> String {
    let servers = items(object, "status.storageVersions").iter();
    let pairs = servers.map(|server| {
        ["apiServerID", "encodingVersion"]
            .map(|key| text(server, key))
            .join("=")
    });
    or(abridged(pairs, 3, ","), "<unset>")
}

pub fn migrated_resource(migration: &Value) -> [String; 3] {
    ["resource", "version", "group"].map(|key| text(at(migration, "spec.resource"), key))
}
