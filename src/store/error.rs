//! Why the store could not answer.

use super::{Revision, origin};

#[derive(Debug, Clone, thiserror::Error)]
pub enum Error {
    #[error("the mirror is still being listed from etcd; try again shortly")]
    NotReady,
    #[error("too many {0} are being forwarded to etcd (--max-forwarded-{0}); try again shortly")]
    Busy(&'static str),
    #[error("revision {asked} is ahead of {current}")]
    TooLarge { asked: Revision, current: Revision },
    /// The mirror's history begins at `oldest`, and etcd's at `compacted`.
    #[error("revision {asked} is older than {oldest}")]
    Expired {
        asked: Revision,
        oldest: Revision,
        compacted: Revision,
    },
    #[error(
        "the mirror differed from etcd and was rebuilt, so what was read before may be wrong; list again"
    )]
    Invalidated,
    #[error(transparent)]
    Origin(#[from] origin::Error),
}
