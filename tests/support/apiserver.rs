//! A real kube-apiserver with TLS and RBAC, and with no nodes or controllers.

use std::fs;
use std::process::Command;

use serde_json::Value;
use tempfile::NamedTempFile;

use crate::{Http, Kubectl, Pki, Port, Process, tool};

/// The name and the token of the user who may do anything.
pub const ADMIN: &str = "admin";

/// Who the tokens of service accounts say that they are from, and for.
pub const ISSUER: &str = "https://kubernetes.default.svc";

/// The release that runs unless a test asks for another.
const REFERENCE: u32 = 34;
const CLUSTER: &str = include_str!("../data/cluster.yaml");

/// The settings of an [`ApiServer`].
pub struct ApiServerBuilder {
    etcd: String,
    minor: u32,
    flags: Vec<String>,
    tokens: String,
}

impl ApiServerBuilder {
    /// Adds a flag, written `--name=value`.
    pub fn flag(mut self, flag: impl Into<String>) -> Self {
        self.flags.push(flag.into());
        self
    }

    /// Runs Kubernetes 1.`minor`: 30, 32, 33 or 34.
    pub fn release(self, minor: u32) -> Self {
        Self { minor, ..self }
    }

    /// Adds a user whose token is its name.
    pub fn user(mut self, name: &str, groups: &[&str]) -> Self {
        let groups = if groups.is_empty() {
            String::new()
        } else {
            format!(",\"{}\"", groups.join(","))
        };
        self.tokens += &format!("{name},{name},uid-{name}{groups}\n");
        self
    }

    /// Starts it, and waits until it is ready.
    pub async fn start(self) -> ApiServer {
        let (port, pki) = (Port::reserve(), Pki::new());
        let (serving, (public_key, private_key)) = (pki.server(), pki.signing_keys());
        let tokens = NamedTempFile::new().expect("create the token file");
        fs::write(&tokens, self.tokens).expect("write the token file");

        let token_flags = [
            format!("--service-account-key-file={public_key}"),
            format!("--service-account-issuer={ISSUER}"),
        ];

        let mut command = program("kube-apiserver", self.minor);
        command
            .args(["--etcd-servers", &self.etcd])
            .args(["--bind-address=127.0.0.1", "--advertise-address=127.0.0.1"])
            .arg(format!("--secure-port={}", port.address().port()))
            .args([
                "--tls-cert-file",
                &serving.cert,
                "--tls-private-key-file",
                &serving.key,
            ])
            .args(["--client-ca-file", &pki.ca(), "--authorization-mode=RBAC"])
            .arg(format!("--token-auth-file={}", tokens.path().display()))
            .args(&token_flags)
            .args(["--service-account-signing-key-file", &private_key])
            .args([
                "--service-cluster-ip-range=10.96.0.0/16",
                "--endpoint-reconciler-type=none",
            ])
            // No controller makes the service accounts that this plugin demands.
            .arg("--disable-admission-plugins=ServiceAccount")
            .args(self.flags);

        let url = format!("https://{}", port.address());
        let server = ApiServer {
            process: Process::spawn("kube-apiserver", command),
            admin: Http::new(&url).trust(&pki.ca()).token(ADMIN),
            kubectl: Kubectl::secure(&url, &pki.ca(), ADMIN),
            minor: self.minor,
            url,
            pki,
            token_flags,
            _tokens: tokens,
            _port: port,
        };
        server.ready().await;
        server
    }
}

fn program(name: &str, minor: u32) -> Command {
    let mut command = Command::new(match minor {
        REFERENCE => tool(name),
        _ => tool(&format!("{name}-1.{minor}")),
    });
    // Tests trade memory for CPU. The benchmark, an optimized build, must measure Go's default.
    if cfg!(debug_assertions) {
        command.env("GOGC", "400");
    }
    command
}

/// A running kube-apiserver.
pub struct ApiServer {
    /// To signal it, or read its log.
    pub process: Process,
    /// Signed its certificate, and signs the client certificates that it accepts.
    pub pki: Pki,
    minor: u32,
    url: String,
    admin: Http,
    kubectl: Kubectl,
    token_flags: [String; 2],
    _tokens: NamedTempFile,
    _port: Port,
}

impl ApiServer {
    /// Settings for a server that stores at this URL.
    pub fn on(etcd: impl Into<String>) -> ApiServerBuilder {
        ApiServerBuilder {
            etcd: etcd.into(),
            minor: REFERENCE,
            flags: Vec::new(),
            tokens: String::new(),
        }
        .user(ADMIN, &["system:masters"])
    }

