//! The audit log: its events against kube-apiserver's, and its file.

mod differential;
mod log;

use std::fs;
use std::path::{Path, PathBuf};

use serde_json::{Value, json};
use support::eventually_some;

const POLICY: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/data/audit-policy.yaml");

/// The flags of both servers.
fn flags(log: &Path) -> [String; 2] {
    [
        format!("--audit-policy-file={POLICY}"),
        format!("--audit-log-path={}", log.display()),
    ]
}

struct Log(PathBuf);

impl Log {
    /// Without a line that is still being written.
    fn events(&self) -> Vec<Value> {
        let text = fs::read_to_string(&self.0).unwrap();
        let lines = text.split_inclusive('\n').filter(|l| l.ends_with('\n'));
        Vec::from_iter(lines.map(|line| serde_json::from_str(line).unwrap()))
    }

    /// The events of one request, once there are `count` of them.
    async fn of(&self, id: &str, count: usize) -> Vec<Value> {
        eventually_some(&format!("{id} has {count} events"), async || {
            let mut events = self.events();
            events.retain(|event| event["auditID"] == id);
            (events.len() >= count).then_some(events)
        })
        .await
    }
}

fn only(event: &Value, fields: &[&str]) -> Value {
    Value::from_iter(fields.iter().map(|field| (*field, event[field].clone())))
}

fn stages(events: &[Value]) -> Value {
    let brief = |event: &Value| json!([event["stage"], event["responseStatus"]["code"]]);
    events.iter().map(brief).collect()
}
