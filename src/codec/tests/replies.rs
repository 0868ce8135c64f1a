//! Gets, lists, watch events and errors around their items.

use super::*;

const MAP: &str = r#"{"metadata":{"name":"a","resourceVersion":"1"}}"#;

pub fn list(encoder: &Encoder, values: &[&[u8]]) -> Vec<u8> {
    let meta = ListMeta {
        resource_version: 9,
        continue_token: Some("next".into()),
        remaining: Some(3),
        shard: None,
    };
    let len = values
        .iter()
        .map(|value| encoder.list_item_len(value, 7).unwrap())
        .sum();
    written(|out| {
        encoder.list_start(&meta, len, out);
        for (index, value) in values.iter().enumerate() {
            encoder.list_item(
                &written(|item| encoder.item(value, 7, item).unwrap()),
                index == 0,
                out,
            );
        }
        encoder.list_end(&meta, values.is_empty(), out);
    })
}

#[test]
fn json_items_have_a_kind_everywhere_but_in_a_list() {
    let (maps, value) = (resource("v1", "ConfigMap"), store("v1", "ConfigMap", MAP));
    let (mut encoder, item) = (encoder(&maps, Format::Json), serve(&maps, &value));
    let object =
        r#"{"kind":"ConfigMap","apiVersion":"v1","metadata":{"name":"a","resourceVersion":"7"}}"#;
    assert_eq!(
        text(|out| encoder.object(item.as_bytes(), 7, out)),
        format!("{object}\n")
    );
    assert_eq!(
        text(|out| encoder.event("ADDED", item.as_bytes(), 7, out)),
        format!("{{\"type\":\"ADDED\",\"object\":{object}}}\n")
    );
    let head = r#"{"kind":"ConfigMapList","apiVersion":"v1","metadata":{"resourceVersion":"9","continue":"next","remainingItemCount":3}"#;
    assert_eq!(
        list(&encoder, &[&value, &value]),
        format!("{head},\"items\":[{item},{item}]}}\n").as_bytes()
    );
}

#[test]
fn protobuf_is_the_stored_message_with_its_revision() {
    let mut encoder = encoder(&resource("v1", "ConfigMap"), Format::Protobuf);
    let value = store("v1", "ConfigMap", MAP);
    let item = written(|out| encoder.item(&value, 7, out).unwrap());
    assert_eq!(
        item,
        field(1, b"\n\x01a\x12\0\x1a\0\x22\0\x2a\0\x32\x017\x38\0\x42\0")
    );

    let object = envelope("v1", "ConfigMap", &item);
    assert_eq!(written(|out| encoder.object(&item, 7, out)), object);
    let event = [field(1, "ADDED"), field(2, field(1, object))].concat();
    assert_eq!(
        written(|out| encoder.event("ADDED", &item, 7, out)),
        [&[0, 0, 0, event.len() as u8], &event[..]].concat()
    );
    let body = [
        field(1, b"\n\0\x12\x019\x1a\x04next\x20\x03"),
        field(2, &item),
        field(2, &item),
    ]
    .concat();
    assert_eq!(
        list(&encoder, &[&value, &value]),
        envelope("v1", "ConfigMapList", &body)
    );
}

#[test]
fn a_bookmark_is_the_zero_value_of_its_kind() {
    let bookmark = |version, kind, end| {
        text(|out| encoder(&resource(version, kind), Format::Json).bookmark(310, end, out))
    };
    assert_eq!(
        bookmark("v1", "Pod", false),
        r#"{"metadata":{"resourceVersion":"310"},"spec":{"containers":null},"status":{}}"#
    );
    assert!(
        bookmark("apps/v1", "Deployment", false)
            .contains(r#""spec":{"replicas":0,"selector":null,"#)
    );
    for kind in schema::all().filter(|message| message.form == schema::Form::Kind) {
        let end = bookmark(kind.api_version, kind.name, true);
        assert!(
            end.contains(r#""k8s.io/initial-events-end":"true"}}"#),
            "{end}"
        );
    }
}

#[test]
fn a_status_is_served_in_both_formats() {
    let json = r#"{"kind":"Status","apiVersion":"v1","metadata":{},"status":"Failure","message":"a<b","reason":"Expired","code":410}"#;
    let escaped = json.replace('<', r"\u003c");
    assert_eq!(
        text(|out| status(Format::Json, json.as_bytes(), out)),
        format!("{escaped}\n")
    );
    assert_eq!(
        text(|out| error_event(Format::Json, json.as_bytes(), out)),
        format!("{{\"type\":\"ERROR\",\"object\":{escaped}}}\n")
    );
    let body = envelope(
        "v1",
        "Status",
        b"\n\x06\n\0\x12\0\x1a\0\x12\x07Failure\x1a\x03a<b\x22\x07Expired\x30\x9a\x03",
    );
    assert_eq!(
        written(|out| status(Format::Protobuf, json.as_bytes(), out)),
        body
    );
    let event = written(|out| error_event(Format::Protobuf, json.as_bytes(), out));
    assert_eq!(
        event[4..],
        [field(1, "ERROR"), field(2, field(1, body))].concat()
    );
}

#[test]
fn pretty_output_does_not_depend_on_where_its_input_is_cut() {
    let compact = concat!(r#"{"a":[],"b":{},"c":[1,{"d":"\\\" ,:{"}]}"#, "\n");
    let expected = r#"{
  "a": [],
  "b": {},
  "c": [
    1,
    {
      "d": "\\\" ,:{"
    }
  ]
}"#;
    for size in 1..=compact.len() {
        let mut pretty = Pretty::default();
        let indented = text(|out| {
            compact
                .as_bytes()
                .chunks(size)
                .for_each(|piece| pretty.push(piece, out))
        });
        assert_eq!(indented, expected, "in pieces of {size}");
    }
}

#[test]
fn a_delta_keeps_little_of_what_the_value_has_already() {
    let long = "x".repeat(2000);
    let set = |name: &str| format!(r#"{{"fieldsV1":{{"f:{name}{long}":{{}}}}}}"#);
    // JSON escapes the second, so only the other two are found in the value.
    let sets = [set("a"), set("<"), set("c")].join(",");
    let pod = format!(r#"{{"metadata":{{"managedFields":[{sets}]}}}}"#);
    let widget = format!(
        r#"{{"apiVersion":"example.com/v1","kind":"Widget","metadata":{{"annotations":{{"a":"{long}"}}}},"spec":{{"color":"{long}","note":"","size":1}}}}"#
    );
    for (resource, value, kept) in [
        (resource("v1", "Pod"), store("v1", "Pod", &pod), 2000..2500),
        (
            custom_resources::widgets("v1"),
            (widget + "\n").into(),
            0..200,
        ),
    ] {
        let item = serve(&resource, &value);
        let delta = Delta::new(item.as_bytes(), &value);
        assert!(kept.contains(&delta.footprint()), "{}", delta.footprint());
        assert_eq!(delta.item(&value), item.as_bytes());
    }
}
