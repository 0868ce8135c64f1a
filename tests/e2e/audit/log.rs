//! The audit log with no cluster: what only the sidecar has, rotation, and a disk that fails.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::io::{BufRead, BufReader, Read};
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::process::Command;

use flate2::read::GzDecoder;
use serde_json::{Value, json};
use support::{Etcd, Sidecar, SidecarBuilder, eventually, eventually_some, run, watchcache};

use super::{Log, POLICY, flags, only, stages};
use crate::commands::on;
use crate::common::{CONFIGMAPS, config};

const EVENTS: &str = "watchcache_audit_events_total";
const LOST: &str = "watchcache_audit_events_lost_total";

fn audited(etcd: &Etcd, log: &Path) -> SidecarBuilder {
    let [policy, log] = flags(log);
    Sidecar::on(etcd.url()).flag(policy).flag(log)
}

/// Sends lists that make 100 KB of events each.
async fn flood(sidecar: &Sidecar, requests: usize) {
    let (http, padding) = (sidecar.http(), "x".repeat(50_000));
    for number in 0..requests {
        let path = format!("{CONFIGMAPS}?number={number}&padding={padding}");
        http.get(&path).await.success();
    }
}

#[tokio::test]
async fn history_a_refused_connection_and_a_watch_that_is_drained_are_logged() {
    let (etcd, folder) = (Etcd::start().await, tempfile::tempdir().unwrap());
    etcd.store(&config("one")).await;
    let log = Log(folder.path().join("audit.log"));
    let sidecar = audited(&etcd, &log.0).flag("--max-connections=3");
    let sidecar = sidecar.start().await;
    let http = sidecar.http();
    let mode = fs::metadata(&log.0).unwrap().permissions().mode();
    assert_eq!(mode & 0o777, 0o600);

    let history = "/watchcache/history/api/v1/namespaces/a/configmaps/one";
    let reply = http.get(history).await.success();
    let (id, another) = (reply.header("audit-id"), http.get(history).await);
    assert_ne!(id, another.header("audit-id"));
    assert_eq!(
        Vec::from_iter(id.split('-').map(str::len)),
        [8, 4, 4, 4, 12]
    );
    assert_eq!(
        only(&log.of(id, 3).await[2], &["verb", "user", "objectRef"]),
        json!({
            "verb": "watch",
            "user": {"username": "system:anonymous", "groups": ["system:unauthenticated"]},
            "objectRef": {"resource": "configmaps", "namespace": "a", "name": "one", "apiVersion": "v1"},
        })
    );

    // Go drops this parameter, so the request is a list.
    let reply = http.get(&format!("{CONFIGMAPS}?watch=%zz")).await.success();
    assert_eq!(log.of(reply.header("audit-id"), 2).await[1]["verb"], "list");

    let mut open = Vec::new();
    let refused = loop {
        match http.stream(&format!("{CONFIGMAPS}?watch=1")).await {
            watch if watch.status == 200 => open.push(watch),
            refused => break refused,
        }
    };
    let id = |stream: &support::Stream| stream.headers["audit-id"].to_str().unwrap().to_owned();
    let status = &log.of(&id(&refused), 3).await[2]["responseStatus"];
    assert_eq!(status["reason"], "TooManyRequests");

    assert_eq!(log.of(&id(&open[0]), 2).await.len(), 2);
    assert!(sidecar.stop().await.success());
    assert_eq!(
        stages(&log.of(&id(&open[0]), 3).await),
        json!([
            ["RequestReceived", null],
            ["ResponseStarted", 200],
            ["ResponseComplete", 200]
        ])
    );
}

#[tokio::test]
async fn the_changes_of_every_resource_are_logged_as_a_list_of_each() {
    let (etcd, folder) = (Etcd::start().await, tempfile::tempdir().unwrap());
    let log = Log(folder.path().join("audit.log"));
    let sidecar = audited(&etcd, &log.0).flag("--insecure-serve-secrets");
    let sidecar = sidecar.start().await;
    on(&sidecar, "changes -n shop").await.success();
    let secrets = json!({"resource": "secrets", "namespace": "shop", "apiVersion": "v1"});
    eventually("the read of Secrets is logged", async || {
        let mut events = log.events().into_iter();
        events.any(|event| event["verb"] == "list" && event["objectRef"] == secrets)
    })
    .await;
}

