//! The flags of the etcd port, and the checks that keep it from lending the sidecar's rights.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, bail, ensure};

use super::args::Etcd;
use super::plan::key_pair;
use super::values::period;
use crate::access::Reach;
use crate::etcd_port::{Callers, Settings};
use crate::net::Address;
use crate::store::origin::etcd::Endpoint;
use crate::tls::ServerTls;

#[derive(clap::Args)]
#[command(next_help_heading = "The etcd port")]
pub struct EtcdPort {
    /// etcd's own API, writes included: HOST:PORT, unix:PATH or off
    #[arg(long, value_name = "ADDR", default_value = "off")]
    pub etcd_listen: Address,
    /// The certificate to serve TLS with on that port
    #[arg(long, value_name = "FILE")]
    etcd_listen_cert_file: Option<PathBuf>,
    /// That certificate's private key
    #[arg(long, value_name = "FILE")]
    etcd_listen_key_file: Option<PathBuf>,
    /// Require client certificates that this authority has signed
    #[arg(long, value_name = "FILE")]
    etcd_listen_client_ca_file: Option<PathBuf>,
    /// Of those, accept only these common names
    #[arg(long, value_name = "NAME,...", value_delimiter = ',')]
    etcd_listen_allowed_names: Vec<String>,
    /// Let anyone who can connect reach etcd, to read and to write
    #[arg(long)]
    etcd_listen_insecure_no_auth: bool,
    /// What the member list gives in place of every member's client URLs
    #[arg(long, value_name = "URL,...", value_delimiter = ',')]
    etcd_advertise_client_urls: Vec<Endpoint>,
    /// How often a quiet watch with progress_notify is told its revision
    #[arg(long, value_name = "DURATION", value_parser = period, default_value = "5s")]
    watch_progress_notify_interval: Duration,
}

pub struct PortPlan {
    pub tls: Option<Arc<ServerTls>>,
    pub settings: Settings,
}

impl EtcdPort {
    pub fn plan(&self, etcd: &Etcd, max_catch_ups: usize) -> anyhow::Result<PortPlan> {
        let identity = key_pair(
            ("--etcd-listen-cert-file", &self.etcd_listen_cert_file),
            ("--etcd-listen-key-file", &self.etcd_listen_key_file),
        )?;
        let authority = &self.etcd_listen_client_ca_file;
        ensure!(
            authority.is_none() || identity.is_some(),
            "--etcd-listen-client-ca-file needs --etcd-listen-cert-file and --etcd-listen-key-file"
        );
        ensure!(
            identity.is_none() || !matches!(self.etcd_listen, Address::Unix(_)),
            "a Unix socket does not speak TLS: drop --etcd-listen-cert-file, or give --etcd-listen a HOST:PORT"
        );
        let callers = self.callers(etcd)?;
        let tls = identity.map(|identity| ServerTls::server(identity, authority.clone()));
        let tls = tls
            .transpose()
            .context("cannot load the TLS files for --etcd-listen")?;
        let advertised = self.etcd_advertise_client_urls.iter();
        let advertised = advertised.map(|url| url.clone().or_tls(tls.is_some()).to_string());
        let settings = Settings {
            callers,
            advertised: advertised.collect(),
            progress_interval: self.watch_progress_notify_interval,
            max_catch_ups,
        };
        Ok(PortPlan {
            tls: tls.map(Arc::new),
            settings,
        })
    }

    fn callers(&self, etcd: &Etcd) -> anyhow::Result<Callers> {
        let names = self.etcd_listen_allowed_names.iter();
        let names: Vec<_> = names.map(|name| name.trim().to_owned()).collect();
        if self.etcd_listen_client_ca_file.is_some() {
            ensure!(
                !self.etcd_listen_insecure_no_auth,
                "--etcd-listen-insecure-no-auth contradicts --etcd-listen-client-ca-file: give one of them"
            );
            return Ok(match names.is_empty() {
                true => Callers::Certified,
                false => Callers::Named(names),
            });
        }
        ensure!(
            names.is_empty(),
            "--etcd-listen-allowed-names needs --etcd-listen-client-ca-file"
        );
        let is_guarded = etcd.etcd_certfile.is_some() || etcd.etcd_user.is_some();
        let risk = match self.etcd_listen.reach() {
            _ if self.etcd_listen_insecure_no_auth => return Ok(Callers::Anyone),
            Some(Reach::Network) => "can be reached from the network",
            Some(Reach::Loopback) if is_guarded => {
                "would let every local process reach an etcd that credentials guard,"
            }
            Some(Reach::Loopback) => return Ok(Callers::Local),
            _ => return Ok(Callers::Anyone),
        };
        bail!(
            "--etcd-listen {} {risk} and has no authentication. Choose one: listen on unix:PATH; \
             require client certificates with --etcd-listen-cert-file, --etcd-listen-key-file and \
             --etcd-listen-client-ca-file; or accept the risk with --etcd-listen-insecure-no-auth",
            self.etcd_listen
        )
    }
}
