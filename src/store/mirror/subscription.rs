//! A watcher's cursor into the shared history.

use std::sync::Arc;

use super::state::Generation;
use super::wakers::Waiter;
use super::{Change, Mirror, Phase, Term};
use crate::store::origin::etcd::{KeyRange, Revision};

/// A batch ends with the revision in which it has looked at this many changes...
const BATCH_CHANGES: usize = 1024;
/// ...or gathered this many bytes, which bounds what a stalled watcher keeps alive.
const BATCH_BYTES: usize = 1 << 20;

/// The changes that a watcher wants to see.
#[derive(Debug, Clone)]
pub struct Filter {
    pub range: KeyRange,
    /// If set, only changes with this term on either side, and those of unreadable values.
    pub term: Option<Term>,
}

impl Filter {
    pub fn matches(&self, change: &Change) -> bool {
        let has = |term| {
            change
                .sides()
                .any(|entry| entry.has(term) || entry.has(Term::UNREADABLE))
        };
        self.range.contains(&change.key) && self.term.is_none_or(has)
    }
}

/// Every matching change after the previous batch, up to and including `revision`.
#[derive(Debug)]
pub struct Batch {
    pub changes: Vec<Change>,
    pub revision: Revision,
}

/// Why a subscription cannot go on from its cursor.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Interruption {
    /// History no longer reaches back to it.
    Evicted,
    /// The mirror was rebuilt.
    Rebuilt,
}

pub struct Subscription {
    mirror: Arc<Mirror>,
    waiter: Arc<Waiter>,
    generation: Arc<Generation>,
    /// Every match up to here has been returned.
    cursor: Revision,
}

impl Mirror {
    /// Follows the changes after `cursor`. `None` if the mirror cannot: it is not ready, its
    /// history does not reach back, or it is no longer of `lineage`.
    pub fn subscribe(
        self: &Arc<Self>,
        filter: Filter,
        cursor: Revision,
        lineage: u64,
    ) -> Option<Subscription> {
        let waiter = Waiter::new(filter, cursor);
        let mut wakers = self.wakers.lock();
        let state = self.state();
        if state.phase() != Phase::Ready || state.lineage() != lineage || cursor < state.oldest() {
            return None;
        }
        wakers.add(&waiter);
        if cursor < state.revision() {
            waiter.mark(cursor.next(), state.revision());
        }
        Some(Subscription {
            mirror: self.clone(),
            waiter,
            generation: state.generation.clone(),
            cursor,
        })
    }
}

impl Subscription {
    pub fn cursor(&self) -> Revision {
        self.cursor
    }

    /// Waits for matching changes. Safe to cancel.
    pub async fn next(&mut self) -> Result<Batch, Interruption> {
        loop {
            let (batch, more) = self.read()?;
            if !batch.changes.is_empty() {
                return Ok(batch);
            }
            if more {
                tokio::task::yield_now().await;
            } else {
                self.waiter.woken().await;
            }
        }
    }

    /// What is there now, which may be only a later revision.
    pub fn poll(&mut self) -> Result<Batch, Interruption> {
        self.read().map(|(batch, _)| batch)
    }

    /// Also says whether it stopped short of the mirror's revision.
    fn read(&mut self) -> Result<(Batch, bool), Interruption> {
        // The state must be loaded before the mark is taken: every mark up to its revision is
        // then already there.
        let state = self.mirror.state.load();
        if !Arc::ptr_eq(&state.generation, &self.generation) {
            return Err(Interruption::Rebuilt);
        }
        let mut changes = Vec::new();
        let mut reached = state.revision();
        if let Some(first) = self.waiter.take() {
            self.cursor = self.cursor.max(first.previous().min(reached));
            if self.cursor < state.oldest() {
                self.waiter.put_back(first);
                return Err(Interruption::Evicted);
            }
            let (mut seen, mut bytes) = (0, 0);
            for commit in state.commits_after(self.cursor) {
                for change in commit
                    .changes
                    .iter()
                    .filter(|change| self.waiter.wants(change))
                {
                    bytes += change.sides().map(|entry| entry.size()).sum::<usize>();
                    changes.push(change.clone());
                }
                seen += commit.changes.len();
                if seen >= BATCH_CHANGES || bytes >= BATCH_BYTES {
                    reached = commit.revision;
                    break;
                }
            }
            self.waiter.put_back(first.max(reached.next()));
        }
        self.cursor = self.cursor.max(reached);
        Ok((
            Batch {
                changes,
                revision: self.cursor,
            },
            reached < state.revision(),
        ))
    }
}

impl Drop for Subscription {
    fn drop(&mut self) {
        self.mirror.wakers.lock().remove(&self.waiter);
    }
}
