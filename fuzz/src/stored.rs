//! What passes `check` renders in every format, as valid JSON that agrees with the protobuf and
//! with what selectors see. What fails it gives errors, never a panic or half a reply.

use std::sync::{Arc, LazyLock};

use serde::de::IgnoredAny;
use serde_json::{Value, json};

use crate::api::accept::{Form, Include, MetaVersion, View};
use crate::api::nesting::Nesting;
use crate::api::resource::Resource;
use crate::api::{builtin, custom};
use crate::codec::{self, Delta, Encoder, Format, Object, StoredValue, yaml};

const REVISION: i64 = 42;
const NESTING: Nesting = Nesting::DEFAULT;
/// The beginnings of objects that an input completes as a spec, as metadata and as embedded JSON.
const OPENINGS: [&[u8]; 3] = [
    br#"{"apiVersion":"example.com/v1","kind":"Widget","metadata":{"name":"a"},"spec":"#,
    br#"{"apiVersion":"example.com/v1","kind":"Widget","metadata":"#,
    br#"{"apiVersion":"apps/v1","kind":"ControllerRevision","metadata":{},"data":"#,
];

static RESOURCES: LazyLock<Vec<Arc<Resource>>> = LazyLock::new(|| {
    let minor = builtin::NEWEST_MINOR;
    let all = [builtin::all_resources(minor), widgets()];
    all.into_iter().flatten().map(Arc::new).collect()
});

pub fn holds(input: &[u8]) {
    value(input);
    if input.starts_with(b"{") {
        _ = custom::resources(input, NESTING);
        for opening in OPENINGS {
            value(&[opening, input, b"}"].concat());
        }
    }
}

fn value(value: &[u8]) {
    let decoded = codec::decode(value);
    if codec::check(None, value, NESTING).is_ok() {
        Object::open(None, value).expect("a checked value opens");
        is_json(&decoded.expect("a checked value decodes"));
    }
    for resource in RESOURCES.iter() {
        // The others would all refuse it alike.
        let head = &value[..value.len().min(96)];
        if memchr::memmem::find(head, resource.kind.as_bytes()).is_some() {
            served_as(resource, value);
        }
    }
}

fn served_as(resource: &Arc<Resource>, value: &[u8]) {
    let json = render(resource, Format::Json, value);
    let protobuf = render(resource, Format::Protobuf, value);
    let object = Object::open(Some(resource), value);
    for field in &resource.fields {
        _ = object.as_ref().map(|object| object.field(field));
    }
    let Ok(checked) = codec::check(Some(resource), value, NESTING) else {
        return;
    };
    let marked = StoredValue {
        bytes: value,
        needs_defaults: checked.needs_defaults,
    };
    assert!(render(resource, Format::Protobuf, marked) == protobuf);
    let json = json.expect("a checked value renders as JSON");
    let protobuf = protobuf.expect("a checked value renders as protobuf");
    is_json(&json);
    yaml::document(&json, &mut Vec::new()).expect("a checked value renders as YAML");
    for (view, managed_fields) in [
        (View::Objects, false),
        (View::Metadata(MetaVersion::V1), true),
        (View::Table(MetaVersion::V1, Include::Metadata), true),
    ] {
        let form = Form {
            view,
            managed_fields,
            format: Format::Json,
        };
        is_json(&render(resource, form, value).expect("a checked value renders in every view"));
    }
    // A second reading must add nothing of its own, and autoscaling/v1 is converted at each.
    let is_plain = resource.custom.is_none() && resource.api_version() != "autoscaling/v1";
    if is_plain && codec::check(Some(resource), &protobuf, NESTING).is_ok() {
        let reply = StoredValue {
            bytes: &protobuf,
            needs_defaults: false,
        };
        let again = render(resource, Format::Json, reply).unwrap();
        assert_eq!(
            String::from_utf8_lossy(&again),
            String::from_utf8_lossy(&json)
        );
    }
    let object = object.expect("a checked value opens");
    let served = codec::parse(&json).expect("what was served parses");
    agrees(&object, &served["metadata"]);
}

fn agrees(object: &Object<'_>, metadata: &Value) {
    // Go and Rust replace broken UTF-8 with different numbers of this character.
    let same = |seen: &str, served: &Value| {
        assert!(
            seen.contains('\u{fffd}') || seen == served.as_str().unwrap_or(""),
            "{seen:?} in {metadata}"
        );
    };
    same(&REVISION.to_string(), &metadata["resourceVersion"]);
    same(&object.name(), &metadata["name"]);
    same(&object.namespace(), &metadata["namespace"]);
    object.for_each_label(|key, value| {
        if !key.contains('\u{fffd}') {
            assert_eq!(object.label(key).as_deref(), Some(value));
            same(value, &metadata["labels"][key]);
        }
    });
}

/// The body of a get.
fn render<'a>(
    resource: &Arc<Resource>,
    form: impl Into<Form>,
    value: impl Into<StoredValue<'a>>,
) -> Option<Vec<u8>> {
    let (form, value) = (form.into(), value.into());
    let encoder = Encoder::new(resource.clone(), form);
    let (mut item, mut body) = (Vec::new(), Vec::new());
    if encoder.item(value, REVISION, &mut item).is_err() {
        assert!(item.is_empty(), "a failure left half an item");
        return None;
    }
    if form.format == Format::Protobuf && resource.custom.is_none() {
        let mut listed = Vec::new();
        encoder.list_item(&item, true, &mut listed);
        assert_eq!(encoder.list_item_len(value, REVISION), Ok(listed.len()));
        if encoder.splices() {
            let mut spliced = Vec::new();
            let outcome = encoder.splice_list_item(value, REVISION, &mut spliced);
            assert!(outcome.is_ok() && spliced == listed);
        }
    }
    assert!(Delta::new(&item, value.bytes).item(value.bytes) == item);
    encoder.object(&item, REVISION, &mut body);
    Some(body)
}

fn is_json(text: &[u8]) {
    if let Err(error) = serde_json::from_slice::<IgnoredAny>(text) {
        panic!("{error} in {}", String::from_utf8_lossy(text));
    }
}

/// A custom resource whose schema prunes, defaults, keeps and embeds.
fn widgets() -> Vec<Resource> {
    let names = json!({"plural": "widgets", "kind": "Widget", "listKind": "WidgetList"});
    let size = json!({"type": "object", "properties": {"size": {"type": "integer", "default": 3}}});
    let spec = json!({"type": "object", "properties": {
        "kind": {"type": "string", "default": "plain"},
        "items": {"type": "array", "items": size},
        "metadata": {"type": "object", "additionalProperties": size},
        "spec": {"type": "object", "x-kubernetes-preserve-unknown-fields": true},
        "status": {"type": "object", "nullable": true, "x-kubernetes-embedded-resource": true},
    }});
    let crd = json!({
        "apiVersion": "apiextensions.k8s.io/v1",
        "spec": {"group": "example.com", "names": names, "scope": "Namespaced", "versions": [{
            "name": "v1",
            "served": true,
            "schema": {"openAPIV3Schema": {"type": "object", "properties": {"spec": spec}}},
            "selectableFields": [{"jsonPath": ".spec.kind"}],
        }]},
        "status": {"conditions": [{"type": "Established", "status": "True"}], "acceptedNames": names},
    });
    let resources = custom::resources(crd.to_string().as_bytes(), NESTING).unwrap();
    assert_eq!(resources.len(), 1);
    resources
}
