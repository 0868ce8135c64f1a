//! Which of the revisions that clients hold can be trusted.

use std::collections::BTreeSet;

use parking_lot::Mutex;

use crate::store::Revision;

/// Past this, the lowest are forgotten, which costs their holders one more list.
const MOST_ISSUED: usize = 1 << 16;

/// The time between two rebuilds that invalidated what had been served: after a mismatch or a
/// restore. A watch never goes on from one generation into the next.
#[derive(Default)]
pub struct Generation {
    /// The revision of that rebuild. What a client read before it may have been wrong.
    pub trusted_from: Revision,
    /// The highest revision of any earlier generation. After a restore it is above
    /// `trusted_from`, and etcd uses the numbers between for a second time.
    lost_through: Revision,
    /// Those of them that were given to clients in this generation.
    issued: Mutex<BTreeSet<Revision>>,
}

impl Generation {
    /// The next one, which starts at `listed` after this one has `reached` a revision.
    pub(super) fn next(&self, reached: Revision, listed: Revision) -> Self {
        Self {
            trusted_from: listed,
            lost_through: self.lost_through.max(reached),
            issued: Mutex::default(),
        }
    }

    fn is_reused(&self, revision: Revision) -> bool {
        self.trusted_from < revision && revision <= self.lost_through
    }

    /// Notes that a client may come back with `revision`.
    pub fn issue(&self, revision: Revision) {
        if self.is_reused(revision) {
            let mut issued = self.issued.lock();
            if issued.insert(revision) && issued.len() > MOST_ISSUED {
                issued.pop_first();
            }
        }
    }

    /// Whether a client that names `revision` may have it from the history that a restore lost.
    pub fn is_lost(&self, revision: Revision) -> bool {
        self.is_reused(revision) && !self.issued.lock().contains(&revision)
    }

    pub fn trusts(&self, revision: Revision) -> bool {
        revision >= self.trusted_from && !self.is_lost(revision)
    }
}
