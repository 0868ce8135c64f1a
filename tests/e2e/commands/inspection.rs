//! `stats`, `history` and `check`, on objects that are written straight to etcd.

use std::time::Duration;

use futures_util::future::join_all;
use serde_json::json;
use support::{Etcd, Sidecar, eventually_some};

use super::{on, parsed, rows};
use crate::common::{CONFIGMAPS, config, lists, relayed, watch_from};

#[tokio::test]
async fn stats_counts_and_ranks_keys_and_hides_the_names_of_secrets() {
    let etcd = Etcd::start().await;
    let sidecar = Sidecar::on(etcd.url()).start().await;
    let (large, busy) = (config("large").size(5000), config("busy"));
    for object in [&large, &busy, &busy, &busy] {
        etcd.store(object).await;
    }
    etcd.put("/registry/secrets/a/private", vec![b'?'; 3000])
        .await;
    etcd.put("/registry/example.com/widgets/a/orphan", "12")
        .await;

    let mut stats = parsed(on(&sidecar, "stats --top 2 -o json").await);
    let size = |object: &support::Object| object.key().len() + object.value().len();
    let bytes = size(&large) + size(&busy);
    assert_eq!(
        stats["resources"][0],
        json!({"name": "configmaps", "keys": 2, "bytes": bytes, "changes": 4})
    );
    assert_eq!(
        stats["largest"],
        json!([{"key": large.key(), "bytes": size(&large)}, {"key": "/registry/secrets/(hidden)", "bytes": 3027}])
    );
    assert_eq!(
        stats["mostRewritten"],
        json!([{"key": busy.key(), "changes": 3, "version": 3, "writers": []}])
    );
    assert_eq!(
        stats["unowned"],
        json!([{"name": "/registry/example.com/widgets/", "keys": 1, "bytes": 40, "changes": 1}])
    );
    assert_eq!(stats["total"]["keys"], 4);
    let mut page = sidecar.http().get("/watchcache/stats?top=2").await.json();
    // It is read from a clock each time.
    for document in [&mut stats, &mut page] {
        assert!(document["oldestTime"].take().is_string());
    }
    assert_eq!(page, stats);
    let text = on(&sidecar, "stats").await.success();
    assert!(
        rows(&text).contains(&format!("{} 3 3", busy.key())),
        "{text}"
    );
    assert!(!text.contains("private"), "{text}");
    let refusal = on(&sidecar, "history secret private -n a").await.failure();
    assert!(refusal.contains("--insecure-serve-secrets"), "{refusal}");
    let page = sidecar
        .http()
        .get("/watchcache/history/api/v1/namespaces/a/secrets/private")
        .await;
    assert_eq!(page.json()["code"], 403);
}

#[tokio::test]
async fn stats_names_a_watcher_that_does_not_read() {
    let etcd = Etcd::start().await;
    let sidecar = Sidecar::on(etcd.url()).start().await;
    let stats = async || sidecar.http().get("/watchcache/stats").await.json();
    let path = watch_from(CONFIGMAPS, etcd.revision().await);
    let mut stalled = tokio::net::TcpStream::connect(sidecar.address("http"))
        .await
        .unwrap();
    let request = format!("GET {path} HTTP/1.1\r\nHost: localhost\r\n\r\n");
    tokio::io::AsyncWriteExt::write_all(&mut stalled, request.as_bytes())
        .await
        .unwrap();
    assert_eq!(stats().await["laggingWatcherCount"], 0);
    for _ in 0..30 {
        etcd.store(&config("x").size(1 << 20)).await;
    }
    let lagging = eventually_some("it lags", async || {
        tokio::time::sleep(Duration::from_millis(200)).await;
        stats().await["laggingWatchers"].get(0).cloned()
    })
    .await;
    assert_eq!(lagging["key"], "/registry/configmaps/");
    assert!(lagging["revisionsBehind"].as_i64() > Some(0), "{lagging}");
}

#[tokio::test]
async fn history_has_the_diffs_of_a_deleted_object_and_says_how_far_it_reaches() {
    let etcd = Etcd::start().await;
    let start = etcd.store(&config("x").payload("one")).await;
    let sidecar = Sidecar::on(etcd.url()).start().await;
    let history = async |line: &str| on(&sidecar, &format!("history -n a {line}")).await;
    assert!(history("cm x").await.success().contains("has no change"));
    etcd.store(&config("x").payload("two")).await;
    etcd.delete(config("x").key()).await;
    etcd.put(config("x").key(), "?").await;

    let text = history("cm/x").await.success();
    for part in [
        format!("MODIFIED at revision {}", start + 1),
        "\n-  payload: one\n+  payload: two\n".into(),
        format!("DELETED at revision {}", start + 2),
        "\n-  payload: two\n".into(),
        "no diff: ".into(),
        format!("History reaches from revision {start} to {}", start + 3),
    ] {
        assert!(text.contains(&part), "{part}: {text}");
    }
    let page = sidecar
        .http()
        .get(&format!("/watchcache/history{}", config("x").path()))
        .await;
    let json = parsed(history("cm x -o json").await);
    assert_eq!(
        page.json()["changes"][0]["diff"],
        json["changes"][0]["diff"]
    );
    assert_eq!(json["changes"][2]["type"], "ADDED");
    assert!(
        history("cm y")
            .await
            .failure()
            .contains("where history begins")
    );
    assert!(history("cm").await.failure().contains("name one object"));
}

#[tokio::test]
async fn check_finds_and_repairs_a_mismatch_with_the_periodic_checker_off() {
    let (etcd, relay, sidecar) = relayed().await;
    etcd.store(&config("x").payload("value-1")).await;
    relay.replace("value-1", "value-2");
    let sidecar = sidecar
        .flag("--feature-gates=DetectCacheInconsistency=false")
        .start()
        .await;
    let output = on(&sidecar, "check").await;
    assert!(
        output.stdout.contains("differs: /registry/configmaps/a/x"),
        "{}",
        output.stdout
    );
    assert!(output.failure().contains("differed from etcd"));
    assert!(
        on(&sidecar, "check")
            .await
            .success()
            .contains("equals etcd in all 1 keys")
    );
    assert!(lists(&sidecar, "mismatch").await > 0.0);

    // With etcd this slow, all of them arrive during the first round.
    let rounds = async || {
        let labels = [("resource", "configmaps"), ("status", "success")];
        sidecar
            .metric("apiserver_storage_consistency_checks_total", &labels)
            .await
    };
    let before = rounds().await;
    relay.delay(Duration::from_millis(15));
    for output in join_all((0..6).map(|_| on(&sidecar, "check -o json"))).await {
        assert_eq!(parsed(output)["status"], "success");
    }
    assert!(rounds().await - before < 6.0);
}

#[tokio::test]
async fn check_reports_a_fatal_mismatch_before_the_server_exits() {
    let (etcd, relay, sidecar) = relayed().await;
    etcd.store(&config("x").payload("value-1")).await;
    relay.replace("value-1", "value-2");
    let sidecar = sidecar
        .env("KUBE_WATCHCACHE_CONSISTENCY_CHECKER", "true")
        .start()
        .await;
    assert!(
        on(&sidecar, "check")
            .await
            .failure()
            .contains("differed from etcd")
    );
    assert!(!sidecar.process.exited().await.success());
}
