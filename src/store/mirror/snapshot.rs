//! Everything that the mirror held at one revision. Cloning takes constant time.

use std::sync::Arc;

use imbl::{OrdMap, OrdSet};

use super::{Entry, Term};
use crate::store::{Key, KeyRange, Revision};

/// What a key takes in the tree of entries, or under one term in the index.
const SLOT: usize = 40;

/// The keys and values of one revision. No later write changes it.
#[derive(Clone)]
pub struct Snapshot {
    pub(super) revision: Revision,
    entries: OrdMap<Key, Arc<Entry>>,
    /// Holds keys rather than entries, so that a rewrite with the same terms leaves it alone. Past
    /// snapshots have none: each changed term would keep a path of old nodes alive.
    index: Option<OrdSet<(Term, Key)>>,
    /// The footprint of the entries.
    pub(super) values: usize,
}

impl Default for Snapshot {
    fn default() -> Self {
        Self {
            revision: Revision(0),
            entries: OrdMap::new(),
            index: Some(OrdSet::new()),
            values: 0,
        }
    }
}

impl Snapshot {
    pub fn revision(&self) -> Revision {
        self.revision
    }

    pub fn len(&self) -> usize {
        self.entries.len()
    }

    pub fn is_empty(&self) -> bool {
        self.entries.is_empty()
    }

    /// An estimate of the memory that the contents take.
    pub fn footprint(&self) -> usize {
        self.values + SLOT * (self.len() + self.index.as_ref().map_or(0, OrdSet::len))
    }

    pub fn get(&self, key: &Key) -> Option<&Arc<Entry>> {
        self.entries.get(key)
    }

    pub fn has_prefix(&self, prefix: &Key) -> bool {
        let first = self.entries.get_next(prefix);
        first.is_some_and(|(key, _)| key.starts_with(prefix))
    }

    /// The entries of `range`, in key order.
    pub fn range(&self, range: &KeyRange) -> impl Iterator<Item = &Arc<Entry>> + use<'_> {
        self.entries
            .range::<_, Key>(range.bounds())
            .map(|(_, entry)| entry)
    }

    /// The entries of `range` that have `term`, in key order.
    pub fn with_term<'a>(
        &'a self,
        range: &'a KeyRange,
        term: Term,
    ) -> impl Iterator<Item = &'a Arc<Entry>> {
        let indexed = self
            .keys_with(range, term)
            .filter_map(|key| self.entries.get(key));
        let scanned = self.index.is_none().then(|| self.range(range));
        indexed.chain(
            scanned
                .into_iter()
                .flatten()
                .filter(move |entry| entry.has(term)),
        )
    }

    /// The term that the fewest entries of `range` have. It costs no more than reading those.
    pub fn rarest(&self, range: &KeyRange, terms: &[Term]) -> Option<Term> {
        if terms.len() < 2 {
            return terms.first().copied();
        }
        let mut runs: Vec<_> = terms
            .iter()
            .map(|&term| self.keys_with(range, term))
            .collect();
        loop {
            if let Some(ended) = runs.iter_mut().position(|run| run.next().is_none()) {
                return Some(terms[ended]);
            }
        }
    }

    fn keys_with<'a>(&'a self, range: &'a KeyRange, term: Term) -> impl Iterator<Item = &'a Key> {
        self.index
            .iter()
            .flat_map(move |index| index.range((term, range.start.clone())..))
            .take_while(move |(found, key)| *found == term && range.contains(key))
            .map(|(_, key)| key)
    }

    pub(super) fn without_index(&self) -> Self {
        Self {
            entries: self.entries.clone(),
            index: None,
            ..*self
        }
    }

    /// Puts or, with `None`, removes an entry. Returns the one that was there.
    pub(super) fn set(&mut self, key: &Key, entry: Option<Arc<Entry>>) -> Option<Arc<Entry>> {
        let previous = match &entry {
            Some(entry) => self.entries.insert(key.clone(), entry.clone()),
            None => self.entries.remove(key),
        };
        let (old, new) = (previous.as_deref(), entry.as_deref());
        self.values += new.map_or(0, Entry::footprint);
        self.values -= old.map_or(0, Entry::footprint);
        if let Some(index) = &mut self.index {
            for term in Entry::terms_beyond(old, new) {
                index.remove(&(term, key.clone()));
            }
            for term in Entry::terms_beyond(new, old) {
                index.insert((term, key.clone()));
            }
        }
        previous
    }
}
