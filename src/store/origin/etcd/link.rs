//! Connections that carry requests for someone else, unread.

use std::sync::Arc;
use std::sync::atomic::Ordering;

use http::header::HOST;
use http::{HeaderValue, Request, Response, Uri};
use hyper::body::Incoming;
use hyper::client::conn::http1;
use hyper::client::conn::http2::SendRequest;
use hyper_util::rt::TokioIo;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::TcpStream;
use tokio::sync::Mutex;
use tonic::body::Body;

use super::connection::{connect, dial, failed, secure};
use super::{Endpoint, Error, Etcd};
use crate::descriptors::{self, Claimant};

/// Unless a call has a token, etcd takes the name in the connection's certificate for its user.
/// This header, which etcd's own JSON gateway sends for the same reason, turns that off.
const DISOWN_CERTIFICATE: &str = "grpcgateway-accept";

/// Dials at the first call, and again after a loss or a failover. etcd never takes a call on it for
/// one of the sidecar's own.
pub struct Link {
    etcd: Arc<Etcd>,
    claimant: Claimant,
    current: Mutex<Option<(Endpoint, SendRequest<Body>)>>,
}

impl Link {
    /// The most that etcd sends on a stream that nobody reads.
    pub const WINDOW: usize = 512 << 10;

    pub fn new(etcd: Arc<Etcd>, claimant: Claimant) -> Self {
        Self {
            etcd,
            claimant,
            current: Mutex::default(),
        }
    }

    /// Sends `request` once: after a failure, nobody knows whether etcd acted on it.
    pub async fn send(&self, mut request: Request<Body>) -> Result<Response<Incoming>, Error> {
        let (endpoint, mut sender) = self.connected().await?;
        let failed = |error: &dyn std::error::Error| Error::Call(format!("{endpoint}: {error}"));
        let mut uri = request.uri().clone().into_parts();
        uri.scheme = Some(endpoint.scheme());
        uri.authority = Some(endpoint.authority().clone());
        *request.uri_mut() = uri.try_into().map_err(|error| failed(&error))?;
        request
            .headers_mut()
            .insert(DISOWN_CERTIFICATE, HeaderValue::from_static("*/*"));
        sender
            .send_request(request)
            .await
            .map_err(|error| failed(&error))
    }

    /// New calls follow the mirror away from a member that hangs or has no leader. A member without
    /// one is still dialled when it is the first to answer: some calls need none.
    async fn connected(&self) -> Result<(Endpoint, SendRequest<Body>), Error> {
        let etcd = &self.etcd;
        let mut current = self.current.lock().await;
        let preferred = &etcd.members[etcd.preferred.load(Ordering::Relaxed)];
        if let Some((endpoint, sender)) = &*current
            && *endpoint == preferred.endpoint
            && !sender.is_closed()
        {
            return Ok((endpoint.clone(), sender.clone()));
        }
        let dialled = etcd.find(|member| async move {
            let tcp = connect_for(&member.endpoint, self.claimant).await?;
            let sender = dial(
                tcp,
                &member.endpoint,
                &etcd.credentials,
                Self::WINDOW as u32,
            )
            .await?;
            Ok((member.endpoint.clone(), sender))
        });
        Ok(current.insert(dialled.await?).clone())
    }
}

impl Etcd {
    /// Sends one request to etcd's HTTP paths, which speak HTTP/1.1, on a connection of its own.
    pub async fn send_http(&self, mut request: Request<Body>) -> Result<Response<Incoming>, Error> {
        let dialled = self.find(|member| async move {
            let (endpoint, tcp) = (
                &member.endpoint,
                connect_for(&member.endpoint, Claimant::Client).await?,
            );
            let sender = match endpoint.is_tls() {
                true => {
                    handshake(secure(tcp, endpoint, &self.credentials, b"http/1.1").await?).await
                }
                false => handshake(tcp).await,
            };
            Ok((endpoint, sender?))
        });
        let (endpoint, mut sender) = dialled.await?;
        *request.uri_mut() = request
            .uri()
            .path_and_query()
            .cloned()
            .map(Uri::from)
            .unwrap_or_default();
        let host = HeaderValue::from_str(endpoint.authority().as_str()).map_err(failed)?;
        request.headers_mut().insert(HOST, host);
        let sent = sender.send_request(request).await;
        sent.map_err(|error| Error::Call(format!("{endpoint}: {error}")))
    }
}

async fn connect_for(endpoint: &Endpoint, claimant: Claimant) -> Result<TcpStream, Error> {
    let tcp = Some(connect(endpoint).await?).filter(|tcp| descriptors::may_keep(tcp, claimant));
    tcp.ok_or_else(|| failed("too many connections for the limit on open files"))
}

async fn handshake(
    io: impl AsyncRead + AsyncWrite + Send + Unpin + 'static,
) -> Result<http1::SendRequest<Body>, Error> {
    let (sender, connection) = http1::handshake(TokioIo::new(io)).await.map_err(failed)?;
    tokio::spawn(connection);
    Ok(sender)
}
