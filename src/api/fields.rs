//! Field selectors: `spec.nodeName=n1,status.phase!=Failed`.

mod path;
#[cfg(test)]
mod tests;

use std::borrow::Cow;
use std::fmt;

pub use self::path::{PathTerm, Test};
use super::go;
use super::resource::{Resource, SelectableField};
use super::status::Status;

const MOST_PATH_TERMS: usize = 16;

/// Terms that must all hold, as the caller wrote them. The default selects everything.
///
/// Only Kubernetes' own terms are displayed or [`required`](Self::required): access is decided by those.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct FieldSelector {
    terms: Vec<Term<String>>,
    pub paths: Vec<PathTerm>,
}

/// Kubernetes' own terms of a field selector, once they have been checked against one resource.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct BoundFields(Vec<Term<SelectableField>>);

#[derive(Debug, Clone, PartialEq)]
struct Term<F> {
    field: F,
    equal: bool,
    value: String,
}

impl FieldSelector {
    /// Parses a selector, or gives kube-apiserver's 400.
    pub fn parse(text: &str) -> Result<Self, Status> {
        let (mut parts, mut paths, mut rest) = (Vec::new(), Vec::new(), text);
        while !rest.is_empty() {
            if !PathTerm::begins(rest) {
                let part;
                (part, rest) = split_term(rest);
                parts.push(part);
            } else if paths.len() < MOST_PATH_TERMS {
                let term;
                (term, rest) = PathTerm::take(rest)?;
                paths.push(term);
            } else {
                return Err(Status::bad_request(format!(
                    "invalid field selector: at most {MOST_PATH_TERMS} terms may be paths"
                )));
            }
        }
        // Kubernetes sorts the terms, which decides the fault that it reports first.
        parts.sort_unstable();
        let mut terms = Vec::new();
        for part in parts.into_iter().filter(|part| !part.is_empty()) {
            let Some((left, right)) = part.split_once('=') else {
                let message = format!("invalid selector: '{text}'; can't understand '{part}'");
                return Err(Status::bad_request(message));
            };
            let (field, equal, value) = match left.strip_suffix('!') {
                Some(field) => (field, false, right),
                None => (left, true, right.strip_prefix('=').unwrap_or(right)),
            };
            let value = unescape(value)
                .map_err(|fault| Status::bad_request(format!("invalid field selector: {fault}")))?;
            // A bare `=` is no term at all.
            if !(field.is_empty() && value.is_empty()) {
                terms.push(Term {
                    field: field.to_owned(),
                    equal,
                    value,
                });
            }
        }
        Ok(Self { terms, paths })
    }

    /// Whether `text` has a term that begins with a dot, sound or not.
    pub fn has_paths(mut text: &str) -> bool {
        while !text.is_empty() && !PathTerm::begins(text) {
            text = split_term(text).1;
        }
        !text.is_empty()
    }

    /// The selector for one name.
    pub(super) fn name(name: &str) -> Self {
        let term = Term {
            field: "metadata.name".to_owned(),
            equal: true,
            value: name.to_owned(),
        };
        Self {
            terms: vec![term],
            paths: Vec::new(),
        }
    }

    /// Whether it has none of Kubernetes' own terms.
    pub fn is_empty(&self) -> bool {
        self.terms.is_empty()
    }

    /// The value that every selected object has in this field.
    pub fn required(&self, field: &str) -> Option<&str> {
        let term = self
            .terms
            .iter()
            .find(|term| term.equal && term.field == field);
        term.map(|term| &*term.value)
    }

    /// Looks up each field in `resource`; 400 if one cannot be selected by.
    pub fn bind(&self, resource: &Resource) -> Result<BoundFields, Status> {
        let bind = |term: &Term<String>| {
            let field = resource
                .fields
                .iter()
                .find(|field| field.label == term.field);
            let field = field.ok_or_else(|| unsupported(resource, &term.field))?;
            // An alias reads the same paths as a field before it.
            let field = resource
                .fields
                .iter()
                .find(|f| f.paths == field.paths)
                .unwrap_or(field);
            Ok(Term {
                field: field.clone(),
                equal: term.equal,
                value: term.value.clone(),
            })
        };
        self.terms
            .iter()
            .map(bind)
            .collect::<Result<_, _>>()
            .map(BoundFields)
    }
}

impl BoundFields {
    /// Whether it selects everything.
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Whether it selects the object whose fields `field` reads.
    pub fn matches<'a>(&self, field: impl Fn(&SelectableField) -> Cow<'a, str>) -> bool {
        self.0
            .iter()
            .all(|term| (field(&term.field) == term.value) == term.equal)
    }

    /// The value that every selected object has in this field. It is the caller's text: pass it
    /// through [`validate_segment`](super::path::validate_segment) before it becomes part of a key.
    pub fn required(&self, label: &str) -> Option<&str> {
        self.0
            .iter()
            .find(|term| term.equal && term.field.label == label)
            .map(|term| &*term.value)
    }
}

impl fmt::Display for FieldSelector {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (
            index,
            Term {
                field,
                equal,
                value,
            },
        ) in self.terms.iter().enumerate()
        {
            let comma = if index == 0 { "" } else { "," };
            let operator = if *equal { "=" } else { "!=" };
            let value = value
                .replace('\\', r"\\")
                .replace(',', r"\,")
                .replace('=', r"\=");
            write!(f, "{comma}{field}{operator}{value}")?;
        }
        Ok(())
    }
}

/// One of Kubernetes' own terms, and what follows its comma.
fn split_term(text: &str) -> (&str, &str) {
    let mut escaped = false;
    let separates = |c| {
        let separates = c == ',' && !escaped;
        escaped = c == '\\' && !escaped;
        separates
    };
    text.split_once(separates).unwrap_or((text, ""))
}

fn unescape(text: &str) -> Result<String, String> {
    let mut value = String::with_capacity(text.len());
    let mut chars = text.chars();
    while let Some(c) = chars.next() {
        value.push(match c {
            '\\' => match chars.next() {
                Some(c @ ('\\' | ',' | '=')) => c,
                other => {
                    return Err(format!(
                        "invalid escape sequence: \\{}",
                        String::from_iter(other)
                    ));
                }
            },
            ',' | '=' => return Err(format!("unescaped character in value: {}", u32::from(c))),
            _ => c,
        });
    }
    Ok(value)
}

/// kube-apiserver has four ways to say this.
fn unsupported(resource: &Resource, label: &str) -> Status {
    let only_metadata = resource
        .fields
        .iter()
        .all(|field| field.label.starts_with("metadata."));
    Status::bad_request(match (&*resource.group, &*resource.plural) {
        ("batch", "jobs") => format!("field label {} not supported for Job", go::quote(label)),
        ("resource.k8s.io", "resourceslices") => format!(
            "field label not supported for {}, Kind=ResourceSlice: {label}",
            resource.api_version()
        ),
        _ if only_metadata && resource.custom.is_none() => format!(
            r#"{} is not a known field selector: only "metadata.name", "metadata.namespace""#,
            go::quote(label)
        ),
        _ => format!("field label not supported: {label}"),
    })
}
