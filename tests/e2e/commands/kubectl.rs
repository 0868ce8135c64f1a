//! `watchcache get` prints what the real kubectl prints.

use std::process::Command;

use regex::Regex;
use serde_json::{Value, json};
use support::{ApiServer, Etcd, Object, Output, Process, Sidecar, run, tool, watchcache};

use super::{command, on, parsed, rows};
use crate::common::config;

const SAME: &[&str] = &[
    "gadget",
    "deploy -A -o wide",
    // Several resources and objects.
    "all -A",
    "all,cm -n shop -o name",
    "po,no,pv -A -L tier",
    "po,no -n default",
    "po,pods -n shop",
    "po,deploy -n default",
    "po,svc -n shop --no-headers",
    "events,cm -n shop -o wide",
    "po web-2 web-1 -n shop",
    "po/web-1 deploy/web po/web-2 -n shop",
    "po/web-1 svc/absent po/web-2 -n shop",
    // Labels.
    "po,svc,wd -n shop --show-labels -L app,example.com/tier",
    "ns -o wide -L team -L kubernetes.io/metadata.name --show-labels",
    "po web-1 -n shop --show-labels",
    // Sorting.
    "cm -n sorted --sort-by .metadata.name",
    "cm -n sorted --sort-by {.data.size} -o name",
    "cm -n sorted --sort-by data.text --show-labels",
    "po,svc -A --sort-by .metadata.name -o name",
    "wd -A --sort-by .spec.size -o jsonpath={.items[*].metadata.name}",
    "po -A --sort-by .spec.nodeName -o custom-columns=N:.metadata.name",
    // Templates.
    "po -A -o jsonpath={.kind}:{.items[*].metadata.name}}",
    r#"po,svc -n shop -o jsonpath={range.items[*]}{.kind}{"\t"}{range.spec.ports[*]}{.port},{end}{"\n"}{end}."#,
    r#"po -A -o jsonpath={.items[?(@.spec.nodeName=="n1")].metadata['name','namespace']}"#,
    "po web-2 -n shop -o jsonpath={..image}/{.metadata.managedFields[*].manager}/{.absent}",
    "po -n default -o jsonpath={.items}{range.items[*]}x{end}",
    "cm awkward -n shop -o jsonpath={.data}",
    "gadget odd -o jsonpath={.values[*]}|{.values}|{.values[-1:].text}",
    "po -n shop -o jsonpath={.items[5]}",
    // Custom columns.
    "po -A -o custom-columns=A:.metadata.name,B:metadata.labels,C:{.spec.containers[*].name},D:.absent,E:.spec.containers[0].ports",
    "po,svc -n shop --no-headers -o custom-columns=A:kind,B:.metadata.managedFields[0].manager",
    "po -n default -o custom-columns=A:kind,B:kind",
    "gadget odd -o custom-columns=EACH:.values[*],ALL:.values",
];

/// `sidecar` serves the etcd of `api`, which has the objects of `cluster.yaml`.
pub async fn compare(api: &ApiServer, sidecar: &Sidecar) {
    let namespace = json!({"metadata": {"name": "sorted"}});
    api.create("/api/v1/namespaces", namespace).await;
    for (name, size, text) in [
        ("web-10", "1Gi", "a1b"),
        ("web-9", "1G", "a01"),
        ("web-x", "900Mi", "a-"),
        ("web", "500m", "a1"),
    ] {
        let object = json!({"metadata": {"name": name}, "data": {"size": size, "text": text}});
        let path = "/api/v1/namespaces/sorted/configmaps";
        api.create(path, object).await;
    }
    let values =
        json!([null, 1.5, 1e21, 2_500_000.5, 7, true, "<a>", {"small": 1e-7, "text": "<é>"}]);
    let odd = json!({"apiVersion": "example.com/v1", "kind": "Gadget", "metadata": {"name": "odd"}, "values": values});
    api.create("/apis/example.com/v1/gadgets", odd).await;

    // kubectl pads an empty last cell, and an age moves on between the two commands.
    let noise = Regex::new(r"(?m) +$|\b(\d+[sm])+\b *").unwrap();
    let seen = |output: Output| {
        let text = noise.replace_all(&output.stdout, "").into_owned();
        let mut notes = output.stderr.lines();
        let note = notes.find(|line| line.starts_with("No resources"));
        (output.status.code(), text, note.map(String::from))
    };
    let mut differences = Vec::new();
    for line in SAME {
        let line = format!("get {line}");
        let both = async || {
            let theirs = api.kubectl().run(&Vec::from_iter(line.split(' '))).await;
            (seen(on(sidecar, &line).await), seen(theirs))
        };
        let (mut ours, mut theirs) = both().await;
        // An age may also have widened its column.
        if ours != theirs {
            (ours, theirs) = both().await;
        }
        if ours != theirs {
            differences.push(format!(
                "{line}\nwatchcache: {ours:?}\nkubectl:    {theirs:?}"
            ));
        }
    }
    assert!(differences.is_empty(), "{}", differences.join("\n"));

    // kubectl cannot sort several tables.
    let tables = on(
        sidecar,
        "get cm/web-x cm/web ns/shop ns/a -n sorted --sort-by metadata.name --no-headers",
    )
    .await;
    let names = tables.stdout.lines().flat_map(|row| row.split(' ').next());
    assert_eq!(
        Vec::from_iter(names),
        [
            "configmap/web",
            "configmap/web-x",
            "namespace/a",
            "namespace/shop"
        ]
    );

    let line = "get svc,po -n shop --sort-by .metadata.name -o json";
    let theirs = api.kubectl().run(&Vec::from_iter(line.split(' '))).await;
    assert_eq!(parsed(on(sidecar, line).await), parsed(theirs));
}

