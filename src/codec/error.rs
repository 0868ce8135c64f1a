//! Why a stored value cannot be served.

use std::fmt::Display;

use crate::api::nesting::TooDeep;

/// Why a stored value cannot be served. Text taken from the value is escaped in the messages.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum DecodeError {
    #[error("the value is empty")]
    Empty,
    #[error("the value is encrypted at rest, and only kube-apiserver holds the key")]
    Encrypted,
    #[error("the value is neither Kubernetes protobuf nor a JSON object")]
    UnknownEncoding,
    #[error("the kind {kind:?} of {api_version:?} is unknown to this version of watchcache")]
    UnknownKind { api_version: String, kind: String },
    #[error("the value is a {found:?}, where a {expected:?} belongs")]
    WrongKind { found: String, expected: String },
    #[error("the object is stored as {stored:?} and cannot be served as {served:?}: {reason}")]
    NeedsConversion {
        stored: String,
        served: String,
        reason: String,
    },
    #[error("the value is malformed: {0}")]
    Malformed(String),
}

/// How many field names a message gives.
const LONGEST_PATH: usize = 16;

/// A flaw in a value's bytes, and where it is. Boxed, so that a `Result` of the hot paths fits in
/// registers.
#[derive(Debug)]
pub struct Fault(Box<Flaw>);

#[derive(Debug)]
struct Flaw {
    cause: String,
    /// Field names, innermost first.
    path: Vec<&'static str>,
}

impl Fault {
    #[cold]
    pub fn new(cause: impl Display) -> Self {
        Self(Box::new(Flaw {
            cause: cause.to_string(),
            path: Vec::new(),
        }))
    }

    /// Notes that the flaw lies inside `field`.
    #[cold]
    pub fn within(mut self, field: &'static str) -> Self {
        self.0.path.push(field);
        self
    }
}

impl From<serde_json::Error> for Fault {
    fn from(error: serde_json::Error) -> Self {
        Self::new(format_args!("bad JSON: {error}"))
    }
}

impl From<TooDeep> for Fault {
    fn from(error: TooDeep) -> Self {
        Self::new(error)
    }
}

impl From<Fault> for DecodeError {
    fn from(fault: Fault) -> Self {
        let Flaw { cause, mut path } = *fault.0;
        path.reverse();
        if path.len() > LONGEST_PATH {
            path.splice(LONGEST_PATH.., ["…"]);
        }
        Self::Malformed(match path.is_empty() {
            true => cause,
            false => format!("{}: {cause}", path.join(".")),
        })
    }
}
