//! The real controller manager and scheduler, with kubeadm's identities and no other address.

use std::fs;
use std::process::Command;

use serde_json::{Value, json};
use support::{Process, tool};

use super::World;

const IMPERSONATION: &str = include_str!("../../../deploy/rbac/impersonation.yaml");
const AUDIT_POLICY: &str = "apiVersion: audit.k8s.io/v1\nkind: Policy\nrules: [{level: Metadata}]";
const DEPLOYMENTS: &str = "/apis/apps/v1/namespaces/default/deployments";
const PODS: &str = "/api/v1/namespaces/default/pods";

fn controller(world: &World, program: &str, flags: &[&str]) -> Process {
    let pki = &world.apiserver.pki;
    let user = pki.client(&format!("system:{program}"), None).user();
    let kubeconfig = pki.kubeconfig(&world.sidecar.url("http"), user);
    let mut command = Command::new(tool(program));
    command
        .env_clear()
        .args(["--kubeconfig", &kubeconfig, "--secure-port=0"])
        .args(flags);
    Process::spawn(program, command)
}

#[tokio::test]
async fn real_controllers_run_a_deployment_and_leave_kube_apiserver_no_watch() {
    let folder = tempfile::tempdir().unwrap();
    let (policy, audit) = (folder.path().join("policy"), folder.path().join("audit"));
    fs::write(&policy, AUDIT_POLICY).unwrap();
    let audited = |server: support::ApiServerBuilder| {
        server
            .flag(format!("--audit-policy-file={}", policy.display()))
            .flag(format!("--audit-log-path={}", audit.display()))
    };
    let world = World::start(audited, &["--forward-by-impersonation"]).await;
    let (apiserver, admin) = (&world.apiserver, world.apiserver.http());
    apiserver.kubectl().apply(IMPERSONATION).await.success();
    let room = json!({"pods": "10", "cpu": "1", "memory": "1Gi"});
    let node =
        json!({"metadata": {"name": "n1"}, "status": {"capacity": room, "allocatable": room}});
    apiserver.create("/api/v1/nodes", node).await;

    let flags = [
        "--use-service-account-credentials",
        "--kube-api-qps=200",
        "--kube-api-burst=400",
    ];
    let manager = controller(&world, "kube-controller-manager", &flags);
    let scheduler = controller(&world, "kube-scheduler", &[]);
    for (process, name) in [
        (&manager, "kube-controller-manager"),
        (&scheduler, "kube-scheduler"),
    ] {
        let lease = format!("/apis/coordination.k8s.io/v1/namespaces/kube-system/leases/{name}");
        let leads = async || admin.get(&lease).await.json()["spec"]["holderIdentity"].is_string();
        process.until("leads", leads).await;
    }

    // No kubelet makes the node ready, or ends a grace period.
    let pod = json!({
        "containers": [{"name": "web", "image": "registry.example/web"}],
        "tolerations": [{"operator": "Exists"}],
        "terminationGracePeriodSeconds": 0,
    });
    let labels = json!({"app": "web"});
    let spec = json!({"replicas": 3, "selector": {"matchLabels": labels}, "template": {"metadata": {"labels": labels}, "spec": pod}});
    apiserver
        .create(
            DEPLOYMENTS,
            json!({"metadata": {"name": "web"}, "spec": spec}),
        )
        .await;
    let count = async |query: &str| admin.get(&format!("{PODS}{query}")).await.names().len();
    manager
        .until("makes the pods", async || count("").await == 3)
        .await;
    let placed = async || count("?fieldSelector=spec.nodeName%3Dn1").await == 3;
    scheduler.until("places them", placed).await;
    apiserver.delete(&format!("{DEPLOYMENTS}/web")).await;
    manager
        .until("collects them", async || count("").await == 0)
        .await;

    let log = fs::read_to_string(&audit).unwrap();
    let events = log
        .lines()
        .filter_map(|line| serde_json::from_str::<Value>(line).ok());
    let is_theirs = |event: &Value| {
        let agent = event["userAgent"].as_str().unwrap_or_default();
        agent.starts_with("kube-controller-manager/") || agent.starts_with("kube-scheduler/")
    };
    let theirs: Vec<_> = events.filter(is_theirs).collect();
    let binds = |event: &Value| event["objectRef"]["subresource"] == "binding";
    let binding = theirs.iter().rfind(|event| binds(event)).unwrap();
    assert_eq!(
        binding["impersonatedUser"]["username"],
        "system:kube-scheduler"
    );
    let reads = theirs
        .iter()
        .filter(|event| event["verb"] == "watch" || event["verb"] == "list");
    let reads: Vec<_> = reads.map(|event| &event["requestURI"]).collect();
    assert!(reads.is_empty(), "{reads:?}");
    assert!(world.sidecar.metric("watchcache_watchers", &[]).await > 50.0);
}
