//! The harness itself: a fault that did not strike would let other tests pass for nothing.

use std::time::Duration;

use etcd_client::{Client, GetOptions, WatchOptions, WatchStream};
use serde_json::json;
use support::{ApiServer, Etcd, Http, Object, PROTOBUF, Pki, Relay, eventually, within};
use tokio::time::{Instant, timeout};

/// How long to look for something that must not happen.
const GLANCE: Duration = Duration::from_millis(300);

async fn relayed() -> (Etcd, Relay, Client) {
    let etcd = Etcd::start().await;
    let relay = Relay::to(etcd.address());
    let client = connect(&relay).await;
    (etcd, relay, client)
}

async fn connect(relay: &Relay) -> Client {
    Client::connect([relay.url()], None).await.unwrap()
}

async fn watch(client: &mut Client) -> WatchStream {
    client
        .watch("k", Some(WatchOptions::new().with_start_revision(1)))
        .await
        .unwrap()
}

async fn next_value(stream: &mut WatchStream) -> Vec<u8> {
    loop {
        let reply = within("an event", stream.message()).await.unwrap().unwrap();
        if let Some(event) = reply.events().first() {
            return event.kv().unwrap().value().to_vec();
        }
    }
}

#[tokio::test]
async fn a_stalled_or_delayed_watch_lets_other_calls_pass_on_its_connection() {
    let (etcd, relay, mut client) = relayed().await;
    let mut stream = watch(&mut client).await;
    relay.stall_watch();
    etcd.put("k", "1").await;
    assert!(timeout(GLANCE, next_value(&mut stream)).await.is_err());
    assert_eq!(
        within("a get", client.get("k", None))
            .await
            .unwrap()
            .count(),
        1
    );
    relay.heal();
    assert_eq!(next_value(&mut stream).await, b"1");

    relay.delay_watch(GLANCE);
    let start = Instant::now();
    etcd.put("k", "2").await;
    assert_eq!(next_value(&mut stream).await, b"2");
    assert!(start.elapsed() >= GLANCE);
}

#[tokio::test]
async fn the_relay_replaces_once_even_across_frames() {
    let (etcd, relay, mut client) = relayed().await;
    // Longer than two frames.
    let (from, to) = (
        format!("<{}>", "a".repeat(40_000)),
        format!("[{}]", "b".repeat(40_000)),
    );
    etcd.put("k", from.as_str()).await;
    relay.replace(from.as_str(), to.as_str());
    for expected in [to, from] {
        assert!(client.get("k", None).await.unwrap().kvs()[0].value() == expected.as_bytes());
        assert!(!relay.is_armed());
    }
}

#[tokio::test]
async fn the_relay_cuts_refuses_silences_delays_and_retargets() {
    let (etcd, relay, mut client) = relayed().await;
    etcd.put("k", vec![0; 100_000]).await;
    relay.cut_after(50_000);
    client
        .get("k", Some(GetOptions::new().with_keys_only()))
        .await
        .unwrap();
    assert!(relay.is_armed());
    client.get("k", None).await.unwrap_err();
    assert!(!relay.is_armed());

    let http = Http::new(&relay.url());
    relay.refuse().await;
    assert!(http.try_get("/version").await.unwrap_err().is_connect());
    relay.accept();
    relay.silence();
    assert!(timeout(GLANCE, http.try_get("/version")).await.is_err());
    relay.heal();

    relay.delay(GLANCE);
    let start = Instant::now();
    assert!(http.is_ok("/version").await);
    assert!(start.elapsed() >= GLANCE);
    relay.heal();

    let other = Etcd::start().await;
    relay.retarget(other.address());
    assert_eq!(
        connect(&relay).await.get("k", None).await.unwrap().count(),
        0
    );
}

