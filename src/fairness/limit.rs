//! A counted limit that is shared fairly.

use std::sync::{Arc, Weak};
use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::oneshot;
use tokio::time::{Instant, timeout};

use super::ledger::{Key, Ledger, Owner};
use super::reclaim::{self, Slow};
use super::{Flow, Kind, Level, Reply, Ticket};
use crate::metrics::{self, Counted};

/// A quarter of kube-apiserver's request timeout, as there.
const LONGEST_WAIT: Duration = Duration::from_secs(15);
/// A request of the default level may have to outlast the rest of its own flow.
const LONGEST_DEFAULT_WAIT: Duration = Duration::from_secs(60);
/// How often those who wait look for permits to take back.
const RECLAIM_PERIOD: Duration = Duration::from_millis(250);

/// Why a request got no permit.
#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
pub enum Full {
    #[error("it has its share and does not queue")]
    Rejected,
    #[error("its queue is full")]
    Queue,
    #[error("the wait in its queue was too long")]
    TimedOut,
}

/// Never more than its capacity of permits count at once. A reply whose permit is taken back is
/// aborted. While nothing waits, a permit costs one lock to take and one to give back.
pub struct Limit {
    /// The label `limit` in metrics.
    name: &'static str,
    capacity: usize,
    ledger: Mutex<Ledger>,
    reclaimed: Mutex<Option<Instant>>,
}

/// Counts under a [`Limit`] until it is dropped.
pub struct Permit {
    limit: Arc<Limit>,
    key: Key,
}

impl Drop for Permit {
    fn drop(&mut self) {
        self.limit.ledger.lock().remove(self.key);
    }
}

/// What a request does when it cannot start at once.
enum Otherwise {
    Refuse,
    /// As one of a number that is bounded in another way.
    Wait,
    /// In its level's queue.
    Queue,
}

impl Limit {
    pub fn new(name: &'static str, capacity: usize) -> Arc<Self> {
        Self::with(name, Ledger::new(capacity, false))
    }

    /// For [`take_seat`](Self::take_seat).
    pub fn of_seats(name: &'static str, capacity: usize) -> Arc<Self> {
        Self::with(name, Ledger::new(capacity, true))
    }

    fn with(name: &'static str, ledger: Ledger) -> Arc<Self> {
        metrics::QUEUED.with_label_values(&[name]);
        Arc::new(Self {
            name,
            capacity: ledger.capacity,
            ledger: Mutex::new(ledger),
            reclaimed: Mutex::default(),
        })
    }

    /// Seats a request, unless its level is exempt. One that is not `large` needs a seat only in a
    /// level with a ceiling.
    pub async fn take_seat(self: &Arc<Self>, ticket: &Ticket, large: bool) -> Result<(), Full> {
        let level = ticket.flow().level;
        if level.kind == Kind::Exempt || (!large && level.ceiling(self.capacity).is_none()) {
            return Ok(());
        }
        let patience = match level.kind {
            Kind::Default => LONGEST_DEFAULT_WAIT,
            _ => LONGEST_WAIT,
        };
        ticket.hold_seat(self.acquire(ticket, patience).await?);
        Ok(())
    }

    /// Queues or rejects as the request's level says. Any level waits for its nominal part,
    /// which others may have borrowed.
    pub async fn acquire(
        self: &Arc<Self>,
        ticket: &Ticket,
        patience: Duration,
    ) -> Result<Permit, Full> {
        let otherwise = |ledger: &Ledger, owner| {
            let state = ledger.level(owner);
            let level = &state.level;
            match level.queuing {
                // No other flow has its permit, and nothing is taken back from a flow with one.
                _ if level.kind == Kind::Default
                    && (self.capacity, ledger.held_by(owner)) == (1, 1) =>
                {
                    Otherwise::Refuse
                }
                _ if state.held + state.waiting < level.nominal(self.capacity) => Otherwise::Wait,
                Some(_) => Otherwise::Queue,
                None => Otherwise::Refuse,
            }
        };
        self.enter(ticket, Some(patience), otherwise).await
    }

    /// Waits only if another flow holds more than its share.
    pub async fn acquire_if_owed(self: &Arc<Self>, ticket: &Ticket) -> Result<Permit, Full> {
        let otherwise = |ledger: &Ledger, owner| match ledger.debtor(owner) {
            Some(_) => Otherwise::Wait,
            None => Otherwise::Refuse,
        };
        self.enter(ticket, Some(LONGEST_WAIT), otherwise).await
    }

    /// Waits for as long as it takes, for a protocol that has no way to say "later".
    pub async fn acquire_eventually(self: &Arc<Self>, ticket: &Ticket) -> Option<Permit> {
        self.enter(ticket, None, |_, _| Otherwise::Wait).await.ok()
    }

