//! Gzip lists and streaming lists that are put together from cached runs.

use std::io::Read;
use std::process::Command;
use std::time::Duration;

use flate2::bufread::GzDecoder;
use futures_util::future::join_all;
use jiff::Timestamp;
use serde_json::{Value, json};
use support::{Etcd, Http, Object, PROTOBUF, Process, Sidecar, run, tool};
use tokio::time::sleep;

use crate::common::{CONFIGMAPS, config, store_all};

const STREAMING: &str =
    "watch=1&sendInitialEvents=true&resourceVersionMatch=NotOlderThan&allowWatchBookmarks=true";
const METADATA: &str = "as=PartialObjectMetadataList;v=v1;g=meta.k8s.io";

/// The reply, which must be one member with nothing after it; `None` if it is not compressed.
async fn inflated(http: &Http, path: &str) -> Option<Vec<u8>> {
    let reply = http.header("accept-encoding", "gzip").get(path).await;
    let reply = reply.success();
    if reply.header("content-encoding") != "gzip" {
        assert_eq!(reply.body, http.get(path).await.body, "{path}");
        return None;
    }
    let (mut decoder, mut plain) = (GzDecoder::new(&reply.body[..]), Vec::new());
    decoder.read_to_end(&mut plain).unwrap();
    assert_eq!(decoder.into_inner(), b"");
    Some(plain)
}

/// Of any size, and hardly compressible.
fn varied(random: &mut fastrand::Rng, index: usize) -> Object {
    let len = if index % 97 == 5 {
        300_000
    } else {
        random.usize(..6000)
    };
    let text = String::from_iter((0..len).map(|_| random.alphanumeric()));
    let half = ["even", "odd"][index % 2];
    let object = Object::config_map(&format!("space-{}", index % 3), &index.to_string());
    object.label("half", half).payload(&text)
}

#[tokio::test]
async fn a_list_inflates_to_the_plain_one_whatever_was_written_or_asked_before() {
    let (etcd, mut random) = (Etcd::start().await, fastrand::Rng::with_seed(1));
    store_all(&etcd, (0..300).map(|index| varied(&mut random, index))).await;
    let sidecar = Sidecar::on(etcd.url()).start().await;
    for round in 0..3 {
        let first = sidecar
            .http()
            .get(&format!("{CONFIGMAPS}?limit=77"))
            .await
            .json();
        let token = first["metadata"]["continue"].as_str().unwrap();
        for path in [
            CONFIGMAPS.to_owned(),
            format!("{CONFIGMAPS}?limit=77"),
            format!("{CONFIGMAPS}?limit=77&continue={token}"),
            format!("{CONFIGMAPS}?labelSelector=half!=even"),
            "/api/v1/namespaces/space-1/configmaps".to_owned(),
        ] {
            for media in ["application/json", PROTOBUF] {
                let http = sidecar.http().accept(media);
                let plain = http.get(&path).await.body;
                for reply in join_all([(); 2].map(|()| inflated(&http, &path))).await {
                    assert!(reply.as_deref() == Some(&plain[..]), "{path} as {media}");
                }
                let metadata = sidecar.http().accept(&format!("{media};{METADATA}"));
                assert_eq!(inflated(&metadata, &path).await, None, "it is small");
            }
        }
        etcd.delete(varied(&mut random, round * 3).key()).await;
        etcd.store(&varied(&mut random, 150 + round)).await;
        etcd.store(&varied(&mut random, 1000 + round)).await;
    }
}

#[tokio::test]
async fn a_write_or_a_page_adds_only_a_few_runs_to_the_cache() {
    let (etcd, mut random) = (Etcd::start().await, fastrand::Rng::with_seed(2));
    let text = String::from_iter((0..8000).map(|_| random.alphanumeric()));
    let object = |index: usize| config(index).payload(&text);
    store_all(&etcd, (0..2000).map(object)).await;
    let sidecar = Sidecar::on(etcd.url()).start().await;
    let cached_after = async |query: &str| {
        let http = sidecar.http().accept(PROTOBUF);
        inflated(&http, &format!("{CONFIGMAPS}?{query}"))
            .await
            .unwrap();
        sidecar
            .metric("watchcache_memory_bytes", &[("use", "render-cache")])
            .await
    };
    let whole = cached_after("").await;
    assert_eq!(cached_after("").await, whole);
    etcd.store(&object(500)).await;
    cached_after("limit=1000").await;
    let later = cached_after("").await;
    assert!(
        whole < later && later < whole * 1.05,
        "{whole}, then {later}"
    );
}

