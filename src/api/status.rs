//! The `Status` object, which is how Kubernetes reports every error.

mod wire;

use super::go;
use super::resource::Resource;

/// A failed request, as its caller will see it.
#[derive(Debug, Clone, PartialEq, thiserror::Error)]
#[error("{message}")]
pub struct Status {
    /// The HTTP status code.
    pub code: u16,
    pub reason: Reason,
    pub message: String,
    pub details: Option<Box<Details>>,
    /// `metadata.continue`: where an expired list can go on, at the latest revision.
    pub continue_token: Option<String>,
}

/// What clients branch on.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Reason {
    BadRequest,
    Unauthorized,
    Forbidden,
    NotFound,
    MethodNotAllowed,
    NotAcceptable,
    Expired,
    Invalid,
    TooManyRequests,
    InternalError,
    ServiceUnavailable,
    Timeout,
}

/// What the error is about. Empty strings and zero are left out.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Details {
    pub name: String,
    pub group: String,
    pub kind: String,
    pub causes: Vec<Cause>,
    pub retry_after_seconds: u32,
}

/// One fault among several.
#[derive(Debug, Clone, PartialEq)]
pub struct Cause {
    pub reason: &'static str,
    pub message: String,
    pub field: &'static str,
}

impl Reason {
    /// The name on the wire.
    pub fn as_str(self) -> &'static str {
        self.facts().0
    }

    fn facts(self) -> (&'static str, u16) {
        match self {
            Self::BadRequest => ("BadRequest", 400),
            Self::Unauthorized => ("Unauthorized", 401),
            Self::Forbidden => ("Forbidden", 403),
            Self::NotFound => ("NotFound", 404),
            Self::MethodNotAllowed => ("MethodNotAllowed", 405),
            Self::NotAcceptable => ("NotAcceptable", 406),
            Self::Expired => ("Expired", 410),
            Self::Invalid => ("Invalid", 422),
            Self::TooManyRequests => ("TooManyRequests", 429),
            Self::InternalError => ("InternalError", 500),
            Self::ServiceUnavailable => ("ServiceUnavailable", 503),
            Self::Timeout => ("Timeout", 504),
        }
    }
}

impl Status {
    fn new(reason: Reason, message: impl Into<String>) -> Self {
        let (code, message) = (reason.facts().1, message.into());
        Self {
            code,
            reason,
            message,
            details: None,
            continue_token: None,
        }
    }

    pub(super) fn with(self, details: Details) -> Self {
        Self {
            details: Some(Box::new(details)),
            ..self
        }
    }

    fn retry_soon(self, causes: Vec<Cause>) -> Self {
        self.with(Details {
            causes,
            retry_after_seconds: 1,
            ..Details::default()
        })
    }

    /// The seconds for a `Retry-After` header.
    pub fn retry_after(&self) -> Option<u32> {
        self.details
            .as_ref()
            .map(|details| details.retry_after_seconds)
            .filter(|&wait| wait > 0)
    }

    /// 400.
    pub fn bad_request(message: impl Into<String>) -> Self {
        Self::new(Reason::BadRequest, message)
    }

    /// 401.
    pub fn unauthorized() -> Self {
        Self::new(Reason::Unauthorized, "Unauthorized")
    }

    /// 403.
    pub fn forbidden(message: impl Into<String>) -> Self {
        Self::new(Reason::Forbidden, message)
    }

    /// 404 for an absent object.
    pub fn not_found(resource: &Resource, name: &str) -> Self {
        let message = format!(
            "{} {} not found",
            resource.qualified_name(),
            go::quote(name)
        );
        Self::new(Reason::NotFound, message).with(Details {
            name: name.to_owned(),
            group: resource.group.clone(),
            kind: resource.plural.clone(),
            ..Details::default()
        })
    }

    /// 404 for a path in a built-in group that names no resource.
    pub fn unknown_path() -> Self {
        Self::new(
            Reason::NotFound,
            "the server could not find the requested resource",
        )
        .with(Details::default())
    }

    /// 405.
    pub fn method_not_allowed(message: impl Into<String>) -> Self {
        Self::new(Reason::MethodNotAllowed, message).with(Details::default())
    }

    /// 405 in kube-apiserver's words, for a method that it has no route for either.
    pub fn unknown_method() -> Self {
        Self::method_not_allowed("the server does not allow this method on the requested resource")
    }

    /// 406.
    pub fn not_acceptable(message: impl Into<String>) -> Self {
        Self::new(Reason::NotAcceptable, message)
    }

    /// 410.
    pub fn expired(message: impl Into<String>) -> Self {
        Self::new(Reason::Expired, message)
    }

    /// 410 for a watch that starts before the history.
    pub fn too_old_revision(asked: i64, oldest: i64) -> Self {
        Self::expired(format!("too old resource version: {asked} ({oldest})"))
    }

    /// 410 for a watch from a revision that etcd has compacted.
    pub fn expired_watch() -> Self {
        Self::expired("The resourceVersion for the provided watch is too old.")
    }

    /// 410 for a list at a revision that etcd has compacted.
    pub fn expired_list() -> Self {
        Self::expired("The resourceVersion for the provided list is too old.")
    }

    /// 410 for a token whose revision etcd has compacted.
    pub fn expired_token(fresh_token: String) -> Self {
        let status = Self::expired(
            "The provided continue parameter is too old to display a consistent list result. \
             You can start a new list without the continue parameter, or use the continue token \
             in this response to retrieve the remainder of the results. Continuing with the \
             provided token results in an inconsistent list - objects that were created, \
             modified, or deleted between the time the first chunk was returned and now may \
             show up in the list.",
        );
        Self {
            continue_token: Some(fresh_token),
            ..status
        }
    }

    /// 422 for list options that contradict each other.
    pub(super) fn invalid_options(causes: Vec<Cause>) -> Self {
        let faults: Vec<_> = causes
            .iter()
            .map(|c| format!("{}: {}", c.field, c.message))
            .collect();
        let message = format!(
            "ListOptions.meta.k8s.io \"\" is invalid: {}",
            aggregate(&faults)
        );
        Self::new(Reason::Invalid, message).with(Details {
            group: "meta.k8s.io".to_owned(),
            kind: "ListOptions".to_owned(),
            causes,
            ..Details::default()
        })
    }

    /// 429, to be tried again in a second.
    pub fn too_many_requests(message: impl Into<String>) -> Self {
        Self::new(Reason::TooManyRequests, message).retry_soon(Vec::new())
    }

    /// 500.
    pub fn internal(message: impl Into<String>) -> Self {
        Self::new(Reason::InternalError, message)
    }

    /// 503, to be tried again in a second.
    pub fn unavailable(message: impl Into<String>) -> Self {
        Self::new(Reason::ServiceUnavailable, message).retry_soon(Vec::new())
    }

    /// 504 for a revision that has not come. Clients recognize it by its cause.
    pub fn too_large_revision(asked: i64, current: i64) -> Self {
        let message = format!("Timeout: Too large resource version: {asked}, current: {current}");
        Self::new(Reason::Timeout, message).retry_soon(vec![Cause {
            reason: "ResourceVersionTooLarge",
            message: "Too large resource version".to_owned(),
            field: "",
        }])
    }
}

/// Several faults in one message: bracketed, unless there is only one.
pub(super) fn aggregate(faults: &[String]) -> String {
    match faults {
        [only] => only.clone(),
        _ => format!("[{}]", faults.join(", ")),
    }
}
