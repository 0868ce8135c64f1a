//! The real `watchcache serve`.

use std::env;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitStatus};

use serde_json::Value;

use crate::{Http, Kubectl, Metrics, Pki, Port, Process};

/// The binary that cargo built for this run, without the caller's `WATCHCACHE_*` settings.
pub fn watchcache(args: &[&str]) -> Command {
    let program = env::var_os("CARGO_BIN_EXE_watchcache")
        .map(PathBuf::from)
        .unwrap_or_else(|| {
            // A test that is started by hand, from `target/PROFILE/deps`.
            let test = env::current_exe().expect("the test's own path");
            test.with_file_name("../watchcache")
        });
    let mut command = Command::new(program);
    for (name, _) in env::vars_os() {
        if name.to_string_lossy().starts_with("WATCHCACHE_") {
            command.env_remove(name);
        }
    }
    command.args(args);
    command
}

/// The settings of a [`Sidecar`].
pub struct SidecarBuilder {
    command: Command,
    ports: Vec<Port>,
    ca: Option<String>,
}

impl SidecarBuilder {
    /// Adds a flag, written `--name=value`.
    pub fn flag(mut self, flag: impl Into<String>) -> Self {
        self.command.arg(flag.into());
        self
    }

    /// Runs another build of watchcache, with the same settings.
    pub fn program(mut self, program: &Path) -> Self {
        let mut command = Command::new(program);
        command.args(self.command.get_args());
        for (name, value) in self.command.get_envs() {
            match value {
                Some(value) => command.env(name, value),
                None => command.env_remove(name),
            };
        }
        self.command = command;
        self
    }

    /// Sets an environment variable.
    pub fn env(mut self, name: &str, value: &str) -> Self {
        self.command.env(name, value);
        self
    }

    /// Makes its resident size follow what it has allocated. Huge pages and the allocator's spare
    /// ones otherwise add tens of MiB, in steps that depend on timing.
    pub fn exact_memory(self) -> Self {
        self.env("MIMALLOC_ALLOW_THP", "0")
            .env("MIMALLOC_PURGE_DELAY", "0")
    }

    /// Turns on the `etcd` or the `metrics` listener, on a port that survives a restart.
    pub fn listen(mut self, listener: &str) -> Self {
        let port = Port::reserve();
        let flag = format!("--{listener}-listen={}", port.address());
        self.ports.push(port);
        self.flag(flag)
    }

    /// Serves HTTP and gRPC over TLS, with a certificate from `pki`.
    pub fn tls(mut self, pki: &Pki) -> Self {
        let serving = pki.server();
        self.ca = Some(pki.ca());
        self.flag(format!("--tls-cert-file={}", serving.cert))
            .flag(format!("--tls-private-key-file={}", serving.key))
    }

    /// Reaches etcd over TLS, with a client certificate from `pki`.
    pub fn etcd_tls(self, pki: &Pki) -> Self {
        let client = pki.client("watchcache", None);
        self.flag(format!("--etcd-cafile={}", pki.ca()))
            .flag(format!("--etcd-certfile={}", client.cert))
            .flag(format!("--etcd-keyfile={}", client.key))
    }

    /// Starts it, and waits until it is ready.
    pub async fn start(self) -> Sidecar {
        let sidecar = self.start_unready().await;
        sidecar.ready().await;
        sidecar
    }

    /// Starts it, and waits only until it listens.
    pub async fn start_unready(self) -> Sidecar {
        let sidecar = self.spawn();
        sidecar.listening().await;
        sidecar
    }

    /// Starts it without waiting: for one that should refuse to run.
    pub fn spawn(mut self) -> Sidecar {
        for listener in ["http", "grpc"] {
            let flag = format!("--{listener}-listen=");
            if !self
                .command
                .get_args()
                .any(|given| given.to_string_lossy().starts_with(&flag))
            {
                self = self.listen(listener);
            }
        }
        Sidecar {
            listeners: listeners(&self.command).collect(),
            process: Process::spawn("watchcache", self.command),
            ca: self.ca,
            _ports: self.ports,
        }
    }
}

/// The `NAME` of each `--NAME-listen` flag.
fn listeners(command: &Command) -> impl Iterator<Item = String> {
    command.get_args().filter_map(|flag| {
        let (name, _) = flag
            .to_str()?
            .split_once('=')
            .filter(|(_, address)| *address != "off")?;
        Some(name.strip_prefix("--")?.strip_suffix("-listen")?.to_owned())
    })
}

