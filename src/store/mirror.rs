//! The copy of etcd's prefix: keys, bytes and revisions. It knows nothing of Kubernetes.
//!
//! One [`Follower`] writes. It publishes immutable [`State`]s, which any number of readers hold
//! without a lock, so no reader slows it or another reader.

mod batch;
mod entry;
mod follow;
mod freshness;
mod generation;
mod history;
#[cfg(test)]
mod model_test;
mod snapshot;
mod state;
mod subscription;
mod wakers;
mod writer;

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::Duration;

use arc_swap::ArcSwap;
use parking_lot::Mutex;
use tokio::sync::{Notify, watch};

pub use self::batch::{Batch, Filter};
pub use self::entry::{Description, Entry, Indexer, Term};
pub use self::follow::Follower;
use self::freshness::Freshness;
pub use self::generation::Generation;
pub use self::history::{Change, Commit};
pub use self::snapshot::Snapshot;
pub use self::state::{Phase, State};
pub use self::subscription::{Interruption, Subscription};
use self::wakers::Wakers;
use crate::memory::Meters;
use crate::metrics::StoreMetrics;
use crate::store::{Key, KeyRange, KeyValue, Revision};

/// What to mirror, and within which budgets.
#[derive(Debug, Clone)]
pub struct Settings {
    pub range: KeyRange,
    /// Parts of `range` that are not held.
    pub excluded: Vec<KeyRange>,
    /// Past this, the mirror gives up its contents and reads go to etcd.
    pub max_bytes: usize,
    pub history_age: Duration,
    pub history_bytes: usize,
}

impl Settings {
    /// The ranges that are held, in order.
    pub fn held(&self) -> Vec<KeyRange> {
        self.range.without(self.excluded.clone())
    }

    pub(super) fn holds(&self, key: &Key) -> bool {
        self.range.contains(key) && !self.excluded.iter().any(|range| range.contains(key))
    }
}

/// The latest [`State`], and the ways to wait for a later one. It only moves forward, except that a
/// rebuild swaps in a new state whole.
pub struct Mirror {
    settings: Settings,
    indexer: Box<dyn Indexer>,
    pub(super) meters: Meters,
    pub(super) metrics: StoreMetrics,
    state: ArcSwap<State>,
    /// Signalled after every change of `state`.
    published: watch::Sender<()>,
    /// Held while a state is published, so that a new subscription misses no revision.
    wakers: Mutex<Wakers>,
    freshness: Freshness,
    /// Whether new contents are being listed, which take memory beside the present ones.
    listing: watch::Sender<bool>,
    /// What they take so far.
    listed_bytes: AtomicUsize,
    /// Tells the follower to look at the state's phase.
    quarantined: Notify,
    /// Signalled whenever the follower has connected again.
    reconnected: Notify,
}

impl Mirror {
    /// An empty mirror, and the one follower that fills it.
    pub fn new(
        settings: Settings,
        indexer: impl Indexer,
        meters: Meters,
        metrics: StoreMetrics,
    ) -> (Arc<Self>, Follower) {
        let mirror = Arc::new(Self {
            settings,
            indexer: Box::new(indexer),
            meters,
            metrics,
            state: ArcSwap::default(),
            published: watch::Sender::new(()),
            wakers: Mutex::default(),
            freshness: Freshness::default(),
            listing: watch::Sender::new(true),
            listed_bytes: AtomicUsize::new(0),
            quarantined: Notify::new(),
            reconnected: Notify::new(),
        });
        (mirror.clone(), Follower::new(mirror))
    }

    pub fn settings(&self) -> &Settings {
        &self.settings
    }

    pub fn state(&self) -> Arc<State> {
        self.state.load_full()
    }

    /// Waits for a state that satisfies `condition`.
    pub async fn until(&self, condition: impl Fn(&State) -> bool) -> Arc<State> {
        let mut published = self.published.subscribe();
        loop {
            let state = self.state();
            if condition(&state) {
                return state;
            }
            drop(state);
            // The sender lives in `self`, so this cannot fail.
            let _ = published.changed().await;
        }
    }

    /// True from the start of a list of the prefix until its contents are swapped in.
    pub fn listing(&self) -> watch::Receiver<bool> {
        self.listing.subscribe()
    }

    pub fn is_listing(&self) -> bool {
        *self.listing.borrow()
    }

    /// The memory of the contents that are being listed.
    pub fn listed_bytes(&self) -> usize {
        self.listed_bytes.load(Relaxed)
    }

    /// Stops serving the contents that `state` came from, and has them listed anew.
    pub fn quarantine(&self, state: &State) {
        state.quarantine();
        self.published.send_replace(());
        self.quarantined.notify_one();
    }

    /// Resolves after the follower has connected again. For one listener only.
    pub async fn reconnected(&self) {
        self.reconnected.notified().await;
    }

    /// For each subscription that has changes to read: its first key, and their first revision.
    pub fn unread(&self) -> Vec<(Key, Revision)> {
        self.wakers.lock().unread()
    }

    /// An entry with the terms that it has here. `is_shared` says that many readers may see it.
    pub fn entry(&self, kv: KeyValue, is_shared: bool) -> Arc<Entry> {
        Entry::new(kv, &*self.indexer, &self.meters.values, is_shared)
    }
}