#[tokio::test]
async fn etcd_keeps_its_data_over_a_restart_and_goes_back_on_a_restore() {
    for (builder, version) in [(Etcd::builder(), "3.5"), (Etcd::builder().v3_4(), "3.4")] {
        let mut etcd = builder.start().await;
        assert!(
            etcd.client()
                .status()
                .await
                .unwrap()
                .version()
                .starts_with(version)
        );
        let saved = etcd
            .put_all((0..200).map(|i| (format!("k{i}"), vec![1])))
            .await;
        let snapshot = etcd.snapshot().await;
        let deleted = etcd.delete("k199").await;
        etcd.compact(deleted).await;
        etcd.restart().await;
        assert_eq!(etcd.revision().await, deleted);
        etcd.restore(&snapshot).await;
        assert_eq!(etcd.revision().await, saved);
        assert!(etcd.get("k199").await.is_some());
    }
}

#[tokio::test]
async fn a_secure_etcd_demands_a_client_certificate() {
    let pki = Pki::new();
    let etcd = Etcd::builder().tls(&pki).start().await;
    let http = Http::new(&etcd.url()).trust(&pki.ca());
    assert!(
        http.identity(&pki.client("someone", None))
            .is_ok("/version")
            .await
    );
    assert!(!http.is_ok("/version").await);
}

#[tokio::test]
async fn an_isolated_leader_is_replaced_and_catches_up_when_healed() {
    let cluster = Etcd::builder().start_cluster().await;
    let old = cluster.leader(0).await;
    let other = (old + 1) % 3;
    let has_leader = async || {
        cluster.members[old]
            .metrics()
            .await
            .sum("etcd_server_has_leader", &[])
    };
    cluster.isolate(old).await;
    eventually("it has no leader", async || has_leader().await == Some(0.0)).await;
    eventually("another leads", async || cluster.leader(other).await != old).await;
    cluster.members[other].put("k", "1").await;

    let held = async || {
        let local = GetOptions::new().with_serializable();
        cluster.members[old]
            .kv()
            .get("k", Some(local))
            .await
            .unwrap()
            .count()
    };
    tokio::time::sleep(GLANCE).await;
    assert_eq!(held().await, 0);
    cluster.heal();
    eventually("it catches up", async || held().await == 1).await;
}

#[tokio::test]
async fn kube_apiserver_takes_the_sample_cluster_and_reads_our_objects() {
    let etcd = Etcd::start().await;
    let api = ApiServer::on(etcd.url()).user("reader", &[]).start().await;
    api.apply_cluster().await;
    assert!(
        !api.kubectl()
            .run(&["get", "widgets", "-A", "-oname"])
            .await
            .success()
            .is_empty()
    );
    let http = api.http();
    assert_eq!(http.token("reader").get("/api/v1/pods").await.status, 403);

    let pod = Object::pod("default", "web")
        .label("app", "made")
        .node("n7")
        .size(3);
    let map = Object::config_map("default", "settings").payload("text");
    etcd.store(&pod).await;
    let revision = etcd.store(&map).await;
    let selected = "/api/v1/pods?labelSelector=app=made&fieldSelector=spec.nodeName=n7";
    assert_eq!(http.http2().get(selected).await.names(), ["default/web"]);
    assert_eq!(
        http.get(&pod.path()).await.json()["metadata"]["annotations"]["payload"],
        "xxx"
    );
    assert_eq!(
        http.get(&map.path()).await.json()["data"]["payload"],
        "text"
    );

    let path =
        format!("/api/v1/namespaces/default/configmaps?watch=true&resourceVersion={revision}");
    let (mut lines, mut frames) = (
        http.watch(&path).await,
        http.accept(PROTOBUF).watch(&path).await,
    );
    api.patch(&map.path(), json!({"data": {"payload": "new"}}))
        .await;
    api.delete(&map.path()).await;
    for kind in ["MODIFIED", "DELETED"] {
        assert_eq!(lines.event().await["type"], kind);
        assert!(frames.frame().await.unwrap().unwrap()[2..].starts_with(kind.as_bytes()));
    }
}
