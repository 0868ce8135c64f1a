//! What the commands show of etcd: stats, an object's history, the resources, a digest round.
//!
//! Each answer is one document, which HTTP and gRPC both send as JSON and the commands read back.
//! The rights that depend on an object are judged here, so that the two front ends cannot differ in them.

mod health;
pub mod history;
pub mod resources;
pub mod stats;
mod writers;

use std::sync::Arc;

use tokio::sync::Semaphore;

pub use self::health::Health;
use crate::access::{Access, Caller};
use crate::api::status::Status;
use crate::checker::{Demands, Round};
use crate::reads::{ReadError, Reads};
use crate::store::mirror::{Phase, State};
use crate::store::router::{Query, Reason, Route, Router, Shape, Trace, Want};

/// Also what RBAC calls the stats, on gRPC too.
pub const STATS_PATH: &str = "/watchcache/stats";

pub struct Inspector {
    router: Arc<Router>,
    reads: Arc<Reads>,
    rounds: Demands,
    /// One document is made at a time, so that however many are asked for they take one core.
    turn: Arc<Semaphore>,
}

impl Inspector {
    pub fn new(router: Arc<Router>, reads: Arc<Reads>, rounds: Demands) -> Arc<Self> {
        Arc::new(Self {
            router,
            reads,
            rounds,
            turn: Arc::new(Semaphore::new(1)),
        })
    }

    /// A digest round that starts after this call.
    pub async fn check(&self, access: &Access, caller: &Caller) -> Result<Round, ReadError> {
        let round = self.rounds.round().await;
        let mut round = round.ok_or_else(|| Status::unavailable("watchcache is shutting down"))?;
        hide_keys(&mut round, access, caller).await;
        Ok(round)
    }

    /// Runs `make` off the runtime's threads, on a state with every write made before this call.
    async fn study<T: Send + 'static>(
        &self,
        make: impl FnOnce(&State) -> T + Send + 'static,
    ) -> Result<T, ReadError> {
        let latest = Query::new(Want::Latest, Shape::Get);
        let mut trace = Trace::default();
        self.router.locate(latest, &mut trace).await?;
        let is_stalled = matches!(trace.route, Some(Route::Etcd(Reason::WaitTimedOut)));
        let turn = self.turn.clone().acquire_owned().await;
        let state = self.router.mirror().state();
        let why = match state.phase() {
            Phase::Starting => "it is still being listed from etcd; try again shortly",
            Phase::Quarantined => "it differed from etcd and is being rebuilt; try again shortly",
            Phase::Overflowed => "etcd holds more than --max-mirror-size",
            Phase::Ready if is_stalled => "it has not reached etcd's revision",
            Phase::Ready => {
                let made = tokio::task::spawn_blocking(move || {
                    let _turn = turn;
                    make(&state)
                });
                return Ok(made.await.map_err(|e| Status::internal(e.to_string()))?);
            }
        };
        Err(Status::unavailable(format!("only the mirror can answer this, and {why}")).into())
    }
}

/// Drops the differing keys of the resources that `caller` may not list. The log has them all.
pub async fn hide_keys(round: &mut Round, access: &Access, caller: &Caller) {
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
