//! The link to etcd is cut, silenced or stalled.

use std::time::Duration;

use etcd_client::{Permission, UserAddOptions};
use futures_util::future::join_all;
use support::{Etcd, Relay, Sidecar, eventually};

use crate::common::{
    CONFIGMAPS, brief, config, limited, lists, relayed, rest, revision_of, store_all, take,
    watch_from,
};

#[tokio::test]
async fn no_watcher_outlives_a_compacted_gap_without_410() {
    let (etcd, relay, sidecar) = relayed().await;
    let before = store_all(&etcd, (0..300).map(config)).await;
    let sidecar = sidecar.start().await;
    let http = sidecar.http();
    let mut watches = vec![http.watch(&watch_from(CONFIGMAPS, before)).await];
    relay.refuse().await;
    etcd.delete(config(7).key()).await;
    etcd.compact(etcd.put("outside", "").await).await;
    watches.push(http.watch(&watch_from(CONFIGMAPS, before)).await);

    // Writes go on during the relist, which a slow link spreads over several pages.
    relay.delay(Duration::from_millis(30));
    relay.accept();
    let mut extra = Vec::new();
    while lists(&sidecar, "compaction").await == 0.0 {
        watches.push(http.watch(&watch_from(CONFIGMAPS, before)).await);
        extra.push(etcd.store(&config(format!("extra-{}", extra.len()))).await);
        let reply = http.get(&format!("{CONFIGMAPS}?resourceVersion=0")).await;
        let listed = reply.revision();
        let expected = if listed == before {
            300
        } else {
            299 + extra.iter().filter(|&&written| written <= listed).count()
        };
        assert_eq!(reply.names().len(), expected, "at revision {listed}");
    }
    relay.heal();
    for watch in &mut watches {
        assert_eq!(rest(watch).await, ["ERROR 410"]);
    }
    assert_eq!(http.get(CONFIGMAPS).await.names().len(), 299 + extra.len());
    assert_eq!(lists(&sidecar, "compaction").await, 1.0);
}

#[tokio::test]
async fn a_catch_up_that_is_cut_short_loses_nothing_and_no_bookmark_overtakes_it() {
    let (etcd, relay, sidecar) = relayed().await;
    let sidecar = sidecar.flag("--bookmark-period=10ms").start().await;
    let start = etcd.revision().await;
    let mut watch = sidecar
        .http()
        .watch(&format!(
            "{}&allowWatchBookmarks=true",
            watch_from(CONFIGMAPS, start)
        ))
        .await;
    relay.refuse().await;
    for hundred in 0..30 {
        join_all((0..100).map(async |i| etcd.store(&config(hundred * 100 + i).size(200)).await))
            .await;
    }
    // etcd sends 1,000 revisions at a time, each batch under a header with its current revision.
    relay.cut_after(500_000);
    relay.accept();
    let http = sidecar.http();
    let asking_for_progress = async { http.get(CONFIGMAPS).await.names().len() };
    let watching = async {
        let mut told = start;
        while told < start + 3000 {
            let event = watch.event().await;
            told += i64::from(event["type"] != "BOOKMARK");
            assert_eq!(revision_of(&event["object"]), told, "{}", brief(&event));
        }
    };
    assert_eq!(tokio::join!(asking_for_progress, watching).0, 3000);
    assert!(!relay.is_armed());
    assert_eq!(
        sidecar.metric("watchcache_mirror_lists_total", &[]).await,
        1.0
    );
}

#[tokio::test]
async fn megabyte_values_pass_in_a_first_list_a_catch_up_and_a_forwarded_list() {
    let (etcd, relay, sidecar) = relayed().await;
    // The small values make the pages grow, so that the one with the large values is too heavy.
    store_all(&etcd, (0..200).map(config)).await;
    for i in 0..70 {
        etcd.store(&config(format!("large-{i}")).size(1 << 20))
            .await;
    }
    let sidecar = sidecar.start().await;
    let start = etcd.revision().await;
    let mut watch = sidecar.http().watch(&watch_from(CONFIGMAPS, start)).await;
    relay.refuse().await;
    let mut expected = Vec::new();
    for i in 0..50 {
        expected.push(format!(
            "MODIFIED large-{i} {}",
            etcd.store(&config(format!("large-{i}")).size(1 << 20))
                .await
        ));
    }
    relay.accept();
    assert_eq!(take(&mut watch, 50).await, expected);
    let old = format!(
        "{CONFIGMAPS}?resourceVersion={}&resourceVersionMatch=Exact&labelSelector=none",
        start - 1
    );
    assert!(
        sidecar
            .http()
            .get(&old)
            .await
            .success()
            .header("cache-status")
            .contains("fwd=miss")
    );
    assert_eq!(sidecar.metric("watchcache_mirror_keys", &[]).await, 270.0);
}

#[tokio::test]
async fn a_silent_link_is_noticed_and_replaced() {
    let (etcd, relay, sidecar) = relayed().await;
    let sidecar = sidecar.start().await;
    let mut watch = sidecar
        .http()
        .watch(&watch_from(CONFIGMAPS, etcd.revision().await))
        .await;
    relay.silence();
    relay.heal();
    let written = etcd.store(&config("one")).await;
    assert_eq!(take(&mut watch, 1).await, [format!("ADDED one {written}")]);
    assert_eq!(
        sidecar
            .metric("watchcache_etcd_disconnects_total", &[])
            .await,
        1.0
    );
}

