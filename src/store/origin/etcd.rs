//! Talks to etcd: connections, failover, ranges, watches and the revision probe.
//!
//! Each member gets connections of its own. etcd-client's balancer is not used, because it keeps
//! sending calls to a dead member.

mod connection;
mod endpoint;
mod link;
mod version;
mod watch;

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use futures_util::future::join_all;
use parking_lot::Mutex;

use self::connection::Connection;
pub use self::connection::Credentials;
pub use self::endpoint::Endpoint;
pub use self::link::Link;
use self::version::Version;
use super::{Connection as _, Error, Header, Origin, error};
use crate::store::Key;

/// How long the search for a working member may take, over all members.
const FAILOVER_BUDGET: Duration = Duration::from_secs(6);

/// How often members are asked for their version, which a rolling upgrade changes.
const VERSION_PERIOD: Duration = Duration::from_secs(60);

/// An etcd cluster.
pub struct Etcd {
    members: Vec<Member>,
    credentials: Credentials,
    /// A key that the sidecar may read. Only the header of the answer matters.
    probe_key: Key,
    /// The member to try first.
    preferred: AtomicUsize,
}

struct Member {
    endpoint: Endpoint,
    /// Carries unary calls only: a stream that nobody reads would stall it.
    /// Locked while it is dialled, so that a burst of callers makes one connection.
    shared: tokio::sync::Mutex<Option<Connection>>,
    /// `None` until the member has answered.
    version: Mutex<Option<Version>>,
}

impl Etcd {
    /// Connects to nothing yet.
    pub fn new(endpoints: Vec<Endpoint>, credentials: Credentials, probe_key: Key) -> Arc<Self> {
        let member = |endpoint| Member {
            endpoint,
            shared: Default::default(),
            version: Mutex::default(),
        };
        Arc::new(Self {
            members: endpoints.into_iter().map(member).collect(),
            credentials,
            probe_key,
            preferred: AtomicUsize::new(0),
        })
    }

    /// Whether etcd may know the sidecar by a certificate or a login.
    pub fn has_credentials(&self) -> bool {
        self.credentials.tls.is_some() || self.credentials.login.is_some()
    }

    /// Keeps every member's version current, including those that carry no traffic.
    pub async fn track_versions(self: Arc<Self>) {
        loop {
            let ask = |member| tokio::time::timeout(FAILOVER_BUDGET, self.open(member));
            join_all(self.members.iter().map(ask)).await;
            tokio::time::sleep(VERSION_PERIOD).await;
        }
    }

    async fn open(&self, member: &Member) -> Result<Connection, Error> {
        let connection =
            Connection::open(&member.endpoint, &self.credentials, self.probe_key.clone()).await?;
        let version = connection.version();
        if member.version.lock().replace(version) != Some(version)
            && !version.has_reliable_progress()
        {
            tracing::warn!(
                endpoint = %member.endpoint, %version,
                "this etcd sends unreliable progress messages, so consistent reads go to etcd; \
                 upgrade it to 3.4.31, 3.5.13 or later"
            );
        }
        Ok(connection)
    }

    /// Tries each member once, the preferred one first, each with its share of the budget.
    async fn find<'a, T, F>(&'a self, attempt: impl Fn(&'a Member) -> F) -> Result<T, Error>
    where
        F: Future<Output = Result<T, Error>>,
    {
        let count = self.members.len();
        let share = FAILOVER_BUDGET / count.clamp(1, 6) as u32;
        let first = self.preferred.load(Ordering::Relaxed);
        let (mut failures, mut leaderless) = (Vec::new(), false);
        for index in (first..first + count).map(|i| i % count) {
            let member = &self.members[index];
            match error::within(share, attempt(member)).await {
                Ok(found) => {
                    // A slow success must not undo a failover that happened meanwhile.
                    if index != first {
                        self.preferred.store(index, Ordering::Relaxed);
                    }
                    return Ok(found);
                }
                Err(error) => {
                    leaderless |= matches!(error, Error::NoLeader);
                    failures.push(format!("{}: {error}", member.endpoint));
                }
            }
        }
        Err(Error::NoMember {
            failures: failures.join("; "),
            leaderless,
        })
    }
}

#[tonic::async_trait]
impl Origin for Etcd {
    /// Whether some member has answered, and every one that has sends true progress messages.
    fn progress_is_reliable(&self) -> bool {
        let mut known = self
            .members
            .iter()
            .filter_map(|member| *member.version.lock())
            .peekable();
        known.peek().is_some() && known.all(Version::has_reliable_progress)
    }

    async fn dedicated(&self) -> Result<(Arc<dyn super::Connection>, Header), Error> {
        self.find(|member| async move {
            let connection = self.open(member).await?;
            let header = connection.probe().await?;
            Ok((Arc::new(connection) as _, header))
        })
        .await
    }

    async fn shared(&self) -> Result<(Arc<dyn super::Connection>, Header), Error> {
        self.find(|member| async move {
            // A connection that was kept may have died unused, so a failure earns one new one.
            let mut failed: Option<Connection> = None;
            loop {
                let mut slot = member.shared.lock().await;
                let usable = slot
                    .take()
                    .filter(|kept| !failed.as_ref().is_some_and(|failed| failed.is(kept)));
                let connection = match usable {
                    Some(kept) => kept,
                    None => self.open(member).await?,
                };
                *slot = Some(connection.clone());
                drop(slot);
                match connection.probe().await {
                    Ok(header) => return Ok((Arc::new(connection) as _, header)),
                    Err(error) if failed.is_some() => return Err(error),
                    Err(_) => failed = Some(connection),
                }
            }
        })
        .await
    }

    fn avoid(&self, connection: &dyn super::Connection) {
        if let Some(index) = self
            .members
            .iter()
            .position(|m| m.endpoint.to_string() == connection.to_string())
        {
            self.preferred
                .store((index + 1) % self.members.len(), Ordering::Relaxed);
        }
    }
}
