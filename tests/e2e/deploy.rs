//! What ships beside the binary: the chart, the manifests, the image, monitoring and the example settings.

mod chart;
#[cfg(target_os = "linux")]
mod container;
mod image;
#[cfg(target_os = "linux")]
mod install;
#[cfg(target_os = "linux")]
mod kubeadm;
#[cfg(target_os = "linux")]
mod kubelet;
mod manifests;
mod monitoring;
#[cfg(target_os = "linux")]
mod moving;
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
