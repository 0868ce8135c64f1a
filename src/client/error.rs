//! The one error of the client.

use std::fmt;

use tonic::Code;

/// Why a call failed.
#[derive(Debug, Clone, thiserror::Error)]
#[error("{message}")]
pub struct Error {
    kind: ErrorKind,
    message: String,
}

/// What to branch on in an [`Error`].
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum ErrorKind {
    /// The address, a credential or an environment variable cannot be used.
    Settings,
    /// The server cannot be reached, is busy, or is not ready. Try again.
    Unavailable,
    /// The server does not know the caller.
    Unauthenticated,
    /// The server does not allow the call.
    Denied,
    /// There is no such object or resource.
    NotFound,
    /// The server refuses a selector or an option.
    Invalid,
    /// The revision is no longer held (410). List again.
    Expired,
    /// etcd has not reached the revision.
    TooNew,
    /// The server cannot serve what is stored: an encrypted value, say.
    Unservable,
    /// An object does not fit the type that was asked for.
    Decode,
    /// A detector found that a list differs from an exact list at its revision.
    Inconsistent,
    /// The informer has ended, because an index function panicked or its runtime shut down.
    Stopped,
}

impl Error {
    pub(super) fn new(kind: ErrorKind, message: impl fmt::Display) -> Self {
        let message = message.to_string();
        Self { kind, message }
    }

    /// What went wrong.
    pub fn kind(&self) -> ErrorKind {
        self.kind
    }

    pub(super) fn of_call(server: &str, status: &tonic::Status) -> Self {
        // A broken connection is given some of the same codes, but never a Kubernetes Status.
        if !status.metadata().contains_key("kubernetes-status-bin") {
            let causes = std::iter::successors(std::error::Error::source(status), |e| e.source());
            let cause = causes.last().map(ToString::to_string);
            let cause = cause.as_deref().unwrap_or(status.message());
            // This is what tonic makes of the first byte of a reply that is text.
            let cause = match cause.contains("invalid compression flag") {
                true => {
                    "that port speaks HTTP, not gRPC; use the one of --grpc-listen, 9380 by default"
                }
                false => cause,
            };
            let message = format!("no answer from watchcache's gRPC port at {server}: {cause}");
            return Self::new(ErrorKind::Unavailable, message);
        }
        let kind = match status.code() {
            Code::Unauthenticated => ErrorKind::Unauthenticated,
            Code::PermissionDenied => ErrorKind::Denied,
            Code::NotFound => ErrorKind::NotFound,
            Code::InvalidArgument | Code::Unimplemented => ErrorKind::Invalid,
            Code::OutOfRange => ErrorKind::Expired,
            Code::DeadlineExceeded => ErrorKind::TooNew,
            Code::Internal => ErrorKind::Unservable,
            _ => ErrorKind::Unavailable,
        };
        match status.code() {
            Code::Unauthenticated => Self::new(
                kind,
                format_args!("{server} wants a valid client certificate or token"),
            ),
            _ => Self::new(kind, status.message()),
        }
    }
}
