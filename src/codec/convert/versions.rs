//! Which versions of a kind convert to one another, and how their messages differ.

use super::{PRESERVE_ZERO_SHARES, autoscaler, budget};
use crate::codec::draft::Draft;
use crate::codec::schema::{Message, split_api_version};
use crate::codec::wire::{self, DELIMITED, VARINT};

type Names = &'static [&'static str];

/// Completes a message from its source, as Kubernetes 1.`minor` does, or says why it cannot.
pub type Finish = fn(&Draft<'_>, &mut Draft<'_>, u32) -> Result<(), &'static str>;

/// A group, kinds in it, and the versions that are known to convert exactly. The fields of any
/// other version may look the same and mean something else.
#[rustfmt::skip]
pub const CONVERTIBLE: &[(&str, Names, Names)] = &[
    ("admissionregistration.k8s.io", &["MutatingWebhookConfiguration", "ValidatingWebhookConfiguration"], BETA_AND_V1),
    ("admissionregistration.k8s.io", &[
        "MutatingAdmissionPolicy", "MutatingAdmissionPolicyBinding", "ValidatingAdmissionPolicy", "ValidatingAdmissionPolicyBinding",
    ], ALPHA_TO_V1),
    ("apiregistration.k8s.io", &["APIService"], BETA_AND_V1),
    ("autoscaling", &["HorizontalPodAutoscaler"], &["v1", "v2"]),
    ("batch", &["CronJob"], BETA_AND_V1),
    ("certificates.k8s.io", &["CertificateSigningRequest", "PodCertificateRequest"], BETA_AND_V1),
    ("certificates.k8s.io", &["ClusterTrustBundle"], ALPHA_TO_V1),
    ("coordination.k8s.io", &["Lease"], BETA_AND_V1),
    ("coordination.k8s.io", &["LeaseCandidate"], &["v1alpha2", "v1beta1"]),
    ("discovery.k8s.io", &["EndpointSlice"], BETA_AND_V1),
    ("flowcontrol.apiserver.k8s.io", &["FlowSchema", "PriorityLevelConfiguration"], &["v1beta1", "v1beta2", "v1beta3", "v1"]),
    ("networking.k8s.io", &["Ingress", "IngressClass"], BETA_AND_V1),
    ("networking.k8s.io", &["IPAddress", "ServiceCIDR"], ALPHA_TO_V1),
    ("node.k8s.io", &["RuntimeClass"], BETA_AND_V1),
    ("policy", &["PodDisruptionBudget"], BETA_AND_V1),
    ("rbac.authorization.k8s.io", &["ClusterRole", "ClusterRoleBinding", "Role", "RoleBinding"], BETA_AND_V1),
    ("resource.k8s.io", &["DeviceClass"], &["v1alpha3", "v1beta1", "v1beta2", "v1"]),
    ("resource.k8s.io", &["DeviceTaintRule"], &["v1alpha3", "v1beta2", "v1"]),
    ("resource.k8s.io", &["ResourceClaim", "ResourceClaimTemplate", "ResourceSlice"], &["v1beta1", "v1beta2", "v1"]),
    ("scheduling.k8s.io", &["PodGroup", "Workload"], &["v1alpha3", "v1beta1"]),
    ("scheduling.k8s.io", &["PriorityClass"], BETA_AND_V1),
    ("storage.k8s.io", &["CSIDriver", "CSINode", "CSIStorageCapacity", "StorageClass", "VolumeAttachment"], BETA_AND_V1),
    ("storage.k8s.io", &["VolumeAttributesClass"], ALPHA_TO_V1),
    ("storagemigration.k8s.io", &["StorageVersionMigration"], BETA_AND_V1),
];

const BETA_AND_V1: Names = &["v1beta1", "v1"];
const ALPHA_TO_V1: Names = &["v1alpha1", "v1beta1", "v1"];

/// How a message changed between two sets of versions. Its other fields go by their names.
pub struct Change {
    group: &'static str,
    messages: Names,
    old: Names,
    new: Names,
    /// Old paths and their new ones. `*` stands for each field of a message that was inlined.
    pub moves: &'static [(&'static str, &'static str)],
    /// Fields that only one side has, which `up` or `down` deals with, or Kubernetes drops.
    pub unmatched: Names,
    pub up: Option<Finish>,
    pub down: Option<Finish>,
}

