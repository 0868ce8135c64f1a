//! Go passes on any well-formed text in a RawExtension, and a tree cannot hold all of it.

use serde::de::IgnoredAny;

use crate::api::scanner::{Token, tokens};

/// Turns half a surrogate pair into U+FFFD, as Go's parser does, and a number beyond `f64` into a
/// string, as its YAML does. Text that is not JSON stays so.
pub fn json(text: &[u8]) -> Vec<u8> {
    let mut out = Vec::with_capacity(text.len());
    for (token, bytes) in tokens(text) {
        match token {
            Token::String => string(bytes, &mut out),
            Token::Literal if is_too_large(bytes) => {
                out.extend([b"\"", bytes, b"\""].into_iter().flatten());
            }
            _ => out.extend_from_slice(bytes),
        }
    }
    out
}

fn string(mut rest: &[u8], out: &mut Vec<u8>) {
    while let Some(backslash) = memchr::memchr(b'\\', rest) {
        out.extend_from_slice(&rest[..backslash]);
        rest = &rest[backslash..];
        let (mended, len) = match (escaped_unit(rest), rest.get(6..).and_then(escaped_unit)) {
            (Some(0xd800..0xdc00), Some(0xdc00..0xe000)) => (None, 12),
            (Some(0xd800..0xe000), _) => (Some(&br"\ufffd"[..]), 6),
            _ => (None, rest.len().min(2)),
        };
        out.extend_from_slice(mended.unwrap_or(&rest[..len]));
        rest = &rest[len..];
    }
    out.extend_from_slice(rest);
}

/// The UTF-16 unit of the `\uXXXX` that `text` starts with.
fn escaped_unit(text: &[u8]) -> Option<u16> {
    let digits = text.strip_prefix(br"\u")?.get(..4)?;
    u16::from_str_radix(str::from_utf8(digits).ok()?, 16).ok()
}

fn is_too_large(literal: &[u8]) -> bool {
    matches!(literal, [b'-' | b'0'..=b'9', ..])
        && serde_json::from_slice::<f64>(literal).is_err()
        && serde_json::from_slice::<IgnoredAny>(literal).is_ok()
}
