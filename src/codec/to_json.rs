//! Protobuf to JSON, as Go would write it after decoding, with no object tree in between.
//!
//! Protobuf is in the order of field numbers and JSON in the order of Go's structs. So each message
//! is skimmed once, noting where its fields lie, and then written from those notes. Any order on
//! the wire, and any repetition, gives what protobuf's rules say.

use base64::Engine;
use base64::engine::general_purpose::STANDARD as BASE64;

use super::error::Fault;
use super::mask::Mask;
use super::schema::{Field, Form, MAX_FIELDS, Message, Shape, Type};
use super::wire::{self, DELIMITED, Reader};
use super::{json, time, validate};
use crate::api::builtin::{DEFAULT_MINOR, release_index};
use crate::api::nesting::Nesting;

/// Appends an object as kube-apiserver serves it in a list: without kind and apiVersion.
pub fn served(message: &Message, bytes: &[u8], out: &mut Vec<u8>) -> Result<(), Fault> {
    of_release(DEFAULT_MINOR, message, b"{", bytes, out)
}

/// Appends an object as Kubernetes 1.`minor` serves it, beginning with `opening`.
pub fn of_release(
    minor: u32,
    message: &Message,
    opening: &[u8],
    bytes: &[u8],
    out: &mut Vec<u8>,
) -> Result<(), Fault> {
    Writer::new(true, release_index(minor), out).object(message, opening, bytes, Nesting::MOST)
}

/// The same, with only the fields that `mask` chooses.
pub fn masked(
    minor: u32,
    message: &Message,
    opening: &[u8],
    bytes: &[u8],
    mask: &Mask,
    out: &mut Vec<u8>,
) -> Result<(), Fault> {
    let mut writer = Writer::new(true, release_index(minor), out);
    writer.mask = Some(mask);
    writer.object(message, opening, bytes, Nesting::MOST)
}

/// Appends an object as it is stored, beginning with `opening`.
pub fn stored(
    message: &Message,
    opening: &[u8],
    bytes: &[u8],
    out: &mut Vec<u8>,
) -> Result<(), Fault> {
    Writer::new(false, release_index(DEFAULT_MINOR), out).object(
        message,
        opening,
        bytes,
        Nesting::MOST,
    )
}

