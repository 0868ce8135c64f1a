//! A log line for each request, since reads that are served here never reach the audit log.
//!
//! It is written when the reply ends, or the caller leaves. No header or query is logged.

use std::convert::Infallible;
use std::net::IpAddr;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};
use std::time::Instant;

use bytes::Bytes;
use futures_util::future::Either;
use http::{HeaderMap, Method, Request, Uri};
use http_body::{Frame, SizeHint};
use hyper::body::Incoming;
use tonic::body::Body;
use tower::ServiceExt;

use super::connection::Handler;
use crate::access::{Notes, Peer};

/// The target of these lines, which `--log-level` does not silence.
pub const TARGET: &str = "access";

const PROBES: [&str; 5] = [
    "/livez",
    "/healthz",
    "/readyz",
    "/grpc.health.v1.Health/Check",
    "/grpc.health.v1.Health/Watch",
];

/// `handler`, logged if `enabled`.
pub fn wrap(listener: &'static str, enabled: bool, handler: impl Handler) -> impl Handler {
    tower::service_fn(move |mut request: Request<Incoming>| {
        let handler = handler.clone();
        if !enabled || PROBES.contains(&request.uri().path()) {
            return Either::Left(handler.oneshot(request));
        }
        let mut line = Line {
            listener,
            address: request
                .extensions()
                .get()
                .and_then(|peer: &Peer| peer.address),
            method: request.method().clone(),
            uri: request.uri().clone(),
            notes: Arc::default(),
            route: String::new(),
            status: None,
            bytes: 0,
            started: Instant::now(),
        };
        request.extensions_mut().insert(line.notes.clone());
        Either::Right(Box::pin(async move {
            let response = handler.oneshot(request).await?;
            line.status = Some(response.status().as_u16());
            line.read(response.headers());
            Ok::<_, Infallible>(response.map(|body| Body::new(Logged { body, line })))
        }))
    })
}

struct Line {
    listener: &'static str,
    address: Option<IpAddr>,
    method: Method,
    uri: Uri,
    notes: Arc<Notes>,
    route: String,
    /// gRPC's own code, once there is one. `None` if the caller left before any reply.
    status: Option<u16>,
    bytes: usize,
    started: Instant,
}

impl Line {
    fn read(&mut self, headers: &HeaderMap) {
        let text = |name| headers.get(name).and_then(|value| value.to_str().ok());
        if let Some(route) = text("cache-status") {
            self.route = route.trim_start_matches("watchcache; ").to_owned();
        }
        let code = text("grpc-status").and_then(|code| code.parse().ok());
        self.status = code.or(self.status);
    }
}

impl Drop for Line {
    fn drop(&mut self) {
        let noted = self.notes.take();
        let verb = match noted.verb.is_empty() {
            true => self.method.as_str().to_ascii_lowercase(),
            false => noted.verb,
        };
        tracing::info!(
            target: TARGET,
            listener = self.listener,
            address = self.address.map(tracing::field::display),
            user = noted.user,
            verb,
            resource = noted.resource,
            subresource = noted.subresource,
            namespace = noted.namespace,
            name = noted.name,
            path = self.uri.path(),
            route = self.route,
            status = self.status,
            bytes = self.bytes,
            seconds = self.started.elapsed().as_secs_f64(),
            "access"
        );
    }
}

struct Logged {
    body: Body,
    line: Line,
}

impl http_body::Body for Logged {
    type Data = Bytes;
    type Error = tonic::Status;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, Self::Error>>> {
        let frame = ready!(Pin::new(&mut self.body).poll_frame(cx));
        if let Some(Ok(frame)) = &frame {
            self.line.bytes += frame.data_ref().map_or(0, Bytes::len);
            if let Some(trailers) = frame.trailers_ref() {
                self.line.read(trailers);
            }
        }
        Poll::Ready(frame)
    }

    fn is_end_stream(&self) -> bool {
        self.body.is_end_stream()
    }

    fn size_hint(&self) -> SizeHint {
        self.body.size_hint()
    }
}
