//! Stored values that only kube-apiserver can serve whole.

use serde_json::json;
use support::{ADMIN, Object};

use super::{DEFAULT_CONFIGMAPS, World, outcome, route};
use crate::common::{brief, take, watch_from};

const ENCRYPTION: &str = "
apiVersion: apiserver.config.k8s.io/v1
kind: EncryptionConfiguration
resources:
  - resources: [secrets]
    providers:
      - aesgcm: {keys: [{name: test, secret: AAAAAAAAAAAAAAAAAAAAAA==}]}
";

#[tokio::test]
async fn secrets_that_are_encrypted_at_rest_read_back_right() {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, ENCRYPTION).unwrap();
    let flag = format!("--encryption-provider-config={}", file.path().display());
    let world = World::start(|server| server.flag(flag), &[]).await;
    let (admin, secrets) = (
        world.sidecar.http().token(ADMIN),
        "/api/v1/namespaces/default/secrets",
    );
    let before = admin.get(secrets).await.revision();
    let secret =
        json!({"metadata": {"name": "s", "labels": {"a": "b"}}, "data": {"key": "aHVudGVyMg=="}});
    let created = admin
        .send("POST", secrets, Some(&secret))
        .await
        .success()
        .json();
    let stored = world.etcd.get("/registry/secrets/default/s").await.unwrap();
    assert!(stored.value().starts_with(b"k8s:enc:aesgcm:"));

    let reply = admin.get(&format!("{secrets}/s")).await;
    assert_eq!(outcome(&reply), (200, "apiserver-unservable"));
    assert_eq!(reply.json(), created);
    for query in [
        "",
        "?labelSelector=a%3Db",
        "?limit=1",
        "?fieldSelector=metadata.name%3Ds",
    ] {
        let list = admin.get(&format!("{secrets}{query}")).await.json();
        assert_eq!(list["items"][0]["data"], secret["data"], "{query}");
    }
    for revision in [0, before] {
        let mut watch = admin.watch(&watch_from(secrets, revision)).await;
        assert_eq!(watch.event().await["object"], created);
    }
    let refusal = world
        .grpc(ADMIN, "List", json!({"resource": "secrets"}))
        .await
        .failure();
    assert!(refusal.contains("encrypted at rest"), "{refusal}");
}

/// The stored value, with a field in its metadata that no release has.
fn from_the_future(object: &Object) -> Vec<u8> {
    let mut value = object.clone().label("later", "field").value();
    let labels = memchr::memmem::find(&value, b"\x5a\x0e\x0a\x05later").unwrap();
    // The label, field 11, becomes field 127, whose tag takes a byte more.
    value[labels..labels + 3].copy_from_slice(b"\xfa\x07\x0d");
    value
}

#[tokio::test]
async fn an_open_watch_ends_at_newer_fields_and_its_retry_is_forwarded() {
    let world = World::start(|server| server, &[]).await;
    let admin = world.sidecar.http().token(ADMIN);
    let before = admin.get(DEFAULT_CONFIGMAPS).await.revision();
    let path = watch_from(DEFAULT_CONFIGMAPS, before);
    let selective = format!("{path}&labelSelector=app%3Dweb");
    let mut watches = [admin.watch(&path).await, admin.watch(&selective).await];

    let object = Object::config_map("default", "new");
    let added = world.etcd.put(object.key(), from_the_future(&object)).await;
    for watch in &mut watches {
        assert_eq!(route(&watch.headers), "hit");
        let event = watch.event().await;
        assert_eq!(brief(&event), "ERROR 500");
        assert!(event.to_string().contains("fields newer"), "{event}");
        assert_eq!(watch.next().await, None);
    }
    for path in [DEFAULT_CONFIGMAPS, &object.path()] {
        assert_eq!(
            outcome(&admin.get(path).await),
            (200, "apiserver-unservable")
        );
    }

    // The mirror is whole again, but its history is not.
    let deleted = world.etcd.delete(object.key()).await;
    assert_eq!(outcome(&admin.get(DEFAULT_CONFIGMAPS).await), (200, "hit"));
    let mut retry = admin.watch(&path).await;
    assert_eq!(route(&retry.headers), "apiserver-unservable");
    let expected = [
        format!("ADDED new {added}"),
        format!("DELETED new {deleted}"),
    ];
    assert_eq!(take(&mut retry, 2).await, expected);
}
