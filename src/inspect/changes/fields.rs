//! The paths at which two versions of an object differ, and which of those are mere heartbeats.

use std::collections::BTreeSet;

use serde_json::Value;

use crate::api::jsonpath;
use crate::api::resource::Resource;

const MOST_PATHS: usize = 20;
/// Every write changes these.
const BOOKKEEPING: [&str; 2] = [".metadata.resourceVersion", ".metadata.managedFields"];
/// Where leader election kept its record before there were Leases.
const LEADER: &str = r".metadata.annotations.control-plane\.alpha\.kubernetes\.io/leader";

/// Any change of a Lease is a heartbeat.
pub fn is_lease(group: &str, plural: &str) -> bool {
    group == "coordination.k8s.io" && ["leases", "leasecandidates"].contains(&plural)
}

#[derive(Default)]
pub struct Fields {
    /// In the notation of kubectl's custom columns.
    pub paths: Vec<String>,
    /// How many more there are.
    pub more: usize,
}

impl Fields {
    pub fn between(old: &Value, new: &Value) -> Self {
        let mut fields = Self::default();
        fields.compare(&mut String::new(), Some(old), Some(new));
        fields
    }

    /// A list that has grown or shrunk differs as a whole, since its indexes may have moved.
    fn compare(&mut self, path: &mut String, old: Option<&Value>, new: Option<&Value>) {
        if old == new || BOOKKEEPING.contains(&&**path) {
            return;
        }
        let length = path.len();
        match (old, new) {
            (Some(Value::Object(old)), Some(Value::Object(new))) => {
                for name in BTreeSet::from_iter(old.keys().chain(new.keys())) {
                    path.extend([".", &jsonpath::escape(name)]);
                    self.compare(path, old.get(name), new.get(name));
                    path.truncate(length);
                }
            }
            (Some(Value::Array(old)), Some(Value::Array(new))) if old.len() == new.len() => {
                for (index, (old, new)) in old.iter().zip(new).enumerate() {
                    path.push_str(&format!("[{index}]"));
                    self.compare(path, Some(old), Some(new));
                    path.truncate(length);
                }
            }
            _ if self.paths.len() < MOST_PATHS => self.paths.push(path.clone()),
            _ => self.more += 1,
        }
    }

    /// Whether all that they say is that their writer is alive.
    pub fn are_heartbeat(&self, resource: &Resource) -> bool {
        let is_pulse = |path: &String| match (&*resource.group, &*resource.plural) {
            ("", "nodes") => path.starts_with(".status.") && path.ends_with("].lastHeartbeatTime"),
            ("", "configmaps" | "endpoints") => path == LEADER,
            _ => false,
        };
        self.more == 0 && !self.paths.is_empty() && self.paths.iter().all(is_pulse)
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::api::builtin;

    #[test]
    fn paths_lead_to_what_differs_and_are_bounded() {
        let old = json!({"metadata": {"resourceVersion": "1", "labels": {"a.io/b": "1"}}, "c": [{"i": 1}], "d": [1], "e": 1});
        let new = json!({"metadata": {"resourceVersion": "2", "labels": {}}, "c": [{"i": 2}], "d": [1, 2], "e": 1, "f": {"g": 1}});
        assert_eq!(
            Fields::between(&old, &new).paths,
            [".c[0].i", ".d", ".f", r".metadata.labels.a\.io/b"]
        );
        let many = Value::from_iter((0..50).map(|n| (n.to_string(), n)));
        let fields = Fields::between(&json!({}), &many);
        assert_eq!((fields.paths.len(), fields.more), (20, 30));
    }

    #[test]
    fn a_heartbeat_changes_nothing_else() {
        let all = builtin::resources(34);
        let is_heartbeat = |plural: &str, old: Value, new: Value| {
            let resource = all.iter().find(|it| it.plural == plural).unwrap();
            Fields::between(&old, &new).are_heartbeat(resource)
        };
        let node = |time, ready| json!({"status": {"conditions": [{"lastHeartbeatTime": time, "status": ready}]}});
        assert!(is_heartbeat("nodes", node(1, "True"), node(2, "True")));
        assert!(!is_heartbeat("nodes", node(1, "True"), node(2, "False")));
        assert!(!is_heartbeat("nodes", node(1, "True"), node(1, "True")));
        let lock = |n| json!({"metadata": {"annotations": {"control-plane.alpha.kubernetes.io/leader": n}}});
        assert!(is_heartbeat("endpoints", lock(1), lock(2)));
        assert!(!is_heartbeat("pods", lock(1), lock(2)));
    }
}
