//! Go passes on any well-formed text in a RawExtension, and a tree cannot hold all of it.

use serde::de::IgnoredAny;

/// Turns half a surrogate pair into U+FFFD, as Go's parser does, and a number beyond `f64` into a
/// string, as its YAML does. Text that is not JSON stays so.
pub fn json(text: &[u8]) -> Vec<u8> {
    let (mut rest, mut in_string, mut out) = (text, false, Vec::with_capacity(text.len()));
    while let [byte, ..] = *rest {
        let len = match byte {
            b'\\' => match (escaped_unit(rest), rest.get(6..).and_then(escaped_unit)) {
                (Some(0xd800..0xdc00), Some(0xdc00..0xe000)) => 12,
                (Some(0xd800..0xe000), _) => {
                    out.extend_from_slice(br"\ufffd");
                    rest = &rest[6..];
                    continue;
                }
                _ => rest.len().min(2),
            },
            b'-' | b'0'..=b'9' if !in_string => {
                let digits = rest.iter().take_while(|b| b"+-.eE0123456789".contains(b));
                let (number, after) = rest.split_at(digits.count());
                let quote: &[u8] = if is_too_large(number) { b"\"" } else { b"" };
                out.extend([quote, number, quote].into_iter().flatten());
                rest = after;
                continue;
            }
            _ => 1,
        };
        in_string ^= byte == b'"';
        out.extend_from_slice(&rest[..len]);
        rest = &rest[len..];
    }
    out
}

/// The UTF-16 unit of the `\uXXXX` that `text` starts with.
fn escaped_unit(text: &[u8]) -> Option<u16> {
    let digits = text.strip_prefix(br"\u")?.get(..4)?;
    u16::from_str_radix(str::from_utf8(digits).ok()?, 16).ok()
}

fn is_too_large(number: &[u8]) -> bool {
    serde_json::from_slice::<f64>(number).is_err()
        && serde_json::from_slice::<IgnoredAny>(number).is_ok()
}
