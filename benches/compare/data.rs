//! The same comparison on data that is nothing like pods.

use serde_json::{Value, json};
use support::{Object, eventually};

use crate::bench::Bench;
use crate::client::{cpu, get};
use crate::clients::gzip;
use crate::report::{self, Comparison};

const WORKLOADS: &str = "/apis/bench.example/v1/namespaces/default/workloads";
const LARGE: &str = "/api/v1/namespaces/large/configmaps";
const LARGE_COUNT: usize = 100;

pub async fn run(bench: &Bench) {
    eprintln!("Measuring: other data");
    let workloads = bench.pods / 4;
    store_workloads(bench, workloads).await;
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

    let (_running, sidecar) = bench.sidecar(&[]).await;
    let mut rows = Vec::new();
    for (what, path) in [
        (format!("{workloads} custom resources"), WORKLOADS),
        (format!("{LARGE_COUNT} ConfigMaps of 1 MB"), LARGE),
    ] {
        for (when, times) in [("first time", 1), ("repeated", 5)] {
            let mut lengths = Vec::new();
            let reference = cpu(&bench.apiserver, times, async || {
                lengths.push(get(&bench.apiserver.http, path).await)
            })
            .await;
            let ours = cpu(&sidecar, times, async || {
                lengths.push(get(&sidecar.http, path).await)
            })
            .await;
            assert!(
                lengths.iter().all(|length| length.abs_diff(lengths[0]) < 4),
                "the lists differ: {lengths:?}"
            );
            rows.push(Comparison::new(format!("{what}, {when}"), reference, ours));
        }
        for (when, times) in [("first time", 1), ("repeated", 5)] {
            let mut spent = Vec::new();
            for server in [&bench.apiserver, &sidecar] {
                let http = gzip(server, "application/json");
                spent.push(cpu(server, times, async || get(&http, path).await).await);
            }
            rows.push(Comparison::new(
                format!("{what}, gzip, {when}"),
                spent[0],
                spent[1],
            ));
        }
    }
    report::table(["JSON list", "kube-apiserver", "watchcache"], &rows);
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
