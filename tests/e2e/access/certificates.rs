//! Certificates that Go takes and webpki does not, on each listener and towards etcd.

use std::io::{Read, Write};
use std::net::TcpStream;
use std::sync::Arc;

use openssl::hash::MessageDigest;
use openssl::ssl::{SslConnector, SslMethod, SslVerifyMode, SslVersion};
use rcgen::{CertificateParams, ExtendedKeyUsagePurpose, IsCa, date_time_ymd};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::sign::{CertifiedKey, SingleCertAndKey};
use rustls::version::{TLS12, TLS13};
use rustls::{
    ClientConfig, ClientConnection, RootCertStore, StreamOwned, SupportedProtocolVersion,
};
use support::{Etcd, Identity, Pki, Sidecar, SidecarBuilder, run, tool, watchcache};

use super::refusal;
use crate::common::PODS;

/// The status of a list, or `None` if the handshake fails.
fn status(mut stream: impl Read + Write) -> Option<u16> {
    write!(stream, "GET {PODS} HTTP/1.1\r\nHost: localhost\r\n\r\n").ok()?;
    let mut line = [0; "HTTP/1.1 200".len()];
    stream.read_exact(&mut line).ok()?;
    str::from_utf8(&line[9..]).ok()?.parse().ok()
}

/// This client presents any certificate, even with a key that is not its own.
fn list(
    sidecar: &Sidecar,
    pki: &Pki,
    caller: &Identity,
    version: &'static SupportedProtocolVersion,
) -> Option<u16> {
    let provider = Arc::new(rustls::crypto::aws_lc_rs::default_provider());
    let chain = CertificateDer::pem_file_iter(&caller.cert)
        .unwrap()
        .flatten();
    let key = PrivateKeyDer::from_pem_file(&caller.key).unwrap();
    let key = provider.key_provider.load_private_key(key).unwrap();
    let identity = SingleCertAndKey::from(CertifiedKey::new(chain.collect(), key));
    let mut roots = RootCertStore::empty();
    roots
        .add(CertificateDer::from_pem_file(pki.ca()).unwrap())
        .unwrap();
    let config = ClientConfig::builder_with_provider(provider)
        .with_protocol_versions(&[version])
        .unwrap()
        .with_root_certificates(roots)
        .with_client_cert_resolver(Arc::new(identity));
    let tls = ClientConnection::new(config.into(), "localhost".try_into().unwrap()).unwrap();
    status(StreamOwned::new(
        tls,
        TcpStream::connect(sidecar.address("http")).unwrap(),
    ))
}

fn serving(sidecar: SidecarBuilder, identity: &Identity) -> SidecarBuilder {
    sidecar
        .flag(format!("--tls-cert-file={}", identity.cert))
        .flag(format!("--tls-private-key-file={}", identity.key))
}

#[tokio::test]
async fn a_callers_version_1_certificate_is_verified_like_any_other() {
    let (etcd, pki, stranger) = (Etcd::start().await, Pki::new(), Pki::new());
    let sidecar = Sidecar::on(etcd.url())
        .tls(&pki)
        .flag(format!("--client-ca-file={}", pki.ca()))
        .flag("--client-allowed-names=ops")
        .start()
        .await;
    let ops = |issuer: &Identity| pki.version_1("ops", "staff", issuer);
    let (authority, good) = (pki.authority(), ops(&pki.authority()));
    let other = pki.version_1("other", "staff", &authority);
    let stolen = Identity {
        cert: good.cert.clone(),
        key: other.key.clone(),
    };
    let signed = |days, digest| pki.version_1_with("ops", "staff", &authority, days, digest);
    for (what, caller, expected) in [
        ("good", &good, Some(200)),
        ("another name", &other, Some(403)),
        ("without its key", &stolen, None),
        ("expired", &signed(-1, MessageDigest::sha256()), None),
        ("SHA-1", &signed(1, MessageDigest::sha1()), None),
        (
            "by an authority of the same name",
            &ops(&stranger.authority()),
            None,
        ),
        ("by a version 1 user", &ops(&other), None),
        (
            "by a version 3 user",
            &ops(&pki.client("other", None)),
            None,
        ),
    ] {
        for version in [&TLS12, &TLS13] {
            assert_eq!(
                list(&sidecar, &pki, caller, version),
                expected,
                "{what}, {version:?}"
            );
        }
    }
}

