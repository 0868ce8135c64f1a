//! One watch on etcd, under the client's own metadata.
//!
//! It has a stream to itself, so that etcd's progress messages speak of it alone.

use bytes::Bytes;
use futures_util::stream::{self, StreamExt};
use http_body::Frame;
use prost::encoding::int64;
use tokio::sync::mpsc;
use tonic::Status;

use crate::etcd_port::Call;
use crate::etcd_port::forward::cut_short;
use crate::etcd_port::frame::{self, PREFIX, Reader, Writer};
use crate::etcd_port::messages::{Action, NO_WATCH, WatchReply, WatchRequest};
use crate::store::Revision;

const WATCH_ID: u32 = 2;

pub struct Relay {
    /// The watch's id on the client's stream.
    id: i64,
    requests: mpsc::Sender<Bytes>,
    replies: Reader,
    /// A client cannot join fragments with other replies between them, so they are sent together.
    fragments: Writer,
}

/// A reply of etcd's, with all its fragments.
pub struct Received {
    /// The last fragment.
    pub reply: WatchReply,
    /// What to send to the client.
    pub chunks: Vec<Bytes>,
}

impl Received {
    /// etcd's revision when it sent this.
    pub fn revision(&self) -> Revision {
        Revision(self.reply.header.as_ref().map_or(0, |h| h.revision))
    }

    pub fn last_event(&self) -> Option<Revision> {
        let kv = self.reply.events.last()?.kv.as_ref()?;
        Some(Revision(kv.mod_revision))
    }
}

impl Relay {
    /// Sends the request `create`, and returns etcd's answer to it.
    pub async fn open(call: &Call, id: i64, create: Bytes) -> Result<(Self, Received), Status> {
        let (requests, mut later) = mpsc::channel(1);
        let messages = stream::iter([create]).chain(stream::poll_fn(move |cx| later.poll_recv(cx)));
        let mut relay = Self {
            id,
            requests,
            replies: call.open(frame::body(messages.map(Frame::data))).await?,
            fragments: Writer::default(),
        };
        let created = relay.next().await?;
        Ok((relay, created))
    }

    /// etcd ignores this while the watch catches up.
    pub fn request_progress(&self) {
        let request = WatchRequest::from(Action::Progress(()));
        // If the channel is full, the same request is in it.
        let _ = self.requests.try_send(frame::framed(&request));
    }

    /// Safe to cancel.
    pub async fn next(&mut self) -> Result<Received, Status> {
        loop {
            let message = self.replies.message().await?.ok_or_else(cut_short)?;
            let reply: WatchReply = frame::decode(&message)?;
            let id = match reply.watch_id {
                NO_WATCH => NO_WATCH,
                _ => self.id,
            };
            // The last value of a field counts, so all else stays as etcd wrote it.
            let payload = message.slice(PREFIX..);
            let length = payload.len() + int64::encoded_len(WATCH_ID, &id);
            self.fragments.begin(length);
            self.fragments.bytes(&payload);
            self.fragments.number(WATCH_ID, id);
            if !reply.fragment {
                let chunks = std::mem::take(&mut self.fragments).finish();
                return Ok(Received { reply, chunks });
            }
        }
    }
}
