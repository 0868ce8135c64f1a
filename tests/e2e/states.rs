//! Objects in awkward states, and a way to compare what is printed of them as they age.

use serde_json::{Value, json};
use support::{ApiServer, eventually};

const STATES: &str = include_str!("../data/states.yaml");

/// Leaves out the objects with control characters, on which Go's YAML library fails.
pub const WRITABLE_AS_YAML: &str = "metadata.name!=awkward,metadata.name!=red";

pub async fn create(api: &ApiServer) {
    let states: Value = serde_saphyr::from_str(STATES).unwrap();
    for collection in states["collections"].as_array().unwrap() {
        let path = collection["path"].as_str().unwrap();
        eventually(&format!("{path} is served"), async || {
            api.http().is_ok(path).await
        })
        .await;
        for object in collection["objects"].as_array().unwrap() {
            let own = format!("{path}/{}", object["metadata"]["name"].as_str().unwrap());
            api.create(path, object.clone()).await;
            if let Some(status) = object.get("status") {
                api.patch(&format!("{own}/status"), json!({"status": status}))
                    .await;
            }
            if object["metadata"]["finalizers"].is_array() {
                api.delete(&own).await;
            }
        }
    }
}

/// The words of `text`, with a mark for each age of under ten minutes, since those tick by the
/// second. Older ones stay, and are compared.
pub fn ageless(text: &str) -> String {
    let is_young = |word: &str| {
        let shape = word.replace(|c: char| c.is_ascii_digit(), "9");
        ["9s", "99s", "999s", "9m", "9m9s", "9m99s"].contains(&shape.trim_matches(['(', ')']))
    };
    let words = text
        .split_whitespace()
        .map(|word| if is_young(word) { "young" } else { word });
    words.collect::<Vec<_>>().join(" ")
}
