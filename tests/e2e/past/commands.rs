//! `changes`, `get --at` and `export`, where etcd alone will do.

use jiff::Timestamp;
use serde_json::json;
use support::{Etcd, Object, Sidecar, eventually};

use super::{assert_has, changes, items, objects, parsed, text};
use crate::commands::on;
use crate::common::{CONFIGMAPS, THINGS_DEFINITION, config, define_things, store_all, store_thing};

/// A time after all writes so far, and before any that follow.
pub async fn now(sidecar: &Sidecar) -> Timestamp {
    sidecar.http().get(CONFIGMAPS).await.success();
    Timestamp::now()
}

#[tokio::test]
async fn changes_and_objects_are_found_by_revision_by_time_and_by_duration() {
    let etcd = Etcd::start().await;
    let before = etcd.store(&config("web").payload("first")).await;
    let start = etcd.store(&config("web").payload("second")).await;
    let sidecar = Sidecar::on(etcd.url()).start().await;
    let ask = async |line: &str| on(&sidecar, line).await;
    let changed = etcd.store(&config("web").payload("third")).await;
    let time = now(&sidecar).await;
    etcd.store(&Object::pod("ab", "x\u{1b}[2J")).await;
    let lease = json!({"apiVersion": "coordination.k8s.io/v1", "kind": "Lease", "metadata": {"name": "l", "namespace": "a"}});
    etcd.put("/registry/leases/a/l", lease.to_string()).await;
    etcd.put("/registry/configmaps/a/sealed", "k8s:enc:aescbc:v1:key:x")
        .await;
    let deleted = etcd.delete(config("web").key()).await;

    let report = parsed(ask("changes -o json").await);
    let all = [
        "MODIFIED configmaps/web",
        "ADDED pods/x\u{1b}[2J",
        "ADDED configmaps/sealed",
        "DELETED configmaps/web",
    ];
    assert_eq!(changes(&report), all);
    assert_eq!(report["changes"][0]["fields"], json!([".data.payload"]));
    assert_eq!(report["changes"][0]["revision"], changed);
    assert_eq!(report["changes"][2]["isUnreadable"], true);
    assert_eq!(report["heartbeats"], 1);
    let lease = "ADDED leases.coordination.k8s.io/l";
    for (line, expected) in [
        (format!("--since {changed}"), &all[1..]),
        (format!("--since {time}"), &all[1..]),
        (format!("--since {deleted}"), &[]),
        ("--since 0s".into(), &[]),
        ("--since 10m".into(), &all),
        ("po".into(), &all[1..2]),
        ("-n a".into(), &[all[0], all[2], all[3]]),
        ("-n a --heartbeats".into(), &[all[0], lease, all[2], all[3]]),
        ("leases".into(), &[lease]),
    ] {
        let report = parsed(ask(&format!("changes -o json {line}")).await);
        assert_eq!(changes(&report), expected, "{line}");
    }
    let output = ask("changes --since 10m").await;
    let reach = format!("History reaches from revision {start} to {deleted}, and back to");
    assert_has(&output.stderr, &[&reach, "--history-age"]);
    assert_has(&output.stdout, &[&reach, r"x\u001b[2J", "Leases: 1."]);
    assert_eq!(ask(&format!("changes --since {time}")).await.stderr, "");

    // etcd still has the revision before the sidecar's start.
    for (when, payload) in [
        (before.to_string(), "first"),
        (start.to_string(), "second"),
        (time.to_string(), "third"),
    ] {
        let output = ask(&format!("get cm web -n a -o json --at {when}")).await;
        assert_has(&output.stderr, &[&reach]);
        assert_eq!(parsed(output)["data"]["payload"], payload);
    }
    let names = ask(&format!("get cm -A -o name --at {changed}")).await;
    assert_eq!(names.success(), "configmap/web\n");
    etcd.compact(deleted).await;
    for (line, fault) in [
        ("get cm web -n a --at 0s", "not found at revision"),
        ("get cm -n a --at 50m", "--history-age"),
        ("export -n a --at 50m", "--history-age"),
        (&format!("get cm -n a --at {before}"), "--history-age"),
        (&format!("export -n a --at {before}"), "--history-age"),
        ("get cm --at 2999-01-01T00:00:00Z", "lies in the future"),
        ("get cm --at yesterday", "write a revision such as"),
        ("get cm --at 0", "revisions begin at 1"),
        ("changes --since 99999", "has not been reached"),
        ("changes secrets", "--insecure-serve-secrets"),
        ("get secrets --at 0s", "--insecure-serve-secrets"),
        ("changes -n a/b", "may not contain '/'"),
        ("export -n absent", "nothing to export"),
    ] {
        let output = ask(line).await;
        assert_eq!(output.stdout, "", "{line}");
        assert_has(&output.failure(), &[fault]);
    }

    etcd.process.kill();
    let output = ask(&format!("export -n a -o json --at {changed}")).await;
    assert_has(&output.stderr, &["behind etcd", "left out all secrets"]);
    assert_eq!(objects(&parsed(output)), ["ConfigMap/web"]);
}

