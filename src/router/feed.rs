//! The changes after a revision: from the mirror's history, and from etcd for what lies before it.

use std::sync::Arc;
use std::time::Duration;

use tokio::sync::OwnedSemaphorePermit;
use tokio::time::{sleep, timeout};

use super::{Error, REVISION_WAIT, Reason, Route, Router, Trace};
use crate::metrics;
use crate::mirror::{Batch, Change, Filter, Mirror, Phase, State, Subscription};
use crate::upstream::{self, Event, Revision, Watch};

/// How long etcd may be quiet before it is asked how far a watch has come.
const CATCH_UP_PROGRESS: Duration = Duration::from_millis(25);
const FORWARDED_PROGRESS: Duration = Duration::from_secs(5);
const RETRY: Duration = Duration::from_millis(500);

pub struct Feed {
    router: Arc<Router>,
    filter: Filter,
    lineage: u64,
    /// Every match up to here has been returned.
    cursor: Revision,
    link: Link,
}

enum Link {
    None,
    Mirror(Subscription),
    Etcd(Box<Tail>),
}

/// A watch on etcd. It has a connection of its own, because a slow client leaves it unread.
struct Tail {
    watch: Watch,
    /// `None` while the mirror has overflowed: then there is no end to wait for.
    permit: Option<OwnedSemaphorePermit>,
}

impl Router {
    /// The state against which a new watch starts, unless watches are refused now.
    pub fn admit_watch(&self, trace: &mut Trace) -> Result<Arc<State>, Error> {
        let state = self.mirror.state();
        let reason = match state.phase() {
            Phase::Ready | Phase::Overflowed => return Ok(state),
            Phase::Starting => Reason::NotReady,
            Phase::Quarantined => Reason::Quarantined,
        };
        trace.route = Some(Route::Refuse(reason));
        Err(Error::NotReady)
    }

    /// Checks a revision that a client wants to watch from.
    pub async fn check_start(
        &self,
        state: &State,
        after: Revision,
        trace: &mut Trace,
    ) -> Result<(), Error> {
        if after < state.trusted_from() {
            trace.route = Some(Route::Refuse(Reason::RevisionNotHeld));
            return Err(Error::Expired {
                asked: after,
                oldest: state.trusted_from(),
            });
        }
        let overflowed = state.phase() == Phase::Overflowed;
        trace.route = Some(match after < state.oldest() {
            _ if overflowed => Route::Etcd(Reason::Overflowed),
            true => Route::Etcd(Reason::CatchUp),
            false => Route::Mirror(Reason::History),
        });
        if after <= state.revision() {
            return Ok(());
        }
        let current = match overflowed {
            true => self.upstream.shared().await?.1.revision,
            false => {
                timeout(REVISION_WAIT, self.mirror.probe())
                    .await
                    .map_err(|_| Error::NotReady)?
                    .revision
            }
        };
        if after > current {
            trace.route = Some(Route::Refuse(Reason::AheadOfMirror));
            return Err(Error::TooLarge {
                asked: after,
                current,
            });
        }
        Ok(())
    }

    /// Follows `filter` from `after`, for a client that was admitted at `state`.
    pub fn feed(self: &Arc<Self>, state: &State, filter: Filter, after: Revision) -> Feed {
        let mut feed = Feed {
            router: self.clone(),
            filter,
            lineage: state.lineage(),
            cursor: after,
            link: Link::None,
        };
        feed.join();
        feed
    }
}

impl Feed {
    /// Waits for matching changes. Safe to cancel.
    pub async fn next(&mut self) -> Result<Batch, Error> {
        loop {
            self.join();
            let batch = match &mut self.link {
                Link::Mirror(subscription) => {
                    let batch = subscription.next().await.ok();
                    self.cursor = subscription.cursor();
                    batch
                }
                Link::Etcd(tail) => match tail
                    .next(&self.router.mirror, &self.filter, self.cursor)
                    .await
                {
                    Ok(batch) => Some(batch),
                    Err(upstream::Error::Compacted) => return Err(self.expired()),
                    Err(error) => {
                        self.link = Link::None;
                        pause(&error).await;
                        continue;
                    }
                },
                Link::None => {
                    self.connect().await?;
                    continue;
                }
            };
            match batch {
                Some(batch) if batch.changes.is_empty() => self.cursor = batch.revision,
                Some(batch) => {
                    self.cursor = batch.revision;
                    return Ok(batch);
                }
                None => self.link = Link::None,
            }
        }
    }

