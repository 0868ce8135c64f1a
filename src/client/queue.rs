//! The keys that need work, between handlers and workers.

#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, HashMap, HashSet, VecDeque};
use std::hash::Hash;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::Notify;
use tokio::time::{Instant, timeout_at};

use crate::backoff::Backoff;

/// As in client-go: a delay for each key, and a token bucket for all of them.
const BACKOFF: Backoff = Backoff {
    first: Duration::from_millis(5),
    longest: Duration::from_secs(1000),
};
const RETRY_SPACING: Duration = Duration::from_millis(100);
const RETRY_BURST: u32 = 100;

/// A queue that holds a key once however often it is added, and never gives one key to two workers.
/// Clones share it.
///
/// ```
/// # use watchcache::client::WorkQueue;
/// # #[tokio::main(flavor = "current_thread")]
/// # async fn main() {
/// let queue = WorkQueue::new();
/// queue.add("web");
/// queue.add("web");
/// queue.shut_down();
///
/// let work = queue.next().await.unwrap();
/// assert_eq!(*work.key(), "web");
/// work.done();
/// assert!(queue.next().await.is_none());
/// # }
/// ```
#[derive(Clone)]
pub struct WorkQueue<K>(Arc<Shared<K>>);

struct Shared<K> {
    state: Mutex<State<K>>,
    changed: Notify,
}

/// When a delayed key is due. The number keeps equal instants apart.
type Slot = (Instant, u64);

struct State<K> {
    /// The keys that need work: those in `ready`, and those added while `active`.
    dirty: HashSet<K>,
    ready: VecDeque<K>,
    active: HashSet<K>,
    /// A key has one slot at most, and `slots` finds it.
    delayed: BTreeMap<Slot, K>,
    slots: HashMap<K, Slot>,
    scheduled: u64,
    failures: HashMap<K, u32>,
    /// When the bucket of retries will be full again.
    refilled: Instant,
    shut_down: bool,
}

/// One worker's hold on a key.
///
/// Dropping it without [`done`](Self::done) is a failure, so `?`, a panic and a cancellation all
/// bring the key back: after 5 ms, doubled with each failure in a row up to 1,000 s. Beyond a burst
/// of 100, the whole queue retries 10 keys a second.
#[must_use = "dropping it counts as a failure"]
pub struct Work<K: Clone + Eq + Hash> {
    queue: WorkQueue<K>,
    key: K,
    failures: u32,
    done: bool,
}

impl<K: Clone + Eq + Hash> Default for WorkQueue<K> {
    fn default() -> Self {
        Self::new()
    }
}

impl<K: Clone + Eq + Hash> WorkQueue<K> {
    /// An empty queue.
    pub fn new() -> Self {
        let state = Mutex::new(State {
            dirty: HashSet::new(),
            ready: VecDeque::new(),
            active: HashSet::new(),
            delayed: BTreeMap::new(),
            slots: HashMap::new(),
            scheduled: 0,
            failures: HashMap::new(),
            refilled: Instant::now(),
            shut_down: false,
        });
        let changed = Notify::new();
        Self(Arc::new(Shared { state, changed }))
    }

    /// Adds a key. If a worker holds it, it is given out again when that worker lets go.
    pub fn add(&self, key: K) {
        self.change(|state| state.add(key));
    }

    /// Adds a key after `delay`. Of two delays for one key, the earlier counts.
    pub fn add_after(&self, key: K, delay: Duration) {
        self.change(|state| state.add_after(key, delay));
    }

    /// Takes no more keys, and forgets the delayed ones. Workers still get those that are ready.
    pub fn shut_down(&self) {
        self.change(|state| state.shut_down = true);
    }

    /// Waits for a key. `None` once the queue is shut down and none is ready. Safe to cancel.
    pub async fn next(&self) -> Option<Work<K>> {
        loop {
            // Made before the look, so that no change after it is missed.
            let changed = self.0.changed.notified();
            let due = {
                let mut state = self.0.state.lock();
                if let Some(key) = state.take() {
                    return Some(Work {
                        queue: self.clone(),
                        failures: state.failures.get(&key).copied().unwrap_or(0),
                        key,
                        done: false,
                    });
                }
                if state.shut_down {
                    return None;
                }
                state.delayed.keys().next().map(|&(due, _)| due)
            };
            match due {
                Some(due) => drop(timeout_at(due, changed).await),
                None => changed.await,
            }
        }
    }

    fn change(&self, change: impl FnOnce(&mut State<K>)) {
        change(&mut self.0.state.lock());
        self.0.changed.notify_waiters();
    }
}

impl<K: Clone + Eq + Hash> State<K> {
    fn add(&mut self, key: K) {
        if !self.shut_down && self.dirty.insert(key.clone()) && !self.active.contains(&key) {
            self.ready.push_back(key);
        }
    }

    fn add_after(&mut self, key: K, delay: Duration) {
        // A delay beyond the clock's range is never over.
        let Some(due) = Instant::now().checked_add(delay) else {
            return;
        };
        if self.slots.get(&key).is_some_and(|slot| slot.0 <= due) {
            return;
        }
        self.scheduled += 1;
        let slot = (due, self.scheduled);
        if let Some(later) = self.slots.insert(key.clone(), slot) {
            self.delayed.remove(&later);
        }
        self.delayed.insert(slot, key);
    }

    fn take(&mut self) -> Option<K> {
        let now = Instant::now();
        while let Some(first) = self.delayed.first_entry().filter(|e| e.key().0 <= now) {
            let key = first.remove();
            self.slots.remove(&key);
            self.add(key);
        }
        let key = self.ready.pop_front()?;
        self.dirty.remove(&key);
        self.active.insert(key.clone());
        Some(key)
    }

    /// Takes a token from the bucket, and says how long it is until that token exists.
    fn reserve_retry(&mut self) -> Duration {
        let now = Instant::now();
        self.refilled = self.refilled.max(now) + RETRY_SPACING;
        (self.refilled - now).saturating_sub(RETRY_SPACING * RETRY_BURST)
    }
}

impl<K: Clone + Eq + Hash> Work<K> {
    /// The key to work on.
    pub fn key(&self) -> &K {
        &self.key
    }

    /// How often in a row the work on this key has failed. To give up, call [`done`](Self::done).
    pub fn failures(&self) -> u32 {
        self.failures
    }

    /// Lets go of the key, and forgets its failures.
    pub fn done(mut self) {
        self.done = true;
    }
}

impl<K: Clone + Eq + Hash> Drop for Work<K> {
    fn drop(&mut self) {
        let key = &self.key;
        self.queue.change(|state| {
            state.active.remove(key);
            if state.dirty.contains(key) {
                state.ready.push_back(key.clone());
            }
            if self.done {
                state.failures.remove(key);
            } else {
                let failures = self.failures.saturating_add(1);
                state.failures.insert(key.clone(), failures);
                let delay = BACKOFF.after(self.failures).max(state.reserve_retry());
                state.add_after(key.clone(), delay);
            }
        });
    }
}
