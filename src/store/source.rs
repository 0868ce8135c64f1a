//! One revision of the keyspace, read the same way from the mirror and from etcd.

use std::ops::ControlFlow;
use std::sync::Arc;

use super::origin::{Connection, Pager};
use super::{Entry, Error, Key, KeyRange, Revision, Snapshot, Store, Term};
use crate::fairness::Permit;

/// Small enough that handling a page never holds up the runtime's other tasks.
const MIRROR_PAGE: usize = 256;
const MIRROR_PAGE_BYTES: usize = 2 << 20;

/// Everything that is read from it is of one revision.
#[derive(Clone)]
pub struct Source(Kind);

#[derive(Clone)]
enum Kind {
    Mirror(Snapshot),
    Origin(Arc<Forwarded>),
}

struct Forwarded {
    store: Arc<Store>,
    connection: Arc<dyn Connection>,
    revision: Revision,
    /// A list's permit under the cap, kept until its last page.
    _permit: Option<Permit>,
}

/// The entries of a range in key order. A clone continues from the same place.
#[derive(Clone)]
pub struct Pages(Position);

#[derive(Clone)]
enum Position {
    Mirror {
        snapshot: Snapshot,
        rest: Option<KeyRange>,
        term: Option<Term>,
    },
    Origin(Arc<Forwarded>, Pager),
}

impl Source {
    pub fn mirror(snapshot: Snapshot) -> Self {
        Self(Kind::Mirror(snapshot))
    }

    pub(super) fn origin(
        store: Arc<Store>,
        connection: Arc<dyn Connection>,
        revision: Revision,
        _permit: Option<Permit>,
    ) -> Self {
        Self(Kind::Origin(Arc::new(Forwarded {
            store,
            connection,
            revision,
            _permit,
        })))
    }

    /// `None` if etcd answers, which has no index.
    pub fn snapshot(&self) -> Option<&Snapshot> {
        match &self.0 {
            Kind::Mirror(snapshot) => Some(snapshot),
            Kind::Origin(_) => None,
        }
    }

    pub fn revision(&self) -> Revision {
        match &self.0 {
            Kind::Mirror(snapshot) => snapshot.revision(),
            Kind::Origin(from) => from.revision,
        }
    }

    pub async fn get(&self, key: &Key) -> Result<Option<Arc<Entry>>, Error> {
        Ok(match &self.0 {
            Kind::Mirror(snapshot) => snapshot.get(key).cloned(),
            Kind::Origin(from) => {
                let found = from.connection.get(key, from.revision).await?;
                found.map(|kv| from.store.mirror.entry(kv, false))
            }
        })
    }

    /// Pages over `range`. Entries without `term` may be left out.
    pub fn pages(&self, range: KeyRange, term: Option<Term>) -> Pages {
        Pages(match self.0.clone() {
            Kind::Mirror(snapshot) => Position::Mirror {
                snapshot,
                rest: Some(range),
                term,
            },
            Kind::Origin(from) => {
                let pager = Pager::new(from.connection.clone(), range, from.revision);
                Position::Origin(from, pager)
            }
        })
    }

    /// How many keys `range` holds. The mirror stops counting at `enough`.
    pub async fn count(&self, range: &KeyRange, enough: usize) -> Result<usize, Error> {
        Ok(match &self.0 {
            Kind::Mirror(snapshot) => snapshot.range(range).take(enough).count(),
            Kind::Origin(from) => from.connection.count(range, from.revision).await?,
        })
    }
}

impl Pages {
    /// The next `at_most` entries or fewer. An empty page is the end.
    pub async fn next(&mut self, at_most: usize) -> Result<Vec<Arc<Entry>>, Error> {
        let mut page = Vec::new();
        let keep = |entry: &Arc<Entry>| {
            page.push(entry.clone());
            ControlFlow::Continue(())
        };
        self.visit(at_most, keep).await?;
        Ok(page)
    }

    /// Shows the next page to `visit`, and says how many entries that saw. Zero is the end. Do not
    /// go on after `visit` has broken off.
    pub async fn visit(
        &mut self,
        at_most: usize,
        mut visit: impl FnMut(&Arc<Entry>) -> ControlFlow<()>,
    ) -> Result<usize, Error> {
        let mut seen = 0;
        match &mut self.0 {
            Position::Mirror {
                snapshot,
                rest,
                term,
            } => {
                let Some(range) = rest.take() else {
                    return Ok(0);
                };
                let (mut bytes, mut is_full) = (0, false);
                let is_last = |entry: &&Arc<Entry>| {
                    (seen, bytes) = (seen + 1, bytes + entry.size());
                    is_full = seen == MIRROR_PAGE || bytes >= MIRROR_PAGE_BYTES;
                    visit(entry).is_break() || is_full || seen >= at_most
                };
                let last = match *term {
                    Some(term) => snapshot.with_term(&range, term).find(is_last),
                    None => snapshot.range(&range).find(is_last),
                };
                *rest = last.map(|last| range.after(&last.key));
                if is_full {
                    tokio::task::yield_now().await;
                }
            }
            Position::Origin(from, pager) => {
                let _turn = from.store.pages.acquire().await;
                _ = pager.next(at_most).await?.into_iter().try_for_each(|kv| {
                    seen += 1;
                    visit(&from.store.mirror.entry(kv, false))
                });
            }
        }
        Ok(seen)
    }
}