#[tokio::test]
async fn version_1_certificates_serve_and_reach_etcd_and_its_port() {
    let pki = Pki::new();
    let etcd = Etcd::builder().tls(&pki).start().await;
    let [own, server, caller] = ["watchcache", "localhost", "ops"]
        .map(|name| pki.version_1(name, "staff", &pki.authority()));
    let (port, on) = (pki.server(), || {
        Sidecar::on(etcd.url())
            .flag(format!("--etcd-cafile={}", pki.ca()))
            .flag(format!("--etcd-certfile={}", own.cert))
            .flag(format!("--etcd-keyfile={}", own.key))
            .flag("--insecure-no-auth")
    });
    let sidecar = serving(on(), &server)
        .listen("etcd")
        .flag("--etcd-listen-allowed-names=ops")
        .flag(format!("--etcd-listen-cert-file={}", port.cert))
        .flag(format!("--etcd-listen-key-file={}", port.key))
        .flag(format!("--etcd-listen-client-ca-file={}", pki.ca()))
        .start_unready()
        .await;

    // Such a certificate has no subjectAltName, so only a client that checks no name can take it.
    for version in [SslVersion::TLS1_2, SslVersion::TLS1_3] {
        let mut client = SslConnector::builder(SslMethod::tls()).unwrap();
        client.set_ca_file(pki.ca()).unwrap();
        client.set_verify(SslVerifyMode::PEER);
        client.set_max_proto_version(Some(version)).unwrap();
        let (client, address) = (client.build(), sidecar.address("http"));
        let is_served = async || {
            let tcp = TcpStream::connect(&address).unwrap();
            let client = client.configure().unwrap().verify_hostname(false);
            status(client.connect("localhost", tcp).unwrap()) == Some(200)
        };
        sidecar.process.until("lists pods", is_served).await;
    }
    let address = sidecar.address("grpc").replace("127.0.0.1", "localhost");
    let get = watchcache(&[
        "get",
        "pods",
        "-s",
        &address,
        "--certificate-authority",
        &pki.ca(),
    ]);
    let refused = run(get, "").await.failure();
    assert!(refused.contains("has no subjectAltName"), "{refused}");

    etcd.put("/registry/a", "stored").await;
    let mut etcdctl = std::process::Command::new(tool("etcdctl"));
    etcdctl
        .arg(format!("--endpoints=https://{}", sidecar.address("etcd")))
        .args([
            "--cacert",
            &pki.ca(),
            "--cert",
            &caller.cert,
            "--key",
            &caller.key,
        ])
        .args(["get", "/registry/a", "--print-value-only"]);
    assert_eq!(run(etcdctl, "").await.success(), "stored\n");

    let mismatched = Identity {
        cert: server.cert,
        key: caller.key,
    };
    let log = refusal(serving(on(), &mismatched)).await;
    assert!(
        log.contains("not the key of the first certificate"),
        "{log}"
    );
}

#[tokio::test]
async fn a_server_is_trusted_by_its_own_certificate_if_that_is_otherwise_valid() {
    let (etcd, pki) = (Etcd::start().await, Pki::new());
    let own = |set: fn(&mut CertificateParams)| pki.self_signed(&["127.0.0.1"], set);
    let for_clients = own(|p| p.extended_key_usages = vec![ExtendedKeyUsagePurpose::ClientAuth]);
    let expired = Pki::with(|p| p.not_after = date_time_ymd(2020, 1, 1));
    let no_ca = Pki::with(|p| p.is_ca = IsCa::ExplicitNoCa);
    for (server, pin, fault) in [
        (own(|p| p.is_ca = IsCa::NoCa), None, None),
        (expired.server(), Some(expired.authority()), Some("expired")),
        (no_ca.server(), Some(no_ca.authority()), Some("invalid CA")),
        (own(|_| {}), None, None),
        (pki.server(), None, None),
        (own(|_| {}), Some(own(|_| {})), Some("self-signed")),
        (
            pki.server(),
            Some(pki.server()),
            Some("unable to get local issuer"),
        ),
        (
            pki.self_signed(&["192.0.2.1"], |_| {}),
            None,
            Some("IP address mismatch"),
        ),
        (
            own(|p| p.not_after = date_time_ymd(2020, 1, 1)),
            None,
            Some("expired"),
        ),
        (for_clients, None, Some("purpose")),
    ] {
        let sidecar = serving(Sidecar::on(etcd.url()), &server)
            .start_unready()
            .await;
        let (address, pin) = (sidecar.address("grpc"), pin.unwrap_or(server).cert);
        let get = async || {
            run(
                watchcache(&[
                    "get",
                    "pods",
                    "-s",
                    &address,
                    "--certificate-authority",
                    &pin,
                ]),
                "",
            )
            .await
        };
        match fault {
            None => {
                sidecar
                    .process
                    .until("is trusted", async || get().await.status.success())
                    .await
            }
            Some(fault) => {
                let refused = get().await.failure();
                assert!(refused.contains(fault), "{fault}: {refused}");
            }
        }
    }
}
