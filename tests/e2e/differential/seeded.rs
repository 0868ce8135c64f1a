//! Objects that are put straight into etcd, with optional fields left out and in every old version,
//! must read as they do from kube-apiserver. A unit test of the codec shows that each default in
//! its table changes one of these objects, so none can be taken out unnoticed.

use support::{ApiServer, Etcd, PROTOBUF, SEED, SEEDED_RUNS, Sidecar, seeded};

use super::lists::{JSON, at, difference};
use super::resources::{Served, discover};
use super::views::{METADATA_LIST, TABLE};

/// Selectors that match only once a default is applied, each with the end of a list's path.
const SELECTORS: [(&str, &str); 9] = [
    ("/jobs", "labelSelector=app%3Da"),
    ("/replicationcontrollers", "labelSelector=app%3Da"),
    (
        "/namespaces",
        "labelSelector=kubernetes.io/metadata.name%3Dseeded-v1-0.test",
    ),
    ("/namespaces", "fieldSelector=status.phase%3DActive"),
    (
        "/pods",
        "fieldSelector=spec.restartPolicy%3DAlways,spec.schedulerName%3Ddefault-scheduler",
    ),
    (
        "/pods",
        "fieldSelector=spec.serviceAccountName%3Da,status.podIP!%3D",
    ),
    ("/secrets", "fieldSelector=type%3DOpaque"),
    ("/services", "fieldSelector=spec.type%3DClusterIP"),
    ("/resourceslices", "fieldSelector=spec.nodeName%3D"),
];

/// Seeds a cluster of Kubernetes 1.`minor`, and reads it with every version turned on.
async fn compare((minor, gates): (u32, &str), range: &str, forms: &[&str]) {
    let seed = std::env::var("DEFAULTS_SEED").map_or(SEED, |seed| seed.parse().unwrap());
    let flags = [
        "--runtime-config=api/all=true".to_owned(),
        format!("--feature-gates={gates}"),
        format!("--service-cluster-ip-range={range}"),
    ];
    let etcd = Etcd::start().await;
    // The objects must configure nothing in the server that reads them.
    let quiet = ApiServer::on(etcd.url())
        .release(minor)
        .flag("--enable-priority-and-fairness=false")
        .flag("--disable-admission-plugins=MutatingAdmissionWebhook,ValidatingAdmissionWebhook")
        .flag("--disable-admission-plugins=MutatingAdmissionPolicy,ValidatingAdmissionPolicy")
        .flag("--watch-cache=false");
    let apiserver = flags
        .iter()
        .fold(quiet, |server, flag| server.flag(flag))
        .start()
        .await;
    let served = discover(&apiserver.http()).await;

    // kube-apiserver's own controllers rewrite some of the objects, so it must see none too early.
    apiserver.process.freeze();
    let objects = seeded(minor, seed).into_iter();
    etcd.put_all(objects.map(|object| (object.key, object.value)))
        .await;
    let exact = at(etcd.revision().await);
    let sidecar = Sidecar::on(etcd.url())
        .flag("--insecure-serve-secrets")
        .flag(format!("--kubernetes-version=1.{minor}"));
    let sidecar = flags
        .iter()
        .fold(sidecar, |sidecar, flag| sidecar.flag(flag))
        .start()
        .await;
    apiserver.process.thaw();

    let paths = |served: &[Served]| Vec::from_iter(served.iter().map(|r| r.collection()));
    let mut theirs = paths(&served);
    // Only kube-apiserver converts the alpha version of claims and slices.
    theirs.retain(|path| !path.contains("/v1alpha3/resource"));
    assert_eq!(
        paths(&discover(&sidecar.http()).await),
        theirs,
        "--runtime-config=api/all=true"
    );

    let (servers, mut faults) = ([apiserver.http(), sidecar.http()], Vec::new());
    for list in theirs {
        let path = format!("{list}?{exact}");
        let selectors = SELECTORS.iter().filter(|(end, _)| list.ends_with(end));
        // kube-apiserver's printer panics at a metric that lacks the field of its type.
        let forms = forms
            .iter()
            .filter(|form| **form != TABLE || !list.ends_with("autoscalers"));
        let requests = forms.map(|form| (path.clone(), *form));
        let requests =
            requests.chain(selectors.map(|(_, selector)| (format!("{path}&{selector}"), JSON)));
        for (path, accept) in requests {
            if let Some(fault) = difference(&servers, &path, accept, "seeded-").await {
                faults.push(fault);
                break;
            }
        }
    }
    assert!(
        faults.is_empty(),
        "with the seed {seed}:\n{}",
        faults.join("\n")
    );
}

#[tokio::test]
async fn old_and_sparse_objects_read_as_on_1_34() {
    compare(
        SEEDED_RUNS[2],
        "10.96.0.0/16",
        &[JSON, PROTOBUF, METADATA_LIST, TABLE],
    )
    .await;
}

#[tokio::test]
async fn old_and_sparse_objects_read_as_on_1_34_with_other_gates() {
    compare(SEEDED_RUNS[3], "fd00::/108", &[JSON]).await;
}

#[tokio::test]
#[cfg_attr(
    not(target_os = "linux"),
    ignore = "older releases are built for Linux only"
)]
async fn old_and_sparse_objects_read_as_on_1_33() {
    compare(SEEDED_RUNS[1], "10.96.0.0/16", &[JSON]).await;
}

#[tokio::test]
#[cfg_attr(
    not(target_os = "linux"),
    ignore = "older releases are built for Linux only"
)]
async fn old_and_sparse_objects_read_as_on_1_32() {
    compare(SEEDED_RUNS[0], "10.96.0.0/16", &[JSON]).await;
}
