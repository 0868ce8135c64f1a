//! An item, kept as what its stored value does not already say.
//!
//! A third of a built-in object's JSON is managedFields, which are stored as JSON. A custom
//! resource is served much as it is stored.

use std::borrow::Cow;
use std::ops::Range;

use memchr::memmem;

use super::stored::Stored;
use super::wire;

/// The field numbers from an object to the text of its managedFields.
const FIELD_SETS: [u32; 4] = [1, 17, 7, 1];
const FIELD_SET_KEY: &[u8] = br#""fieldsV1":"#;
/// A shorter run would save little more than its note takes.
const SHORTEST_RUN: usize = 64;

pub struct Delta {
    /// The item without its runs and its tail.
    own: Box<[u8]>,
    /// The last bytes of the item. They are apart so that the size of `own` is a power of two: the
    /// allocator rounds other sizes up, by a tenth on average.
    tail: Box<[u8]>,
    runs: Box<[Run]>,
}

/// Bytes of the item that equal these of the value.
struct Run {
    at: usize,
    of_value: Range<usize>,
}

impl Delta {
    /// Runs are found by comparing bytes, so any `item` comes back exactly.
    pub fn new(item: &[u8], value: &[u8]) -> Self {
        let mut runs = match Stored::open(value) {
            Ok(Stored::Protobuf(envelope)) => field_sets(item, value, envelope.body),
            _ => ends(item, value.trim_ascii_end()),
        };
        runs.retain(|run| run.of_value.len() >= SHORTEST_RUN);
        let shared: usize = runs.iter().map(|run| run.of_value.len()).sum();
        let unshared = item.len() - shared;
        let after_runs = |last: &Run| item.len() - last.at - last.of_value.len();
        let tail = Some(beyond_power_of_two(unshared))
            .filter(|&tail| runs.last().is_some_and(|last| after_runs(last) >= tail));
        let (item, tail) = item.split_at(item.len() - tail.unwrap_or(0));
        let (mut own, mut done) = (Vec::with_capacity(item.len() - shared), 0);
        for run in &runs {
            own.extend_from_slice(&item[done..run.at]);
            done = run.at + run.of_value.len();
        }
        own.extend_from_slice(&item[done..]);
        Self {
            own: own.into(),
            tail: tail.into(),
            runs: runs.into(),
        }
    }

    /// `value` must be the one that it was made from.
    pub fn item(&self, value: &[u8]) -> Cow<'_, [u8]> {
        if self.runs.is_empty() {
            return Cow::Borrowed(&self.own);
        }
        let mut item = Vec::new();
        self.write(value, &mut item);
        Cow::Owned(item)
    }

    pub fn item_len(&self) -> usize {
        let shared: usize = self.runs.iter().map(|run| run.of_value.len()).sum();
        self.own.len() + self.tail.len() + shared
    }

    /// Appends that item.
    pub fn write(&self, value: &[u8], out: &mut Vec<u8>) {
        out.reserve(self.item_len());
        let (start, mut own) = (out.len(), &*self.own);
        for run in &self.runs {
            let (before, after) = own.split_at(start + run.at - out.len());
            out.extend_from_slice(before);
            out.extend_from_slice(&value[run.of_value.clone()]);
            own = after;
        }
        out.extend_from_slice(own);
        out.extend_from_slice(&self.tail);
    }

    /// The bytes that it holds on the heap.
    pub fn footprint(&self) -> usize {
        self.own.len() + self.tail.len() + size_of_val(&*self.runs)
    }
}

/// Small sizes waste too little to be worth a second allocation.
fn beyond_power_of_two(len: usize) -> usize {
    match len {
        ..2048 => 0,
        _ => len - (1 << len.ilog2()),
    }
}

fn field_sets(item: &[u8], value: &[u8], body: &[u8]) -> Vec<Run> {
    let [metadata, entries, field_set, text] = FIELD_SETS;
    let texts = wire::payloads(body, metadata)
        .flat_map(|message| wire::payloads(message, entries))
        .flat_map(|message| wire::payloads(message, field_set))
        .flat_map(|message| wire::payloads(message, text));
    let (mut runs, mut at) = (Vec::new(), 0);
    for text in texts {
        let Some(key) = memmem::find(&item[at..], FIELD_SET_KEY) else {
            break;
        };
        at += key + FIELD_SET_KEY.len();
        if item[at..].starts_with(text) {
            let start = text.as_ptr().addr() - value.as_ptr().addr();
            runs.push(Run {
                at,
                of_value: start..start + text.len(),
            });
            at += text.len();
        }
    }
    runs
}

/// What both begin with and end with, to the nearest block.
fn ends(item: &[u8], value: &[u8]) -> Vec<Run> {
    const BLOCK: usize = 32;
    let is_same = |(ours, theirs): &(&[u8; BLOCK], &[u8; BLOCK])| ours == theirs;
    let forwards = item.as_chunks().0.iter().zip(value.as_chunks().0);
    let head = forwards.take_while(is_same).count() * BLOCK;
    let (ours, theirs) = (item[head..].as_rchunks().1, value.as_rchunks().1);
    let backwards = ours.iter().rev().zip(theirs.iter().rev());
    let tail = backwards.take_while(is_same).count() * BLOCK;
    vec![
        Run {
            at: 0,
            of_value: 0..head,
        },
        Run {
            at: item.len() - tail,
            of_value: value.len() - tail..value.len(),
        },
    ]
}
