//! Which objects are seeded, and the values that decide their defaults.

use std::ops::RangeInclusive;

type Words = &'static [&'static str];
type Versions = &'static [(&'static str, RangeInclusive<u32>)];

const ALL: RangeInclusive<u32> = 0..=99;
const CORE: Versions = &[("v1", ALL)];
const APPS: Versions = &[("apps/v1", ALL)];
const RBAC: Versions = &[
    ("rbac.authorization.k8s.io/v1", ALL),
    ("rbac.authorization.k8s.io/v1beta1", ALL),
];
const STORAGE: Versions = &[("storage.k8s.io/v1", ALL), ("storage.k8s.io/v1beta1", ALL)];
const NETWORKING: Versions = &[
    ("networking.k8s.io/v1", ALL),
    ("networking.k8s.io/v1beta1", ALL),
];
const ADDRESSES: Versions = &[
    ("networking.k8s.io/v1", 33..=99),
    ("networking.k8s.io/v1beta1", ALL),
];
const WEBHOOKS: Versions = &[
    ("admissionregistration.k8s.io/v1", ALL),
    ("admissionregistration.k8s.io/v1beta1", ALL),
];
#[rustfmt::skip]
const VALIDATING: Versions = &[
    ("admissionregistration.k8s.io/v1", ALL), ("admissionregistration.k8s.io/v1beta1", ALL), ("admissionregistration.k8s.io/v1alpha1", ALL),
];
const MUTATING: Versions = &[
    ("admissionregistration.k8s.io/v1beta1", 34..=99),
    ("admissionregistration.k8s.io/v1alpha1", ALL),
];
const DEVICES: Versions = &[
    ("resource.k8s.io/v1", 34..=99),
    ("resource.k8s.io/v1beta2", 33..=99),
    ("resource.k8s.io/v1beta1", ALL),
];
#[rustfmt::skip]
const FLOW: Versions = &[
    ("flowcontrol.apiserver.k8s.io/v1", ALL), ("flowcontrol.apiserver.k8s.io/v1beta3", ALL),
    ("flowcontrol.apiserver.k8s.io/v1beta2", ALL), ("flowcontrol.apiserver.k8s.io/v1beta1", ALL),
];

