//! Walks a source and yields the objects that match, a page at a time.

use std::sync::Arc;

use super::ReadError;
use super::scope::{Narrowing, Scope};
use crate::store::{Entry, KeyRange, Pages, Source, Term};

/// A clone continues from the same place.
#[derive(Clone)]
pub(super) struct Scan {
    scope: Arc<Scope>,
    pages: Pages,
    pub narrowing: Option<Narrowing>,
    /// How many more matches are wanted.
    pub wanted: usize,
    pub fetched: usize,
    pub matched: usize,
}

impl Scan {
    pub fn new(source: &Source, scope: Arc<Scope>, range: KeyRange, limit: Option<usize>) -> Self {
        let narrowing = source
            .snapshot()
            .and_then(|snapshot| scope.narrowing(snapshot));
        let pages = source.pages(range, narrowing.map(Narrowing::term));
        Self {
            scope,
            pages,
            narrowing,
            wanted: limit.unwrap_or(usize::MAX),
            fetched: 0,
            matched: 0,
        }
    }

    /// An empty page is the end.
    pub async fn next(&mut self) -> Result<Vec<Arc<Entry>>, ReadError> {
        let mut matches = Vec::new();
        while matches.is_empty() && self.wanted > 0 {
            let at_most = if self.scope.selection.is_empty() {
                self.wanted
            } else {
                usize::MAX
            };
            let test = |page: &[&Arc<Entry>]| {
                if !self.scope.selection.is_empty() {
                    prefetch_summaries(page);
                }
                for (index, &entry) in page.iter().enumerate() {
                    if self.scope.matches(entry)? {
                        matches.push(entry.clone());
                    }
                    if matches.len() == self.wanted {
                        return Ok(index + 1);
                    }
                }
                Ok::<_, ReadError>(page.len())
            };
            let seen = self.pages.visit(at_most, test).await??;
            self.fetched += seen;
            crate::work::examine(seen);
            if seen == 0 {
                break;
            }
        }
        self.matched += matches.len();
        self.wanted -= matches.len();
        Ok(matches)
    }

    /// Fails now if the mirror knows of an unreadable value in `covered`, which an index would
    /// pass over and a plain scan would meet too late.
    pub fn check_covered(&self, source: &Source, covered: &KeyRange) -> Result<(), ReadError> {
        let Some(snapshot) = source.snapshot() else {
            return Ok(());
        };
        snapshot
            .with_term(covered, Term::UNREADABLE)
            .try_for_each(|entry| self.scope.matches(entry).map(drop))
    }
}

/// A scan waits for memory more than it computes. Here no load depends on another, so they overlap.
fn prefetch_summaries(page: &[&Arc<Entry>]) {
    const CACHE_LINE: usize = 64;
    let summaries = Vec::from_iter(page.iter().map(|entry| entry.summary().as_bytes()));
    for offset in [0, CACHE_LINE, 2 * CACHE_LINE] {
        let bytes = summaries.iter().filter_map(|summary| summary.get(offset));
        std::hint::black_box(bytes.fold(0, |all, byte| all ^ byte));
    }
}
