//! Objects with a past, and answers that differ between releases. The values are kube-apiserver's;
//! those of 1.35 and later are from its source.

use serde_json::{Value, json};

use super::*;
use crate::api::accept::{Form, Include, MetaVersion, View};
use crate::api::builtin::{self, Settings};

fn of_release(minor: u32, kind: &str) -> Resource {
    let mut all = builtin::all_resources(minor).into_iter();
    all.find(|resource| resource.kind == kind).unwrap()
}

fn read(resource: &Resource, stored: &str, object: &Value) -> Value {
    let value = store(stored, &resource.kind, &object.to_string());
    serde_json::from_str(&serve(resource, &value)).unwrap()
}

fn table(resource: Resource, value: &[u8]) -> (Vec<Value>, Value) {
    let form = Form {
        view: View::Table(MetaVersion::V1, Include::None),
        ..Format::Json.into()
    };
    let encoder = Encoder::new(Arc::new(resource), form);
    let columns: Vec<Value> = serde_json::from_slice(&encoder.columns().unwrap()).unwrap();
    let row = parse(&written(|out| encoder.item(value, 7, out).unwrap())).unwrap();
    (
        columns
            .iter()
            .map(|column| column["name"].clone())
            .collect(),
        row["cells"].clone(),
    )
}

#[test]
#[rustfmt::skip]
fn old_objects_are_served_as_each_release_serves_them() {
    let marker = "pdb.kubernetes.io/deprecated-v1beta1-empty-selector-match";
    let topology = json!({"kubernetes.io/hostname": "n", "topology.kubernetes.io/zone": "z"});
    let backend = json!({"serviceName": "s", "servicePort": 80});
    let service = json!({"service": {"name": "s", "port": {"number": 80}}});
    let rolling = json!({"spec": {"updateStrategy": {"type": "RollingUpdate", "rollingUpdate": {"partition": 0}}}});
    let pod_limits = json!({"spec": {"resources": {"limits": {"cpu": "1"}}}});
    let certificate = json!({"spec": {"pkixPublicKey": "YQ==", "stubPKCS10Request": "Yg=="}});
    for (minor, stored, kind, object, place, expected) in [
        (34, "discovery.k8s.io/v1beta1", "EndpointSlice", json!({"endpoints": [{"topology": topology, "nodeName": "n"}]}),
            "/endpoints/0", json!({"addresses": null, "conditions": {}, "nodeName": "n", "zone": "z"})),
        (34, "resource.k8s.io/v1beta1", "ResourceClaimTemplate", json!({"spec": {"spec": {"devices": {"requests": [{"name": "r", "deviceClassName": "c"}]}}}}),
            "/spec/spec/devices/requests/0", json!({"name": "r", "exactly": {"deviceClassName": "c", "allocationMode": "ExactCount", "count": 1}})),
        (34, "autoscaling/v1", "HorizontalPodAutoscaler", json!({"spec": {"targetCPUUtilizationPercentage": 70}}),
            "/spec/metrics", json!([{"type": "Resource", "resource": {"name": "cpu", "target": {"type": "Utilization", "averageUtilization": 70}}}])),
        (34, "networking.k8s.io/v1beta1", "Ingress", json!({"spec": {"backend": backend, "rules": [{"http": {"paths": [{"backend": backend}]}}]}}),
            "/spec", json!({"defaultBackend": service, "rules": [{"http": {"paths": [{"pathType": "ImplementationSpecific", "backend": service}]}}]})),
        (34, "flowcontrol.apiserver.k8s.io/v1beta2", "PriorityLevelConfiguration", json!({"spec": {"limited": {"assuredConcurrencyShares": 5}}}),
            "/spec/limited/nominalConcurrencyShares", json!(5)),
        (34, "policy/v1beta1", "PodDisruptionBudget", json!({"spec": {"selector": {}}}),
            "/spec/selector", json!({"matchExpressions": [{"key": marker, "operator": "Exists"}]})),
        (34, "batch/v1", "Job", json!({"spec": {"template": {"metadata": {"labels": {"job-name": "x"}}}}}),
            "/metadata/labels", json!({"job-name": "x"})),
        (34, "v1", "Service", json!({"spec": {"type": "ExternalName", "internalTrafficPolicy": "Local"}}),
            "/spec", json!({"type": "ExternalName", "sessionAffinity": "None"})),
        (34, "v1", "Service", json!({"spec": {"clusterIP": "10.96.0.77"}}), "/spec", json!({
            "clusterIP": "10.96.0.77", "clusterIPs": ["10.96.0.77"], "type": "ClusterIP", "sessionAffinity": "None",
            "ipFamilies": ["IPv4"], "ipFamilyPolicy": "SingleStack", "internalTrafficPolicy": "Cluster"})),
        (33, "v1", "PodTemplate", json!({}), "/template/metadata", json!({"creationTimestamp": null})),
        (34, "v1", "PodTemplate", json!({}), "/template/metadata", json!({})),
        (36, "apps/v1", "StatefulSet", rolling.clone(), "/spec/updateStrategy/rollingUpdate", json!({"partition": 0})),
        (37, "apps/v1", "StatefulSet", rolling, "/spec/updateStrategy/rollingUpdate", json!({"partition": 0, "maxUnavailable": 1})),
        (36, "v1", "Pod", pod_limits.clone(), "/spec/resources", json!({"limits": {"cpu": "1"}, "requests": {"cpu": "1"}})),
        (37, "v1", "Pod", pod_limits, "/spec/resources", json!({"limits": {"cpu": "1"}})),
        (37, "storage.k8s.io/v1", "CSINode", json!({}), "/status", json!({})),
        (37, "certificates.k8s.io/v1beta1", "PodCertificateRequest", certificate, "/spec/stubPKCS10Request", json!("Yg==")),
    ] {
        let served = read(&of_release(minor, kind), stored, &object);
        assert_eq!(served.pointer(place), Some(&expected), "{stored} {kind} on 1.{minor}: {served}");
    }
}