#[tokio::test]
async fn paths_and_labels_work_in_the_past_and_in_a_watch_and_mistakes_are_named() {
    const WILD: &str = "a\r\n\tb\u{1b}[2J";
    let etcd = Etcd::start().await;
    let sidecar = Sidecar::on(etcd.url()).listen("metrics").start().await;
    etcd.store(&config("x").label("app", "web").payload(WILD))
        .await;
    let before = etcd.store(&Object::pod("a", "p")).await;
    etcd.store(&config("y")).await;
    let get = async |line: &str| on(&sidecar, &format!("get -n a {line}")).await;

    let then = get(&format!("cm,po --at {before} -L app --no-headers")).await;
    let then = rows(&then.success());
    assert!(
        then[0].starts_with("configmap/x ") && then[0].ends_with(" web"),
        "{then:?}"
    );
    assert!(then[1].starts_with("pod/p ") && then.len() == 2, "{then:?}");
    let keys = get("cm --show-storage -o jsonpath={.items[*].storage.key}").await;
    assert_eq!(
        keys.success(),
        format!("{} {}", config("x").key(), config("y").key())
    );

    let partly = get("secrets,cm -o json").await;
    let list: Value = serde_json::from_str(&partly.stdout).unwrap();
    assert_eq!(list["items"].as_array().unwrap().len(), 2);
    assert!(partly.failure().contains("secrets is forbidden"));

    let payload = "cm x -o jsonpath={.data.payload}";
    assert_eq!(get(payload).await.success(), WILD);
    let mut screen = Command::new(tool("python-kubernetes"));
    screen
        .args(["-c", "import pty, sys; pty.spawn(sys.argv[1:])"])
        .arg(watchcache(&[]).get_program())
        .args(["get", "-n", "a", "--server", &sidecar.url("grpc")])
        .args(payload.split(' '));
    assert_eq!(run(screen, "").await.success(), "a\\u000d\r\n\tb\\u001b[2J");

    for (format, expected) in [
        ("custom-columns=N:.metadata.name", "EVENT N,ADDED x,ADDED y"),
        (r#"jsonpath={.metadata.name}{"\n"}"#, "x,y"),
    ] {
        let line = format!("watch cm -n a -o {format}");
        let watch = Process::spawn("watch", command(&sidecar, &line));
        let has_listed = async || rows(&watch.log()).join(",") == expected;
        watch.until("lists", has_listed).await;
    }

    let port = sidecar
        .address("grpc")
        .rsplit(':')
        .next()
        .unwrap()
        .to_owned();
    for (line, fault) in [
        ("cm po/p", "not both"),
        ("cm,po/p", "not both"),
        ("cm,", r#"no resource """#),
        ("cm -o go-template=x", "write one of json, yaml"),
        ("cm -o jsonpath={.items", "a brace is not closed"),
        ("cm -o jsonpath={items}", "a key needs a dot"),
        ("cm -o jsonpath={range.items[*]}", "has no {end}"),
        ("cm -o jsonpath={end}", "has no {range}"),
        ("cm -o jsonpath={.items[2]}", "an index is out of range"),
        ("cm -o custom-columns=.kind", "as TITLE:PATH"),
        ("cm -o custom-columns=K:.kind[0]", r#""K" fails on "x""#),
        ("cm -o name --show-labels", "only to the usual table"),
        ("cm --sort-by .absent", "no object has a value"),
        ("cm --sort-by .metadata", "a list or a map"),
        (
            &format!("cm -s {}", sidecar.address("http")),
            &format!("HTTP port; use its gRPC port, {port}"),
        ),
        (
            &format!("cm -s {}", sidecar.address("metrics")),
            "speaks HTTP, not gRPC; use the one of --grpc-listen",
        ),
    ] {
        let error = get(line).await.failure();
        assert!(error.contains(fault), "{line}: {error}");
    }
    let several = on(&sidecar, "watch cm,po").await.failure();
    assert!(several.contains("only get takes several"), "{several}");
}
