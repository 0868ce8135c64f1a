//! A control plane whose certificates and flags are the real kubeadm's, in a folder that stands for
//! the node's root. Only its addresses are the test's own.

use std::collections::HashSet;
use std::fs;
use std::path::PathBuf;
use std::process::Command;

use serde_json::{Value, json};
use support::{ADMIN, Http, Port, Process, run, tool};
use tempfile::TempDir;

use super::{items, path, read, text};
use crate::past::page::Page;

pub const NODE: &str = "cp-1";
/// The node's address in the manual. Nothing listens on it or dials it.
pub const ADDRESS: &str = "192.0.2.10";
const CONTROL_PLANE: &str = "node-role.kubernetes.io/control-plane";

/// The files of a control-plane node.
pub struct Node {
    root: TempDir,
    api: Port,
    algorithm: &'static str,
}

impl Node {
    /// The test's copy of a path on the node.
    pub fn file(&self, path: &str) -> PathBuf {
        self.root.path().join(path.trim_start_matches('/'))
    }

    pub fn pki(&self, name: &str) -> String {
        format!("{}/{name}", self.file("/etc/kubernetes/pki").display())
    }

    pub fn manifest(&self, name: &str) -> Value {
        let file = self.file(&format!("/etc/kubernetes/manifests/{name}.yaml"));
        serde_saphyr::from_str(&fs::read_to_string(file).unwrap()).unwrap()
    }

    /// Runs kubeadm for a node that advertises `address`. With `--dry-run` it writes its manifests
    /// to the node's folder, and with a release in its settings it looks none up.
    pub async fn kubeadm(&self, address: &str, args: &str) -> String {
        let init = json!({
            "apiVersion": "kubeadm.k8s.io/v1beta4",
            "kind": "InitConfiguration",
            "localAPIEndpoint": {"advertiseAddress": address, "bindPort": self.api.address().port()},
            "nodeRegistration": {"name": NODE, "criSocket": format!("unix://{}", self.file("none").display())},
        });
        let cluster = json!({
            "apiVersion": "kubeadm.k8s.io/v1beta4",
            "kind": "ClusterConfiguration",
            "kubernetesVersion": "v1.34.3",
            "certificatesDir": self.file("/etc/kubernetes/pki"),
            "controlPlaneEndpoint": self.api.address(),
            "encryptionAlgorithm": self.algorithm,
        });
        fs::write(
            self.file("kubeadm.yaml"),
            format!("{init}\n---\n{cluster}\n"),
        )
        .unwrap();
        let mut command = Command::new(tool("kubeadm"));
        command
            .env_clear()
            .envs(self.variables())
            .current_dir(&self.root)
            .args(args.split(' '))
            .arg("--config=kubeadm.yaml");
        run(command, "").await.success()
    }

