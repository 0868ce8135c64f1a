//! Checks a protobuf message against the schema, writing nothing.
//!
//! Whatever passes here, `to_json` can write: the two share their readers of special types, and
//! this walk visits every record, overwritten ones too.

use super::draft::note_set;
use super::error::Fault;
use super::schema::{Field, Message, Shape, Type};
use super::wire::{self, DELIMITED, Reader, Record, VARINT};
use super::{json, time};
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
    /// As in [`Draft::set_fields`](super::draft::Draft::set_fields).
    pub set: u64,
}

/// Returns whether the message has fields that the schema lacks.
pub fn message(
    message: &'static Message,
    bytes: &[u8],
    nesting: Nesting,
    observer: &mut impl Observer,
) -> Result<bool, Fault> {
    let mut walk = Walk {
        unknown_fields: false,
        observer,
    };
    walk.message(message, bytes, nesting)?;
    Ok(walk.unknown_fields)
}

struct Walk<'a, O> {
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
        while let Some(record) = reader.read()? {
            let Some((index, field)) = message.numbered(record.number) else {
                self.unknown_fields |= !message.retired.contains(&record.number);
                continue;
            };
            fields.repeated |= fields.present & 1 << index;
            fields.present |= 1 << index;
            fields.set = note_set(fields.set, index, field, record.payload);
            self.record(field, record, depth)
                .map_err(|fault| fault.within(field.name))?;
        }
        self.observer.message(message, bytes, fields);
        Ok(())
    }

    #[inline(always)]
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
            Type::Time | Type::MicroTime => time::read(ty, payload).map(drop),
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
