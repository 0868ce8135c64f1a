//! Counts and ranks the keys of one state.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BinaryHeap, HashMap};
use std::time::Duration;

use super::{Group, Laggard, Large, Location, Rewritten, Stats, Usage};
use crate::catalog::Catalog;
use crate::codec;
use crate::inspect::history::Reach;
use crate::inspect::writers;
use crate::store::{Change, Entry, Key, State, Store};

/// A key's writers are read from this many of its changes.
const SAMPLED_CHANGES: usize = 20;
/// A watcher lags once a change has waited this long for it.
const LAG: Duration = Duration::from_secs(1);

pub fn survey(state: &State, store: &Store, catalog: &Catalog, top: usize) -> Stats {
    let snapshot = state.snapshot();
    let location = |key: &Key| Location {
        key: key.to_string(),
        owner: catalog.owner(snapshot, key),
    };
    // Oldest first.
    let mut changes = HashMap::<&Key, Vec<&Change>>::new();
    for commit in state.commits_after(state.oldest()) {
        for change in commit.changes.iter() {
            changes.entry(&change.key).or_default().push(change);
        }
    }
    let present = snapshot.range(store.range()).map(|e| (&e.key, Some(e)));
    let deleted = changes.keys().filter(|key| snapshot.get(key).is_none());

    let mut total = Usage::default();
    let (mut resources, mut unowned) = (BTreeMap::new(), BTreeMap::new());
    let (mut largest, mut rewritten) = (Top::new(top), Top::new(top));
    let mut owner: Option<(Key, String)> = None;
    for (key, entry) in present.chain(deleted.map(|&key| (key, None))) {
        let (bytes, version) = entry.map_or((0, 0), |entry| (entry.size(), entry.version));
        let changed = changes.get(key).map_or(0, Vec::len);
        // Keys come in order, so most have the owner of the one before.
        owner = owner
            .filter(|(folder, _)| key.starts_with(folder))
            .or_else(|| {
                let served = catalog.owner(snapshot, key)?;
                Some((served.folder.clone(), served.resource.qualified_name()))
            });
        let group = match &owner {
            Some((_, name)) => resources.entry(name.clone()),
            None => unowned.entry(folder(key, &store.range().start).to_string()),
        };
        for usage in [&mut total, group.or_default()] {
            usage.keys += usize::from(entry.is_some());
            usage.bytes += bytes;
            usage.changes += changed;
        }
        if entry.is_some() {
            largest.offer(bytes, key);
        }
        if changed > 1 || version > 1 {
            rewritten.offer((changed, version), key);
        }
    }

    let mut lagging = Vec::new();
    for (key, unread) in store.unread() {
        let commit = state.commits_after(unread.previous()).next();
        let waited = commit.map_or(Duration::ZERO, |commit| commit.applied.elapsed());
        let is_held = unread > state.oldest();
        if waited >= LAG || !is_held {
            lagging.push((unread, key, is_held.then_some(waited.as_secs())));
        }
    }
    lagging.sort();
    let laggards = lagging
        .iter()
        .take(top)
        .map(|(unread, key, seconds)| Laggard {
            location: location(key),
            revisions_behind: state.revision().0 - unread.previous().0,
            seconds_behind: *seconds,
        });
    let largest = largest.ranked().map(|(bytes, key)| Large {
        location: location(key),
        bytes,
    });
    let rewritten = rewritten.ranked().map(|((count, version), key)| Rewritten {
        location: location(key),
        changes: count,
        version,
        writers: match changes.get(key) {
            Some(changes) => busiest(changes),
            None => Vec::from_iter(manager(None, snapshot.get(key).map(|entry| &**entry))),
        },
    });
    Stats {
        reach: Reach::of(state),
        total,
        resources: by_size(resources, usize::MAX),
        largest: largest.collect(),
        most_rewritten: rewritten.collect(),
        unowned: by_size(unowned, top),
        excluded: Vec::from_iter(
            catalog
                .layout()
                .excluded_folders()
                .map(|folder| folder.to_string()),
        ),
        lagging_watcher_count: lagging.len(),
        lagging_watchers: laggards.collect(),
    }
}

/// The first folder below the prefix, or the first two if it is named like an API group.
fn folder(key: &Key, prefix: &Key) -> Key {
    let path = key.strip_prefix(&**prefix).unwrap_or(key);
    let mut parts = path.split_inclusive(|&byte| byte == b'/');
    let first = parts.next().unwrap_or_default();
    let second = parts.next().filter(|_| first.contains(&b'.'));
    prefix.join([first, second.unwrap_or_default()].concat())
}

fn by_size(groups: BTreeMap<String, Usage>, most: usize) -> Vec<Group> {
    let mut groups = Vec::from_iter(
        groups
            .into_iter()
            .map(|(name, usage)| Group { name, usage }),
    );
    groups.sort_by_key(|group| Reverse(group.usage.bytes));
    groups.truncate(most);
    groups
}

fn busiest(changes: &[&Change]) -> Vec<String> {
    let mut counts = BTreeMap::<String, usize>::new();
    for change in changes.iter().rev().take(SAMPLED_CHANGES) {
        if let Some(name) = manager(change.previous.as_deref(), change.current.as_deref()) {
            *counts.entry(name).or_default() += 1;
        }
    }
    let mut counts = Vec::from_iter(counts);
    counts.sort_by_key(|&(_, count)| Reverse(count));
    counts.into_iter().map(|(name, _)| name).collect()
}

fn manager(old: Option<&Entry>, new: Option<&Entry>) -> Option<String> {
    let read = |entry: &Entry| codec::parse(&codec::decode(&entry.value).ok()?).ok();
    writers::manager(old.and_then(read).as_ref(), &read(new?)?).map(String::from)
}

/// The keys with the greatest scores so far. Among equals, the first in key order.
struct Top<'a, S> {
    /// The worst is on top.
    kept: BinaryHeap<(Reverse<S>, &'a Key)>,
    most: usize,
}

impl<'a, S: Ord> Top<'a, S> {
    fn new(most: usize) -> Self {
        let kept = BinaryHeap::new();
        Self { kept, most }
    }

    fn offer(&mut self, score: S, key: &'a Key) {
        self.kept.push((Reverse(score), key));
        if self.kept.len() > self.most {
            self.kept.pop();
        }
    }

    fn ranked(self) -> impl Iterator<Item = (S, &'a Key)> {
        let best_first = self.kept.into_sorted_vec().into_iter();
        best_first.map(|(Reverse(score), key)| (score, key))
    }
}
