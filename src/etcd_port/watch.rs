//! One Watch stream: its ids, the order of its replies, and progress across all its watches.
//!
//! Nothing here runs unless the client has room for a reply, so a slow client queues nothing.

mod events;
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

use self::watcher::{Step, Watcher};
use super::frame::{self, MAX_REQUEST, Reader};
use super::messages::{Action, Create, NO_WATCH, WatchReply, WatchRequest};
use super::{Call, Response, stopping};
use crate::metrics::{self, Counted};
use crate::store::origin::etcd::{Header, Revision};

const DUPLICATE_ID: &str = "mvcc: duplicate watch ID provided on the WatchStream";
const TOO_MANY: &str = "etcdserver: too many requests";

struct Session {
    call: Arc<Call>,
    /// `None` once the client has said its last. Its watches go on.
    requests: Option<Reader>,
    steps: SelectAll<BoxStream<'static, (i64, Result<Step, Status>)>>,
    /// As in etcd, a watch that has ended keeps its id until the client cancels it.
    slots: BTreeMap<i64, Option<Slot>>,
    next_id: i64,
    /// Clients match `created` replies to requests by their order, so no request is read while a
    /// watch is being created. This is what `next_id` becomes if it is.
    creating: Option<i64>,
    progress_wanted: watch::Sender<()>,
    /// How many slots are `Progress::Awaited`.
    awaited: usize,
    /// The highest revision that the client has been told of.
    told: Revision,
    draining: CancellationToken,
}

struct Slot {
    abort: AbortHandle,
    progress: Progress,
}

#[derive(Clone, Copy, PartialEq)]
enum Progress {
    NotAsked,
    Awaited,
    /// Every event of the watch up to here has been sent, and none after.
    Reached(Revision),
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
            awaited: 0,
            told: Revision(0),
        };
        frame::reply(try_stream! {
            loop {
                for chunk in session.next().await? {
                    yield chunk;
                }
            }
        })
    }
}

impl Session {
    /// Handles one request or one step, and returns the whole messages to send for it.
    async fn next(&mut self) -> Result<Vec<Bytes>, Status> {
        tokio::task::consume_budget().await;
        let awaited = self.awaited;
        let requests = self.requests.as_mut().filter(|_| self.creating.is_none());
        let mut replies = tokio::select! {
            () = self.draining.cancelled() => return Err(stopping()),
            Some(message) = async { Some(requests?.message().await) } => self.request(message?)?,
            Some((id, step)) = self.steps.next() => self.step(id, step?),
        };
        if awaited > 0 && self.awaited == 0 {
            replies.extend(self.progress());
        }
        Ok(replies)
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
            Some(Action::Cancel(cancel)) => self.remove(cancel.watch_id).then(|| WatchReply {
                canceled: true,
                ..WatchReply::new(self.header(), cancel.watch_id)
            }),
            Some(Action::Progress(())) => {
                self.awaited = 0;
                for slot in self.slots.values_mut().flatten() {
                    slot.progress = Progress::Awaited;
                    self.awaited += 1;
                }
                self.progress_wanted.send_replace(());
                None
            }
            // etcd too passes over a kind of request that it does not know.
            None => None,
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
        let Ok(permit) = self.call.port.watchers.clone().try_acquire_owned() else {
            metrics::LIMITED.with_label_values(&["watchers"]).inc();
            return Err(TOO_MANY);
        };
        let held = (permit, Counted::new(&metrics::WATCHERS));
        let asked = self.progress_wanted.subscribe();
        let watcher = Watcher::new(self.call.clone(), id, create, &message, asked);
        let (steps, abort) = abortable(watcher.run(message).map(move |step| {
            let _ = &held;
            (id, step)
        }));
        self.steps.push(steps.boxed());
        let progress = Progress::NotAsked;
        self.slots.insert(id, Some(Slot { abort, progress }));
        self.creating = Some(next_id);
        Ok(())
    }

    /// Stops a watch and frees its id. Returns whether there was one.
    fn remove(&mut self, id: i64) -> bool {
        let removed = self.slots.remove(&id);
        if let Some(Some(slot)) = &removed {
            slot.abort.abort();
            self.awaited -= usize::from(slot.progress == Progress::Awaited);
        }
        removed.is_some()
    }

    fn step(&mut self, id: i64, step: Step) -> Vec<Bytes> {
        let slot = self.slots.get_mut(&id).and_then(Option::as_mut);
        let progress = slot.map(|slot| &mut slot.progress);
        match step {
            Step::Created(replies, revision) => {
                self.next_id = self.creating.take().unwrap_or(self.next_id);
                self.told = self.told.max(revision);
                replies
            }
            Step::Refused(replies) => {
                self.creating = None;
                self.remove(id);
                replies
            }
            Step::Ended(replies) => {
                self.remove(id);
                self.slots.insert(id, None);
                replies
            }
            Step::Advanced(replies, revision) => {
                if let Some(Progress::Reached(reached)) = progress {
                    *reached = revision.max(*reached);
                }
                self.told = self.told.max(revision);
                replies
            }
            Step::Reached(revision) => {
                if let Some(progress) = progress {
                    let was = std::mem::replace(progress, Progress::Reached(revision));
                    if was == Progress::Awaited {
                        self.awaited -= 1;
                    } else if self.awaited == 0 {
                        // The answer to a request that came while an earlier one was open.
                        return self.progress();
                    }
                }
                Vec::new()
            }
        }
    }

    /// One message for all watches if one revision is true of them all, and else one for each: a
    /// client resumes after the revision in a progress message, so a low one would repeat events.
    fn progress(&mut self) -> Vec<Bytes> {
        let (mut reached, mut all) = (Vec::new(), true);
        for (id, slot) in &mut self.slots {
            let Some(slot) = slot else { continue };
            match std::mem::replace(&mut slot.progress, Progress::NotAsked) {
                Progress::Reached(revision) => reached.push((*id, revision)),
                _ => all = false,
            }
        }
        let lowest = reached.iter().map(|(_, revision)| *revision).min();
        if let Some(lowest) = lowest.filter(|lowest| all && *lowest >= self.told) {
            reached = vec![(NO_WATCH, lowest)];
        }
        let header = self.header();
        let reply = |(id, revision): (i64, Revision)| {
            self.told = self.told.max(revision);
            frame::framed(&WatchReply::new(Header { revision, ..header }, id))
        };
        reached.into_iter().map(reply).collect()
    }

    fn header(&self) -> Header {
        let mirror = self.call.port.router.mirror();
        Header {
            revision: self.told.max(mirror.state().revision()),
            ..mirror.last_header()
        }
    }
}
