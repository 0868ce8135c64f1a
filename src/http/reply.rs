//! The heads of replies, and the bodies that are small enough to make at once.

use std::fmt::Write;

use bytes::Bytes;
use http::header::{
    ACCEPT, AGE, CACHE_CONTROL, CONNECTION, CONTENT_TYPE, HeaderName, RETRY_AFTER, USER_AGENT,
    X_CONTENT_TYPE_OPTIONS,
};
use http::{HeaderMap, HeaderValue, Request, StatusCode, Version};
use http_body_util::Full;
use serde::Serialize;
use tonic::body::Body;

use crate::api::accept::{self, Accepted};
use crate::api::options::Params;
use crate::api::status::Status;
use crate::codec::{self, Format, Pretty, yaml};
use crate::grpc;
use crate::store::Trace;

pub type Response = http::Response<Body>;

const CACHE_STATUS: HeaderName = HeaderName::from_static("cache-status");
const SERVER_TIMING: HeaderName = HeaderName::from_static("server-timing");
const USUAL_HEADERS: usize = 10;

/// How the caller wants a reply written.
#[derive(Debug, Clone, Copy)]
pub struct Style {
    pub media: Accepted,
    pretty: bool,
}

impl Style {
    pub fn new(media: Accepted, headers: &HeaderMap, query: Option<&str>) -> Self {
        let asked = Params::pretty_in(query.unwrap_or_default());
        Self {
            media,
            pretty: accept::wants_pretty(asked, header(headers, USER_AGENT)),
        }
    }

    /// The style before the resource is known. It never fails, since it must serve for errors.
    pub fn for_errors(headers: &HeaderMap, query: Option<&str>) -> Self {
        match accept::negotiate_for_errors(header(headers, ACCEPT)) {
            Some(media) => Self::new(media, headers, query),
            None => Self {
                media: Accepted::JSON,
                pretty: true,
            },
        }
    }

    /// The same, in JSON whatever was asked for.
    fn json(self) -> Self {
        Self {
            media: Accepted::JSON,
            ..self
        }
    }

    fn format(self) -> Format {
        self.media.form.format
    }

    pub fn indenter(self) -> Option<Pretty> {
        (self.pretty && self.format() == Format::Json && !self.media.yaml).then(Pretty::default)
    }

    pub fn stream(self, watch: bool, body: Body) -> Response {
        let mut response = Response::new(body);
        *response.headers_mut() = HeaderMap::with_capacity(USUAL_HEADERS);
        response.headers_mut().insert(
            CONTENT_TYPE,
            HeaderValue::from_static(self.media.content_type(watch)),
        );
        response
    }

    /// A reply from a whole compact body.
    pub fn whole(self, mut body: Vec<u8>) -> Response {
        if let Some(mut indenter) = self.indenter() {
            indenter.push(&std::mem::take(&mut body), &mut body);
        }
        let mut rewritten = Vec::new();
        // What cannot be rewritten stays JSON, which is YAML too.
        if self.media.yaml && yaml::document(&body, &mut rewritten).is_ok() {
            body = rewritten;
        }
        self.stream(false, Body::new(Full::new(Bytes::from(body))))
    }

    /// A page that is no resource, and so has no protobuf form.
    pub fn document(self, document: &impl Serialize) -> Result<Response, Status> {
        let mut body =
            serde_json::to_vec(document).map_err(|error| Status::internal(error.to_string()))?;
        body.push(b'\n');
        Ok(if self.media.yaml { self } else { self.json() }.whole(body))
    }

    pub fn status(self, status: &Status) -> Response {
        let mut body = Vec::new();
        codec::status(self.format(), &status.to_json(), &mut body);
        let mut response = self.whole(body);
        *response.status_mut() =
            StatusCode::from_u16(status.code).unwrap_or(StatusCode::INTERNAL_SERVER_ERROR);
        if let Some(seconds) = status.retry_after() {
            response.headers_mut().insert(RETRY_AFTER, seconds.into());
        }
        // For the audit log.
        response.extensions_mut().insert(status.clone());
        response
    }
}

pub fn header(headers: &HeaderMap, name: HeaderName) -> Option<&str> {
    headers.get(name).and_then(|value| value.to_str().ok())
}

pub fn is_grpc(headers: &HeaderMap) -> bool {
    header(headers, CONTENT_TYPE).is_some_and(|media| media.starts_with("application/grpc"))
}

pub fn text(code: StatusCode, body: impl Into<Bytes>) -> Response {
    let mut response = Response::new(Body::new(Full::new(body.into())));
    *response.status_mut() = code;
    response.headers_mut().insert(
        CONTENT_TYPE,
        HeaderValue::from_static("text/plain; charset=utf-8"),
    );
    response
        .headers_mut()
        .insert(X_CONTENT_TYPE_OPTIONS, HeaderValue::from_static("nosniff"));
    response
}

pub fn status_as_text(status: Status) -> Response {
    let code = StatusCode::from_u16(status.code).unwrap_or(StatusCode::INTERNAL_SERVER_ERROR);
    let mut response = text(code, status.message.clone());
    response.extensions_mut().insert(status);
    response
}

/// Says who answered, after how long a wait, and how old the answer may be.
pub fn annotate(headers: &mut HeaderMap, trace: &Trace) {
    headers.insert(CACHE_CONTROL, HeaderValue::from_static("no-cache, private"));
    let (micros, mut timing) = (trace.waited.as_micros() as u64, String::with_capacity(32));
    _ = write!(timing, "wait;dur={}.{:03}", micros / 1000, micros % 1000);
    for (name, value) in [
        (CACHE_STATUS, trace.cache_status()),
        (SERVER_TIMING, timing),
    ] {
        headers.extend(HeaderValue::try_from(value).map(|value| (name, value)));
    }
    if let Some(age) = trace.age {
        headers.insert(AGE, age.as_secs().into());
    }
}

/// Turns a request away before any handler has seen it, in the protocol that it speaks.
pub fn refusal<B>(request: &Request<B>, status: Status) -> Response {
    if is_grpc(request.headers()) {
        return grpc::status(status).into_http();
    }
    let mut response = Style::for_errors(request.headers(), request.uri().query()).status(&status);
    annotate(response.headers_mut(), &Trace::default());
    if request.version() < Version::HTTP_2 {
        response
            .headers_mut()
            .insert(CONNECTION, HeaderValue::from_static("close"));
    }
    response
}
