//! A cluster whose certificates were made by hand with `openssl`.

use std::fs;

use support::{ADMIN, ApiServer, Etcd, Pki, Sidecar, run, tool, watchcache};

use super::DEFAULT_CONFIGMAPS;

#[tokio::test]
async fn version_1_users_and_a_kube_apiserver_that_is_its_own_authority_work() {
    let (etcd, pki) = (Etcd::start().await, Pki::new());
    let pinned = pki.self_signed(&["pinned"], |_| {});
    let by_name = format!("--tls-sni-cert-key={},{}:pinned", pinned.cert, pinned.key);
    let api = ApiServer::on(etcd.url()).flag(by_name).start().await;
    let [own, root] = ["watchcache", "root"].map(|name| {
        api.pki
            .version_1(name, "system:masters", &api.pki.authority())
    });

    let kubeconfig = api.pki.kubeconfig(&api.url(), own.user());
    let text = fs::read_to_string(&kubeconfig).unwrap();
    let cluster = format!(r#"{}","tls-server-name":"pinned"#, pinned.cert);
    fs::write(&kubeconfig, text.replace(&api.pki.ca(), &cluster)).unwrap();
    let sidecar = Sidecar::on(etcd.url())
        .cluster(&api.pki, &kubeconfig)
        .flag("--forward-by-impersonation")
        .start()
        .await;
    sidecar
        .http()
        .token(ADMIN)
        .get(DEFAULT_CONFIGMAPS)
        .await
        .success();

    let whoami = async |url: &str| {
        let mut kubectl = std::process::Command::new(tool("kubectl"));
        kubectl.args(["--kubeconfig", &api.pki.kubeconfig(url, root.user())]);
        kubectl.args(["auth", "whoami", "-o=jsonpath={.status.userInfo}"]);
        run(kubectl, "").await.success()
    };
    let expected = whoami(&api.url()).await;
    assert!(expected.contains(r#""username":"root""#), "{expected}");
    assert_eq!(whoami(&sidecar.url("http")).await, expected);

    let mut verify = watchcache(&[
        "verify",
        "--kubeconfig",
        &kubeconfig,
        "-s",
        &sidecar.url("grpc"),
    ]);
    verify.args(["--certificate-authority", &api.pki.ca()]);
    verify.args([
        "--client-certificate",
        &root.cert,
        "--client-key",
        &root.key,
    ]);
    let report = run(verify, "").await.success();
    assert!(report.contains(": 0 differ."), "{report}");
}
