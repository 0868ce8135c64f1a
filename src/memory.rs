//! What takes memory, and the budget that keeps clients from taking more.
//!
//! The mirror, its history, the catch-up and the render cache each stay within a budget of their
//! own. What is left depends on clients: bytes that they have not read yet, and old values that
//! their replies keep alive. Both count against the one [`ReplyBudget`].

mod account;
mod allocator;
mod replies;
mod shares;

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

pub use self::account::{Account, HangUp};
pub use self::allocator::{
    configure_allocator, release_now, release_periodically, release_when_idle, resident,
};
pub use self::replies::ReplyBudget;

/// What an idle connection takes, with TLS.
pub const CONNECTION_BYTES: usize = 28 << 10;
/// What an idle watcher takes beside its connection.
pub const WATCHER_BYTES: usize = 8 << 10;
/// What any other open request takes beside its reply: its task, its stream and its headers.
pub const REQUEST_BYTES: usize = 16 << 10;

/// What one use of memory takes now, and its budget if it has one.
#[derive(Debug, Clone, Copy, serde::Serialize)]
pub struct MemoryUse {
    pub name: &'static str,
    pub bytes: usize,
    pub budget: Option<usize>,
}

impl MemoryUse {
    pub fn new(name: &'static str, bytes: usize, budget: impl Into<Option<usize>>) -> Self {
        Self {
            name,
            bytes,
            budget: budget.into(),
        }
    }
}

/// The counts that the whole process shares. A clone counts in the same place.
#[derive(Debug, Clone, Default)]
pub struct Meters {
    /// Every value and change that is alive, whoever holds it.
    pub values: Meter,
    /// Those of them that a store holds within its own budgets.
    pub stored: Meter,
    /// Connections, at their idle cost.
    pub connections: Meter,
}

impl Meters {
    /// The values that only readers keep alive.
    pub fn pinned(&self) -> usize {
        self.values.get().saturating_sub(self.stored.get())
    }
}

/// A count of bytes: the sum of its living [`Charge`]s.
#[derive(Debug, Clone, Default)]
pub struct Meter(Arc<AtomicUsize>);

impl Meter {
    pub fn get(&self) -> usize {
        self.0.load(Relaxed)
    }

    pub fn charge(&self, bytes: usize) -> Charge {
        self.0.fetch_add(bytes, Relaxed);
        let meter = self.clone();
        Charge { meter, bytes }
    }
}

/// Bytes that count on a [`Meter`] until this is dropped.
#[derive(Debug)]
pub struct Charge {
    meter: Meter,
    bytes: usize,
}

impl Charge {
    pub fn bytes(&self) -> usize {
        self.bytes
    }

    pub fn set(&mut self, bytes: usize) {
        if bytes != self.bytes {
            // One wrapping step, so that nobody sees the old and the new amount together.
            let step = bytes.wrapping_sub(self.bytes);
            self.meter.0.fetch_add(step, Relaxed);
            self.bytes = bytes;
        }
    }
}

impl Drop for Charge {
    fn drop(&mut self) {
        self.set(0);
    }
}
