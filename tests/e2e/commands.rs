//! The commands that ask a sidecar, through the real binary.

mod cluster;
mod decode;
mod inspection;
mod kubectl;
mod verify;

use std::io::Read;
use std::process::{Command, Stdio};

use serde_json::{Value, json};
use support::{Etcd, Object, Output, Port, Process, Sidecar, run, watchcache};

use crate::common::{config, store_all};

fn command(sidecar: &Sidecar, line: &str) -> Command {
    let mut command = watchcache(&Vec::from_iter(line.split(' ')));
    command.env("WATCHCACHE_SERVER", sidecar.url("grpc"));
    command
}

pub async fn on(sidecar: &Sidecar, line: &str) -> Output {
    run(command(sidecar, line), "").await
}

fn parsed(output: Output) -> Value {
    serde_json::from_str(&output.success()).unwrap()
}

/// Each line, with single spaces.
fn rows(text: &str) -> Vec<String> {
    let row = |line: &str| Vec::from_iter(line.split_whitespace()).join(" ");
    text.lines().map(row).collect()
}

#[tokio::test]
async fn get_has_kubectls_formats_and_shows_storage() {
    let etcd = Etcd::start().await;
    let web = config("web").label("app", "web");
    let (created, modified) = (etcd.store(&web).await, etcd.store(&web).await);
    etcd.store(&Object::config_map("default", "other")).await;
    let sidecar = Sidecar::on(etcd.url()).start().await;
    let get = async |line: &str| on(&sidecar, &format!("get {line}")).await;

    assert_eq!(get("cm -o name").await.success(), "configmap/other\n");
    assert_eq!(
        get("ConfigMap -A -l app -o name").await.success(),
        "configmap/web\n"
    );
    let list = parsed(get("configmaps -A -o json").await);
    assert_eq!(
        list["items"][0],
        sidecar.http().get(&web.path()).await.json()
    );
    for selection in ["-A", "-n empty"] {
        let yaml = get(&format!("cm {selection} -o yaml")).await.success();
        let json = parsed(get(&format!("cm {selection} -o json")).await);
        assert_eq!(serde_saphyr::from_str::<Value>(&yaml).unwrap(), json);
    }
    let (key, size) = (web.key(), web.value().len());
    assert_eq!(
        parsed(get("cm/web -n a --show-storage -o json").await)["storage"],
        json!({"key": key, "createRevision": created, "modRevision": modified, "version": 2, "size": size})
    );
    let table = rows(&get("cm -A --show-storage").await.success());
    assert_eq!(
        table[0],
        "NAMESPACE NAME DATA AGE KEY CREATE_REVISION MOD_REVISION VERSION SIZE"
    );
    assert!(
        table[1].ends_with(&format!("{key} {created} {modified} 2 {size}")),
        "{table:?}"
    );

    let closed = Port::reserve();
    for (line, fault) in [
        ("configmpas", "the nearest is configmaps"),
        ("cm absent", r#"configmaps "absent" not found"#),
        ("cm web -A", "needs its namespace"),
        ("cm web -l a", "not both"),
        ("secrets", "--insecure-serve-secrets"),
        (
            &format!("cm -s {}", closed.address()),
            "no answer from watchcache",
        ),
    ] {
        let error = get(line).await.failure();
        assert!(error.contains(fault), "{line}: {error}");
    }
}

#[tokio::test]
async fn watch_prints_each_event_once_across_a_restart_and_ends_when_some_are_lost() {
    let etcd = Etcd::start().await;
    etcd.store(&config("x")).await;
    let mut sidecar = Sidecar::on(etcd.url()).start().await;
    let watch = Process::spawn("watch", command(&sidecar, "watch cm -n a"));
    let events = || {
        let lines = rows(&watch.log());
        let events = lines.iter().filter(|line| !line.starts_with("warning"));
        Vec::from_iter(events.map(|line| Vec::from_iter(line.split(' ').take(2)).join(" ")))
    };
    watch.until("lists", async || events().len() == 2).await;
    let updated = store_all(&etcd, [config("x").payload("1"), config("y")]).await;
    watch.until("follows", async || events().len() == 4).await;
    sidecar.process.kill();
    etcd.delete(config("x").key()).await;
    sidecar.restart().await;
    watch.until("resumes", async || events().len() >= 5).await;
    assert_eq!(
        events(),
        [
            "EVENT NAME",
            "ADDED x",
            "MODIFIED x",
            "ADDED y",
            "DELETED x"
        ]
    );

    let line = format!("watch cm x -n a -o json --since {updated}");
    let since = Process::spawn("watch", command(&sidecar, &line));
    let event = || serde_json::from_str::<Value>(&since.log());
    since.until("replays", async || event().is_ok()).await;
    assert_eq!(event().unwrap()["type"], "DELETED");

    sidecar.process.kill();
    etcd.store(&config("y")).await;
    etcd.compact(etcd.store(&config("z")).await).await;
    sidecar.restart().await;
    assert!(!watch.exited().await.success());
    assert!(watch.log().contains("are lost"), "{}", watch.log());
}

#[tokio::test]
async fn stored_text_is_never_a_control_sequence_and_a_closed_pipe_is_no_error() {
    const WILD: &str = "x\u{1b}[2J\u{9b}\u{7f}\u{202e}";
    let etcd = Etcd::start().await;
    let sidecar = Sidecar::on(etcd.url()).start().await;
    etcd.store(&config(WILD).payload(WILD)).await;
    etcd.put(format!("/registry/{WILD}/key"), "").await;
    for line in [
        "get cm -A --show-storage",
        "get cm -A -o name",
        "get cm -A -o json",
        "get cm -A -o yaml",
        &format!("history cm {WILD} -n a"),
        &format!("get cm {WILD}"),
        "stats",
    ] {
        let Output { stdout, stderr, .. } = on(&sidecar, line).await;
        let text = stdout + &stderr;
        assert!(text.contains("[2J"), "{line}: {text}");
        assert!(
            text.chars().all(|c| matches!(c, ' '..='~' | '\n')),
            "{line}: {text:?}"
        );
    }
    let list = parsed(on(&sidecar, "get cm -A -o json").await);
    assert_eq!(list["items"][0]["data"]["payload"], WILD);

    store_all(&etcd, (0..200).map(|n| config(n).size(2000))).await;
    for line in ["get cm -A -o yaml", "watch cm -A -o json"] {
        let mut command = command(&sidecar, line);
        let mut child = command
            .stdout(Stdio::piped())
            .stderr(Stdio::piped())
            .spawn()
            .unwrap();
        child.stdout.take().unwrap().read_exact(&mut [0]).unwrap();
        let output = child.wait_with_output().unwrap();
        assert!(
            output.status.success() && output.stderr.is_empty(),
            "{output:?}"
        );
    }
}

#[tokio::test]
async fn completions_know_the_commands_and_their_flags() {
    for shell in ["bash", "zsh", "fish"] {
        let script = run(watchcache(&["completion", shell]), "").await.success();
        assert!(script.contains("history") && script.contains("show-storage"));
    }
}