#[test]
fn a_version_that_only_looks_the_same_is_refused() {
    for (stored, kind) in [
        ("apps/v1beta2", "Deployment"),
        ("autoscaling/v2beta2", "HorizontalPodAutoscaler"),
        ("resource.k8s.io/v1alpha3", "ResourceClaim"),
        // With no signer.
        ("certificates.k8s.io/v1beta1", "CertificateSigningRequest"),
    ] {
        let outcome = check(Some(&of_release(34, kind)), &store(stored, kind, "{}"));
        assert!(
            matches!(outcome, Err(DecodeError::NeedsConversion { .. })),
            "{stored}: {outcome:?}"
        );
    }
}

#[test]
fn columns_follow_the_release() {
    let quota = store("v1", "ResourceQuota", "{}");
    let names = |minor| table(of_release(minor, "ResourceQuota"), &quota).0;
    assert_eq!(names(32), ["Name", "Age", "Request", "Limit"]);
    assert_eq!(names(33), ["Name", "Request", "Limit", "Age"]);

    let group = json!({
        "spec": {"workloadRef": {"workloadName": "w"}},
        "status": {"conditions": [{"type": "PodGroupInitiallyScheduled", "status": "True"}]},
    });
    let group = store("scheduling.k8s.io/v1beta1", "PodGroup", &group.to_string());
    let cells = table(of_release(37, "PodGroup"), &group).1;
    assert_eq!(cells, json!(["", "Basic", "w", "Scheduled", "<unknown>"]));
    assert!(of_release(37, "CSINode").has_status && !of_release(36, "CSINode").has_status);
}

#[test]
fn a_fresh_pod_needs_nothing_unless_a_gate_gives_it_a_default() {
    let mut pods = of_release(34, "Pod");
    let value = store("v1", "Pod", include_str!("../../../benches/data/pod.json"));
    assert_eq!(check(Some(&pods), &value), Ok(Checked::default()));
    // The gate is of 1.37, which the cluster may yet be upgraded to.
    pods.settings = Settings::new(|name| (name == "H2CContainerProbe").then_some(true));
    assert!(check(Some(&pods), &value).unwrap().needs_defaults);
}

#[test]
fn a_value_that_is_said_to_need_nothing_is_not_searched() {
    let (secrets, bytes) = (of_release(34, "Secret"), store("v1", "Secret", "{}"));
    for (needs_defaults, expected) in [(true, "Opaque"), (false, "")] {
        let value = StoredValue {
            bytes: &bytes,
            needs_defaults,
        };
        let item = written(|out| encoder(&secrets, Format::Json).item(value, 7, out).unwrap());
        assert_eq!(
            parse(&item).unwrap()["type"].as_str().unwrap_or_default(),
            expected
        );
        let field = secrets
            .fields
            .iter()
            .find(|field| field.label == "type")
            .unwrap();
        assert_eq!(
            Object::open(Some(&secrets), value).unwrap().field(field),
            expected
        );
    }
}

#[test]
fn the_cluster_name_that_old_releases_stored_is_no_unknown_field() {
    let value = envelope(
        "v1",
        "ConfigMap",
        &field(1, [field(1, "a"), field(15, "")].concat()),
    );
    assert_eq!(
        check(Some(&of_release(34, "ConfigMap")), &value),
        Ok(Checked::default())
    );
}
