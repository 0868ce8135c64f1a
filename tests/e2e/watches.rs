//! Watches at the edges: of history, of a revision, of a selector, and of the sidecar's life.

use etcd_client::{PutOptions, Txn, TxnOp};
use futures_util::future::join_all;
use serde_json::json;
use support::{Etcd, Object, Sidecar, eventually};

use crate::common::{
    CONFIGMAPS, PODS, brief, config, rest, revision_of, store_all, take, watch_from,
};

const STREAMING: &str =
    "watch=1&sendInitialEvents=true&resourceVersionMatch=NotOlderThan&allowWatchBookmarks=true";

#[tokio::test]
async fn a_watch_starts_after_its_revision_at_start_up_and_at_the_edge_of_history() {
    let etcd = Etcd::start().await;
    let mut written = Vec::new();
    for i in 0..3 {
        written.push(etcd.store(&config(i)).await);
    }
    // About three changes fit, so the edge of history passes over every revision below.
    let sidecar = Sidecar::on(etcd.url())
        .flag("--history-size=3500")
        .start()
        .await;
    for i in 3..9 {
        written.push(etcd.store(&config(i)).await);
        sidecar.http().get(CONFIGMAPS).await.success();
        let from_each = (0..i).map(async |from| {
            let mut watch = sidecar
                .http()
                .watch(&watch_from(CONFIGMAPS, written[from]))
                .await;
            let expected: Vec<_> = (from + 1..=i)
                .map(|j| format!("ADDED {j} {}", written[j]))
                .collect();
            assert_eq!(take(&mut watch, expected.len()).await, expected);
            watch.headers["cache-status"].to_str().unwrap().to_owned()
        });
        let routes = join_all(from_each).await;
        assert_eq!(
            (&*routes[0], &*routes[i - 1]),
            (
                "watchcache; fwd=miss; detail=catch-up",
                "watchcache; hit; detail=history"
            )
        );
    }
    etcd.compact(written[3]).await;
    assert_eq!(
        rest(
            &mut sidecar
                .http()
                .watch(&watch_from(CONFIGMAPS, written[1]))
                .await
        )
        .await,
        ["ERROR 410"]
    );
    let future = sidecar
        .http()
        .watch(&watch_from(CONFIGMAPS, written[8] + 1))
        .await
        .rest()
        .await;
    assert_eq!(
        future[0]["object"]["details"]["causes"][0]["reason"],
        "ResourceVersionTooLarge"
    );
}

#[tokio::test]
async fn a_restart_costs_watchers_nothing_and_they_end_up_on_the_mirror() {
    let etcd = Etcd::start().await;
    let web = Object::pod("a", "web").node("n1");
    etcd.store(&web).await;
    let mut sidecar = Sidecar::on(etcd.url())
        .flag("--max-catch-ups=2")
        .start()
        .await;
    let from = |revision| {
        format!(
            "{}&fieldSelector=spec.nodeName=n1&allowWatchBookmarks=true",
            watch_from(PODS, revision)
        )
    };
    let mut watch = sidecar.http().watch(&from(etcd.revision().await)).await;
    let elsewhere = etcd.store(&config("elsewhere")).await;
    sidecar.http().get(PODS).await.success();
    assert!(sidecar.stop().await.success());
    assert_eq!(rest(&mut watch).await, [format!("BOOKMARK {elsewhere}")]);

    let changed = etcd.store(&web.clone().payload("changed")).await;
    let left = etcd.store(&web.clone().node("n2")).await;
    etcd.put("outside", "").await;
    sidecar.restart().await;
    let (http, path) = (sidecar.http(), from(elsewhere));
    let mut watches = join_all((0..10).map(|_| http.watch(&path))).await;
    let on_etcd = async || {
        etcd.metrics()
            .await
            .sum("etcd_debugging_mvcc_watcher_total", &[])
            .unwrap()
    };
    for watch in &mut watches {
        assert_eq!(take(watch, 1).await, [format!("MODIFIED web {changed}")]);
        let deleted = watch.event().await;
        assert_eq!(brief(&deleted), format!("DELETED web {left}"));
        assert_eq!(
            deleted["object"]["spec"]["nodeName"], "n1",
            "it has the old body"
        );
    }
    eventually("only the mirror watches etcd", async || {
        on_etcd().await == 1.0
    })
    .await;
    let back = etcd.store(&web).await;
    for watch in &mut watches {
        assert_eq!(take(watch, 1).await, [format!("ADDED web {back}")]);
    }
}

