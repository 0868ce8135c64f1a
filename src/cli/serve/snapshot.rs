//! `--snapshot`: serving a backup in place of etcd.

use std::io::{IsTerminal, stderr};
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::{Duration, Instant};

use anyhow::{Context, ensure};
use indicatif::ProgressBar;

use super::args::{Args, DEFAULT_ENDPOINT};
use crate::access::Reach;
use crate::cli::terminal;
use crate::store::Store;
use crate::store::origin::backup::Backup;

const TICK: Duration = Duration::from_millis(100);
/// How often progress is logged, where there is no terminal to draw it on.
const LOG_PERIOD: Duration = Duration::from_secs(1);

#[derive(clap::Args)]
#[group(id = "backup")]
#[command(next_help_heading = "A backup in place of etcd")]
pub struct Flags {
    /// Serve this etcd backup, or a stopped member's member/snap/db. It is never written to
    #[arg(long, value_name = "FILE")]
    snapshot: Option<PathBuf>,
}

/// Refuses whatever names a live cluster.
pub fn check(args: &Args) -> anyhow::Result<()> {
    let etcd = &args.etcd;
    let endpoints = Vec::from_iter(etcd.etcd_endpoints.iter().map(ToString::to_string));
    let live = [
        (
            args.apiserver.given().is_some(),
            args.apiserver.given().unwrap_or_default(),
        ),
        (
            args.etcd_port.etcd_listen.reach().is_some(),
            "--etcd-listen",
        ),
        (endpoints != [DEFAULT_ENDPOINT], "--etcd-endpoints"),
        (
            !etcd.etcd_servers_overrides.is_empty(),
            "--etcd-servers-overrides",
        ),
        (etcd.etcd_cafile.is_some(), "--etcd-cafile"),
        (etcd.etcd_certfile.is_some(), "--etcd-certfile"),
        (etcd.etcd_user.is_some(), "--etcd-user"),
    ];
    let given = Vec::from_iter(live.iter().filter(|flag| flag.0).map(|flag| flag.1));
    ensure!(
        args.backup.snapshot.is_none() || given.is_empty(),
        "--snapshot contradicts {}: a backup and a live cluster are never mixed",
        given.join(" and ")
    );
    Ok(())
}

/// Reads and checks the file, if one is given.
pub fn open(args: &Args) -> anyhow::Result<Option<Backup>> {
    let Some(path) = &args.backup.snapshot else {
        return Ok(None);
    };
    let (started, done) = (Instant::now(), &AtomicU64::new(0));
    let size = path.metadata().map_or(0, |found| found.len());
    let backup = std::thread::scope(|scope| {
        let (_opening, ended) = mpsc::channel::<()>();
        scope.spawn(move || {
            let mut progress = Progress::new("checking the backup", size);
            while ended.recv_timeout(TICK) == Err(RecvTimeoutError::Timeout) {
                progress.show(done.load(Relaxed));
            }
        });
        Backup::open(path, done)
    });
    let backup = backup.with_context(|| format!("cannot serve --snapshot {path:?}"))?;
    tracing::info!(
        file = %backup,
        bytes = size,
        sha256 = if backup.has_checksum() { "verified" } else { "absent" },
        oldest_revision = backup.oldest().0,
        revision = backup.newest().0,
        seconds = started.elapsed().as_secs_f64(),
        "opened the backup"
    );
    warn_if_unguarded(args);
    Ok(Some(backup))
}

fn warn_if_unguarded(args: &Args) {
    let listeners = [&args.listen.http_listen, &args.listen.grpc_listen];
    let is_open = |reach| reach != Reach::Socket && args.access.client_ca_file.is_none();
    if listeners.iter().any(|at| at.reach().is_some_and(is_open)) {
        let secrets = match args.access.insecure_serve_secrets {
            true => "Secrets included",
            false => "except for Secrets",
        };
        tracing::warn!(
            "there is no authentication: whoever can connect can read the backup, {secrets}; listen on unix:PATH to keep it to yourself"
        );
    }
}

/// Shows how far `store` has come with its first list.
pub async fn show_loading(backup: Backup, store: Arc<Store>) {
    let mut progress = Progress::new("loading the backup", backup.current_bytes());
    while store.is_starting() {
        progress.show(backup.bytes_read());
        tokio::time::sleep(TICK).await;
    }
}

struct Progress {
    what: &'static str,
    /// An estimate.
    total: u64,
    bar: ProgressBar,
    logged: Instant,
}

impl Progress {
    fn new(what: &'static str, total: u64) -> Self {
        Self {
            what,
            total: total.max(1),
            bar: terminal::progress(what, Some(100)),
            logged: Instant::now(),
        }
    }

    fn show(&mut self, done: u64) {
        let percent = (done.saturating_mul(100) / self.total).min(99);
        self.bar.set_position(percent);
        if !stderr().is_terminal() && self.logged.elapsed() >= LOG_PERIOD {
            self.logged = Instant::now();
            tracing::info!(percent, "{}", self.what);
        }
    }
}
