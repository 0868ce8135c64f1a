//! What the sidecar costs etcd depends on the data, and not on how many clients want it.

mod pages;

use etcd_client::DeleteOptions;
use futures_util::future::join_all;
use support::{Etcd, Object, Sidecar, SidecarBuilder};

use crate::common::store_all;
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
