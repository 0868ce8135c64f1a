//! What a change of a key means to one watcher.

use std::sync::Arc;

use crate::reads::ReadError;
use crate::reads::scope::Scope;
use crate::store::{Batch, Change, Entry, Revision};

pub enum Event {
    /// `entry` is to be shown with `revision` as its resourceVersion.
    Object {
        kind: EventKind,
        entry: Arc<Entry>,
        revision: Revision,
    },
    Bookmark {
        revision: Revision,
        ends_initial_events: bool,
    },
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum EventKind {
    Added,
    Modified,
    Deleted,
}

impl EventKind {
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Added => "ADDED",
            Self::Modified => "MODIFIED",
            Self::Deleted => "DELETED",
        }
    }
}

/// Cuts `batch` before the first revision that cannot be told whole, and says why not.
pub(super) fn cut_at_failure(scope: &Scope, batch: &mut Batch) -> Option<ReadError> {
    let failure = |change: &Change| {
        let error = change
            .sides()
            .find_map(|entry| scope.may_match(entry).err())?;
        Some((change.revision, error))
    };
    let (revision, error) = batch.changes().find_map(failure)?;
    batch.truncate(revision.previous());
    Some(error)
}

/// An object that enters the selection is ADDED; one that leaves it is DELETED, with its old body.
pub(super) fn event(scope: &Scope, change: &Change) -> Result<Option<Event>, ReadError> {
    let (kind, entry) = match (
        selected(scope, &change.previous)?,
        selected(scope, &change.current)?,
    ) {
        (None, Some(new)) => (EventKind::Added, new),
        (Some(_), Some(new)) => (EventKind::Modified, new),
        (Some(old), None) => (EventKind::Deleted, old),
        (None, None) => return Ok(None),
    };
    Ok(Some(Event::Object {
        kind,
        entry: entry.clone(),
        revision: change.revision,
    }))
}

fn selected<'a>(
    scope: &Scope,
    entry: &'a Option<Arc<Entry>>,
) -> Result<Option<&'a Arc<Entry>>, ReadError> {
    match entry {
        Some(entry) => Ok(scope.matches(entry)?.then_some(entry)),
        None => Ok(None),
    }
}
