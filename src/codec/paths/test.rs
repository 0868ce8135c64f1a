//! What a path term asks of one value.

use std::cmp::Ordering;
use std::collections::BTreeSet;

use jiff::SignedDuration;
use regex::{Regex, RegexBuilder};
use serde_json::Value;

use crate::api::{fields, go};
use crate::codec::json::scalar_text;
use crate::codec::quantity::{Quantity, UNIT};

const MOST_PATTERN_BYTES: usize = 1024;
/// What a compiled pattern may take, and the states that a search keeps.
const PATTERN_MEMORY: usize = 192 << 10;
const SEARCH_MEMORY: usize = 64 << 10;

pub enum Test {
    Exists,
    OneOf(BTreeSet<String>),
    Matches(Regex),
    Amount(&'static [Ordering], i128),
    Time(&'static [Ordering], SignedDuration),
}

impl Test {
    pub fn new(test: &fields::Test) -> Result<Self, String> {
        Ok(match test {
            fields::Test::Exists => Self::Exists,
            fields::Test::OneOf(texts) => Self::OneOf(texts.iter().cloned().collect()),
            fields::Test::Matches(pattern) => Self::Matches(compile(pattern)?),
            fields::Test::Compares(orders, bound) => {
                let time =
                    go::parse_time(bound).or_else(|| go::parse_time(&format!("{bound}T00:00:00Z")));
                let found = amount(bound).map(|amount| Self::Amount(orders, amount));
                found.or(time.map(|time| Self::Time(orders, time))).ok_or(
                    "only a number, a quantity such as 0.5Gi, or a time such as 2026-01-31T12:00:00Z can be compared",
                )?
            }
        })
    }

    pub fn passes(&self, value: &Value) -> bool {
        let compares = |orders: &[Ordering], order: Option<Ordering>| {
            order.is_some_and(|order| orders.contains(&order))
        };
        match self {
            Self::Exists => true,
            Self::OneOf(texts) => scalar_text(value).is_some_and(|text| texts.contains(&*text)),
            Self::Matches(pattern) => {
                scalar_text(value).is_some_and(|text| pattern.is_match(&text))
            }
            Self::Amount(orders, bound) => {
                let own = match value {
                    Value::String(text) => amount(text),
                    _ if let Some(integer) = value.as_i64() => Some(i128::from(integer) * UNIT),
                    _ => value
                        .as_f64()
                        .map(|float| (float * UNIT as f64).round() as i128),
                };
                compares(orders, own.map(|own| own.cmp(bound)))
            }
            Self::Time(orders, bound) => {
                let own = value.as_str().and_then(go::parse_time);
                compares(orders, own.map(|own| own.cmp(bound)))
            }
        }
    }
}

fn compile(pattern: &str) -> Result<Regex, String> {
    if pattern.len() > MOST_PATTERN_BYTES {
        return Err(format!(
            "a pattern may have at most {MOST_PATTERN_BYTES} bytes"
        ));
    }
    let mut builder = RegexBuilder::new(pattern);
    let built = builder
        .size_limit(PATTERN_MEMORY)
        .dfa_size_limit(SEARCH_MEMORY)
        .build();
    built.map_err(|error| match error {
        regex::Error::CompiledTooBig(_) => {
            r"the pattern is too large; repeat less, or write [a-z0-9] for \w".to_owned()
        }
        // The lines before the last draw the pattern.
        other => {
            let text = other.to_string();
            let cause = text
                .lines()
                .last()
                .unwrap_or_default()
                .trim_start_matches("error: ");
            format!("the pattern is malformed: {cause}")
        }
    })
}

/// In billionths. Go takes a text with no digits for zero.
fn amount(text: &str) -> Option<i128> {
    let digits = text.trim_start_matches(['+', '-', '.']);
    let is_number = digits.starts_with(|c: char| c.is_ascii_digit());
    Some(Quantity::parse(text).filter(|_| is_number)?.nanos)
}
