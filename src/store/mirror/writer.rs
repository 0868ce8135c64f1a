//! Turns etcd's pages and events into published states. It does no I/O.

use std::sync::Arc;

use super::history::History;
use super::state::Build;
use super::{Change, Commit, Mirror, Phase, Snapshot, State};
use crate::memory::Charge;
use crate::store::KeyValue;
use crate::store::origin::{Header, Update};

/// The only way to change a mirror. There is one, and it cannot be cloned.
pub struct Writer {
    pub mirror: Arc<Mirror>,
    /// The values of the published state.
    stored: Charge,
}

impl Mirror {
    /// Adds values to the side buffer of a rebuild.
    pub(super) fn fill(&self, snapshot: &mut Snapshot, values: Vec<KeyValue>) {
        // Reading values between two insertions would push the trees out of the processor's cache.
        for entry in Vec::from_iter(values.into_iter().map(|kv| self.entry(kv, true))) {
            snapshot.set(&entry.key.clone(), Some(entry));
        }
    }

    /// Applies whole revisions to contents and their history.
    pub(super) fn advance(
        &self,
        snapshot: &mut Snapshot,
        history: &mut History,
        update: Update,
    ) -> Vec<Arc<Commit>> {
        let mut commits = Vec::new();
        let mut events = update
            .events
            .into_iter()
            .filter(|event| self.settings.holds(&event.key))
            .peekable();
        while let Some(revision) = events.peek().map(|event| event.revision) {
            let mut changes = Vec::with_capacity(1);
            while let Some(event) = events.next_if(|event| event.revision == revision) {
                let current = event.value.map(|kv| self.entry(kv, true));
                let previous = snapshot.set(&event.key, current.clone());
                changes.push(Change {
                    key: event.key,
                    revision,
                    current,
                    previous,
                });
            }
            snapshot.revision = revision;
            commits.push(history.push(changes, snapshot, self.settings.history_bytes));
        }
        snapshot.revision = update.revision;
        history.trim(self.settings.history_age, self.settings.history_bytes);
        commits
    }
}

impl Writer {
    pub(super) fn new(mirror: Arc<Mirror>) -> Self {
        let stored = mirror.meters.stored.charge(0);
        Self { mirror, stored }
    }

    /// Swaps in new contents, listed at `header`'s revision.
    pub fn replace(&mut self, snapshot: Snapshot, header: Header, phase: Phase) {
        self.replace_with(
            snapshot,
            History::starting_at(header.revision),
            header,
            phase,
        );
    }

    /// The same, with the history that led to them.
    pub(super) fn replace_with(
        &mut self,
        mut snapshot: Snapshot,
        history: History,
        header: Header,
        phase: Phase,
    ) {
        let old = self.mirror.state();
        let generation = match old.phase() {
            Phase::Quarantined => Arc::new(old.generation().next(old.revision(), header.revision)),
            _ => old.generation().clone(),
        };
        let build = Arc::new(Build {
            phase,
            quarantined: false.into(),
            cluster_id: header.cluster_id,
            generation,
        });
        snapshot.revision = header.revision;
        let values = snapshot.values + history.old_values;
        self.stored.set(self.stored.bytes() + values);
        let state = State {
            build,
            snapshot,
            history,
        };
        let wakers = self.mirror.wakers.lock();
        // In one step: a reader who found the new state still listing would be sent to etcd.
        self.mirror.listing.send_modify(|listing| {
            self.mirror.state.store(Arc::new(state));
            *listing = false;
        });
        wakers.wake_all();
        drop(wakers);
        self.mirror.published.send_replace(());
        drop(old);
        self.stored.set(values);
    }

    /// Applies whole revisions, and publishes them at once.
    pub fn apply(&mut self, update: Update) {
        let mirror = &self.mirror;
        let mut state = State::clone(&mirror.state());
        let commits = mirror.advance(&mut state.snapshot, &mut state.history, update);
        self.publish(state, &commits);
    }

    /// Lets history age while nothing is written.
    pub fn trim(&mut self) {
        let mut state = State::clone(&self.mirror.state());
        let wakers = &self.mirror.wakers;
        let has_unread = |revision| {
            wakers
                .lock()
                .unread()
                .iter()
                .any(|(_, first)| *first <= revision)
        };
        state.history.release_oversized(has_unread);
        if state.history.trim(
            self.mirror.settings.history_age,
            self.mirror.settings.history_bytes,
        ) {
            self.publish(state, &[]);
        }
    }

    /// Marks first and wakes last: whoever sees the state also sees its marks.
    fn publish(&mut self, state: State, commits: &[Arc<Commit>]) {
        let wakers = self.mirror.wakers.lock();
        let marked = wakers.mark(commits.iter().flat_map(|commit| commit.changes.iter()));
        let values = state.snapshot.values + state.history.old_values;
        let replaced = self.mirror.state.swap(Arc::new(state));
        drop(wakers);
        self.mirror.published.send_replace(());
        for waiter in marked {
            waiter.wake();
        }
        drop(replaced);
        self.stored.set(values);
    }
}

#[cfg(test)]
mod tests {
    use std::thread;

    use super::*;
    use crate::memory::Meters;
    use crate::metrics::StoreMetrics;
    use crate::store::Revision;
    use crate::store::testing::{NoTerms, settings};

    /// Otherwise the consistent reads that a finished list wakes would all go to etcd.
    #[test]
    fn whoever_sees_new_contents_sees_that_their_list_has_ended() {
        let metrics = StoreMetrics::new("");
        let (mirror, follower) =
            Mirror::new(settings(0).mirror, NoTerms, Meters::default(), metrics);
        let mut writer = follower.into_writer();
        for revision in (1..500).map(Revision) {
            mirror.listing.send_replace(true);
            thread::scope(|scope| {
                let header = Header {
                    revision,
                    ..Header::default()
                };
                let writer = &mut writer;
                scope.spawn(move || writer.replace(Snapshot::default(), header, Phase::Ready));
                while mirror.state().revision() < revision {
                    thread::yield_now();
                }
                assert!(!mirror.is_listing());
            });
        }
    }
}
