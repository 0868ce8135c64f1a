//! Checks a protobuf message against the schema, writing nothing.
//!
//! Whatever passes here, `to_json` can write: the two share their readers of special types, and
//! this walk visits every record, overwritten ones too.

use super::error::Fault;
use super::schema::{Field, Message, Shape, Type};
use super::wire::{self, DELIMITED, Reader, Record, VARINT};
use super::{json, time};
use crate::api::nesting::Nesting;

/// Returns whether the message has fields that the schema lacks.
pub fn message(message: &Message, bytes: &[u8], nesting: Nesting) -> Result<bool, Fault> {
    let mut walk = Walk {
        unknown_fields: false,
    };
    walk.message(message, bytes, nesting)?;
    Ok(walk.unknown_fields)
}

struct Walk {
    unknown_fields: bool,
}

impl Walk {
    fn message(&mut self, message: &Message, bytes: &[u8], depth: Nesting) -> Result<(), Fault> {
        if bytes.is_empty() {
            return Ok(());
        }
        let depth = depth.descend()?;
        let mut reader = Reader::new(bytes);
        while let Some(record) = reader.read()? {
            match message.numbered(record.number) {
                Some((_, field)) => {
                    self.record(field, record, depth)
                        .map_err(|fault| fault.within(field.name))?;
                }
                None => self.unknown_fields |= !message.retired.contains(&record.number),
            }
        }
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
            Type::Quantity => wire::leading(payload, [DELIMITED]).map(drop),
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
