//! The memory promise of docs/operations.md, against clients that read slowly or not at all.

use std::cell::Cell;
use std::time::Duration;

use bytes::Bytes;
use futures_util::future::join_all;
use http::Request;
use http_body_util::{BodyExt, Full};
use hyper::client::conn::http2::{self, SendRequest};
use hyper_util::rt::{TokioExecutor, TokioIo};
use prost::Message;
use support::{Etcd, PROTOBUF, Sidecar, eventually};
use tokio::net::TcpStream;
use tokio::time::{sleep, timeout};
use watchcache::proto::v1::{Encoding, GetRequest, ListRequest};

use crate::common::{
    CONFIGMAPS, THINGS, THINGS_DEFINITION, config, define_things, limited, store_all, store_thing,
    take,
};

const MIB: usize = 1 << 20;
/// The flags below keep the other budgets small, so that these would show.
const HISTORY: usize = 8 * MIB;
const ALLOWANCE: usize = 256 * MIB;

async fn start(etcd: &Etcd, history: usize) -> Sidecar {
    let sidecar = Sidecar::on(etcd.url())
        .listen("etcd")
        .flag("--render-cache-size=0");
    sidecar
        .flag(format!("--history-size={history}"))
        .start()
        .await
}

/// Runs `load`, and checks that memory keeps the promise throughout and that the metric adds up.
async fn within_promise<T>(
    sidecar: &Sidecar,
    what: &str,
    allowed: usize,
    load: impl Future<Output = T>,
) -> T {
    let ready = sidecar.process.resident();
    let peak = Cell::new(ready);
    let weigh = async {
        loop {
            sleep(Duration::from_millis(100)).await;
            peak.set(peak.get().max(sidecar.process.resident()));
        }
    };
    let last = Cell::new((0, 0));
    let adds_up = async || {
        let counted = sidecar.metric("watchcache_memory_bytes", &[]).await as usize;
        let resident = sidecar.process.resident();
        last.set((counted / MIB, resident / MIB));
        counted.abs_diff(resident) <= (resident / 4).max(64 * MIB)
    };
    let settle = async {
        let held = load.await;
        let added_up = timeout(
            Duration::from_secs(20),
            eventually("the metric adds up", adds_up),
        )
        .await;
        println!(
            "{what}: the metric and the resident size, in MiB: {:?}",
            last.get()
        );
        added_up.map(|()| held).expect("the metric adds up")
    };
    let held = tokio::select! {
        held = settle => held,
        () = weigh => unreachable!(),
    };
    let grown = peak.get() - ready;
    println!(
        "{what}: {} MiB more than the {} when ready",
        grown / MIB,
        ready / MIB
    );
    assert!(grown < allowed, "{what}");
    held
}

/// An HTTP/2 connection on which each unread stream takes 64 KiB and holds up no other.
pub async fn connect(address: &str) -> SendRequest<Full<Bytes>> {
    let io = TokioIo::new(TcpStream::connect(address).await.unwrap());
    let mut builder = http2::Builder::new(TokioExecutor::new());
    builder
        .initial_stream_window_size(64 << 10)
        .initial_connection_window_size(1 << 30);
    let (sender, connection) = builder.handshake(io).await.unwrap();
    tokio::spawn(connection);
    sender
}

pub fn get(path: &str, headers: &[(&str, &str)]) -> Request<Full<Bytes>> {
    let request = Request::get(format!("http://localhost{path}"));
    let request = headers.iter().fold(request, |request, (name, value)| {
        request.header(*name, *value)
    });
    request.body(Full::default()).unwrap()
}

fn call(method: &str, message: &[u8]) -> Request<Full<Bytes>> {
    let framed = [&[0][..], &(message.len() as u32).to_be_bytes(), message].concat();
    let request = Request::post(format!("http://localhost{method}"))
        .header("content-type", "application/grpc");
    request.body(framed.into()).unwrap()
}

/// Leaves `count` replies unread, while a prompt client on one of the same connections is served.
async fn unread(
    etcd: &Etcd,
    what: &str,
    listener: &str,
    count: usize,
    request: Request<Full<Bytes>>,
) {
    let sidecar = start(etcd, HISTORY).await;
    let address = sidecar.address(listener);
    let connections = join_all((0..count.div_ceil(500)).map(|_| connect(&address))).await;
    let send = |index: usize| {
        connections[index / 500]
            .clone()
            .send_request(request.clone())
    };
    let read = async || {
        send(0)
            .await
            .unwrap()
            .into_body()
            .collect()
            .await
            .unwrap()
            .to_bytes()
            .len()
    };
    let expected = read().await;
    assert!(expected > 900_000, "{what}");
    let load = async {
        let (replies, length) = tokio::join!(join_all((0..count).map(send)), read());
        assert_eq!((length, read().await), (expected, expected), "{what}");
        replies
    };
    let replies = within_promise(&sidecar, what, HISTORY + ALLOWANCE, load).await;
    assert!(
        limited(&sidecar, "reply-memory").await > 0.0,
        "{what} never filled the budget"
    );

    drop((replies, connections));
    let used = async || {
        sidecar
            .metric("watchcache_memory_bytes", &[("use", "replies")])
            .await
    };
    eventually("nothing stays behind", async || used().await == 0.0).await;
}

