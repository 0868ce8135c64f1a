//! The routing table, as a pure function. The rules are those of kube-apiserver 1.34.

use super::{Reason, Route};
use crate::store::Revision;
use crate::store::mirror::Phase;

/// The revision that a read asks for.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Want {
    /// Every write acknowledged before the request arrived.
    Latest,
    Any,
    AtLeast(Revision),
    Exactly(Revision),
}

/// What a read would cost etcd.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Shape {
    Get,
    /// A list with a limit and no selector.
    Page,
    /// A list that may read a whole resource.
    Scan,
}

#[derive(Debug, Clone, Copy)]
pub struct Query {
    pub want: Want,
    pub shape: Shape,
    /// The revision comes from a continue token, not from resourceVersion.
    pub continued: bool,
}

impl Query {
    pub fn new(want: Want, shape: Shape) -> Self {
        Self {
            want,
            shape,
            continued: false,
        }
    }
}

/// The feature gates that change a route.
#[derive(Debug, Clone, Copy)]
pub struct Gates {
    pub consistent_list_from_cache: bool,
    pub list_from_cache_snapshot: bool,
    pub resilient_initialization: bool,
}

#[derive(Debug, Clone, Copy)]
pub(super) struct Conditions {
    pub phase: Phase,
    /// New contents are being listed, and the present ones stand still.
    pub listing: bool,
    pub oldest: Revision,
    pub newest: Revision,
    pub consistent_reads: bool,
    pub gates: Gates,
}

pub(super) fn decide(query: Query, now: Conditions) -> Route {
    match (now.phase, by_revision(query.want, now)) {
        (Phase::Quarantined, _) => Route::Etcd(Reason::Quarantined),
        (Phase::Overflowed, _) => Route::Etcd(Reason::Overflowed),
        (Phase::Starting, Route::Mirror(_)) => while_starting(query, now.gates),
        (_, Route::Mirror(_))
            if now.listing
                && let Some(reason) = needs_news(query.want, now) =>
        {
            Route::Etcd(reason)
        }
        (_, route) => route,
    }
}

/// Why a mirror that stands still cannot answer, if it cannot.
fn needs_news(want: Want, now: Conditions) -> Option<Reason> {
    match want {
        Want::Any => None,
        Want::Latest => Some(Reason::WaitTimedOut),
        Want::AtLeast(revision) | Want::Exactly(revision) => {
            (revision > now.newest).then_some(Reason::AheadOfMirror)
        }
    }
}

fn by_revision(want: Want, now: Conditions) -> Route {
    match want {
        Want::Any => Route::Mirror(Reason::AnyRevision),
        Want::AtLeast(_) => Route::Mirror(Reason::NotOlderThan),
        Want::Latest if now.consistent_reads => Route::Mirror(Reason::ConsistentRead),
        Want::Latest => Route::Etcd(Reason::ConsistentReadsUnsupported),
        Want::Exactly(_) if !now.gates.list_from_cache_snapshot => {
            Route::Etcd(Reason::SnapshotsOff)
        }
        Want::Exactly(revision) if revision < now.oldest => Route::Etcd(Reason::RevisionNotHeld),
        Want::Exactly(revision) if revision > now.newest && !now.consistent_reads => {
            Route::Etcd(Reason::AheadOfMirror)
        }
        Want::Exactly(_) => Route::Mirror(Reason::Snapshot),
    }
}

fn while_starting(query: Query, gates: Gates) -> Route {
    let names_revision =
        !query.continued && matches!(query.want, Want::AtLeast(_) | Want::Exactly(_));
    match (gates.resilient_initialization, query.shape) {
        (true, Shape::Scan) => Route::Refuse(Reason::NotReady),
        (false, _) if names_revision => Route::Wait,
        _ => Route::Etcd(Reason::NotReady),
    }
}

#[cfg(test)]
mod tests {
    use super::Reason::*;
    use super::Route::{Etcd, Mirror, Refuse, Wait};
    use super::Shape::*;
    use super::Want::{Any, Latest};
    use super::*;