#[rustfmt::skip]
const CHANGES: &[Change] = &[
    Change { unmatched: &["metrics", "behavior", "targetCPUUtilizationPercentage"], ..autoscaling(&["HorizontalPodAutoscalerSpec"], &[]) },
    Change { unmatched: &["currentMetrics", "conditions", "currentCPUUtilizationPercentage"], ..autoscaling(&["HorizontalPodAutoscalerStatus"], &[]) },
    Change { up: Some(autoscaler::to_v2), down: Some(autoscaler::to_v1), ..autoscaling(&["HorizontalPodAutoscaler"], &[]) },
    Change { up: Some(autoscaler::object_target), ..autoscaling(&["ObjectMetricSource"], &[
        ("target", "describedObject"), ("metricName", "metric.name"), ("selector", "metric.selector"),
        ("targetValue", "target.value"), ("averageValue", "target.averageValue"),
    ]) },
    Change { up: Some(autoscaler::target_type), ..autoscaling(&["PodsMetricSource"], &[
        ("metricName", "metric.name"), ("selector", "metric.selector"), ("targetAverageValue", "target.averageValue"),
    ]) },
    Change { up: Some(autoscaler::target_type), ..autoscaling(&["ResourceMetricSource", "ContainerResourceMetricSource"], &[
        ("targetAverageUtilization", "target.averageUtilization"), ("targetAverageValue", "target.averageValue"),
    ]) },
    Change { up: Some(autoscaler::target_type), ..autoscaling(&["ExternalMetricSource"], &[
        ("metricName", "metric.name"), ("metricSelector", "metric.selector"),
        ("targetValue", "target.value"), ("targetAverageValue", "target.averageValue"),
    ]) },
    autoscaling(&["ObjectMetricStatus"], &[
        ("target", "describedObject"), ("metricName", "metric.name"), ("selector", "metric.selector"),
        ("currentValue", "current.value"), ("averageValue", "current.averageValue"),
    ]),
    autoscaling(&["PodsMetricStatus"], &[
        ("metricName", "metric.name"), ("selector", "metric.selector"), ("currentAverageValue", "current.averageValue"),
    ]),
    autoscaling(&["ResourceMetricStatus", "ContainerResourceMetricStatus"], &[
        ("currentAverageUtilization", "current.averageUtilization"), ("currentAverageValue", "current.averageValue"),
    ]),
    autoscaling(&["ExternalMetricStatus"], &[
        ("metricName", "metric.name"), ("metricSelector", "metric.selector"),
        ("currentValue", "current.value"), ("currentAverageValue", "current.averageValue"),
    ]),

    Change { up: Some(named_signer), ..from_beta("certificates.k8s.io", &["CertificateSigningRequestSpec"]) },
    Change { unmatched: &["pkixPublicKey", "proofOfPossession"], ..from_beta("certificates.k8s.io", &["PodCertificateRequestSpec"]) },
    Change { moves: &[("topology", "deprecatedTopology")], up: Some(topology), ..from_beta("discovery.k8s.io", &["Endpoint"]) },
    Change { moves: &[("backend", "defaultBackend")], ..from_beta("networking.k8s.io", &["IngressSpec"]) },
    Change { unmatched: &["serviceName", "servicePort"], up: Some(backend_service), ..from_beta("networking.k8s.io", &["IngressBackend"]) },
    Change { up: Some(budget::selector_to_v1), ..from_beta("policy", &["PodDisruptionBudgetSpec"]) },

    Change {
        old: &["v1beta1", "v1beta2"], moves: &[("assuredConcurrencyShares", "nominalConcurrencyShares")],
        ..from_beta("flowcontrol.apiserver.k8s.io", &["LimitedPriorityLevelConfiguration"])
    },
    Change { old: &["v1beta3"], up: Some(zero_shares), ..from_beta("flowcontrol.apiserver.k8s.io", &["PriorityLevelConfiguration"]) },

    Change { new: &["v1beta2", "v1"], moves: &[("*", "exactly.*")], ..from_beta("resource.k8s.io", &["DeviceRequest"]) },
    Change { new: &["v1beta2", "v1"], moves: &[("basic.*", "*")], down: Some(basic_device), ..from_beta("resource.k8s.io", &["Device"]) },
];