/// `{"kind":"Pod","apiVersion":"v1",`
pub fn opening(api_version: &str, kind: &str) -> Vec<u8> {
    let mut out = br#"{"kind":"#.to_vec();
    json::write_string(kind.as_bytes(), &mut out);
    out.extend_from_slice(br#","apiVersion":"#);
    json::write_string(api_version.as_bytes(), &mut out);
    out.push(b',');
    out
}

/// kube-apiserver names the kind of a StatefulSet's claim templates, which protobuf cannot hold.
const CLAIM_OPENING: &[u8] = br#"{"kind":"PersistentVolumeClaim","apiVersion":"v1","#;

struct Writer<'a, 'o> {
    out: &'o mut Vec<u8>,
    served: bool,
    /// Which of a message's `empties` apply.
    release: usize,
    /// One slot for each field of each open message: the payload of a single value, or the message
    /// from the first record of an array or a map on. Slots are never cleared; a [`Skim`]
    /// says which are valid.
    slots: Vec<&'a [u8]>,
    /// How many slots the open messages use.
    used: usize,
    /// What is wanted of the message that is being written, if not all.
    mask: Option<&'o Mask>,
}

/// What skimming a message found. Bit `i` stands for `fields[i]`.
struct Skim {
    base: usize,
    present: u64,
    repeated: u64,
}

impl<'a, 'o> Writer<'a, 'o> {
    fn new(served: bool, release: usize, out: &'o mut Vec<u8>) -> Self {
        Self {
            out,
            served,
            release,
            slots: vec![&[]; 3 * MAX_FIELDS],
            used: 0,
            mask: None,
        }
    }

    fn object(
        &mut self,
        message: &Message,
        opening: &[u8],
        bytes: &'a [u8],
        depth: Nesting,
    ) -> Result<(), Fault> {
        self.out.extend_from_slice(opening);
        self.members(message, bytes, depth)?;
        json::close(b'}', self.out);
        Ok(())
    }

    #[inline(always)]
    fn skim(&mut self, message: &Message, bytes: &'a [u8]) -> Result<Skim, Fault> {
        let base = self.used;
        self.used += message.fields.len();
        if self.slots.len() < self.used {
            self.slots.resize(self.used * 2, &[]);
        }
        let slots = &mut self.slots[base..];
        let (mut present, mut repeated) = (0, 0);
        let mut reader = Reader::new(bytes);
        loop {
            let from_here = reader.rest;
            let Some(record) = reader.read()? else { break };
            let Some((index, field)) = message.numbered(record.number) else {
                continue;
            };
            let bit = 1_u64 << index;
            if matches!(field.shape, Shape::Value | Shape::Pointer) {
                let payload = record
                    .of_type(field.wire_type)
                    .map_err(|fault| fault.within(field.name))?;
                slots[index] = payload;
                repeated |= present & bit;
                // Go stores every empty string and zero, and JSON wants few of them.
                let empty = field.omit_empty && is_empty(field, payload);
                present = present & !bit | u64::from(!empty) << index;
            } else {
                if present & bit == 0 {
                    slots[index] = from_here;
                }
                present |= bit;
            }
        }
        Ok(Skim {
            base,
            present,
            repeated,
        })
    }

    /// Writes each field of a message, followed by a comma.
    fn members(&mut self, message: &Message, bytes: &'a [u8], depth: Nesting) -> Result<(), Fault> {
        let depth = if bytes.is_empty() {
            depth
        } else {
            depth.descend()?
        };
        let skim = self.skim(message, bytes)?;
        let empties = message.empties[self.release];
        let mask = self.mask;
        let mut pending = (skim.present | empties.always) & mask.map_or(!0, |mask| mask.fields);
        while pending != 0 {
            let index = pending.trailing_zeros() as usize;
            pending &= pending - 1;
            let field = &message.fields[index];
            if let Some(mask) = mask {
                self.mask = mask.part(index);
            }
            if field.inline {
                self.field(field, index, &skim, bytes, depth)?;
                continue;
            }
            let start = self.out.len();
            self.out.extend_from_slice(&field.key);
            self.field(field, index, &skim, bytes, depth)
                .map_err(|fault| fault.within(field.name))?;
            if empties.omit_zero & 1 << index != 0 && self.out.ends_with(b"null") {
                self.out.truncate(start);
            } else {
                self.out.push(b',');
            }
        }
        (self.used, self.mask) = (skim.base, mask);
        Ok(())
    }

    /// Writes the value of one field of the skimmed message `bytes`.
    #[inline(always)]
    fn field(
        &mut self,
        field: &Field,
        index: usize,
        skim: &Skim,
        bytes: &'a [u8],
        depth: Nesting,
    ) -> Result<(), Fault> {
        let bit = 1 << index;
        let slot = if skim.present & bit != 0 {
            self.slots[skim.base + index]
        } else if field.shape == Shape::Value && field.ty != Type::Bytes {
            &[]
        } else {
            self.out.extend_from_slice(b"null");
            return Ok(());
        };
        match field.shape {
            Shape::Repeated => self.array(field, slot, depth),
            Shape::Map => self.map(field, slot, depth),
            _ if skim.repeated & bit != 0 && field.ty.merges() => self.merged(field, bytes, depth),
            _ => self.single(field, slot, depth),
        }
    }

    #[cold]
    fn merged(&mut self, field: &Field, bytes: &[u8], depth: Nesting) -> Result<(), Fault> {
        let whole = wire::merged(bytes, field.number)?;
        let mut writer = Writer::new(self.served, self.release, self.out);
        writer.mask = self.mask;
        writer.single(field, &whole, depth)
    }

    #[inline(always)]
    fn single(&mut self, field: &Field, payload: &'a [u8], depth: Nesting) -> Result<(), Fault> {
        match field.ty {
            Type::Message(id) if field.inline => self.members(id.get(), payload, depth),
            ty => self.value(ty, payload, depth),
        }
    }

    fn array(&mut self, field: &Field, records: &'a [u8], depth: Nesting) -> Result<(), Fault> {
        self.out.push(b'[');
        let mut reader = Reader::new(records);
        while let Some(record) = reader.read()? {
            if record.number == field.number {
                wire::for_each_element(record, field.wire_type, |payload| {
                    self.value(field.ty, payload, depth)?;
                    self.out.push(b',');
                    Ok(())
                })?;
            }
        }
        json::close(b']', self.out);
        Ok(())
    }

    fn map(&mut self, field: &Field, records: &'a [u8], depth: Nesting) -> Result<(), Fault> {
        self.out.push(b'{');
        wire::for_each_entry(records, field.number, |key, value| {
            json::write_string(key, self.out);
            self.out.push(b':');
            self.value(field.ty, value, depth)?;
            self.out.push(b',');
            Ok(())
        })?;
        json::close(b'}', self.out);
        Ok(())
    }

    #[inline(always)]
    fn value(&mut self, ty: Type, payload: &'a [u8], depth: Nesting) -> Result<(), Fault> {
        match ty {
            Type::String => {
                json::write_string(payload, self.out);
                Ok(())
            }
            Type::Message(id) => self.message(id.get(), payload, depth),
            _ => write_leaf(ty, payload, self.out),
        }
    }

    fn message(&mut self, message: &Message, bytes: &'a [u8], depth: Nesting) -> Result<(), Fault> {
        match message.form {
            Form::Kind if self.served && message.name == "PersistentVolumeClaim" => {
                self.object(message, CLAIM_OPENING, bytes, depth)
            }
            Form::Kind | Form::Struct => self.object(message, b"{", bytes, depth),
            Form::List => self.array(&message.fields[0], bytes, depth),
            Form::Union => self.union(message, bytes, depth),
        }
    }

    #[inline(never)]
    fn union(&mut self, message: &Message, bytes: &'a [u8], depth: Nesting) -> Result<(), Fault> {
        let depth = if bytes.is_empty() {
            depth
        } else {
            depth.descend()?
        };
        let skim = self.skim(message, bytes)?;
        let index = (skim.present.trailing_zeros() as usize).min(message.fields.len() - 1);
        self.field(&message.fields[index], index, &skim, bytes, depth)?;
        self.used = skim.base;
        Ok(())
    }
}

#[inline(always)]
fn is_empty(field: &Field, payload: &[u8]) -> bool {
    match field.wire_type {
        DELIMITED => payload.is_empty(),
        _ => wire::number(payload) == 0,
    }
}

/// Writes a value of any type but a message. An empty payload gives Go's zero value.
pub fn write_leaf(ty: Type, payload: &[u8], out: &mut Vec<u8>) -> Result<(), Fault> {
    match ty {
        Type::String => json::write_string(payload, out),
        Type::Bool if wire::number(payload) == 0 => out.extend_from_slice(b"false"),
        Type::Bool => out.extend_from_slice(b"true"),
        Type::Int32 => json::write_integer((wire::number(payload) as i32).into(), out),
        Type::Int64 => json::write_integer(wire::number(payload).cast_signed(), out),
        Type::Double => json::write_float(validate::double(payload)?, out),
        Type::Bytes => {
            out.push(b'"');
            let start = out.len();
            out.resize(start + payload.len().div_ceil(3) * 4, 0);
            BASE64
                .encode_slice(payload, &mut out[start..])
                .map_err(Fault::new)?;
            out.push(b'"');
        }
        Type::Time | Type::MicroTime => time::write_json(ty, payload, out)?,
        Type::Quantity => match wire::leading(payload, [DELIMITED])? {
            [[]] => out.extend_from_slice(br#""0""#),
            [text] => json::write_string(text, out),
        },
        Type::IntOrString => {
            let (ty, payload) = validate::int_or_string(payload)?;
            write_leaf(ty, payload, out)?;
        }
        Type::Json => match wire::leading(payload, [DELIMITED])? {
            [[]] => out.extend_from_slice(b"null"),
            [text] => json::write_raw(text, out)?,
        },
        Type::Message(_) => return Err(Fault::new("a message is not a plain value")),
    }
    Ok(())
}
