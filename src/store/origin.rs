//! Where keys and values come from: ranges at a revision, changes after one, the current revision.

pub mod backup;
mod error;
pub mod etcd;
mod pager;
#[cfg(test)]
pub mod scripted;

use std::fmt::Display;
use std::sync::Arc;

use tonic::async_trait;

pub use self::error::Error;
pub use self::pager::{Pager, unordered_pages};
use super::{Key, KeyRange, KeyValue, Revision};

/// A keyspace with a history, which may have several members.
#[async_trait]
pub trait Origin: Send + Sync + 'static {
    /// A new connection for the caller alone, and the revision now. A watch needs one, since an
    /// unread stream would stall whatever shared it.
    async fn dedicated(&self) -> Result<(Arc<dyn Connection>, Header), Error>;

    /// A connection for ranges, and the revision now.
    async fn shared(&self) -> Result<(Arc<dyn Connection>, Header), Error>;

    /// Makes the member behind `connection` the last to be tried.
    fn avoid(&self, connection: &dyn Connection);

    /// Whether a watch can be asked how far it has come.
    fn progress_is_reliable(&self) -> bool;
}

/// A connection never redials. So two calls that succeed on it saw the same history. It displays
/// as its member's address.
#[async_trait]
pub trait Connection: Display + Send + Sync {
    /// The revision now, linearizably.
    async fn probe(&self) -> Result<Header, Error>;

    /// The first `limit` keys of `range` at `revision`, which a probe on this connection has
    /// reached. It costs the origin a step for every key of the range, whatever the limit.
    async fn range(
        &self,
        range: &KeyRange,
        revision: Revision,
        limit: usize,
    ) -> Result<Page, Error>;

    /// How many keys `range` held at `revision`.
    async fn count(&self, range: &KeyRange, revision: Revision) -> Result<usize, Error>;

    /// Watches `range` for what follows `after`.
    async fn watch(
        &self,
        range: KeyRange,
        after: Revision,
        with_previous: bool,
    ) -> Result<Box<dyn Watch>, Error>;

    /// For a backup, which has all its changes already: the last of them that fit in `bytes`, if
    /// each takes its old value and `overhead`.
    fn replay(&self, _bytes: usize, _overhead: usize) -> Option<Replay> {
        None
    }

    /// One key as it was at `revision`.
    async fn get(&self, key: &Key, revision: Revision) -> Result<Option<KeyValue>, Error> {
        let page = self
            .range(&KeyRange::single(key.clone()), revision, 1)
            .await?;
        Ok(page.values.into_iter().next())
    }
}

/// Whole revisions in order, and only true progress.
#[async_trait]
pub trait Watch: Send {
    /// Waits for one message; `None` if it brought no news. Safe to cancel.
    async fn next(&mut self) -> Result<Option<Update>, Error>;

    /// Asks for an update even if nothing has changed. It may be ignored, so repeat it.
    async fn request_progress(&mut self) -> Result<(), Error>;
}

/// What etcd says of itself in every reply.
#[derive(Debug, Default, Clone, Copy, PartialEq, Eq)]
pub struct Header {
    pub cluster_id: u64,
    pub member_id: u64,
    pub revision: Revision,
    pub raft_term: u64,
}

/// The changes of a backup that become the mirror's history.
#[derive(Debug, Clone, Copy)]
pub struct Replay {
    /// The oldest revision that the backup holds.
    pub oldest: Revision,
    pub after: Revision,
}

/// The start of a range.
#[derive(Debug)]
pub struct Page {
    pub values: Vec<KeyValue>,
    /// How many keys the whole range holds.
    pub count: usize,
}

/// A put or a delete.
#[derive(Debug, Clone)]
pub struct Event {
    pub key: Key,
    pub revision: Revision,
    /// `None` for a delete.
    pub value: Option<KeyValue>,
    /// Set only if it was asked for, and etcd has not compacted it.
    pub previous: Option<KeyValue>,
}

/// Every event after the previous update, up to and including `revision`.
#[derive(Debug)]
pub struct Update {
    pub events: Vec<Event>,
    pub revision: Revision,
}
