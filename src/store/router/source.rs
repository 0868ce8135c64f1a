//! One revision of the keyspace, read the same way from the mirror and from etcd.

use std::sync::Arc;

use tokio::sync::OwnedSemaphorePermit;

use super::{Error, Router};
use crate::store::mirror::{Entry, Mirror, Snapshot, Term};
use crate::store::origin::etcd::{Connection, Key, KeyRange, Pager, Revision};

/// Small enough that handling a page never holds up the runtime's other tasks.
const MIRROR_PAGE: usize = 256;

#[derive(Clone)]
pub enum Source {
    Mirror(Snapshot),
    Etcd {
        connection: Connection,
        revision: Revision,
        /// A list's place under the cap, kept until its last page.
        permit: Option<Arc<OwnedSemaphorePermit>>,
    },
}

/// The entries of a range in key order. A clone continues from the same place.
#[derive(Clone)]
pub struct Pages(Inner);

#[derive(Clone)]
enum Inner {
    Mirror {
        snapshot: Snapshot,
        rest: Option<KeyRange>,
        term: Option<Term>,
    },
    Etcd {
        pager: Pager,
        mirror: Arc<Mirror>,
        _permit: Option<Arc<OwnedSemaphorePermit>>,
    },
}

impl Source {
    pub fn revision(&self) -> Revision {
        match self {
            Self::Mirror(snapshot) => snapshot.revision(),
            Self::Etcd { revision, .. } => *revision,
        }
    }

    pub async fn get(&self, router: &Router, key: &Key) -> Result<Option<Arc<Entry>>, Error> {
        Ok(match self {
            Self::Mirror(snapshot) => snapshot.get(key).cloned(),
            Self::Etcd {
                connection,
                revision,
                ..
            } => connection
                .get(key, *revision)
                .await?
                .map(|kv| router.mirror.describe(kv)),
        })
    }

    /// Pages over `range`. Entries without `term` may be left out.
    pub fn pages(&self, router: &Router, range: KeyRange, term: Option<Term>) -> Pages {
        Pages(match self.clone() {
            Self::Mirror(snapshot) => Inner::Mirror {
                snapshot,
                rest: Some(range),
                term,
            },
            Self::Etcd {
                connection,
                revision,
                permit,
            } => Inner::Etcd {
                pager: Pager::new(connection, range, revision),
                mirror: router.mirror.clone(),
                _permit: permit,
            },
        })
    }

    /// How many keys `range` holds. The mirror stops counting at `enough`.
    pub async fn count(&self, range: &KeyRange, enough: usize) -> Result<usize, Error> {
        Ok(match self {
            Self::Mirror(snapshot) => snapshot.range(range).take(enough).count(),
            Self::Etcd {
                connection,
                revision,
                ..
            } => connection.count(range, *revision).await?,
        })
    }
}

impl Pages {
    /// The next `at_most` entries or fewer. An empty page is the end.
    pub async fn next(&mut self, at_most: usize) -> Result<Vec<Arc<Entry>>, Error> {
        match &mut self.0 {
            Inner::Mirror {
                snapshot,
                rest,
                term,
            } => {
                let Some(range) = rest.take() else {
                    return Ok(Vec::new());
                };
                let size = at_most.clamp(1, MIRROR_PAGE);
                let page: Vec<_> = match *term {
                    Some(term) => snapshot
                        .with_term(&range, term)
                        .take(size)
                        .cloned()
                        .collect(),
                    None => snapshot.range(&range).take(size).cloned().collect(),
                };
                *rest = page.get(size - 1).map(|last| range.after(&last.key));
                if page.len() == MIRROR_PAGE {
                    tokio::task::yield_now().await;
                }
                Ok(page)
            }
            Inner::Etcd { pager, mirror, .. } => {
                let mut page = Vec::new();
                for kv in pager.next(at_most).await? {
                    page.push(mirror.describe(kv));
                    tokio::task::consume_budget().await;
                }
                Ok(page)
            }
        }
    }
}
