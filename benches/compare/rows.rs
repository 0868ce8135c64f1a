//! The main table. Each row is one function, which measures one server.

use std::time::{Duration, Instant};

use futures_util::future::{LocalBoxFuture, join_all};
use serde_json::json;
use support::PROTOBUF;

use crate::bench::{Bench, Server};
use crate::client::{self, LISTS, Watcher, cpu, get, warm_cpu};
use crate::pods::{self, ALL};
use crate::report::{self, Comparison, Figure, Figures};
use crate::{clients, programs};

struct Row {
    name: &'static str,
    measure: for<'a> fn(&'a Bench, &'a Server) -> LocalBoxFuture<'a, Figure>,
}

macro_rules! rows {
    ($($name:literal => $measure:path,)*) => {
        &[$(Row { name: $name, measure: |bench, server| Box::pin(async move { $measure(bench, server).await.into() }) }),*]
    };
}

/// In the order in which they run. A time is the server's CPU time unless its name says otherwise.
const ROWS: &[Row] = rows! {
    "Protobuf list with gzip, first time" => clients::first_list,
    "The same, repeated: an informer's start" => clients::list,
    "Its bytes on the wire" => clients::list_size,
    "The same, after 1% of the pods are rewritten" => clients::list_after_writes,
    "Ten of those at once" => clients::lists_at_once,
    "Protobuf with gzip, in pages of 500" => clients::protobuf_pages,
    "JSON with gzip, in pages of 500" => clients::json_pages,
    "Table with gzip, in pages of 500, first time" => clients::first_table_pages,
    "The same, repeated, of pods whose ages change each second" => clients::table_pages,
    "Metadata with gzip, in pages of 500" => clients::metadata_pages,
    "Streaming list, protobuf" => clients::streaming_list,
    "Streaming list, metadata" => clients::streaming_metadata,
    "status.phase!=Running, no match" => clients::by_field,
    "labelSelector=!app, no match" => clients::by_missing_label,
    "Any restartCount>0, no match, against a JSON list" => clients::by_path,
    "kubectl get pods -A, both servers" => programs::kubectl,
    "A start of the controller manager, both servers" => programs::controller_manager,
    "Peak memory so far" => peak_memory,
    "JSON list, first time" => first_json_list,
    "JSON list, repeated" => json_list,
    "Protobuf list" => protobuf_list,
    "Streaming list, JSON" => streaming_list,
    "List by label, 1 pod in 200" => list_by_label,
    "List by node, 50 pods" => list_by_node,
    "Consistent get, 32 connections, all processes" => consistent_get,
    "The same, of objects never asked for before" => reviewed_get,
    "Consistent list after a write: median latency" => consistent_list,
    "One event to one of 500 watchers" => event,
    "The same in protobuf, 100 on one HTTP/2 connection" => shared_event,
    "Start to first list: wall time" => start_up,
    "Memory when ready" => memory_when_ready,
    "Peak memory over all of the above" => peak_memory,
    "Table of old pods with gzip, in pages of 500" => clients::table_pages_of_old_pods,
};

pub const BY_LABEL: &str = "/api/v1/pods?labelSelector=app=app-007";
pub const BY_NODE: &str = "/api/v1/pods?fieldSelector=spec.nodeName=node-00007";
pub const CONNECTIONS: u32 = 32;
pub const SMALL_LISTS: u32 = 1000;

pub async fn run(bench: &Bench, wanted: &str) -> Vec<Comparison> {
    let (_running, sidecar) = bench.sidecar(&[]).await;
    let mut results = Vec::new();
    for row in chosen(wanted) {
        eprintln!("Measuring: {}", row.name);
        let reference = (row.measure)(bench, &bench.apiserver).await;
        // kube-apiserver collects the garbage of that work after it has answered.
        bench.settle().await;
        let ours = (row.measure)(bench, &sidecar).await;
        results.push(Comparison::new(row.name, reference, ours));
    }
    report::table(["Work", "kube-apiserver", "watchcache"], &results);
    eprintln!("Comparing the two servers' answers");
    pods::compare(bench, &sidecar).await;
    results
}

/// The same rows, of a new sidecar alone.
pub async fn figures(bench: &Bench, wanted: &str) -> Figures {
    let (_running, sidecar) = bench.sidecar(&[]).await;
    let mut figures = Vec::new();
    for row in chosen(wanted) {
        figures.push((row.name.into(), (row.measure)(bench, &sidecar).await));
    }
    figures
}

fn chosen(wanted: &str) -> impl Iterator<Item = &'static Row> {
    ROWS.iter()
        .filter(|row| wanted.split('|').any(|text| row.name.contains(text)))
}

