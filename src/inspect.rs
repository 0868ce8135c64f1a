//! What the commands show of etcd: stats, an object's history, the resources, a digest round.
//!
//! Each answer is one document, which HTTP and gRPC both send as JSON and the commands read back.
//! The rights that depend on an object are judged here, so that the two front ends cannot differ in them.

pub mod changes;
mod health;
pub mod history;
pub mod overview;
pub mod past;
pub mod resources;
pub mod stats;
pub mod top;
mod writers;

use std::sync::Arc;

use futures_util::future::join_all;

pub use self::health::Health;
use crate::access::{Access, Caller};
use crate::api::status::Status;
use crate::checker::{Checker, Demands, Report, Round};
use crate::fairness::{Limit, Ticket};
use crate::reads::{ReadError, Reads};
use crate::store::{State, Store, Trace, Unavailable};

pub const CONSISTENCY_PATH: &str = "/watchcache/consistency";
/// Also what RBAC calls the stats, on gRPC too.
pub const STATS_PATH: &str = "/watchcache/stats";

pub struct Inspector {
    reads: Arc<Reads>,
    /// One for each store.
    checkers: Vec<(Arc<Checker>, Demands)>,
    /// One document is made at a time, so that however many are asked for they take one core.
    turn: Arc<Limit>,
    /// What the listeners count for `top`.
    pub clients: Arc<top::Table>,
}

impl Inspector {
    pub fn new(reads: Arc<Reads>, checkers: Vec<(Arc<Checker>, Demands)>) -> Arc<Self> {
        Arc::new(Self {
            reads,
            checkers,
            turn: Limit::new("reports", 1),
            clients: Arc::default(),
        })
    }

    /// The last digest round of each store.
    pub async fn report(&self, access: &Access, caller: &Caller) -> Report {
        let reports = Vec::from_iter(self.checkers.iter().map(|(checker, _)| checker.report()));
        let mut report = Report::merged(&reports);
        for round in report.last_failure.iter_mut().chain([&mut report.last]) {
            hide_keys(round, access, caller).await;
        }
        report
    }

    /// A digest round that starts after this call.
    pub async fn check(&self, access: &Access, caller: &Caller) -> Result<Round, ReadError> {
        let rounds = join_all(self.checkers.iter().map(|(_, demands)| demands.round()));
        let round: Option<Round> = rounds.await.into_iter().collect();
        let mut round = round.ok_or_else(|| Status::unavailable("watchcache is shutting down"))?;
        hide_keys(&mut round, access, caller).await;
        Ok(round)
    }

    /// Runs `make` off the runtime's threads, on a state with every write made before this call.
    async fn study<T: Send + 'static>(
        &self,
        store: &Store,
        make: impl FnOnce(&State) -> T + Send + 'static,
    ) -> Result<T, ReadError> {
        let latest = store.latest_view(&mut Trace::default()).await;
        latest.map(drop).map_err(needs_mirror)?;
        self.in_turn(store, make).await
    }

    /// The same on the mirror as it is, which may lag.
    async fn in_turn<T: Send + 'static>(
        &self,
        store: &Store,
        make: impl FnOnce(&State) -> T + Send + 'static,
    ) -> Result<T, ReadError> {
        // A turn ends by itself, so there is no reply to take it back from.
        let ticket = Ticket::new(Ticket::current().flow(), None);
        let turn = self.turn.acquire_eventually(&ticket).await;
        let state = store.view().map_err(needs_mirror)?;
        let made = tokio::task::spawn_blocking(move || {
            let _turn = turn;
            make(&state)
        });
        Ok(made.await.map_err(|e| Status::internal(e.to_string()))?)
    }
}

fn needs_mirror(why: Unavailable) -> Status {
    Status::unavailable(format!("only the mirror can answer this, and {why}"))
}

/// Drops the differing keys of the resources that `caller` may not list. The log has them all.
async fn hide_keys(round: &mut Round, access: &Access, caller: &Caller) {
    for line in &mut round.resources {
        if !line.differing_keys.is_empty()
            && !access.may_name(caller, &line.group, &line.resource).await
        {
            line.differing_keys.clear();
        }
    }
}

/// When the mirror applied something, by the wall clock.
fn wall_time(applied: tokio::time::Instant) -> String {
    let now = jiff::Timestamp::now();
    format!("{:.0}", now.checked_sub(applied.elapsed()).unwrap_or(now))
}
