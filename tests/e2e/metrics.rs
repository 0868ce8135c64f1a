//! The metrics, as a real Prometheus and promtool see them.

use std::process::Command;

use support::{Etcd, Http, Object, Port, Process, Sidecar, eventually, run, tool};

use crate::common::PODS;

const CONSISTENT: &str = "apiserver_watchcache_consistent_read_total";
const PODS_FROM_MIRROR: [(&str, &str); 4] = [
    ("group", ""),
    ("resource", "pods"),
    ("success", "true"),
    ("fallback", "false"),
];

#[tokio::test]
async fn prometheus_scrapes_the_consistent_reads() {
    let etcd = Etcd::start().await;
    let sidecar = Sidecar::on(etcd.url()).listen("metrics").start().await;
    assert_eq!(sidecar.metric(CONSISTENT, &PODS_FROM_MIRROR).await, 0.0);
    for query in ["", "", "?resourceVersion=0", "?limit=1"] {
        sidecar
            .http()
            .get(&format!("{PODS}{query}"))
            .await
            .success();
    }
    assert_eq!(
        sidecar
            .metric(
                "apiserver_watch_cache_consistent_read_total",
                &PODS_FROM_MIRROR
            )
            .await,
        3.0
    );

    let (folder, port) = (tempfile::tempdir().unwrap(), Port::reserve());
    let target = sidecar.address("metrics");
    let config = format!(
        "scrape_configs: [{{job_name: w, scrape_interval: 1s, static_configs: [{{targets: ['{target}']}}]}}]"
    );
    std::fs::write(folder.path().join("prometheus.yml"), config).unwrap();
    let mut command = Command::new(tool("prometheus"));
    command
        .current_dir(&folder)
        .args(["--config.file=prometheus.yml", "--storage.tsdb.path=data"]);
    command.arg(format!("--web.listen-address={}", port.address()));
    let prometheus = Process::spawn("prometheus", command);
    let (http, query) = (
        Http::new(&port.url()),
        format!("/api/v1/query?query=sum({CONSISTENT})"),
    );
    let scraped = async || {
        http.try_get(&query).await.is_ok_and(|reply| {
            reply.status == 200 && reply.json()["data"]["result"][0]["value"][1] == "3"
        })
    };
    prometheus
        .until("it has scraped the sidecar", scraped)
        .await;
}

#[tokio::test]
async fn promtool_accepts_every_metric_and_no_label_comes_from_a_request() {
    let etcd = Etcd::start().await;
    let sidecar = Sidecar::on(etcd.url())
        .flag("--check-period=300ms")
        .start()
        .await;
    etcd.store(&Object::pod("a", "web")).await;
    sidecar
        .http()
        .watch(&format!("{PODS}?watch=1"))
        .await
        .event()
        .await;
    for path in [
        PODS,
        "/api/v1/invented",
        "/apis/invented.example/v1/things",
        "/api/v1/namespaces/invented/pods",
    ] {
        sidecar.http().get(path).await;
    }
    eventually("a round ends", async || {
        !sidecar.logged("a digest round").is_empty()
    })
    .await;
    assert_eq!(
        sidecar
            .metric(
                "apiserver_watch_cache_events_received_total",
                &[("resource", "pods")]
            )
            .await,
        1.0
    );
    assert_eq!(
        sidecar
            .metric(
                "apiserver_cache_list_returned_objects_total",
                &[("resource", "pods")]
            )
            .await,
        1.0
    );
    let page = sidecar.metrics().await.0;
    assert!(!page.contains("invented"));
    let mut promtool = Command::new(tool("promtool"));
    promtool.args(["check", "metrics"]);
    run(promtool, page).await.success();
}

#[tokio::test]
async fn a_field_newer_than_the_schema_is_kept_in_protobuf_and_reported() {
    let etcd = Etcd::start().await;
    let sidecar = Sidecar::on(etcd.url()).start().await;
    // The payload's own field, number 2 of a ConfigMap, becomes number 15.
    let object = Object::config_map("a", "new").payload("future");
    let mut value = object.value();
    let entry = value
        .windows(9)
        .position(|bytes| bytes == b"\x0a\x07payload")
        .unwrap();
    value[entry - 2] = 15 << 3 | 2;
    etcd.put(object.key(), value).await;
    assert!(
        !sidecar
            .http()
            .get(&object.path())
            .await
            .success()
            .text()
            .contains("future")
    );
    assert!(
        sidecar
            .http()
            .accept(support::PROTOBUF)
            .get(&object.path())
            .await
            .text()
            .contains("future")
    );
    let flawed = async || {
        sidecar
            .metric("watchcache_objects_with_unknown_fields", &[])
            .await
    };
    eventually("it is counted", async || flawed().await == 1.0).await;
    assert_eq!(sidecar.logged("fields newer")[0]["key"], object.key());
    etcd.delete(object.key()).await;
    eventually("it is gone", async || flawed().await == 0.0).await;
}
