//! The budget for replies in flight, and for the old values that they hold.
//!
//! New work waits once three quarters are taken, which leaves the rest to replies that are under
//! way and to small ones. While anything waits, clients that have stopped reading are dropped. If
//! that is not enough, so are those that read, the slowest first. Flows get room by their
//! shares, and one that holds less than its share loses no reply to one that holds more.

#[cfg(test)]
mod tests;

use std::cmp::Reverse;
use std::collections::VecDeque;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Weak};
use std::task::{Context, Poll, Waker};
use std::time::Duration;

use fnv::FnvHashMap;
use parking_lot::Mutex;
use tokio::sync::{Notify, oneshot};
use tokio::time::{Instant, sleep, timeout};

use super::account::Inner;
use super::shares::Shares;
use super::{Account, HangUp, Meter, Meters};
use crate::fairness::{Flow, Reply};
use crate::metrics;

/// A reply up to this size need not queue behind larger ones.
const SMALL: usize = 64 << 10;
/// No client is dropped for room before its reply has waited this long for it.
const GRACE: Duration = Duration::from_secs(2);
/// Clients that read, however slowly, may keep new work waiting this long.
const LONGEST_QUEUE: Duration = Duration::from_secs(10);
/// A dropped stream that still holds bytes after this long, behind a full socket, takes its
/// connection with it. So does any after `LONGEST_QUEUE`: it had ended, and could not be reset.
const RESET_TIME: Duration = Duration::from_secs(1);
const BUSY_PERIOD: Duration = Duration::from_millis(20);
const CALM_PERIOD: Duration = Duration::from_millis(250);

/// Bounds the memory that clients can take by reading slowly or not at all. A client that reads
/// promptly may have to wait, but is served.
pub struct ReplyBudget {
    limit: usize,
    stall_timeout: Duration,
    meters: Meters,
    /// The sum of all accounts, and the part of it that is rendered already.
    pub(super) committed: Meter,
    pub(super) unsent: Meter,
    /// By their address.
    accounts: Mutex<FnvHashMap<usize, Weak<Inner>>>,
    waiting: Mutex<Waiting>,
    has_queue: AtomicBool,
    wanted: Notify,
}

#[derive(Default)]
struct Waiting {
    /// New work, by the ids of its level and its flow.
    flows: FnvHashMap<(u64, u64), Queue>,
    /// Replies that are under way.
    paused: Vec<Waker>,
}

struct Queue {
    flow: Flow,
    /// Oldest first.
    requests: VecDeque<Request>,
    /// The two ends of the queue take turns, so that a newcomer need not outlast a flood, and
    /// nobody waits for ever.
    newest_next: bool,
}

impl Queue {
    fn since(&self) -> Option<Instant> {
        self.requests.front().map(|oldest| oldest.since)
    }
}

struct Request {
    account: Account,
    bytes: usize,
    since: Instant,
    granted: oneshot::Sender<()>,
}

impl ReplyBudget {
    pub fn new(limit: usize, stall_timeout: Duration, meters: Meters) -> Arc<Self> {
        Arc::new(Self {
            limit,
            stall_timeout,
            meters,
            committed: Meter::default(),
            unsent: Meter::default(),
            accounts: Mutex::default(),
            waiting: Mutex::default(),
            has_queue: AtomicBool::new(false),
            wanted: Notify::new(),
        })
    }

    pub fn limit(&self) -> usize {
        self.limit
    }

    pub fn used(&self) -> usize {
        self.committed.get() + self.meters.pinned()
    }

    /// How many requests are open, queued ones and watches included.
    pub fn requests(&self) -> usize {
        self.accounts.lock().len()
    }

    pub fn meters(&self) -> &Meters {
        &self.meters
    }

    pub fn open(self: &Arc<Self>, hang_up: HangUp, flow: Flow) -> Account {
        let account = Account::new(self.clone(), hang_up, flow);
        let (address, weak) = (Arc::as_ptr(&account.0).addr(), Arc::downgrade(&account.0));
        self.accounts.lock().insert(address, weak);
        account
    }