    /// What can be had without waiting. Its revision is fit for a bookmark after its changes.
    pub fn poll(&mut self) -> Batch {
        if let Link::Mirror(subscription) = &mut self.link
            && let Ok(batch) = subscription.poll()
        {
            self.cursor = batch.revision;
            return batch;
        }
        Batch {
            changes: Vec::new(),
            revision: self.cursor,
        }
    }

    /// Moves to the mirror as soon as its history reaches back to the cursor.
    fn join(&mut self) {
        if !matches!(self.link, Link::Mirror(_))
            && let Some(subscription) =
                self.router
                    .mirror
                    .subscribe(self.filter.clone(), self.cursor, self.lineage)
        {
            self.link = Link::Mirror(subscription);
        }
    }

    /// Opens a watch on etcd, unless the mirror has meanwhile become able to serve the cursor.
    async fn connect(&mut self) -> Result<(), Error> {
        let router = self.router.clone();
        let state = router
            .mirror
            .until(|state| matches!(state.phase(), Phase::Ready | Phase::Overflowed))
            .await;
        if state.lineage() != self.lineage {
            return Err(Error::Disowned);
        }
        let (ready, oldest) = (state.phase() == Phase::Ready, state.oldest());
        drop(state);
        let permit = match ready {
            true if self.cursor >= oldest => return Ok(()),
            true => router.catch_ups.clone().acquire_owned().await.ok(),
            false => None,
        };
        let opened = match router.upstream.dedicated().await {
            Ok((_, header)) if header.revision < self.cursor => return Err(Error::Disowned),
            Ok((connection, _)) => {
                Watch::open(&connection, self.filter.range.clone(), self.cursor, true).await
            }
            Err(error) => Err(error),
        };
        match opened {
            Ok(watch) => {
                metrics::CATCH_UPS.inc();
                self.link = Link::Etcd(Box::new(Tail { watch, permit }));
            }
            Err(error) => pause(&error).await,
        }
        Ok(())
    }

    fn expired(&self) -> Error {
        Error::Expired {
            asked: self.cursor,
            oldest: self.router.mirror.state().oldest(),
        }
    }
}

/// An error would send the client back to list, which is the last thing an ailing etcd needs.
async fn pause(error: &upstream::Error) {
    tracing::debug!(%error, "a watch cannot catch up from etcd; retrying");
    sleep(RETRY.mul_f64(1.0 + fastrand::f64())).await;
}

impl Tail {
    /// The next batch, which may be empty.
    async fn next(
        &mut self,
        mirror: &Mirror,
        filter: &Filter,
        cursor: Revision,
    ) -> Result<Batch, upstream::Error> {
        let quiet = if self.permit.is_some() {
            CATCH_UP_PROGRESS
        } else {
            FORWARDED_PROGRESS
        };
        let update = match timeout(quiet, self.watch.next()).await {
            Ok(update) => update?,
            Err(_) => self.watch.request_progress().await.map(|()| None)?,
        };
        let Some(update) = update else {
            return Ok(Batch {
                changes: Vec::new(),
                revision: cursor,
            });
        };
        let mut changes: Vec<_> = update
            .events
            .into_iter()
            .map(|event| change(mirror, event))
            .collect::<Result<_, _>>()?;
        changes.retain(|change| filter.matches(change));
        Ok(Batch {
            changes,
            revision: update.revision,
        })
    }
}

/// etcd leaves out a previous value that it has compacted, and an event is no use without it.
fn change(mirror: &Mirror, event: Event) -> Result<Change, upstream::Error> {
    let is_create = event
        .value
        .as_ref()
        .is_some_and(|kv| kv.create_revision == kv.mod_revision);
    if event.previous.is_none() && !is_create {
        return Err(upstream::Error::Compacted);
    }
    Ok(Change {
        key: event.key,
        revision: event.revision,
        current: event.value.map(|kv| mirror.describe(kv)),
        previous: event.previous.map(|kv| mirror.describe(kv)),
    })
}
