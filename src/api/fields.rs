//! Field selectors: `spec.nodeName=n1,status.phase!=Failed`.

use std::borrow::Cow;
use std::fmt;

use super::go;
use super::resource::{Resource, SelectableField};
use super::status::Status;

/// Terms that must all hold, as the caller wrote them. The default selects everything.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct FieldSelector(Vec<Term<String>>);

/// A field selector that has been checked against one resource.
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
        let mut escaped = false;
        let mut parts: Vec<&str> = text
            .split(|c| {
                let separates = c == ',' && !escaped;
                escaped = c == '\\' && !escaped;
                separates
            })
            .collect();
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
        Ok(Self(terms))
    }

    /// The selector for one name.
    pub(super) fn name(name: &str) -> Self {
        Self(vec![Term {
            field: "metadata.name".to_owned(),
            equal: true,
            value: name.to_owned(),
        }])
    }

    /// Whether it selects everything.
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// The value that every selected object has in this field.
    pub fn required(&self, field: &str) -> Option<&str> {
        let term = self.0.iter().find(|term| term.equal && term.field == field);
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
        self.0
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
        ) in self.0.iter().enumerate()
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

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::api::{builtin, seeded};

    fn bind(text: &str, api_version: &str, plural: &str) -> Result<BoundFields, Status> {
        FieldSelector::parse(text)?.bind(&builtin::named(api_version, plural))
    }

    #[test]
    fn terms_are_sorted_and_unescaped_but_not_trimmed() {
        let selector = FieldSelector::parse(r"c== 3,b!=,a=x\,y\=\\,=,").unwrap();
        assert_eq!(selector.to_string(), r"a=x\,y\=\\,b!=,c= 3");
    }

    #[test]
    fn an_alias_selects_by_the_field_behind_it() {
        let bound = bind("spec.host=n1,status.phase!=Failed", "v1", "pods").unwrap();
        assert_eq!(bound.required("spec.nodeName"), Some("n1"));
        let selects = |node: &str, phase: &str| {
            bound.matches(|field| {
                if field.label == "spec.nodeName" {
                    node
                } else {
                    phase
                }
                .into()
            })
        };
        assert!(selects("n1", "Running") && !selects("n1", "Failed") && !selects("n2", "Running"));
    }

    #[test]
    fn faults_are_reported_in_the_words_of_kube_apiserver() {
        for (text, api_version, plural, message) in [
            (
                "b=1,a",
                "v1",
                "pods",
                "invalid selector: 'b=1,a'; can't understand 'a'",
            ),
            (
                "a===",
                "v1",
                "pods",
                "invalid field selector: unescaped character in value: 61",
            ),
            (
                r"a=\n",
                "v1",
                "pods",
                r"invalid field selector: invalid escape sequence: \n",
            ),
            (
                "metadata.namespace=",
                "v1",
                "nodes",
                "field label not supported: metadata.namespace",
            ),
            (
                "z=",
                "batch/v1",
                "jobs",
                r#"field label "z" not supported for Job"#,
            ),
            (
                "z=",
                "v1",
                "configmaps",
                r#""z" is not a known field selector: only "metadata.name", "metadata.namespace""#,
            ),
        ] {
            assert_eq!(
                bind(text, api_version, plural),
                Err(Status::bad_request(message))
            );
        }
    }

    proptest! {
        #![proptest_config(seeded())]

        #[test]
        fn any_name_survives_its_own_selector(name in r"[aé=!,\\ ]{0,8}") {
            let selector = FieldSelector::name(&name);
            prop_assert_eq!(FieldSelector::parse(&selector.to_string()), Ok(selector));
        }

        #[test]
        fn any_text_is_parsed_or_refused(text in r"[aé=!,\\ ]{0,12}") {
            prop_assert!(FieldSelector::parse(&text).err().is_none_or(|status| status.code == 400));
        }
    }
}
