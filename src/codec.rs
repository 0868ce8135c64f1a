//! A stored value to metadata, fields, JSON or protobuf, byte for byte as kube-apiserver serves it.
//!
//! Built-in kinds follow one table, `schema`. A value is first brought to the protobuf message of
//! the served version (`stored`, `convert`), which for nearly all of them it is already. Protobuf
//! is then a `splice`, and JSON one pass of `to_json`. Custom resources take their own way, through
//! `custom`.

mod convert;
mod custom;
mod delta;
mod encoder;
mod error;
mod json;
mod object;
mod pretty;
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
pub use encoder::{Encoder, ListMeta, error_event, status};
pub use error::DecodeError;
pub use object::Object;
pub use pretty::Pretty;

pub use crate::api::accept::Format;
use crate::api::nesting::Nesting;
use crate::api::resource::Resource;
use stored::{Header, Stored};

/// What [`check`] learnt about a sound value.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Checked {
    /// The value has fields that the schema table lacks, and that JSON replies will therefore lack.
    pub unknown_fields: bool,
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
            let served = convert::to_served(resource, stored, nesting)?;
            validate::message(served.message, &served.bytes, nesting)? || served.dropped_fields
        }
        (None, Stored::Protobuf(envelope)) => {
            validate::message(envelope.message()?, envelope.body, nesting)?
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
    Ok(Checked { unknown_fields })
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

/// The tree of any JSON that this module writes, some of which serde_json alone would refuse.
pub fn parse(json: &[u8]) -> Result<serde_json::Value, DecodeError> {
    Ok(tree::parse(json)?)
}
