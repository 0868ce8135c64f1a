//! One handler's view of an informer's changes.

mod mailbox;
#[cfg(test)]
mod tests;

use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use futures_util::{Stream, StreamExt};
use parking_lot::Mutex;
use tokio::time::{Sleep, sleep};

use self::mailbox::Change;
pub(super) use self::mailbox::Mailbox;
use super::{Object, Store};

/// What happened to an object, as far as a subscription can see.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub enum Event<T> {
    /// It was there at the start, was created, or began to match.
    Added(Arc<Object<T>>),
    /// It changed. An object with another uid is never an update: it is deleted and added.
    Updated {
        /// The state that the last event gave.
        old: Arc<Object<T>>,
        /// The state after the change.
        new: Arc<Object<T>>,
    },
    /// It was deleted, or ceased to match. This is the state that the last event gave.
    Deleted(Arc<Object<T>>),
    /// Nothing happened: the [resync](Subscription::resync) period has passed.
    Resynced(Arc<Object<T>>),
}

impl<T> Event<T> {
    /// The newest state that the event has.
    pub fn object(&self) -> &Arc<Object<T>> {
        let (Self::Added(object)
        | Self::Updated { new: object, .. }
        | Self::Deleted(object)
        | Self::Resynced(object)) = self;
        object
    }
}

type Predicate<T> = Box<dyn Fn(&Object<T>) -> bool + Send + Sync>;

/// The events for one handler: the present objects as [`Event::Added`], then every change, in order
/// for each key. It is also a [`Stream`], which ends with the informer.
///
/// Nothing waits for a handler. Once one is 1,024 events behind, further changes of a key are merged
/// into its last waiting event: the handler skips states, and still ends at the store's.
#[must_use]
pub struct Subscription<T> {
    store: Store<T>,
    mailbox: Arc<Mutex<Mailbox<T>>>,
    predicates: Vec<Predicate<T>>,
    resync: Option<(Duration, Pin<Box<Sleep>>)>,
    /// The second event of a replacement.
    successor: Option<Arc<Object<T>>>,
}

impl<T> Subscription<T> {
    pub(super) fn new(store: Store<T>) -> Self {
        Self {
            mailbox: store.open_mailbox(),
            store,
            predicates: Vec::new(),
            resync: None,
            successor: None,
        }
    }

    /// Sees only the objects that satisfy `predicate`, and any given before. One that begins to is
    /// added, and one that ceases to is deleted. It runs in the handler's task.
    pub fn matching(
        mut self,
        predicate: impl Fn(&Object<T>) -> bool + Send + Sync + 'static,
    ) -> Self {
        self.predicates.push(Box::new(predicate));
        self
    }

    /// Yields every object again each `period`, from the store, as [`Event::Resynced`]. Zero means
    /// never.
    pub fn resync(mut self, period: Duration) -> Self {
        self.resync = (!period.is_zero()).then(|| (period, Box::pin(sleep(period))));
        self
    }

    /// The next event, or `None` once the informer has ended. Safe to cancel.
    pub async fn next(&mut self) -> Option<Event<T>> {
        StreamExt::next(self).await
    }

    fn event(&mut self, change: Change<T>) -> Option<Event<T>> {
        let matches = |object: &Arc<Object<T>>| self.predicates.iter().all(|test| test(object));
        let sides = (change.old.filter(matches), change.new.filter(matches));
        Some(match sides {
            (None, None) => return None,
            (None, Some(new)) => Event::Added(new),
            (Some(old), None) => Event::Deleted(old),
            (Some(old), Some(new)) if Arc::ptr_eq(&old, &new) => Event::Resynced(new),
            (Some(old), Some(new)) if old.uid == new.uid => Event::Updated { old, new },
            (Some(old), new) => {
                self.successor = new;
                Event::Deleted(old)
            }
        })
    }
}

impl<T> Stream for Subscription<T> {
    type Item = Event<T>;

    fn poll_next(self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Option<Event<T>>> {
        let this = self.get_mut();
        if let Some(object) = this.successor.take() {
            return Poll::Ready(Some(Event::Added(object)));
        }
        while let Some((period, timer)) = &mut this.resync
            && timer.as_mut().poll(context).is_ready()
        {
            this.store.resync(&this.mailbox);
            timer.set(sleep(*period));
        }
        loop {
            // A long backlog must not keep the runtime's other tasks from running.
            let budget = ready!(tokio::task::coop::poll_proceed(context));
            let Some(change) = ready!(this.mailbox.lock().poll(context)) else {
                return Poll::Ready(None);
            };
            budget.made_progress();
            if let Some(event) = this.event(change) {
                return Poll::Ready(Some(event));
            }
        }
    }
}
