//! The kubelet's part: the arguments, the variables and the files that a pod's container would get.

use std::collections::{BTreeMap, HashSet};
use std::fs;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::process::Command;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use serde_json::{Value, json};
use support::{Http, Process, eventually, eventually_some, watchcache};
use tempfile::TempDir;

use super::kubeadm::Cluster;
use super::{items, text};

pub const ACCOUNT: &str = "/var/run/secrets/kubernetes.io/serviceaccount";

/// Takes the pods of one workload, as its controller replaces them.
pub struct Kubelet<'a> {
    cluster: &'a Cluster,
    pods: String,
    selector: String,
    seen: HashSet<String>,
}

impl<'a> Kubelet<'a> {
    pub fn of(cluster: &'a Cluster, namespace: &str, name: &str) -> Self {
        Self {
            cluster,
            pods: format!("/api/v1/namespaces/{namespace}/pods"),
            selector: format!("labelSelector=app.kubernetes.io/name={name}"),
            seen: HashSet::new(),
        }
    }

    /// Waits for a new pod, reports it ready, and waits until it is the only one.
    pub async fn next(&mut self) -> Container {
        let (cluster, list) = (self.cluster, format!("{}?{}", self.pods, self.selector));
        let pod = eventually_some("a new pod is made", async || {
            let is_new = |pod: &&Value| !self.seen.contains(text(&pod["metadata"]["uid"]));
            let pods = cluster.get(&list).await;
            items(&pods["items"]).find(is_new).cloned()
        })
        .await;
        self.seen.insert(text(&pod["metadata"]["uid"]).into());
        let ready = json!({"status": {"conditions": [{"type": "Ready", "status": "True"}]}});
        let status = format!("{}/{}/status", self.pods, text(&pod["metadata"]["name"]));
        cluster.send("PATCH", &status, ready).await;
        let is_alone = async || items(&cluster.get(&list).await["items"]).count() == 1;
        eventually("the workload has one pod", is_alone).await;

        let container = Container {
            env: variables(cluster, &pod["spec"]["containers"][0]),
            pod,
            root: TempDir::new().unwrap(),
        };
        container.sync(cluster).await;
        container
    }
}

/// A container's own variables win over those of the Service `kubernetes`.
fn variables(cluster: &Cluster, spec: &Value) -> BTreeMap<String, String> {
    let service = [
        ("KUBERNETES_SERVICE_HOST", "127.0.0.1".to_owned()),
        ("KUBERNETES_SERVICE_PORT", cluster.api_port().to_string()),
    ];
    let own = items(&spec["env"]).map(|variable| {
        let value = variable["value"].as_str().unwrap_or_else(|| {
            let field = &variable["valueFrom"]["fieldRef"]["fieldPath"];
            assert_eq!(field, "status.podIP");
            "127.0.0.1"
        });
        (text(&variable["name"]), value.to_owned())
    });
    let all = service.into_iter().chain(own);
    all.map(|(name, value)| (name.to_owned(), value)).collect()
}

/// A pod's first container, with its mounts under a folder that stands for its root.
pub struct Container {
    pub pod: Value,
    pub env: BTreeMap<String, String>,
    root: TempDir,
}

impl Container {
    pub fn spec(&self) -> &Value {
        &self.pod["spec"]["containers"][0]
    }

    pub fn file(&self, path: &str) -> PathBuf {
        self.root.path().join(path.trim_start_matches('/'))
    }

    pub fn token(&self) -> String {
        fs::read_to_string(self.file(ACCOUNT).join("token")).unwrap()
    }

    pub fn mount_paths(&self) -> impl Iterator<Item = &str> {
        items(&self.spec()["volumeMounts"]).map(|mount| text(&mount["mountPath"]))
    }

    pub fn args(&self) -> impl Iterator<Item = String> {
        items(&self.spec()["args"]).map(|arg| {
            self.env
                .iter()
                .fold(text(arg).to_owned(), |arg, (name, value)| {
                    arg.replace(&format!("$({name})"), value)
                })
        })
    }

