//! The changes after a revision: from the mirror's history, and from etcd for what lies before it.

use std::sync::Arc;

use tokio::time::timeout;

use super::tail::Tail;
use super::{Error, REVISION_WAIT, Reason, Route, Router, Trace};
use crate::store::mirror::{Batch, Filter, Phase, State, Subscription};
use crate::store::origin::etcd::{self as upstream, Revision};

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
    Etcd(Tail),
}

impl Router {
    /// The state against which a new watch starts, unless watches are refused now.
    pub fn admit_watch(&self, trace: &mut Trace) -> Result<Arc<State>, Error> {
        let state = self.mirror.state();
        let reason = match state.phase() {
            Phase::Overflowed if self.forwarded_watches.available_permits() == 0 => {
                trace.route = Some(Route::Refuse(Reason::Overflowed));
                return Err(Error::Busy("watches"));
            }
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
        self.advance(None).await
    }

    /// As [`next`](Self::next), but it also returns, with no changes, on reaching `end`.
    pub async fn next_until(&mut self, end: Revision) -> Result<Batch, Error> {
        self.advance(Some(end)).await
    }

    async fn advance(&mut self, end: Option<Revision>) -> Result<Batch, Error> {
        loop {
            let batch = match &mut self.link {
                Link::Mirror(subscription) => {
                    let batch = match end {
                        None => subscription.next().await,
                        Some(end) => {
                            Box::pin(self.router.mirror.reach(end)).await;
                            tokio::task::yield_now().await;
                            subscription.poll()
                        }
                    };
                    self.cursor = subscription.cursor();
                    batch.ok()
                }
                Link::Etcd(tail) => match tail.next().await.transpose() {
                    Err(Error::Upstream(upstream::Error::Compacted)) => return Err(self.expired()),
                    _ if self.router.mirror.state().lineage() != self.lineage => {
                        return Err(Error::Invalidated);
                    }
                    batch => batch?,
                },
                Link::None => {
                    Box::pin(self.connect()).await?;
                    continue;
                }
            };
            let Some(batch) = batch else {
                self.link = Link::None;
                continue;
            };
            self.cursor = batch.revision;
            self.join();
            if !batch.changes.is_empty() || end.is_some_and(|end| batch.revision >= end) {
                return Ok(batch);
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

    /// Links to the mirror if it can serve the cursor, and else to etcd.
    async fn connect(&mut self) -> Result<(), Error> {
        let settled = |state: &State| matches!(state.phase(), Phase::Ready | Phase::Overflowed);
        if self.router.mirror.until(settled).await.lineage() != self.lineage {
            return Err(Error::Invalidated);
        }
        self.join();
        if matches!(self.link, Link::None) {
            self.link = Link::Etcd(Tail::start(
                self.router.clone(),
                self.filter.clone(),
                self.cursor,
            ));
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
