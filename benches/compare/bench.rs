//! What every table measures: one etcd full of pods, with both servers in front of it.

use std::cell::RefCell;
use std::path::PathBuf;
use std::time::{Duration, Instant};

use support::{ADMIN, ApiServer, Etcd, Http, Sidecar, SidecarBuilder, eventually};

use crate::pods::Template;
use crate::usage::Usage;

/// One of the two servers.
pub struct Server {
    pub url: String,
    pub http: Http,
    pub usage: Usage,
    /// From its launch until it first served pods from its cache.
    pub start_up: Duration,
    /// Its resident bytes once `/readyz` succeeded too.
    pub memory_when_ready: u64,
}

impl Server {
    async fn ready(url: String, http: Http, pid: u32, launched: Instant) -> Self {
        // Both refuse a selector at resourceVersion 0 until their cache is full.
        let cached = "/api/v1/pods?resourceVersion=0&labelSelector=app=none";
        eventually("the pods are cached", async || http.is_ok(cached).await).await;
        let start_up = launched.elapsed();
        eventually("it is ready", async || http.is_ok("/readyz").await).await;
        let usage = Usage::of(pid);
        Self {
            url,
            http,
            start_up,
            memory_when_ready: usage.memory(),
            usage,
        }
    }
}

pub async fn empty_etcd() -> Etcd {
    Etcd::builder()
        .fsync()
        // etcd's defaults, in place of the tests' hurried ones.
        .flag("--election-timeout=1000")
        .flag("--heartbeat-interval=100")
        .flag("--quota-backend-bytes=8589934592")
        .start()
        .await
}

pub struct Bench {
    pub pods: u32,
    pub template: Template,
    pub apiserver: Server,
    pub etcd: Etcd,
    /// For writing objects.
    pub api: ApiServer,
    pub version: String,
    /// The build that new sidecars run, if not this one.
    pub program: RefCell<Option<PathBuf>>,
}

impl Bench {
    pub async fn start(pods: u32) -> Self {
        eprintln!("Storing {pods} pods");
        let etcd = empty_etcd().await;
        let mut api = ApiServer::on(etcd.url()).start().await;
        let template = Template::store(&api, &etcd).await;
        // Both servers start on the full etcd, so neither pays for having watched it fill.
        api.process.kill();
        template.fill(&etcd, 0..pods).await;

        eprintln!("Starting kube-apiserver");
        let launched = Instant::now();
        api.process.respawn();
        let apiserver = Server::ready(api.url(), api.http(), api.process.pid(), launched).await;
        let version = apiserver.http.get("/version").await.json()["gitVersion"]
            .as_str()
            .expect("a version")
            .to_owned();
        let bench = Self {
            pods,
            template,
            apiserver,
            etcd,
            api,
            version,
            program: RefCell::default(),
        };
        bench.settle().await;
        bench
    }

    /// Waits until kube-apiserver and etcd have collected the garbage of earlier work.
    pub async fn settle(&self) {
        if self.api.process.status().is_none() {
            self.apiserver.usage.settle("kube-apiserver").await;
        }
        self.etcd_usage().settle("etcd").await;
    }

    pub fn is_reference(&self, server: &Server) -> bool {
        std::ptr::eq(server, &self.apiserver)
    }

    /// The CPU time so far of `server` and, if that is a sidecar, of the kube-apiserver behind it.
    pub fn cpu_with_apiserver(&self, server: &Server) -> Duration {
        let own = (!self.is_reference(server)).then(|| server.usage.cpu());
        self.apiserver.usage.cpu() + own.unwrap_or_default()
    }

    pub fn etcd_usage(&self) -> Usage {
        Usage::of(self.etcd.process.pid())
    }

    pub fn builder(&self) -> SidecarBuilder {
        self.builder_on(&self.etcd)
    }

    fn builder_on(&self, etcd: &Etcd) -> SidecarBuilder {
        let builder = Sidecar::on(etcd.url());
        match &*self.program.borrow() {
            Some(program) => builder.program(program),
            None => builder,
        }
    }

    /// A new sidecar, under RBAC, with default settings but for `flags`. It runs until the first half is dropped.
    pub async fn sidecar(&self, flags: &[&str]) -> (Sidecar, Server) {
        self.launch(self.builder().rbac(&self.api).await, flags)
            .await
    }

    /// The same without RBAC, for when kube-apiserver is gone.
    pub async fn unguarded_sidecar(&self, flags: &[&str]) -> (Sidecar, Server) {
        self.unguarded_sidecar_on(&self.etcd, flags).await
    }

    pub async fn unguarded_sidecar_on(&self, etcd: &Etcd, flags: &[&str]) -> (Sidecar, Server) {
        self.launch(self.builder_on(etcd).tls(&self.api.pki), flags)
            .await
    }

    async fn launch(&self, builder: SidecarBuilder, flags: &[&str]) -> (Sidecar, Server) {
        let builder = flags
            .iter()
            .fold(builder, |builder, flag| builder.flag(*flag));
        let launched = Instant::now();
        let running = builder.start().await;
        let server = Server::ready(
            running.url("http"),
            running.http().token(ADMIN),
            running.process.pid(),
            launched,
        )
        .await;
        (running, server)
    }
}
