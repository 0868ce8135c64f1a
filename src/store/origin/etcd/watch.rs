//! One watch on etcd, reduced to what can be trusted: whole revisions and true progress.

use etcd_client::proto::PbEvent;
use etcd_client::{EventType, WatchOptions, WatchStream};

use super::Connection;
use crate::store::origin::{self, Error, Event, Header, Update};
use crate::store::{Key, KeyRange, KeyValue, Revision};

pub struct Watch {
    stream: WatchStream,
    range: KeyRange,
    reliable_progress: bool,
    /// Everything up to here has been returned.
    revision: Revision,
    /// Events of a revision that the next fragment may continue.
    fragments: Vec<PbEvent>,
}

impl Watch {
    /// Watches `range` for what follows `after`.
    pub async fn open(
        connection: &Connection,
        range: KeyRange,
        after: Revision,
        with_previous: bool,
    ) -> Result<Self, Error> {
        // Without progress messages, only an event can show that a revision has passed. Every
        // revision has one somewhere, so such an etcd is watched whole.
        let reliable_progress = connection.version().has_reliable_progress();
        let watched = if reliable_progress {
            range.clone()
        } else {
            KeyRange::prefix(Key::default())
        };
        let (key, end) = watched.to_wire();
        // A watch that starts above etcd's revision gets no progress, and one that starts at the
        // compacted revision can miss a delete. So start one early, and drop what repeats.
        let mut options = WatchOptions::new()
            .with_range(end)
            .with_start_revision(after.0.max(1))
            .with_fragment();
        if with_previous {
            options = options.with_prev_key();
        }
        let mut client = connection
            .client()
            .watch_client()
            .max_decoding_message_size(usize::MAX);
        let stream = client.watch(key, Some(options)).await?;
        Ok(Self {
            stream,
            range,
            reliable_progress,
            revision: after,
            fragments: Vec::new(),
        })
    }
}

#[tonic::async_trait]
impl origin::Watch for Watch {
    /// etcd ignores this while a watch catches up.
    async fn request_progress(&mut self) -> Result<(), Error> {
        if self.reliable_progress {
            self.stream.request_progress().await?;
        }
        Ok(())
    }

    async fn next(&mut self) -> Result<Option<Update>, Error> {
        let message = self.stream.message().await?;
        let reply = message
            .ok_or_else(|| Error::WatchEnded("the stream closed".into()))?
            .0;
        if reply.compact_revision != 0 {
            return Err(Error::Compacted(Some(Revision(reply.compact_revision))));
        }
        if reply.canceled {
            return Err(Error::WatchEnded(reply.cancel_reason));
        }
        self.fragments.extend(reply.events);
        let revision_of = |event: &PbEvent| event.kv.as_ref().map(|kv| kv.mod_revision);
        let open = self
            .fragments
            .last()
            .and_then(revision_of)
            .filter(|_| reply.fragment);
        let whole = self
            .fragments
            .partition_point(|event| open.is_none() || revision_of(event) < open);
        if reply.created || (reply.fragment && whole == 0) {
            return Ok(None);
        }
        let mut events: Vec<Event> = self.fragments.drain(..whole).filter_map(event).collect();
        // The header of a batch of events is etcd's current revision, not the batch's last.
        let revision = match events.last() {
            Some(last) => last.revision,
            None if self.reliable_progress => Header::of(reply.header)?.revision,
            None => return Ok(None),
        };
        if revision <= self.revision {
            return Ok(None);
        }
        events.retain(|event| event.revision > self.revision && self.range.contains(&event.key));
        self.revision = revision;
        Ok(Some(Update { events, revision }))
    }
}

fn event(event: PbEvent) -> Option<Event> {
    let is_put = event.r#type() == EventType::Put;
    let kv = KeyValue::from(event.kv?);
    Some(Event {
        key: kv.key.clone(),
        revision: kv.mod_revision,
        value: is_put.then_some(kv),
        previous: event.prev_kv.map(KeyValue::from),
    })
}
