//! Reads an object's JSON as Go reads its struct: whatever is absent is the zero value.

use serde_json::Value;

pub use crate::api::jsonpath::at;

pub fn is_set(value: &Value, path: &str) -> bool {
    !at(value, path).is_null()
}

/// A string, or the digits of a number.
pub fn text(value: &Value, path: &str) -> String {
    match at(value, path) {
        Value::String(text) => text.clone(),
        Value::Number(number) => number.to_string(),
        _ => String::new(),
    }
}

/// The first of these texts that is not empty.
pub fn first(value: &Value, paths: &[&str]) -> String {
    let mut texts = paths.iter().map(|path| text(value, path));
    texts.find(|text| !text.is_empty()).unwrap_or_default()
}

pub fn or(text: String, other: &str) -> String {
    if text.is_empty() {
        other.to_owned()
    } else {
        text
    }
}

pub fn number(value: &Value, path: &str) -> i64 {
    at(value, path).as_i64().unwrap_or_default()
}

pub fn items<'a>(value: &'a Value, path: &str) -> &'a [Value] {
    at(value, path).as_array().map_or(&[], Vec::as_slice)
}

/// The entries of a map, in key order.
pub fn entries<'a>(
    value: &'a Value,
    path: &str,
) -> impl Iterator<Item = (&'a String, String)> + use<'a> {
    let members = at(value, path).as_object().into_iter().flatten();
    members.map(|(key, value)| (key, text(value, "")))
}

/// The size of a list or a map.
pub fn len(value: &Value, path: &str) -> i64 {
    let members = at(value, path)
        .as_object()
        .map_or(0, |members| members.len());
    (items(value, path).len() + members) as i64
}

pub fn each(value: &Value, path: &str, key: &str) -> Vec<String> {
    items(value, path)
        .iter()
        .map(|item| text(item, key))
        .collect()
}

/// The first element of the list at `path` with this `type`, or null.
pub fn of_type<'a>(value: &'a Value, path: &str, kind: &str) -> &'a Value {
    let found = items(value, path).iter().find(|item| item["type"] == kind);
    found.unwrap_or(&Value::Null)
}

pub fn condition<'a>(object: &'a Value, kind: &str) -> &'a Value {
    of_type(object, "status.conditions", kind)
}

pub fn holds(object: &Value, kind: &str) -> bool {
    condition(object, kind)["status"] == "True"
}

pub fn is_deleted(object: &Value) -> bool {
    is_set(object, "metadata.deletionTimestamp")
}

/// Joins the parts that are not empty.
pub fn joined(parts: &[impl AsRef<str>], separator: &str) -> String {
    let parts = parts
        .iter()
        .map(AsRef::as_ref)
        .filter(|part| !part.is_empty());
    parts.collect::<Vec<_>>().join(separator)
}

/// `a,b,c + 2 more...`
pub fn abridged(all: impl Iterator<Item = String>, most: usize, separator: &str) -> String {
    let mut all = all.fuse();
    let shown = all.by_ref().take(most).collect::<Vec<_>>().join(separator);
    match all.count() {
        0 => shown,
        more => format!("{shown} + {more} more..."),
    }
}

pub fn labels(map: &Value) -> String {
    let pairs: Vec<_> = entries(map, "")
        .map(|(key, value)| format!("{key}={value}"))
        .collect();
    or(pairs.join(","), "<none>")
}

/// A LabelSelector in the syntax of `labelSelector`.
pub fn selector(selector: &Value) -> String {
    let equalities = entries(selector, "matchLabels")
        .map(|(key, value)| (key.clone(), format!("{key}={value}")));
    let expressions = items(selector, "matchExpressions")
        .iter()
        .map(|expression| {
            let (key, mut values) = (text(expression, "key"), each(expression, "values", ""));
            values.sort();
            let term = match &*text(expression, "operator") {
                "Exists" => key.clone(),
                "DoesNotExist" => format!("!{key}"),
                operator => format!("{key} {} ({})", operator.to_lowercase(), values.join(",")),
            };
            (key, term)
        });
    let mut terms: Vec<_> = equalities.chain(expressions).collect();
    terms.sort_by(|a, b| a.0.cmp(&b.0));
    terms
        .into_iter()
        .map(|(_, term)| term)
        .collect::<Vec<_>>()
        .join(",")
}
