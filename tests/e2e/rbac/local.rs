//! Decisions made from the mirror: `--authorization-mode RBAC,Webhook` and the keys of tokens.

mod doubts;
mod outage;
mod roles;
mod signer;
mod tokens;

use serde_json::{Value, json};
use support::{Etcd, Pki, Port, Reply, Sidecar, SidecarBuilder, eventually_some};

const RBAC_V1: &str = "rbac.authorization.k8s.io/v1";
const LOCAL_RBAC: &str = "--authorization-mode=RBAC,Webhook";

/// A sidecar whose kube-apiserver is at a port where nothing listens. So whatever it allows, it has
/// decided alone, and whatever it would send to a review gets 503.
fn cut_off(etcd: &str, pki: &Pki, nowhere: &Port) -> SidecarBuilder {
    let url = format!("https://{}", nowhere.address());
    Sidecar::on(etcd)
        .cluster(pki, &pki.kubeconfig(&url, json!({"token": "unused"})))
        .flag("--kubernetes-version=1.34")
        .flag(LOCAL_RBAC)
}

/// Whether the sidecar wanted a review for this, and could not get one.
fn is_undecided(reply: &Reply) -> bool {
    reply.status == 503 && reply.text().contains("cannot tell")
}

/// `LOCAL_SEED` picks other cases.
fn random() -> fastrand::Rng {
    let seed = std::env::var("LOCAL_SEED").map(|seed| seed.parse().expect("a number"));
    fastrand::Rng::with_seed(seed.unwrap_or(support::SEED))
}

fn pick<T: Copy>(random: &mut fastrand::Rng, choices: &[T]) -> T {
    choices[random.usize(..choices.len())]
}

/// Waits until the log has `count` lines with this message.
async fn lines(sidecar: &Sidecar, message: &str, count: usize) -> Vec<Value> {
    let all = async || Some(sidecar.logged(message)).filter(|lines| lines.len() >= count);
    let lines = eventually_some(&format!("{count} lines say {message:?}"), all).await;
    assert_eq!(lines.len(), count, "{message}");
    lines
}

/// Writes an object straight into etcd as JSON, which kube-apiserver reads too. Returns its key.
async fn store(etcd: &Etcd, prefix: &str, object: &Value) -> String {
    let text = |value: &Value| value.as_str().map(str::to_owned);
    let folder = match text(&object["kind"]).unwrap().to_lowercase() {
        kind if kind == "node" => "minions".to_owned(),
        kind => kind + "s",
    };
    let names = ["namespace", "name"].map(|part| text(&object["metadata"][part]));
    let names = Vec::from_iter(names.into_iter().flatten());
    let key = format!("{prefix}/{folder}/{}", names.join("/"));
    etcd.put(&*key, object.to_string()).await;
    key
}

/// An object of the core group, whose uid is `uid-NAME`. A node has no namespace.
fn core(kind: &str, namespace: &str, name: &str) -> Value {
    let mut metadata = json!({"name": name, "uid": format!("uid-{name}")});
    if kind != "Node" {
        metadata["namespace"] = namespace.into();
    }
    json!({"apiVersion": "v1", "kind": kind, "metadata": metadata})
}

/// A ClusterRole that reads ConfigMaps, and its binding to `subject`.
fn reader(name: &str, subject: Value) -> [Value; 2] {
    let rule =
        json!({"apiGroups": [""], "resources": ["configmaps"], "verbs": ["get", "list", "watch"]});
    let (metadata, role) = (
        json!({"name": name}),
        json!({"kind": "ClusterRole", "name": name}),
    );
    [
        json!({"apiVersion": RBAC_V1, "kind": "ClusterRole", "metadata": metadata, "rules": [rule]}),
        json!({"apiVersion": RBAC_V1, "kind": "ClusterRoleBinding", "metadata": metadata, "roleRef": role, "subjects": [subject]}),
    ]
}

fn all_accounts() -> Value {
    json!({"kind": "Group", "name": "system:serviceaccounts"})
}
