//! A selector reads back from its own text, and what it gives an index is truly required.

use crate::api::fields::FieldSelector;
use crate::api::labels::LabelSelector;
use crate::codec::PathFilter;
use crate::{is_sound, pods};

pub fn holds(input: &[u8]) {
    let text = String::from_utf8_lossy(input);
    LabelSelector::parse(&text).map_or_else(|refusal| is_sound(&refusal), labels);
    FieldSelector::parse(&text).map_or_else(|refusal| is_sound(&refusal), fields);
}

fn labels(selector: LabelSelector) {
    assert_eq!(
        LabelSelector::parse(&selector.to_string()).as_ref(),
        Ok(&selector)
    );
    let required = |key: &str| selector.equalities().find(|(name, _)| *name == key);
    for (lacking, _) in selector.equalities().take(4) {
        let others = |key: &str| required(key).filter(|_| key != lacking);
        assert!(!selector.matches(|key| Some(others(key)?.1.into())));
    }
}

/// Path terms are refused or decided, and are never among those that access is decided by.
fn paths(selector: &FieldSelector) {
    const POD: &str = r#"{"apiVersion":"v1","kind":"Pod","metadata":{"name":"a","labels":{"a":"1"}},
        "spec":{"containers":[{"name":"a","ports":[{"containerPort":80}]},{"name":"b"}]}}"#;
    assert!(!FieldSelector::has_paths(&selector.to_string()));
    match PathFilter::new(&pods().clone().into(), &selector.paths) {
        Ok(filter) => _ = filter.matches(POD.into(), 1).unwrap(),
        Err(refusal) => is_sound(&refusal),
    }
}

fn fields(selector: FieldSelector) {
    if !selector.paths.is_empty() {
        paths(&selector);
    }
    let bound = match selector.bind(pods()) {
        Ok(bound) => bound,
        Err(refusal) => return is_sound(&refusal),
    };
    // Terms are sorted as they were written, so `a==b` and `a=b` may take different places.
    let again = FieldSelector::parse(&selector.to_string()).unwrap();
    assert_eq!(again.to_string().len(), selector.to_string().len());
    let again = again.bind(pods()).unwrap();
    let required = |label: &str| bound.required(label).unwrap_or_default();
    assert_eq!(
        again.matches(|field| required(&field.label).into()),
        bound.matches(|field| required(&field.label).into())
    );
    for changed in &pods().fields {
        if let Some(value) = bound.required(&changed.label) {
            assert!(!bound.matches(|field| match field.label == changed.label {
                true => format!("{value}x").into(),
                false => required(&field.label).into(),
            }));
        }
    }
}
