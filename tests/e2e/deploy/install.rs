//! The commands of docs/deploy.md, and then those of the walk-through, on one kubeadm cluster.

use std::fs;
use std::process::Command;

use bytesize::ByteSize;
use serde_json::{Value, json};
use support::{Http, eventually, run, tool};

use super::kubeadm::{ADDRESS, Cluster, NODE};
use super::kubelet::{ACCOUNT, Container, Kubelet};
use super::manifests::assert_budgets_fit;
use super::{items, moving, path, text};
use crate::past::page::Page;

pub const HOST: &str = "watchcache.kube-system.svc";
const PAGE: &str = "docs/deploy.md";
const CHART: &str = "deploy/helm/watchcache";
const SYSTEM: &str = "/api/v1/namespaces/kube-system";
const REVIEWS: &str = "/apis/authentication.k8s.io/v1/tokenreviews";

#[tokio::test]
async fn the_manual_installs_the_chart_and_moves_a_controller() {
    // kubeadm's default, RSA, takes seconds. `make check-image` has it.
    let cluster = Cluster::start("ECDSA-P256").await;
    let mut page = cluster.page(PAGE);
    let mut kubelet = Kubelet::of(&cluster, "kube-system", "watchcache");

    let own_ports = format!("{CHART} {}", cluster.values_flag());
    page.run("The chart", &[(CHART, &own_ports)]).await;
    let container = kubelet.next().await;
    it_runs_on_the_control_plane_behind_its_service(&cluster, &container).await;
    it_sees_no_key_of_the_cluster(&cluster, &container);
    let sidecar = container.serve().await;
    let limit = text(&container.spec()["resources"]["limits"]["memory"]);
    let metrics = container.probe("readinessProbe").0.metrics().await;
    assert_budgets_fit(&metrics, limit.parse::<ByteSize>().unwrap());
    let http = a_kubeconfig_can_trust_it(&cluster, &mut page).await;
    it_asks_as_its_own_account(&cluster, &container, &http).await;
    an_upgrade_keeps_its_certificate(&cluster).await;
    drop(sidecar);

    kubeadm_keeps_etcd_as_it_was(&cluster, &mut page).await;
    page.assert_all_were_run();
    let ipv6 = "2001:db8::10";
    let phase = "init phase etcd local --dry-run";
    cluster.node.kubeadm(ipv6, phase).await;
    kubeadm_keeps_etcd_as_it_was(&cluster, &mut cluster.page(PAGE)).await;

    moving::follow_the_walk_through(&cluster, kubelet).await;
}

/// A client of the sidecar's Service, with no credentials.
pub fn service(cluster: &Cluster, authority: &str) -> Http {
    let url = format!("https://{HOST}:{}", cluster.sidecar_port());
    Http::new(&url).on_loopback(HOST).trust(authority)
}

async fn it_runs_on_the_control_plane_behind_its_service(cluster: &Cluster, container: &Container) {
    let pod = &container.pod;
    let affinity = pod["spec"]["affinity"].to_string();
    assert!(affinity.contains(NODE), "{affinity}");
    assert_eq!(pod["spec"]["priorityClassName"], Value::Null);
    let service = cluster.get(&format!("{SYSTEM}/services/watchcache")).await;
    for (label, value) in service["spec"]["selector"].as_object().unwrap() {
        assert_eq!(&pod["metadata"]["labels"][label], value);
    }
    assert_eq!(items(&service["spec"]["ports"]).count(), 2);
    for port in items(&service["spec"]["ports"]) {
        assert_eq!(container.port(&port["targetPort"]), &port["port"]);
    }
}

fn it_sees_no_key_of_the_cluster(cluster: &Cluster, container: &Container) {
    let mounts = container.mount_paths().map(|path| container.file(path));
    let of_the_node = mounts.filter_map(|mount| mount.read_link().ok());
    let mut of_the_node = Vec::from_iter(of_the_node.map(|file| file.display().to_string()));
    of_the_node.sort();
    let allowed = [
        "ca.crt",
        "etcd/ca.crt",
        "etcd/healthcheck-client.crt",
        "etcd/healthcheck-client.key",
        "sa.pub",
    ];
    assert_eq!(of_the_node, allowed.map(|name| cluster.node.pki(name)));
}

