//! Small steps that many topics share.

use serde_json::Value;
use support::{Etcd, Object, Relay, Sidecar, SidecarBuilder, Stream};

pub const CONFIGMAPS: &str = "/api/v1/configmaps";
pub const PODS: &str = "/api/v1/pods";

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

/// How often the sidecar has listed the prefix for this cause.
pub async fn lists(sidecar: &Sidecar, cause: &str) -> f64 {
    sidecar
        .metric("watchcache_mirror_lists_total", &[("cause", cause)])
        .await
}
