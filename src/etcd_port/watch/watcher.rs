//! One watch of a stream. It follows the mirror while that is fit and reaches back far enough, and
//! etcd otherwise, and moves between them without a gap.

mod from_etcd;
mod from_mirror;

use std::sync::Arc;

use async_stream::try_stream;
use bytes::Bytes;
use futures_util::Stream;
use tokio::sync::watch;
use tonic::Status;

use self::from_etcd::FromEtcd;
use self::from_mirror::FromMirror;
use crate::etcd_port::frame::{self, PREFIX};
use crate::etcd_port::messages::{self, Action, Create, DELETE, PUT, WatchReply, WatchRequest};
use crate::etcd_port::{Call, count};
use crate::store::mirror::{Filter, Mirror};
use crate::store::origin::etcd::{Header, KeyRange, Revision};
use crate::store::router::{Reason, Route};

/// What a watch has to say. The bytes are whole messages for the client.
pub enum Step {
    /// It exists, as of this revision of etcd's.
    Created(Vec<Bytes>, Revision),
    /// It was never created.
    Refused(Vec<Bytes>),
    /// Events, or the watch's own progress message, up to this revision.
    Advanced(Vec<Bytes>, Revision),
    /// The answer to a progress request: all events up to here are sent.
    Reached(Revision),
    Ended(Vec<Bytes>),
}

enum Source {
    None,
    Mirror(FromMirror),
    Etcd(Box<FromEtcd>),
}

pub struct Watcher {
    call: Arc<Call>,
    id: i64,
    request: Create,
    /// Its keys, or why the mirror can never serve it.
    range: Result<KeyRange, Reason>,
    /// Every event up to here has been sent. Negative while only etcd knows where the watch began.
    cursor: Revision,
    lineage: u64,
    asked: watch::Receiver<()>,
    /// A progress request is unanswered.
    owes_progress: bool,
}

impl Watcher {
    /// `message` is the request as it came. `asked` signals each progress request of the stream.
    pub fn new(
        call: Arc<Call>,
        id: i64,
        request: Create,
        message: &Bytes,
        asked: watch::Receiver<()>,
    ) -> Self {
        let known = WatchRequest::from(Action::Create(request.clone()));
        let is_plain = messages::is_all_of(&known, &message[PREFIX..])
            && request.start_revision >= 0
            && request.filters.iter().all(|f| [PUT, DELETE].contains(f));
        let range = match is_plain {
            true => messages::key_range(&request.key, &request.range_end)
                .filter(|range| call.port.voucher.holds(range))
                .ok_or(Reason::KeysNotHeld),
            false => Err(Reason::UnsupportedOption),
        };
        Self {
            id,
            range,
            cursor: Revision(request.start_revision).previous(),
            lineage: call.port.router.mirror().state().lineage(),
            asked,
            owes_progress: false,
            request,
            call,
        }
    }

    /// It is not polled again after `Refused`, `Ended` or an error, which ends the whole stream.
    pub fn run(mut self, message: Bytes) -> impl Stream<Item = Result<Step, Status>> + Send {
        try_stream! {
            let (mut source, step) = Box::pin(self.create(message)).await?;
            let is_stale = matches!(step, Step::Created(_, now) if self.starts_disowned(now));
            yield step;
            if is_stale {
                yield self.disown();
            }
            loop {
                yield self.advance(&mut source).await?;
            }
        }
    }

    async fn create(&mut self, message: Bytes) -> Result<(Source, Step), Status> {
        // The revision before the first: if etcd has compacted even that, it omits previous values.
        let after = (self.request.start_revision > 0).then_some(self.cursor);
        let vouched = match &self.range {
            Ok(_) => self.call.port.voucher.vouch(after).await,
            Err(reason) => Err(*reason),
        };
        count(match vouched {
            Ok(_) => Route::Mirror(Reason::History),
            Err(Reason::RevisionNotHeld) => Route::Etcd(Reason::CatchUp),
            Err(reason) => Route::Etcd(reason),
        });
        let Ok(header) = vouched else {
            let (source, created) = self.open_etcd(message).await?;
            let revision = created.revision();
            let step = match created.reply.canceled {
                true => Step::Refused(created.chunks),
                false => Step::Created(created.chunks, revision),
            };
            return Ok((source, step));
        };
        self.cursor = after.unwrap_or(header.revision);
        let created = frame::framed(&WatchReply {
            created: true,
            ..WatchReply::new(header, self.id)
        });
        let source = self.join().unwrap_or(Source::None);
        Ok((source, Step::Created(vec![created], header.revision)))
    }

    async fn advance(&mut self, source: &mut Source) -> Result<Step, Status> {
        loop {
            if self.range.is_ok() && self.mirror().state().lineage() != self.lineage {
                return Ok(self.disown());
            }
            let (next, step) = match std::mem::replace(source, Source::None) {
                Source::Mirror(mirror) => self.follow_mirror(mirror).await,
                Source::Etcd(etcd) => self.follow_etcd(etcd).await?,
                Source::None => match self.join() {
                    Some(joined) => (joined, None),
                    None => Box::pin(self.resume_on_etcd()).await?,
                },
            };
            *source = next;
            if let Some(step) = step {
                return Ok(step);
            }
            tokio::task::consume_budget().await;
        }
    }

    fn join(&self) -> Option<Source> {
        self.call.port.voucher.fitness().ok()?;
        let filter = Filter {
            range: self.range.clone().ok()?,
            term: None,
        };
        let subscription = self.mirror().subscribe(filter, self.cursor, self.lineage)?;
        Some(Source::Mirror(FromMirror::new(
            subscription,
            &self.call.port,
        )))
    }

    /// Whether the client resumes from what a rebuild has disowned: from before it, or from a
    /// revision that was lost in a restore.
    fn starts_disowned(&self, now: Revision) -> bool {
        let lost = self.cursor > now && self.cursor <= self.call.port.voucher.highest();
        let before = self.cursor < self.mirror().state().trusted_from();
        self.lineage > 0
            && self.range.is_ok()
            && self.request.start_revision > 0
            && (before || lost)
    }

    /// What the client holds may be wrong. A compaction is what makes every client read anew.
    fn disown(&self) -> Step {
        let state = self.mirror().state();
        Step::Ended(vec![frame::framed(&WatchReply {
            canceled: true,
            compact_revision: state.trusted_from().next().0,
            ..self.reply(state.revision())
        })])
    }

    fn reply(&self, revision: Revision) -> WatchReply {
        let header = Header {
            revision,
            ..self.mirror().last_header()
        };
        WatchReply::new(header, self.id)
    }

    fn mirror(&self) -> &Arc<Mirror> {
        self.call.port.router.mirror()
    }
}
