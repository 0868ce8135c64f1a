//! What must hold for any bytes, tried on seeded random objects of every kind and on damaged copies.

use fastrand::Rng;
use serde::de::IgnoredAny;

use super::*;
use crate::api::accept::{self, Include, MetaVersion, View};
use crate::api::jsonpath;
use crate::api::resource::SelectableField;
use crate::codec::schema::{Form, Message, Shape, Type};

/// Go passes this on as embedded JSON, and serde_json cannot build it.
const ONLY_FOR_GO: &str = r#"{"\ud800":1e999}"#;

fn kinds() -> impl Iterator<Item = &'static Message> {
    schema::all().filter(|message| message.form == Form::Kind)
}

/// A sound message. `order` only shuffles its fields: `content` alone decides what it means.
fn random_message(message: &Message, depth: u32, content: &mut Rng, order: &mut Rng) -> Vec<u8> {
    let mut groups = Vec::new();
    for each in &message.fields {
        // An empty union is `null`, which reads back as no union at all.
        let needed = message.form == Form::Union && each.shape == Shape::Pointer;
        let count = if needed || content.u32(0..=depth) == 0 {
            content.usize(1..3)
        } else {
            0
        };
        let records = (0..count).flat_map(|_| match each.shape {
            Shape::Map => {
                let key = field(1, ["b", "a", ""][content.usize(..3)]);
                field(
                    each.number,
                    [key, random_record(2, each.ty, depth, content, order)].concat(),
                )
            }
            _ => random_record(each.number, each.ty, depth, content, order),
        });
        groups.push(records.collect::<Vec<u8>>());
    }
    order.shuffle(&mut groups);
    groups.concat()
}

fn random_record(number: u32, ty: Type, depth: u32, content: &mut Rng, order: &mut Rng) -> Vec<u8> {
    let word = ["", "plain", "\"<é\n\u{2028}"][content.usize(..3)];
    let integer = |number, value| written(|out| wire::put_number(number, value, out));
    match ty {
        Type::String | Type::Bytes => field(number, word),
        Type::Bool | Type::Int32 | Type::Int64 => integer(number, content.i64(-1..2) * 300),
        Type::Double => [
            written(|out| wire::put_tag(number, wire::FIXED64, out)),
            content.f64().to_le_bytes().into(),
        ]
        .concat(),
        Type::Time | Type::MicroTime => field(
            number,
            [integer(1, content.i64(0..1 << 32)), integer(2, 5000)].concat(),
        ),
        Type::Quantity => field(number, field(1, "250m")),
        Type::IntOrString => field(
            number,
            [
                integer(1, content.i64(0..2)),
                integer(2, 80),
                field(3, word),
            ]
            .concat(),
        ),
        Type::Json => field(
            number,
            field(
                1,
                [
                    r#"{"f:a":{".":{},"k:{\"b\":1}":{}}}"#,
                    r#"[1, "<"]"#,
                    ONLY_FOR_GO,
                ][content.usize(..3)],
            ),
        ),
        Type::Message(id) if depth > 6 && id.get().form != Form::Union => field(number, ""),
        Type::Message(id) => field(number, random_message(id.get(), depth + 1, content, order)),
    }
}

fn random_value(kind: &Message, content: u64, order: u64) -> Vec<u8> {
    let body = random_message(
        kind,
        0,
        &mut Rng::with_seed(content),
        &mut Rng::with_seed(order),
    );
    envelope(kind.api_version, kind.name, &body)
}

fn damage(value: &[u8], rng: &mut Rng) -> Vec<u8> {
    let mut value = value.to_vec();
    let (at, byte) = (rng.usize(..value.len()), value[rng.usize(..value.len())]);
    match rng.u8(..8) {
        0 => value.truncate(at),
        1 => _ = value.remove(at),
        2 => value.insert(at, byte),
        3 | 4 => value[at] = byte,
        _ => value[at] ^= 1 << rng.u8(..8),
    }
    value
}

/// Nothing panics, and a value that passes the check can be served. Returns whether it passed.
fn exercise(resource: &Resource, value: &[u8]) -> bool {
    let sound = check(Some(resource), value).is_ok();
    let shown = || format!("{}: {}", resource.kind, value.escape_ascii());
    let is_json = |text: &[u8]| {
        str::from_utf8(text).is_ok_and(|text| serde_json::from_str::<IgnoredAny>(text).is_ok())
    };
    assert!(
        decode(value).is_err() || is_json(&decode(value).unwrap()),
        "{}",
        shown()
    );
    match Object::open(Some(resource), value) {
        Ok(object) => {
            object.for_each_label(|_, _| {});
            select(
                resource,
                value,
                &["spec.nodeName", "spec.size", "metadata.name"],
                "",
            );
        }
        Err(error) => assert!(!sound, "{error}: {}", shown()),
    }
    for format in [Format::Json, Format::Protobuf] {
        let (encoder, mut item) = (encoder(resource, format), Vec::new());
        if let Err(error) = encoder.item(value, 12345, &mut item) {
            assert!(!sound, "{error}: {}", shown());
            continue;
        }
        assert!(format == Format::Protobuf || is_json(&item), "{}", shown());
        assert!(Delta::new(&item, value).item(value) == item, "{}", shown());
        let listed = written(|out| encoder.list_item(&item, true, out));
        assert_eq!(
            encoder.list_item_len(value, 12345),
            Ok(listed.len()),
            "{}",
            shown()
        );
    }
    for view in [
        View::Metadata(MetaVersion::V1),
        View::Table(MetaVersion::V1, Include::Object),
    ] {
        let form = accept::Form {
            view,
            ..Format::Json.into()
        };
        let (encoder, mut item) = (Encoder::new(Arc::new(resource.clone()), form), Vec::new());
        let outcome = encoder.item(value, 12345, &mut item);
        let outcome = outcome.and_then(|_| yaml::document(&item, &mut Vec::new()));
        assert!(!sound || outcome.is_ok(), "{outcome:?}: {}", shown());
    }
    sound
}

