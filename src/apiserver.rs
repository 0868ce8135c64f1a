//! The one client of kube-apiserver. It speaks as the user of a kubeconfig or as its pod's service
//! account, or else as nobody.
//!
//! The two never share a connection, so a request that is sent as nobody cannot pick up the
//! sidecar's certificate. Both speak HTTP/1.1: upgrades need it, and on a shared HTTP/2 connection
//! one caller's watches would use up the streams and the window of all the others.

mod clients;
pub mod forward;
mod health;
mod impersonation;
mod kubeconfig;
mod plugin;
mod storage;
mod transport;

use std::path::{Path, PathBuf};
use std::time::Duration;

use bytes::Bytes;
use http::header::{ACCEPT, CONTENT_TYPE, USER_AGENT};
use http::{HeaderValue, Method, Request, Response, StatusCode, Version};
use http_body_util::{BodyExt, Full, Limited};
use hyper::body::Incoming;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use tokio::sync::Semaphore;
use tonic::body::Body;
use tower::BoxError;

use self::clients::{Clients, Owner};
use self::health::Reachability;
pub use self::impersonation::UserInfo;
use crate::tls::{self, Reloading};

/// How long one of the sidecar's own questions may take.
pub const PATIENCE: Duration = Duration::from_secs(10);
/// A flood of made-up tokens opens no more connections than this.
const QUESTIONS_AT_ONCE: usize = 64;
const LONGEST_ANSWER: usize = 1 << 20;
const AGENT: &str = concat!("watchcache/", env!("CARGO_PKG_VERSION"));

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("kube-apiserver cannot be reached: {0}")]
    Unreachable(String),
    #[error("kube-apiserver did not answer within {PATIENCE:?}")]
    Silent,
    #[error(
        "kube-apiserver answered the user of --apiserver-service-account or --apiserver-kubeconfig with {0}: {1}"
    )]
    Refused(StatusCode, String),
    #[error("the kubeconfig's exec plugin {0:?} failed: {1}")]
    Plugin(PathBuf, String),
    #[error("an authorizer of kube-apiserver failed: {0}")]
    Authorizer(String),
    #[error("too many of this caller's requests wait for a review: {0}; try again shortly")]
    Crowded(crate::fairness::Full),
    /// With no detail, since the answer to a TokenReview repeats the token.
    #[error("kube-apiserver's answer is not the expected JSON")]
    Garbled,
}

impl From<BoxError> for Error {
    fn from(error: BoxError) -> Self {
        Self::Unreachable(root_cause(&*error))
    }
}

fn root_cause(error: &dyn std::error::Error) -> String {
    let causes = std::iter::successors(Some(error), |error| error.source());
    causes.last().unwrap_or(error).to_string()
}

/// Whose credentials a request carries, besides any in its own headers.
#[derive(Debug, Clone, Copy)]
pub enum Sender {
    /// The kubeconfig's user.
    Sidecar,
    Nobody,
}

/// A request goes to the kubeconfig's server whatever its URI says, and has that user's credentials
/// only if its [`Sender`] asks for them.
pub struct ApiServer {
    reachability: Reachability,
    clients: Reloading<Clients>,
    questions: Semaphore,
}

impl ApiServer {
    /// For the sidecar, which refuses a server that cannot be verified. It connects to nothing yet.
    /// The kubeconfig and its files are read again when they change.
    pub fn new(kubeconfig: &Path) -> Result<Self, tls::Error> {
        clients::load(kubeconfig, Owner::Sidecar).map(Self::with)
    }

    /// The same for a pod, whose `token` and `ca.crt` are in `folder`. The kubelet replaces the
    /// token before it expires.
    pub fn for_service_account(folder: &Path, server: &str) -> Result<Self, tls::Error> {
        clients::load_service_account(folder, server).map(Self::with)
    }

    /// For a command, which sends no credentials but its user's, and so takes what kubectl takes.
    pub fn for_user(kubeconfig: &Path, context: Option<String>) -> Result<Self, tls::Error> {
        clients::load(kubeconfig, Owner::User { context }).map(Self::with)
    }

    fn with(clients: Reloading<Clients>) -> Self {
        Self {
            reachability: Reachability::default(),
            clients,
            questions: Semaphore::new(QUESTIONS_AT_ONCE),
        }
    }

    /// Runs the kubeconfig's exec plugin now, if it has one: it may wait for a person to log in.
    pub async fn log_in(&self) -> Result<(), Error> {
        self.clients.config().session().await.map(drop)
    }

    /// Of the request's URI, only the path and the query count.
    pub async fn send(
        &self,
        sender: Sender,
        mut request: Request<Body>,
    ) -> Result<Response<Incoming>, Error> {
        let clients = self.clients.config();
        *request.uri_mut() = clients.locate(request.uri())?;
        *request.version_mut() = Version::HTTP_11;
        let sent = match sender {
            Sender::Sidecar => clients.send(request).await,
            Sender::Nobody => {
                let response = clients.send_anonymously(request);
                // A slow answer must not keep the pools of a replaced kubeconfig open.
                drop(clients);
                response.await.map_err(|error| BoxError::from(error).into())
            }
        };
        sent.inspect_err(|_| self.reachability.doubt())
    }

    /// A request for JSON as the kubeconfig's user, and a reply of at most `longest` bytes.
    pub async fn fetch(
        &self,
        mut request: Request<Body>,
        longest: usize,
    ) -> Result<Response<Bytes>, Error> {
        let json = "application/json";
        for (name, value) in [(ACCEPT, json), (CONTENT_TYPE, json), (USER_AGENT, AGENT)] {
            let value = HeaderValue::from_static(value);
            request.headers_mut().insert(name, value);
        }
        let (head, body) = self.send(Sender::Sidecar, request).await?.into_parts();
        let body = Limited::new(body, longest).collect().await?;
        Ok(Response::from_parts(head, body.to_bytes()))
    }

    /// A question of the sidecar's own: a POST if there is a `body`, or else a GET.
    pub async fn ask<T: DeserializeOwned>(
        &self,
        path: &'static str,
        body: Option<serde_json::Value>,
    ) -> Result<T, Error> {
        let mut request = Request::new(Body::empty());
        if let Some(body) = body {
            request = Request::new(Body::new(Full::from(body.to_string())));
            *request.method_mut() = Method::POST;
        }
        *request.uri_mut() = http::Uri::from_static(path);
        let answer = async {
            let _permit = self.questions.acquire().await;
            self.fetch(request, LONGEST_ANSWER).await
        };
        let answer = tokio::time::timeout(PATIENCE, answer).await;
        let answer = answer.map_err(|_| Error::Silent)??;
        let (status, body) = (answer.status(), answer.into_body());
        if status.is_success() {
            return serde_json::from_slice(&body).map_err(|_| Error::Garbled);
        }
        let refusal: Refusal = serde_json::from_slice(&body).unwrap_or_default();
        Err(Error::Refused(status, refusal.message))
    }

    /// The minor release whose API it serves, which may be an older one that it emulates.
    pub async fn release(&self) -> Result<u32, Error> {
        let version: Release = self.ask("/version", None).await?;
        let minor = [version.emulation_minor, version.minor];
        let minor = minor.iter().find(|minor| !minor.is_empty());
        // Distributions write `34+`.
        minor
            .and_then(|minor| minor.trim_end_matches('+').parse().ok())
            .ok_or(Error::Garbled)
    }
}

#[derive(Default, Deserialize)]
struct Refusal {
    message: String,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Release {
    minor: String,
    emulation_minor: String,
}
