//! The defaults of the core group. A rule applies wherever its message occurs, in any kind.

use super::rule::Condition::{Is, Set, Unset};
use super::rule::{
    Rule, all, clear, compute, copy, derive, drop_annotations, each, fill, merge, round,
};
use super::{Table, image, pod, service};
use crate::api::builtin::Feature::{
    AnyVolumeDataSource, H2CContainerProbe, ImageVolume, PodLevelResources,
    PodLevelResourcesFixDefaulting,
};
use crate::api::builtin::Settings;
use crate::codec::draft::Draft;

#[rustfmt::skip]
pub static RULES: Table = &[
    ("v1", &["Pod"], &[
        drop_annotations(INIT_CONTAINER_ANNOTATIONS).until(36),
        each("spec", &[
            compute(pod::positive_grace_period),
            each("containers.resources", REQUESTS_FROM_LIMITS),
            each("initContainers.resources", REQUESTS_FROM_LIMITS),
            all(&[
                compute(pod::huge_page_limits).since(33).until(33),
                compute(pod::unrequested_huge_page_limits).since(34),
                compute(pod::requests).when(&[Set("resources.limits")]),
                compute(pod::huge_page_requests).since(33),
            ]).when(&[Set("resources")]).needs(PodLevelResources).unless(PodLevelResourcesFixDefaulting),
            fill("enableServiceLinks", "true"),
            all(&[each("containers.ports", HOST_PORTS), each("initContainers.ports", HOST_PORTS)]).when(&[Set("hostNetwork")]),
            each("containers", PROBE_PROTOCOLS).needs(H2CContainerProbe),
            each("initContainers", PROBE_PROTOCOLS).needs(H2CContainerProbe),
            each("ephemeralContainers.-", PROBE_PROTOCOLS).needs(H2CContainerProbe),
        ]),
    ]),
    ("v1", &["PodTemplateSpec"], &[drop_annotations(INIT_CONTAINER_ANNOTATIONS).until(36)]),
    ("v1", &["PodSpec"], &[
        compute(pod::service_account_alias),
        fill("dnsPolicy", "ClusterFirst"),
        fill("restartPolicy", "Always"),
        fill("securityContext", "{}"),
        fill("terminationGracePeriodSeconds", "30"),
        fill("schedulerName", "default-scheduler"),
        round("overhead"),
    ]),
    ("v1", &["PodStatus"], &[compute(pod::addresses), round("allocatedResources").since(35)]),
    ("v1", &["Container", "EphemeralContainerCommon"], &[
        derive("imagePullPolicy", |container, _| container.set("imagePullPolicy", image::pull_policy(container.text("image")))),
        fill("terminationMessagePath", "/dev/termination-log"),
        fill("terminationMessagePolicy", "File"),
    ]),
    ("v1", &["ContainerPort", "EndpointPort"], &[fill("protocol", "TCP")]),
    ("v1", &["ContainerStatus"], &[round("allocatedResources")]),
    ("v1", &["ResourceRequirements", "VolumeResourceRequirements"], &[round("limits"), round("requests")]),
    ("v1", &["Probe"], &[
        fill("timeoutSeconds", "1"),
        fill("periodSeconds", "10"),
        fill("successThreshold", "1"),
        fill("failureThreshold", "3"),
    ]),
    ("v1", &["HTTPGetAction"], &[fill("path", "/"), fill("scheme", "HTTP")]),
    ("v1", &["GRPCAction"], &[fill("service", "")]),
    ("v1", &["ObjectFieldSelector"], &[fill("apiVersion", "v1")]),
    ("v1", &["FileKeySelector"], &[fill("optional", "false").since(34)]),

    ("v1", &["Volume"], &[fill("-.emptyDir", "{}").when(&[Unset("-")])]),
    ("v1", &["ImageVolumeSource"], &[
        derive("pullPolicy", |volume, _| volume.set("pullPolicy", image::pull_policy(volume.text("reference")))).needs(ImageVolume),
    ]),
    ("v1", &["SecretVolumeSource", "ConfigMapVolumeSource", "DownwardAPIVolumeSource", "ProjectedVolumeSource"], &[
        fill("defaultMode", "420"),
    ]),
    ("v1", &["ServiceAccountTokenProjection"], &[fill("expirationSeconds", "3600")]),
    ("v1", &["HostPathVolumeSource"], &[fill("type", "")]),
    ("v1", &["ISCSIVolumeSource", "ISCSIPersistentVolumeSource"], &[fill("iscsiInterface", "default")]),
    ("v1", &["RBDVolumeSource", "RBDPersistentVolumeSource"], &[
        fill("pool", "rbd"),
        fill("user", "admin"),
        fill("keyring", "/etc/ceph/keyring"),
    ]),
    ("v1", &["AzureDiskVolumeSource"], &[
        fill("cachingMode", "ReadWrite"),
        fill("fsType", "ext4"),
        fill("readOnly", "false"),
        fill("kind", "Shared"),
    ]),
    ("v1", &["ScaleIOVolumeSource", "ScaleIOPersistentVolumeSource"], &[fill("storageMode", "ThinProvisioned"), fill("fsType", "xfs")]),
    ("v1", &["PersistentVolume"], &[
        fill("spec.persistentVolumeReclaimPolicy", "Retain"),
        fill("spec.volumeMode", "Filesystem"),
        fill("status.phase", "Pending"),
    ]),
    ("v1", &["PersistentVolumeSpec"], &[round("capacity")]),
    ("v1", &["PersistentVolumeClaimSpec"], &[fill("volumeMode", "Filesystem")]),
    ("v1", &["PersistentVolumeClaimStatus"], &[fill("phase", "Pending"), round("capacity"), round("allocatedResources")]),

    ("v1", &["ReplicationController"], &[
        copy("metadata.labels", "spec.template.metadata.labels"),
        copy("spec.selector", "spec.template.metadata.labels"),
        fill("spec.replicas", "1"),
    ]),
    ("v1", &["ServiceSpec"], &[
        fill("sessionAffinity", "None"),
        clear("sessionAffinityConfig").when(&[Is("sessionAffinity", &["None"])]),
        fill("sessionAffinityConfig", "{}").when(&[Is("sessionAffinity", &["ClientIP"])]),
        fill("sessionAffinityConfig.clientIP", "{}").when(&[Is("sessionAffinity", &["ClientIP"])]),
        fill("sessionAffinityConfig.clientIP.timeoutSeconds", "10800").when(&[Is("sessionAffinity", &["ClientIP"])]),
        fill("type", "ClusterIP"),
        fill("externalTrafficPolicy", "Cluster").when(&[Is("type", &["NodePort", "LoadBalancer"])]),
        fill("externalTrafficPolicy", "Cluster").when(&[Is("type", &["ClusterIP"]), Set("externalIPs")]),
        fill("internalTrafficPolicy", "Cluster").when(&[Is("type", &["ClusterIP", "NodePort", "LoadBalancer"])]),
        fill("allocateLoadBalancerNodePorts", "true").when(&[Is("type", &["LoadBalancer"])]),
    ]),
    ("v1", &["ServicePort"], &[fill("protocol", "TCP"), compute(service::target_port)]),
    ("v1", &["Service"], &[
        each("status.loadBalancer.ingress", &[fill("ipMode", "VIP").when(&[Set("ip")])]).when(&[Is("spec.type", &["LoadBalancer"])]),
    ]),
    ("v1", &["Secret"], &[fill("type", "Opaque"), compute(string_data).when(&[Set("stringData")])]),
    ("v1", &["Namespace"], &[compute(name_label).when(&[Set("metadata.name")]), fill("status.phase", "Active")]),
    ("v1", &["NodeSpec"], &[compute(pod_ranges)]),
    ("v1", &["NodeStatus"], &[copy("allocatable", "capacity"), round("capacity"), round("allocatable")]),
    ("v1", &["LimitRangeItem"], &[
        merge("default", "max").when(&[Is("type", &["Container"])]),
        merge("defaultRequest", "default").when(&[Is("type", &["Container"])]),
        merge("defaultRequest", "min").when(&[Is("type", &["Container"])]),
        round("max"),
        round("min"),
        round("default"),
        round("defaultRequest"),
        round("maxLimitRequestRatio"),
    ]),
    ("v1", &["ResourceQuotaSpec"], &[round("hard")]),
    ("v1", &["ResourceQuotaStatus"], &[round("hard"), round("used")]),
];