async fn first_json_list(_: &Bench, server: &Server) -> Duration {
    cpu(server, 1, async || get(&server.http, ALL).await).await
}

async fn json_list(_: &Bench, server: &Server) -> Duration {
    cpu(server, LISTS, async || get(&server.http, ALL).await).await
}

async fn protobuf_list(_: &Bench, server: &Server) -> Duration {
    let http = server.http.accept(PROTOBUF);
    warm_cpu(server, LISTS, async || get(&http, ALL).await).await
}

async fn streaming_list(_: &Bench, server: &Server) -> Duration {
    cpu(server, LISTS / 2, async || {
        client::streaming_list(&server.http, ALL).await
    })
    .await
}

async fn list_by_label(_: &Bench, server: &Server) -> Duration {
    warm_cpu(server, SMALL_LISTS, async || {
        get(&server.http, BY_LABEL).await
    })
    .await
}

async fn list_by_node(_: &Bench, server: &Server) -> Duration {
    warm_cpu(server, SMALL_LISTS, async || {
        get(&server.http, BY_NODE).await
    })
    .await
}

/// Each connection polls one pod, so the sidecar remembers that it may.
async fn consistent_get(bench: &Bench, server: &Server) -> Duration {
    gets(bench, server, 500, |connection, _| connection).await
}

/// RBAC can name objects, so the sidecar asks kube-apiserver about each of these.
async fn reviewed_get(bench: &Bench, server: &Server) -> Duration {
    gets(bench, server, 100, |connection, get| {
        get * CONNECTIONS + connection
    })
    .await
}

/// The CPU time of one get, in every process that takes part. `pod` chooses what each one reads.
async fn gets(bench: &Bench, server: &Server, each: u32, pod: fn(u32, u32) -> u32) -> Duration {
    let readers = |each: u32| {
        join_all((0..CONNECTIONS).map(move |connection| async move {
            for index in 0..each {
                let (namespace, name) = pods::name(pod(connection, index) % bench.pods);
                get(
                    &server.http,
                    &format!("/api/v1/namespaces/{namespace}/pods/{name}"),
                )
                .await;
            }
        }))
    };
    let etcd = bench.etcd_usage();
    let spent = || bench.cpu_with_apiserver(server) + etcd.cpu();
    readers(1).await;
    let before = spent();
    readers(each).await;
    (spent() - before) / (CONNECTIONS * each)
}

/// A write to another resource moves etcd's revision but sends no event for pods, so the server
/// has to find out that its pods are current. Writes and lists alternate with no pause.
async fn consistent_list(bench: &Bench, server: &Server) -> Duration {
    let (namespace, name) = pods::name(0);
    let path = format!("/api/v1/namespaces/{namespace}/pods?fieldSelector=metadata.name={name}");
    let mut samples = Vec::new();
    for _ in 0..51 {
        let object = json!({"metadata": {"generateName": "elsewhere-"}});
        bench
            .api
            .create("/api/v1/namespaces/default/configmaps", object)
            .await;
        let written = bench.etcd.revision().await;
        let start = Instant::now();
        let reply = server.http.get(&path).await;
        samples.push(start.elapsed());
        assert_eq!(reply.names().len(), 1);
        assert!(reply.revision() >= written, "the list is stale: {reply:?}");
    }
    report::percentile(samples, 50)
}

/// Each event is delivered before the next is written, so no server can send two in one write.
async fn event(bench: &Bench, server: &Server) -> Duration {
    const WATCHERS: usize = 500;
    let mut watchers =
        Watcher::open_all(bench, server, std::iter::repeat_n(String::new(), WATCHERS)).await;
    let each = async || client::deliver(bench, bench.template.copy(0), &mut watchers).await;
    warm_cpu(server, 400, each).await / WATCHERS as u32
}

/// As controllers watch.
async fn shared_event(bench: &Bench, server: &Server) -> Duration {
    const WATCHERS: u32 = 100;
    let (http, revision) = (
        server.http.http2().accept(PROTOBUF),
        bench.etcd.revision().await,
    );
    let mut watchers = Vec::new();
    for _ in 0..WATCHERS {
        watchers.push(Watcher::open(&http, revision, "").await);
    }
    let each = async || client::deliver(bench, bench.template.copy(0), &mut watchers).await;
    warm_cpu(server, 1000, each).await / WATCHERS
}

async fn start_up(_: &Bench, server: &Server) -> Duration {
    server.start_up
}

async fn memory_when_ready(_: &Bench, server: &Server) -> u64 {
    server.memory_when_ready
}

async fn peak_memory(_: &Bench, server: &Server) -> u64 {
    server.usage.peak_memory()
}
