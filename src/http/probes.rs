//! `/livez`, `/readyz` and `/metrics`, which need no credentials.

use std::convert::Infallible;
use std::sync::Arc;

use http::header::CONTENT_TYPE;
use http::{HeaderValue, Request, StatusCode};
use hyper::body::Incoming;

use super::page_not_found;
use super::reply::{Response, text};
use crate::api::builtin;
use crate::inspect::Health;
use crate::net::Handler;

/// The handler of `--metrics-listen`.
pub fn probes_only(health: Arc<Health>) -> impl Handler {
    tower::service_fn(move |request: Request<Incoming>| {
        std::future::ready(Ok::<_, Infallible>(
            answer(&health, request.uri().path(), false).unwrap_or_else(page_not_found),
        ))
    })
}

/// `None` for any other path. If `discreet`, the metrics name no custom resource.
pub(super) fn answer(health: &Health, path: &str, discreet: bool) -> Option<Response> {
    Some(match path {
        "/livez" | "/healthz" => text(StatusCode::OK, "ok"),
        "/readyz" => match health.readiness() {
            Ok(()) => text(StatusCode::OK, "ok"),
            Err(why) => text(
                StatusCode::SERVICE_UNAVAILABLE,
                format!("not ready: {why}\n"),
            ),
        },
        "/metrics" => match health.scrape() {
            Ok(mut page) => {
                if discreet {
                    page = page.split_inclusive('\n').filter(is_public).collect();
                }
                let mut response = text(StatusCode::OK, page);
                response.headers_mut().insert(
                    CONTENT_TYPE,
                    HeaderValue::from_static(prometheus::TEXT_FORMAT),
                );
                response
            }
            Err(error) => text(
                StatusCode::INTERNAL_SERVER_ERROR,
                format!("cannot encode the metrics: {error}\n"),
            ),
        },
        _ => return None,
    })
}

/// Whether a line of the metrics is about no resource, or about one that every cluster has.
fn is_public(line: &&str) -> bool {
    let label = |name| Some(line.split_once(name)?.1.split_once('"')?.0);
    match (label("group=\""), label("resource=\"")) {
        (Some(group), Some(resource)) => builtin::is_resource(group, resource),
        _ => true,
    }
}
