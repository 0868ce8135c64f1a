//! The gRPC front end, through the generated client and through grpcurl.

use std::process::Command;

use serde_json::{Value, json};
use support::{Etcd, Http, Object, PROTOBUF, Pki, Sidecar, eventually, run, tool};
use tonic::Code;
use tonic::transport::Channel;
use watchcache::proto::v1::watch_cache_client::WatchCacheClient;
use watchcache::proto::v1::{
    Encoding, EventType, GetRequest, Item, ListRequest, WatchRequest, item,
};

use crate::common::{config, store_all};

async fn connect(sidecar: &Sidecar) -> WatchCacheClient<Channel> {
    WatchCacheClient::new(
        Channel::from_shared(sidecar.url("grpc"))
            .unwrap()
            .connect()
            .await
            .unwrap(),
    )
}

fn pods() -> ListRequest {
    ListRequest {
        resource: "pods".into(),
        ..ListRequest::default()
    }
}

#[tokio::test]
async fn a_get_carries_the_bytes_that_http_serves() {
    let etcd = Etcd::start().await;
    let pod = Object::pod("shop", "web");
    let revision = etcd.store(&pod).await;
    let sidecar = Sidecar::on(etcd.url()).start().await;
    let json = item::Object::Json(
        sidecar
            .http()
            .get(&pod.path())
            .await
            .text()
            .trim_end()
            .into(),
    );
    let protobuf = item::Object::Protobuf(
        sidecar
            .http()
            .accept(PROTOBUF)
            .get(&pod.path())
            .await
            .body
            .into(),
    );
    for (encoding, object) in [(Encoding::Json, json), (Encoding::Protobuf, protobuf)] {
        let request = GetRequest {
            resource: "pods".into(),
            namespace: "shop".into(),
            name: "web".into(),
            encoding: encoding.into(),
            ..GetRequest::default()
        };
        let reply = connect(&sidecar).await.get(request).await.unwrap();
        assert_eq!(
            reply.metadata().get("cache-status").unwrap(),
            "watchcache; hit; detail=consistent-read"
        );
        let Item {
            namespace,
            name,
            resource_version,
            object: got,
            ..
        } = reply.into_inner().item.unwrap();
        assert_eq!(
            (&*namespace, &*name, resource_version, got),
            ("shop", "web", revision.to_string(), Some(object))
        );
    }
}

#[tokio::test]
async fn a_list_is_streamed_in_parts_and_continues_over_http() {
    let etcd = Etcd::start().await;
    store_all(
        &etcd,
        (0..1000).map(|i| Object::pod("a", &format!("{i:04}")).size(5000)),
    )
    .await;
    let sidecar = Sidecar::on(etcd.url()).start().await;
    let mut replies = connect(&sidecar)
        .await
        .list(ListRequest {
            limit: 998,
            ..pods()
        })
        .await
        .unwrap()
        .into_inner();
    let (mut names, mut token) = (Vec::new(), String::new());
    while let Some(reply) = replies.message().await.unwrap() {
        assert_eq!(reply.remaining_item_count, Some(2));
        names.extend(reply.items.into_iter().map(|item| item.name));
        token = reply.r#continue;
    }
    assert_eq!(
        names,
        (0..998).map(|i| format!("{i:04}")).collect::<Vec<_>>()
    );
    assert_eq!(
        sidecar
            .http()
            .get(&format!("/api/v1/pods?continue={token}"))
            .await
            .names(),
        ["a/0998", "a/0999"]
    );

    let mut empty = connect(&sidecar)
        .await
        .list(ListRequest {
            label_selector: "none".into(),
            ..pods()
        })
        .await
        .unwrap()
        .into_inner();
    assert_eq!(
        empty.message().await.unwrap().unwrap().resource_version,
        etcd.revision().await.to_string()
    );
}

