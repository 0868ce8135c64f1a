//! A served object with its resourceVersion, from which the less common views are cut.

use serde_json::{Value, json};

use super::error::Fault;
use super::mask::Mask;
use super::schema::{self, Message};
use super::wire::{self, Reader, Record};
use super::{json, to_json, to_protobuf, tree, zero};
use crate::api::accept::{Format, MetaVersion};
use crate::api::nesting::Nesting;
use crate::api::resource::Resource;

const METADATA: u32 = 1;
const ANNOTATIONS: u32 = 12;
const MANAGED_FIELDS: u32 = 17;
/// kube-apiserver takes metadata from its internal types, in which these annotations are fields.
const INTERNAL_FIELDS: [(&str, &[u8]); 2] = [
    ("DaemonSet", super::convert::TEMPLATE_GENERATION),
    ("Deployment", b"deprecated.deployment.rollback.to"),
];
pub const PARTIAL: &str = "PartialObjectMetadata";

/// Whether the kind's PartialObjectMetadata lacks something of its metadata.
pub fn hides_annotations(kind: &str) -> bool {
    INTERNAL_FIELDS.iter().any(|(name, _)| *name == kind)
}

pub enum Whole {
    Builtin(&'static Message, Vec<u8>),
    Custom(Value),
}

impl Whole {
    pub fn bookmark(
        resource: &Resource,
        revision: i64,
        initial_events_end: bool,
        blueprint: Option<&[u8]>,
    ) -> Result<Self, Fault> {
        let object = zero::bookmark(resource, revision, initial_events_end, blueprint);
        if resource.custom.is_some() {
            return Ok(Self::Custom(object));
        }
        // Every kind has its metadata where this one has.
        let message =
            super::convert::served_message(resource).unwrap_or_else(|_| schema::meta(PARTIAL));
        Ok(Self::Builtin(
            message,
            encode(message, &object, resource.minor())?,
        ))
    }

    pub fn drop_managed_fields(&mut self) -> Result<(), Fault> {
        match self {
            Self::Builtin(_, bytes) => {
                let (mut metadata, mut trimmed) = (Vec::new(), Vec::with_capacity(bytes.len()));
                copy_except(
                    &wire::merged(bytes, METADATA)?,
                    |record| record.number == MANAGED_FIELDS,
                    &mut metadata,
                )?;
                wire::put_bytes(METADATA, &metadata, &mut trimmed);
                copy_except(bytes, |record| record.number == METADATA, &mut trimmed)?;
                *bytes = trimmed;
            }
            Self::Custom(object) => {
                if let Some(metadata) = object["metadata"].as_object_mut() {
                    metadata.remove("managedFields");
                }
            }
        }
        Ok(())
    }

    /// The object as an item: a built-in one has no kind.
    pub fn write(&self, format: Format, minor: u32, out: &mut Vec<u8>) -> Result<(), Fault> {
        match (self, format) {
            (Self::Builtin(message, bytes), Format::Json) => {
                to_json::of_release(minor, message, b"{", bytes, out)?
            }
            (Self::Builtin(_, bytes), Format::Protobuf) => out.extend_from_slice(bytes),
            (Self::Custom(object), _) => json::write_value(object, out),
        }
        Ok(())
    }

    /// A PartialObjectMetadata: in JSON with its kind, in protobuf the bare message.
    pub fn write_metadata(
        &self,
        format: Format,
        version: MetaVersion,
        minor: u32,
        out: &mut Vec<u8>,
    ) -> Result<(), Fault> {
        let (message, mut partial) = (schema::meta(PARTIAL), Vec::new());
        match self {
            Self::Builtin(kind, bytes) if hides_annotations(kind.name) => {
                let is_field = |record: &Record| {
                    record.number == ANNOTATIONS
                        && wire::entry(record.payload)
                            .is_ok_and(|[key, _]| INTERNAL_FIELDS.contains(&(kind.name, key)))
                };
                let mut metadata = Vec::new();
                copy_except(&wire::merged(bytes, METADATA)?, is_field, &mut metadata)?;
                wire::put_bytes(METADATA, &metadata, &mut partial);
            }
            Self::Builtin(_, bytes) => {
                wire::put_bytes(METADATA, &wire::merged(bytes, METADATA)?, &mut partial)
            }
            Self::Custom(object) => {
                partial = encode(message, &json!({"metadata": object["metadata"]}), minor)?
            }
        }
        match format {
            Format::Protobuf => out.append(&mut partial),
            Format::Json => {
                let opening = to_json::opening(version.api_version(), PARTIAL);
                to_json::of_release(minor, message, &opening, &partial, out)?;
            }
        }
        Ok(())
    }

    /// What a table's cells are read from. What `mask` does not choose may be left out.
    pub fn into_tree(self, minor: u32, mask: Option<&Mask>) -> Result<Value, Fault> {
        let mut text = Vec::with_capacity(2048);
        match (self, mask) {
            (Self::Custom(object), _) => return Ok(object),
            (Self::Builtin(message, bytes), Some(mask)) => {
                to_json::masked(minor, message, b"{", &bytes, mask, &mut text)?
            }
            (mut whole, None) => {
                // They are a third of the text, and in no built-in column.
                whole.drop_managed_fields()?;
                whole.write(Format::Json, minor, &mut text)?;
            }
        }
        tree::parse(&text)
    }
}

fn encode(message: &Message, object: &Value, minor: u32) -> Result<Vec<u8>, Fault> {
    let (mut text, mut bytes) = (Vec::new(), Vec::new());
    json::write_value(object, &mut text);
    to_protobuf::of_release(minor, message, &text, Nesting::MOST, &mut bytes)?;
    Ok(bytes)
}

fn copy_except(
    message: &[u8],
    unwanted: impl Fn(&Record) -> bool,
    out: &mut Vec<u8>,
) -> Result<(), Fault> {
    let mut reader = Reader::new(message);
    while let Some(record) = reader.read()? {
        if !unwanted(&record) {
            wire::put_record(record, out);
        }
    }
    Ok(())
}
