//! Passes a request to kube-apiserver under its caller's identity, streaming both ways.

mod headers;
mod watch;

use std::net::IpAddr;
use std::sync::Arc;

use http::request::Parts;
use http::{HeaderValue, Method, Request, Response, StatusCode};
use hyper::body::Incoming;
use hyper::upgrade::OnUpgrade;
use hyper_util::rt::TokioIo;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;
use tonic::body::Body;

pub use self::headers::wants_upgrade;
use super::transport::MOST_HEADERS;
use super::{ApiServer, Sender, UserInfo};
use crate::api::status::Status;
use crate::metrics;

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

    /// For a caller whose request cannot be forwarded after all.
    pub fn explanation(self) -> &'static str {
        match self {
            Self::Write => "it is a write",
            Self::Upgrade => "it upgrades its connection",
            Self::Impersonation => "it impersonates",
            Self::Anonymous => "it has no credentials",
            Self::NonResource | Self::NotStored => "etcd does not hold what it names",
            Self::Unservable => "watchcache cannot read what etcd holds",
            Self::Accept => "watchcache writes none of the media types that it accepts",
            Self::Invalid => "it is malformed",
        }
    }
}

/// Who sent a request, as far as the request itself cannot tell kube-apiserver.
pub struct Caller<'a> {
    pub address: Option<IpAddr>,
    /// The user of its client certificate. Without one, its own headers say who it is.
    pub certified: Option<&'a UserInfo>,
}

/// The sidecar's own credentials go out only beside the name of the user whom it impersonates.
pub struct Forwarder {
    pub apiserver: Arc<ApiServer>,
    /// Whether the sidecar may impersonate callers who have a certificate.
    pub impersonate: bool,
    /// Once cancelled, each watch ends after its current event.
    pub draining: CancellationToken,
    /// Runs the upgraded connections.
    pub tunnels: TaskTracker,
}

impl Forwarder {
    pub async fn send(
        &self,
        request: &mut Parts,
        body: Incoming,
        caller: Caller<'_>,
        why: Why,
    ) -> Result<Response<Body>, Status> {
        if request.method == Method::CONNECT {
            return Err(Status::unknown_method());
        }
        if request.headers.keys_len() > MOST_HEADERS {
            return Err(Status::bad_request(format!(
                "cannot forward a request with more than {MOST_HEADERS} different headers"
            )));
        }
        let mut outgoing = Request::new(Body::new(body));
        *outgoing.method_mut() = request.method.clone();
        *outgoing.uri_mut() = request.uri.clone();
        *outgoing.headers_mut() = headers::for_apiserver(&request.headers);
        if let Some(address) = caller.address {
            headers::add_source(outgoing.headers_mut(), address);
        }
        let sender = self.identify(&caller, &mut outgoing, why)?;
        metrics::FORWARDED.with_label_values(&[why.as_str()]).inc();
        let sent = self.apiserver.send(sender, outgoing).await;
        let mut response =
            sent.map_err(|error| Status::unavailable(format!("cannot forward this: {error}")))?;

        let switches = response.status() == StatusCode::SWITCHING_PROTOCOLS;
        if switches && let Some(caller) = request.extensions.remove::<OnUpgrade>() {
            let tunnel = tunnel(caller, hyper::upgrade::on(&mut response));
            self.tunnels.spawn(tunnel);
        }
        let (mut head, body) = response.into_parts();
        headers::strip_hops(&mut head.headers, switches);
        let route = format!("watchcache; fwd=miss; detail=apiserver-{}", why.as_str());
        if let Ok(route) = HeaderValue::try_from(route) {
            head.headers.append("cache-status", route);
        }
        let body = match head.status == StatusCode::OK && watch::is_watch(request) {
            true => watch::until(self.draining.child_token(), &head.headers, body),
            false => Body::new(body),
        };
        // A new head, so that nothing of the upstream connection comes along in its extensions.
        let mut response = Response::new(body);
        (*response.status_mut(), *response.headers_mut()) = (head.status, head.headers);
        Ok(response)
    }

    fn identify(
        &self,
        caller: &Caller<'_>,
        outgoing: &mut Request<Body>,
        why: Why,
    ) -> Result<Sender, Status> {
        let Some(user) = caller.certified else {
            return Ok(Sender::Nobody);
        };
        if !self.impersonate {
            return Err(certificate_refusal(user, why));
        }
        headers::impersonate(outgoing.headers_mut(), user)?;
        Ok(Sender::Sidecar)
    }
}

fn certificate_refusal(user: &UserInfo, why: Why) -> Status {
    let (name, groups) = (&user.username, &user.groups);
    Status::forbidden(format!(
        "only kube-apiserver can answer this ({}), and watchcache cannot pass a client certificate on to it. \
         Do one of these: (1) send this to kube-apiserver's own address, with kubectl --server or helm --kube-apiserver; \
         (2) use a kubeconfig that has a bearer token and no certificate, such as one from `kubectl create token`; \
         (3) start watchcache with --forward-by-impersonation, and let its user impersonate the user {name:?} and the \
         groups {groups:?} as in deploy/rbac/impersonation.yaml, which gives watchcache all of their rights",
        why.as_str()
    ))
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
