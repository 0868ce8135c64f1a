//! Talks to kube-apiserver, either as the sidecar or as nobody.
//!
//! The two never share a connection, so a request that is sent as nobody cannot pick up the
//! sidecar's certificate. Both speak HTTP/1.1: upgrades need it, and on a shared HTTP/2 connection
//! one caller's watches would use up the streams and the window of all the others.

pub mod forward;
mod kubeconfig;

use std::path::Path;
use std::time::Duration;

use http::header::{ACCEPT, CONTENT_TYPE, USER_AGENT};
use http::{HeaderValue, Method, Request, Response, StatusCode, Version};
use http_body_util::{BodyExt, Full, Limited};
use hyper::body::Incoming;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use tokio::sync::Semaphore;
use tonic::body::Body;
use tower::{BoxError, ServiceExt};

use self::kubeconfig::Clients;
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
    #[error("kube-apiserver answered the user in --apiserver-kubeconfig with {0}: {1}")]
    Refused(StatusCode, String),
    #[error("an authorizer of kube-apiserver failed: {0}")]
    Authorizer(String),
    /// With no detail, since the answer to a TokenReview repeats the token.
    #[error("kube-apiserver's answer is not the expected JSON")]
    Garbled,
}

impl From<BoxError> for Error {
    fn from(error: BoxError) -> Self {
        let first: &dyn std::error::Error = &*error;
        let causes = std::iter::successors(Some(first), |error| error.source());
        Self::Unreachable(causes.last().unwrap_or(first).to_string())
    }
}

/// Whose credentials a request carries, besides any in its own headers.
#[derive(Debug, Clone, Copy)]
pub enum Sender {
    Sidecar,
    Nobody,
}

pub struct ApiServer {
    clients: Reloading<Clients>,
    questions: Semaphore,
}

impl ApiServer {
    /// Connects to nothing yet. The kubeconfig and its files are read again when they change.
    pub fn new(kubeconfig: &Path) -> Result<Self, tls::Error> {
        Ok(Self {
            clients: kubeconfig::load(kubeconfig)?,
            questions: Semaphore::new(QUESTIONS_AT_ONCE),
        })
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
        let client = match sender {
            Sender::Sidecar => clients.sidecar.clone(),
            Sender::Nobody => clients.nobody.clone(),
        };
        // A watch must not keep the pools of a replaced kubeconfig open.
        drop(clients);
        Ok(client.oneshot(request).await?)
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
        let json = "application/json";
        for (name, value) in [(ACCEPT, json), (CONTENT_TYPE, json), (USER_AGENT, AGENT)] {
            let value = HeaderValue::from_static(value);
            request.headers_mut().insert(name, value);
        }
        let answer = async {
            let _turn = self.questions.acquire().await;
            let (head, body) = self.send(Sender::Sidecar, request).await?.into_parts();
            let body = Limited::new(body, LONGEST_ANSWER).collect().await?;
            Ok::<_, Error>((head.status, body.to_bytes()))
        };
        let answer = tokio::time::timeout(PATIENCE, answer).await;
        let (status, body) = answer.map_err(|_| Error::Silent)??;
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
