//! Whether the sidecar should be sent traffic, and the gauges that describe its state.

use std::sync::Arc;
use std::time::Duration;

use tokio_util::sync::CancellationToken;

use crate::metrics;
use crate::reads::RenderCache;
use crate::store::mirror::{Mirror, Phase};

const PHASES: [(Phase, &str); 4] = [
    (Phase::Starting, "starting"),
    (Phase::Ready, "ready"),
    (Phase::Quarantined, "quarantined"),
    (Phase::Overflowed, "overflowed"),
];

pub struct Health {
    pub mirror: Arc<Mirror>,
    pub cache: Arc<RenderCache>,
    pub max_staleness: Duration,
    /// Cancelled at SIGTERM, before anything is drained.
    pub stopping: CancellationToken,
}

impl Health {
    /// The error is the reason for not being ready.
    pub fn readiness(&self) -> Result<(), String> {
        let lag = self.mirror.lag();
        match self.mirror.state().phase() {
            _ if self.stopping.is_cancelled() => Err("shutting down".into()),
            Phase::Starting => Err(
                "the first list from etcd has not finished; the log says why if it cannot".into(),
            ),
            Phase::Quarantined => Err("the mirror differed from etcd and is being rebuilt".into()),
            Phase::Ready if lag > self.max_staleness => Err(format!(
                "the mirror was last known to be current {} s ago (--max-staleness)",
                lag.as_secs()
            )),
            // All replicas overflow together, so failing here would turn a slowdown into an outage.
            Phase::Ready | Phase::Overflowed => Ok(()),
        }
    }

    /// Every metric, with the gauges brought up to date.
    pub fn scrape(&self) -> prometheus::Result<String> {
        let (state, settings) = (self.mirror.state(), self.mirror.settings());
        metrics::READY.set(self.readiness().is_ok().into());
        metrics::LAG.set(self.mirror.lag().as_secs_f64());
        metrics::REVISION.set(state.revision().0);
        metrics::KEYS.set(state.snapshot().len() as i64);
        for (phase, name) in PHASES {
            metrics::PHASE
                .with_label_values(&[name])
                .set((phase == state.phase()).into());
        }
        for (name, used, limit) in [
            ("mirror", state.snapshot().footprint(), settings.max_bytes),
            ("history", state.history_footprint(), settings.history_bytes),
            (
                "render-cache",
                self.cache.footprint(),
                self.cache.capacity(),
            ),
        ] {
            metrics::MEMORY.with_label_values(&[name]).set(used as i64);
            metrics::MEMORY_LIMIT
                .with_label_values(&[name])
                .set(limit as i64);
        }
        metrics::render()
    }
}
