//! The digest checker: it catches a mirror that differs, and only one that does.

use std::time::Duration;

use serde_json::{Value, json};
use support::{Etcd, Object, Relay, Sidecar, SidecarBuilder, eventually, eventually_some};

use crate::common::{CONFIGMAPS, config, lists, relayed, rest, watch_from};

const CHECKS: &str = "apiserver_storage_consistency_checks_total";

async fn report(sidecar: &Sidecar) -> Value {
    sidecar
        .http()
        .get("/watchcache/consistency")
        .await
        .success()
        .json()
}

async fn rounds(sidecar: &Sidecar, status: &str) -> f64 {
    sidecar
        .metric(CHECKS, &[("resource", "configmaps"), ("status", status)])
        .await
}

/// Starts a sidecar whose first list is altered on its way.
async fn corrupted(
    from: &str,
    to: &str,
    sidecar: impl FnOnce(SidecarBuilder) -> SidecarBuilder,
) -> (Etcd, Relay, Sidecar) {
    let (etcd, relay, builder) = relayed().await;
    etcd.store(&config("name-1").payload("value-1")).await;
    etcd.put("/registry/unowned", "other-1").await;
    relay.replace(from, to);
    let sidecar = sidecar(builder).start().await;
    assert!(!relay.is_armed());
    (etcd, relay, sidecar)
}

/// Returns the failed resource's line of the report.
async fn is_caught_and_repaired(from: &str, to: &str) -> Value {
    let (etcd, _relay, sidecar) =
        corrupted(from, to, |sidecar| sidecar.flag("--check-period=4s")).await;
    let before = sidecar
        .http()
        .get(&format!("{CONFIGMAPS}?resourceVersion=0"))
        .await
        .revision();
    let mut watch = sidecar
        .http()
        .watch(&watch_from("/api/v1/pods", before))
        .await;
    etcd.put("outside", "").await;
    assert_eq!(rest(&mut watch).await, ["ERROR 410"]);
    let report = eventually_some("a round succeeds", async || {
        Some(report(&sidecar).await).filter(|r| r["status"] == "success")
    })
    .await;

    // The very first round caught it, and the repair did not wait for a period.
    assert_eq!(sidecar.logged("a digest round")[0]["status"], "failure");
    assert_eq!(sidecar.logged("a digest round")[1]["status"], "success");
    assert_eq!(lists(&sidecar, "mismatch").await, 1.0);
    let object = sidecar.http().get(&config("name-1").path()).await.success();
    assert!(object.header("cache-status").contains("hit"));
    assert_eq!(object.json()["data"]["payload"], "value-1");
    assert_eq!(
        rest(&mut sidecar.http().watch(&watch_from(CONFIGMAPS, before)).await).await,
        ["ERROR 410"]
    );
    let failed = report["lastFailure"]["resources"][0].clone();
    let logged = sidecar.logged("the mirror differs")[0]["keys"].to_string();
    assert!(
        logged.contains(failed["differingKeys"][0].as_str().unwrap()),
        "{logged}"
    );
    failed
}

#[tokio::test]
async fn an_altered_key_is_caught_by_the_digest_of_names() {
    let failed = is_caught_and_repaired("/a/name-1", "/a/name-2").await;
    assert_eq!(
        failed["differingKeys"],
        json!([
            "/registry/configmaps/a/name-1",
            "/registry/configmaps/a/name-2"
        ])
    );
    assert_ne!(failed["mirrorDigest"], failed["etcdDigest"]);
}

#[tokio::test]
async fn an_altered_value_is_caught_by_the_digest_of_values_alone() {
    let failed = is_caught_and_repaired("value-1", "value-2").await;
    assert_eq!(failed["mirrorDigest"], failed["etcdDigest"]);
    assert_ne!(failed["mirrorValueDigest"], failed["etcdValueDigest"]);
}

#[tokio::test]
async fn a_key_that_belongs_to_no_resource_is_checked_too() {
    assert_eq!(
        is_caught_and_repaired("other-1", "other-2").await["resource"],
        "(other)"
    );
}

