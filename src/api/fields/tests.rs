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

#[test]
fn commas_join_terms_except_in_a_set_or_a_filter_or_after_a_backslash() {
    let text =
        r#"b=1, .a[?(@.x=="p,metadata.name=q]")].y in ( u , v\,w\) ),!.c\,d,.e=~\d{1\,2}\\,a=2"#;
    let selector = FieldSelector::parse(text).unwrap();
    assert_eq!(selector.to_string(), "a=2,b=1");
    assert_eq!(selector.required("metadata.name"), None);
    let terms = selector
        .paths
        .iter()
        .map(|term| (term.test.clone(), term.negated));
    assert_eq!(
        Vec::from_iter(terms),
        [
            (Test::OneOf(vec!["u".into(), "v,w)".into()]), false),
            (Test::Exists, true),
            (Test::Matches(r"\d{1,2}\\".into()), false),
        ]
    );
}

#[test]
fn a_malformed_path_term_is_refused_with_its_cause() {
    for (text, cause) in [
        (".a[0", "a bracket is not closed"),
        ("..a", "`..` is not supported"),
        (".a[0,1]", "only one index or key"),
        (".a[?(@.b==c)]", "needs quotes"),
        (".a[?(@.b=1)]", "a filter compares with"),
        (".a in (b", "a set is written"),
        (".a is b", "a path is followed by"),
        (".a}", "a path is followed by"),
        ("!.a=b", "stands alone"),
        (&".a".repeat(600), "at most 1024 bytes"),
        (&".a,".repeat(17), "at most 16 terms"),
    ] {
        let refusal = FieldSelector::parse(text).unwrap_err();
        assert!(refusal.message.contains(cause), "{text}: {refusal:?}");
        assert!(refusal.code == 400 && FieldSelector::has_paths(text));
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
    fn what_access_is_decided_by_is_a_selector_with_the_same_own_terms(
        text in r#"([.!,=\\ \[\]"()é]|a| in |a=b,){0,12}"#,
    ) {
        if let Ok(selector) = FieldSelector::parse(&text) {
            prop_assert_eq!(FieldSelector::has_paths(&text), !selector.paths.is_empty());
            let own = FieldSelector::parse(&selector.to_string()).unwrap();
            prop_assert!(own.paths.is_empty() && own.terms.len() == selector.terms.len());
            prop_assert!(own.terms.iter().all(|term| selector.terms.contains(term)));
        }
    }

    #[test]
    fn any_text_is_parsed_or_refused(text in r"[aé=!,\\ ]{0,12}") {
        prop_assert!(FieldSelector::parse(&text).err().is_none_or(|status| status.code == 400));
    }
}
