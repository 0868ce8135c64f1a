//! The changes that one handler has yet to see. Posting never waits, and memory stays bounded.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;
use std::task::{Context, Poll, Waker};

use crate::client::{Key, Object};

/// Past this many waiting changes, a new one is merged into the last one of its key. What waits is
/// then bounded by the objects that the handler knows and those that the store holds.
pub const BACKLOG: usize = 1024;

type Side<T> = Option<Arc<Object<T>>>;

/// At least one side exists. In a reminder both are the same.
pub struct Change<T> {
    pub old: Side<T>,
    pub new: Side<T>,
}

pub struct Mailbox<T> {
    /// By the order of posting.
    waiting: BTreeMap<u64, Change<T>>,
    /// The place of each key's last waiting change.
    last: HashMap<Key, u64>,
    posted: u64,
    reader: Option<Waker>,
    closed: bool,
}

impl<T> Default for Mailbox<T> {
    fn default() -> Self {
        Self {
            waiting: BTreeMap::new(),
            last: HashMap::new(),
            posted: 0,
            reader: None,
            closed: false,
        }
    }
}

impl<T> Mailbox<T> {
    pub fn post(&mut self, old: Option<&Arc<Object<T>>>, new: Option<&Arc<Object<T>>>) {
        let Some(key) = new.or(old).map(|object| object.key()) else {
            return;
        };
        if self.waiting.len() >= BACKLOG
            && let Some(&place) = self.last.get(key)
            && let Some(change) = self.waiting.get_mut(&place)
        {
            change.new = new.cloned();
            if change.old.is_none() && new.is_none() {
                self.waiting.remove(&place);
                self.last.remove(key);
            }
            return;
        }
        self.posted += 1;
        self.last.insert(key.clone(), self.posted);
        let (old, new) = (old.cloned(), new.cloned());
        self.waiting.insert(self.posted, Change { old, new });
        self.wake();
    }

    /// A waiting change is reminder enough.
    pub fn remind(&mut self, object: &Arc<Object<T>>) {
        if !self.closed && !self.last.contains_key(object.key()) {
            self.post(Some(object), Some(object));
        }
    }

    pub fn close(&mut self) {
        self.closed = true;
        self.wake();
    }

    pub fn poll(&mut self, context: &Context<'_>) -> Poll<Option<Change<T>>> {
        let Some((place, change)) = self.waiting.pop_first() else {
            if self.closed {
                return Poll::Ready(None);
            }
            self.reader = Some(context.waker().clone());
            return Poll::Pending;
        };
        if let Some(object) = change.new.as_ref().or(change.old.as_ref())
            && self.last.get(object.key()) == Some(&place)
        {
            self.last.remove(object.key());
        }
        Poll::Ready(Some(change))
    }

    fn wake(&mut self) {
        if let Some(reader) = self.reader.take() {
            reader.wake();
        }
    }
}
