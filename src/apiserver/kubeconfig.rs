//! From a kubeconfig to two HTTP clients: one with its credentials, and one with none.

use std::path::{Path, PathBuf};
use std::time::Duration;

use http::uri::{PathAndQuery, Scheme};
use http::{Request, Response, Uri};
use hyper::body::Incoming;
use hyper_util::client::legacy::connect::HttpConnector;
use hyper_util::rt::{TokioExecutor, TokioTimer};
use kube::Config;
use kube::client::ConfigExt;
use kube::config::{AuthInfo, Kubeconfig};
use tonic::body::Body;
use tower::util::BoxCloneSyncService;
use tower::{BoxError, Layer, ServiceExt};

use crate::tls::{self, Reloading};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);
/// Below the 90 s after which kube-apiserver closes a connection, perhaps under a request.
const IDLE_TIMEOUT: Duration = Duration::from_secs(60);
const IDLE_CONNECTIONS: usize = 128;
/// Finds a kube-apiserver that has vanished under a quiet watch.
const KEEPALIVE: Duration = Duration::from_secs(15);
const KEEPALIVE_RETRIES: u32 = 3;

type Client = BoxCloneSyncService<Request<Body>, Response<Incoming>, BoxError>;

pub struct Clients {
    /// With no final slash.
    server: String,
    pub sidecar: Client,
    pub nobody: Client,
}

pub fn load(path: &Path) -> Result<Reloading<Clients>, tls::Error> {
    // kube builds on the process's default. This fails only if there is one already.
    let _ = rustls::crypto::aws_lc_rs::default_provider().install_default();
    let path = path.to_owned();
    let own = path.clone();
    let files = move || {
        read(&own)
            .iter()
            .flat_map(named_files)
            .chain([own.clone()])
            .collect()
    };
    Reloading::new(files, move || {
        read(&path)
            .and_then(Clients::new)
            .map_err(|cause| tls::fault(&path, cause))
    })
}

fn read(path: &Path) -> Result<Kubeconfig, BoxError> {
    std::fs::metadata(path)?;
    // The parser's own message quotes lines of the file, which holds credentials.
    Kubeconfig::read_from(path).map_err(|_| "cannot be read as a kubeconfig".into())
}

fn named_files(kubeconfig: &Kubeconfig) -> Vec<PathBuf> {
    let clusters = kubeconfig.clusters.iter().flat_map(|named| &named.cluster);
    let users = kubeconfig.auth_infos.iter().flat_map(|n| &n.auth_info);
    users
        .flat_map(|user| [&user.token_file, &user.client_certificate, &user.client_key])
        .chain(clusters.map(|cluster| &cluster.certificate_authority))
        .flatten()
        .map(PathBuf::from)
        .collect()
}

impl Clients {
    fn new(kubeconfig: Kubeconfig) -> Result<Self, BoxError> {
        let mut clusters = kubeconfig.clusters.iter().flat_map(|named| &named.cluster);
        if clusters.any(|cluster| cluster.proxy_url.is_some()) {
            return Err("proxy-url is not supported: name kube-apiserver itself".into());
        }
        let mut config = Config::try_from(kubeconfig)?;
        if config.cluster_url.scheme() != Some(&Scheme::HTTPS) || config.accept_invalid_certs {
            return Err(
                "the server must be https, without insecure-skip-tls-verify: \
                        it is sent callers' tokens, and decides who may read"
                    .into(),
            );
        }
        if config.auth_info.impersonate.is_some() {
            return Err("its user may not act `as` another".into());
        }
        // kube would go on with a replaced token for up to a minute.
        if let Some(file) = config.auth_info.token_file.take() {
            let token = std::fs::read_to_string(&file)
                .map_err(|error| format!("cannot read its tokenFile {file:?}: {error}"))?;
            let token = token.trim();
            if token.is_empty() || !token.bytes().all(|byte| byte.is_ascii_graphic()) {
                return Err(format!("its tokenFile {file:?} does not hold a token").into());
            }
            config.auth_info.token = Some(token.into());
        }
        let sidecar = match (client(&config)?, config.auth_layer()?) {
            (client, Some(credentials)) => Client::new(credentials.layer(client)),
            (client, None) => client,
        };
        config.auth_info = AuthInfo::default();
        let server = config.cluster_url.to_string();
        Ok(Self {
            server: server.trim_end_matches('/').to_owned(),
            sidecar,
            nobody: client(&config)?,
        })
    }

    /// The same path and query, on kube-apiserver and nowhere else.
    pub fn locate(&self, uri: &Uri) -> Result<Uri, BoxError> {
        let target = uri.path_and_query().map_or("", PathAndQuery::as_str);
        let slash = if target.starts_with('/') { "" } else { "/" };
        Ok([&self.server, slash, target].concat().try_into()?)
    }
}

fn client(config: &Config) -> Result<Client, BoxError> {
    let mut tcp = HttpConnector::new();
    tcp.enforce_http(false);
    tcp.set_nodelay(true);
    tcp.set_connect_timeout(Some(CONNECT_TIMEOUT));
    tcp.set_keepalive(Some(KEEPALIVE));
    tcp.set_keepalive_interval(Some(KEEPALIVE));
    tcp.set_keepalive_retries(Some(KEEPALIVE_RETRIES));
    let client = hyper_util::client::legacy::Builder::new(TokioExecutor::new())
        .pool_timer(TokioTimer::new())
        .pool_idle_timeout(IDLE_TIMEOUT)
        .pool_max_idle_per_host(IDLE_CONNECTIONS)
        .build::<_, Body>(config.rustls_https_connector_with_connector(tcp)?);
    Ok(Client::new(client.map_err(BoxError::from)))
}