    pub(super) fn close(&self, account: &Inner) {
        let address = std::ptr::from_ref(account).addr();
        self.accounts.lock().remove(&address);
    }

    /// Whether `bytes` more may be reserved at once. Work that has `begun` has had its turn.
    pub(super) fn admits(&self, bytes: usize, begun: bool) -> bool {
        (bytes <= SMALL && self.committed.get() + bytes <= self.limit)
            || ((begun || !self.has_queue.load(Relaxed)) && self.fits(bytes))
    }

    /// An eighth is open whatever old values take, since they may be held by a prompt reader. A
    /// reservation that is larger than that eighth gets it to itself.
    fn fits(&self, bytes: usize) -> bool {
        self.used() + bytes <= self.limit / 4 * 3
            || self.committed.get() <= (self.limit / 8).saturating_sub(bytes).max(self.limit / 64)
    }

    /// One more eighth is open to flows that hold little, so that they need not wait until a
    /// greedy one has been dropped.
    fn fits_in_reserve(&self, bytes: usize, held: usize) -> bool {
        held + bytes <= self.limit / 16 && self.used() + bytes <= self.limit / 8 * 7
    }

    pub(super) async fn queue(&self, account: Account, bytes: usize) {
        let (granted, grant) = oneshot::channel();
        {
            let (flow, flows) = (account.ticket().flow(), &mut self.waiting.lock().flows);
            let queue = flows.entry((flow.level.id, flow.id)).or_insert(Queue {
                flow,
                requests: VecDeque::new(),
                newest_next: false,
            });
            queue.requests.push_back(Request {
                account,
                bytes,
                since: Instant::now(),
                granted,
            });
            self.has_queue.store(true, Relaxed);
        }
        self.wanted.notify_one();
        _ = grant.await;
    }

    /// Old values alone never pause a reply, which could then not go on to release them.
    fn has_room(&self) -> bool {
        self.unsent.get() <= self.limit / 4 || self.used() <= self.limit
    }

    pub(super) fn poll_room(&self, cx: &mut Context<'_>) -> Poll<()> {
        if self.has_room() {
            return Poll::Ready(());
        }
        self.waiting.lock().paused.push(cx.waker().clone());
        self.wanted.notify_one();
        Poll::Pending
    }

    /// Admits those who wait and drops those who do not read, for ever.
    pub async fn enforce(self: Arc<Self>) {
        let mut freed = Instant::now();
        loop {
            let mut shares = self.shares();
            let queued = self.admit(&mut shares);
            let excess = self.used().saturating_sub(self.limit);
            // On a busy server every reader looks slow, so they are left alone while there are
            // others to drop.
            let is_stuck = freed.elapsed() > LONGEST_QUEUE / 2;
            let is_urgent = excess > 0 || (is_stuck && queued.is_some_and(|t| t > LONGEST_QUEUE));
            let wanted = excess.max(queued.map_or(0, |_| self.limit / 8));
            // Nothing tells whose the old values are, so nobody is spared once they overdraw it.
            let spared =
                |account: &Inner| excess == 0 && shares.is_below_share(&account.ticket.flow());
            if self.drop_slowest(wanted, is_urgent, spared) {
                freed = Instant::now();
            }
            if wanted > 0 {
                sleep(BUSY_PERIOD).await;
            } else {
                _ = timeout(CALM_PERIOD, self.wanted.notified()).await;
            }
        }
    }

    /// What each flow holds, if any waits.
    fn shares(&self) -> Shares {
        let mut shares = Shares::default();
        if self.has_queue.load(Relaxed) {
            for account in self.accounts() {
                let bytes = account.usage.lock().committed.bytes();
                if bytes > 0 {
                    shares.add(&account.ticket.flow(), bytes);
                }
            }
        }
        shares
    }

    fn accounts(&self) -> Vec<Arc<Inner>> {
        // Gathered first: an account that ends takes this lock.
        Vec::from_iter(self.accounts.lock().values().filter_map(Weak::upgrade))
    }

