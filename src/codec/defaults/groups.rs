//! The defaults of the named groups. A row that names a group holds for all of its versions.

use super::Table;
use super::rule::Condition::{Is, Set, Unset};
use super::rule::{Rule, compute, copy, derive, drop_annotations, each, fill};
use crate::api::builtin::Feature::{
    JobPodReplacementPolicy, MaxUnavailableStatefulSet, SELinuxMountReadWriteOncePod,
    VolumeLimitScaling,
};
use crate::api::builtin::Settings;
use crate::codec::convert::{PRESERVE_ZERO_SHARES, TEMPLATE_GENERATION, budget};
use crate::codec::draft::Draft;

#[rustfmt::skip]
pub static RULES: Table = &[
    ("apps/v1", &["DeploymentSpec"], &[
        fill("replicas", "1"),
        fill("revisionHistoryLimit", "10"),
        fill("progressDeadlineSeconds", "600"),
    ]),
    ("apps/v1", &["DeploymentStrategy"], &[
        fill("type", "RollingUpdate"),
        fill("rollingUpdate", "{}").when(ROLLING),
        fill("rollingUpdate.maxUnavailable", r#""25%""#).when(ROLLING),
        fill("rollingUpdate.maxSurge", r#""25%""#).when(ROLLING),
        // The internal type has no nil for these, here or in the two kinds below.
        fill("rollingUpdate.maxUnavailable", "0"),
        fill("rollingUpdate.maxSurge", "0"),
    ]),
    ("apps/v1", &["DaemonSet"], &[compute(template_generation), fill("spec.revisionHistoryLimit", "10")]),
    ("apps/v1", &["DaemonSetUpdateStrategy"], &[
        fill("type", "RollingUpdate"),
        fill("rollingUpdate", "{}").when(ROLLING),
        fill("rollingUpdate.maxUnavailable", "1").when(ROLLING),
        fill("rollingUpdate.maxUnavailable", "0"),
        fill("rollingUpdate.maxSurge", "0"),
    ]),
    ("apps/v1", &["ReplicaSetSpec"], &[fill("replicas", "1")]),
    ("apps/v1", &["StatefulSetSpec"], &[
        fill("replicas", "1"),
        fill("revisionHistoryLimit", "10"),
        fill("podManagementPolicy", "OrderedReady"),
        fill("persistentVolumeClaimRetentionPolicy", "{}"),
        fill("persistentVolumeClaimRetentionPolicy.whenDeleted", "Retain"),
        fill("persistentVolumeClaimRetentionPolicy.whenScaled", "Retain"),
    ]),
    ("apps/v1", &["StatefulSetUpdateStrategy"], &[
        fill("rollingUpdate", "{}").when(&[Unset("type")]),
        fill("type", "RollingUpdate"),
        fill("rollingUpdate.partition", "0"),
        fill("rollingUpdate.maxUnavailable", "1").when(ROLLING).needs(MaxUnavailableStatefulSet),
    ]),

    // A CronJob's template gets none of a Job's own defaults.
    ("batch/v1", &["Job"], &[
        copy("metadata.labels", "spec.template.metadata.labels"),
        each("spec", &[
            fill("completions", "1").when(&[Unset("parallelism")]),
            fill("parallelism", "1"),
            fill("backoffLimit", "2147483647").when(&[Set("backoffLimitPerIndex")]),
            fill("backoffLimit", "6"),
            fill("completionMode", "NonIndexed"),
            fill("suspend", "false"),
            fill("manualSelector", "false"),
            each("podFailurePolicy.rules.onPodConditions", &[fill("status", "True")]).until(33),
            fill("podReplacementPolicy", "Failed").when(&[Set("podFailurePolicy")]).needs(JobPodReplacementPolicy),
            fill("podReplacementPolicy", "TerminatingOrFailed").needs(JobPodReplacementPolicy),
        ]),
    ]),
    ("batch/v1", &["PodFailurePolicyOnPodConditionsPattern"], &[fill("status", "True").since(34)]),
    ("batch", &["CronJobSpec"], &[
        fill("concurrencyPolicy", "Allow"),
        fill("suspend", "false"),
        fill("successfulJobsHistoryLimit", "3"),
        fill("failedJobsHistoryLimit", "1"),
    ]),

    ("autoscaling", &["HorizontalPodAutoscalerSpec"], &[fill("minReplicas", "1")]),
    ("autoscaling/v2", &["HorizontalPodAutoscaler"], &[
        drop_annotations(AUTOSCALER_ANNOTATIONS),
        fill("spec.metrics", r#"[{"type":"Resource","resource":{"name":"cpu","target":{"type":"Utilization","averageUtilization":80}}}]"#),
    ]),
    ("autoscaling/v2", &["HorizontalPodAutoscalerBehavior"], &[
        fill("scaleUp", "{}"),
        fill("scaleUp.stabilizationWindowSeconds", "0"),
        fill("scaleUp.selectPolicy", "Max"),
        fill("scaleUp.policies", r#"[{"type":"Pods","value":4,"periodSeconds":15},{"type":"Percent","value":100,"periodSeconds":15}]"#),
        fill("scaleDown", "{}"),
        fill("scaleDown.selectPolicy", "Max"),
        fill("scaleDown.policies", r#"[{"type":"Percent","value":100,"periodSeconds":15}]"#),
    ]),
    ("policy/v1", &["PodDisruptionBudgetSpec"], &[compute(|spec, _| budget::drop_stray_marker(spec))]),
    ("scheduling.k8s.io", &["PriorityClass"], &[fill("preemptionPolicy", "PreemptLowerPriority")]),
    ("scheduling.k8s.io/v1alpha2", &["PodGroupSpec"], &[fill("disruptionMode", "Pod").since(36)]),
    ("scheduling.k8s.io/v1alpha3", &["PodGroupSpec", "CompositePodGroupSpec"], DISRUPTED_SINGLY),
    ("scheduling.k8s.io/v1beta1", &["PodGroupSpec"], DISRUPTED_SINGLY),

    ("discovery.k8s.io", &["EndpointPort"], &[fill("name", ""), fill("protocol", "TCP")]),
    ("networking.k8s.io/v1", &["NetworkPolicyPort"], &[fill("protocol", "TCP")]),
    ("networking.k8s.io/v1", &["NetworkPolicySpec"], &[
        fill("policyTypes", r#"["Ingress","Egress"]"#).when(&[Set("egress")]),
        fill("policyTypes", r#"["Ingress"]"#),
    ]),
    ("networking.k8s.io/v1", &["IngressClassParametersReference"], &[fill("scope", "Cluster")]),
    ("networking.k8s.io/v1beta1", &["HTTPIngressPath"], &[fill("pathType", "ImplementationSpecific")]),

    ("rbac.authorization.k8s.io", &["RoleRef"], &[fill("apiGroup", "rbac.authorization.k8s.io")]),
    ("rbac.authorization.k8s.io", &["Subject"], &[fill("apiGroup", "rbac.authorization.k8s.io").when(&[Is("kind", &["User", "Group"])])]),
    ("certificates.k8s.io/v1beta1", &["CertificateSigningRequestSpec"], &[fill("usages", r#"["digital signature","key encipherment"]"#)]),
    ("certificates.k8s.io/v1beta1", &["CertificateSigningRequestCondition"], &[fill("status", "True")]),
    ("certificates.k8s.io", &["PodCertificateRequestSpec"], &[fill("maxExpirationSeconds", "86400")]),

    ("storage.k8s.io", &["StorageClass"], &[fill("reclaimPolicy", "Delete"), fill("volumeBindingMode", "Immediate")]),
    ("storage.k8s.io", &["CSIDriverSpec"], &[
        fill("attachRequired", "true"),
        fill("podInfoOnMount", "false"),
        fill("storageCapacity", "false"),
        fill("fsGroupPolicy", "ReadWriteOnceWithFSType"),
        fill("volumeLifecycleModes", r#"["Persistent"]"#),
        fill("requiresRepublish", "false"),
        fill("seLinuxMount", "false").needs(SELinuxMountReadWriteOncePod),
        fill("preventPodSchedulingIfMissing", "false").since(36).needs(VolumeLimitScaling),
    ]),

    ("resource.k8s.io", &["ExactDeviceRequest", "DeviceSubRequest"], &[
        fill("allocationMode", "ExactCount"),
        fill("count", "1").when(&[Is("allocationMode", &["ExactCount"])]),
    ]),
    ("resource.k8s.io/v1beta1", &["DeviceRequest"], &[
        fill("allocationMode", "ExactCount").when(&[Set("deviceClassName")]).since(33),
        fill("count", "1").when(&[Set("deviceClassName"), Is("allocationMode", &["ExactCount"])]).since(33),
        fill("allocationMode", "ExactCount").until(32),
        fill("count", "1").when(&[Is("allocationMode", &["ExactCount"])]).until(32),
    ]),
    ("resource.k8s.io/v1beta1", &["Device"], &[fill("basic", "{}").since(33)]),
    ("resource.k8s.io", &["DeviceToleration"], &[fill("operator", "Equal")]),
    ("resource.k8s.io", &["ResourcePoolStatusRequestSpec"], &[fill("limit", "100").since(36)]),

    ("admissionregistration.k8s.io/v1", &["ValidatingWebhook", "MutatingWebhook"], &[
        fill("failurePolicy", "Fail"),
        fill("matchPolicy", "Equivalent"),
        fill("timeoutSeconds", "10"),
    ]),
    ("admissionregistration.k8s.io/v1beta1", &["ValidatingWebhook", "MutatingWebhook"], &[
        fill("failurePolicy", "Ignore"),
        fill("matchPolicy", "Exact"),
        fill("timeoutSeconds", "30"),
        fill("sideEffects", "Unknown"),
        fill("admissionReviewVersions", r#"["v1beta1"]"#),
    ]),
    ("admissionregistration.k8s.io", &["ValidatingWebhook", "MutatingWebhook", "MatchResources"], &[
        fill("namespaceSelector", "{}"),
        fill("objectSelector", "{}"),
    ]),
    ("admissionregistration.k8s.io", &["MutatingWebhook"], &[fill("reinvocationPolicy", "Never")]),
    ("admissionregistration.k8s.io", &["MatchResources"], &[fill("matchPolicy", "Equivalent")]),
    ("admissionregistration.k8s.io", &["Rule"], &[fill("scope", "*")]),
    ("admissionregistration.k8s.io", &["ServiceReference"], &[fill("port", "443")]),
    ("admissionregistration.k8s.io", &["ValidatingAdmissionPolicySpec", "MutatingAdmissionPolicySpec"], &[fill("failurePolicy", "Fail")]),
    ("admissionregistration.k8s.io/v1alpha1", &["ParamRef"], &[fill("parameterNotFoundAction", "Deny")]),

    ("flowcontrol.apiserver.k8s.io", &["FlowSchemaSpec"], &[fill("matchingPrecedence", "1000")]),
    ("flowcontrol.apiserver.k8s.io", &["ExemptPriorityLevelConfiguration"], &[fill("nominalConcurrencyShares", "0"), fill("lendablePercent", "0")]),
    ("flowcontrol.apiserver.k8s.io", &["LimitedPriorityLevelConfiguration"], &[fill("assuredConcurrencyShares", "30"), fill("lendablePercent", "0")]),
    ("flowcontrol.apiserver.k8s.io/v1", &["LimitedPriorityLevelConfiguration"], &[fill("nominalConcurrencyShares", "30")]),
    ("flowcontrol.apiserver.k8s.io/v1beta3", &["PriorityLevelConfiguration"], &[derive("spec.limited.nominalConcurrencyShares", shares)]),
    ("flowcontrol.apiserver.k8s.io", &["QueuingConfiguration"], &[fill("handSize", "8"), fill("queues", "64"), fill("queueLengthLimit", "50")]),

    ("apiregistration.k8s.io", &["ServiceReference"], &[fill("port", "443")]),
    // A definition is brought to v1 first, with the defaults that only v1beta1 has.
    ("apiextensions.k8s.io/v1", &["ServiceReference"], &[fill("port", "443")]),
    ("apiextensions.k8s.io/v1", &["CustomResourceDefinition"], &[
        fill("spec.conversion", r#"{"strategy":"None"}"#),
        compute(definition_names),
        derive("status.storedVersions", stored_versions),
    ]),
];

const ROLLING: &[super::rule::Condition] = &[Is("type", &["RollingUpdate"])];
const DISRUPTED_SINGLY: &[Rule] = &[fill("disruptionMode", r#"{"single":{}}"#).since(37)];

/// Where the older versions of an autoscaler keep what they have no field for.
pub const AUTOSCALER_ANNOTATIONS: &[&str] = &[
    "autoscaling.alpha.kubernetes.io/metrics",
    "autoscaling.alpha.kubernetes.io/current-metrics",
    "autoscaling.alpha.kubernetes.io/conditions",
    "autoscaling.alpha.kubernetes.io/behavior",
];

fn template_generation(set: &mut Draft<'_>, _: &Settings) {
    if set
        .entry("metadata.annotations", TEMPLATE_GENERATION)
        .is_none()
    {
        set.put_entry("metadata.annotations", TEMPLATE_GENERATION, Some(b"0"));
    }
}

fn shares(level: &mut Draft<'_>, _: &Settings) {
    if level
        .entry("metadata.annotations", PRESERVE_ZERO_SHARES)
        .is_none()
    {
        level.set("spec.limited.nominalConcurrencyShares", "30");
    }
}

fn definition_names(definition: &mut Draft<'_>, _: &Settings) {
    let kind = String::from_utf8_lossy(definition.text("spec.names.kind")).into_owned();
    for (path, name) in [
        ("spec.names.singular", kind.to_lowercase()),
        ("spec.names.listKind", format!("{kind}List")),
    ] {
        if !kind.is_empty() && !definition.is_set(path) {
            definition.put(path, [name]);
        }
    }
}

fn stored_versions(definition: &mut Draft<'_>, _: &Settings) {
    let versions = definition.items("spec.versions");
    let stored = versions.iter().find(|version| version.is_set("storage"));
    let name = stored.map(|version| version.text("name").to_vec());
    definition.put("status.storedVersions", name);
}
