//! What must hold of each parser, whatever its input. Each `holds` panics if it does not.

pub mod backups;
pub mod requests;
pub mod selectors;
pub mod stored;
pub mod tokens;

/// The two modules that do no I/O, compiled from their own files: the crate keeps them private.
#[path = "../../src"]
pub mod product {
    pub mod api;
    pub mod codec;
}

/// The reader of backups, likewise.
#[path = "../../src/store/origin/backup"]
pub mod backup {
    pub mod bolt;
    pub mod index;
    pub mod sample;
}

use product::{api, codec};

/// A refusal blames the client, and can be sent in either format.
fn is_sound(refusal: &api::status::Status) {
    assert!((400..500).contains(&refusal.code), "{refusal:?}");
    let json: serde_json::Value = serde_json::from_slice(&refusal.to_json()).unwrap();
    assert_eq!(json["message"].as_str().unwrap_or(""), refusal.message);
    let mut protobuf = Vec::new();
    codec::status(codec::Format::Protobuf, &refusal.to_json(), &mut protobuf);
    assert!(memchr::memmem::find(&protobuf, refusal.message.as_bytes()).is_some());
}

fn pods() -> &'static api::resource::Resource {
    static PODS: std::sync::OnceLock<api::resource::Resource> = std::sync::OnceLock::new();
    PODS.get_or_init(|| {
        let mut all = api::builtin::resources(api::builtin::NEWEST_MINOR).into_iter();
        all.find(|resource| resource.plural == "pods").unwrap()
    })
}
