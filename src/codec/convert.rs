//! Brings a stored built-in object to the protobuf message of the version that is served.

mod crd;
mod event;
mod relabel;

use std::borrow::Cow;

pub use event::stored_name as stored_event_name;

use super::error::DecodeError;
use super::schema::{self, Message, split_api_version};
use super::splice::{Path, Splice};
use super::stored::{Header, Stored, find_kind};
use super::to_protobuf;
use crate::api::nesting::Nesting;
use crate::api::resource::Resource;

/// `status.phase` of a PersistentVolumeClaim, which is stored empty until a controller sets it.
const CLAIM_PHASE: Path = [3, 1];

/// How a stored version becomes the served one.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Conversion {
    /// The same bytes mean the same in both.
    None,
    /// A core Event to events.k8s.io.
    Event,
    /// A CustomResourceDefinition from v1beta1 to v1.
    Definition,
}

/// An object in its served version, but for its resourceVersion.
pub struct Served<'a> {
    pub message: &'static Message,
    pub bytes: Cow<'a, [u8]>,
    /// Whether the conversion left out fields that the schema lacks.
    pub dropped_fields: bool,
}

/// The message of a built-in resource.
pub fn served_message(resource: &Resource) -> Result<&'static Message, DecodeError> {
    let wanted = (resource.group.as_str(), resource.version.as_str());
    schema::versions(&resource.kind)
        .find(|message| split_api_version(message.api_version) == wanted)
        .ok_or_else(|| DecodeError::UnknownKind {
            api_version: resource.api_version(),
            kind: resource.kind.clone(),
        })
}

/// Decides how `stored` is served as `resource`, or why it cannot be.
pub fn plan(
    resource: &Resource,
    stored: &'static Message,
) -> Result<(&'static Message, Conversion), DecodeError> {
    let (group, version) = split_api_version(stored.api_version);
    if stored.name != resource.kind {
        return Err(wrong_kind(resource, stored.api_version, stored.name));
    }
    if group == resource.group && version == resource.version {
        return Ok((stored, Conversion::None));
    }
    if let Some(reason) = &resource.needs_conversion {
        return Err(needs_conversion(resource, stored.api_version, reason));
    }
    let served = served_message(resource)?;
    let conversion = match (stored.api_version, served.api_version) {
        ("v1", "events.k8s.io/v1" | "events.k8s.io/v1beta1") => Conversion::Event,
        ("apiextensions.k8s.io/v1beta1", "apiextensions.k8s.io/v1") => Conversion::Definition,
        _ if relabel::is_possible(stored, served) => Conversion::None,
        _ => {
            let reason = "their fields differ, and only kube-apiserver converts between them";
            return Err(needs_conversion(resource, stored.api_version, reason));
        }
    };
    Ok((served, conversion))
}

/// Borrows the stored bytes if they need no change, which is the rule.
pub fn to_served<'a>(
    resource: &Resource,
    stored: Stored<'a>,
    nesting: Nesting,
) -> Result<Served<'a>, DecodeError> {
    let source = match stored {
        Stored::Protobuf(envelope) => envelope.message()?,
        Stored::Json(text) => {
            let header = Header::parse(text)?;
            find_kind(&header.api_version, &header.kind)?
        }
    };
    let (message, conversion) = plan(resource, source)?;
    let mut dropped_fields = false;
    let mut encode = |message, text: &[u8]| {
        let mut bytes = Vec::with_capacity(text.len());
        dropped_fields = to_protobuf::message(message, text, nesting, &mut bytes)?;
        Ok::<_, DecodeError>(Cow::Owned(bytes))
    };
    let mut bytes = match (stored, conversion) {
        (Stored::Json(text), Conversion::Definition) => encode(message, &crd::to_v1(text)?)?,
        (Stored::Json(text), _) => encode(source, text)?,
        (Stored::Protobuf(envelope), Conversion::Definition) => {
            let mut text = Vec::new();
            super::to_json::served(source, envelope.body, &mut text)?;
            encode(message, &crd::to_v1(&text)?)?
        }
        (Stored::Protobuf(envelope), _) => Cow::Borrowed(envelope.body),
    };
    if conversion == Conversion::Event {
        let mut renumbered = Vec::with_capacity(bytes.len());
        dropped_fields |= event::renumber(source, message, &bytes, &mut renumbered)?;
        bytes = Cow::Owned(renumbered);
    } else if message.name == "PersistentVolumeClaim" {
        let pending = Splice::new(&bytes, CLAIM_PHASE, "Pending")?;
        if pending.old().is_empty() {
            bytes = Cow::Owned(pending.to_vec());
        }
    }
    Ok(Served {
        message,
        bytes,
        dropped_fields,
    })
}

pub fn wrong_kind(resource: &Resource, api_version: &str, kind: &str) -> DecodeError {
    DecodeError::WrongKind {
        found: format!("{api_version} {kind}"),
        expected: format!("{} {}", resource.api_version(), resource.kind),
    }
}

pub fn needs_conversion(resource: &Resource, stored: &str, reason: &str) -> DecodeError {
    DecodeError::NeedsConversion {
        stored: stored.to_owned(),
        served: resource.api_version(),
        reason: reason.to_owned(),
    }
}
