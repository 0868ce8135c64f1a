//! A protobuf message that is read in place by field names, and copied at its first change.
//!
//! A *path* is JSON names with dots between them. One that the message lacks reads as unset and
//! ignores writes, so that one rule can serve several versions of a kind.

use std::borrow::Cow;
use std::collections::BTreeMap;

use super::schema::{Field, Message, Shape, Type, split_path};
use super::to_protobuf;
use super::wire::{self, DELIMITED, Reader, Record};

/// A map's keys, each with the payload of its value.
pub type Entries<'a> = BTreeMap<&'a [u8], &'a [u8]>;

/// A message that is being edited. Bytes that no edit concerns stay as they are, malformed ones
/// too, so an edit never makes a bad value look sound.
#[derive(Clone)]
pub struct Draft<'a> {
    pub message: &'static Message,
    bytes: Cow<'a, [u8]>,
    changed: bool,
}

impl<'a> Draft<'a> {
    pub fn new(message: &'static Message, bytes: impl Into<Cow<'a, [u8]>>) -> Self {
        Self {
            message,
            bytes: bytes.into(),
            changed: false,
        }
    }

    /// What Go writes for an empty struct.
    pub fn zero(message: &'static Message) -> Self {
        Self::new(message, to_protobuf::zero(message))
    }

    pub fn bytes(&self) -> &[u8] {
        &self.bytes
    }