#[tokio::test]
async fn the_report_names_no_secret_to_a_caller_who_may_not_list_them() {
    let (etcd, relay, sidecar) = relayed().await;
    etcd.put("/registry/secrets/a/private", "value-1").await;
    relay.replace("value-1", "value-2");
    let sidecar = sidecar.flag("--check-period=300ms").start().await;
    let failed = eventually_some("a round fails", async || {
        report(&sidecar).await.get("lastFailure").cloned()
    })
    .await;
    assert_eq!(failed["resources"][0]["resource"], "secrets");
    assert!(!report(&sidecar).await.to_string().contains("private"));
}

#[tokio::test]
async fn the_environment_can_make_a_mismatch_fatal_even_with_the_gate_off() {
    let (_etcd, _relay, sidecar) = corrupted("value-1", "value-2", |sidecar| {
        sidecar
            .flag("--check-period=3s")
            .flag("--feature-gates=DetectCacheInconsistency=false")
            .env("KUBE_WATCHCACHE_CONSISTENCY_CHECKER", "true")
    })
    .await;
    assert_eq!(sidecar.process.exited().await.code(), Some(1));
    assert!(
        sidecar
            .process
            .log()
            .contains("/registry/configmaps/a/name-1")
    );
}

#[tokio::test]
async fn writes_large_values_and_compactions_raise_no_false_alarm() {
    let etcd = Etcd::start().await;
    let sidecar = Sidecar::on(etcd.url())
        .flag("--check-period=200ms")
        .start()
        .await;
    let unchecked = Sidecar::on(etcd.url())
        .flag("--check-period=200ms")
        .flag("--feature-gates=DetectCacheInconsistency=false")
        .start()
        .await;
    let churn = async {
        for i in 0.. {
            etcd.store(&config(i % 7).size(if i % 20 == 0 { 500_000 } else { 100 }))
                .await;
            let pod = Object::pod("a", &i.to_string());
            etcd.store(&pod).await;
            let revision = etcd.delete(pod.key()).await;
            if i % 10 == 9 {
                etcd.compact(revision).await;
            }
            tokio::time::sleep(Duration::from_millis(5)).await;
        }
    };
    tokio::select! {
        () = churn => {}
        () = eventually("ten rounds succeed", async || rounds(&sidecar, "success").await >= 10.0) => {}
    }
    assert_eq!(sidecar.metric(CHECKS, &[("status", "failure")]).await, 0.0);
    assert_eq!(unchecked.metric(CHECKS, &[]).await, 0.0);
}

#[tokio::test]
async fn the_report_holds_kube_apiservers_digest() {
    let etcd = Etcd::start().await;
    let mut revision = etcd.revision().await;
    for (object, at) in [
        (Object::pod("shop", "web-1"), 240),
        (Object::pod("shop", "web-2"), 241),
        (Object::pod("a", "host"), 242),
    ] {
        while revision < at {
            revision = etcd.store(&object).await;
        }
    }
    let sidecar = Sidecar::on(etcd.url())
        .flag("--check-period=200ms")
        .start()
        .await;
    let pods = eventually_some("a round ends", async || {
        report(&sidecar).await["resources"]
            .as_array()?
            .iter()
            .find(|line| line["resource"] == "pods")
            .cloned()
    })
    .await;
    let fields = [
        "group",
        "resourceVersion",
        "items",
        "mirrorDigest",
        "etcdDigest",
        "status",
    ]
    .map(|field| pods[field].clone());
    assert_eq!(
        json!(fields),
        json!([
            "",
            "242",
            3,
            "edaad29691918668",
            "edaad29691918668",
            "success"
        ])
    );
}

#[tokio::test]
async fn a_stalled_watch_is_an_error_and_not_a_failure() {
    let (etcd, relay, sidecar) = relayed().await;
    let sidecar = sidecar.flag("--check-period=300ms").start().await;
    relay.stall_watch();
    etcd.store(&config("one")).await;
    eventually("a round errs", async || {
        rounds(&sidecar, "error").await > 0.0
    })
    .await;
    assert_eq!(sidecar.metric(CHECKS, &[("status", "failure")]).await, 0.0);
}
