//! Small steps that many topics share.

use serde_json::{Value, json};
use support::{Etcd, Object, Relay, Sidecar, SidecarBuilder, Stream};

pub const CONFIGMAPS: &str = "/api/v1/configmaps";
pub const PODS: &str = "/api/v1/pods";
pub const THINGS: &str = "/apis/example.com/v1/things";
pub const THINGS_DEFINITION: &str =
    "/registry/apiextensions.k8s.io/customresourcedefinitions/things.example.com";

/// An etcd, a relay in front of it, and the settings of a sidecar behind that.
pub async fn relayed() -> (Etcd, Relay, SidecarBuilder) {
    let etcd = Etcd::start().await;
    let relay = Relay::to(etcd.address());
    let sidecar = Sidecar::on(relay.url());
    (etcd, relay, sidecar)
}

/// A ConfigMap in the namespace `a`.
pub fn config(name: impl ToString) -> Object {
    Object::config_map("a", &name.to_string())
}

/// Stores small objects, many in each revision, and returns the last revision.
pub async fn store_all(etcd: &Etcd, objects: impl IntoIterator<Item = Object>) -> i64 {
    etcd.put_all(
        objects
            .into_iter()
            .map(|object| (object.key(), object.value())),
    )
    .await
}

pub fn watch_from(path: &str, revision: i64) -> String {
    format!("{path}?watch=1&resourceVersion={revision}")
}

pub fn revision_of(object: &Value) -> i64 {
    let text = object["metadata"]["resourceVersion"].as_str();
    text.and_then(|text| text.parse().ok())
        .unwrap_or_else(|| panic!("no resourceVersion in {object}"))
}

/// `ADDED web 7`, `BOOKMARK 7` or `ERROR 410`.
pub fn brief(event: &Value) -> String {
    let (kind, object) = (event["type"].as_str().unwrap(), &event["object"]);
    match (kind, object["metadata"]["name"].as_str()) {
        ("ERROR", _) => format!("ERROR {}", object["code"]),
        (_, Some(name)) => format!("{kind} {name} {}", revision_of(object)),
        (_, None) => format!("{kind} {}", revision_of(object)),
    }
}

/// The next `count` events, in brief.
pub async fn take(stream: &mut Stream, count: usize) -> Vec<String> {
    let mut events = Vec::new();
    for _ in 0..count {
        events.push(brief(&stream.event().await));
    }
    events
}

/// Every event up to a clean end, in brief.
pub async fn rest(stream: &mut Stream) -> Vec<String> {
    stream.rest().await.iter().map(brief).collect()
}

/// How many clients the sidecar has refused or dropped at a limit.
pub async fn limited(sidecar: &Sidecar, limit: &str) -> f64 {
    let metrics = sidecar.metrics().await;
    metrics
        .sum("watchcache_limited_total", &[("limit", limit)])
        .unwrap_or(0.0)
}

/// Stores the CRD of the cluster-wide `things.example.com`, whose `spec` has these properties.
pub async fn define_things(etcd: &Etcd, properties: &[&str]) -> i64 {
    let names =
        json!({"plural": "things", "singular": "thing", "kind": "Thing", "listKind": "ThingList"});
    let properties = Value::from_iter(
        properties
            .iter()
            .map(|name| (*name, json!({"type": "string"}))),
    );
    let schema = json!({"type": "object", "properties": {"spec": {"type": "object", "properties": properties}}});
    let definition = json!({
        "apiVersion": "apiextensions.k8s.io/v1beta1", "kind": "CustomResourceDefinition", "metadata": {"name": "things.example.com"},
        "spec": {"group": "example.com", "scope": "Cluster", "names": names, "preserveUnknownFields": false,
                 "validation": {"openAPIV3Schema": schema}, "versions": [{"name": "v1", "served": true, "storage": true}]},
        "status": {"acceptedNames": names, "storedVersions": ["v1"],
                   "conditions": [{"type": "NamesAccepted", "status": "True"}, {"type": "Established", "status": "True"}]},
    });
    etcd.put(THINGS_DEFINITION, definition.to_string()).await
}

pub async fn store_thing(etcd: &Etcd, spec: Value) -> i64 {
    let thing = json!({"apiVersion": "example.com/v1", "kind": "Thing", "metadata": {"name": "one"}, "spec": spec});
    etcd.put("/registry/example.com/things/one", thing.to_string())
        .await
}

/// How often the sidecar has listed the prefix for this cause.
pub async fn lists(sidecar: &Sidecar, cause: &str) -> f64 {
    sidecar
        .metric("watchcache_mirror_lists_total", &[("cause", cause)])
        .await
}
