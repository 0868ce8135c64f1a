//! Shares each limit between clients, in the terms of Kubernetes' Priority and Fairness.
//!
//! Every request belongs to a [`Flow`], and every flow to a priority [`Level`]. A [`Limit`] hands out
//! permits freely while it has some. Once it is full, levels get them by their shares, and the
//! flows of a level in equal parts. This module knows nothing of FlowSchemas: `access` reads those.

mod flow;
mod ledger;
mod limit;
mod reclaim;
#[cfg(test)]
mod tests;
mod ticket;

pub use self::flow::{Flow, Kind, Level, Queuing};
pub use self::limit::{Full, Limit, Permit};
pub use self::ticket::{Reply, Ticket};
