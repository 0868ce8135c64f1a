//! Where a read went and why. This one value feeds the response header, the log and a metric.

use std::time::Duration;

use crate::metrics::{self, ResourceMetrics};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Route {
    Mirror(Reason),
    Etcd(Reason),
    /// Neither answers; the client should try again.
    Refuse(Reason),
    /// Decide again when the first list has finished.
    Wait,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Reason {
    /// The mirror had reached a revision probed after the request arrived.
    ConsistentRead,
    /// The client accepts any revision.
    AnyRevision,
    /// The client named the oldest revision that it accepts.
    NotOlderThan,
    /// The client named one revision, which history holds.
    Snapshot,
    /// A watch starts within history.
    History,
    /// A watch starts before history, so etcd supplies the part that is missing.
    CatchUp,
    /// The gate is off, or etcd's progress messages cannot be trusted.
    ConsistentReadsUnsupported,
    SnapshotsOff,
    RevisionNotHeld,
    /// History dropped the revision while the request waited.
    SnapshotExpired,
    AheadOfMirror,
    /// A consistent read waited in vain for the mirror, or would have: it is being listed again.
    WaitTimedOut,
    NotReady,
    Quarantined,
    /// The prefix is larger than the mirror's ceiling.
    Overflowed,
    /// The mirror has not been known to be current for some seconds.
    Lagging,
    /// Some of the keys lie outside the mirror.
    KeysNotHeld,
    UnsupportedOption,
    /// The caller has a token of etcd's.
    Authenticated,
    /// etcd did not allow a read at that revision without credentials.
    Unconfirmed,
}

impl Reason {
    pub fn as_str(self) -> &'static str {
        match self {
            Self::ConsistentRead => "consistent-read",
            Self::AnyRevision => "any-revision",
            Self::NotOlderThan => "not-older-than",
            Self::Snapshot => "snapshot",
            Self::History => "history",
            Self::CatchUp => "catch-up",
            Self::ConsistentReadsUnsupported => "consistent-reads-unsupported",
            Self::SnapshotsOff => "snapshots-off",
            Self::RevisionNotHeld => "revision-not-held",
            Self::SnapshotExpired => "snapshot-expired",
            Self::AheadOfMirror => "ahead-of-mirror",
            Self::WaitTimedOut => "wait-timed-out",
            Self::NotReady => "not-ready",
            Self::Quarantined => "quarantined",
            Self::Overflowed => "overflowed",
            Self::Lagging => "lagging",
            Self::KeysNotHeld => "keys-not-held",
            Self::UnsupportedOption => "unsupported-option",
            Self::Authenticated => "authenticated",
            Self::Unconfirmed => "unvouched",
        }
    }
}

/// What the router did for one request, filled in whether or not the read succeeds.
#[derive(Debug, Default, Clone, Copy)]
pub struct Trace {
    /// `None` if the request was answered before it reached the router.
    pub route: Option<Route>,
    /// The time spent waiting for the mirror.
    pub waited: Duration,
    /// For an answer that may lag: the time since the mirror was last known to be current.
    pub age: Option<Duration>,
}

impl Trace {
    /// Who answered, and why.
    pub fn labels(&self) -> (&'static str, &'static str) {
        match self.route {
            Some(Route::Mirror(reason)) => ("mirror", reason.as_str()),
            Some(Route::Etcd(reason)) => ("etcd", reason.as_str()),
            Some(Route::Refuse(reason)) => ("none", reason.as_str()),
            Some(Route::Wait) => ("none", Reason::NotReady.as_str()),
            None => ("none", "not-routed"),
        }
    }

    /// The value of the `Cache-Status` header (RFC 9211).
    pub fn cache_status(&self) -> String {
        let outcome = match self.route {
            Some(Route::Mirror(_)) => "hit; ",
            Some(Route::Etcd(_)) => "fwd=miss; ",
            _ => "",
        };
        ["watchcache; ", outcome, "detail=", self.labels().1].concat()
    }

    /// Counts a finished read of one resource.
    pub fn record(&self, resource: &ResourceMetrics, success: bool) {
        let (source, reason) = self.labels();
        metrics::READS.with_label_values(&[source, reason]).inc();
        match self.route {
            Some(Route::Mirror(Reason::ConsistentRead)) => resource.consistent_read(success, false),
            Some(Route::Etcd(Reason::WaitTimedOut)) => resource.consistent_read(success, true),
            Some(Route::Mirror(Reason::NotOlderThan | Reason::Snapshot)) => {}
            _ => return,
        }
        resource.read_wait(self.waited);
    }
}
