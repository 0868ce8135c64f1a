//! etcd's HTTP paths, and requests that are cut short.

use serde_json::json;
use support::{Etcd, Http, Pki};

use super::{on, start};

#[tokio::test]
async fn etcds_http_paths_give_etcds_answers() {
    let (etcd, sidecar, _) = start().await;
    etcd.put("/app/a", "value").await;
    let range = json!({"key": "L2FwcC9h"});
    let (ours, theirs) = (Http::new(&sidecar.url("etcd")), Http::new(&etcd.url()));
    for (method, path, body) in [
        ("GET", "/version", None),
        ("GET", "/health?serializable=true", None),
        ("POST", "/v3/kv/range", Some(&range)),
        ("POST", "/v3/kv/range", Some(&json!({}))),
        ("GET", "/nothing", None),
    ] {
        let expected = theirs.send(method, path, body).await;
        for client in [&ours, &ours.http2()] {
            let reply = client.send(method, path, body).await;
            assert_eq!(
                (reply.status, reply.text()),
                (expected.status, expected.text()),
                "{path}"
            );
        }
    }
    let watch = ours
        .request("POST", "/v3/watch")
        .json(&json!({"create_request": range}));
    let first = watch.send().await.unwrap().chunk().await.unwrap().unwrap();
    assert!(String::from_utf8_lossy(&first).contains(r#""created":true"#));
}

#[tokio::test]
async fn a_web_page_cannot_reach_etcd() {
    let (_etcd, sidecar, _) = start().await;
    let http = Http::new(&sidecar.url("etcd"));
    for (name, value, status) in [
        ("host", "localhost:1", 200),
        ("host", "rebound.example", 403),
        ("origin", "http://page.example", 403),
    ] {
        let request = http.request("POST", "/v3/kv/range").header(name, value);
        let reply = request.json(&json!({"key": "YQ=="})).send().await.unwrap();
        assert_eq!(reply.status(), status, "{name}: {value}");
    }
}

#[tokio::test]
async fn the_http_paths_are_guarded_as_the_port_is_and_lend_no_rights() {
    let pki = Pki::new();
    let etcd = Etcd::builder().tls(&pki).flag("--enable-v2").start().await;
    let serving = pki.server();
    let sidecar = on(etcd.url())
        .etcd_tls(&pki)
        .flag("--insecure-no-auth")
        .flag(format!("--etcd-listen-cert-file={}", serving.cert))
        .flag(format!("--etcd-listen-key-file={}", serving.key))
        .flag(format!("--etcd-listen-client-ca-file={}", pki.ca()))
        .flag("--etcd-listen-allowed-names=patroni")
        .start()
        .await;
    let nobody = Http::new(&format!("https://{}", sidecar.address("etcd"))).trust(&pki.ca());
    let named = |name| nobody.identity(&pki.client(name, None));
    assert_eq!(nobody.get("/version").await.status, 401);
    assert_eq!(named("stranger").get("/version").await.status, 403);
    let patroni = named("patroni");
    assert_eq!(patroni.get("/version").await.status, 200);
    for path in ["/v2/keys", "/%762/keys"] {
        assert_eq!(patroni.get(path).await.status, 403);
    }

    let range = json!({"key": "YQ=="});
    assert_eq!(
        patroni
            .send("POST", "/v3/kv/range", Some(&range))
            .await
            .status,
        200
    );
    super::access::add_users(&etcd).await;
    etcd.client().auth_enable().await.unwrap();
    assert_eq!(
        patroni
            .send("POST", "/v3/kv/range", Some(&range))
            .await
            .status,
        400
    );
}

#[tokio::test]
async fn a_range_request_that_is_cut_short_gets_an_error() {
    let (_etcd, sidecar, _) = start().await;
    let http = Http::new(&sidecar.url("etcd"))
        .http2()
        .header("content-type", "application/grpc");
    for body in [&b""[..], b"\0\0", b"\0\0\0\0\x08\x0a\x06/ap"] {
        let reply = http
            .request("POST", "/etcdserverpb.KV/Range")
            .body(body)
            .send();
        let reply = support::within("an answer", reply).await.unwrap();
        assert_eq!(reply.headers()["grpc-status"], "13");
    }
}