    /// For what is held too long to wait for. If none is free, and another flow holds more than its
    /// share, that flow's newest reply is aborted.
    pub fn try_acquire(self: &Arc<Self>, ticket: &Ticket) -> Result<Permit, Full> {
        let (flow, mut ledger) = (ticket.flow(), self.ledger.lock());
        let key = ledger.arrive(&flow);
        let victim = if ledger.can_start(key.owner) {
            ledger.start(key, ticket.reply());
            Ok(None)
        } else {
            let victim = ledger.preempt(key, ticket.reply());
            victim.map(Some).ok_or(Full::Rejected)
        };
        drop(ledger);
        let permit = self.permit(key);
        let victim = victim.inspect_err(|full| self.count_refusal(&flow.level, *full))?;
        self.abort(victim);
        Ok(permit)
    }

    /// Fails as [`try_acquire`](Self::try_acquire) would now, but takes nothing.
    pub fn check(&self, ticket: &Ticket) -> Result<(), Full> {
        let (flow, mut ledger) = (ticket.flow(), self.ledger.lock());
        let key = ledger.arrive(&flow);
        let has_room = ledger.can_start(key.owner) || ledger.debtor(key.owner).is_some();
        ledger.remove(key);
        let checked = has_room.then_some(()).ok_or(Full::Rejected);
        checked.inspect_err(|full| self.count_refusal(&flow.level, *full))
    }

    fn permit(self: &Arc<Self>, key: Key) -> Permit {
        let limit = self.clone();
        Permit { limit, key }
    }

    async fn enter(
        self: &Arc<Self>,
        ticket: &Ticket,
        patience: Option<Duration>,
        otherwise: impl FnOnce(&Ledger, Owner) -> Otherwise,
    ) -> Result<Permit, Full> {
        let flow = ticket.flow();
        let (permit, grant) = self.arrive(&flow, ticket.reply(), otherwise);
        let entered = match grant {
            Ok(None) => Ok(()),
            // Boxed, so that the futures of all requests need not have room for the rare wait.
            Ok(Some(grant)) => Box::pin(self.wait(grant, patience)).await,
            Err(full) => Err(full),
        };
        entered.inspect_err(|full| self.count_refusal(&flow.level, *full))?;
        Ok(permit)
    }

    /// The permit counts once there is no grant left to wait for.
    fn arrive(
        self: &Arc<Self>,
        flow: &Flow,
        reply: Option<Weak<dyn Reply>>,
        otherwise: impl FnOnce(&Ledger, Owner) -> Otherwise,
    ) -> (Permit, Result<Option<oneshot::Receiver<()>>, Full>) {
        let mut ledger = self.ledger.lock();
        let key = ledger.arrive(flow);
        if ledger.can_start(key.owner) {
            ledger.start(key, reply);
            return (self.permit(key), Ok(None));
        }
        let grant = match otherwise(&ledger, key.owner) {
            Otherwise::Refuse => Err(Full::Rejected),
            Otherwise::Wait => Ok(ledger.enqueue(key, reply)),
            Otherwise::Queue => {
                let grant = ledger.enqueue(key, reply);
                ledger.shed(key.owner);
                Ok(grant)
            }
        };
        (self.permit(key), grant.map(Some))
    }

    async fn wait(
        &self,
        mut grant: oneshot::Receiver<()>,
        patience: Option<Duration>,
    ) -> Result<(), Full> {
        let _counted = Counted::new(&metrics::QUEUED.with_label_values(&[self.name]));
        let since = Instant::now();
        while patience.is_none_or(|patience| since.elapsed() < patience) {
            self.reclaim();
            if let Ok(granted) = timeout(RECLAIM_PERIOD, &mut grant).await {
                return granted.map_err(|_| Full::Queue);
            }
        }
        Err(Full::TimedOut)
    }

    /// However many wait, this runs once a period.
    fn reclaim(&self) {
        let mut last = self.reclaimed.lock();
        if last.is_some_and(|last| last.elapsed() < RECLAIM_PERIOD) {
            return;
        }
        *last = Some(Instant::now());
        drop(last);
        let replies = self.ledger.lock().replies();
        let slow = replies.iter();
        let slow = Vec::from_iter(slow.filter_map(|(key, reply)| Slow::of(*key, reply)));
        let victims = self.ledger.lock().reclaim(slow);
        self.abort(victims);
    }

    fn abort(&self, victims: impl IntoIterator<Item = Weak<dyn Reply>>) {
        for _ in victims.into_iter().filter(reclaim::abort) {
            metrics::count_limited(self.name);
            tracing::warn!(
                limit = self.name,
                "dropped a reply to make room for a client with a better claim"
            );
        }
    }

    fn count_refusal(&self, level: &Level, full: Full) {
        let reason = match full {
            Full::Rejected => "concurrency-limit",
            Full::Queue => "queue-full",
            Full::TimedOut => "time-out",
        };
        metrics::count_limited(self.name);
        let labels = [self.name, &level.name, reason];
        metrics::REJECTED.with_label_values(&labels).inc();
    }
}
