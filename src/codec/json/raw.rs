//! JSON text within a message: managedFields, a RawExtension, or a CRD's default.

use serde::de::IgnoredAny;

use super::string::{plain_len, write_special};
use crate::api::nesting::Nesting;
use crate::codec::error::Fault;

/// Checks that [`write_raw`] accepts `text`.
pub fn check_raw(text: &[u8], nesting: Nesting) -> Result<(), Fault> {
    if !is_field_set(text, nesting) {
        check_any(text, nesting)?;
    }
    Ok(())
}

/// serde_json skips text of any depth, but indenting it would take quadratic room.
fn check_any(text: &[u8], nesting: Nesting) -> Result<(), Fault> {
    serde_json::from_slice::<IgnoredAny>(text)?;
    Ok(nesting.check_json(text)?)
}

/// Appends JSON text as Go embeds it: validated, without white space, and safe inside HTML.
pub fn write_raw(text: &[u8], out: &mut Vec<u8>) -> Result<(), Fault> {
    if is_field_set(text, Nesting::MOST) {
        out.extend_from_slice(text);
        return Ok(());
    }
    check_any(text, Nesting::MOST)?;
    let (mut rest, mut in_string) = (text, false);
    while let [byte, ..] = *rest {
        let len = match byte {
            b' ' | b'\t' | b'\r' | b'\n' if !in_string => 1,
            b'<' | b'>' | b'&' | 0x80.. => write_special(rest, out),
            _ => {
                in_string ^= byte == b'"';
                let len = if byte == b'\\' { rest.len().min(2) } else { 1 };
                out.extend_from_slice(&rest[..len]);
                len
            }
        };
        rest = &rest[len..];
    }
    Ok(())
}

/// Whether `text` is compact JSON made of objects alone, with nothing to escape. managedFields,
/// which are a third of a typical object, have that form.
fn is_field_set(mut text: &[u8], nesting: Nesting) -> bool {
    let mut depth = 0_usize;
    loop {
        // Here an object starts.
        text = match text {
            [b'{', b'"', key @ ..] if depth + 1 < nesting.left() => {
                depth += 1;
                key
            }
            [b'{', b'}', rest @ ..] => {
                let mut rest = rest;
                loop {
                    match rest {
                        [b',', b'"', key @ ..] if depth > 0 => break key,
                        [b'}', tail @ ..] if depth > 0 => (rest, depth) = (tail, depth - 1),
                        _ => return rest.is_empty() && depth == 0,
                    }
                }
            }
            _ => return false,
        };
        text = loop {
            let plain = plain_len(text);
            match &text[plain..] {
                [b'"', b':', value @ ..] => break value,
                [b'\\', b'"', rest @ ..] => text = rest,
                _ => return false,
            }
        };
    }
}
