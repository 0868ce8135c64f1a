//! Every built-in resource of Kubernetes 1.32 and later. Numbers are minor releases.

use super::notation::{cluster, count, flag, namespaced, text, version};
use super::{Feature, Field, NEWEST_MINOR as NOW, Row, Version};

/// The groups in the order of kube-apiserver's discovery, with their stored resources.
#[rustfmt::skip]
pub(super) const GROUPS: &[(&str, &[Row])] = &[
    ("", &[
        namespaced("configmaps", "ConfigMap", V1).short(&["cm"]),
        namespaced("endpoints", "Endpoints", ENDPOINTS).short(&["ep"]).directory("services/endpoints"),
        namespaced("events", "Event", V1).short(&["ev"]).fields(CORE_EVENT_FIELDS),
        namespaced("limitranges", "LimitRange", V1).short(&["limits"]),
        cluster("namespaces", "Namespace", V1).short(&["ns"]).status().name_and(&[text("status.phase")]),
        cluster("nodes", "Node", V1).short(&["no"]).status().directory("minions").name_and(&[flag("spec.unschedulable")]),
        namespaced("persistentvolumeclaims", "PersistentVolumeClaim", V1).short(&["pvc"]).status(),
        cluster("persistentvolumes", "PersistentVolume", V1).short(&["pv"]).status(),
        namespaced("pods", "Pod", V1).short(&["po"]).category(ALL).status().fields(POD_FIELDS),
        namespaced("podtemplates", "PodTemplate", V1),
        namespaced("replicationcontrollers", "ReplicationController", V1).short(&["rc"]).category(ALL).status()
            .directory("controllers").fields(&[count("status.replicas")]),
        namespaced("resourcequotas", "ResourceQuota", V1).short(&["quota"]).status(),
        namespaced("secrets", "Secret", V1).fields(&[text("type")]),
        namespaced("serviceaccounts", "ServiceAccount", V1).short(&["sa"]),
        namespaced("services", "Service", V1).short(&["svc"]).category(ALL).status()
            .directory("services/specs").fields(&[text("spec.clusterIP"), text("spec.type")]),
    ]),
    ("apiregistration.k8s.io", &[
        cluster("apiservices", "APIService", V1).category(EXTENSIONS).status().directory("apiregistration.k8s.io/apiservices"),
    ]),
    ("apps", &[
        namespaced("controllerrevisions", "ControllerRevision", V1),
        namespaced("daemonsets", "DaemonSet", V1).short(&["ds"]).category(ALL).status(),
        namespaced("deployments", "Deployment", V1).short(&["deploy"]).category(ALL).status(),
        namespaced("replicasets", "ReplicaSet", V1).short(&["rs"]).category(ALL).status(),
        namespaced("statefulsets", "StatefulSet", V1).short(&["sts"]).category(ALL).status(),
    ]),
    ("events.k8s.io", &[
        namespaced("events", "Event", V1).short(&["ev"]).fields(EVENT_FIELDS),
    ]),
    ("authentication.k8s.io", &[]),
    ("authorization.k8s.io", &[]),
    ("autoscaling", &[
        namespaced("horizontalpodautoscalers", "HorizontalPodAutoscaler", &[
            version("v2", 32..=NOW),
            version("v1", 32..=NOW),
        ]).short(&["hpa"]).category(ALL).status(),
    ]),
    ("batch", &[
        namespaced("cronjobs", "CronJob", V1).short(&["cj"]).category(ALL).status(),
        namespaced("jobs", "Job", V1).category(ALL).status().fields(&[count("status.successful").at(&["status.succeeded"])]),
    ]),
    ("certificates.k8s.io", &[
        cluster("certificatesigningrequests", "CertificateSigningRequest", V1).short(&["csr"]).status()
            .name_and(&[text("spec.signerName")]),
        cluster("clustertrustbundles", "ClusterTrustBundle", &[
            version("v1", 37..=NOW),
            version("v1beta1", 33..=NOW).replaced(37, Some(40), "certificates.k8s.io/v1 ClusterTrustBundle"),
            version("v1alpha1", 32..=36).deprecated(34, 37),
        ]).needs(Feature::ClusterTrustBundle).name_and(&[text("spec.signerName")]),
        namespaced("podcertificaterequests", "PodCertificateRequest", &[
            version("v1", 37..=NOW),
            version("v1beta1", 35..=NOW).replaced(37, Some(40), "certificates.k8s.io/v1 PodCertificateRequest"),
            version("v1alpha1", 34..=34),
        ]).needs(Feature::PodCertificateRequest).status().name_and(&[text("spec.signerName"), text("spec.podName"), text("spec.nodeName")]),
    ]),
    ("networking.k8s.io", &[
        cluster("ingressclasses", "IngressClass", V1),
        namespaced("ingresses", "Ingress", V1).short(&["ing"]).status().directory("ingress"),
        cluster("ipaddresses", "IPAddress", SERVICE_ADDRESSES).short(&["ip"]),
        namespaced("networkpolicies", "NetworkPolicy", V1).short(&["netpol"]),
        cluster("servicecidrs", "ServiceCIDR", SERVICE_ADDRESSES).status(),
    ]),
    ("policy", &[
        namespaced("poddisruptionbudgets", "PodDisruptionBudget", V1).short(&["pdb"]).status(),
    ]),
    ("rbac.authorization.k8s.io", &[
        cluster("clusterrolebindings", "ClusterRoleBinding", V1),
        cluster("clusterroles", "ClusterRole", V1),
        namespaced("rolebindings", "RoleBinding", V1),
        namespaced("roles", "Role", V1),
    ]),
    ("storage.k8s.io", &[
        cluster("csidrivers", "CSIDriver", V1),
        cluster("csinodes", "CSINode", V1).status_since(37),
        namespaced("csistoragecapacities", "CSIStorageCapacity", V1),
        cluster("storageclasses", "StorageClass", V1).short(&["sc"]),
        cluster("volumeattachments", "VolumeAttachment", V1).status(),
        cluster("volumeattributesclasses", "VolumeAttributesClass", &[
            version("v1", 34..=NOW),
            version("v1beta1", 32..=36).replaced(34, Some(37), "storage.k8s.io/v1 VolumeAttributesClass"),
            version("v1alpha1", 32..=34).replaced(32, Some(35), "storage.k8s.io/v1 VolumeAttributesClass"),
        ]).short(&["vac"]),
    ]),
    ("admissionregistration.k8s.io", &[
        cluster("mutatingadmissionpolicies", "MutatingAdmissionPolicy", &[
            version("v1", 36..=NOW),
            version("v1beta1", 34..=NOW).replaced(37, Some(40), "admissionregistration.k8s.io/v1 MutatingAdmissionPolicy"),
            version("v1alpha1", 32..=37).deprecated(35, 38),
        ]).category(EXTENSIONS),
        cluster("mutatingadmissionpolicybindings", "MutatingAdmissionPolicyBinding", &[
            version("v1", 36..=NOW),
            version("v1beta1", 34..=NOW).replaced(37, Some(40), "admissionregistration.k8s.io/v1 MutatingAdmissionPolicyBinding"),
            version("v1alpha1", 32..=37).deprecated(35, 38),
        ]).category(EXTENSIONS),
        cluster("mutatingwebhookconfigurations", "MutatingWebhookConfiguration", V1).category(EXTENSIONS),
        cluster("validatingadmissionpolicies", "ValidatingAdmissionPolicy", VALIDATING_POLICIES).category(EXTENSIONS).status(),
        cluster("validatingadmissionpolicybindings", "ValidatingAdmissionPolicyBinding", VALIDATING_POLICIES).category(EXTENSIONS),
        cluster("validatingwebhookconfigurations", "ValidatingWebhookConfiguration", V1).category(EXTENSIONS),
    ]),
    ("apiextensions.k8s.io", &[
        cluster("customresourcedefinitions", "CustomResourceDefinition", V1).short(&["crd", "crds"]).category(EXTENSIONS).status()
            .directory("apiextensions.k8s.io/customresourcedefinitions"),
    ]),
    ("scheduling.k8s.io", &[
        namespaced("compositepodgroups", "CompositePodGroup", &[version("v1alpha3", 37..=NOW)]).status(),
        namespaced("podgroups", "PodGroup", &[
            version("v1beta1", 37..=NOW),
            version("v1alpha3", 37..=NOW),
            version("v1alpha2", 36..=36),
        ]).status(),
        cluster("priorityclasses", "PriorityClass", V1).short(&["pc"]),
        namespaced("workloads", "Workload", &[
            version("v1beta1", 37..=NOW),
            version("v1alpha3", 37..=NOW),
            version("v1alpha2", 36..=36),
            version("v1alpha1", 35..=35),
        ]),
    ]),
    ("coordination.k8s.io", &[
        namespaced("leasecandidates", "LeaseCandidate", &[
            version("v1beta1", 33..=NOW).deprecated(36, 39),
            version("v1alpha2", 32..=37).deprecated(35, 38),
        ]),
        namespaced("leases", "Lease", V1),
    ]),
    ("node.k8s.io", &[
        cluster("runtimeclasses", "RuntimeClass", V1),
    ]),
    ("discovery.k8s.io", &[
        namespaced("endpointslices", "EndpointSlice", V1),
    ]),
    ("resource.k8s.io", &[
        cluster("deviceclasses", "DeviceClass", &[
            version("v1", 34..=NOW),
            version("v1beta2", 33..=NOW).deprecated(36, 39),
            version("v1beta1", 32..=37).deprecated(35, 38),
            version("v1alpha3", 32..=33),
        ]),
        cluster("devicetaintrules", "DeviceTaintRule", &[
            version("v1", 37..=NOW),
            version("v1beta2", 36..=NOW),
            version("v1alpha3", 33..=NOW).deprecated(36, 39),
        ]).status_since(35),
        namespaced("resourceclaims", "ResourceClaim", DEVICE_ALLOCATION).status(),
        namespaced("resourceclaimtemplates", "ResourceClaimTemplate", DEVICE_ALLOCATION),
        cluster("resourcepoolstatusrequests", "ResourcePoolStatusRequest", &[version("v1alpha3", 36..=NOW)]).status(),
        cluster("resourceslices", "ResourceSlice", DEVICE_ALLOCATION)
            .name_and(&[text("spec.nodeName"), text("spec.driver"), text("spec.pool.name").since(37)]),
    ]),
    ("flowcontrol.apiserver.k8s.io", &[
        cluster("flowschemas", "FlowSchema", V1).status(),
        cluster("prioritylevelconfigurations", "PriorityLevelConfiguration", V1).status(),
    ]),
    ("internal.apiserver.k8s.io", &[
        cluster("storageversions", "StorageVersion", &[version("v1alpha1", 32..=NOW)]).status(),
    ]),
    ("storagemigration.k8s.io", &[
        cluster("storageversionmigrations", "StorageVersionMigration", &[
            version("v1", 37..=NOW),
            version("v1beta1", 35..=NOW).replaced(37, Some(40), "storagemigration.k8s.io/v1 StorageVersionMigration"),
            version("v1alpha1", 32..=34).deprecated(33, 36),
        ]).needs(Feature::StorageVersionMigrator).status(),
    ]),
    ("lifecycle.k8s.io", &[
        namespaced("evictionrequests", "EvictionRequest", &[version("v1alpha1", 37..=NOW)]).status(),
        namespaced("evictions", "Eviction", &[version("v1alpha1", 37..=NOW)]).status(),
    ]),
];