#[tokio::test]
async fn unread_gets_stay_within_the_promise() {
    let (etcd, large) = (Etcd::start().await, config("large").size(1_000_000));
    etcd.store(&large).await;
    unread(
        &etcd,
        "gets",
        "http",
        800,
        get(&large.path(), &[("accept", PROTOBUF)]),
    )
    .await;
    let request = GetRequest {
        resource: "configmaps".into(),
        namespace: "a".into(),
        name: "large".into(),
        encoding: Encoding::Protobuf.into(),
        ..GetRequest::default()
    };
    let request = call("/watchcache.v1.WatchCache/Get", &request.encode_to_vec());
    unread(&etcd, "gRPC gets", "grpc", 400, request).await;
}

/// 2 MB of ConfigMaps that do not compress.
async fn noisy() -> Etcd {
    let etcd = Etcd::start().await;
    let noise = || String::from_iter((0..8000).map(|_| fastrand::alphanumeric()));
    store_all(&etcd, (0..120).map(|i| config(i).payload(&noise()))).await;
    store_all(&etcd, (120..240).map(|i| config(i).payload(&noise()))).await;
    etcd
}

#[tokio::test]
async fn unread_lists_stay_within_the_promise() {
    let etcd = noisy().await;
    let streaming = format!(
        "{CONFIGMAPS}?watch=1&sendInitialEvents=true&resourceVersionMatch=NotOlderThan&timeoutSeconds=1"
    );
    unread(
        &etcd,
        "streaming lists",
        "http",
        2500,
        get(&streaming, &[("accept", PROTOBUF)]),
    )
    .await;
    let request = ListRequest {
        resource: "configmaps".into(),
        encoding: Encoding::Protobuf.into(),
        ..ListRequest::default()
    };
    let request = call("/watchcache.v1.WatchCache/List", &request.encode_to_vec());
    unread(&etcd, "gRPC lists", "grpc", 900, request).await;
    let request = call(
        "/etcdserverpb.KV/Range",
        b"\x0a\x0a/registry/\x12\x0a/registry0",
    );
    unread(&etcd, "ranges", "etcd", 1500, request).await;
}

#[tokio::test]
async fn unread_gzip_lists_stay_within_the_promise() {
    let request = get(
        CONFIGMAPS,
        &[("accept", PROTOBUF), ("accept-encoding", "gzip")],
    );
    unread(&noisy().await, "gzip lists", "http", 900, request).await;
}

#[tokio::test]
async fn slow_lists_do_not_each_keep_an_old_mirror() {
    let etcd = Etcd::start().await;
    let rewrite = async || {
        for index in 0..100 {
            etcd.store(&config(index).size(500_000)).await;
        }
    };
    rewrite().await;
    let sidecar = start(&etcd, HISTORY).await;
    let mut connection = connect(&sidecar.address("http")).await;
    let request = get(CONFIGMAPS, &[("accept", PROTOBUF)]);
    let load = async {
        let mut readers = tokio::task::JoinSet::new();
        for _ in 0..12 {
            let mut body = connection
                .send_request(request.clone())
                .await
                .unwrap()
                .into_body();
            readers.spawn(async move {
                while let Some(Ok(_)) = body.frame().await {
                    sleep(Duration::from_millis(50)).await;
                }
            });
            rewrite().await;
        }
        let prompt = connection.send_request(request.clone()).await.unwrap();
        assert!(prompt.into_body().collect().await.unwrap().to_bytes().len() > 50_000_000);
        readers
    };
    within_promise(&sidecar, "slow lists", HISTORY + ALLOWANCE, load).await;
}

#[tokio::test]
async fn history_keeps_its_budget_when_every_write_changes_many_labels() {
    let (etcd, budget) = (Etcd::start().await, 16 * MIB);
    let labelled = |write: usize| {
        let labels = (0..30).map(|label| (format!("label-{label}"), format!("{write}-{label}")));
        labels.fold(config(write * 7 % 2000), |object, (key, value)| {
            object.label(&key, &value)
        })
    };
    store_all(&etcd, (0..2000).map(labelled)).await;
    let sidecar = start(&etcd, budget).await;
    let load = async {
        let last = store_all(&etcd, (2000..12_000).map(labelled)).await as f64;
        let reached = async || sidecar.metric("watchcache_mirror_revision", &[]).await >= last;
        eventually("the mirror has them all", reached).await;
    };
    // No client is at work here, so most of the allowance must stay unused.
    within_promise(&sidecar, "labels", budget + 64 * MIB, load).await;
}

#[tokio::test]
async fn a_deleted_resource_leaves_no_metric_behind() {
    let etcd = Etcd::start().await;
    define_things(&etcd, &["a"]).await;
    let sidecar = Sidecar::on(etcd.url())
        .flag("--check-period=200ms")
        .start()
        .await;
    store_thing(&etcd, serde_json::json!({})).await;
    let mut watch = sidecar.http().watch(&format!("{THINGS}?watch=1")).await;
    assert_eq!(
        take(&mut watch, 1).await.len(),
        sidecar.http().get(THINGS).await.names().len()
    );
    let series = async || sidecar.metrics().await.0.matches("example.com").count();
    assert!(series().await > 20);
    etcd.delete(THINGS_DEFINITION).await;
    eventually("its series are gone", async || series().await == 0).await;
}
