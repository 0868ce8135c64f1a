//! Checks the flags against each other and reads the files they name, before any port is bound.

use std::path::PathBuf;
use std::sync::Arc;

use anyhow::{Context, anyhow, bail, ensure};

use super::apiserver::{self, Cluster};
use super::args::{self, Args};
use super::audit::AuditLog;
use super::etcd_port::PortPlan;
use super::{overrides, snapshot};
use crate::access::{self, Access};
use crate::catalog::{Layout, Mode};
use crate::net::Address;
use crate::store::origin::backup::Backup;
use crate::store::origin::etcd::{Credentials, Endpoint};
use crate::tls::{ClientTls, KeyPair, ServerTls};

pub struct Plan {
    /// Those of each etcd, by the layout's numbers.
    pub endpoints: Vec<Vec<Endpoint>>,
    pub credentials: Credentials,
    /// Takes the place of etcd.
    pub backup: Option<Backup>,
    pub layout: Arc<Layout>,
    pub tls: Option<Arc<ServerTls>>,
    pub cluster: Option<Cluster>,
    /// `None` for a listener that is off.
    pub http: Option<Access>,
    pub grpc: Option<Access>,
    pub etcd_port: PortPlan,
    pub audit: Option<AuditLog>,
}

impl Plan {
    /// The error lists every fault, so that one attempt is enough to find them all.
    pub fn new(args: &Args) -> anyhow::Result<Self> {
        let mut faults = Faults::default();
        let is_unmixed = faults.note(snapshot::check(args));
        let mut layout = faults.note(layout(args));
        let further = layout
            .as_mut()
            .map(|layout| overrides::apply(&args.etcd.etcd_servers_overrides, layout));
        let etcd = faults.note(etcd(&args.etcd, further.unwrap_or_default()));
        let tls = faults.note(server_tls(args));
        let cluster = faults.note(apiserver::cluster(args));
        let settings = access_settings(args, cluster.as_ref().and_then(Option::as_ref));
        let http = faults.note(listener_access(
            &settings,
            "--http-listen",
            &args.listen.http_listen,
        ));
        let grpc = faults.note(listener_access(
            &settings,
            "--grpc-listen",
            &args.listen.grpc_listen,
        ));
        let etcd_port = faults.note(args.etcd_port.plan(&args.etcd, args.limits.max_catch_ups));
        let audit = faults.note(args.audit.open());
        // Last, since it may take seconds.
        let backup = is_unmixed.filter(|()| faults.0.is_empty());
        let backup = backup.and_then(|()| faults.note(snapshot::open(args)));
        let plan = (|| {
            let (endpoints, credentials) = etcd?;
            Some(Self {
                endpoints,
                credentials,
                backup: backup?,
                layout: Arc::new(layout?),
                tls: tls?,
                cluster: cluster?,
                http: http?,
                grpc: grpc?,
                etcd_port: etcd_port?,
                audit: audit?,
            })
        })();
        plan.ok_or_else(|| anyhow!(faults.0.join("\nerror: ")))
    }
}

#[derive(Default)]
struct Faults(Vec<String>);

impl Faults {
    fn note<T>(&mut self, result: anyhow::Result<T>) -> Option<T> {
        result
            .map_err(|error| self.0.push(format!("{error:#}")))
            .ok()
    }
}

pub(super) fn key_pair(
    certificate: (&str, &Option<PathBuf>),
    key: (&str, &Option<PathBuf>),
) -> anyhow::Result<Option<KeyPair>> {
    match (certificate.1.clone(), key.1.clone()) {
        (Some(certificate), Some(key)) => Ok(Some(KeyPair { certificate, key })),
        (None, None) => Ok(None),
        _ => bail!("{} and {} go together: give both", certificate.0, key.0),
    }
}

