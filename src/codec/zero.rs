//! The object in a bookmark: nothing but a resourceVersion, in the kind's zero value.

use base64::Engine;
use base64::engine::general_purpose::STANDARD as BASE64;
use serde_json::{Value, json};

use crate::api::builtin::NEWEST_MINOR;
use crate::api::resource::Resource;

/// kube-apiserver converts the zero value of its internal type, which sets some optional fields.
/// Each kind has the last release in which that is so.
const CONVERTED: [(&str, u32, &str); 5] = [
    (
        "DaemonSet",
        NEWEST_MINOR,
        r#"{"metadata":{"annotations":{"deprecated.daemonset.template.generation":"0"}}}"#,
    ),
    ("Deployment", NEWEST_MINOR, NO_REPLICAS),
    ("ReplicaSet", NEWEST_MINOR, NO_REPLICAS),
    ("ReplicationController", 32, NO_REPLICAS),
    ("StatefulSet", NEWEST_MINOR, NO_REPLICAS),
];
const NO_REPLICAS: &str = r#"{"spec":{"replicas":0}}"#;

/// A bookmark's fields, apart from those that Go writes for any empty object. `blueprint` is the
/// body of an empty list, for clients that put the initial events into one.
pub fn bookmark(
    resource: &Resource,
    resource_version: i64,
    initial_events_end: bool,
    blueprint: Option<&[u8]>,
) -> Value {
    let mut object = match resource.custom {
        Some(_) => json!({"apiVersion": resource.api_version(), "kind": resource.kind}),
        None => CONVERTED
            .iter()
            .find(|(kind, until, _)| *kind == resource.kind && resource.minor() <= *until)
            .and_then(|(.., fields)| serde_json::from_str(fields).ok())
            .unwrap_or_default(),
    };
    object["metadata"]["resourceVersion"] = resource_version.to_string().into();
    if initial_events_end {
        object["metadata"]["annotations"]["k8s.io/initial-events-end"] = "true".into();
    }
    if let Some(list) = blueprint {
        object["metadata"]["annotations"]["kubernetes.io/initial-events-list-blueprint"] =
            BASE64.encode(list).into();
    }
    object
}
