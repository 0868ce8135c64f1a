//! Whether the sidecar should be sent traffic, and the gauges that describe its state.

use std::sync::Arc;
use std::time::Duration;

use tokio_util::sync::CancellationToken;

use crate::memory::{MemoryUse, REQUEST_BYTES, ReplyBudget, WATCHER_BYTES};
use crate::metrics::{self, StoreMetrics};
use crate::reads::Reads;

pub struct Health {
    pub reads: Arc<Reads>,
    pub replies: Arc<ReplyBudget>,
    /// The resident size before anything was mirrored.
    pub program_bytes: usize,
    pub max_staleness: Duration,
    /// Cancelled at SIGTERM, before anything is drained.
    pub stopping: CancellationToken,
}

impl Health {
    /// The error is the reason for not being ready. A further etcd is waited for at the start, but
    /// its troubles never take the main one's readers away.
    pub fn readiness(&self) -> Result<(), String> {
        if self.stopping.is_cancelled() {
            return Err("shutting down".into());
        }
        let stores = self.reads.catalog().stores();
        stores[0].readiness(self.max_staleness)?;
        match stores.iter().find(|store| store.is_starting()) {
            Some(store) => Err(format!(
                "the first list from {} has not finished",
                store.name()
            )),
            None => Ok(()),
        }
    }

    /// Every metric, with the gauges brought up to date.
    pub fn scrape(&self) -> prometheus::Result<String> {
        metrics::READY.set(self.readiness().is_ok().into());
        self.reads
            .catalog()
            .stores()
            .iter()
            .for_each(|store| store.measure());
        let shared = StoreMetrics::new("");
        for used in self.shared_memory() {
            shared.memory(used.name, used.bytes, used.budget);
        }
        metrics::render()
    }

    /// The memory that belongs to no one etcd.
    pub fn shared_memory(&self) -> [MemoryUse; 4] {
        let (cache, connections) = (self.reads.cache(), self.replies.meters().connections.get());
        let watchers = metrics::WATCHERS.get().unsigned_abs() as usize;
        let others = self.replies.requests().saturating_sub(watchers);
        let requests = watchers * WATCHER_BYTES + others * REQUEST_BYTES;
        [
            MemoryUse::new("render-cache", cache.footprint(), cache.capacity()),
            MemoryUse::new("replies", self.replies.used(), self.replies.limit()),
            MemoryUse::new("connections", connections + requests, None),
            MemoryUse::new("program", self.program_bytes, None),
        ]
    }
}
