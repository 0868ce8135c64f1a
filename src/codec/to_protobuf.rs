//! JSON to protobuf, as Go would write it: in the order of field numbers, with every zero value.
//!
//! Few objects come this way: CRDs, APIServices, bookmarks and errors. Each level is split into the
//! raw text of its members, so embedded JSON keeps its bytes and the order of its keys.

use std::collections::BTreeMap;

use base64::Engine;
use base64::engine::general_purpose::STANDARD as BASE64;
use serde::Deserialize;
use serde_json::value::RawValue;

use super::error::Fault;
use super::schema::{Field, Form, Message, Shape, Type};
use super::{time, wire};
use crate::api::builtin::DEFAULT_MINOR;
use crate::api::nesting::Nesting;

/// A JSON object, one level deep.
pub type Members<'a> = BTreeMap<String, &'a RawValue>;

/// Appends the message. Returns whether the JSON has fields that the schema lacks.
pub fn message(
    message: &Message,
    text: &[u8],
    nesting: Nesting,
    out: &mut Vec<u8>,
) -> Result<bool, Fault> {
    of_release(DEFAULT_MINOR, message, text, nesting, out)
}

/// The same, with a zero for each absent field that Kubernetes 1.`minor` has.
pub fn of_release(
    minor: u32,
    message: &Message,
    text: &[u8],
    nesting: Nesting,
    out: &mut Vec<u8>,
) -> Result<bool, Fault> {
    let mut walk = Walk {
        minor,
        unknown_fields: false,
    };
    walk.object(message, serde_json::from_slice(text)?, nesting, out)?;
    Ok(walk.unknown_fields)
}

/// What Go writes for an empty struct.
pub fn zero(message: &Message) -> Vec<u8> {
    let mut out = Vec::new();
    self::message(message, b"{}", Nesting::MOST, &mut out).expect("every message has a zero value");
    out
}

/// The records of a field whose value is JSON from this program, never from outside.
pub fn constant(field: &Field, json: &str) -> Vec<u8> {
    let mut walk = Walk {
        minor: DEFAULT_MINOR,
        unknown_fields: false,
    };
    let mut out = Vec::new();
    let json = serde_json::from_str(json).expect("a constant is JSON");
    walk.field(field, Some(json), Nesting::MOST, &mut out)
        .expect("a constant fits its field");
    out
}

/// Parses a member. An absent or null one is the zero value, as in Go.
pub fn parse<'a, T: Deserialize<'a> + Default>(json: Option<&'a RawValue>) -> Result<T, Fault> {
    let parsed = json
        .map(|json| serde_json::from_str::<Option<T>>(json.get()))
        .transpose()?;
    Ok(parsed.flatten().unwrap_or_default())
}

fn non_null(json: &RawValue) -> Option<&RawValue> {
    (json.get() != "null").then_some(json)
}

struct Walk {
    minor: u32,
    unknown_fields: bool,
}

impl Walk {
    fn object(
        &mut self,
        message: &Message,
        mut members: Members<'_>,
        depth: Nesting,
        out: &mut Vec<u8>,
    ) -> Result<(), Fault> {
        self.fields(message, &mut members, depth.descend()?, out)?;
        self.unknown_fields |= members
            .keys()
            .any(|key| key != "kind" && key != "apiVersion");
        Ok(())
    }

    /// Writes the message's fields, taking them out of `members`.
    fn fields(
        &mut self,
        message: &Message,
        members: &mut Members<'_>,
        depth: Nesting,
        out: &mut Vec<u8>,
    ) -> Result<(), Fault> {
        for field in message.in_wire_order() {
            if let (true, Type::Message(id)) = (field.inline, field.ty) {
                wire::put_nested(field.number, out, |out| {
                    self.fields(id.get(), members, depth, out)
                })?;
            } else {
                let json = members.remove(field.name).and_then(non_null);
                self.field(field, json, depth, out)
                    .map_err(|fault| fault.within(field.name))?;
            }
        }
        Ok(())
    }

