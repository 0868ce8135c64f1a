//! The same comparison on data that is nothing like pods.

use std::collections::BTreeMap;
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
const RUNS: [(&str, u32); 2] = [("first time", 1), ("repeated", 5)];

/// For each path, the length of every uncompressed list that was measured.
type Lengths = BTreeMap<&'static str, Vec<usize>>;

pub async fn run(bench: &Bench) {
    eprintln!("Measuring: other data");
    let (_running, sidecar) = bench.sidecar(&[]).await;
    let mut lengths = Lengths::new();
    let theirs = measure(bench, &bench.apiserver, &mut lengths).await;
    let ours = measure(bench, &sidecar, &mut lengths).await;
    for lengths in lengths.values() {
        assert!(
            lengths.iter().all(|length| length.abs_diff(lengths[0]) < 4),
            "the lists differ: {lengths:?}"
        );
    }
    let rows = Vec::from_iter(
        zip(theirs, ours).map(|((name, theirs), (_, ours))| Comparison::new(name, theirs, ours)),
    );
    report::table(["JSON list", "kube-apiserver", "watchcache"], &rows);
}

pub async fn figures(bench: &Bench) -> Figures {
    let (_running, sidecar) = bench.sidecar(&[]).await;
    measure(bench, &sidecar, &mut Lengths::new()).await
}

async fn measure(bench: &Bench, server: &Server, lengths: &mut Lengths) -> Figures {
    let compressing = gzip(server, "application/json");
    let mut figures = Vec::new();
    for (what, path) in [
        (format!("{} custom resources", workloads(bench)), WORKLOADS),
        (format!("{LARGE_COUNT} ConfigMaps of 1 MB"), LARGE),
    ] {
        let lengths = lengths.entry(path).or_default();
        for (when, times) in RUNS {
            let list = async || lengths.push(get(&server.http, path).await);
            let spent = cpu(server, times, list).await;
            figures.push((format!("{what}, {when}"), spent.into()));
        }
        for (when, times) in RUNS {
            let spent = cpu(server, times, async || get(&compressing, path).await).await;
            figures.push((format!("{what}, gzip, {when}"), spent.into()));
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
