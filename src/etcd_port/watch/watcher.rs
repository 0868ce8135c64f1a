//! One watch of a stream, from its creation on.
//!
//! The store serves it if the mirror holds its keys and etcd confirms its start. Otherwise it is
//! relayed, so that any refusal is etcd's own. A relayed watch of held keys moves to the store as
//! soon as etcd has shown where it stands, and never moves back.

use std::sync::Arc;
use std::time::Duration;

use async_stream::try_stream;
use bytes::Bytes;
use futures_util::Stream;
use tokio::sync::{oneshot, watch};
use tokio::time::{Instant, sleep, timeout};
use tonic::Status;

use super::local::{Local, invalidated};
use super::relay::Relay;
use super::{Replies, Step};
use crate::etcd_port::frame::{self, PREFIX};
use crate::etcd_port::messages::{
    self, Action, Create, DELETE, NO_WATCH, PUT, WatchReply, WatchRequest,
};
use crate::etcd_port::permission::Isolation;
use crate::etcd_port::{Call, count};
use crate::fairness::Ticket;
use crate::store::{Filter, KeyRange, Reason, Revision, Route};

/// How often a relayed watch of held keys is asked how far it has come.
const PROGRESS_PERIOD: Duration = Duration::from_millis(100);
/// How long it counts as catching up, however slowly its client reads.
const CATCH_UP_TIME: Duration = Duration::from_secs(2);

pub struct Watcher {
    pub call: Arc<Call>,
    pub id: i64,
    pub request: Create,
    /// Signals each progress request of the stream.
    pub asked: watch::Receiver<()>,
}

/// A watch while etcd serves it.
struct Relayed {
    relay: Relay,
    /// Its keys are held, so the store can take it over.
    is_movable: bool,
    /// A progress request is unanswered.
    owes_progress: bool,
    /// Every event up to here has been sent, once etcd has shown that.
    cursor: Option<Revision>,
    _catching_up: Option<oneshot::Receiver<()>>,
}

impl Watcher {
    /// `message` is the request as it came. The stream is not polled again after `Refused`,
    /// `Ended` or an error, which ends the client's whole stream.
    pub(super) fn run(mut self, message: Bytes) -> impl Stream<Item = Result<Step, Status>> + Send {
        try_stream! {
            let store = self.call.port.store.clone();
            let (admission, range) = (store.admit_any_watch(), self.range(&message));
            // The revision before the first: if etcd has compacted even that, it omits previous values.
            let after = (self.request.start_revision > 0).then(|| Revision(self.request.start_revision).previous());
            let confirmed = match &range {
                Ok(_) => {
                    let at = after.map(|after| after.max(Revision(1)));
                    Box::pin(self.call.port.permission.check(at, Isolation::Linearizable)).await
                }
                Err(reason) => Err(*reason),
            };
            let (mut cursor, mut relayed) = (Revision(0), None);
            match confirmed {
                Ok(header) => {
                    cursor = after.unwrap_or(header.revision);
                    count(admission.route(cursor));
                    let created = WatchReply { created: true, ..WatchReply::new(header, self.id) };
                    yield Step::Created(vec![frame::framed(&created)], header.revision);
                }
                Err(reason) => {
                    count(Route::Etcd(reason));
                    let (opened, step) = Box::pin(self.relay(message, range.is_ok())).await?;
                    relayed = Some(Box::new(opened));
                    yield step;
                }
            }
            if range.is_ok() && after.is_some_and(|after| !admission.trusts(after)) {
                yield invalidated(&store, &admission, self.id);
            }
            while let Some(from) = &mut relayed {
                if from.is_movable && admission.is_invalidated() {
                    yield invalidated(&store, &admission, self.id);
                }
                if let Some(reached) = from.cursor.filter(|_| from.is_movable) {
                    if from.owes_progress {
                        self.asked.mark_changed();
                    }
                    (cursor, relayed) = (reached, None);
                } else if let Some(step) = Box::pin(self.follow_etcd(from)).await? {
                    yield step;
                }
            }
            if let Ok(range) = range {
                let mut local = Local {
                    feed: admission.feed(Filter { range, term: None }, cursor),
                    store,
                    admission,
                    id: self.id,
                    request: self.request,
                    requires_leader: self.call.head.headers.get("hasleader").is_some_and(|value| value == "true"),
                    asked: self.asked,
                    goal: None,
                    progress_interval: self.call.port.settings.progress_interval,
                    told_at: Instant::now(),
                };
                loop {
                    yield local.next().await?;
                }
            }
        }
    }

