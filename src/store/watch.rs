//! The one watch engine. A watcher of any protocol is a cursor, which a [`Feed`] moves through the
//! mirror's history. What lies before that history is fetched once for all, by the catch-up.

mod catch_up;
mod feed;
mod gap;
mod observer;
#[cfg(test)]
mod tests;

use std::sync::Arc;

pub(super) use self::catch_up::CatchUp;
pub use self::feed::Feed;
pub use self::observer::Observer;
use super::mirror::{Generation, Phase};
use super::{Error, Filter, Reason, Revision, Route, Store, Trace};
use crate::fairness::Ticket;

/// The right to watch. Taken before the client reads anything, so that a rebuild in between ends
/// the watch.
#[derive(Clone)]
pub struct Admission {
    store: Arc<Store>,
    generation: Arc<Generation>,
}

impl Store {
    /// Admits a watch in any state of the mirror. While that holds nothing, the catch-up serves it.
    pub fn admit_any_watch(self: &Arc<Self>) -> Admission {
        Admission {
            store: self.clone(),
            generation: self.mirror.state().generation().clone(),
        }
    }

    /// Admits a watch whose client can be told to try again.
    pub fn admit_watch(self: &Arc<Self>, trace: &mut Trace) -> Result<Admission, Error> {
        let admission = self.admit_any_watch();
        let (reason, error) = match self.mirror.state().phase() {
            Phase::Overflowed if self.forwarded_watches.check(&Ticket::current()).is_err() => {
                (Reason::Overflowed, Error::Busy("watches"))
            }
            Phase::Ready | Phase::Overflowed => return Ok(admission),
            Phase::Starting => (Reason::NotReady, Error::NotReady),
            Phase::Quarantined => (Reason::Quarantined, Error::NotReady),
        };
        trace.route = Some(Route::Refuse(reason));
        Err(error)
    }
}

impl Admission {
    /// Whether a rebuild has since invalidated what the client may have read.
    pub fn is_invalidated(&self) -> bool {
        !Arc::ptr_eq(&self.generation, self.store.mirror.state().generation())
    }

    /// Whether a client may go on from a revision that it brings along.
    pub fn trusts(&self, after: Revision) -> bool {
        self.generation.trusts(after)
    }

    /// The first revision that a client may go on from now.
    pub fn trusted_from(&self) -> Revision {
        self.store.mirror.state().generation().trusted_from
    }

    /// Where the first changes after a revision come from.
    pub fn route(&self, after: Revision) -> Route {
        match self.store.view() {
            Ok(state) if after >= state.oldest() => Route::Mirror(Reason::History),
            Ok(_) => Route::Etcd(Reason::CatchUp),
            Err(why) => Route::Etcd(why.into()),
        }
    }

    /// Checks a revision that a client wants to watch from.
    pub async fn check_start(&self, after: Revision, trace: &mut Trace) -> Result<(), Error> {
        let store = &self.store;
        trace.route = Some(self.route(after));
        if after > store.mirror.state().revision() {
            let current = store.probe().await?.revision;
            if after > current {
                trace.route = Some(Route::Refuse(Reason::AheadOfMirror));
                return Err(Error::TooLarge {
                    asked: after,
                    current,
                });
            }
        }
        if !self.trusts(after) {
            trace.route = Some(Route::Refuse(Reason::RevisionNotHeld));
            return Err(match self.generation.trusted_from {
                oldest if after < oldest => Error::Expired {
                    asked: after,
                    oldest,
                    compacted: oldest,
                },
                _ => Error::Invalidated,
            });
        }
        store.catch_up.check_compaction(after).await
    }

    /// Follows `filter` from `after`.
    pub fn feed(&self, filter: Filter, after: Revision) -> Feed {
        Feed::new(self.clone(), filter, after)
    }
}
