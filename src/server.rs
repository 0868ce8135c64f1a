//! The faces of the sidecar. They translate between a protocol and `reads`, and decide nothing.

pub mod access_log;
mod connection;
mod cork;
pub mod etcd;
mod forward;
pub mod grpc;
mod health;
pub mod http;
mod listener;
mod stall;

use std::time::Instant;

pub use self::connection::{Lifecycle, Limits, serve};
pub use self::forward::Forwarder;
pub use self::health::Health;
pub use self::listener::{Address, Listener};
use crate::metrics;
use crate::router::Trace;

/// Counts and logs a request once the head of its reply is known.
fn observe(
    listener: &str,
    verb: &str,
    subject: &dyn std::fmt::Debug,
    code: u16,
    trace: &Trace,
    started: Instant,
) {
    let seconds = started.elapsed().as_secs_f64();
    metrics::REQUESTS
        .with_label_values(&[listener, verb, itoa::Buffer::new().format(code)])
        .inc();
    metrics::REQUEST_SECONDS
        .with_label_values(&[listener, verb])
        .observe(seconds);
    let (source, reason) = trace.labels();
    tracing::debug!(
        listener,
        verb,
        ?subject,
        code,
        source,
        reason,
        seconds,
        "request"
    );
}
