//! The figures of the status page.
//!
//! Those that `/metrics` shows to anyone are always there. The digest round, the resources and the
//! clients each need the right to the URL that gives them as JSON.

use std::cmp::Reverse;

use serde::Serialize;

use super::stats::Stats;
use super::top::{TOP_PATH, Top};
use super::{CONSISTENCY_PATH, Health, Inspector, STATS_PATH};
use crate::access::{Access, Attributes, Caller};
use crate::checker::Report;
use crate::memory::{self, MemoryUse};
use crate::metrics;
use crate::reads::ReadError;
use crate::store::Store;

const CLIENTS: u32 = 10;

#[derive(Serialize)]
pub struct Overview {
    version: &'static str,
    time: String,
    not_ready: Option<String>,
    /// The main etcd's comes first.
    mirrors: Vec<Mirror>,
    shared_memory: [MemoryUse; 4],
    /// Zero where the system does not tell.
    resident: usize,
    /// Since the start, the most frequent first.
    reads: Vec<ReadCount>,
    forwarded: u64,
    watchers: i64,
    digest: Part<Report>,
    stats: Part<Stats>,
    top: Part<Top>,
}

#[derive(Serialize)]
struct Mirror {
    /// Empty for the main etcd.
    name: String,
    /// Why it answers no reads.
    unavailable: Option<String>,
    lag_seconds: f64,
    revision: i64,
    keys: usize,
    memory: [MemoryUse; 4],
}

#[derive(Serialize)]
struct ReadCount {
    source: String,
    reason: String,
    count: u64,
}

#[derive(Serialize)]
#[serde(rename_all = "lowercase")]
enum Part<T> {
    Shown(T),
    /// The URL that the caller may not get.
    Forbidden(&'static str),
    Failed(String),
}

impl Inspector {
    pub async fn overview(&self, health: &Health, access: &Access, caller: &Caller) -> Overview {
        let caller = &caller.off_the_record();
        let digest = async { Ok(self.report(access, caller).await) };
        let top = async { Ok(self.clients.top(CLIENTS, 0, "")?) };
        // The page ranks no keys, so it asks for the shortest rankings.
        let stats = self.stats(access, caller, 1);
        let (digest, stats, top) = tokio::join!(
            part(access, caller, CONSISTENCY_PATH, digest),
            part(access, caller, STATS_PATH, stats),
            part(access, caller, TOP_PATH, top),
        );
        let stores = self.reads.catalog().stores().iter();
        let forwards = metrics::counts(&metrics::FORWARDED);
        Overview {
            version: env!("CARGO_PKG_VERSION"),
            time: format!("{:.0}", jiff::Timestamp::now()),
            not_ready: health.readiness().err(),
            mirrors: stores.map(|store| Mirror::of(store)).collect(),
            shared_memory: health.shared_memory(),
            resident: memory::resident(),
            reads: reads(),
            forwarded: forwards.iter().map(|(_, count)| count).sum(),
            watchers: metrics::WATCHERS.get(),
            digest,
            stats,
            top,
        }
    }
}

/// `make` runs only for a caller who may get `path`.
async fn part<T>(
    access: &Access,
    caller: &Caller,
    path: &'static str,
    make: impl Future<Output = Result<T, ReadError>>,
) -> Part<T> {
    let made = match access.permit(caller, &Attributes::url("get", path)).await {
        Ok(()) => make.await.map_err(ReadError::into_status),
        Err(refusal) if refusal.code == 403 => return Part::Forbidden(path),
        Err(fault) => Err(fault),
    };
    made.map_or_else(|fault| Part::Failed(fault.message), Part::Shown)
}

impl Mirror {
    fn of(store: &Store) -> Self {
        let view = store.view();
        Self {
            name: store.name().into(),
            unavailable: view.as_ref().err().map(ToString::to_string),
            lag_seconds: store.lag().as_secs_f64(),
            revision: store.header().revision.0,
            keys: view.map_or(0, |state| state.snapshot().len()),
            memory: store.memory(),
        }
    }
}

/// Without those that failed before anyone was chosen to answer them.
fn reads() -> Vec<ReadCount> {
    let mut all = Vec::new();
    for (labels, count) in metrics::counts(&metrics::READS) {
        if let Ok([reason, source]) = <[String; 2]>::try_from(labels)
            && reason != "not-routed"
        {
            all.push(ReadCount {
                source,
                reason,
                count,
            });
        }
    }
    all.sort_by_key(|row| (Reverse(row.count), row.reason.clone()));
    all
}
