//! The metrics of one resource. Those named `apiserver_` mean what they mean in kube-apiserver.

use std::collections::BTreeMap;
use std::sync::{Arc, LazyLock, OnceLock, Weak};
use std::time::Duration;

use parking_lot::Mutex;
use prometheus::{Histogram, HistogramVec, IntCounter, IntCounterVec, IntGauge, IntGaugeVec, Opts};

use super::{metrics, registered, seconds};

const CONSISTENT_HELP: &str =
    "Consistent reads that the mirror was to serve; fallback means that etcd did.";

metrics! {
    CONSISTENT: IntCounterVec = counter("apiserver_watchcache_consistent_read_total", CONSISTENT_HELP, &["success", "fallback"]);
    CONSISTENT_UPSTREAM_NAME: IntCounterVec = counter("apiserver_watch_cache_consistent_read_total", CONSISTENT_HELP, &["success", "fallback"]);
    CHECKS: IntCounterVec = counter("apiserver_storage_consistency_checks_total", "Comparisons of the mirror's digests with etcd's.", &["status"]);
    READ_WAIT: HistogramVec = HistogramVec::new(seconds("apiserver_watch_cache_read_wait_seconds", "Time that reads waited for the mirror to reach a revision."), &["group", "resource"]);
    RECEIVED: IntCounterVec = counter("apiserver_watch_cache_events_received_total", "Changes received from etcd.", &[]);
    DISPATCHED: IntCounterVec = counter("apiserver_watch_cache_events_dispatched_total", "Changes made available to watchers.", &[]);
    INITIALIZATIONS: IntCounterVec = counter("apiserver_watch_cache_initializations_total", "Times that the resource was listed from etcd.", &[]);
    RESOURCE_VERSION: IntGaugeVec = gauge("apiserver_watch_cache_resource_version", "The revision of the last change or list.");
    LISTS: IntCounterVec = counter("apiserver_cache_list_total", "Lists served from the mirror.", &["index"]);
    FETCHED: IntCounterVec = counter("apiserver_cache_list_fetched_objects_total", "Objects that lists read from the mirror.", &["index"]);
    RETURNED: IntCounterVec = counter("apiserver_cache_list_returned_objects_total", "Objects that lists from the mirror returned.", &[]);
    INIT_EVENTS: IntCounterVec = counter("apiserver_init_events_total", "Initial events sent to watchers.", &[]);
    TERMINATED: IntCounterVec = counter("apiserver_terminated_watchers_total", "Watches that were ended with an error.", &[]);
    UNREADABLE: IntGaugeVec = gauge("watchcache_unreadable_objects", "Stored values that cannot be decoded: broken, encrypted or in need of conversion.");
    UNKNOWN_FIELDS: IntGaugeVec = gauge("watchcache_objects_with_unknown_fields", "Stored objects with fields newer than the schema, which JSON replies lack.");
}

fn counter(name: &str, help: &str, more: &[&str]) -> prometheus::Result<IntCounterVec> {
    IntCounterVec::new(
        Opts::new(name, help),
        &[&["group", "resource"], more].concat(),
    )
}

fn gauge(name: &str, help: &str) -> prometheus::Result<IntGaugeVec> {
    IntGaugeVec::new(Opts::new(name, help), &["group", "resource"])
}

const STATUSES: [&str; 3] = ["success", "failure", "error"];
/// The values of the label `index`: none, a pod's node, a label.
pub const INDEXES: [&str; 3] = ["", "f:spec.nodeName", "label"];

/// Those that are in use, by group and resource.
static LIVE: Mutex<BTreeMap<[String; 2], Weak<ResourceMetrics>>> = Mutex::new(BTreeMap::new());

/// The series that alerts rely on exist from the start; the others appear when first used. All go
/// with their last user, so a deleted CRD leaves none behind.
pub struct ResourceMetrics {
    group: String,
    resource: String,
    /// A successful read from the mirror, under both spellings.
    consistent: [IntCounter; 2],
    read_wait: OnceLock<Histogram>,
}

impl ResourceMetrics {
    pub fn of(group: &str, resource: &str) -> Arc<Self> {
        let mut live = LIVE.lock();
        let known = live.entry([group, resource].map(String::from)).or_default();
        known.upgrade().unwrap_or_else(|| {
            let metrics = Arc::new(Self::new(group, resource));
            *known = Arc::downgrade(&metrics);
            metrics
        })
    }

