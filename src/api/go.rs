//! Go's way with strings, numbers and durations, which shows in kube-apiserver's messages.

use std::fmt::Write;
use std::num::{IntErrorKind, ParseIntError};

use serde::Serialize;

/// A string as Go's `%q` prints it.
pub fn quote(text: &str) -> String {
    let mut out = String::from('"');
    for c in text.chars() {
        push_escaped(&mut out, c, '"');
    }
    out + "\""
}

/// A character as Go's `%q` prints it.
pub fn quote_char(c: char) -> String {
    let mut out = String::from('\'');
    push_escaped(&mut out, c, '\'');
    out + "'"
}

fn push_escaped(out: &mut String, c: char, delimiter: char) {
    // Writing to a String cannot fail.
    let _ = match u32::from(c) {
        _ if c == delimiter || c == '\\' => write!(out, "\\{c}"),
        code @ 7..=13 => write!(out, "\\{}", char::from(b"abtnvfr"[code as usize - 7])),
        _ if is_printable(c) => write!(out, "{c}"),
        code @ ..0x80 => write!(out, "\\x{code:02x}"),
        code @ ..0x1_0000 => write!(out, "\\u{code:04x}"),
        code => write!(out, "\\U{code:08x}"),
    };
}

/// Rust's debug output and Go agree on what is printable, except at the start of a string.
fn is_printable(c: char) -> bool {
    c.is_ascii_graphic() || format!("a{c}").escape_debug().count() == 2
}

/// Compact JSON with the escapes that Go adds for the sake of HTML.
pub fn to_json(value: &impl Serialize) -> String {
    let json = serde_json::to_string(value).expect("strings and numbers always serialize");
    let mut out = String::with_capacity(json.len());
    for c in json.chars() {
        match c {
            '<' | '>' | '&' | '\u{2028}' | '\u{2029}' => out += &format!("\\u{:04x}", u32::from(c)),
            _ => out.push(c),
        }
    }
    out
}

/// `strconv.ParseInt`, with its message.
pub fn parse_int(text: &str) -> Result<i64, String> {
    text.parse()
        .map_err(|error| number_error("ParseInt", text, Some(&error)))
}

/// `strconv.ParseUint`, with its message.
pub fn parse_uint(text: &str) -> Result<u64, String> {
    if text.starts_with('+') {
        return Err(number_error("ParseUint", text, None));
    }
    text.parse()
        .map_err(|error| number_error("ParseUint", text, Some(&error)))
}

fn number_error(function: &str, text: &str, error: Option<&ParseIntError>) -> String {
    let fault = match error.map(ParseIntError::kind) {
        Some(IntErrorKind::PosOverflow | IntErrorKind::NegOverflow) => "value out of range",
        _ => "invalid syntax",
    };
    format!("strconv.{function}: parsing {}: {fault}", quote(text))
}

/// Whether `time.ParseDuration` accepts this, with its message if not.
pub fn check_duration(text: &str) -> Result<(), String> {
    const UNITS: &[(&str, f64)] = &[
        ("ns", 1.0),
        ("us", 1e3),
        ("\u{b5}s", 1e3),
        ("\u{3bc}s", 1e3),
        ("ms", 1e6),
        ("s", 1e9),
        ("m", 60e9),
        ("h", 3600e9),
    ];
    let in_number = |c: char| c.is_ascii_digit() || c == '.';
    let invalid = || format!("time: invalid duration {}", quote(text));
    let mut rest = text.strip_prefix(['+', '-']).unwrap_or(text);
    if rest == "0" {
        return Ok(());
    }
    let mut nanoseconds = 0.0;
    loop {
        // A second point starts the next number.
        let mut point = false;
        let end = rest.find(|c| !in_number(c) || (c == '.' && std::mem::replace(&mut point, true)));
        let (number, tail) = rest.split_at(end.unwrap_or(rest.len()));
        let (unit, tail) = tail.split_at(tail.find(in_number).unwrap_or(tail.len()));
        let number: f64 = number.parse().map_err(|_| invalid())?;
        if unit.is_empty() {
            return Err(format!("time: missing unit in duration {}", quote(text)));
        }
        let Some((_, scale)) = UNITS.iter().find(|(name, _)| *name == unit) else {
            return Err(format!(
                "time: unknown unit {} in duration {}",
                quote(unit),
                quote(text)
            ));
        };
        nanoseconds += number * scale;
        rest = tail;
        if rest.is_empty() {
            return if nanoseconds > i64::MAX as f64 {
                Err(invalid())
            } else {
                Ok(())
            };
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::api::seeded;

    #[test]
    fn quoting_escapes_what_cannot_be_printed() {
        assert_eq!(
            quote("\x01é\u{2028}\"\x7f\n\x07' \\"),
            r#""\x01é\u2028\"\x7f\n\a' \\""#
        );
        assert_eq!(quote("\u{301}\u{e0001}"), "\"\u{301}\\U000e0001\"");
        assert_eq!(quote_char('\''), r"'\''");
    }

    #[test]
    fn durations_follow_go() {
        for good in ["0", "32s", "-1.5h30m", ".5s", "1.s", "1µs"] {
            assert_eq!(check_duration(good), Ok(()), "{good}");
        }
        for (bad, message) in [
            ("x", r#"time: invalid duration "x""#),
            ("-", r#"time: invalid duration "-""#),
            ("9999999h", r#"time: invalid duration "9999999h""#),
            ("1m5", r#"time: missing unit in duration "1m5""#),
            ("1.2.3s", r#"time: missing unit in duration "1.2.3s""#),
            ("5d", r#"time: unknown unit "d" in duration "5d""#),
        ] {
            assert_eq!(check_duration(bad).unwrap_err(), message);
        }
    }

    proptest! {
        #![proptest_config(seeded())]

        #[test]
        fn json_keeps_any_text_and_holds_no_markup(text in "(?s)(.|[<>&\u{2028}]){0,30}") {
            let json = to_json(&text);
            prop_assert!(!json.contains(['<', '>', '&', '\n', '\u{2028}']), "{}", json);
            prop_assert_eq!(serde_json::from_str::<String>(&json).unwrap(), text);
        }
    }
}
