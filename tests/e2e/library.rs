//! The client library against the real sidecar, often with a relay between the two.

#[path = "../../examples/controller.rs"]
mod controller;
mod informer;
mod lists;

use std::fs;

use serde_json::Value;
use support::{Etcd, Pki, Relay, Sidecar, eventually};
use watchcache::client::{Client, ErrorKind, Informer, ListOptions, Query};

use crate::common::config;

const NO_STREAMING: &str = "--feature-gates=WatchList=false";

fn configmaps() -> Query {
    Query::new("", "configmaps")
}

/// A relay in front of the sidecar's gRPC port, and a client behind it.
fn relayed(sidecar: &Sidecar) -> (Relay, Client) {
    let relay = Relay::to(sidecar.address("grpc").parse().unwrap());
    let client = Client::new(&relay.url()).unwrap();
    (relay, client)
}

async fn count(client: &Client) -> Result<usize, ErrorKind> {
    let list = client
        .list::<Value>(&configmaps(), &ListOptions::default())
        .await;
    list.map(|list| list.items.len()).map_err(|e| e.kind())
}

#[tokio::test]
async fn the_example_controller_follows_changes_and_retries_failures() {
    let etcd = Etcd::start().await;
    let exported = |name, text| config(name).label("export", "true").payload(text);
    etcd.store(&exported("first", "1")).await;
    etcd.store(&exported("blocked", "2")).await;
    etcd.store(&config("private")).await;
    let sidecar = Sidecar::on(etcd.url()).start().await;
    let folder = tempfile::tempdir().unwrap();
    let file = |name: &str| folder.path().join(format!("{name}.json"));
    fs::create_dir(file("blocked")).unwrap();
    let holds = async |name: &str, text: &str| {
        let json = format!(r#"{{"payload":"{text}"}}"#);
        eventually(&json, async || {
            fs::read_to_string(file(name)).is_ok_and(|read| read == json)
        })
        .await;
    };
    let story = async {
        holds("first", "1").await;
        etcd.store(&exported("first", "3")).await;
        holds("first", "3").await;
        fs::remove_dir(file("blocked")).unwrap();
        holds("blocked", "2").await;
        etcd.store(&config("first")).await;
        eventually("the file goes", async || !file("first").exists()).await;
        assert!(!file("private").exists());
    };
    let server = sidecar.address("grpc");
    tokio::select! {
        ended = controller::run(&server, "a", folder.path()) => panic!("{ended:?}"),
        () = story => {}
    }
}

#[tokio::test]
async fn a_certificate_and_a_unix_socket_both_lead_to_the_server() {
    let (etcd, pki) = (Etcd::start().await, Pki::new());
    etcd.store(&config("x")).await;
    let sidecar = Sidecar::on(etcd.url())
        .tls(&pki)
        .flag(format!("--client-ca-file={}", pki.ca()))
        .flag("--client-allowed-names=reader")
        .start()
        .await;
    let trusting = |ca: String| Client::builder(&sidecar.address("grpc")).certificate_authority(ca);
    let reader = pki.client("reader", None);
    let known = trusting(pki.ca()).client_certificate(reader.cert, reader.key);
    assert_eq!(count(&known.build().unwrap()).await, Ok(1));
    let nobody = trusting(pki.ca()).build().unwrap();
    assert_eq!(count(&nobody).await, Err(ErrorKind::Unauthenticated));
    let informer = Informer::<Value>::builder(nobody, configmaps()).start();
    assert_eq!(
        informer.synced().await.unwrap_err().kind(),
        ErrorKind::Unauthenticated
    );
    let other = Pki::new();
    let wary = trusting(other.ca()).build().unwrap();
    assert_eq!(count(&wary).await, Err(ErrorKind::Unavailable));

    let folder = tempfile::tempdir().unwrap();
    let socket = format!("unix:{}/grpc", folder.path().display());
    let _local = Sidecar::on(etcd.url())
        .flag(format!("--grpc-listen={socket}"))
        .start()
        .await;
    assert_eq!(count(&Client::new(&socket).unwrap()).await, Ok(1));
}

#[tokio::test]
async fn settings_that_cannot_work_are_refused_with_the_reason() {
    for (builder, reason) in [
        (Client::builder(""), "write HOST:PORT"),
        (Client::builder("localhost:99999"), "write HOST:PORT"),
        (Client::builder("ftp://localhost"), "write HOST:PORT"),
        (
            Client::builder("https://localhost"),
            "certificate authority",
        ),
        (Client::builder("localhost").token("t"), "need https"),
        (
            Client::builder("localhost").certificate_authority("/absent"),
            "/absent",
        ),
        (
            Client::builder("unix:/absent").token_file("/absent"),
            "cannot use the token",
        ),
        (Client::builder("unix:/absent").token("a\nb"), "one line"),
    ] {
        let error = builder.build().unwrap_err();
        assert_eq!(error.kind(), ErrorKind::Settings);
        assert!(error.to_string().contains(reason), "{error}");
    }
}
