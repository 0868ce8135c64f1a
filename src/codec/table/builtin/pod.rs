//! A pod's READY, STATUS and RESTARTS, which all depend on how far its initialization has come.

use std::sync::LazyLock;

use serde_json::Value;

use super::read::{at, condition, first, holds, is_deleted, is_set, items, number, or, text};
use crate::codec::mask::Mask;
use crate::codec::schema;
use crate::codec::table::{Content, age};

/// All that a pod's row is read from. Pods are many, and this is a tenth of one.
pub static FIELDS: LazyLock<Mask> = LazyLock::new(|| {
    let wanted: [(&str, &[&str]); 7] = [
        (
            "metadata",
            &[
                "name",
                "annotations",
                "creationTimestamp",
                "deletionTimestamp",
            ],
        ),
        ("spec", &["nodeName", "readinessGates", "containers.name"]),
        ("spec.initContainers", &["name", "restartPolicy"]),
        (
            "status",
            &["phase", "reason", "nominatedNodeName", "podIP", "podIPs"],
        ),
        ("status.conditions", &["type", "status", "reason"]),
        ("status.containerStatuses", CONTAINER_STATUS),
        ("status.initContainerStatuses", CONTAINER_STATUS),
    ];
    let pod = schema::find("v1", "Pod").expect("schema.txt has pods");
    let mut mask = Mask::default();
    for (parent, paths) in wanted {
        for path in paths {
            mask.add(
                pod,
                &Vec::from_iter(parent.split('.').chain(path.split('.'))),
            );
        }
    }
    mask
});
const CONTAINER_STATUS: &[&str] = &[
    "name",
    "ready",
    "started",
    "restartCount",
    "state",
    "lastState.terminated.finishedAt",
];

/// A pod, with its init containers split at the first that holds it up.
struct Progress<'a> {
    /// The statuses of the init containers that have finished or, as sidecars, started.
    passed: &'a [Value],
    blocker: Option<&'a Value>,
    /// The statuses of the regular containers; none while they do not count yet.
    regular: &'a [Value],
    initialized: bool,
}

impl<'a> Progress<'a> {
    fn of(pod: &'a Value) -> Self {
        let init = items(pod, "status.initContainerStatuses");
        let has_passed = |status: &&Value| {
            succeeded(status) || (is_sidecar(pod, status) && status["started"] == true)
        };
        let (passed, rest) = init.split_at(init.iter().take_while(has_passed).count());
        let initialized = rest.is_empty() || holds(pod, "Initialized");
        let regular = if initialized {
            items(pod, "status.containerStatuses")
        } else {
            &[]
        };
        Self {
            passed,
            blocker: rest.first(),
            regular,
            initialized,
        }
    }
}

fn sidecars(pod: &Value) -> impl Iterator<Item = &Value> {
    let init = items(pod, "spec.initContainers").iter();
    init.filter(|container| container["restartPolicy"] == "Always")
}

fn is_sidecar(pod: &Value, status: &Value) -> bool {
    sidecars(pod).any(|container| container["name"] == status["name"])
}

fn succeeded(status: &Value) -> bool {
    *at(status, "state.terminated.exitCode") == 0
}

fn is_serving(status: &Value) -> bool {
    status["ready"] == true && is_set(status, "state.running") && trouble(status).is_none()
}

/// Why a container is not running, if it says.
fn trouble(status: &Value) -> Option<String> {
    let (reason, ended) = (
        first(status, &["state.waiting.reason", "state.terminated.reason"]),
        at(status, "state.terminated"),
    );
    match number(ended, "signal") {
        _ if !reason.is_empty() => Some(reason),
        _ if ended.is_null() => None,
        0 => Some(format!("ExitCode:{}", number(ended, "exitCode"))),
        signal => Some(format!("Signal:{signal}")),
    }
}

pub fn ready(pod: &Value) -> String {
    let Progress {
        passed, regular, ..
    } = Progress::of(pod);
    let ready_sidecars = passed
        .iter()
        .filter(|status| !succeeded(status) && status["ready"] == true);
    let ready = ready_sidecars.count() + regular.iter().filter(|status| is_serving(status)).count();
    format!(
        "{ready}/{}",
        items(pod, "spec.containers").len() + sidecars(pod).count()
    )
}

/// `names_failure`: a container that failed outweighs one that completed, as in newer releases.
pub fn status(pod: &Value, names_failure: bool) -> String {
    match (is_deleted(pod), &*text(pod, "status.phase")) {
        (true, _) if pod["status"]["reason"] == "NodeLost" => return "Unknown".to_owned(),
        (false, _) | (true, "Succeeded" | "Failed") => {}
        (true, _) => return "Terminating".to_owned(),
    }
    let Progress {
        passed,
        blocker,
        regular,
        ..
    } = Progress::of(pod);
    let initializing = blocker.map(|status| {
        let count = || {
            format!(
                "{}/{}",
                passed.len(),
                items(pod, "spec.initContainers").len()
            )
        };
        let why = trouble(status).filter(|why| why != "PodInitializing");
        format!("Init:{}", why.unwrap_or_else(count))
    });
    let gated = (condition(pod, "PodScheduled")["reason"] == "SchedulingGated")
        .then(|| "SchedulingGated".to_owned());
    let reason = regular.iter().find_map(trouble).or(initializing).or(gated);
    let reason = reason.unwrap_or_else(|| first(pod, &["status.reason", "status.phase"]));
    if reason != "Completed" {
        return reason;
    }
    // One container's completion does not speak for the others.
    let failed = regular
        .iter()
        .find(|status| names_failure && number(status, "state.terminated.exitCode") != 0);
    match (regular.iter().any(is_serving), failed.and_then(trouble)) {
        (true, _) if holds(pod, "Ready") => "Running".to_owned(),
        (_, Some(failure)) => failure,
        (true, None) => "NotReady".to_owned(),
        (false, None) => reason,
    }
}

pub fn restarts(pod: &Value) -> Content {
    let Progress {
        passed,
        blocker,
        regular,
        initialized,
    } = Progress::of(pod);
    let init = passed.iter().chain(blocker);
    let counted = init
        .filter(|status| !initialized || is_sidecar(pod, status))
        .chain(regular);
    let count: i64 = counted
        .clone()
        .map(|status| number(status, "restartCount"))
        .sum();
    let ends = counted.map(|status| at(status, "lastState.terminated.finishedAt"));
    match ends
        .filter(|end| !end.is_null())
        .max_by_key(|end| age::time(end))
    {
        Some(last) if count != 0 => age::age(last).between(format!("{count} ("), " ago)"),
        _ => count.to_string().into(),
    }
}

pub fn address(pod: &Value) -> String {
    or(
        text(pod, "status.podIP"),
        &or(text(&pod["status"]["podIPs"][0], "ip"), "<none>"),
    )
}

pub fn readiness_gates(pod: &Value) -> String {
    let gates = items(pod, "spec.readinessGates");
    let open = gates
        .iter()
        .filter(|gate| holds(pod, &text(gate, "conditionType")));
    match gates.len() {
        0 => "<none>".to_owned(),
        all => format!("{}/{all}", open.count()),
    }
}

/// The JSON that marks the row of a pod that has ended.
pub fn row_conditions(pod: &Value) -> &'static str {
    match pod["status"]["phase"].as_str() {
        Some("Succeeded") => {
            r#","conditions":[{"type":"Completed","status":"True","reason":"Succeeded","message":"The pod has completed successfully."}]"#
        }
        Some("Failed") => {
            r#","conditions":[{"type":"Completed","status":"True","reason":"Failed","message":"The pod failed."}]"#
        }
        _ => "",
    }
}
