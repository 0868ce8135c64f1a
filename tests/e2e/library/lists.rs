//! Gets, the options of a list, and the detectors.

use std::process::Command;

use serde_json::Value;
use serde_json::value::RawValue;
use support::{Etcd, Sidecar, run};
use watchcache::client::{At, Client, ErrorKind, List, ListOptions};

use super::{NO_STREAMING, configmaps, relayed};
use crate::common::config;

fn names(list: &List<Value>) -> Vec<&str> {
    list.items.iter().map(|item| item.key().name()).collect()
}

#[tokio::test]
async fn a_list_honours_an_exact_revision_a_limit_and_a_selector() {
    let etcd = Etcd::start().await;
    let sidecar = Sidecar::on(etcd.url()).start().await;
    etcd.store(&config("x")).await;
    let then = etcd.store(&config("y").label("app", "web")).await;
    etcd.store(&config("z")).await;
    let client = Client::new(&sidecar.address("grpc")).unwrap();
    let (all, latest) = (configmaps(), ListOptions::default());
    let list = async |options| client.list::<Value>(&all, &options).await.unwrap();

    assert_eq!(names(&list(latest.clone()).await), ["x", "y", "z"]);
    let newer = list(latest.clone().at(At::NotOlderThan(then + 1))).await;
    assert_eq!((newer.items.len(), newer.revision), (3, then + 1));
    let exact = latest.clone().at(At::Exact(then));
    assert_eq!(names(&list(exact.clone()).await), ["x", "y"]);
    let first = list(exact.clone().limit(1)).await;
    assert_eq!(names(&first), ["x"]);
    let rest = list(exact.continue_from(first.continue_token.unwrap())).await;
    assert_eq!((names(&rest), rest.revision), (vec!["y"], then));

    let selected = async |labels: &str| {
        client
            .list::<Value>(&all.clone().labels(labels), &latest)
            .await
    };
    assert_eq!(names(&selected("app=web").await.unwrap()), ["y"]);
    assert_eq!(
        selected("a b").await.unwrap_err().kind(),
        ErrorKind::Invalid
    );

    let within = configmaps().namespace("a");
    let raw = client.get::<Box<RawValue>>(&within, "y").await.unwrap();
    assert!(raw.get().starts_with(r#"{"kind":"ConfigMap""#));
    let kind = async |name| client.get::<u8>(&within, name).await.unwrap_err().kind();
    assert_eq!(kind("y").await, ErrorKind::Decode);
    assert_eq!(kind("absent").await, ErrorKind::NotFound);
}

/// A process cannot safely set its own variables, so the test runs itself with each of them.
#[tokio::test]
async fn each_detector_catches_its_own_kind_of_list() {
    const STREAMING: &str = "KUBE_WATCHLIST_INCONSISTENCY_DETECTOR";
    const CACHED: &str = "KUBE_LIST_FROM_CACHE_INCONSISTENCY_DETECTOR";
    let is_on = |name| std::env::var(name).is_ok();
    if !is_on(STREAMING) && !is_on(CACHED) {
        for name in [STREAMING, CACHED] {
            let mut itself = Command::new(std::env::current_exe().unwrap());
            itself.arg("each_detector_catches").env(name, "true");
            assert!(run(itself, "").await.success().contains("1 passed"));
        }
        return;
    }
    let etcd = Etcd::start().await;
    etcd.store(&config("x").payload("value-1")).await;
    for (gates, name) in [
        ("--feature-gates=WatchList=true", STREAMING),
        (NO_STREAMING, CACHED),
    ] {
        let sidecar = Sidecar::on(etcd.url()).flag(gates).start().await;
        let (relay, client) = relayed(&sidecar);
        let list = async || {
            client
                .list::<Value>(&configmaps(), &ListOptions::default())
                .await
        };
        list().await.unwrap();
        relay.replace("value-1", "value-2");
        match list().await {
            Ok(_) => assert!(!is_on(name)),
            Err(error) => {
                assert_eq!((is_on(name), error.kind()), (true, ErrorKind::Inconsistent));
                assert!(error.to_string().contains("a/x"), "{error}");
            }
        }
    }
}
