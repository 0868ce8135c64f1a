//! Rendered JSON and compressed runs, shared by all readers, within a budget.

use std::num::NonZeroU64;
use std::sync::{Arc, Weak};
use std::time::Duration;

use quick_cache::sync::Cache;
use quick_cache::{OptionsBuilder, Weighter};

use super::ReadError;
use super::runs::{self, Run};
use crate::api::accept::Form;
use crate::codec::{Ages, Delta};
use crate::store::{Entry, Revision, Store};

const ITEM_OVERHEAD: usize = 232;
/// Each has its share of the budget, so with many of them a large object would fit in none.
const SHARDS: usize = 8;
/// Sizes the cache's tables, not its capacity.
const TYPICAL_ITEM: usize = 4096;
/// The share for what has been read twice. The rest must hold a whole compressed list, or a full
/// cache would lose the list's beginning before the next client asks for it.
const HOT_SHARE: f64 = 0.85;
const SWEEP_PERIOD: Duration = Duration::from_secs(10);
const LEAST_AUTO_BUDGET: usize = 256 << 20;

#[derive(Debug, Clone, Copy)]
pub enum Budget {
    Fixed(usize),
    /// Grows into the room that a rebuild needs for a second mirror, and gives it back for one.
    Auto,
}

impl Budget {
    fn bytes(self, spare: usize) -> usize {
        match self {
            Self::Fixed(bytes) => bytes,
            Self::Auto => spare.max(LEAST_AUTO_BUDGET),
        }
    }
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) struct Slot {
    pub entry: NonZeroU64,
    pub served: u64,
    pub form: Form,
    /// A DELETED event shows an old value under a new revision.
    pub revision: Revision,
}

pub(super) struct Rendered {
    pub delta: Delta,
    pub ages: Ages,
    source: Weak<Entry>,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Key {
    Item(Slot),
    Run(runs::Slot),
}

/// Of the same variant as its key.
#[derive(Clone)]
enum Cached {
    Item(Arc<Rendered>),
    Run(Arc<Run>),
}

#[derive(Clone)]
struct ByLength;

impl Weighter<Key, Cached> for ByLength {
    fn weight(&self, _: &Key, cached: &Cached) -> u64 {
        let bytes = match cached {
            Cached::Item(rendered) => rendered.delta.footprint() + rendered.ages.footprint(),
            Cached::Run(run) => run.footprint(),
        };
        (bytes + ITEM_OVERHEAD) as u64
    }
}

pub struct RenderCache {
    /// Its policy resists scans: a list larger than the budget does not flush what is in use.
    items: Cache<Key, Cached, ByLength>,
    budget: Budget,
}

impl RenderCache {
    pub(super) fn new(budget: Budget) -> Self {
        let bytes = budget.bytes(0);
        let options = OptionsBuilder::new()
            .shards(SHARDS)
            .hot_allocation(HOT_SHARE)
            .estimated_items_capacity((bytes / TYPICAL_ITEM).max(1))
            .weight_capacity(bytes as u64)
            .build()
            .expect("both capacities are set");
        let items = Cache::with_options(options, ByLength, Default::default(), Default::default());
        Self { items, budget }
    }

    pub fn footprint(&self) -> usize {
        self.items.weight() as usize
    }

    pub fn capacity(&self) -> usize {
        self.items.capacity() as usize
    }

    pub(super) fn get(&self, slot: &Slot) -> Option<Arc<Rendered>> {
        match self.items.get(&Key::Item(*slot))? {
            Cached::Item(rendered) => Some(rendered),
            Cached::Run(_) => None,
        }
    }

    pub(super) fn run(&self, slot: runs::Slot) -> Option<Arc<Run>> {
        match self.items.get(&Key::Run(slot))? {
            Cached::Run(run) if run.is_current() => Some(run),
            _ => self.items.remove(&Key::Run(slot)).and(None),
        }
    }

    /// Of those who want one run at the same time, only one makes it.
    pub(super) async fn share_run(
        &self,
        slot: runs::Slot,
        make: impl Future<Output = Result<Arc<Run>, ReadError>>,
    ) -> Result<Arc<Run>, ReadError> {
        match self.items.get_value_or_guard_async(&Key::Run(slot)).await {
            Ok(Cached::Run(run)) if run.is_current() => Ok(run),
            Ok(_) => make.await,
            Err(guard) => {
                let run = make.await?;
                _ = guard.insert(Cached::Run(run.clone()));
                Ok(run)
            }
        }
    }

    pub(super) fn insert(&self, slot: Slot, delta: Delta, ages: Ages, source: &Arc<Entry>) {
        let rendered = Rendered {
            delta,
            ages,
            source: Arc::downgrade(source),
        };
        self.items
            .insert(Key::Item(slot), Cached::Item(Arc::new(rendered)));
    }

    /// Follows the mirror's size, and frees the renderings of values that have left it and its
    /// history, for ever.
    pub async fn maintain(self: Arc<Self>, store: Arc<Store>) {
        let mut listing = store.rebuilds();
        loop {
            listing.mark_unchanged();
            let (cache, spare) = (self.clone(), store.spare_bytes());
            let sweep = tokio::task::spawn_blocking(move || {
                cache.items.retain(|_, cached| match cached {
                    Cached::Item(rendered) => rendered.source.strong_count() > 0,
                    Cached::Run(run) => run.is_live(),
                });
                cache.items.set_capacity(cache.budget.bytes(spare) as u64);
            });
            if sweep.await.is_err() {
                return;
            }
            _ = tokio::time::timeout(SWEEP_PERIOD, listing.changed()).await;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const FITS: usize = 2000;
    const SIZE: usize = 10_000;

    /// How many of these runs were cached.
    async fn scan(cache: &RenderCache, runs: std::ops::Range<usize>) -> usize {
        let mut found = runs.len();
        for index in runs {
            let make = async {
                found -= 1;
                Ok(Arc::new(Run::of_size(SIZE)))
            };
            let slot = runs::Slot::numbered(index);
            cache.share_run(slot, make).await.unwrap();
        }
        found
    }

    #[tokio::test]
    async fn scans_that_exceed_the_budget_keep_finding_half_of_what_fits() {
        for count in [FITS * 5 / 4, FITS * 2, FITS * 5] {
            let cache = RenderCache::new(Budget::Fixed(FITS * SIZE));
            scan(&cache, 0..count).await;
            for _ in 0..5 {
                let found = scan(&cache, 0..count).await;
                assert!(found > FITS / 2, "{found} of {count}");
            }
        }
    }

    #[tokio::test]
    async fn a_full_cache_keeps_a_new_list_for_its_second_reader() {
        let cache = RenderCache::new(Budget::Fixed(FITS * SIZE));
        scan(&cache, 0..FITS * 2).await;
        let list = FITS * 2..FITS * 2 + FITS / 12;
        assert_eq!(scan(&cache, list.clone()).await, 0);
        assert_eq!(scan(&cache, list.clone()).await, list.len());
    }
}
