//! Who is calling, and may they. The mirror holds what RBAC normally guards.

mod attributes;
pub mod audit;
mod cache;
mod identity;
mod local;
mod notes;
mod past;
mod priority;
mod request_info;
mod reviews;
mod turns;

use std::net::IpAddr;
use std::sync::Arc;

use http::header::HOST;
use http::request::Parts;
use http::uri::Authority;

pub use self::attributes::Attributes;
pub use self::identity::{Certified, Credential, Peer, User, impersonates};
use self::local::Verdict;
pub use self::local::{Issuer, Local};
pub use self::notes::{Noted, Notes};
pub use self::past::Permission;
pub use self::request_info::RequestInfo;
pub use self::reviews::{Lifetimes, Reviews, UNDECIDED};
use crate::api::path::ResourcePath;
use crate::api::status::Status;

/// How far a listener can be reached.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Reach {
    /// A Unix socket, which its file mode guards.
    Socket,
    Loopback,
    Network,
}

#[derive(Clone, Default)]
pub struct Settings {
    /// Set when the cluster decides, which it then does on every listener.
    pub cluster: Option<Arc<Reviews>>,
    /// What is decided before the cluster is asked.
    pub local: Arc<Local>,
    /// Set when client certificates are verified.
    pub allowed_names: Option<Vec<String>>,
    /// etcd demands credentials, so an open port would lend the sidecar's.
    pub etcd_is_guarded: bool,
    pub insecure_no_auth: bool,
    pub serve_secrets: bool,
}

