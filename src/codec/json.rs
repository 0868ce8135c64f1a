//! JSON text as Go's encoding/json writes it: strings, numbers, embedded JSON and whole trees.

use serde::de::IgnoredAny;
use serde_json::Value;

use super::error::Fault;
use crate::api::nesting::Nesting;

/// How many bytes are looked at in one step.
const BLOCK: usize = 16;

/// The bytes that a string cannot be relied on to carry as they are. It has no branches, so that
/// the compiler tests a whole block at once.
#[inline(always)]
const fn is_special(byte: u8) -> bool {
    (byte.cast_signed() < 0x20)
        | (byte == b'"')
        | (byte == b'\\')
        | (byte == b'&')
        | ((byte | 2) == b'>')
}

/// The same, for one byte at a time.
const SPECIAL: [bool; 256] = {
    let mut table = [false; 256];
    let mut byte = 0;
    while byte < 256 {
        table[byte] = is_special(byte as u8);
        byte += 1;
    }
    table
};

/// How many bytes at the start of `block` need no escape.
#[inline(always)]
fn plain_in(block: &[u8; BLOCK]) -> usize {
    let mut marks = [0; BLOCK];
    for (mark, byte) in marks.iter_mut().zip(block) {
        *mark = if is_special(*byte) { 0xff } else { 0 };
    }
    u128::from_le_bytes(marks).trailing_zeros() as usize / 8
}

/// How many bytes at the start of `text` need no escape.
#[inline(always)]
fn plain_len(text: &[u8]) -> usize {
    let Some(last) = text.last_chunk() else {
        return text
            .iter()
            .take_while(|byte| !SPECIAL[usize::from(**byte)])
            .count();
    };
    for (index, block) in text.as_chunks().0.iter().enumerate() {
        if let plain @ ..BLOCK = plain_in(block) {
            return index * BLOCK + plain;
        }
    }
    // It overlaps what was found plain.
    text.len() - BLOCK + plain_in(last)
}

/// Appends `text` in quotes. Each byte that is not UTF-8 becomes U+FFFD.
#[inline]
pub fn write_string(text: &[u8], out: &mut Vec<u8>) {
    out.push(b'"');
    let (plain, rest) = text.split_at(plain_len(text));
    out.extend_from_slice(plain);
    if !rest.is_empty() {
        write_escaped(rest, out);
    }
    out.push(b'"');
}

fn write_escaped(mut text: &[u8], out: &mut Vec<u8>) {
    // Configuration files have an escape every few bytes, too close for a call to copy each run.
    while let Some(block) = text.first_chunk() {
        let plain = plain_in(block);
        out.extend_from_slice(block);
        out.truncate(out.len() - BLOCK + plain);
        text = &text[plain..];
        if plain < BLOCK {
            text = &text[write_special(text, out)..];
        }
    }
    while let [byte, rest @ ..] = text {
        text = match is_special(*byte) {
            true => &text[write_special(text, out)..],
            false => {
                out.push(*byte);
                rest
            }
        };
    }
}

/// Writes the special character that `text` starts with, and returns its length there.
#[inline(always)]
fn write_special(text: &[u8], out: &mut Vec<u8>) -> usize {
    let letter = match *text {
        [byte @ (b'"' | b'\\'), ..] => byte,
        [b'\n', ..] => b'n',
        _ => return write_rare(text, out),
    };
    out.extend_from_slice(&[b'\\', letter]);
    1
}

fn write_rare(text: &[u8], out: &mut Vec<u8>) -> usize {
    const HEX: &[u8; 16] = b"0123456789abcdef";
    let hex = |nibble: u8| HEX[usize::from(nibble & 15)];
    let (written, len): (&[u8], _) = match *text {
        [] => return 0,
        [b'\r', ..] => (br"\r", 1),
        [b'\t', ..] => (br"\t", 1),
        [0x08, ..] => (br"\b", 1),
        [0x0c, ..] => (br"\f", 1),
        [byte @ ..0x80, ..] => (&[b'\\', b'u', b'0', b'0', hex(byte >> 4), hex(byte)], 1),
        [0xe2, 0x80, 0xa8, ..] => (br"\u2028", 3),
        [0xe2, 0x80, 0xa9, ..] => (br"\u2029", 3),
        [first, ..] => match text.get(..first.leading_ones() as usize) {
            Some(character) if str::from_utf8(character).is_ok() => (character, character.len()),
            _ => (br"\ufffd", 1),
        },
    };
    out.extend_from_slice(written);
    len
}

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
