//! What has been fetched from before the mirror's history, and who reads it. It does no I/O.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;
use std::time::Duration;

use tokio::time::Instant;

use crate::memory::Charge;
use crate::store::{Change, Revision};

/// What a change costs beyond its two values.
const CHANGE_OVERHEAD: usize = 96;
const SEGMENT_OVERHEAD: usize = 192;

/// Whole revisions, oldest first.
pub type Revisions = Arc<[Arc<[Change]>]>;

/// Every change after some revision, up to and including `through`.
struct Segment {
    through: Revision,
    revisions: Revisions,
    bytes: usize,
    fetched: Instant,
}

/// A reader's revision and its number.
pub type Cursor = (Revision, u64);

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Activity {
    /// Its client is busy with what it has.
    Sending,
    Waiting,
    /// etcd has not reached its revision, so it follows some other history.
    Astray,
}

/// Segments never overlap, and may have holes between them.
pub struct Gap {
    /// By the revision that they follow.
    segments: BTreeMap<Revision, Segment>,
    /// Those revisions, in the order in which they were fetched.
    by_age: VecDeque<Revision>,
    pub cursors: BTreeMap<Cursor, Activity>,
    /// etcd has nothing for a cursor before this.
    pub compacted: Revision,
    stored: Charge,
}

impl Gap {
    pub fn new(stored: Charge) -> Self {
        Self {
            segments: BTreeMap::new(),
            by_age: Default::default(),
            cursors: BTreeMap::new(),
            compacted: Revision(0),
            stored,
        }
    }

    pub fn bytes(&self) -> usize {
        self.stored.bytes()
    }

    /// The segment that holds what follows `after`, and its end.
    pub fn following(&self, after: Revision) -> Option<(&Revisions, Revision)> {
        let (_, segment) = self.segments.range(..=after).next_back()?;
        (after < segment.through).then_some((&segment.revisions, segment.through))
    }

    /// From the start of the first segment to the end of the last.
    pub fn span(&self) -> Option<(Revision, Revision)> {
        let (first, last) = (
            self.segments.keys().next()?,
            self.segments.values().next_back()?,
        );
        Some((*first, last.through))
    }

    /// The lowest cursor from `least` on that waits for something to be fetched.
    pub fn wanted(&self, least: Revision) -> Option<Revision> {
        let cursors = self.cursors.range((least.max(self.compacted), 0)..);
        let waiting = cursors.filter(|(_, activity)| **activity == Activity::Waiting);
        waiting
            .map(|((at, _), _)| *at)
            .find(|at| self.following(*at).is_none())
    }

    /// Adds what follows `after`, as far as the next segment. Returns where that is.
    pub fn insert(
        &mut self,
        after: Revision,
        mut revisions: Vec<Arc<[Change]>>,
        through: Revision,
    ) -> Revision {
        let next = self.segments.range(after..).next().map(|(next, _)| *next);
        let through = next.map_or(through, |next| next.min(through));
        revisions.retain(|changes| changes[0].revision <= through);
        let sides = |change: &Change| change.sides().map(|entry| entry.footprint()).sum::<usize>();
        let changes = revisions.iter().flat_map(|changes| changes.iter());
        let bytes = changes
            .map(|change| sides(change) + CHANGE_OVERHEAD)
            .sum::<usize>();
        let segment = Segment {
            through,
            revisions: revisions.into(),
            bytes: bytes + SEGMENT_OVERHEAD,
            fetched: Instant::now(),
        };
        self.stored.set(self.bytes() + segment.bytes);
        self.segments.insert(after, segment);
        self.by_age.push_back(after);
        through
    }

    /// Drops the oldest segments while they are older than `max_age`, or more than `budget` bytes
    /// are held. One that is being read is spared until it is `hold` old.
    pub fn trim(&mut self, budget: usize, hold: Duration, max_age: Duration) {
        while let Some((&after, oldest)) = self
            .by_age
            .front()
            .and_then(|after| self.segments.get_key_value(after))
        {
            let age = oldest.fetched.elapsed();
            let is_read = self
                .cursors
                .range((after, 0)..(oldest.through, 0))
                .next()
                .is_some();
            if (age <= max_age && self.bytes() <= budget) || (is_read && age < hold) {
                return;
            }
            self.stored.set(self.bytes() - oldest.bytes);
            self.segments.remove(&after);
            self.by_age.pop_front();
        }
    }

    /// Forgets all that came from etcd.
    pub fn clear(&mut self) {
        self.segments.clear();
        self.by_age.clear();
        self.stored.set(0);
        self.compacted = Revision(0);
    }
}
