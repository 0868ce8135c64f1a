//! Recent changes, shared by every watcher, and the way back to past snapshots.

use std::sync::Arc;
use std::time::Duration;

use imbl::OrdMap;
use tokio::time::Instant;

use super::{Entry, Snapshot};
use crate::store::origin::Replay;
use crate::store::{Key, Revision};

/// A past snapshot is at most about this many changes from a kept one.
const CHANGES_PER_CHECKPOINT: usize = 128;

/// What a change costs beyond its old value: mostly the tree nodes that checkpoints keep alive.
pub const CHANGE_OVERHEAD: usize = 1024;

/// How long a revision that is larger than the whole history may wait for its watchers.
const OVERSIZED_DEADLINE: Duration = Duration::from_secs(30);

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
    /// Shared with the watchers that are sending them.
    pub changes: Arc<[Change]>,
    pub applied: Instant,
    /// The contents after this commit. All that it keeps alive, later commits keep too.
    checkpoint: Option<Snapshot>,
}

impl Commit {
    /// A current value is counted by the snapshot, or by the commit that replaces it.
    fn old_values(&self) -> usize {
        let previous = self.changes.iter().flat_map(|change| &change.previous);
        previous.map(|entry| entry.footprint()).sum()
    }

    fn footprint(&self) -> usize {
        self.old_values() + self.changes.len() * CHANGE_OVERHEAD
    }
}

/// An unbroken run of the latest commits, within a budget of bytes and of age.
#[derive(Clone, Default)]
pub struct History {
    commits: OrdMap<Revision, Arc<Commit>>,
    /// Every change after this revision is in `commits`.
    base: Revision,
    /// From when on `base` is known to have been the latest revision. `None` for a backup, which has
    /// no times: its commits were applied when it was loaded, and do not age.
    pub since: Option<Instant>,
    /// The oldest revision of that backup.
    pub oldest_in_backup: Option<Revision>,
    /// Without `oversized`.
    footprint: usize,
    pub old_values: usize,
    /// A commit that alone is larger than the budget, and its footprint. It stays on top of the
    /// budget for a while: its old values were in the mirror a moment ago, and reading them back
    /// would load etcd.
    oversized: Option<(Revision, usize)>,
    since_checkpoint: usize,
}

impl History {
    pub fn starting_at(base: Revision) -> Self {
        Self {
            base,
            since: Some(Instant::now()),
            ..Self::default()
        }
    }

    pub fn of_backup(replay: Replay) -> Self {
        Self {
            base: replay.after,
            oldest_in_backup: Some(replay.oldest),
            ..Self::default()
        }
    }

    pub fn base(&self) -> Revision {
        self.base
    }

    pub fn footprint(&self) -> usize {
        self.footprint
    }

    pub fn oversized_footprint(&self) -> usize {
        self.oversized.map_or(0, |(_, bytes)| bytes)
    }

    pub fn after(&self, revision: Revision) -> impl DoubleEndedIterator<Item = &Arc<Commit>> {
        self.commits
            .range(revision.next()..)
            .map(|(_, commit)| commit)
    }

    /// Records the changes that led to `snapshot`.
    pub fn push(
        &mut self,
        changes: Vec<Change>,
        snapshot: &Snapshot,
        max_bytes: usize,
    ) -> Arc<Commit> {
        self.since_checkpoint += changes.len();
        let checkpoint = (self.since_checkpoint >= CHANGES_PER_CHECKPOINT).then(|| {
            self.since_checkpoint = 0;
            snapshot.without_index()
        });
        let commit = Arc::new(Commit {
            revision: snapshot.revision,
            changes: changes.into(),
            applied: Instant::now(),
            checkpoint,
        });
        self.old_values += commit.old_values();
        let mut bytes = commit.footprint();
        if bytes > max_bytes {
            let earlier = self.oversized.replace((commit.revision, bytes));
            bytes = earlier.map_or(0, |(_, bytes)| bytes);
        }
        self.footprint += bytes;
        self.commits.insert(commit.revision, commit.clone());
        commit
    }

    /// Counts an oversized commit like any other, once no watcher is sending it and none
    /// `has_unread` up to its revision, or at its deadline.
    pub fn release_oversized(&mut self, has_unread: impl FnOnce(Revision) -> bool) {
        let is_wanted = |commit: &Arc<Commit>| {
            commit.applied.elapsed() < OVERSIZED_DEADLINE
                && (Arc::strong_count(&commit.changes) > 1 || has_unread(commit.revision))
        };
        if let Some((revision, bytes)) = self.oversized
            && !self.commits.get(&revision).is_some_and(is_wanted)
        {
            self.oversized = None;
            self.footprint += bytes;
        }
    }

    /// Drops the oldest commits until the rest fit. Returns whether it dropped any.
    pub fn trim(&mut self, max_age: Duration, max_bytes: usize) -> bool {
        let before = self.base;
        let max_age = self.since.map_or(Duration::MAX, |_| max_age);
        while let Some((revision, oldest)) = self.commits.get_min().cloned()
            && (self.footprint > max_bytes || oldest.applied.elapsed() > max_age)
        {
            self.commits.remove(&revision);
            self.old_values -= oldest.old_values();
            if self.oversized.take_if(|(at, _)| *at == revision).is_none() {
                self.footprint -= oldest.footprint();
            }
            self.base = revision;
            self.since = self.since.and(Some(oldest.applied));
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
        let mut snapshot = match later.is_empty() {
            true => latest.clone(),
            false => start.without_index(),
        };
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
