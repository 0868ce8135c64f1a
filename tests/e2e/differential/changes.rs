//! The writes between the revisions `past` and `now`, which watches see and exact lists do not.

use serde_json::json;
use support::ApiServer;

pub const CONFIGMAPS: &str = "/api/v1/namespaces/a0/configmaps";
pub const PODS: &str = "/api/v1/namespaces/a0/pods";
pub const WIDGETS: &str = "/apis/example.com/v1/namespaces/a0/widgets";

#[rustfmt::skip]
pub async fn make(api: &ApiServer) {
    // Into and out of `app=web`, and a deletion that a finalizer holds up: nine events.
    api.create(CONFIGMAPS, json!({"metadata": {"name": "x", "labels": {"app": "web"}}})).await;
    api.create(CONFIGMAPS, json!({"metadata": {"name": "y", "finalizers": ["example.com/f"]}})).await;
    api.patch(&format!("{CONFIGMAPS}/x"), json!({"data": {"k": "<1>"}})).await;
    api.patch(&format!("{CONFIGMAPS}/x"), json!({"metadata": {"labels": {"app": "db"}}, "data": {"k": "2"}})).await;
    api.patch(&format!("{CONFIGMAPS}/y"), json!({"metadata": {"labels": {"app": "web"}}})).await;
    api.delete(&format!("{CONFIGMAPS}/y")).await;
    api.patch(&format!("{CONFIGMAPS}/y"), json!({"metadata": {"finalizers": null}})).await;
    api.patch(&format!("{CONFIGMAPS}/a"), json!({"data": {"k": "changed"}})).await;
    api.delete(&format!("{CONFIGMAPS}/a-b")).await;

    // A pod's life on node n2.
    api.create(PODS, json!({"metadata": {"name": "p"}, "spec": {"containers": [{"name": "c", "image": "i"}]}})).await;
    api.create(&format!("{PODS}/p/binding"), json!({"metadata": {"name": "p"}, "target": {"name": "n2"}})).await;
    api.patch(&format!("{PODS}/p/status"), json!({"status": {"phase": "Running"}})).await;
    api.delete(&format!("{PODS}/p")).await;

    api.create(WIDGETS, json!({"apiVersion": "example.com/v1", "kind": "Widget", "metadata": {"name": "w"}, "spec": {"color": "red"}})).await;
    api.patch(&format!("{WIDGETS}/w"), json!({"spec": {"color": "green"}})).await;
    api.delete(&format!("{WIDGETS}/w")).await;

    // Values for the field selectors to find.
    api.patch("/api/v1/namespaces/shop/events/web-1.core", json!({"count": 3})).await;
    api.patch("/api/v1/namespaces/shop/pods/web-1/status", json!({"status": {"phase": "Running", "podIP": "10.244.0.5"}})).await;
    api.patch("/api/v1/namespaces/shop/pods/web-2/status", json!({"status": {"nominatedNodeName": "n1"}})).await;
    api.patch("/api/v1/namespaces/shop/replicationcontrollers/rc/status", json!({"status": {"replicas": 2}})).await;
    api.patch("/apis/batch/v1/namespaces/shop/jobs/job/status", json!({"status": {"succeeded": 1}})).await;
    api.create("/api/v1/nodes", json!({"metadata": {"name": "n2"}, "spec": {"unschedulable": true}})).await;
}
