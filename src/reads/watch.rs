//! Watches: the initial state if it was asked for, then changes and bookmarks until the end.

mod event;
mod stream;

use std::sync::Arc;
use std::time::Duration;

pub use self::event::{Event, EventKind};
pub use self::stream::Watching;
use self::stream::{Initial, Running, Start};
use super::matches::{NoRoom, Search};
use super::scope::{Narrowing, Scope};
use super::{ReadError, Reads, Room, Target, want};
use crate::api::options::{Params, WatchOptions, WatchStart};
use crate::api::status::Status;
use crate::store::{self, Filter, KeyRange, Query, Revision, Shape, Snapshot, Trace, Want};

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
        target: &mut Target,
        params: &Params,
        room: &Room,
        trace: &mut Trace,
    ) -> Result<Watching, ReadError> {
        self.check_selectors(params)?;
        let parsed = self.parse_watch(target, params, room)?;
        if self.draining.is_cancelled() {
            return Err(Status::too_many_requests("watchcache is shutting down; try again").into());
        }
        let lists = matches!(parsed.0.start, WatchStart::State(_));
        self.take_seat(room.ticket(), lists).await?;
        let permit = self.watchers.try_acquire(room.ticket()).map_err(|_| {
            Status::too_many_requests(
                "too many watchers are open (--max-watchers); try again shortly",
            )
        })?;
        let started = Box::pin(self.start_watch(target, params, parsed, room, trace)).await;
        if !lists {
            room.release();
        }
        trace.record(&target.served.metrics, started.is_ok());
        match started {
            Ok(running) => Ok(Watching::new(running, permit)),
            Err(
                error @ (ReadError::Refused(_)
                | ReadError::Store(
                    store::Error::TooLarge { .. }
                    | store::Error::Expired { .. }
                    | store::Error::Invalidated,
                )),
            ) => Ok(Watching::failed(error)),
            Err(error) => Err(error),
        }
    }

    fn parse_watch(
        &self,
        target: &Target,
        params: &Params,
        room: &Room,
    ) -> Result<(WatchOptions, Arc<Scope>), ReadError> {
        let (resource, name) = (&target.served.resource, target.name.as_deref());
        let mut options = params.watch(resource, name, self.settings.watch_list)?;
        let scope = self.scope(target, std::mem::take(&mut options.selection), room)?;
        Ok((options, scope))
    }

    async fn start_watch(
        self: &Arc<Self>,
        target: &mut Target,
        params: &Params,
        (options, mut scope): (WatchOptions, Arc<Scope>),
        room: &Room,
        trace: &mut Trace,
    ) -> Result<Running, ReadError> {
        let store = target.served.store.clone();
        let admission = store.admit_watch(trace)?;
        if options.streaming_list && options.bookmarks && !store.supports_consistent_reads() {
            return Err(Status::internal(NO_STREAMING_LISTS).into());
        }
        let timeout = match options.timeout_seconds.map(u64::try_from) {
            Some(Ok(seconds)) => Duration::from_secs(seconds).min(LONGEST_TIMEOUT),
            Some(Err(_)) => return Err(Status::internal("timeoutSeconds is negative").into()),
            None => DEFAULT_TIMEOUT.mul_f64(1.0 + fastrand::f64()),
        };
        let (mut after, mut untraced) = (None, Trace::default());
        let (query, trace) = match options.start {
            WatchStart::After(revision) => {
                admission
                    .check_start(*after.insert(Revision(revision)), trace)
                    .await?;
                (Query::new(Want::Any, Shape::Get), &mut untraced)
            }
            WatchStart::Now => (Query::new(Want::Latest, Shape::Get), trace),
            WatchStart::AnyNow => (Query::new(Want::Any, Shape::Get), trace),
            WatchStart::State(at) => (Query::new(want(at), Shape::Scan), trace),
        };
        let (source, initial) = loop {
            let source = store.read(query, trace).await?;
            if self.refresh(target, &source).await? {
                scope = self.parse_watch(target, params, room)?.1;
            }
            if query.shape == Shape::Get {
                break (source, None);
            }
            let search = Search {
                scope: &scope,
                range: &scope.range,
                limit: None,
                measure: None,
            };
            match self.survey(&source, search, room).await? {
                Ok(survey) => {
                    let initial = Initial {
                        matches: survey.matches,
                        end_bookmark: options.end_bookmark.then(|| source.revision()),
                        room: room.clone(),
                    };
                    break (source, Some(Box::new(initial)));
                }
                Err(NoRoom(bytes)) => {
                    drop(source);
                    room.wait(bytes).await;
                }
            }
        };
        let none = Snapshot::default();
        let term = scope
            .narrowing(source.snapshot().unwrap_or(&none))
            .map(Narrowing::term);
        let filter = Filter {
            range: scope.range.clone(),
            term,
        };
        let feed = admission
            .feed(filter, after.unwrap_or(source.revision()))
            .capped(room.ticket().clone());
        let definition = target.served.definition.as_ref().map(|(key, _)| {
            let range = KeyRange::single(key.clone());
            Box::new(admission.feed(Filter { range, term: None }, source.revision()))
        });
        let start = Start {
            scope,
            initial,
            feed,
            definition,
        };
        Ok(Running::new(
            self.clone(),
            start,
            options.bookmarks,
            timeout,
        ))
    }
}
