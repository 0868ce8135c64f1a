//! Kubeconfigs as people have them. What kubectl makes of each is the right answer.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::process::Command;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use openssl::base64;
use serde_json::{Value, json};
use support::{ADMIN, ApiServer, Etcd, Http, Port, Process, Sidecar, run, tool, watchcache};
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::{TcpListener, TcpStream};

use super::DEFAULT_CONFIGMAPS;

const EXEC_V1: &str = "client.authentication.k8s.io/v1";
/// Counts its runs beside itself, and prints `$REPLY` if it was told of the cluster.
const PLUGIN: &str = r#"#!/bin/sh
echo >> "$0.runs"
case $KUBERNETES_EXEC_INFO in *'"server":"https://127.0.0.1:'*) printf %s "$REPLY" ;; *) exit 3 ;; esac
"#;

/// Beside the context in use, it has entries that could not be used.
fn kubeconfig(cluster: Value, user: Value) -> String {
    json!({
        "apiVersion": "v1", "kind": "Config", "current-context": "used", "preferences": null, "unknown": 1,
        "clusters": [
            {"name": "far", "cluster": {"server": "", "proxy-url": "socks9://far", "certificate-authority": "absent"}},
            {"name": "c", "cluster": cluster},
        ],
        "contexts": [
            {"name": "bare", "context": {"namespace": "a"}},
            {"name": "empty", "context": null},
            {"name": "used", "context": {"cluster": "c", "user": "u"}},
        ],
        "users": [{"name": "old", "user": {"auth-provider": {"name": "gcp"}}}, {"name": "u", "user": user}],
    })
    .to_string()
}

fn exec(status: Value) -> Value {
    let reply = json!({"apiVersion": EXEC_V1, "kind": "ExecCredential", "status": status});
    json!({"exec": {
        "apiVersion": EXEC_V1, "command": "./plugin", "interactiveMode": "Never", "provideClusterInfo": true,
        "env": [{"name": "REPLY", "value": reply.to_string()}],
    }})
}

fn install_plugin(folder: &Path) {
    fs::write(folder.join("plugin"), PLUGIN).unwrap();
    fs::set_permissions(folder.join("plugin"), fs::Permissions::from_mode(0o755)).unwrap();
}

/// An HTTP and SOCKS5 proxy that leads to `server` whatever it is asked for, and counts its tunnels.
async fn proxy(server: String) -> (String, Arc<AtomicUsize>) {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let (address, count) = (
        listener.local_addr().unwrap(),
        Arc::new(AtomicUsize::new(0)),
    );
    let tunnels = count.clone();
    tokio::spawn(async move {
        while let Ok((client, _)) = listener.accept().await {
            let (mut client, server) = (BufReader::new(client), server.clone());
            tunnels.fetch_add(1, Ordering::Relaxed);
            tokio::spawn(async move {
                if client.fill_buf().await?.starts_with(&[5]) {
                    client.read_exact(&mut [0; 3]).await?;
                    client.write_all(&[5, 0]).await?;
                    client.read_exact(&mut [0; 10]).await?;
                    client.write_all(&[5, 0, 0, 1, 0, 0, 0, 0, 0, 0]).await?;
                } else {
                    while client.read_line(&mut String::new()).await? > "\r\n".len() {}
                    client.write_all(b"HTTP/1.1 200 OK\r\n\r\n").await?;
                }
                tokio::io::copy_bidirectional(&mut client, &mut TcpStream::connect(server).await?)
                    .await
            });
        }
    });
    (address.to_string(), count)
}

