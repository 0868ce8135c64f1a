//! How many objects follow a page. Each page tells the next, so that paging counts a range once.

use std::num::NonZeroU64;
use std::sync::Arc;

use quick_cache::sync::Cache;

use crate::store::{Entry, Key, KeyRange, Revision, Snapshot};

/// How many pages are remembered at a time.
const PAGES: usize = 2048;

/// The number of entries from one of them up to a key, at a revision. An entry's id is never used
/// again, so a count cannot be taken for that of another etcd or another history.
pub(super) struct Remainders(Cache<(NonZeroU64, Option<Key>, Revision), usize>);

impl Default for Remainders {
    fn default() -> Self {
        Self(Cache::new(PAGES))
    }
}

impl Remainders {
    /// The size of `after`, which follows a page of `len` neighbouring entries from `first` on.
    pub fn count(
        &self,
        snapshot: &Snapshot,
        first: Option<&Arc<Entry>>,
        len: usize,
        after: &KeyRange,
    ) -> usize {
        let key = |entry: Option<&Arc<Entry>>| {
            Some((entry?.id()?, after.end.clone(), snapshot.revision()))
        };
        let known = key(first).and_then(|key| self.0.get(&key)?.checked_sub(len));
        let count = known.unwrap_or_else(|| snapshot.range(after).count());
        if let Some(next) = key(snapshot.range(after).next()) {
            self.0.insert(next, count);
        }
        count
    }
}