/// The group and plural of what kube-apiserver answers without storing it. All are `v1`.
pub(super) const VIRTUAL: &[(&str, &str)] = &[
    ("", "bindings"),
    ("", "componentstatuses"),
    ("authentication.k8s.io", "selfsubjectreviews"),
    ("authentication.k8s.io", "tokenreviews"),
    ("authorization.k8s.io", "localsubjectaccessreviews"),
    ("authorization.k8s.io", "selfsubjectaccessreviews"),
    ("authorization.k8s.io", "selfsubjectrulesreviews"),
    ("authorization.k8s.io", "subjectaccessreviews"),
];

const ALL: &[&str] = &["all"];
const EXTENSIONS: &[&str] = &["api-extensions"];

const V1: &[Version] = &[version("v1", 32..=NOW)];
const ENDPOINTS: &[Version] =
    &[version("v1", 32..=NOW).replaced(33, None, "discovery.k8s.io/v1 EndpointSlice")];
const SERVICE_ADDRESSES: &[Version] = &[
    version("v1", 33..=NOW),
    version("v1beta1", 32..=36).deprecated(34, 37),
];
const VALIDATING_POLICIES: &[Version] = &[
    version("v1", 32..=NOW),
    version("v1beta1", 32..=33).deprecated(31, 34),
];
const DEVICE_ALLOCATION: &[Version] = &[
    version("v1", 34..=NOW),
    version("v1beta2", 33..=NOW).deprecated(36, 39),
    version("v1beta1", 32..=37).deprecated(35, 38),
    version("v1alpha3", 32..=33).stored_as("v1beta1", 32..=33),
];

