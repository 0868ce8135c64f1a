//! Under `--apiserver-kubeconfig`: which requests are answered here, and which by kube-apiserver.
//!
//! A read is tried here first, after its review. If the outcome is one that kube-apiserver might
//! not share, nothing has been sent yet, and the request is forwarded instead. Discovery is
//! forwarded first, and answered here if kube-apiserver cannot be asked.

use std::sync::Arc;

use http::request::Parts;
use http::{Method, StatusCode};
use hyper::body::Incoming;
use tokio::time::timeout;

use super::discovery::Page;
use super::reply::{self, Response};
use super::{Api, Exchange};
use crate::access::{Attributes, Credential, Notes, Peer, User, impersonates};
use crate::api::fields::FieldSelector;
use crate::api::options::Params;
use crate::api::path;
use crate::api::status::Status;
use crate::apiserver::PATIENCE;
use crate::apiserver::forward::{Caller, Forwarder, Why, wants_upgrade};
use crate::fairness::Ticket;
use crate::reads::ReadError;

impl Api {
    pub(super) async fn answer_or_forward(
        &self,
        exchange: &mut Exchange,
        body: Incoming,
        forwarder: &Forwarder,
    ) -> Result<Response, ReadError> {
        let request = &exchange.request;
        let target = request.uri.path();
        if target.split('/').nth(1) == Some("watchcache") {
            return Box::pin(self.answer(exchange)).await;
        }
        exchange.can_forward =
            forwarder.impersonate || !matches!(Credential::of(request), Credential::Certificate(_));
        let why = match (foreseen(request), path::parse(target)) {
            (Some(why), Ok(Some(_))) if selects_by_path(request) => {
                return Err(unforwardable(why.explanation()));
            }
            (Some(why), _) => why,
            (None, Ok(Some(path))) => {
                exchange.caller = self.access.admit(request).await?;
                let answer = self.resource(exchange, path).await;
                match doubt(&answer).filter(|_| exchange.can_forward) {
                    Some(why) if selects_by_path(&exchange.request) => {
                        return match (why, answer) {
                            (Why::Invalid, answer) => answer,
                            (_, Err(cause)) if cause.needs_apiserver() => {
                                Err(unforwardable(&cause.to_string()))
                            }
                            _ => Err(unforwardable(why.explanation())),
                        };
                    }
                    Some(why) => why,
                    None => return answer,
                }
            }
            (None, Ok(None)) if Page::parse(target).is_some() => {
                if exchange.can_forward && !forwarder.apiserver.is_unreachable() {
                    let sent = forward(exchange, body, forwarder, Why::NonResource);
                    match Box::pin(timeout(PATIENCE, sent)).await {
                        Ok(Err(status)) if status.code != 503 => return Err(status.into()),
                        Ok(Ok(response)) => return Ok(response),
                        _ => exchange.verb = "other",
                    }
                }
                return Box::pin(self.answer(exchange)).await;
            }
            (None, Ok(None)) => Why::NonResource,
            (None, Err(_)) if exchange.can_forward => Why::Invalid,
            (None, Err(fault)) => {
                return certified_user(request).and(Err(fault)).map_err(Into::into);
            }
        };
        match Box::pin(forward(exchange, body, forwarder, why)).await {
            // `kubectl apply` asks for this first, and shows only a refusal that is plain text.
            Err(refusal) if exchange.request.uri.path().starts_with("/openapi/") => {
                Ok(reply::status_as_text(refusal))
            }
            answer => Ok(answer?),
        }
    }

    /// Whether a forwarded request could be expected to get an answer.
    pub(super) fn is_apiserver_up(&self) -> bool {
        let forwarder = self.forwarder.as_ref();
        forwarder.is_some_and(|forwarder| !forwarder.apiserver.is_unreachable())
    }

    /// Whether the caller may see the metrics of custom resources, which tell what CRDs there are.
    pub(super) async fn may_see_all_metrics(&self, request: &Parts) -> bool {
        let judged = async {
            let caller = self.access.admit(request).await?;
            let asked = Attributes::url("get", "/metrics");
            self.access.permit(&caller, &asked).await
        };
        self.forwarder.is_none() || Box::pin(judged).await.is_ok()
    }
}

async fn forward(
    exchange: &mut Exchange,
    body: Incoming,
    forwarder: &Forwarder,
    why: Why,
) -> Result<Response, Status> {
    exchange.verb = "forward";
    Ticket::current().note_forwarded();
    let request = &mut exchange.request;
    let user = certified_user(request)?;
    let caller = Caller {
        address: request
            .extensions
            .get()
            .and_then(|peer: &Peer| peer.address),
        certified: user.as_ref().map(|user| &user.info),
    };
    Notes::note_forwarding(request);
    let response = forwarder.send(request, body, caller, why).await?;
    exchange.forwarded = true;
    Ok(response)
}

/// The user to impersonate, since a client certificate cannot be passed on as a token can.
fn certified_user(request: &Parts) -> Result<Option<Arc<User>>, Status> {
    let user = match Credential::of(request) {
        Credential::Token(_) | Credential::None => return Ok(None),
        Credential::Expired => return Err(Status::unauthorized()),
        Credential::Certificate(user) => user,
    };
    if let Some(notes) = request.extensions.get::<Arc<Notes>>() {
        notes.note_user(user);
    }
    if impersonates(&request.headers) {
        return Err(Status::forbidden(
            "a caller with a client certificate cannot impersonate through watchcache; use a token, or ask kube-apiserver",
        ));
    }
    Ok(Some(user.clone()))
}

/// What sends a request to kube-apiserver whatever its path is.
fn foreseen(request: &Parts) -> Option<Why> {
    if impersonates(&request.headers) {
        Some(Why::Impersonation)
    } else if wants_upgrade(&request.headers) {
        Some(Why::Upgrade)
    } else if request.method != Method::GET {
        Some(Why::Write)
    } else {
        matches!(Credential::of(request), Credential::None).then_some(Why::Anonymous)
    }
}

/// Whether it is a read whose field selector kube-apiserver would refuse.
fn selects_by_path(request: &Parts) -> bool {
    let params = Params::from_query(request.uri.query().unwrap_or_default());
    request.method == Method::GET
        && params.is_ok_and(|params| FieldSelector::has_paths(&params.field_selector))
}

fn unforwardable(why: &str) -> ReadError {
    let message = format!(
        "only watchcache selects by a path that begins with a dot, and only kube-apiserver can answer this request: {why}"
    );
    Status::bad_request(message).into()
}

/// Why this outcome of a read must not be the last word, if it must not.
fn doubt(answer: &Result<Response, ReadError>) -> Option<Why> {
    let status = match answer {
        Ok(response) => {
            return (response.status() == StatusCode::NOT_FOUND).then_some(Why::NotStored);
        }
        Err(ReadError::Refused(status)) => status,
        Err(error) => return error.needs_apiserver().then_some(Why::Unservable),
    };
    let names_object = status.details.as_ref().is_some_and(|d| !d.name.is_empty());
    match status.code {
        404 if names_object => None,
        404 | 405 => Some(Why::NotStored),
        406 => Some(Why::Accept),
        400 | 422 => Some(Why::Invalid),
        _ => None,
    }
}
