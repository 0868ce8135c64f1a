//! kube-apiserver dies or hangs, and the sidecar is restarted meanwhile.

use std::process::Command;

use futures_util::StreamExt;
use k8s_openapi::api::core::v1::ConfigMap;
use kube::config::{KubeConfigOptions, Kubeconfig};
use kube::runtime::{WatchStreamExt, reflector, watcher};
use kube::{Api, Client, Config};
use serde_json::{Value, json};
use support::{
    ApiServer, Etcd, Http, Kubectl, Object, Process, Sidecar, eventually, run, tool, watchcache,
};

use super::{LOCAL_RBAC, is_undecided};
use crate::past::page::Page;
use crate::rbac::{DEFAULT_CONFIGMAPS, RBAC, World, named};

const PAGE: &str = include_str!("../../../../docs/look-into-an-outage.md");
const AGGREGATED: &str = "application/json;g=apidiscovery.k8s.io;v=v2;as=APIGroupDiscoveryList";
const UNREACHABLE: &str = "watchcache_apiserver_unreachable";
const SETUP: &str = r#"
{apiVersion: v1, kind: ServiceAccount, metadata: {name: app}}
---
{apiVersion: v1, kind: ConfigMap, metadata: {name: before}}
---
{apiVersion: v1, kind: Pod, metadata: {name: web}, spec: {serviceAccountName: app, containers: [{name: c, image: i}]}}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: app}
rules: [{apiGroups: [""], resources: [configmaps, pods, events, limitranges], verbs: [get, list, watch]}]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: app}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: app}
subjects: [{kind: ServiceAccount, name: app}]
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: things.example.com}
spec:
  group: example.com
  scope: Namespaced
  names: {plural: things, kind: Thing, shortNames: [th]}
  versions:
    - name: v1
      served: true
      storage: true
      schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}
      subresources: {status: {}, scale: {specReplicasPath: .spec.size, statusReplicasPath: .status.size}}
---
apiVersion: apiregistration.k8s.io/v1
kind: APIService
metadata: {name: v1beta1.metrics.k8s.io}
spec: {group: metrics.k8s.io, version: v1beta1, groupPriorityMinimum: 100, versionPriority: 100, service: {namespace: default, name: absent}}
"#;

async fn start(flags: &[&str]) -> World {
    let etcd = Etcd::start().await;
    let apiserver = ApiServer::on(etcd.url()).start().await;
    let sidecar = Sidecar::on(etcd.url()).rbac(&apiserver).await;
    let sidecar = sidecar.verify_tokens(&apiserver).flag(LOCAL_RBAC);
    let sidecar = flags.iter().fold(sidecar, |all, flag| all.flag(*flag));
    World {
        sidecar: sidecar.start().await,
        apiserver,
        etcd,
    }
}

/// A line for each version and each resource in discovery, in both its forms.
async fn discovery(http: &Http) -> String {
    let each = |list: &Value| list.as_array().cloned().unwrap_or_default();
    let mut lines = Vec::new();
    for prefix in ["/api", "/apis"] {
        let document = http.accept(AGGREGATED).get(prefix).await.success().json();
        for group in each(&document["items"]) {
            let name = group["metadata"]["name"].as_str().unwrap_or_default();
            for version in each(&group["versions"]) {
                let path = format!("{prefix}/{name}/{}", version["version"].as_str().unwrap());
                let legacy = http.get(&path.replace("//", "/")).await;
                lines.push(format!("{path} {} {}", version["freshness"], legacy.status));
                let mut resources = each(&version["resources"]);
                if legacy.status == 200 {
                    resources.extend(each(&legacy.json()["resources"]));
                }
                for mut resource in resources {
                    resource
                        .as_object_mut()
                        .unwrap()
                        .remove("storageVersionHash");
                    lines.push(resource.to_string());
                }
            }
        }
    }
    lines.join("\n")
}

async fn is_unreachable(sidecar: &Sidecar, expected: bool) {
    let holds = async || (sidecar.metric(UNREACHABLE, &[]).await == 1.0) == expected;
    eventually(&format!("{UNREACHABLE} is {expected}"), holds).await;
}