    fn variables(&self) -> [(&'static str, String); 3] {
        let file = |path| self.file(path).display().to_string();
        [
            ("KUBEADM_INIT_DRYRUN_DIR", file("/etc/kubernetes/manifests")),
            ("KUBECONFIG", file("admin.conf")),
            // These short runs of Go programs otherwise spend much of their time collecting garbage.
            ("GOGC", "800".into()),
        ]
    }

    /// Runs a static pod's command. Each of `changes` replaces the flag of its name, or with no
    /// value removes it.
    fn start(&self, name: &str, changes: &[String]) -> Process {
        let name_of = |flag: &str| flag.split('=').next().unwrap().to_owned();
        let changed = HashSet::<_>::from_iter(changes.iter().map(|flag| name_of(flag)));
        let manifest = self.manifest(name);
        let flags = items(&manifest["spec"]["containers"][0]["command"]).map(text);
        let mut command = Command::new(tool(name));
        command
            .env_clear()
            .envs(self.variables())
            .current_dir(&self.root)
            .args(flags.skip(1).filter(|it| !changed.contains(&name_of(it))))
            .args(changes.iter().filter(|flag| flag.contains('=')));
        Process::spawn(name, command)
    }
}

/// etcd, kube-apiserver and a few controllers, with one control-plane node and one worker.
pub struct Cluster {
    _controllers: Process,
    pub apiserver: Process,
    _etcd: Process,
    pub admin: Http,
    pub node: Node,
    /// The sidecar's HTTPS port, and then the others that are kept for it and for etcd.
    ports: [Port; 5],
}

impl Cluster {
    /// `algorithm` is kubeadm's `encryptionAlgorithm`.
    pub async fn start(algorithm: &'static str) -> Self {
        let (root, api) = (TempDir::new().unwrap(), Port::reserve());
        let node = Node {
            root,
            api,
            algorithm,
        };
        fs::create_dir_all(node.file("/etc/kubernetes/manifests")).unwrap();
        for phase in [
            "certs all",
            "etcd local --dry-run",
            "control-plane all --dry-run",
        ] {
            node.kubeadm(ADDRESS, &format!("init phase {phase}")).await;
        }
        let user = "kubeconfig user --client-name=admin --org=system:masters";
        let tokens = format!("{ADMIN},{ADMIN},1,system:masters\n");
        fs::write(node.file("admin.conf"), node.kubeadm(ADDRESS, user).await).unwrap();
        fs::write(node.file("tokens"), tokens).unwrap();

        let ports = [(); 5].map(|()| Port::reserve());
        let [https, grpc, metrics, client, peer] = ports.each_ref().map(Port::address);
        let values = json!({
            "etcd": {"endpoints": [format!("https://{client}")]},
            "ports": {"https": https.port(), "grpc": grpc.port(), "metrics": metrics.port()},
        });
        fs::write(node.file("values.json"), values.to_string()).unwrap();
        let words = |flags: &str| Vec::from_iter(flags.split_whitespace().map(str::to_owned));
        // The last two are new in etcd 3.6.
        let etcd = node.start("etcd", &words(&format!(
            "--data-dir=data --unsafe-no-fsync=true --listen-metrics-urls
             --listen-client-urls=https://{client} --advertise-client-urls=https://{client}
             --listen-peer-urls=https://{peer} --initial-advertise-peer-urls=https://{peer}
             --initial-cluster={NODE}=https://{peer} --feature-gates --watch-progress-notify-interval"
        )));
        let apiserver = node.start(
            "kube-apiserver",
            &words(&format!(
                "--etcd-servers=https://{client} --bind-address=127.0.0.1 --token-auth-file=tokens
             --feature-gates=MutatingAdmissionPolicy=true
             --runtime-config=admissionregistration.k8s.io/v1beta1=true"
            )),
        );
        let admin = Http::new(&format!("https://{}", node.api.address()));
        let admin = admin.trust(&node.pki("ca.crt")).token(ADMIN);
        let is_ready = async || admin.is_ok("/readyz").await;
        apiserver.until("is ready", is_ready).await;
        let controllers = node.start("kube-controller-manager", &words(
            "--kubeconfig=admin.conf --authentication-kubeconfig --authorization-kubeconfig
             --secure-port=0 --leader-elect=false --use-service-account-credentials=false
             --controllers=daemonset,deployment,replicaset,serviceaccount,csrsigning,root-ca-cert-publisher",
        ));
        let published = "/api/v1/namespaces/kube-system/configmaps/kube-root-ca.crt";
        let has_published = async || admin.is_ok(published).await;
        controllers.until("works", has_published).await;
        let upload = "init phase upload-config kubeadm --kubeconfig=admin.conf";
        node.kubeadm(ADDRESS, upload).await;

        let cluster = Self {
            _controllers: controllers,
            apiserver,
            _etcd: etcd,
            admin,
            node,
            ports,
        };
        let taint = json!({"key": CONTROL_PLANE, "effect": "NoSchedule"});
        cluster
            .add_node(NODE, json!({CONTROL_PLANE: ""}), json!([taint]))
            .await;
        cluster.add_node("worker", json!({}), json!([])).await;
        cluster
    }

    async fn add_node(&self, name: &str, labels: Value, taints: Value) {
        let node = json!({"metadata": {"name": name, "labels": labels}});
        self.send("POST", "/api/v1/nodes", node).await;
        // This also drops the taint of a node that is not ready.
        let spec = json!({"spec": {"taints": taints}});
        self.send("PATCH", &format!("/api/v1/nodes/{name}"), spec)
            .await;
    }

    pub async fn send(&self, method: &str, path: &str, body: Value) -> Value {
        let reply = self.admin.send(method, path, Some(&body)).await;
        reply.success().json()
    }

    pub async fn get(&self, path: &str) -> Value {
        self.admin.get(path).await.success().json()
    }

    pub fn api_port(&self) -> u16 {
        self.node.api.address().port()
    }

    /// A client of kube-apiserver with no credentials.
    pub fn direct(&self) -> Http {
        Http::new(&format!("https://{}", self.node.api.address())).trust(&self.node.pki("ca.crt"))
    }

    pub fn sidecar_port(&self) -> u16 {
        self.ports[0].address().port()
    }

    /// helm's flag that exchanges the chart's addresses for the test's own.
    pub fn values_flag(&self) -> String {
        format!("--values={}", self.node.file("values.json").display())
    }

    /// A page of the manual, run by the cluster's administrator in a folder that has `deploy/`.
    pub fn page(&self, file: &str) -> Page {
        let page = Page::of(read(file).leak(), self.node.variables().into());
        std::os::unix::fs::symlink(path("deploy"), page.file("deploy")).unwrap();
        page
    }
}
