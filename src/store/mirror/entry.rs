//! A stored value, with the terms under which it is indexed.

use std::hash::{Hash, Hasher};
use std::num::NonZeroU64;
use std::ops::Deref;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use fnv::FnvHasher;

use crate::store::origin::etcd::KeyValue;

/// What an entry costs beyond its key and value: its own fields and its place in the trees.
const ENTRY_OVERHEAD: usize = 192;
const TERM_OVERHEAD: usize = 48;

/// A hash of some fact about a value, such as one of its labels.
///
/// Two facts may share a term, so a term only narrows a search: readers test what they find.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Term(u64);

impl Term {
    /// The value's true terms are unknown, so it concerns every reader of its key.
    pub const UNREADABLE: Self = Self(0);
    /// The value is readable, but holds more than the indexer understands.
    pub const PARTLY_READABLE: Self = Self(1);

    /// Never one of the constants above.
    pub fn of(fact: impl Hash) -> Self {
        let mut hasher = FnvHasher::default();
        fact.hash(&mut hasher);
        Self(hasher.finish().max(2))
    }
}

/// Gives the mirror all that it knows about the contents of values.
pub trait Indexer: Send + Sync + 'static {
    fn terms(&self, kv: &KeyValue) -> Vec<Term>;
}

#[derive(Debug)]
pub struct Entry {
    kv: KeyValue,
    /// Sorted, without repeats.
    terms: Box<[Term]>,
    id: Option<NonZeroU64>,
}

impl Entry {
    pub(super) fn held(kv: KeyValue, indexer: &dyn Indexer) -> Arc<Self> {
        static NEXT_ID: AtomicU64 = AtomicU64::new(1);
        Self::new(
            kv,
            indexer,
            NonZeroU64::new(NEXT_ID.fetch_add(1, Ordering::Relaxed)),
        )
    }

    pub(super) fn passing(kv: KeyValue, indexer: &dyn Indexer) -> Arc<Self> {
        Self::new(kv, indexer, None)
    }

    fn new(kv: KeyValue, indexer: &dyn Indexer, id: Option<NonZeroU64>) -> Arc<Self> {
        let mut terms = indexer.terms(&kv);
        terms.sort_unstable();
        terms.dedup();
        Arc::new(Self {
            kv,
            terms: terms.into(),
            id,
        })
    }

    /// Unique to this copy of this value, even across rebuilds, so it can key a cache. `None` for
    /// a value that is only passing through from etcd.
    pub fn id(&self) -> Option<NonZeroU64> {
        self.id
    }

    pub fn has(&self, term: Term) -> bool {
        self.terms.binary_search(&term).is_ok()
    }

    pub(super) fn terms(&self) -> &[Term] {
        &self.terms
    }

    /// An estimate of the memory that holding this entry takes.
    pub(super) fn footprint(&self) -> usize {
        self.size() + ENTRY_OVERHEAD + self.terms.len() * TERM_OVERHEAD
    }
}

impl Deref for Entry {
    type Target = KeyValue;

    fn deref(&self) -> &KeyValue {
        &self.kv
    }
}