/// Runs the commands of the walk-through, with an administrator's kubeconfig that still names
/// kube-apiserver.
async fn follow_the_walk_through(world: &World, kubeconfig: String) {
    let variables = vec![
        ("KUBECONFIG", kubeconfig),
        ("WATCHCACHE_ETCD_ENDPOINTS", world.etcd.url()),
    ];
    let mut page = Page::of(PAGE, variables);
    let url = world.sidecar.url("http");
    let values = [
        ("https://192.0.2.10:9379", url.as_str()),
        ("watchcache.kube-system.svc", "localhost"),
    ];
    let pods = page.run("If the sidecar is installed", &values).await;
    assert!(pods.stdout.contains("web"), "{pods:#?}");

    let heading = "If it is not";
    let server = page.spawn(heading);
    let is_ready = async || server.log().contains("the mirror is ready");
    server.until("is ready", is_ready).await;
    let output = page.run(heading, &[]).await;
    for text in ["web", "Pending", "RESOURCE"] {
        assert!(output.stdout.contains(text), "{output:#?}");
    }
    page.assert_all_were_run();
}

#[tokio::test]
async fn an_informer_and_kubectl_go_on_without_kube_apiserver() {
    let mut world = start(&["--exclude-resources=secrets"]).await;
    world.apiserver.kubectl().apply(SETUP).await.success();
    let token = world
        .apiserver
        .token("default", "app", Some(("Pod", "web")))
        .await;
    let (url, pki) = (world.sidecar.url("http"), &world.apiserver.pki);
    let kubectl = Kubectl::secure(&url, &pki.ca(), &token);
    let root = pki.client("root", Some("system:masters"));
    let certified = Kubectl::new(&url);
    let admin_conf = pki.kubeconfig(&world.apiserver.url(), root.user());
    let as_root = format!("--kubeconfig={}", pki.kubeconfig(&url, root.user()));
    let direct = world.apiserver.http();
    eventually("discovery has the new groups", async || {
        let groups = direct.accept(AGGREGATED).get("/apis").await;
        groups.text().contains("things") && groups.text().contains("Stale")
    })
    .await;
    let expected = discovery(&direct).await;

    // A certificate cannot write, and kubectl shows what to do about that.
    for args in [
        &["delete", "configmap", "before"][..],
        &["apply", "-f", "-"],
    ] {
        let mut command = certified.command(args);
        command.arg(&as_root);
        let manifest = "{apiVersion: v1, kind: ConfigMap, metadata: {name: new}}";
        let refusal = run(command, format!("---\n{manifest}")).await.failure();
        for advice in [
            "kubectl --server",
            "kubectl create token",
            "--forward-by-impersonation",
        ] {
            assert!(refusal.contains(advice), "{refusal}");
        }
    }

    let config = Kubeconfig::read_from(kubectl.kubeconfig()).unwrap();
    let config = Config::from_custom_kubeconfig(config, &KubeConfigOptions::default()).await;
    let client = Client::try_from(config.unwrap()).unwrap();
    let (known, writer) = reflector::store::<ConfigMap>();
    let events = watcher(
        Api::namespaced(client, "default"),
        watcher::Config::default(),
    );
    let informer = tokio::spawn(reflector(writer, events.default_backoff()).for_each(async |_| {}));
    let sees = async |count: usize| {
        eventually("the informer has every object", async || {
            known.state().len() == count
        })
        .await;
    };
    sees(1).await;

    world.apiserver.process.kill();
    is_unreachable(&world.sidecar, true).await;
    world
        .etcd
        .store(&Object::config_map("default", "during"))
        .await;
    sees(2).await;
    world.sidecar.restart().await;
    world
        .etcd
        .store(&Object::config_map("default", "after"))
        .await;
    sees(3).await;
    informer.abort();

    let bearer = world.sidecar.http().token(&token);
    is_unreachable(&world.sidecar, true).await;
    assert_eq!(bearer.get("/version").await.json()["minor"], "34");
    let ours = discovery(&bearer).await;
    let difference = similar::TextDiff::from_lines(&expected, &ours);
    assert!(ours == expected, "{}", difference.unified_diff());
    for (args, text) in [
        (&["get", "cm"][..], "during"),
        (&["get", "limitranges", "-o=json"], r#""items": []"#),
        (&["describe", "pod", "web"], "Service Account:"),
        (&["get", "namespaces", &as_root], "kube-system"),
    ] {
        let output = kubectl.run(args).await.success();
        assert!(output.contains(text), "{args:?}: {output}");
    }
    follow_the_walk_through(&world, admin_conf).await;
    assert!(is_undecided(&bearer.get("/api/v1/nodes").await));
    assert!(is_undecided(
        &bearer.token(support::ADMIN).get(DEFAULT_CONFIGMAPS).await
    ));
    let write = bearer
        .send("POST", DEFAULT_CONFIGMAPS, Some(&named("x")))
        .await;
    assert_eq!(write.status, 503);

    let (ca, grpc) = (world.apiserver.pki.ca(), world.sidecar.url("grpc"));
    for (command, shown, left_out) in [
        ("changes", "", "kube-apiserver cannot be asked"),
        ("export", "name: during", "left out all deployments.apps"),
    ] {
        let mut command = watchcache(&[command, "-n", "default", "-s", &grpc, "--token", &token]);
        command.arg("--certificate-authority").arg(&ca);
        let output = run(command, "").await;
        assert!(output.status.success(), "{output:#?}");
        assert!(output.stdout.contains(shown), "{output:#?}");
        assert!((output.stdout + &output.stderr).contains(left_out));
    }
    let by_path = format!("{DEFAULT_CONFIGMAPS}?fieldSelector=.metadata.name=~^dur");
    assert_eq!(bearer.get(&by_path).await.names().len(), 1);

    // Each deletion holds for the first request after the mirror has it.
    let admin = world.sidecar.http().identity(&root);
    for (key, code) in [("rolebindings/default/app", 503), ("pods/default/web", 401)] {
        world.etcd.delete(format!("/registry/{key}")).await;
        let caught_up = async || {
            admin
                .get(DEFAULT_CONFIGMAPS)
                .await
                .header("cache-status")
                .contains("hit")
        };
        eventually("the mirror has caught up", caught_up).await;
        assert_eq!(bearer.get(DEFAULT_CONFIGMAPS).await.status, code);
    }
}

/// The controller gets the sidecar's discovery, and its first write waits in the socket of a hung
/// kube-apiserver. So it acts on that discovery, and what it then writes succeeds.
#[tokio::test]
async fn the_namespace_controller_empties_a_namespace_across_an_outage() {
    let mut world = start(&["--exclude-resources=secrets"]).await;
    let apiserver = &world.apiserver;
    apiserver
        .create("/api/v1/namespaces", named("doomed"))
        .await;
    for plural in ["secrets", "configmaps"] {
        apiserver
            .create(&format!("/api/v1/namespaces/doomed/{plural}"), named("x"))
            .await;
    }
    apiserver
        .create(
            "/api/v1/namespaces/default/serviceaccounts",
            named("manager"),
        )
        .await;
    let binding = json!({
        "metadata": {"name": "manager"},
        "roleRef": {"kind": "ClusterRole", "name": "cluster-admin"},
        "subjects": [{"kind": "ServiceAccount", "name": "manager", "namespace": "default"}],
    });
    apiserver
        .create(&format!("{RBAC}/clusterrolebindings"), binding)
        .await;
    let user = json!({"token": apiserver.token("default", "manager", None).await});
    let kubeconfig = apiserver.pki.kubeconfig(&world.sidecar.url("http"), user);
    apiserver.delete("/api/v1/namespaces/doomed").await;

    apiserver.process.freeze();
    world.sidecar.restart().await;
    is_unreachable(&world.sidecar, true).await;
    let mut command = Command::new(tool("kube-controller-manager"));
    command
        .env_clear()
        .args(["--kubeconfig", &kubeconfig, "--secure-port=0"])
        .args(["--leader-elect=false", "--controllers=namespace-controller"]);
    let manager = Process::spawn("kube-controller-manager", command);
    let writes = async || {
        let (metrics, labels) = (world.sidecar.metrics().await, [("reason", "write")]);
        metrics
            .sum("watchcache_apiserver_forwards_total", &labels)
            .is_some()
    };
    manager.until("writes", writes).await;
    world.apiserver.process.thaw();

    let is_gone = async |key: &str| world.etcd.get(format!("/registry/{key}")).await.is_none();
    let finalized = async || is_gone("namespaces/doomed").await;
    manager.until("finalizes the namespace", finalized).await;
    assert!(is_gone("configmaps/doomed/x").await && is_gone("secrets/doomed/x").await);
    is_unreachable(&world.sidecar, false).await;
}
