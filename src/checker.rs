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
pub use self::demand::Demands;
pub use self::report::{Report, ResourceReport, Round, Verdict};
use crate::catalog::Catalog;
use crate::metrics::{ResourceMetrics, StoreMetrics};
use crate::store::{KeyRange, Route, State, Store, Trace, Unavailable};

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

/// Compares one store's mirror with its etcd.
pub struct Checker {
    store: Arc<Store>,
    metrics: StoreMetrics,
    catalog: Arc<Catalog>,
    report: ArcSwap<Report>,
    other_keys: Arc<ResourceMetrics>,
}

impl Checker {
    pub fn new(store: Arc<Store>, catalog: Arc<Catalog>) -> Arc<Self> {
        Arc::new(Self {
            metrics: StoreMetrics::new(store.name()),
            store,
            catalog,
            report: ArcSwap::default(),
            other_keys: ResourceMetrics::of("", OTHER_KEYS),
        })
    }

    pub fn report(&self) -> Arc<Report> {
        self.report.load_full()
    }

    /// Runs a round every period, after a reconnect, and after a repair.
    pub async fn run(self: Arc<Self>, settings: Settings) -> Mismatch {
        let store = &self.store;
        let mut rested = Instant::now();
        let mut due = Due::Periodic;
        loop {
            store.ready().await;
            match due {
                Due::AtOnce => {}
                Due::AfterRest => sleep_until(rested).await,
                Due::Periodic => tokio::select! {
                    () = sleep(settings.period.mul_f64(1.0 - JITTER * fastrand::f64())) => {}
                    () = store.reconnected() => {
                        due = Due::AfterRest;
                        sleep_until(rested.max(Instant::now() + RECONNECT_JITTER.mul_f64(fastrand::f64()))).await;
                    }
                },
            }
            if store.view().is_err() {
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
        let mut reports = Vec::new();
        let mut stalled = false;
        let resources = self.catalog.stored(
            &self.store,
            self.store.view().unwrap_or_default().snapshot(),
        );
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
        let holes = resources
            .iter()
            .map(|served| served.range())
            .chain(self.store.excluded().iter().cloned())
            .collect();
        let mut report = ResourceReport::new("", OTHER_KEYS);
        let keys = Keys {
            ranges: self.store.range().without(holes),
            namespaced: false,
            metrics: &self.other_keys,
        };
        if !keys.ranges.is_empty() {
            self.check(keys, &mut stalled, &mut report).await;
            reports.push(report);
        }

        let round = Round::new(reports);
        let seconds = started.elapsed().as_secs_f64();
        self.metrics
            .checked(round.status.as_str(), started.elapsed());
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
        let etcd = self
            .store
            .reread(&state)
            .await
            .map_err(|e| e.to_string())
            .inspect_err(|_| *stalled = true)?;
        report.resource_version = snapshot.revision().to_string();
        let comparison = compare(snapshot, &etcd, &keys.ranges, keys.namespaced)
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
            self.store.quarantine(&state);
        }
        Ok(())
    }

    /// A consistent read, so that a stalled watch is noticed even when no client reads.
    async fn read(&self, metrics: &ResourceMetrics) -> Result<Arc<State>, String> {
        let mut trace = Trace::default();
        let view = self.store.latest_view(&mut trace).await;
        trace.record(
            metrics,
            view.is_ok() && matches!(trace.route, Some(Route::Mirror(_))),
        );
        view.map_err(|why| match why {
            Unavailable::Lagging => "the mirror did not reach etcd's revision in time".into(),
            Unavailable::Quarantined => "the mirror is being rebuilt".into(),
            Unavailable::Starting | Unavailable::Overflowed => {
                "the mirror holds nothing yet".into()
            }
        })
    }
}

/// What one line of a report covers.
struct Keys<'a> {
    ranges: Vec<KeyRange>,
    namespaced: bool,
    metrics: &'a ResourceMetrics,
}
