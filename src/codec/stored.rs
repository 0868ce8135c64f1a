//! The outside of a stored value: its encoding, and the kind that it claims to be.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::fmt;

use serde::de::value::MapAccessDeserializer;
use serde::de::{MapAccess, Visitor};
use serde::{Deserialize, Deserializer};
use serde_json::value::RawValue;

use super::error::{DecodeError, Fault};
use super::schema::{self, Form, Message};
use super::to_json;
use super::wire::{self, DELIMITED};

/// What precedes Kubernetes' protobuf envelope, in etcd and in replies.
pub const MAGIC: &[u8] = b"k8s\0";

/// A value as etcd holds it, and whether it may lack a default.
///
/// Plain bytes convert to one that may, which is always right, and costs each read a search.
#[derive(Debug, Clone, Copy)]
pub struct StoredValue<'a> {
    pub bytes: &'a [u8],
    /// `false` only if [`check`](super::check) said so of these bytes.
    pub needs_defaults: bool,
}

impl<'a, T: AsRef<[u8]> + ?Sized> From<&'a T> for StoredValue<'a> {
    fn from(bytes: &'a T) -> Self {
        Self {
            bytes: bytes.as_ref(),
            needs_defaults: true,
        }
    }
}

#[derive(Debug, Clone, Copy)]
pub enum Stored<'a> {
    Protobuf(Envelope<'a>),
    Json(&'a [u8]),
}

#[derive(Debug, Clone, Copy)]
pub struct Envelope<'a> {
    pub api_version: &'a str,
    pub kind: &'a str,
    pub body: &'a [u8],
}

impl<'a> Stored<'a> {
    pub fn open(value: &'a [u8]) -> Result<Self, DecodeError> {
        if let Some(envelope) = value.strip_prefix(MAGIC) {
            return Ok(Self::Protobuf(Envelope::open(envelope)?));
        }
        match value.trim_ascii_start() {
            [b'{', ..] => Ok(Self::Json(value)),
            [] => Err(DecodeError::Empty),
            _ if value.starts_with(b"k8s:enc:") => Err(DecodeError::Encrypted),
            _ => Err(DecodeError::UnknownEncoding),
        }
    }

    /// The text of a custom resource.
    pub fn json(self) -> Result<&'a [u8], Fault> {
        match self {
            Self::Json(text) => Ok(text),
            Self::Protobuf(_) => Err(Fault::new("a custom resource is stored as protobuf")),
        }
    }
}

impl<'a> Envelope<'a> {
    fn open(bytes: &'a [u8]) -> Result<Self, Fault> {
        let [type_meta, body] = wire::leading(bytes, [DELIMITED; 2])?;
        let [api_version, kind] = wire::leading(type_meta, [DELIMITED; 2])?.map(str::from_utf8);
        if body.is_empty() {
            return Err(Fault::new("the protobuf envelope holds no object"));
        }
        Ok(Self {
            api_version: api_version.map_err(Fault::new)?,
            kind: kind.map_err(Fault::new)?,
            body,
        })
    }

    pub fn message(&self) -> Result<&'static Message, DecodeError> {
        find_kind(self.api_version, self.kind)
    }

    /// How the object's JSON begins.
    pub fn type_meta(&self) -> Vec<u8> {
        to_json::opening(self.api_version, self.kind)
    }
}

pub fn find_kind(api_version: &str, kind: &str) -> Result<&'static Message, DecodeError> {
    schema::find(api_version, kind)
        .filter(|message| message.form == Form::Kind)
        .ok_or_else(|| DecodeError::UnknownKind {
            api_version: api_version.to_owned(),
            kind: kind.to_owned(),
        })
}

/// What identifies an object stored as JSON. The rest of the text is skipped, not built.
#[derive(Debug, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Header<'a> {
    #[serde(borrow)]
    pub api_version: Cow<'a, str>,
    #[serde(borrow)]
    pub kind: Cow<'a, str>,
    #[serde(borrow, deserialize_with = "object_only")]
    pub metadata: Metadata<'a>,
}

/// As in the served metadata of a custom resource, a member of the wrong type is absent.
#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub struct Metadata<'a> {
    #[serde(borrow, deserialize_with = "if_well_formed")]
    pub name: Option<Text<'a>>,
    #[serde(deserialize_with = "if_well_formed")]
    pub namespace: Option<Text<'a>>,
    #[serde(deserialize_with = "if_well_formed")]
    pub uid: Option<Text<'a>>,
    #[serde(deserialize_with = "if_well_formed")]
    pub labels: Option<BTreeMap<Text<'a>, Text<'a>>>,
}

/// A string that is borrowed unless it has escapes, even inside a map or an option. As in Go, null
/// is the empty string.
#[derive(Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Text<'a>(pub Cow<'a, str>);

impl<'de: 'a, 'a> Deserialize<'de> for Text<'a> {
    fn deserialize<D: Deserializer<'de>>(source: D) -> Result<Self, D::Error> {
        #[derive(Deserialize)]
        struct Borrowed<'a>(#[serde(borrow)] Cow<'a, str>);

        let text = Option::<Borrowed>::deserialize(source)?;
        Ok(Self(text.map(|text| text.0).unwrap_or_default()))
    }
}

fn if_well_formed<'de, D: Deserializer<'de>, T: Deserialize<'de>>(
    source: D,
) -> Result<Option<T>, D::Error> {
    Ok(serde_json::from_str(<&RawValue>::deserialize(source)?.get()).ok())
}

impl std::borrow::Borrow<str> for Text<'_> {
    fn borrow(&self) -> &str {
        &self.0
    }
}

impl<'a> Header<'a> {
    pub fn parse(text: &'a [u8]) -> Result<Self, Fault> {
        Ok(serde_json::from_slice(text)?)
    }
}

/// A derived struct would accept an array too.
fn object_only<'de: 'a, 'a, D: Deserializer<'de>>(source: D) -> Result<Metadata<'a>, D::Error> {
    struct Object;

    impl<'de> Visitor<'de> for Object {
        type Value = Metadata<'de>;

        fn expecting(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
            formatter.write_str("an object as metadata")
        }

        fn visit_map<A: MapAccess<'de>>(self, members: A) -> Result<Self::Value, A::Error> {
            Metadata::deserialize(MapAccessDeserializer::new(members))
        }
    }
    source.deserialize_map(Object)
}