#[tokio::test]
async fn sigterm_makes_it_unready_before_it_drains() {
    let etcd = Etcd::start().await;
    let sidecar = Sidecar::on(etcd.url())
        .flag("--shutdown-delay-duration=4s")
        .start()
        .await;
    let mut watch = sidecar
        .http()
        .http2()
        .watch(&format!("{CONFIGMAPS}?{STREAMING}&labelSelector=!none"))
        .await;
    assert_eq!(
        watch.event().await["object"]["metadata"]["annotations"],
        json!({"k8s.io/initial-events-end": "true"})
    );
    sidecar.process.terminate();
    eventually("it is unready", async || {
        sidecar
            .http()
            .get("/readyz")
            .await
            .text()
            .contains("shutting down")
    })
    .await;
    let written = etcd.store(&config("late")).await;
    assert_eq!(
        rest(&mut watch).await,
        [
            format!("ADDED late {written}"),
            format!("BOOKMARK {written}")
        ]
    );
    assert!(sidecar.process.exited().await.success());
}

#[tokio::test]
async fn a_revoked_lease_takes_its_keys_in_one_step() {
    let etcd = Etcd::builder().flag("--max-txn-ops=500").start().await;
    let lease = etcd.client().lease_grant(600, None).await.unwrap().id();
    let put = |object: Object| {
        TxnOp::put(
            object.key(),
            object.value(),
            Some(PutOptions::new().with_lease(lease)),
        )
    };
    etcd.kv()
        .txn(
            Txn::new().and_then(
                (0..500)
                    .map(|i| put(config(i).size(2000)))
                    .collect::<Vec<_>>(),
            ),
        )
        .await
        .unwrap();
    let sidecar = Sidecar::on(etcd.url()).start().await;
    let before = etcd.revision().await;
    let mut watch = sidecar.http().watch(&watch_from(CONFIGMAPS, before)).await;
    let listing = eventually("the keys are gone", async || {
        let count = sidecar
            .http()
            .get(&format!("{CONFIGMAPS}?resourceVersion=0"))
            .await
            .names()
            .len();
        assert!(count == 0 || count == 500, "{count}");
        count == 0
    });
    tokio::join!(listing, async {
        etcd.client().lease_revoke(lease).await.unwrap()
    });
    // The drain comes while most of the revision is still unread.
    watch.event().await;
    sidecar.process.terminate();
    let others = watch.rest().await;
    assert_eq!(others.len(), 499);
    assert!(
        others
            .iter()
            .all(|event| event["type"] == "DELETED" && revision_of(&event["object"]) == before + 1)
    );
}

#[tokio::test]
async fn watchers_of_one_change_each_get_their_own_view_of_it() {
    const METADATA: &str = "application/json;as=PartialObjectMetadata;v=v1;g=meta.k8s.io";
    let etcd = Etcd::start().await;
    let before = etcd.store(&config("x").label("side", "old")).await;
    let sidecar = Sidecar::on(etcd.url()).start().await;
    let views = [
        ("", "*/*", "MODIFIED ConfigMap new"),
        ("side=new", "*/*", "ADDED ConfigMap new"),
        ("side=old", "*/*", "DELETED ConfigMap old"),
        ("", METADATA, "MODIFIED PartialObjectMetadata new"),
    ];
    let mut watches = Vec::new();
    for (selector, media, expected) in views.iter().cycle().take(64) {
        let path = format!(
            "{}&labelSelector={selector}",
            watch_from(CONFIGMAPS, before)
        );
        watches.push((sidecar.http().accept(media).watch(&path).await, expected));
    }
    etcd.store(&config("x").label("side", "new")).await;
    for (mut watch, expected) in watches {
        let event = watch.next().await.unwrap();
        let object = &event["object"];
        let told = [
            &event["type"],
            &object["kind"],
            &object["metadata"]["labels"]["side"],
        ];
        assert_eq!(told.map(|part| part.as_str().unwrap()).join(" "), *expected);
    }
}