async fn a_kubeconfig_can_trust_it(cluster: &Cluster, page: &mut Page) -> Http {
    let kubeconfig = page.file("controller.conf");
    fs::copy(cluster.node.file("admin.conf"), &kubeconfig).unwrap();
    let address = format!("127.0.0.1:{}", cluster.sidecar_port());
    page.run("Certificates", &[(&format!("{ADDRESS}:9379"), &address)])
        .await;
    let mut kubectl = Command::new(tool("kubectl"));
    kubectl
        .env_clear()
        .env("KUBECONFIG", kubeconfig)
        .args(["get", "--raw=/api/v1/nodes", "--v=8"]);
    let output = run(kubectl, "").await;
    assert!(output.stderr.contains("watchcache; hit"), "{output:#?}");
    assert!(output.success().contains(NODE));
    service(cluster, page.file("watchcache-ca.crt").to_str().unwrap())
}

async fn it_asks_as_its_own_account(cluster: &Cluster, container: &Container, sidecar: &Http) {
    let account = cluster.direct().token(&container.token());
    let levels = "/apis/flowcontrol.apiserver.k8s.io/v1/prioritylevelconfigurations";
    let level = format!("{levels}/kube-system-watchcache");
    let level = cluster.get(&level).await;
    eventually("its reviews have their own priority level", async || {
        let review = json!({"spec": {"token": "none"}});
        let reply = account.send("POST", REVIEWS, Some(&review)).await;
        let uid = reply.header("x-kubernetes-pf-prioritylevel-uid");
        reply.status == 201 && level["metadata"]["uid"] == uid
    })
    .await;
    let secrets = format!("{SYSTEM}/secrets");
    for server in [account, sidecar.token(&container.token())] {
        assert_eq!(server.get(&secrets).await.status, 403);
    }

    // An unknown token needs a review, for which the sidecar reads its own token again.
    fs::write(container.file(ACCOUNT).join("token"), "expired").unwrap();
    assert_eq!(sidecar.token("unknown").get(&secrets).await.status, 503);
    container.sync(cluster).await;
    assert_eq!(sidecar.token("another").get(&secrets).await.status, 401);
}

async fn an_upgrade_keeps_its_certificate(cluster: &Cluster) {
    let secret = format!("{SYSTEM}/secrets/watchcache-tls");
    let before = cluster.get(&secret).await;
    let mut helm = Command::new(tool("helm"));
    helm.env_clear()
        .env("HOME", cluster.node.file("home"))
        .env("KUBECONFIG", cluster.node.file("admin.conf"))
        .args(["upgrade", "watchcache", &path(CHART), "--reuse-values"])
        .args(["--namespace=kube-system", "--set=dashboard.enabled=true"]);
    run(helm, "").await.success();
    assert_eq!(cluster.get(&secret).await["data"], before["data"]);
    let dashboard = format!("{SYSTEM}/configmaps/watchcache-dashboard");
    assert_eq!(
        cluster.get(&dashboard).await["data"]["watchcache.json"],
        super::read("deploy/grafana/watchcache.json")
    );
}

async fn kubeadm_keeps_etcd_as_it_was(cluster: &Cluster, page: &mut Page) {
    let node = &cluster.node;
    let before = node.manifest("etcd");
    let folder = node.file("/etc/kubernetes").display().to_string();
    let on_the_node = [("sudo ", ""), ("/etc/kubernetes", &*folder)];
    page.run("Static pods", &on_the_node).await;
    page.run("Static pods", &on_the_node).await;
    let dry = [("sudo ", ""), ("etcd local", "etcd local --dry-run")];
    page.run("Inside etcd's pod", &dry).await;

    let after = node.manifest("etcd");
    let [etcd, sidecar] = [0, 1].map(|index| &after["spec"]["containers"][index]);
    assert_eq!(etcd, &before["spec"]["containers"][0]);
    let list = |flags: &Value, name: &str| {
        let value = items(flags).find_map(|flag| text(flag).strip_prefix(name));
        Vec::from_iter(value.unwrap().split(',').map(str::to_owned))
    };
    let loopback = &list(&etcd["command"], "--listen-client-urls=")[0];
    assert!(list(&sidecar["args"], "--etcd-endpoints=").contains(loopback));

    let mut kubectl = Command::new(tool("kubectl"));
    kubectl
        .env_clear()
        .env("KUBECONFIG", format!("{folder}/watchcache/kubeconfig"))
        .args(["create", "--raw", REVIEWS, "--filename=-"]);
    let review = r#"{"spec": {"token": "none"}}"#;
    run(kubectl, review).await.success();
}
