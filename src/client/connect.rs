//! The way to a server: its address, TLS and credentials.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;
use std::{fmt, io};

use http::Uri;
use http::uri::Authority;
use hyper_util::rt::TokioIo;
use rustls::pki_types::ServerName;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::{TcpStream, UnixStream};
use tokio_rustls::TlsConnector;
use tonic::metadata::AsciiMetadataValue;
use tonic::transport::{Channel, Endpoint};

use super::detector::Detectors;
use super::{Error, ErrorKind};
use crate::proto::v1::watch_cache_client::WatchCacheClient;
use crate::tls::{ClientTls, KeyPair};

const DEFAULT_PORT: u16 = 9380;
/// For a connection to open, between pings, and for a ping's answer.
const PATIENCE: Duration = Duration::from_secs(10);
const STREAM_WINDOW: u32 = 2 << 20;
const CONNECTION_WINDOW: u32 = 32 << 20;

/// A connection to a sidecar's gRPC port. It dials at the first call, and again whenever it must.
/// Clones share it.
#[derive(Clone)]
pub struct Client {
    channel: Channel,
    server: Arc<str>,
    token: Option<Arc<Token>>,
    pub(super) detectors: Detectors,
}

/// The settings of a [`Client`].
///
/// ```no_run
/// # fn example() -> Result<(), watchcache::client::Error> {
/// let client = watchcache::client::Client::builder("https://watchcache.kube-system:9380")
///     .certificate_authority("/etc/watchcache/ca.crt")
///     .token_file("/var/run/secrets/kubernetes.io/serviceaccount/token")
///     .build()?;
/// # Ok(())
/// # }
/// ```
#[must_use]
pub struct ClientBuilder {
    server: String,
    authority: Option<PathBuf>,
    identity: Option<KeyPair>,
    token: Option<Token>,
}

enum Token {
    Text(String),
    File(PathBuf),
}

enum Route {
    Unix(PathBuf),
    Tcp(String, u16, Option<(ClientTls, ServerName<'static>)>),
}

trait Socket: AsyncRead + AsyncWrite + Send + Unpin {}
impl<T: AsyncRead + AsyncWrite + Send + Unpin> Socket for T {}

impl Client {
    /// A client with no credentials. See [`builder`](Self::builder) for the forms of `server`.
    pub fn new(server: &str) -> Result<Self, Error> {
        Self::builder(server).build()
    }

    /// `server` is `http://HOST:PORT`, `https://HOST:PORT`, `unix:PATH`, or `HOST:PORT`, which
    /// uses TLS if an authority is given. The port defaults to 9380.
    pub fn builder(server: &str) -> ClientBuilder {
        ClientBuilder {
            server: server.trim().into(),
            authority: None,
            identity: None,
            token: None,
        }
    }

    pub(crate) fn channel(&self) -> Channel {
        self.channel.clone()
    }

    /// etcd bounds the size of an object, so the client does not.
    pub(crate) fn stub(&self) -> WatchCacheClient<Channel> {
        WatchCacheClient::new(self.channel()).max_decoding_message_size(usize::MAX)
    }

    /// `message` with the caller's token.
    pub(crate) fn request<M>(&self, message: M) -> Result<tonic::Request<M>, Error> {
        let mut request = tonic::Request::new(message);
        if let Some(token) = &self.token {
            let header = token.header()?;
            request.metadata_mut().insert("authorization", header);
        }
        Ok(request)
    }

    /// For `map_err` on a call.
    pub(crate) fn failed(&self) -> impl Fn(tonic::Status) -> Error {
        |status| Error::of_call(&self.server, &status)
    }
}

impl fmt::Debug for Client {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Client").field(&self.server).finish()
    }
}

impl ClientBuilder {
    /// The PEM file of the authority that signed the server's certificate. TLS needs it.
    pub fn certificate_authority(mut self, file: impl Into<PathBuf>) -> Self {
        self.authority = Some(file.into());
        self
    }

    /// The PEM files of a client certificate and its key. Like the authority's, they are read again
    /// for the first connection after they change.
    pub fn client_certificate(mut self, file: impl Into<PathBuf>, key: impl Into<PathBuf>) -> Self {
        let (certificate, key) = (file.into(), key.into());
        self.identity = Some(KeyPair { certificate, key });
        self
    }

    /// A bearer token. It is sent only over TLS or a Unix socket.
    pub fn token(mut self, token: impl Into<String>) -> Self {
        self.token = Some(Token::Text(token.into()));
        self
    }

    /// A file with a bearer token. It is read for each call, so the token may rotate.
    pub fn token_file(mut self, file: impl Into<PathBuf>) -> Self {
        self.token = Some(Token::File(file.into()));
        self
    }

