//! Pools of connections to kube-apiserver: TCP, perhaps a proxy, TLS and HTTP/1.1.

use std::net::IpAddr;
use std::time::Duration;

use http::Uri;
use hyper_rustls::{
    FixedServerNameResolver, HttpsConnector, HttpsConnectorBuilder, MaybeHttpsStream,
};
use hyper_util::client::legacy::connect::HttpConnector;
use hyper_util::client::legacy::connect::proxy::{SocksV5, Tunnel};
use hyper_util::client::legacy::{Builder, Client};
use hyper_util::client::proxy::matcher::{Intercept, Matcher};
use hyper_util::rt::{TokioExecutor, TokioIo, TokioTimer};
use rustls::ClientConfig;
use rustls::pki_types::ServerName;
use tokio::net::TcpStream;
use tonic::body::Body;
use tower::util::BoxCloneSyncService;
use tower::{BoxError, ServiceExt};

use crate::descriptors::{self, Claimant};
use crate::tls::{Identity, Trust};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);
/// Below the 90 s after which kube-apiserver closes a connection, perhaps under a request.
const IDLE_TIMEOUT: Duration = Duration::from_secs(60);
const IDLE_CONNECTIONS: usize = 128;
/// Finds a kube-apiserver that has vanished under a quiet watch.
const KEEPALIVE: Duration = Duration::from_secs(15);
const KEEPALIVE_RETRIES: u32 = 3;
/// kube-apiserver sends a header for each warning, up to about 4,000, and passes on whatever a
/// proxied pod sends. A `HeaderMap` cannot hold much more than this.
pub const MOST_HEADERS: usize = 16_384;
/// What Go's servers take.
const LONGEST_HEAD: usize = 1 << 20;

type Dialer = BoxCloneSyncService<Uri, MaybeHttpsStream<TokioIo<TcpStream>>, BoxError>;
pub type Pool = Client<HttpsConnector<Dialer>, Body>;

/// How to reach one server, as any user.
pub struct Transport {
    /// `None` if nothing on the way speaks TLS.
    pub trust: Option<Trust>,
    /// What the server's certificate must name, if not the host.
    pub name: Option<ServerName<'static>>,
    pub proxy: Option<Proxy>,
}

/// It only relays bytes: TLS runs through it to the server.
pub struct Proxy(Intercept);

impl Proxy {
    pub fn parse(url: &str, server: &Uri) -> Option<Self> {
        let proxy = Matcher::builder().all(url).build().intercept(server);
        Self::usable(proxy.filter(|_| url.contains("://"))?)
    }

    /// By `HTTPS_PROXY`, `HTTP_PROXY` and `NO_PROXY`. As in Go, loopback is never proxied.
    pub fn from_environment(server: &Uri) -> Option<Self> {
        let host = server.host()?.trim_matches(['[', ']']);
        if host == "localhost" || host.parse().is_ok_and(|ip: IpAddr| ip.is_loopback()) {
            return None;
        }
        let variable = |name: &str| {
            let values = [name, &name.to_lowercase()].map(std::env::var);
            let mut values = values.into_iter().flatten();
            values.find(|value| !value.is_empty()).unwrap_or_default()
        };
        let matcher = Matcher::builder()
            .https(variable("HTTPS_PROXY"))
            .http(variable("HTTP_PROXY"))
            .no(variable("NO_PROXY"));
        Self::usable(matcher.build().intercept(server)?)
    }

    fn usable(proxy: Intercept) -> Option<Self> {
        let scheme = proxy.uri().scheme_str()?;
        matches!(scheme, "http" | "https" | "socks5" | "socks5h").then_some(Self(proxy))
    }

    pub fn is_tls(&self) -> bool {
        self.0.uri().scheme_str() == Some("https")
    }
}

impl Transport {
    /// A new pool, whose connections all present `certificate`, or all present none.
    pub fn pool(&self, certificate: Option<&Identity>) -> Pool {
        let mut connector = HttpsConnectorBuilder::new()
            .with_tls_config(self.tls(certificate))
            .https_or_http();
        if let Some(name) = &self.name {
            connector =
                connector.with_server_name_resolver(FixedServerNameResolver::new(name.clone()));
        }
        Builder::new(TokioExecutor::new())
            .pool_timer(TokioTimer::new())
            .pool_idle_timeout(IDLE_TIMEOUT)
            .pool_max_idle_per_host(IDLE_CONNECTIONS)
            .http1_max_headers(MOST_HEADERS)
            .http1_max_buf_size(LONGEST_HEAD)
            .build(connector.enable_http1().wrap_connector(self.dialer()))
    }

    fn tls(&self, certificate: Option<&Identity>) -> ClientConfig {
        let trust = self.trust.clone();
        trust.unwrap_or_else(Trust::no_server).client(certificate)
    }

    fn dialer(&self) -> Dialer {
        let mut tcp = HttpConnector::new();
        tcp.enforce_http(false);
        tcp.set_nodelay(true);
        tcp.set_connect_timeout(Some(CONNECT_TIMEOUT));
        tcp.set_keepalive(Some(KEEPALIVE));
        tcp.set_keepalive_interval(Some(KEEPALIVE));
        tcp.set_keepalive_retries(Some(KEEPALIVE_RETRIES));
        let tcp = tcp.map_err(BoxError::from).map_result(within_reserve);
        let Some(Proxy(proxy)) = &self.proxy else {
            return Dialer::new(tcp.map_response(MaybeHttpsStream::Http));
        };
        let address = proxy.uri().clone();
        if matches!(address.scheme_str(), Some("http" | "https")) {
            let mut tunnel = Tunnel::new(address, HttpsConnector::from((tcp, self.tls(None))));
            if let Some(password) = proxy.basic_auth() {
                tunnel = tunnel.with_auth(password.clone());
            }
            return Dialer::new(tunnel.map_err(|error| of_proxy(&error)));
        }
        let with_port = format!("socks5://{}:1080", address.host().unwrap_or_default());
        let with_port = with_port.parse().ok().filter(|_| address.port().is_none());
        let mut socks = SocksV5::new(with_port.unwrap_or(address), tcp);
        if let Some((user, password)) = proxy.raw_auth() {
            socks = socks.with_auth(user.into(), password.into());
        }
        let socks = socks.map_response(MaybeHttpsStream::Http);
        Dialer::new(socks.map_err(|error| of_proxy(&error)))
    }
}

/// Each stream of a client's one connection can take a connection here.
fn within_reserve(
    dialed: Result<TokioIo<TcpStream>, BoxError>,
) -> Result<TokioIo<TcpStream>, BoxError> {
    let tcp = Some(dialed?).filter(|tcp| descriptors::may_keep(tcp.inner(), Claimant::Brief));
    tcp.ok_or_else(|| "too many connections for the limit on open files".into())
}

/// Only the root cause is shown, and it would not say that the proxy is at fault.
fn of_proxy(error: &dyn std::error::Error) -> BoxError {
    format!("through its proxy: {}", super::root_cause(error)).into()
}
