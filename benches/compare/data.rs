//! The same comparison on data that is nothing like pods.

use std::iter::zip;

use serde_json::{Value, json};
use support::{Object, eventually};

use crate::bench::{Bench, Server};
use crate::client::{cpu, get};
use crate::clients::gzip;
use crate::report::{self, Comparison, Figures};

const WORKLOADS: &str = "/apis/bench.example/v1/namespaces/default/workloads";
const LARGE: &str = "/api/v1/namespaces/large/configmaps";
const LARGE_COUNT: usize = 100;

pub async fn run(bench: &Bench) {
    eprintln!("Measuring: other data");
    let (_running, sidecar) = bench.sidecar(&[]).await;
    let theirs = measure(bench, &bench.apiserver).await;
    let ours = measure(bench, &sidecar).await;
    for path in [WORKLOADS, LARGE] {
        let lengths = [
            get(&bench.apiserver.http, path).await,
            get(&sidecar.http, path).await,
        ];
        let [theirs, ours] = lengths;
        assert!(theirs.abs_diff(ours) < 4, "the lists differ: {lengths:?}");
    }
    let rows = Vec::from_iter(
        zip(theirs, ours).map(|((name, theirs), (_, ours))| Comparison::new(name, theirs, ours)),
    );
    report::table(["JSON list", "kube-apiserver", "watchcache"], &rows);
}

pub async fn figures(bench: &Bench) -> Figures {
    let (_running, sidecar) = bench.sidecar(&[]).await;
    measure(bench, &sidecar).await
}

async fn measure(bench: &Bench, server: &Server) -> Figures {
    let compressing = gzip(server, "application/json");
    let mut figures = Vec::new();
    for (what, path) in [
        (format!("{} custom resources", workloads(bench)), WORKLOADS),
        (format!("{LARGE_COUNT} ConfigMaps of 1 MB"), LARGE),
    ] {
        for (how, http) in [("", &server.http), (", gzip", &compressing)] {
            for (when, times) in [("first time", 1), ("repeated", 5)] {
                let spent = cpu(server, times, async || get(http, path).await).await;
                figures.push((format!("{what}{how}, {when}"), spent.into()));
            }
        }
    }
    figures
}

fn workloads(bench: &Bench) -> u32 {
    bench.pods / 4
}

pub async fn store(bench: &Bench) {
    store_workloads(bench, workloads(bench)).await;
    // Text with the quotes and line ends of a real configuration file, which JSON must escape.
    let text =
        "  - name: \"some-setting\"\n    value: https://shop.example/a/path?x=1\n".repeat(15_000);
    for index in 0..LARGE_COUNT {
        bench
            .etcd
            .store(&Object::config_map("large", &index.to_string()).payload(&text))
            .await;
    }
    bench.settle().await;
}

pub async fn remove(bench: &Bench) {
    for prefix in ["/registry/bench.example/", "/registry/configmaps/large/"] {
        let all = etcd_client::DeleteOptions::new().with_prefix();
        bench
            .etcd
            .kv()
            .delete(prefix, Some(all))
            .await
            .expect("remove them again");
    }
    bench.settle().await;
}

/// Custom resources with a pod's spec, under a structural schema with a default to apply.
async fn store_workloads(bench: &Bench, count: u32) {
    let spec = crate::shapes::shape(8).pod["spec"].take();
    let mut schema = schema_of(&json!({"spec": spec}));
    schema["properties"]["spec"]["properties"]["replicas"] =
        json!({"type": "integer", "default": 1});
    let definition = json!({
        "metadata": {"name": "workloads.bench.example"},
        "spec": {
            "group": "bench.example", "scope": "Namespaced", "names": {"plural": "workloads", "kind": "Workload"},
            "versions": [{"name": "v1", "served": true, "storage": true, "schema": {"openAPIV3Schema": schema}}],
        },
    });
    bench
        .api
        .create(
            "/apis/apiextensions.k8s.io/v1/customresourcedefinitions",
            definition,
        )
        .await;
    eventually("the CRD is served", async || {
        bench.apiserver.http.is_ok(WORKLOADS).await
    })
    .await;
    let object = json!({"apiVersion": "bench.example/v1", "kind": "Workload", "metadata": {"name": "template"}, "spec": spec});
    bench.api.create(WORKLOADS, object).await;
    let key = "/registry/bench.example/workloads/default/template";
    let stored = bench.etcd.get(key).await.expect("the stored object");
    let stored = stored.value_str().expect("JSON");
    let copy = |index| format!("workload-{index}");
    let copies = (1..count).map(copy).map(|name| {
        (
            key.replace("template", &name),
            stored.replace("template", &name).into_bytes(),
        )
    });
    bench.etcd.put_all(copies).await;
}

fn schema_of(example: &Value) -> Value {
    match example {
        Value::Object(members) => {
            let properties: serde_json::Map<_, _> = members
                .iter()
                .map(|(name, value)| (name.clone(), schema_of(value)))
                .collect();
            json!({"type": "object", "properties": properties})
        }
        Value::Array(items) => json!({"type": "array", "items": schema_of(&items[0])}),
        Value::Number(_) => json!({"type": "integer"}),
        Value::Bool(_) => json!({"type": "boolean"}),
        Value::String(_) | Value::Null => json!({"type": "string"}),
    }
}
