//! The commands of docs/move-a-controller.md, with Kubernetes' Python client as the controller.

use std::fs;
use std::process::Command;
use std::time::{SystemTime, UNIX_EPOCH};

use serde_json::{Value, json};
use support::{Identity, eventually, run, tool};

use super::install::{HOST, service};
use super::kubeadm::{ADDRESS, Cluster};
use super::kubelet::{ACCOUNT, Container, Kubelet};
use super::{items, path, text};
use crate::past::page::Page;

pub const PAGE: &str = "docs/move-a-controller.md";
pub const INSTALL: &str = "Install the sidecar";
pub const MOVE: &str = "Move one workload";
const NAMESPACE: &str = "Move a whole namespace";
const CONFIGMAPS: &str = "/api/v1/namespaces/shop/configmaps";
const USER: &str = "system:serviceaccount:shop:default";

pub async fn follow_the_walk_through(cluster: &Cluster, mut sidecars: Kubelet<'_>) {
    let mut page = cluster.page(PAGE);
    let policy = "{apiVersion: audit.k8s.io/v1, kind: Policy, rules: [{level: Metadata}]}";
    fs::write(page.file("policy.yaml"), policy).unwrap();
    let options = "--set localDecisions.rbac=true --set-file audit.policy=policy.yaml --set tls.";
    page.run(INSTALL, &[("--set tls.", options)]).await;
    let container = sidecars.next().await;
    let sidecar = container.serve().await;
    page.run(INSTALL, &[]).await;
    the_certificate_is_of_no_use_to_a_client(cluster, &container).await;

    page.run(INSTALL, &[]).await;
    let certificate = container.file("/etc/watchcache/tls/tls.crt");
    let first = fs::read(&certificate).unwrap();
    container.sync(cluster).await;
    assert_ne!(fs::read(&certificate).unwrap(), first, "it was not renewed");

    let mut operators = deploy_the_operator(cluster).await;
    let unmoved = operators.next().await;
    let port = cluster.sidecar_port().to_string();
    page.run(MOVE, &[("9379", &port)]).await;
    let moved = operators.next().await;
    assert_eq!(
        control(&moved, "moved").await,
        "POST 201 apiserver-write\nGET 200 consistent-read moved\nGET 403\n"
    );
    let address = format!("127.0.0.1:{port}");
    let on_loopback = [(&*format!("{ADDRESS}:9379"), &*address)];
    assert!(page.run(MOVE, &on_loopback).await.stdout.contains(USER));
    let log = cluster.node.file("/var/log/watchcache/audit.log");
    let is_audited = async || fs::read_to_string(&log).unwrap().contains(USER);
    sidecar.until("audits the read", is_audited).await;

    page.run("Move it back", &[]).await;
    let back = operators.next().await;
    assert_eq!(back.env, unmoved.env);

    page.run(NAMESPACE, &[]).await;
    the_policy_moves_just_what_it_should(cluster).await;
    assert_eq!(restart(&mut page, &mut operators).await.env, moved.env);
    let last = restart(&mut page, &mut operators).await;
    assert_eq!(
        control(&last, "back").await,
        "POST 201\nGET 200 back\nGET 403\n"
    );
    page.assert_all_were_run();

    // With the chart's flags for local decisions, even a new token needs no review.
    cluster.apiserver.kill();
    let http = service(cluster, &cluster.node.pki("ca.crt")).token(&last.token());
    let names = http.get(CONFIGMAPS).await.success().names();
    assert!(names.contains(&"shop/back".to_owned()), "{names:?}");
}

/// The workload of the page. It may list and create its namespace's ConfigMaps.
pub async fn deploy_the_operator(cluster: &Cluster) -> Kubelet<'_> {
    let labels = json!({"app.kubernetes.io/name": "operator"});
    let (rbac, name) = (
        "/apis/rbac.authorization.k8s.io/v1",
        json!({"name": "operator"}),
    );
    let rule = json!({"apiGroups": [""], "resources": ["configmaps"], "verbs": ["list", "create"]});
    let binding = json!({
        "metadata": name,
        "roleRef": {"kind": "Role", "name": "operator"},
        "subjects": [{"kind": "User", "name": USER}],
    });
    let deployment = json!({"metadata": name, "spec": {
        "selector": {"matchLabels": labels},
        "template": {
            "metadata": {"labels": labels},
            "spec": {"containers": [{"name": "operator", "image": "operator"}]},
        },
    }});
    let namespace = json!({"metadata": {"name": "shop"}});
    cluster.send("POST", "/api/v1/namespaces", namespace).await;
    let published = format!("{CONFIGMAPS}/kube-root-ca.crt");
    let has_authority = async || cluster.admin.is_ok(&published).await;
    eventually("the namespace has the authority", has_authority).await;
    for (group, resource, object) in [
        (rbac, "roles", json!({"metadata": name, "rules": [rule]})),
        (rbac, "rolebindings", binding),
        ("/apis/apps/v1", "deployments", deployment),
    ] {
        let path = format!("{group}/namespaces/shop/{resource}");
        cluster.send("POST", &path, object).await;
    }
    Kubelet::of(cluster, "shop", "operator")
}

