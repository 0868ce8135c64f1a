//! Writes the mirror's changes as etcd's watch replies.

use bytes::Bytes;
use prost::Message;

use crate::etcd_port::frame::{MAX_REQUEST, Writer, key_value_len, nested_len};
use crate::etcd_port::messages::{Create, DELETE, PUT, WatchReply};
use crate::store::mirror::Change;
use crate::store::origin::etcd::KeyValue;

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

/// `changes` under `head`, as one message or as its fragments. Empty if the filters drop them all.
pub fn encode(mut head: WatchReply, changes: &[Change], request: &Create) -> Vec<Bytes> {
    let events = changes.iter().map(|c| Event::new(c, request.prev_kv));
    let events: Vec<_> = events
        .filter(|event| !request.filters.contains(&event.kind))
        .collect();
    let mut writer = Writer::default();
    let mut rest = &events[..];
    while !rest.is_empty() {
        head.fragment = true;
        let room = MAX_REQUEST - head.encoded_len();
        let (mut taken, mut length) = (0, 0);
        for size in rest.iter().map(|event| nested_len(event.length)) {
            if request.fragment && taken > 0 && length + size >= room {
                break;
            }
            (taken, length) = (taken + 1, length + size);
        }
        head.fragment = taken < rest.len();
        writer.begin(head.encoded_len() + length);
        writer.fields(&head);
        for event in &rest[..taken] {
            writer.nested(EVENTS, event.length);
            writer.number(TYPE, event.kind.into());
            writer.key_value(KV, &event.kv, true);
            if let Some(previous) = event.previous {
                writer.key_value(PREV_KV, previous, true);
            }
        }
        rest = &rest[taken..];
    }
    writer.finish()
}
