//! The etcd port beside etcd alone and `etcd grpc-proxy`: a linearizable Range of all pods.

use std::process::Command;
use std::time::{Duration, Instant};

use futures_util::future::join_all;
use support::{Http, Port, Process, tool, within};

use crate::bench::Bench;
use crate::report::{Figure, Figures};
use crate::usage::Usage;

const RANGES: u32 = 10;
const AT_ONCE: usize = 10;

/// The mean cost of one Range.
struct Cost {
    etcd: Duration,
    /// Of the process in front of etcd.
    front: Duration,
    wall: Duration,
}

pub async fn run(bench: &Bench) {
    eprintln!("Measuring: the etcd port");
    let (ours, before, added) = through_sidecar(bench).await;
    let alone = cost(bench, &bench.etcd.url(), None).await;
    let proxied = through_proxy(bench).await;
    println!(
        "\n| Linearizable Range of all pods | etcd's CPU | Less than alone | Both processes' CPU \
         | Less than alone | Wall time |\n|---|--:|--:|--:|--:|--:|"
    );
    for (name, cost) in [
        ("etcd alone", &alone),
        ("Through `etcd grpc-proxy`", &proxied),
        ("Through watchcache", &ours),
    ] {
        let both = cost.etcd + cost.front;
        println!(
            "| {name} | {} | {:.1}x | {} | {:.1}x | {} |",
            Figure::from(cost.etcd),
            alone.etcd.div_duration_f64(cost.etcd),
            Figure::from(both),
            alone.etcd.div_duration_f64(both),
            Figure::from(cost.wall),
        );
    }
    println!(
        "\n{AT_ONCE} such Ranges at once add {} to watchcache's {}, or {:.1}%.",
        Figure::from(added),
        Figure::from(before),
        100.0 * added as f64 / before as f64,
    );
}

pub async fn figures(bench: &Bench) -> Figures {
    let (cost, before, added) = through_sidecar(bench).await;
    vec![
        ("Range of all pods".into(), cost.front.into()),
        ("Its wall time".into(), cost.wall.into()),
        ("Peak memory: ten at once".into(), (before + added).into()),
    ]
}

/// Also gives the sidecar's memory, and what several Ranges at once add to it.
async fn through_sidecar(bench: &Bench) -> (Cost, u64, u64) {
    let sidecar = bench.builder().listen("etcd").start().await;
    let (url, usage) = (sidecar.url("etcd"), Usage::of(sidecar.process.pid()));
    bench.settle().await;
    usage.reset_peak();
    let before = usage.memory();
    join_all((0..AT_ONCE).map(async |_| range(bench, &client(&url)).await)).await;
    let added = usage.peak_memory().saturating_sub(before);
    let ours = cost(bench, &url, Some(usage)).await;
    let from_mirror = sidecar.metric("watchcache_reads_total", &[("source", "mirror")]);
    assert!(from_mirror.await > f64::from(RANGES) + AT_ONCE as f64);
    (ours, before, added)
}

async fn through_proxy(bench: &Bench) -> Cost {
    let (port, folder) = (Port::reserve(), tempfile::tempdir().expect("a folder"));
    let mut command = Command::new(tool("etcd"));
    command
        .args(["grpc-proxy", "start"])
        .arg(format!("--endpoints={}", bench.etcd.address()))
        .arg(format!("--listen-addr={}", port.address()))
        .arg(format!("--data-dir={}", folder.path().display()));
    let proxy = Process::spawn("grpc-proxy", command);
    let http = Http::new(&port.url());
    let is_healthy = async || http.is_ok("/health").await;
    proxy.until("is healthy", is_healthy).await;
    cost(bench, &port.url(), Some(Usage::of(proxy.pid()))).await
}

/// After one Range that is not counted. etcd's time includes its idle work.
async fn cost(bench: &Bench, url: &str, front: Option<Usage>) -> Cost {
    let (http, etcd) = (client(url), bench.etcd_usage());
    let front = || front.as_ref().map_or(Duration::ZERO, Usage::cpu);
    range(bench, &http).await;
    bench.settle().await;
    let before = (etcd.cpu(), front(), Instant::now());
    for _ in 0..RANGES {
        range(bench, &http).await;
    }
    Cost {
        etcd: (etcd.cpu() - before.0) / RANGES,
        front: (front() - before.1) / RANGES,
        wall: before.2.elapsed() / RANGES,
    }
}

fn client(url: &str) -> Http {
    let http = Http::new(url).http2();
    http.header("content-type", "application/grpc")
}

/// Reads the reply to its end and decodes none of it, so that the client is never the slow side.
async fn range(bench: &Bench, http: &Http) {
    // Each is a field that holds bytes: the key is field 1, and the range's end is field 2.
    let mut message = Vec::new();
    for (tag, key) in [(1, "/registry/pods/"), (2, "/registry/pods0")] {
        prost::encoding::string::encode(tag, &key.to_owned(), &mut message);
    }
    let request = [&[0, 0, 0, 0, message.len() as u8], &message[..]].concat();
    let read = async {
        let request = http.request("POST", "/etcdserverpb.KV/Range").body(request);
        let (mut response, mut bytes) = (request.send().await?, 0);
        while let Some(chunk) = response.chunk().await? {
            bytes += chunk.len();
        }
        reqwest::Result::Ok(bytes)
    };
    let bytes = within("a Range", read).await.expect("a whole answer");
    let stored = bench.template.bytes(bench.pods);
    assert!(bytes > stored, "a Range returned only {bytes} bytes");
}
