//! One Watch stream: its ids, the order of its replies, and progress across all its watches.
//!
//! Nothing here runs unless the client has room for a reply, so a slow client queues nothing.

mod events;
mod local;
mod progress;
mod relay;
mod watcher;

use std::collections::BTreeMap;
use std::sync::Arc;

use async_stream::try_stream;
use bytes::Bytes;
use futures_util::StreamExt;
use futures_util::stream::{AbortHandle, BoxStream, SelectAll, abortable};
use hyper::body::Incoming;
use tokio::sync::watch;
use tokio_util::sync::CancellationToken;
use tonic::Status;

use self::events::Events;
use self::progress::{Messages, Progress};
use self::watcher::Watcher;
use super::frame::{self, MAX_REQUEST, Reader};
use super::messages::{Action, Create, NO_WATCH, WatchReply, WatchRequest};
use super::{Call, Response, stopping};
use crate::metrics::{self, Counted};
use crate::store::Revision;
use crate::store::origin::Header;

const DUPLICATE_ID: &str = "mvcc: duplicate watch ID provided on the WatchStream";
const TOO_MANY: &str = "etcdserver: too many requests";

/// What a watch has to say. The bytes are whole messages for the client.
enum Step {
    /// It exists, as of this revision of etcd's.
    Created(Vec<Bytes>, Revision),
    /// It was never created.
    Refused(Vec<Bytes>),
    /// Events, or the watch's own progress message, up to this revision.
    Advanced(Replies, Revision),
    /// The answer to a progress request: all events up to here are sent.
    Reached(Revision),
    Ended(Vec<Bytes>),
}

/// Whole messages.
enum Replies {
    Made(Vec<Bytes>),
    /// Written only as the client takes them.
    Events(Box<Events>),
}

struct Session {
    call: Arc<Call>,
    /// `None` once the client has said its last. Its watches go on.
    requests: Option<Reader>,
    steps: SelectAll<BoxStream<'static, (i64, Result<Step, Status>)>>,
    /// As in etcd, a watch that has ended keeps its id until the client cancels it.
    slots: BTreeMap<i64, Option<AbortHandle>>,
    next_id: i64,
    /// Clients match `created` replies to requests by their order, so no request is read while a
    /// watch is being created. This is what `next_id` becomes if it is.
    creating: Option<i64>,
    progress_wanted: watch::Sender<()>,
    progress: Progress,
    draining: CancellationToken,
}

impl Call {
    pub(super) fn watch(self, body: Incoming) -> Response {
        let mut session = Session {
            draining: self.port.draining.child_token(),
            call: Arc::new(self),
            requests: Some(Reader::new(body, MAX_REQUEST)),
            steps: SelectAll::new(),
            slots: BTreeMap::new(),
            next_id: 0,
            creating: None,
            progress_wanted: watch::Sender::new(()),
            progress: Progress::default(),
        };
        frame::reply(try_stream! {
            loop {
                match session.next().await? {
                    Replies::Events(events) => for chunk in events {
                        yield chunk;
                    },
                    Replies::Made(chunks) => {
                        let behind = chunks.iter().skip(1).map(Bytes::len).sum();
                        let _behind = session.call.account.hold(behind);
                        for chunk in chunks {
                            yield chunk;
                        }
                    }
                }
            }
        })
    }
}

impl Session {
    /// Handles one request or one step, and returns what to send for it.
    async fn next(&mut self) -> Result<Replies, Status> {
        tokio::task::consume_budget().await;
        let requests = self.requests.as_mut().filter(|_| self.creating.is_none());
        tokio::select! {
            () = self.draining.cancelled() => Err(stopping()),
            Some(message) = async { Some(requests?.message().await) } => self.request(message?).map(Replies::Made),
            Some((id, step)) = self.steps.next() => Ok(self.step(id, step?)),
        }
    }

    fn request(&mut self, message: Option<Bytes>) -> Result<Vec<Bytes>, Status> {
        let Some(message) = message else {
            self.requests = None;
            return Ok(Vec::new());
        };
        let reply = match frame::decode::<WatchRequest>(&message)?.action {
            Some(Action::Create(create)) => {
                self.create(create, message).err().map(|reason| WatchReply {
                    created: true,
                    canceled: true,
                    cancel_reason: reason.into(),
                    ..WatchReply::new(self.header(), NO_WATCH)
                })
            }
            Some(Action::Cancel(cancel)) if self.slots.contains_key(&cancel.watch_id) => {
                let reply = WatchReply {
                    canceled: true,
                    ..WatchReply::new(self.header(), cancel.watch_id)
                };
                return Ok(self.remove(cancel.watch_id, vec![frame::framed(&reply)]));
            }
            Some(Action::Progress(())) => {
                self.progress.request();
                self.progress_wanted.send_replace(());
                None
            }
            // etcd too passes over an id or a kind of request that it does not know.
            Some(Action::Cancel(_)) | None => None,
        };
        Ok(reply.iter().map(frame::framed).collect())
    }

    fn create(&mut self, create: Create, message: Bytes) -> Result<(), &'static str> {
        let (mut id, mut next_id) = (create.watch_id, self.next_id);
        if id == 0 {
            while self.slots.contains_key(&next_id) {
                next_id += 1;
            }
            (id, next_id) = (next_id, next_id + 1);
        } else if self.slots.contains_key(&id) {
            return Err(DUPLICATE_ID);
        }
        let permit = self
            .call
            .port
            .watchers
            .try_acquire(self.call.account.ticket());
        let permit = permit.map_err(|_| TOO_MANY)?;
        let held = (permit, Counted::new(&metrics::WATCHERS));
        let asked = self.progress_wanted.subscribe();
        let watcher = Watcher {
            call: self.call.clone(),
            id,
            request: create,
            asked,
        };
        let (steps, abort) = abortable(watcher.run(message).map(move |step| {
            let _ = &held;
            (id, step)
        }));
        self.steps.push(steps.boxed());
        self.progress.add(id);
        self.slots.insert(id, Some(abort));
        self.creating = Some(next_id);
        Ok(())
    }

    /// Stops a watch and frees its id. Returns `last`, and the progress that waited for it.
    fn remove(&mut self, id: i64, mut last: Vec<Bytes>) -> Vec<Bytes> {
        if let Some(Some(abort)) = self.slots.remove(&id) {
            abort.abort();
        }
        let progress = self.progress.remove(id);
        last.extend(self.progress_replies(progress));
        last
    }

    fn step(&mut self, id: i64, step: Step) -> Replies {
        Replies::Made(match step {
            Step::Created(replies, revision) => {
                self.next_id = self.creating.take().unwrap_or(self.next_id);
                self.progress.sent(id, revision);
                replies
            }
            Step::Refused(replies) => {
                self.creating = None;
                self.remove(id, replies)
            }
            Step::Ended(replies) => {
                let replies = self.remove(id, replies);
                self.slots.insert(id, None);
                replies
            }
            Step::Advanced(replies, revision) => {
                self.progress.sent(id, revision);
                return replies;
            }
            Step::Reached(revision) => {
                let progress = self.progress.reached(id, revision);
                self.progress_replies(progress)
            }
        })
    }

    fn progress_replies(&self, messages: Messages) -> Vec<Bytes> {
        let reply = |(id, revision)| {
            frame::framed(&WatchReply::new(
                Header {
                    revision,
                    ..self.header()
                },
                id,
            ))
        };
        messages.into_iter().map(reply).collect()
    }

    fn header(&self) -> Header {
        let mut header = self.call.port.store.header();
        header.revision = header.revision.max(self.progress.told());
        header
    }
}
