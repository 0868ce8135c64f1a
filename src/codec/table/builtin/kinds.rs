//! Each built-in kind's columns. Names, types and placeholders are kube-apiserver's.

use super::Cell::{
    Counted, Each, Flag, Holds, Labels, Len, Number, NumberOr, Pair, Ratio, Selector, Since, Text,
    TextOr, Timed, With,
};
use super::read::{condition, first, is_set, joined, len, number, or, text};
use super::{Spec, boolean, cluster, column, integer, network, pod, wide, workloads};

const NONE: &str = "<none>";
const UNSET: &str = "<unset>";
const UNKNOWN: &str = "<unknown>";

#[rustfmt::skip]
mod shared {
    use super::*;

    pub const NAME: Spec = Spec { format: "name", ..column("Name", Text("metadata.name"), "The object's name.") };
    pub const AGE: Spec = column("Age", Since("metadata.creationTimestamp", UNKNOWN), "Time since it was created.");
    pub const CREATED: Spec = Spec { kind: "date", ..column("Created At", TextOr("metadata.creationTimestamp", "0001-01-01T00:00:00Z"), "When it was created.") };
    pub const CONTAINERS: Spec = wide("Containers", Each("spec.template.spec.containers", "name", ""), "The containers of its pods.");
    pub const IMAGES: Spec = wide("Images", Each("spec.template.spec.containers", "image", ""), "What those containers run.");
    pub const SELECTOR: Spec = wide("Selector", Selector("spec.selector"), "Which pods are its own.");
    pub const READY: Spec = column("Ready", Ratio("status.readyReplicas", "spec.replicas"), "Pods ready, of those wanted.");
    pub const DESIRED: Spec = integer("Desired", Number("spec.replicas"), "Pods wanted.");
    pub const CURRENT: Spec = integer("Current", Number("status.replicas"), "Pods that exist.");
    pub const READY_COUNT: Spec = integer("Ready", Number("status.readyReplicas"), "Pods that are ready.");
    pub const VOLUME_PHASE: Spec = column("Status", With(cluster::volume_phase), "Whether it is bound.");
    pub const STORAGE_CLASS: Spec = column("StorageClass", With(cluster::storage_class), "Its class of storage.");
    pub const ATTRIBUTES: Spec = column("VolumeAttributesClass", TextOr("spec.volumeAttributesClassName", UNSET), "Its class of attributes.");
    pub const VOLUME_MODE: Spec = wide("VolumeMode", TextOr("spec.volumeMode", UNSET), "A file system or a raw device.");
    pub const SIGNER: Spec = column("SignerName", TextOr("spec.signerName", NONE), "The signer that it concerns.");
    pub const GROUP_POLICY: Spec = column("Policy", With(workloads::group_policy), "Whether its pods are placed all at once.");
    pub const GROUP_WORKLOAD: Spec = column("Workload", TextOr("spec.workloadRef.workloadName", NONE), "Where its template is.");
    pub const PARAM_KIND: Spec = column("ParamKind", Pair("spec.paramKind", ["apiVersion", "kind"], UNSET), "The kind of its parameters.");
}
use shared::*;

/// For a kind that has no columns of its own.
pub const DEFAULT: &[Spec] = &[NAME, CREATED];

