//! The flags, the kubeconfig, and a start before kube-apiserver's.

use std::fs;

use serde_json::json;
use support::{ADMIN, ApiServer, Etcd, Http, Pki, Port, Sidecar, eventually};

use super::{DEFAULT_CONFIGMAPS, outcome};

#[tokio::test]
async fn flags_that_would_weaken_rbac_are_refused() {
    let (pki, nowhere, folder) = (Pki::new(), Port::reserve(), tempfile::tempdir().unwrap());
    let [plain, url] = ["http", "https"].map(|scheme| format!("{scheme}://{}", nowhere.address()));
    let good = pki.kubeconfig(&url, json!({"token": "hunter2"}));
    let broken = folder.path().join("broken").display().to_string();
    fs::write(&broken, "users: [{user: {token: hunter2}").unwrap();
    let unverified = folder.path().join("unverified").display().to_string();
    let text = fs::read_to_string(&good).unwrap();
    let authority = format!(r#""certificate-authority":{}"#, json!(pki.ca()));
    fs::write(
        &unverified,
        text.replace(&authority, r#""insecure-skip-tls-verify":true"#),
    )
    .unwrap();
    let on = || Sidecar::on(&plain);
    let with = |kubeconfig: &str| on().cluster(&pki, kubeconfig);
    let port = nowhere.address().port().to_string();
    let in_pod = |host: &str, port: &str| {
        let account = format!("--apiserver-service-account={}", folder.path().display());
        on().tls(&pki)
            .flag(account)
            .env("KUBERNETES_SERVICE_HOST", host)
            .env("KUBERNETES_SERVICE_PORT", port)
    };
    fs::copy(pki.ca(), folder.path().join("ca.crt")).unwrap();
    for (sidecar, text) in [
        (in_pod("", &port), "KUBERNETES_SERVICE_HOST is not set"),
        (in_pod("127.0.0.1", "https"), "are not a host and a port"),
        (in_pod("::1", &port), "/token\": No such file"),
        (
            in_pod("::1", &port).flag("--insecure-no-auth"),
            "contradicts --apiserver-service-account",
        ),
        (
            with(&good).flag("--apiserver-service-account"),
            "give either",
        ),
        (
            on().flag(format!("--apiserver-kubeconfig={good}")),
            "tokens in the clear",
        ),
        (
            on().flag("--forward-by-impersonation"),
            "need --apiserver-kubeconfig",
        ),
        (with(&good).flag("--client-allowed-names=a"), "contradicts"),
        (with(&good).flag("--insecure-no-auth"), "contradicts"),
        (with(&good).flag("--insecure-serve-secrets"), "contradicts"),
        (
            with(&good).flag("--exclude-resources=apiservices"),
            "cannot be excluded",
        ),
        (with(&pki.kubeconfig(&plain, json!({}))), "must be https"),
        (
            with(&pki.kubeconfig(&nowhere.address().to_string(), json!({}))),
            "must be https",
        ),
        (with(&unverified), "without insecure-skip-tls-verify"),
        (
            with(&pki.kubeconfig(&url, json!({"as": ADMIN}))),
            "`as` another",
        ),
        (with(&broken), "cannot be read as a kubeconfig"),
        (with(&format!("{broken}-absent")), "No such file"),
    ] {
        let sidecar = sidecar.spawn();
        assert!(!sidecar.process.exited().await.success());
        let log = sidecar.process.log();
        assert!(
            log.contains(text) && !log.contains("hunter2"),
            "{text}: {log}"
        );
    }
}

#[tokio::test]
async fn it_starts_alone_then_takes_a_new_token_and_kube_apiservers_release() {
    let (etcd, folder) = (Etcd::start().await, tempfile::tempdir().unwrap());
    let apiserver = ApiServer::on(etcd.url()).flag("--emulated-version=1.33");
    let apiserver = apiserver.start().await;
    let (token, socket) = (folder.path().join("token"), folder.path().join("socket"));
    fs::write(&token, "stale\n").unwrap();
    let kubeconfig = apiserver
        .pki
        .kubeconfig(&apiserver.url(), json!({"tokenFile": token}));

    apiserver.process.freeze();
    let sidecar = Sidecar::on(etcd.url())
        .flag(format!("--apiserver-kubeconfig={kubeconfig}"))
        .flag(format!("--http-listen=unix:{}", socket.display()))
        .flag("--grpc-listen=off")
        .start()
        .await;
    apiserver.process.thaw();
    let anonymous = Http::new(&sidecar.url("http"));
    let admin = anonymous.token(ADMIN);
    let reply = admin.get(DEFAULT_CONFIGMAPS).await;
    assert_eq!(reply.status, 503);
    assert!(
        reply.text().contains("--apiserver-kubeconfig with 401"),
        "{reply:?}"
    );

    fs::write(&token, format!("{ADMIN}\n")).unwrap();
    eventually("the mirror answers", async || {
        outcome(&admin.get(DEFAULT_CONFIGMAPS).await) == (200, "hit")
    })
    .await;
    // The socket's mode grants nothing, and the sidecar's token is lent to nobody.
    let reply = anonymous.get(DEFAULT_CONFIGMAPS).await;
    assert_eq!(outcome(&reply), (403, "apiserver-anonymous"));
    // This version came with 1.34.
    let reply = admin.get("/apis/resource.k8s.io/v1/deviceclasses").await;
    assert_eq!(outcome(&reply), (404, "apiserver-not-stored"));
}

#[tokio::test]
async fn the_access_log_needs_no_cluster_and_outlasts_the_log_level() {
    let (etcd, port) = (Etcd::start().await, Port::reserve());
    let sidecar = Sidecar::on(etcd.url())
        .flag(format!("--http-listen={}", port.address()))
        .flag("--access-log")
        .flag("--log-level=error")
        .spawn();
    let http = Http::new(&format!("http://{}", port.address()));
    let ready = async || http.is_ok("/readyz").await;
    sidecar.process.until("is ready", ready).await;
    http.get(DEFAULT_CONFIGMAPS).await.success();
    eventually("a line is written", async || !sidecar.logs().is_empty()).await;
    let paths = Vec::from_iter(sidecar.logs().iter().map(|line| line["path"].clone()));
    assert_eq!(paths, [DEFAULT_CONFIGMAPS]);
}
