//! The fields in which two objects differ, but for those that the user ignores.

use std::collections::{BTreeSet, HashMap};
use std::fmt;
use std::str::FromStr;

use serde::Serialize;
use serde_json::Value;

use crate::api::jsonpath::{self, Path};

const LONGEST_VALUE: usize = 80;

/// The values are JSON, cut short; `absent`; or, in a Secret, `hidden`.
#[derive(Clone, Serialize)]
pub struct Field {
    path: String,
    apiserver: String,
    watchcache: String,
    /// The path as `--ignore` takes it, with `[*]` for each index.
    #[serde(skip)]
    pub pattern: String,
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

/// A value of `--ignore`.
#[derive(Clone)]
pub struct Ignore {
    pub text: String,
    path: Path,
}

impl FromStr for Ignore {
    type Err = String;

    /// As in kubectl's custom columns, the braces and the first dot are optional.
    fn from_str(text: &str) -> Result<Self, String> {
        let text = text.trim();
        let bare = text.strip_prefix('{').and_then(|t| t.strip_suffix('}'));
        let bare = bare.unwrap_or(text);
        let dot = if bare.starts_with(['.', '[', '$']) {
            ""
        } else {
            "."
        };
        let fault = match format!("{dot}{bare}").parse::<Path>() {
            _ if bare.trim_matches(['.', '$']).is_empty() => "it names no field".into(),
            Ok(path) if path.is_futile() => "it has an unknown operator or an unquoted word".into(),
            Ok(path) => {
                return Ok(Self {
                    text: text.into(),
                    path,
                });
            }
            Err(error) => error.to_string(),
        };
        Err(format!(
            "{fault}; write a JSONPath such as .spec.containers[*].image"
        ))
    }
}

#[derive(Default)]
pub struct Differences {
    pub fields: Vec<Field>,
    /// The indexes of the ignored paths that hid a difference.
    pub ignored: BTreeSet<usize>,
}

/// No value of a Secret is shown, wherever it is: an annotation often repeats the data.
pub fn differences(
    theirs: &Value,
    ours: &Value,
    is_secret: bool,
    ignore: &[Ignore],
) -> Differences {
    let mut walk = Walk {
        is_secret,
        matched: HashMap::new(),
        found: Differences::default(),
    };
    if theirs != ours {
        for (index, ignore) in ignore.iter().enumerate() {
            let matches = [theirs, ours].map(|object| ignore.path.find(object));
            for value in matches.into_iter().flatten().flatten() {
                walk.matched.entry(value).or_insert(index);
            }
        }
        walk.compare("", "", Some(theirs), Some(ours));
    }
    walk.found
}

struct Walk {
    is_secret: bool,
    /// The values, by address, that an ignored path matches in either object; and which path.
    matched: HashMap<*const Value, usize>,
    found: Differences,
}

impl Walk {
    fn compare(&mut self, path: &str, pattern: &str, theirs: Option<&Value>, ours: Option<&Value>) {
        if theirs == ours {
            return;
        }
        let ignored = match (theirs, ours) {
            (Some(only), None) | (None, Some(only)) => self.covering(only),
            _ => theirs
                .into_iter()
                .chain(ours)
                .find_map(|v| self.matching(v)),
        };
        match (ignored, theirs, ours) {
            (Some(indexes), ..) => self.found.ignored.extend(indexes),
            (_, Some(Value::Object(theirs)), Some(Value::Object(ours))) => {
                for name in BTreeSet::from_iter(theirs.keys().chain(ours.keys())) {
                    let pattern = format!("{pattern}.{}", jsonpath::escape(name));
                    self.compare(
                        &format!("{path}.{name}"),
                        &pattern,
                        theirs.get(name),
                        ours.get(name),
                    );
                }
            }
            (_, Some(Value::Array(theirs)), Some(Value::Array(ours))) => {
                let pattern = format!("{pattern}[*]");
                for index in 0..theirs.len().max(ours.len()) {
                    self.compare(
                        &format!("{path}[{index}]"),
                        &pattern,
                        theirs.get(index),
                        ours.get(index),
                    );
                }
            }
            _ => self.found.fields.push(Field {
                path: path.into(),
                apiserver: self.show(theirs),
                watchcache: self.show(ours),
                pattern: pattern.into(),
            }),
        }
    }

    fn matching(&self, value: &Value) -> Option<Vec<usize>> {
        Some(vec![*self.matched.get(&std::ptr::from_ref(value))?])
    }

    /// A map that only one side has is no difference if all that it holds is ignored.
    fn covering(&self, value: &Value) -> Option<Vec<usize>> {
        self.matching(value).or_else(|| {
            let below = jsonpath::children(value).map(|child| self.covering(child));
            let below = below.collect::<Option<Vec<_>>>()?.concat();
            (!below.is_empty()).then_some(below)
        })
    }

    fn show(&self, value: Option<&Value>) -> String {
        match value.map(Value::to_string) {
            None => "absent".into(),
            Some(_) if self.is_secret => "hidden".into(),
            Some(json) if json.len() <= LONGEST_VALUE => json,
            Some(json) => format!("{}...", &json[..json.floor_char_boundary(LONGEST_VALUE)]),
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn an_ignored_path_hides_just_the_differences_at_and_below_it() {
        let theirs = json!({"m": {"labels": {"a.io/b": "1"}}, "c": [{"n": "x", "i": 1}, {"n": "y", "i": 1}]});
        let ours = json!({"m": {}, "c": [{"n": "x", "i": 2}, {"n": "y", "i": 2, "e": {}}]});
        let all = [".c[0].i", ".c[1].e", ".c[1].i", ".m.labels"];
        for (ignore, hidden) in [
            (".absent", &[][..]),
            (".c[1].e.below", &[]),
            ("c[*].i", &[".c[0].i", ".c[1].i"]),
            (r#"{.c[?(@.n=="y")]}"#, &[".c[1].e", ".c[1].i"]),
            (r".m.labels.a\.io/b", &[".m.labels"]),
            (".m", &[".m.labels"]),
        ] {
            let found = differences(&theirs, &ours, false, &[ignore.parse().unwrap()]);
            let paths = Vec::from_iter(found.fields.iter().map(|field| &*field.path));
            let left = Vec::from_iter(all.into_iter().filter(|path| !hidden.contains(path)));
            assert_eq!(paths, left, "{ignore}");
            assert_eq!(found.ignored.is_empty(), hidden.is_empty(), "{ignore}");
        }
        for bad in ["", ".", ".a[", ".a[?(@.b=1)]", ".a b"] {
            assert!(bad.parse::<Ignore>().is_err(), "{bad}");
        }
    }
}
