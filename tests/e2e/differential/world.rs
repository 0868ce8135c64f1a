//! One etcd, with kube-apiserver and two sidecars on it.

use std::cell::Cell;

use futures_util::future::join_all;
use support::{ApiServer, Etcd, Http, Sidecar};

use super::resources::{self, Served};

/// A revision that etcd compacted before any server started.
pub const COMPACTED: i64 = 2;

pub struct World {
    pub etcd: Etcd,
    pub apiserver: ApiServer,
    pub reference: Http,
    /// A sidecar with its defaults.
    pub mirrored: Http,
    /// A sidecar that sends every consistent or exact read to etcd.
    pub forwarding: Http,
    pub served: Vec<Served>,
    settled_at: Cell<i64>,
    _sidecars: [Sidecar; 2],
}

impl World {
    /// With Kubernetes 1.`minor`.
    pub async fn start(minor: u32) -> Self {
        let etcd = Etcd::start().await;
        for _ in 0..=COMPACTED {
            etcd.put("outside", "").await;
        }
        etcd.compact(etcd.revision().await).await;

        // Without its lease and its compactor, kube-apiserver hardly ever writes unasked.
        let apiserver = ApiServer::on(etcd.url())
            .release(minor)
            // 1.33 alone has streaming lists off by default.
            .flag("--feature-gates=APIServerIdentity=false,WatchList=true")
            .flag("--etcd-compaction-interval=0")
            .start()
            .await;
        apiserver.apply_cluster().await;
        crate::states::create(&apiserver).await;

        let release = format!("--kubernetes-version=1.{minor}");
        let sidecar = || {
            Sidecar::on(etcd.url())
                .flag("--insecure-serve-secrets")
                .flag(&release)
        };
        let gates = "--feature-gates=ConsistentListFromCache=false,ListFromCacheSnapshot=false";
        let (mirrored, forwarding) = tokio::join!(sidecar().start(), sidecar().flag(gates).start());
        let world = Self {
            served: resources::discover(&apiserver.http()).await,
            reference: apiserver.http(),
            mirrored: mirrored.http(),
            forwarding: forwarding.http(),
            settled_at: Cell::new(0),
            _sidecars: [mirrored, forwarding],
            apiserver,
            etcd,
        };
        world.settle().await;
        world
    }

    /// Brings every cache up to etcd's revision, so that even reads that may be stale have only
    /// one right answer. Returns that revision.
    pub async fn settle(&self) -> i64 {
        let revision = self.etcd.revision().await;
        if self.settled_at.get() != revision {
            // kube-apiserver has a cache for each resource, which only a consistent read hurries.
            let paths: Vec<_> = self
                .served
                .iter()
                .map(|r| r.collection() + "?limit=1")
                .collect();
            join_all(paths.iter().map(|path| self.reference.get(path))).await;
            for sidecar in [&self.mirrored, &self.forwarding] {
                let path = format!("/api/v1/nodes?resourceVersion={revision}");
                sidecar.get(&path).await.success();
            }
            self.settled_at.set(revision);
        }
        revision
    }
}