/// Each kind, its folder, how many objects each version gets, and the versions with the releases
/// that can read them.
#[rustfmt::skip]
pub const KINDS: &[(&str, &str, usize, Versions)] = &[
    ("ConfigMap", "configmaps/seeded", 5, CORE),
    ("Endpoints", "services/endpoints/seeded", 20, CORE),
    ("Event", "events/seeded", 10, CORE),
    ("LimitRange", "limitranges/seeded", 60, CORE),
    ("Namespace", "namespaces", 15, CORE),
    ("Node", "minions", 40, CORE),
    ("PersistentVolume", "persistentvolumes", 40, CORE),
    ("PersistentVolumeClaim", "persistentvolumeclaims/seeded", 50, CORE),
    ("Pod", "pods/seeded", 150, CORE),
    ("PodTemplate", "podtemplates/seeded", 15, CORE),
    ("ReplicationController", "controllers/seeded", 40, CORE),
    ("ResourceQuota", "resourcequotas/seeded", 25, CORE),
    ("Secret", "secrets/seeded", 15, CORE),
    ("Service", "services/specs/seeded", 120, CORE),
    ("ServiceAccount", "serviceaccounts/seeded", 5, CORE),
    ("APIService", "apiregistration.k8s.io/apiservices", 10, &[("apiregistration.k8s.io/v1", ALL), ("apiregistration.k8s.io/v1beta1", ALL)]),
    ("ControllerRevision", "controllerrevisions/seeded", 5, APPS),
    ("DaemonSet", "daemonsets/seeded", 30, APPS),
    ("Deployment", "deployments/seeded", 30, APPS),
    ("ReplicaSet", "replicasets/seeded", 15, APPS),
    ("StatefulSet", "statefulsets/seeded", 30, APPS),
    ("HorizontalPodAutoscaler", "horizontalpodautoscalers/seeded", 50, &[("autoscaling/v2", ALL), ("autoscaling/v1", ALL)]),
    ("CronJob", "cronjobs/seeded", 15, &[("batch/v1", ALL), ("batch/v1beta1", ALL)]),
    ("Job", "jobs/seeded", 40, &[("batch/v1", ALL)]),
    ("CertificateSigningRequest", "certificatesigningrequests", 15, &[("certificates.k8s.io/v1", ALL), ("certificates.k8s.io/v1beta1", ALL)]),
    ("ClusterTrustBundle", "clustertrustbundles", 3, &[("certificates.k8s.io/v1beta1", 33..=99), ("certificates.k8s.io/v1alpha1", ALL)]),
    ("PodCertificateRequest", "podcertificaterequests/seeded", 8, &[("certificates.k8s.io/v1alpha1", 34..=34)]),
    ("Ingress", "ingress/seeded", 40, NETWORKING),
    ("IngressClass", "ingressclasses", 15, NETWORKING),
    ("IPAddress", "ipaddresses", 3, ADDRESSES),
    ("NetworkPolicy", "networkpolicies/seeded", 30, &[("networking.k8s.io/v1", ALL)]),
    ("ServiceCIDR", "servicecidrs", 3, ADDRESSES),
    ("PodDisruptionBudget", "poddisruptionbudgets/seeded", 60, &[("policy/v1", ALL), ("policy/v1beta1", ALL)]),
    ("ClusterRole", "clusterroles", 4, RBAC),
    ("ClusterRoleBinding", "clusterrolebindings", 12, RBAC),
    ("Role", "roles/seeded", 4, RBAC),
    ("RoleBinding", "rolebindings/seeded", 12, RBAC),
    ("CSIDriver", "csidrivers", 8, STORAGE),
    ("CSINode", "csinodes", 4, STORAGE),
    ("CSIStorageCapacity", "csistoragecapacities/seeded", 6, STORAGE),
    ("StorageClass", "storageclasses", 6, STORAGE),
    ("VolumeAttachment", "volumeattachments", 20, STORAGE),
    ("VolumeAttributesClass", "volumeattributesclasses", 3, &[("storage.k8s.io/v1", 34..=99), ("storage.k8s.io/v1beta1", ALL), ("storage.k8s.io/v1alpha1", ALL)]),
    ("MutatingAdmissionPolicy", "mutatingadmissionpolicies", 10, MUTATING),
    ("MutatingAdmissionPolicyBinding", "mutatingadmissionpolicybindings", 10, MUTATING),
    ("MutatingWebhookConfiguration", "mutatingwebhookconfigurations", 12, WEBHOOKS),
    ("ValidatingAdmissionPolicy", "validatingadmissionpolicies", 10, VALIDATING),
    ("ValidatingAdmissionPolicyBinding", "validatingadmissionpolicybindings", 10, VALIDATING),
    ("ValidatingWebhookConfiguration", "validatingwebhookconfigurations", 12, WEBHOOKS),
    ("PriorityClass", "priorityclasses", 6, &[("scheduling.k8s.io/v1", ALL), ("scheduling.k8s.io/v1beta1", ALL)]),
    ("Lease", "leases/seeded", 4, &[("coordination.k8s.io/v1", ALL), ("coordination.k8s.io/v1beta1", ALL)]),
    ("LeaseCandidate", "leasecandidates/seeded", 4, &[("coordination.k8s.io/v1beta1", 33..=99), ("coordination.k8s.io/v1alpha2", ALL)]),
    ("RuntimeClass", "runtimeclasses", 15, &[("node.k8s.io/v1", ALL), ("node.k8s.io/v1beta1", ALL)]),
    ("EndpointSlice", "endpointslices/seeded", 50, &[("discovery.k8s.io/v1", ALL), ("discovery.k8s.io/v1beta1", ALL)]),
    ("DeviceClass", "deviceclasses", 5, DEVICES),
    ("DeviceTaintRule", "devicetaintrules", 5, &[("resource.k8s.io/v1alpha3", 33..=99)]),
    ("ResourceClaim", "resourceclaims/seeded", 20, DEVICES),
    ("ResourceClaimTemplate", "resourceclaimtemplates/seeded", 12, DEVICES),
    ("ResourceSlice", "resourceslices", 20, DEVICES),
    ("FlowSchema", "flowschemas", 6, FLOW),
    ("PriorityLevelConfiguration", "prioritylevelconfigurations", 20, FLOW),
    ("StorageVersion", "storageversions", 4, &[("internal.apiserver.k8s.io/v1alpha1", ALL)]),
    ("StorageVersionMigration", "storageversionmigrations", 4, &[("storagemigration.k8s.io/v1alpha1", 32..=34)]),
];

