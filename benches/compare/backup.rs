//! Opening a large backup, beside what that takes otherwise: a restore, etcd and kube-apiserver.

use std::path::Path;
use std::process::Command;
use std::time::{Duration, Instant};

use support::{ApiServer, Etcd, Http, Port, Process, Sidecar, tool};

use crate::bench::Bench;
use crate::report::{self, Comparison, Figure};
use crate::usage::Usage;
use crate::{growth, pods};

/// Restoring may take longer than the harness waits for anything.
const PATIENCE: Duration = Duration::from_secs(900);

pub async fn run(bench: &Bench) {
    eprintln!("Measuring: a backup");
    let many = bench.pods * growth::FACTOR;
    let last = bench.template.copy(many - 1).0;
    if bench.etcd.get(last).await.is_none() {
        growth::fill(bench).await;
    }
    // kube-apiserver compacts every five minutes, so a real backup has little history.
    bench.etcd.compact(bench.etcd.revision().await).await;
    let file = bench.etcd.snapshot().await;
    bench.etcd_usage().settle("etcd").await;
    let (namespace, name) = pods::name(many - 1);
    let question =
        format!("/api/v1/namespaces/{namespace}/pods?fieldSelector=metadata.name={name}");
    let answers = async |http: &Http| {
        let reply = http.try_get(&question).await;
        reply.is_ok_and(|reply| reply.status == 200 && reply.names().len() == 1)
    };

    let launched = Instant::now();
    let sidecar = Sidecar::on_backup(&file).start().await;
    assert!(answers(&sidecar.http()).await, "the backup lacks a pod");
    let (opened, usage) = (launched.elapsed(), Usage::of(sidecar.process.pid()));
    let (cpu, memory) = (usage.cpu(), usage.peak_memory());
    drop(sidecar);

    // It is started once on an empty etcd, for its certificates and its command line.
    let (port, folder) = (Port::reserve(), tempfile::tempdir().expect("a folder"));
    let empty = Etcd::start().await;
    let mut api = ApiServer::on(format!("{},{}", empty.url(), port.url()))
        // Filling its cache with every pod would only make it slower and larger.
        .flag("--watch-cache=false")
        .start()
        .await;
    api.process.kill();
    drop(empty);

    let launched = Instant::now();
    let (etcd, _peer) = restored(&file, folder.path(), &port).await;
    api.process.respawn();
    until(&api.process, async || answers(&api.http()).await).await;
    let served = launched.elapsed();
    let both = [etcd.pid(), api.process.pid()].map(Usage::of);
    let size = Figure::from(file.metadata().expect("the backup").len());
    report::table(
        [
            &format!("A backup of {size}, with {many} pods"),
            "Restore, etcd and kube-apiserver",
            "watchcache",
        ],
        &[
            Comparison::new("To the first answer: wall time", served, opened),
            Comparison::new(
                "CPU, not counting etcdctl's",
                both.iter().map(Usage::cpu).sum::<Duration>(),
                cpu,
            ),
            Comparison::new(
                "Peak memory, with etcd's mapped file",
                both.iter().map(Usage::peak_memory).sum::<u64>(),
                memory,
            ),
        ],
    );
}

/// Runs `etcdctl snapshot restore`, and then etcd until it serves.
async fn restored(file: &Path, folder: &Path, port: &Port) -> (Process, Port) {
    let peer = Port::reserve();
    let member = [
        format!("--data-dir={}", folder.join("data").display()),
        format!("--initial-advertise-peer-urls={}", peer.url()),
        format!("--initial-cluster=default={}", peer.url()),
    ];
    let mut command = Command::new(tool("etcdctl"));
    command.env_clear().args(["snapshot", "restore"]).arg(file);
    let output = command.args(&member).output().expect("run etcdctl");
    assert!(output.status.success(), "{output:?}");

    let mut command = Command::new(tool("etcd"));
    command
        .args(member)
        .arg("--quota-backend-bytes=8589934592")
        .arg(format!("--listen-peer-urls={}", peer.url()))
        .arg(format!("--listen-client-urls={}", port.url()))
        .arg(format!("--advertise-client-urls={}", port.url()));
    let (etcd, http) = (Process::spawn("etcd", command), Http::new(&port.url()));
    until(&etcd, async || http.is_ok("/health").await).await;
    (etcd, peer)
}

async fn until(process: &Process, condition: impl AsyncFn() -> bool) {
    let started = Instant::now();
    while !condition().await {
        let is_hopeful = process.status().is_none() && started.elapsed() < PATIENCE;
        assert!(is_hopeful, "a server did not start on the restored data");
        tokio::time::sleep(Duration::from_millis(50)).await;
    }
}
