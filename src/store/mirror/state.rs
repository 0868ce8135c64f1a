//! What readers see of the mirror at one moment.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use tokio::time::Instant;

use super::history::History;
use super::{Commit, Generation, Snapshot};
use crate::store::Revision;

#[derive(Debug, Default, Clone, Copy, PartialEq, Eq)]
pub enum Phase {
    /// The first list has not finished.
    #[default]
    Starting,
    Ready,
    /// The contents differ from etcd's, and are being listed anew.
    Quarantined,
    /// The prefix is larger than the ceiling, so nothing is held.
    Overflowed,
}

/// What stays the same from one list of the prefix to the next.
#[derive(Default)]
pub(super) struct Build {
    pub phase: Phase,
    pub quarantined: AtomicBool,
    pub cluster_id: u64,
    pub generation: Arc<Generation>,
}

/// The mirror's contents and history at one revision. No later write changes it.
#[derive(Clone, Default)]
pub struct State {
    pub(super) build: Arc<Build>,
    pub(super) snapshot: Snapshot,
    pub(super) history: History,
}

impl State {
    pub(in crate::store) fn phase(&self) -> Phase {
        if self.build.quarantined.load(Ordering::SeqCst) {
            Phase::Quarantined
        } else {
            self.build.phase
        }
    }

    pub fn revision(&self) -> Revision {
        self.snapshot.revision
    }

    pub fn snapshot(&self) -> &Snapshot {
        &self.snapshot
    }

    /// The oldest revision that can be listed, or watched from.
    pub fn oldest(&self) -> Revision {
        self.history.base()
    }

    /// When the oldest revision became the latest, or was listed. `None` if times are not known.
    pub fn since(&self) -> Option<Instant> {
        self.history.since
    }

    /// The oldest revision that the origin holds, if that is a backup.
    pub fn oldest_in_backup(&self) -> Option<Revision> {
        self.history.oldest_in_backup
    }

    /// The last revision that had been applied at `time`. `None` if history does not reach it.
    pub fn revision_at(&self, time: Instant) -> Option<Revision> {
        self.since().filter(|since| *since <= time)?;
        // Commits are found by revision, so the search is over those.
        let (mut early, mut late) = (self.oldest().0, self.revision().0);
        while early < late {
            let middle = Revision(early + (late - early) / 2);
            match self.commits_after(middle).next() {
                Some(commit) if commit.applied <= time => early = commit.revision.0,
                _ => late = middle.0,
            }
        }
        Some(Revision(early))
    }

    /// `None` if `revision` is no longer held, or not yet.
    pub fn at(&self, revision: Revision) -> Option<Snapshot> {
        self.history.rewind(&self.snapshot, revision)
    }

    /// The held commits after `revision`, oldest first.
    pub fn commits_after(
        &self,
        revision: Revision,
    ) -> impl DoubleEndedIterator<Item = &Arc<Commit>> {
        self.history.after(revision)
    }

    pub fn history_footprint(&self) -> usize {
        self.history.footprint()
    }

    /// What a revision that is larger than the whole history takes on top of it.
    pub fn oversized_footprint(&self) -> usize {
        self.history.oversized_footprint()
    }

    pub fn generation(&self) -> &Arc<Generation> {
        &self.build.generation
    }

    pub(super) fn quarantine(&self) {
        self.build.quarantined.store(true, Ordering::SeqCst);
    }
}
