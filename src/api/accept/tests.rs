//! Negotiation, header by header.

use proptest::prelude::*;

use super::*;
use crate::api::seeded;

#[test]
fn the_best_usable_clause_wins() {
    const TABLE: &str = "application/json;as=Table;v=v1;g=meta.k8s.io";
    let (json, protobuf) = (Some(Format::Json), Some(Format::Protobuf));
    for (accept, built_in, custom) in [
        ("", json, json),
        ("text/html, */*;q=0.8", json, json),
        (&format!("{TABLE},{JSON}"), json, json),
        (&format!("{PROTOBUF}, {JSON}"), protobuf, json),
        (&format!("{PROTOBUF};q=0.5, {JSON}"), json, json),
        (&format!("*/*, {PROTOBUF};q=0.5"), protobuf, json),
        (&format!("{PROTOBUF};stream=watch"), protobuf, None),
        ("application/*", None, json),
        ("application/json;stream=x", None, None),
        ("text/html", None, None),
        (TABLE, json, json),
        (&TABLE.replace(JSON, PROTOBUF), None, None),
    ] {
        assert_eq!(
            negotiate(Some(accept), true, Verb::List)
                .ok()
                .map(|a| a.form.format),
            built_in,
            "{accept}"
        );
        assert_eq!(
            negotiate(Some(accept), false, Verb::List)
                .ok()
                .map(|a| a.form.format),
            custom,
            "{accept}"
        );
    }
}

#[test]
fn drop_knows_only_managed_fields_and_overlooks_other_targets() {
    for (parameter, is_kept) in [
        ("drop=metadata.managedFields", false),
        ("drop=metadata.managedFields+spec.unknown", false),
        ("drop=spec.unknown++metadata.managedFields", false),
        ("drop=spec.unknown", true),
        ("drop=metadata.managedFields.time", true),
        ("drop=", true),
        ("drop", true),
    ] {
        let accepted = negotiate(Some(&format!("{JSON};{parameter}")), true, Verb::Get).unwrap();
        assert_eq!(accepted.form.managed_fields, is_kept, "{parameter}");
    }
}

#[test]
fn a_refusal_offers_what_the_verb_has() {
    assert!(
        negotiate(Some("text/html"), true, Verb::List)
            .unwrap_err()
            .message
            .ends_with(STREAMS)
    );
    assert!(
        negotiate(Some("text/html"), true, Verb::Get)
            .unwrap_err()
            .message
            .ends_with(OFFERED)
    );
    assert!(
        negotiate(Some(YAML), true, Verb::Watch)
            .unwrap_err()
            .message
            .ends_with(STREAMS)
    );
}

#[test]
fn the_parameter_outweighs_the_user_agent() {
    assert!(wants_pretty(None, Some("curl/8.5.0")) && wants_pretty(Some(true), None));
    assert!(!wants_pretty(Some(false), Some("curl/8.5.0")) && !wants_pretty(None, Some("kubectl")));
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn a_custom_resource_is_never_protobuf(
        accept in r"(application/json|application/vnd\.kubernetes\.protobuf|\*/\*|;q=(NaN|0\.5|)|[,;=é ]){0,8}"
    ) {
        prop_assert_ne!(negotiate(Some(&accept), false, Verb::Watch).map(|a| a.form.format), Ok(Format::Protobuf));
    }
}
