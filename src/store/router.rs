//! Decides whether the mirror or etcd answers a read, and opens that source.

mod decide;
mod feed;
mod route;
mod source;
mod tail;

use std::sync::Arc;
use std::time::Duration;

use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio::time::{Instant, timeout};

use self::decide::Conditions;
pub use self::decide::{Gates, Query, Shape, Want};
pub use self::feed::Feed;
pub use self::route::{Reason, Route, Trace};
pub use self::source::{Pages, Source};
use crate::store::mirror::{Mirror, Phase, Snapshot, State};
use crate::store::origin::etcd::{self as upstream, Revision, Upstream};

/// How long a read waits for the mirror to reach a revision, as in kube-apiserver.
pub const REVISION_WAIT: Duration = Duration::from_secs(3);

/// How long a read waits for the first list, when it may neither be refused nor forwarded.
const READY_WAIT: Duration = Duration::from_secs(60);

#[derive(Debug, Clone, thiserror::Error)]
pub enum Error {
    #[error("the mirror is still being listed from etcd; try again shortly")]
    NotReady,
    #[error("too many {0} are being forwarded to etcd (--max-forwarded-{0}); try again shortly")]
    Busy(&'static str),
    #[error("revision {asked} is ahead of {current}")]
    TooLarge { asked: Revision, current: Revision },
    #[error("revision {asked} is older than {oldest}")]
    Expired { asked: Revision, oldest: Revision },
    #[error(
        "the mirror differed from etcd and was rebuilt, so what was read before may be wrong; list again"
    )]
    Invalidated,
    #[error(transparent)]
    Upstream(#[from] upstream::Error),
}

#[derive(Debug, Clone, Copy)]
pub struct Settings {
    pub gates: Gates,
    pub max_forwarded_lists: usize,
    pub max_forwarded_watches: usize,
    pub max_catch_ups: usize,
}

pub struct Router {
    mirror: Arc<Mirror>,
    upstream: Arc<Upstream>,
    gates: Gates,
    forwarded_lists: Arc<Semaphore>,
    forwarded_watches: Semaphore,
    catch_ups: Arc<Semaphore>,
}

impl Router {
    pub fn new(mirror: Arc<Mirror>, upstream: Arc<Upstream>, settings: Settings) -> Arc<Self> {
        Arc::new(Self {
            mirror,
            upstream,
            gates: settings.gates,
            forwarded_lists: Arc::new(Semaphore::new(settings.max_forwarded_lists)),
            forwarded_watches: Semaphore::new(settings.max_forwarded_watches),
            catch_ups: Arc::new(Semaphore::new(settings.max_catch_ups)),
        })
    }

    pub fn mirror(&self) -> &Arc<Mirror> {
        &self.mirror
    }

    pub fn upstream(&self) -> &Arc<Upstream> {
        &self.upstream
    }

    pub fn supports_consistent_reads(&self) -> bool {
        self.gates.consistent_list_from_cache && self.upstream.progress_is_reliable()
    }

    /// Waits for a permit among the lists that etcd answers.
    pub async fn queue_list(&self) -> Option<OwnedSemaphorePermit> {
        self.forwarded_lists.clone().acquire_owned().await.ok()
    }

    /// Waits for a permit among the watches that catch up from etcd.
    pub async fn queue_catch_up(&self) -> Option<OwnedSemaphorePermit> {
        self.catch_ups.clone().acquire_owned().await.ok()
    }

    /// Opens the source that answers `query`.
    pub async fn open(&self, query: Query, trace: &mut Trace) -> Result<Source, Error> {
        match self.locate(query, trace).await? {
            Some(snapshot) => Ok(Source::Mirror(snapshot)),
            None => self.forward(query).await,
        }
    }

    /// The snapshot that answers `query`, after any wait for it, or `None` if etcd must answer.
    pub async fn locate(&self, query: Query, trace: &mut Trace) -> Result<Option<Snapshot>, Error> {
        let started = Instant::now();
        let located = self.route(query, trace).await;
        trace.waited = started.elapsed();
        located
    }

    async fn route(&self, query: Query, trace: &mut Trace) -> Result<Option<Snapshot>, Error> {
        loop {
            let route = decide::decide(query, self.conditions());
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
                Err(Error::TooLarge {
                    asked,
                    current: self.mirror.state().revision(),
                })
            }
            Want::Latest | Want::Any => {
                trace.route = Some(Route::Etcd(Reason::WaitTimedOut));
                Ok(None)
            }
        }
    }

    async fn forward(&self, query: Query) -> Result<Source, Error> {
        let permit = match query.shape {
            Shape::Get => None,
            _ => Some(Arc::new(
                self.forwarded_lists
                    .clone()
                    .try_acquire_owned()
                    .map_err(|_| Error::Busy("lists"))?,
            )),
        };
        let (connection, header) = self.upstream.shared().await?;
        let current = header.revision;
        let revision = match query.want {
            Want::AtLeast(asked) | Want::Exactly(asked) if asked > current => {
                return Err(Error::TooLarge { asked, current });
            }
            Want::Exactly(revision) => revision,
            _ => current,
        };
        Ok(Source::Etcd {
            connection,
            revision,
            permit,
        })
    }
}
