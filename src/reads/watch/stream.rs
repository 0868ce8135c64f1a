//! A running watch. It ends only between revisions, and never within its initial events.

use std::pin::Pin;
use std::sync::Arc;
use std::time::Duration;

use tokio::sync::OwnedSemaphorePermit;
use tokio::time::{Instant, Sleep, sleep_until};
use tokio_util::sync::WaitForCancellationFutureOwned;

use super::event::{Event, EventKind, translate};
use crate::metrics::{self, Counted};
use crate::reads::scan::Scan;
use crate::reads::scope::Scope;
use crate::reads::{ReadError, Reads};
use crate::store::mirror::{Batch, Entry};
use crate::store::origin::etcd::Revision;
use crate::store::router::Feed;

pub struct Watching {
    running: Option<(Box<Running>, OwnedSemaphorePermit, Counted)>,
    /// Delivered after the events that preceded it.
    error: Option<ReadError>,
}

pub(super) struct Initial {
    pub scan: Scan,
    pub end_bookmark: Option<Revision>,
}

pub(super) struct Running {
    reads: Arc<Reads>,
    scope: Arc<Scope>,
    initial: Option<Box<Initial>>,
    feed: Feed,
    /// The changes of the resource's CRD.
    definition: Option<Feed>,
    /// The revision at which the CRD changed. The watch ends once it has told all before that.
    redefined: Option<Revision>,
    bookmarks: bool,
    deadline: Instant,
    /// Fires for the next bookmark or the deadline, whichever is first.
    timer: Pin<Box<Sleep>>,
    draining: Pin<Box<WaitForCancellationFutureOwned>>,
}

/// Some events, and what follows them.
enum Step {
    More(Vec<Event>),
    Last(Vec<Event>, Option<ReadError>),
}

impl Watching {
    pub(super) fn new(running: Running, permit: OwnedSemaphorePermit) -> Self {
        Self {
            running: Some((Box::new(running), permit, Counted::new(&metrics::WATCHERS))),
            error: None,
        }
    }

    pub(super) fn failed(error: ReadError) -> Self {
        Self {
            running: None,
            error: Some(error),
        }
    }

    /// Whether the events that it last gave were initial ones.
    pub fn is_listing(&self) -> bool {
        self.running
            .as_ref()
            .is_some_and(|(running, ..)| running.initial.is_some())
    }

    /// The next events. Nothing follows an error.
    pub async fn next(&mut self) -> Option<Result<Vec<Event>, ReadError>> {
        while let Some((running, ..)) = &mut self.running {
            let events = match running
                .step()
                .await
                .unwrap_or_else(|error| Step::Last(Vec::new(), Some(error)))
            {
                Step::More(events) => events,
                Step::Last(events, error) => {
                    if error.is_some() {
                        running.scope.target.served.metrics.watcher_terminated();
                    }
                    (self.running, self.error) = (None, error);
                    events
                }
            };
            if !events.is_empty() {
                return Some(Ok(events));
            }
            tokio::task::consume_budget().await;
        }
        self.error.take().map(Err)
    }
}

impl Running {
    pub fn new(
        reads: Arc<Reads>,
        scope: Arc<Scope>,
        initial: Option<Box<Initial>>,
        feed: Feed,
        definition: Option<Feed>,
        bookmarks: bool,
        timeout: Duration,
    ) -> Self {
        let deadline = Instant::now() + timeout;
        let draining = Box::pin(reads.draining.child_token().cancelled_owned());
        let timer = Box::pin(sleep_until(deadline));
        let mut running = Self {
            reads,
            scope,
            initial,
            feed,
            definition,
            redefined: None,
            bookmarks,
            deadline,
            timer,
            draining,
        };
        running.schedule();
        running
    }

    fn schedule(&mut self) {
        if self.bookmarks {
            self.timer.as_mut().reset(
                self.deadline
                    .min(Instant::now() + self.reads.settings.bookmark_period),
            );
        }
    }

    async fn step(&mut self) -> Result<Step, ReadError> {
        if let Some(initial) = &mut self.initial {
            let page = Box::pin(initial.scan.next()).await?;
            if page.is_empty() {
                let end = self.initial.take().and_then(|initial| initial.end_bookmark);
                return Ok(Step::More(Vec::from_iter(end.map(|revision| {
                    Event::Bookmark {
                        revision,
                        ends_initial_events: true,
                    }
                }))));
            }
            self.scope.target.served.metrics.initial_events(page.len());
            let added = |entry: Arc<Entry>| Event::Object {
                kind: EventKind::Added,
                revision: entry.mod_revision,
                entry,
            };
            return Ok(Step::More(page.into_iter().map(added).collect()));
        }
        if let Some(end) = self.redefined {
            let batch = Box::pin(self.feed.next_until(end)).await?;
            let ends = batch.revision >= end;
            return Ok(self.deliver(batch, false, ends));
        }
        let redefinition = async {
            match &mut self.definition {
                Some(feed) => Box::pin(feed.next()).await,
                None => std::future::pending().await,
            }
        };
        // The endings come first, so that a busy feed cannot put them off.
        let ends = tokio::select! {
            biased;
            () = &mut self.draining => true,
            () = &mut self.timer => self.timer.deadline() >= self.deadline,
            changed = redefinition => {
                let revision = changed?.revision;
                self.redefined = Box::pin(self.is_redefined()).await.then_some(revision);
                return Ok(Step::More(Vec::new()));
            }
            batch = self.feed.next() => return Ok(self.deliver(batch?, false, false)),
        };
        self.schedule();
        let batch = self.feed.poll();
        Ok(self.deliver(batch, self.bookmarks, ends))
    }

    fn deliver(&self, batch: Batch, bookmark: bool, ends: bool) -> Step {
        let (mut events, error) = translate(&self.scope, batch.changes);
        if bookmark && error.is_none() {
            events.push(Event::Bookmark {
                revision: batch.revision,
                ends_initial_events: false,
            });
        }
        if ends || error.is_some() {
            Step::Last(events, error)
        } else {
            Step::More(events)
        }
    }

    /// A CRD's status changes often, and changes nothing that is served.
    async fn is_redefined(&mut self) -> bool {
        let old = &self.scope.target.served.resource;
        let new = self
            .reads
            .catalog
            .resolve(&old.group, &old.version, &old.plural)
            .await;
        !matches!(new, Ok(Some(new)) if new.resource == *old)
    }
}
