//! The flags that put the sidecar under the cluster's RBAC, and what they must agree with.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, bail, ensure};

use super::args::Args;
use super::values::duration;
use crate::access::{Lifetimes, Local, Reach, Reviews};
use crate::apiserver::ApiServer;

const DEFAULT_LIFETIME: Duration = Duration::from_secs(10);

#[derive(clap::Args)]
#[command(next_help_heading = "kube-apiserver")]
pub struct Flags {
    /// Use this cluster's authentication and RBAC, and forward to it what the mirror cannot answer
    #[arg(long, value_name = "FILE")]
    pub apiserver_kubeconfig: Option<PathBuf>,
    /// Forward callers who have a client certificate, by impersonating them
    #[arg(long)]
    pub forward_by_impersonation: bool,
    /// How long the review of a token is remembered [default: 10s]
    #[arg(long, value_name = "DURATION", value_parser = duration)]
    pub authentication_token_webhook_cache_ttl: Option<Duration>,
    /// How long a permission is remembered [default: 10s]
    #[arg(long, value_name = "DURATION", value_parser = duration)]
    pub authorization_webhook_cache_authorized_ttl: Option<Duration>,
    /// How long a refusal is remembered [default: 10s]
    #[arg(long, value_name = "DURATION", value_parser = duration)]
    pub authorization_webhook_cache_unauthorized_ttl: Option<Duration>,
    #[command(flatten)]
    pub local: super::local::Flags,
}

pub struct Cluster {
    pub apiserver: Arc<ApiServer>,
    pub reviews: Arc<Reviews>,
    pub local: Arc<Local>,
}

/// `None` without `--apiserver-kubeconfig`. It reads files, and asks kube-apiserver nothing.
pub fn cluster(args: &Args) -> anyhow::Result<Option<Cluster>> {
    let flags = &args.apiserver;
    let lifetimes = [
        flags.authentication_token_webhook_cache_ttl,
        flags.authorization_webhook_cache_authorized_ttl,
        flags.authorization_webhook_cache_unauthorized_ttl,
    ];
    let Some(kubeconfig) = &flags.apiserver_kubeconfig else {
        ensure!(
            !flags.forward_by_impersonation && lifetimes == [None; 3],
            "--forward-by-impersonation and the --auth…-ttl flags need --apiserver-kubeconfig"
        );
        ensure!(
            !flags.local.are_given(),
            "--authorization-mode, --api-audiences and the --service-account-… flags need --apiserver-kubeconfig"
        );
        return Ok(None);
    };
    check(args)?;
    let local = Arc::new(flags.local.local()?);
    let apiserver = ApiServer::new(kubeconfig).context("cannot use --apiserver-kubeconfig")?;
    let apiserver = Arc::new(apiserver);
    let [token, allowed, refused] = lifetimes.map(|given| given.unwrap_or(DEFAULT_LIFETIME));
    let lifetimes = Lifetimes {
        token,
        allowed,
        refused,
    };
    let reviews = Arc::new(Reviews::new(apiserver.clone(), lifetimes));
    Ok(Some(Cluster {
        apiserver,
        reviews,
        local,
    }))
}

fn check(args: &Args) -> anyhow::Result<()> {
    let (access, listen) = (&args.access, &args.listen);
    let names = !access.client_allowed_names.is_empty();
    for (given, flag) in [
        (names, "--client-allowed-names"),
        (access.insecure_no_auth, "--insecure-no-auth"),
        (access.insecure_serve_secrets, "--insecure-serve-secrets"),
    ] {
        ensure!(
            !given,
            "{flag} contradicts --apiserver-kubeconfig, under which RBAC alone decides who reads what"
        );
    }
    ensure!(
        !args.apiserver.forward_by_impersonation || access.client_ca_file.is_some(),
        "--forward-by-impersonation needs --client-ca-file: only callers with a certificate are impersonated"
    );
    for (flag, address) in [("http", &listen.http_listen), ("grpc", &listen.grpc_listen)] {
        let is_tcp = address.reach().is_some_and(|reach| reach != Reach::Socket);
        if is_tcp && access.tls_cert_file.is_none() {
            bail!(
                "--{flag}-listen {address} would take callers' tokens in the clear. With --apiserver-kubeconfig, \
                 give --tls-cert-file and --tls-private-key-file, listen on unix:PATH, or set it to off"
            );
        }
    }
    let mut excluded = args.behaviour.exclude_resources.iter();
    ensure!(
        !excluded.any(|name| {
            ["apiservices", "apiservices.apiregistration.k8s.io"].contains(&name.trim())
        }),
        "with --apiserver-kubeconfig, apiservices cannot be excluded: they say which groups other servers answer for"
    );
    Ok(())
}
