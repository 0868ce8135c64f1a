//! A kubeconfig's `exec`: a program that prints credentials, as managed clusters have.

use std::io::{self, IsTerminal};
use std::path::PathBuf;
use std::process::Stdio;

use jiff::Timestamp;
use serde_json::{Value, json};
use tokio::process::Command;
use tower::BoxError;

use super::kubeconfig::{Credentials, bearer};
use crate::tls::{Identity, Pem};

pub struct Plugin {
    pub command: PathBuf,
    pub args: Vec<String>,
    pub env: Vec<(String, String)>,
    pub api_version: String,
    pub install_hint: Option<String>,
    pub may_prompt: bool,
    /// What it is told of the cluster, if it asks.
    pub cluster: Option<Value>,
}

impl Plugin {
    /// The credentials, and when they expire. Dropping the future kills the program.
    pub async fn run(&self) -> Result<(Credentials, Option<Timestamp>), BoxError> {
        let interactive = self.may_prompt && io::stdin().is_terminal();
        let mut spec = json!({"interactive": interactive});
        if let Some(cluster) = &self.cluster {
            spec["cluster"] = cluster.clone();
        }
        let request =
            json!({"apiVersion": self.api_version, "kind": "ExecCredential", "spec": spec});
        let child = Command::new(&self.command)
            .args(&self.args)
            .envs(self.env.iter().cloned())
            .env("KUBERNETES_EXEC_INFO", request.to_string())
            .stdin(if interactive {
                Stdio::inherit()
            } else {
                Stdio::null()
            })
            .stdout(Stdio::piped())
            .kill_on_drop(true)
            .spawn();
        let child = child.map_err(|error| match &self.install_hint {
            Some(hint) => format!("{error}; the kubeconfig says {hint:?}"),
            None => error.to_string(),
        })?;
        let output = child.wait_with_output().await?;
        if !output.status.success() {
            return Err(format!("it ended with {}", output.status).into());
        }
        self.read(&output.stdout)
    }

    /// No error quotes the output.
    fn read(&self, output: &[u8]) -> Result<(Credentials, Option<Timestamp>), BoxError> {
        // YAML includes JSON, and kubectl takes both.
        let reply: Value = serde_saphyr::from_slice(output).unwrap_or_default();
        if reply["apiVersion"] != *self.api_version {
            return Err(format!("it printed no ExecCredential of {}", self.api_version).into());
        }
        let text = |field: &str| {
            reply["status"][field]
                .as_str()
                .filter(|text| !text.is_empty())
        };
        let pem = |field: &str| {
            let (source, text) = (field.into(), text(field)?.into());
            Some(Pem { source, text })
        };
        let certificate = match (pem("clientCertificateData"), pem("clientKeyData")) {
            (Some(certificate), Some(key)) => Some(Identity::new(&certificate, &key)?),
            (None, None) if text("token").is_some() => None,
            _ => return Err("it printed neither a token, nor a certificate with its key".into()),
        };
        let token =
            text("token").map(|token| bearer(token).ok_or("its token is not one line of text"));
        let expiry = text("expirationTimestamp").map(str::parse).transpose();
        let expiry = expiry.map_err(|_| "its expirationTimestamp is not an RFC 3339 time")?;
        let credentials = Credentials {
            certificate,
            authorization: token.transpose()?,
        };
        Ok((credentials, expiry))
    }
}