#[tokio::test]
async fn with_the_watch_stalled_consistent_lists_go_to_etcd_up_to_the_cap() {
    let (etcd, relay, sidecar) = relayed().await;
    let sidecar = sidecar.flag("--max-forwarded-lists=4").start().await;
    let mut watch = sidecar
        .http()
        .watch(&watch_from(CONFIGMAPS, etcd.revision().await))
        .await;
    relay.stall_watch();
    // Slow enough that the first forwarded lists are still open when the last one gives up waiting.
    relay.delay(Duration::from_millis(700));
    let written = etcd.store(&config("one")).await;
    let http = sidecar.http().http2();
    let replies = join_all((0..100).map(|_| http.get(CONFIGMAPS))).await;
    let (served, refused): (Vec<_>, Vec<_>) = replies.iter().partition(|reply| reply.status == 200);
    assert_eq!(served.len(), 4);
    assert_eq!(limited(&sidecar, "forwarded-lists").await, 96.0);
    for reply in served {
        assert_eq!(
            (reply.header("cache-status"), reply.revision()),
            ("watchcache; fwd=miss; detail=wait-timed-out", written)
        );
    }
    assert!(
        refused
            .iter()
            .all(|reply| reply.status == 429 && reply.header("retry-after") == "1")
    );
    let fallbacks = async |success| {
        sidecar
            .metric(
                "apiserver_watchcache_consistent_read_total",
                &[("fallback", "true"), ("success", success)],
            )
            .await
    };
    assert_eq!(
        (fallbacks("true").await, fallbacks("false").await),
        (4.0, 96.0)
    );

    eventually("it gives the watch up", async || {
        !sidecar.logged("cannot follow etcd").is_empty()
    })
    .await;
    assert!(
        sidecar.logged("cannot follow etcd")[0]
            .to_string()
            .contains("silent")
    );
    relay.heal();
    assert_eq!(take(&mut watch, 1).await, [format!("ADDED one {written}")]);
}

#[tokio::test]
async fn while_etcd_is_down_stale_reads_say_their_age_and_consistent_ones_fail() {
    for frozen in [false, true] {
        let mut etcd = Etcd::start().await;
        etcd.store(&config("one")).await;
        let sidecar = Sidecar::on(etcd.url())
            .flag("--max-staleness=2500ms")
            .start()
            .await;
        let http = sidecar.http();
        if frozen {
            etcd.process.freeze()
        } else {
            etcd.process.kill()
        }

        for reply in join_all([http.get(CONFIGMAPS), http.get(&config("one").path())]).await {
            assert_eq!(
                (reply.status, reply.header("retry-after")),
                (503, "1"),
                "{reply:?}"
            );
        }
        let stale = http.get(&format!("{CONFIGMAPS}?resourceVersion=0")).await;
        assert_eq!(stale.names(), ["a/one"]);
        assert!(stale.header("age").parse::<u32>().unwrap() >= 3);
        assert!(sidecar.metric("watchcache_mirror_lag_seconds", &[]).await >= 3.0);
        assert!(http.get("/readyz").await.text().contains("--max-staleness"));
        assert_eq!(http.get("/livez").await.status, 200);

        etcd.restart().await;
        sidecar.ready().await;
        assert_eq!(http.get(CONFIGMAPS).await.names(), ["a/one"]);
    }
}

#[tokio::test]
async fn the_mirror_logs_in_again_when_its_token_has_expired() {
    let etcd = Etcd::builder()
        .flag("--auth-token-ttl=2")
        .flag("--bcrypt-cost=4")
        .start()
        .await;
    let mut root = etcd.client();
    for (user, password) in [("root", "root"), ("cache", "pass:word")] {
        root.user_add(user, password, None::<UserAddOptions>)
            .await
            .unwrap();
        root.role_add(user).await.unwrap();
        root.user_grant_role(user, user).await.unwrap();
    }
    root.role_grant_permission("cache", Permission::read("/registry/").with_prefix())
        .await
        .unwrap();
    root.auth_enable().await.unwrap();
    let relay = Relay::to(etcd.address());
    let login = |password: &str| {
        Sidecar::on(relay.url())
            .env("WATCHCACHE_ETCD_USER", &format!("cache:{password}"))
            .flag("--insecure-no-auth")
    };

    let refused = login("wrong").start_unready().await;
    eventually("it says why", async || {
        refused
            .process
            .log()
            .contains("refused the sidecar's credentials")
    })
    .await;
    drop(refused);

    let sidecar = login("pass:word").flag("--check-period=4s").start().await;
    let mut watch = sidecar.http().watch(&format!("{CONFIGMAPS}?watch=1")).await;
    // The checker's connection is idle between rounds, for longer than its token lives.
    let checks = async |status| {
        sidecar
            .metric(
                "apiserver_storage_consistency_checks_total",
                &[("resource", "pods"), ("status", status)],
            )
            .await
    };
    eventually("two rounds succeed", async || {
        checks("success").await >= 2.0
    })
    .await;
    assert_eq!(checks("error").await, 0.0);
    relay.cut();
    let mut writer = etcd.client();
    writer
        .update_user(Some(("root".into(), "root".into())))
        .await
        .unwrap();
    writer
        .put(config("one").key(), config("one").value(), None)
        .await
        .unwrap();
    assert!(take(&mut watch, 1).await[0].starts_with("ADDED one"));
    assert!(!sidecar.process.log().contains("pass:word"));
}