/// What the storage of a resource adds, after the rules above.
#[rustfmt::skip]
pub static DECORATORS: Table = &[
    ("v1", &["Service"], &[each("spec", &[
        copy("clusterIPs", "clusterIP"),
        derive("ipFamilies", service::families),
        clear("internalTrafficPolicy").when(&[Is("type", &["ExternalName"])]),
    ])]),
    // The two references have the same fields, but for the namespace.
    ("v1", &["PersistentVolumeClaim"], &[each("spec", &[
        copy("dataSourceRef", "dataSource"),
        derive("dataSource", local_data_source).when(&[Set("dataSourceRef"), Is("dataSourceRef.namespace", &[""])]),
    ]).needs(AnyVolumeDataSource)]),
];

const REQUESTS_FROM_LIMITS: &[Rule] = &[merge("requests", "limits")];
const HOST_PORTS: &[Rule] = &[copy("hostPort", "containerPort")];
const PROBE_PROTOCOLS: &[Rule] = &[
    fill("livenessProbe.-.httpGet.protocol", "HTTP1"),
    fill("readinessProbe.-.httpGet.protocol", "HTTP1"),
    fill("startupProbe.-.httpGet.protocol", "HTTP1"),
    fill("lifecycle.postStart.httpGet.protocol", "HTTP1"),
    fill("lifecycle.preStop.httpGet.protocol", "HTTP1"),
];
const INIT_CONTAINER_ANNOTATIONS: &[&str] = &[
    "pod.alpha.kubernetes.io/init-containers",
    "pod.alpha.kubernetes.io/init-container-statuses",
    "pod.beta.kubernetes.io/init-containers",
    "pod.beta.kubernetes.io/init-container-statuses",
];

fn string_data(secret: &mut Draft<'_>, _: &Settings) {
    let before = secret.clone();
    let mut data = before.entries("data");
    data.extend(before.entries("stringData"));
    secret.put_entries("data", &data);
    secret.clear("stringData");
}

fn name_label(namespace: &mut Draft<'_>, _: &Settings) {
    let name = namespace.text("metadata.name").to_vec();
    namespace.put_entry(
        "metadata.labels",
        b"kubernetes.io/metadata.name",
        Some(&name),
    );
}

/// `podCIDR` is the first of `podCIDRs`, and wins where they disagree.
fn pod_ranges(spec: &mut Draft<'_>, _: &Settings) {
    let first = spec.all("podCIDRs").first().map(|first| first.to_vec());
    match (spec.text("podCIDR").to_vec(), first) {
        (single, Some(first)) if single == first => {}
        (single, _) if !single.is_empty() => spec.put("podCIDRs", [single]),
        (_, Some(first)) => spec.put("podCIDR", [first]),
        (_, None) => {}
    }
}

fn local_data_source(spec: &mut Draft<'_>, _: &Settings) {
    let mut local = spec.clone();
    local.clear("dataSourceRef.namespace");
    spec.put("dataSource", local.all("dataSourceRef"));
}
