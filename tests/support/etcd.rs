//! A real etcd: starting it, writing to it, and taking it back to a snapshot.

mod cluster;

use std::fs;
use std::net::SocketAddr;
use std::path::{Path, PathBuf};
use std::process::Command;

use etcd_client::{Client, CompactionOptions, KeyValue, KvClient, Txn, TxnOp, WatchClient};
use tempfile::TempDir;

pub use self::cluster::Cluster;
use crate::{Http, Metrics, Object, Output, Pki, Port, Process, run, tool, within};

/// The most operations that etcd takes in one transaction, unless told otherwise.
const MAX_TXN_OPS: usize = 128;

/// The settings of an [`Etcd`], or of each member of a [`Cluster`].
#[derive(Clone)]
pub struct EtcdBuilder {
    program: &'static str,
    flags: Vec<String>,
    tls: bool,
    fsync: bool,
}

/// How one member is known to its cluster.
struct Membership {
    name: String,
    peer: Port,
    advertised: String,
    cluster: String,
}

impl Membership {
    fn flags(&self) -> [String; 3] {
        [
            format!("--name={}", self.name),
            format!("--initial-advertise-peer-urls={}", self.advertised),
            format!("--initial-cluster={}", self.cluster),
        ]
    }
}

impl EtcdBuilder {
    /// Runs etcd 3.4.23, whose progress notifications cannot be trusted, instead of 3.5.
    pub fn v3_4(self) -> Self {
        Self {
            program: "etcd-3.4",
            ..self
        }
    }

    /// Serves TLS and demands a client certificate, both signed by `pki`.
    pub fn tls(mut self, pki: &Pki) -> Self {
        let serving = pki.server();
        self.tls = true;
        self.flag(format!("--cert-file={}", serving.cert))
            .flag(format!("--key-file={}", serving.key))
            .flag(format!("--trusted-ca-file={}", pki.ca()))
            .flag("--client-cert-auth")
    }

    /// Syncs its writes to disk, as in production.
    pub fn fsync(self) -> Self {
        Self {
            fsync: true,
            ..self
        }
    }

    /// Adds a flag, written `--name=value`.
    pub fn flag(mut self, flag: impl Into<String>) -> Self {
        self.flags.push(flag.into());
        self
    }

    /// Starts a single member, and waits until it serves.
    pub async fn start(self) -> Etcd {
        let peer = Port::reserve();
        let membership = Membership {
            name: "etcd".to_owned(),
            advertised: peer.url(),
            cluster: format!("etcd={}", peer.url()),
            peer,
        };
        let mut etcd = self.spawn(membership, 100).await;
        etcd.ready().await;
        etcd
    }

    async fn spawn(&self, membership: Membership, election_ms: u32) -> Etcd {
        let folder = TempDir::new().expect("create a folder");
        // The harness always has a plain port, so that it works the same with TLS and without.
        let (plain, secure) = (Port::reserve(), self.tls.then(Port::reserve));
        let secure_url = secure
            .as_ref()
            .map(|port| format!("https://{}", port.address()));
        let listen: Vec<_> = secure_url.into_iter().chain([plain.url()]).collect();

        let mut command = Command::new(tool(self.program));
        command
            .args(membership.flags())
            .arg(format!(
                "--data-dir={}",
                folder.path().join("data").display()
            ))
            .arg(format!("--listen-peer-urls={}", membership.peer.url()))
            .arg(format!("--listen-client-urls={}", listen.join(",")))
            .arg(format!("--advertise-client-urls={}", listen[0]))
            .arg(format!("--election-timeout={election_ms}"))
            .arg(format!("--heartbeat-interval={}", election_ms / 10))
            .arg(format!("--unsafe-no-fsync={}", !self.fsync))
            .args(&self.flags);
        Etcd {
            process: Process::spawn(&membership.name, command),
            client: connect(&plain).await,
            url: listen[0].clone(),
            plain,
            secure,
            membership,
            folder,
        }
    }
}

/// Connects at the first call.
async fn connect(port: &Port) -> Client {
    Client::connect([port.url()], None)
        .await
        .expect("a valid endpoint")
}

/// A running etcd member.
pub struct Etcd {
    /// To kill, freeze or thaw it, or read its log.
    pub process: Process,
    client: Client,
    url: String,
    plain: Port,
    secure: Option<Port>,
    membership: Membership,
    folder: TempDir,
}

impl Etcd {
    /// A plain etcd 3.5.
    pub async fn start() -> Self {
        Self::builder().start().await
    }

    /// Settings for any other.
    pub fn builder() -> EtcdBuilder {
        EtcdBuilder {
            program: "etcd",
            flags: Vec::new(),
            tls: false,
            fsync: false,
        }
    }

    /// Kills it if it runs, starts it with the same ports and data, and waits until it serves.
    pub async fn restart(&mut self) {
        self.process.respawn();
        self.ready().await;
    }

