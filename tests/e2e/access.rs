//! Who may read on listeners that have no RBAC behind them.

mod certificates;

use std::os::unix::fs::PermissionsExt;

use support::{Etcd, Http, Pki, Sidecar, SidecarBuilder, eventually};

use crate::common::PODS;

async fn refusal(sidecar: SidecarBuilder) -> String {
    let sidecar = sidecar.spawn();
    assert!(!sidecar.process.exited().await.success());
    sidecar.process.log()
}

#[tokio::test]
async fn an_open_loopback_port_refuses_foreign_hosts_and_secrets() {
    let etcd = Etcd::start().await;
    let sidecar = Sidecar::on(etcd.url()).start().await;
    assert_eq!(
        sidecar
            .http()
            .header("host", "localhost:1")
            .get(PODS)
            .await
            .status,
        200
    );
    let grpc = Http::new(&sidecar.url("grpc")).header("host", "rebound.example");
    assert_eq!(
        grpc.send("POST", "/watchcache.v1.WatchCache/List", None)
            .await
            .header("grpc-status"),
        "7"
    );
    let foreign = sidecar.http().header("host", "rebound.example");
    for (path, status) in [
        (PODS, 403),
        ("/watchcache/consistency", 403),
        ("/readyz", 200),
    ] {
        assert_eq!(foreign.get(path).await.status, status, "{path}");
    }
    for path in [
        "/api/v1/secrets",
        "/api/v1/namespaces/a/secrets/s",
        "/api/v1/watch/secrets",
        "/api/v1/%73ecrets",
    ] {
        let reply = sidecar.http().get(path).await;
        assert!(
            reply.status == 403 && reply.text().contains("--insecure-serve-secrets"),
            "{reply:?}"
        );
    }
}

#[tokio::test]
async fn a_listener_that_would_lend_rights_refuses_to_start_and_gives_the_choices() {
    let (etcd, pki) = (Etcd::start().await, Pki::new());
    let on = || Sidecar::on(etcd.url());
    let ca = format!("--client-ca-file={}", pki.ca());
    for (sidecar, text) in [
        (on().flag("--etcd-user=root:hunter2"), "every local process"),
        (
            on().flag("--http-listen=:0"),
            "--http-listen 0.0.0.0:0 can be reached from the network",
        ),
        (
            on().tls(&pki).flag("--grpc-listen=:0"),
            "--insecure-no-auth",
        ),
        (on().tls(&pki).flag(&ca), "--client-allowed-names"),
        (on().flag(&ca), "--tls-cert-file"),
    ] {
        let log = refusal(sidecar).await;
        assert!(
            log.contains(text) && !log.contains("hunter2") && !log.contains("listening"),
            "{log}"
        );
    }
}

#[tokio::test]
async fn client_certificates_admit_only_the_allowed_names() {
    let (etcd, pki) = (Etcd::start().await, Pki::new());
    let sidecar = Sidecar::on(etcd.url())
        .tls(&pki)
        .flag(format!("--client-ca-file={}", pki.ca()))
        .flag("--client-allowed-names=ops, ci")
        .start()
        .await;
    for http in [sidecar.http(), sidecar.http().http2()] {
        assert_eq!(http.get(PODS).await.status, 401);
        assert_eq!(http.get("/metrics").await.status, 200);
        assert_eq!(
            http.identity(&pki.client("ci", None))
                .get(PODS)
                .await
                .status,
            200
        );
        assert_eq!(
            http.identity(&pki.client("kubelet", Some("ops")))
                .get(PODS)
                .await
                .status,
            403
        );
        let stranger = Pki::new();
        let forged = http
            .identity(&stranger.client("ops", None))
            .try_get(PODS)
            .await;
        assert!(forged.is_err() || forged.is_ok_and(|reply| reply.status == 401));
    }
}

#[tokio::test]
async fn a_unix_socket_is_private_and_survives_a_kill() {
    let (pki, folder) = (Pki::new(), tempfile::tempdir().unwrap());
    let etcd = Etcd::builder().tls(&pki).start().await;
    let path = folder.path().join("http.sock");
    let address = format!("unix:{}", path.display());
    let builder = Sidecar::on(etcd.url())
        .etcd_tls(&pki)
        .flag(format!("--http-listen={address}"));
    let mut sidecar = builder
        .flag("--grpc-listen=off")
        .listen("metrics")
        .start()
        .await;
    assert_eq!(path.metadata().unwrap().permissions().mode() & 0o777, 0o600);
    sidecar.restart().await;
    assert_eq!(Http::new(&address).get(PODS).await.status, 200);
    assert_eq!(
        Http::new(&sidecar.url("metrics")).get(PODS).await.status,
        404
    );
    assert!(sidecar.stop().await.success());
    assert!(!path.exists());
}

#[tokio::test]
async fn a_renewed_serving_certificate_is_used_without_a_restart() {
    let (etcd, old, new) = (Etcd::start().await, Pki::new(), Pki::new());
    let (serving, renewed) = (old.server(), new.server());
    let builder = Sidecar::on(etcd.url()).flag(format!("--tls-cert-file={}", serving.cert));
    let sidecar = builder
        .flag(format!("--tls-private-key-file={}", serving.key))
        .start_unready()
        .await;
    let trusting = async |pki: &Pki| {
        Http::new(&format!("https://{}", sidecar.address("http")))
            .trust(&pki.ca())
            .is_ok(PODS)
            .await
    };
    eventually("it serves", async || trusting(&old).await).await;
    std::fs::copy(&renewed.cert, &serving.cert).unwrap();
    assert!(
        trusting(&old).await,
        "half a rotation leaves the old pair in use"
    );
    std::fs::copy(&renewed.key, &serving.key).unwrap();
    assert!(trusting(&new).await && !trusting(&old).await);
}