#[tokio::test]
async fn verify_takes_a_kubeconfig_if_and_only_if_kubectl_does() {
    let (etcd, folder) = (Etcd::start().await, tempfile::tempdir().unwrap());
    let api = ApiServer::on(etcd.url()).user("ann", &[]).start().await;
    let (url, root) = (api.url(), api.pki.client("root", Some("system:masters")));
    let read = |path: &str| fs::read_to_string(path).unwrap();
    let data = |path: &str| base64::encode_block(read(path).as_bytes());
    let damaged = "-----BEGIN CERTIFICATE-----\n!\n-----END CERTIFICATE-----\n";
    for (name, text) in [
        ("ca.crt", read(&api.pki.ca())),
        (
            "bundle.crt",
            format!(
                "a note\n{damaged}{}",
                read(&api.pki.ca()).replace('\n', "\r\n")
            ),
        ),
        ("both.pem", read(&root.key) + &read(&root.cert)),
        ("token", format!("{ADMIN}\r\n")),
    ] {
        fs::write(folder.path().join(name), text).unwrap();
    }
    install_plugin(folder.path());
    let (port, nowhere) = (Port::reserve(), Port::reserve());
    let listen = format!("--port={}", port.address().port());
    let plain = Process::spawn("kubectl proxy", api.kubectl().command(&["proxy", &listen]));
    let http = Http::new(&format!("http://{}", port.address()));
    plain
        .until("listens", async || http.is_ok("/version").await)
        .await;
    let (proxy, tunnels) = proxy(url.replace("https://", "")).await;

    let cluster = |more: Value| {
        let mut cluster = json!({"server": url, "certificate-authority": "ca.crt"});
        cluster
            .as_object_mut()
            .unwrap()
            .extend(more.as_object().unwrap().clone());
        cluster
    };
    let at = |more: Value| kubeconfig(cluster(more), json!({"token": ADMIN}));
    let by = |user: Value| kubeconfig(cluster(json!({})), user);
    let behind = |scheme: &str| {
        at(
            json!({"server": format!("https://{}", nowhere.address()), "proxy-url": format!("{scheme}://{proxy}")}),
        )
    };
    let yaml = format!(
        "# mine\r\n---\r\ncurrent-context: old\r\ncurrent-context: c\r\nbase: &base\r\n  server: {url}/\r\n\
         clusters:\r\n- name: c\r\n  cluster:\r\n    <<: *base\r\n    insecure-skip-tls-verify: yes\r\n\
         contexts:\r\n- {{name: c, context: {{cluster: c, user: c}}}}\r\nusers:\r\n- name: c\r\n  user:\r\n    token: {ADMIN}\r\n\
         ---\r\nsecond: document\r\n"
    );
    let utf16 = Vec::from_iter(
        format!("\u{feff}{yaml}")
            .encode_utf16()
            .flat_map(u16::to_le_bytes),
    );
    let works = [
        by(json!({"tokenFile": "token", "token": "stale", "client-certificate": "", "exec": null})),
        by(json!({"tokenFile": "absent", "token": ADMIN})),
        by(json!({"client-certificate": "both.pem", "client-key": "both.pem"})),
        by(
            json!({"client-certificate-data": data(&root.cert) + "\n", "client-key-data": data(&root.key)}),
        ),
        by(exec(json!({"token": ADMIN}))),
        by(exec(
            json!({"clientCertificateData": read(&root.cert), "clientKeyData": read(&root.key)}),
        )),
        by(json!({"token": ADMIN, "as": "ann", "as-groups": ["system:masters"]})),
        at(json!({"certificate-authority": "bundle.crt", "tls-server-name": "localhost"})),
        at(
            json!({"certificate-authority": null, "certificate-authority-data": data(&api.pki.ca())}),
        ),
        kubeconfig(
            json!({"server": port.address()}),
            json!({"tokenFile": "absent"}),
        ),
        behind("http"),
        behind("socks5"),
        yaml,
    ];
    let fails = [
        (
            by(json!({"token": ADMIN, "as": "ann"})),
            r#"User "ann" cannot list"#,
        ),
        (by(json!({"token": "hunter2"})), "Unauthorized"),
        (by(json!({"token": 20_202})), "must be a string"),
        (
            by(json!({"tokenFile": "absent"})),
            "cannot read its tokenFile",
        ),
        (
            by(json!({"token": "hunter2", "username": "ann"})),
            "both a token and a username",
        ),
        (
            by(json!({"client-certificate": "both.pem"})),
            "no client-key",
        ),
        (
            by(json!({"client-certificate": "ca.crt", "client-key": "both.pem"})),
            "not the key of",
        ),
        (
            by(json!({"auth-provider": {"name": "gcp"}})),
            "use an exec plugin",
        ),
        (
            by(exec(json!({"clientKeyData": "hunter2"}))),
            "neither a token",
        ),
        (
            at(json!({"server": url.replace("https://", "")})),
            "HTTP request to an HTTPS server",
        ),
        (
            at(json!({"server": "ftp://127.0.0.1"})),
            "its server must be",
        ),
        (
            at(json!({"tls-server-name": "other"})),
            "not valid for name",
        ),
        (
            at(json!({"certificate-authority": "token"})),
            "holds no PEM certificate",
        ),
        (at(json!({"certificate-authority": null})), "issuer"),
        (
            at(json!({"insecure-skip-tls-verify": true})),
            "both a certificate-authority and",
        ),
        (
            at(json!({"proxy-url": format!("http://{}", nowhere.address())})),
            "through its proxy",
        ),
        (
            at(json!({})).replace(r#"t":"used""#, r#"t":"gone""#),
            r#"no context "gone""#,
        ),
    ];
    let works = works.map(String::into_bytes).into_iter().chain([utf16]);
    let fails = fails.map(|(text, fault)| (text.into_bytes(), Some(fault)));
    // To keep each run short, this sidecar has little to compare.
    let everything = api
        .kubectl()
        .run(&["api-resources", "--verbs=list", "-o=name"])
        .await
        .success();
    let others = everything.lines().filter(|name| {
        ![
            "namespaces",
            "componentstatuses",
            "customresourcedefinitions.apiextensions.k8s.io",
        ]
        .contains(name)
    });
    let sidecar = Sidecar::on(etcd.url())
        .flag(format!(
            "--exclude-resources={}",
            Vec::from_iter(others).join(",")
        ))
        .start()
        .await;
    let path = folder.path().join("kubeconfig").display().to_string();
    for (text, fault) in works.map(|text| (text, None)).chain(fails) {
        fs::write(&path, &text).unwrap();
        let text = String::from_utf8_lossy(&text);
        let mut kubectl = Command::new(tool("kubectl"));
        kubectl.args(["--kubeconfig", &path, "get", "--raw", "/api/v1/namespaces"]);
        let theirs = run(kubectl, "").await;
        assert_eq!(
            theirs.status.success(),
            fault.is_none(),
            "{text}: {}",
            theirs.stderr
        );

        let before = tunnels.load(Ordering::Relaxed);
        let ours = run(
            watchcache(&["verify", "--kubeconfig", &path, "-s", &sidecar.url("grpc")]),
            "",
        )
        .await;
        let said = ours.stdout + &ours.stderr;
        assert_eq!(ours.status.success(), fault.is_none(), "{text}: {said}");
        assert!(
            said.contains(fault.unwrap_or(": 0 differ.")),
            "{text}: {said}"
        );
        assert!(
            !said.contains("hunter2") && !said.contains("20202"),
            "{said}"
        );
        assert_eq!(
            tunnels.load(Ordering::Relaxed) > before,
            text.contains(&proxy),
            "{text}"
        );
    }
}

#[tokio::test]
async fn the_sidecar_runs_a_plugin_again_only_when_its_credentials_have_expired() {
    let (etcd, folder) = (Etcd::start().await, tempfile::tempdir().unwrap());
    let api = ApiServer::on(etcd.url()).start().await;
    install_plugin(folder.path());
    let path = folder.path().join("kubeconfig").display().to_string();
    let write = |token: &str, expiry: &str| {
        let cluster = json!({"server": api.url(), "certificate-authority": api.pki.ca()});
        let user = exec(json!({"token": token, "expirationTimestamp": expiry}));
        fs::write(&path, kubeconfig(cluster, user)).unwrap();
    };
    write(ADMIN, "2999-01-01T00:00:00Z");
    let sidecar = Sidecar::on(etcd.url()).cluster(&api.pki, &path);
    let sidecar = sidecar.flag("--kubernetes-version=1.34").start().await;
    // Each name is a review of its own.
    let get = async |name: &str| {
        let reply = sidecar
            .http()
            .token(ADMIN)
            .get(&format!("{DEFAULT_CONFIGMAPS}/{name}"))
            .await;
        let runs = fs::read(folder.path().join("plugin.runs")).unwrap().len();
        (reply.status, runs)
    };
    assert_eq!([get("a").await, get("b").await], [(404, 1); 2]);
    for (token, expiry, status) in [
        (ADMIN, "2020-01-01T00:00:00Z", 404),
        ("revoked", "2999-01-01T00:00:00Z", 503),
    ] {
        write(token, expiry);
        let (first, second) = (
            get(&format!("{token}-1")).await,
            get(&format!("{token}-2")).await,
        );
        assert_eq!((first.0, second.0), (status, status));
        assert!(second.1 > first.1, "{token}");
    }
}
