//! Checks a protobuf message against the schema, writing nothing.
//!
//! Whatever passes here, `to_json` can write: the two share their readers of special types, and
//! this walk visits every record, overwritten ones too.

use super::error::Fault;
use super::schema::{self, Content, Field, Message, Shape, Type};
use super::wire::{self, DELIMITED, Reader, Record, VARINT};
use super::{draft, json, time};
use crate::api::nesting::Nesting;

/// Is shown each sound message and quantity, the inner ones first.
pub trait Observer {
    fn message(&mut self, _: &'static Message, _: &[u8], _: Fields) {}
    fn quantity(&mut self, _: &[u8]) {}
}

impl Observer for () {}

/// What a message holds. Bit `i` stands for its `fields[i]`.
#[derive(Default, Clone, Copy)]
pub struct Fields {
    pub present: u64,
    /// These occur more than once.
    pub repeated: u64,
    /// These occur as zero. It tells nothing of a pointer, an array or a map.
    pub zero: u64,
}

/// Returns whether the message has fields that the schema lacks.
pub fn message(
    message: &'static Message,
    bytes: &[u8],
    nesting: Nesting,
    observer: &mut impl Observer,
) -> Result<bool, Fault> {
    let mut walk = Walk {
        messages: schema::all().as_slice(),
        unknown_fields: false,
        observer,
    };
    walk.message(message, bytes, nesting)?;
    Ok(walk.unknown_fields)
}

struct Walk<'a, O> {
    messages: &'static [Message],
    unknown_fields: bool,
    observer: &'a mut O,
}

impl<O: Observer> Walk<'_, O> {
    fn message(
        &mut self,
        message: &'static Message,
        bytes: &[u8],
        mut depth: Nesting,
    ) -> Result<(), Fault> {
        if !bytes.is_empty() {
            depth = depth.descend()?;
        }
        let (mut reader, mut fields) = (Reader::new(bytes), Fields::default());
        while !reader.rest.is_empty() {
            let tag = reader.varint()?;
            let slot = message.slot(tag >> 3);
            let field = || message.fields.get(usize::from(slot.index));
            // The first three cases are short cuts: the last would accept the same.
            let is_zero = match (slot.content, (tag & 7) as u8) {
                (Content::Text, DELIMITED) => reader.payload(DELIMITED)?.is_empty(),
                (Content::Varint, VARINT) => reader.varint()? == 0,
                (Content::Message, DELIMITED) => {
                    let payload = reader.payload(DELIMITED)?;
                    self.message(&self.messages[slot.message.index()], payload, depth)
                        .map_err(|fault| fault.within(field().map_or("", |it| it.name)))?;
                    payload.is_empty()
                }
                _ => {
                    let record = reader.record(tag)?;
                    let Some(field) = field() else {
                        self.note_unknown(message, record.number);
                        continue;
                    };
                    self.record(field, record, depth)
                        .map_err(|fault| fault.within(field.name))?;
                    draft::is_zero(field, record.payload)
                }
            };
            let index = slot.index;
            fields.repeated |= fields.present & 1 << index;
            fields.present |= 1 << index;
            fields.zero |= u64::from(is_zero) << index;
        }
        self.observer.message(message, bytes, fields);
        Ok(())
    }

    #[inline(never)]
    fn note_unknown(&mut self, message: &Message, number: u32) {
        self.unknown_fields |= !message.retired.contains(&number);
    }

    #[inline(never)]
    fn record(&mut self, field: &Field, record: Record<'_>, depth: Nesting) -> Result<(), Fault> {
        match field.shape {
            Shape::Value | Shape::Pointer => {
                self.value(field.ty, record.of_type(field.wire_type)?, depth)
            }
            Shape::Repeated => wire::for_each_element(record, field.wire_type, |payload| {
                self.value(field.ty, payload, depth)
            }),
            Shape::Map => self.value(field.ty, wire::entry(record.of_type(DELIMITED)?)?[1], depth),
        }
    }

    #[inline(always)]
    fn value(&mut self, ty: Type, payload: &[u8], depth: Nesting) -> Result<(), Fault> {
        match ty {
            Type::String | Type::Bytes | Type::Bool | Type::Int32 | Type::Int64 => Ok(()),
            Type::Message(id) => self.message(id.get(), payload, depth),
            Type::Double => double(payload).map(drop),
            Type::Time | Type::MicroTime => time::check(ty, payload),
            Type::Quantity => {
                wire::leading(payload, [DELIMITED])?;
                self.observer.quantity(payload);
                Ok(())
            }
            Type::IntOrString => int_or_string(payload).map(drop),
            Type::Json => match wire::leading(payload, [DELIMITED])? {
                [[]] => Ok(()),
                [text] => json::check_raw(text, depth.afresh()),
            },
        }
    }
}

pub fn double(payload: &[u8]) -> Result<f64, Fault> {
    let value = f64::from_le_bytes(payload.try_into().unwrap_or_default());
    if value.is_finite() {
        Ok(value)
    } else {
        Err(Fault::new(format_args!("JSON cannot hold {value}")))
    }
}

/// Which of the two an IntOrString holds, and its payload.
pub fn int_or_string(payload: &[u8]) -> Result<(Type, &[u8]), Fault> {
    let [which, integer, text] = wire::leading(payload, [VARINT, VARINT, DELIMITED])?;
    match wire::number(which) {
        0 => Ok((Type::Int32, integer)),
        1 => Ok((Type::String, text)),
        _ => Err(Fault::new("the value is neither an integer nor a string")),
    }
}
