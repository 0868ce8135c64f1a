//! One revision of the keyspace, read the same way from the mirror and from etcd.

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
        let keep = |page: &[&Arc<Entry>]| page.iter().copied().cloned().collect();
        self.visit(at_most, keep).await
    }

    /// The same, but it only lends the entries to `visit`.
    pub async fn visit<T>(
        &mut self,
        at_most: usize,
        visit: impl FnOnce(&[&Arc<Entry>]) -> T,
    ) -> Result<T, Error> {
        match &mut self.0 {
            Position::Mirror {
                snapshot,
                rest,
                term,
            } => {
                let Some(range) = rest.take() else {
                    return Ok(visit(&[]));
                };
                let wanted = at_most.clamp(1, MIRROR_PAGE);
                let mut page = Vec::with_capacity(wanted);
                match *term {
                    Some(term) => page.extend(snapshot.with_term(&range, term).take(wanted)),
                    None => page.extend(snapshot.range(&range).take(wanted)),
                }
                // In a loop of its own, so that the processor fetches many entries at once.
                let mut bytes = 0;
                let heavy = page.iter().position(|entry| {
                    bytes += entry.size();
                    bytes >= MIRROR_PAGE_BYTES
                });
                page.truncate(heavy.map_or(wanted, |last| last + 1));
                let last = page.last();
                let last = last.filter(|_| heavy.is_some() || page.len() == wanted);
                *rest = last.map(|last| range.after(&last.key));
                let outcome = visit(&page);
                if heavy.is_some() || page.len() == MIRROR_PAGE {
                    tokio::task::yield_now().await;
                }
                Ok(outcome)
            }
            Position::Origin(from, pager) => {
                let _turn = from.store.pages.acquire().await;
                let page = pager.next(at_most).await?.into_iter();
                let page = Vec::from_iter(page.map(|kv| from.store.mirror.entry(kv, false)));
                Ok(visit(&Vec::from_iter(&page)))
            }
        }
    }
}
