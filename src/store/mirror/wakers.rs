//! Finds the subscriptions that a change concerns, without visiting the others.

use std::collections::hash_map::Entry::Occupied;
use std::sync::Arc;
use std::sync::atomic::{AtomicI64, Ordering::SeqCst};

use fnv::FnvHashMap;
use tokio::sync::Notify;

use super::{Change, Entry, Filter, Term};
use crate::store::{Key, Revision};

const NOTHING: i64 = i64::MAX;

/// All that the writer keeps for a subscription: two revisions, and no queue.
pub(super) struct Waiter {
    pub filter: Arc<Filter>,
    /// Where it started, which may be ahead of the mirror.
    start: Revision,
    /// The first revision that may hold an unread match, or `NOTHING`.
    first: AtomicI64,
    /// The last revision that may hold a match.
    last: AtomicI64,
    woken: Notify,
}

impl Waiter {
    pub fn new(filter: Arc<Filter>, start: Revision) -> Arc<Self> {
        Arc::new(Self {
            filter,
            start,
            first: NOTHING.into(),
            last: 0.into(),
            woken: Notify::new(),
        })
    }

    fn wants(&self, change: &Change) -> bool {
        change.revision > self.start && self.filter.matches(change)
    }

    /// Notes that the revisions from `first` to `last` may hold matches.
    pub fn mark(&self, first: Revision, last: Revision) {
        self.last.fetch_max(last.0, SeqCst);
        self.first.fetch_min(first.0, SeqCst);
    }

    /// Takes the first unread revision. What is then left unread must go back by `put_back`.
    pub fn take(&self) -> Option<Revision> {
        Some(self.first.swap(NOTHING, SeqCst))
            .filter(|&first| first != NOTHING)
            .map(Revision)
    }

    /// Restores the mark if there are matches at or after `unread`.
    pub fn put_back(&self, unread: Revision) {
        if self.last.load(SeqCst) >= unread.0 {
            self.first.fetch_min(unread.0, SeqCst);
        }
    }

    pub fn wake(&self) {
        self.woken.notify_one();
    }

    pub async fn woken(&self) {
        self.woken.notified().await;
    }
}

/// Waiters by topic: a key, a folder or a term.
#[derive(Default)]
struct Topics(FnvHashMap<Term, FnvHashMap<usize, Arc<Waiter>>>);

impl Topics {
    fn add(&mut self, topic: Term, waiter: &Arc<Waiter>) {
        self.0
            .entry(topic)
            .or_default()
            .insert(identity(waiter), waiter.clone());
    }

    fn remove(&mut self, topic: Term, waiter: &Arc<Waiter>) {
        if let Occupied(mut waiters) = self.0.entry(topic) {
            waiters.get_mut().remove(&identity(waiter));
            if waiters.get().is_empty() {
                waiters.remove();
            }
        }
    }

    fn under(&self, topics: impl Iterator<Item = Term>) -> impl Iterator<Item = &Arc<Waiter>> {
        topics
            .filter_map(|topic| self.0.get(&topic))
            .flat_map(|waiters| waiters.values())
    }
}

#[derive(Default)]
pub(super) struct Wakers {
    /// Each waiter, under its key, its term, or the deepest folder around its range.
    topics: Topics,
    /// Those that stand under a term there, by their folder: an unreadable value may have any term.
    by_folder: Topics,
}

impl Wakers {
    pub fn add(&mut self, waiter: &Arc<Waiter>) {
        let (location, term) = topic(&waiter.filter);
        self.topics.add(term.unwrap_or(location), waiter);
        if term.is_some() {
            self.by_folder.add(location, waiter);
        }
    }

    pub fn remove(&mut self, waiter: &Arc<Waiter>) {
        let (location, term) = topic(&waiter.filter);
        self.topics.remove(term.unwrap_or(location), waiter);
        self.by_folder.remove(location, waiter);
    }

    /// The waiters that `change` may concern, some of them twice.
    pub fn candidates<'a>(&'a self, change: &'a Change) -> impl Iterator<Item = &'a Arc<Waiter>> {
        let locations = || folders(&change.key).chain([&*change.key]).map(Term::of);
        let (old, new) = (change.previous.as_deref(), change.current.as_deref());
        let terms = Entry::terms_beyond(new, None).chain(Entry::terms_beyond(old, new));
        let is_unreadable = change.sides().any(|entry| entry.has(Term::UNREADABLE));
        let blind = self
            .by_folder
            .under(is_unreadable.then(locations).into_iter().flatten());
        self.topics.under(locations().chain(terms)).chain(blind)
    }

    /// Marks the waiters that `changes`, oldest first, concern. Returns each of them once.
    pub fn mark<'a>(&self, changes: impl Iterator<Item = &'a Change>) -> Vec<Arc<Waiter>> {
        let mut marked = Vec::new();
        let mut batch_start = None;
        for change in changes {
            let start = *batch_start.get_or_insert(change.revision);
            let visit = |waiter: &Arc<Waiter>| {
                if waiter.wants(change) {
                    if waiter.last.load(SeqCst) < start.0 {
                        marked.push(waiter.clone());
                    }
                    waiter.mark(change.revision, change.revision);
                }
            };
            self.candidates(change).for_each(visit);
        }
        marked
    }

    /// The start of each range whose waiter has unread matches, and their first revision.
    pub fn unread(&self) -> Vec<(Key, Revision)> {
        let unread = |waiter: &Arc<Waiter>| {
            let first = waiter.first.load(SeqCst);
            (first != NOTHING).then(|| (waiter.filter.range.start.clone(), Revision(first)))
        };
        self.all().filter_map(unread).collect()
    }

    pub fn wake_all(&self) {
        self.all().for_each(|waiter| waiter.wake());
    }

    fn all(&self) -> impl Iterator<Item = &Arc<Waiter>> {
        self.topics.0.values().flat_map(|waiters| waiters.values())
    }
}

fn identity(waiter: &Arc<Waiter>) -> usize {
    Arc::as_ptr(waiter).addr()
}

/// The empty prefix, and every prefix of `key` that ends in a slash, shortest first.
fn folders(key: &[u8]) -> impl DoubleEndedIterator<Item = &[u8]> {
    std::iter::once(0)
        .chain(memchr::memchr_iter(b'/', key).map(|slash| slash + 1))
        .map(|end| &key[..end])
}

/// A filter's key or folder, and the term that narrows a folder.
fn topic(filter: &Filter) -> (Term, Option<Term>) {
    let range = &filter.range;
    if range.is_single() {
        return (Term::of(&*range.start), None);
    }
    // The keys of "a/" end just before "a0".
    let encloses = |folder: &&[u8]| match (folder.split_last(), &range.end) {
        (Some((_, name)), Some(end)) => **end <= *[name, b"0"].concat(),
        _ => folder.is_empty(),
    };
    let folder = folders(&range.start).rfind(encloses).unwrap_or_default();
    (Term::of(folder), filter.term)
}
