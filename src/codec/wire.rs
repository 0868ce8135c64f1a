//! Protobuf's wire format, read in place and written by appending.
//!
//! prost's own routines decode into owned structs; everything here borrows from the stored bytes.

use std::borrow::Cow;
use std::collections::BTreeMap;

use super::error::Fault;

pub const VARINT: u8 = 0;
pub const FIXED64: u8 = 1;
pub const DELIMITED: u8 = 2;
const FIXED32: u8 = 5;

/// One occurrence of a field.
#[derive(Debug, Clone, Copy)]
pub struct Record<'a> {
    pub number: u32,
    pub wire_type: u8,
    /// The value, without its tag or length. A varint is still encoded.
    pub payload: &'a [u8],
}

impl<'a> Record<'a> {
    /// The payload, which must be of this wire type.
    #[inline]
    pub fn of_type(self, wire_type: u8) -> Result<&'a [u8], Fault> {
        if self.wire_type == wire_type {
            Ok(self.payload)
        } else {
            Err(wrong_wire_type(self.number, self.wire_type))
        }
    }
}

#[cold]
fn wrong_wire_type(number: u32, wire_type: u8) -> Fault {
    Fault::new(format_args!(
        "protobuf field {number} has the wrong wire type, {wire_type}"
    ))
}

/// A cursor over the records of one message.
#[derive(Debug, Clone)]
pub struct Reader<'a> {
    /// What has not been read yet.
    pub rest: &'a [u8],
}

impl<'a> Reader<'a> {
    pub fn new(message: &'a [u8]) -> Self {
        Self { rest: message }
    }

    #[inline(always)]
    pub fn read(&mut self) -> Result<Option<Record<'a>>, Fault> {
        if self.rest.is_empty() {
            return Ok(None);
        }
        let tag = self.varint()?;
        self.record(tag).map(Some)
    }

    /// Reads what follows a tag.
    #[inline(always)]
    pub fn record(&mut self, tag: u64) -> Result<Record<'a>, Fault> {
        let wire_type = (tag & 7) as u8;
        let payload = self.payload(wire_type)?;
        match u32::try_from(tag >> 3) {
            Ok(number @ 1..) => Ok(Record {
                number,
                wire_type,
                payload,
            }),
            _ => Err(Fault::new("a protobuf field number is out of range")),
        }
    }

    /// Reads a value that has no tag before it, as in a packed field.
    #[inline(always)]
    pub fn payload(&mut self, wire_type: u8) -> Result<&'a [u8], Fault> {
        let len = if wire_type == DELIMITED {
            usize::try_from(self.varint()?).unwrap_or(usize::MAX)
        } else if wire_type == VARINT {
            match self.rest {
                [..0x80, ..] => 1,
                long => len_of_first_varint(long)?,
            }
        } else {
            fixed_len(wire_type)?
        };
        let (payload, rest) = self.rest.split_at_checked(len).ok_or_else(cut_short)?;
        self.rest = rest;
        Ok(payload)
    }

    #[inline(always)]
    pub fn varint(&mut self) -> Result<u64, Fault> {
        let value;
        (value, self.rest) = match self.rest {
            [low @ ..0x80, rest @ ..] => (u64::from(*low), rest),
            [low, high @ ..0x80, rest @ ..] => {
                (u64::from(low & 0x7f) | u64::from(*high) << 7, rest)
            }
            long => {
                let (digits, rest) = long.split_at(len_of_first_varint(long)?);
                (long_number(digits), rest)
            }
        };
        Ok(value)
    }
}

#[cold]
fn fixed_len(wire_type: u8) -> Result<usize, Fault> {
    match wire_type {
        FIXED64 => Ok(8),
        FIXED32 => Ok(4),
        _ => Err(Fault::new(format_args!(
            "{wire_type} is not a protobuf wire type"
        ))),
    }
}

#[inline(always)]
fn len_of_first_varint(bytes: &[u8]) -> Result<usize, Fault> {
    let last = bytes.iter().take(10).position(|byte| *byte < 0x80);
    Ok(last.ok_or_else(cut_short)? + 1)
}

/// Tags and lengths are seldom this long, and every reader would carry a copy of the loop.
#[cold]
#[inline(never)]
fn long_number(payload: &[u8]) -> u64 {
    number(payload)
}

#[cold]
fn cut_short() -> Fault {
    Fault::new("the protobuf is cut short")
}

/// The value of a varint's payload; 0 for an absent one.
#[inline]
pub fn number(payload: &[u8]) -> u64 {
    payload
        .iter()
        .rev()
        .fold(0, |value, byte| value << 7 | u64::from(byte & 0x7f))
}

/// The last payloads of fields 1 to `N`, whose wire types are given.
#[inline(always)]
pub fn leading<const N: usize>(message: &[u8], wire_types: [u8; N]) -> Result<[&[u8]; N], Fault> {
    let mut payloads = [&[][..]; N];
    let mut reader = Reader::new(message);
    while let Some(record) = reader.read()? {
        let index = record.number as usize - 1;
        if index < N {
            payloads[index] = record.of_type(wire_types[index])?;
        }
    }
    Ok(payloads)
}

