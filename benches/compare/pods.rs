//! The benchmark's pods, and the check that both servers answer with all of them, alike.
//!
//! kube-apiserver stores one realistic pod. Its bytes are then copied straight into etcd under
//! other names, which takes seconds rather than minutes. Pod `i` is `load-<i % 100>/web-<i>`, on
//! `node-<i / 50>`, labelled `app=app-<i % 200>`.

use bytes::Bytes;
use memchr::memmem;
use prost::Message;
use serde::Deserialize;
use serde_json::value::RawValue;
use serde_json::{Value, json};
use support::{ApiServer, Etcd, PROTOBUF};

use crate::bench::{Bench, Server};

/// The path that lists them.
pub const ALL: &str = "/api/v1/pods";

const NAMESPACE: &str = "load-zzz";
const NAME: &str = "web-zzzzzzz";
const APP: &str = "app-zzz";
const NODE: &str = "node-zzzzz";
const STARTED: &str = "2026-01-05T10:00:00Z";

/// The namespace and the name of a pod.
pub fn name(index: u32) -> (String, String) {
    (
        format!("load-{:03}", index % 100),
        format!("web-{index:07}"),
    )
}

/// A running pod with two containers and managedFields, as kube-apiserver stored it.
pub struct Template {
    stored: Vec<u8>,
    uid: String,
}

impl Template {
    /// Has kube-apiserver store the pod, and takes it out of etcd again.
    pub async fn store(api: &ApiServer, etcd: &Etcd) -> Self {
        api.create(
            "/api/v1/namespaces",
            json!({"metadata": {"name": NAMESPACE}}),
        )
        .await;
        let pods = format!("/api/v1/namespaces/{NAMESPACE}/pods");
        let pod = api
            .create(
                &format!("{pods}?fieldManager=kube-controller-manager"),
                pod(),
            )
            .await;
        api.patch(
            &format!("{pods}/{NAME}/status?fieldManager=kubelet"),
            status(),
        )
        .await;

        let key = format!("/registry/pods/{NAMESPACE}/{NAME}");
        let stored = etcd
            .get(key.as_str())
            .await
            .expect("the stored pod")
            .value()
            .to_vec();
        etcd.delete(key).await;
        Self {
            stored,
            uid: pod["metadata"]["uid"].as_str().expect("a uid").to_owned(),
        }
    }

    /// The key and the value of a pod. Every replacement keeps its length, and so the protobuf valid.
    pub fn copy(&self, index: u32) -> (String, Vec<u8>) {
        let (namespace, name) = name(index);
        let key = format!("/registry/pods/{namespace}/{name}");
        let mut value = self.stored.clone();
        for (old, new) in [
            (NAMESPACE, namespace),
            (NAME, name),
            (APP, format!("app-{:03}", index % 200)),
            (NODE, format!("node-{:05}", index / 50)),
            (&self.uid, format!("{:.24}{index:012}", self.uid)),
        ] {
            for start in memmem::find_iter(&self.stored, old) {
                value[start..start + old.len()].copy_from_slice(new.as_bytes());
            }
        }
        (key, value)
    }
}

pub fn pod() -> Value {
    json!({
        "metadata": {
            "name": NAME,
            "labels": {"app": APP, "tier": "frontend", "pod-template-hash": "7d9c6b5f48"},
            "annotations": {"prometheus.io/scrape": "true", "shop.example/change": "change-0000000"},
        },
        "spec": {
            "nodeName": NODE,
            "containers": [container("web", 8080), container("metrics", 9090)],
            "volumes": [{"name": "config", "configMap": {"name": "shop-config"}}],
        },
    })
}

