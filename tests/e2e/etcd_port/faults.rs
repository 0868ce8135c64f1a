//! The port while the mirror, etcd or the sidecar itself is in trouble.

use std::time::Duration;

use etcd_client::{Client, ConnectOptions, GetOptions};
use futures_util::FutureExt;
use support::{Etcd, Relay, eventually, within};
use tonic::Code;

use super::{all, connect, events, from, next, on, reads, start, status, watch, watchers_on};

#[tokio::test]
async fn etcd_answers_while_the_mirror_holds_nothing() {
    let etcd = Etcd::start().await;
    etcd.put("/app/large", vec![0; 4096]).await;
    let sidecar = on(etcd.url()).flag("--max-mirror-size=1KiB");
    let sidecar = sidecar.start_unready().await;
    let mut client = connect(&sidecar).await;
    assert_eq!(client.get("/app/", all()).await.unwrap().count(), 1);
    let mut stream = watch(&client, "/app/", from(0)).await;
    let written = etcd.put("/app/a", "").await;
    assert_eq!(events(&mut stream, 1).await, [written]);
    assert_eq!(reads(&sidecar, "source", "mirror").await, 0.0);
}

#[tokio::test]
async fn an_etcd_without_true_progress_answers_ranges_itself() {
    let etcd = Etcd::builder().v3_4().start().await;
    let first = etcd.put("/app/a", "").await;
    let sidecar = on(etcd.url()).start().await;
    let mut client = connect(&sidecar).await;
    let mut stream = watch(&client, "/app/", from(first)).await;
    let second = etcd.put("/app/b", "").await;
    assert_eq!(events(&mut stream, 2).await, [first, second]);
    assert_eq!(client.get("/app/", all()).await.unwrap().count(), 2);
    let unsupported = "consistent-reads-unsupported";
    assert_eq!(reads(&sidecar, "reason", unsupported).await, 1.0);
}

#[tokio::test]
async fn a_lost_etcd_is_unavailable_and_a_write_is_not_repeated() {
    let etcd = Etcd::start().await;
    let relay = Relay::to(etcd.address());
    let sidecar = on(relay.url()).start().await;
    let mut client = connect(&sidecar).await;
    let mut mirrored = watch(&client, "/app/", from(0)).await;
    let mut forwarded = watch(&client, "unwritten", from(0)).await;

    relay.delay(support::PATIENCE);
    let cut = async {
        eventually("etcd has the write", async || {
            etcd.get("/app/a").await.is_some()
        })
        .await;
        relay.cut();
        relay.heal();
    };
    let (written, ()) = tokio::join!(client.put("/app/a", "", None), cut);
    assert_eq!(status(written.unwrap_err()).0, Code::Unavailable);
    let ended = within("the watch ends", forwarded.message()).await;
    assert_eq!(status(ended.unwrap_err()).0, Code::Unavailable);

    client.put("/app/b", "", None).await.unwrap();
    assert_eq!(events(&mut mirrored, 2).await, [2, 3]);
    assert_eq!(etcd.get("/app/a").await.unwrap().version(), 1);
}

#[tokio::test]
async fn large_forwarded_ranges_queue_and_small_ones_pass_them() {
    let etcd = Etcd::start().await;
    for index in 0..12 {
        etcd.put(format!("outside/{index}"), vec![0; 1 << 20]).await;
    }
    let sidecar = on(etcd.url()).flag("--max-forwarded-lists=1").start().await;
    // A client that leaves its reply unread keeps the only place.
    let request = b"\0\0\0\0\x06\x0a\x01o\x12\x01p".as_slice();
    let http = support::Http::new(&sidecar.url("etcd")).http2();
    let http = http.header("content-type", "application/grpc");
    let unread = http.request("POST", "/etcdserverpb.KV/Range").body(request);
    let unread = unread.send().await.unwrap();

    let (mut client, mut other) = (connect(&sidecar).await, connect(&sidecar).await);
    let mut queued = Box::pin(other.get("outside/11", all()));
    eventually("the second range has arrived", async || {
        assert!((&mut queued).now_or_never().is_none());
        reads(&sidecar, "source", "etcd").await == 2.0
    })
    .await;
    assert_eq!(client.get("outside/1", None).await.unwrap().count(), 1);
    let count = Some(GetOptions::new().with_prefix().with_count_only());
    assert_eq!(client.get("outside/", count).await.unwrap().count(), 12);
    assert!((&mut queued).now_or_never().is_none());
    // This etcd lacks the call, so only the queue can keep its refusal back.
    let streamed = http
        .request("POST", "/etcdserverpb.KV/RangeStream")
        .body(request);
    let mut streamed = Box::pin(streamed.send());
    assert!(
        tokio::time::timeout(Duration::from_millis(300), &mut streamed)
            .await
            .is_err()
    );
    drop(unread);
    tokio::spawn(streamed);
    assert_eq!(within("its turn", queued).await.unwrap().count(), 1);
}

