//! One member of three fails under the sidecar.

use support::{Cluster, Etcd, Sidecar, eventually_some};

use crate::common::{CONFIGMAPS, config, take, watch_from};

/// The sidecar follows member 0, and may reach every member.
async fn costs_no_event_and_no_relist(fail: impl AsyncFn(&Cluster)) {
    let cluster = Etcd::builder().start_cluster().await;
    let healthy = &cluster.members[1];
    let sidecar = Sidecar::on(cluster.urls()).start().await;
    assert_eq!(
        sidecar.logged("connected to etcd")[0]["endpoint"],
        cluster.members[0].url()
    );
    let start = healthy.revision().await;
    let mut watch = sidecar.http().watch(&watch_from(CONFIGMAPS, start)).await;

    fail(&cluster).await;
    // A write that times out during the election may still have happened, so etcd says which did.
    let object = config("one");
    let last = eventually_some("a write succeeds", async || {
        let mut kv = healthy.kv();
        let put = tokio::time::timeout(
            std::time::Duration::from_secs(2),
            kv.put(object.key(), object.value(), None),
        );
        Some(put.await.ok()?.ok()?.header()?.revision())
    })
    .await;
    let kind = |revision| {
        if revision == start + 1 {
            "ADDED"
        } else {
            "MODIFIED"
        }
    };
    let expected: Vec<_> = (start + 1..=last)
        .map(|revision| format!("{} one {revision}", kind(revision)))
        .collect();

    let reply = eventually_some("a consistent read succeeds", async || {
        Some(sidecar.http().get(CONFIGMAPS).await).filter(|r| r.status == 200)
    })
    .await;
    assert!(reply.revision() >= last);
    assert_eq!(take(&mut watch, expected.len()).await, expected);
    assert_ne!(
        sidecar.logged("connected to etcd").last().unwrap()["endpoint"],
        cluster.members[0].url()
    );
    assert_eq!(
        sidecar.metric("watchcache_mirror_lists_total", &[]).await,
        1.0
    );
}

#[tokio::test]
async fn a_killed_member_costs_no_event_and_no_relist() {
    costs_no_event_and_no_relist(async |cluster| cluster.members[0].process.kill()).await;
}

#[tokio::test]
async fn a_frozen_member_costs_no_event_and_no_relist() {
    costs_no_event_and_no_relist(async |cluster| cluster.members[0].process.freeze()).await;
}

#[tokio::test]
async fn a_member_cut_off_from_its_leader_costs_no_event_and_no_relist() {
    costs_no_event_and_no_relist(async |cluster| cluster.isolate(0).await).await;
}

#[tokio::test]
async fn a_member_that_lags_is_not_taken_for_a_restored_one() {
    let cluster = Etcd::builder().start_cluster().await;
    let leader = cluster.leader(0).await;
    let (lagging, followed) = ((leader + 1) % 3, (leader + 2) % 3);
    let relay = support::Relay::to(cluster.members[followed].address());
    let sidecar = Sidecar::on(format!(
        "{},{}",
        relay.url(),
        cluster.members[lagging].url()
    ))
    .start()
    .await;
    cluster.isolate(lagging).await;
    let written = cluster.members[leader].store(&config("one")).await;
    let mut watch = sidecar.http().watch(&watch_from(CONFIGMAPS, written)).await;
    assert_eq!(sidecar.http().get(CONFIGMAPS).await.names(), ["a/one"]);

    relay.refuse().await;
    assert_eq!(
        sidecar.http().get(CONFIGMAPS).await.status,
        503,
        "only the lagging member is left"
    );
    cluster.heal();
    eventually_some("the member is back", async || {
        sidecar.http().is_ok(CONFIGMAPS).await.then_some(())
    })
    .await;
    let next = cluster.members[lagging].store(&config("two")).await;
    assert_eq!(take(&mut watch, 1).await, [format!("ADDED two {next}")]);
    assert_eq!(
        sidecar.metric("watchcache_mirror_lists_total", &[]).await,
        1.0
    );
}
