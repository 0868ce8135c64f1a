//! Custom resources: pruning, defaulting, other versions and Go's numbers.

use serde_json::json;

use super::*;
use crate::api::custom::CustomSchema;

pub fn widgets(version: &str) -> Resource {
    let v1 = json!({"properties": {"spec": {"properties": {
        "size": {"default": 3},
        "color": {},
        "note": {"nullable": true, "default": "none"},
        "parts": {"items": {"properties": {"count": {"default": 1}}}},
        "tags": {"additionalProperties": {"properties": {"on": {}}}},
        "free": {"x-kubernetes-preserve-unknown-fields": true},
        "pod": {"x-kubernetes-embedded-resource": true},
    }}}});
    let v2 = json!({"properties": {"spec": {"properties": {"size": {}, "shape": {"default": "round"}}}}});
    let definition = CustomSchema {
        served: version.into(),
        schemas: vec![("v1".into(), v1), ("v2".into(), v2)],
        preserve_unknown_fields: false,
        columns: Vec::new(),
        has_scale: false,
    };
    Resource {
        custom: Some(Arc::new(definition)),
        ..resource(&format!("example.com/{version}"), "Widget")
    }
}

pub fn widget(spec: &str) -> Vec<u8> {
    let metadata = r#"{"name":"w","labels":{"a":"\u0062"},"creationTimestamp":null,"junk":1}"#;
    format!(
        r#"{{"spec":{spec},"kind":"Widget","apiVersion":"example.com/v1","metadata":{metadata}}}"#
    )
    .into()
}

fn served(version: &str, spec: &str) -> String {
    let metadata = r#"{"generation":1,"labels":{"a":"b"},"name":"w","resourceVersion":"7"}"#;
    format!(
        r#"{{"apiVersion":"example.com/{version}","kind":"Widget","metadata":{metadata},"spec":{spec}}}"#
    )
}

#[test]
fn an_object_is_pruned_and_defaulted_on_read() {
    let stored = r#"{"old":1,"size":null,"color":null,"note":null,"parts":[{"x":1}],"tags":{"t":{"on":true,"x":1}},
        "pod":{"kind":"Pod","metadata":{"name":"p","x":1},"x":1},"free":{"z":[{"y":null}]}}"#;
    let expected = concat!(
        r#"{"free":{"z":[{"y":null}]},"note":null,"parts":[{"count":1}],"#,
        r#""pod":{"kind":"Pod","metadata":{"name":"p"}},"size":3,"tags":{"t":{"on":true}}}"#
    );
    assert_eq!(
        serve(&widgets("v1"), &widget(stored)),
        served("v1", expected)
    );
}

#[test]
fn another_version_is_pruned_by_its_own_schema_but_not_defaulted_by_it() {
    assert_eq!(
        serve(&widgets("v2"), &widget(r#"{"color":"red"}"#)),
        served("v2", r#"{"size":3}"#)
    );
}

#[test]
fn a_conversion_webhook_leaves_only_the_stored_version() {
    let hooked = |version| Resource {
        needs_conversion: Some("a webhook converts it".into()),
        ..widgets(version)
    };
    assert!(check(Some(&hooked("v1")), &widget("{}")).is_ok());
    let error = check(Some(&hooked("v2")), &widget("{}")).unwrap_err();
    assert!(
        matches!(&error, DecodeError::NeedsConversion { reason, .. } if reason.contains("webhook"))
    );
}

#[test]
fn numbers_are_written_as_go_writes_them() {
    let value = widget(
        r#"{"free":[1.0,1e20,1e21,0.000001,15e-8,-9223372036854775808,18446744073709551615]}"#,
    );
    let expected =
        "[1,100000000000000000000,1e+21,0.000001,1.5e-7,-9223372036854775808,18446744073709552000]";
    assert!(serve(&widgets("v1"), &value).contains(expected));
}

#[test]
fn no_key_is_special_to_the_parser() {
    let free = r#"{"$serde_json::private::RawValue":"["}"#;
    assert!(serve(&widgets("v1"), &widget(&format!(r#"{{"free":{free}}}"#))).contains(free));
}

#[test]
fn selectors_see_defaults_and_labels_need_no_definition() {
    let value = widget("{}");
    assert_eq!(select(&widgets("v1"), &value, &["spec.size"], ""), "3");
    assert_eq!(select(&widgets("v1"), &value, &["spec.color"], ""), "");
    let object = Object::open(None, &value).unwrap();
    assert_eq!(
        (object.name(), object.uid(), object.label("a")),
        ("w".into(), "".into(), Some("b".into()))
    );
}

#[test]
fn a_list_has_its_keys_sorted() {
    let (widgets, value) = (widgets("v1"), widget("{}"));
    let tail = r#""kind":"WidgetList","metadata":{"continue":"next","remainingItemCount":3,"resourceVersion":"9"}"#;
    let expected = format!(
        "{{\"apiVersion\":\"example.com/v1\",\"items\":[{}],{tail}}}\n",
        serve(&widgets, &value)
    );
    assert_eq!(
        replies::list(&encoder(&widgets, Format::Json), &[&value]),
        expected.as_bytes()
    );
}
