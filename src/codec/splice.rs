//! Sets one string, two levels down in a protobuf message, leaving every other byte as it is.

use std::ops::Range;

use super::error::Fault;
use super::wire::{self, DELIMITED, Reader};

/// The numbers of a message's field and of a string within that.
pub type Path = [u32; 2];

pub const RESOURCE_VERSION: Path = [1, 6];

/// A message with one string set, not yet written.
pub struct Splice<'a> {
    path: Path,
    text: &'a [u8],
    outer: Cut<'a>,
    inner: Cut<'a>,
}

/// A message cut around the last record of a field, or at the place where Go would write one.
struct Cut<'a> {
    before: &'a [u8],
    payload: &'a [u8],
    after: &'a [u8],
}

impl<'a> Cut<'a> {
    fn new(message: &'a [u8], number: u32) -> Result<Self, Fault> {
        let mut reader = Reader::new(message);
        let mut found: Option<(Range<usize>, &[u8])> = None;
        let mut start = 0;
        while let Some(record) = reader.read()? {
            let end = message.len() - reader.rest.len();
            if record.number == number {
                found = Some((start..end, record.of_type(DELIMITED)?));
            } else if record.number > number && found.is_none() {
                found = Some((start..start, &[]));
            }
            start = end;
        }
        let (place, payload) = found.unwrap_or((start..start, &[]));
        Ok(Self {
            before: &message[..place.start],
            payload,
            after: &message[place.end..],
        })
    }

    fn len_with(&self, number: u32, payload_len: usize) -> usize {
        self.before.len() + wire::bytes_len(number, payload_len) + self.after.len()
    }
}

impl<'a> Splice<'a> {
    pub fn new(message: &'a [u8], path: Path, text: &'a str) -> Result<Self, Fault> {
        let outer = Cut::new(message, path[0])?;
        let inner = Cut::new(outer.payload, path[1])?;
        Ok(Self {
            path,
            text: text.as_bytes(),
            outer,
            inner,
        })
    }

    /// The same, in a message that has nothing but its field `path[0]`, which holds `inner`.
    pub fn alone(inner: &'a [u8], path: Path, text: &'a str) -> Result<Self, Fault> {
        Ok(Self {
            inner: Cut::new(inner, path[1])?,
            ..Self::new(&[], path, text)?
        })
    }

    fn inner_len(&self) -> usize {
        self.inner.len_with(self.path[1], self.text.len())
    }

    pub fn len(&self) -> usize {
        self.outer.len_with(self.path[0], self.inner_len())
    }

    pub fn write(&self, out: &mut Vec<u8>) {
        out.reserve(self.len());
        out.extend_from_slice(self.outer.before);
        wire::put_header(self.path[0], self.inner_len(), out);
        out.extend_from_slice(self.inner.before);
        wire::put_bytes(self.path[1], self.text, out);
        out.extend_from_slice(self.inner.after);
        out.extend_from_slice(self.outer.after);
    }

    pub fn to_vec(&self) -> Vec<u8> {
        let mut out = Vec::new();
        self.write(&mut out);
        out
    }
}
