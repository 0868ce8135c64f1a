//! Keys, bytes and revisions of one etcd. It knows nothing of Kubernetes.
//!
//! A [`Store`] has one door: read a range, watch a filter, ask for its status. Behind it are the
//! `origin` that the data comes from, the `mirror` that copies it, the `router` that picks one of
//! them for each read, and the one `watch` engine.

mod error;
mod kv;
mod mirror;
pub mod origin;
mod read;
mod reread;
mod route;
mod router;
mod source;
mod status;
#[cfg(test)]
pub mod testing;
mod watch;

use std::sync::Arc;

use futures_util::future::BoxFuture;
use tokio::sync::Semaphore;

pub use self::error::Error;
pub use self::kv::{Key, KeyRange, KeyValue, Revision};
use self::mirror::Mirror;
pub use self::mirror::{
    Batch, Change, Description, Entry, Filter, Indexer, Settings as MirrorSettings, Snapshot,
    State, Term,
};
#[cfg(feature = "microbench")]
pub use self::mirror::{Mirror as BareMirror, Phase};
use self::origin::Origin;
pub use self::read::REVISION_WAIT;
pub use self::reread::Reread;
pub use self::route::{Reason, Route, Trace};
pub use self::router::{Gates, Query, Shape, Want};
pub use self::source::{Pages, Source};
pub use self::status::Unavailable;
use self::watch::CatchUp;
pub use self::watch::{Admission, Feed, Observer};
use crate::fairness::{Limit, Permit, Ticket};
use crate::memory::Meters;
use crate::metrics::StoreMetrics;

/// How many pages of clients' lists etcd builds at once. One page may take 60 MiB.
const PAGES_AT_ONCE: usize = 2;

#[derive(Debug, Clone)]
pub struct Settings {
    /// The value of the label `etcd` in its metrics. Empty for the main one.
    pub name: String,
    pub mirror: MirrorSettings,
    pub gates: Gates,
    pub max_forwarded_lists: usize,
    pub max_forwarded_watches: usize,
}

/// One etcd, as readers see it.
///
/// A read gets etcd's state at the revision that it names, and a watch every matching change once
/// and in order; or they get an error. What etcd is asked for depends on the data and on the caps
/// in [`Settings`], and not on how many clients want the same thing.
pub struct Store {
    name: String,
    origin: Arc<dyn Origin>,
    mirror: Arc<Mirror>,
    catch_up: Arc<CatchUp>,
    gates: Gates,
    forwarded_lists: Arc<Limit>,
    forwarded_watches: Arc<Limit>,
    pages: Semaphore,
}

/// The store's two tasks, neither of which ends.
pub struct Tasks {
    /// Keeps the mirror equal to the origin. No reader should be able to delay it.
    pub follow: BoxFuture<'static, ()>,
    /// Fetches what watchers need from before the mirror's history.
    pub catch_up: BoxFuture<'static, ()>,
}

impl Store {
    /// Nothing is asked of `origin` until the tasks run.
    pub fn new(
        origin: Arc<dyn Origin>,
        settings: Settings,
        indexer: impl Indexer,
        meters: Meters,
    ) -> (Arc<Self>, Tasks) {
        let metrics = StoreMetrics::new(&settings.name);
        let (mirror, follower) = Mirror::new(settings.mirror, indexer, meters, metrics);
        let catch_up = CatchUp::new(mirror.clone(), origin.clone());
        let tasks = Tasks {
            follow: Box::pin(follower.run(origin.clone())),
            catch_up: Box::pin(catch_up.clone().run()),
        };
        let store = Self {
            name: settings.name,
            origin,
            mirror,
            catch_up,
            gates: settings.gates,
            forwarded_lists: Limit::new("forwarded-lists", settings.max_forwarded_lists),
            forwarded_watches: Limit::new("forwarded-watches", settings.max_forwarded_watches),
            pages: Semaphore::new(PAGES_AT_ONCE),
        };
        (Arc::new(store), tasks)
    }

    pub fn name(&self) -> &str {
        &self.name
    }

    /// The keys that it covers.
    pub fn range(&self) -> &KeyRange {
        &self.mirror.settings().range
    }

    /// The parts of that range which it does not hold.
    pub fn excluded(&self) -> &[KeyRange] {
        &self.mirror.settings().excluded
    }

    /// Whether it holds every key of `range`.
    pub fn holds(&self, range: &KeyRange) -> bool {
        let overlaps = |hole: &KeyRange| hole.contains(&range.start) || range.contains(&hole.start);
        let ends_within = |limit| range.end.as_ref().is_some_and(|end| end <= limit);
        self.range().start <= range.start
            && self.range().end.as_ref().is_none_or(ends_within)
            && !self.excluded().iter().any(overlaps)
    }

    /// Waits for a permit under the cap on lists that etcd answers.
    pub async fn queue_list(&self) -> Option<Permit> {
        self.forwarded_lists
            .acquire_eventually(&Ticket::current())
            .await
    }
}
