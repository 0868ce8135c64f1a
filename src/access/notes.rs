//! What the access log learns of a request while it is judged.

use parking_lot::Mutex;

use super::{Attributes, User};

/// Filled in if a request's extensions hold it, in an `Arc`.
#[derive(Default)]
pub struct Notes(Mutex<Noted>);

/// An empty string is something that was never learnt.
#[derive(Default)]
pub struct Noted {
    pub user: String,
    pub verb: String,
    pub resource: String,
    pub subresource: String,
    pub namespace: String,
    pub name: String,
    /// Whether an authorizer allowed the request, and its reason.
    pub decision: Option<(bool, String)>,
}

impl Notes {
    pub fn note_user(&self, user: &User) {
        self.0.lock().user.clone_from(&user.info.username);
    }

    pub(super) fn note_request(&self, asked: &Attributes<'_>) {
        let mut noted = self.0.lock();
        *noted = Noted {
            user: std::mem::take(&mut noted.user),
            verb: asked.verb.to_owned(),
            resource: asked.qualified_resource(),
            subresource: asked.subresource.to_owned(),
            namespace: asked.namespace.to_owned(),
            name: asked.name.to_string(),
            decision: None,
        };
    }

    pub(super) fn note_decision(&self, allowed: bool, reason: impl FnOnce() -> String) {
        self.0.lock().decision = Some((allowed, reason()));
    }

    pub fn take(&self) -> Noted {
        std::mem::take(&mut self.0.lock())
    }
}