    async fn ready(&mut self) {
        let http = Http::new(&self.plain.url());
        self.process
            .until("is healthy", async || http.is_ok("/health").await)
            .await;
        // The old client's first call could still go to a dead connection.
        self.client = connect(&self.plain).await;
    }

    /// Its client URL: `https://…` if it serves TLS.
    pub fn url(&self) -> String {
        self.url.clone()
    }

    /// The address in [`url`](Self::url).
    pub fn address(&self) -> SocketAddr {
        self.secure.as_ref().unwrap_or(&self.plain).address()
    }

    /// A client for leases, authentication and maintenance.
    pub fn client(&self) -> Client {
        self.client.clone()
    }

    /// A key-value client with no limit on the size of a reply.
    pub fn kv(&self) -> KvClient {
        self.client
            .kv_client()
            .max_decoding_message_size(usize::MAX)
    }

    /// A watch client with no limit on the size of a reply.
    pub fn watcher(&self) -> WatchClient {
        self.client
            .watch_client()
            .max_decoding_message_size(usize::MAX)
    }

    /// Writes a key, and returns the new revision.
    pub async fn put(&self, key: impl Into<Vec<u8>>, value: impl Into<Vec<u8>>) -> i64 {
        revision(call("put", self.kv().put(key, value, None)).await.header())
    }

    /// Writes many small keys, up to 128 in each revision, and returns the last revision.
    pub async fn put_all<K: Into<Vec<u8>>>(
        &self,
        pairs: impl IntoIterator<Item = (K, Vec<u8>)>,
    ) -> i64 {
        let mut puts = pairs
            .into_iter()
            .map(|(key, value)| TxnOp::put(key, value, None));
        loop {
            let batch: Vec<_> = puts.by_ref().take(MAX_TXN_OPS).collect();
            let last = batch.len() < MAX_TXN_OPS;
            let reply = call("txn", self.kv().txn(Txn::new().and_then(batch))).await;
            if last {
                return revision(reply.header());
            }
        }
    }

    /// Writes an object under its key, and returns the new revision.
    pub async fn store(&self, object: &Object) -> i64 {
        self.put(object.key(), object.value()).await
    }

    /// Reads a key.
    pub async fn get(&self, key: impl Into<Vec<u8>>) -> Option<KeyValue> {
        call("get", self.kv().get(key, None)).await.take_kvs().pop()
    }

    /// Deletes a key that must exist, and returns the new revision.
    pub async fn delete(&self, key: impl Into<Vec<u8>>) -> i64 {
        let reply = call("delete", self.kv().delete(key, None)).await;
        assert_eq!(reply.deleted(), 1, "the key to delete does not exist");
        revision(reply.header())
    }

    /// The current revision.
    pub async fn revision(&self) -> i64 {
        revision(call("get", self.kv().get("absent", None)).await.header())
    }

    /// Discards all history before `revision`.
    pub async fn compact(&self, revision: i64) {
        let physical = CompactionOptions::new().with_physical();
        call("compact", self.kv().compact(revision, Some(physical))).await;
    }

    /// Scrapes its `/metrics`.
    pub async fn metrics(&self) -> Metrics {
        Http::new(&self.plain.url()).metrics().await
    }

    /// Runs the real etcdctl against it.
    pub async fn etcdctl(&self, args: &[&str]) -> Output {
        let mut command = Command::new(tool("etcdctl"));
        command
            .env_clear()
            .args(["--command-timeout=60s", "--endpoints", &self.plain.url()]);
        command.args(args);
        run(command, "").await
    }

    /// Saves a backup, which lasts as long as `self`.
    pub async fn snapshot(&self) -> PathBuf {
        let path = self
            .folder
            .path()
            .join(format!("{}.db", self.revision().await));
        self.etcdctl(&["snapshot", "save", &path.to_string_lossy()])
            .await
            .success();
        path
    }

    /// The member's own file, which it keeps locked while it runs.
    pub fn database(&self) -> PathBuf {
        self.folder.path().join("data/member/snap/db")
    }

    /// Restarts a single member from a backup, with the same ports and the same cluster id.
    pub async fn restore(&mut self, snapshot: &Path) {
        self.process.kill();
        let data = self.folder.path().join("data");
        fs::remove_dir_all(&data).expect("remove etcd's data");
        let mut command = Command::new(tool("etcdctl"));
        command
            .env_clear()
            .args(["snapshot", "restore"])
            .arg(snapshot);
        command
            .arg("--data-dir")
            .arg(data)
            .args(self.membership.flags());
        run(command, "").await.success();
        self.restart().await;
    }
}

async fn call<T>(name: &str, rpc: impl Future<Output = Result<T, etcd_client::Error>>) -> T {
    let reply = within(&format!("etcd answers a {name}"), rpc).await;
    reply.unwrap_or_else(|error| panic!("etcd refused a {name}: {error}"))
}

fn revision(header: Option<&etcd_client::ResponseHeader>) -> i64 {
    header.expect("etcd's replies have a header").revision()
}
