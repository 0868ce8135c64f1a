//! Watches: the initial state if it was asked for, then changes and bookmarks until the end.

mod event;
mod stream;

use std::sync::Arc;
use std::time::Duration;

pub use self::event::{Event, EventKind};
pub use self::stream::Watching;
use self::stream::{Initial, Running};
use super::scan::Scan;
use super::scope::{Narrowing, Scope};
use super::{ReadError, Reads, Target, admit, want};
use crate::api::options::{At, Params, WatchOptions, WatchStart};
use crate::api::status::Status;
use crate::store::mirror::Filter;
use crate::store::origin::etcd::{KeyRange, Revision};
use crate::store::router::{self, Query, Shape, Trace};

/// A watch with no timeout of its own lasts between this and twice this, as in kube-apiserver.
const DEFAULT_TIMEOUT: Duration = Duration::from_secs(30 * 60);
/// Keeps the deadline within what a clock can count.
const LONGEST_TIMEOUT: Duration = Duration::from_secs(365 * 24 * 3600);

/// kube-apiserver's words for it. A client that sees them falls back to a list.
const NO_STREAMING_LISTS: &str = "a watch stream was requested by the client but the required storage feature RequestWatchProgress is disabled";

impl Reads {
    /// An error here is the reply's own status. A fault of the start revision comes as the
    /// watch's first and last item instead, because that is where clients look for it.
    pub async fn watch(
        self: &Arc<Self>,
        target: &Target,
        params: &Params,
        trace: &mut Trace,
    ) -> Result<Watching, ReadError> {
        self.check_selectors(params)?;
        let mut options = params.watch(
            &target.served.resource,
            target.name.as_deref(),
            self.settings.watch_list,
        )?;
        let scope = Scope::new(target, std::mem::take(&mut options.selection))?;
        if self.draining.is_cancelled() {
            return Err(Status::too_many_requests("watchcache is shutting down; try again").into());
        }
        let permit = admit(&self.watchers, "watchers")?;
        let started = self.start_watch(scope, &options, trace).await;
        trace.record(&target.served.metrics, started.is_ok());
        match started {
            Ok(running) => Ok(Watching::new(running, permit)),
            Err(
                error @ (ReadError::Refused(_)
                | ReadError::Route(
                    router::Error::TooLarge { .. } | router::Error::Expired { .. },
                )),
            ) => Ok(Watching::failed(error)),
            Err(error) => Err(error),
        }
    }

    async fn start_watch(
        self: &Arc<Self>,
        scope: Arc<Scope>,
        options: &WatchOptions,
        trace: &mut Trace,
    ) -> Result<Running, ReadError> {
        let state = self.router.admit_watch(trace)?;
        if options.streaming_list && options.bookmarks && !self.router.supports_consistent_reads() {
            return Err(Status::internal(NO_STREAMING_LISTS).into());
        }
        let timeout = match options.timeout_seconds.map(u64::try_from) {
            Some(Ok(seconds)) => Duration::from_secs(seconds).min(LONGEST_TIMEOUT),
            Some(Err(_)) => return Err(Status::internal("timeoutSeconds is negative").into()),
            None => DEFAULT_TIMEOUT.mul_f64(1.0 + fastrand::f64()),
        };
        let now = |at| Query::new(want(at), Shape::Get);
        let (after, initial) = match options.start {
            WatchStart::After(revision) => {
                self.router
                    .check_start(&state, Revision(revision), trace)
                    .await?;
                (Revision(revision), None)
            }
            WatchStart::Now => (
                self.router.open(now(At::Latest), trace).await?.revision(),
                None,
            ),
            WatchStart::AnyNow => (
                self.router.open(now(At::Any), trace).await?.revision(),
                None,
            ),
            WatchStart::State(at) => {
                let source = self
                    .router
                    .open(Query::new(want(at), Shape::Scan), trace)
                    .await?;
                let scan = Scan::new(self, &source, scope.clone(), scope.range.clone(), None);
                scan.check_covered(&source, &scope.range)?;
                let end_bookmark = options.end_bookmark.then(|| source.revision());
                (
                    source.revision(),
                    Some(Box::new(Initial { scan, end_bookmark })),
                )
            }
        };
        let term = scope.narrowing(state.snapshot()).map(Narrowing::term);
        let feed = self.router.feed(
            &state,
            Filter {
                range: scope.range.clone(),
                term,
            },
            after,
        );
        let definition = scope.target.served.definition.clone().map(|key| {
            self.router.feed(
                &state,
                Filter {
                    range: KeyRange::single(key),
                    term: None,
                },
                after.max(state.revision()),
            )
        });
        Ok(Running::new(
            self.clone(),
            scope,
            initial,
            feed,
            definition,
            options.bookmarks,
            timeout,
        ))
    }
}
