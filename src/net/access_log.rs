//! A log line for each request, with `--access-log`.
//!
//! It is written when the reply ends, or the caller leaves. No header or query is logged.

use std::net::IpAddr;
use std::time::Instant;

use http::{HeaderMap, Method, Response};

use crate::access::{Noted, RequestInfo};

/// The target of these lines, which `--log-level` does not silence.
pub const TARGET: &str = "access";

/// Written when it is dropped.
pub(super) struct Line {
    pub listener: &'static str,
    pub address: Option<IpAddr>,
    pub method: Method,
    pub path: String,
    pub noted: Noted,
    pub started: Instant,
    pub reply: Reply,
}

#[derive(Default)]
pub(super) struct Reply {
    route: String,
    /// gRPC's own code, once there is one. `None` if the caller left before any reply.
    status: Option<u16>,
    pub bytes: usize,
}

impl Reply {
    pub fn of<B>(response: &Response<B>) -> Self {
        let mut reply = Self {
            status: Some(response.status().as_u16()),
            ..Self::default()
        };
        reply.read(response.headers());
        reply
    }

    /// Takes what it needs from headers or trailers.
    pub fn read(&mut self, headers: &HeaderMap) {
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
        let judged = self.noted.judged.take().unwrap_or_else(|| RequestInfo {
            verb: self.method.as_str().to_ascii_lowercase(),
            ..RequestInfo::default()
        });
        let user = self.noted.user.as_ref();
        tracing::info!(
            target: TARGET,
            listener = self.listener,
            address = self.address.map(tracing::field::display),
            user = user.map_or("", |user| &user.info.username),
            verb = judged.verb,
            resource = judged.qualified_resource(),
            subresource = judged.subresource,
            namespace = judged.namespace,
            name = judged.name,
            path = self.path,
            route = self.reply.route,
            status = self.reply.status,
            bytes = self.reply.bytes,
            seconds = self.started.elapsed().as_secs_f64(),
            "access"
        );
    }
}
