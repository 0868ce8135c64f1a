//! The port lends nobody the sidecar's rights.

use etcd_client::{Client, ConnectOptions, GetOptions, Permission};
use support::{Etcd, Http, Pki, Relay, Sidecar, SidecarBuilder, eventually, run};
use tonic::Code;

use super::{all, connect, etcdctl, events, from, next, on, reads, status, watch};

/// Leaves only listeners that need no guard, besides the port.
fn insecure(sidecar: SidecarBuilder) -> SidecarBuilder {
    let sidecar = sidecar.flag("--insecure-no-auth");
    sidecar.flag("--etcd-listen-insecure-no-auth")
}

/// The sidecar's user, by its certificate or its password, may do anything; `reader` may read one key.
pub async fn add_users(etcd: &Etcd) {
    let mut client = etcd.client();
    client.role_add("root").await.unwrap();
    client.role_add("one").await.unwrap();
    let permission = Permission::read("/app/a");
    client
        .role_grant_permission("one", permission)
        .await
        .unwrap();
    for (user, role) in [("root", "root"), ("watchcache", "root"), ("reader", "one")] {
        client.user_add(user, "secret", None).await.unwrap();
        client.user_grant_role(user, role).await.unwrap();
    }
}

async fn login(url: String, user: &str) -> Client {
    let options = ConnectOptions::new().with_user(user, "secret");
    Client::connect([url], Some(options)).await.unwrap()
}

async fn refusals(mut client: Client) -> Vec<(Code, String)> {
    let past = Some(GetOptions::new().with_revision(2));
    let serializable = Some(GetOptions::new().with_serializable());
    let mut stream = client.watch("/app/a", None).await.unwrap();
    vec![
        status(client.get("/app/", all()).await.unwrap_err()),
        status(client.get("/app/a", past).await.unwrap_err()),
        status(client.get("/app/a", serializable).await.unwrap_err()),
        status(client.put("/app/a", "", None).await.unwrap_err()),
        status(client.user_list().await.unwrap_err()),
        (Code::Ok, next(&mut stream).await.cancel_reason),
    ]
}

/// Whether a range gets any message when the header `name` is there but empty.
async fn reads_with_empty(sidecar: &Sidecar, name: &str) -> bool {
    let http = Http::new(&sidecar.url("etcd")).http2().header(name, "");
    let http = http.header("content-type", "application/grpc");
    let request = http.request("POST", "/etcdserverpb.KV/Range");
    let reply = request
        .body(b"\0\0\0\0\x08\x0a\x06/app/a".as_slice())
        .send();
    !reply.await.unwrap().bytes().await.unwrap().is_empty()
}

#[tokio::test]
async fn once_etcd_authenticates_nobody_passes_as_the_sidecars_certificate() {
    let pki = Pki::new();
    let etcd = Etcd::builder().tls(&pki).start().await;
    add_users(&etcd).await;
    etcd.put("/app/a", "").await;
    let sidecar = insecure(on(etcd.url()).etcd_tls(&pki)).start().await;
    let mut anonymous = connect(&sidecar).await;
    let mut open = watch(&anonymous, "/app/", from(0)).await;
    anonymous.get("/app/a", None).await.unwrap();
    assert_eq!(reads(&sidecar, "source", "mirror").await, 2.0);
    assert!(reads_with_empty(&sidecar, "token").await);

    etcd.client().auth_enable().await.unwrap();
    assert_eq!(refusals(anonymous).await, refusals(etcd.client()).await);
    for name in ["token", "authorization"] {
        assert!(!reads_with_empty(&sidecar, name).await, "{name}");
    }

    // As on etcd, a running watch goes on, and a new one on its stream is refused.
    let mut root = login(sidecar.url("etcd"), "root").await;
    let written = root.put("/app/b", "", None).await.unwrap();
    let written = written.header().unwrap().revision();
    assert_eq!(events(&mut open, 1).await, [written]);
    open.watch("/app/a", None).await.unwrap();
    assert!(next(&mut open).await.canceled);

    let mut reader = login(sidecar.url("etcd"), "reader").await;
    assert_eq!(reader.get("/app/a", None).await.unwrap().count(), 1);
    let refused = reader.get("/app/b", None).await.unwrap_err();
    assert_eq!(status(refused).0, Code::PermissionDenied);
    let mut stream = watch(&reader, "/app/a", Default::default()).await;
    stream.watch("/app/b", None).await.unwrap();
    assert!(next(&mut stream).await.canceled);
    assert_eq!(reads(&sidecar, "source", "mirror").await, 2.0);
}