#[tokio::test]
async fn the_log_is_rotated_compressed_and_pruned() {
    let (etcd, folder) = (Etcd::start().await, tempfile::tempdir().unwrap());
    let log = Log(folder.path().join("audit.log"));
    let ancient = folder.path().join("audit-2001-01-01T00-00-00.000.log");
    fs::write(&ancient, "").unwrap();
    let sidecar = audited(&etcd, &log.0).flag("--audit-log-maxsize=1");
    let sidecar = sidecar.flag("--audit-log-maxbackup=2");
    let sidecar = sidecar.flag("--audit-log-maxage=30");
    let sidecar = sidecar.flag("--audit-log-compress").start().await;
    eventually("the old file goes", async || !ancient.exists()).await;

    // Twenty of these events fill a file.
    flood(&sidecar, 35).await;
    let last = sidecar.http().get(CONFIGMAPS).await;
    log.of(last.header("audit-id"), 2).await;
    let backups = eventually_some("two compressed files are left", async || {
        let files = fs::read_dir(&folder).unwrap();
        let mut files = BTreeSet::from_iter(files.map(|file| file.unwrap().path()));
        files.remove(&log.0);
        let are_packed = files.iter().all(|file| file.extension().unwrap() == "gz");
        (are_packed && files.len() == 2).then_some(files)
    });
    let mut text = String::new();
    for backup in backups.await {
        let mut backup = GzDecoder::new(File::open(backup).unwrap());
        assert!(backup.read_to_string(&mut text).unwrap() <= 1 << 20);
    }
    text += &fs::read_to_string(&log.0).unwrap();
    let numbers = text.lines().filter_map(|line| {
        let event: Value = serde_json::from_str(line).unwrap();
        let uri = event["requestURI"].as_str()?;
        uri.split(['=', '&']).nth(1)?.parse::<usize>().ok()
    });
    let expected = (10..35).flat_map(|number| [number, number]);
    assert_eq!(Vec::from_iter(numbers), Vec::from_iter(expected));
    assert_eq!(sidecar.metric(LOST, &[]).await, 0.0);
}

#[tokio::test]
async fn a_log_that_takes_nothing_stops_no_read_and_each_event_is_written_or_counted() {
    let (etcd, folder) = (Etcd::start().await, tempfile::tempdir().unwrap());
    let pipe = folder.path().join("pipe");
    let mut mkfifo = Command::new("mkfifo");
    mkfifo.arg(&pipe);
    run(mkfifo, "").await.success();
    let sidecar = audited(&etcd, &pipe).start().await;
    flood(&sidecar, 100).await;
    let lost = sidecar.metric(LOST, &[]).await as usize;
    assert!(lost > 0);
    assert_eq!(sidecar.metric(EVENTS, &[]).await, 200.0);

    let reading = tokio::task::spawn_blocking(move || {
        let mut lines = BufReader::new(File::open(pipe).unwrap()).lines();
        let mut next = || serde_json::from_str::<Value>(&lines.next().unwrap().unwrap()).unwrap();
        (lost..200).for_each(|_| assert_eq!(next()["verb"], "list"));
        lines
    });
    let mut rest = support::within("the rest comes", reading).await.unwrap();
    assert!(sidecar.stop().await.success());
    assert!(rest.next().is_none());

    if cfg!(target_os = "linux") {
        let sidecar = audited(&etcd, Path::new("/dev/full")).start().await;
        flood(&sidecar, 3).await;
        eventually("all are lost", async || {
            sidecar.metric(LOST, &[]).await == 6.0
        })
        .await;
        let told = async || sidecar.logged("cannot write the audit log").len() == 1;
        eventually("it says so, once", told).await;
    }
}

#[tokio::test]
async fn standard_output_takes_the_events() {
    let etcd = Etcd::start().await;
    let sidecar = audited(&etcd, Path::new("-")).start().await;
    sidecar.http().get(CONFIGMAPS).await.success();
    let is_last = |line: &Value| line["stage"] == "ResponseComplete";
    eventually("it is written", async || sidecar.logs().iter().any(is_last)).await;
}

#[tokio::test]
async fn faulty_flags_and_policies_stop_the_start() {
    let folder = tempfile::tempdir().unwrap();
    let faulty = "{apiVersion: audit.k8s.io/v1, kind: Policy, rules: [{level: All}]}";
    fs::write(folder.path().join("faulty"), faulty).unwrap();
    let policy = format!("--audit-policy-file={POLICY}");
    for (flags, fault) in [
        (&[&*policy][..], "go together"),
        (&["--audit-log-path=log"], "go together"),
        (&["--audit-log-maxage=3"], "need --audit-policy-file"),
        (&[&policy, "--audit-log-path=faulty/log"], "cannot write to"),
        (
            &["--audit-policy-file=faulty", "--audit-log-path=log"],
            "\"faulty\": rules[0]: unknown variant `All`",
        ),
    ] {
        let mut command = watchcache(&["serve", "--http-listen=off", "--grpc-listen=off"]);
        command.current_dir(&folder).args(flags);
        command.arg("--etcd-endpoints=http://127.0.0.1:0");
        let message = run(command, "").await.failure();
        assert!(message.contains(fault), "{flags:?}: {message}");
    }
}
