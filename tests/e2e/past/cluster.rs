//! The sample cluster: its backup beside kube-apiserver, its export, and who may look back at it.

use std::process::Command;

use serde_json::{Value, json};
use support::{ADMIN, ApiServer, Etcd, PROTOBUF, Sidecar, eventually, run, tool, watchcache};

use super::{assert_has, changes, items, objects, parsed, text};
use crate::commands::on;
use crate::differential::lists::{JSON, at, difference};

const RBAC: &str = "/apis/rbac.authorization.k8s.io/v1";

#[tokio::test]
async fn a_real_cluster_is_served_from_its_backup_and_looked_back_at_under_rbac() {
    let etcd = Etcd::start().await;
    let users = ["lister", "watcher", "both"].into_iter();
    let api = users.fold(ApiServer::on(etcd.url()), |api, name| api.user(name, &[]));
    let api = api.start().await;
    api.apply_cluster().await;
    let backup = Sidecar::on_backup(&etcd.snapshot().await);
    let backup = backup.flag("--insecure-serve-secrets").start().await;
    lists_equal_kube_apiservers(&api, &backup).await;
    every_kind_is_exported_as_kubectl_accepts_it(&api, &backup).await;
    looking_back_takes_list_and_watch(&etcd, &api).await;
}

async fn lists_equal_kube_apiservers(api: &ApiServer, backup: &Sidecar) {
    let servers = [api.http(), backup.http()];
    let revision = servers[1].get("/api/v1/namespaces").await.revision();
    let groups = servers[0].get("/apis").await.json();
    let versions = items(&groups["groups"]).flat_map(|group| items(&group["versions"]));
    let paths = versions.map(|version| format!("/apis/{}", text(&version["groupVersion"])));
    let (mut compared, mut differences) = (0, Vec::new());
    for base in paths.chain(["/api/v1".into()]) {
        let discovery = servers[0].get(&base).await.json();
        let is_stored = |resource: &&Value| items(&resource["verbs"]).any(|verb| verb == "watch");
        for resource in items(&discovery["resources"]).filter(is_stored) {
            let plain = format!("{base}/{}", text(&resource["name"]));
            let exact = format!("{plain}?{}", at(revision));
            let ours = servers[1].get(&plain).await.body;
            assert!(ours == servers[1].get(&exact).await.body, "{plain}");
            let is_custom = base.contains("example.");
            for accept in [JSON, PROTOBUF]
                .into_iter()
                .take(2 - usize::from(is_custom))
            {
                differences.extend(difference(&servers, &exact, accept, "").await);
            }
            compared += 1;
        }
    }
    assert!(differences.is_empty(), "{}", differences.join("\n"));
    assert!(compared > 55, "{compared}");
    let pods = ["get", "pods", "-A", "-oname"];
    assert_eq!(
        backup.kubectl().run(&pods).await.success(),
        api.kubectl().run(&pods).await.success()
    );
}

async fn every_kind_is_exported_as_kubectl_accepts_it(api: &ApiServer, backup: &Sidecar) {
    let mut copies = Vec::new();
    for namespace in ["a", "shop"] {
        let mut list = parsed(on(backup, &format!("export -o json -n {namespace}")).await);
        let copy = json!(format!("copy-of-{namespace}"));
        api.create("/api/v1/namespaces", json!({"metadata": {"name": copy}}))
            .await;
        for object in list["items"].as_array_mut().unwrap() {
            object["metadata"]["namespace"] = copy.clone();
            // Its addresses and ports are the original's, if it chose them.
            let spec = object["spec"].to_string();
            if object["kind"] != "Namespace"
                && !spec.contains("nodePort")
                && !spec.contains("10.96.")
            {
                copies.push(object.take());
            }
        }
    }
    let list = json!({"apiVersion": "v1", "kind": "List", "items": copies});
    let create = api.kubectl().command(&["create", "-f", "-"]);
    let created = run(create, list.to_string()).await.success();
    assert!(created.lines().count() > 25, "{created}");
}

