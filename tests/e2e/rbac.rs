//! `--apiserver-kubeconfig`: the cluster's own access rules, and forwarding.

mod certificates;
mod controllers;
mod credentials;
mod decisions;
mod forwarding;
mod kubeconfigs;
mod local;
mod paths;
mod priority;
mod start;
mod unservable;

use std::process::Command;

use serde_json::{Value, json};
use support::{ApiServer, ApiServerBuilder, Etcd, Http, Output, Reply, Sidecar, run, tool};

const RBAC: &str = "/apis/rbac.authorization.k8s.io/v1";
const DEFAULT_CONFIGMAPS: &str = "/api/v1/namespaces/default/configmaps";

struct World {
    sidecar: Sidecar,
    apiserver: ApiServer,
    etcd: Etcd,
}

impl World {
    async fn start(set: impl FnOnce(ApiServerBuilder) -> ApiServerBuilder, flags: &[&str]) -> Self {
        let etcd = Etcd::start().await;
        let apiserver = set(ApiServer::on(etcd.url())).start().await;
        let sidecar = Sidecar::on(etcd.url()).rbac(&apiserver).await;
        let sidecar = flags.iter().fold(sidecar, |all, flag| all.flag(*flag));
        Self {
            sidecar: sidecar.start().await,
            apiserver,
            etcd,
        }
    }

    /// Clients of the sidecar and of kube-apiserver, with no credentials.
    fn both(&self) -> [Http; 2] {
        let direct = Http::new(&self.apiserver.url()).trust(&self.apiserver.pki.ca());
        [self.sidecar.http(), direct]
    }

    /// Gives the user `name` a ClusterRole of that name, in one namespace or else in all.
    async fn grant(&self, name: &str, namespace: Option<&str>, rules: Value) {
        let role = json!({"metadata": {"name": name}, "rules": rules});
        let roles = format!("{RBAC}/clusterroles");
        self.apiserver.create(&roles, role).await;
        let binding = json!({
            "metadata": {"name": name},
            "roleRef": {"kind": "ClusterRole", "name": name},
            "subjects": [{"kind": "User", "name": name}],
        });
        let bindings = match namespace {
            Some(namespace) => format!("{RBAC}/namespaces/{namespace}/rolebindings"),
            None => format!("{RBAC}/clusterrolebindings"),
        };
        self.apiserver.create(&bindings, binding).await;
    }

    /// Calls a method of the gRPC service as the bearer of `token`.
    async fn grpc(&self, token: &str, method: &str, request: Value) -> Output {
        let mut command = Command::new(tool("grpcurl"));
        command
            .args(["-cacert", &self.apiserver.pki.ca(), "-max-time", "30"])
            .args(["-H", &format!("authorization: Bearer {token}")])
            .args(["-d", &request.to_string(), &self.sidecar.address("grpc")])
            .arg(format!("watchcache.v1.WatchCache/{method}"));
        run(command, "").await
    }
}

/// `hit` if the mirror answered, or else the detail of `Cache-Status`.
fn route(headers: &reqwest::header::HeaderMap) -> &str {
    let status = headers["cache-status"].to_str().unwrap();
    match status.starts_with("watchcache; hit") {
        true => "hit",
        false => status.rsplit('=').next().unwrap(),
    }
}

fn outcome(reply: &Reply) -> (u16, &str) {
    (reply.status, route(&reply.headers))
}

fn named(name: &str) -> Value {
    json!({"metadata": {"name": name}})
}