    fn field(
        &mut self,
        field: &Field,
        json: Option<&RawValue>,
        depth: Nesting,
        out: &mut Vec<u8>,
    ) -> Result<(), Fault> {
        let Field { number, ty, .. } = *field;
        match field.shape {
            Shape::Value if json.is_some() || field.releases.contains(&self.minor) => {
                self.value(number, ty, json, depth, out)
            }
            Shape::Pointer if json.is_some() => self.value(number, ty, json, depth, out),
            Shape::Value | Shape::Pointer => Ok(()),
            Shape::Repeated => parse::<Vec<&RawValue>>(json)?
                .into_iter()
                .try_for_each(|item| self.value(number, ty, non_null(item), depth, out)),
            Shape::Map => parse::<Members<'_>>(json)?
                .into_iter()
                .try_for_each(|(key, value)| {
                    wire::put_nested(number, out, |out| {
                        wire::put_bytes(1, key.as_bytes(), out);
                        self.value(2, ty, non_null(value), depth, out)
                    })
                }),
        }
    }

    fn value(
        &mut self,
        number: u32,
        ty: Type,
        json: Option<&RawValue>,
        depth: Nesting,
        out: &mut Vec<u8>,
    ) -> Result<(), Fault> {
        match ty {
            Type::String => wire::put_bytes(number, parse::<String>(json)?.as_bytes(), out),
            Type::Bytes if json.is_none() => {}
            Type::Bytes => {
                let bytes = BASE64.decode(parse::<String>(json)?).map_err(Fault::new)?;
                wire::put_bytes(number, &bytes, out);
            }
            Type::Bool => wire::put_number(number, parse::<bool>(json)?.into(), out),
            Type::Int32 => wire::put_number(number, parse::<i32>(json)?.into(), out),
            Type::Int64 => wire::put_number(number, parse(json)?, out),
            Type::Double => {
                wire::put_tag(number, wire::FIXED64, out);
                out.extend_from_slice(&parse::<f64>(json)?.to_le_bytes());
            }
            _ => wire::put_nested(number, out, |out| self.payload(ty, json, depth, out))?,
        }
        Ok(())
    }

    /// Writes the contents of a type that protobuf holds as a message.
    fn payload(
        &mut self,
        ty: Type,
        json: Option<&RawValue>,
        depth: Nesting,
        out: &mut Vec<u8>,
    ) -> Result<(), Fault> {
        let text = json.map(RawValue::get);
        let quoted = text.is_some_and(|text| text.starts_with('"'));
        match (ty, text) {
            (Type::Message(id), _) => match id.get() {
                list @ Message {
                    form: Form::List, ..
                } => self.field(&list.fields[0], json, depth, out)?,
                union @ Message {
                    form: Form::Union, ..
                } => self.union(union, json, depth, out)?,
                message => self.object(message, parse(json)?, depth, out)?,
            },
            (Type::Time | Type::MicroTime, Some(_)) => {
                time::write_protobuf(ty, &parse::<String>(json)?, out)?
            }
            (Type::Json, Some(text)) => wire::put_bytes(1, text.as_bytes(), out),
            (Type::Quantity, _) if quoted => self.value(1, Type::String, json, depth, out)?,
            (Type::Quantity, _) => {
                wire::put_bytes(1, parse::<f64>(json)?.to_string().as_bytes(), out)
            }
            (Type::IntOrString, _) => {
                wire::put_number(1, quoted.into(), out);
                self.value(2, Type::Int32, json.filter(|_| !quoted), depth, out)?;
                self.value(3, Type::String, json.filter(|_| quoted), depth, out)?;
            }
            _ => {}
        }
        Ok(())
    }

    /// An array goes to the repeated field and an object to the pointer. A flag is true unless the
    /// JSON is `false`.
    fn union(
        &mut self,
        message: &Message,
        json: Option<&RawValue>,
        depth: Nesting,
        out: &mut Vec<u8>,
    ) -> Result<(), Fault> {
        let first = json.and_then(|json| json.get().bytes().next());
        message
            .in_wire_order()
            .try_for_each(|field| match (field.shape, first) {
                (Shape::Repeated, Some(b'[')) | (Shape::Pointer, Some(b'{')) => {
                    self.field(field, json, depth, out)
                }
                (Shape::Value, Some(b'{')) => self.field(field, Some(RawValue::TRUE), depth, out),
                (Shape::Value, _) => self.field(field, json, depth, out),
                _ => Ok(()),
            })
    }
}
