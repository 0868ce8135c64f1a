//! A connection that carries calls for someone else, as opaque HTTP/2 streams.

use std::sync::Arc;
use std::sync::atomic::Ordering;

use http::{HeaderValue, Request, Response};
use hyper::body::Incoming;
use hyper::client::conn::http2::SendRequest;
use tokio::sync::Mutex;
use tonic::body::Body;

use super::connection::dial;
use super::{Endpoint, Error, Upstream};

/// Unless a call has a token, etcd takes the name in the connection's certificate for its user.
/// This header, which etcd's own JSON gateway sends for the same reason, turns that off.
const DISOWN_CERTIFICATE: &str = "grpcgateway-accept";

/// Dials at the first call, and again after a loss or a failover. etcd never takes a call on it for
/// one of the sidecar's own.
pub struct Link {
    upstream: Arc<Upstream>,
    current: Mutex<Option<(Endpoint, SendRequest<Body>)>>,
}

impl Link {
    pub fn new(upstream: Arc<Upstream>) -> Self {
        Self {
            upstream,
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
        let upstream = &self.upstream;
        let mut current = self.current.lock().await;
        let preferred = &upstream.members[upstream.preferred.load(Ordering::Relaxed)];
        if let Some((endpoint, sender)) = &*current
            && *endpoint == preferred.endpoint
            && !sender.is_closed()
        {
            return Ok((endpoint.clone(), sender.clone()));
        }
        let dialled = upstream.find(|member| async move {
            let sender = dial(&member.endpoint, upstream.credentials.tls.as_deref()).await?;
            Ok((member.endpoint.clone(), sender))
        });
        Ok(current.insert(dialled.await?).clone())
    }
}
