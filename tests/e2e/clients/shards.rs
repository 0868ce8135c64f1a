//! Reading less: shards of a resource, and objects without their managedFields.

use serde_json::{Value, json};
use support::{Etcd, Object, PROTOBUF, Sidecar};
use watchcache::proto::v1::ListRequest;
use watchcache::proto::v1::watch_cache_client::WatchCacheClient;

use crate::common::{CONFIGMAPS, take};

const BOUNDS: [u128; 4] = [0, 0x5555_5555_5555_5555, 0xaaaa_aaaa_aaaa_aaaa, 1 << 64];

fn shard(field: &str, start: u128, end: u128) -> String {
    format!("shardRange(object.metadata.{field}, '{start:#018x}', '{end:#018x}')")
}

/// Stores a ConfigMap as JSON, which lets it have any metadata.
async fn store(etcd: &Etcd, namespace: &str, mut metadata: Value) -> i64 {
    (metadata["namespace"], metadata["name"]) = (namespace.into(), "c".into());
    let object =
        json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "data": {"k": "v"}});
    etcd.put(Object::config_map(namespace, "c").key(), object.to_string())
        .await
}

#[tokio::test]
async fn shards_are_disjoint_and_cover_everything() {
    let etcd = Etcd::start().await;
    let sidecar = Sidecar::on(etcd.url()).start().await;
    let (http, start) = (sidecar.http(), etcd.revision().await);
    for n in 0..30 {
        store(
            &etcd,
            &format!("n{n}-{}", n * 7919),
            json!({"uid": format!("{n}-{}", n * 104_729)}),
        )
        .await;
    }
    let mut grpc = WatchCacheClient::connect(sidecar.url("grpc"))
        .await
        .unwrap();
    let mut everything = http.get(CONFIGMAPS).await.names();
    everything.sort();

    for field in ["uid", "namespace"] {
        let mut seen = Vec::new();
        for bounds in BOUNDS.windows(2) {
            let selector = shard(field, bounds[0], bounds[1]);
            let path = format!("{CONFIGMAPS}?shardSelector={selector}");
            let list = http.get(&path).await.success();
            let (names, objects) = (list.names(), list.json());
            assert!(!names.is_empty(), "{selector}");
            assert_eq!(
                objects["metadata"]["shardInfo"],
                json!({"selector": selector})
            );
            assert!(
                http.accept(PROTOBUF)
                    .get(&path)
                    .await
                    .text()
                    .contains(&selector)
            );

            let mut revisions: Vec<_> = objects["items"]
                .as_array()
                .unwrap()
                .iter()
                .map(crate::common::revision_of)
                .collect();
            revisions.sort();
            let added: Vec<_> = revisions
                .iter()
                .map(|revision| format!("ADDED c {revision}"))
                .collect();
            let mut watch = http
                .watch(&format!("{path}&watch=1&resourceVersion={start}"))
                .await;
            assert_eq!(take(&mut watch, names.len()).await, added);

            let request = ListRequest {
                resource: "configmaps".into(),
                shard_selector: selector,
                ..ListRequest::default()
            };
            let reply = grpc
                .list(request)
                .await
                .unwrap()
                .into_inner()
                .message()
                .await
                .unwrap()
                .unwrap();
            assert_eq!(
                Vec::from_iter(
                    reply
                        .items
                        .iter()
                        .map(|item| format!("{}/c", item.namespace))
                ),
                names
            );
            seen.extend(names);
        }
        seen.sort();
        assert_eq!(seen, everything);
    }
    for query in ["", "&watch=1"] {
        let refusal = http
            .get(&format!(
                "{CONFIGMAPS}?shardSelector={}{query}",
                shard("name", 0, 1)
            ))
            .await;
        assert!(
            refusal.status == 400 && refusal.text().contains("unsupported field path"),
            "{refusal:?}"
        );
    }
}

#[tokio::test]
async fn managed_fields_are_dropped_only_for_those_who_ask() {
    let etcd = Etcd::start().await;
    store(
        &etcd,
        "a",
        json!({"managedFields": [{"manager": "someone"}], "finalizers": ["f"]}),
    )
    .await;
    let sidecar = Sidecar::on(etcd.url()).start().await;
    let (http, object) = (sidecar.http(), Object::config_map("a", "c").path());
    let table = "application/json;as=Table;v=v1;g=meta.k8s.io";
    for media in ["application/json", "application/yaml", PROTOBUF, table] {
        for path in [CONFIGMAPS, &object] {
            for (suffix, kept) in [
                ("", true),
                (";drop=metadata.managedFields", false),
                ("", true),
            ] {
                let reply = http
                    .accept(&format!("{media}{suffix}"))
                    .get(path)
                    .await
                    .success();
                assert_eq!(
                    reply.text().contains("someone"),
                    kept,
                    "{media}{suffix} {path}"
                );
            }
        }
    }
    let mut expected = http.get(&object).await.json();
    expected["metadata"]
        .as_object_mut()
        .unwrap()
        .remove("managedFields");
    let dropping = http.accept("application/json;drop=metadata.managedFields");
    let mut watch = dropping.watch(&format!("{CONFIGMAPS}?watch=1")).await;
    assert_eq!(watch.event().await["object"], expected);
    let unknown = http.accept("application/json;drop=metadata.labels");
    assert_eq!(
        unknown.get(&object).await.json(),
        http.get(&object).await.json()
    );
    let both = http.accept("application/json;drop=metadata.managedFields+spec.unknown");
    let metadata = &both.get(&object).await.json()["metadata"];
    assert_eq!(metadata, &expected["metadata"]);
}
