//! Protobuf to JSON, and the refusal of what is not an object.

use super::*;

fn number(number: u32, value: i64) -> Vec<u8> {
    written(|out| wire::put_number(number, value, out))
}

fn entry(number: u32, key: &str, value: impl AsRef<[u8]>) -> Vec<u8> {
    field(number, [field(1, key), field(2, value)].concat())
}

fn core(kind: &str, records: &[Vec<u8>]) -> String {
    serve(
        &resource("v1", kind),
        &envelope("v1", kind, &records.concat()),
    )
}

#[test]
fn strings_are_escaped_as_go_escapes_them() {
    let cases: [(&[u8], &str); 5] = [
        (
            b"a long run of plain text <&>",
            r#""a long run of plain text \u003c\u0026\u003e""#,
        ),
        (
            b"\"\\\n\r\t\x08\x0c\x00\x1f\x7f",
            "\"\\\"\\\\\\n\\r\\t\\b\\f\\u0000\\u001f\x7f\"",
        ),
        ("é€😀\u{2028}\u{2029}".as_bytes(), r#""é€😀\u2028\u2029""#),
        (b"\xff\x80a\xe2\x82", r#""\ufffd\ufffda\ufffd\ufffd""#),
        (
            b"\xed\xa0\x80\xc0\x80",
            r#""\ufffd\ufffd\ufffd\ufffd\ufffd""#,
        ),
    ];
    for (raw, expected) in cases {
        assert_eq!(text(|out| json::write_string(raw, out)), expected);
    }
}

#[test]
fn embedded_json_is_compacted_and_escaped_but_not_reordered() {
    let raw = b"{ \"b\" : [1.0, \"x <\\\" y\xff\"],\n\"a\":{}}";
    let expected = r#"{"b":[1.0,"x \u003c\" y\ufffd"],"a":{}}"#;
    assert_eq!(text(|out| json::write_raw(raw, out).unwrap()), expected);
}

#[test]
fn maps_are_sorted_and_the_last_of_equal_keys_counts() {
    let entries = [
        entry(2, "b", "1"),
        entry(2, "a", "2"),
        entry(2, "b", "3"),
        field(2, ""),
    ];
    let expected = r#"{"metadata":{"resourceVersion":"7"},"data":{"":"","a":"2","b":"3"}}"#;
    assert_eq!(core("ConfigMap", &entries), expected);
}

#[test]
fn repeated_messages_merge_and_repeated_strings_replace() {
    let first = field(
        1,
        [field(1, "old"), field(2, "gone"), entry(11, "k", "old")].concat(),
    );
    let second = field(
        1,
        [
            field(1, "new"),
            field(2, ""),
            entry(11, "k", "new"),
            entry(11, "a", "b"),
        ]
        .concat(),
    );
    let value = envelope("v1", "ConfigMap", &[first, number(4, 0), second].concat());
    assert_eq!(
        serve(&resource("v1", "ConfigMap"), &value),
        r#"{"metadata":{"name":"new","resourceVersion":"7","labels":{"a":"b","k":"new"}},"immutable":false}"#
    );
    let object = Object::open(None, &value).unwrap();
    let mut labels = Vec::new();
    object.for_each_label(|key, value| labels.push(format!("{key}={value}")));
    assert_eq!(labels, ["a=b", "k=new"]);
    assert_eq!(
        (object.name(), object.label("k"), object.label("z")),
        ("new".into(), Some("new".into()), None)
    );
}

#[test]
fn numbers_may_be_packed_or_not() {
    let groups = [number(4, -1), field(4, [1, 0xac, 2]), number(4, 5)].concat();
    let served = core("Pod", &[field(2, field(14, groups))]);
    assert!(
        served.contains(r#""securityContext":{"supplementalGroups":[-1,1,300,5]}"#),
        "{served}"
    );
}

#[test]
fn times_keep_their_precision_and_zero_is_null() {
    let cases = [
        (
            schema::Type::Time,
            "2024-02-29T23:59:59.9+01:00",
            r#""2024-02-29T22:59:59Z""#,
        ),
        (
            schema::Type::Time,
            "9999-12-31T23:59:59Z",
            r#""9999-12-31T23:59:59Z""#,
        ),
        (schema::Type::Time, "0001-01-01T00:00:00Z", "null"),
        (
            schema::Type::MicroTime,
            "1969-12-31T23:59:59.000120999Z",
            r#""1969-12-31T23:59:59.000120Z""#,
        ),
    ];
    for (ty, given, expected) in cases {
        let payload = written(|out| time::write_protobuf(ty, given, out).unwrap());
        assert_eq!(
            text(|out| time::write_json(ty, &payload, out).unwrap()),
            expected
        );
    }
}

#[test]
fn an_unknown_field_is_reported_and_kept_in_protobuf() {
    let (maps, unknown) = (resource("v1", "ConfigMap"), field(99, "new"));
    let value = envelope(
        "v1",
        "ConfigMap",
        &[field(1, field(1, "a")), unknown.clone()].concat(),
    );
    assert_eq!(
        check(Some(&maps), &value),
        Ok(Checked {
            unknown_fields: true,
            needs_defaults: false
        })
    );
    assert_eq!(
        serve(&maps, &value),
        r#"{"metadata":{"name":"a","resourceVersion":"7"}}"#
    );
    let item = written(|out| {
        encoder(&maps, Format::Protobuf)
            .item(&value, 7, out)
            .unwrap()
    });
    assert_eq!(
        item,
        [field(1, [field(1, "a"), field(6, "7")].concat()), unknown].concat()
    );
}

#[test]
fn a_bad_value_is_refused_with_its_cause() {
    let pod = |body: Vec<u8>| envelope("v1", "Pod", &body);
    let cases = [
        (Vec::new(), "is empty"),
        (b"k8s:enc:aescbc:v1:key1:...".to_vec(), "encrypted at rest"),
        (b"hello".to_vec(), "neither Kubernetes protobuf nor"),
        (br#"{"kind":"Pod""#.to_vec(), "bad JSON"),
        (
            br#"{"kind":"Pod","apiVersion":"v1","metadata":["a"]}"#.to_vec(),
            "an object as metadata",
        ),
        (store("v1", "Pod", "{}")[..30].to_vec(), "cut short"),
        (
            store("v1", "Secret", "{}"),
            r#""v1 Secret", where a "v1 Pod" belongs"#,
        ),
        (
            envelope("v9", "Pod\n", b"\n\0"),
            r#"the kind "Pod\n" of "v9" is unknown"#,
        ),
        (
            pod(field(2, number(10, 1))),
            "spec.nodeName: protobuf field 10 has the wrong wire type",
        ),
        (
            pod(field(1, field(8, number(1, i64::MAX)))),
            "metadata.creationTimestamp: the time is outside",
        ),
        (
            pod(field(1, field(17, field(7, field(1, r#"{"a":{}"#))))),
            "metadata.managedFields.fieldsV1: bad JSON",
        ),
    ];
    let pods = resource("v1", "Pod");
    for (value, cause) in cases {
        let error = check(Some(&pods), &value).unwrap_err().to_string();
        assert!(error.contains(cause), "{error}");
        let mut out = b"kept".to_vec();
        let error = encoder(&pods, Format::Json)
            .item(&value, 7, &mut out)
            .unwrap_err()
            .to_string();
        assert!(error.contains(cause), "{error}");
        assert_eq!(out, b"kept");
    }
}

#[test]
fn nesting_is_served_up_to_the_limit_and_refused_beyond_it() {
    let (version, kind) = ("apiextensions.k8s.io/v1", "CustomResourceDefinition");
    let nested = |depth: usize| {
        let schema = (5..depth).fold(field(5, "object"), |inner, _| entry(29, "a", inner));
        envelope(
            version,
            kind,
            &field(2, field(7, field(4, field(1, schema)))),
        )
    };
    let definitions = resource(version, kind);
    let deepest = serve(&definitions, &nested(Nesting::DEFAULT.left()));
    assert_eq!(
        deepest.matches("properties").count(),
        Nesting::DEFAULT.left() - 5
    );
    let too_deep = nested(Nesting::DEFAULT.left() + 1);
    assert!(
        check(Some(&definitions), &too_deep)
            .unwrap_err()
            .to_string()
            .contains("128 levels deep")
    );

    let schema = format!("{}{{}}{}", r#"{"items":"#.repeat(200), "}".repeat(200));
    let json = format!(
        r#"{{"kind":"{kind}","apiVersion":"{version}","metadata":{{}},"spec":{{"versions":[{{"schema":{{"openAPIV3Schema":{schema}}}}}]}}}}"#
    );
    assert!(
        check(Some(&definitions), json.as_bytes())
            .unwrap_err()
            .to_string()
            .contains("128 levels deep")
    );
}

#[test]
fn selectors_see_strings_flags_and_numbers() {
    let pods = resource("v1", "Pod");
    let json = r#"{"kind":"Pod","apiVersion":"v1","metadata":{"name":"a","namespace":"b"},
        "spec":{"nodeName":"n","hostNetwork":true,"priority":-2}}"#;
    for value in [store("v1", "Pod", json), json.into()] {
        assert_eq!(select(&pods, &value, &["metadata.namespace"], ""), "b");
        assert_eq!(
            select(&pods, &value, &["spec.hostname", "spec.nodeName"], ""),
            "n"
        );
        assert_eq!(
            select(&pods, &value, &["spec.hostNetwork"], "false"),
            "true"
        );
        assert_eq!(select(&pods, &value, &["spec.hostPID"], "false"), "false");
        assert_eq!(select(&pods, &value, &["spec.priority"], "0"), "-2");
        assert_eq!(select(&pods, &value, &[], ""), "");
    }
}

#[test]
fn the_deepest_value_allowed_is_rendered_within_the_stack() {
    let (version, kind) = ("apiextensions.k8s.io/v1", "CustomResourceDefinition");
    let most = Nesting::MOST.left();
    let default = field(8, field(1, ["[".repeat(most), "]".repeat(most)].concat()));
    let schema = (5..most).fold(default, |inner, _| entry(29, "a", inner));
    let value = envelope(
        version,
        kind,
        &field(2, field(7, field(4, field(1, schema)))),
    );
    let render = move || {
        let definitions = resource(version, kind);
        crate::codec::check(Some(&definitions), &value, Nesting::MOST).unwrap();
        let encoder = encoder(&definitions, Format::Json);
        let item = written(|out| encoder.item(&value, 7, out).unwrap());
        text(|out| yaml::document(&item, out).unwrap())
    };
    let thread = std::thread::Builder::new().stack_size(Nesting::STACK);
    let yaml = thread.spawn(render).unwrap().join().unwrap();
    assert_eq!(yaml.matches("properties:").count(), most - 5);
}
