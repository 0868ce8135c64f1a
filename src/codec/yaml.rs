//! JSON to block YAML with sorted keys, an object or a list item at a time.
//!
//! Kubernetes reads YAML 1.1, so a string is quoted unless no version can take it for anything else.

use serde_json::{Map, Value};

use super::error::DecodeError;
use super::{json, tree};

const KEYWORDS: [&str; 9] = ["y", "n", "yes", "no", "on", "off", "true", "false", "null"];
/// A key that takes more than 1024 characters needs the `?` form. Escapes grow a byte sixfold.
const LONGEST_SIMPLE_KEY: usize = 160;

pub fn document(json: &[u8], out: &mut Vec<u8>) -> Result<(), DecodeError> {
    node(&tree::parse(json)?, 0, out);
    Ok(())
}

/// A list whose items are yet to come.
pub struct List {
    key: &'static str,
    /// The members from the items on. The items' own is dropped once one is written.
    rest: Map<String, Value>,
}

impl List {
    /// `empty` is the JSON of the list with no items.
    pub fn start(empty: &[u8], out: &mut Vec<u8>) -> Result<Self, DecodeError> {
        let mut list = tree::parse(empty)?;
        let members = list.as_object_mut().map(std::mem::take).unwrap_or_default();
        let key = if members.contains_key("rows") {
            "rows"
        } else {
            "items"
        };
        let (before, rest) = members
            .into_iter()
            .partition(|(name, _)| name.as_str() < key);
        mapping(&before, 0, out);
        Ok(Self { key, rest })
    }

    pub fn item(&mut self, json: &[u8], out: &mut Vec<u8>) -> Result<(), DecodeError> {
        if self.rest.remove(self.key).is_some() {
            out.extend_from_slice(self.key.as_bytes());
            out.extend_from_slice(b":\n");
        }
        out.extend_from_slice(b"- ");
        node(&tree::parse(json)?, 2, out);
        Ok(())
    }

    pub fn end(&self, out: &mut Vec<u8>) {
        mapping(&self.rest, 0, out);
    }
}

/// The first line continues the current one; the others are indented.
fn node(value: &Value, indent: usize, out: &mut Vec<u8>) {
    match value {
        Value::Object(members) if !members.is_empty() => return mapping(members, indent, out),
        Value::Array(items) if !items.is_empty() => {
            for (index, item) in items.iter().enumerate() {
                pad(if index == 0 { 0 } else { indent }, out);
                out.extend_from_slice(b"- ");
                node(item, indent + 2, out);
            }
            return;
        }
        Value::String(text) => string(text, out),
        other => json::write_value(other, out),
    }
    out.push(b'\n');
}

fn mapping(members: &Map<String, Value>, indent: usize, out: &mut Vec<u8>) {
    for (index, (key, value)) in members.iter().enumerate() {
        pad(if index == 0 { 0 } else { indent }, out);
        if key.len() > LONGEST_SIMPLE_KEY {
            out.extend_from_slice(b"? ");
            string(key, out);
            out.push(b'\n');
            pad(indent, out);
        } else {
            string(key, out);
        }
        let below = match value {
            Value::Object(members) if !members.is_empty() => Some(indent + 2),
            Value::Array(items) if !items.is_empty() => Some(indent),
            _ => None,
        };
        out.extend_from_slice(if below.is_some() { b":\n" } else { b": " });
        pad(below.unwrap_or(0), out);
        node(value, below.unwrap_or(0), out);
    }
}

fn pad(width: usize, out: &mut Vec<u8>) {
    out.resize(out.len() + width, b' ');
}

fn string(text: &str, out: &mut Vec<u8>) {
    let is_plain = text.starts_with(|c: char| c.is_ascii_alphabetic() || c == '/')
        && text
            .bytes()
            .all(|byte| byte.is_ascii_alphanumeric() || b" -_./:=@".contains(&byte))
        && !text.ends_with([' ', ':'])
        && !text.contains(": ")
        && !KEYWORDS.iter().any(|word| word.eq_ignore_ascii_case(text));
    if is_plain {
        return out.extend_from_slice(text.as_bytes());
    }
    out.push(b'"');
    for c in text.chars() {
        match c {
            '"' | '\\' => out.extend_from_slice(&[b'\\', c as u8]),
            '\n' => out.extend_from_slice(br"\n"),
            '\0'..' '
            | '\x7f'..='\u{9f}'
            | '\u{2028}'
            | '\u{2029}'
            | '\u{feff}'
            | '\u{fffe}'
            | '\u{ffff}' => {
                out.extend_from_slice(format!("\\u{:04x}", u32::from(c)).as_bytes());
            }
            _ => out.extend_from_slice(c.encode_utf8(&mut [0; 4]).as_bytes()),
        }
    }
    out.push(b'"');
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn awkward_values_read_back_unchanged() {
        let texts = [
            "",
            "no",
            "1e3",
            "0x1",
            "~",
            "a: b",
            "a #b",
            "a:",
            " a",
            "a\n\tb\n",
            "\"\\\x7f\u{85}é",
            "- a",
        ];
        let value = json!({"texts": texts, "on": [[1, 2.5], [], {}, null, {"a": {"b": [true]}}], "k".repeat(2000): {"a": 1}});
        let mut out = Vec::new();
        document(value.to_string().as_bytes(), &mut out).unwrap();
        assert_eq!(serde_saphyr::from_slice::<Value>(&out).unwrap(), value);
    }
}