#[derive(Debug, thiserror::Error)]
#[error(
    "{0} and has no authentication. Choose one: listen on unix:PATH; set it to off; use the cluster's RBAC with \
     --apiserver-kubeconfig; require client certificates with \
     --tls-cert-file, --tls-private-key-file, --client-ca-file and --client-allowed-names; or accept the risk with --insecure-no-auth"
)]
pub struct Unguarded(&'static str);

#[derive(Clone)]
enum Rule {
    Anyone,
    /// Only requests addressed to this machine: a web page can reach loopback under a name of its own.
    LocalHost,
    Names(Vec<String>),
    Cluster(Arc<Reviews>),
}

/// Someone whom a listener has admitted. The default is nobody, whom the cluster allows nothing.
#[derive(Clone, Default)]
pub struct Caller {
    user: Option<Arc<User>>,
    notes: Option<Arc<Notes>>,
}

impl Caller {
    /// For a question that only shapes a reply, which the access log must not take for the request.
    pub fn off_the_record(&self) -> Self {
        let user = self.user.clone();
        Self { user, notes: None }
    }

    /// Tells the audit log of one more read that the reply holds.
    pub fn note_part(&self, asked: &Attributes<'_>) {
        if let Some(notes) = &self.notes {
            notes.note_part(asked);
        }
    }

    /// Tells the audit log what an authorizer decided. `reason` is called only if it is logged.
    fn note_decision(&self, allowed: bool, reason: impl FnOnce() -> String) {
        if let Some(notes) = &self.notes {
            notes.note_decision(allowed, reason);
        }
    }
}

/// The rules of one listener.
#[derive(Clone)]
pub struct Access {
    rule: Rule,
    local: Arc<Local>,
    serve_secrets: bool,
}

impl Access {
    pub fn new(settings: &Settings, reach: Reach) -> Result<Self, Unguarded> {
        let rule = match (reach, &settings.allowed_names) {
            _ if let Some(reviews) = &settings.cluster => Rule::Cluster(reviews.clone()),
            (Reach::Socket, _) => Rule::Anyone,
            (_, Some(names)) => Rule::Names(names.clone()),
            _ if settings.insecure_no_auth => Rule::Anyone,
            (Reach::Loopback, _) if !settings.etcd_is_guarded => Rule::LocalHost,
            (Reach::Loopback, _) => {
                return Err(Unguarded(
                    "would give every local process what etcd guards with credentials,",
                ));
            }
            (Reach::Network, _) => return Err(Unguarded("can be reached from the network")),
        };
        Ok(Self {
            rule,
            local: settings.local.clone(),
            serve_secrets: settings.serve_secrets,
        })
    }

    /// Finds out who is calling from the head of a request, whose extensions hold its [`Peer`].
    pub async fn admit(&self, request: &Parts) -> Result<Caller, Status> {
        let user = match (&self.rule, Credential::of(request)) {
            (Rule::LocalHost, _) if !names_this_machine(request) => {
                return Err(Status::forbidden(
                    "this listener has no authentication, so it answers only when the Host header is localhost or a loopback address",
                ));
            }
            (Rule::Anyone | Rule::LocalHost, _) => None,
            (_, Credential::Certificate(user)) => Some(user.clone()),
            (Rule::Cluster(reviews), Credential::Token(token)) => {
                match self.local.bearer(token).await? {
                    Some(user) => Some(user),
                    None => Some(reviews.bearer(token).await?),
                }
            }
            _ => return Err(Status::unauthorized()),
        };
        let notes = request.extensions.get::<Arc<Notes>>().cloned();
        if let (Some(notes), Some(user)) = (&notes, &user) {
            notes.note_user(user);
        }
        match (&self.rule, user.as_ref().map(|user| &user.info.username)) {
            (Rule::Names(names), Some(name)) if !names.contains(name) => Err(Status::forbidden(
                format!("the certificate's name {name:?} is not in --client-allowed-names"),
            )),
            // To answer under the caller's own rights would show more, or less, than was asked.
            (Rule::Cluster(_), _) if impersonates(&request.headers) => Err(Status::forbidden(
                "only kube-apiserver can impersonate, and this request cannot be forwarded to it",
            )),
            _ => Ok(Caller { user, notes }),
        }
    }

    /// Judges what an admitted caller asks to do. Call it before looking anything up, so that a
    /// refusal tells nothing of what exists.
    pub async fn permit(&self, caller: &Caller, asked: &Attributes<'_>) -> Result<(), Status> {
        if let Some(notes) = &caller.notes {
            notes.note_request(asked);
        }
        if let (Rule::Cluster(reviews), Some(user)) = (&self.rule, &caller.user) {
            reviews.priorities.classify(user, asked);
        }
        match (&self.rule, &caller.user) {
            (Rule::Cluster(reviews), Some(user)) => {
                let verdict = self.local.authorize(user, asked);
                if let Verdict::Allowed(grant) = &verdict {
                    caller.note_decision(true, || grant.reason());
                    return Ok(());
                }
                let mut decision = reviews.decide(user, asked).await?;
                // A right that the mirror has seen revoked must not live on in a remembered review.
                if verdict.contradicts(&decision) {
                    reviews.forget(user, asked);
                    decision = reviews.decide(user, asked).await?;
                }
                caller.note_decision(decision.allowed, || decision.reason.to_string());
                match decision.allowed {
                    true => Ok(()),
                    false => Err(asked.refusal(user, &decision.reason)),
                }
            }
            (Rule::Cluster(_), None) => Err(Status::unauthorized()),
            _ if (asked.group, asked.resource) == ("", "secrets") && !self.serve_secrets => {
                Err(Status::forbidden(
                    "secrets is forbidden: without RBAC, they are served only with --insecure-serve-secrets",
                ))
            }
            _ => Ok(()),
        }
    }

    /// Whether a report may name the objects of a resource to `caller`.
    pub async fn may_name(&self, caller: &Caller, group: &str, plural: &str) -> bool {
        let path = ResourcePath {
            group: group.into(),
            plural: plural.into(),
            ..ResourcePath::default()
        };
        self.permit(
            &caller.off_the_record(),
            &Attributes::resource("list", &path),
        )
        .await
        .is_ok()
    }
}

/// It does not when a web page has had its own name resolved to a loopback address.
pub fn names_this_machine(request: &Parts) -> bool {
    let header = request.headers.get(HOST);
    let header = header.map(|host| host.to_str().unwrap_or_default());
    let host = request.uri.authority().map(Authority::as_str).or(header);
    host.is_none_or(is_local)
}

fn is_local(host: &str) -> bool {
    host.parse::<Authority>().is_ok_and(|authority| {
        let name = authority.host().trim_matches(['[', ']']);
        name.eq_ignore_ascii_case("localhost")
            || name.parse::<IpAddr>().is_ok_and(|ip| ip.is_loopback())
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_names_of_this_machine_are_local() {
        for host in [
            "localhost",
            "LOCALHOST:9379",
            "127.0.0.1:1",
            "127.8.0.1",
            "[::1]:9379",
        ] {
            assert!(is_local(host), "{host}");
        }
        for host in [
            "",
            "example.com",
            "localhost.example.com",
            "127.0.0.1.example.com",
            "localhost@example.com",
        ] {
            assert!(!is_local(host), "{host}");
        }
    }
}
