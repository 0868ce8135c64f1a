//! The object in a bookmark: nothing but a resourceVersion, in the kind's zero value.

use serde_json::{Value, json};

use crate::api::resource::Resource;

/// kube-apiserver converts the zero value of its internal type, which sets some optional fields.
const CONVERTED: [(&str, &str); 4] = [
    (
        "DaemonSet",
        r#"{"metadata":{"annotations":{"deprecated.daemonset.template.generation":"0"}}}"#,
    ),
    ("Deployment", NO_REPLICAS),
    ("ReplicaSet", NO_REPLICAS),
    ("StatefulSet", NO_REPLICAS),
];
const NO_REPLICAS: &str = r#"{"spec":{"replicas":0}}"#;

/// A bookmark's fields, apart from those that Go writes for any empty object.
pub fn bookmark(resource: &Resource, resource_version: i64, initial_events_end: bool) -> Value {
    let mut object = match resource.custom {
        Some(_) => json!({"apiVersion": resource.api_version(), "kind": resource.kind}),
        None => CONVERTED
            .iter()
            .find(|(kind, _)| *kind == resource.kind)
            .and_then(|(_, fields)| serde_json::from_str(fields).ok())
            .unwrap_or_default(),
    };
    object["metadata"]["resourceVersion"] = resource_version.to_string().into();
    if initial_events_end {
        object["metadata"]["annotations"]["k8s.io/initial-events-end"] = "true".into();
    }
    object
}