#[test]
fn whatever_passes_the_check_can_be_served_and_nothing_panics() {
    let mut rng = Rng::with_seed(1);
    let mut cases = Vec::new();
    for kind in kinds() {
        let value = random_value(kind, rng.u64(..), 0);
        let served = match (kind.api_version, kind.name) {
            ("v1", "Event") => resource("events.k8s.io/v1", "Event"),
            ("apiextensions.k8s.io/v1beta1", name) => resource("apiextensions.k8s.io/v1", name),
            (version, name) => resource(version, name),
        };
        cases.push((served.clone(), decode(&value).unwrap(), 4));
        cases.push((served, value, 16));
    }
    let widget = custom_resources::widget(
        r#"{"parts":[{"count":1e300}],"tags":{"\ud83d\ude00":{}},"pod":{"metadata":{}}}"#,
    );
    cases.extend(
        ["v1", "v2"].map(|version| (custom_resources::widgets(version), widget.clone(), 1000)),
    );

    let mut outcomes = [0; 2];
    for (resource, value, rounds) in cases {
        assert!(
            exercise(&resource, &value),
            "{:?}",
            check(Some(&resource), &value)
        );
        for _ in 0..rounds {
            outcomes[usize::from(exercise(&resource, &damage(&value, &mut rng)))] += 1;
        }
    }
    assert!(
        outcomes.iter().all(|count| *count > 500),
        "too few of one outcome: {outcomes:?}"
    );
}

#[test]
fn the_order_on_the_wire_does_not_change_the_json() {
    for (seed, kind) in (0..).zip(kinds()) {
        let json =
            |order| String::from_utf8(decode(&random_value(kind, seed, order)).unwrap()).unwrap();
        assert_eq!(json(1), json(2), "{}", kind.name);
    }
}

#[test]
fn json_survives_a_trip_through_protobuf() {
    for (seed, kind) in (0..).zip(kinds()) {
        let trip = |json: &str| {
            String::from_utf8(decode(&store(kind.api_version, kind.name, json)).unwrap()).unwrap()
        };
        let json = String::from_utf8(decode(&random_value(kind, seed, 0)).unwrap()).unwrap();
        assert_eq!(trip(&json), json, "{}", kind.name);
    }
}

#[test]
fn the_short_cut_for_field_sets_accepts_only_json() {
    let mut rng = Rng::with_seed(2);
    let sound = br#"{"f:a":{".":{},"k:{\"b\":1}":{"c":{}}},"d":{}}"#;
    for _ in 0..20_000 {
        let text = damage(sound, &mut rng);
        let expected = serde_json::from_slice::<IgnoredAny>(&text).is_ok();
        assert_eq!(
            json::check_raw(&text, Nesting::DEFAULT).is_ok(),
            expected,
            "{}",
            text.escape_ascii()
        );
    }
}

/// The paths of the strings that no array or map holds.
fn string_paths(message: &Message, minor: u32, prefix: &str) -> Vec<String> {
    let plain = message.fields.iter().filter(|field| {
        let is_single = matches!(field.shape, Shape::Value | Shape::Pointer);
        is_single && !field.inline && field.releases.contains(&minor)
    });
    let paths = plain.flat_map(
        |field| match (field.ty, format!("{prefix}{}", field.name)) {
            (Type::String, path) => vec![path],
            (Type::Message(id), path) if id.get().form == Form::Struct && path.len() < 30 => {
                string_paths(id.get(), minor, &format!("{path}."))
            }
            _ => Vec::new(),
        },
    );
    paths.collect()
}

#[test]
fn selectors_see_the_served_fields_in_any_order_of_asking() {
    let (mut rng, mut found) = (Rng::with_seed(1), 0);
    for kind in kinds() {
        let resource = resource(kind.api_version, kind.name);
        let value = random_value(kind, rng.u64(..), rng.u64(..));
        let served = serve(&resource, &value).replace(ONLY_FOR_GO, "{}");
        let served: serde_json::Value = serde_json::from_str(&served).unwrap();
        let mut paths = string_paths(kind, resource.minor(), "");
        paths.retain(|path| path != "metadata.resourceVersion");
        let mut fields = Vec::from_iter(paths.iter().map(|path| SelectableField::text(path)));
        let object = Object::open(Some(&resource), &value).unwrap();
        for _ in 0..2 {
            let mut reader = FieldReader::new(&object);
            for field in &fields {
                let expected = jsonpath::at(&served, &field.label).as_str();
                let expected = expected.unwrap_or_default();
                assert_eq!(reader.get(field), expected, "{} {}", kind.name, field.label);
                found += usize::from(!expected.is_empty());
            }
            rng.shuffle(&mut fields);
        }
    }
    assert!(found > 500, "only {found} fields had a value");
}
