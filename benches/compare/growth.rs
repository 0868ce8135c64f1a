//! What ten times the pods cost watchcache.

use std::time::Duration;

use support::{PROTOBUF, Sidecar, eventually};

use crate::bench::{Bench, empty_etcd};
use crate::client::{cpu, get, warm_cpu};
use crate::pods::ALL;
use crate::report::{self, Comparison, Figure, Figures};
use crate::rows::{BY_LABEL, BY_NODE, SMALL_LISTS};
use crate::{clients, starts};

pub const FACTOR: u32 = 10;

pub async fn run(bench: &Bench) {
    eprintln!("Measuring: growth");
    let small = measure(bench, bench.pods).await;
    fill(bench).await;
    let as_before = empty_etcd().await;
    bench.template.fill(&as_before, 0..bench.pods).await;
    let [large_starts, small_starts] =
        starts::measure(bench, [(&bench.etcd, 1), (&as_before, FACTOR)]).await;
    drop(as_before);
    let many = bench.pods * FACTOR;
    let rows: Vec<_> = (large_starts.into_iter().chain(measure(bench, many).await))
        .zip(small_starts.into_iter().chain(small))
        .map(|((name, large), (_, small))| Comparison::new(name, large, small))
        .collect();
    report::table(
        [
            "Work",
            &format!("{many} pods"),
            &format!("{} pods", bench.pods),
        ],
        &rows,
    );
}

pub async fn fill(bench: &Bench) {
    // kube-apiserver would need more memory than most machines have, so it stops following etcd.
    bench.api.process.kill();
    let more = bench.pods..bench.pods * FACTOR;
    bench.template.fill(&bench.etcd, more).await;
}

/// After [`fill`].
pub async fn figures(bench: &Bench) -> Figures {
    let [mut figures] = starts::measure(bench, [(&bench.etcd, 1)]).await;
    figures.extend(measure(bench, bench.pods * FACTOR).await);
    figures
}

async fn measure(bench: &Bench, pods: u32) -> Figures {
    bench.settle().await;
    let (running, server) = bench.unguarded_sidecar(&[]).await;
    let list = async |path| get(&server.http, path).await;
    let mut figures: Vec<(&str, Figure)> = vec![
        ("Memory when ready", server.memory_when_ready.into()),
        (
            "List by label, 1 pod in 200",
            warm_cpu(&server, SMALL_LISTS / 4, async || list(BY_LABEL).await)
                .await
                .into(),
        ),
        (
            "List by node, 50 pods",
            warm_cpu(&server, SMALL_LISTS, async || list(BY_NODE).await)
                .await
                .into(),
        ),
        (
            "JSON list, first time",
            cpu(&server, 1, async || list(ALL).await).await.into(),
        ),
        (
            "JSON list, repeated",
            cpu(&server, 2, async || list(ALL).await).await.into(),
        ),
    ];
    let protobuf = server.http.accept(PROTOBUF);
    let mut row = |name, time: Duration| figures.push((name, time.into()));
    row(
        "Protobuf list",
        cpu(&server, 2, async || get(&protobuf, ALL).await).await,
    );
    row(
        "Protobuf list with gzip, first time",
        clients::first_list(bench, &server).await,
    );
    row("The same, repeated", clients::list(bench, &server).await);
    for (name, media) in [
        ("Protobuf with gzip, in pages of 500", PROTOBUF),
        ("JSON with gzip, in pages of 500", "application/json"),
        (
            "Table with gzip, in pages of 500, first time",
            clients::TABLE,
        ),
        (
            "Metadata with gzip, in pages of 500",
            &clients::metadata_list(),
        ),
    ] {
        let http = clients::gzip(&server, media);
        // Ages grow coarser while the larger etcd fills, so a repeated table would flatter it.
        if media != clients::TABLE {
            clients::pages(pods, &http).await;
        }
        row(
            name,
            cpu(&server, 1, async || clients::pages(pods, &http).await).await,
        );
    }
    row(
        "Streaming list, protobuf",
        clients::streaming_list(bench, &server).await,
    );
    row(
        "Streaming list, metadata",
        clients::streaming_metadata(bench, &server).await,
    );
    row(
        "status.phase!=Running, no match",
        clients::by_field(bench, &server).await,
    );
    row(
        "labelSelector=!app, no match",
        clients::by_missing_label(bench, &server).await,
    );
    figures.push((
        "Peak memory over the above",
        server.usage.peak_memory().into(),
    ));
    drop(running);

    let (running, server) = bench.unguarded_sidecar(&["--check-period=1s"]).await;
    figures.push((
        "Digest round",
        warm_cpu(&server, 1, async || next_round(&running).await)
            .await
            .into(),
    ));
    Vec::from_iter(figures.into_iter().map(|(name, it)| (name.into(), it)))
}

async fn next_round(sidecar: &Sidecar) {
    let rounds = || sidecar.logged("finished a digest round").len();
    let before = rounds();
    eventually("a digest round ends", async || {
        tokio::time::sleep(Duration::from_millis(100)).await;
        rounds() > before
    })
    .await;
}