#[tokio::test]
async fn a_cached_row_never_shows_an_old_age() {
    let (etcd, created) = (Etcd::start().await, Timestamp::now().as_second() - 1);
    for name in ["a", "b", "c"] {
        let metadata = json!({
            "name": name, "namespace": "default", "annotations": {"long": "x".repeat(100_000)},
            "creationTimestamp": Timestamp::from_second(created).unwrap().to_string(),
        });
        let object = json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata});
        etcd.put(config(name).key(), object.to_string()).await;
    }
    let sidecar = Sidecar::on(etcd.url()).start().await;
    let http = sidecar
        .http()
        .accept("application/json;as=Table;v=v1;g=meta.k8s.io");
    for _ in 0..10 {
        let least = Timestamp::now().as_second() - created;
        let table = inflated(&http, CONFIGMAPS).await.unwrap();
        let right = least..=Timestamp::now().as_second() - created;
        let table: Value = serde_json::from_slice(&table).unwrap();
        for row in 0..3 {
            let age = table["rows"][row]["cells"][2].as_str().unwrap();
            assert!(
                right.clone().any(|seconds| age == format!("{seconds}s")),
                "{age} for {right:?}"
            );
        }
        sleep(Duration::from_millis(300)).await;
    }
}

#[tokio::test]
async fn go_curl_and_python_read_an_assembled_list() {
    let (etcd, mut random) = (Etcd::start().await, fastrand::Rng::with_seed(3));
    store_all(&etcd, (0..200).map(|index| varied(&mut random, index))).await;
    let sidecar = Sidecar::on(etcd.url()).start().await;
    let path = format!("{CONFIGMAPS}?pretty=false");
    let url = sidecar.url("http") + &path;
    let plain = inflated(&sidecar.http(), &path).await.unwrap();
    let (mut curl, mut python) = (
        Command::new("curl"),
        Command::new(tool("python-kubernetes")),
    );
    curl.args(["-sS", "--noproxy", "*", "--compressed", &url]);
    let program = "import sys, urllib3; sys.stdout.buffer.write(urllib3.request('GET', sys.argv[1], headers={'accept-encoding': 'gzip'}).data)";
    python.args(["-c", program, &url]);
    let kubectl = sidecar.kubectl();
    for command in [curl, python, kubectl.command(&["get", "--raw", &path])] {
        let name = command.get_program().to_owned();
        assert!(
            run(command, "").await.success().as_bytes() == plain,
            "{name:?}"
        );
    }
}

#[tokio::test]
async fn streaming_lists_are_compressed_from_1_37_and_later_events_are_not_held_back() {
    let (etcd, mut random) = (Etcd::start().await, fastrand::Rng::with_seed(4));
    store_all(&etcd, (0..100).map(|index| varied(&mut random, index))).await;
    let release = |minor| Sidecar::on(etcd.url()).flag(format!("--kubernetes-version=1.{minor}"));
    let (older, newer) = tokio::join!(release(36).start(), release(37).start());
    let path = format!("{CONFIGMAPS}?{STREAMING}&timeoutSeconds=1");
    let plain_watch = format!("{CONFIGMAPS}?watch=1&timeoutSeconds=1");
    let table = "application/json;as=Table;v=v1;g=meta.k8s.io";
    let (older_http, newer_http) = (older.http(), newer.http());
    let compressed = ["application/json", "application/json", PROTOBUF, table].map(async |media| {
        let http = newer.http().accept(media);
        let (inflated, plain) = tokio::join!(inflated(&http, &path), http.get(&path));
        assert!(inflated.as_deref() == Some(&plain.body[..]), "{media}");
    });
    let left_alone = tokio::join!(
        inflated(&older_http, &path),
        inflated(&newer_http, &plain_watch),
        join_all(compressed)
    );
    assert_eq!((left_alone.0, left_alone.1), (None, None));

    let kubectl = newer.kubectl();
    let command = kubectl.command(&["get", "--raw", &format!("{CONFIGMAPS}?{STREAMING}")]);
    let reader = Process::spawn("kubectl", command);
    let has = async |text: &str| reader.log().contains(text);
    reader
        .until("has the state", async || has("initial-events-end").await)
        .await;
    for (name, size) in [("small", 1), ("large", 200_000)] {
        etcd.store(&config(name).payload(&format!("{}{name}", "x".repeat(size))))
            .await;
        let end = format!("x{name}\"}}}}}}\n");
        reader
            .until("has the event", async || has(&end).await)
            .await;
    }
}
