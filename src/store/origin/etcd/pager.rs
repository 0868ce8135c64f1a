//! Reads a range in pages, all at one revision.
//!
//! etcd counts the whole rest of the range for every page, so small fixed pages cost it quadratic
//! time. Pages are therefore sized by bytes, from what the previous page weighed, and those of a
//! long range are made heavier so that there are not many more of them.

use etcd_client::GetOptions;

use super::{Connection, Error, KeyRange, KeyValue, Revision};

const FIRST_PAGE_KEYS: usize = 32;
const MAX_PAGE_KEYS: usize = 10_000;
const GROWTH: usize = 4;
const LIGHT_PAGE_BYTES: usize = 4 << 20;
const HEAVY_PAGE_BYTES: usize = 24 << 20;
/// Between those two weights, a range is read in about this many pages.
const PAGES: usize = 40;
/// A heavier page is refused unread and asked for again with fewer keys.
const MAX_PAGE_BYTES: usize = 64 << 20;

/// A clone continues from the same place.
#[derive(Clone)]
pub struct Pager {
    connection: Connection,
    revision: Revision,
    /// `None` once everything is read.
    rest: Option<KeyRange>,
    page_keys: usize,
    /// How many keys the whole range has, once a page has said so.
    total_keys: Option<usize>,
}

impl Pager {
    pub fn new(connection: Connection, range: KeyRange, revision: Revision) -> Self {
        Self {
            connection,
            revision,
            rest: Some(range).filter(|r| !r.is_empty()),
            page_keys: FIRST_PAGE_KEYS,
            total_keys: None,
        }
    }

    /// The next page, of `at_most` keys or fewer. An empty one is the end.
    pub async fn next(&mut self, at_most: usize) -> Result<Vec<KeyValue>, Error> {
        let Some(rest) = &self.rest else {
            return Ok(Vec::new());
        };
        let reply = loop {
            let keys = self.page_keys.min(at_most).max(1);
            let options = GetOptions::new()
                .with_revision(self.revision.0)
                .with_limit(keys as i64);
            let max_bytes = if keys == 1 {
                usize::MAX
            } else {
                MAX_PAGE_BYTES
            };
            match self.connection.range(rest, options, max_bytes).await {
                Err(Error::TooLarge) if keys > 1 => self.page_keys = keys.div_ceil(GROWTH * GROWTH),
                reply => break reply?,
            }
        };
        let page: Vec<KeyValue> = reply.kvs.into_iter().map(KeyValue::from).collect();
        self.rest = page
            .last()
            .filter(|_| reply.more)
            .map(|last| rest.after(&last.key));
        let bytes: usize = page.iter().map(KeyValue::size).sum();
        let each = (bytes / page.len().max(1)).max(1);
        let total_keys = *self
            .total_keys
            .get_or_insert(reply.count.try_into().unwrap_or(0));
        let fitting = (total_keys / PAGES).clamp(LIGHT_PAGE_BYTES / each, HEAVY_PAGE_BYTES / each);
        self.page_keys = fitting.min(self.page_keys * GROWTH).clamp(1, MAX_PAGE_KEYS);
        Ok(page)
    }
}
