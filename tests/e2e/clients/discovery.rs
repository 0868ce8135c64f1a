//! Discovery and custom resources follow the stored CRDs, and say what cannot be served.

use serde_json::{Value, json};
use support::{Etcd, Http, Sidecar, eventually};

const AGGREGATED: &str = "application/json;g=apidiscovery.k8s.io;v=v2;as=APIGroupDiscoveryList";
const CRD: &str = "/registry/apiextensions.k8s.io/customresourcedefinitions/things.example.com";
const THING: &str = "/apis/example.com/v1/things/t";

fn definition(conversion: &str, size: i64) -> String {
    let names =
        json!({"plural": "things", "singular": "thing", "kind": "Thing", "listKind": "ThingList"});
    let schema = json!({"openAPIV3Schema": {"type": "object", "properties": {"size": {"type": "integer", "default": size}}}});
    let versions = ["v1", "v2"].map(
        |name| json!({"name": name, "served": true, "storage": name == "v1", "schema": schema}),
    );
    let spec = json!({"group": "example.com", "scope": "Cluster", "names": names, "versions": versions, "conversion": {"strategy": conversion}});
    let status = json!({"acceptedNames": names, "storedVersions": ["v1"], "conditions": [{"type": "Established", "status": "True"}]});
    let metadata = json!({"name": "things.example.com"});
    json!({"apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition", "metadata": metadata, "spec": spec, "status": status}).to_string()
}

/// Waits until a group has just these versions, each with its freshness.
async fn listed(http: &Http, group: &str, expected: &[&str]) {
    eventually(&format!("{group} has {expected:?}"), async || {
        let document = http.accept(AGGREGATED).get("/apis").await.success().json();
        let groups = document["items"].as_array().unwrap().iter();
        let versions = groups
            .filter(|item| item["metadata"]["name"] == group)
            .flat_map(|item| item["versions"].as_array().unwrap());
        let brief = |version: &Value| {
            format!("{} {}", version["version"], version["freshness"]).replace('"', "")
        };
        versions.map(brief).collect::<Vec<_>>() == expected
    })
    .await;
}

#[tokio::test]
async fn discovery_and_objects_follow_their_definition() {
    let etcd = Etcd::start().await;
    let sidecar = Sidecar::on(etcd.url()).start().await;
    let http = sidecar.http();
    let tag = http
        .accept(AGGREGATED)
        .get("/apis")
        .await
        .header("etag")
        .to_owned();
    let revalidating = http.accept(AGGREGATED).header("if-none-match", &tag);
    assert_eq!(revalidating.get("/apis").await.status, 304);

    let thing = json!({"apiVersion": "example.com/v1", "kind": "Thing", "metadata": {"name": "t"}});
    let revision = etcd
        .put("/registry/example.com/things/t", thing.to_string())
        .await;
    for size in [1, 2] {
        etcd.put(CRD, definition("None", size)).await;
        eventually("the default is the new one", async || {
            http.get(THING).await.json()["size"] == size
        })
        .await;
        assert_eq!(http.get(THING).await.revision(), revision);
    }
    listed(&http, "example.com", &["v2 Current", "v1 Current"]).await;
    assert_eq!(revalidating.get("/apis").await.status, 200);

    etcd.put(CRD, definition("Webhook", 2)).await;
    listed(&http, "example.com", &["v1 Current"]).await;
    let refusal = http.get(&THING.replace("v1", "v2")).await;
    assert!(
        refusal.status == 500 && refusal.text().contains("conversion webhook"),
        "{refusal:?}"
    );

    etcd.put(CRD, "k8s:enc:aescbc:v1:key:x").await;
    listed(&http, "example.com", &["v1 Stale"]).await;
    assert_eq!(http.get("/apis/example.com/v1").await.status, 500);

    etcd.delete(CRD).await;
    listed(&http, "example.com", &[]).await;
}

#[tokio::test]
async fn discovery_lists_only_what_can_be_read() {
    let etcd = Etcd::start().await;
    let sidecar = Sidecar::on(etcd.url())
        .flag("--exclude-resources=events")
        .flag("--kubernetes-version=1.33")
        .start()
        .await;
    let http = sidecar.http();
    assert_eq!(http.get("/version").await.json()["minor"], "33");
    listed(&http, "autoscaling", &["v2 Current", "v1 Current"]).await;
    for absent in ["events.k8s.io", "authorization.k8s.io", "resource.k8s.io"] {
        listed(&http, absent, &[]).await;
    }
    let core = http.get("/api/v1").await.json();
    let verbs = |name: &str| {
        core["resources"]
            .as_array()
            .unwrap()
            .iter()
            .find(|r| r["name"] == name)
            .map(|r| r["verbs"].clone())
    };
    assert_eq!(verbs("pods"), Some(json!(["get", "list", "watch"])));
    assert_eq!(verbs("pods/status"), Some(json!(["get"])));
    assert_eq!(
        ["events", "bindings", "pods/log"].map(verbs),
        [None, None, None]
    );
}

#[tokio::test]
async fn discovery_needs_the_mirror_but_not_etcd() {
    let etcd = Etcd::start().await;
    etcd.put(CRD, definition("None", 1)).await;
    etcd.process.freeze();
    let sidecar = Sidecar::on(etcd.url()).start_unready().await;
    assert_eq!(sidecar.http().get("/apis").await.status, 429);

    etcd.process.thaw();
    sidecar.ready().await;
    etcd.process.kill();
    listed(
        &sidecar.http(),
        "example.com",
        &["v2 Current", "v1 Current"],
    )
    .await;
}
