//! A stored value, with the terms under which it is indexed.

use std::hash::{BuildHasher, Hash};
use std::num::NonZeroU64;
use std::ops::Deref;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use foldhash::fast::FixedState;

use crate::memory::{Charge, Meter};
use crate::store::KeyValue;

/// What an entry costs beyond its key, value and terms: its own fields, and the allocator's rounding.
const ENTRY_OVERHEAD: usize = 224;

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
        Self(FixedState::default().hash_one(fact).max(2))
    }
}

/// Gives the mirror all that it knows about the contents of values.
pub trait Indexer: Send + Sync + 'static {
    fn describe(&self, kv: &KeyValue) -> Description;
}

#[derive(Default)]
pub struct Description {
    pub terms: Vec<Term>,
    /// Kept for readers. The mirror does not look at it.
    pub summary: Box<str>,
}

impl From<Term> for Description {
    fn from(term: Term) -> Self {
        Self {
            terms: vec![term],
            ..Self::default()
        }
    }
}

/// One version of one key. It never changes, and counts as memory for as long as anyone holds it.
#[derive(Debug)]
pub struct Entry {
    kv: KeyValue,
    /// Sorted, without repeats.
    terms: Box<[Term]>,
    /// Whether they hold [`Term::UNREADABLE`]. Every scan asks, and so need not fetch them.
    is_unreadable: bool,
    /// Every scan asks for this too, and so need not fetch the key.
    size: usize,
    summary: Box<str>,
    id: Option<NonZeroU64>,
    charge: Charge,
}

impl Entry {
    /// `is_shared` says that many readers may see it, so that it is worth an [`id`](Self::id).
    pub(super) fn new(
        kv: KeyValue,
        indexer: &dyn Indexer,
        meter: &Meter,
        is_shared: bool,
    ) -> Arc<Self> {
        static NEXT_ID: AtomicU64 = AtomicU64::new(1);
        let id = is_shared.then(|| NEXT_ID.fetch_add(1, Ordering::Relaxed));
        let Description { mut terms, summary } = indexer.describe(&kv);
        terms.sort_unstable();
        terms.dedup();
        Arc::new(Self {
            charge: meter.charge(kv.size() + size_of_val(&*terms) + summary.len() + ENTRY_OVERHEAD),
            size: kv.size(),
            kv,
            is_unreadable: terms.contains(&Term::UNREADABLE),
            terms: terms[..].into(),
            summary,
            id: id.and_then(NonZeroU64::new),
        })
    }

    /// Unique to this copy of this value, even across rebuilds, so it can key a cache. `None` for
    /// a value that is only passing through from etcd.
    pub fn id(&self) -> Option<NonZeroU64> {
        self.id
    }

    pub fn size(&self) -> usize {
        self.size
    }

    pub fn summary(&self) -> &str {
        &self.summary
    }

    pub fn has(&self, term: Term) -> bool {
        match term {
            Term::UNREADABLE => self.is_unreadable,
            _ => self.terms.binary_search(&term).is_ok(),
        }
    }

    /// The terms that `one` has and `other` lacks.
    pub(super) fn terms_beyond<'a>(
        one: Option<&'a Self>,
        other: Option<&'a Self>,
    ) -> impl Iterator<Item = Term> + 'a {
        let terms = one
            .into_iter()
            .flat_map(|entry| entry.terms.iter().copied());
        terms.filter(move |&term| other.is_none_or(|other| !other.has(term)))
    }

    /// An estimate of the memory that holding this entry takes.
    pub fn footprint(&self) -> usize {
        self.charge.bytes()
    }
}

impl Deref for Entry {
    type Target = KeyValue;

    fn deref(&self) -> &KeyValue {
        &self.kv
    }
}
