//! What can be checked of the Dockerfile without a container engine.

use std::process::Command;

use serde_json::Value;
use support::run;

use super::{items, path, read, text};

#[tokio::test]
async fn the_build_context_holds_all_that_cargo_reads() {
    let (context, ignore) = (tempfile::tempdir().unwrap(), read(".dockerignore"));
    for kept in ignore.lines().filter_map(|line| line.strip_prefix('!')) {
        std::os::unix::fs::symlink(path(kept), context.path().join(kept)).unwrap();
    }
    let mut cargo = Command::new(env!("CARGO"));
    cargo
        .current_dir(&context)
        .args(["metadata", "--no-deps", "--offline", "--format-version=1"]);
    let metadata: Value = serde_json::from_str(&run(cargo, "").await.success()).unwrap();
    let package = items(&metadata["packages"])
        .find(|package| package["name"] == "watchcache")
        .unwrap();
    let targets = items(&package["targets"]).map(|target| text(&target["src_path"]));
    for needed in targets.chain([
        ".cargo/config.toml",
        "Cargo.lock",
        "LICENSE",
        "build.rs",
        "proto",
        "scripts/image-root",
    ]) {
        assert!(
            context.path().join(needed).exists(),
            ".dockerignore leaves out {needed}"
        );
    }
    let builder = format!("/rust:{}-", text(&package["rust_version"]));
    assert!(read("Dockerfile").contains(&builder), "no {builder}");
}
