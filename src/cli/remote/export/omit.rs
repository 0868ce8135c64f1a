//! Which objects should not be created again, and why not. Resources go by their qualified names.

use std::collections::HashSet;

use serde_json::Value;

use super::manifest::{items, name};

const MADE_AGAIN: &str = "the control plane makes such objects again";

/// What the control plane makes by itself, as a resource, a namespace or any, and a name.
#[rustfmt::skip]
const BUILT_IN: &[(&str, Option<&str>, &str)] = &[
    ("configmaps", None, "kube-root-ca.crt"),
    ("serviceaccounts", None, "default"),
    ("services", Some("default"), "kubernetes"),
    ("endpoints", Some("default"), "kubernetes"),
    ("endpointslices.discovery.k8s.io", Some("default"), "kubernetes"),
    ("namespaces", None, "default"),
    ("namespaces", None, "kube-node-lease"),
    ("namespaces", None, "kube-public"),
    ("namespaces", None, "kube-system"),
];

/// Labels that mark the same.
const BUILT_IN_LABELS: [&str; 2] = [
    "kubernetes.io/bootstrapping",
    "endpoints.kubernetes.io/managed-by",
];

/// Why no object of a resource is exported, if none is.
pub fn resource(resource: &str) -> Option<&'static str> {
    match resource {
        "events" | "events.events.k8s.io" => Some("Events tell of the past"),
        "leases.coordination.k8s.io" | "leasecandidates.coordination.k8s.io" => {
            Some("whoever holds a Lease makes it again")
        }
        _ => None,
    }
}

/// `selecting` has the names of the namespace's Services that have a selector.
pub fn reason(of: &str, object: &Value, selecting: &HashSet<String>) -> Option<&'static str> {
    let (metadata, status) = (&object["metadata"], &object["status"]);
    let is_named = |&(resource, namespace, known): &(&str, Option<&str>, &str)| {
        (resource, known) == (of, name(object))
            && namespace.is_none_or(|namespace| metadata["namespace"] == namespace)
    };
    let is_labelled = |label: &&str| metadata["labels"][*label].is_string();
    let has_ended = |condition: &Value| {
        let kinds = ["Complete", "Failed", "SuccessCriteriaMet", "FailureTarget"];
        condition["status"] == "True" && kinds.iter().any(|kind| condition["type"] == *kind)
    };
    resource(of).or(match of {
        _ if items(&metadata["ownerReferences"]).any(|owner| owner["controller"] == true) => {
            Some("a controller owns such objects, and makes them again")
        }
        _ if BUILT_IN.iter().any(is_named) || BUILT_IN_LABELS.iter().any(is_labelled) => {
            Some(MADE_AGAIN)
        }
        "endpoints" if selecting.contains(name(object)) => Some(MADE_AGAIN),
        "jobs.batch" if items(&status["conditions"]).any(has_ended) => {
            Some("a finished Job would run again")
        }
        "pods" if status["phase"] == "Succeeded" || status["phase"] == "Failed" => {
            Some("a finished Pod would run again")
        }
        _ => None,
    })
}
