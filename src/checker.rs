//! Keeps proving that the mirror equals etcd, and orders a rebuild when it does not.

mod compare;
mod demand;
mod digest;
mod report;

use std::sync::Arc;
use std::time::Duration;

use arc_swap::ArcSwap;
use tokio::time::{Instant, sleep, sleep_until};

use self::compare::compare;
pub use self::demand::{Demands, OnDemand};
pub use self::report::{Report, ResourceReport, Round, Verdict};
use crate::catalog::Catalog;
use crate::metrics::{self, ResourceMetrics};
use crate::store::mirror::{Phase, State};
use crate::store::origin::etcd::KeyRange;
use crate::store::router::{Query, Reason, Route, Router, Shape, Trace, Want};

/// The name under which keys that belong to no resource are checked.
const OTHER_KEYS: &str = "(other)";
/// A period is shortened by up to this part, so that replicas drift apart.
const JITTER: f64 = 0.2;
const RECONNECT_JITTER: Duration = Duration::from_millis(500);
/// Rounds that follow reconnects and rebuilds rest at least this long, or a period if that is less.
const REST: Duration = Duration::from_secs(10);

#[derive(Debug, Clone, Copy)]
pub struct Settings {
    pub period: Duration,
    /// Stop at a mismatch instead of repairing it.
    pub fatal: bool,
}

#[derive(Debug, thiserror::Error)]
#[error("the mirror differs from etcd, and KUBE_WATCHCACHE_CONSISTENCY_CHECKER asks for an exit")]
pub struct Mismatch;

/// When the next round runs.
#[derive(Clone, Copy)]
enum Due {
    Periodic,
    AtOnce,
    AfterRest,
}

pub struct Checker {
    router: Arc<Router>,
    catalog: Arc<Catalog>,
    report: ArcSwap<Report>,
    other_keys: ResourceMetrics,
}

impl Checker {
    pub fn new(router: Arc<Router>, catalog: Arc<Catalog>) -> Arc<Self> {
        Arc::new(Self {
            router,
            catalog,
            report: ArcSwap::default(),
            other_keys: ResourceMetrics::new("", OTHER_KEYS),
        })
    }

    pub fn report(&self) -> Arc<Report> {
        self.report.load_full()
    }

    /// Runs a round every period, after a reconnect, and after a repair.
    pub async fn run(self: Arc<Self>, settings: Settings) -> Mismatch {
        let mirror = self.router.mirror();
        let mut rested = Instant::now();
        let mut due = Due::Periodic;
        loop {
            mirror.until(|state| state.phase() == Phase::Ready).await;
            match due {
                Due::AtOnce => {}
                Due::AfterRest => sleep_until(rested).await,
                Due::Periodic => tokio::select! {
                    () = sleep(settings.period.mul_f64(1.0 - JITTER * fastrand::f64())) => {}
                    () = mirror.reconnected() => {
                        due = Due::AfterRest;
                        sleep_until(rested.max(Instant::now() + RECONNECT_JITTER.mul_f64(fastrand::f64()))).await;
                    }
                },
            }
            if mirror.state().phase() != Phase::Ready {
                continue;
            }
            due = match (self.round().await.status, due) {
                (Verdict::Failure, _) if settings.fatal => return Mismatch,
                (Verdict::Failure, Due::Periodic) => Due::AtOnce,
                // A round that had a reason is owed until one finishes and agrees.
                (Verdict::Failure, _) | (Verdict::Error, Due::AtOnce | Due::AfterRest) => {
                    Due::AfterRest
                }
                _ => Due::Periodic,
            };
            rested = Instant::now() + REST.min(settings.period);
        }
    }

