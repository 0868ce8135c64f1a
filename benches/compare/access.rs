//! What it costs all three processes to find out who gets an object, and whether they may.

use std::time::Duration;

use futures_util::{StreamExt, stream};
use serde_json::{Value, json};
use support::{Http, eventually};

use crate::bench::Bench;
use crate::client::get;
use crate::pods;
use crate::report::{self, Comparison};
use crate::usage::Usage;

const RBAC_V1: &str = "rbac.authorization.k8s.io/v1";
const OTHER_BINDINGS: u32 = 10_000;
/// Each is of another pod.
const GETS: u32 = 5_000;
/// As in the main table. With one, every process sleeps and wakes for each get.
const CONNECTIONS: [usize; 2] = [crate::rows::CONNECTIONS as usize, 1];

fn binding(name: &str) -> Value {
    json!({
        "apiVersion": RBAC_V1,
        "kind": "ClusterRoleBinding",
        "metadata": {"name": name, "uid": name},
        "roleRef": {"kind": "ClusterRole", "name": "get-pods"},
        "subjects": [{"kind": "ServiceAccount", "name": name, "namespace": "default"}],
    })
}

/// The token of a pod whose service account may get pods, by one binding.
async fn caller(bench: &Bench) -> String {
    let (api, metadata) = (&bench.api, json!({"name": "getter"}));
    let rule = json!({"apiGroups": [""], "resources": ["pods"], "verbs": ["get"]});
    let role = json!({"metadata": {"name": "get-pods"}, "rules": [rule]});
    api.create(&format!("/apis/{RBAC_V1}/clusterroles"), role)
        .await;
    let mut own = binding("getter");
    own["metadata"] = metadata.clone();
    api.create(&format!("/apis/{RBAC_V1}/clusterrolebindings"), own)
        .await;
    let spec = json!({"serviceAccountName": "getter", "containers": [{"name": "c", "image": "i"}]});
    let account = json!({"metadata": metadata});
    api.create("/api/v1/namespaces/default/serviceaccounts", account)
        .await;
    let pod = json!({"metadata": metadata, "spec": spec});
    api.create("/api/v1/namespaces/default/pods", pod).await;
    api.token("default", "getter", Some(("Pod", "getter")))
        .await
}

/// The CPU time of etcd, kube-apiserver and any `sidecar` together, for one consistent get.
async fn cost(bench: &Bench, http: &Http, sidecar: Option<&Usage>, at_once: usize) -> Duration {
    let own = "/api/v1/namespaces/default/pods/getter";
    eventually("the caller is allowed", async || http.is_ok(own).await).await;
    bench.settle().await;
    let etcd = bench.etcd_usage();
    let processes = [Some(&etcd), Some(&bench.apiserver.usage), sidecar];
    let spent = || {
        processes
            .into_iter()
            .flatten()
            .map(Usage::cpu)
            .sum::<Duration>()
    };
    let (count, before) = (GETS.min(bench.pods), spent());
    let get = async |(namespace, name)| {
        get(http, &format!("/api/v1/namespaces/{namespace}/pods/{name}")).await;
    };
    stream::iter((0..count).map(pods::name))
        .for_each_concurrent(at_once, &get)
        .await;
    (spent() - before) / count
}

/// A sidecar of its own, so that nothing has been asked of it before.
async fn through_sidecar(bench: &Bench, token: &str, flags: &[String], at_once: usize) -> Duration {
    let flags = Vec::from_iter(flags.iter().map(String::as_str));
    let (_running, server) = bench.sidecar(&flags).await;
    server.usage.settle("watchcache").await;
    cost(
        bench,
        &server.http.token(token),
        Some(&server.usage),
        at_once,
    )
    .await
}

pub async fn run(bench: &Bench) {
    let token = caller(bench).await;
    let direct = bench.apiserver.http.token(&token);
    let mut local = bench.api.token_flags().to_vec();
    local.push("--authorization-mode=RBAC,Webhook".to_owned());

    let mut rows = Vec::new();
    for at_once in CONNECTIONS {
        let theirs = cost(bench, &direct, None, at_once).await;
        for (mode, flags) in [
            ("`Webhook`", &[][..]),
            ("`RBAC,Webhook` and the token's key", &local),
        ] {
            let ours = through_sidecar(bench, &token, flags, at_once).await;
            let name = format!("{mode}, {at_once} at a time");
            rows.push(Comparison::new(name, theirs, ours));
        }
    }

    let key = |number| format!("/registry/clusterrolebindings/other-{number}");
    let value = |number| binding(&format!("other-{number}")).to_string().into_bytes();
    let others = (0..OTHER_BINDINGS).map(|number| (key(number), value(number)));
    bench.etcd.put_all(others).await;
    rows.push(Comparison::new(
        "The same, with 10,000 other ClusterRoleBindings",
        cost(bench, &direct, None, 1).await,
        through_sidecar(bench, &token, &local, 1).await,
    ));
    let subject = "CPU of all processes for a get of a pod never asked for before";
    report::table([subject, "kube-apiserver", "watchcache"], &rows);

    // The later tables expect the pods alone, and a kube-apiserver that is not slowed by bindings.
    let prefix = etcd_client::DeleteOptions::new().with_prefix();
    let mut kv = bench.etcd.kv();
    let deleted = kv.delete("/registry/clusterrolebindings/other-", Some(prefix));
    deleted.await.expect("delete the bindings");
    bench
        .api
        .delete("/api/v1/namespaces/default/pods/getter")
        .await;
    bench.settle().await;
}
