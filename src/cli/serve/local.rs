//! The flags that let the sidecar decide from the mirror who is calling, and whether they may.

use std::path::PathBuf;

use anyhow::{Context, bail, ensure};

use crate::access::{Issuer, Local};

#[derive(clap::Args)]
#[group(id = "local")]
pub struct Flags {
    /// With RBAC,Webhook, what the mirror's roles allow needs no review. Set it only if no authorizer ahead of RBAC in kube-apiserver denies [default: Webhook]
    #[arg(long, value_name = "MODE,...", value_delimiter = ',')]
    authorization_mode: Vec<String>,
    /// kube-apiserver's own value, to verify service account tokens here. Public keys are enough
    #[arg(long, value_name = "FILE,...", value_delimiter = ',')]
    service_account_key_file: Vec<PathBuf>,
    /// kube-apiserver's own value
    #[arg(long, value_name = "ISSUER,...", value_delimiter = ',')]
    service_account_issuer: Vec<String>,
    /// kube-apiserver's own value, if it has one. Without it, the issuers are the audiences
    #[arg(long, value_name = "AUDIENCE,...", value_delimiter = ',')]
    api_audiences: Vec<String>,
}

impl Flags {
    pub fn are_given(&self) -> bool {
        !self.authorization_mode.is_empty() || self.concern_tokens()
    }

    fn concern_tokens(&self) -> bool {
        !(self.service_account_key_file.is_empty()
            && self.service_account_issuer.is_empty()
            && self.api_audiences.is_empty())
    }

    /// It reads the key files.
    pub fn local(&self) -> anyhow::Result<Local> {
        let modes = self.authorization_mode.join(",");
        let authorizes = match &*modes.to_ascii_lowercase() {
            "" | "webhook" => false,
            "rbac,webhook" => true,
            _ => bail!(
                "--authorization-mode {modes:?}: write Webhook or RBAC,Webhook. Here Webhook is a review by \
                 kube-apiserver, which applies its Node authorizer and all its others"
            ),
        };
        let issuer = self.concern_tokens().then(|| self.issuer());
        Ok(Local::new(authorizes, issuer.transpose()?))
    }

    fn issuer(&self) -> anyhow::Result<Issuer> {
        let (files, names) = (&self.service_account_key_file, &self.service_account_issuer);
        ensure!(
            !files.is_empty() && !names.is_empty(),
            "to verify tokens, give both --service-account-key-file and --service-account-issuer, as kube-apiserver has them"
        );
        ensure!(
            !names
                .iter()
                .chain(&self.api_audiences)
                .any(String::is_empty),
            "--service-account-issuer and --api-audiences cannot be empty"
        );
        Issuer::new(files.clone(), names.clone(), self.api_audiences.clone())
            .context("cannot use --service-account-key-file")
    }
}
