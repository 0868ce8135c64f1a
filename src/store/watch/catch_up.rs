//! Fetches what lies before the mirror's history, once for all the watchers that need it.
//!
//! One pass runs at a time: one watch on etcd, from the lowest waiting cursor up to the history.
//! What it fetches stays for a while, within a budget. A watcher that comes after that is gone, or
//! reads too slowly to keep up, shares a later pass. While the mirror holds nothing there is no
//! history to reach, and a pass goes on for as long as anybody watches.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use parking_lot::{MappedMutexGuard, Mutex, MutexGuard};
use tokio::sync::{Notify, watch};
use tokio::time::{Instant, sleep, timeout};

use super::gap::{Activity, Cursor, Gap};
use crate::backoff::Backoff;
use crate::store::mirror::{Generation, Mirror, Phase};
use crate::store::origin::{self, Event, Origin, Update};
use crate::store::{Batch, Change, Error, Filter, KeyRange, REVISION_WAIT, Revision};

/// It may also take what the history leaves of its own budget, which after a start is all.
const LEAST_BUDGET: usize = 32 << 20;
/// Watchers come in crowds, so a pass waits this long for the rest of one.
const GATHERING: Duration = Duration::from_millis(50);
/// How long the slow readers of a segment may keep the prompt ones waiting.
const HOLD: Duration = Duration::from_secs(2);
/// How long a segment is kept for watchers that have yet to come back.
const LINGER: Duration = Duration::from_secs(40);
/// How long etcd may be quiet before it is asked how far the watch has come.
const QUIET: Duration = Duration::from_millis(50);
const RETRY: Backoff = Backoff {
    first: Duration::from_millis(200),
    longest: Duration::from_secs(2),
};

pub struct CatchUp {
    mirror: Arc<Mirror>,
    origin: Arc<dyn Origin>,
    /// With the generation of the mirror that it was fetched in.
    gap: Mutex<(Arc<Generation>, Gap)>,
    next_reader: AtomicU64,
    /// A reader has begun to wait.
    wanted: Notify,
    /// The gap has news for waiting readers.
    fetched: watch::Sender<()>,
    /// When etcd last had a revision still, and that revision.
    uncompacted: tokio::sync::Mutex<Option<(Instant, Revision)>>,
}

/// One watcher's cursor in the gap.
pub struct Reader {
    catch_up: Arc<CatchUp>,
    cursor: Cursor,
}

impl CatchUp {
    pub fn new(mirror: Arc<Mirror>, origin: Arc<dyn Origin>) -> Arc<Self> {
        let gap = Gap::new(mirror.meters.stored.charge(0));
        Arc::new(Self {
            gap: Mutex::new((mirror.state().generation().clone(), gap)),
            mirror,
            origin,
            next_reader: AtomicU64::new(0),
            wanted: Notify::new(),
            fetched: watch::Sender::new(()),
            uncompacted: Default::default(),
        })
    }

    pub fn footprint(&self) -> usize {
        self.gap().bytes()
    }

    pub fn budget(&self) -> usize {
        let unused = self.mirror.settings().history_bytes;
        LEAST_BUDGET.max(unused.saturating_sub(self.mirror.state().history_footprint()))
    }

