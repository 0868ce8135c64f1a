//! The `continue` token of a paged list. kube-apiserver and watchcache accept each other's.

use base64::engine::{DecodePaddingMode, GeneralPurpose, GeneralPurposeConfig};
use base64::{Engine, alphabet};
use serde::Serialize;
use serde_json::Value;

use super::go;
use super::status::Status;

const VERSION: &str = "meta.k8s.io/v1";
const BASE64: GeneralPurpose = GeneralPurpose::new(
    &alphabet::URL_SAFE,
    GeneralPurposeConfig::new()
        .with_encode_padding(false)
        .with_decode_padding_mode(DecodePaddingMode::RequireNone)
        .with_decode_allow_trailing_bits(true),
);

/// Where a list goes on.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Token {
    /// The revision of the first page. `None`, written as -1, goes on at the latest one.
    pub revision: Option<i64>,
    /// The first key to return, relative to the listed prefix: the last returned one and a NUL.
    pub start: String,
}

#[derive(Default, Serialize)]
struct Wire {
    v: String,
    rv: i64,
    start: String,
}

impl Token {
    /// Reads a token, or gives kube-apiserver's 400.
    pub fn decode(text: &str) -> Result<Self, Status> {
        from_base64(text)
            .and_then(|json| from_json(&json))
            .and_then(Self::checked)
            .map_err(|fault| {
                Status::bad_request(format!(
                    "invalid continue token: continue key is not valid: {fault}"
                ))
            })
    }

    /// The token as kube-apiserver writes it. Its cache puts a slash before the key; the code that
    /// renews an expired token does not.
    pub fn encode(&self) -> String {
        let start = match self.revision {
            None if !self.start.is_empty() => self.start.clone(),
            _ => format!("/{}", self.start),
        };
        let (v, rv) = (VERSION.to_owned(), self.revision.unwrap_or(-1));
        BASE64.encode(go::to_json(&Wire { v, rv, start }))
    }

    fn checked(
        Wire {
            v,
            rv,
            start: written,
        }: Wire,
    ) -> Result<Self, String> {
        let start = written.strip_prefix('/').unwrap_or(&written);
        if v != VERSION {
            Err(format!(
                "server does not recognize this encoded version {v}"
            ))
        } else if rv == 0 {
            Err(format!(
                "incorrect encoded start resourceVersion (version {VERSION})"
            ))
        } else if written.is_empty() {
            Err(format!("encoded start key empty (version {VERSION})"))
        } else if !start.is_empty() && start.split('/').any(|part| matches!(part, "" | "." | ".."))
        {
            Err(written)
        } else {
            Ok(Self {
                revision: (rv > 0).then_some(rv),
                start: start.to_owned(),
            })
        }
    }
}

fn from_base64(text: &str) -> Result<Vec<u8>, String> {
    let in_alphabet = |c: char| c.is_ascii_alphanumeric() || "-_\r\n".contains(c);
    BASE64.decode(text.replace(['\r', '\n'], "")).map_err(|_| {
        let offset = text
            .find(|c| !in_alphabet(c))
            .unwrap_or(text.len().saturating_sub(1));
        format!("illegal base64 data at input byte {offset}")
    })
}

/// The faults that a cut or mistaken token has are in Go's words; rarer ones are in serde's.
fn from_json(json: &[u8]) -> Result<Wire, String> {
    let value = serde_json::from_slice(json).map_err(|error| match json.trim_ascii().first() {
        Some(&first) if !first.is_ascii_digit() && !br#"{["-tfn"#.contains(&first) => {
            format!(
                "invalid character {} looking for beginning of value",
                go::quote_char(first.into())
            )
        }
        _ if error.is_eof() => "unexpected end of JSON input".to_owned(),
        _ => error.to_string(),
    })?;
    let mismatch =
        |found: &str, target: &str| format!("json: cannot unmarshal {found} into Go {target}");
    let mut wire = Wire::default();
    let fields = match value {
        Value::Object(fields) => fields,
        Value::Null => return Ok(wire),
        other => {
            return Err(mismatch(
                type_name(&other),
                "value of type storage.continueToken",
            ));
        }
    };
    for (name, value) in fields {
        let name = name.to_ascii_lowercase();
        let field = |go_type: &str| format!("struct field continueToken.{name} of type {go_type}");
        match (&*name, value) {
            (_, Value::Null) => {}
            ("v", Value::String(text)) => wire.v = text,
            ("start", Value::String(text)) => wire.start = text,
            ("rv", Value::Number(n)) => {
                wire.rv = n
                    .as_i64()
                    .ok_or_else(|| mismatch(&format!("number {n}"), &field("int64")))?;
            }
            ("v" | "start", other) => return Err(mismatch(type_name(&other), &field("string"))),
            ("rv", other) => return Err(mismatch(type_name(&other), &field("int64"))),
            _ => {}
        }
    }
    Ok(wire)
}

