//! What is learnt of a request while it is judged, for `top`, the access log and the audit log.

use std::sync::Arc;

use base64::Engine;
use base64::prelude::BASE64_URL_SAFE_NO_PAD;
use http::StatusCode;
use http::request::Parts;
use parking_lot::Mutex;
use serde::Deserialize;

use super::{Attributes, Credential, RequestInfo, User};

/// Filled in if a request's extensions hold it, in an `Arc`. It is complete when the head of the
/// reply is.
pub struct Notes {
    noted: Mutex<Noted>,
    /// Only the audit log wants an authorizer's reason.
    is_audited: bool,
}

#[derive(Default)]
pub struct Noted {
    pub user: Option<Arc<User>>,
    /// What the caller's rights were checked against, if it came to that.
    pub judged: Option<RequestInfo>,
    /// The further reads that the reply holds, if it is audited.
    pub parts: Vec<RequestInfo>,
    /// Whether an authorizer allowed the request, and its reason.
    pub decision: Option<(bool, String)>,
    /// Whether kube-apiserver has the request.
    pub forwarded: bool,
    /// The service account whose token kube-apiserver took, in a forwarded request.
    pub service_account: Option<String>,
}

impl Notes {
    pub fn new(is_audited: bool) -> Arc<Self> {
        let noted = Mutex::default();
        Arc::new(Self { noted, is_audited })
    }

    pub fn note_user(&self, user: &Arc<User>) {
        self.noted.lock().user = Some(user.clone());
    }

    pub(super) fn note_request(&self, asked: &Attributes<'_>) {
        let mut noted = self.noted.lock();
        (noted.judged, noted.decision) = (Some(asked.into()), None);
    }

    pub(super) fn note_part(&self, asked: &Attributes<'_>) {
        if self.is_audited {
            self.noted.lock().parts.push(asked.into());
        }
    }

    pub(super) fn note_decision(&self, allowed: bool, reason: impl FnOnce() -> String) {
        if self.is_audited {
            self.noted.lock().decision = Some((allowed, reason()));
        }
    }

    /// Call it before the request is sent, since its caller may leave without an answer.
    pub fn note_forwarding(request: &Parts) {
        if let Some(notes) = request.extensions.get::<Arc<Self>>() {
            notes.noted.lock().forwarded = true;
        }
    }

    /// `forwarded` is kube-apiserver's code, or `None` if the answer is the sidecar's own after all.
    pub fn note_answer(request: &Parts, forwarded: Option<StatusCode>) {
        let Some(notes) = request.extensions.get::<Arc<Self>>() else {
            return;
        };
        let mut noted = notes.noted.lock();
        noted.forwarded = forwarded.is_some();
        if noted.user.is_none()
            && forwarded.is_some_and(follows_authentication)
            && let Credential::Token(token) = Credential::of(request)
        {
            noted.service_account = service_account(token);
        }
    }

    pub fn take(&self) -> Noted {
        std::mem::take(&mut self.noted.lock())
    }
}

/// Whether kube-apiserver gives this code only for a token that it has verified.
fn follows_authentication(code: StatusCode) -> bool {
    code.is_success() || [101, 403, 404, 409, 410, 422, 429].contains(&code.as_u16())
}

/// The account that a token claims to be of. It checks nothing.
fn service_account(token: &[u8]) -> Option<String> {
    #[derive(Deserialize)]
    struct Claims {
        sub: String,
    }
    let claims = token.split(|&byte| byte == b'.').nth(1)?;
    let claims = BASE64_URL_SAFE_NO_PAD.decode(claims).ok()?;
    let Claims { sub } = serde_json::from_slice(&claims).ok()?;
    sub.starts_with("system:serviceaccount:").then_some(sub)
}
