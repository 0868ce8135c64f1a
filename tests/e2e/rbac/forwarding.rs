//! The sidecar as a client's only address.

use serde_json::json;
use support::{ADMIN, Kubectl, PROTOBUF, eventually, within};
use tokio::io::{AsyncReadExt, AsyncWriteExt};

use super::{DEFAULT_CONFIGMAPS, World, named, outcome, route};

const MANIFEST: &str = "{apiVersion: v1, kind: ConfigMap, metadata: {name: applied}, data: {a: b}}";

#[tokio::test]
async fn kubectl_works_through_it_and_a_read_sees_every_earlier_write() {
    let world = World::start(|server| server, &[]).await;
    let kubectl = Kubectl::secure(&world.sidecar.url("http"), &world.apiserver.pki.ca(), ADMIN);
    assert!(kubectl.apply(MANIFEST).await.success().contains("created"));
    for (command, text) in [
        ("get configmap applied -o jsonpath={.data.a}", "b"),
        ("auth can-i delete configmaps", "yes"),
        ("explain pod.spec.nodeName", "FIELD: nodeName <string>"),
        ("delete configmap applied", "deleted"),
    ] {
        let said = kubectl
            .run(&Vec::from_iter(command.split(' ')))
            .await
            .success();
        assert!(said.contains(text), "{command}: {said}");
    }
    let denied = kubectl
        .run(&["auth", "can-i", "get", "pods", "--as=bob"])
        .await;
    assert_eq!(denied.stdout.trim(), "no");

    let admin = world.sidecar.http().token(ADMIN);
    let writers = [admin.clone(), admin.http2(), admin.http2()]
        .into_iter()
        .enumerate();
    let writers = writers.map(async |(writer, http)| {
        let path = format!("{DEFAULT_CONFIGMAPS}/w{writer}");
        let object = named(&format!("w{writer}"));
        http.send("POST", DEFAULT_CONFIGMAPS, Some(&object))
            .await
            .success();
        for round in 0..50 {
            // The last body is larger than any window or buffer on its way.
            let text = round
                .to_string()
                .repeat(if round == 49 { 400_000 } else { 1 });
            let patch = json!({"data": {"round": text}});
            let written = http.send("PATCH", &path, Some(&patch)).await;
            let read = http.get(&path).await;
            assert_eq!(outcome(&written), (200, "apiserver-write"));
            assert_eq!(outcome(&read), (200, "hit"));
            assert!(read.json() == written.json(), "round {round}");
        }
        http.send("DELETE", &path, None).await.success();
        assert_eq!(outcome(&http.get(&path).await), (404, "hit"));
    });
    futures_util::future::join_all(writers).await;
}

#[tokio::test]
async fn what_the_mirror_cannot_answer_is_kube_apiservers_answer() {
    let cbor = "--feature-gates=CBORServingAndStorage=true";
    let world = World::start(|s| s.flag(cbor), &["--exclude-resources=configmaps"]).await;
    world.apiserver.apply_cluster().await;
    let [sidecar, direct] = world.both().map(|http| http.token(ADMIN));
    let compare = async |accept: &str, path: &str, expected: (u16, &str)| {
        let ours = sidecar.accept(accept).get(path).await;
        let theirs = direct.accept(accept).get(path).await;
        assert_eq!(outcome(&ours), expected, "{path}");
        assert_eq!(ours.header("content-type"), theirs.header("content-type"));
        assert_eq!(ours.body, theirs.body, "{path}");
    };
    let (json, pod) = ("application/json", "/api/v1/namespaces/shop/pods/web-1");
    for (path, expected) in [
        ("/apis/apps/v1", (200, "apiserver-non-resource")),
        ("/openapi/v3/apis/apps/v1", (200, "apiserver-non-resource")),
        (
            "/apis/apps/v1/namespaces/shop/deployments/web/scale",
            (200, "apiserver-not-stored"),
        ),
        (
            "/apis/absent.example.com/v1/things",
            (404, "apiserver-not-stored"),
        ),
        (
            "/apis/autoscaling/v1/namespaces/shop/horizontalpodautoscalers/v2",
            (200, "hit"),
        ),
        (
            "/api/v1/namespaces/shop/configmaps/empty",
            (200, "apiserver-unservable"),
        ),
        (
            "/api/v1/pods?fieldSelector=a%3Db",
            (400, "apiserver-invalid"),
        ),
        (pod, (200, "hit")),
    ] {
        compare(json, path, expected).await;
    }
    let reply = sidecar.accept("application/cbor").get(pod).await;
    assert_eq!(outcome(&reply), (200, "apiserver-accept"));
    assert_eq!(reply.header("content-type"), "application/cbor");

    let (deployment, service) = (
        "/apis/apps/v1/namespaces/shop/deployments/web",
        "/apis/apiregistration.k8s.io/v1/apiservices/v1.apps",
    );
    compare(json, deployment, (200, "hit")).await;
    let taken = json!({"metadata": {"labels": null}, "spec": {"service": {"namespace": "shop", "name": "absent"}}});
    world.apiserver.patch(service, taken).await;
    eventually("both know that the group is another server's", async || {
        direct.get(deployment).await.status == 503 && sidecar.get(deployment).await.status == 503
    })
    .await;
    assert_eq!(
        route(&sidecar.get(deployment).await.headers),
        "apiserver-unservable"
    );
    let request = json!({"group": "apps", "resource": "deployments"});
    let refusal = world.grpc(ADMIN, "List", request).await.failure();
    assert!(refusal.contains("another server"), "{refusal}");
}

