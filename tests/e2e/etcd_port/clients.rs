//! kube-apiserver and etcdctl, pointed at the port.

use serde_json::json;
use support::{ApiServer, Etcd, Process, Sidecar, eventually, run};

use super::{etcdctl, on, reads, watchers_on};
use crate::common::{CONFIGMAPS, PODS, revision_of, watch_from};

#[tokio::test]
async fn kube_apiserver_runs_through_the_port_and_survives_its_restart() {
    let etcd = Etcd::start().await;
    let mut sidecar = Sidecar::on(etcd.url()).listen("etcd").start().await;
    let api = ApiServer::on(sidecar.url("etcd")).start().await;
    api.apply_cluster().await;
    let http = api.http();
    let mut watch = http
        .watch(&watch_from(
            CONFIGMAPS,
            http.get(CONFIGMAPS).await.revision(),
        ))
        .await;
    let consistent_reads = async |fallback| {
        let name = "apiserver_watch_cache_consistent_read_total";
        let sum = http.metrics().await.sum(name, &[("fallback", fallback)]);
        sum.unwrap_or_default()
    };

    for name in ["before", "after"] {
        eventually("the sidecar carries the watches", async || {
            sidecar.metric("watchcache_watchers", &[]).await > 55.0
                && watchers_on(&etcd).await <= 5.0
        })
        .await;
        let object = json!({"metadata": {"name": name}});
        let path = "/api/v1/namespaces/default/configmaps";
        let created = revision_of(&api.create(path, object).await);
        while revision_of(&watch.event().await["object"]) != created {}

        let (served, fallbacks) = (
            consistent_reads("false").await,
            consistent_reads("true").await,
        );
        for key in ["/registry/elsewhere", "outside"].repeat(5) {
            let written = etcd.put(key, "").await;
            let pods = http.get(PODS).await.success();
            assert!(pods.revision() >= written && !pods.names().is_empty());
        }
        assert!(consistent_reads("false").await >= served + 10.0);
        assert_eq!(consistent_reads("true").await, fallbacks);
        assert!(reads(&sidecar, "reason", "consistent-read").await >= 10.0);
        if name == "before" {
            assert_eq!(fallbacks, 0.0);
            assert!(sidecar.stop().await.success());
            assert!(sidecar.logged("outlasted").is_empty());
            sidecar.restart().await;
        }
    }
}

#[tokio::test]
async fn etcdctl_works() {
    let etcd = Etcd::start().await;
    let advertise = "--etcd-advertise-client-urls=localhost:1";
    let sidecar = on(etcd.url()).flag(advertise).start().await;
    let url = sidecar.url("etcd");
    let command = |line: &str| etcdctl(&url, &line.split(' ').collect::<Vec<_>>());
    let ctl = async |line: &str| run(command(line), "").await;

    assert_eq!(ctl("put /app/a 1").await.success(), "OK\n");
    let watch = Process::spawn("etcdctl", command("watch --prefix --rev=2 /app/"));
    let script = "value(\"/app/a\") = \"1\"\n\nput /app/b 2\n\n\n";
    assert!(
        run(command("txn"), script)
            .await
            .success()
            .starts_with("SUCCESS")
    );

    let granted = ctl("lease grant 600").await.success();
    let lease = granted.split(' ').nth(1).unwrap();
    ctl(&format!("put --lease={lease} /app/c 3"))
        .await
        .success();
    let renewed = ctl(&format!("lease keep-alive --once {lease}")).await;
    assert!(renewed.success().contains("TTL(600)"));
    ctl(&format!("lease revoke {lease}")).await.success();
    let expected = "PUT\n/app/a\n1\nPUT\n/app/b\n2\nPUT\n/app/c\n3\nDELETE\n/app/c\n\n";
    let printed = async || watch.log() == expected;
    watch.until("prints the events", printed).await;

    assert_eq!(ctl("compact 3").await.success(), "compacted revision 3\n");
    for line in [
        "get -wjson --prefix /app/",
        "get -wjson --prefix --consistency=s --limit=1 /app/",
        "get -wjson --prefix --rev=3 --keys-only /app/",
        "get -wjson --from-key --limit=1 /app/b",
    ] {
        let direct = etcd.etcdctl(&line.split(' ').collect::<Vec<_>>()).await;
        assert_eq!(ctl(line).await.success(), direct.success(), "{line}");
    }
    assert_eq!(reads(&sidecar, "source", "mirror").await, 4.0);
    let compacted = ctl("get --rev=2 /app/a").await.failure();
    assert!(compacted.ends_with("Error: etcdserver: mvcc: required revision has been compacted\n"));

    let version = etcd.client().status().await.unwrap().version().to_owned();
    assert!(ctl("endpoint status").await.success().contains(&version));
    let members = ctl("member list").await.success();
    assert!(members.contains(", http://localhost:1, "), "{members}");

    // Large enough for many messages.
    etcd.put("/app/large", vec![7; 1 << 20]).await;
    let folder = tempfile::tempdir().unwrap();
    let backup = folder.path().join("backup.db");
    ctl(&format!("snapshot save {}", backup.display()))
        .await
        .success();
    let mut etcd = etcd;
    etcd.restore(&backup).await;
    assert_eq!(etcd.get("/app/b").await.unwrap().value(), b"2");
}