    /// It never holds anything of an earlier generation.
    fn gap(&self) -> MappedMutexGuard<'_, Gap> {
        MutexGuard::map(self.gap.lock(), |(generation, gap)| {
            let state = self.mirror.state();
            if !Arc::ptr_eq(generation, state.generation()) {
                *generation = state.generation().clone();
                gap.clear();
            }
            gap
        })
    }

    pub(super) fn reader(self: &Arc<Self>, after: Revision) -> Reader {
        let cursor = (after, self.next_reader.fetch_add(1, Relaxed));
        self.gap().cursors.insert(cursor, Activity::Sending);
        Reader {
            catch_up: self.clone(),
            cursor,
        }
    }

    /// Fails if a new watch from `after` would be served from the gap although etcd has since
    /// compacted that revision: every replica must give the same answer. A crowd shares one check.
    pub(super) async fn check_compaction(&self, after: Revision) -> Result<(), Error> {
        let arrived = Instant::now();
        if self.history_reaches(after) || self.gap().following(after).is_none() {
            return Ok(());
        }
        let check = async {
            let mut last = self.uncompacted.lock().await;
            let is_known = last.is_some_and(|(asked, kept)| asked > arrived && kept <= after);
            if !is_known && after >= self.gap().compacted {
                let (asked, (connection, _)) = (Instant::now(), self.origin.shared().await?);
                let key = KeyRange::single(self.mirror.settings().range.start.successor());
                connection.count(&key, after).await?;
                *last = Some((asked, after));
            }
            Ok(())
        };
        let outcome = timeout(REVISION_WAIT, Box::pin(check)).await;
        let mut gap = self.gap();
        if let Ok(Err(origin::Error::Compacted(_))) = outcome {
            gap.compacted = gap.compacted.max(after.next());
        }
        self.check_kept(&gap, after)
    }

    fn check_kept(&self, gap: &Gap, asked: Revision) -> Result<(), Error> {
        let (oldest, compacted) = (self.mirror.state().oldest(), gap.compacted);
        (asked >= compacted).then_some(()).ok_or(Error::Expired {
            asked,
            oldest,
            compacted,
        })
    }

    fn history_reaches(&self, revision: Revision) -> bool {
        let state = self.mirror.state();
        state.phase() == Phase::Ready && revision >= state.oldest()
    }

    /// Runs passes for ever.
    pub async fn run(self: Arc<Self>) {
        // Passes sweep upwards, so that latecomers cannot starve those who are further on.
        let (mut resume, mut failures, mut backward) = (Revision(0), 0, 0);
        loop {
            self.gap().trim(self.budget(), HOLD, LINGER);
            if self.gap().wanted(Revision(0)).is_none() {
                resume = Revision(0);
                _ = timeout(HOLD, self.wanted.notified()).await;
                continue;
            }
            sleep(GATHERING).await;
            let Some(from) = self.next_start(resume, &mut backward) else {
                continue;
            };
            match self.pass(from).await {
                Ok(next) => (resume, failures) = (next, 0),
                Err(origin::Error::Compacted(at)) => {
                    let mut gap = self.gap();
                    gap.compacted = gap.compacted.max(at.unwrap_or(from).max(from.next()));
                    self.fetched.send_replace(());
                }
                // An error would send the clients back to list, the last thing an ailing etcd needs.
                Err(error) => {
                    tracing::debug!(%error, "watchers cannot catch up from etcd; retrying");
                    sleep(RETRY.jittered(failures)).await;
                    failures = failures.saturating_add(1);
                }
            }
        }
    }

    /// A watch on etcd has no end, so each pass fetches somewhat more than it needs. Watchers that
    /// come one by one, each from further back, must therefore not get a pass each: from the second
    /// of them on, a pass doubles what is held. `backward` counts them.
    fn next_start(&self, resume: Revision, backward: &mut u32) -> Option<Revision> {
        let gap = self.gap();
        let wanted = gap.wanted(resume).or_else(|| gap.wanted(Revision(0)));
        let wanted = wanted.filter(|wanted| !self.history_reaches(*wanted))?;
        let held = gap.span().filter(|(first, _)| wanted < *first);
        let Some((first, last)) = held.filter(|_| gap.bytes() < self.budget() / 2) else {
            *backward = 0;
            return Some(wanted);
        };
        *backward += 1;
        let doubled = Revision(first.0 - (last.0 - first.0))
            .max(gap.compacted)
            .max(Revision(1));
        Some(if *backward > 1 {
            wanted.min(doubled)
        } else {
            wanted
        })
    }

    /// Fetches from `head` on. Returns where the sweep goes on: 0 if it has reached its end.
    async fn pass(&self, mut head: Revision) -> Result<Revision, origin::Error> {
        let state = self
            .mirror
            .until(|state| state.phase() != Phase::Quarantined)
            .await;
        let (generation, is_ready) = (state.generation().clone(), state.phase() == Phase::Ready);
        drop(state);
        let (connection, header) = self.mirror.connect(&*self.origin).await?;
        if is_ready {
            // It is answered only once etcd has proved to have the mirror's history.
            let verified = timeout(REVISION_WAIT, self.mirror.probe()).await;
            verified.map_err(|_| origin::Error::Timeout(REVISION_WAIT))?;
        }
        if header.revision < head {
            let mut gap = self.gap();
            let astray = gap.cursors.range_mut((head, 0)..(head.next(), 0));
            astray.for_each(|(_, activity)| *activity = Activity::Astray);
            self.fetched.send_replace(());
            return Ok(Revision(0));
        }
        let range = self.mirror.settings().range.clone();
        let mut watch = connection.watch(range, head, true).await?;
        self.mirror.metrics.catch_ups.inc();
        loop {
            let update = match timeout(QUIET, watch.next()).await {
                Ok(update) => update?,
                Err(_) => watch.request_progress().await.map(|()| None)?,
            };
            let fetched = match update {
                Some(Update { events, revision }) => {
                    Some((self.revisions(events).await?, revision))
                }
                None => None,
            };
            {
                let mut gap = self.gap();
                if !Arc::ptr_eq(&generation, self.mirror.state().generation()) {
                    return Ok(Revision(0));
                }
                if let Some((revisions, through)) = fetched {
                    head = gap.insert(head, revisions, through);
                    self.fetched.send_replace(());
                }
                let is_due_below =
                    head >= header.revision && gap.wanted(Revision(0)).is_some_and(|at| at < head);
                if self.history_reaches(head) || gap.cursors.is_empty() || is_due_below {
                    return Ok(Revision(0));
                }
                if gap.following(head).is_some() {
                    return Ok(head);
                }
            }
            if !self.make_room(head).await {
                return Ok(head);
            }
        }
    }

    /// Past the budget, it fetches only for somebody who waits. `false` if nobody does.
    async fn make_room(&self, head: Revision) -> bool {
        let started = Instant::now();
        loop {
            {
                let (mut gap, budget) = (self.gap(), self.budget());
                let is_wanted = gap.wanted(head).is_some();
                gap.trim(if is_wanted { budget } else { usize::MAX }, HOLD, LINGER);
                if gap.bytes() <= budget {
                    return true;
                }
                if !is_wanted && started.elapsed() > HOLD {
                    return false;
                }
            }
            _ = timeout(QUIET, self.wanted.notified()).await;
        }
    }

    /// etcd leaves out a previous value that it has compacted, and an event is no use without it.
    async fn revisions(&self, events: Vec<Event>) -> Result<Vec<Arc<[Change]>>, origin::Error> {
        let mut changes = Vec::with_capacity(events.len());
        for event in events
            .into_iter()
            .filter(|event| self.mirror.settings().holds(&event.key))
        {
            let is_create = event
                .value
                .as_ref()
                .is_some_and(|kv| kv.create_revision == kv.mod_revision);
            if event.previous.is_none() && !is_create {
                return Err(origin::Error::Compacted(Some(event.revision)));
            }
            changes.push(Change {
                key: event.key,
                revision: event.revision,
                current: event.value.map(|kv| self.mirror.entry(kv, true)),
                previous: event.previous.map(|kv| self.mirror.entry(kv, true)),
            });
            tokio::task::consume_budget().await;
        }
        Ok(changes
            .chunk_by(|a, b| a.revision == b.revision)
            .map(Arc::from)
            .collect())
    }
}

