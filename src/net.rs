//! Listeners, connections, TLS and draining, for every protocol.

pub mod access_log;
mod connection;
mod cork;
mod escape;
pub mod frame;
mod listener;
mod record;
mod reply;

use std::time::Instant;

pub use self::connection::{ConnectionState, Handler, Lifecycle, Limits, serve};
pub use self::listener::{Address, Listener};
pub use self::record::Recorder;
use crate::memory::Account;
use crate::metrics;
use crate::store::Trace;

/// Counts and logs a request once the head of its reply is known.
pub fn observe(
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

/// The account of the reply to a request that [`serve`] has passed on.
pub fn account(extensions: &http::Extensions) -> Account {
    extensions
        .get()
        .cloned()
        .expect("every request is given an account")
}
