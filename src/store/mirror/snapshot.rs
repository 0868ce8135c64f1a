//! Everything that the mirror held at one revision. Cloning takes constant time.

use std::sync::Arc;

use imbl::{OrdMap, OrdSet};

use super::{Entry, Term};
use crate::store::origin::etcd::{Key, KeyRange, Revision};

#[derive(Clone, Default)]
pub struct Snapshot {
    pub(super) revision: Revision,
    entries: OrdMap<Key, Arc<Entry>>,
    /// Holds keys rather than entries, so that a rewrite with the same terms leaves it alone.
    index: OrdSet<(Term, Key)>,
    footprint: usize,
    /// Shared by all snapshots that descend from one list of the prefix.
    pub(super) family: Arc<()>,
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
        self.footprint
    }

    pub fn get(&self, key: &Key) -> Option<&Arc<Entry>> {
        self.entries.get(key)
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
        self.keys_with(range, term)
            .filter_map(|key| self.entries.get(key))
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
            .range((term, range.start.clone())..)
            .take_while(move |(found, key)| *found == term && range.contains(key))
            .map(|(_, key)| key)
    }

    /// Puts or, with `None`, removes an entry. Returns the one that was there.
    pub(super) fn set(&mut self, key: &Key, entry: Option<Arc<Entry>>) -> Option<Arc<Entry>> {
        let previous = match &entry {
            Some(entry) => self.entries.insert(key.clone(), entry.clone()),
            None => self.entries.remove(key),
        };
        let lacks =
            |entry: &Option<Arc<Entry>>, term| entry.as_ref().is_none_or(|entry| !entry.has(term));
        if let Some(old) = &previous {
            self.footprint -= old.footprint();
            for &term in old.terms().iter().filter(|&&term| lacks(&entry, term)) {
                self.index.remove(&(term, key.clone()));
            }
        }
        if let Some(new) = &entry {
            self.footprint += new.footprint();
            for &term in new.terms().iter().filter(|&&term| lacks(&previous, term)) {
                self.index.insert((term, key.clone()));
            }
        }
        previous
    }
}
