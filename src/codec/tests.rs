//! The codec's tests, on values made by hand or from a seed, and what those tests share.

mod conversions;
mod custom_resources;
mod properties;
mod releases;
mod replies;
mod transcoding;

use std::sync::Arc;

use super::*;

fn check(resource: Option<&Resource>, value: &[u8]) -> Result<Checked, DecodeError> {
    super::check(resource, value, Nesting::DEFAULT)
}

fn resource(api_version: &str, kind: &str) -> Resource {
    let (group, version) = schema::split_api_version(api_version);
    Resource {
        group: group.into(),
        version: version.into(),
        plural: String::new(),
        singular: String::new(),
        kind: kind.into(),
        list_kind: format!("{kind}List"),
        namespaced: true,
        directory: String::new(),
        short_names: Vec::new(),
        categories: Vec::new(),
        has_status: false,
        deprecation: None,
        fields: Vec::new(),
        needs_conversion: None,
        release: None,
        settings: Default::default(),
        custom: None,
    }
}

fn written<T>(write: impl FnOnce(&mut Vec<u8>) -> T) -> Vec<u8> {
    let mut out = Vec::new();
    write(&mut out);
    out
}

fn text<T>(write: impl FnOnce(&mut Vec<u8>) -> T) -> String {
    String::from_utf8(written(write)).unwrap()
}

/// A length-delimited field.
fn field(number: u32, payload: impl AsRef<[u8]>) -> Vec<u8> {
    written(|out| wire::put_bytes(number, payload.as_ref(), out))
}

fn envelope(api_version: &str, kind: &str, body: &[u8]) -> Vec<u8> {
    let type_meta = [field(1, api_version), field(2, kind)].concat();
    [
        stored::MAGIC,
        &field(1, type_meta),
        &field(2, body),
        b"\x1a\0\x22\0",
    ]
    .concat()
}

/// What kube-apiserver would store for this JSON.
fn store(api_version: &str, kind: &str, json: &str) -> Vec<u8> {
    let message = schema::find(api_version, kind).unwrap();
    let body = written(|out| {
        assert!(!to_protobuf::message(message, json.as_bytes(), Nesting::DEFAULT, out).unwrap())
    });
    envelope(api_version, kind, &body)
}

fn encoder(resource: &Resource, format: Format) -> Encoder {
    Encoder::new(Arc::new(resource.clone()), format)
}

/// The JSON item of a sound value at revision 7.
fn serve(resource: &Resource, value: &[u8]) -> String {
    check(Some(resource), value).unwrap();
    text(|out| encoder(resource, Format::Json).item(value, 7, out).unwrap())
}

fn select(resource: &Resource, value: &[u8], paths: &[&str], missing: &'static str) -> String {
    let paths = paths.iter().map(|path| (*path).to_owned()).collect();
    let field = crate::api::resource::SelectableField {
        label: String::new(),
        paths,
        missing,
    };
    Object::open(Some(resource), value)
        .unwrap()
        .field(&field)
        .into_owned()
}

#[test]
#[ignore = "needs WATCHCACHE_FIXTURES: a folder of NAME.pb and NAME.json from kubernetes/api's testdata"]
fn upstream_fixtures_decode_to_their_json() {
    let folder =
        std::env::var("WATCHCACHE_FIXTURES").expect("WATCHCACHE_FIXTURES names the folder");
    let paths = std::fs::read_dir(&folder)
        .unwrap()
        .map(|entry| entry.unwrap().path());
    let paths: Vec<_> = paths
        .filter(|path| path.extension().is_some_and(|end| end == "pb"))
        .collect();
    assert!(!paths.is_empty(), "no fixtures in {folder}");
    for path in &paths {
        let (stored, expected) = (
            std::fs::read(path).unwrap(),
            std::fs::read(path.with_extension("json")).unwrap(),
        );
        let name = path.display();
        assert_eq!(check(None, &stored), Ok(Checked::default()), "{name}");
        let mut indented = Vec::new();
        Pretty::default().push(&decode(&stored).unwrap(), &mut indented);
        assert_eq!(
            String::from_utf8(indented).unwrap(),
            str::from_utf8(&expected).unwrap().trim_end(),
            "{name}"
        );
    }
    println!("{} fixtures decoded", paths.len());
}
