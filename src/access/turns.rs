//! The queue for reviews, so that no caller can keep another's from kube-apiserver.

use std::sync::Arc;
use std::time::Duration;

use super::cache::Digest;
use super::identity::User;
use crate::apiserver::Error;
use crate::fairness::{Flow, Limit, Permit, Ticket};

/// A few less than kube-apiserver's client allows, which the sidecar's other questions need too.
const REVIEWS_AT_ONCE: usize = 60;
/// Leaves a review half of the time that its caller waits for it.
const LONGEST_WAIT: Duration = Duration::from_secs(5);
const KNOWN_TOKENS: usize = 20_000;

pub struct Turns {
    limit: Arc<Limit>,
    /// The flows of the tokens that were valid at their last review. They only decide whose turn it is.
    bearers: quick_cache::sync::Cache<Digest, Flow>,
}

impl Turns {
    pub fn new() -> Self {
        Self {
            limit: Limit::new("reviews", REVIEWS_AT_ONCE),
            bearers: quick_cache::sync::Cache::new(KNOWN_TOKENS),
        }
    }

    /// In the request's level. Each user is a flow whatever the FlowSchema says, since a caller
    /// with no rights can name any namespace.
    pub async fn for_access(&self, user: &User) -> Result<Permit, Error> {
        let level = Ticket::current().flow().level;
        self.take(Flow::new(level, &user.info.username)).await
    }

    /// Nobody knows yet who is calling. A token that was valid before waits as its user, so not
    /// behind made-up ones from its address.
    pub async fn for_token(&self, token: &Digest) -> Result<Permit, Error> {
        let known = self.bearers.get(token);
        let flow = known.unwrap_or_else(|| Ticket::current().flow());
        self.take(flow).await
    }

    pub fn note_bearer(&self, token: &Digest, user: Option<&User>) {
        match user {
            Some(user) => {
                let flow = Flow::unclassified(&user.info.username);
                self.bearers.insert(*token, flow);
            }
            None => _ = self.bearers.remove(token),
        }
    }

    async fn take(&self, flow: Flow) -> Result<Permit, Error> {
        let ticket = Ticket::new(flow, None);
        let permit = self.limit.acquire(&ticket, LONGEST_WAIT).await;
        permit.map_err(Error::Crowded)
    }
}
