//! What the chart renders and what it refuses, with no cluster.

use std::process::Command;

use serde_json::Value;
use support::{Output, run, tool};

use super::{items, path, read, text};

/// With a Secret's name, since making a certificate is slow.
async fn template(args: &[&str]) -> Output {
    let home = tempfile::tempdir().unwrap();
    let mut helm = Command::new(tool("helm"));
    helm.env_clear()
        .env("HOME", home.path())
        .args(["template", "cache", &path("deploy/helm/watchcache")])
        .args(["--namespace=ops", "--kube-version=1.34.3"])
        .arg("--set=tls.secretName=given")
        .args(args);
    run(helm, "").await
}

async fn objects(args: &[&str]) -> Vec<Value> {
    let rendered = template(args).await.success();
    let documents = rendered.split("---\n").filter(|it| !it.trim().is_empty());
    Vec::from_iter(documents.map(|document| serde_saphyr::from_str(document).unwrap()))
}

fn find<'a>(objects: &'a [Value], kind: &str) -> &'a Value {
    let object = objects.iter().find(|object| object["kind"] == kind);
    object.unwrap_or_else(|| panic!("there is no {kind}"))
}

#[tokio::test]
async fn every_option_renders() {
    let objects = objects(&[
        "--set=serviceMonitor.enabled=true,serviceMonitor.labels.release=mine,alerts.enabled=true",
        "--set=memory.mirror=3Gi,memory.history=1Gi,memory.renderCache=100Mi,memory.replies=16Mi",
        "--set=etcd.overrides={/events#https://b:1,events.k8s.io/events#https://b:1}",
        "--set=hostFiles.clientCa=,hostFiles.serviceAccountKey=,extraArgs={--access-log}",
        "--set=audit.policy=rules,audit.hostDirectory=,redirect.enabled=true",
        "--api-versions=admissionregistration.k8s.io/v1/MutatingAdmissionPolicy",
        "--api-versions=admissionregistration.k8s.io/v1beta1/MutatingAdmissionPolicy",
    ])
    .await;
    for object in &objects {
        let labels = &object["metadata"]["labels"];
        assert_eq!(labels["app.kubernetes.io/instance"], "cache", "{object}");
        assert_ne!(object["kind"], "Secret");
    }
    let pod = &find(&objects, "DaemonSet")["spec"]["template"]["spec"];
    let container = &pod["containers"][0];
    let image = concat!("localhost/watchcache:", env!("CARGO_PKG_VERSION"));
    assert_eq!(container["image"], image);
    // Two mirrors of each of two etcds, the other budgets, and connections.
    let limit = format!("{}Mi", 4 * 3072 + 1024 + 100 + 16 + 512);
    assert_eq!(container["resources"]["limits"]["memory"], limit);
    let args = Vec::from_iter(items(&container["args"]).map(text));
    for arg in [
        "--access-log",
        "--audit-log-path=-",
        "--max-mirror-size=3Gi",
    ] {
        assert!(args.contains(&arg), "no {arg} in {args:?}");
    }
    for absent in ["--client-ca-file", "--service-account-"] {
        assert!(!args.iter().any(|arg| arg.starts_with(absent)), "{args:?}");
    }
    let host_paths = items(&pod["volumes"]).filter_map(|volume| volume.get("hostPath"));
    assert_eq!(host_paths.count(), 3);

    let policy = find(&objects, "MutatingAdmissionPolicy");
    assert_eq!(policy["apiVersion"], "admissionregistration.k8s.io/v1");
    let alerts: Value = serde_saphyr::from_str(&read("deploy/prometheus/alerts.yaml")).unwrap();
    assert_eq!(find(&objects, "PrometheusRule")["spec"], alerts);
    let (monitor, service) = (find(&objects, "ServiceMonitor"), find(&objects, "Service"));
    assert_eq!(monitor["metadata"]["labels"]["release"], "mine");
    let job = &service["metadata"]["labels"][text(&monitor["spec"]["jobLabel"])];
    assert_eq!(job, "watchcache", "the alerts would find no series");
    let tls = &monitor["spec"]["endpoints"][0]["tlsConfig"];
    assert_eq!(tls["serverName"], "cache-watchcache.ops.svc");
    assert_eq!(tls["ca"]["secret"]["name"], "given");
}

#[tokio::test]
async fn values_that_cannot_work_are_refused() {
    for (values, message) in [
        ("memory.miror=1Gi", "miror"),
        ("memory.mirror=1.5GB", "mirror"),
        ("hostFiles.serviceAccountKey=/pki/sa.key", "must never hold"),
        ("hostFiles.etcdKey=/pki/etcd/ca.key", "must never hold"),
        ("extraArgs={--max-mirror-size=9Gi}", "the chart sets itself"),
        (
            "redirect.enabled=true,tls.secretName=",
            "needs tls.secretName",
        ),
        ("redirect.enabled=true", "does not serve"),
    ] {
        let refusal = template(&["--set", values]).await.failure();
        assert!(refusal.contains(message), "{values}: {refusal}");
    }
}

/// helm reads nothing outside a chart, and warns of every link.
#[test]
fn the_charts_files_are_copies_of_the_plain_manifests() {
    for (source, copy) in [
        ("grafana/watchcache.json", "dashboard.json"),
        ("prometheus/alerts.yaml", "alerts.yaml"),
        ("rbac/flowschema.yaml", "flowschema.yaml"),
        ("rbac/reviews.yaml", "reviews.yaml"),
        ("rbac/watchcache.yaml", "static-pod.yaml"),
    ] {
        let source = format!("deploy/{source}");
        let copy = format!("deploy/helm/watchcache/files/{copy}");
        assert!(read(&source) == read(&copy), "run: cp {source} {copy}");
    }
}