impl Reader {
    /// Waits for the next batch, which may be empty. Safe to cancel.
    pub async fn next(&mut self, filter: &Arc<Filter>) -> Result<Batch, Error> {
        let (catch_up, after) = (&self.catch_up, self.cursor.0);
        let mut fetched = catch_up.fetched.subscribe();
        let waiting = Waiting(catch_up, self.cursor);
        let (revisions, through) = loop {
            {
                let mut gap = catch_up.gap();
                if let Some((revisions, through)) = gap.following(after) {
                    break (revisions.clone(), through);
                }
                catch_up.check_kept(&gap, after)?;
                if gap.cursors.insert(self.cursor, Activity::Waiting) == Some(Activity::Astray) {
                    return Err(Error::Invalidated);
                }
            }
            catch_up.wanted.notify_one();
            _ = fetched.changed().await;
        };
        drop(waiting);
        let start = revisions.partition_point(|changes| changes[0].revision <= after);
        let batch = Batch::gather(filter, revisions[start..].iter(), through);
        let mut gap = catch_up.gap();
        gap.cursors.remove(&self.cursor);
        self.cursor.0 = batch.revision;
        gap.cursors.insert(self.cursor, Activity::Sending);
        Ok(batch)
    }
}

impl Drop for Reader {
    fn drop(&mut self) {
        self.catch_up.gap().cursors.remove(&self.cursor);
    }
}

/// Nothing is fetched for a reader whose client has stopped asking.
struct Waiting<'a>(&'a CatchUp, Cursor);

impl Drop for Waiting<'_> {
    fn drop(&mut self) {
        self.0.gap().cursors.insert(self.1, Activity::Sending);
    }
}
