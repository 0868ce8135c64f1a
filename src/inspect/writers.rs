//! Which field manager made a change, as far as `metadata.managedFields` tells.

use serde_json::Value;

static ABSENT: Value = Value::Null;

/// The manager that turned `old` into `new`. With no `old`, the last one that wrote `new`.
///
/// kube-apiserver stamps a manager's entry when it changes a field, but only to the second, and not
/// at all when an update merely removes one. So a change may have no known manager.
pub fn manager<'a>(old: Option<&Value>, new: &'a Value) -> Option<&'a str> {
    let time = |entry: &'a Value| entry["time"].as_str();
    let newest = entries(new).map(time).max()?;
    let mut candidates = entries(new).filter(|entry| time(entry) == newest);
    let Some(old) = old else {
        return candidates.next_back()?["manager"].as_str();
    };
    let is_stamped = |entry: &&Value| {
        let identity = ["manager", "operation", "subresource", "time"];
        !entries(old).any(|before| identity.iter().all(|&part| before[part] == entry[part]))
    };
    let entry = entries(new)
        .find(is_stamped)
        .or_else(|| candidates.find(|entry| owns_change(&entry["fieldsV1"], old, new)))?;
    entry["manager"].as_str()
}

fn entries(object: &Value) -> impl DoubleEndedIterator<Item = &Value> {
    let entries = object["metadata"]["managedFields"].as_array();
    entries.into_iter().flatten()
}

/// Whether a leaf of the field set `owned` differs between `old` and `new`.
fn owns_change(owned: &Value, old: &Value, new: &Value) -> bool {
    match owned.as_object() {
        _ if old == new => false,
        Some(steps) if !steps.is_empty() => steps
            .iter()
            .any(|(step, below)| owns_change(below, follow(old, step), follow(new, step))),
        _ => true,
    }
}

/// A step is `f:NAME`, `k:{the keys of a list's item}`, `v:VALUE` in a set, or `.`.
fn follow<'a>(value: &'a Value, step: &str) -> &'a Value {
    let item = |json: &str, fits: fn(&Value, &Value) -> bool| {
        let wanted = serde_json::from_str(json).ok()?;
        value.as_array()?.iter().find(|item| fits(item, &wanted))
    };
    let found = match step.split_once(':') {
        Some(("f", name)) => value.get(name),
        Some(("v", json)) => item(json, PartialEq::eq),
        Some(("k", json)) => item(json, |item, keys| {
            let mut keys = keys.as_object().into_iter().flatten();
            keys.all(|(name, value)| item[name] == *value)
        }),
        _ => None,
    };
    found.unwrap_or(&ABSENT)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn pod(image: &str, phase: &str, kubelet_second: u8) -> Value {
        let container = json!({r#"k:{"name":"c"}"#: {".": {}, "f:image": {}}});
        let entries = json!([
            {"manager": "kubectl", "time": "2026-01-05T10:00:01Z", "fieldsV1": {"f:containers": container}},
            {"manager": "kubelet", "time": format!("2026-01-05T10:00:0{kubelet_second}Z"), "fieldsV1": {"f:phase": {}}},
        ]);
        json!({"metadata": {"managedFields": entries}, "containers": [{"name": "c", "image": image}], "phase": phase})
    }

    #[test]
    fn the_manager_is_the_one_stamped_or_within_a_second_the_owner_of_what_changed() {
        let old = pod("a", "Pending", 1);
        for (new, expected) in [
            (pod("a", "Running", 2), Some("kubelet")),
            (pod("a", "Running", 1), Some("kubelet")),
            (pod("b", "Pending", 1), Some("kubectl")),
            (pod("a", "Pending", 1), None),
            (json!({"metadata": 7}), None),
        ] {
            assert_eq!(manager(Some(&old), &new), expected, "{new}");
        }
        assert_eq!(manager(None, &pod("a", "Running", 0)), Some("kubectl"));
    }
}