const POD_FIELDS: &[Field] = &[
    text("spec.nodeName"),
    text("spec.host").at(&["spec.nodeName"]),
    text("spec.restartPolicy"),
    text("spec.schedulerName"),
    text("spec.serviceAccountName"),
    flag("spec.hostNetwork"),
    text("status.phase"),
    text("status.podIP"),
    // kube-apiserver accepts this one, and never gives it a value.
    text("status.podIPs").at(&[]),
    text("status.nominatedNodeName"),
];
const CORE_EVENT_FIELDS: &[Field] = &[
    text("involvedObject.kind"),
    text("involvedObject.namespace"),
    text("involvedObject.name"),
    text("involvedObject.uid"),
    text("involvedObject.apiVersion"),
    text("involvedObject.resourceVersion"),
    text("involvedObject.fieldPath"),
    text("reason"),
    text("type"),
    text("reportingComponent"),
    text("source").at(&["source.component", "reportingComponent"]),
];
const EVENT_FIELDS: &[Field] = &[
    text("regarding.kind"),
    text("regarding.namespace"),
    text("regarding.name"),
    text("regarding.uid"),
    text("regarding.apiVersion"),
    text("regarding.resourceVersion"),
    text("regarding.fieldPath"),
    text("reason"),
    text("type"),
    text("reportingController"),
];
