//! Go's way with strings, numbers, times and durations, which shows in kube-apiserver's answers.

use std::fmt::Write;
use std::num::{IntErrorKind, ParseIntError};

use jiff::SignedDuration;
use jiff::civil::DateTime;
use serde::Serialize;

pub const EPOCH: DateTime = DateTime::constant(1970, 1, 1, 0, 0, 0, 0);
/// The first of January of the year 1, as a time since the epoch.
pub const ZERO_TIME: SignedDuration = SignedDuration::from_secs(-62_135_596_800);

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

/// The string that a literal stands for, given what is between its two `quote`s.
pub fn unescape(literal: &str, quote: char) -> Option<String> {
    let (mut rest, mut bytes) = (literal, Vec::new());
    while let Some((plain, escape)) = rest.split_once('\\') {
        bytes.extend(plain.as_bytes());
        let code = |digits: std::ops::Range<usize>, radix| {
            let digits = escape
                .get(digits)
                .filter(|digits| !digits.starts_with('+'))?;
            u32::from_str_radix(digits, radix).ok()
        };
        let (code, len) = match escape.chars().next()? {
            'x' => (code(1..3, 16)?, 3),
            'u' => (code(1..5, 16)?, 5),
            'U' => (code(1..9, 16)?, 9),
            '0'..='7' => (code(0..3, 8)?, 3),
            c if c == quote || c == '\\' => (c.into(), 1),
            c => (7 + "abtnvfr".find(c)? as u32, 1),
        };
        match escape.starts_with(['u', 'U']) {
            true => bytes.extend(char::from_u32(code)?.to_string().as_bytes()),
            false => bytes.push(code.try_into().ok()?),
        }
        rest = &escape[len..];
    }
    bytes.extend(rest.as_bytes());
    Some(String::from_utf8_lossy(&bytes).into())
}

/// A finite `float64` as Go's `%v` prints it.
pub fn print_float(value: f64) -> String {
    let scientific = format!("{value:e}");
    let (digits, exponent) = scientific.split_once('e').unwrap_or_default();
    match exponent.parse::<i32>().unwrap_or_default() {
        -4..6 => value.to_string(),
        exponent => format!("{digits}e{exponent:+03}"),
    }
}

/// `int64(value)`. Out of range, Go gives whatever the processor does.
pub fn to_int64(value: f64) -> i64 {
    match cfg!(target_arch = "x86_64") && value >= i64::MAX as f64 {
        true => i64::MIN,
        false => value as i64,
    }
}

/// `time.Parse(time.RFC3339, text)`, as a time since the epoch. Unlike the RFC, Go wants capital
/// letters and no leap second, and takes a one-digit hour and a decimal comma.
pub fn parse_time(text: &str) -> Option<SignedDuration> {
    fn number<T: std::str::FromStr>(digits: &str, width: usize) -> Option<T> {
        let is_sound = digits.len() == width && digits.bytes().all(|b| b.is_ascii_digit());
        digits.parse().ok().filter(|_| is_sound)
    }
    let (year, rest) = text.split_once('-')?;
    let (month, rest) = rest.split_once('-')?;
    let (day, rest) = rest.split_once('T')?;
    let (hour, rest) = rest.split_once(':')?;
    let (minute, rest) = rest.split_once(':')?;
    let (second, rest) = rest.split_at_checked(2)?;
    let (fraction, zone) = rest.split_at(rest.find(['Z', '+', '-'])?);
    let nanoseconds = match fraction.strip_prefix(['.', ',']) {
        None if fraction.is_empty() => 0,
        Some(digits) if !digits.is_empty() && digits.bytes().all(|b| b.is_ascii_digit()) => {
            number(&format!("{digits:0<9.9}"), 9)?
        }
        _ => return None,
    };
    let offset = match zone.split_at(1) {
        ("Z", "") => 0,
        ("Z", _) => return None,
        (sign, offset) => {
            let (hours, minutes) = offset.split_once(':')?;
            let hours = number(hours, 2).filter(|hours: &i64| *hours <= 24)?;
            let minutes = number(minutes, 2).filter(|minutes: &i64| *minutes <= 60)?;
            (hours * 60 + minutes) * if sign == "-" { -1 } else { 1 }
        }
    };
    let local = DateTime::new(
        number(year, 4)?,
        number(month, 2)?,
        number(day, 2)?,
        number(hour, hour.len().min(2))?,
        number(minute, 2)?,
        number(second, 2)?,
        nanoseconds,
    );
    Some(local.ok()?.duration_since(EPOCH) - SignedDuration::from_mins(offset))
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

/// Go writes an empty list as `null`.
pub fn null_is_empty<'de, D: serde::Deserializer<'de>, T: serde::Deserialize<'de>>(
    source: D,
) -> Result<Vec<T>, D::Error> {
    Ok(<Option<_> as serde::Deserialize>::deserialize(source)?.unwrap_or_default())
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