#[rustfmt::skip]
pub const COLUMNS: &[(&[&str], &[Spec])] = &[
    (&["Pod"], &[
        NAME,
        column("Ready", With(pod::ready), "Containers ready, of all that keep running."),
        column("Status", With(|o| pod::status(o, false)), "Its phase, or what is holding it up.").until(35),
        column("Status", With(|o| pod::status(o, true)), "Its phase, or what is holding it up.").since(36),
        column("Restarts", Timed(pod::restarts), "How often its containers restarted, and when last."),
        AGE,
        wide("IP", With(pod::address), "Its first address."),
        wide("Node", TextOr("spec.nodeName", NONE), "Where it runs."),
        wide("Nominated Node", TextOr("status.nominatedNodeName", NONE), "Where room is being made for it."),
        wide("Readiness Gates", With(pod::readiness_gates), "Extra conditions met, of those required."),
    ]),
    (&["PodTemplate"], &[
        NAME,
        Spec { cell: Each("template.spec.containers", "name", ""), wide: false, ..CONTAINERS },
        Spec { cell: Each("template.spec.containers", "image", ""), wide: false, ..IMAGES },
        column("Pod Labels", Labels("template.metadata.labels"), "The labels that its pods get."),
    ]),
    (&["ReplicationController"], &[NAME, DESIRED, CURRENT, READY_COUNT, AGE, CONTAINERS, IMAGES, Spec { cell: Labels("spec.selector"), ..SELECTOR }]),
    (&["ReplicaSet"], &[NAME, DESIRED, CURRENT, READY_COUNT, AGE, CONTAINERS, IMAGES, SELECTOR]),
    (&["StatefulSet"], &[NAME, READY, AGE, CONTAINERS, IMAGES]),
    (&["Deployment"], &[
        NAME, READY,
        column("Up-to-date", Number("status.updatedReplicas"), "Pods of the newest template."),
        column("Available", Number("status.availableReplicas"), "Pods that have been ready for long enough."),
        AGE, CONTAINERS, IMAGES, Spec { cell: With(workloads::deployment_selector), ..SELECTOR },
    ]),
    (&["DaemonSet"], &[
        NAME,
        integer("Desired", Number("status.desiredNumberScheduled"), "Nodes that should have its pod."),
        integer("Current", Number("status.currentNumberScheduled"), "Those that have it."),
        integer("Ready", Number("status.numberReady"), "Those where it is ready."),
        integer("Up-to-date", Number("status.updatedNumberScheduled"), "Those with the newest template."),
        integer("Available", Number("status.numberAvailable"), "Those where it has been ready for long enough."),
        column("Node Selector", Labels("spec.template.spec.nodeSelector"), "The labels that a node needs."),
        AGE, CONTAINERS, IMAGES, SELECTOR,
    ]),
    (&["ControllerRevision"], &[
        NAME,
        column("Controller", With(workloads::controller), "Whose history it belongs to."),
        column("Revision", Number("revision"), "Its place in that history."),
        AGE,
    ]),
    (&["Job"], &[
        NAME,
        column("Status", With(workloads::job_status), "Whether it runs, or how it ended."),
        column("Completions", With(workloads::job_completions), "Pods that succeeded, of those needed."),
        column("Duration", Timed(workloads::job_duration), "How long it has run."),
        AGE, CONTAINERS, IMAGES, SELECTOR,
    ]),
    (&["CronJob"], &[
        NAME,
        column("Schedule", Text("spec.schedule"), "When it starts jobs."),
        column("Timezone", TextOr("spec.timeZone", NONE), "The zone of that schedule."),
        boolean("Suspend", With(workloads::suspended), "Whether it is paused."),
        integer("Active", Len("status.active"), "Jobs running now."),
        column("Last Schedule", Since("status.lastScheduleTime", NONE), "Time since it last started one."),
        AGE,
        Spec { cell: Each("spec.jobTemplate.spec.template.spec.containers", "name", ""), ..CONTAINERS },
        Spec { cell: Each("spec.jobTemplate.spec.template.spec.containers", "image", ""), ..IMAGES },
        Spec { cell: Selector("spec.jobTemplate.spec.selector"), ..SELECTOR },
    ]),
    (&["HorizontalPodAutoscaler"], &[
        NAME,
        column("Reference", Pair("spec.scaleTargetRef", ["kind", "name"], "/"), "What it scales."),
        column("Targets", With(workloads::targets), "Each metric's present value and its goal."),
        column("MinPods", TextOr("spec.minReplicas", UNSET), "The fewest pods allowed."),
        column("MaxPods", Number("spec.maxReplicas"), "The most pods allowed."),
        column("Replicas", Number("status.currentReplicas"), "Pods at the last count."),
        AGE,
    ]),
    (&["PodDisruptionBudget"], &[
        NAME,
        column("Min Available", TextOr("spec.minAvailable", "N/A"), "Pods that must stay."),
        column("Max Unavailable", TextOr("spec.maxUnavailable", "N/A"), "Pods that may be missing."),
        integer("Allowed Disruptions", Number("status.disruptionsAllowed"), "Evictions that would pass now."),
        AGE,
    ]),
    (&["PriorityClass"], &[
        NAME,
        integer("Value", Number("value"), "Higher goes first."),
        boolean("Global-Default", Flag("globalDefault"), "Whether pods with no class get this one."),
        AGE,
        column("PreemptionPolicy", Text("preemptionPolicy"), "Whether its pods may displace others."),
    ]),
    (&["PodGroup"], &[
        NAME,
        GROUP_POLICY,
        column("Workload", TextOr("spec.podGroupTemplateRef.workload.workloadName", NONE), "Where its template is.").until(36),
        GROUP_WORKLOAD.since(37),
        column("Status", With(|o| workloads::group_status(o, "PodGroupScheduled")), "How far scheduling has come.").until(36),
        column("Status", With(|o| workloads::group_status(o, "PodGroupInitiallyScheduled")), "How far scheduling has come.").since(37),
        AGE,
    ]),
    (&["CompositePodGroup"], &[NAME, GROUP_POLICY, GROUP_WORKLOAD, AGE]),
    (&["RuntimeClass"], &[NAME, column("Handler", Text("handler"), "The runtime's name for it."), AGE]),
    (&["Service"], &[
        NAME,
        column("Type", Text("spec.type"), "How it is exposed."),
        column("Cluster-IP", With(|o| or(text(&o["spec"]["clusterIPs"][0], ""), NONE)), "Its address inside the cluster."),
        column("External-IP", With(network::external_address), "Its addresses outside."),
        column("Port(s)", With(network::service_ports), "Each port, node port and protocol."),
        AGE, Spec { cell: Labels("spec.selector"), ..SELECTOR },
    ]),
    (&["Endpoints"], &[NAME, column("Endpoints", With(network::endpoints), "The ready addresses."), AGE]),
    (&["EndpointSlice"], &[
        NAME,
        column("AddressType", Text("addressType"), "The family of its addresses."),
        column("Ports", With(network::slice_ports), "The ports on each address."),
        column("Endpoints", With(network::slice_addresses), "Its addresses."),
        AGE,
    ]),
    (&["Ingress"], &[
        NAME,
        column("Class", TextOr("spec.ingressClassName", NONE), "Its IngressClass."),
        column("Hosts", With(network::ingress_hosts), "The names that it answers for."),
        column("Address", With(network::ingress_address), "Where its load balancer is."),
        column("Ports", With(network::ingress_ports), "With 443 if it has TLS."),
        AGE,
    ]),
    (&["IngressClass"], &[
        NAME.until(35),
        Spec { cell: With(|o| cluster::class_name(o, &["ingressclass.kubernetes.io/is-default-class"])), ..NAME }.since(36),
        column("Controller", Text("spec.controller"), "What implements it."),
        column("Parameters", With(network::class_parameters), "The object with its settings."),
        AGE,
    ]),
    (&["NetworkPolicy"], &[NAME, column("Pod-Selector", Selector("spec.podSelector"), "The pods that it governs."), AGE]),
    (&["ServiceCIDR"], &[NAME, column("CIDRs", Each("spec.cidrs", "", ""), "Its ranges of addresses."), AGE]),
    // kube-apiserver sends the age with no column over it.
    (&["IPAddress"], &[NAME, column("ParentRef", With(network::address_parent), "What holds the address."), Spec { kind: "", ..AGE }]),
    (&["Node"], &[
        NAME,
        column("Status", With(cluster::node_status), "Whether it is ready, and takes new pods."),
        column("Roles", With(cluster::node_roles), "The roles in its labels."),
        AGE,
        column("Version", Text("status.nodeInfo.kubeletVersion"), "Its kubelet's release."),
        wide("Internal-IP", With(|o| cluster::node_address(o, "InternalIP")), "Its address inside the cluster."),
        wide("External-IP", With(|o| cluster::node_address(o, "ExternalIP")), "Its address outside."),
        wide("OS-Image", TextOr("status.nodeInfo.osImage", UNKNOWN), "Its operating system."),
        wide("Kernel-Version", TextOr("status.nodeInfo.kernelVersion", UNKNOWN), "Its kernel.").until(35),
        wide("Kernel-Version", With(cluster::node_kernel), "Its kernel and architecture.").since(36),
        wide("Container-Runtime", TextOr("status.nodeInfo.containerRuntimeVersion", UNKNOWN), "What runs its containers."),
    ]),
    (&["Event"], &[
        column("Last Seen", Timed(cluster::last_seen), "Time since it last happened."),
        column("Type", Text("type"), "Normal or Warning."),
        column("Reason", Text("reason"), "What happened, in a word."),
        column("Object", With(cluster::event_object), "What it happened to."),
        wide("Subobject", With(|o| first(o, &["involvedObject.fieldPath", "regarding.fieldPath"])), "Which part of that."),
        wide("Source", With(cluster::event_source), "Who reported it."),
        column("Message", With(|o| first(o, &["message", "note"]).trim().to_owned()), "What happened, in full."),
        wide("First Seen", Timed(cluster::first_seen), "Time since it first happened."),
        wide("Count", Counted(cluster::event_count), "How often it has happened."),
        Spec { wide: true, ..NAME },
    ]),
    (&["Namespace"], &[NAME, column("Status", Text("status.phase"), "Active or Terminating."), AGE]),
    (&["ConfigMap"], &[NAME, column("Data", Counted(|o| len(o, "data") + len(o, "binaryData")), "How many keys it has."), AGE]),
    (&["Secret"], &[NAME, column("Type", Text("type"), "What it is for."), column("Data", Len("data"), "How many keys it has."), AGE]),
    (&["ServiceAccount"], &[NAME, column("Secrets", Len("secrets"), "How many Secrets it names.").until(34), AGE]),
    (&["ResourceQuota"], &[
        NAME,
        AGE.until(32),
        column("Request", With(|o| cluster::quota(o, false)), "Use and ceiling of requests and counts."),
        column("Limit", With(|o| cluster::quota(o, true)), "Use and ceiling of limits."),
        AGE.since(33),
    ]),
    (&["Lease"], &[NAME, column("Holder", Text("spec.holderIdentity"), "Who has it."), AGE]),
    (&["LeaseCandidate"], &[
        NAME,
        column("LeaseName", Text("spec.leaseName"), "The Lease that it stands for."),
        column("BinaryVersion", Text("spec.binaryVersion"), "The candidate's release."),
        column("EmulationVersion", Text("spec.emulationVersion"), "The release that it acts as."),
        AGE,
    ]),
    (&["PersistentVolume"], &[
        NAME,
        column("Capacity", TextOr("spec.capacity.storage", "0"), "Its size."),
        column("Access Modes", With(|o| cluster::access_modes(&o["spec"])), "How it can be mounted."),
        column("Reclaim Policy", Text("spec.persistentVolumeReclaimPolicy"), "Its fate once released."),
        VOLUME_PHASE,
        column("Claim", Pair("spec.claimRef", ["namespace", "name"], ""), "The claim that has it."),
        STORAGE_CLASS, ATTRIBUTES,
        column("Reason", Text("status.reason"), "Why it failed."),
        AGE, VOLUME_MODE,
    ]),
    (&["PersistentVolumeClaim"], &[
        NAME, VOLUME_PHASE,
        column("Volume", Text("spec.volumeName"), "The volume that it has."),
        column("Capacity", With(|o| cluster::if_bound(o, |status| or(text(status, "capacity.storage"), "0"))), "That volume's size."),
        column("Access Modes", With(|o| cluster::if_bound(o, cluster::access_modes)), "How that volume can be mounted."),
        STORAGE_CLASS, ATTRIBUTES, AGE, VOLUME_MODE,
    ]),
    (&["StorageClass"], &[
        Spec { cell: With(|o| cluster::class_name(o, &["storageclass.kubernetes.io/is-default-class", "storageclass.beta.kubernetes.io/is-default-class"])), ..NAME },
        column("Provisioner", Text("provisioner"), "What makes its volumes."),
        column("ReclaimPolicy", TextOr("reclaimPolicy", "Delete"), "Their fate once released."),
        column("VolumeBindingMode", TextOr("volumeBindingMode", "Immediate"), "When they are made."),
        column("AllowVolumeExpansion", Flag("allowVolumeExpansion"), "Whether they can grow."),
        AGE,
    ]),
    (&["VolumeAttributesClass"], &[NAME, column("DriverName", Text("driverName"), "The driver that it is for."), AGE]),
    (&["VolumeAttachment"], &[
        NAME,
        Spec { format: "name", ..column("Attacher", Text("spec.attacher"), "The driver that attaches.") },
        column("PV", Text("spec.source.persistentVolumeName"), "The volume."),
        column("Node", Text("spec.nodeName"), "Where it is wanted."),
        boolean("Attached", Flag("status.attached"), "Whether it is there."),
        AGE,
    ]),
    (&["CSINode"], &[NAME, integer("Drivers", Len("spec.drivers"), "How many drivers the node has."), AGE]),
    (&["CSIDriver"], &[
        NAME,
        boolean("AttachRequired", Holds(|o| o["spec"]["attachRequired"] != false), "Whether volumes are attached before mounting."),
        boolean("PodInfoOnMount", Flag("spec.podInfoOnMount"), "Whether it is told the pod."),
        boolean("StorageCapacity", Flag("spec.storageCapacity"), "Whether it reports free space."),
        column("TokenRequests", Each("spec.tokenRequests", "audience", UNSET), "The audiences of its tokens."),
        boolean("RequiresRepublish", Flag("spec.requiresRepublish"), "Whether mounts are refreshed."),
        column("Modes", Each("spec.volumeLifecycleModes", "", NONE), "The lifecycles that it supports."),
        AGE,
    ]),
    (&["RoleBinding", "ClusterRoleBinding"], &[
        NAME,
        column("Role", Pair("roleRef", ["kind", "name"], "/"), "What it grants."),
        AGE,
        wide("Users", With(|o| cluster::subjects(o, "User")), "The users that get it."),
        wide("Groups", With(|o| cluster::subjects(o, "Group")), "The groups that get it."),
        wide("ServiceAccounts", With(|o| cluster::subjects(o, "ServiceAccount")), "The service accounts that get it."),
    ]),
    (&["CertificateSigningRequest"], &[
        NAME, AGE, SIGNER,
        column("Requestor", Text("spec.username"), "Who asked."),
        column("RequestedDuration", With(cluster::requested_duration), "The lifetime asked for."),
        column("Condition", With(cluster::signing_state), "What became of it."),
    ]),
    (&["ClusterTrustBundle"], &[NAME, SIGNER]),
    (&["PodCertificateRequest"], &[
        NAME,
        column("PodName", Text("spec.podName"), "The pod that it is for."),
        column("ServiceAccountName", Text("spec.serviceAccountName"), "That pod's identity."),
        column("NodeName", Text("spec.nodeName"), "That pod's node."),
        Spec { cell: Text("spec.signerName"), ..SIGNER },
        column("State", With(|o| cluster::latest_state(o, &["Issued", "Denied", "Failed"], "Pending")), "What became of it."),
        column("UnverifiedUserAnnotations", Labels("spec.unverifiedUserAnnotations"), "What the pod's author tells the signer.").since(35),
    ]),
    (&["MutatingWebhookConfiguration", "ValidatingWebhookConfiguration"], &[NAME, integer("Webhooks", Len("webhooks"), "How many it has."), AGE]),
    (&["ValidatingAdmissionPolicy"], &[NAME, integer("Validations", Len("spec.validations"), "How many it has."), PARAM_KIND, AGE]),
    (&["MutatingAdmissionPolicy"], &[NAME, integer("Mutations", Len("spec.mutations"), "How many it has."), PARAM_KIND, AGE]),
    (&["ValidatingAdmissionPolicyBinding", "MutatingAdmissionPolicyBinding"], &[
        NAME,
        column("PolicyName", Text("spec.policyName"), "The policy that it applies."),
        column("ParamRef", With(cluster::parameter), "Where the parameters are."),
        AGE,
    ]),
    (&["FlowSchema"], &[
        NAME,
        column("PriorityLevel", Text("spec.priorityLevelConfiguration.name"), "Where its requests go."),
        column("MatchingPrecedence", Number("spec.matchingPrecedence"), "Lower is tried first."),
        column("DistinguisherMethod", TextOr("spec.distinguisherMethod.type", NONE), "What tells its flows apart."),
        AGE,
        column("MissingPL", With(|o| or(text(condition(o, "Dangling"), "status"), "?")), "Whether that level is absent."),
    ]),
    (&["PriorityLevelConfiguration"], &[
        NAME,
        column("Type", Text("spec.type"), "Limited or Exempt."),
        column("NominalConcurrencyShares", NumberOr("spec.limited.nominalConcurrencyShares", NONE), "Its part of the server."),
        column("Queues", NumberOr("spec.limited.limitResponse.queuing.queues", NONE), "How many queues it has."),
        column("HandSize", NumberOr("spec.limited.limitResponse.queuing.handSize", NONE), "How many a flow may use."),
        column("QueueLengthLimit", NumberOr("spec.limited.limitResponse.queuing.queueLengthLimit", NONE), "How many requests each holds."),
        AGE,
    ]),
    (&["DeviceClass", "ResourceClaimTemplate", "Workload"], &[NAME, AGE]),
    (&["ResourceClaim"], &[NAME, column("State", With(workloads::claim_state), "Whether it has devices, and users."), AGE]),
    (&["ResourceSlice"], &[
        NAME,
        column("Node", Text("spec.nodeName"), "Where its devices are."),
        column("Driver", Text("spec.driver"), "What publishes them."),
        column("Pool", Text("spec.pool.name"), "The pool that they are in."),
        AGE,
    ]),
    (&["DeviceTaintRule"], &[
        NAME,
        column("Key", Text("spec.taint.key"), "The taint's key."),
        column("Value", Text("spec.taint.value"), "The taint's value."),
        column("Effect", Text("spec.taint.effect"), "What it does to pods."),
        column("TimeAdded", Since("spec.taint.timeAdded", ""), "Time since it took effect."),
        AGE,
    ]),
    (&["ResourcePoolStatusRequest"], &[
        NAME,
        column("Driver", Text("spec.driver"), "Whose pools are counted."),
        column("Total", With(|o| workloads::over_pools(o, |pool| number(pool, "totalDevices"))), "All their devices."),
        column("Available", With(|o| workloads::over_pools(o, |pool| number(pool, "availableDevices"))), "Those that are free."),
        column("Allocated", With(|o| workloads::over_pools(o, |pool| number(pool, "allocatedDevices"))), "Those that are taken."),
        column("Unavailable", With(|o| workloads::over_pools(o, |pool| number(pool, "unavailableDevices"))), "Those out of use."),
        column("Errors", With(|o| workloads::over_pools(o, |pool| is_set(pool, "validationError").into())), "Pools that are invalid."),
        integer("Pools", Number("status.poolCount"), "Pools that match."),
        column("Status", With(workloads::pool_request_status), "Whether the count is done."),
        column("Completed", Timed(workloads::pool_request_completed), "Time since it was done."),
    ]),
    (&["APIService"], &[
        NAME,
        column("Service", Pair("spec.service", ["namespace", "name"], "Local"), "What serves it."),
        column("Available", With(cluster::availability), "Whether that answers, or why not."),
        AGE,
    ]),
    (&["CustomResourceDefinition"], &[
        NAME,
        column("Scope", Text("spec.scope"), "Whether its objects have a namespace.").since(37),
        column("Versions", With(cluster::served_versions), "The versions on offer.").since(37),
        CREATED,
        wide("Group", Text("spec.group"), "Its objects' group.").since(37),
        wide("Kind", Text("spec.names.kind"), "Its objects' kind.").since(37),
        wide("ShortNames", Each("spec.names.shortNames", "", ""), "What kubectl also accepts.").since(37),
        Spec { kind: "boolean", ..wide("Established", Holds(|o| condition(o, "Established")["status"] == "True"), "Whether it is served yet.") }.since(37),
    ]),
    (&["StorageVersion"], &[
        NAME,
        column("CommonEncodingVersion", TextOr("status.commonEncodingVersion", UNSET), "What all servers write, if they agree."),
        column("StorageVersions", With(cluster::encodings), "What each server writes."),
        AGE,
    ]),
    (&["StorageVersionMigration"], &[
        Spec { format: "", ..NAME },
        column("Resource", With(|o| cluster::migrated_resource(o).join(".")), "What is rewritten.").until(34),
        column("Resource", With(|o| joined(&cluster::migrated_resource(o), ".")), "What is rewritten.").since(35),
        column("Status", With(|o| cluster::latest_state(o, &["Running", "Failed", "Succeeded"], "Unknown")), "How far that has come.").since(36),
    ]),
];
