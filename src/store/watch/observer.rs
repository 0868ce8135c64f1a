//! Following the mirror itself, for those who keep counts and must not load etcd for them.

use std::sync::Arc;

use crate::store::mirror::{Interruption, Subscription};
use crate::store::{Batch, Filter, KeyRange, State, Store};

/// The changes that follow one state, for as long as history holds them.
pub struct Observer {
    subscription: Subscription,
    was_rebuilt: bool,
}

impl Store {
    /// Waits for a state, and follows every change after it.
    pub async fn observe(&self) -> (Arc<State>, Observer) {
        self.observe_range(self.range().clone()).await
    }

    /// The same for the changes in `range` alone.
    pub async fn observe_range(&self, range: KeyRange) -> (Arc<State>, Observer) {
        let filter = Arc::new(Filter { range, term: None });
        loop {
            let state = self.ready().await;
            let subscribed = self
                .mirror
                .subscribe(&filter, state.revision(), state.generation());
            if let Some(subscription) = subscribed {
                let was_rebuilt = false;
                return (
                    state,
                    Observer {
                        subscription,
                        was_rebuilt,
                    },
                );
            }
        }
    }
}

impl Observer {
    /// `None` once it has missed some changes. Safe to cancel.
    pub async fn next(&mut self) -> Option<Batch> {
        let batch = self.subscription.next(None).await;
        self.was_rebuilt = matches!(batch, Err(Interruption::Rebuilt));
        batch.ok()
    }

    /// Whether it ended because the mirror was listed anew.
    pub fn was_rebuilt(&self) -> bool {
        self.was_rebuilt
    }
}
