//! Walks a source and yields the objects that match, a page at a time.

use std::sync::Arc;

use tokio::time::Instant;

use super::scope::{Narrowing, Scope};
use super::{ReadError, Reads};
use crate::metrics;
use crate::store::mirror::{Entry, Term};
use crate::store::origin::etcd::KeyRange;
use crate::store::router::{Pages, Source};

/// A clone continues from the same place.
#[derive(Clone)]
pub(super) struct Scan {
    scope: Arc<Scope>,
    pages: Pages,
    /// A client that reads a little now and then must not keep its snapshot for ever.
    deadline: Instant,
    pub narrowing: Option<Narrowing>,
    /// How many more matches are wanted.
    pub wanted: usize,
    pub fetched: usize,
    pub matched: usize,
}

impl Scan {
    pub fn new(
        reads: &Reads,
        source: &Source,
        scope: Arc<Scope>,
        range: KeyRange,
        limit: Option<usize>,
    ) -> Self {
        let narrowing = match source {
            Source::Mirror(snapshot) => scope.narrowing(snapshot),
            Source::Etcd { .. } => None,
        };
        let pages = source.pages(&reads.router, range, narrowing.map(Narrowing::term));
        Self {
            scope,
            pages,
            deadline: Instant::now() + reads.settings.request_timeout,
            narrowing,
            wanted: limit.unwrap_or(usize::MAX),
            fetched: 0,
            matched: 0,
        }
    }

    /// An empty page is the end.
    pub async fn next(&mut self) -> Result<Vec<Arc<Entry>>, ReadError> {
        if Instant::now() > self.deadline {
            metrics::LIMITED
                .with_label_values(&["request-timeout"])
                .inc();
            return Err(ReadError::TooSlow);
        }
        let mut matches = Vec::new();
        while matches.is_empty() && self.wanted > 0 {
            let at_most = if self.scope.selection.is_empty() {
                self.wanted
            } else {
                usize::MAX
            };
            let page = self.pages.next(at_most).await?;
            if page.is_empty() {
                break;
            }
            for entry in page {
                self.fetched += 1;
                if self.scope.matches(&entry)? {
                    matches.push(entry);
                    self.matched += 1;
                    self.wanted -= 1;
                    if self.wanted == 0 {
                        break;
                    }
                }
            }
        }
        Ok(matches)
    }

    /// Fails now if the mirror knows of an unreadable value in `covered`, which an index would
    /// pass over and a plain scan would meet too late.
    pub fn check_covered(&self, source: &Source, covered: &KeyRange) -> Result<(), ReadError> {
        let Source::Mirror(snapshot) = source else {
            return Ok(());
        };
        snapshot
            .with_term(covered, Term::UNREADABLE)
            .try_for_each(|entry| self.scope.matches(entry).map(drop))
    }
}
