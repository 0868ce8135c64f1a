//! What readers see of the mirror at one moment.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use super::history::History;
use super::{Commit, Snapshot};
use crate::store::origin::etcd::Revision;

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
pub(super) struct Generation {
    pub phase: Phase,
    pub quarantined: AtomicBool,
    pub cluster_id: u64,
    /// Counts the rebuilds that disowned what had been served before them.
    pub lineage: u64,
    /// The revision of the last such rebuild.
    pub trusted_from: Revision,
}

#[derive(Clone, Default)]
pub struct State {
    pub(super) generation: Arc<Generation>,
    pub(super) snapshot: Snapshot,
    pub(super) history: History,
}

impl State {
    pub fn phase(&self) -> Phase {
        if self.generation.quarantined.load(Ordering::SeqCst) {
            Phase::Quarantined
        } else {
            self.generation.phase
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

    /// What a client read before this revision may have been wrong.
    pub fn trusted_from(&self) -> Revision {
        self.generation.trusted_from
    }

    /// Changes whenever a rebuild disowns what was served before it.
    pub fn lineage(&self) -> u64 {
        self.generation.lineage
    }

    pub(super) fn quarantine(&self) {
        self.generation.quarantined.store(true, Ordering::SeqCst);
    }
}
