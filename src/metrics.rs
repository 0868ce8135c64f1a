//! Every metric that the sidecar exports. No label takes its value from a request's own text.

mod resource;
mod store;

use std::sync::LazyLock;

use prometheus::core::Collector;
use prometheus::{
    HistogramOpts, HistogramVec, IntCounter, IntCounterVec, IntGauge, IntGaugeVec, Opts,
    TextEncoder,
};

pub use self::resource::{INDEXES, ResourceMetrics};
pub use self::store::StoreMetrics;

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
    pub READS: IntCounterVec = IntCounterVec::new(Opts::new("watchcache_reads_total", "Routed reads, by who answered and why."), &["source", "reason"]);
    pub REQUESTS: IntCounterVec = IntCounterVec::new(Opts::new("watchcache_requests_total", "Requests, by listener, verb and status code."), &["listener", "verb", "code"]);
    pub REQUEST_SECONDS: HistogramVec = HistogramVec::new(seconds("watchcache_request_duration_seconds", "Time until the head of the reply."), &["listener", "verb"]);
    pub CONNECTIONS: IntGaugeVec = IntGaugeVec::new(Opts::new("watchcache_connections", "Open client connections."), &["listener"]);
    pub WATCHERS: IntGauge = IntGauge::new("watchcache_watchers", "Open watches.");
    LIMITED: IntCounterVec = IntCounterVec::new(Opts::new("watchcache_limited_total", "Requests refused and clients dropped at a limit."), &["limit"]);
    pub QUEUED: IntGaugeVec = IntGaugeVec::new(Opts::new("watchcache_queued_requests", "Requests that wait for their turn at a limit."), &["limit"]);
    pub REJECTED: IntCounterVec = IntCounterVec::new(Opts::new("watchcache_rejected_requests_total", "Requests refused at a shared limit, by priority level."), &["limit", "priority_level", "reason"]);
    pub REVIEWS: IntCounterVec = IntCounterVec::new(Opts::new("watchcache_reviews_total", "Reviews of tokens and of access that kube-apiserver was asked for."), &["kind", "outcome"]);
    pub LOCAL_DECISIONS: IntCounterVec = IntCounterVec::new(Opts::new("watchcache_local_decisions_total", "Tokens and requests that were judged from the mirror, or left to a review."), &["kind", "outcome"]);
    pub LOCAL_CHECKS: IntCounterVec = IntCounterVec::new(Opts::new("watchcache_local_decision_checks_total", "Local decisions that kube-apiserver was asked to check."), &["kind", "outcome"]);
    pub LOCAL_SUSPENDED: IntGauge = IntGauge::new("watchcache_local_decisions_suspended", "1 once kube-apiserver has disagreed with a local decision.");
    pub APISERVER_UNREACHABLE: IntGauge = IntGauge::new("watchcache_apiserver_unreachable", "1 while the server in --apiserver-kubeconfig does not answer.");
    pub FORWARDED: IntCounterVec = IntCounterVec::new(Opts::new("watchcache_apiserver_forwards_total", "Requests passed on to kube-apiserver."), &["reason"]);
    pub AUDIT_EVENTS: IntCounter = IntCounter::new("watchcache_audit_events_total", "Audit events that the policy asked for, lost ones included.");
    pub AUDIT_EVENTS_LOST: IntCounter = IntCounter::new("watchcache_audit_events_lost_total", "Audit events that were lost because the log was too slow, or failed.");
    pub LOG_DROPS: IntCounter = IntCounter::new("watchcache_log_lines_dropped_total", "Log lines that were dropped because standard error was not read fast enough.");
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

/// Counts a request that was refused, or a client that was dropped, at `limit`.
pub fn count_limited(limit: &str) {
    LIMITED.with_label_values(&[limit]).inc();
}

/// Drops the series of the priority levels that have been deleted. The default level has no name.
pub fn forget_levels_except(names: &[String]) {
    for series in REJECTED
        .collect()
        .iter()
        .flat_map(|family| family.get_metric())
    {
        // A series has its labels in alphabetical order, as they are declared.
        let labels = Vec::from_iter(series.get_label().iter().map(|label| label.value()));
        if let [_, level, _] = labels[..]
            && !level.is_empty()
            && !names.iter().any(|name| name == level)
        {
            _ = REJECTED.remove_label_values(&labels);
        }
    }
}

/// Each series of a counter: the values of its labels, by their names' order, and its count.
pub fn counts(counter: &IntCounterVec) -> Vec<(Vec<String>, u64)> {
    let families = counter.collect();
    let all = families.iter().flat_map(|family| family.get_metric());
    all.map(|series| {
        let labels = series.get_label().iter().map(|it| it.value().to_owned());
        (labels.collect(), series.get_counter().get_value() as u64)
    })
    .collect()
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
    let mut families = prometheus::gather();
    for series in families.iter_mut().flat_map(|family| family.mut_metric()) {
        let mut labels = series.take_label();
        labels.retain(|label| label.name() != store::LABEL || !label.value().is_empty());
        series.set_label(labels);
    }
    TextEncoder::new().encode_to_string(&families)
}
