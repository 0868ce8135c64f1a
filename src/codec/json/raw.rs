//! JSON text within a message: managedFields, a RawExtension, or a CRD's default.

use serde::de::IgnoredAny;

use super::field_set::is_field_set;
use super::string::write_special;
use crate::api::nesting::Nesting;
use crate::api::scanner::{Token, tokens};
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
    for (token, bytes) in tokens(text) {
        match token {
            Token::Space => {}
            Token::String => write_html_safe(bytes, out),
            _ => out.extend_from_slice(bytes),
        }
    }
    Ok(())
}

/// Appends a string that has its quotes and JSON's escapes already.
fn write_html_safe(mut string: &[u8], out: &mut Vec<u8>) {
    let is_special = |byte: &u8| matches!(byte, b'<' | b'>' | b'&' | 0x80..);
    while let Some(at) = string.iter().position(is_special) {
        out.extend_from_slice(&string[..at]);
        string = &string[at + write_special(&string[at..], out)..];
    }
    out.extend_from_slice(string);
}
