//! The list-watch state machine that keeps the mirror equal to etcd.
//!
//! ```text
//! connect ─► List ──────► Watch ─► (link lost) ─► connect ─► Verify ─► Watch
//!             ▲ └─► Overflow  │                                 │
//!             └───────────────┴── compacted, quarantined, or a different history
//! ```

mod list;
mod replay;
#[cfg(test)]
mod tests;
mod verify;
mod watch;

use std::sync::Arc;
use std::time::Duration;

use tokio::time::{Instant, sleep};

use self::verify::Verdict;
use super::history::{CHANGE_OVERHEAD, History};
use super::writer::Writer;
use super::{Mirror, Phase, Snapshot};
use crate::backoff::Backoff;
use crate::store::origin::{Connection, Error, Header, Origin};

const RETRY: Backoff = Backoff {
    first: Duration::from_millis(50),
    longest: Duration::from_secs(2),
};
/// A connection that lasted this long was healthy, so its loss starts the retries afresh.
const HEALTHY_AFTER: Duration = Duration::from_secs(5);
/// Listing a prefix that was too large loads etcd for nothing, so it is tried ever more rarely.
const OVERFLOW_RETRY: Backoff = Backoff {
    first: Duration::from_secs(10),
    longest: Duration::from_secs(600),
};

/// What the follower does next on a connection.
#[derive(Debug, Clone, Copy)]
enum Step {
    List(Cause),
    Verify,
    Watch,
    Overflow,
}

/// Why the prefix is listed.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Cause {
    Start,
    Compaction,
    Mismatch,
    Restore,
    Overflow,
}

impl Cause {
    const ALL: [Self; 5] = [
        Self::Start,
        Self::Compaction,
        Self::Mismatch,
        Self::Restore,
        Self::Overflow,
    ];

    fn as_str(self) -> &'static str {
        match self {
            Self::Start => "start",
            Self::Compaction => "compaction",
            Self::Mismatch => "mismatch",
            Self::Restore => "restore",
            Self::Overflow => "overflow",
        }
    }
}

/// The one writer of a mirror. It applies nothing from a connection before that has proved to show
/// the same history.
pub struct Follower {
    writer: Writer,
    /// A list that was begun and has not finished.
    owed: Option<Cause>,
    /// How many lists in a row have overflowed.
    overflows: u32,
}

impl Follower {
    pub(super) fn new(mirror: Arc<Mirror>) -> Self {
        for cause in Cause::ALL {
            mirror.metrics.lists(cause.as_str());
        }
        Self {
            writer: Writer::new(mirror),
            owed: Some(Cause::Start),
            overflows: 0,
        }
    }

    /// For driving the mirror by hand.
    #[cfg(any(test, feature = "microbench"))]
    pub fn into_writer(self) -> Writer {
        self.writer
    }

    /// Follows etcd for ever.
    pub async fn run(mut self, origin: Arc<dyn Origin>) {
        let (mirror, mut failures) = (self.writer.mirror.clone(), 0);
        let mut reported = String::new();
        loop {
            let error = match mirror.connect(&*origin).await {
                Ok((connection, header)) => {
                    tracing::info!(endpoint = %connection, "connected to etcd");
                    let connected = Instant::now();
                    let Err(error) = self.follow(&connection, header).await;
                    origin.avoid(&*connection);
                    mirror.metrics.disconnects.inc();
                    if connected.elapsed() > HEALTHY_AFTER {
                        failures = 0;
                    }
                    reported.clear();
                    format!("{connection}: {error}")
                }
                Err(error) => error.to_string(),
            };
            if error != reported {
                tracing::warn!(error, "cannot follow etcd; retrying");
                reported = error;
            }
            sleep(RETRY.jittered(failures)).await;
            failures = failures.saturating_add(1);
        }
    }

