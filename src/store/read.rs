//! Opens the source that the router picks for a read, after any wait for the mirror.

use std::sync::Arc;
use std::time::Duration;

use tokio::time::{Instant, timeout};

use super::mirror::{Phase, Snapshot, State};
use super::origin::{self, Header};
use super::router::{Conditions, decide};
use super::{Error, Query, Reason, Route, Shape, Source, Store, Trace, Want};
use crate::fairness::Ticket;

/// How long a read waits for the mirror to reach a revision, as in kube-apiserver.
pub const REVISION_WAIT: Duration = Duration::from_secs(3);

/// How long a read waits for the first list, when it may neither be refused nor forwarded.
const READY_WAIT: Duration = Duration::from_secs(60);

impl Store {
    pub fn supports_consistent_reads(&self) -> bool {
        self.gates.consistent_list_from_cache && self.progress_is_reliable()
    }

    pub fn progress_is_reliable(&self) -> bool {
        self.origin.progress_is_reliable()
    }

    /// Opens the source that answers `query`.
    pub async fn read(self: &Arc<Self>, query: Query, trace: &mut Trace) -> Result<Source, Error> {
        match self.read_mirror(query, trace).await? {
            Some(snapshot) => Ok(Source::mirror(snapshot)),
            None => Box::pin(self.read_origin(query)).await,
        }
    }

    /// The snapshot that answers `query`, or `None` if etcd must answer.
    pub async fn read_mirror(
        &self,
        query: Query,
        trace: &mut Trace,
    ) -> Result<Option<Snapshot>, Error> {
        let started = Instant::now();
        let located = self.route(query, trace).await;
        trace.waited = started.elapsed();
        located
    }

    /// etcd's header, read after this call began. Callers share the mirror's probe while it has one.
    pub async fn probe(&self) -> Result<Header, Error> {
        if self.mirror.state().phase() == Phase::Ready && !self.mirror.is_listing() {
            let probed = timeout(REVISION_WAIT, self.mirror.probe()).await;
            return probed.map_err(|_| Error::NotReady);
        }
        Ok(self.origin.shared().await?.1)
    }

    async fn route(&self, query: Query, trace: &mut Trace) -> Result<Option<Snapshot>, Error> {
        if let Want::Exactly(revision) = query.want
            && query.continued
            && self.mirror.state().generation().is_lost(revision)
        {
            trace.route = Some(Route::Refuse(Reason::RevisionNotHeld));
            return Err(origin::Error::Compacted(None).into());
        }
        loop {
            let route = decide(query, self.conditions());
            trace.route = Some(route);
            let reason = match route {
                Route::Mirror(reason) => reason,
                Route::Etcd(_) => return Ok(None),
                Route::Refuse(_) => return Err(Error::NotReady),
                Route::Wait => {
                    let ready = self.mirror.until(|state| state.phase() != Phase::Starting);
                    timeout(READY_WAIT, ready)
                        .await
                        .map_err(|_| Error::NotReady)?;
                    continue;
                }
            };
            let Ok(state) = timeout(REVISION_WAIT, self.wait(query.want)).await else {
                return self.timed_out(query.want, trace);
            };
            if state.phase() != Phase::Ready {
                continue;
            }
            let Want::Exactly(revision) = query.want else {
                trace.age = (reason != Reason::ConsistentRead).then(|| self.mirror.lag());
                state.generation().issue(state.revision());
                return Ok(Some(state.snapshot().clone()));
            };
            let snapshot = state.at(revision);
            if snapshot.is_none() {
                trace.route = Some(Route::Etcd(Reason::SnapshotExpired));
            }
            return Ok(snapshot);
        }
    }

    fn conditions(&self) -> Conditions {
        let state = self.mirror.state();
        Conditions {
            phase: state.phase(),
            listing: self.mirror.is_listing(),
            oldest: state.oldest(),
            newest: state.revision(),
            consistent_reads: self.supports_consistent_reads(),
            gates: self.gates,
        }
    }

    async fn wait(&self, want: Want) -> Arc<State> {
        let revision = match want {
            Want::Latest => self.mirror.probe().await.revision,
            Want::Any => return self.mirror.state(),
            Want::AtLeast(revision) | Want::Exactly(revision) => revision,
        };
        self.mirror.reach(revision).await
    }

    fn timed_out(&self, want: Want, trace: &mut Trace) -> Result<Option<Snapshot>, Error> {
        match want {
            Want::AtLeast(asked) | Want::Exactly(asked) => {
                trace.route = Some(Route::Refuse(Reason::AheadOfMirror));
                let current = self.mirror.state().revision();
                Err(Error::TooLarge { asked, current })
            }
            Want::Latest | Want::Any => {
                trace.route = Some(Route::Etcd(Reason::WaitTimedOut));
                Ok(None)
            }
        }
    }

    async fn read_origin(self: &Arc<Self>, query: Query) -> Result<Source, Error> {
        let permit = match query.shape {
            Shape::Get => None,
            _ => Some(
                self.forwarded_lists
                    .acquire_if_owed(&Ticket::current())
                    .await,
            ),
        };
        let permit = permit.transpose().map_err(|_| Error::Busy("lists"))?;
        let (connection, header) = self.origin.shared().await?;
        let current = header.revision;
        let revision = match query.want {
            Want::AtLeast(asked) | Want::Exactly(asked) if asked > current => {
                return Err(Error::TooLarge { asked, current });
            }
            Want::Exactly(revision) => revision,
            _ => {
                self.mirror.state().generation().issue(current);
                current
            }
        };
        Ok(Source::origin(self.clone(), connection, revision, permit))
    }
}
