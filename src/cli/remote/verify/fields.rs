//! The fields in which two objects differ.

use std::collections::BTreeSet;
use std::fmt;

use serde::Serialize;
use serde_json::Value;

const LONGEST_VALUE: usize = 80;

/// The values are JSON, cut short; `absent`; or, in a Secret, `hidden`.
#[derive(Serialize)]
pub struct Field {
    path: String,
    apiserver: String,
    watchcache: String,
}

impl fmt::Display for Field {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (path, theirs, ours) = (&self.path, &self.apiserver, &self.watchcache);
        write!(
            f,
            "{path}: {theirs} in kube-apiserver, {ours} in watchcache"
        )
    }
}

/// No value of a Secret is shown, wherever it is: an annotation often repeats the data.
pub fn differences(theirs: &Value, ours: &Value, is_secret: bool) -> Vec<Field> {
    let show = |value: Option<&Value>| match value.map(Value::to_string) {
        None => "absent".into(),
        Some(_) if is_secret => "hidden".into(),
        Some(json) if json.len() <= LONGEST_VALUE => json,
        Some(json) => format!("{}...", &json[..json.floor_char_boundary(LONGEST_VALUE)]),
    };
    let mut fields = Vec::new();
    walk("", Some(theirs), Some(ours), &mut |path, theirs, ours| {
        fields.push(Field {
            path: path.into(),
            apiserver: show(theirs),
            watchcache: show(ours),
        });
    });
    fields
}

fn walk(
    path: &str,
    theirs: Option<&Value>,
    ours: Option<&Value>,
    found: &mut impl FnMut(&str, Option<&Value>, Option<&Value>),
) {
    match (theirs, ours) {
        _ if theirs == ours => {}
        (Some(Value::Object(theirs)), Some(Value::Object(ours))) => {
            for name in BTreeSet::from_iter(theirs.keys().chain(ours.keys())) {
                walk(
                    &format!("{path}.{name}"),
                    theirs.get(name),
                    ours.get(name),
                    found,
                );
            }
        }
        (Some(Value::Array(theirs)), Some(Value::Array(ours))) => {
            for index in 0..theirs.len().max(ours.len()) {
                walk(
                    &format!("{path}[{index}]"),
                    theirs.get(index),
                    ours.get(index),
                    found,
                );
            }
        }
        _ => found(path, theirs, ours),
    }
}