    fn new(group: &str, resource: &str) -> Self {
        register();
        for status in STATUSES {
            CHECKS.with_label_values(&[group, resource, status]);
        }
        let consistent = [&CONSISTENT, &CONSISTENT_UPSTREAM_NAME].map(|counter| {
            counter.with_label_values(&[group, resource, "true", "true"]);
            counter.with_label_values(&[group, resource, "false", "true"]);
            counter.with_label_values(&[group, resource, "true", "false"])
        });
        Self {
            group: group.into(),
            resource: resource.into(),
            consistent,
            read_wait: OnceLock::new(),
        }
    }

    fn labels(&self) -> [&str; 2] {
        [&self.group, &self.resource]
    }

    pub fn consistent_read(&self, success: bool, fallback: bool) {
        if success && !fallback {
            return self.consistent.iter().for_each(IntCounter::inc);
        }
        let labels = [
            &self.group,
            &self.resource,
            &success.to_string(),
            &fallback.to_string(),
        ];
        for counter in [&CONSISTENT, &CONSISTENT_UPSTREAM_NAME] {
            counter.with_label_values(&labels).inc();
        }
    }

    pub fn read_wait(&self, waited: Duration) {
        self.read_wait
            .get_or_init(|| READ_WAIT.with_label_values(&self.labels()))
            .observe(waited.as_secs_f64());
    }

    pub fn checked(&self, status: &str) {
        CHECKS
            .with_label_values(&[&self.group, &self.resource, status])
            .inc();
    }

    pub fn initialized(&self, revision: i64) {
        INITIALIZATIONS.with_label_values(&self.labels()).inc();
        RESOURCE_VERSION
            .with_label_values(&self.labels())
            .set(revision);
    }

    /// Receiving a change and making it visible are one step here.
    pub fn changed(&self, revision: i64) {
        RECEIVED.with_label_values(&self.labels()).inc();
        DISPATCHED.with_label_values(&self.labels()).inc();
        RESOURCE_VERSION
            .with_label_values(&self.labels())
            .set(revision);
    }

    pub fn listed(&self, index: &str, fetched: usize, returned: usize) {
        let labels = [&self.group, &self.resource, index];
        LISTS.with_label_values(&labels).inc();
        FETCHED.with_label_values(&labels).inc_by(fetched as u64);
        RETURNED
            .with_label_values(&self.labels())
            .inc_by(returned as u64);
    }

    pub fn initial_events(&self, count: usize) {
        INIT_EVENTS
            .with_label_values(&self.labels())
            .inc_by(count as u64);
    }

    pub fn watcher_terminated(&self) {
        TERMINATED.with_label_values(&self.labels()).inc();
    }

    pub fn unreadable(&self) -> IntGauge {
        UNREADABLE.with_label_values(&self.labels())
    }

    pub fn unknown_fields(&self) -> IntGauge {
        UNKNOWN_FIELDS.with_label_values(&self.labels())
    }
}

impl Drop for ResourceMetrics {
    fn drop(&mut self) {
        let (mut live, key) = (LIVE.lock(), self.labels().map(String::from));
        // A successor may have taken the series over already.
        if live.get(&key).is_some_and(|known| known.strong_count() > 0) {
            return;
        }
        live.remove(&key);
        let remove = |counter: &IntCounterVec, more: &[&str]| {
            _ = counter.remove_label_values(&[&self.labels()[..], more].concat());
        };
        for outcome in [
            ["true", "true"],
            ["true", "false"],
            ["false", "true"],
            ["false", "false"],
        ] {
            remove(&CONSISTENT, &outcome);
            remove(&CONSISTENT_UPSTREAM_NAME, &outcome);
        }
        for status in STATUSES {
            remove(&CHECKS, &[status]);
        }
        for index in INDEXES {
            remove(&LISTS, &[index]);
            remove(&FETCHED, &[index]);
        }
        for counter in [
            &RECEIVED,
            &DISPATCHED,
            &INITIALIZATIONS,
            &RETURNED,
            &INIT_EVENTS,
            &TERMINATED,
        ] {
            remove(counter, &[]);
        }
        for gauge in [&RESOURCE_VERSION, &UNREADABLE, &UNKNOWN_FIELDS] {
            _ = gauge.remove_label_values(&self.labels());
        }
        _ = READ_WAIT.remove_label_values(&self.labels());
    }
}
