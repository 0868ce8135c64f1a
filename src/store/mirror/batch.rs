//! Which changes a watcher wants, and the next few of them.

use std::collections::VecDeque;
use std::sync::Arc;

use super::{Change, Term};
use crate::store::{KeyRange, Revision};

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

/// Every matching change after the previous batch, up to and including `revision`, in order. It
/// shares them with all other watchers, so its own size does not depend on theirs.
#[derive(Debug, Clone)]
pub struct Batch {
    pub revision: Revision,
    filter: Arc<Filter>,
    /// Whole revisions that have a match.
    rest: VecDeque<Arc<[Change]>>,
    /// How many changes of the first have been passed.
    passed: usize,
}

impl Batch {
    pub(in crate::store) fn empty(filter: &Arc<Filter>, revision: Revision) -> Self {
        Self {
            revision,
            filter: filter.clone(),
            rest: VecDeque::new(),
            passed: 0,
        }
    }

    /// The first of `revisions`, which are all that there are up to `end`.
    pub(in crate::store) fn gather<'a>(
        filter: &Arc<Filter>,
        revisions: impl Iterator<Item = &'a Arc<[Change]>>,
        end: Revision,
    ) -> Self {
        let mut batch = Self::empty(filter, end);
        let (mut seen, mut bytes) = (0, 0);
        for changes in revisions {
            let mut matches = changes
                .iter()
                .filter(|change| filter.matches(change))
                .peekable();
            if matches.peek().is_some() {
                batch.rest.push_back(changes.clone());
            }
            bytes += matches
                .flat_map(Change::sides)
                .map(|entry| entry.size())
                .sum::<usize>();
            seen += changes.len();
            if seen >= BATCH_CHANGES || bytes >= BATCH_BYTES {
                batch.revision = changes[0].revision;
                break;
            }
        }
        batch
    }

    /// Whether it had no change to begin with, or has been read to its end.
    pub fn is_empty(&self) -> bool {
        self.rest.is_empty()
    }

    /// The revision of its last change.
    pub fn last_change(&self) -> Option<Revision> {
        self.rest.back().map(|changes| changes[0].revision)
    }

    /// The changes that are left, without taking them.
    pub fn changes(&self) -> impl Iterator<Item = &Change> {
        let all = self.rest.iter().flat_map(|changes| changes.iter());
        all.skip(self.passed)
            .filter(|change| self.filter.matches(change))
    }

    /// Leaves out what follows `revision`.
    pub fn truncate(&mut self, revision: Revision) {
        self.rest.retain(|changes| changes[0].revision <= revision);
        self.revision = self.revision.min(revision);
    }

    /// Takes the next change, and gives what `read` makes of it.
    pub fn next_with<T>(&mut self, mut read: impl FnMut(&Change) -> T) -> Option<T> {
        loop {
            let changes = self.rest.front()?;
            let change = Some(&changes[self.passed]).filter(|change| self.filter.matches(change));
            let read = change.map(&mut read);
            self.passed += 1;
            if self.passed == changes.len() {
                self.rest.pop_front();
                self.passed = 0;
            }
            if read.is_some() {
                return read;
            }
        }
    }
}

impl Iterator for Batch {
    type Item = Change;

    fn next(&mut self) -> Option<Change> {
        self.next_with(Change::clone)
    }
}
