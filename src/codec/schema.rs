//! The built-in messages: protobuf numbers, JSON names and Go's rules for leaving a field out.
//!
//! `schema.txt` is written by `scripts/generate-schema.py`, and read once, at first use.

mod parse;

use std::ops::RangeInclusive;
use std::sync::LazyLock;

use foldhash::HashMap;

use super::wire;
use crate::api::builtin::RELEASES;

/// The most fields that a message may have: a `u64` holds one bit for each.
pub const MAX_FIELDS: usize = 64;

static SCHEMA: LazyLock<Schema> = LazyLock::new(|| Schema::parse(include_str!("schema.txt")));

struct Schema {
    messages: Vec<Message>,
    by_name: HashMap<&'static str, Vec<MessageId>>,
}

/// A reference to a message, which may be the one that holds it.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub struct MessageId(u16);

impl MessageId {
    #[inline]
    pub fn get(self) -> &'static Message {
        &SCHEMA.messages[self.index()]
    }

    /// Its place in [`all`].
    #[inline]
    pub fn index(self) -> usize {
        self.0.into()
    }
}

#[derive(Debug)]
pub struct Message {
    pub id: MessageId,
    pub api_version: &'static str,
    pub name: &'static str,
    pub form: Form,
    /// In JSON order.
    pub fields: Vec<Field>,
    /// For each release, what its JSON makes of empty fields.
    pub empties: [Empties; RELEASES],
    /// The numbers of fields that only old objects have. Kubernetes skips them.
    pub retired: Vec<u32>,
    /// By field number.
    slots: Vec<Slot>,
    /// For each field's name, its index in `fields`.
    indexes: HashMap<&'static str, u8>,
}

/// What a pass over a message needs to know of a field, in few enough bytes to stay in the cache.
#[derive(Debug, Clone, Copy)]
pub struct Slot {
    /// In `fields`, or beyond them if no field has the number.
    pub index: u8,
    pub content: Content,
    /// Only for [`Content::Message`].
    pub message: MessageId,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Content {
    /// A string or bytes.
    Text,
    Varint,
    Message,
    /// A special type, a map, or no field.
    Other,
}

impl Slot {
    const UNUSED: Self = Self {
        index: u8::MAX,
        content: Content::Other,
        message: MessageId(0),
    };

    fn of(field: &Field, index: u8) -> Self {
        let (content, message) = match (field.shape, field.ty) {
            (Shape::Map, _) => (Content::Other, None),
            (_, Type::String | Type::Bytes) => (Content::Text, None),
            (_, Type::Bool | Type::Int32 | Type::Int64) => (Content::Varint, None),
            (_, Type::Message(id)) => (Content::Message, Some(id)),
            _ => (Content::Other, None),
        };
        Self {
            index,
            content,
            message: message.unwrap_or(Self::UNUSED.message),
        }
    }
}

/// Bit `i` stands for `fields[i]`.
#[derive(Debug, Clone, Copy, Default)]
pub struct Empties {
    /// These appear in JSON even when protobuf lacks them.
    pub always: u64,
    /// These are left out when they are the zero time.
    pub omit_zero: u64,
}

/// What a message looks like in JSON.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Form {
    /// An object that can be stored. Its metadata is field 1.
    Kind,
    Struct,
    /// The value of the first field that is set, or else of the last.
    Union,
    /// An array, wrapped in a message so that a map can hold it.
    List,
}

#[derive(Debug)]
pub struct Field {
    pub number: u32,
    pub name: &'static str,
    /// `"name":`
    pub key: Box<[u8]>,
    pub shape: Shape,
    pub ty: Type,
    /// `ty.wire_type()`; for a map, that of its entries.
    pub wire_type: u8,
    /// JSON leaves out an empty string, `false` or 0.
    pub omit_empty: bool,
    /// JSON has this message's fields in place of the field.
    pub inline: bool,
    /// The minor releases that have the field.
    pub releases: RangeInclusive<u32>,
}

