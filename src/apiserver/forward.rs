//! Passes a request to kube-apiserver under its caller's identity, streaming both ways.

mod headers;
mod watch;

use std::sync::Arc;

use http::request::Parts;
use http::{HeaderValue, Method, Request, Response, StatusCode};
use hyper::body::Incoming;
use hyper::upgrade::OnUpgrade;
use hyper_util::rt::TokioIo;
use tonic::body::Body;

pub use self::headers::wants_upgrade;
use crate::access::{Credential, Notes, Peer, impersonates};
use crate::api::status::Status;
use crate::apiserver::{ApiServer, Sender};
use crate::metrics;
use crate::net::Lifecycle;

/// Why kube-apiserver must answer. It feeds `Cache-Status` and a metric.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Why {
    /// Any method but GET.
    Write,
    Upgrade,
    Impersonation,
    /// Only kube-apiserver knows whether it admits callers with no credentials.
    Anonymous,
    /// Discovery, OpenAPI, and every other path that names no resource.
    NonResource,
    /// A subresource, or a resource that is virtual, aggregated or unknown.
    NotStored,
    /// A value is encrypted, needs conversion or has unknown fields, or its resource is excluded.
    Unservable,
    Accept,
    /// kube-apiserver may know a newer option, and otherwise has the right words for the fault.
    Invalid,
}

impl Why {
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Write => "write",
            Self::Upgrade => "upgrade",
            Self::Impersonation => "impersonation",
            Self::Anonymous => "anonymous",
            Self::NonResource => "non-resource",
            Self::NotStored => "not-stored",
            Self::Unservable => "unservable",
            Self::Accept => "accept",
            Self::Invalid => "invalid",
        }
    }
}

pub struct Forwarder {
    pub apiserver: Arc<ApiServer>,
    /// Whether the sidecar may impersonate callers who have a certificate.
    pub impersonate: bool,
    pub lifecycle: Lifecycle,
}

impl Forwarder {
    /// Whether this request's caller can be named to kube-apiserver at all.
    pub fn can_carry(&self, request: &Parts) -> bool {
        self.impersonate || !matches!(Credential::of(request), Credential::Certificate(_))
    }

    pub async fn send(
        &self,
        request: &mut Parts,
        body: Incoming,
        why: Why,
    ) -> Result<Response<Body>, Status> {
        if request.method == Method::CONNECT {
            return Err(Status::unknown_method());
        }
        let mut outgoing = Request::new(Body::new(body));
        *outgoing.method_mut() = request.method.clone();
        *outgoing.uri_mut() = request.uri.clone();
        *outgoing.headers_mut() = headers::for_apiserver(&request.headers);
        if let Some(address) = request
            .extensions
            .get()
            .and_then(|peer: &Peer| peer.address)
        {
            headers::add_source(outgoing.headers_mut(), address);
        }
        let sender = self.identify(request, &mut outgoing, why)?;
        metrics::FORWARDED.with_label_values(&[why.as_str()]).inc();
        let sent = self.apiserver.send(sender, outgoing).await;
        let mut response =
            sent.map_err(|error| Status::unavailable(format!("cannot forward this: {error}")))?;

        let switches = response.status() == StatusCode::SWITCHING_PROTOCOLS;
        if switches && let Some(caller) = request.extensions.remove::<OnUpgrade>() {
            let tunnel = tunnel(caller, hyper::upgrade::on(&mut response));
            self.lifecycle.connections.spawn(tunnel);
        }
        let (mut head, body) = response.into_parts();
        headers::strip_hops(&mut head.headers, switches);
        let route = format!("watchcache; fwd=miss; detail=apiserver-{}", why.as_str());
        if let Ok(route) = HeaderValue::try_from(route) {
            head.headers.append("cache-status", route);
        }
        let body = match head.status == StatusCode::OK && watch::is_watch(request) {
            true => watch::until(self.lifecycle.draining.child_token(), &head.headers, body),
            false => Body::new(body),
        };
        // A new head, so that nothing of the upstream connection comes along in its extensions.
        let mut response = Response::new(body);
        (*response.status_mut(), *response.headers_mut()) = (head.status, head.headers);
        Ok(response)
    }

    /// The sidecar's own credentials go out only beside the name of the user whom it impersonates.
    fn identify(
        &self,
        request: &Parts,
        outgoing: &mut Request<Body>,
        why: Why,
    ) -> Result<Sender, Status> {
        let user = match Credential::of(request) {
            Credential::Token(_) | Credential::None => return Ok(Sender::Nobody),
            Credential::Expired => return Err(Status::unauthorized()),
            Credential::Certificate(user) => user,
        };
        if let Some(notes) = request.extensions.get::<Arc<Notes>>() {
            notes.note_user(user);
        }
        if impersonates(&request.headers) {
            return Err(Status::forbidden(
                "a caller with a client certificate cannot impersonate through watchcache; use a token, or ask kube-apiserver",
            ));
        }
        if !self.impersonate {
            return Err(Status::forbidden(format!(
                "only kube-apiserver can answer this ({}), and a client certificate cannot be forwarded; \
                 use a token, or start watchcache with --forward-by-impersonation",
                why.as_str()
            )));
        }
        headers::impersonate(outgoing.headers_mut(), user)?;
        Ok(Sender::Sidecar)
    }
}

async fn tunnel(caller: OnUpgrade, apiserver: OnUpgrade) {
    let joined = async {
        let (caller, apiserver) = tokio::try_join!(caller, apiserver)?;
        tokio::io::copy_bidirectional(&mut TokioIo::new(caller), &mut TokioIo::new(apiserver))
            .await?;
        Ok::<_, tower::BoxError>(())
    };
    if let Err(error) = joined.await {
        tracing::debug!(%error, "an upgraded connection ended with an error");
    }
}
