//! What can go wrong between the sidecar and etcd.

use std::time::Duration;

use tonic::Code;

use crate::store::Revision;

#[derive(Debug, Clone, thiserror::Error)]
pub enum Error {
    #[error(
        "no etcd endpoint answered ({failures}); check that etcd is up, and --etcd-endpoints and the --etcd-* credentials"
    )]
    NoMember {
        failures: String,
        /// Some member answered that it has no leader.
        leaderless: bool,
    },
    /// In etcd's own words, by which its clients know it.
    #[error("etcdserver: no leader")]
    NoLeader,
    #[error("cannot connect: {0}")]
    Connect(String),
    #[error("no answer within {}", humantime::format_duration(*.0))]
    Timeout(Duration),
    /// With the oldest revision that is left, if etcd said so.
    #[error("etcd has compacted that revision")]
    Compacted(Option<Revision>),
    #[error("etcd has not reached that revision")]
    FutureRevision,
    #[error("etcd's reply is too large")]
    TooLarge,
    #[error("etcd refused the sidecar's credentials: {0}")]
    Denied(String),
    #[error("etcd ended the watch: {0}")]
    WatchEnded(String),
    #[error("{0}")]
    Call(String),
}

impl From<etcd_client::Error> for Error {
    fn from(error: etcd_client::Error) -> Self {
        let etcd_client::Error::GRpcStatus(status) = error else {
            return Self::Call(error.to_string());
        };
        let message = status.message();
        match status.code() {
            Code::OutOfRange if message.contains("has been compacted") => Self::Compacted(None),
            Code::Unavailable if message == Self::NoLeader.to_string() => Self::NoLeader,
            Code::OutOfRange if message.contains("future revision") => Self::FutureRevision,
            Code::OutOfRange | Code::ResourceExhausted if message.contains("large") => {
                Self::TooLarge
            }
            Code::PermissionDenied | Code::Unauthenticated => Self::Denied(message.into()),
            Code::InvalidArgument if message.contains("user") => Self::Denied(message.into()),
            _ => Self::Call(match root_cause(&status) {
                Some(cause) if !message.contains(&cause) => format!("{message}: {cause}"),
                _ => message.into(),
            }),
        }
    }
}

/// hyper's own text is often just "connection error"; the TLS alert or the reset is beneath it.
fn root_cause(error: &dyn std::error::Error) -> Option<String> {
    std::iter::successors(error.source(), |cause| cause.source())
        .last()
        .map(ToString::to_string)
}

pub(super) async fn within<T, E: Into<Error>>(
    limit: Duration,
    call: impl Future<Output = Result<T, E>>,
) -> Result<T, Error> {
    tokio::time::timeout(limit, call)
        .await
        .map_err(|_| Error::Timeout(limit))?
        .map_err(Into::into)
}
