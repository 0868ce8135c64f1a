//! URLs as people type them for curl, and a client that wants a WebSocket.

use std::process::Command;

use serde_json::Value;
use support::{Etcd, Sidecar, run};

use crate::common::{CONFIGMAPS, config, store_all};

#[tokio::test]
async fn characters_that_go_takes_unescaped_count_as_escaped() {
    let etcd = Etcd::start().await;
    store_all(
        &etcd,
        ["1", "2", "3"].map(|size| config(size).label("size", size)),
    )
    .await;
    let sidecar = Sidecar::on(etcd.url()).start().await;
    let url = |query| format!("{}{CONFIGMAPS}?{query}", sidecar.url("http"));
    for protocol in ["--http1.1", "--http2-prior-knowledge"] {
        for (query, expected) in [
            ("labelSelector=size>2", "3"),
            ("labelSelector=size<2", "1"),
            ("fieldSelector=metadata.name=2,metadata.name!=\"2\"", "2"),
        ] {
            let mut curl = Command::new("curl");
            curl.args(["-sSg", "--noproxy", "*", protocol, &url(query)]);
            let list: Value = serde_json::from_str(&run(curl, "").await.success()).unwrap();
            assert_eq!(
                list["items"].as_array().unwrap().len(),
                1,
                "{protocol} {query}"
            );
            assert_eq!(list["items"][0]["metadata"]["name"], expected);
        }
    }
}

#[tokio::test]
async fn a_websocket_watch_that_cannot_be_forwarded_is_refused() {
    let etcd = Etcd::start().await;
    let sidecar = Sidecar::on(etcd.url()).start().await;
    let http = sidecar
        .http()
        .header("connection", "Upgrade")
        .header("upgrade", "WebSocket");
    let reply = http.get(&format!("{CONFIGMAPS}?watch=1")).await;
    assert!(
        reply.status == 400 && reply.text().contains("WebSocket"),
        "{reply:?}"
    );
}