    /// Checks the settings and reads the files, without dialling.
    ///
    /// # Panics
    ///
    /// Outside a Tokio runtime.
    pub fn build(self) -> Result<Client, Error> {
        let (route, origin) = self.route().map_err(|why| {
            let message = format!("cannot use the server {:?}: {why}", self.server);
            Error::new(ErrorKind::Settings, message)
        })?;
        self.token.as_ref().map(Token::header).transpose()?;
        let route = Arc::new(route);
        let dial = tower::service_fn(move |_: Uri| {
            let route = route.clone();
            Box::pin(async move { route.dial().await.map(TokioIo::new) })
        });
        // The route does the dialling and TLS, so only the origin is ever used.
        let channel = Endpoint::from_static("http://localhost")
            .origin(origin)
            .connect_timeout(PATIENCE)
            .http2_keep_alive_interval(PATIENCE)
            .keep_alive_timeout(PATIENCE)
            .initial_stream_window_size(STREAM_WINDOW)
            .initial_connection_window_size(CONNECTION_WINDOW)
            .connect_with_connector_lazy(dial);
        Ok(Client {
            channel,
            server: self.server.into(),
            token: self.token.map(Arc::new),
            detectors: Detectors::from_environment()?,
        })
    }

    fn route(&self) -> Result<(Route, Uri), Box<dyn std::error::Error>> {
        const FORMS: &str = "write HOST:PORT, http://HOST:PORT, https://HOST:PORT or unix:PATH";
        let has_certificates = self.authority.is_some() || self.identity.is_some();
        if let Some(path) = self.server.strip_prefix("unix:") {
            if has_certificates {
                return Err("a Unix socket has no TLS, so it takes no certificates".into());
            }
            let path = path.strip_prefix("//").unwrap_or(path);
            let origin = Uri::from_static("http://localhost");
            return Ok((Route::Unix(path.into()), origin));
        }
        let (scheme, rest) = match self.server.split_once("://") {
            Some(parts) => parts,
            None if has_certificates => ("https", &*self.server),
            None => ("http", &*self.server),
        };
        let address: Authority = rest.trim_end_matches('/').parse().map_err(|_| FORMS)?;
        let port = match address.port_u16() {
            Some(port) if !address.host().is_empty() && !rest.contains('@') => port,
            None if address.as_str() == address.host() => DEFAULT_PORT,
            _ => return Err(FORMS.into()),
        };
        let host = address.host().trim_matches(['[', ']']).to_owned();
        let tls = match (scheme, &self.authority) {
            ("https", Some(authority)) => Some((
                ClientTls::client(authority.clone(), self.identity.clone())?,
                ServerName::try_from(host.clone())?,
            )),
            ("https", None) => return Err("TLS needs a certificate authority".into()),
            ("http", _) if has_certificates || self.token.is_some() => {
                return Err("credentials need https:// and a certificate authority".into());
            }
            ("http", _) => None,
            _ => return Err(FORMS.into()),
        };
        let origin = format!("{scheme}://{address}").parse()?;
        Ok((Route::Tcp(host, port, tls), origin))
    }
}

impl Route {
    async fn dial(&self) -> io::Result<Box<dyn Socket>> {
        let (stream, tls) = match self {
            Self::Unix(path) => return Ok(Box::new(UnixStream::connect(path).await?)),
            Self::Tcp(host, port, tls) => (TcpStream::connect((&**host, *port)).await?, tls),
        };
        stream.set_nodelay(true)?;
        let Some((tls, name)) = tls else {
            return Ok(Box::new(stream));
        };
        let connector = TlsConnector::from(tls.config());
        Ok(Box::new(connector.connect(name.clone(), stream).await?))
    }
}

impl Token {
    fn header(&self) -> Result<AsciiMetadataValue, Error> {
        let fault = |why: &dyn fmt::Display| {
            let message = match self {
                Self::Text(_) => format!("cannot use the token: {why}"),
                Self::File(path) => format!("cannot use the token in {path:?}: {why}"),
            };
            Error::new(ErrorKind::Settings, message)
        };
        let text = match self {
            Self::Text(text) => text.clone(),
            Self::File(path) => std::fs::read_to_string(path).map_err(|error| fault(&error))?,
        };
        if text.trim().is_empty() {
            return Err(fault(&"it is empty"));
        }
        let mut header = AsciiMetadataValue::try_from(format!("Bearer {}", text.trim()))
            .map_err(|_| fault(&"it is not one line of text"))?;
        header.set_sensitive(true);
        Ok(header)
    }
}
