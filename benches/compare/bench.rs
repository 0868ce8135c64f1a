//! What every row measures: one etcd full of pods, with both servers in front of it.

use support::{ApiServer, Etcd, Http, Pki, Sidecar, eventually};

use crate::pods;
use crate::usage::Usage;

/// One of the two servers.
pub struct Server {
    pub http: Http,
    pub usage: Usage,
    /// Its resident bytes when it first served pods from its cache.
    pub memory_when_ready: u64,
}

impl Server {
    async fn ready(http: Http, pid: u32) -> Self {
        // Both refuse a selector at resourceVersion 0 until their cache is full.
        let cached = "/api/v1/pods?resourceVersion=0&labelSelector=app=none";
        eventually("the pods are cached", async || http.is_ok(cached).await).await;
        let usage = Usage::of(pid);
        Self {
            http,
            memory_when_ready: usage.memory(),
            usage,
        }
    }
}

pub struct Bench {
    pub pods: u32,
    /// The size of each pod in etcd.
    pub pod_bytes: usize,
    pub apiserver: Server,
    pub sidecar: Server,
    pub etcd: Etcd,
    /// For writing objects.
    pub api: ApiServer,
    _running: (Sidecar, Pki),
}

impl Bench {
    pub async fn start(pods: u32) -> Self {
        eprintln!("Storing {pods} pods");
        let etcd = Etcd::builder()
            .fsync()
            // etcd's defaults, in place of the tests' hurried ones.
            .flag("--election-timeout=1000")
            .flag("--heartbeat-interval=100")
            .flag("--quota-backend-bytes=8589934592")
            .start()
            .await;
        let mut api = ApiServer::on(etcd.url()).start().await;
        let template = pods::Template::store(&api, &etcd).await;
        // Both servers start on the full etcd, so neither pays for having watched it fill.
        api.process.kill();
        etcd.put_all((0..pods).map(|index| template.copy(index)))
            .await;

        eprintln!("Starting both servers");
        api.restart().await;
        let apiserver = Server::ready(api.http(), api.process.pid()).await;
        let pki = Pki::new();
        let running = Sidecar::on(etcd.url()).tls(&pki).start().await;
        let sidecar = Server::ready(running.http(), running.process.pid()).await;
        let pod_bytes = template.copy(0).1.len();
        Self {
            pods,
            pod_bytes,
            apiserver,
            sidecar,
            etcd,
            api,
            _running: (running, pki),
        }
    }
}
