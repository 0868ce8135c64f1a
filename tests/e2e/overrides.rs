//! Events in an etcd of their own.

use serde_json::{Value, json};
use support::{ADMIN, ApiServer, Etcd, Sidecar, SidecarBuilder, eventually, run, watchcache};

use crate::common::{CONFIGMAPS, revision_of, watch_from};

const EVENTS: &str = "/api/v1/namespaces/default/events";

fn event(name: &str) -> Value {
    json!({"metadata": {"name": name}, "involvedObject": {"namespace": "default"}})
}

fn flag(second: &Etcd) -> String {
    format!("--etcd-servers-overrides=/events#{}", second.url())
}

async fn cluster() -> (Etcd, Etcd, ApiServer) {
    let (main, second) = tokio::join!(Etcd::start(), Etcd::start());
    let api = ApiServer::on(main.url()).flag(flag(&second)).start().await;
    api.create(EVENTS, event("one")).await;
    (main, second, api)
}

#[tokio::test]
async fn each_etcd_has_its_own_revisions_checker_metrics_and_troubles() {
    let (main, mut second, api) = cluster().await;
    // Left from before the Events were moved.
    let stored = second.get("/registry/events/default/one").await.unwrap();
    main.put("/registry/events/default/stale", stored.value())
        .await;
    let sidecar = Sidecar::on(main.url()).flag(flag(&second)).start().await;
    let http = sidecar.http();
    for path in [EVENTS, "/apis/events.k8s.io/v1/namespaces/default/events"] {
        let (ours, theirs) = (http.get(path).await, api.http().get(path).await);
        assert_eq!(ours.names(), ["default/one"]);
        assert_eq!(ours.text(), theirs.text());
    }
    let mut watch = http
        .watch(&watch_from(EVENTS, second.revision().await))
        .await;
    api.create(EVENTS, event("two")).await;
    assert_eq!(
        revision_of(&watch.event().await["object"]),
        second.revision().await
    );

    let ask = async |command: &str| {
        let arguments = [command, "-o", "json", "--server", &sidecar.url("grpc")];
        serde_json::from_str::<Value>(&run(watchcache(&arguments), "").await.success()).unwrap()
    };
    let line = |lines: &Value, key| {
        lines
            .as_array()
            .unwrap()
            .iter()
            .find(|line| line[key] == "events")
            .cloned()
            .unwrap()
    };
    assert_eq!(
        line(&ask("check").await["resources"], "resource")["items"],
        2
    );
    assert_eq!(line(&ask("stats").await["resources"], "name")["keys"], 2);
    let own = [("etcd", "etcd-override-0")];
    assert_eq!(sidecar.metric("watchcache_mirror_keys", &own).await, 2.0);
    assert!(
        sidecar
            .metrics()
            .await
            .0
            .contains("\nwatchcache_mirror_keys ")
    );

    second.process.kill();
    assert_eq!(http.get(EVENTS).await.status, 503);
    assert!(http.is_ok(CONFIGMAPS).await && http.is_ok("/readyz").await);
    let other = Sidecar::on(main.url()).flag(flag(&second)).start().await;
    other.http().get(CONFIGMAPS).await.success();

    second.restart().await;
    main.process.kill();
    eventually("Events are back", async || http.is_ok(EVENTS).await).await;
}

const DETAIL: &str = "watchcache; fwd=miss; detail=apiserver-unservable";

#[tokio::test]
async fn a_wrong_set_up_is_forwarded_or_refused_and_never_answered_as_empty() {
    let (main, second, api) = cluster().await;
    let start = async |extra: Option<String>| {
        let sidecar = Sidecar::on(main.url()).rbac(&api).await;
        extra
            .into_iter()
            .fold(sidecar, SidecarBuilder::flag)
            .start()
            .await
    };
    let namespaces = "/api/v1/namespaces";
    for (extra, path, advice) in [
        (None, EVENTS, "--etcd-servers-overrides"),
        (
            Some("--etcd-prefix=/elsewhere".into()),
            namespaces,
            "--etcd-prefix",
        ),
    ] {
        let sidecar = start(extra).await;
        let reply = sidecar.http().token(ADMIN).get(path).await;
        assert_eq!(
            (reply.header("cache-status"), reply.names()),
            (DETAIL, api.http().get(path).await.names())
        );
        let certified = sidecar
            .http()
            .identity(&api.pki.client("root", Some("system:masters")));
        let refused = certified.get(path).await;
        assert!(
            refused.status == 500 && refused.text().contains(advice),
            "{refused:?}"
        );
        let is_logged = async || {
            sidecar
                .logged(advice)
                .iter()
                .any(|line| line["level"] == "ERROR")
        };
        eventually("the flag is named", is_logged).await;
    }

    let told = start(Some(flag(&second))).await;
    for path in [EVENTS, "/api/v1/pods"] {
        let reply = told.http().token(ADMIN).get(path).await;
        assert!(reply.header("cache-status").contains("hit"), "{reply:?}");
    }
    main.put("/other/key", "").await;
    let alone = Sidecar::on(main.url())
        .flag("--etcd-prefix=other")
        .start()
        .await;
    eventually("it warns", async || alone.logged("no cluster").len() == 1).await;
}