/// Fields that only a tenth of the objects may have.
#[rustfmt::skip]
pub const BULKY: Words = &[
    "managedFields", "ownerReferences", "volumes", "affinity", "topologySpreadConstraints", "tolerations", "securityContext",
    "ephemeralContainers", "env", "envFrom", "volumeMounts", "lifecycle", "livenessProbe", "readinessProbe", "startupProbe",
    "containerStatuses", "initContainerStatuses", "ephemeralContainerStatuses", "nodeSelector",
];

/// Fields that are never left out.
#[rustfmt::skip]
pub const ALWAYS: &[(&str, &str)] = &[
    // kube-apiserver would fill in the time of the read.
    ("DeviceTaint", "timeAdded"), ("DeviceTaintRule", "spec"), ("DeviceTaintRuleSpec", "taint"),
    // watchcache leaves an old request with no signer to kube-apiserver.
    ("CertificateSigningRequest", "spec"), ("CertificateSigningRequestSpec", "signerName"),
    // 1.32 always stores this, and later releases know an empty one from none.
    ("AllocatedDeviceStatus", "data"),
    // Without these, kube-apiserver prints no table.
    ("LabelSelectorRequirement", "key"), ("LabelSelectorRequirement", "operator"),
    // Its tables are odd where these are empty, which validation forbids.
    ("OwnerReference", "kind"), ("IngressClassParametersReference", "kind"), ("IngressClassParametersReference", "name"),
    ("ParentReference", "resource"), ("ParentReference", "name"), ("FlowDistinguisherMethod", "type"),
    // These make the defaults that lie deepest frequent enough.
    ("PodSpec", "containers"), ("LimitRangeSpec", "limits"), ("DeviceClaim", "requests"),
];

#[rustfmt::skip]
pub const QUANTITIES: Words = &[
    "1", "2", "250m", "128Mi", "1Gi", "0", "1000m", "0.5", "1.500", "+3", "1024Mi", "1.5Gi", "0.5Ki", "1100u", "1n", "-1500u",
    "0.0000000001", "12e3", "1e-4", "1E4", "2000k", "007", "9Ei",
];

/// Whether Go keeps an odd spelling in a sum depends on how it holds the other numbers.
const SUMMANDS: Words = &[
    "0", "1", "250m", "0.5", "1100u", "128Mi", "1.5Gi", "12e3", "2000k",
];
const RESOURCES: Words = &["cpu", "memory", "hugepages-2Mi", "storage"];
const ADDRESS: Words = &["10.96.0.77", "10.96.0.78", "fd00::1"];
#[rustfmt::skip]
const IMAGES: Words = &[
    "nginx", "nginx:latest", "nginx:1.27", "localhost:5000/a/b", "Example.test/a_b/c--d:latest", "Nginx", "a//b", "a___b", "[::1]:5000/a",
    "nginx@sha256:0123456789abcdef0123456789abcdef0123456789abcdef0123456789abcdef", "nginx:latest@sha256:0123",
    "nginx:latest@sha256:0123456789abcdef0123456789abcdef0123456789abcdef0123456789abcdef",
    "0123456789abcdef0123456789abcdef0123456789abcdef0123456789abcdef",
];
const METRIC_TYPES: Words = &[
    "Resource",
    "Resource",
    "Pods",
    "Object",
    "External",
    "ContainerResource",
];
const BUDGET_MARKER: &str = "pdb.kubernetes.io/deprecated-v1beta1-empty-selector-match";

