//! Events in an etcd of their own.

use serde_json::{Value, json};
use support::{ApiServer, Etcd, Sidecar, eventually, run, watchcache};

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
