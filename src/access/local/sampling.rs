//! Has kube-apiserver check a few local decisions, and suspends them all if it truly disagrees.
//!
//! The two see each write at slightly different times, so one differing answer proves nothing. A
//! disagreement counts once it has lasted, with kube-apiserver ready and the mirror's grounds unchanged.

use std::hash::{BuildHasher, Hash, RandomState};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::Notify;
use tokio::time::{Instant, sleep};

use super::Local;
use super::rbac::{Grant, Verdict};
use super::tokens::Validity;
use crate::access::attributes::Owned;
use crate::access::{Attributes, Reviews, User};
use crate::apiserver::{ApiServer, Error};
use crate::metrics;
use crate::store::Trace;

/// The least time between two samples of one sampler.
const PERIOD: Duration = Duration::from_secs(1);
/// The least time between two samples on one topic, so that a busy caller leaves turns for others.
const TOPIC_PERIOD: Duration = Duration::from_secs(10);
/// How often kube-apiserver is asked again before a disagreement counts.
const REPEATS: usize = 3;

/// A local decision. It has no `Debug`, so a token cannot be logged.
pub enum Sample {
    /// With no user if it was refused.
    Token(Box<[u8]>, Option<Arc<User>>),
    Access(Arc<User>, Box<Owned>, Grant),
}

impl Sample {
    pub fn token(token: &[u8], user: Option<Arc<User>>) -> Self {
        Self::Token(token.into(), user)
    }

    pub fn access(user: Arc<User>, asked: &Attributes<'_>, grant: Grant) -> Self {
        Self::Access(user, Box::new(Owned::new(asked)), grant)
    }

    fn kind(&self) -> &'static str {
        match self {
            Self::Token(..) => "token",
            Self::Access(..) => "access",
        }
    }

    /// Between repeats. kube-apiserver remembers for 10 s that a token was valid.
    fn pause(&self) -> Duration {
        match self {
            Self::Token(_, None) => Duration::from_secs(5),
            _ => Duration::from_secs(2),
        }
    }

    /// Whether kube-apiserver gives the same answer now.
    async fn is_shared(&self, reviews: &Reviews) -> Result<bool, Error> {
        match self {
            Self::Token(token, user) => {
                let digest = |user: &Option<Arc<User>>| user.as_ref().map(|user| user.digest);
                Ok(digest(&reviews.bearer_now(token).await?) == digest(user))
            }
            Self::Access(user, asked, _) => reviews.allows_now(user, &asked.attributes()).await,
        }
    }

    /// Whether the mirror, once it has caught up, gives the same answer on the same grounds.
    async fn stands(&self, local: &Local) -> Option<bool> {
        let trace = &mut Trace::default();
        Some(match self {
            Self::Token(token, user) => {
                let tokens = local.tokens()?;
                for store in tokens.stores() {
                    store.latest_view(trace).await.ok()?;
                }
                match tokens.verify(token).await.ok()? {
                    Validity::Valid(_) => user.is_some(),
                    Validity::Invalid(_) => user.is_none(),
                    Validity::Unknown => false,
                }
            }
            Self::Access(user, asked, grant) => {
                let rbac = local.rbac()?;
                rbac.store().latest_view(trace).await.ok()?;
                let verdict = rbac.authorize(user, &asked.attributes());
                matches!(verdict, Verdict::Allowed(now) if now.is_same(grant))
            }
        })
    }

    /// Whether kube-apiserver agrees. `None` if that cannot be told.
    async fn check(&self, local: &Local, apiserver: &ApiServer, reviews: &Reviews) -> Option<bool> {
        if self.is_shared(reviews).await.ok()? {
            return Some(true);
        }
        for _ in 0..REPEATS {
            // One that has just started refuses everyone until it has listed the roles.
            apiserver.is_ready().await.then_some(())?;
            sleep(self.pause()).await;
            if self.is_shared(reviews).await.ok()? {
                return Some(true);
            }
            self.stands(local).await?.then_some(())?;
        }
        Some(false)
    }

    fn report(&self) {
        const OUTCOME: &str = "kube-apiserver disagrees with a local decision, so it reviews every request until watchcache restarts";
        match self {
            Self::Token(_, Some(user)) => tracing::error!(
                user = ?user.info,
                "{OUTCOME}: it refuses this user's token, or names another user. Compare --service-account-key-file, --service-account-issuer and --api-audiences with its own"
            ),
            Self::Token(_, None) => tracing::error!(
                "{OUTCOME}: it accepts a token that is out of date here, or whose object is gone. Compare the clocks, --etcd-prefix and --etcd-servers-overrides with its own"
            ),
            Self::Access(user, asked, grant) => tracing::error!(
                user = ?user.info.username,
                request = ?asked.attributes(),
                reason = grant.reason(),
                "{OUTCOME}: it refuses what RBAC allows. If an authorizer ahead of RBAC denies, use --authorization-mode Webhook"
            ),
        }
    }
}

/// Takes one sample at a time. While it is busy or resting, an offer costs one load.
#[derive(Default)]
pub struct Sampler {
    is_open: AtomicBool,
    state: Mutex<State>,
    offered: Notify,
    hasher: RandomState,
}

#[derive(Default)]
struct State {
    sample: Option<Sample>,
    /// The topics of the last [`TOPIC_PERIOD`], of which there is at most one for each [`PERIOD`].
    recent: Vec<(u64, Instant)>,
}

impl Sampler {
    pub fn offer(&self, topic: impl Hash, sample: impl FnOnce() -> Sample) {
        if !self.is_open.load(Ordering::Relaxed) {
            return;
        }
        let (topic, now) = (self.hasher.hash_one(topic), Instant::now());
        let Some(mut state) = self.state.try_lock() else {
            return;
        };
        state.recent.retain(|(_, at)| now < *at + TOPIC_PERIOD);
        let is_new = state.recent.iter().all(|(recent, _)| *recent != topic);
        if is_new && self.is_open.swap(false, Ordering::Relaxed) {
            state.recent.push((topic, now));
            state.sample = Some(sample());
            self.offered.notify_one();
        }
    }

    /// Never ends.
    pub async fn run(&self, local: &Local, apiserver: &ApiServer, reviews: &Reviews) {
        loop {
            self.is_open.store(true, Ordering::Relaxed);
            self.offered.notified().await;
            let sample = self.state.lock().sample.take();
            if let Some(sample) = sample.filter(|_| !apiserver.is_unreachable()) {
                let outcome = match sample.check(local, apiserver, reviews).await {
                    Some(true) => "agreed",
                    Some(false) => {
                        local.suspend();
                        sample.report();
                        "disagreed"
                    }
                    None => "inconclusive",
                };
                let labels = [sample.kind(), outcome];
                metrics::LOCAL_CHECKS.with_label_values(&labels).inc();
            }
            sleep(PERIOD).await;
        }
    }
}