/// The end of a message's name, a field, and its values or a map's keys; with none, the field is
/// left out. The values of a map come under its name and the key. The first row that fits counts.
#[rustfmt::skip]
pub const WORDS: &[(&str, &str, Words)] = &[
    ("ObjectMeta", "resourceVersion", &[]),
    ("ObjectMeta", "labels", &["app", "kubernetes.io/metadata.name"]),
    ("ObjectMeta", "annotations", &[
        "note", "pod.beta.kubernetes.io/init-containers", "deprecated.daemonset.template.generation", "deprecated.deployment.rollback.to",
        "flowcontrol.k8s.io/v1beta3-preserve-zero-concurrency-shares", "autoscaling.alpha.kubernetes.io/metrics",
        "autoscaling.alpha.kubernetes.io/current-metrics", "autoscaling.alpha.kubernetes.io/conditions", "autoscaling.alpha.kubernetes.io/behavior",
    ]),
    ("annotations", "deprecated.daemonset.template.generation", &["3"]),
    ("annotations", "deprecated.deployment.rollback.to", &["3"]),
    ("annotations", "autoscaling.alpha.kubernetes.io/metrics", &[
        "broken",
        r#"[{"type":"Resource","resource":{"name":"memory","targetAverageValue":"1Gi"}},{"type":"Pods","pods":{"metricName":"a","targetAverageValue":"2"}}]"#,
        r#"[{"type":"Object","object":{"target":{"kind":"Service","name":"a"},"metricName":"a","targetValue":"0","averageValue":"5"}}]"#,
        r#"[{"type":"Object","object":{"target":{"kind":"Service","name":"a"},"metricName":"a","targetValue":"3","selector":{"matchLabels":{"a":"b"}}}}]"#,
        r#"[{"type":"External","external":{"metricName":"a","targetValue":"1"}},{"type":"External","external":{"metricName":"b","metricSelector":{},"targetAverageValue":"1"}}]"#,
        r#"[{"type":"ContainerResource","containerResource":{"name":"cpu","targetAverageUtilization":60,"container":"a"}}]"#,
    ]),
    ("annotations", "autoscaling.alpha.kubernetes.io/current-metrics", &[
        "broken",
        r#"[{"type":"Resource","resource":{"name":"cpu","currentAverageUtilization":0,"currentAverageValue":"1m"}},{"type":""}]"#,
        r#"[{"type":"Pods","pods":{"metricName":"a","currentAverageValue":"2"}},{"type":"External","external":{"metricName":"a","currentValue":"0","currentAverageValue":"4"}}]"#,
        r#"[{"type":"Object","object":{"target":{"kind":"Service","name":"a"},"metricName":"a","currentValue":"3"}}]"#,
        r#"[{"type":"ContainerResource","containerResource":{"name":"cpu","currentAverageValue":"5m","container":"a"}}]"#,
    ]),
    ("annotations", "autoscaling.alpha.kubernetes.io/conditions", &[
        "{}", r#"[{"type":"AbleToScale","status":"True","lastTransitionTime":"2014-05-13T16:53:20Z","reason":"A","message":"a \u003c b"}]"#,
    ]),
    ("annotations", "autoscaling.alpha.kubernetes.io/behavior", &[
        "{}", r#"{"ScaleUp":null,"ScaleDown":{}}"#,
        r#"{"ScaleUp":{"StabilizationWindowSeconds":0,"SelectPolicy":"Max","Policies":[{"Type":"Pods","Value":4,"PeriodSeconds":15}]},"ScaleDown":null}"#,
    ]),
    ("LabelSelectorRequirement", "key", &["a", BUDGET_MARKER]),
    ("LabelSelectorRequirement", "operator", &["Exists", "DoesNotExist"]),
    ("LabelSelectorRequirement", "values", &[]),
    ("ImageVolumeSource", "reference", IMAGES),
    ("", "image", IMAGES),
    ("", "restartPolicy", &["Always", "Never"]),
    ("", "terminationGracePeriodSeconds", &["-5", "0", "7"]),
    ("Requirements", "limits", RESOURCES),
    ("Requirements", "requests", RESOURCES),
    ("", "cpu", SUMMANDS),
    ("", "memory", SUMMANDS),
    ("", "hugepages-2Mi", SUMMANDS),
    ("BudgetSpec", "minAvailable", &["25%"]),
    ("BudgetSpec", "maxUnavailable", &["25%"]),
    ("ServiceSpec", "type", &["ClusterIP", "NodePort", "LoadBalancer", "LoadBalancer", "ExternalName"]),
    ("ServiceSpec", "clusterIP", &["None", "10.96.0.77", "fd00::1"]),
    ("ServiceSpec", "clusterIPs", ADDRESS),
    ("ServiceSpec", "sessionAffinity", &["None", "ClientIP", "ClientIP"]),
    ("ServiceCIDRSpec", "cidrs", &["10.97.0.0/24"]),
    ("LimitRangeItem", "type", &["Container", "Container", "Pod"]),
    ("Strategy", "type", &["RollingUpdate", "OnDelete"]),
    ("MetricSpec", "type", METRIC_TYPES),
    ("MetricStatus", "type", METRIC_TYPES),
    ("ResourceMetricSource", "name", &["cpu", "cpu", "memory"]),
    ("ResourceMetricStatus", "name", &["cpu", "cpu", "memory"]),
    ("Subject", "kind", &["User", "Group", "ServiceAccount"]),
    ("Request", "allocationMode", &["ExactCount", "All"]),
    ("Endpoint", "topology", &["kubernetes.io/hostname", "topology.kubernetes.io/zone", "a"]),
    // Nothing is to be called.
    ("WebhookClientConfig", "url", &[]),
];

