//! Flows and priority levels.

use std::hash::{BuildHasher, Hash, RandomState};
use std::sync::{Arc, LazyLock};

/// Keyed, so that nobody can pick a name that lands in another's flow.
static HASHER: LazyLock<RandomState> = LazyLock::new(RandomState::new);

/// As many as Kubernetes gives all ordinary service accounts.
const DEFAULT_SHARES: u32 = 100;

static DEFAULT: LazyLock<Arc<Level>> = LazyLock::new(|| {
    Arc::new(Level {
        name: String::new(),
        kind: Kind::Default,
        shares: DEFAULT_SHARES,
        all_shares: DEFAULT_SHARES.into(),
        borrowing_percent: None,
        queuing: Some(Queuing::AMPLE),
        id: 0,
    })
});

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    /// Its requests take no seat.
    Exempt,
    Limited,
    /// For requests that no FlowSchema classifies. One flow may then be many clients.
    Default,
}

/// How many requests may wait.
#[derive(Debug, Clone, Copy)]
pub struct Queuing {
    pub per_flow: usize,
    pub in_all: usize,
}

impl Queuing {
    /// For the levels that name no queues.
    pub const AMPLE: Self = Self {
        per_flow: 4096,
        in_all: 16384,
    };
}

/// A priority level. Two with one name are the same level, before and after a change.
#[derive(Debug)]
pub struct Level {
    pub name: String,
    pub kind: Kind,
    pub shares: u32,
    /// The sum of all levels' shares.
    pub all_shares: u64,
    /// How far it may exceed its nominal seats. `None` sets no bound.
    pub borrowing_percent: Option<u32>,
    /// `None` if it rejects.
    pub queuing: Option<Queuing>,
    pub id: u64,
}

impl Level {
    pub fn id_of(name: &str) -> u64 {
        HASHER.hash_one(name)
    }

    /// Its part of whatever is contended. An exempt level weighs as much as all the others.
    pub fn weight(&self) -> f64 {
        match self.kind {
            Kind::Exempt => self.all_shares.max(1) as f64,
            _ => self.shares.max(1).into(),
        }
    }

    /// Its part of `capacity`, rounded up as kube-apiserver does. It is never less than one.
    pub(super) fn nominal(&self, capacity: usize) -> usize {
        let part = capacity as f64 * self.weight() / self.all_shares.max(1) as f64;
        match (self.kind, self.shares) {
            (Kind::Limited, 0) => 1,
            _ => part.ceil() as usize,
        }
    }

    /// The most seats that it may hold even while others are free, if there is such a number.
    pub(super) fn ceiling(&self, capacity: usize) -> Option<usize> {
        if self.shares == 0 {
            return Some(1);
        }
        let percent = f64::from(self.borrowing_percent?);
        let nominal = self.nominal(capacity);
        Some(nominal.saturating_add((nominal as f64 * percent / 100.0).round() as usize))
    }
}

/// The requests that count as one client's.
#[derive(Debug, Clone)]
pub struct Flow {
    pub level: Arc<Level>,
    pub id: u64,
}

impl Flow {
    pub fn new(level: Arc<Level>, name: impl Hash) -> Self {
        let id = HASHER.hash_one(name);
        Self { level, id }
    }

    /// A flow of the default level.
    pub fn unclassified(name: impl Hash) -> Self {
        Self::new(DEFAULT.clone(), name)
    }
}
