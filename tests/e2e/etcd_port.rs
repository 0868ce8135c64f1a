//! The etcd port, against etcd's own answers and with etcd's own clients.

mod access;
mod clients;
mod differential;
mod faults;
mod http;
mod linearizable;
mod watches;

use std::process::Command;
use std::time::Duration;

use etcd_client::proto::PbWatchResponse;
use etcd_client::{Client, Error, GetOptions, WatchOptions, WatchStream};
use support::{Etcd, Sidecar, SidecarBuilder, tool, within};
use tonic::Code;

/// A sidecar that mirrors `/app/`, where nothing is a Kubernetes object.
fn on(etcd: impl AsRef<str>) -> SidecarBuilder {
    Sidecar::on(etcd).flag("--etcd-prefix=/app").listen("etcd")
}

async fn start() -> (Etcd, Sidecar, Client) {
    let etcd = Etcd::start().await;
    let sidecar = on(etcd.url()).start().await;
    let client = connect(&sidecar).await;
    (etcd, sidecar, client)
}

async fn connect(sidecar: &Sidecar) -> Client {
    Client::connect([sidecar.url("etcd")], None).await.unwrap()
}

fn etcdctl(endpoint: &str, args: &[&str]) -> Command {
    let mut command = Command::new(tool("etcdctl"));
    command.env_clear();
    command.args(["--command-timeout=60s", "--endpoints", endpoint]);
    command.args(args);
    command
}

fn all() -> Option<GetOptions> {
    Some(GetOptions::new().with_prefix())
}

fn from(revision: i64) -> WatchOptions {
    let options = WatchOptions::new().with_prefix();
    options.with_start_revision(revision)
}

/// Opens a stream with one watch, and reads its `created` reply.
async fn watch(client: &Client, key: &str, options: WatchOptions) -> WatchStream {
    let mut watcher = client.watch_client().max_decoding_message_size(usize::MAX);
    let mut stream = watcher.watch(key, Some(options)).await.unwrap();
    let reply = next(&mut stream).await;
    assert!(reply.created && !reply.canceled, "{reply:?}");
    stream
}

async fn next(stream: &mut WatchStream) -> PbWatchResponse {
    let message = within("a watch reply", stream.message()).await;
    message.unwrap().expect("the stream is open").0
}

/// The next reply. It keeps asking for progress, since a watch that is catching up ignores that.
async fn next_or_progress(stream: &mut WatchStream) -> PbWatchResponse {
    within("events or progress", async {
        loop {
            stream.request_progress().await.unwrap();
            if let Ok(reply) = tokio::time::timeout(Duration::from_millis(50), next(stream)).await {
                return reply;
            }
        }
    })
    .await
}

fn revision(reply: &PbWatchResponse) -> i64 {
    reply.header.as_ref().unwrap().revision
}

fn event_revisions(reply: &PbWatchResponse) -> impl Iterator<Item = i64> {
    let values = reply.events.iter().map(|event| event.kv.as_ref().unwrap());
    values.map(|kv| kv.mod_revision)
}

/// The revisions of the next `count` events.
async fn events(stream: &mut WatchStream, count: usize) -> Vec<i64> {
    let mut revisions = Vec::new();
    while revisions.len() < count {
        let reply = next(stream).await;
        assert!(!reply.canceled, "{reply:?}");
        revisions.extend(event_revisions(&reply));
    }
    revisions
}

fn status(error: Error) -> (Code, String) {
    match error {
        Error::GRpcStatus(status) => (status.code(), status.message().to_owned()),
        other => panic!("not a status: {other}"),
    }
}

/// How many ranges and watches went this way.
async fn reads(sidecar: &Sidecar, label: &str, value: &str) -> f64 {
    let metrics = sidecar.metrics().await;
    let sum = metrics.sum("watchcache_reads_total", &[(label, value)]);
    sum.unwrap_or_default()
}

async fn watchers_on(etcd: &Etcd) -> f64 {
    let metrics = etcd.metrics().await;
    metrics
        .sum("etcd_debugging_mvcc_watcher_total", &[])
        .unwrap()
}
