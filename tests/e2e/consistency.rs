//! Consistent reads, and the routes that lead past the mirror.

use std::time::Duration;

use futures_util::future::join_all;
use serde_json::json;
use support::{Etcd, Object, Pki, Relay, Sidecar, eventually};

use crate::common::{
    CONFIGMAPS, PODS, THINGS, brief, config, define_things, lists, relayed, rest, revision_of,
    store_all, store_thing, take, watch_from,
};

const FROM_MIRROR: &str = "watchcache; hit; detail=consistent-read";

/// Events reach the mirror long after the write is acknowledged, and after any probe's answer.
async fn writers_read_their_own_writes(etcd: Etcd, route: &str) -> Sidecar {
    let relay = Relay::to(etcd.address());
    let sidecar = Sidecar::on(relay.url()).start().await;
    relay.delay(Duration::from_millis(10));
    relay.delay_watch(Duration::from_millis(60));
    let http = sidecar.http();
    let writer = async |id: u64| {
        let mut stale = 0;
        for round in 0..20 {
            // Out of step with the others, so that reads arrive while a probe is under way.
            tokio::time::sleep(Duration::from_millis(id * 3)).await;
            let object = config(id).payload(&round.to_string());
            let written = etcd.store(&object).await;
            stale += usize::from(
                http.get(&format!("{CONFIGMAPS}?resourceVersion=0"))
                    .await
                    .revision()
                    < written,
            );
            let listed = format!("{CONFIGMAPS}?fieldSelector=metadata.name={id}");
            let reply = http
                .get(&if round % 2 == 0 {
                    object.path()
                } else {
                    listed
                })
                .await
                .success();
            assert_eq!(reply.header("cache-status"), route);
            let json = reply.json();
            assert_eq!(
                revision_of(json.pointer("/items/0").unwrap_or(&json)),
                written
            );
        }
        stale
    };
    let stale: usize = join_all((0..8).map(writer)).await.into_iter().sum();
    assert!(
        stale > 0,
        "the mirror never lagged, so a missing probe would not have shown"
    );
    relay.heal();
    sidecar
}

#[tokio::test]
async fn writers_read_their_own_writes_from_the_mirror() {
    writers_read_their_own_writes(Etcd::start().await, FROM_MIRROR).await;
}

#[tokio::test]
async fn writers_read_their_own_writes_from_an_etcd_too_old_for_the_mirror() {
    let route = "watchcache; fwd=miss; detail=consistent-reads-unsupported";
    let sidecar = writers_read_their_own_writes(Etcd::builder().v3_4().start().await, route).await;
    assert_eq!(sidecar.logged("unreliable progress").len(), 1);
}

#[tokio::test]
async fn an_old_etcd_is_mirrored_by_events_alone_and_refuses_streaming_lists() {
    let etcd = Etcd::builder().v3_4().start().await;
    let first = etcd.store(&config("one")).await;
    let second = etcd.store(&config("two")).await;
    etcd.put("outside", "").await;
    let sidecar = Sidecar::on(etcd.url()).start().await;
    let outside = etcd.put("outside", "").await;
    let reply = sidecar
        .http()
        .get(&format!("{CONFIGMAPS}?resourceVersion={outside}"))
        .await
        .success();
    assert_eq!(
        reply.header("cache-status"),
        "watchcache; hit; detail=not-older-than"
    );

    let mut watch = sidecar.http().watch(&watch_from(CONFIGMAPS, first)).await;
    let third = etcd.store(&config("three")).await;
    assert_eq!(
        take(&mut watch, 2).await,
        [
            format!("ADDED two {second}"),
            format!("ADDED three {third}")
        ]
    );

    let streaming =
        "watch=1&sendInitialEvents=true&resourceVersionMatch=NotOlderThan&allowWatchBookmarks=true";
    assert_eq!(
        rest(
            &mut sidecar
                .http()
                .watch(&format!("{CONFIGMAPS}?{streaming}"))
                .await
        )
        .await,
        ["ERROR 500"]
    );
}

