//! Brings a stored built-in object to the protobuf message of the version that is served.
//!
//! As in kube-apiserver, the defaults of the stored version come first, and then the conversion.

mod autoscaler;
pub mod budget;
mod crd;
mod event;
mod fields;
mod versions;

use std::borrow::Cow;

pub use event::stored_name as stored_event_name;

use super::draft::Draft;
use super::error::DecodeError;
use super::schema::{self, Message, split_api_version};
use super::stored::{Header, Stored, StoredValue, find_kind};
use super::{defaults, to_json, to_protobuf};
use crate::api::nesting::Nesting;
use crate::api::resource::Resource;

/// A field of the internal DaemonSet, which apps/v1 keeps in this annotation.
pub const TEMPLATE_GENERATION: &[u8] = b"deprecated.daemonset.template.generation";
/// Marks a PriorityLevelConfiguration of v1beta3 that has no shares on purpose.
pub const PRESERVE_ZERO_SHARES: &[u8] =
    b"flowcontrol.k8s.io/v1beta3-preserve-zero-concurrency-shares";

/// Versions that are far from kube-apiserver's internal type, each with one that is like it.
const INTERNAL: [(&str, &str); 1] = [("autoscaling/v1", "autoscaling/v2")];

/// How a stored version becomes the served one.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Conversion {
    /// The same bytes mean the same in both.
    None,
    /// A core Event to events.k8s.io.
    Event,
    /// A CustomResourceDefinition from v1beta1 to v1.
    Definition,
    /// Field by field.
    Fields,
}

/// A stored object as protobuf, before its defaults and its conversion.
pub struct Source<'a> {
    pub object: Draft<'a>,
    served: &'static Message,
    pub conversion: Conversion,
    dropped_fields: bool,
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

/// The version that tables and metadata are cut from, where that is not the resource's own.
/// kube-apiserver takes them from its internal type.
pub fn internal(resource: &Resource) -> Option<Resource> {
    let message = served_message(resource)
        .ok()
        .filter(|_| resource.custom.is_none())?;
    Some(Resource {
        version: split_api_version(like_internal(message)?.api_version)
            .1
            .to_owned(),
        ..resource.clone()
    })
}

fn like_internal(message: &Message) -> Option<&'static Message> {
    let (_, other) = INTERNAL
        .iter()
        .find(|(own, _)| *own == message.api_version)?;
    schema::find(other, message.name)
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
        let conversion = like_internal(stored).map_or(Conversion::None, |_| Conversion::Fields);
        return Ok((stored, conversion));
    }
    if let Some(reason) = &resource.needs_conversion {
        return Err(needs_conversion(resource, stored.api_version, reason));
    }
    let served = served_message(resource)?;
    let conversion = match (stored.api_version, served.api_version) {
        ("v1", "events.k8s.io/v1" | "events.k8s.io/v1beta1") => Conversion::Event,
        ("apiextensions.k8s.io/v1beta1", "apiextensions.k8s.io/v1") => Conversion::Definition,
        _ if !versions::is_convertible(stored, served) => {
            let reason = "only kube-apiserver converts between them";
            return Err(needs_conversion(resource, stored.api_version, reason));
        }
        _ if fields::is_same(stored, served) => Conversion::None,
        _ => Conversion::Fields,
    };
    Ok((served, conversion))
}

/// Borrows the stored bytes if they need no change, which is the rule.
pub fn to_served<'a>(
    resource: &Resource,
    value: StoredValue<'a>,
) -> Result<Served<'a>, DecodeError> {
    let mut source = Source::open(resource, Stored::open(value.bytes)?, Nesting::MOST)?;
    if value.needs_defaults {
        defaults::apply(&mut source.object, resource.minor(), &resource.settings);
    }
    source.convert(resource)
}

impl<'a> Source<'a> {
    #[inline]
    pub fn open(
        resource: &Resource,
        stored: Stored<'a>,
        nesting: Nesting,
    ) -> Result<Self, DecodeError> {
        let source = match stored {
            Stored::Protobuf(envelope) => envelope.message()?,
            Stored::Json(text) => {
                let header = Header::parse(text)?;
                find_kind(&header.api_version, &header.kind)?
            }
        };
        let (served, conversion) = plan(resource, source)?;
        let mut dropped_fields = false;
        let mut encode = |message, text: &[u8]| {
            let mut bytes = Vec::with_capacity(text.len());
            dropped_fields =
                to_protobuf::of_release(resource.minor(), message, text, nesting, &mut bytes)?;
            Ok::<_, DecodeError>(Draft::new(message, bytes))
        };
        let object = match (stored, conversion) {
            (Stored::Json(text), Conversion::Definition) => encode(served, &crd::to_v1(text)?)?,
            (Stored::Json(text), _) => encode(source, text)?,
            (Stored::Protobuf(envelope), Conversion::Definition) => {
                let mut text = Vec::new();
                to_json::served(source, envelope.body, &mut text)?;
                encode(served, &crd::to_v1(&text)?)?
            }
            (Stored::Protobuf(envelope), _) => Draft::new(source, envelope.body),
        };
        Ok(Self {
            object,
            served,
            conversion,
            dropped_fields,
        })
    }

    /// Whether what is served is anything but `object`.
    pub fn is_converted(&self) -> bool {
        self.conversion == Conversion::Fields || self.served.id != self.object.message.id
    }

    #[inline]
    pub fn convert(self, resource: &Resource) -> Result<Served<'a>, DecodeError> {
        let (object, message, mut dropped_fields) = (self.object, self.served, self.dropped_fields);
        let bytes = match self.conversion {
            Conversion::None | Conversion::Definition => object.into_bytes(),
            Conversion::Event => {
                let mut renumbered = Vec::with_capacity(object.bytes().len());
                dropped_fields |=
                    event::renumber(object.message, message, object.bytes(), &mut renumbered)?;
                renumbered.into()
            }
            Conversion::Fields => {
                let refusal =
                    |reason| needs_conversion(resource, object.message.api_version, reason);
                let convert = |from: &Draft<'_>, to| {
                    fields::convert(from, to, resource.minor()).map_err(refusal)
                };
                match like_internal(object.message) {
                    Some(inner) => convert(&Draft::new(inner, convert(&object, inner)?), message)?,
                    None => convert(&object, message)?,
                }
                .into()
            }
        };
        Ok(Served {
            message,
            bytes,
            dropped_fields,
        })
    }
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
