//! `--sort-by`, in kubectl's order.

use std::cmp::Ordering;

use anyhow::{Context, bail};
use serde_json::Value;

use crate::api::jsonpath::{Path, SyntaxError};
use crate::cli::remote::print::PATH_FAULTS;
use crate::codec::Quantity;

#[derive(Clone)]
pub struct SortBy(Path);

impl SortBy {
    pub fn parse(text: &str) -> Result<Self, SyntaxError> {
        Path::relaxed(text).map(Self)
    }

    /// The first match, or null.
    pub fn key(&self, object: &Value, name: &str) -> anyhow::Result<Value> {
        let found = self.0.find(object);
        let found = found.with_context(|| format!("--sort-by fails on {name:?}: {PATH_FAULTS}"))?;
        match found.first() {
            Some(Value::Array(_) | Value::Object(_)) => {
                bail!("--sort-by finds a list or a map in {name:?}; name one value inside it")
            }
            first => Ok(first.copied().cloned().unwrap_or_default()),
        }
    }
}

/// Null comes first, and equal keys keep their order. Strings count as quantities only if all of
/// them are: deciding that for each pair would give no consistent order.
pub fn sort<T>(items: &mut [T], key: fn(&T) -> &Value) {
    let mut strings = items.iter().filter_map(|item| key(item).as_str());
    let are_quantities = strings.all(|text| quantity(text).is_some());
    items.sort_by(|a, b| match (key(a), key(b)) {
        (Value::String(a), Value::String(b)) if are_quantities => quantity(a).cmp(&quantity(b)),
        (Value::String(a), Value::String(b)) => a.cmp(b),
        (a, b) => by_number(a, b),
    });
}

/// Go would read the names `m` and `e1` as zero.
fn quantity(text: &str) -> Option<i128> {
    let digits = text.trim_start_matches(['+', '-', '.']);
    let has_number = digits.starts_with(|c: char| c.is_ascii_digit());
    Some(Quantity::parse(text).filter(|_| has_number)?.nanos)
}

/// A port may be a number in one object and a name in the next, so the types have an order too.
fn by_number(a: &Value, b: &Value) -> Ordering {
    let rank = |value: &Value| match value {
        Value::Null => (0, 0.0),
        Value::Bool(flag) => (1, f64::from(*flag)),
        Value::Number(number) => (2, number.as_f64().unwrap_or_default()),
        _ => (3, 0.0),
    };
    rank(a).partial_cmp(&rank(b)).unwrap_or(Ordering::Equal)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn keys_that_kubectl_cannot_compare_have_an_order() {
        let sorted = json!([null, false, true, -1, 0.5, 80, "1Gi", "2", "http"]);
        let mut keys = sorted.as_array().unwrap().clone();
        keys.reverse();
        sort(&mut keys, |key| key);
        assert_eq!(json!(keys), sorted);
    }
}
