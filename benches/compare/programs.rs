//! The rows with real clients. A sidecar's figure includes what it forwards to kube-apiserver.

use std::process::Command;
use std::time::Duration;

use support::{ADMIN, Kubectl, Process, tool};

use crate::bench::{Bench, Server};

const RUNS: u32 = 2;
/// Those that watch pods, and leave alone the ones whose owners and nodes do not exist.
const CONTROLLERS: &str = "replicaset,deployment,daemonset,statefulset,job,disruption";

fn client(bench: &Bench, server: &Server) -> Kubectl {
    Kubectl::secure(&server.url, &bench.api.pki.ca(), ADMIN)
}

async fn cpu(bench: &Bench, server: &Server, work: impl AsyncFn()) -> Duration {
    let before = bench.cpu_with_apiserver(server);
    for _ in 0..RUNS {
        work().await;
    }
    (bench.cpu_with_apiserver(server) - before) / RUNS
}

pub async fn kubectl(bench: &Bench, server: &Server) -> Duration {
    let kubectl = client(bench, server);
    cpu(bench, server, async || {
        let table = kubectl.run(&["get", "pods", "-A"]).await.success();
        assert_eq!(table.lines().count(), bench.pods as usize + 1);
    })
    .await
}

/// From its launch until its ReplicaSet controller has every pod.
pub async fn controller_manager(bench: &Bench, server: &Server) -> Duration {
    let config = client(bench, server);
    cpu(bench, server, async || {
        let mut command = Command::new(tool("kube-controller-manager"));
        command
            .env_clear()
            .args([
                "--kubeconfig",
                &config.kubeconfig(),
                "--controllers",
                CONTROLLERS,
            ])
            .args(["--secure-port=0", "--leader-elect=false"]);
        let manager = Process::spawn("kube-controller-manager", command);
        let is_ready =
            |line: &str| line.contains("Caches are synced") && line.contains("ReplicaSet");
        let synced = async || manager.log().lines().any(is_ready);
        manager.until("has its caches", synced).await;
    })
    .await
}
