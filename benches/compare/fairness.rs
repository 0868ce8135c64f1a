//! A polite client's latency while another client of its priority level lists on 200 connections.

use std::time::{Duration, Instant};

use futures_util::future::join_all;
use serde_json::json;
use support::{Http, PROTOBUF, eventually};
use tokio::time::sleep;
use tokio_util::sync::CancellationToken;

use crate::bench::Bench;
use crate::client::get;
use crate::pods::ALL;
use crate::report::{self, Comparison};

const CONNECTIONS: usize = 200;
const RAMP: Duration = Duration::from_secs(3);
const WINDOW: Duration = Duration::from_secs(20);
const LEAST_SAMPLES: usize = 5;
const PAUSE: Duration = Duration::from_millis(50);
const GROUP: &str = "listers";

pub async fn run(bench: &Bench) {
    eprintln!("Measuring: fairness");
    let rbac = "/apis/rbac.authorization.k8s.io/v1";
    let (metadata, rule) = (
        json!({"name": GROUP}),
        json!({"verbs": ["get", "list"], "apiGroups": [""], "resources": ["pods"]}),
    );
    let role = json!({"metadata": metadata, "rules": [rule]});
    bench
        .api
        .create(&format!("{rbac}/clusterroles"), role)
        .await;
    let binding = json!({
        "metadata": metadata,
        "roleRef": {"kind": "ClusterRole", "name": GROUP},
        "subjects": [{"kind": "Group", "name": GROUP}],
    });
    bench
        .api
        .create(&format!("{rbac}/clusterrolebindings"), binding)
        .await;

    let page = format!("{ALL}?limit=10");
    let pod = &bench.apiserver.http.get(&page).await.json()["items"][0]["metadata"];
    let [namespace, name] = ["namespace", "name"].map(|field| pod[field].as_str().expect("a pod"));
    let paths = [format!("/api/v1/namespaces/{namespace}/pods/{name}"), page];

    let (running, _) = bench.sidecar(&[]).await;
    let ours = medians(bench, &running.url("http"), &paths).await;
    drop(running);
    let theirs = medians(bench, &bench.api.url(), &paths).await;
    // It would take minutes to recover, and no later table needs it.
    bench.api.process.kill();
    let row = |index: usize, what| {
        let name = format!(
            "Median latency of {what}, while another user lists all pods on {CONNECTIONS} connections"
        );
        Comparison::new(name, theirs[index], ours[index])
    };
    let rows = [row(0, "a get"), row(1, "a list of 10")];
    report::table(["Work", "kube-apiserver", "watchcache"], &rows);
}

/// Both users are in the level `global-default`. watchcache must never refuse the polite one.
/// kube-apiserver does, and is then asked again until it answers.
async fn medians(bench: &Bench, url: &str, paths: &[String; 2]) -> [Duration; 2] {
    let pki = &bench.api.pki;
    let [greedy, polite] = ["greedy", "polite"].map(|user| {
        let http = Http::new(url).trust(&pki.ca()).accept(PROTOBUF);
        http.identity(&pki.client(user, Some(GROUP)))
    });
    eventually("the role applies", async || polite.is_ok(&paths[0]).await).await;
    let stop = CancellationToken::new();
    let stopped = stop.clone();
    // On a thread of its own, so that the polite client does not wait for the measuring one.
    let listers = std::thread::spawn(move || {
        let lister = async |_| loop {
            if list(&greedy).await.is_err() {
                sleep(PAUSE).await;
            }
        };
        let runtime = tokio::runtime::Builder::new_current_thread()
            .enable_all()
            .build();
        let listers = stopped.run_until_cancelled(join_all((0..CONNECTIONS).map(lister)));
        runtime.expect("a runtime").block_on(listers);
    });
    sleep(RAMP).await;
    let (began, mut samples) = (Instant::now(), [Vec::new(), Vec::new()]);
    while began.elapsed() < WINDOW || samples[0].len() < LEAST_SAMPLES {
        for (path, samples) in paths.iter().zip(&mut samples) {
            let sent = Instant::now();
            if url == bench.api.url() {
                while !polite.is_ok(path).await {
                    sleep(PAUSE).await;
                }
            } else {
                get(&polite, path).await;
            }
            samples.push(sent.elapsed());
            sleep(PAUSE).await;
        }
    }
    stop.cancel();
    listers.join().expect("the listers' thread");
    samples.map(|samples| report::percentile(samples, 50))
}

async fn list(http: &Http) -> reqwest::Result<()> {
    let mut response = http.request("GET", ALL).send().await?.error_for_status()?;
    while response.chunk().await?.is_some() {}
    Ok(())
}