fn container(name: &str, port: u16) -> Value {
    let probe = json!({"httpGet": {"path": "/healthz", "port": port}, "initialDelaySeconds": 5});
    let setting =
        |i| json!({"name": format!("SHOP_SETTING_{i}"), "value": format!("value-{i}-of-{name}")});
    json!({
        "name": name,
        "image": format!("registry.example/shop/{name}:v2.41.7"),
        "args": [format!("--listen=:{port}"), "--log-format=json", "--config=/etc/shop/config.yaml"],
        "env": (0..8).map(setting).collect::<Value>(),
        "ports": [{"name": name, "containerPort": port}],
        "resources": {"requests": {"cpu": "250m", "memory": "256Mi"}, "limits": {"memory": "1Gi"}},
        "volumeMounts": [{"name": "config", "mountPath": "/etc/shop", "readOnly": true}],
        "livenessProbe": probe,
        "readinessProbe": probe,
    })
}

fn status() -> Value {
    let conditions = [
        "PodReadyToStartContainers",
        "Initialized",
        "Ready",
        "ContainersReady",
        "PodScheduled",
    ]
    .map(|kind| json!({"type": kind, "status": "True", "lastTransitionTime": STARTED}));
    let containers = ["web", "metrics"].map(|name| {
        json!({
            "name": name, "ready": true, "started": true, "restartCount": 0,
            "image": format!("registry.example/shop/{name}:v2.41.7"),
            "imageID": format!("registry.example/shop/{name}@sha256:{}", "5e".repeat(32)),
            "containerID": format!("containerd://{}", "9c".repeat(32)),
            "state": {"running": {"startedAt": STARTED}},
        })
    });
    json!({"status": {
        "phase": "Running", "hostIP": "10.0.3.17", "podIP": "10.244.3.41", "startTime": STARTED,
        "conditions": conditions, "containerStatuses": containers,
    }})
}

/// Fails unless both servers list every pod, and the same ones: as JSON values, and as protobuf bytes.
pub async fn compare(bench: &Bench, sidecar: &Server) {
    let lists = async |media| {
        let theirs = bench.apiserver.http.accept(media).get(ALL).await.success();
        let ours = sidecar.http.accept(media).get(ALL).await.success();
        [theirs.body, ours.body]
    };
    let bodies = lists("application/json").await;
    assert_same(
        bench,
        "JSON",
        bodies.each_ref().map(|body| json_items(body)),
    );
    assert_same(bench, "protobuf", lists(PROTOBUF).await.map(protobuf_items));
}

fn assert_same<T: PartialEq + std::fmt::Debug>(
    bench: &Bench,
    format: &str,
    [theirs, ours]: [impl ExactSizeIterator<Item = T>; 2],
) {
    assert_eq!(
        [theirs.len(), ours.len()],
        [bench.pods as usize; 2],
        "pods listed as {format}"
    );
    for (index, (theirs, ours)) in theirs.zip(ours).enumerate() {
        assert_eq!(
            theirs, ours,
            "kube-apiserver's and watchcache's {format} item {index}"
        );
    }
}

/// Parses one item at a time: a tree of the whole list would take gigabytes.
fn json_items(body: &[u8]) -> impl ExactSizeIterator<Item = Value> {
    #[derive(Deserialize)]
    struct List<'a> {
        #[serde(borrow)]
        items: Vec<&'a RawValue>,
    }
    let list: List = serde_json::from_slice(body).expect("a JSON list");
    list.items
        .into_iter()
        .map(|item| serde_json::from_str(item.get()).expect("a JSON item"))
}

fn protobuf_items(body: Bytes) -> impl ExactSizeIterator<Item = Bytes> {
    #[derive(Message)]
    struct Envelope {
        #[prost(message, required, tag = "2")]
        list: List,
    }
    #[derive(Message)]
    struct List {
        #[prost(bytes = "bytes", repeated, tag = "2")]
        items: Vec<Bytes>,
    }
    assert!(body.starts_with(b"k8s\0"), "the list is not protobuf");
    Envelope::decode(body.slice(4..))
        .expect("a protobuf list")
        .list
        .items
        .into_iter()
}
