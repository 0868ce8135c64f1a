//! watchcache under many watchers, many lists, and writes as fast as etcd takes them.

use std::thread;
use std::time::{Duration, Instant};

use etcd_client::{Client, WatchOptions};
use futures_util::future::join_all;
use tokio::sync::oneshot;
use tokio_util::sync::CancellationToken;

use crate::bench::{Bench, Server};
use crate::client::{self, Watcher, get, warm_cpu};
use crate::pods::ALL;
use crate::report::{self, Comparison, Figure, Figures};

const WRITERS: u32 = 32;
const WRITES: usize = 16_000;

struct Results {
    rows: Vec<Comparison>,
    /// The writes per second in each row of latency.
    rates: Vec<u64>,
    idle_watcher: u64,
}

pub async fn run(bench: &Bench) {
    eprintln!("Measuring: load");
    let results = measure(bench).await;
    report::table(["Work", "watchcache", "Against"], &results.rows);
    println!(
        "\nThe last three ran at {:?} writes a second. \
         An idle watcher on a TLS connection of its own takes {}.",
        results.rates,
        Figure::Bytes(results.idle_watcher)
    );
}

pub async fn figures(bench: &Bench) -> Figures {
    let results = measure(bench).await;
    let mut figures = report::firsts(results.rows);
    figures.push(("An idle watcher".into(), results.idle_watcher.into()));
    figures
}

async fn measure(bench: &Bench) -> Results {
    let (running, server) = bench.sidecar(&[]).await;
    let (few, _) = node_watchers(bench, &server, 50).await;
    let (many, idle_watcher) = node_watchers(bench, &server, 5000).await;
    let mut rows = vec![Comparison::new(
        "One event: 5,000 node watchers, against 50",
        many,
        few,
    )];
    drop(running);

    let (running, server) = bench.sidecar(&[]).await;
    get(&server.http, ALL).await;
    let before = server.usage.memory();
    server.usage.reset_peak();
    join_all((0..100).map(|_| get(&server.http, ALL))).await;
    rows.push(Comparison::new(
        "Peak memory: 100 full lists at once, against none",
        server.usage.peak_memory(),
        before,
    ));

    drop(running);

    // No RBAC here, because kube-apiserver is frozen during the writes.
    let mut rates = Vec::new();
    let mut row = |name, (rate, ours, direct)| {
        rows.push(Comparison::new(name, ours, direct));
        rates.push(rate);
    };
    let (running, server) = bench.unguarded_sidecar(&[]).await;
    row(
        "Write to watcher, 99th percentile, 32 writers: against etcd's own watch",
        latency(bench, &server, WRITERS, 0).await,
    );
    row("The same, one writer", latency(bench, &server, 1, 0).await);
    drop(running);
    let (_running, server) = bench.unguarded_sidecar(&["--check-period=100ms"]).await;
    row(
        "The same, 32 writers, during ten full lists and digest rounds",
        latency(bench, &server, WRITERS, 10).await,
    );
    Results {
        rows,
        rates,
        idle_watcher,
    }
}

/// The CPU time of an event that one of `count` watchers wants, and the memory of each watcher.
async fn node_watchers(bench: &Bench, server: &Server, count: u32) -> (Duration, u64) {
    let before = server.usage.memory();
    let nodes = (0..count).map(|node| format!("spec.nodeName=node-{node:05}"));
    let mut watchers = Watcher::open_all(bench, server, nodes).await;
    let memory = server.usage.memory().saturating_sub(before) / u64::from(count);
    let mut nodes = (0..20).cycle();
    let event = async || {
        let node = nodes.next().expect("an endless cycle");
        client::deliver(
            bench,
            bench.template.copy(node as u32 * 50),
            &mut watchers[node..=node],
        )
        .await;
    };
    (warm_cpu(server, 1000, event).await, memory)
}

/// Writes per second, and the 99th percentile from sending a write to its event: from the sidecar
/// and from etcd. Each watcher has a thread of its own, so that the client delays neither.
async fn latency(
    bench: &Bench,
    server: &Server,
    writers: u32,
    lists: usize,
) -> (u64, Duration, Duration) {
    let start = bench.etcd.revision().await;
    let fresh_client = || server.http.trust(&bench.api.pki.ca());
    let (http, (opened, ours_open)) = (fresh_client(), oneshot::channel());
    let ours = on_thread(async move || {
        let mut watcher = Watcher::open(&http, start, "").await;
        let _ = opened.send(());
        arrivals(async || watcher.events().await).await
    });
    let (url, (opened, direct_open)) = (bench.etcd.url(), oneshot::channel());
    let direct = on_thread(async move || {
        let client = Client::connect([url], None)
            .await
            .expect("a client of etcd");
        let options = WatchOptions::new().with_prefix();
        let mut watch = client
            .watch_client()
            .max_decoding_message_size(usize::MAX)
            .watch("/registry/pods/", Some(options))
            .await
            .expect("a watch");
        watch.message().await.expect("its creation");
        let _ = opened.send(());
        arrivals(async || {
            watch
                .message()
                .await
                .ok()
                .flatten()
                .expect("an open watch")
                .events()
                .len()
        })
        .await
    });
    let (http, stop) = (fresh_client(), CancellationToken::new());
    let stopped = stop.clone();
    let listers = on_thread(async move || {
        let lister = async |_| loop {
            get(&http, ALL).await;
        };
        stopped
            .run_until_cancelled(join_all((0..lists).map(lister)))
            .await;
    });
    let _ = tokio::join!(ours_open, direct_open);

    // kube-apiserver would follow these writes too, and take the cores from what is measured.
    bench.api.process.freeze();
    let began = Instant::now();
    let writer = async |index| {
        let (mut sent, (key, value)) = (Vec::new(), bench.template.copy(index));
        for _ in 0..WRITES / writers as usize {
            let now = Instant::now();
            sent.push((bench.etcd.put(key.clone(), value.clone()).await, now));
        }
        sent
    };
    let mut sent = join_all((0..writers).map(writer)).await.concat();
    let rate = (WRITES as f64 / began.elapsed().as_secs_f64()) as u64;
    sent.sort();
    let [ours, direct] = [ours, direct].map(|watcher| {
        let arrived = watcher.join().expect("the watcher's thread");
        report::percentile(
            arrived
                .iter()
                .zip(&sent)
                .map(|(arrived, (_, sent))| *arrived - *sent)
                .collect(),
            99,
        )
    });
    stop.cancel();
    listers.join().expect("the listers' thread");
    bench.api.process.thaw();
    bench.apiserver.usage.settle("kube-apiserver").await;
    (rate, ours, direct)
}

/// When each write's event arrived, in the order of their revisions.
async fn arrivals(mut events: impl AsyncFnMut() -> usize) -> Vec<Instant> {
    let mut arrived = Vec::with_capacity(WRITES);
    while arrived.len() < WRITES {
        let count = events().await;
        arrived.extend(std::iter::repeat_n(Instant::now(), count));
    }
    arrived
}

fn on_thread<T: Send + 'static>(
    work: impl AsyncFnOnce() -> T + Send + 'static,
) -> thread::JoinHandle<T> {
    thread::spawn(|| {
        tokio::runtime::Builder::new_current_thread()
            .enable_all()
            .build()
            .expect("a runtime")
            .block_on(work())
    })
}