/// The key and the value of a map's entry.
#[inline(always)]
pub fn entry(payload: &[u8]) -> Result<[&[u8]; 2], Fault> {
    leading(payload, [DELIMITED; 2])
}

/// Visits the entries of the map field `number` in key order. Of equal keys, the last counts.
#[inline]
pub fn for_each_entry<'a>(
    message: &'a [u8],
    number: u32,
    mut visit: impl FnMut(&'a [u8], &'a [u8]) -> Result<(), Fault>,
) -> Result<(), Fault> {
    let next = |reader: &mut Reader<'a>| -> Result<Option<[&'a [u8]; 2]>, Fault> {
        while let Some(record) = reader.read()? {
            if record.number == number {
                return entry(record.of_type(DELIMITED)?).map(Some);
            }
        }
        Ok(None)
    };
    // Go writes maps sorted, so this look ahead nearly always spares the sorting.
    let (mut reader, mut previous, mut sorted, mut count) = (Reader::new(message), None, true, 0);
    while let Some([key, _]) = next(&mut reader)? {
        sorted &= previous < Some(key);
        previous = Some(key);
        count += 1;
    }
    let mut reader = Reader::new(message);
    let mut unsorted = BTreeMap::new();
    for _ in 0..count {
        match next(&mut reader)? {
            Some([key, value]) if sorted => visit(key, value)?,
            Some([key, value]) => _ = unsorted.insert(key, value),
            None => break,
        }
    }
    unsorted
        .into_iter()
        .try_for_each(|(key, value)| visit(key, value))
}

/// Visits the elements in one record of a repeated field: itself, or each of its packed numbers.
#[inline(always)]
pub fn for_each_element<'a>(
    record: Record<'a>,
    wire_type: u8,
    mut visit: impl FnMut(&'a [u8]) -> Result<(), Fault>,
) -> Result<(), Fault> {
    if record.wire_type == wire_type {
        return visit(record.payload);
    }
    let mut packed = Reader::new(record.of_type(DELIMITED)?);
    while !packed.rest.is_empty() {
        visit(packed.payload(wire_type)?)?;
    }
    Ok(())
}

/// The payloads of one field, up to the first flaw.
pub fn payloads(message: &[u8], number: u32) -> impl Iterator<Item = &[u8]> {
    let mut unread = Reader::new(message);
    std::iter::from_fn(move || {
        // A copy stays in registers.
        let mut reader = std::mem::replace(&mut unread, Reader::new(&[]));
        loop {
            let record = reader.read().ok()??;
            if record.number == number {
                unread = reader;
                return Some(record.payload);
            }
        }
    })
}

/// A field of message type. Protobuf merges its occurrences, which is to concatenate them.
pub fn merged(message: &[u8], number: u32) -> Result<Cow<'_, [u8]>, Fault> {
    let mut whole = Cow::Borrowed(&[][..]);
    let mut reader = Reader::new(message);
    while let Some(record) = reader.read()? {
        if record.number == number {
            let part = record.of_type(DELIMITED)?;
            match whole.is_empty() {
                true => whole = Cow::Borrowed(part),
                false => whole.to_mut().extend_from_slice(part),
            }
        }
    }
    Ok(whole)
}

fn put_varint(mut value: u64, out: &mut Vec<u8>) {
    while value >= 0x80 {
        out.push(value as u8 | 0x80);
        value >>= 7;
    }
    out.push(value as u8);
}

fn varint_len(value: u64) -> usize {
    (value | 1).ilog2() as usize / 7 + 1
}

pub fn put_tag(number: u32, wire_type: u8, out: &mut Vec<u8>) {
    put_varint(u64::from(number) << 3 | u64::from(wire_type), out);
}

pub fn put_number(number: u32, value: i64, out: &mut Vec<u8>) {
    put_tag(number, VARINT, out);
    put_varint(value.cast_unsigned(), out);
}

/// The tag and length that precede a payload of `len` bytes.
pub fn put_header(number: u32, len: usize, out: &mut Vec<u8>) {
    put_tag(number, DELIMITED, out);
    put_varint(len as u64, out);
}

pub fn put_bytes(number: u32, payload: &[u8], out: &mut Vec<u8>) {
    put_header(number, payload.len(), out);
    out.extend_from_slice(payload);
}

pub fn put_record(record: Record<'_>, out: &mut Vec<u8>) {
    put_tag(record.number, record.wire_type, out);
    if record.wire_type == DELIMITED {
        put_varint(record.payload.len() as u64, out);
    }
    out.extend_from_slice(record.payload);
}

/// Writes a field whose payload `write` appends.
pub fn put_nested(
    number: u32,
    out: &mut Vec<u8>,
    write: impl FnOnce(&mut Vec<u8>) -> Result<(), Fault>,
) -> Result<(), Fault> {
    let start = out.len();
    write(out)?;
    let len = out.len() - start;
    put_header(number, len, out);
    out[start..].rotate_left(len);
    Ok(())
}

/// How many bytes [`put_bytes`] writes for a payload of `len` bytes.
pub fn bytes_len(number: u32, len: usize) -> usize {
    varint_len(u64::from(number) << 3) + varint_len(len as u64) + len
}
