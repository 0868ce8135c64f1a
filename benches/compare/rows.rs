//! The table's rows: each is one function, which measures one server.

use std::time::{Duration, Instant};

use futures_util::future::LocalBoxFuture;
use serde_json::json;
use support::{Http, PROTOBUF, within};

use crate::bench::{Bench, Server};
use crate::pods;
use crate::report::Figure;

pub struct Row {
    pub name: &'static str,
    pub measure: for<'a> fn(&'a Bench, &'a Server) -> LocalBoxFuture<'a, Figure>,
}

macro_rules! rows {
    ($($name:literal => $measure:ident,)*) => {
        &[$(Row { name: $name, measure: |bench, server| Box::pin($measure(bench, server)) }),*]
    };
}

/// In the order in which they run.
pub const ROWS: &[Row] = rows! {
    "JSON list, repeated: server CPU" => json_list,
    "Protobuf list: server CPU" => protobuf_list,
    "Consistent list after a write elsewhere: median latency" => consistent_list,
    "Memory when ready" => memory_when_ready,
    "Peak memory over all of the above" => peak_memory,
};

/// Enough for Go's collector, which runs every few lists, to be paid for at its usual rate.
const LISTS: u32 = 10;
const LATENCY_SAMPLES: usize = 51;

async fn json_list(_: &Bench, server: &Server) -> Figure {
    cpu_of_list(server, "application/json").await
}

async fn protobuf_list(_: &Bench, server: &Server) -> Figure {
    cpu_of_list(server, PROTOBUF).await
}

/// The mean over consistent lists of all pods, after one that is not counted.
async fn cpu_of_list(server: &Server, media: &str) -> Figure {
    let http = server.http.accept(media);
    drain(&http, pods::ALL).await;
    let before = server.usage.cpu();
    for _ in 0..LISTS {
        drain(&http, pods::ALL).await;
    }
    Figure::Time((server.usage.cpu() - before) / LISTS)
}

/// Reads an answer to its end and keeps none of it, so that the client is never the slow side.
async fn drain(http: &Http, path: &str) {
    let read = async {
        let mut response = http.request("GET", path).send().await?.error_for_status()?;
        while response.chunk().await?.is_some() {}
        reqwest::Result::Ok(())
    };
    within(path, read).await.expect("a whole answer");
}

/// A write to another resource moves etcd's revision but sends no event for pods, so the server
/// has to find out that its pods are current. Writes and lists alternate with no pause.
async fn consistent_list(bench: &Bench, server: &Server) -> Figure {
    let (namespace, name) = pods::name(0);
    let path = format!("/api/v1/namespaces/{namespace}/pods?fieldSelector=metadata.name={name}");
    let mut samples: Vec<Duration> = Vec::new();
    for _ in 0..LATENCY_SAMPLES {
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
    samples.sort();
    Figure::Time(samples[samples.len() / 2])
}

async fn memory_when_ready(_: &Bench, server: &Server) -> Figure {
    Figure::Bytes(server.memory_when_ready)
}

async fn peak_memory(_: &Bench, server: &Server) -> Figure {
    Figure::Bytes(server.usage.peak_memory())
}
