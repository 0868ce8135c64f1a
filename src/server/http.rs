//! The HTTP face: Kubernetes' paths, the probes and the sidecar's own pages.

mod body;
mod discovery;
mod gzip;
mod probes;
mod reply;
mod resources;

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Instant;

use http::request::Parts;
use http::{Method, Request, StatusCode};
use hyper::body::Incoming;

pub use self::probes::probes_only;
pub(super) use self::reply::refusal;
use self::reply::{Response, Style};
use super::connection::Face;
use super::{Health, observe};
use crate::access::Access;
use crate::api::path;
use crate::api::status::Status;
use crate::checker::Checker;
use crate::reads::{ReadError, Reads};
use crate::router::Trace;

pub struct Api {
    pub reads: Arc<Reads>,
    pub checker: Arc<Checker>,
    pub health: Arc<Health>,
    pub access: Access,
}

/// One request, and what has been learnt about it so far.
struct Exchange {
    request: Parts,
    /// How to write the reply, be it an error.
    style: Style,
    verb: &'static str,
    trace: Trace,
}

impl Api {
    pub fn face(self) -> impl Face {
        let api = Arc::new(self);
        tower::service_fn(move |request: Request<Incoming>| {
            let api = api.clone();
            // Boxed, so that a connection between requests does not keep room for the whole future.
            Box::pin(async move { Ok::<_, Infallible>(api.handle(request).await) })
        })
    }

    async fn handle(&self, request: Request<Incoming>) -> Response {
        if let Some(response) = probes::answer(&self.health, &request) {
            return response;
        }
        let started = Instant::now();
        let (request, _) = request.into_parts();
        let mut exchange = Exchange {
            style: Style::for_errors(&request.headers, request.uri.query()),
            request,
            verb: "other",
            trace: Trace::default(),
        };
        let mut response = match self.answer(&mut exchange).await {
            Ok(response) => response,
            Err(error) => exchange.style.status(&error.into_status()),
        };
        reply::annotate(response.headers_mut(), &exchange.trace);
        observe(
            "http",
            exchange.verb,
            &exchange.request.uri,
            response.status().as_u16(),
            &exchange.trace,
            started,
        );
        response
    }

    async fn answer(&self, exchange: &mut Exchange) -> Result<Response, ReadError> {
        let request = &exchange.request;
        self.access.admit(request)?;
        if let Some(path) = path::parse(request.uri.path())? {
            return self.resource(exchange, path).await;
        }
        if let Some(page) = discovery::Page::parse(request.uri.path()) {
            return self.discovery(exchange, page).await;
        }
        match (request.uri.path().trim_end_matches('/'), &request.method) {
            ("/watchcache/consistency", &Method::GET) => {
                Ok(exchange.style.document(&*self.checker.report())?)
            }
            ("/watchcache/consistency", _) => Err(Status::unknown_method().into()),
            _ => Ok(page_not_found()),
        }
    }
}

/// What Go's HTTP server says of a path that nothing handles.
fn page_not_found() -> Response {
    reply::text(StatusCode::NOT_FOUND, "404 page not found\n")
}
