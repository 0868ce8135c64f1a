//! What discovery says of one resource: its names, its verbs and its subresources.

use serde_json::{Value, json};

use super::Offer;
use crate::api::resource::Resource;

type Verbs = &'static [&'static str];

const READ: Verbs = &["get", "list", "watch"];
const GET: Verbs = &["get"];
const CREATE: Verbs = &["create"];
const EDIT: Verbs = &["get", "patch", "update"];
const CONNECT: Verbs = &["create", "get"];
const PROXY: Verbs = &["create", "delete", "get", "patch", "update"];
#[rustfmt::skip]
const BUILTIN: Verbs = &["create", "delete", "deletecollection", "get", "list", "patch", "update", "watch"];
#[rustfmt::skip]
const NAMESPACES: Verbs = &["create", "delete", "get", "list", "patch", "update", "watch"];
#[rustfmt::skip]
const CUSTOM: Verbs = &["delete", "deletecollection", "get", "list", "patch", "create", "update", "watch"];

/// A group, a version and a kind. An empty group and version are those of the list that it is in.
type Kind<'a> = [&'a str; 3];

const SCALE: Kind = ["autoscaling", "v1", "Scale"];

const fn own(kind: &str) -> Kind<'_> {
    ["", "", kind]
}

/// All but `status`, each after the group and the plural of its resource.
#[rustfmt::skip]
const SUBRESOURCES: &[(&str, &str, &str, Kind, Verbs)] = &[
    ("", "namespaces", "finalize", own("Namespace"), &["update"]),
    ("", "nodes", "proxy", own("NodeProxyOptions"), PROXY),
    ("", "pods", "attach", own("PodAttachOptions"), CONNECT),
    ("", "pods", "binding", own("Binding"), CREATE),
    ("", "pods", "ephemeralcontainers", own("Pod"), EDIT),
    ("", "pods", "eviction", ["policy", "v1", "Eviction"], CREATE),
    ("", "pods", "exec", own("PodExecOptions"), CONNECT),
    ("", "pods", "log", own("Pod"), GET),
    ("", "pods", "portforward", own("PodPortForwardOptions"), CONNECT),
    ("", "pods", "proxy", own("PodProxyOptions"), PROXY),
    ("", "pods", "resize", own("Pod"), EDIT),
    ("", "replicationcontrollers", "scale", SCALE, EDIT),
    ("", "serviceaccounts", "token", ["authentication.k8s.io", "v1", "TokenRequest"], CREATE),
    ("", "services", "proxy", own("ServiceProxyOptions"), PROXY),
    ("apps", "deployments", "scale", SCALE, EDIT),
    ("apps", "replicasets", "scale", SCALE, EDIT),
    ("apps", "statefulsets", "scale", SCALE, EDIT),
    ("certificates.k8s.io", "certificatesigningrequests", "approval", own("CertificateSigningRequest"), EDIT),
];
/// The first release that has `pods/resize` without a gate being named.
const RESIZE_SINCE: u32 = 33;

/// The group, the plural, the kind, whether it has a namespace, the verbs and the short names.
type Virtual<'a> = (&'a str, &'a str, &'a str, bool, Verbs, &'a [&'a str]);

/// What kube-apiserver answers without storing it. All are `v1`.
#[rustfmt::skip]
const VIRTUAL: &[Virtual<'static>] = &[
    ("", "bindings", "Binding", true, CREATE, &[]),
    ("", "componentstatuses", "ComponentStatus", false, &["get", "list"], &["cs"]),
    ("authentication.k8s.io", "selfsubjectreviews", "SelfSubjectReview", false, CREATE, &[]),
    ("authentication.k8s.io", "tokenreviews", "TokenReview", false, CREATE, &[]),
    ("authorization.k8s.io", "localsubjectaccessreviews", "LocalSubjectAccessReview", true, CREATE, &[]),
    ("authorization.k8s.io", "selfsubjectaccessreviews", "SelfSubjectAccessReview", false, CREATE, &[]),
    ("authorization.k8s.io", "selfsubjectrulesreviews", "SelfSubjectRulesReview", false, CREATE, &[]),
    ("authorization.k8s.io", "subjectaccessreviews", "SubjectAccessReview", false, CREATE, &[]),
];

