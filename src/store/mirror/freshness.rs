//! How current the mirror is: the shared revision probe, and waiting for a revision.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::{Notify, watch};
use tokio::time::Instant;

use super::{Mirror, Phase, State};
use crate::store::Revision;
use crate::store::origin::{Connection, Error, Header, Origin};

/// etcd ends a watch that requires a leader after three election timeouts without one.
const LEADER_PATIENCE: Duration = Duration::from_secs(3);

/// A probe's answer, for everyone who asked before it was sent.
pub(super) type Round = watch::Sender<Option<Header>>;

pub(super) struct Freshness {
    /// The round that has not been sent yet. Only this one may be joined: an earlier one could
    /// miss a write that was acknowledged before the caller arrived.
    next_round: Mutex<Option<Round>>,
    probe_wanted: Notify,
    /// Signalled when `quorum` readers have joined that round.
    gathered: Notify,
    quorum: AtomicUsize,
    /// How many readers wait for each revision.
    waiting: Mutex<BTreeMap<Revision, usize>>,
    progress_wanted: Notify,
    /// The mirror has every write acknowledged before this moment.
    confirmed: Mutex<Instant>,
    last_header: Mutex<Header>,
    /// Why the last attempt to connect failed, if it did.
    outage: watch::Sender<Option<Error>>,
}

impl Default for Freshness {
    fn default() -> Self {
        Self {
            next_round: Mutex::default(),
            probe_wanted: Notify::new(),
            gathered: Notify::new(),
            quorum: AtomicUsize::new(0),
            waiting: Mutex::default(),
            progress_wanted: Notify::new(),
            confirmed: Mutex::new(Instant::now()),
            last_header: Mutex::default(),
            outage: watch::Sender::default(),
        }
    }
}

impl Freshness {
    fn join_round(&self) -> watch::Receiver<Option<Header>> {
        let mut next = self.next_round.lock();
        let round = next.get_or_insert_default();
        let (answer, readers) = (round.subscribe(), round.receiver_count());
        drop(next);
        self.probe_wanted.notify_one();
        if readers >= self.quorum.load(Relaxed) {
            self.gathered.notify_one();
        }
        answer
    }

    /// Waits until someone wants a probe, and closes that round to later arrivals.
    pub async fn take_round(&self) -> Round {
        loop {
            if let Some(round) = self.next_round.lock().take() {
                return round;
            }
            self.probe_wanted.notified().await;
        }
    }

    /// How many readers wait for the probe that has not been sent yet.
    pub fn waiting_for_probe(&self) -> usize {
        self.next_round
            .lock()
            .as_ref()
            .map_or(0, Round::receiver_count)
    }

    /// Waits until that is at least `readers`.
    pub async fn gather(&self, readers: usize) {
        self.quorum.store(readers, Relaxed);
        while self.waiting_for_probe() < readers {
            self.gathered.notified().await;
        }
    }

    /// The nearest revision above `revision` that a reader waits for.
    pub fn awaited_above(&self, revision: Revision) -> Option<Revision> {
        self.waiting
            .lock()
            .range(revision.next()..)
            .next()
            .map(|(awaited, _)| *awaited)
    }

    /// Resolves when a reader has begun to wait.
    pub async fn progress_wanted(&self) {
        self.progress_wanted.notified().await;
    }

    pub fn confirm(&self, moment: Instant) {
        *self.confirmed.lock() = moment;
    }
}

impl Mirror {
    /// etcd's revision, read after this call began, from an etcd whose history is the mirror's.
    /// It waits for as long as there is no such etcd.
    pub async fn probe(&self) -> Header {
        loop {
            let mut round = self.freshness.join_round();
            if let Ok(Some(header)) = round.wait_for(Option::is_some).await.map(|answer| *answer) {
                *self.freshness.last_header.lock() = header;
                return header;
            }
        }
    }

    /// A connection for the caller alone. Its outcome is what [`outage`](Self::outage) tells.
    pub(in crate::store) async fn connect(
        &self,
        origin: &dyn Origin,
    ) -> Result<(Arc<dyn Connection>, Header), Error> {
        let connected = origin.dedicated().await;
        if let Ok((_, header)) = &connected {
            *self.freshness.last_header.lock() = *header;
        }
        self.freshness
            .outage
            .send_replace(connected.as_ref().err().cloned());
        connected
    }

    /// Resolves when the last attempt to connect has failed.
    pub async fn disconnected(&self) {
        _ = self
            .freshness
            .outage
            .subscribe()
            .wait_for(Option::is_some)
            .await;
    }

    pub fn is_unreachable(&self) -> bool {
        self.freshness.outage.borrow().is_some()
    }

    /// Resolves when no member with a leader can be reached, and that is more than an election.
    pub async fn outage(&self) -> Error {
        let mut outage = self.freshness.outage.subscribe();
        loop {
            let error = outage.borrow_and_update().clone();
            match (error, LEADER_PATIENCE.checked_sub(self.lag())) {
                (Some(error), None | Some(Duration::ZERO)) => return error,
                (Some(_), Some(rest)) => tokio::time::sleep(rest).await,
                (None, _) => _ = outage.changed().await,
            }
        }
    }

    /// The answer to a recent probe.
    pub fn last_header(&self) -> Header {
        *self.freshness.last_header.lock()
    }

    /// Waits until the mirror has reached `revision`, or is no longer ready.
    pub async fn reach(&self, revision: Revision) -> Arc<State> {
        let done = |state: &State| state.revision() >= revision || state.phase() != Phase::Ready;
        let state = self.state();
        if done(&state) {
            return state;
        }
        drop(state);
        let _waiting = Waiting::new(&self.freshness, revision);
        self.until(done).await
    }

    /// The time since the mirror was last known to have every acknowledged write.
    pub fn lag(&self) -> Duration {
        self.freshness.confirmed.lock().elapsed()
    }
}

struct Waiting<'a>(&'a Freshness, Revision);

impl<'a> Waiting<'a> {
    fn new(freshness: &'a Freshness, revision: Revision) -> Self {
        *freshness.waiting.lock().entry(revision).or_default() += 1;
        freshness.progress_wanted.notify_one();
        Self(freshness, revision)
    }
}

impl Drop for Waiting<'_> {
    fn drop(&mut self) {
        let mut waiting = self.0.waiting.lock();
        if let Some(others @ 1..) = waiting.remove(&self.1).map(|count| count - 1) {
            waiting.insert(self.1, others);
        }
    }
}

#[cfg(test)]
mod tests {
    use std::pin::pin;

    use futures_util::FutureExt;

    use super::*;

    #[tokio::test]
    async fn a_crowd_is_gathered_only_from_those_who_wait_for_an_unsent_probe() {
        let freshness = Freshness::default();
        let earlier = freshness.join_round();
        let sent = freshness.take_round().await;

        let mut gathered = pin!(freshness.gather(2));
        let first = freshness.join_round();
        assert!(gathered.as_mut().now_or_never().is_none());
        let second = freshness.join_round();
        assert!(gathered.now_or_never().is_some());

        sent.send_replace(Some(Header::default()));
        assert!(earlier.borrow().is_some());
        assert!(first.borrow().is_none() && second.borrow().is_none());
    }
}