/// Definitions are stored as JSON, and their schemas hold themselves, so these are written out.
#[rustfmt::skip]
pub const DEFINITIONS: &[(&str, &str)] = &[
    ("seeded-as.example.test", r#"{"kind":"CustomResourceDefinition","apiVersion":"apiextensions.k8s.io/v1beta1","metadata":{"name":"NAME"},
        "spec":{"group":"example.test","version":"v1","names":{"plural":"seeded-as","kind":"A"}}}"#),
    ("seeded-bs.example.test", r#"{"kind":"CustomResourceDefinition","apiVersion":"apiextensions.k8s.io/v1beta1","metadata":{"name":"NAME"},
        "spec":{"group":"example.test","names":{"plural":"seeded-bs","kind":"B"},"scope":"Cluster","preserveUnknownFields":false,
        "versions":[{"name":"v2"},{"name":"v1","storage":true}],
        "conversion":{"strategy":"Webhook","webhookClientConfig":{"service":{"namespace":"absent","name":"absent"}}}}}"#),
    ("seeded-cs.example.test", r#"{"kind":"CustomResourceDefinition","apiVersion":"apiextensions.k8s.io/v1","metadata":{"name":"NAME"},
        "spec":{"group":"example.test","names":{"plural":"seeded-cs","kind":"C"},"scope":"Cluster","versions":[{"name":"v1","storage":true}]}}"#),
];
