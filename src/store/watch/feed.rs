//! A watcher's cursor: in the mirror's history if that reaches back to it, and else in the gap.

use std::sync::Arc;

use super::Admission;
use super::catch_up::Reader;
use crate::fairness::{Permit, Ticket};
use crate::store::mirror::{Phase, Subscription};
use crate::store::{Batch, Error, Filter, Revision};

/// Returns every matching change once, in order and in whole revisions, or an error after which it
/// must not be used. It asks etcd for nothing of its own.
pub struct Feed {
    admission: Admission,
    filter: Arc<Filter>,
    /// Every match up to here has been returned.
    cursor: Revision,
    /// The last revision that the client can have seen, and so may resume from.
    told: Revision,
    /// Whose it is, if it is under the cap.
    capped: Option<Ticket>,
    position: Position,
}

enum Position {
    Unknown,
    History(Subscription),
    /// With its permit under the cap, once the mirror has overflowed.
    Gap(Reader, Option<Permit>),
}

impl Feed {
    pub(super) fn new(admission: Admission, filter: Filter, after: Revision) -> Self {
        let mut feed = Self {
            admission,
            filter: Arc::new(filter),
            cursor: after,
            told: Revision(0),
            capped: None,
            position: Position::Unknown,
        };
        feed.join_history();
        feed
    }

    /// Puts it under the cap on watches that go on while the mirror has overflowed.
    pub fn capped(mut self, ticket: Ticket) -> Self {
        self.capped = Some(ticket);
        self
    }

    /// Waits for matching changes. Safe to cancel.
    pub async fn next(&mut self) -> Result<Batch, Error> {
        self.advance(None).await
    }

    /// As [`next`](Self::next), but it also returns, with no changes, on reaching `end`.
    pub async fn next_until(&mut self, end: Revision) -> Result<Batch, Error> {
        if self.cursor >= end {
            return Ok(Batch::empty(&self.filter, self.cursor));
        }
        self.advance(Some(end)).await
    }

    /// What can be had without waiting. Its revision is fit for a bookmark after its changes.
    pub fn poll(&mut self) -> Batch {
        let batch = match &mut self.position {
            Position::History(subscription) => subscription.poll().ok(),
            _ => None,
        };
        let batch = batch.unwrap_or_else(|| Batch::empty(&self.filter, self.cursor));
        (self.cursor, self.told) = (batch.revision, batch.revision);
        batch
    }

    async fn advance(&mut self, end: Option<Revision>) -> Result<Batch, Error> {
        loop {
            let batch = if let Position::History(subscription) = &mut self.position {
                let batch = subscription.next(end).await.ok();
                self.cursor = subscription.cursor();
                if batch.is_none() {
                    self.position = Position::Unknown;
                }
                batch
            } else {
                Box::pin(self.read_gap()).await?
            };
            let Some(batch) = batch else { continue };
            self.cursor = batch.revision;
            if !batch.is_empty() || end.is_some_and(|end| batch.revision >= end) {
                self.told = batch.last_change().unwrap_or(batch.revision);
                self.join_history();
                return Ok(batch);
            }
            tokio::task::yield_now().await;
        }
    }

    /// Moves to the mirror as soon as its history reaches back to the cursor.
    fn join_history(&mut self) -> bool {
        let Admission { store, generation } = &self.admission;
        if !matches!(self.position, Position::History(_))
            && let Some(subscription) =
                store
                    .mirror
                    .subscribe(&self.filter, self.cursor, generation)
        {
            self.position = Position::History(subscription);
        }
        matches!(self.position, Position::History(_))
    }

    /// `None` asks for another look: something has changed.
    async fn read_gap(&mut self) -> Result<Option<Batch>, Error> {
        let store = self.admission.store.clone();
        let mut rebuilds = store.mirror.listing();
        if self.admission.is_invalidated() {
            return Err(Error::Invalidated);
        }
        if self.join_history() {
            return Ok(None);
        }
        let Position::Gap(reader, permit) = &mut self.position else {
            self.position = Position::Gap(store.catch_up.reader(self.cursor), None);
            return Ok(None);
        };
        if let Some(ticket) = &self.capped
            && permit.is_none()
            && store.mirror.state().phase() == Phase::Overflowed
        {
            let acquired = store.forwarded_watches.try_acquire(ticket);
            *permit = Some(acquired.map_err(|_| Error::Busy("watches"))?);
        }
        let batch = tokio::select! {
            biased;
            batch = reader.next(&self.filter) => batch,
            _ = rebuilds.changed() => return Ok(None),
        };
        match self.admission.is_invalidated() {
            true => Err(Error::Invalidated),
            false => batch.map(Some),
        }
    }
}

impl Drop for Feed {
    fn drop(&mut self) {
        self.admission.generation.issue(self.told);
    }
}