    /// Gives room to those who wait. Returns how long the oldest request that is left has waited.
    fn admit(&self, shares: &mut Shares) -> Option<Duration> {
        let waiting = &mut *self.waiting.lock();
        if self.has_room() {
            waiting.paused.drain(..).for_each(Waker::wake);
        }
        waiting.flows.retain(|_, queue| {
            queue
                .requests
                .retain(|request| !request.granted.is_closed());
            !queue.requests.is_empty()
        });
        let mut queues = Vec::from_iter(waiting.flows.values_mut());
        queues.iter().for_each(|queue| shares.add(&queue.flow, 0));
        // Between equals the oldest goes first.
        let turn =
            |shares: &Shares, queue: &Queue| Some((shares.rank(&queue.flow), queue.since()?));
        while let Some((_, queue)) = (queues.iter_mut())
            .filter_map(|queue| Some((turn(shares, queue)?, queue)))
            .min_by_key(|(turn, _)| *turn)
        {
            let last = queue.requests.len() - 1;
            let next = if queue.newest_next { last } else { 0 };
            let bytes = queue.requests[next].bytes;
            if !self.fits(bytes) && !self.fits_in_reserve(bytes, shares.held(&queue.flow)) {
                break;
            }
            if let Some(request) = queue.requests.remove(next) {
                request.account.set_reserved(bytes);
                _ = request.granted.send(());
            }
            shares.add(&queue.flow, bytes);
            queue.newest_next ^= true;
        }
        let oldest = queues.iter().filter_map(|queue| queue.since()).min();
        self.has_queue.store(oldest.is_some(), Relaxed);
        oldest.map(|since| since.elapsed())
    }

    /// Drops the clients that are past the stall timeout, and then enough to free `wanted` bytes.
    /// Those that are `spared` go only at the timeout. Returns whether any that it dropped had stalled.
    fn drop_slowest(
        &self,
        mut wanted: usize,
        is_urgent: bool,
        spared: impl Fn(&Inner) -> bool,
    ) -> bool {
        if self.unsent.get() == 0 {
            return false;
        }
        let (now, accounts) = (Instant::now(), self.accounts());
        let mut slow = Vec::new();
        for account in &accounts {
            let usage = account.usage.lock();
            let (stalled, bytes) = (usage.stalled(now), usage.committed.bytes());
            if let Some(dropped) = usage.dropped {
                wanted = wanted.saturating_sub(bytes);
                let patience = match account.hang_up.socket_is_full.load(Relaxed) {
                    true => RESET_TIME,
                    false => LONGEST_QUEUE,
                };
                if now - dropped > patience && bytes > 0 {
                    account.hang_up.connection.abort();
                }
            } else if stalled >= GRACE.min(self.stall_timeout) {
                slow.push((Reverse(stalled), 0, bytes, account));
            } else if is_urgent && !stalled.is_zero() && usage.waited(now) >= GRACE {
                slow.push((Reverse(Duration::ZERO), usage.speed(now), bytes, account));
            }
        }
        slow.sort_by_key(|&(stalled, speed, ..)| (stalled, speed));
        let mut had_stalled = false;
        for (Reverse(stalled), _, bytes, account) in slow {
            if stalled >= self.stall_timeout {
                metrics::count_limited("stall");
                tracing::warn!(limit = ?self.stall_timeout, "dropped a client that had stopped reading (--stall-timeout)");
            } else if spared(account) {
                continue;
            } else if wanted > 0 {
                metrics::count_limited("reply-memory");
                tracing::warn!(
                    ?stalled,
                    "dropped a slow client to make room (--max-reply-memory)"
                );
            } else {
                break;
            }
            account.abort();
            had_stalled |= !stalled.is_zero();
            // Nothing tells whose the old values are, so see what one reader frees before the next.
            let pinned = if stalled.is_zero() {
                self.meters.pinned()
            } else {
                0
            };
            wanted = wanted.saturating_sub(bytes + pinned);
        }
        had_stalled
    }
}
