//! From a served object to a manifest that can be created, and the order in which to create them.
//! Resources go by their qualified names.

use serde_json::Value;

/// What must be there before the objects that follow. `*` is every other resource. A quota comes
/// last, since it would refuse what was admitted before it was made or lowered.
const ORDER: &[&str] = &[
    "namespaces",
    "customresourcedefinitions.apiextensions.k8s.io",
    "limitranges",
    "networkpolicies.networking.k8s.io",
    "serviceaccounts",
    "secrets",
    "configmaps",
    "persistentvolumeclaims",
    "roles.rbac.authorization.k8s.io",
    "rolebindings.rbac.authorization.k8s.io",
    "services",
    "resourceclaims.resource.k8s.io",
    "resourceclaimtemplates.resource.k8s.io",
    "*",
    "resourcequotas",
];

/// The members that the control plane assigns: the resource, the path to their map, and their names.
#[rustfmt::skip]
const ASSIGNED: &[(&str, &str, &[&str])] = &[
    ("*", "", &["status"]),
    ("*", "/metadata", &[
        "creationTimestamp", "deletionGracePeriodSeconds", "deletionTimestamp", "generation", "managedFields",
        "ownerReferences", "resourceVersion", "selfLink", "uid",
    ]),
    ("namespaces", "", &["spec"]),
    ("daemonsets.apps", "/metadata/annotations", &["deprecated.daemonset.template.generation"]),
    ("deployments.apps", "/metadata/annotations", &["deployment.kubernetes.io/revision"]),
    // With these, a claim that does not find its volume at once is marked as lost.
    ("persistentvolumeclaims", "/metadata/annotations", &[
        "pv.kubernetes.io/bind-completed", "pv.kubernetes.io/bound-by-controller", "volume.kubernetes.io/selected-node",
        "volume.kubernetes.io/storage-provisioner", "volume.beta.kubernetes.io/storage-provisioner",
    ]),
    ("persistentvolumes", "/spec/claimRef", &["resourceVersion", "uid"]),
    // Admission works the others out again, and refuses a pod that brings different ones.
    ("pods", "/spec", &["ephemeralContainers", "overhead", "preemptionPolicy", "priority"]),
];

const JOB_LABELS: &[&str] = &[
    "controller-uid",
    "job-name",
    "batch.kubernetes.io/controller-uid",
    "batch.kubernetes.io/job-name",
];
/// Those that a deletion adds.
const DELETION_FINALIZERS: [&str; 3] = [
    "orphan",
    "foregroundDeletion",
    "customresourcecleanup.apiextensions.k8s.io",
];

pub fn rank(resource: &str) -> Option<usize> {
    let position = |name| ORDER.iter().position(|known| *known == name);
    position(resource).or(position("*"))
}

pub fn name(object: &Value) -> &str {
    object["metadata"]["name"].as_str().unwrap_or_default()
}

pub fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}

pub fn is_terminating(object: &Value) -> bool {
    object["metadata"]["deletionTimestamp"].is_string()
}

/// Removes members of the map at `path`, and that map too if this empties it.
fn remove(object: &mut Value, path: &str, names: &[&str]) {
    let Some(Value::Object(members)) = object.pointer_mut(path) else {
        return;
    };
    members.retain(|name, _| !names.contains(&name.as_str()));
    if let Some((parent, name)) = path.rsplit_once('/').filter(|_| members.is_empty()) {
        remove(object, parent, &[name]);
    }
}

/// Whether a client wrote a field of the spec. What the server fills in has no field manager.
fn is_chosen(object: &Value, steps: &[&str]) -> bool {
    items(&object["metadata"]["managedFields"]).any(|entry| {
        let spec = &entry["fieldsV1"]["f:spec"];
        !steps.iter().fold(spec, |set, step| &set[*step]).is_null()
    })
}

