//! JSON text as Go's encoding/json writes it: strings, numbers, embedded JSON and whole trees.

mod field_set;
mod raw;
mod string;

use std::borrow::Cow;

use serde_json::Value;

pub use self::raw::{check_raw, write_raw};
pub use self::string::write_string;

#[inline]
pub fn write_integer(value: i64, out: &mut Vec<u8>) {
    out.extend_from_slice(itoa::Buffer::new().format(value).as_bytes());
}

/// Appends a finite number: its shortest form, with an exponent only if it is tiny or huge.
pub fn write_float(value: f64, out: &mut Vec<u8>) {
    let text = match value.abs() {
        1e21.. => format!("{value:e}").replace('e', "e+"),
        0.0 | 1e-6.. => value.to_string(),
        _ => format!("{value:e}"),
    };
    out.extend_from_slice(text.as_bytes());
}

/// Ends an object or an array whose members were each followed by a comma.
#[inline]
pub fn close(bracket: u8, out: &mut Vec<u8>) {
    match out.last_mut() {
        Some(last @ b',') => *last = bracket,
        _ => out.push(bracket),
    }
}

/// Appends a tree as Kubernetes writes an unstructured object: keys sorted, and every number an
/// `int64` or a `float64`.
pub fn write_value(value: &Value, out: &mut Vec<u8>) {
    match value {
        Value::Null => out.extend_from_slice(b"null"),
        Value::Bool(true) => out.extend_from_slice(b"true"),
        Value::Bool(false) => out.extend_from_slice(b"false"),
        Value::Number(number) => match number.as_i64() {
            Some(integer) => write_integer(integer, out),
            None => write_float(number.as_f64().unwrap_or_default(), out),
        },
        Value::String(text) => write_string(text.as_bytes(), out),
        Value::Array(items) => {
            out.push(b'[');
            for item in items {
                write_value(item, out);
                out.push(b',');
            }
            close(b']', out);
        }
        Value::Object(members) => {
            out.push(b'{');
            for (key, member) in members {
                write_string(key.as_bytes(), out);
                out.push(b':');
                write_value(member, out);
                out.push(b',');
            }
            close(b'}', out);
        }
    }
}

/// What a selector compares: a string, or a number or a flag as JSON has it.
pub fn scalar_text(value: &Value) -> Option<Cow<'_, str>> {
    match value {
        Value::String(text) => Some(text.into()),
        Value::Null | Value::Array(_) | Value::Object(_) => None,
        scalar => {
            let mut out = Vec::new();
            write_value(scalar, &mut out);
            String::from_utf8(out).ok().map(Cow::Owned)
        }
    }
}
