//! One HTTP/2 connection to one member.
//!
//! A connection never redials. So two calls that succeed on it reached the same etcd process, and
//! what was verified about that etcd's history still holds.

use std::sync::Arc;
use std::time::Duration;

use etcd_client::proto::{PbRangeResponse, PbResponseHeader};
use etcd_client::{Channel, Client, ConnectOptions, GetOptions};
use http::Uri;
use hyper::client::conn::http2::{self, SendRequest};
use hyper_util::rt::{TokioExecutor, TokioIo, TokioTimer};
use rustls::pki_types::ServerName;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::TcpStream;
use tokio_rustls::TlsConnector;
use tonic::body::Body;
use tower::util::BoxCloneSyncService;

use super::error::within;
use super::{Endpoint, Error, Key, KeyRange, KeyValue, Revision, Version};
use crate::tls::ClientTls;

/// etcd drops a client that pings more often than every 5 s.
const KEEPALIVE_INTERVAL: Duration = Duration::from_secs(10);
const KEEPALIVE_TIMEOUT: Duration = Duration::from_secs(5);
const PROBE_TIMEOUT: Duration = Duration::from_secs(6);
const RANGE_TIMEOUT: Duration = Duration::from_secs(60);
const STREAM_WINDOW: u32 = 4 << 20;
const CONNECTION_WINDOW: u32 = 32 << 20;

/// How the sidecar proves itself to etcd.
#[derive(Clone, Default)]
pub struct Credentials {
    /// Needed for `https` endpoints.
    pub tls: Option<Arc<ClientTls>>,
    /// A user and a password.
    pub login: Option<(String, String)>,
}

/// What etcd says of itself in every reply.
#[derive(Debug, Default, Clone, Copy, PartialEq, Eq)]
pub struct Header {
    pub cluster_id: u64,
    pub member_id: u64,
    pub revision: Revision,
    pub raft_term: u64,
}

impl Header {
    pub(super) fn of(header: Option<PbResponseHeader>) -> Result<Self, Error> {
        let header = header.ok_or_else(|| Error::Call("etcd's reply has no header".into()))?;
        Ok(Self {
            cluster_id: header.cluster_id,
            member_id: header.member_id,
            revision: Revision(header.revision),
            raft_term: header.raft_term,
        })
    }
}

/// Clones share the connection, which closes with the last of them.
#[derive(Clone)]
pub struct Connection(Arc<Inner>);

struct Inner {
    client: Client,
    endpoint: Endpoint,
    version: Version,
    probe_key: Key,
}

impl Connection {
    pub(super) async fn open(
        endpoint: &Endpoint,
        credentials: &Credentials,
        probe_key: Key,
    ) -> Result<Self, Error> {
        let sender = dial(endpoint, credentials.tls.as_deref()).await?;
        let mut options = ConnectOptions::new().with_require_leader(true);
        if let Some((user, password)) = &credentials.login {
            options = options
                .with_user(user, password)
                .with_auto_token_refresh(true);
        }
        let mut client =
            Client::from_channel(channel(sender, endpoint.clone()), Some(options)).await?;
        let version = match client.status().await.map_err(Error::from) {
            Ok(status) => Version::parse(status.version()),
            Err(Error::Denied(_)) if credentials.login.is_some() || endpoint.is_tls() => {
                Version::GUARDED_STATUS
            }
            Err(error) => return Err(error),
        };
        Ok(Self(Arc::new(Inner {
            client,
            endpoint: endpoint.clone(),
            version,
            probe_key,
        })))
    }

    pub(super) fn is(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }

    pub fn endpoint(&self) -> &Endpoint {
        &self.0.endpoint
    }

    pub(super) fn version(&self) -> Version {
        self.0.version
    }

    pub(super) fn client(&self) -> &Client {
        &self.0.client
    }

