//! A watcher's cursor into the shared history.

use std::sync::Arc;

use super::state::Build;
use super::wakers::Waiter;
use super::{Batch, Filter, Generation, Mirror, Phase};
use crate::store::Revision;

/// Why a subscription cannot go on from its cursor.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Interruption {
    /// History no longer reaches back to it.
    Evicted,
    /// The mirror was rebuilt.
    Rebuilt,
}

/// Returns each matching change once and in order. The writer keeps no queue for it.
pub struct Subscription {
    mirror: Arc<Mirror>,
    waiter: Arc<Waiter>,
    build: Arc<Build>,
    /// Every match up to here has been returned.
    cursor: Revision,
}

impl Mirror {
    /// Follows the changes after `cursor`. `None` if the mirror cannot: it is not ready, its
    /// history does not reach back, or it is no longer of `generation`.
    pub fn subscribe(
        self: &Arc<Self>,
        filter: &Arc<Filter>,
        cursor: Revision,
        generation: &Arc<Generation>,
    ) -> Option<Subscription> {
        let mut wakers = self.wakers.lock();
        let state = self.state();
        let is_current =
            state.phase() == Phase::Ready && Arc::ptr_eq(state.generation(), generation);
        if !is_current || cursor < state.oldest() {
            return None;
        }
        let waiter = Waiter::new(filter.clone(), cursor);
        wakers.add(&waiter);
        if cursor < state.revision() {
            waiter.mark(cursor.next(), state.revision());
        }
        Some(Subscription {
            mirror: self.clone(),
            waiter,
            build: state.build.clone(),
            cursor,
        })
    }
}

impl Subscription {
    pub fn cursor(&self) -> Revision {
        self.cursor
    }

    /// Waits for matching changes, or until it has reached `end`. Safe to cancel.
    pub async fn next(&mut self, end: Option<Revision>) -> Result<Batch, Interruption> {
        loop {
            let (batch, more) = self.read()?;
            if !batch.is_empty() || end.is_some_and(|end| batch.revision >= end) {
                return Ok(batch);
            }
            match end {
                _ if more => tokio::task::yield_now().await,
                Some(end) if self.mirror.state.load().phase() == Phase::Ready => tokio::select! {
                    () = self.waiter.woken() => {}
                    _ = Box::pin(self.mirror.reach(end)) => {}
                },
                _ => self.waiter.woken().await,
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
        if !Arc::ptr_eq(&state.build, &self.build) {
            return Err(Interruption::Rebuilt);
        }
        let (filter, now) = (&self.waiter.filter, state.revision());
        let mut batch = Batch::empty(filter, now);
        if let Some(first) = self.waiter.take() {
            self.cursor = self.cursor.max(first.previous().min(now));
            if self.cursor < state.oldest() {
                self.waiter.put_back(first);
                return Err(Interruption::Evicted);
            }
            let commits = state.commits_after(self.cursor);
            batch = Batch::gather(filter, commits.map(|commit| &commit.changes), now);
            self.waiter.put_back(first.max(batch.revision.next()));
        }
        let more = batch.revision < now;
        self.cursor = self.cursor.max(batch.revision);
        batch.revision = self.cursor;
        Ok((batch, more))
    }
}

impl Drop for Subscription {
    fn drop(&mut self) {
        self.mirror.wakers.lock().remove(&self.waiter);
    }
}
