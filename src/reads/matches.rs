//! The objects of a list or of a watch's initial events, found before the reply's first byte.
//!
//! From the mirror, all of them are taken at once, and the snapshot is let go. A slow client then
//! keeps alive only the values that it has yet to read. From etcd, the first few are kept and the
//! rest are read again.

use std::collections::VecDeque;
use std::sync::Arc;

use tokio::time::Instant;

use super::scan::Scan;
use super::scope::{Narrowing, Scope};
use super::shared_pages::Page;
use super::{ReadError, Reads, Renderer};
use crate::fairness::Ticket;
use crate::memory::Account;
use crate::metrics;
use crate::store::{Entry, Key, KeyRange, Source};

const KEPT_FROM_ETCD: usize = 2 << 20;
/// What a reply takes on its way to a client that does not read: a chunk being made, one waiting,
/// and the transport's buffer.
const BUFFERS: usize = 192 << 10;
/// How much larger than its value an object is taken to be, with its copies, while it is sent.
const GROWTH: usize = 3;

/// Where a reply's memory is reserved.
#[derive(Clone)]
pub struct Room {
    account: Account,
    /// What the front end needs on top of the usual buffers, for a reply that fills them.
    extra: usize,
}

impl Room {
    pub fn new(account: Account, extra: usize) -> Self {
        Self { account, extra }
    }

    /// What sending `count` objects of `bytes` in all takes at any one time.
    fn needed(&self, count: usize, bytes: usize, largest: usize) -> usize {
        let sending = match bytes.saturating_mul(GROWTH) {
            whole if whole < BUFFERS => whole,
            _ => BUFFERS + self.extra + largest * GROWTH,
        };
        sending + count * size_of::<Arc<Entry>>()
    }

    pub(super) async fn reserve_for(&self, entry: &Entry) {
        self.wait(self.needed(1, entry.size(), entry.size())).await;
    }

    pub(super) fn ticket(&self) -> &Ticket {
        self.account.ticket()
    }

    /// Gives the reservation and the seat back before the reply ends.
    pub(super) fn release(&self) {
        self.account.release_to(0);
        self.ticket().release_seat();
    }

    /// Call it while holding no snapshot.
    pub(super) async fn wait(&self, bytes: usize) {
        self.account.reserve(bytes).await;
    }
}

/// Yields each match once, in key order, within the request's timeout.
pub(super) struct Matches {
    kept: VecDeque<Arc<Page>>,
    /// Continues after `kept`, if there is more.
    rest: Option<Box<Scan>>,
    /// A client that reads a little now and then must not keep old values for ever.
    deadline: Instant,
}

/// The matches, and what was learnt in finding them.
pub(super) struct Survey {
    pub matches: Matches,
    /// The length of all items, if it was asked for.
    pub items_len: Option<usize>,
    /// The stored size of the matches, if they are the mirror's.
    pub mirrored_bytes: usize,
    /// The key at which the limit was reached, if it was.
    pub last: Option<Key>,
    pub narrowing: Option<Narrowing>,
    pub fetched: usize,
    pub matched: usize,
}

/// What to look for.
pub(super) struct Search<'a> {
    pub scope: &'a Arc<Scope>,
    pub range: &'a KeyRange,
    pub limit: Option<usize>,
    /// The renderer of a format that needs the items' length before the items.
    pub measure: Option<&'a Renderer>,
}

/// The reply budget lacks this many bytes. Let go of the source, [wait](Room::wait), and read anew.
pub(super) struct NoRoom(pub usize);

impl Reads {
    pub(super) async fn survey(
        &self,
        source: &Source,
        Search {
            scope,
            range,
            limit,
            measure,
        }: Search<'_>,
        room: &Room,
    ) -> Result<Result<Survey, NoRoom>, ReadError> {
        let mut scan = Scan::new(source, scope.clone(), range.clone(), limit);
        let at_most = match (source.snapshot(), scan.narrowing) {
            (Some(snapshot), Some(by)) => snapshot
                .with_term(range, by.term())
                .take(scan.wanted)
                .count(),
            (Some(snapshot), None) => snapshot.range(range).take(scan.wanted).count(),
            (None, _) => scan.wanted.min(1000),
        };
        let needed = room.needed(at_most, at_most * (4 << 10), 0);
        if !room.account.try_reserve(needed) {
            return Ok(Err(NoRoom(needed)));
        }

        let (mut kept, mut rest) = (VecDeque::new(), None);
        let (mut bytes, mut largest, mut items_len, mut last) = (0, 0, 0, None);
        while rest.is_none() || limit.is_some() || measure.is_some() {
            let page = scan.next().await?;
            let Some(newest) = page.last() else { break };
            last = (scan.wanted == 0).then(|| newest.key.clone());
            for entry in &page {
                (bytes, largest) = (bytes + entry.size(), largest.max(entry.size()));
                items_len += measure.map_or(Ok(0), |renderer| renderer.list_item_len(entry))?;
            }
            if rest.is_none() {
                kept.push_back(self.shared_pages.share(page));
                let is_enough = source.snapshot().is_none() && bytes > KEPT_FROM_ETCD;
                rest = is_enough.then(|| Box::new(scan.clone()));
            }
        }
        let end = last.as_ref().map(Key::successor).or(range.end.clone());
        scan.check_covered(
            source,
            &KeyRange {
                start: range.start.clone(),
                end,
            },
        )?;

        let needed = room.needed(scan.matched, bytes, largest);
        if !room.account.try_reserve(needed) {
            // With something to spare, in case the data grows meanwhile.
            return Ok(Err(NoRoom(needed + needed / 8)));
        }
        room.account.release_to(needed);
        let matches = Matches {
            kept,
            rest,
            deadline: Instant::now() + self.settings.request_timeout,
        };
        Ok(Ok(Survey {
            matches,
            items_len: measure.map(|_| items_len),
            mirrored_bytes: source.snapshot().map_or(0, |_| bytes),
            last,
            narrowing: scan.narrowing,
            fetched: scan.fetched,
            matched: scan.matched,
        }))
    }
}

impl Matches {
    /// Moves all that is left into a value of its own.
    pub fn take(&mut self) -> Self {
        Self {
            kept: std::mem::take(&mut self.kept),
            rest: self.rest.take(),
            deadline: self.deadline,
        }
    }

    /// The pages at hand. From the mirror, those are all.
    pub fn kept(&self) -> impl Iterator<Item = &Page> {
        self.kept.iter().map(Arc::as_ref)
    }

    pub fn check_deadline(&self) -> Result<(), ReadError> {
        if Instant::now() > self.deadline {
            metrics::count_limited("request-timeout");
            return Err(ReadError::TooSlow);
        }
        Ok(())
    }

    /// An empty page is the end.
    pub async fn next(&mut self) -> Result<Page, ReadError> {
        self.check_deadline()?;
        match (self.kept.pop_front(), &mut self.rest) {
            (Some(page), _) => Ok(Arc::unwrap_or_clone(page)),
            (None, Some(rest)) => Box::pin(rest.next()).await,
            (None, None) => Ok(Vec::new()),
        }
    }
}