    /// Runs the state machine until the connection fails.
    async fn follow(
        &mut self,
        connection: &Arc<dyn Connection>,
        header: Header,
    ) -> Result<std::convert::Infallible, Error> {
        let mirror = self.writer.mirror.clone();
        let mut step = match (self.owed, mirror.state().phase()) {
            // Even before a list: a restore must invalidate the old contents, which a compaction does not.
            (_, Phase::Ready) => Step::Verify,
            (cause, _) => Step::List(cause.unwrap_or(Cause::Mismatch)),
        };
        loop {
            step = match step {
                Step::List(cause) => self.rebuild(connection, cause).await?,
                Step::Verify => match verify::run(&**connection, header, &mirror).await? {
                    Verdict::Same => {
                        mirror.listing.send_replace(false);
                        mirror.reconnected.notify_one();
                        Step::Watch
                    }
                    Verdict::Compacted => Step::List(Cause::Compaction),
                    Verdict::Different(evidence) => {
                        tracing::error!(
                            evidence,
                            "etcd's history is not the mirror's: was it restored from a backup?"
                        );
                        mirror.quarantine(&mirror.state());
                        Step::List(Cause::Restore)
                    }
                },
                Step::Watch => watch::run(&**connection, &mut self.writer).await?,
                Step::Overflow => self.overflow(connection).await?,
            };
        }
    }

    async fn rebuild(
        &mut self,
        connection: &Arc<dyn Connection>,
        cause: Cause,
    ) -> Result<Step, Error> {
        self.owed = Some(cause);
        let mirror = self.writer.mirror.clone();
        let started = Instant::now();
        mirror.listing.send_replace(true);
        let header = connection.probe().await?;
        let past = connection.replay(mirror.settings.history_bytes, CHANGE_OVERHEAD);
        let first = past.map_or(header.revision, |past| past.after);
        let Some((mut snapshot, mut stored)) = list::run(connection, &mirror, first).await? else {
            return Ok(Step::Overflow);
        };
        let history = match past {
            Some(past) => {
                let (from, end) = (&**connection, header.revision);
                replay::run(from, &mirror, past, end, &mut snapshot, &mut stored).await?
            }
            None => History::starting_at(header.revision),
        };
        if snapshot.footprint() > mirror.settings.max_bytes {
            return Ok(Step::Overflow);
        }
        let (keys, bytes, revision) = (snapshot.len(), snapshot.footprint(), header.revision.0);
        if snapshot.is_empty() {
            let prefix = &mirror.settings.range.start;
            tracing::warn!(%prefix, "etcd holds no key under the prefix; check --etcd-prefix and --etcd-endpoints");
        }
        mirror.freshness.confirm(started);
        mirror.metrics.lists(cause.as_str()).inc();
        self.writer
            .replace_with(snapshot, history, header, Phase::Ready);
        drop(stored);
        self.owed = None;
        self.overflows = 0;
        let seconds = started.elapsed().as_secs_f64();
        tracing::info!(
            cause = cause.as_str(),
            keys,
            bytes,
            revision,
            seconds,
            "the mirror is ready"
        );
        if matches!(cause, Cause::Compaction | Cause::Restore) {
            mirror.reconnected.notify_one();
        }
        Ok(Step::Watch)
    }

    async fn overflow(&mut self, connection: &Arc<dyn Connection>) -> Result<Step, Error> {
        self.owed = Some(Cause::Overflow);
        self.writer.replace(
            Snapshot::default(),
            connection.probe().await?,
            Phase::Overflowed,
        );
        tracing::error!(
            max_bytes = self.writer.mirror.settings.max_bytes,
            "the prefix is larger than the mirror's ceiling, so EVERY READ NOW GOES TO ETCD; \
             raise --max-mirror-size, or use --exclude-resources"
        );
        sleep(OVERFLOW_RETRY.after(self.overflows)).await;
        self.overflows = self.overflows.saturating_add(1);
        Ok(Step::List(Cause::Overflow))
    }
}
