//! How the store is doing: whether its mirror can answer, how current that is, and its gauges.

use std::sync::Arc;
use std::time::Duration;

use tokio::sync::watch;

use super::mirror::Phase;
use super::origin::{self, Header};
use super::{Key, Query, Reason, Revision, Route, Shape, State, Store, Trace, Want};
use crate::memory::MemoryUse;

/// Why the mirror cannot answer now.
#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
pub enum Unavailable {
    #[error("it is still being listed from etcd; try again shortly")]
    Starting,
    #[error("it differed from etcd and is being rebuilt; try again shortly")]
    Quarantined,
    #[error("etcd holds more than --max-mirror-size")]
    Overflowed,
    #[error("it has not reached etcd's revision")]
    Lagging,
}

impl From<Unavailable> for Reason {
    fn from(why: Unavailable) -> Self {
        match why {
            Unavailable::Starting => Self::NotReady,
            Unavailable::Quarantined => Self::Quarantined,
            Unavailable::Overflowed => Self::Overflowed,
            Unavailable::Lagging => Self::Lagging,
        }
    }
}

impl Store {
    /// The mirror's contents and history as they are now, which may lag.
    pub fn view(&self) -> Result<Arc<State>, Unavailable> {
        let state = self.mirror.state();
        match state.phase() {
            Phase::Ready => Ok(state),
            Phase::Starting => Err(Unavailable::Starting),
            Phase::Quarantined => Err(Unavailable::Quarantined),
            Phase::Overflowed => Err(Unavailable::Overflowed),
        }
    }

    /// The same, unless the mirror has not been known to be current for `max_lag`.
    pub fn fresh_view(&self, max_lag: Duration) -> Result<Arc<State>, Unavailable> {
        let state = self.view()?;
        (self.mirror.lag() <= max_lag)
            .then_some(state)
            .ok_or(Unavailable::Lagging)
    }

    /// The same, with every write made before this call if etcd's release can tell.
    pub async fn latest_view(&self, trace: &mut Trace) -> Result<Arc<State>, Unavailable> {
        _ = self
            .read_mirror(Query::new(Want::Latest, Shape::Get), trace)
            .await;
        let state = self.view()?;
        let is_stalled = trace.route == Some(Route::Etcd(Reason::WaitTimedOut));
        (!is_stalled).then_some(state).ok_or(Unavailable::Lagging)
    }

    /// Waits until there is a [`view`](Self::view).
    pub async fn ready(&self) -> Arc<State> {
        self.mirror
            .until(|state| state.phase() == Phase::Ready)
            .await
    }

    /// Resolves after the mirror has connected again. For one listener only.
    pub async fn reconnected(&self) {
        self.mirror.reconnected().await;
    }

    /// Resolves when no member with a leader can be reached.
    pub async fn disconnected(&self) {
        self.mirror.disconnected().await;
    }

    /// The same, once that has lasted longer than an election.
    pub async fn outage(&self) -> origin::Error {
        self.mirror.outage().await
    }

    /// Whether its first list is under way, with no sign of trouble.
    pub fn is_starting(&self) -> bool {
        self.mirror.state().phase() == Phase::Starting && !self.mirror.is_unreachable()
    }

    /// Why the sidecar should not be sent traffic, if it should not.
    pub fn readiness(&self, max_staleness: Duration) -> Result<(), String> {
        Err(match self.fresh_view(max_staleness) {
            // All replicas overflow together, so failing here would turn a slowdown into an outage.
            Ok(_) | Err(Unavailable::Overflowed) => return Ok(()),
            Err(Unavailable::Starting) => {
                "the first list from etcd has not finished; the log says why if it cannot".into()
            }
            Err(Unavailable::Quarantined) => {
                "the mirror differed from etcd and is being rebuilt".into()
            }
            Err(Unavailable::Lagging) => format!(
                "the mirror was last known to be current {} s ago (--max-staleness)",
                self.mirror.lag().as_secs()
            ),
        })
    }

    /// A recent header of etcd's, with the mirror's revision.
    pub fn header(&self) -> Header {
        Header {
            revision: self.mirror.state().revision(),
            ..self.mirror.last_header()
        }
    }

    /// For each watcher that has changes to read: its first key, and their first revision.
    pub fn unread(&self) -> Vec<(Key, Revision)> {
        self.mirror.unread()
    }

    /// The room that a rebuild needs for a second copy of the contents, or 0 while one is using it.
    pub fn spare_bytes(&self) -> usize {
        match self.mirror.is_listing() {
            true => 0,
            false => self.mirror.state().snapshot().footprint(),
        }
    }

    /// Signalled when a rebuild begins or ends.
    pub fn rebuilds(&self) -> watch::Receiver<bool> {
        self.mirror.listing()
    }

    /// The time since the mirror was last known to hold every acknowledged write.
    pub fn lag(&self) -> Duration {
        self.mirror.lag()
    }

    pub fn memory(&self) -> [MemoryUse; 4] {
        let (state, settings) = (self.mirror.state(), self.mirror.settings());
        let catch_up = self.catch_up.footprint() + state.oversized_footprint();
        [
            MemoryUse::new("mirror", state.snapshot().footprint(), settings.max_bytes),
            MemoryUse::new("history", state.history_footprint(), settings.history_bytes),
            MemoryUse::new("rebuild", self.mirror.listed_bytes(), None),
            MemoryUse::new("catch-up", catch_up, None),
        ]
    }

    /// Brings the store's gauges up to date.
    pub fn measure(&self) {
        let (state, metrics) = (self.mirror.state(), &self.mirror.metrics);
        metrics.lag.set(self.mirror.lag().as_secs_f64());
        metrics.revision.set(state.revision().0);
        metrics.keys.set(state.snapshot().len() as i64);
        for (phase, name) in [
            (Phase::Starting, "starting"),
            (Phase::Ready, "ready"),
            (Phase::Quarantined, "quarantined"),
            (Phase::Overflowed, "overflowed"),
        ] {
            metrics.phase(name).set((phase == state.phase()).into());
        }
        for used in self.memory() {
            metrics.memory(used.name, used.bytes, used.budget);
        }
    }
}
