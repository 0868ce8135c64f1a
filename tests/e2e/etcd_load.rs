//! What the sidecar costs etcd depends on the data, and not on how many clients want it.

use etcd_client::DeleteOptions;
use futures_util::future::join_all;
use serde_json::Value;
use support::{Etcd, Object, Sidecar, SidecarBuilder, eventually};

use crate::common::{config, store_all};
use crate::protocols::{self, Protocol};

async fn sent_by(etcd: &Etcd) -> usize {
    let metrics = etcd.metrics().await;
    metrics
        .sum("etcd_network_client_grpc_sent_bytes_total", &[])
        .unwrap() as usize
}

fn on(etcd: &Etcd) -> SidecarBuilder {
    Sidecar::on(etcd.url()).listen("etcd").exact_memory()
}

fn node(index: usize) -> String {
    format!("node-{index}")
}

/// 1,200 writes of 4 KB to the pods of 200 nodes. Returns their revisions and their bytes.
async fn write_gap(etcd: &Etcd) -> (Vec<i64>, usize) {
    let pod = |i: usize| {
        Object::pod(&node(i % 200), "web")
            .node(&node(i % 200))
            .size(4000)
    };
    store_all(etcd, (0..200).map(pod)).await;
    let mut revisions = Vec::new();
    for i in 0..1200 {
        revisions.push(etcd.store(&pod(i)).await);
    }
    (revisions, 1200 * pod(0).value().len())
}

#[tokio::test]
async fn a_crowd_that_resumes_after_a_restart_reads_the_gap_about_once() {
    let etcd = Etcd::start().await;
    let (written, gap) = write_gap(&etcd).await;
    // From the same revision at once; then one by one, each from further back than the last.
    for at_once in [true, false] {
        let sidecar = on(&etcd).start().await;
        let before = sent_by(&etcd).await;
        let resume = async |index: usize| {
            let after = if at_once {
                written[0] - 1
            } else {
                written[1194 - index * 6] - 1
            };
            let own = written.iter().skip(index).step_by(200).copied();
            let expected = Vec::from_iter(own.filter(|revision| *revision > after));
            let mut watch = protocols::ALL[index % 3]
                .watch(&sidecar, Some(&node(index)), after)
                .await;
            assert_eq!(watch.revisions(expected.len()).await, expected);
            watch
        };
        let mut watches = join_all((0..if at_once { 200 } else { 0 }).map(resume)).await;
        while watches.len() < 200 {
            watches.push(resume(watches.len()).await);
        }
        let sent = sent_by(&etcd).await - before;
        println!("at once: {at_once}; etcd sent {sent} bytes for a gap of {gap}");
        assert!(sent <= 5 * gap);
    }
}

#[tokio::test]
async fn the_etcd_ports_crowd_shares_the_gap_even_while_the_mirror_holds_nothing() {
    let etcd = Etcd::start().await;
    let (written, gap) = write_gap(&etcd).await;
    let sidecar = on(&etcd).flag("--max-mirror-size=1KiB").start().await;
    let before = sent_by(&etcd).await;
    let resume = async |_| {
        let mut watch = Protocol::Etcd.watch(&sidecar, None, written[0] - 1).await;
        assert_eq!(watch.revisions(written.len()).await, written);
    };
    join_all((0..20).map(resume)).await;
    assert!(sent_by(&etcd).await - before <= 5 * gap);
}

#[tokio::test]
async fn a_revision_larger_than_history_costs_twenty_watchers_what_it_costs_two() {
    let etcd = Etcd::start().await;
    let last = store_all(
        &etcd,
        (0..2000).map(|i| Object::pod("a", &i.to_string()).size(8000)),
    )
    .await;
    let sidecar = on(&etcd).flag("--history-size=4MiB").start().await;
    let open = (0..20).map(|i| protocols::ALL[i % 3].watch(&sidecar, None, last));
    let mut watches = join_all(open).await;
    let (sent, resident) = (sent_by(&etcd).await, sidecar.process.resident());

    let all = Some(DeleteOptions::new().with_prefix());
    etcd.kv().delete("/registry/pods/", all).await.unwrap();
    let read = async |watch: &mut protocols::Watch| {
        assert_eq!(watch.revisions(2000).await, [last + 1; 2000]);
        sidecar.process.resident()
    };
    let peak = join_all(watches.iter_mut().map(read))
        .await
        .into_iter()
        .max()
        .unwrap();
    let (sent, grown) = (sent_by(&etcd).await - sent, peak.saturating_sub(resident));
    println!("etcd sent {sent} bytes, and the sidecar grew by {grown}");
    assert!(
        sent < 1 << 20 && grown < 48 << 20,
        "the old values take 16 MB, and so does their JSON"
    );
}

/// The size of each Range reply, and how many keys etcd counted for it.
fn ranges(etcd: &Etcd) -> Vec<(u64, u64)> {
    let log = etcd.process.log();
    let lines = log
        .lines()
        .filter(|line| line.contains("/etcdserverpb.KV/Range"));
    let stats = lines.filter_map(|line| {
        let line: Value = serde_json::from_str(line).ok()?;
        let is_stats = line["msg"] == "request stats";
        is_stats.then(|| {
            (
                line["response size"].as_u64().unwrap(),
                line["response count"].as_u64().unwrap(),
            )
        })
    });
    stats.collect()
}

/// The Range replies of a start, and those of one digest round.
async fn start_and_round(etcd: &Etcd) -> [Vec<(u64, u64)>; 2] {
    let sidecar = Sidecar::on(etcd.url()).start().await;
    let start = ranges(etcd);
    let check = ["check", "--server", &sidecar.url("grpc")];
    support::run(support::watchcache(&check), "")
        .await
        .success();
    eventually("the round is logged", async || {
        let is_read = ranges(etcd)[start.len()..]
            .iter()
            .any(|(size, _)| *size > 10_000);
        is_read && !sidecar.logged("a digest round").is_empty()
    })
    .await;
    let round = ranges(etcd).split_off(start.len());
    [start, round]
}

#[tokio::test]
async fn no_page_is_heavy_when_large_values_follow_small_ones() {
    let etcd = Etcd::builder().flag("--log-level=debug").start().await;
    store_all(&etcd, (0..3000).map(config)).await;
    for index in 0..100 {
        etcd.store(&config(format!("large-{index}")).size(1_400_000))
            .await;
    }
    for replies in start_and_round(&etcd).await {
        let sizes = replies.iter().map(|(size, _)| *size);
        println!("the heaviest page has {:?} bytes", sizes.clone().max());
        assert!(sizes.clone().sum::<u64>() > 140_000_000 && sizes.max() < Some(64 << 20));
    }
}

#[tokio::test]
async fn etcd_walks_each_key_no_more_often_when_there_are_ten_times_as_many() {
    let mut walks = Vec::new();
    for keys in [10_000, 100_000] {
        let etcd = Etcd::builder().flag("--log-level=debug").start().await;
        etcd.put_all(
            (0..keys).map(|i| (format!("/registry/small/{:02}/key-{i}", i % 100), vec![])),
        )
        .await;
        let each = |replies: Vec<(u64, u64)>| {
            replies.iter().map(|(_, count)| *count).sum::<u64>() as f64 / f64::from(keys)
        };
        walks.push(start_and_round(&etcd).await.map(each));
    }
    println!("walks of each key, in a start and in a round: {walks:.1?}");
    let [[start, round], [large_start, large_round]] = walks[..] else {
        unreachable!()
    };
    assert!(round >= 1.0 && large_round <= round * 1.5);
    assert!(start >= 1.0 && large_start <= (start * 1.5).max(20.0));
}
