//! The one error of a read, and the Status that a client sees for it.

use crate::api::status::Status;
use crate::catalog;
use crate::codec::DecodeError;
use crate::store;
use crate::store::Key;
use crate::store::origin;

#[derive(Debug, Clone, thiserror::Error)]
pub enum ReadError {
    /// The request is wrong, or names something that does not exist.
    #[error(transparent)]
    Refused(#[from] Status),
    #[error(transparent)]
    Store(#[from] store::Error),
    #[error("cannot serve the value at {key}: {cause}")]
    Undecodable { key: Key, cause: DecodeError },
    #[error("cannot serve the value at {0}: its key is not UTF-8")]
    BinaryKey(Key),
    #[error("the client took longer than --request-timeout to read the reply")]
    TooSlow,
    /// Only kube-apiserver can answer.
    #[error("{0}")]
    Unservable(String),
}

impl From<catalog::Error> for ReadError {
    fn from(error: catalog::Error) -> Self {
        match error {
            catalog::Error::Store(error) => Self::Store(error),
            catalog::Error::Withdrawn => Status::unknown_path().into(),
            unreadable => Self::Unservable(unreadable.to_string()),
        }
    }
}

impl ReadError {
    pub fn is_compacted(&self) -> bool {
        matches!(
            self,
            Self::Store(store::Error::Origin(origin::Error::Compacted(_)))
        )
    }

    /// Whether kube-apiserver could answer where the sidecar cannot.
    pub fn needs_apiserver(&self) -> bool {
        matches!(
            self,
            Self::Undecodable { .. } | Self::BinaryKey(_) | Self::Unservable(_)
        )
    }

    pub fn into_status(self) -> Status {
        use store::Error::*;
        let message = self.to_string();
        match self {
            _ if self.is_compacted() => Status::expired_list(),
            Self::Refused(status) => status,
            Self::Store(NotReady | Busy(_)) => Status::too_many_requests(message),
            Self::Store(TooLarge { asked, current }) => {
                Status::too_large_revision(asked.0, current.0)
            }
            Self::Store(Expired { asked, oldest, .. }) => {
                Status::too_old_revision(asked.0, oldest.0)
            }
            Self::Store(Invalidated) => Status::expired(message),
            Self::TooSlow => Status::unavailable(message),
            Self::Store(Origin(_)) => {
                Status::unavailable(format!("cannot read from etcd: {message}"))
            }
            Self::Undecodable { .. } | Self::BinaryKey(_) | Self::Unservable(_) => {
                Status::internal(message)
            }
        }
    }
}
