//! Decisions made from the mirror, which cost kube-apiserver nothing and go on while it is down.
//!
//! `rbac` allows requests, and `tokens` verifies the tokens of service accounts with `keys`. Both
//! read `objects`. `sampling` has kube-apiserver check a few of their answers.

mod keys;
mod objects;
mod rbac;
mod sampling;
mod tokens;

use std::sync::Arc;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use self::rbac::Rbac;
pub(super) use self::rbac::Verdict;
use self::sampling::{Sample, Sampler};
pub use self::tokens::Issuer;
use self::tokens::{Tokens, Validity};
use super::{Attributes, Reviews, User};
use crate::api::status::Status;
use crate::apiserver::ApiServer;
use crate::catalog::Catalog;
use crate::metrics;

/// What may be decided without a review. The default decides nothing.
///
/// It keeps no decision, so each one is made from the mirror as it is then. Whatever it is not sure
/// of, it leaves to kube-apiserver.
#[derive(Default)]
pub struct Local {
    authorizes: bool,
    issuer: Option<Arc<Issuer>>,
    /// Empty until [`start`](Self::start).
    parts: OnceLock<Parts>,
    /// Set for good once kube-apiserver has disagreed.
    suspended: AtomicBool,
    token_samples: Sampler,
    access_samples: Sampler,
}

/// `None` for one that is off, or whose resources the mirror does not hold.
struct Parts {
    rbac: Option<Rbac>,
    tokens: Option<Tokens>,
}

impl Local {
    pub fn new(authorizes: bool, issuer: Option<Issuer>) -> Self {
        Self {
            authorizes,
            issuer: issuer.map(Arc::new),
            ..Self::default()
        }
    }

    /// Lets it decide from `catalog`'s stores. The task checks its samples, and never ends.
    pub fn start(
        self: &Arc<Self>,
        catalog: &Arc<Catalog>,
        max_staleness: Duration,
        apiserver: Arc<ApiServer>,
        reviews: Arc<Reviews>,
    ) -> impl Future<Output = ()> + use<> {
        let rbac = Rbac::new(catalog, max_staleness).filter(|_| self.authorizes);
        if self.authorizes && rbac.is_none() {
            tracing::warn!(
                "roles or bindings are excluded, or lie in different etcds, so kube-apiserver reviews every request"
            );
        }
        let issuer = self.issuer.clone();
        let tokens = issuer.map(|issuer| Tokens::new(issuer, catalog, max_staleness));
        self.parts.get_or_init(|| Parts { rbac, tokens });
        let local = self.clone();
        async move {
            let reloading = async {
                if let Some(issuer) = &local.issuer {
                    issuer.follow_key_files().await;
                }
            };
            tokio::join!(
                reloading,
                local.token_samples.run(&local, &apiserver, &reviews),
                local.access_samples.run(&local, &apiserver, &reviews),
            );
        }
    }

    fn parts(&self) -> Option<&Parts> {
        let parts = self.parts.get();
        parts.filter(|_| !self.suspended.load(Ordering::Relaxed))
    }

    fn rbac(&self) -> Option<&Rbac> {
        self.parts()?.rbac.as_ref()
    }

    fn tokens(&self) -> Option<&Tokens> {
        self.parts()?.tokens.as_ref()
    }

    /// The user of a token, or `None` if it needs a TokenReview.
    pub(super) async fn bearer(&self, token: &[u8]) -> Result<Option<Arc<User>>, Status> {
        let Some(tokens) = self.tokens() else {
            return Ok(None);
        };
        let (user, is_valid) = match tokens.verify(token).await? {
            Validity::Valid(user) => (user, true),
            Validity::Invalid(user) => (user, false),
            Validity::Unknown => {
                count("token", "reviewed");
                return Ok(None);
            }
        };
        count("token", if is_valid { "accepted" } else { "refused" });
        tracing::debug!(user = %serde_json::json!(user.info), is_valid, "judged a token from the mirror");
        let sample = || Sample::token(token, is_valid.then(|| user.clone()));
        self.token_samples.offer((user.digest, is_valid), sample);
        match is_valid {
            true => Ok(Some(user)),
            false => Err(Status::unauthorized()),
        }
    }

    /// Anything but [`Verdict::Allowed`] needs a SubjectAccessReview.
    pub(super) fn authorize(&self, user: &Arc<User>, asked: &Attributes<'_>) -> Verdict {
        let Some(rbac) = self.rbac() else {
            return Verdict::Unknown;
        };
        let verdict = rbac.authorize(user, asked);
        let Verdict::Allowed(grant) = &verdict else {
            count("access", "reviewed");
            return verdict;
        };
        count("access", "accepted");
        let (name, verb) = (&user.info.username, asked.verb);
        tracing::debug!(user = %serde_json::json!(name), verb, reason = grant.reason(), "allowed from the mirror");
        let topic = (verb, asked.group, asked.resource, asked.namespace);
        let sample = || Sample::access(user.clone(), asked, grant.clone());
        self.access_samples.offer((user.digest, topic), sample);
        verdict
    }

    fn suspend(&self) {
        self.suspended.store(true, Ordering::Relaxed);
        metrics::LOCAL_SUSPENDED.set(1);
    }
}

fn count(kind: &str, outcome: &str) {
    let counter = metrics::LOCAL_DECISIONS.with_label_values(&[kind, outcome]);
    counter.inc();
}
