//! A stored value to metadata, fields, JSON or protobuf, byte for byte as kube-apiserver serves it.
//!
//! Built-in kinds follow one table, `schema`. A value is first brought to the protobuf message of
//! the served version (`stored`, `defaults`, `convert`), which for nearly all of them it is
//! already. Protobuf is then a `splice`, and JSON one pass of `to_json`. Custom resources take their
//! own way, through `custom`.

mod convert;
mod custom;
mod defaults;
mod delta;
mod draft;
mod encoder;
mod error;
mod json;
mod mask;
mod object;
mod paths;
mod pretty;
mod quantity;
mod schema;
mod splice;
mod stored;
mod table;
#[cfg(test)]
mod tests;
mod time;
mod to_json;
mod to_protobuf;
mod tree;
mod validate;
mod whole;
mod wire;
pub mod yaml;
mod zero;

pub use delta::Delta;
pub use encoder::{Encoder, Item, ListMeta, error_event, status};
pub use error::DecodeError;
pub use json::write_value;
pub use object::{FieldReader, Object};
pub use paths::PathFilter;
pub use pretty::Pretty;
pub use quantity::Quantity;
pub use stored::StoredValue;
pub use table::Ages;

pub use crate::api::accept::Format;
use crate::api::nesting::Nesting;
use crate::api::resource::Resource;
use stored::{Header, Stored};

/// What [`check`] learnt about a sound value.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Checked {
    /// The value has fields that the schema table lacks, and that JSON replies will therefore lack.
    pub unknown_fields: bool,
    /// With the resource's settings, some supported release changes the value as it reads it.
    pub needs_defaults: bool,
}

/// Validates a stored value in full: if this succeeds, so does opening it or rendering it as
/// `resource`, in any form. `None` stands for a custom resource whose definition is not at hand.
pub fn check(
    resource: Option<&Resource>,
    value: &[u8],
    nesting: Nesting,
) -> Result<Checked, DecodeError> {
    let stored = Stored::open(value)?;
    let unknown_fields = match (resource, stored) {
        (Some(resource), _) if resource.custom.is_none() => {
            return check_builtin(resource, stored, nesting);
        }
        (None, Stored::Protobuf(envelope)) => {
            validate::message(envelope.message()?, envelope.body, nesting, &mut ())?
        }
        (_, _) => {
            let text = stored.json()?;
            let header = Header::parse(text)?;
            if let Some(resource) = resource {
                custom::stored_version(resource, &header.api_version, &header.kind)?;
            }
            tree::check(text, nesting)?;
            false
        }
    };
    Ok(Checked {
        unknown_fields,
        needs_defaults: false,
    })
}

fn check_builtin(
    resource: &Resource,
    stored: Stored<'_>,
    nesting: Nesting,
) -> Result<Checked, DecodeError> {
    let mut source = convert::Source::open(resource, stored, nesting)?;
    let object = &mut source.object;
    let mut survey = defaults::Survey::new(object, &resource.settings);
    let unknown_fields = validate::message(object.message, object.bytes(), nesting, &mut survey)?;
    if survey.may_change() {
        defaults::apply_all(object, &resource.settings);
    }
    let (needs_defaults, is_converted) = (object.is_changed(), source.is_converted());
    let served = source.convert(resource)?;
    if is_converted {
        validate::message(served.message, &served.bytes, nesting, &mut ())?;
    }
    Ok(Checked {
        unknown_fields: unknown_fields || served.dropped_fields,
        needs_defaults,
    })
}

/// Any stored value as compact JSON, in its stored version, with its kind and apiVersion.
pub fn decode(value: &[u8]) -> Result<Vec<u8>, DecodeError> {
    let mut out = Vec::with_capacity(value.len() * 2);
    match Stored::open(value)? {
        Stored::Json(text) => json::write_raw(text, &mut out)?,
        Stored::Protobuf(envelope) => {
            to_json::stored(
                envelope.message()?,
                &envelope.type_meta(),
                envelope.body,
                &mut out,
            )?;
        }
    }
    Ok(out)
}

/// Whether some supported release knows this group and version, be it only to read old objects.
pub fn is_api_version(api_version: &str) -> bool {
    schema::all().any(|message| message.api_version == api_version)
}

/// The tree of any JSON that this module writes, some of which serde_json alone would refuse.
pub fn parse(json: &[u8]) -> Result<serde_json::Value, DecodeError> {
    Ok(tree::parse(json)?)
}