    /// Its keys, or why the store can never serve it.
    fn range(&self, message: &Bytes) -> Result<KeyRange, Reason> {
        let request = &self.request;
        let known = WatchRequest::from(Action::Create(request.clone()));
        let is_plain = messages::is_all_of(&known, &message[PREFIX..])
            && request.start_revision >= 0
            && request.filters.iter().all(|f| [PUT, DELETE].contains(f));
        match is_plain {
            true => self.call.port.held_range(&request.key, &request.range_end),
            false => Err(Reason::UnsupportedOption),
        }
    }

    async fn relay(&self, create: Bytes, is_movable: bool) -> Result<(Relayed, Step), Status> {
        let is_from_now = self.request.start_revision == 0;
        let catching_up = match is_movable && !is_from_now {
            true => self.queue_catch_up().await,
            false => None,
        };
        let (relay, created) = Relay::open(&self.call, self.id, create).await?;
        let now = created.revision();
        let relayed = Relayed {
            relay,
            is_movable,
            owes_progress: false,
            cursor: is_from_now.then_some(now),
            _catching_up: catching_up,
        };
        let step = match created.reply.canceled {
            true => Step::Refused(created.chunks),
            false => Step::Created(created.chunks, now),
        };
        Ok((relayed, step))
    }

    /// Waits for a turn, which lasts until the result is dropped or its time is up. A task holds
    /// the permit, since a watch whose client does not read is not even polled.
    async fn queue_catch_up(&self) -> Option<oneshot::Receiver<()>> {
        let ((mut grant, granted), permits) =
            (oneshot::channel(), self.call.port.catch_ups.clone());
        // The turn ends by itself, so there is no reply to take it back from.
        let ticket = Ticket::new(self.call.account.ticket().flow(), None);
        tokio::spawn(async move {
            let _permit = tokio::select! {
                permit = permits.acquire_eventually(&ticket) => permit,
                () = grant.closed() => return,
            };
            let (mut turn, taken) = oneshot::channel();
            _ = grant.send(taken);
            _ = timeout(CATCH_UP_TIME, turn.closed()).await;
        });
        granted.await.ok()
    }

    /// Waits for etcd's next message, or for a reason to ask for one.
    async fn follow_etcd(&mut self, from: &mut Relayed) -> Result<Option<Step>, Status> {
        let trusts_progress = self.call.port.store.progress_is_reliable();
        let received = tokio::select! {
            received = from.relay.next() => Some(received?),
            Ok(()) = self.asked.changed() => {
                from.owes_progress = true;
                None
            }
            () = sleep(PROGRESS_PERIOD), if from.is_movable => None,
        };
        let Some(received) = received else {
            if trusts_progress {
                from.relay.request_progress();
            }
            return Ok(None);
        };
        if received.reply.canceled {
            return Ok(Some(Step::Ended(received.chunks)));
        }
        // The header of a batch of events is etcd's current revision, not the batch's last.
        let before_start = Revision(self.request.start_revision).previous();
        let progress =
            Some(received.revision()).filter(|at| trusts_progress && *at >= before_start);
        from.cursor = from.cursor.max(received.last_event().or(progress));
        let cursor = from.cursor.unwrap_or(before_start);
        Ok(match received.reply.watch_id {
            NO_WATCH => std::mem::take(&mut from.owes_progress).then_some(Step::Reached(cursor)),
            _ => Some(Step::Advanced(Replies::Made(received.chunks), cursor)),
        })
    }
}
