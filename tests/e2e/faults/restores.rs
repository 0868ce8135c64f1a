//! etcd comes back with another history.

use support::{Etcd, eventually};

use crate::common::{CONFIGMAPS, config, lists, relayed, rest, take, watch_from};

/// `lose` writes what the backup lacks. The checker is off: the reconnect alone must notice.
async fn a_restore_is_noticed(lose: impl AsyncFn(&Etcd), written_past: bool, evidence: &str) {
    let (mut etcd, relay, sidecar) = relayed().await;
    etcd.store(&config("kept").payload("old")).await;
    let backup = etcd.snapshot().await;
    let sidecar = sidecar
        .flag("--feature-gates=DetectCacheInconsistency=false")
        .start()
        .await;
    lose(&etcd).await;
    let seen = sidecar.http().get(CONFIGMAPS).await.revision();
    let mut watch = sidecar.http().watch(&watch_from(CONFIGMAPS, seen)).await;

    relay.refuse().await;
    etcd.restore(&backup).await;
    while written_past && etcd.put("outside", "").await <= seen {}
    relay.accept();
    let reply = sidecar.http().get(CONFIGMAPS).await;
    assert_eq!(reply.names(), ["a/kept"]);
    assert_eq!(reply.json()["items"][0]["data"]["payload"], "old");
    assert_eq!(rest(&mut watch).await, ["ERROR 410"]);
    assert_eq!(lists(&sidecar, "restore").await, 1.0);
    let logged = sidecar.logged("restored from a backup")[0].to_string();
    assert!(logged.contains(evidence), "{logged}");

    // A client that slept through it all must not resume either.
    let expected = if written_past {
        "ERROR 410"
    } else {
        "ERROR 504"
    };
    assert_eq!(
        rest(&mut sidecar.http().watch(&watch_from(CONFIGMAPS, seen)).await).await,
        [expected]
    );

    // Nor once etcd has used that number again. A client that has listed since may go on.
    let fresh = sidecar.http().get(CONFIGMAPS).await.revision();
    let written = etcd.store(&config("new")).await;
    while etcd.put("outside", "").await <= seen {}
    let mut old = sidecar.http().watch(&watch_from(CONFIGMAPS, seen)).await;
    assert_eq!(rest(&mut old).await, ["ERROR 410"]);
    let mut new = sidecar.http().watch(&watch_from(CONFIGMAPS, fresh)).await;
    assert_eq!(take(&mut new, 1).await, [format!("ADDED new {written}")]);
}

async fn come_and_go(etcd: &Etcd) {
    for i in 0..10 {
        etcd.store(&config(i)).await;
        etcd.delete(config(i).key()).await;
    }
}

#[tokio::test]
async fn a_restore_shows_in_the_revision() {
    a_restore_is_noticed(
        async |etcd| _ = etcd.store(&config("lost")).await,
        false,
        "the revision was",
    )
    .await;
}

#[tokio::test]
async fn a_restore_that_was_written_past_shows_in_the_newest_values() {
    let lose = async |etcd: &Etcd| {
        etcd.store(&config("kept").payload("new")).await;
        come_and_go(etcd).await;
    };
    a_restore_is_noticed(lose, true, "/a/kept differs").await;
}

#[tokio::test]
async fn a_restore_that_only_undid_a_delete_shows_in_the_count() {
    let lose = async |etcd: &Etcd| {
        etcd.delete(config("kept").key()).await;
        come_and_go(etcd).await;
    };
    a_restore_is_noticed(lose, true, "had 0 keys and has 1").await;
}

#[tokio::test]
async fn another_cluster_at_the_same_address_shows_in_its_id() {
    let ((etcd, relay, sidecar), other) = (relayed().await, Etcd::start().await);
    let (first, second) = (
        etcd.store(&config("one")).await,
        other.store(&config("other")).await,
    );
    assert_eq!(first, second);
    let sidecar = sidecar.start().await;
    let mut watch = sidecar.http().watch(&watch_from(CONFIGMAPS, first)).await;
    relay.retarget(other.address());
    relay.cut();
    assert_eq!(rest(&mut watch).await, ["ERROR 410"]);
    assert_eq!(sidecar.http().get(CONFIGMAPS).await.names(), ["a/other"]);
    assert!(
        sidecar.logged("restored from a backup")[0]
            .to_string()
            .contains("cluster id")
    );
}

#[tokio::test]
async fn a_round_follows_a_reconnect() {
    let (_etcd, relay, sidecar) = relayed().await;
    let sidecar = sidecar.flag("--check-period=1h").start().await;
    relay.cut();
    eventually("a round ends", async || {
        !sidecar.logged("a digest round").is_empty()
    })
    .await;
}
