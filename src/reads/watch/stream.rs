//! A running watch. It ends only between revisions, and never within its initial events.

use std::pin::Pin;
use std::sync::Arc;
use std::time::Duration;

use tokio::time::{Instant, Sleep, sleep_until};
use tokio_util::sync::WaitForCancellationFutureOwned;

use super::event::{Event, EventKind, cut_at_failure, event};
use crate::fairness::Permit;
use crate::metrics::{self, Counted};
use crate::rare::Rare;
use crate::reads::matches::Matches;
use crate::reads::scope::Scope;
use crate::reads::{ReadError, Reads, Room};
use crate::store::{self, Batch, Entry, Feed, Revision};

/// How many changes become events at a time, so that a large revision takes a watcher no more
/// memory than a small one.
const CHANGES_AT_ONCE: usize = 256;

/// Yields every matching event once and in order, or an error. No bookmark overtakes an event.
pub struct Watching {
    running: Option<(Box<Running>, Permit, Counted)>,
    /// Delivered after the events that preceded it.
    error: Option<ReadError>,
}

pub(super) struct Initial {
    pub matches: Matches,
    pub end_bookmark: Option<Revision>,
    pub room: Room,
}

/// What a watch reads from.
pub(super) struct Start {
    pub scope: Arc<Scope>,
    pub initial: Option<Box<Initial>>,
    pub feed: Feed,
    /// The changes of the resource's CRD.
    pub definition: Option<Box<Feed>>,
}

pub(super) struct Running {
    reads: Arc<Reads>,
    scope: Arc<Scope>,
    initial: Option<Box<Initial>>,
    feed: Feed,
    definition: Option<Box<Feed>>,
    /// The revision at which the CRD changed. The watch ends once it has told all before that.
    redefined: Option<Revision>,
    /// A batch that is partly told.
    telling: Option<Box<Telling>>,
    bookmarks: bool,
    deadline: Instant,
    /// Fires for the next bookmark or the deadline, whichever is first.
    timer: Pin<Box<Sleep>>,
    draining: Rare<WaitForCancellationFutureOwned>,
}

/// Some changes, and what follows them.
struct Telling {
    batch: Batch,
    bookmark: bool,
    ends: bool,
    error: Option<ReadError>,
}

/// Some events, and what follows them.
enum Step {
    More(Vec<Event>),
    Last(Vec<Event>, Option<ReadError>),
}

impl Watching {
    pub(super) fn new(running: Running, permit: Permit) -> Self {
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

    /// Whether it begins with a state, and a bookmark that marks the end of that.
    pub fn is_streaming_list(&self) -> bool {
        let initial = self
            .running
            .as_ref()
            .and_then(|(running, ..)| running.initial.as_ref());
        initial.is_some_and(|initial| initial.end_bookmark.is_some())
    }

    /// The objects of the initial events, which the caller must then send itself, before all else.
    pub(in crate::reads) fn take_initial(&mut self) -> Option<Matches> {
        let (running, ..) = self.running.as_mut()?;
        Some(running.initial.as_mut()?.matches.take())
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
        Start {
            scope,
            initial,
            feed,
            definition,
        }: Start,
        bookmarks: bool,
        timeout: Duration,
    ) -> Self {
        let deadline = Instant::now() + timeout;
        let draining = Rare::new(reads.draining.clone().cancelled_owned());
        let timer = Box::pin(sleep_until(deadline));
        let mut running = Self {
            reads,
            scope,
            initial,
            feed,
            definition,
            redefined: None,
            telling: None,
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
            let page = initial.matches.next().await?;
            if page.is_empty() {
                initial.room.release();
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
        if let Some(telling) = self.telling.take() {
            return self.tell(*telling);
        }
        // The endings come first, so that a busy feed cannot put them off.
        let (mut batch, is_due, mut ends) = match self.redefined {
            Some(end) => (Box::pin(self.feed.next_until(end)).await?, false, false),
            None => tokio::select! {
                biased;
                () = &mut self.draining => (self.feed.poll(), true, true),
                () = &mut self.timer => (self.feed.poll(), true, self.timer.deadline() >= self.deadline),
                changes = next_of(&mut self.definition) => {
                    self.note_definition(&changes?);
                    return Ok(Step::More(Vec::new()));
                }
                batch = self.feed.next() => (batch?, false, false),
            },
        };
        if is_due {
            self.schedule();
        }
        if let Some(last) = batch.last_change().filter(|_| self.definition.is_some()) {
            Box::pin(self.follow_definition(last)).await?;
        }
        if let Some(end) = self.redefined.filter(|end| batch.revision >= *end) {
            batch.truncate(end);
            ends = true;
        }
        let error = cut_at_failure(&self.scope, &mut batch);
        let bookmark = is_due && self.bookmarks && error.is_none() && self.redefined.is_none();
        self.tell(Telling {
            batch,
            bookmark,
            ends,
            error,
        })
    }

    fn tell(&mut self, mut telling: Telling) -> Result<Step, ReadError> {
        let mut events = Vec::new();
        let told = std::iter::from_fn(|| telling.batch.next_with(|it| event(&self.scope, it)));
        for event in told.take(CHANGES_AT_ONCE) {
            crate::work::examine(1);
            events.extend(event?);
        }
        if !telling.batch.is_empty() {
            self.telling = Some(Box::new(telling));
            return Ok(Step::More(events));
        }
        events.extend(telling.bookmark.then_some(Event::Bookmark {
            revision: telling.batch.revision,
            ends_initial_events: false,
        }));
        Ok(match telling.ends || telling.error.is_some() {
            true => Step::Last(events, telling.error),
            false => Step::More(events),
        })
    }

    /// Makes sure that no object is shown by a schema that is older than the object.
    async fn follow_definition(&mut self, through: Revision) -> Result<(), ReadError> {
        while let (None, Some(feed)) = (self.redefined, &mut self.definition) {
            let changes = feed.next_until(through).await?;
            self.note_definition(&changes);
            if changes.revision >= through {
                break;
            }
        }
        Ok(())
    }

    /// A CRD's status changes often, and changes nothing that is served.
    fn note_definition(&mut self, changes: &Batch) {
        let old = &self.scope.target.served;
        let serves_the_same = |definition: &Entry| {
            let new = self.reads.catalog.same_version(old, definition);
            matches!(new, Ok(Some(new)) if new.resource == old.resource)
        };
        let mut changes = changes.changes();
        let first = changes.find(|change| !change.current.as_deref().is_some_and(serves_the_same));
        self.redefined = first.map(|change| change.revision);
    }
}

/// Never ends without a feed.
async fn next_of(feed: &mut Option<Box<Feed>>) -> Result<Batch, store::Error> {
    match feed {
        Some(feed) => Box::pin(feed.next()).await,
        None => std::future::pending().await,
    }
}
