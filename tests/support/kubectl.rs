//! The real kubectl, aimed at one server and blind to the user's own configuration.

use std::fs;
use std::process::Command;

use serde_json::{Value, json};
use tempfile::TempDir;

use crate::{Output, run, tool};

/// kubectl with a kubeconfig and a cache of its own.
pub struct Kubectl {
    folder: TempDir,
}

impl Kubectl {
    /// For a plain server that asks for no credentials.
    pub fn new(url: &str) -> Self {
        Self::secure(url, "", "")
    }

    /// For a server whose authority is in the file `ca`, as the bearer of `token`.
    pub fn secure(url: &str, ca: &str, token: &str) -> Self {
        let config = kubeconfig(url, ca, json!({"token": token}));
        let kubectl = Self {
            folder: TempDir::new().expect("create a folder"),
        };
        fs::write(kubectl.kubeconfig(), config).expect("write a kubeconfig");
        kubectl
    }

    /// The path of its kubeconfig, which lasts as long as `self` and suits other programs too.
    pub fn kubeconfig(&self) -> String {
        self.folder.path().join("kubeconfig").display().to_string()
    }

    /// The command, not yet started: for [`Process::spawn`](crate::Process::spawn), say.
    pub fn command(&self, args: &[&str]) -> Command {
        let mut command = Command::new(tool("kubectl"));
        command
            .env_clear()
            .env("HOME", self.folder.path())
            .env("KUBECONFIG", self.kubeconfig());
        command.args(args);
        command
    }

    /// Runs it to its end.
    pub async fn run(&self, args: &[&str]) -> Output {
        run(self.command(args), "").await
    }

    /// Runs `kubectl apply` on a manifest.
    pub async fn apply(&self, manifest: &str) -> Output {
        run(self.command(&["apply", "-f", "-"]), manifest).await
    }
}

pub(crate) fn kubeconfig(url: &str, ca: &str, user: Value) -> String {
    json!({
        "apiVersion": "v1",
        "kind": "Config",
        "clusters": [{"name": "test", "cluster": {"server": url, "certificate-authority": Some(ca).filter(|ca| !ca.is_empty())}}],
        "users": [{"name": "test", "user": user}],
        "contexts": [{"name": "test", "context": {"cluster": "test", "user": "test"}}],
        "current-context": "test",
    })
    .to_string()
}
