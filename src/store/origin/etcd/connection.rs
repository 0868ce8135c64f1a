//! One HTTP/2 connection to one member.
//!
//! A connection never redials. So two calls that succeed on it reached the same etcd process, and
//! what was verified about that etcd's history still holds.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use etcd_client::proto::{PbRangeResponse, PbResponseHeader};
use etcd_client::{Channel, Client, ConnectOptions, GetOptions};
use http::Uri;
use hyper::client::conn::http2::{self, SendRequest};
use hyper_util::rt::{TokioExecutor, TokioIo, TokioTimer};
use rustls::pki_types::ServerName;
use tokio::io::{AsyncRead, AsyncWrite, BufReader};
use tokio::net::TcpStream;
use tokio_rustls::TlsConnector;
use tokio_rustls::client::TlsStream;
use tonic::body::Body;
use tower::util::BoxCloneSyncService;

use super::watch::Watch;
use super::{Endpoint, Version};
use crate::store::origin::error::within;
use crate::store::origin::{self, Error, Header, Page};
use crate::store::{Key, KeyRange, KeyValue, Revision};
use crate::tls::ClientTls;

/// etcd drops a client that pings more often than every 5 s.
const KEEPALIVE_INTERVAL: Duration = Duration::from_secs(10);
const KEEPALIVE_TIMEOUT: Duration = Duration::from_secs(5);
const PROBE_TIMEOUT: Duration = Duration::from_secs(6);
const RANGE_TIMEOUT: Duration = Duration::from_secs(60);
/// A heavier reply is refused unread, unless it is one value.
const MAX_PAGE_BYTES: usize = 64 << 20;
const STREAM_WINDOW: u32 = 2 << 20;
const CONNECTION_WINDOW: u32 = 32 << 20;
/// Without one, a list takes a system call for each frame of HTTP/2, or for each 4 KiB of TLS.
const READ_BUFFER: usize = 128 << 10;

/// How the sidecar proves itself to etcd.
#[derive(Clone, Default)]
pub struct Credentials {
    /// Needed for `https` endpoints.
    pub tls: Option<Arc<ClientTls>>,
    /// A user and a password.
    pub login: Option<(String, String)>,
}

impl Header {
    pub fn of(header: Option<PbResponseHeader>) -> Result<Self, Error> {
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
        let tcp = BufReader::with_capacity(READ_BUFFER, connect(endpoint).await?);
        let sender = dial(tcp, endpoint, credentials, STREAM_WINDOW).await?;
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

    pub(super) fn version(&self) -> Version {
        self.0.version
    }

    pub(super) fn client(&self) -> &Client {
        &self.0.client
    }

    /// The member has applied the revision, so the read need not ask the leader.
    async fn read(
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
            client.get(key, Some(options.with_range(end).with_serializable())),
        )
        .await?
        .0)
    }
}

impl fmt::Display for Connection {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.endpoint.fmt(f)
    }
}

#[tonic::async_trait]
impl origin::Connection for Connection {
    /// Counting one key costs etcd next to nothing.
    async fn probe(&self) -> Result<Header, Error> {
        let mut client = self.0.client.kv_client();
        let call = client.get(
            self.0.probe_key.to_vec(),
            Some(GetOptions::new().with_count_only()),
        );
        Header::of(within(PROBE_TIMEOUT, call).await?.0.header)
    }

    async fn range(
        &self,
        range: &KeyRange,
        revision: Revision,
        limit: usize,
    ) -> Result<Page, Error> {
        let options = GetOptions::new()
            .with_revision(revision.0)
            .with_limit(limit as i64);
        let max_bytes = if limit == 1 {
            usize::MAX
        } else {
            MAX_PAGE_BYTES
        };
        let reply = self.read(range, options, max_bytes).await?;
        let at_least = reply.kvs.len() + usize::from(reply.more);
        Ok(Page {
            count: at_least.max(reply.count.try_into().unwrap_or(0)),
            values: reply.kvs.into_iter().map(KeyValue::from).collect(),
        })
    }

    async fn count(&self, range: &KeyRange, revision: Revision) -> Result<usize, Error> {
        if range.is_empty() {
            return Ok(0);
        }
        let options = GetOptions::new()
            .with_revision(revision.0)
            .with_count_only();
        let reply = self.read(range, options, MAX_PAGE_BYTES).await?;
        Ok(reply.count.try_into().unwrap_or(0))
    }

    async fn watch(
        &self,
        range: KeyRange,
        after: Revision,
        with_previous: bool,
    ) -> Result<Box<dyn origin::Watch>, Error> {
        Ok(Box::new(
            Watch::open(self, range, after, with_previous).await?,
        ))
    }
}

pub(super) fn failed(error: impl fmt::Display) -> Error {
    Error::Connect(error.to_string())
}

pub(super) async fn connect(endpoint: &Endpoint) -> Result<TcpStream, Error> {
    let tcp = TcpStream::connect((endpoint.host(), endpoint.port()))
        .await
        .map_err(failed)?;
    tcp.set_nodelay(true).map_err(failed)?;
    Ok(tcp)
}

/// Opens an HTTP/2 connection that ends when its sender and its streams are gone. etcd may send
/// `window` bytes on a stream that nobody reads.
pub(super) async fn dial(
    tcp: impl AsyncRead + AsyncWrite + Send + Unpin + 'static,
    endpoint: &Endpoint,
    credentials: &Credentials,
    window: u32,
) -> Result<SendRequest<Body>, Error> {
    match endpoint.is_tls() {
        true => handshake(secure(tcp, endpoint, credentials, b"h2").await?, window).await,
        false => handshake(tcp, window).await,
    }
}

pub(super) async fn secure<T: AsyncRead + AsyncWrite + Unpin>(
    tcp: T,
    endpoint: &Endpoint,
    credentials: &Credentials,
    protocol: &[u8],
) -> Result<TlsStream<T>, Error> {
    let tls = credentials.tls.as_ref();
    let tls = tls.ok_or_else(|| failed("an https endpoint needs --etcd-cafile"))?;
    let name = ServerName::try_from(endpoint.host().to_owned()).map_err(failed)?;
    let connector = TlsConnector::from(tls.config());
    let stream = connector
        .with_alpn(vec![protocol.to_vec()])
        .connect(name, tcp)
        .await;
    stream.map_err(|error| failed(format_args!("TLS handshake: {error}")))
}

async fn handshake(
    io: impl AsyncRead + AsyncWrite + Send + Unpin + 'static,
    window: u32,
) -> Result<SendRequest<Body>, Error> {
    let (sender, connection) = http2::Builder::new(TokioExecutor::new())
        .timer(TokioTimer::new())
        .keep_alive_interval(KEEPALIVE_INTERVAL)
        .keep_alive_timeout(KEEPALIVE_TIMEOUT)
        .initial_stream_window_size(window)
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