    /// etcd's revision now, linearizably. Counting one key costs etcd next to nothing.
    pub async fn probe(&self) -> Result<Header, Error> {
        let mut client = self.0.client.kv_client();
        let call = client.get(
            self.0.probe_key.to_vec(),
            Some(GetOptions::new().with_count_only()),
        );
        Header::of(within(PROBE_TIMEOUT, call).await?.0.header)
    }

    /// One key as it was at `revision`.
    pub async fn get(&self, key: &Key, revision: Revision) -> Result<Option<KeyValue>, Error> {
        let options = GetOptions::new().with_revision(revision.0);
        let reply = self
            .range(&KeyRange::single(key.clone()), options, usize::MAX)
            .await?;
        Ok(reply.kvs.into_iter().next().map(KeyValue::from))
    }

    /// How many keys `range` held at `revision`.
    pub async fn count(&self, range: &KeyRange, revision: Revision) -> Result<usize, Error> {
        if range.is_empty() {
            return Ok(0);
        }
        let options = GetOptions::new()
            .with_revision(revision.0)
            .with_count_only();
        Ok(self
            .range(range, options, usize::MAX)
            .await?
            .count
            .try_into()
            .unwrap_or(0))
    }

    pub(super) async fn range(
        &self,
        range: &KeyRange,
        options: GetOptions,
        max_bytes: usize,
    ) -> Result<PbRangeResponse, Error> {
        let (key, end) = range.to_wire();
        let mut client = self
            .0
            .client
            .kv_client()
            .max_decoding_message_size(max_bytes);
        Ok(within(
            RANGE_TIMEOUT,
            client.get(key, Some(options.with_range(end))),
        )
        .await?
        .0)
    }
}

/// Opens an HTTP/2 connection that ends when its sender and its streams are gone.
pub(super) async fn dial(
    endpoint: &Endpoint,
    tls: Option<&ClientTls>,
) -> Result<SendRequest<Body>, Error> {
    let failed = |error: &dyn std::fmt::Display| Error::Connect(error.to_string());
    let tcp = TcpStream::connect((endpoint.host(), endpoint.port()))
        .await
        .map_err(|e| failed(&e))?;
    tcp.set_nodelay(true).map_err(|e| failed(&e))?;
    if !endpoint.is_tls() {
        return handshake(tcp).await;
    }
    let tls = tls.ok_or_else(|| failed(&"an https endpoint needs --etcd-cafile"))?;
    let name = ServerName::try_from(endpoint.host().to_owned()).map_err(|e| failed(&e))?;
    let stream = TlsConnector::from(tls.config()).connect(name, tcp).await;
    handshake(stream.map_err(|e| failed(&format_args!("TLS handshake: {e}")))?).await
}

async fn handshake(
    io: impl AsyncRead + AsyncWrite + Send + Unpin + 'static,
) -> Result<SendRequest<Body>, Error> {
    let (sender, connection) = http2::Builder::new(TokioExecutor::new())
        .timer(TokioTimer::new())
        .keep_alive_interval(KEEPALIVE_INTERVAL)
        .keep_alive_timeout(KEEPALIVE_TIMEOUT)
        .initial_stream_window_size(STREAM_WINDOW)
        .initial_connection_window_size(CONNECTION_WINDOW)
        .handshake(TokioIo::new(io))
        .await
        .map_err(|error| Error::Connect(error.to_string()))?;
    tokio::spawn(connection);
    Ok(sender)
}

fn channel(sender: SendRequest<Body>, endpoint: Endpoint) -> Channel {
    let service = tower::service_fn(move |mut request: http::Request<Body>| {
        let mut sender = sender.clone();
        let mut uri = request.uri().clone().into_parts();
        uri.scheme = Some(endpoint.scheme());
        uri.authority = Some(endpoint.authority().clone());
        async move {
            *request.uri_mut() = Uri::from_parts(uri)?;
            Ok::<_, tower::BoxError>(sender.send_request(request).await?.map(Body::new))
        }
    });
    Channel::Custom(BoxCloneSyncService::new(service))
}
