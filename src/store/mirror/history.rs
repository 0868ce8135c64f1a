//! Recent changes, shared by every watcher, and the way back to past snapshots.

use std::sync::Arc;
use std::time::Duration;

use imbl::OrdMap;
use tokio::time::Instant;

use super::{Entry, Snapshot};
use crate::store::origin::etcd::{Key, Revision};

/// A past snapshot is at most about this many changes from a kept one.
const CHANGES_PER_CHECKPOINT: usize = 128;

/// What a change costs beyond its old value: mostly the tree nodes that checkpoints keep alive.
const CHANGE_OVERHEAD: usize = 1024;

/// What one revision did to one key.
#[derive(Debug, Clone)]
pub struct Change {
    pub key: Key,
    pub revision: Revision,
    /// `None` for a delete.
    pub current: Option<Arc<Entry>>,
    /// `None` for a create.
    pub previous: Option<Arc<Entry>>,
}

impl Change {
    /// The entry after the change and the one before it, where they exist.
    pub fn sides(&self) -> impl Iterator<Item = &Arc<Entry>> {
        self.current.iter().chain(&self.previous)
    }
}

/// One revision's changes, which are kept, evicted and delivered together.
pub struct Commit {
    pub revision: Revision,
    pub changes: Vec<Change>,
    pub applied: Instant,
    /// The contents after this commit. All that it keeps alive, later commits keep too.
    checkpoint: Option<Snapshot>,
}

impl Commit {
    /// A current value is counted by the snapshot, or by the commit that replaces it.
    fn footprint(&self) -> usize {
        let old = |change: &Change| {
            change
                .previous
                .as_ref()
                .map_or(0, |entry| entry.footprint())
        };
        self.changes
            .iter()
            .map(|change| CHANGE_OVERHEAD + old(change))
            .sum()
    }
}

#[derive(Clone, Default)]
pub struct History {
    commits: OrdMap<Revision, Arc<Commit>>,
    /// Every change after this revision is in `commits`.
    base: Revision,
    footprint: usize,
    since_checkpoint: usize,
}

impl History {
    pub fn starting_at(base: Revision) -> Self {
        Self {
            base,
            ..Self::default()
        }
    }

    pub fn base(&self) -> Revision {
        self.base
    }

    pub fn footprint(&self) -> usize {
        self.footprint
    }

    pub fn after(&self, revision: Revision) -> impl DoubleEndedIterator<Item = &Arc<Commit>> {
        self.commits
            .range(revision.next()..)
            .map(|(_, commit)| commit)
    }

    /// Records the changes that led to `snapshot`.
    pub fn push(&mut self, changes: Vec<Change>, snapshot: &Snapshot) -> Arc<Commit> {
        self.since_checkpoint += changes.len();
        let checkpoint = (self.since_checkpoint >= CHANGES_PER_CHECKPOINT).then(|| {
            self.since_checkpoint = 0;
            snapshot.clone()
        });
        let commit = Arc::new(Commit {
            revision: snapshot.revision,
            changes,
            applied: Instant::now(),
            checkpoint,
        });
        self.footprint += commit.footprint();
        self.commits.insert(commit.revision, commit.clone());
        commit
    }

    /// Drops the oldest commits until the rest fit. Returns whether it dropped any.
    pub fn trim(&mut self, max_age: Duration, max_bytes: usize) -> bool {
        let before = self.base;
        while let Some((revision, oldest)) = self.commits.get_min().cloned()
            && (self.footprint > max_bytes || oldest.applied.elapsed() > max_age)
        {
            self.commits.remove(&revision);
            self.footprint -= oldest.footprint();
            self.base = revision;
        }
        self.base != before
    }

    /// The contents at `revision`: the nearest later snapshot, with the changes between undone.
    pub fn rewind(&self, latest: &Snapshot, revision: Revision) -> Option<Snapshot> {
        if revision < self.base || revision > latest.revision {
            return None;
        }
        let mut later = Vec::new();
        let mut start = latest;
        for commit in self.after(revision) {
            later.push(commit);
            if let Some(checkpoint) = &commit.checkpoint {
                start = checkpoint;
                break;
            }
        }
        let mut snapshot = start.clone();
        for change in later
            .iter()
            .rev()
            .flat_map(|commit| commit.changes.iter().rev())
        {
            snapshot.set(&change.key, change.previous.clone());
        }
        snapshot.revision = revision;
        Some(snapshot)
    }
}