#[tokio::test]
async fn a_streaming_list_ends_its_initial_events_and_goes_on() {
    let etcd = Etcd::start().await;
    let first = etcd.store(&config("one")).await;
    let sidecar = Sidecar::on(etcd.url()).start().await;
    let request = WatchRequest {
        resource: "configmaps".into(),
        send_initial_events: Some(true),
        resource_version_match: "NotOlderThan".into(),
        allow_watch_bookmarks: true,
        ..WatchRequest::default()
    };
    let mut events = connect(&sidecar)
        .await
        .watch(request)
        .await
        .unwrap()
        .into_inner();
    let second = etcd.store(&config("one").payload("x")).await;
    let third = etcd.delete(config("one").key()).await;
    for (kind, revision) in [
        (EventType::Added, first),
        (EventType::Bookmark, first),
        (EventType::Modified, second),
        (EventType::Deleted, third),
    ] {
        let event = events.message().await.unwrap().unwrap();
        assert_eq!(
            (event.r#type(), &event.resource_version),
            (kind, &revision.to_string())
        );
        assert_eq!(
            (event.initial_events_end, event.item.is_none()),
            (kind == EventType::Bookmark, kind == EventType::Bookmark)
        );
    }
}

#[tokio::test]
async fn errors_have_a_fitting_code_and_the_kubernetes_status() {
    let etcd = Etcd::start().await;
    etcd.store(&config("one")).await;
    etcd.compact(etcd.store(&config("two")).await).await;
    let sidecar = Sidecar::on(etcd.url()).start().await;
    let named = |resource: &str| ListRequest {
        resource: resource.into(),
        ..pods()
    };
    for (request, code, http, text) in [
        (
            named(""),
            Code::InvalidArgument,
            400,
            "resource is required",
        ),
        (named("pod"), Code::NotFound, 404, "plural"),
        (
            named("secrets"),
            Code::PermissionDenied,
            403,
            "--insecure-serve-secrets",
        ),
        (
            ListRequest {
                namespace: "a".into(),
                ..named("nodes")
            },
            Code::InvalidArgument,
            400,
            "no namespace",
        ),
        (
            ListRequest {
                namespace: "a/b".into(),
                ..pods()
            },
            Code::InvalidArgument,
            400,
            "may not contain '/'",
        ),
        (
            ListRequest {
                encoding: 7,
                ..pods()
            },
            Code::InvalidArgument,
            400,
            "unknown encoding",
        ),
        (
            ListRequest {
                field_selector: "x=y".into(),
                ..pods()
            },
            Code::InvalidArgument,
            400,
            "not supported: x",
        ),
        (
            ListRequest {
                resource_version: "2".into(),
                limit: 1,
                ..pods()
            },
            Code::OutOfRange,
            410,
            "too old",
        ),
    ] {
        let error = connect(&sidecar).await.list(request).await.unwrap_err();
        assert!(
            error.code() == code && error.message().contains(text),
            "{error:?}"
        );
        let status = error
            .metadata()
            .get_bin("kubernetes-status-bin")
            .unwrap()
            .to_bytes()
            .unwrap();
        assert_eq!(
            serde_json::from_slice::<Value>(&status).unwrap()["code"],
            http
        );
    }
}

#[tokio::test]
async fn grpcurl_finds_the_service_by_reflection_and_needs_no_certificate_for_health() {
    let (etcd, pki) = (Etcd::start().await, Pki::new());
    etcd.store(&Object::pod("shop", "web")).await;
    let sidecar = Sidecar::on(etcd.url())
        .tls(&pki)
        .flag(format!("--client-ca-file={}", pki.ca()))
        .flag("--client-allowed-names=ops")
        .start()
        .await;
    let (ca, ops, address) = (pki.ca(), pki.client("ops", None), sidecar.address("grpc"));
    let grpcurl = async |arguments: &[&str]| {
        let mut command = Command::new(tool("grpcurl"));
        command.args(["-cacert", &ca]).args(arguments);
        run(command, "").await
    };
    let as_ops = async |arguments: &[&str]| {
        grpcurl(&[&["-cert", &ops.cert, "-key", &ops.key], arguments].concat())
            .await
            .success()
    };
    assert!(
        as_ops(&[&address, "describe", "watchcache.v1.WatchCache"])
            .await
            .contains("Streams changes")
    );
    let reply: Value = serde_json::from_str(
        &as_ops(&[
            "-d",
            r#"{"resource":"pods"}"#,
            &address,
            "watchcache.v1.WatchCache/List",
        ])
        .await,
    )
    .unwrap();
    let object: Value = serde_json::from_str(reply["items"][0]["json"].as_str().unwrap()).unwrap();
    assert_eq!(
        json!([object["kind"], object["metadata"]["name"]]),
        json!(["Pod", "web"])
    );
    eventually("it is serving", async || {
        as_ops(&[&address, "grpc.health.v1.Health/Check"])
            .await
            .contains("\"SERVING\"")
    })
    .await;

    assert!(
        grpcurl(&[&address, "list"])
            .await
            .failure()
            .contains("Unauthenticated")
    );
    let anonymous = Http::new(&sidecar.url("grpc"))
        .trust(&ca)
        .http2()
        .header("content-type", "application/grpc");
    let check = anonymous
        .request("POST", "/grpc.health.v1.Health/Check")
        .body(vec![0; 5]);
    let anonymous = check.send().await.unwrap().bytes().await.unwrap().to_vec();
    assert_eq!(
        anonymous,
        [0, 0, 0, 0, 2, 8, 1],
        "one message, whose status is SERVING"
    );
}

#[tokio::test]
async fn a_watch_by_path_sees_objects_enter_and_leave() {
    let etcd = Etcd::start().await;
    let start = etcd.store(&config("one").payload("calm")).await;
    let sidecar = Sidecar::on(etcd.url()).start().await;
    let request = WatchRequest {
        resource: "configmaps".into(),
        resource_version: start.to_string(),
        field_selector: ".data.payload=~^alarm".into(),
        ..WatchRequest::default()
    };
    let events = connect(&sidecar).await.watch(request).await;
    let mut events = events.unwrap().into_inner();
    etcd.store(&config("one").payload("still calm")).await;
    for (payload, kind) in [
        ("alarm", EventType::Added),
        ("alarm again", EventType::Modified),
        ("no alarm", EventType::Deleted),
    ] {
        let revision = etcd.store(&config("one").payload(payload)).await;
        let event = events.message().await.unwrap().unwrap();
        assert_eq!(event.r#type(), kind);
        assert_eq!(event.resource_version, revision.to_string());
    }
}
