//! The stored objects that decisions rest on: where they lie, and their parsed forms.

use std::num::NonZeroU64;
use std::sync::Arc;

use quick_cache::sync::Cache;
use quick_cache::{OptionsBuilder, Weighter};
use serde::de::DeserializeOwned;

use crate::catalog::Catalog;
use crate::codec;
use crate::store::{Entry, Key, Store};

const ENTRY_OVERHEAD: usize = 128;
/// Each has an equal part of the budget, which the largest value must fit into.
const SHARDS: usize = 2;

/// The keys of one built-in resource.
pub struct Folder {
    pub store: Arc<Store>,
    prefix: Key,
}

impl Folder {
    /// `None` if the mirror does not hold the resource, or does not validate and index it.
    pub fn new(catalog: &Catalog, group: &str, plural: &str) -> Option<Self> {
        let layout = catalog.layout();
        let mut resources = layout.resources().iter();
        let found = resources.find(|it| it.group == group && it.plural == plural)?;
        (!layout.excludes(&found.directory)).then(|| Self {
            store: catalog.stores()[layout.store_of(&found.directory)].clone(),
            prefix: layout.folder(&found.directory),
        })
    }

    /// `namespace` is empty for a cluster-scoped object. An empty `name` gives the prefix of them all.
    pub fn key(&self, namespace: &str, name: &str) -> Key {
        let slash = if namespace.is_empty() { "" } else { "/" };
        self.prefix.join([namespace, slash, name].concat())
    }

    /// Whether `key` is that of the object with these names.
    pub fn holds_at(&self, key: &Key, namespace: &str, name: &str) -> bool {
        let slash = if namespace.is_empty() { "" } else { "/" };
        let parts = [namespace, slash, name].map(str::as_bytes);
        let rest = key.strip_prefix(&*self.prefix);
        let rest = rest.and_then(|rest| parts.into_iter().try_fold(rest, <[u8]>::strip_prefix));
        rest.is_some_and(<[u8]>::is_empty)
    }
}

#[derive(Clone)]
struct BySize;

impl<K, V> Weighter<K, (V, usize)> for BySize {
    fn weight(&self, _: &K, (_, size): &(V, usize)) -> u64 {
        (ENTRY_OVERHEAD + size) as u64
    }
}

/// Values within a budget of bytes.
pub struct Bounded<K, V>(Cache<K, (V, usize), BySize>);

impl<K: Eq + std::hash::Hash, V: Clone> Bounded<K, V> {
    pub fn new(budget: usize) -> Self {
        let options = OptionsBuilder::new()
            .shards(SHARDS)
            .estimated_items_capacity(budget / 1024)
            .weight_capacity(budget as u64)
            .build()
            .expect("the options are complete");
        let (hasher, lifecycle) = Default::default();
        Self(Cache::with_options(options, BySize, hasher, lifecycle))
    }

    /// `make` gives a value and its size. Its failure is not remembered.
    pub fn get_or(&self, key: K, make: impl FnOnce() -> Option<(V, usize)>) -> Option<V> {
        if let Some((value, _)) = self.0.get(&key) {
            return Some(value);
        }
        let (value, size) = make()?;
        self.0.insert(key, (value.clone(), size));
        Some(value)
    }
}

/// Stored values as `T`. They are known by their entries' ids, so none is ever out of date.
pub struct Parsed<T> {
    values: Bounded<NonZeroU64, Arc<T>>,
    /// The memory of a `T`, from the length of its JSON.
    size: fn(usize) -> usize,
}

impl<T: DeserializeOwned> Parsed<T> {
    pub fn new(budget: usize, size: fn(usize) -> usize) -> Self {
        let values = Bounded::new(budget);
        Self { values, size }
    }

    pub fn get(&self, entry: &Entry) -> Option<Arc<T>> {
        let parse = || {
            let json = codec::decode(&entry.value).ok()?;
            let value = serde_json::from_slice(&json).ok()?;
            Some((Arc::new(value), (self.size)(json.len())))
        };
        match entry.id() {
            Some(id) => self.values.get_or(id, parse),
            None => Some(parse()?.0),
        }
    }
}