#[tokio::test]
async fn concurrent_reads_share_a_probe() {
    let (_etcd, relay, sidecar) = relayed().await;
    let sidecar = sidecar.start().await;
    let before = sidecar.metric("watchcache_etcd_probes_total", &[]).await;
    relay.delay(Duration::from_millis(200));
    let http = sidecar.http().http2();
    for reply in join_all((0..100).map(|_| http.get(PODS))).await {
        assert_eq!(reply.header("cache-status"), FROM_MIRROR);
    }
    let probes = sidecar.metric("watchcache_etcd_probes_total", &[]).await - before;
    assert!(
        (1.0..30.0).contains(&probes),
        "{probes} probes for 100 reads"
    );
}

#[tokio::test]
async fn a_quiet_prefix_does_not_hold_up_consistent_reads() {
    let etcd = Etcd::start().await;
    let sidecar = Sidecar::on(etcd.url()).start().await;
    assert_eq!(sidecar.logged("no key under the prefix").len(), 1);
    assert_eq!(
        sidecar.http().get(PODS).await.header("cache-status"),
        FROM_MIRROR
    );
    let outside = etcd.put("outside", "").await;
    let reply = sidecar.http().get(PODS).await;
    assert_eq!(
        (reply.header("cache-status"), reply.revision()),
        (FROM_MIRROR, outside)
    );
    assert!(reply.header("server-timing").starts_with("wait;dur="));
}

#[tokio::test]
async fn before_the_first_list_cheap_reads_go_to_etcd_and_the_rest_are_told_to_retry() {
    let (etcd, relay, sidecar) = relayed().await;
    // A page takes a round trip, so the slow link keeps the mirror listing for over a minute.
    store_all(
        &etcd,
        (0..8000).map(|name| Object::pod("a", &name.to_string())),
    )
    .await;
    etcd.store(&config("one")).await;
    relay.delay(Duration::from_millis(400));
    let sidecar = sidecar.start_unready().await;
    let http = sidecar.http();
    eventually("etcd has answered", async || {
        !sidecar.logged("connected to etcd").is_empty()
    })
    .await;
    let paths = [
        config("one").path(),
        format!("{CONFIGMAPS}?limit=5"),
        CONFIGMAPS.into(),
        format!("{CONFIGMAPS}?watch=1"),
        "/readyz".into(),
    ];
    let replies = join_all(paths.iter().map(|path| http.get(path))).await;
    let heads: Vec<_> = replies
        .iter()
        .map(|r| (r.status, r.header("cache-status"), r.header("retry-after")))
        .collect();
    let (forwarded, refused) = (
        "watchcache; fwd=miss; detail=not-ready",
        "watchcache; detail=not-ready",
    );
    assert_eq!(
        heads,
        [
            (200, forwarded, ""),
            (200, forwarded, ""),
            (429, refused, "1"),
            (429, refused, "1"),
            (503, "", "")
        ]
    );
    relay.heal();
    sidecar.ready().await;
    assert_eq!(http.get(CONFIGMAPS).await.names(), ["a/one"]);
}

#[tokio::test]
async fn a_revision_that_history_lacks_is_listed_from_etcd_until_it_is_compacted() {
    let etcd = Etcd::start().await;
    let old = etcd.store(&config("one")).await;
    let start = etcd.store(&config("two")).await;
    let sidecar = Sidecar::on(etcd.url()).start().await;
    let exact = async |revision| {
        sidecar
            .http()
            .get(&format!(
                "{CONFIGMAPS}?resourceVersion={revision}&resourceVersionMatch=Exact"
            ))
            .await
    };
    let reply = exact(old).await;
    assert_eq!(
        reply.header("cache-status"),
        "watchcache; fwd=miss; detail=revision-not-held"
    );
    assert_eq!(reply.names(), ["a/one"]);

    etcd.delete(config("one").key()).await;
    let newest = etcd.store(&config("three")).await;
    assert_eq!(exact(newest).await.names(), ["a/three", "a/two"]);
    etcd.compact(newest).await;
    assert_eq!(exact(old).await.status, 410);
    assert_eq!(
        exact(start).await.names(),
        ["a/one", "a/two"],
        "history outlives etcd's compaction"
    );
}

