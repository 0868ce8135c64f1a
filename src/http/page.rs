//! The status page at `/watchcache/`. It has no script, and loads nothing.

use std::sync::LazyLock;

use aws_lc_rs::digest::{SHA256, digest};
use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use bytesize::ByteSize;
use http::header::{CONTENT_SECURITY_POLICY, CONTENT_TYPE, LOCATION};
use http::{HeaderValue, StatusCode};
use minijinja::syntax::SyntaxConfig;
use minijinja::value::Serde;
use minijinja::{Environment, UndefinedBehavior};
use serde::Serialize;

use super::inspect::only_get;
use super::reply::{self, Response};
use super::{Api, Exchange};
use crate::api::status::Status;
use crate::inspect::overview::Overview;
use crate::reads::ReadError;

/// Its ending turns on the escaping of HTML.
const NAME: &str = "status.html";
const STYLE: &str = include_str!("page/status.css");

static TEMPLATES: LazyLock<Environment> = LazyLock::new(|| {
    let mut templates = Environment::new();
    let syntax = SyntaxConfig::builder().trim_blocks(true).build();
    templates.set_syntax(syntax.expect("the delimiters are the usual ones"));
    templates.set_undefined_behavior(UndefinedBehavior::SemiStrict);
    templates.add_filter("size", |bytes: u64| ByteSize(bytes).to_string());
    templates.add_filter("grouped", |count: u64| {
        indicatif::HumanCount(count).to_string()
    });
    let added = templates.add_template(NAME, include_str!("page/status.html"));
    added.expect("the template is a constant");
    templates
});

/// Only the page's own style may apply. Its empty icon keeps a browser from asking for one.
static POLICY: LazyLock<HeaderValue> = LazyLock::new(|| {
    let hash = BASE64_STANDARD.encode(digest(&SHA256, STYLE.as_bytes()));
    let policy = format!(
        "default-src 'none'; style-src 'sha256-{hash}'; img-src data:; base-uri 'none'; form-action 'none'; frame-ancestors 'none'"
    );
    policy.try_into().expect("base64 fits in a header")
});

#[derive(Serialize)]
struct Context {
    #[serde(flatten)]
    overview: Overview,
    apiserver_is_down: bool,
    style: &'static str,
}

impl Api {
    pub(super) async fn page(&self, exchange: &Exchange) -> Result<Response, ReadError> {
        only_get(exchange)?;
        let (health, access) = (&self.health, &self.access);
        let context = Context {
            overview: self
                .inspector
                .overview(health, access, &exchange.caller)
                .await,
            apiserver_is_down: self.forwarder.is_some() && !self.is_apiserver_up(),
            style: STYLE,
        };
        let page = TEMPLATES
            .get_template(NAME)
            .and_then(|it| it.render(Serde(&context)));
        let page =
            page.map_err(|error| Status::internal(format!("cannot make the page: {error}")))?;
        let mut response = reply::text(StatusCode::OK, page);
        let headers = response.headers_mut();
        headers.insert(
            CONTENT_TYPE,
            HeaderValue::from_static("text/html; charset=utf-8"),
        );
        headers.insert(CONTENT_SECURITY_POLICY, POLICY.clone());
        Ok(response)
    }
}

/// From `/watchcache` to the page. Like the page's links it is relative, to work behind a proxy.
pub(super) fn redirect() -> Response {
    let mut response = reply::text(StatusCode::TEMPORARY_REDIRECT, "see /watchcache/\n");
    let location = HeaderValue::from_static("watchcache/");
    response.headers_mut().insert(LOCATION, location);
    response
}
