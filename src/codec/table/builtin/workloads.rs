//! The computed cells of jobs, autoscalers and the other things that run pods.

use serde_json::Value;

use super::read::{
    abridged, at, condition, holds, is_deleted, is_set, items, joined, number, or, selector, text,
};
use crate::codec::table::{Content, age};

/// Unlike the other kinds, it shows an empty selector as nothing.
pub fn deployment_selector(deployment: &Value) -> String {
    selector(at(deployment, "spec.selector"))
}

pub fn job_status(job: &Value) -> String {
    let among = |kinds: &[&'static str]| kinds.iter().copied().find(|kind| holds(job, kind));
    among(&["Complete", "Failed"])
        .or(is_deleted(job).then_some("Terminating"))
        .or(among(&["Suspended", "FailureTarget", "SuccessCriteriaMet"]))
        .unwrap_or("Running")
        .to_owned()
}

pub fn job_completions(job: &Value) -> String {
    let done = number(job, "status.succeeded");
    match (
        at(job, "spec.completions").as_i64(),
        number(job, "spec.parallelism"),
    ) {
        (None, parallel @ 2..) => format!("{done}/1 of {parallel}"),
        (wanted, _) => format!("{done}/{}", wanted.unwrap_or(1)),
    }
}

pub fn job_duration(job: &Value) -> Content {
    let end = age::time(at(job, "status.completionTime"));
    let start = age::time(at(job, "status.startTime"));
    match (start, end) {
        (Some(start), Some(end)) => age::between(start, end).into(),
        (Some(start), None) => age::since(start),
        (None, _) => "".into(),
    }
}

pub fn suspended(cron_job: &Value) -> String {
    let flag = at(cron_job, "spec.suspend").as_bool();
    flag.map_or("<unset>", |on| if on { "True" } else { "False" })
        .to_owned()
}

pub fn controller(object: &Value) -> String {
    let mut owners = items(object, "metadata.ownerReferences").iter();
    let Some(owner) = owners.find(|owner| owner["controller"] == true) else {
        return "<none>".to_owned();
    };
    let (kind, api_version) = (text(owner, "kind"), text(owner, "apiVersion"));
    let group = api_version.split_once('/').map_or("", |(group, _)| group);
    format!(
        "{}/{}",
        joined(&[&kind, group], ".").to_lowercase(),
        text(owner, "name")
    )
}

pub fn targets(autoscaler: &Value) -> String {
    let specs = items(autoscaler, "spec.metrics").iter().enumerate();
    let metrics =
        specs.map(|(index, spec)| metric(spec, &autoscaler["status"]["currentMetrics"][index]));
    or(abridged(metrics, 2, ", "), "<none>")
}

fn metric(spec: &Value, status: &Value) -> String {
    let (source, of_resource) = match &*text(spec, "type") {
        "External" => ("external", false),
        "Object" => ("object", false),
        "Pods" => ("pods", false),
        "Resource" => ("resource", true),
        "ContainerResource" => ("containerResource", true),
        _ => return "<unknown type>".to_owned(),
    };
    let (spec, status) = (&spec[source], &status[source]);
    let (field, unit, note) = match is_set(spec, "target.averageValue") {
        true if of_resource || source == "pods" => ("averageValue", "", ""),
        true => ("averageValue", "", " (avg)"),
        false if of_resource => ("averageUtilization", "%", ""),
        false => ("value", "", ""),
    };
    let show = |values: &Value, absent: &str| match is_set(values, field) {
        true => text(values, field) + unit,
        false => absent.to_owned(),
    };
    // Go prints a nil quantity where kube-apiserver does not test for one.
    let is_tested = status.is_null() || !unit.is_empty() || !note.is_empty();
    let current = show(
        &status["current"],
        if is_tested { "<unknown>" } else { "<nil>" },
    );
    let name = if of_resource {
        text(spec, "name") + ": "
    } else {
        String::new()
    };
    format!("{name}{current}/{}{note}", show(&spec["target"], "<auto>"))
}

pub fn group_policy(group: &Value) -> String {
    if is_set(group, "spec.schedulingPolicy.gang") {
        "Gang"
    } else {
        "Basic"
    }
    .to_owned()
}

pub fn group_status(group: &Value, scheduled: &str) -> String {
    match (
        condition(group, "DisruptionTarget"),
        condition(group, scheduled),
    ) {
        (Value::Null, Value::Null) => "Pending".to_owned(),
        (Value::Null, scheduled) if scheduled["status"] == "True" => "Scheduled".to_owned(),
        (Value::Null, _) => "Unschedulable".to_owned(),
        (disruption, _) => text(disruption, "reason"),
    }
}

pub fn claim_state(claim: &Value) -> String {
    let (deleted, allocated) = (is_deleted(claim), is_set(claim, "status.allocation"));
    let states = [
        ("deleted", deleted),
        ("pending", !deleted && !allocated),
        ("allocated", allocated),
        ("reserved", allocated && is_set(claim, "status.reservedFor")),
    ];
    joined(
        &states.map(|(state, applies)| if applies { state } else { "" }),
        ",",
    )
}

/// The sum of `count` over the pools of a ResourcePoolStatusRequest.
pub fn over_pools(request: &Value, count: impl Fn(&Value) -> i64) -> String {
    match is_set(request, "status") && !holds(request, "Failed") {
        true => items(request, "status.pools")
            .iter()
            .map(count)
            .sum::<i64>()
            .to_string(),
        false => "-".to_owned(),
    }
}

pub fn pool_request_status(request: &Value) -> String {
    let (shown, all) = (
        items(request, "status.pools").len() as i64,
        number(request, "status.poolCount"),
    );
    match ["Complete", "Failed"]
        .into_iter()
        .find(|kind| holds(request, kind))
    {
        Some("Complete") if all > shown => format!("Complete ({shown}/{all} pools)"),
        state => state.unwrap_or("Pending").to_owned(),
    }
}

pub fn pool_request_completed(request: &Value) -> Content {
    match holds(request, "Complete") {
        true => age::age(&condition(request, "Complete")["lastTransitionTime"]),
        false => "<none>".into(),
    }
}