/// What the client prints as this pod, when it creates the ConfigMap `name`.
async fn control(container: &Container, name: &str) -> String {
    let mut python = Command::new(tool("python-kubernetes"));
    python
        .envs(&container.env)
        .arg(path("tests/e2e/deploy/in_cluster.py"))
        .arg(container.file(ACCOUNT))
        .arg(name);
    run(python, "").await.success()
}

/// Runs the page's next restart, and then lets the second pass: kubectl refuses two in one.
async fn restart(page: &mut Page, operators: &mut Kubelet<'_>) -> Container {
    let second = || {
        SystemTime::now()
            .duration_since(UNIX_EPOCH)
            .unwrap()
            .as_secs()
    };
    page.run(NAMESPACE, &[]).await;
    let restarted = second();
    eventually("kubectl would restart it again", async || {
        second() > restarted
    })
    .await;
    operators.next().await
}

async fn the_certificate_is_of_no_use_to_a_client(cluster: &Cluster, container: &Container) {
    let folder = container.file("/etc/watchcache/tls").display().to_string();
    let identity = Identity {
        cert: format!("{folder}/tls.crt"),
        key: format!("{folder}/tls.key"),
    };
    let direct = cluster.direct().identity(&identity);
    assert_eq!(direct.get("/api/v1/services").await.status, 401);
    let sidecar = service(cluster, &cluster.node.pki("ca.crt"));
    assert!(sidecar.is_ok("/readyz").await);
    assert!(
        sidecar
            .identity(&identity)
            .try_get("/readyz")
            .await
            .is_err()
    );
}

async fn the_policy_moves_just_what_it_should(cluster: &Cluster) {
    // The containers that a new pod would have pointed at the sidecar.
    let moved = async |namespace: &str, labels: Value, mut spec: Value| {
        if spec["containers"].is_null() {
            spec["containers"] = json!([{"name": "a", "image": "a"}]);
        }
        let path = format!("/api/v1/namespaces/{namespace}/pods?dryRun=All");
        let pod = json!({"metadata": {"name": "a", "labels": labels}, "spec": spec});
        let pod = cluster.send("POST", &path, pod).await;
        let all = items(&pod["spec"]["initContainers"]).chain(items(&pod["spec"]["containers"]));
        let moved = all.filter(|it| items(&it["env"]).any(|variable| variable["value"] == HOST));
        String::from_iter(moved.map(|container| text(&container["name"])))
    };
    let none = || json!({});
    let applies = async || moved("shop", none(), none()).await == "a";
    eventually("the policy applies", applies).await;

    let container = |name: &str, variables: &[&str]| {
        let env = Vec::from_iter(variables.iter().map(|it| json!({"name": it, "value": "1"})));
        json!({"name": name, "image": "a", "env": env})
    };
    let mixed = json!({
        "initContainers": [container("a", &["KUBERNETES_SERVICE_PORT"]), container("b", &[])],
        "containers": [container("c", &["KUBERNETES_SERVICE_HOST"]), container("d", &["A", "A"])],
    });
    assert_eq!(moved("shop", none(), mixed).await, "bd");
    let with_dns = json!({"hostNetwork": true, "dnsPolicy": "ClusterFirstWithHostNet"});
    assert_eq!(moved("shop", none(), with_dns).await, "a");

    let label = json!({"metadata": {"labels": {"watchcache": "enabled"}}});
    let system = "/api/v1/namespaces/kube-system";
    cluster.send("PATCH", system, label).await;
    for (namespace, labels, spec) in [
        ("default", none(), none()),
        ("shop", json!({"watchcache": "disabled"}), none()),
        (
            "shop",
            json!({"app.kubernetes.io/name": "watchcache"}),
            none(),
        ),
        ("shop", none(), json!({"hostNetwork": true})),
        ("shop", none(), json!({"dnsPolicy": "Default"})),
        ("kube-system", none(), none()),
    ] {
        let case = format!("{namespace} {labels} {spec}");
        assert_eq!(moved(namespace, labels, spec).await, "", "{case}");
    }
}