fn type_name(value: &Value) -> &'static str {
    match value {
        Value::Null => "null",
        Value::Bool(_) => "bool",
        Value::Number(_) => "number",
        Value::String(_) => "string",
        Value::Array(_) => "array",
        Value::Object(_) => "object",
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::api::seeded;

    fn written(rv: &str, start: &str) -> String {
        BASE64.encode(format!(
            r#"{{"v":"meta.k8s.io/v1","rv":{rv},"start":"{start}"}}"#
        ))
    }

    #[test]
    fn a_token_is_the_one_that_kube_apiserver_writes() {
        let token = Token {
            revision: Some(303),
            start: "a-b/a\0".to_owned(),
        };
        assert_eq!(
            token.encode(),
            "eyJ2IjoibWV0YS5rOHMuaW8vdjEiLCJydiI6MzAzLCJzdGFydCI6Ii9hLWIvYVx1MDAwMCJ9"
        );
        assert_eq!(Token::decode(&written("303", r"a-b/a\u0000")), Ok(token));
    }

    #[test]
    fn a_renewed_token_has_no_revision_and_no_slash() {
        let token = Token {
            revision: None,
            start: "a".to_owned(),
        };
        assert_eq!(token.encode(), written("-1", "a"));
    }

    #[test]
    fn faults_are_reported_in_the_words_of_kube_apiserver() {
        for (text, ending) in [
            ("a", "illegal base64 data at input byte 0"),
            ("e30=", "illegal base64 data at input byte 3"),
            (
                "aaaa",
                "invalid character 'i' looking for beginning of value",
            ),
            ("eyJ2Ig", "unexpected end of JSON input"),
            (
                "W10",
                "json: cannot unmarshal array into Go value of type storage.continueToken",
            ),
            (
                "eyJ2IjoieCJ9",
                "server does not recognize this encoded version x",
            ),
            (
                &written("1.5", "a"),
                "number 1.5 into Go struct field continueToken.rv of type int64",
            ),
            (
                &written("0", "a"),
                "incorrect encoded start resourceVersion (version meta.k8s.io/v1)",
            ),
            (
                &written("1", ""),
                "encoded start key empty (version meta.k8s.io/v1)",
            ),
            (
                &written("1", "../secrets"),
                "continue key is not valid: ../secrets",
            ),
            (&written("1", "a/"), "continue key is not valid: a/"),
        ] {
            let status = Token::decode(text).unwrap_err();
            assert!(
                status.code == 400 && status.message.ends_with(ending),
                "{text}: {status}"
            );
        }
    }

    proptest! {
        #![proptest_config(seeded())]

        #[test]
        fn a_token_survives_encoding(revision in prop::option::of(1..i64::MAX), key in "([a-z]+/)?[^/]+") {
            let token = Token { revision, start: key + "\0" };
            prop_assert_eq!(Token::decode(&token.encode()), Ok(token));
        }

        #[test]
        fn a_damaged_token_is_refused_or_stays_in_its_folder(at in 0..60usize, c: char, start in "[a./]{0,6}") {
            let mut text = written("7", &start);
            text.insert(at.min(text.len()), c);
            for token in [text, written("7", &start)].iter().flat_map(|text| Token::decode(text)) {
                prop_assert!(!token.start.starts_with('/') && token.start.split('/').all(|part| part != ".."));
            }
        }
    }
}
