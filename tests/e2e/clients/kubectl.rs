//! The real kubectl prints the same against both servers.

use futures_util::{StreamExt, stream};
use serde_json::json;
use similar::TextDiff;
use support::{ApiServer, Etcd, Kubectl, Process, Sidecar};

use crate::states::{self, WRITABLE_AS_YAML, ageless};

/// `EVERY` stands for every resource that the sidecar lists, and `WRITABLE` for a selector.
const COMMANDS: [&str; 15] = [
    "get EVERY -A",
    "get EVERY -A -o wide --show-labels",
    "get EVERY -A -o yaml --field-selector=WRITABLE",
    "get all -A",
    "get pods -n states --sort-by=.status.phase",
    "get po,hpa,wd -A --chunk-size=2",
    "get pod -n states crashing",
    "get pod -n states absent",
    "get deployment -n states rolling --subresource=status",
    "describe all -A",
    "describe nodes,ns,cm,secrets,sa,pv,pvc,ing,netpol,quota,pdb,sc,crd,roles -A",
    "events -A",
    "events -n states --for pod/ready",
    "wait -n states --for=condition=Ready pod/ready",
    "wait -n states --for=delete pod/absent",
];

/// What each command prints and how it ends, but for spacing and young ages.
async fn transcript(kubectl: &Kubectl, every: &str) -> String {
    let outputs = stream::iter(COMMANDS).map(async |command| {
        let line = command
            .replace("EVERY", every)
            .replace("WRITABLE", WRITABLE_AS_YAML);
        let output = kubectl.run(&line.split(' ').collect::<Vec<_>>()).await;
        assert_eq!(
            output.status.success(),
            command != "get pod -n states absent",
            "{command}: {}",
            output.stderr
        );
        let lines = output.stdout.lines().chain(output.stderr.lines());
        lines
            .map(|line| format!("{command}: {}\n", ageless(line)))
            .collect::<String>()
    });
    outputs.buffered(3).collect().await
}

fn assert_same(theirs: &str, ours: &str) {
    assert!(
        theirs == ours,
        "{}",
        TextDiff::from_lines(theirs, ours)
            .unified_diff()
            .context_radius(1)
    );
}

async fn printed(process: &Process, text: &str) {
    process
        .until(&format!("prints {text}"), async || {
            process.log().contains(text)
        })
        .await;
}

#[tokio::test]
async fn kubectl_prints_the_same_and_outlives_kube_apiserver() {
    let etcd = Etcd::start().await;
    let api = ApiServer::on(etcd.url())
        .flag("--feature-gates=APIServerIdentity=false")
        .start()
        .await;
    api.apply_cluster().await;
    states::create(&api).await;
    let sidecar = Sidecar::on(etcd.url())
        .flag("--insecure-serve-secrets")
        .start()
        .await;
    let kubectl = sidecar.kubectl();

    let spawn = |kubectl: &Kubectl, args: &[&str]| Process::spawn("kubectl", kubectl.command(args));
    let watch = ["get", "pods", "-n", "shop", "-w", "--output-watch-events"];
    let watchers = [api.kubectl(), &kubectl].map(|kubectl| spawn(kubectl, &watch));
    let waiter = spawn(
        &kubectl,
        &[
            "wait",
            "-n",
            "shop",
            "--for=jsonpath={.status.reason}=Evicted",
            "--timeout=60s",
            "pod/web-1",
        ],
    );
    for watcher in &watchers {
        printed(watcher, "web-2").await;
    }
    let evicted = json!({"status": {"phase": "Failed", "reason": "Evicted"}});
    api.patch("/api/v1/namespaces/shop/pods/web-1/status", evicted)
        .await;
    for watcher in &watchers {
        watcher
            .until("prints a whole new row", async || {
                watcher.log().contains("Evicted") && watcher.log().ends_with('\n')
            })
            .await;
    }
    assert_same(&ageless(&watchers[0].log()), &ageless(&watchers[1].log()));
    assert!(waiter.exited().await.success());
    drop(watchers);

    let every = kubectl
        .run(&["api-resources", "-o", "name"])
        .await
        .success();
    let every = every.lines().collect::<Vec<_>>().join(",");
    let (theirs, ours) = tokio::join!(
        transcript(api.kubectl(), &every),
        transcript(&kubectl, &every)
    );
    assert!(
        theirs.contains("states pod/crashing 0/2 CrashLoopBackOff 6 ("),
        "{theirs}"
    );
    assert_same(&theirs, &ours);

    api.process.kill();
    let fresh = sidecar.kubectl();
    assert_same(&theirs, &transcript(&fresh, &every).await);
    printed(&spawn(&fresh, &watch), "Evicted").await;
    assert!(
        fresh
            .run(&["version"])
            .await
            .success()
            .contains("Server Version: v1.34.0+watchcache")
    );
}