#[tokio::test]
async fn long_lists_are_the_same_from_the_mirror_and_from_etcd() {
    let etcd = Etcd::start().await;
    // More than a list keeps from its survey, in more than one page of either source.
    store_all(
        &etcd,
        (0..2500).map(|i| {
            config(format!("{i:04}"))
                .label("odd", &(i % 2).to_string())
                .size(5000)
        }),
    )
    .await;
    let mirrored = Sidecar::on(etcd.url()).start().await;
    let forwarding = Sidecar::on(etcd.url())
        .flag("--feature-gates=ConsistentListFromCache=false")
        .start()
        .await;
    for (query, count) in [
        ("", 2500),
        ("limit=2400", 2400),
        ("labelSelector=odd=1", 1250),
        ("labelSelector=odd&limit=2499", 2499),
    ] {
        let path = format!("{CONFIGMAPS}?{query}");
        assert_eq!(mirrored.http().get(&path).await.names().len(), count);
        for media in ["application/json", support::PROTOBUF] {
            let (ours, theirs) = (
                mirrored.http().accept(media),
                forwarding.http().accept(media),
            );
            let (ours, theirs) = (
                ours.get(&path).await.success(),
                theirs.get(&path).await.success(),
            );
            assert!(theirs.header("cache-status").contains("fwd=miss"));
            assert!(ours.body == theirs.body, "{path} differs as {media}");
        }
    }
}

#[tokio::test]
async fn a_tls_etcd_is_mirrored_and_followed_across_its_restart() {
    let pki = Pki::new();
    let mut etcd = Etcd::builder().tls(&pki).start().await;
    let sidecar = Sidecar::on(etcd.url())
        .etcd_tls(&pki)
        .flag("--insecure-no-auth")
        .start()
        .await;
    let first = etcd.store(&config("one")).await;
    let mut watch = sidecar.http().watch(&watch_from(CONFIGMAPS, first)).await;
    etcd.restart().await;
    let second = etcd.store(&config("two")).await;
    assert_eq!(brief(&watch.event().await), format!("ADDED two {second}"));
    assert_eq!(
        sidecar.http().get(CONFIGMAPS).await.names(),
        ["a/one", "a/two"]
    );
    assert_eq!(
        sidecar.metric("watchcache_mirror_lists_total", &[]).await,
        lists(&sidecar, "start").await
    );
}

#[tokio::test]
async fn an_excluded_resource_is_neither_held_nor_answered_as_empty() {
    let etcd = Etcd::start().await;
    store_all(&etcd, [config("one"), Object::pod("a", "web")]).await;
    let sidecar = Sidecar::on(etcd.url())
        .flag("--exclude-resources=pods")
        .start()
        .await;
    etcd.store(&Object::pod("a", "db")).await;
    assert_eq!(sidecar.http().get(CONFIGMAPS).await.names(), ["a/one"]);
    assert_eq!(sidecar.metric("watchcache_mirror_keys", &[]).await, 1.0);
    for path in [
        PODS,
        "/api/v1/pods?watch=1",
        "/api/v1/namespaces/a/pods/web",
    ] {
        let reply = sidecar.http().get(path).await;
        assert!(
            reply.status == 500 && reply.text().contains("--exclude-resources"),
            "{reply:?}"
        );
    }
}

#[tokio::test]
async fn a_lagging_replica_never_prunes_a_fresh_object_by_a_stale_crd() {
    let (etcd, relay, sidecar) = relayed().await;
    let mut fields = vec!["old"];
    define_things(&etcd, &fields).await;
    let sidecar = sidecar.start().await;
    let http = sidecar.http();
    for (field, path, at) in [
        ("get", "/one", "/spec"),
        ("list", "", "/items/0/spec"),
        ("stream", "?watch=1", "/object/spec"),
    ] {
        let before = http.get(THINGS).await.revision();
        let mut running = http.watch(&watch_from(THINGS, before)).await;
        relay.delay_watch(Duration::from_millis(500));
        fields.push(field);
        define_things(&etcd, &fields).await;
        store_thing(&etcd, json!({field: "new", "unknown": "pruned"})).await;
        let answer = http.stream(&format!("{THINGS}{path}")).await.event().await;
        assert_eq!(answer.pointer(at), Some(&json!({field: "new"})), "{field}");
        assert_eq!(
            rest(&mut running).await,
            [""; 0],
            "it must end before the object"
        );
        relay.heal();
    }
}
