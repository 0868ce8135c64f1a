//! The scrape configuration, the alerts and the dashboard, in a real Prometheus.

use std::process::Command;

use serde_json::{Value, json};
use support::{Etcd, Http, Port, Process, Sidecar, run, tool};

use super::{items, path, read, text};
use crate::common::{CONFIGMAPS, config};

fn yaml(file: &str) -> Value {
    serde_saphyr::from_str(&read(file)).unwrap()
}

fn alerts() -> Vec<Value> {
    items(&yaml("deploy/prometheus/alerts.yaml")["groups"][0]["rules"])
        .cloned()
        .collect()
}

#[tokio::test]
async fn every_alert_passes_its_test_and_has_its_remedy() {
    for args in [
        ["check", "config", "prometheus.yaml"],
        ["test", "rules", "alerts.test.yaml"],
    ] {
        let mut promtool = Command::new(tool("promtool"));
        promtool.current_dir(path("deploy/prometheus")).args(args);
        run(promtool, "").await.success();
    }
    for alert in alerts() {
        for file in ["deploy/prometheus/alerts.test.yaml", "docs/operations.md"] {
            let name = text(&alert["alert"]);
            assert!(read(file).contains(name), "{file} lacks {name}");
        }
    }
}

/// The series that an expression reads: `name` or `name{labels}`.
fn selectors(expression: &str) -> Vec<&str> {
    let mut found = Vec::new();
    for prefix in ["watchcache_", "apiserver_", "process_", "up{"] {
        for (start, _) in expression.match_indices(prefix) {
            let rest = &expression[start..];
            let name = rest
                .find(|c: char| !c.is_ascii_lowercase() && c != '_')
                .unwrap_or(rest.len());
            let end = if rest[name..].starts_with('{') {
                rest.find('}').unwrap() + 1
            } else {
                name
            };
            if !expression[..start].ends_with('_') {
                found.push(&rest[..end]);
            }
        }
    }
    assert!(!found.is_empty(), "{expression}");
    found
}

#[tokio::test]
async fn every_panel_and_every_alert_finds_its_data() {
    let etcd = Etcd::start().await;
    let sidecar = Sidecar::on(etcd.url())
        .listen("metrics")
        .flag("--check-period=1s");
    let sidecar = sidecar.flag("--max-selector-length=8B").start().await;
    etcd.put("/registry/pods/a/broken", "broken").await;
    let newer = r#"{"apiVersion":"v1","kind":"ConfigMap","metadata":{"name":"newer"},"future":1}"#;
    etcd.put("/registry/configmaps/a/newer", newer).await;

    // Discovery is exchanged for what it would find, so the relabelling is the shipped one.
    let found = |container, port| {
        json!({"targets": [sidecar.address("metrics")], "labels": {
            "__meta_kubernetes_namespace": "kube-system",
            "__meta_kubernetes_pod_name": format!("{container}-{port}"),
            "__meta_kubernetes_pod_container_name": container,
            "__meta_kubernetes_pod_container_port_name": port,
        }})
    };
    let mut settings = yaml("deploy/prometheus/prometheus.yaml");
    settings["rule_files"] = json!([path("deploy/prometheus/alerts.yaml")]);
    let job = &mut settings["scrape_configs"][0];
    job.as_object_mut()
        .unwrap()
        .remove("kubernetes_sd_configs")
        .unwrap();
    job["scrape_interval"] = json!("1s");
    job["static_configs"] = json!([
        found("watchcache", "metrics"),
        found("watchcache", "grpc"),
        found("etcd", "metrics")
    ]);
    let (folder, port) = (tempfile::tempdir().unwrap(), Port::reserve());
    std::fs::write(folder.path().join("settings"), settings.to_string()).unwrap();
    let mut command = Command::new(tool("prometheus"));
    command
        .current_dir(&folder)
        .args(["--config.file=settings", "--storage.tsdb.path=data"]);
    command.arg(format!("--web.listen-address={}", port.address()));
    let (prometheus, api) = (
        Process::spawn("prometheus", command),
        Http::new(&port.url()),
    );
    prometheus
        .until("is ready", async || api.is_ok("/-/ready").await)
        .await;
    let query = async |expression: &str| {
        let expression: String = form_urlencoded::byte_serialize(expression.as_bytes()).collect();
        api.get(&format!("/api/v1/query?query={expression}"))
            .await
            .success()
            .json()["data"]["result"]
            .take()
    };

    let dashboard: Value = serde_json::from_str(&read("deploy/grafana/watchcache.json")).unwrap();
    let panels = items(&dashboard["panels"]).flat_map(|panel| items(&panel["targets"]));
    let mut expressions: Vec<_> = panels.map(|target| text(&target["expr"])).collect();
    assert!(expressions.len() >= 18);
    expressions.extend(selectors(text(
        &dashboard["templating"]["list"][1]["query"],
    )));
    let alerts = alerts();
    expressions.extend(
        alerts
            .iter()
            .flat_map(|alert| selectors(text(&alert["expr"]))),
    );
    // Only Linux has the standard metrics of a process.
    expressions.retain(|expression| cfg!(target_os = "linux") || !expression.contains("process_"));
    let http = sidecar.http();
    for expression in expressions {
        let expression = expression
            .replace("$instance", ".*")
            .replace("$__rate_interval", "1m");
        let has_data = async || {
            etcd.store(&config("busy")).await;
            http.get(CONFIGMAPS).await.success();
            http.get(&format!("{CONFIGMAPS}?labelSelector=past-the-limit"))
                .await;
            items(&query(&expression).await).any(|series| series["value"][1] != "NaN")
        };
        prometheus
            .until(&format!("has data for {expression}"), has_data)
            .await;
    }
    let targets = api.get("/api/v1/targets").await.json();
    let kept =
        items(&targets["data"]["activeTargets"]).map(|target| text(&target["labels"]["instance"]));
    assert_eq!(kept.collect::<Vec<_>>(), ["kube-system/watchcache-metrics"]);
}