#[tokio::test]
async fn upgrades_pass_both_ways_and_forwarded_watches_end_at_a_drain() {
    let flags = [
        "--exclude-resources=configmaps",
        "--shutdown-timeout=10m",
        "--access-log",
    ];
    let world = World::start(|server| server, &flags).await;
    let (admin, path) = (
        world.sidecar.http().token(ADMIN),
        format!("{DEFAULT_CONFIGMAPS}?watch=1"),
    );
    let response = admin
        .header("connection", "Upgrade")
        .header("upgrade", "websocket")
        .header("origin", "https://localhost")
        .header("sec-websocket-version", "13")
        .header("sec-websocket-key", "AAAAAAAAAAAAAAAAAAAAAA==")
        .request("GET", &path)
        .send()
        .await
        .unwrap();
    assert_eq!(response.status(), 101);
    assert_eq!(route(response.headers()), "apiserver-upgrade");
    let mut socket = response.upgrade().await.unwrap();
    // A WebSocket ping with a mask of zeros, and its pong.
    socket.write_all(b"\x89\x82\0\0\0\0hi").await.unwrap();
    socket.flush().await.unwrap();
    let mut pong = [0; 4];
    within("a pong", socket.read_exact(&mut pong))
        .await
        .unwrap();
    assert_eq!(&pong, b"\x8a\x02hi");

    let mut json = admin.watch(&path).await;
    let mut protobuf = admin.http2().accept(PROTOBUF).watch(&path).await;
    assert_eq!(route(&json.headers), "apiserver-unservable");
    world
        .apiserver
        .create(DEFAULT_CONFIGMAPS, named("seen"))
        .await;
    assert_eq!(json.event().await["object"]["metadata"]["name"], "seen");
    assert!(protobuf.frame().await.unwrap().is_some());
    let mut received = Vec::new();
    while !String::from_utf8_lossy(&received).contains(r#""name":"seen""#) {
        assert_ne!(
            within("an event", socket.read_buf(&mut received))
                .await
                .unwrap(),
            0
        );
    }
    drop(socket);

    assert!(world.sidecar.stop().await.success());
    assert_eq!(json.next().await, None);
    assert_eq!(protobuf.frame().await.unwrap(), None);
}

#[tokio::test]
async fn a_reply_keeps_every_warning() {
    let world = World::start(|server| server, &[]).await;
    // The tests' own client takes this many headers only over HTTP/2.
    let [sidecar, direct] = world.both().map(|http| http.token(ADMIN).http2());
    let sidecar = (0..150).fold(sidecar, |http, n| http.header(&format!("x-{n}"), "1"));
    for count in [99, 500] {
        let mut object = named("warned");
        for n in 0..count {
            object[format!("x{n}")] = n.into();
        }
        let warnings = async |http: &support::Http| {
            let path = format!("{DEFAULT_CONFIGMAPS}?dryRun=All");
            let reply = http.send("POST", &path, Some(&object)).await;
            assert_eq!(reply.status, 201, "{reply:?}");
            Vec::from_iter(reply.headers.get_all("warning").iter().cloned())
        };
        let expected = warnings(&direct).await;
        assert!(expected.len() >= 99, "{}", expected.len());
        assert_eq!(warnings(&sidecar).await, expected);
    }
}