async fn looking_back_takes_list_and_watch(etcd: &Etcd, api: &ApiServer) {
    let sidecar = Sidecar::on(etcd.url()).rbac(api).await.start().await;
    let roles = format!("{RBAC}/namespaces/a/roles");
    for (user, verbs) in [
        ("lister", &["get", "list"][..]),
        ("watcher", &["get", "watch"]),
        ("both", &["list", "watch"]),
    ] {
        let resources = ["configmaps", "nodes", "namespaces"];
        let rules = json!([{"apiGroups": [""], "resources": resources, "verbs": verbs}]);
        let metadata = json!({"name": user});
        api.create(&roles, json!({"metadata": metadata, "rules": rules}))
            .await;
        let binding = json!({"metadata": metadata, "roleRef": {"kind": "Role", "name": user}, "subjects": [{"kind": "User", "name": user}]});
        api.create(&roles.replace("roles", "rolebindings"), binding)
            .await;
    }
    let both = api.http().token("both");
    eventually("the last role holds", async || {
        both.is_ok("/api/v1/namespaces/a/configmaps").await
    })
    .await;
    for namespace in ["a", "ab"] {
        let path = format!("/api/v1/namespaces/{namespace}/configmaps?fieldManager=tester");
        api.create(
            &path,
            json!({"metadata": {"name": format!("in-{namespace}")}, "data": {"k": "v"}}),
        )
        .await;
    }
    api.patch(
        "/api/v1/namespaces/a",
        json!({"metadata": {"labels": {"k": "v"}}}),
    )
    .await;
    let secret = |value| json!({"metadata": {"name": "key", "annotations": {"copy": value}}, "stringData": {"password": value}});
    api.create("/api/v1/namespaces/a/secrets", secret("hunter1"))
        .await;
    api.patch("/api/v1/namespaces/a/secrets/key", secret("hunter2"))
        .await;

    let ask = async |user: &str, line: &str| {
        let mut command = watchcache(&Vec::from_iter(line.split(' ')));
        command.args(["--server", &sidecar.url("grpc"), "--token", user]);
        command.args(["--certificate-authority", &api.pki.ca()]);
        run(command, "").await
    };
    for line in ["changes cm -n a", "get cm -n a --at 0s", "export cm -n a"] {
        assert_has(&ask("lister", line).await.failure(), &["cannot watch"]);
        assert_has(&ask("watcher", line).await.failure(), &["cannot list"]);
        assert_has(&ask("both", line).await.success(), &["in-a"]);
        let elsewhere = line.replace("-n a", "-n ab");
        assert_has(&ask("both", &elsewhere).await.failure(), &["forbidden"]);
    }
    for (user, line, expected) in [
        ("both", "-n a", &["ADDED configmaps/in-a"][..]),
        ("both", "-n ab", &[]),
        ("both", "--heartbeats", &[]),
        ("lister", "-n a", &[]),
        ("watcher", "-n a", &[]),
    ] {
        let report = parsed(ask(user, &format!("changes -o json {line}")).await);
        assert_eq!(changes(&report), expected, "{user} {line}");
        assert_eq!(report["heartbeats"], 0);
        assert!(items(&report["forbidden"]).any(|name| name == "secrets"));
    }
    let output = ask("both", "export -n a -o json").await;
    assert_has(&output.stderr, &["left out all secrets", "all namespaces"]);
    let exported = objects(&parsed(output));
    assert!(exported.iter().all(|it| it.starts_with("ConfigMap/")));

    // The commands never ask this, but the Role names nodes.
    for method in ["Changes", "List"] {
        let mut command = Command::new(tool("grpcurl"));
        command
            .args(["-cacert", &api.pki.ca(), "-H", "authorization: Bearer both"])
            .args(["-d", r#"{"resource": "nodes", "namespace": "a"}"#])
            .args([
                sidecar.address("grpc"),
                format!("watchcache.v1.Past/{method}"),
            ]);
        assert_has(&run(command, "").await.failure(), &["have no namespace"]);
    }

    let report = parsed(ask(ADMIN, "changes -n a -o json").await);
    assert!(changes(&report).contains(&"MODIFIED namespaces/a".into()));
    assert!(items(&report["changes"]).any(|change| change["manager"] == "tester"));
    for line in ["changes -n a", "changes secrets -o json", "changes -o yaml"] {
        let output = ask(ADMIN, line).await.success();
        assert_has(&output, &[".data.password"]);
        assert!(!output.contains("hunter") && !output.contains("aHVudGVy"));
    }
}