#[tokio::test]
async fn the_sidecars_login_is_not_lent_and_is_renewed_after_it_expires() {
    let etcd = Etcd::builder()
        .flag("--auth-token-ttl=2")
        .flag("--log-level=debug");
    let etcd = etcd.flag("--bcrypt-cost=4").start().await;
    add_users(&etcd).await;
    etcd.put("/app/a", "").await;
    etcd.client().auth_enable().await.unwrap();
    let relay = Relay::to(etcd.address());
    let sidecar = insecure(on(relay.url())).flag("--etcd-user=watchcache:secret");
    let sidecar = sidecar.start().await;
    let expected = refusals(etcd.client()).await;
    assert_eq!(refusals(connect(&sidecar).await).await, expected);

    relay.refuse().await;
    // This token outlives the sidecar's. Using it would renew it, so only the log shows its end.
    login(etcd.url(), "reader").await;
    let is_end = |line: &str| line.contains("deleted a simple token") && line.contains("reader");
    let expired = async || etcd.process.log().lines().any(is_end);
    etcd.process.until("drops the token", expired).await;
    relay.accept();
    let put = ["--user=root:secret", "put", "/app/b", ""];
    run(etcdctl(&sidecar.url("etcd"), &put), "").await.success();
    eventually("the mirror follows again", async || {
        sidecar.metric("watchcache_mirror_keys", &[]).await == 2.0
    })
    .await;
    assert_eq!(refusals(connect(&sidecar).await).await, expected);
}

#[tokio::test]
async fn client_certificates_guard_the_port() {
    let (etcd, pki) = (Etcd::start().await, Pki::new());
    let serving = pki.server();
    let sidecar = on(etcd.url())
        .flag(format!("--etcd-listen-cert-file={}", serving.cert))
        .flag(format!("--etcd-listen-key-file={}", serving.key))
        .flag(format!("--etcd-listen-client-ca-file={}", pki.ca()))
        .flag("--etcd-listen-allowed-names=apiserver")
        .start()
        .await;
    let url = format!("https://{}", sidecar.address("etcd"));
    let put = async |name: Option<&str>| {
        let mut command = etcdctl(&url, &["--cacert", &pki.ca(), "put", "/app/a", ""]);
        if let Some(identity) = name.map(|name| pki.client(name, None)) {
            command.args(["--cert", &identity.cert, "--key", &identity.key]);
        }
        run(command, "").await
    };
    assert!(
        put(None)
            .await
            .failure()
            .contains("needs a client certificate")
    );
    let stranger = put(Some("stranger")).await.failure();
    assert!(stranger.contains("--etcd-listen-allowed-names"));
    assert!(etcd.get("/app/a").await.is_none());
    put(Some("apiserver")).await.success();
}

#[tokio::test]
async fn an_unguarded_port_refuses_to_start() {
    let nowhere = support::Port::reserve();
    for (flags, fault) in [
        ("--etcd-listen=:0", "can be reached from the network"),
        (
            "--etcd-listen=127.0.0.1:0 --etcd-user=a:b",
            "credentials guard",
        ),
        (
            "--etcd-listen-allowed-names=a",
            "needs --etcd-listen-client-ca-file",
        ),
        (
            "--etcd-listen-client-ca-file=ca",
            "needs --etcd-listen-cert-file",
        ),
    ] {
        // The switch of the other listeners does not open this one.
        let sidecar = Sidecar::on(nowhere.url()).flag("--insecure-no-auth");
        let sidecar = flags.split(' ').fold(sidecar, SidecarBuilder::flag).spawn();
        assert!(!sidecar.process.exited().await.success());
        assert!(sidecar.process.log().contains(fault), "{flags}");
    }
}