#[tokio::test]
async fn changes_come_whole_across_pages_and_history_ages() {
    let etcd = Etcd::start().await;
    let sidecar = Sidecar::on(etcd.url()).start().await;
    let brief = Sidecar::on(etcd.url()).flag("--history-age=1ms");
    let brief = brief.start().await;
    let time = now(&brief).await;
    let last = store_all(&etcd, (0..2500).map(config)).await;
    let expected = Vec::from_iter((0..2500).map(|n| format!("ADDED configmaps/{n}")));
    assert!(changes(&parsed(on(&sidecar, "changes -o json").await)) == expected);

    eventually("history is empty", async || {
        parsed(on(&brief, "stats -o json").await)["oldestRevision"] == last
    })
    .await;
    let error = on(&brief, &format!("get cm --at {time}")).await.failure();
    assert_has(&error, &["too long ago", "--history-age"]);
}

#[tokio::test]
async fn the_objects_of_a_deleted_crd_are_found_and_exported_with_it() {
    let etcd = Etcd::start().await;
    let sidecar = Sidecar::on(etcd.url()).start().await;
    define_things(&etcd, &["colour"]).await;
    let stored = store_thing(&etcd, json!({"colour": "red"})).await;
    etcd.delete("/registry/example.com/things/one").await;
    etcd.delete(THINGS_DEFINITION).await;

    let report = parsed(on(&sidecar, "changes things -o json").await);
    let kinds = Vec::from_iter(items(&report["changes"]).map(|it| text(&it["type"])));
    assert_eq!(kinds, ["ADDED", "DELETED"]);
    // The history of this one begins after the deletion.
    let later = Sidecar::on(etcd.url()).start().await;
    for sidecar in [&sidecar, &later] {
        let thing = parsed(on(sidecar, &format!("get thing/one -o json --at {stored}")).await);
        assert_eq!(thing["spec"]["colour"], "red");
        let output = on(sidecar, &format!("export things -o json --at {stored}")).await;
        assert_has(&output.stderr, &["the CRD things.example.com has been"]);
        assert_eq!(
            objects(&parsed(output)),
            ["CustomResourceDefinition/things.example.com", "Thing/one"]
        );
    }
}

#[tokio::test]
async fn a_time_holds_for_every_etcd_and_a_revision_for_one() {
    let (main, other) = (Etcd::start().await, Etcd::start().await);
    let flag = format!("--etcd-servers-overrides=/pods#{}", other.url());
    let sidecar = Sidecar::on(main.url()).flag(flag).start().await;
    eventually("both are listed", async || {
        sidecar.logged("the mirror is ready").len() == 2
    })
    .await;
    let revision = main.store(&config("web")).await;
    other.store(&Object::pod("a", "old")).await;
    let own = other.store(&Object::pod("a", "web")).await;
    other.delete(Object::pod("a", "old").key()).await;
    sidecar.http().get("/api/v1/pods").await.success();
    let time = now(&sidecar).await;
    other.delete(Object::pod("a", "web").key()).await;
    let ask = async |line: String| on(&sidecar, &format!("{line} -o json")).await;

    assert_eq!(changes(&parsed(ask("changes".into()).await)).len(), 5);
    let by_time = parsed(ask(format!("export -n a --at {time}")).await);
    assert_eq!(objects(&by_time), ["ConfigMap/web", "Pod/web"]);
    let by_revision = ask(format!("export -n a --at {revision}")).await;
    assert_has(&by_revision.stderr, &["left out all pods: another etcd"]);
    assert_eq!(objects(&parsed(by_revision)), ["ConfigMap/web"]);
    let pods = parsed(ask(format!("get pods -n a --at {own}")).await);
    assert_eq!(objects(&pods), ["Pod/old", "Pod/web"]);
    let by_revision = ask("changes --since 1".into()).await;
    assert_has(&by_revision.stderr, &["revisions of their own"]);
    assert_eq!(changes(&parsed(by_revision)), ["ADDED configmaps/web"]);
}

#[tokio::test]
async fn a_custom_resource_keeps_the_fields_that_its_crd_had_then() {
    let etcd = Etcd::start().await;
    let sidecar = Sidecar::on(etcd.url()).start().await;
    define_things(&etcd, &["colour", "size"]).await;
    let spec = json!({"colour": "red", "size": "large"});
    let then = store_thing(&etcd, spec.clone()).await;
    let now = define_things(&etcd, &["size"]).await;
    for (revision, spec) in [(then, spec), (now, json!({"size": "large"}))] {
        let list = parsed(on(&sidecar, &format!("get things -A -o json --at {revision}")).await);
        assert_eq!(list["items"][0]["spec"], spec);
    }
}