    pub fn into_bytes(self) -> Cow<'a, [u8]> {
        self.bytes
    }

    pub fn is_changed(&self) -> bool {
        self.changed
    }

    /// Bit `i` tells whether `fields[i]` [is set](Self::is_set).
    pub fn set_fields(&self) -> u64 {
        let (mut reader, mut set) = (Reader::new(&self.bytes), 0);
        while let Ok(Some(record)) = reader.read() {
            if let Some((index, field)) = self.message.numbered(record.number) {
                // Of a field's records, the last counts.
                set = set & !(1 << index) | u64::from(!is_zero(field, record.payload)) << index;
            }
        }
        set
    }

    /// Whether Go would find something other than nil, an empty string, `false` or 0.
    pub fn is_set(&self, path: &str) -> bool {
        let mut set = false;
        visit(self.message, &self.bytes, path, &mut |field, payload| {
            set = !is_zero(field, payload);
        });
        set
    }

    /// The payload of a string, a number or another value that is not a message.
    pub fn get(&self, path: &str) -> Option<&[u8]> {
        let mut last = None;
        visit(self.message, &self.bytes, path, &mut |_, payload| {
            last = Some(payload);
        });
        last
    }

    pub fn text(&self, path: &str) -> &[u8] {
        self.get(path).unwrap_or_default()
    }

    pub fn number(&self, path: &str) -> Option<i64> {
        Some(wire::number(self.get(path)?).cast_signed())
    }

    /// The payload of each record at the path.
    pub fn all(&self, path: &str) -> Vec<&[u8]> {
        let mut all = Vec::new();
        visit(self.message, &self.bytes, path, &mut |_, payload| {
            all.push(payload);
        });
        all
    }

    /// The messages of an array.
    pub fn items(&self, path: &str) -> Vec<Draft<'_>> {
        let mut items = Vec::new();
        visit(self.message, &self.bytes, path, &mut |field, payload| {
            items.extend(field.message().map(|message| Draft::new(message, payload)));
        });
        items
    }

    pub fn entries(&self, path: &str) -> Entries<'_> {
        let mut entries = Entries::new();
        visit(self.message, &self.bytes, path, &mut |_, payload| {
            entries.extend(wire::entry(payload).map(<(_, _)>::from));
        });
        entries
    }

    /// Whether `test` holds for some key of a map.
    pub fn any_key(&self, path: &str, test: impl Fn(&[u8]) -> bool) -> bool {
        let mut found = false;
        visit(self.message, &self.bytes, path, &mut |_, payload| {
            found = found || wire::entry(payload).is_ok_and(|[key, _]| test(key));
        });
        found
    }

    /// The value of one key in a map.
    pub fn entry(&self, path: &str, key: &[u8]) -> Option<&[u8]> {
        let mut found = None;
        visit(self.message, &self.bytes, path, &mut |_, payload| {
            if let Ok([name, value]) = wire::entry(payload)
                && name == key
            {
                found = Some(value);
            }
        });
        found
    }

    /// Edits each message at the path. A nil pointer on the way leads to none.
    pub fn edit(&mut self, path: &str, change: &mut dyn FnMut(&mut Draft<'_>)) {
        let (name, rest) = split_path(path);
        match self.message.named(name) {
            Some(field) if rest.is_empty() => self.edit_field(field, change),
            Some(field) => self.edit_field(field, &mut |inner| inner.edit(rest, change)),
            None => {}
        }
    }

    pub fn edit_field(&mut self, field: &Field, change: &mut dyn FnMut(&mut Draft<'_>)) {
        let Some(message) = field.message() else {
            return;
        };
        let mut edited = |payload: &[u8]| {
            let mut inner = Draft::new(message, payload);
            change(&mut inner);
            inner.changed.then(|| inner.bytes.into_owned())
        };
        if matches!(field.shape, Shape::Repeated | Shape::Map) {
            return self.rewrite(field, edited);
        }
        let Ok(whole) = wire::merged(&self.bytes, field.number) else {
            return;
        };
        let is_nil = || wire::payloads(&self.bytes, field.number).next().is_none();
        if field.shape == Shape::Pointer && whole.is_empty() && is_nil() {
            return;
        }
        if let Some(new) = edited(&whole) {
            self.replace(field, &records(field, [new]));
        }
    }

    /// Replaces each value of a length-delimited field for which `change` gives another.
    pub fn rewrite(&mut self, field: &Field, mut change: impl FnMut(&[u8]) -> Option<Vec<u8>>) {
        let mut changed = |payload: &[u8]| match field.shape {
            Shape::Map => {
                let [key, value] = wire::entry(payload).ok()?;
                Some(entry(key, &change(value)?))
            }
            _ => change(payload),
        };
        let (mut reader, mut out) = (Reader::new(&self.bytes), Vec::new());
        let (mut copied, mut start) = (0, 0);
        while let Ok(Some(record)) = reader.read() {
            let end = self.bytes.len() - reader.rest.len();
            if (record.number, record.wire_type) == (field.number, DELIMITED)
                && let Some(new) = changed(record.payload)
            {
                out.extend_from_slice(&self.bytes[copied..start]);
                wire::put_bytes(field.number, &new, &mut out);
                copied = end;
            }
            start = end;
        }
        if copied > 0 {
            out.extend_from_slice(&self.bytes[copied..]);
            self.commit(out);
        }
    }

    /// Gives the field at the path these payloads in place of its own.
    pub fn put(&mut self, path: &str, payloads: impl IntoIterator<Item = impl AsRef<[u8]>>) {
        if let Some(field) = self.message.at(path) {
            self.replace_at(path, &records(field, payloads));
        }
    }

    pub fn put_number(&mut self, path: &str, number: i64) {
        self.set(path, itoa::Buffer::new().format(number));
    }

    pub fn put_entries(&mut self, path: &str, entries: &Entries<'_>) {
        self.put(path, entries.iter().map(|(key, value)| entry(key, value)));
    }

    /// Gives a map those of `more` whose keys it lacks.
    pub fn add_entries(&mut self, path: &str, more: Entries<'_>) {
        let before = self.clone();
        let mut entries = before.entries(path);
        if more.keys().any(|key| !entries.contains_key(key)) {
            for (key, value) in more {
                entries.entry(key).or_insert(value);
            }
            self.put_entries(path, &entries);
        }
    }

    /// Sets one key of a map, or with `None` removes it.
    pub fn put_entry(&mut self, path: &str, key: &[u8], value: Option<&[u8]>) {
        if self.entry(path, key) != value {
            let before = self.clone();
            let mut entries = before.entries(path);
            match value {
                Some(value) => entries.insert(key, value),
                None => entries.remove(key),
            };
            self.put_entries(path, &entries);
        }
    }

    /// Sets a field to a constant: the text of a string, or else JSON.
    pub fn set(&mut self, path: &str, constant: &str) {
        match self.message.at(path) {
            Some(field) if field.ty == Type::String && field.shape != Shape::Repeated => {
                self.put(path, [constant]);
            }
            Some(field) => self.replace_at(path, &to_protobuf::constant(field, constant)),
            None => {}
        }
    }

    /// Makes a pointer, an array or a map nil.
    pub fn clear(&mut self, path: &str) {
        if self.get(path).is_some() {
            self.replace_at(path, &[]);
        }
    }

    fn replace_at(&mut self, path: &str, records: &[u8]) {
        match (path.rsplit_once('.'), self.message.named(path)) {
            (Some((parent, name)), _) => {
                self.edit(parent, &mut |inner| inner.replace_at(name, records));
            }
            (None, Some(field)) => self.replace(field, records),
            (None, None) => {}
        }
    }

    /// Puts `records` where Go would write them, and drops the field's old ones.
    fn replace(&mut self, field: &Field, mut records: &[u8]) {
        let mut out = Vec::with_capacity(self.bytes.len() + records.len());
        let mut reader = Reader::new(&self.bytes);
        let mut unread = reader.rest;
        while let Ok(Some(record)) = reader.read() {
            if record.number >= field.number {
                out.extend_from_slice(std::mem::take(&mut records));
            }
            if record.number != field.number {
                out.extend_from_slice(&unread[..unread.len() - reader.rest.len()]);
            }
            unread = reader.rest;
        }
        out.extend_from_slice(records);
        out.extend_from_slice(unread);
        self.commit(out);
    }

    fn commit(&mut self, bytes: Vec<u8>) {
        if *self.bytes != *bytes {
            (self.bytes, self.changed) = (bytes.into(), true);
        }
    }
}

/// The payload of a map's entry.
pub fn entry(key: &[u8], value: &[u8]) -> Vec<u8> {
    let mut out = Vec::new();
    wire::put_bytes(1, key, &mut out);
    wire::put_bytes(2, value, &mut out);
    out
}

fn records(field: &Field, payloads: impl IntoIterator<Item = impl AsRef<[u8]>>) -> Vec<u8> {
    let mut out = Vec::new();
    for payload in payloads {
        let record = Record {
            number: field.number,
            wire_type: field.wire_type,
            payload: payload.as_ref(),
        };
        wire::put_record(record, &mut out);
    }
    out
}

#[inline(always)]
pub fn is_zero(field: &Field, payload: &[u8]) -> bool {
    field.shape == Shape::Value
        && match field.wire_type {
            DELIMITED => payload.is_empty(),
            _ => wire::number(payload) == 0,
        }
}

/// Visits every record at the path, in the order of the wire. Arrays of numbers, which may be
/// packed, are given one number at a time.
fn visit<'a>(
    message: &'static Message,
    bytes: &'a [u8],
    path: &str,
    found: &mut dyn FnMut(&'static Field, &'a [u8]),
) {
    let (name, rest) = split_path(path);
    let Some(field) = message.named(name) else {
        return;
    };
    let mut reader = Reader::new(bytes);
    while let Ok(Some(record)) = reader.read() {
        if record.number == field.number {
            _ = wire::for_each_element(record, field.wire_type, |payload| {
                match field.message() {
                    _ if rest.is_empty() => found(field, payload),
                    Some(inner) => visit(inner, payload, rest, found),
                    None => {}
                }
                Ok(())
            });
        }
    }
}
