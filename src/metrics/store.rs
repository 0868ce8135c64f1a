//! The metrics of one etcd's mirror and checker. Those of the main etcd have no label for it.

use std::sync::LazyLock;
use std::time::Duration;

use prometheus::{
    Gauge, GaugeVec, HistogramVec, IntCounter, IntCounterVec, IntGauge, IntGaugeVec, Opts,
};

use super::{metrics, registered, seconds};

pub(super) const LABEL: &str = "etcd";

metrics! {
    PHASE: IntGaugeVec = IntGaugeVec::new(Opts::new("watchcache_mirror_phase", "1 for the phase that the mirror is in."), &[LABEL, "phase"]);
    LAG: GaugeVec = GaugeVec::new(Opts::new("watchcache_mirror_lag_seconds", "Time since the mirror was last known to hold every acknowledged write."), &[LABEL]);
    REVISION: IntGaugeVec = IntGaugeVec::new(Opts::new("watchcache_mirror_revision", "The etcd revision that the mirror has reached."), &[LABEL]);
    KEYS: IntGaugeVec = IntGaugeVec::new(Opts::new("watchcache_mirror_keys", "Keys in the mirror."), &[LABEL]);
    MEMORY: IntGaugeVec = IntGaugeVec::new(Opts::new("watchcache_memory_bytes", "Estimated memory, by what it is used for."), &[LABEL, "use"]);
    MEMORY_LIMIT: IntGaugeVec = IntGaugeVec::new(Opts::new("watchcache_memory_limit_bytes", "The budget of each use of memory that has one."), &[LABEL, "use"]);
    LISTS: IntCounterVec = IntCounterVec::new(Opts::new("watchcache_mirror_lists_total", "Finished lists of the whole prefix, by cause."), &[LABEL, "cause"]);
    DISCONNECTS: IntCounterVec = IntCounterVec::new(Opts::new("watchcache_etcd_disconnects_total", "Times that the mirror lost or gave up its connection to etcd."), &[LABEL]);
    PROBES: IntCounterVec = IntCounterVec::new(Opts::new("watchcache_etcd_probes_total", "Revision probes, each shared by all the consistent reads that waited for it."), &[LABEL]);
    CATCH_UPS: IntCounterVec = IntCounterVec::new(Opts::new("watchcache_watch_catch_ups_total", "Watches opened on etcd for clients that were behind the mirror's history."), &[LABEL]);
    CHECK_SECONDS: HistogramVec = HistogramVec::new(seconds("watchcache_check_duration_seconds", "Time that a digest round took.").buckets(vec![0.1, 0.5, 2.5, 10.0, 60.0, 300.0]), &[LABEL]);
    LAST_CHECK: GaugeVec = GaugeVec::new(Opts::new("watchcache_last_check_timestamp_seconds", "When a digest round last ended with this status."), &[LABEL, "status"]);
}

pub struct StoreMetrics {
    name: String,
    pub lag: Gauge,
    pub revision: IntGauge,
    pub keys: IntGauge,
    pub disconnects: IntCounter,
    pub probes: IntCounter,
    pub catch_ups: IntCounter,
}

impl StoreMetrics {
    /// `name` is empty for the main etcd, and for memory that belongs to no etcd.
    pub fn new(name: &str) -> Self {
        register();
        CHECK_SECONDS.with_label_values(&[name]);
        Self {
            name: name.into(),
            lag: LAG.with_label_values(&[name]),
            revision: REVISION.with_label_values(&[name]),
            keys: KEYS.with_label_values(&[name]),
            disconnects: DISCONNECTS.with_label_values(&[name]),
            probes: PROBES.with_label_values(&[name]),
            catch_ups: CATCH_UPS.with_label_values(&[name]),
        }
    }

    pub fn phase(&self, phase: &str) -> IntGauge {
        PHASE.with_label_values(&[&self.name, phase])
    }

    pub fn lists(&self, cause: &str) -> IntCounter {
        LISTS.with_label_values(&[&self.name, cause])
    }

    pub fn memory(&self, used_for: &str, bytes: usize, limit: impl Into<Option<usize>>) {
        let labels = [&self.name, used_for];
        MEMORY.with_label_values(&labels).set(bytes as i64);
        if let Some(limit) = limit.into() {
            MEMORY_LIMIT.with_label_values(&labels).set(limit as i64);
        }
    }

    pub fn checked(&self, status: &str, took: Duration) {
        CHECK_SECONDS
            .with_label_values(&[&self.name])
            .observe(took.as_secs_f64());
        let now = jiff::Timestamp::now().as_second() as f64;
        LAST_CHECK.with_label_values(&[&self.name, status]).set(now);
    }
}
