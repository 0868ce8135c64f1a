//! etcd holds an object that is sound, and that a JSON library would choke on.

mod columns;

use serde_json::{Value, json};
use support::{ApiServer, Etcd, Http, PROTOBUF, Sidecar, eventually, run, watchcache};

const TABLE: &str = "application/json;as=Table;v=v1;g=meta.k8s.io";
const METADATA: &str = "application/json;as=PartialObjectMetadataList;v=v1;g=meta.k8s.io";
const YAML: &str = "application/yaml";
const JSON: &str = "application/json";
const REVISIONS: &str = "/apis/apps/v1/namespaces/default/controllerrevisions";
const DEFINITIONS: &str = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions";
const WIDGETS: &str = "/apis/example.com/v1/widgets";

/// Sends text that no `Value` could hold.
async fn create(api: &ApiServer, path: &str, text: String) {
    let request = api.http().request("POST", path);
    let request = request.header("content-type", JSON).body(text);
    let reply = request.send().await.unwrap();
    assert_eq!(reply.status(), 201, "{:?}", reply.text().await);
}

async fn define_widgets(api: &ApiServer, spec: &str) {
    let schema = format!(r#"{{"type":"object","properties":{{"spec":{spec}}}}}"#);
    let definition = json!({"metadata": {"name": "widgets.example.com"}, "spec": {
        "group": "example.com", "scope": "Cluster", "names": {"plural": "widgets", "kind": "Widget"},
        "versions": [{"name": "v1", "served": true, "storage": true, "schema": {"openAPIV3Schema": "?"}}],
    }});
    let text = definition.to_string().replace("\"?\"", &schema);
    create(api, DEFINITIONS, text).await;
    eventually("widgets are served", async || {
        api.http().is_ok(WIDGETS).await
    })
    .await;
}

async fn assert_same(api: &ApiServer, ours: &Http, path: &str, media: &str) {
    // Both lists name one revision, although kube-apiserver keeps writing.
    let theirs = api.http().accept(media);
    let empty = format!("{path}?labelSelector=no=match");
    let revision = api.http().get(&empty).await.revision();
    let path = format!("{path}?resourceVersion={revision}&resourceVersionMatch=Exact");
    let (theirs, ours) = (theirs.get(&path).await, ours.accept(media).get(&path).await);
    assert_eq!(ours.success().text(), theirs.success().text(), "{media}");
}

fn nested(opening: &str, innermost: &str, closing: &str, levels: usize) -> String {
    [&opening.repeat(levels), innermost, &closing.repeat(levels)].concat()
}

#[tokio::test]
async fn any_embedded_json_is_served_in_every_form() {
    let etcd = Etcd::start().await;
    let api = ApiServer::on(etcd.url()).start().await;
    for (name, data) in [
        ("deep", nested(r#"{"a":"#, "1", "}", 128)),
        ("half", r#"{"a\ud800":"\udc00\ud83d\ude00"}"#.into()),
    ] {
        let text = format!(r#"{{"metadata":{{"name":"{name}"}},"revision":1,"data":{data}}}"#);
        create(&api, REVISIONS, text).await;
    }
    // kube-apiserver serves this one, but panics when asked to store it.
    let huge = r#"{"kind":"ControllerRevision","apiVersion":"apps/v1",
        "metadata":{"name":"huge","namespace":"default"},"data":{"a":-1e999}}"#;
    etcd.put("/registry/controllerrevisions/default/huge", huge)
        .await;
    let sidecar = Sidecar::on(etcd.url()).start().await;
    let http = sidecar.http();
    for media in [JSON, PROTOBUF, METADATA] {
        assert_same(&api, &http, REVISIONS, media).await;
    }
    let table = http.accept(TABLE).get(REVISIONS).await.success().json();
    let names = table["rows"].as_array().unwrap().iter();
    let names: Vec<_> = names.map(|row| &row["cells"][0]).collect();
    assert_eq!(names, ["deep", "half", "huge"]);

    let server = format!("--server={}", sidecar.url("grpc"));
    let command = watchcache(&["get", "controllerrevisions", "-A", "-oyaml", &server]);
    let printed = run(command, "").await.success();
    let served = http.accept(YAML).get(REVISIONS).await.success();
    for yaml in [&*served.text(), &printed] {
        assert!(yaml.contains("\"a\u{fffd}\": \"\u{fffd}😀\"\n"), "{yaml}");
        assert!(yaml.contains(" a: \"-1e999\"\n"), "{yaml}");
    }
    let kubeconfig = format!("--kubeconfig={}", api.kubeconfig());
    let command = watchcache(&["verify", &kubeconfig, &server]);
    let report = run(command, "").await.success();
    assert!(
        report.contains(": 0 differ.") && !report.contains("controllerrevisions"),
        "{report}"
    );
}

#[tokio::test]
async fn a_deep_value_is_refused_until_the_limit_is_raised() {
    let etcd = Etcd::start().await;
    let api = ApiServer::on(etcd.url()).start().await;
    let free = r#"{"type":"object","x-kubernetes-preserve-unknown-fields":true}"#;
    let level = r#"{"type":"object","properties":{"a":"#;
    define_widgets(&api, &nested(level, free, "}}", 100)).await;
    let spec = nested(r#"{"a":"#, "1", "}", 990);
    let head = r#""apiVersion":"example.com/v1","kind":"Widget","metadata":{"name":"deep"}"#;
    create(&api, WIDGETS, format!(r#"{{{head},"spec":{spec}}}"#)).await;

    let limited = |limit| Sidecar::on(etcd.url()).flag(format!("--max-nesting={limit}"));
    // The first stops at the CRD, and the second at the widget.
    for (limit, key) in [(128, "/widgets.example.com"), (900, "/widgets/deep")] {
        let reply = limited(limit).start().await.http().get(WIDGETS).await;
        let cause = format!("more than {limit} levels deep (--max-nesting)");
        assert!(
            reply.status == 500 && reply.text().contains(&cause) && reply.text().contains(key),
            "{reply:?}"
        );
    }
    let sidecar = limited(900).start().await;
    let stored = etcd
        .get("/registry/example.com/widgets/deep")
        .await
        .unwrap();
    let rewritten = etcd.put(stored.key(), stored.value()).await;
    let history = format!("/watchcache/history{WIDGETS}/deep");
    eventually("history has the change", async || {
        sidecar.http().get(&history).await.json()["revision"].as_i64() >= Some(rewritten)
    })
    .await;
    let change = &sidecar.http().get(&history).await.json()["changes"][0];
    let refused = change["error"].as_str().unwrap_or_default();
    assert!(refused.contains("more than 900 levels") && change["diff"] == "");

    let sidecar = limited(1000).start().await;
    let http = sidecar.http();
    for path in [WIDGETS, DEFINITIONS] {
        assert_same(&api, &http, path, JSON).await;
        assert_same(&api, &http, path, METADATA).await;
        for media in [TABLE, YAML] {
            http.accept(media).get(path).await.success();
        }
    }
    let refusal = run(watchcache(&["serve", "--max-nesting=1001"]), "").await;
    assert!(refusal.failure().contains("from 16 to 1000"));
}

#[tokio::test]
async fn a_custom_resources_metadata_is_what_gos_object_meta_makes_of_it() {
    let etcd = Etcd::start().await;
    let api = ApiServer::on(etcd.url()).start().await;
    let embedded = r#"{"type":"object","x-kubernetes-embedded-resource":true,"x-kubernetes-preserve-unknown-fields":true}"#;
    define_widgets(&api, embedded).await;
    let zero = "0001-01-01T00:00:00Z";
    let all = [
        json!({"generation": "two", "finalizers": "x", "annotations": {"a": "b"}}),
        json!({"deletionTimestamp": "soon", "annotations": {"a": 1}}),
        json!({"ownerReferences": [{"controller": 1}], "managedFields": [7]}),
        json!({"labels": {"a": null, "b": "c"}, "annotations": {"a": null}, "finalizers": [null, "f"]}),
        json!({"labels": {"a": "", "b": 1}, "uid": 7, "namespace": false}),
        json!({"labels": ["a"], "generateName": null, "Labels": {"a": ""}}),
        json!({"labels": {}, "finalizers": [], "generation": 0, "deletionGracePeriodSeconds": 0}),
        json!({"generation": 2.0, "deletionGracePeriodSeconds": 1.5}),
        json!({"generation": 1e19, "deletionGracePeriodSeconds": null}),
        json!({"creationTimestamp": "2020-01-05T12:00:00.5+02:00", "deletionTimestamp": "2020-01-05T1:00:00,9-24:00"}),
        json!({"creationTimestamp": "2020-01-05t12:00:00z", "deletionTimestamp": "2016-12-31T23:59:60Z"}),
        json!({"creationTimestamp": "1969-12-31T23:59:59.9Z", "deletionTimestamp": "9999-12-31T23:59:59Z"}),
        json!({"creationTimestamp": zero, "deletionTimestamp": zero}),
        json!({"creationTimestamp": "", "deletionTimestamp": null}),
        json!({"ownerReferences": [null, {"name": "o", "uid": null, "controller": null, "blockOwnerDeletion": false, "x": 1}]}),
        json!({"managedFields": [null, {"manager": "", "time": "2020-01-05T12:00:00+01:00", "fieldsV1": {"f:a": {}}, "x": 1}]}),
        json!({"managedFields": [{"manager": "m", "time": zero, "fieldsV1": null}]}),
    ];
    for (index, mut metadata) in all.into_iter().enumerate() {
        let inner = match index {
            0 => Value::Null,
            _ => metadata.clone(),
        };
        metadata["name"] = format!("w{index:02}").into();
        let spec = json!({"apiVersion": "v1", "kind": "Pod", "metadata": inner});
        let widget = json!({"apiVersion": "example.com/v1", "kind": "Widget", "metadata": metadata, "spec": spec});
        let key = format!("/registry/example.com/widgets/w{index:02}");
        etcd.put(key, widget.to_string()).await;
    }
    let sidecar = Sidecar::on(etcd.url()).start().await;
    for media in [JSON, METADATA] {
        assert_same(&api, &sidecar.http(), WIDGETS, media).await;
    }
    for http in [api.http(), sidecar.http()] {
        let selected = http.get(&format!("{WIDGETS}?labelSelector=a=")).await;
        assert_eq!(selected.names(), ["w03"]);
    }
}
