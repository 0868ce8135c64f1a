//! What ships beside the binary: manifests, the image's recipe, monitoring and the example settings.

mod image;
mod manifests;
mod monitoring;
mod settings;

/// The path of a file in the repository.
fn path(file: &str) -> String {
    format!("{}/{file}", env!("CARGO_MANIFEST_DIR"))
}

fn read(file: &str) -> String {
    std::fs::read_to_string(path(file)).unwrap_or_else(|error| panic!("{file}: {error}"))
}

fn items(list: &serde_json::Value) -> impl Iterator<Item = &serde_json::Value> {
    list.as_array().into_iter().flatten()
}

#[track_caller]
fn text(value: &serde_json::Value) -> &str {
    value.as_str().expect("a string")
}