    /// Writes its volumes as they are now, with a new token.
    pub async fn sync(&self, cluster: &Cluster) {
        let (metadata, spec) = (&self.pod["metadata"], &self.pod["spec"]);
        let namespace = format!("/api/v1/namespaces/{}", text(&metadata["namespace"]));
        let data = async |resource: &str, name: &Value| {
            let path = format!("{namespace}/{resource}/{}", text(name));
            let object = cluster.get(&path).await;
            let entries = object["data"].as_object().unwrap().iter();
            Vec::from_iter(entries.map(|(key, value)| match resource {
                "secrets" => (key.clone(), BASE64_STANDARD.decode(text(value)).unwrap()),
                _ => (key.clone(), text(value).into()),
            }))
        };
        for mount in items(&self.spec()["volumeMounts"]) {
            let volume = items(&spec["volumes"]).find(|volume| volume["name"] == mount["name"]);
            let (volume, target) = (volume.unwrap(), self.file(text(&mount["mountPath"])));
            let files = if let Some(host) = volume.get("hostPath") {
                link(host, &cluster.node.file(text(&host["path"])), &target);
                continue;
            } else if let Some(secret) = volume.get("secret") {
                data("secrets", &secret["secretName"]).await
            } else if let Some(map) = volume.get("configMap") {
                data("configmaps", &map["name"]).await
            } else {
                assert_eq!(mount["mountPath"], ACCOUNT);
                let account = text(&spec["serviceAccountName"]);
                let pod = json!({"apiVersion": "v1", "kind": "Pod", "name": metadata["name"]});
                let request = json!({"spec": {"boundObjectRef": pod}});
                let path = format!("{namespace}/serviceaccounts/{account}/token");
                let issued = cluster.send("POST", &path, request).await;
                let mut files = data("configmaps", &json!("kube-root-ca.crt")).await;
                files.push(("token".into(), text(&issued["status"]["token"]).into()));
                files.push(("namespace".into(), text(&metadata["namespace"]).into()));
                files
            };
            fs::create_dir_all(&target).unwrap();
            for (name, content) in files {
                fs::write(target.join(name), content).unwrap();
            }
        }
    }

    /// Runs the sidecar with no container around it: each path is moved under the root's folder.
    pub async fn serve(&self) -> Process {
        let under_root = format!("={}/", self.root.path().display());
        let mut command = watchcache(&[]);
        command
            .envs(&self.env)
            .args(self.args().map(|arg| arg.replacen("=/", &under_root, 1)));
        self.serve_with(command).await
    }

    /// Starts `command`, and waits until the container's probes pass.
    pub async fn serve_with(&self, command: Command) -> Process {
        let process = Process::spawn("watchcache", command);
        for probe in ["livenessProbe", "readinessProbe"] {
            let (http, path) = self.probe(probe);
            process.until(path, async || http.is_ok(path).await).await;
        }
        process
    }

    pub fn probe(&self, name: &str) -> (Http, &str) {
        let get = &self.spec()[name]["httpGet"];
        let url = format!("http://{}:{}", text(&get["host"]), self.port(&get["port"]));
        (Http::new(&url), text(&get["path"]))
    }

    pub fn port(&self, name: &Value) -> &Value {
        let port = items(&self.spec()["ports"]).find(|port| port["name"] == *name);
        &port.unwrap()["containerPort"]
    }
}

fn link(host_path: &Value, source: &Path, target: &Path) {
    match text(&host_path["type"]) {
        "File" => assert!(source.is_file(), "the node has no {host_path}"),
        "DirectoryOrCreate" => fs::create_dir_all(source).unwrap(),
        _ => panic!("a whole folder of the node is mounted: {host_path}"),
    }
    if !target.exists() {
        fs::create_dir_all(target.parent().unwrap()).unwrap();
        symlink(source, target).unwrap();
    }
}