#[tokio::test]
async fn a_quiet_watcher_does_not_expire_because_other_keys_change() {
    let etcd = Etcd::start().await;
    let sidecar = Sidecar::on(etcd.url())
        .flag("--history-size=10KiB")
        .start()
        .await;
    let mut watch = sidecar
        .http()
        .watch(&watch_from(PODS, etcd.revision().await))
        .await;
    for _ in 0..50 {
        store_all(&etcd, (0..5).map(config)).await;
    }
    etcd.compact(sidecar.http().get(PODS).await.revision())
        .await;
    let written = etcd.store(&Object::pod("a", "web")).await;
    assert_eq!(take(&mut watch, 1).await, [format!("ADDED web {written}")]);
    assert_eq!(
        sidecar
            .metric("watchcache_watch_catch_ups_total", &[])
            .await,
        0.0
    );
}

#[tokio::test]
async fn paths_match_whole_segments_in_the_order_of_key_bytes() {
    let etcd = Etcd::start().await;
    let start = etcd.revision().await;
    let sidecar = Sidecar::on(etcd.url()).start().await;
    etcd.put("/registry/podtemplates/ns1/x", "not a pod").await;
    store_all(
        &etcd,
        ["ns11", "ns1-x", "ns1"].map(|namespace| Object::pod(namespace, namespace)),
    )
    .await;
    assert_eq!(
        sidecar.http().get(PODS).await.names(),
        ["ns1-x/ns1-x", "ns1/ns1", "ns11/ns11"]
    );
    let path = "/api/v1/namespaces/ns1/pods";
    assert_eq!(sidecar.http().get(path).await.names(), ["ns1/ns1"]);
    let mut watch = sidecar
        .http()
        .watch(&format!("{}&timeoutSeconds=1", watch_from(path, start)))
        .await;
    assert_eq!(rest(&mut watch).await, [format!("ADDED ns1 {}", start + 2)]);
}

#[tokio::test]
async fn deleting_a_crd_ends_its_watches_only_after_their_last_event() {
    let etcd = Etcd::start().await;
    let crd = "/registry/apiextensions.k8s.io/customresourcedefinitions/things.example.com";
    let names =
        json!({"plural": "things", "singular": "thing", "kind": "Thing", "listKind": "ThingList"});
    let definition = json!({
        "apiVersion": "apiextensions.k8s.io/v1beta1", "kind": "CustomResourceDefinition", "metadata": {"name": "things.example.com"},
        "spec": {"group": "example.com", "scope": "Cluster", "names": names, "preserveUnknownFields": true,
                 "versions": [{"name": "v1", "served": true, "storage": true}]},
        "status": {"acceptedNames": names, "storedVersions": ["v1"],
                   "conditions": [{"type": "NamesAccepted", "status": "True"}, {"type": "Established", "status": "True"}]},
    });
    let sidecar = Sidecar::on(etcd.url()).start().await;
    let things = "/apis/example.com/v1/things";
    assert_eq!(sidecar.http().get(things).await.status, 404);
    etcd.put(crd, definition.to_string()).await;
    let key = |i| format!("/registry/example.com/things/{i}");
    for i in 0..40 {
        let thing = json!({"apiVersion": "example.com/v1", "kind": "Thing", "metadata": {"name": i.to_string()}, "x": "x".repeat(400_000)});
        etcd.put(key(i), thing.to_string()).await;
    }
    let mut watch = sidecar
        .http()
        .watch(&watch_from(things, etcd.revision().await))
        .await;
    for i in 0..40 {
        etcd.delete(key(i)).await;
    }
    etcd.delete(crd).await;
    eventually("the resource is gone", async || {
        sidecar.http().get(things).await.status == 404
    })
    .await;
    assert_eq!(
        rest(&mut watch)
            .await
            .iter()
            .filter(|event| event.starts_with("DELETED"))
            .count(),
        40
    );
}
