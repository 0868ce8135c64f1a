//! The view of a stored object that selectors and indexes need: its names, labels and a few fields.

mod fields;

use std::borrow::Cow;
use std::cell::OnceCell;

use serde_json::Value;

pub use self::fields::FieldReader;
use super::convert::{self, Conversion, Source};
use super::error::DecodeError;
use super::schema::Message;
use super::stored::{Header, Metadata, Stored, StoredValue, Text, find_kind};
use super::wire::{self, payloads};
use super::{custom, defaults};
use crate::api::nesting::Nesting;
use crate::api::resource::{Resource, SelectableField};

/// Field numbers of an object, and of its ObjectMeta.
const METADATA: u32 = 1;
const NAME: u32 = 1;
const NAMESPACE: u32 = 3;
const UID: u32 = 5;
const LABELS: u32 = 11;

/// A stored object with its defaults, read no further than each question needs.
///
/// It does not validate: in a value that fails [`check`](super::check), what cannot be read is
/// taken to be absent.
pub struct Object<'a> {
    body: Body<'a>,
    conversion: Conversion,
}

enum Body<'a> {
    Protobuf {
        message: &'static Message,
        bytes: Cow<'a, [u8]>,
        metadata: Cow<'a, [u8]>,
    },
    Json {
        resource: Option<&'a Resource>,
        text: &'a [u8],
        metadata: Metadata<'a>,
        /// Built only when a field outside the metadata is asked for.
        tree: OnceCell<Value>,
    },
}

impl<'a> Object<'a> {
    /// Fails if the value is not an object that can be served as `resource`.
    pub fn open(
        resource: Option<&'a Resource>,
        value: impl Into<StoredValue<'a>>,
    ) -> Result<Self, DecodeError> {
        let value = value.into();
        let stored = Stored::open(value.bytes)?;
        let builtin = resource.filter(|resource| resource.custom.is_none());
        match (stored, builtin) {
            (Stored::Protobuf(_), Some(resource)) => {
                return Self::builtin(resource, stored, value.needs_defaults);
            }
            (Stored::Protobuf(envelope), None) if resource.is_none() => {
                return Self::protobuf(envelope.message()?, envelope.body.into(), Conversion::None);
            }
            _ => {}
        }
        let text = stored.json()?;
        let Header {
            api_version,
            kind,
            metadata,
        } = Header::parse(text)?;
        let mut conversion = Conversion::None;
        if let Some(resource) = builtin {
            conversion = convert::plan(resource, find_kind(&api_version, &kind)?)?.1;
            // A definition is large, and neither its defaults nor its conversion can be selected by.
            let needs_defaults = value.needs_defaults && conversion != Conversion::Definition;
            if needs_defaults || conversion == Conversion::Fields {
                return Self::builtin(resource, stored, needs_defaults);
            }
        } else if let Some(resource) = resource {
            custom::stored_version(resource, &api_version, &kind)?;
        }
        let body = Body::Json {
            resource,
            text,
            metadata,
            tree: OnceCell::new(),
        };
        Ok(Self { body, conversion })
    }

    fn builtin(
        resource: &Resource,
        stored: Stored<'a>,
        needs_defaults: bool,
    ) -> Result<Self, DecodeError> {
        let mut source = Source::open(resource, stored, Nesting::MOST)?;
        if needs_defaults {
            defaults::apply(&mut source.object, resource.minor(), &resource.settings);
        }
        // Events are many, and selectors can ask for their stored names.
        if source.conversion == Conversion::Event {
            return Self::protobuf(
                source.object.message,
                source.object.into_bytes(),
                Conversion::Event,
            );
        }
        let served = source.convert(resource)?;
        Self::protobuf(served.message, served.bytes, Conversion::None)
    }

    fn protobuf(
        message: &'static Message,
        bytes: Cow<'a, [u8]>,
        conversion: Conversion,
    ) -> Result<Self, DecodeError> {
        let metadata = match &bytes {
            Cow::Borrowed(bytes) => wire::merged(bytes, METADATA)?,
            Cow::Owned(bytes) => wire::merged(bytes, METADATA)?.into_owned().into(),
        };
        let body = Body::Protobuf {
            message,
            bytes,
            metadata,
        };
        Ok(Self { body, conversion })
    }

    pub fn name(&self) -> Cow<'_, str> {
        self.identity(NAME, |metadata| &metadata.name)
    }

    pub fn namespace(&self) -> Cow<'_, str> {
        self.identity(NAMESPACE, |metadata| &metadata.namespace)
    }

    pub fn uid(&self) -> Cow<'_, str> {
        self.identity(UID, |metadata| &metadata.uid)
    }

    fn identity<'s>(
        &'s self,
        number: u32,
        pick: fn(&'s Metadata<'a>) -> &'s Option<Text<'a>>,
    ) -> Cow<'s, str> {
        match &self.body {
            Body::Protobuf { metadata, .. } => {
                text(payloads(metadata, number).last().unwrap_or_default())
            }
            Body::Json { metadata, .. } => {
                pick(metadata).as_ref().map_or("", |text| &text.0).into()
            }
        }
    }

    pub fn label(&self, key: &str) -> Option<Cow<'_, str>> {
        match &self.body {
            Body::Protobuf { metadata, .. } => payloads(metadata, LABELS)
                .filter_map(|entry| wire::entry(entry).ok())
                .filter(|[name, _]| *name == key.as_bytes())
                .last()
                .map(|[_, value]| text(value)),
            Body::Json { metadata, .. } => {
                Some(Cow::Borrowed(&metadata.labels.as_ref()?.get(key)?.0))
            }
        }
    }

    /// Visits each label once, in key order.
    pub fn for_each_label(&self, mut visit: impl FnMut(&str, &str)) {
        match &self.body {
            Body::Protobuf { metadata, .. } => {
                _ = wire::for_each_entry(metadata, LABELS, |key, value| {
                    visit(&text(key), &text(value));
                    Ok(())
                });
            }
            Body::Json { metadata, .. } => {
                metadata
                    .labels
                    .iter()
                    .flatten()
                    .for_each(|(key, value)| visit(&key.0, &value.0));
            }
        }
    }

    /// The value that a field selector compares, as the served object has it.
    pub fn field(&self, field: &SelectableField) -> Cow<'_, str> {
        FieldReader::new(self).get(field)
    }
}

fn text(bytes: &[u8]) -> Cow<'_, str> {
    // The strict check is the faster one.
    str::from_utf8(bytes).map_or_else(|_| String::from_utf8_lossy(bytes), Cow::Borrowed)
}
