//! Every metric that the sidecar exports. No label takes its value from a request's own text.

mod resource;

use std::sync::LazyLock;

use prometheus::core::Collector;
use prometheus::{
    Gauge, GaugeVec, Histogram, HistogramOpts, HistogramVec, IntCounter, IntCounterVec, IntGauge,
    IntGaugeVec, Opts, TextEncoder,
};

pub use self::resource::ResourceMetrics;

/// Declares statics, and a function `register` that makes them all appear from the start.
macro_rules! metrics {
    ($($visibility:vis $name:ident: $kind:ty = $build:expr;)*) => {
        $($visibility static $name: LazyLock<$kind> = LazyLock::new(|| registered($build));)*

        pub fn register() {
            $(LazyLock::force(&$name);)*
        }
    };
}
use metrics;

metrics! {
    pub BUILD_INFO: IntGaugeVec = IntGaugeVec::new(Opts::new("watchcache_build_info", "Always 1; the label is the running version."), &["version"]);
    pub READY: IntGauge = IntGauge::new("watchcache_ready", "1 while /readyz succeeds.");
    pub PHASE: IntGaugeVec = IntGaugeVec::new(Opts::new("watchcache_mirror_phase", "1 for the phase that the mirror is in."), &["phase"]);
    pub LAG: Gauge = Gauge::new("watchcache_mirror_lag_seconds", "Time since the mirror was last known to hold every acknowledged write.");
    pub REVISION: IntGauge = IntGauge::new("watchcache_mirror_revision", "The etcd revision that the mirror has reached.");
    pub KEYS: IntGauge = IntGauge::new("watchcache_mirror_keys", "Keys in the mirror.");
    pub MEMORY: IntGaugeVec = IntGaugeVec::new(Opts::new("watchcache_memory_bytes", "Estimated memory of the mirror, its history and the render cache."), &["use"]);
    pub MEMORY_LIMIT: IntGaugeVec = IntGaugeVec::new(Opts::new("watchcache_memory_limit_bytes", "The budget of the mirror, its history and the render cache."), &["use"]);
    pub MIRROR_LISTS: IntCounterVec = IntCounterVec::new(Opts::new("watchcache_mirror_lists_total", "Finished lists of the whole prefix, by cause."), &["cause"]);
    pub DISCONNECTS: IntCounter = IntCounter::new("watchcache_etcd_disconnects_total", "Times that the mirror lost or gave up its connection to etcd.");
    pub PROBES: IntCounter = IntCounter::new("watchcache_etcd_probes_total", "Revision probes, each shared by all the consistent reads that waited for it.");
    pub CATCH_UPS: IntCounter = IntCounter::new("watchcache_watch_catch_ups_total", "Watches opened on etcd for clients that were behind the mirror's history.");
    pub READS: IntCounterVec = IntCounterVec::new(Opts::new("watchcache_reads_total", "Routed reads, by who answered and why."), &["source", "reason"]);
    pub REQUESTS: IntCounterVec = IntCounterVec::new(Opts::new("watchcache_requests_total", "Requests, by listener, verb and status code."), &["listener", "verb", "code"]);
    pub REQUEST_SECONDS: HistogramVec = HistogramVec::new(seconds("watchcache_request_duration_seconds", "Time until the head of the reply."), &["listener", "verb"]);
    pub CONNECTIONS: IntGaugeVec = IntGaugeVec::new(Opts::new("watchcache_connections", "Open client connections."), &["listener"]);
    pub WATCHERS: IntGauge = IntGauge::new("watchcache_watchers", "Open watches.");
    pub LIMITED: IntCounterVec = IntCounterVec::new(Opts::new("watchcache_limited_total", "Requests refused and clients dropped at a limit."), &["limit"]);
    pub REVIEWS: IntCounterVec = IntCounterVec::new(Opts::new("watchcache_reviews_total", "Reviews of tokens and of access that kube-apiserver was asked for."), &["kind", "outcome"]);
    pub FORWARDED: IntCounterVec = IntCounterVec::new(Opts::new("watchcache_apiserver_forwards_total", "Requests passed on to kube-apiserver."), &["reason"]);
    pub CHECK_SECONDS: Histogram = Histogram::with_opts(seconds("watchcache_check_duration_seconds", "Time that a digest round took.").buckets(vec![0.1, 0.5, 2.5, 10.0, 60.0, 300.0]));
    pub LAST_CHECK: GaugeVec = GaugeVec::new(Opts::new("watchcache_last_check_timestamp_seconds", "When a digest round last ended with this status."), &["status"]);
}

fn registered<C: Collector + Clone + 'static>(collector: prometheus::Result<C>) -> C {
    let collector = collector.expect("a metric's name and labels are valid");
    prometheus::register(Box::new(collector.clone())).expect("a metric's name is unique");
    collector
}

fn seconds(name: &str, help: &str) -> HistogramOpts {
    HistogramOpts::new(name, help)
        .buckets(vec![0.0005, 0.001, 0.005, 0.025, 0.1, 0.5, 1.0, 3.0, 10.0])
}

/// Counts something in a gauge for as long as it lives.
pub struct Counted(IntGauge);

impl Counted {
    pub fn new(gauge: &IntGauge) -> Self {
        gauge.inc();
        Self(gauge.clone())
    }
}

impl Drop for Counted {
    fn drop(&mut self) {
        self.0.dec();
    }
}

/// Everything, in Prometheus' text format.
pub fn render() -> prometheus::Result<String> {
    TextEncoder::new().encode_to_string(&prometheus::gather())
}