impl Field {
    /// The message that the field holds, or holds several of.
    pub fn message(&self) -> Option<&'static Message> {
        match self.ty {
            Type::Message(id) => Some(id.get()),
            _ => None,
        }
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Shape {
    Value,
    Pointer,
    Repeated,
    Map,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Type {
    String,
    Bytes,
    Bool,
    Int32,
    Int64,
    Double,
    Time,
    MicroTime,
    Quantity,
    IntOrString,
    /// JSON text in field 1: FieldsV1, RawExtension and a CRD's JSON.
    Json,
    Message(MessageId),
}

impl Type {
    pub fn wire_type(self) -> u8 {
        match self {
            Self::Bool | Self::Int32 | Self::Int64 => wire::VARINT,
            Self::Double => wire::FIXED64,
            _ => wire::DELIMITED,
        }
    }

    /// Whether a second occurrence merges into the first, rather than replacing it.
    pub fn merges(self) -> bool {
        matches!(
            self,
            Self::Quantity | Self::IntOrString | Self::Json | Self::Message(_)
        )
    }
}

pub fn all() -> std::slice::Iter<'static, Message> {
    SCHEMA.messages.iter()
}

/// Every version of the messages that have this name.
pub fn versions(name: &str) -> impl Iterator<Item = &'static Message> + use<> {
    SCHEMA
        .by_name
        .get(name)
        .into_iter()
        .flatten()
        .map(|id| id.get())
}

pub fn find(api_version: &str, name: &str) -> Option<&'static Message> {
    versions(name).find(|message| message.api_version == api_version)
}

/// A message of meta/v1 that the generator always includes.
pub fn meta(name: &str) -> &'static Message {
    find("meta.k8s.io/v1", name).expect("schema.txt has the messages of meta/v1")
}

/// The group and the version in an apiVersion.
pub fn split_api_version(api_version: &str) -> (&str, &str) {
    api_version.split_once('/').unwrap_or(("", api_version))
}

/// The first name of a path, and what follows its dot.
#[inline]
pub fn split_path(path: &str) -> (&str, &str) {
    // On texts this short, `split_once` takes longer to set up than this to finish.
    match path.bytes().position(|byte| byte == b'.') {
        Some(dot) => (&path[..dot], &path[dot + 1..]),
        None => (path, ""),
    }
}

impl Message {
    /// The field with this number, and its index in `fields`.
    #[inline]
    pub fn numbered(&self, number: u32) -> Option<(usize, &Field)> {
        let index = usize::from(self.slots.get(number as usize)?.index);
        Some((index, self.fields.get(index)?))
    }

    pub fn named(&self, name: &str) -> Option<&Field> {
        self.fields.get(usize::from(*self.indexes.get(name)?))
    }

    #[inline]
    pub fn slot(&self, number: u64) -> Slot {
        let slot = usize::try_from(number)
            .ok()
            .and_then(|at| self.slots.get(at));
        slot.copied().unwrap_or(Slot::UNUSED)
    }

    /// The fields that are keys of its JSON, those of inlined messages included.
    pub fn members(&self) -> Vec<&Field> {
        let of_field = |field| match Field::message(field) {
            Some(inner) if field.inline => inner.members(),
            _ => vec![field],
        };
        self.fields.iter().flat_map(of_field).collect()
    }

    pub fn member(&self, key: &str) -> Option<&Field> {
        self.members().into_iter().find(|field| field.name == key)
    }

    /// The field at a path of names with dots between them.
    pub fn at(&self, path: &str) -> Option<&Field> {
        match path.split_once('.') {
            Some((name, rest)) => self.named(name)?.message()?.at(rest),
            None => self.named(path),
        }
    }

    /// The fields in the order in which Go writes protobuf.
    pub fn in_wire_order(&self) -> impl Iterator<Item = &Field> {
        self.slots
            .iter()
            .filter_map(|slot| self.fields.get(usize::from(slot.index)))
    }
}
