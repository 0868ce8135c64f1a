//! Passes etcd's HTTP paths on: `/health`, `/version`, `/metrics` and the JSON gateway under `/v3`.

use std::sync::Arc;

use futures_util::StreamExt;
use http::header::{
    ACCEPT, CONNECTION, CONTENT_TYPE, HOST, ORIGIN, TE, TRANSFER_ENCODING, UPGRADE,
    X_CONTENT_TYPE_OPTIONS,
};
use http::request::Parts;
use http::{HeaderMap, HeaderValue, Request, StatusCode};
use http_body_util::{BodyStream, StreamBody};
use hyper::body::Incoming;
use percent_encoding::percent_decode_str;
use tonic::body::Body;
use tonic::{Code, Status};

use super::{Callers, Port, Response, unavailable};
use crate::access::names_this_machine;

/// Calls that may never end by themselves, so a shutdown does not wait for them.
const ENDLESS: [&str; 5] = [
    "/watch",
    "/lease/keepalive",
    "/lock/lock",
    "/election/campaign",
    "/election/observe",
];

impl Port {
    pub(super) async fn pass_http(self: Arc<Self>, head: Parts, body: Incoming) -> Response {
        self.try_pass(head, body).await.unwrap_or_else(|refusal| {
            let mut response = Response::new(Body::new(format!("{}\n", refusal.message())));
            *response.status_mut() = match refusal.code() {
                Code::Unauthenticated => StatusCode::UNAUTHORIZED,
                Code::PermissionDenied => StatusCode::FORBIDDEN,
                Code::Unimplemented => StatusCode::NOT_IMPLEMENTED,
                _ => StatusCode::SERVICE_UNAVAILABLE,
            };
            let headers = response.headers_mut();
            headers.insert(
                CONTENT_TYPE,
                HeaderValue::from_static("text/plain; charset=utf-8"),
            );
            headers.insert(X_CONTENT_TYPE_OPTIONS, HeaderValue::from_static("nosniff"));
            response
        })
    }

    async fn try_pass(&self, mut head: Parts, body: Incoming) -> Result<Response, Status> {
        self.admit(&head)?;
        // etcd lets any origin read its replies, and never sees the Host that it would check.
        let is_rebound =
            matches!(self.settings.callers, Callers::Local) && !names_this_machine(&head);
        if is_rebound || head.headers.contains_key(ORIGIN) {
            return Err(Status::permission_denied(
                "watchcache: this port serves no web pages: send no Origin header, \
                 and on loopback a Host that is localhost or a loopback address",
            ));
        }
        let path = percent_decode_str(head.uri.path())
            .decode_utf8_lossy()
            .into_owned();
        if head.headers.contains_key(UPGRADE) && path.starts_with("/v3") {
            return Err(Status::unimplemented(
                "watchcache: this port passes no WebSocket on; use gRPC, or a plain POST",
            ));
        }
        // That API takes the name in the connection's certificate for its user, whatever it is told.
        if self.etcd.has_credentials() && path.split('/').any(|part| part == "v2") {
            return Err(Status::permission_denied(
                "watchcache: etcd would take a v2 request for the sidecar's own",
            ));
        }
        strip_hops(&mut head.headers);
        // The gateway passes this header on, and only then is a call not taken for etcd's own.
        if head.headers.get(ACCEPT).is_none_or(HeaderValue::is_empty) {
            head.headers.insert(ACCEPT, HeaderValue::from_static("*/*"));
        }
        let permit = match path.ends_with("/kv/range") {
            true => self.store.queue_list().await,
            false => None,
        };
        let mut request = Request::new(Body::new(body));
        (
            *request.method_mut(),
            *request.uri_mut(),
            *request.headers_mut(),
        ) = (head.method, head.uri, head.headers);
        let is_endless = ENDLESS.iter().any(|call| path.ends_with(call));
        let stop = if is_endless {
            self.draining.child_token()
        } else {
            Default::default()
        };
        let reply = stop.run_until_cancelled(self.etcd.send_http(request)).await;
        let reply = reply.ok_or_else(|| Status::unavailable("watchcache: shutting down"))?;
        let (mut head, body) = reply.map_err(unavailable)?.into_parts();
        strip_hops(&mut head.headers);

        let frames = BodyStream::new(body).take_until(stop.cancelled_owned());
        let mut response = Response::new(Body::new(StreamBody::new(frames.inspect(move |_| {
            let _kept = &permit;
        }))));
        (*response.status_mut(), *response.headers_mut()) = (head.status, head.headers);
        Ok(response)
    }
}

fn strip_hops(headers: &mut HeaderMap) {
    for name in [CONNECTION, HOST, TE, TRANSFER_ENCODING, UPGRADE] {
        headers.remove(name);
    }
}