/// Every etcd is reached with the same credentials, as kube-apiserver reaches them.
fn etcd(
    args: &args::Etcd,
    further: Vec<Vec<Endpoint>>,
) -> anyhow::Result<(Vec<Vec<Endpoint>>, Credentials)> {
    let identity = key_pair(
        ("--etcd-certfile", &args.etcd_certfile),
        ("--etcd-keyfile", &args.etcd_keyfile),
    )?;
    let wants_tls = args.etcd_cafile.is_some() || identity.is_some();
    let settle = |endpoints: Vec<Endpoint>| {
        Vec::from_iter(endpoints.into_iter().map(|each| each.or_tls(wants_tls)))
    };
    let endpoints = Vec::from_iter(
        [args.etcd_endpoints.clone()]
            .into_iter()
            .chain(further)
            .map(settle),
    );
    let tls = match (
        endpoints.iter().flatten().any(Endpoint::is_tls),
        &args.etcd_cafile,
    ) {
        (true, Some(ca)) => Some(Arc::new(
            ClientTls::client(ca.clone(), identity)
                .context("cannot load the TLS files for etcd")?,
        )),
        (true, None) => bail!(
            "an https endpoint needs --etcd-cafile, the authority that signed etcd's certificate"
        ),
        (false, _) if wants_tls => {
            bail!("TLS files are given for etcd, but --etcd-endpoints has no https:// URL")
        }
        (false, _) => None,
    };
    let login = args.etcd_user.as_ref().map(|login| {
        login
            .split_once(':')
            .context("write --etcd-user as USER:PASSWORD")
    });
    let login = login
        .transpose()?
        .map(|(user, password)| (user.to_owned(), password.to_owned()));
    Ok((endpoints, Credentials { tls, login }))
}

fn layout(args: &Args) -> anyhow::Result<Layout> {
    let behaviour = &args.behaviour;
    let mode = match args.apiserver.given() {
        None => Mode::Alone,
        Some(_) if behaviour.release.is_fixed() => Mode::Beside,
        Some(_) => Mode::Following,
    };
    let resources = behaviour.release.folders(mode == Mode::Following)?;
    let mut layout = Layout::new(
        &args.etcd.etcd_prefix,
        resources,
        &behaviour.exclude_resources,
    )
    .map_err(|fault| anyhow!("--exclude-resources: {fault}"))?;
    layout.mode = mode;
    layout.nesting = args.limits.max_nesting;
    Ok(layout)
}

fn server_tls(args: &Args) -> anyhow::Result<Option<Arc<ServerTls>>> {
    let (under_rbac, args) = (args.apiserver.given().is_some(), &args.access);
    let identity = key_pair(
        ("--tls-cert-file", &args.tls_cert_file),
        ("--tls-private-key-file", &args.tls_private_key_file),
    )?;
    let verifies = args.client_ca_file.is_some();
    ensure!(
        !verifies || identity.is_some(),
        "--client-ca-file needs --tls-cert-file and --tls-private-key-file"
    );
    ensure!(
        verifies || args.client_allowed_names.is_empty(),
        "--client-allowed-names needs --client-ca-file"
    );
    ensure!(
        !verifies || under_rbac || !args.client_allowed_names.is_empty(),
        "--client-ca-file needs --client-allowed-names or --apiserver-kubeconfig: a cluster's authority signs for far more clients than should read everything"
    );
    ensure!(
        !verifies || !args.insecure_no_auth,
        "--insecure-no-auth contradicts --client-ca-file: give one of them"
    );
    let tls = identity.map(|identity| ServerTls::server(identity, args.client_ca_file.clone()));
    Ok(tls
        .transpose()
        .context("cannot load the TLS files for serving")?
        .map(Arc::new))
}

fn access_settings(args: &Args, cluster: Option<&Cluster>) -> access::Settings {
    let names = || {
        args.access
            .client_allowed_names
            .iter()
            .map(|name| name.trim().to_owned())
            .collect()
    };
    // A faulty kubeconfig stops the start, and is not to be reported as a lack of authentication too.
    let has_names = args.access.client_ca_file.is_some() || args.apiserver.given().is_some();
    access::Settings {
        cluster: cluster.map(|cluster| cluster.reviews.clone()),
        local: cluster.map(|it| it.local.clone()).unwrap_or_default(),
        allowed_names: has_names.then(names),
        etcd_is_guarded: args.etcd.etcd_certfile.is_some() || args.etcd.etcd_user.is_some(),
        insecure_no_auth: args.access.insecure_no_auth,
        serve_secrets: args.access.insecure_serve_secrets,
    }
}

fn listener_access(
    settings: &access::Settings,
    flag: &str,
    address: &Address,
) -> anyhow::Result<Option<Access>> {
    address
        .reach()
        .map(|reach| Access::new(settings, reach))
        .transpose()
        .map_err(|fault| anyhow!("{flag} {address} {fault}"))
}
