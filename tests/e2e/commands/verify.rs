//! `verify` on a cluster with many like differences, and with a second etcd.

use serde_json::{Value, json};
use support::{ApiServer, Etcd, Object, Relay, Sidecar};

use super::{on, rows};
use crate::common::store_all;

#[tokio::test]
async fn differences_are_grouped_and_can_be_ignored() {
    let etcd = Etcd::start().await;
    let api = ApiServer::on(etcd.url()).start().await;
    let labelled = |n| {
        Object::config_map("default", &format!("c{n}"))
            .label("app.io/tier", &format!("tier-{n}-old"))
    };
    store_all(&etcd, (0..3).map(labelled)).await;
    // The sidecar's watch repeats the last revision, which the relay must not alter.
    etcd.put("outside", "").await;
    let relay = Relay::to(etcd.address());
    let sidecar = Sidecar::on(relay.url()).start().await;
    for n in 0..3 {
        relay.replace(format!("tier-{n}-old"), format!("tier-{n}-new"));
        etcd.store(&labelled(n)).await;
        sidecar.http().get(&labelled(n).path()).await.success();
        assert!(!relay.is_armed());
    }
    let verify = async |flags: &str| {
        on(
            &sidecar,
            &format!("verify --kubeconfig {} {flags}", api.kubeconfig()),
        )
        .await
    };

    let field = r".metadata.labels.app\.io/tier";
    let output = verify("--ignore data.absent").await;
    let lines = rows(&output.stdout);
    let found = Vec::from_iter(lines.iter().filter(|line| !line.starts_with("skipped")));
    let example = r#"configmaps default/c0 differs at .metadata.labels.app.io/tier: "tier-0-old" in kube-apiserver, "tier-0-new" in watchcache"#;
    assert_eq!(
        found[..3],
        [
            "ignored data.absent differs in 0 objects",
            &format!("configmaps {field}: 3 objects"),
            example
        ]
    );
    assert!(found[3].ends_with(": 3 differ.") && output.failure().contains("differ in 3"));

    let report: Value = serde_json::from_str(&verify("-ojson").await.stdout).unwrap();
    let example = json!({"key": "default/c0", "path": ".metadata.labels.app.io/tier", "apiserver": r#""tier-0-old""#, "watchcache": r#""tier-0-new""#});
    assert_eq!(
        report["differences"],
        json!([{"resource": "configmaps", "field": field, "objects": 3, "example": example}])
    );
    let mut compared = report["compared"].as_array().unwrap().iter();
    let configmaps = compared.find(|r| r["resource"] == "configmaps").unwrap();
    assert_eq!(configmaps["differing"][2]["key"], "default/c2");

    let lines = rows(&verify(&format!("--ignore {field}")).await.success());
    assert!(
        lines.contains(&format!("ignored {field} differs in 3 objects")),
        "{lines:#?}"
    );
    assert!(
        verify("--ignore .data[")
            .await
            .failure()
            .contains("not closed")
    );
}

#[tokio::test]
async fn a_resource_in_another_etcd_is_named_whether_that_etcd_is_behind_or_ahead() {
    let (etcd, behind, ahead) = tokio::join!(Etcd::start(), Etcd::start(), Etcd::start());
    let overrides = format!(
        "--etcd-servers-overrides=/events#{},/pods#{}",
        behind.url(),
        ahead.url()
    );
    let api = ApiServer::on(etcd.url()).flag(overrides).start().await;
    let far = etcd.revision().await + 200;
    while ahead.put("filler", "").await < far {}
    let sidecar = Sidecar::on(etcd.url()).start().await;

    let output = on(
        &sidecar,
        &format!("verify --kubeconfig {} -ojson", api.kubeconfig()),
    )
    .await;
    let report: Value = serde_json::from_str(&output.stdout).unwrap();
    let failed = report["failed"].as_array().unwrap();
    let names = Vec::from_iter(failed.iter().map(|left| &left["resource"]));
    assert_eq!(names, ["events", "pods", "events.events.k8s.io"]);
    for reason in failed.iter().map(|left| left["reason"].as_str().unwrap()) {
        assert!(
            reason.contains("another etcd") && reason.contains("--etcd-servers-overrides"),
            "{reason}"
        );
    }
    assert_eq!(report["differences"], json!([]));
    assert!(output.failure().contains("failed for 3 of the resources"));
}