pub fn clean(resource: &str, object: &mut Value) {
    match resource {
        "services" => clean_service(object),
        "jobs.batch" if object["spec"]["manualSelector"] != true => {
            remove(object, "/spec", &["selector"]);
            remove(object, "/spec/template/metadata/labels", JOB_LABELS);
            remove(object, "/metadata/labels", JOB_LABELS);
        }
        "pods" if !is_chosen(object, &["f:nodeName"]) => remove(object, "/spec", &["nodeName"]),
        // It is served as null if it is empty, which kubectl takes for a missing field.
        "endpointslices.discovery.k8s.io" if object["endpoints"].is_null() => {
            object["endpoints"] = Value::Array(Vec::new());
        }
        // The token is tied to the old account's uid. The token controller fills in a new one.
        "secrets" if object["type"] == "kubernetes.io/service-account-token" => {
            remove(object, "", &["data"]);
            let uid = "kubernetes.io/service-account.uid";
            remove(object, "/metadata/annotations", &[uid]);
        }
        _ => {}
    }
    for (_, path, names) in ASSIGNED.iter().filter(|it| [resource, "*"].contains(&it.0)) {
        remove(object, path, names);
    }
    if let Some(Value::Array(finalizers)) = object.pointer_mut("/metadata/finalizers") {
        finalizers.retain(|name| DELETION_FINALIZERS.iter().all(|added| name != added));
        if finalizers.is_empty() {
            remove(object, "/metadata", &["finalizers"]);
        }
    }
}

/// An address or a port that was allocated may be another Service's by now.
fn clean_service(service: &mut Value) {
    let is_fixed = ["f:clusterIP", "f:clusterIPs"].map(|step| is_chosen(service, &[step]));
    if service["spec"]["clusterIP"] != "None" && !is_fixed.contains(&true) {
        remove(service, "/spec", &["clusterIP", "clusterIPs"]);
    }
    if !is_chosen(service, &["f:healthCheckNodePort"]) {
        remove(service, "/spec", &["healthCheckNodePort"]);
    }
    for index in 0..items(&service["spec"]["ports"]).count() {
        let port = &service["spec"]["ports"][index];
        let step = format!(
            r#"k:{{"port":{},"protocol":{}}}"#,
            port["port"], port["protocol"]
        );
        if !is_chosen(service, &["f:ports", &step, "f:nodePort"]) {
            remove(service, &format!("/spec/ports/{index}"), &["nodePort"]);
        }
    }
}

/// What will not come back by itself. Each text follows the object's name.
pub fn warnings(resource: &str, object: &Value, is_exported: bool) -> Vec<String> {
    let (metadata, mut warnings) = (&object["metadata"], Vec::new());
    let is_set = |path: &&str| object.pointer(path).is_some();
    let settings = [
        "/imagePullSecrets",
        "/automountServiceAccountToken",
        "/metadata/annotations",
    ];
    match (resource, object["spec"]["volumeName"].as_str()) {
        ("namespaces", _) if is_terminating(object) => warnings.push(
            "was already being deleted then, so objects may be missing; give an earlier --at".into(),
        ),
        ("persistentvolumeclaims", Some(volume)) => warnings.push(format!(
            "will not find its volume {volume} again by itself. If the volume was retained, remove spec.claimRef.uid from it; if it is gone, remove spec.volumeName from the claim"
        )),
        ("serviceaccounts", _) if !is_exported && settings.iter().any(is_set) => warnings.push(
            "had settings that the new one will lack; `watchcache get --at` shows them".into(),
        ),
        ("secrets", _) if is_exported && object["type"] == "kubernetes.io/service-account-token" => {
            warnings.push("gets a new token; the old one does not work for a new account".into());
        }
        _ => {}
    }
    if is_exported && items(&metadata["ownerReferences"]).next().is_some() {
        warnings
            .push("loses its owner references, or the garbage collector would delete it".into());
    }
    warnings
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn what_a_deletion_added_is_removed_and_other_finalizers_stay() {
        let mut object = json!({"metadata": {
            "name": "a", "deletionTimestamp": "2026-01-05T10:00:00Z", "deletionGracePeriodSeconds": 0,
            "finalizers": ["foregroundDeletion", "example.com/keep"],
        }, "data": {}});
        clean("configmaps", &mut object);
        let metadata = json!({"name": "a", "finalizers": ["example.com/keep"]});
        assert_eq!(object, json!({"metadata": metadata, "data": {}}));
    }

    #[test]
    fn a_job_keeps_a_selector_that_its_author_wrote() {
        let labels = json!({"job-name": "a"});
        let spec = json!({"manualSelector": true, "selector": {"matchLabels": labels}, "template": {"metadata": {"labels": labels}}});
        let mut job = json!({"metadata": {"name": "a"}, "spec": spec});
        clean("jobs.batch", &mut job);
        assert_eq!(job["spec"], spec);
    }
}
