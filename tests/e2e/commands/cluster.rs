//! The commands on what a real kube-apiserver has stored, and under its RBAC.

use serde_json::{Value, json};
use support::{ApiServer, Etcd, Pki, Relay, Sidecar, eventually};
use watchcache::client::{Client, ErrorKind, Query};

use super::{kubectl, on, parsed, rows};

const SECRET: &str = "not-a-real-secret";

#[tokio::test]
async fn names_resolve_managers_are_told_and_verify_names_each_difference() {
    let etcd = Etcd::start().await;
    let api = ApiServer::on(etcd.url()).start().await;
    api.apply_cluster().await;
    let sidecar = Sidecar::on(etcd.url()).start().await;

    for typed in [
        "wd",
        "widget",
        "Widget",
        "widgets.example.com",
        "widgets.v1beta1.example.com",
    ] {
        let names = on(&sidecar, &format!("get {typed} -n shop -o name"))
            .await
            .success();
        assert_eq!(names, "widget.example.com/bare\nwidget.example.com/red\n");
    }
    kubectl::compare(&api, &sidecar).await;

    // Mostly within one second, which is all that a manager's time tells.
    let managers = ["alice", "bob", "alice", "alice"];
    for (n, manager) in managers.iter().enumerate() {
        let path = format!("/api/v1/namespaces/a/configmaps/a?fieldManager={manager}");
        api.patch(&path, json!({"data": {*manager: n.to_string()}}))
            .await;
    }
    let history = parsed(on(&sidecar, "history cm a -n a -o json").await);
    let changes = history["changes"].as_array().unwrap().iter();
    assert_eq!(
        Vec::from_iter(changes.map(|change| change["manager"].clone())),
        managers
    );
    let stats = rows(&on(&sidecar, "stats --top 100").await.success());
    assert!(
        stats.contains(&"/registry/configmaps/a/a 4 5 alice,bob".into()),
        "{stats:#?}"
    );

    let verify = format!("verify --kubeconfig {}", api.kubeconfig());
    let report = on(&sidecar, &verify).await.success();
    assert!(report.contains(": 0 differ."), "{report}");
    let is_skipped =
        |row: &String| row.starts_with("skipped secrets watchcache: secrets is forbidden");
    assert!(rows(&report).iter().any(is_skipped), "{report}");

    let itself = sidecar.kubectl();
    let refusal = on(
        &sidecar,
        &format!("verify --kubeconfig {}", itself.kubeconfig()),
    )
    .await
    .failure();
    assert!(refusal.contains("would agree with itself"), "{refusal}");

    // More than a page on each side.
    let many = (0..600).map(|n| support::Object::config_map("a", &format!("many-{n}")));
    crate::common::store_all(&etcd, many).await;
    let relay = Relay::to(etcd.address());
    for (from, to, expected) in [
        (
            SECRET,
            "not-a-real-SECRET",
            vec![
                "secrets shop/s differs",
                ": hidden in kube-apiserver, hidden in watchcache",
            ],
        ),
        (
            "\n\x08many-599",
            "\n\x08many-59x",
            vec![
                "a/many-599 is only in kube-apiserver",
                "a/many-59x is only in watchcache",
            ],
        ),
        (
            r#""color":"red""#,
            r#""color":"rod""#,
            vec![r#".spec.color: "red" in kube-apiserver, "rod" in watchcache"#],
        ),
    ] {
        relay.replace(from, to);
        let wrong = Sidecar::on(relay.url())
            .flag("--insecure-serve-secrets")
            .start()
            .await;
        assert!(!relay.is_armed());
        let output = on(&wrong, &verify).await;
        for part in expected {
            assert!(output.stdout.contains(part), "{part}: {}", output.stdout);
        }
        // The second is how its base64 begins.
        assert!(!output.stdout.contains("not-a-real") && !output.stdout.contains("bm90LWEt"));
        assert!(output.failure().contains("differ in"));
    }
}

#[tokio::test]
async fn the_clusters_rbac_decides_each_command() {
    let (etcd, pki) = (Etcd::start().await, Pki::new());
    let api = ApiServer::on(etcd.url())
        .user("reader", &[])
        .user("operator", &[])
        .start()
        .await;
    let sidecar = Sidecar::on(etcd.url())
        .tls(&pki)
        .flag(format!("--apiserver-kubeconfig={}", api.kubeconfig()))
        .start()
        .await;
    let rbac = "/apis/rbac.authorization.k8s.io/v1";
    let reader = json!([
        {"apiGroups": [""], "resources": ["configmaps"], "verbs": ["get"]},
        {"apiGroups": [""], "resources": ["configmaps"], "verbs": ["watch"], "resourceNames": ["mine"]},
    ]);
    let operator = json!([{"nonResourceURLs": ["/watchcache/", "/watchcache/stats", "/watchcache/check"], "verbs": ["get", "post"]}]);
    for (user, rules) in [("reader", reader), ("operator", operator)] {
        let metadata = json!({"name": user});
        api.create(
            &format!("{rbac}/clusterroles"),
            json!({"metadata": metadata, "rules": rules}),
        )
        .await;
        let (subject, role) = (
            json!({"kind": "User", "name": user}),
            json!({"kind": "ClusterRole", "name": user}),
        );
        let binding = json!({"metadata": metadata, "subjects": [subject], "roleRef": role});
        api.create(&format!("{rbac}/clusterrolebindings"), binding)
            .await;
    }
    let configmaps = "/api/v1/namespaces/default/configmaps";
    for name in ["mine", "other"] {
        api.create(configmaps, json!({"metadata": {"name": name}}))
            .await;
    }
    let granted = async || {
        api.http()
            .token("operator")
            .get("/watchcache/stats")
            .await
            .status
            != 403
    };
    eventually("the last binding holds", granted).await;

    let by = async |user: &str, line: &str| {
        on(
            &sidecar,
            &format!("{line} --certificate-authority {} --token {user}", pki.ca()),
        )
        .await
    };
    for (line, allowed) in [
        ("get cm other", "reader"),
        ("history cm mine", "reader"),
        ("history cm other", ""),
        ("stats", "operator"),
        ("check", "operator"),
    ] {
        for user in ["reader", "operator"] {
            let output = by(user, line).await;
            assert_eq!(
                output.status.success(),
                user == allowed,
                "{user} {line}: {}",
                output.stderr
            );
            assert_eq!(
                output.stderr.contains("forbidden"),
                user != allowed,
                "{}",
                output.stderr
            );
        }
    }
    for (user, path, code) in [
        (
            "reader",
            format!("/watchcache/history{configmaps}/mine"),
            200,
        ),
        (
            "reader",
            format!("/watchcache/history{configmaps}/other"),
            403,
        ),
        ("reader", "/watchcache/stats".into(), 403),
        ("operator", "/watchcache/stats".into(), 200),
    ] {
        assert_eq!(
            sidecar.http().token(user).get(&path).await.status,
            code,
            "{user} {path}"
        );
    }
    for (user, is_hidden) in [("operator", true), (support::ADMIN, false)] {
        let stats = parsed(by(user, "stats -o json").await);
        assert_eq!(
            stats["largest"][0]["key"]
                .as_str()
                .unwrap()
                .ends_with("(hidden)"),
            is_hidden
        );
    }
    crate::page::obeys_rbac(&sidecar).await;

    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, "expired\n").unwrap();
    let client = Client::builder(&sidecar.url("grpc")).certificate_authority(pki.ca());
    let client = client.token_file(file.path()).build().unwrap();
    let query = Query::new("", "configmaps").namespace("default");
    let refusal = client.get::<Value>(&query, "mine").await.unwrap_err();
    assert_eq!(refusal.kind(), ErrorKind::Unauthenticated);
    std::fs::write(&file, "reader\n").unwrap();
    client.get::<Value>(&query, "mine").await.unwrap();
}
