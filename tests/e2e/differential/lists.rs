//! Compares whole lists at one revision, for clusters that keep changing or hold odd objects.

use std::collections::BTreeMap;

use serde_json::Value;
use support::{Http, PROTOBUF};

use super::views::{TABLE, decoded, tables};

pub const JSON: &str = "application/json";

/// The query for the state at `revision`.
pub fn at(revision: i64) -> String {
    format!("resourceVersion={revision}&resourceVersionMatch=Exact")
}

/// How the sidecar's answer differs from kube-apiserver's, which comes first and must hold `text`.
pub async fn difference(
    servers: &[Http; 2],
    path: &str,
    accept: &str,
    text: &str,
) -> Option<String> {
    let [theirs, ours] = servers.each_ref().map(|server| server.accept(accept));
    let (theirs, ours) = tokio::join!(theirs.try_get(path), ours.try_get(path));
    let request = format!("{path} as {accept}");
    let (theirs, ours) = match (theirs, ours) {
        (Ok(theirs), Ok(ours)) => (theirs, ours),
        (Err(error), _) => return Some(format!("{request}\n  kube-apiserver {error}")),
        (_, Err(error)) => return Some(format!("{request}\n  watchcache     {error}")),
    };
    if (theirs.status, ours.status) != (200, 200) {
        let [theirs, ours] =
            [theirs, ours].map(|reply| format!("{} {:.300}", reply.status, reply.text()));
        return Some(format!(
            "{request}\n  kube-apiserver {theirs}\n  watchcache     {ours}"
        ));
    }
    if !theirs.text().contains(text) {
        return Some(format!("{request}\n  kube-apiserver's answer lacks {text}"));
    }
    let [theirs, ours] = [theirs, ours].map(|reply| match accept {
        PROTOBUF => decoded(&reply.body).unwrap(),
        TABLE => tables(&reply.body).unwrap(),
        _ => reply.body.to_vec(),
    });
    if theirs == ours {
        return None;
    }
    let mut fields = BTreeMap::new();
    if let (Ok(theirs), Ok(ours)) = (
        serde_json::from_slice(&theirs),
        serde_json::from_slice(&ours),
    ) {
        differing_fields(&theirs, &ours, "", &mut fields);
    }
    if fields.is_empty() {
        let same = theirs.iter().zip(&ours).take_while(|(a, b)| a == b).count();
        let [theirs, ours] =
            [theirs, ours].map(|body| body[same.saturating_sub(150)..].escape_ascii().to_string());
        return Some(format!(
            "{request}\n  kube-apiserver {theirs:.400}\n  watchcache     {ours:.400}"
        ));
    }
    let lines = fields
        .iter()
        .take(12)
        .map(|(path, example)| format!("\n  {path}: {example}"));
    Some(request + &lines.collect::<String>())
}

/// One example for each path at which the two differ.
fn differing_fields(
    theirs: &Value,
    ours: &Value,
    path: &str,
    found: &mut BTreeMap<String, String>,
) {
    match (theirs, ours) {
        _ if theirs == ours => {}
        (Value::Object(a), Value::Object(b)) => {
            let before = found.clone();
            for key in a.keys().chain(b.keys().filter(|key| !a.contains_key(*key))) {
                differing_fields(&theirs[key], &ours[key], &format!("{path}.{key}"), found);
            }
            if [".items", ".rows"].contains(&path) {
                let name = [&theirs["metadata"]["name"], &theirs["cells"][0]]
                    .into_iter()
                    .find_map(Value::as_str);
                let new = found
                    .iter_mut()
                    .filter(|(path, _)| !before.contains_key(*path));
                new.for_each(|(_, example)| {
                    *example += &format!(", in {}", name.unwrap_or_default())
                });
            }
        }
        (Value::Array(a), Value::Array(b)) if a.len() == b.len() => {
            a.iter()
                .zip(b)
                .for_each(|(a, b)| differing_fields(a, b, path, found));
        }
        _ => {
            let [theirs, ours] = [theirs, ours].map(Value::to_string);
            found
                .entry(path.to_owned())
                .or_insert(format!("{theirs:.300} there, {ours:.300} here"));
        }
    }
}