pub struct Entry<'a> {
    pub plural: &'a str,
    singular: String,
    kind: Kind<'a>,
    namespaced: bool,
    verbs: Verbs,
    short_names: Vec<&'a str>,
    categories: &'a [String],
    subresources: Vec<(&'static str, Kind<'a>, Verbs)>,
}

impl<'a> Entry<'a> {
    pub fn stored(resource: &'a Resource, offer: Offer) -> Self {
        let (group, plural) = (&*resource.group, &*resource.plural);
        // kube-apiserver spells out only a CRD's group and version.
        let kind = match resource.custom {
            Some(_) => [group, &resource.version, &resource.kind],
            None => own(&resource.kind),
        };
        let (verbs, status_verbs) = match (offer, &resource.custom) {
            (Offer::Reads, _) => (READ, GET),
            (Offer::Cluster, Some(_)) => (CUSTOM, EDIT),
            (Offer::Cluster, None) if plural == "namespaces" => (NAMESPACES, EDIT),
            (Offer::Cluster, None) => (BUILTIN, EDIT),
        };
        let status = ("status", kind, status_verbs);
        let mut subresources = Vec::from_iter(resource.has_status.then_some(status));
        match (offer, &resource.custom) {
            (Offer::Reads, _) => {}
            (Offer::Cluster, Some(custom)) => {
                subresources.extend(custom.has_scale.then_some(("scale", SCALE, EDIT)));
            }
            (Offer::Cluster, None) => {
                let rows = SUBRESOURCES.iter().filter(|row| {
                    (row.0, row.1) == (group, plural)
                        && (row.2 != "resize" || resource.minor() >= RESIZE_SINCE)
                });
                subresources.extend(rows.map(|&(_, _, name, kind, verbs)| (name, kind, verbs)));
                subresources.sort_by_key(|(name, ..)| *name);
            }
        }
        Self {
            plural,
            singular: resource.singular.clone(),
            kind,
            namespaced: resource.namespaced,
            verbs,
            short_names: resource.short_names.iter().map(String::as_str).collect(),
            categories: &resource.categories,
            subresources,
        }
    }

    /// Each with its group.
    pub fn all_virtual() -> impl Iterator<Item = (&'static str, Self)> {
        let rows = VIRTUAL.iter();
        rows.map(|&(group, plural, kind, namespaced, verbs, short_names)| {
            let entry = Self {
                plural,
                singular: kind.to_ascii_lowercase(),
                kind: own(kind),
                namespaced,
                verbs,
                short_names: short_names.to_vec(),
                categories: &[],
                subresources: Vec::new(),
            };
            (group, entry)
        })
    }

    /// As an APIResourceDiscovery.
    pub fn aggregated(&self) -> Value {
        let kind = |[group, version, kind]: Kind| json!({"group": group, "version": version, "kind": kind});
        let mut entry = json!({
            "resource": self.plural,
            "responseKind": kind(self.kind),
            "scope": if self.namespaced { "Namespaced" } else { "Cluster" },
            "singularResource": self.singular,
            "verbs": self.verbs,
        });
        if !self.subresources.is_empty() {
            let each = self.subresources.iter().map(|&(name, response, verbs)| {
                json!({"subresource": name, "responseKind": kind(response), "verbs": verbs})
            });
            entry["subresources"] = each.collect();
        }
        self.with_aliases(entry)
    }

    /// As APIResources: its own, and one for each subresource.
    pub fn legacy(&self) -> impl Iterator<Item = Value> {
        let entry = |name: &str, singular: &str, kind: Kind, verbs: Verbs| {
            let mut entry = json!({"name": name, "singularName": singular, "namespaced": self.namespaced, "kind": kind[2], "verbs": verbs});
            if !kind[1].is_empty() && kind != self.kind {
                (entry["group"], entry["version"]) = (kind[0].into(), kind[1].into());
            }
            entry
        };
        let own = self.with_aliases(entry(self.plural, &self.singular, self.kind, self.verbs));
        let below = self.subresources.iter().map(move |&(name, kind, verbs)| {
            entry(&format!("{}/{name}", self.plural), "", kind, verbs)
        });
        std::iter::once(own).chain(below)
    }

    fn with_aliases(&self, mut entry: Value) -> Value {
        if !self.short_names.is_empty() {
            entry["shortNames"] = json!(self.short_names);
        }
        if !self.categories.is_empty() {
            entry["categories"] = json!(self.categories);
        }
        entry
    }
}