    /// Compares every resource, and then the keys between them.
    pub async fn round(&self) -> Round {
        let started = Instant::now();
        let mirror = self.router.mirror();
        let mut reports = Vec::new();
        let mut stalled = false;
        let resources = self.catalog.stored(mirror.state().snapshot());
        for served in &resources {
            let resource = &served.resource;
            let mut report = ResourceReport::new(&resource.group, &resource.plural);
            let keys = Keys {
                ranges: vec![served.range()],
                namespaced: resource.namespaced,
                metrics: &served.metrics,
            };
            self.check(keys, &mut stalled, &mut report).await;
            reports.push(report);
        }
        let settings = mirror.settings();
        let holes = resources
            .iter()
            .map(|served| served.range())
            .chain(settings.excluded.clone())
            .collect();
        let mut report = ResourceReport::new("", OTHER_KEYS);
        let keys = Keys {
            ranges: settings.range.without(holes),
            namespaced: false,
            metrics: &self.other_keys,
        };
        self.check(keys, &mut stalled, &mut report).await;
        reports.push(report);

        let round = Round::new(reports);
        let seconds = started.elapsed().as_secs_f64();
        metrics::CHECK_SECONDS.observe(seconds);
        metrics::LAST_CHECK
            .with_label_values(&[round.status.as_str()])
            .set(jiff::Timestamp::now().as_second() as f64);
        match round
            .resources
            .iter()
            .find_map(|report| report.error.as_ref())
        {
            Some(error) => tracing::warn!(
                status = round.status.as_str(),
                error,
                "a digest round could not finish"
            ),
            None => tracing::info!(
                status = round.status.as_str(),
                seconds,
                "finished a digest round"
            ),
        }
        self.report.rcu(|report| report.followed_by(round.clone()));
        round
    }

    async fn check(&self, keys: Keys<'_>, stalled: &mut bool, report: &mut ResourceReport) {
        // One wait in vain is enough for a round.
        let outcome = match *stalled {
            true => Err("skipped after an earlier error".into()),
            false => self.compare(&keys, stalled, report).await,
        };
        report.error = outcome.err();
        keys.metrics.checked(report.status.as_str());
    }

    async fn compare(
        &self,
        keys: &Keys<'_>,
        stalled: &mut bool,
        report: &mut ResourceReport,
    ) -> Result<(), String> {
        let state = self
            .read(keys.metrics)
            .await
            .inspect_err(|_| *stalled = true)?;
        let snapshot = state.snapshot();
        let (connection, _) = self
            .router
            .upstream()
            .shared()
            .await
            .map_err(|e| e.to_string())
            .inspect_err(|_| *stalled = true)?;
        report.resource_version = snapshot.revision().to_string();
        let comparison = compare(snapshot, &connection, &keys.ranges, keys.namespaced)
            .await
            .map_err(|e| e.to_string())?;
        report.record(&comparison);
        if report.status == Verdict::Failure {
            tracing::error!(
                group = report.group,
                resource = report.resource,
                revision = snapshot.revision().0,
                mirror_digest = report.mirror_digest,
                etcd_digest = report.etcd_digest,
                differing = comparison.differing,
                keys = ?comparison.examples,
                "the mirror differs from etcd; it is quarantined until it has been rebuilt"
            );
            self.router.mirror().quarantine(&state);
        }
        Ok(())
    }

    /// A consistent read, so that a stalled watch is noticed even when no client reads.
    async fn read(&self, metrics: &ResourceMetrics) -> Result<Arc<State>, String> {
        let mut trace = Trace::default();
        let located = self
            .router
            .locate(Query::new(Want::Latest, Shape::Get), &mut trace)
            .await;
        trace.record(metrics, matches!(located, Ok(Some(_))));
        located.map_err(|error| error.to_string())?;
        let state = self.router.mirror().state();
        match (trace.route, state.phase()) {
            (Some(Route::Etcd(Reason::WaitTimedOut)), _) => {
                Err("the mirror did not reach etcd's revision in time".into())
            }
            (_, Phase::Starting | Phase::Overflowed) => Err("the mirror holds nothing yet".into()),
            _ => Ok(state),
        }
    }
}

/// What one line of a report covers.
struct Keys<'a> {
    ranges: Vec<KeyRange>,
    namespaced: bool,
    metrics: &'a ResourceMetrics,
}
