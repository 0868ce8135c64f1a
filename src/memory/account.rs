//! What one reply holds, and how promptly its client reads.

use std::sync::atomic::AtomicBool;
use std::sync::{Arc, Weak};
use std::task::{Context, Poll};
use std::time::Duration;

use bytes::Bytes;
use futures_util::future::AbortHandle;
use futures_util::task::AtomicWaker;
use parking_lot::Mutex;
use tokio::time::Instant;

use super::{Charge, ReplyBudget};
use crate::fairness::{Flow, Reply, Ticket};

/// A reply that has had nothing unsent for this long starts afresh as a prompt one.
const FORGIVEN_AFTER: Duration = Duration::from_secs(1);

/// The two ways to be rid of a client that does not read. On HTTP/1.1 they are the same.
#[derive(Clone)]
pub struct HangUp {
    pub stream: AbortHandle,
    pub connection: AbortHandle,
    /// While it is, not even a reset can be sent.
    pub socket_is_full: Arc<AtomicBool>,
}

/// One reply's part of the [`ReplyBudget`]: what it has reserved or what it holds, whichever is
/// more. It lasts until the transport has let go of the reply's last byte.
#[derive(Clone)]
pub struct Account(pub(super) Arc<Inner>);

pub(super) struct Inner {
    budget: Arc<ReplyBudget>,
    pub hang_up: HangUp,
    pub ticket: Ticket,
    pub usage: Mutex<Usage>,
    released: AtomicWaker,
}

pub(super) struct Usage {
    reserved: usize,
    /// Handed to the transport, or waiting to be.
    pub unsent: Charge,
    pub committed: Charge,
    /// When the client last took something, or `unsent` last left or reached zero.
    moved: Instant,
    /// How long the reply had waited for its client by then, and what it had sent.
    waited: Duration,
    sent: usize,
    pub dropped: Option<Instant>,
}

impl Usage {
    /// How long the client has taken nothing of what waits for it.
    pub fn stalled(&self, now: Instant) -> Duration {
        match self.unsent.bytes() {
            0 => Duration::ZERO,
            _ => now - self.moved,
        }
    }

    /// How long the reply has waited for its client in all.
    pub fn waited(&self, now: Instant) -> Duration {
        self.waited + self.stalled(now)
    }

    /// Bytes sent for each millisecond of that.
    pub fn speed(&self, now: Instant) -> u128 {
        self.sent as u128 / self.waited(now).as_millis().max(1)
    }

    fn note_progress(&mut self) {
        let now = Instant::now();
        if self.unsent.bytes() == 0 && now - self.moved > FORGIVEN_AFTER {
            (self.waited, self.sent) = (Duration::ZERO, 0);
        }
        (self.waited, self.moved) = (self.waited(now), now);
    }

    fn set(&mut self, reserved: usize, unsent: usize) {
        self.reserved = reserved;
        self.unsent.set(unsent);
        self.committed.set(reserved.max(unsent));
    }
}

impl Account {
    pub(super) fn new(budget: Arc<ReplyBudget>, hang_up: HangUp, flow: Flow) -> Self {
        let usage = Mutex::new(Usage {
            reserved: 0,
            unsent: budget.unsent.charge(0),
            committed: budget.committed.charge(0),
            moved: Instant::now(),
            waited: Duration::ZERO,
            sent: 0,
            dropped: None,
        });
        Self(Arc::new_cyclic(|this: &Weak<Inner>| Inner {
            budget,
            hang_up,
            ticket: Ticket::new(flow, Some(this.clone())),
            usage,
            released: AtomicWaker::new(),
        }))
    }

    pub fn ticket(&self) -> &Ticket {
        &self.0.ticket
    }

    /// Raises the reservation to `bytes`, if the budget has room now.
    pub fn try_reserve(&self, bytes: usize) -> bool {
        let reserved = self.0.usage.lock().reserved;
        let fits = bytes <= reserved || self.0.budget.admits(bytes - reserved, reserved > 0);
        if fits {
            self.set_reserved(bytes.max(reserved));
        }
        fits
    }

    /// The same, but it waits for room. Call it before allocating, and holding as little as can be.
    pub async fn reserve(&self, bytes: usize) {
        if !self.try_reserve(bytes) {
            self.release_to(0);
            Box::pin(self.0.budget.queue(self.clone(), bytes)).await;
        }
    }

    /// Lowers the reservation to `bytes`.
    pub fn release_to(&self, bytes: usize) {
        let mut usage = self.0.usage.lock();
        let (reserved, unsent) = (usage.reserved.min(bytes), usage.unsent.bytes());
        usage.set(reserved, unsent);
    }

    pub(super) fn set_reserved(&self, bytes: usize) {
        let mut usage = self.0.usage.lock();
        let unsent = usage.unsent.bytes();
        usage.set(bytes, unsent);
    }

    /// Pending while the budget is overdrawn, so that no reply renders more.
    pub fn poll_room(&self, cx: &mut Context<'_>) -> Poll<()> {
        self.0.budget.poll_room(cx)
    }

    /// Counts `bytes` as waiting for the client until the result is dropped.
    pub fn hold(&self, bytes: usize) -> Held {
        let mut usage = self.0.usage.lock();
        usage.note_progress();
        let (reserved, unsent) = (usage.reserved, usage.unsent.bytes() + bytes);
        usage.set(reserved, unsent);
        let account = self.clone();
        Held { account, bytes }
    }

    /// The same bytes, which count as waiting for the client until their last slice is dropped.
    pub fn track(&self, chunk: Bytes) -> Bytes {
        let (size, chunk) = match chunk.try_into_mut() {
            Ok(own) => (own.capacity(), own.freeze()),
            Err(shared) => (shared.len(), shared),
        };
        let _held = self.hold(size);
        Bytes::from_owner(Tracked { chunk, _held })
    }

    /// Notes that the transport had room for `bytes` more.
    pub fn note_sent(&self, bytes: usize) {
        let mut usage = self.0.usage.lock();
        usage.note_progress();
        usage.sent += bytes;
    }

    /// Pending while more than `bytes` wait for the client.
    pub fn poll_sent(&self, cx: &mut Context<'_>, bytes: usize) -> Poll<()> {
        self.0.released.register(cx.waker());
        match self.0.usage.lock().unsent.bytes() > bytes {
            true => Poll::Pending,
            false => Poll::Ready(()),
        }
    }
}

impl Reply for Inner {
    fn stalled(&self) -> Duration {
        self.usage.lock().stalled(Instant::now())
    }

    fn waited(&self) -> Duration {
        self.usage.lock().waited(Instant::now())
    }

    fn abort(&self) {
        self.usage.lock().dropped.get_or_insert_with(Instant::now);
        self.hang_up.stream.abort();
    }
}

impl Drop for Inner {
    fn drop(&mut self) {
        self.budget.close(self);
    }
}

/// See [`Account::hold`].
pub struct Held {
    account: Account,
    bytes: usize,
}

impl Drop for Held {
    fn drop(&mut self) {
        let mut usage = self.account.0.usage.lock();
        usage.note_progress();
        let (reserved, unsent) = (usage.reserved, usage.unsent.bytes() - self.bytes);
        usage.set(reserved, unsent);
        drop(usage);
        self.account.0.released.wake();
    }
}

struct Tracked {
    chunk: Bytes,
    _held: Held,
}

impl AsRef<[u8]> for Tracked {
    fn as_ref(&self) -> &[u8] {
        &self.chunk
    }
}
