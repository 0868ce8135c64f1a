//! Backups, and the commands that look back.

mod backups;
mod cluster;
mod commands;
mod incidents;
pub mod page;

use serde_json::Value;
use support::Output;

fn parsed(output: Output) -> Value {
    serde_json::from_str(&output.success()).unwrap()
}

fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}

#[track_caller]
fn text(value: &Value) -> &str {
    value.as_str().expect("a string")
}

/// Each change of `changes -o json`, as `ADDED configmaps/web`.
fn changes(report: &Value) -> Vec<String> {
    let brief = |change: &Value| {
        let [kind, resource, name] = ["type", "resource", "name"].map(|key| text(&change[key]));
        format!("{kind} {resource}/{name}")
    };
    items(&report["changes"]).map(brief).collect()
}

/// Each object of a list, as `ConfigMap/web`.
fn objects(list: &Value) -> Vec<String> {
    let brief = |it: &Value| format!("{}/{}", text(&it["kind"]), text(&it["metadata"]["name"]));
    items(&list["items"]).map(brief).collect()
}

#[track_caller]
fn assert_has(text: &str, parts: &[&str]) {
    for part in parts {
        assert!(text.contains(part), "no {part:?} in:\n{text}");
    }
}
