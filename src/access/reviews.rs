//! Asks kube-apiserver who bears a token (TokenReview) and what they may do (SubjectAccessReview).

mod fresh;

use std::sync::Arc;
use std::time::Duration;

use http::StatusCode;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use super::attributes::Attributes;
use super::cache::{Answer, Cache, digest};
use super::identity::{User, UserInfo};
use super::priority::Priorities;
use super::turns::Turns;
use crate::api::status::Status;
use crate::apiserver::{ApiServer, Error};
use crate::metrics;

/// How the message begins when a SubjectAccessReview fails.
pub const UNDECIDED: &str = "cannot tell whether this is allowed";

/// How long each kind of answer is remembered.
#[derive(Debug, Clone, Copy)]
pub struct Lifetimes {
    pub token: Duration,
    pub allowed: Duration,
    pub refused: Duration,
}

pub struct Reviews {
    pub priorities: Arc<Priorities>,
    turns: Turns,
    apiserver: Arc<ApiServer>,
    lifetimes: Lifetimes,
    /// `None` for a token that is not valid.
    users: Cache<Option<Arc<User>>>,
    decisions: Cache<Decision>,
}

/// What kube-apiserver's authorizers said.
#[derive(Clone)]
pub(super) struct Decision {
    pub allowed: bool,
    /// Often empty.
    pub reason: Arc<str>,
}

#[derive(Deserialize)]
struct Review<T> {
    status: T,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct TokenStatus {
    authenticated: bool,
    user: UserInfo,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct AccessStatus {
    allowed: bool,
    reason: String,
    evaluation_error: String,
}

impl Reviews {
    pub fn new(apiserver: Arc<ApiServer>, lifetimes: Lifetimes) -> Self {
        Self {
            priorities: Arc::default(),
            turns: Turns::new(),
            apiserver,
            lifetimes,
            users: Cache::new(),
            decisions: Cache::new(),
        }
    }

    pub(super) async fn bearer(&self, token: &[u8]) -> Result<Arc<User>, Status> {
        let question = digest(token);
        let user = self.users.get(&question, || self.review_token(token)).await;
        user.map_err(|error| undecided("cannot tell who is calling", &error))?
            .ok_or_else(Status::unauthorized)
    }

    pub(super) async fn decide(
        &self,
        user: &User,
        asked: &Attributes<'_>,
    ) -> Result<Decision, Status> {
        let question = asked.digest(user);
        let review = || self.review_access(user, asked);
        let decision = self.decisions.get(&question, review).await;
        decision.map_err(|error| undecided(UNDECIDED, &error))
    }

    async fn review_token(&self, token: &[u8]) -> Result<Answer<Option<Arc<User>>>, Error> {
        const PATH: &str = "/apis/authentication.k8s.io/v1/tokenreviews";
        let spec = json!({"token": String::from_utf8_lossy(token)});
        let question = digest(token);
        let _turn = self.turns.for_token(&question).await?;
        let status = self.review::<TokenStatus>(PATH, spec).await;
        count("token", status.as_ref().map(|status| status.authenticated));
        let status = status?;
        let user = status.authenticated.then(|| User::new(status.user));
        self.turns.note_bearer(&question, user.as_deref());
        Ok(Answer {
            size: user.as_ref().map_or(0, |user| user.size),
            value: user,
            life: self.lifetimes.token,
        })
    }

    async fn review_access(
        &self,
        user: &User,
        asked: &Attributes<'_>,
    ) -> Result<Answer<Decision>, Error> {
        const PATH: &str = "/apis/authorization.k8s.io/v1/subjectaccessreviews";
        let _turn = self.turns.for_access(user).await?;
        let status = self.review::<AccessStatus>(PATH, asked.review(user)).await;
        // One authorizer may fail and a later one allow. Without that, a failure is no refusal.
        let status =
            status.and_then(
                |status| match status.allowed || status.evaluation_error.is_empty() {
                    true => Ok(status),
                    false => Err(Error::Authorizer(status.evaluation_error)),
                },
            );
        count("access", status.as_ref().map(|status| status.allowed));
        let status = status?;
        let (allowed, size) = (status.allowed, status.reason.len());
        let life = match allowed {
            true => self.lifetimes.allowed,
            false => self.lifetimes.refused,
        };
        let reason = status.reason.into();
        let value = Decision { allowed, reason };
        Ok(Answer { value, life, size })
    }

    async fn review<T: DeserializeOwned>(
        &self,
        path: &'static str,
        spec: Value,
    ) -> Result<T, Error> {
        let body = Some(json!({"spec": spec}));
        Ok(self.apiserver.ask::<Review<T>>(path, body).await?.status)
    }
}

fn count(kind: &str, passed: Result<bool, &Error>) {
    let outcome = match passed {
        Ok(true) => "accepted",
        Ok(false) => "refused",
        Err(_) => "error",
    };
    metrics::REVIEWS.with_label_values(&[kind, outcome]).inc();
}

fn undecided(what: &str, error: &Error) -> Status {
    let message = format!("{what}: {error}");
    match error {
        Error::Crowded(_) | Error::Refused(StatusCode::TOO_MANY_REQUESTS, _) => {
            Status::too_many_requests(message)
        }
        _ => Status::unavailable(message),
    }
}