#[tokio::test]
async fn a_restore_cancels_older_watches_as_compacted() {
    let (mut etcd, _sidecar, mut client) = start().await;
    let kept = etcd.put("/app/kept", "").await;
    let backup = etcd.snapshot().await;
    let mut running = watch(&client, "/app/", from(0)).await;
    let lost = etcd.put("/app/lost", "").await;
    assert_eq!(events(&mut running, 1).await, [lost]);

    etcd.restore(&backup).await;
    let ended = next(&mut running).await;
    assert!(ended.canceled && ended.compact_revision > 0, "{ended:?}");
    for start in [kept, lost + 1] {
        let ended = next(&mut watch(&client, "/app/", from(start)).await).await;
        assert!(ended.canceled && ended.compact_revision > 0, "{ended:?}");
    }
    assert_eq!(client.get("/app/", all()).await.unwrap().count(), 1);
    let mut anew = watch(&client, "/app/", from(kept + 1)).await;
    let written = etcd.put("/app/new", "").await;
    assert_eq!(events(&mut anew, 1).await, [written]);
}

#[tokio::test]
async fn without_a_leader_only_the_watches_that_require_one_end() {
    let cluster = Etcd::builder().start_cluster().await;
    let sidecar = on(cluster.members[0].url()).start().await;
    let options = ConnectOptions::new().with_require_leader(true);
    let strict = Client::connect([sidecar.url("etcd")], Some(options));
    let mut strict = watch(&strict.await.unwrap(), "/app/", from(0)).await;
    let mut client = connect(&sidecar).await;
    let mut patient = watch(&client, "/app/", from(0)).await;

    cluster.isolate(0).await;
    let serializable = Some(GetOptions::new().with_serializable());
    client.get("/app/a", serializable).await.unwrap();
    assert_eq!(reads(&sidecar, "reason", "wait-timed-out").await, 0.0);
    let ended = within("the watch ends", strict.message()).await;
    let expected = (Code::Unavailable, "etcdserver: no leader".to_owned());
    assert_eq!(status(ended.unwrap_err()), expected);
    let serializable = Some(GetOptions::new().with_serializable());
    client.get("/app/a", serializable).await.unwrap();

    cluster.heal();
    cluster.leader(0).await;
    let written = cluster.members[1].put("/app/a", "").await;
    assert_eq!(events(&mut patient, 1).await, [written]);
    eventually("the watch is back on the mirror", async || {
        sidecar.metric("watchcache_mirror_revision", &[]).await == written as f64
            && watchers_on(&cluster.members[0]).await == 1.0
    })
    .await;
}

#[tokio::test]
async fn forwarded_calls_move_to_another_member() {
    let cluster = Etcd::builder().start_cluster().await;
    let sidecar = on(cluster.urls()).start().await;
    let mut client = connect(&sidecar).await;
    client.put("/app/a", "", None).await.unwrap();
    cluster.members[0].process.kill();
    eventually("a write succeeds", async || {
        let written = client.put("/app/b", "", None).await;
        written
            .map_err(|error| assert_eq!(status(error).0, Code::Unavailable))
            .is_ok()
    })
    .await;
    assert_eq!(client.get("/app/", all()).await.unwrap().count(), 2);
}

#[tokio::test]
async fn sigterm_ends_endless_streams_as_unavailable() {
    let (_etcd, sidecar, mut client) = start().await;
    let mirrored = watch(&client, "/app/", from(0)).await;
    let forwarded = watch(&client, "outside", from(0)).await;
    let lease = client.lease_grant(600, None).await.unwrap().id();
    let (_keeper, mut renewals) = client.lease_keep_alive(lease).await.unwrap();

    assert!(sidecar.stop().await.success());
    assert!(sidecar.logged("outlasted").is_empty());
    let expected = (Code::Unavailable, "watchcache: shutting down".to_owned());
    assert_eq!(status(renewals.message().await.unwrap_err()), expected);
    for mut stream in [mirrored, forwarded] {
        assert_eq!(status(stream.message().await.unwrap_err()), expected);
    }
}