    const GATES: Gates = Gates {
        consistent_list_from_cache: true,
        list_from_cache_snapshot: true,
        resilient_initialization: true,
    };
    const READY: Conditions = Conditions {
        phase: Phase::Ready,
        listing: false,
        oldest: Revision(10),
        newest: Revision(20),
        consistent_reads: true,
        gates: GATES,
    };
    const OLD_ETCD: Conditions = Conditions {
        consistent_reads: false,
        ..READY
    };
    const NO_SNAPSHOTS: Conditions = Conditions {
        gates: Gates {
            list_from_cache_snapshot: false,
            ..GATES
        },
        ..READY
    };
    const RELISTING: Conditions = Conditions {
        listing: true,
        ..READY
    };
    const STARTING: Conditions = Conditions {
        phase: Phase::Starting,
        oldest: Revision(0),
        newest: Revision(0),
        ..READY
    };
    const PATIENT: Conditions = Conditions {
        gates: Gates {
            resilient_initialization: false,
            ..GATES
        },
        ..STARTING
    };

    #[test]
    fn every_row_of_the_table_holds() {
        let (at_least, exactly) = (
            |n| Want::AtLeast(Revision(n)),
            |n| Want::Exactly(Revision(n)),
        );
        for (want, shape, now, expected) in [
            (Any, Scan, OLD_ETCD, Mirror(AnyRevision)),
            (at_least(99), Scan, OLD_ETCD, Mirror(NotOlderThan)),
            (Latest, Scan, READY, Mirror(ConsistentRead)),
            (Latest, Get, OLD_ETCD, Etcd(ConsistentReadsUnsupported)),
            (exactly(10), Page, READY, Mirror(Snapshot)),
            (exactly(20), Page, OLD_ETCD, Mirror(Snapshot)),
            (exactly(21), Page, READY, Mirror(Snapshot)),
            (exactly(21), Page, OLD_ETCD, Etcd(AheadOfMirror)),
            (exactly(9), Page, READY, Etcd(RevisionNotHeld)),
            (exactly(15), Page, NO_SNAPSHOTS, Etcd(SnapshotsOff)),
            (Latest, Scan, RELISTING, Etcd(WaitTimedOut)),
            (at_least(21), Get, RELISTING, Etcd(AheadOfMirror)),
            (exactly(20), Page, RELISTING, Mirror(Snapshot)),
            (Any, Scan, RELISTING, Mirror(AnyRevision)),
            (Latest, Get, STARTING, Etcd(NotReady)),
            (at_least(5), Page, STARTING, Etcd(NotReady)),
            (Any, Scan, STARTING, Refuse(NotReady)),
            (
                Latest,
                Scan,
                Conditions {
                    consistent_reads: false,
                    ..STARTING
                },
                Etcd(ConsistentReadsUnsupported),
            ),
            (Any, Scan, PATIENT, Etcd(NotReady)),
            (Latest, Scan, PATIENT, Etcd(NotReady)),
            (at_least(5), Get, PATIENT, Wait),
            (exactly(5), Page, PATIENT, Wait),
            (
                Any,
                Scan,
                Conditions {
                    phase: Phase::Quarantined,
                    ..READY
                },
                Etcd(Quarantined),
            ),
            (
                Latest,
                Get,
                Conditions {
                    phase: Phase::Overflowed,
                    ..READY
                },
                Etcd(Overflowed),
            ),
        ] {
            assert_eq!(
                decide(Query::new(want, shape), now),
                expected,
                "{want:?} {shape:?} {now:?}"
            );
        }
    }

    #[test]
    fn a_token_does_not_wait_for_the_first_list() {
        let query = Query {
            want: Want::Exactly(Revision(5)),
            shape: Scan,
            continued: true,
        };
        assert_eq!(decide(query, PATIENT), Etcd(NotReady));
    }
}