    /// Kills it if it runs, starts it on the same port, and waits until it is ready.
    pub async fn restart(&mut self) {
        self.process.respawn();
        self.ready().await;
    }

    async fn ready(&self) {
        // The namespace is made by a loop that /readyz does not wait for.
        for path in ["/readyz", "/api/v1/namespaces/default"] {
            self.process
                .until(&format!("serves {path}"), async || {
                    self.admin.is_ok(path).await
                })
                .await;
        }
    }

    /// `https://127.0.0.1:PORT`.
    pub fn url(&self) -> String {
        self.url.clone()
    }

    /// A client that acts as [`ADMIN`]. [`Http::token`] makes it another user.
    pub fn http(&self) -> Http {
        self.admin.clone()
    }

    /// kubectl as [`ADMIN`].
    pub fn kubectl(&self) -> &Kubectl {
        &self.kubectl
    }

    /// The path of [`ADMIN`]'s kubeconfig.
    pub fn kubeconfig(&self) -> String {
        self.kubectl.kubeconfig()
    }

    /// The flags that verify the tokens of its service accounts.
    pub fn token_flags(&self) -> &[String] {
        &self.token_flags
    }

    /// A new token of a service account, which may be bound to an object of some kind and name.
    pub async fn token(&self, namespace: &str, name: &str, bound: Option<(&str, &str)>) -> String {
        let object =
            |(kind, name)| serde_json::json!({"apiVersion": "v1", "kind": kind, "name": name});
        let request = serde_json::json!({"spec": {"boundObjectRef": bound.map(object)}});
        let path = format!("/api/v1/namespaces/{namespace}/serviceaccounts/{name}/token");
        let issued = self.create(&path, request).await;
        issued["status"]["token"].as_str().expect("a token").into()
    }

    /// Starts the controller manager of its release, as [`ADMIN`].
    pub fn controller_manager(&self) -> Process {
        let mut command = program("kube-controller-manager", self.minor);
        command
            .env_clear()
            .args(["--kubeconfig", &self.kubeconfig(), "--secure-port=0"])
            .args([
                "--leader-elect=false",
                "--kube-api-qps=500",
                "--kube-api-burst=1000",
            ]);
        Process::spawn("kube-controller-manager", command)
    }

    /// Applies `tests/data/cluster.yaml`: objects of every stored resource, custom ones included.
    /// An older release gets those that it serves.
    pub async fn apply_cluster(&self) {
        let (custom, all): (Vec<_>, Vec<_>) = CLUSTER.split("\n---\n").partition(|document| {
            document
                .lines()
                .any(|line| ["kind: Widget", "kind: Gadget"].contains(&line))
        });
        let mut built_in = Vec::new();
        for document in all {
            if self.minor == REFERENCE || self.serves(document).await {
                built_in.push(document);
            }
        }
        self.kubectl
            .apply(&built_in.join("\n---\n"))
            .await
            .success();
        // A custom resource can be written only some time after its definition.
        let custom = custom.join("\n---\n");
        let accepted = async || self.kubectl.apply(&custom).await.status.success();
        self.process
            .until("accepts the custom resources", accepted)
            .await;
    }

    async fn serves(&self, document: &str) -> bool {
        let field = |name| {
            document
                .lines()
                .find_map(|line| line.strip_prefix(name))
                .unwrap_or_default()
        };
        let (version, kind) = (field("apiVersion: "), field("kind: "));
        !version.contains('/')
            || self
                .admin
                .get(&format!("/apis/{version}"))
                .await
                .text()
                .contains(&format!(r#""kind":"{kind}""#))
    }

    /// Creates an object in the collection at `path`, and returns it as stored.
    pub async fn create(&self, path: &str, object: Value) -> Value {
        self.admin
            .send("POST", path, Some(&object))
            .await
            .success()
            .json()
    }

    /// Applies a merge patch, and returns the result.
    pub async fn patch(&self, path: &str, patch: Value) -> Value {
        self.admin
            .send("PATCH", path, Some(&patch))
            .await
            .success()
            .json()
    }

    /// Deletes with no grace period, since no kubelet would end one.
    pub async fn delete(&self, path: &str) -> Value {
        let options = serde_json::json!({"gracePeriodSeconds": 0});
        self.admin
            .send("DELETE", path, Some(&options))
            .await
            .success()
            .json()
    }
}
