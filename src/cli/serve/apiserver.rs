//! The flags that put the sidecar under the cluster's RBAC, and what they must agree with.

use std::net::Ipv6Addr;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, bail, ensure};

use super::args::Args;
use super::values::duration;
use crate::access::{Lifetimes, Local, Reach, Reviews};
use crate::apiserver::ApiServer;

const DEFAULT_LIFETIME: Duration = Duration::from_secs(10);
const POD_ACCOUNT: &str = "/var/run/secrets/kubernetes.io/serviceaccount";

#[derive(clap::Args)]
#[command(next_help_heading = "kube-apiserver")]
pub struct Flags {
    /// Use this cluster's authentication and RBAC, and forward to it what the mirror cannot answer
    #[arg(long, value_name = "FILE")]
    apiserver_kubeconfig: Option<PathBuf>,
    /// The same in a pod, as its own service account. DIR holds the token and ca.crt, if they are not in the usual place
    #[arg(long, value_name = "DIR", num_args = 0..=1, require_equals = true, default_missing_value = POD_ACCOUNT)]
    apiserver_service_account: Option<PathBuf>,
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

impl Flags {
    /// The flag that puts the sidecar under the cluster's RBAC, if one is given.
    pub fn given(&self) -> Option<&'static str> {
        match (&self.apiserver_kubeconfig, &self.apiserver_service_account) {
            (Some(_), _) => Some("--apiserver-kubeconfig"),
            (None, Some(_)) => Some("--apiserver-service-account"),
            (None, None) => None,
        }
    }

    fn apiserver(&self) -> anyhow::Result<ApiServer> {
        match (&self.apiserver_kubeconfig, &self.apiserver_service_account) {
            (Some(file), None) => Ok(ApiServer::new(file)?),
            (None, Some(folder)) => Ok(ApiServer::for_service_account(folder, &pod_server()?)?),
            _ => bail!("give either it or --apiserver-service-account"),
        }
    }
}

/// kube-apiserver's URL, from the variables that the kubelet gives every container.
fn pod_server() -> anyhow::Result<String> {
    let variable = |name| {
        let value = std::env::var(name).ok().filter(|value| !value.is_empty());
        value.with_context(|| {
            format!(
                "{name} is not set, as it would be in a pod; elsewhere, give --apiserver-kubeconfig"
            )
        })
    };
    let host = variable("KUBERNETES_SERVICE_HOST")?;
    let port = variable("KUBERNETES_SERVICE_PORT")?;
    let server = match host.parse::<Ipv6Addr>() {
        Ok(_) => format!("[{host}]:{port}"),
        Err(_) => format!("{host}:{port}"),
    };
    let authority = server.parse::<http::uri::Authority>();
    ensure!(
        authority.is_ok_and(|it| it.port().is_some()) && !server.contains('@'),
        "KUBERNETES_SERVICE_HOST {host:?} and KUBERNETES_SERVICE_PORT {port:?} are not a host and a port"
    );
    Ok(format!("https://{server}"))
}

pub struct Cluster {
    pub apiserver: Arc<ApiServer>,
    pub reviews: Arc<Reviews>,
    pub local: Arc<Local>,
}

/// `None` without a kubeconfig or a service account. It reads files, and asks kube-apiserver nothing.
pub fn cluster(args: &Args) -> anyhow::Result<Option<Cluster>> {
    let flags = &args.apiserver;
    let lifetimes = [
        flags.authentication_token_webhook_cache_ttl,
        flags.authorization_webhook_cache_authorized_ttl,
        flags.authorization_webhook_cache_unauthorized_ttl,
    ];
    let Some(given) = flags.given() else {
        ensure!(
            !flags.forward_by_impersonation && lifetimes == [None; 3],
            "--forward-by-impersonation and the --auth…-ttl flags need --apiserver-kubeconfig or --apiserver-service-account"
        );
        ensure!(
            !flags.local.are_given(),
            "--authorization-mode, --api-audiences and the --service-account-… flags need --apiserver-kubeconfig or --apiserver-service-account"
        );
        return Ok(None);
    };
    check(args, given)?;
    let local = Arc::new(flags.local.local()?);
    let apiserver = flags.apiserver();
    let apiserver = Arc::new(apiserver.with_context(|| format!("cannot use {given}"))?);
    let [token, allowed, refused] = lifetimes.map(|set| set.unwrap_or(DEFAULT_LIFETIME));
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

fn check(args: &Args, cluster_flag: &str) -> anyhow::Result<()> {
    let (access, listen) = (&args.access, &args.listen);
    let names = !access.client_allowed_names.is_empty();
    for (given, flag) in [
        (names, "--client-allowed-names"),
        (access.insecure_no_auth, "--insecure-no-auth"),
        (access.insecure_serve_secrets, "--insecure-serve-secrets"),
    ] {
        ensure!(
            !given,
            "{flag} contradicts {cluster_flag}, under which RBAC alone decides who reads what"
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
                "--{flag}-listen {address} would take callers' tokens in the clear. With {cluster_flag}, \
                 give --tls-cert-file and --tls-private-key-file, listen on unix:PATH, or set it to off"
            );
        }
    }
    let mut excluded = args.behaviour.exclude_resources.iter();
    ensure!(
        !excluded.any(|name| {
            ["apiservices", "apiservices.apiregistration.k8s.io"].contains(&name.trim())
        }),
        "with {cluster_flag}, apiservices cannot be excluded: they say which groups other servers answer for"
    );
    Ok(())
}
