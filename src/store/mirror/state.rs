//! What readers see of the mirror at one moment.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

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