const fn from_beta(group: &'static str, messages: Names) -> Change {
    Change {
        group,
        messages,
        old: &["v1beta1"],
        new: &["v1"],
        moves: &[],
        unmatched: &[],
        up: None,
        down: None,
    }
}

const fn autoscaling(messages: Names, moves: &'static [(&str, &str)]) -> Change {
    Change {
        old: &["v1"],
        new: &["v2"],
        moves,
        ..from_beta("autoscaling", messages)
    }
}

pub fn is_convertible(stored: &Message, served: &Message) -> bool {
    let [from, to] = [stored, served].map(|message| split_api_version(message.api_version));
    CONVERTIBLE.iter().any(|(group, kinds, versions)| {
        kinds.contains(&stored.name)
            && [from, to]
                .iter()
                .all(|side| side.0 == *group && versions.contains(&side.1))
    })
}

/// The change between two versions of a message, and whether `to` is the newer.
pub fn change(from: &Message, to: &Message) -> Option<(&'static Change, bool)> {
    let ((group, source), (_, target)) = (
        split_api_version(from.api_version),
        split_api_version(to.api_version),
    );
    let changes = CHANGES
        .iter()
        .filter(|change| change.group == group && change.messages.contains(&from.name));
    changes.into_iter().find_map(|change| {
        let leads = |old, new| change.old.contains(old) && change.new.contains(new);
        (leads(&source, &target) || leads(&target, &source))
            .then(|| (change, leads(&source, &target)))
    })
}

/// Every release since 1.18 stores a signer. For an older request, kube-apiserver guesses one from
/// the X.509 request within it.
fn named_signer(old: &Draft<'_>, _: &mut Draft<'_>, _: u32) -> Result<(), &'static str> {
    let reason = "it names no signer, and only kube-apiserver infers one";
    old.is_set("signerName").then_some(()).ok_or(reason)
}

/// The zone has a field of its own, and the host's name is not said twice.
fn topology(old: &Draft<'_>, new: &mut Draft<'_>, _: u32) -> Result<(), &'static str> {
    const ZONE: &[u8] = b"topology.kubernetes.io/zone";
    const HOST: &[u8] = b"kubernetes.io/hostname";
    new.put("zone", old.entry("topology", ZONE));
    new.put_entry("deprecatedTopology", ZONE, None);
    if old.entry("topology", HOST) == old.get("nodeName") {
        new.put_entry("deprecatedTopology", HOST, None);
    }
    Ok(())
}

fn backend_service(old: &Draft<'_>, new: &mut Draft<'_>, _: u32) -> Result<(), &'static str> {
    let port = wire::leading(old.text("servicePort"), [VARINT, VARINT, DELIMITED]);
    let [is_name, number, name] = port.map_err(|_| "its port is malformed")?;
    if old.is_set("serviceName")
        || !name.is_empty()
        || wire::number(is_name) | wire::number(number) != 0
    {
        new.set("service", "{}");
        new.put("service.name", [old.text("serviceName")]);
        new.put("service.port.name", [name]);
        new.put_number("service.port.number", (wire::number(number) as i32).into());
    }
    Ok(())
}

/// v1beta3 cannot tell no shares from an unset field, and marks them with an annotation.
fn zero_shares(_: &Draft<'_>, new: &mut Draft<'_>, _: u32) -> Result<(), &'static str> {
    new.put_entry("metadata.annotations", PRESERVE_ZERO_SHARES, None);
    if !new.is_set("spec.limited.nominalConcurrencyShares") {
        new.set("spec.limited.nominalConcurrencyShares", "0");
    }
    Ok(())
}

fn basic_device(_: &Draft<'_>, old: &mut Draft<'_>, _: u32) -> Result<(), &'static str> {
    if !old.is_set("basic") {
        old.set("basic", "{}");
    }
    Ok(())
}
