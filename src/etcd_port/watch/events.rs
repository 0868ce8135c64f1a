//! Writes the mirror's changes as etcd's watch replies.

use bytes::Bytes;
use prost::Message;

use crate::etcd_port::frame::{MAX_REQUEST, Writer, key_value_len, nested_len};
use crate::etcd_port::messages::{Create, DELETE, PUT, WatchReply};
use crate::store::{Batch, Change, KeyValue};

const EVENTS: u32 = 11;
const TYPE: u32 = 1;
const KV: u32 = 2;
const PREV_KV: u32 = 3;
/// A tag and one byte.
const TYPE_LEN: usize = 2;

struct Event<'a> {
    kind: i32,
    kv: KeyValue,
    previous: Option<&'a KeyValue>,
    length: usize,
}

impl<'a> Event<'a> {
    fn new(change: &'a Change, with_previous: bool) -> Self {
        let (kind, kv) = match &change.current {
            Some(entry) => (PUT, KeyValue::clone(entry)),
            None => {
                let tombstone = KeyValue {
                    key: change.key.clone(),
                    mod_revision: change.revision,
                    ..KeyValue::default()
                };
                (DELETE, tombstone)
            }
        };
        let previous = change.previous.as_deref().filter(|_| with_previous);
        let previous = previous.map(|entry| &**entry);
        let size = |kv| nested_len(key_value_len(kv, true));
        Self {
            length: TYPE_LEN + size(&kv) + previous.map_or(0, size),
            kind,
            kv,
            previous,
        }
    }
}

/// A batch as one message or as its fragments, a chunk at a time.
pub struct Events {
    head: WatchReply,
    batch: Batch,
    with_previous: bool,
    /// The types of event to leave out.
    filters: Vec<i32>,
    /// The bytes of events in each message that is still to begin, the last first.
    messages: Vec<usize>,
    /// Those that the present message still lacks.
    left: usize,
    writer: Writer,
    ready: std::vec::IntoIter<Bytes>,
}

impl Events {
    /// `None` if the request's filters leave no event.
    pub fn new(mut head: WatchReply, batch: Batch, request: &Create) -> Option<Self> {
        head.fragment = true;
        let room = MAX_REQUEST - head.encoded_len();
        let mut messages = Vec::<usize>::new();
        let events = batch
            .changes()
            .map(|change| Event::new(change, request.prev_kv));
        for event in events.filter(|event| !request.filters.contains(&event.kind)) {
            let size = nested_len(event.length);
            match messages.last_mut() {
                Some(length) if !request.fragment || *length + size < room => *length += size,
                _ => messages.push(size),
            }
        }
        messages.reverse();
        (!messages.is_empty()).then(|| Self {
            head,
            batch,
            with_previous: request.prev_kv,
            filters: request.filters.clone(),
            messages,
            left: 0,
            writer: Writer::default(),
            ready: Default::default(),
        })
    }

    fn write(&mut self, event: &Event) {
        if self.left == 0 {
            self.left = self.messages.pop().unwrap_or_default();
            self.head.fragment = !self.messages.is_empty();
            self.writer.begin(self.head.encoded_len() + self.left);
            self.writer.fields(&self.head);
        }
        self.left -= nested_len(event.length);
        self.writer.nested(EVENTS, event.length);
        self.writer.number(TYPE, event.kind.into());
        self.writer.key_value(KV, &event.kv, true);
        if let Some(previous) = event.previous {
            self.writer.key_value(PREV_KV, previous, true);
        }
    }
}

impl Iterator for Events {
    type Item = Bytes;

    fn next(&mut self) -> Option<Bytes> {
        while self.ready.len() == 0 {
            let Some(change) = self.batch.next() else {
                self.ready = std::mem::take(&mut self.writer).finish().into_iter();
                break;
            };
            let event = Event::new(&change, self.with_previous);
            if !self.filters.contains(&event.kind) {
                self.write(&event);
            }
            self.ready = self.writer.take().into_iter();
        }
        self.ready.next()
    }
}