/// A running sidecar.
pub struct Sidecar {
    /// To signal it, or read its id, its exit status or its raw log.
    pub process: Process,
    listeners: Vec<String>,
    ca: Option<String>,
    _ports: Vec<Port>,
}

impl Sidecar {
    /// Settings for a sidecar of these etcd endpoints.
    pub fn on(etcd: impl AsRef<str>) -> SidecarBuilder {
        let command = watchcache(&[
            "serve",
            "--log-format=json",
            "--etcd-endpoints",
            etcd.as_ref(),
        ]);
        SidecarBuilder {
            command,
            ports: Vec::new(),
            ca: None,
        }
    }

    /// Settings for a sidecar that serves a backup.
    pub fn on_backup(file: &Path) -> SidecarBuilder {
        let mut command = watchcache(&["serve", "--log-format=json", "--snapshot"]);
        command.arg(file);
        SidecarBuilder {
            command,
            ports: Vec::new(),
            ca: None,
        }
    }

    async fn listening(&self) {
        let all = async || {
            self.listeners
                .iter()
                .all(|name| self.announced(name).is_some())
        };
        self.process.until("listens", all).await;
    }

    /// Waits until `/readyz` says that it is.
    pub async fn ready(&self) {
        let http = self.http();
        self.process
            .until("is ready", async || http.is_ok("/readyz").await)
            .await;
    }

    /// Kills it if it runs, starts it on the same ports, and waits until it is ready.
    pub async fn restart(&mut self) {
        self.restart_unready().await;
        self.ready().await;
    }

    /// As [`restart`](Self::restart), but waits only until it listens.
    pub async fn restart_unready(&mut self) {
        self.process.respawn();
        self.listening().await;
    }

    /// Sends SIGTERM, and waits for its end.
    pub async fn stop(&self) -> ExitStatus {
        self.process.terminate();
        self.process.exited().await
    }

    /// The address of the `http`, `grpc`, `etcd` or `metrics` listener: `IP:PORT` or `unix:PATH`.
    pub fn address(&self, listener: &str) -> String {
        self.announced(listener)
            .unwrap_or_else(|| panic!("there is no {listener} listener"))
    }

    fn announced(&self, listener: &str) -> Option<String> {
        let lines = self.logged("listening");
        let line = lines.iter().find(|line| line["listener"] == listener)?;
        line["address"].as_str().map(str::to_owned)
    }

    /// The URL of a listener, or `unix:PATH`.
    pub fn url(&self, listener: &str) -> String {
        let address = self.address(listener);
        let tls = self.ca.is_some() && ["http", "grpc"].contains(&listener);
        match (address.starts_with("unix:"), tls) {
            (true, _) => address,
            (false, true) => format!("https://{address}"),
            (false, false) => format!("http://{address}"),
        }
    }

    /// A new client of the HTTP listener, with no credentials. Keep it to reuse its connections.
    pub fn http(&self) -> Http {
        let http = Http::new(&self.url("http"));
        self.ca.iter().fold(http, |http, ca| http.trust(ca))
    }

    /// kubectl aimed at a plain HTTP listener.
    pub fn kubectl(&self) -> Kubectl {
        Kubectl::new(&self.url("http"))
    }

    /// Scrapes its `/metrics`.
    pub async fn metrics(&self) -> Metrics {
        self.http().metrics().await
    }

    /// The sum of the series called `name` that have all of `labels`. At least one must exist.
    pub async fn metric(&self, name: &str, labels: &[(&str, &str)]) -> f64 {
        let sum = self.metrics().await.sum(name, labels);
        sum.unwrap_or_else(|| panic!("there is no series {name} with {labels:?}"))
    }

    /// Its log since it last started, an object a line.
    pub fn logs(&self) -> Vec<Value> {
        self.process
            .log()
            .lines()
            .filter_map(|line| serde_json::from_str(line).ok())
            .collect()
    }

    /// The lines of its log whose message contains `text`.
    pub fn logged(&self, text: &str) -> Vec<Value> {
        let mut lines = self.logs();
        lines.retain(|line| {
            line["message"]
                .as_str()
                .is_some_and(|message| message.contains(text))
        });
        lines
    }
}
