//! The built-in messages: protobuf numbers, JSON names and Go's rules for leaving a field out.
//!
//! `schema.txt` is written by `scripts/generate-schema.py`, and read once, at first use.

use std::ops::RangeInclusive;
use std::sync::LazyLock;

use foldhash::HashMap;

use super::wire;
use crate::api::builtin::{NEWEST_MINOR, OLDEST_MINOR, RELEASES, release_index};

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

    fn add(&mut self, line: &'static str, ids: &HashMap<(&str, &str), MessageId>) -> Option<()> {
        let mut words = line.split_ascii_whitespace();
        let first = words.next()?;
        if first == "retired" {
            self.retired = words.map(|word| word.parse().ok()).collect::<Option<_>>()?;
            return Some(());
        }
        let (number, name) = (first.parse::<u32>().ok()?, words.next()?);
        let (shape, ty) = parse_type(words.next()?, ids)?;
        let has = |flag| words.clone().any(|word| word == flag);
        let span = |flag| words.clone().find_map(|word| parse_span(word, flag));
        // Go never finds a struct empty, and the special types are all structs.
        let scalar = matches!(ty, Type::String | Type::Bytes) || ty.wire_type() != wire::DELIMITED;
        let omit_empty = span("omitempty").filter(|_| scalar || shape != Shape::Value);
        let omit_zero = span("omitzero");
        let field = Field {
            number,
            name,
            key: format!("\"{name}\":").into_bytes().into(),
            shape,
            ty,
            wire_type: if shape == Shape::Map {
                wire::DELIMITED
            } else {
                ty.wire_type()
            },
            omit_empty: omit_empty.is_some() && shape == Shape::Value,
            inline: has("inline"),
            releases: span("releases").unwrap_or(OLDEST_MINOR..=NEWEST_MINOR),
        };
        let index = self.fields.len();
        let supported = index < MAX_FIELDS
            && (!field.omit_empty || has("omitempty"))
            && (omit_zero.is_none() || (shape, ty) == (Shape::Value, Type::Time))
            && (!field.inline || shape == Shape::Value)
            && (shape != Shape::Map || ty.wire_type() == wire::DELIMITED);
        supported.then_some(())?;
        for minor in field.releases.clone() {
            let holds = |span: &Option<RangeInclusive<u32>>| {
                span.as_ref().is_some_and(|span| span.contains(&minor))
            };
            let empties = &mut self.empties[release_index(minor)];
            empties.always |= u64::from(!holds(&omit_empty) && !holds(&omit_zero)) << index;
            empties.omit_zero |= u64::from(holds(&omit_zero)) << index;
        }
        self.slots
            .resize(self.slots.len().max(number as usize + 1), Slot::UNUSED);
        self.slots[number as usize] = Slot::of(&field, index as u8);
        self.indexes.entry(name).or_insert(index as u8);
        self.fields.push(field);
        Some(())
    }
}

/// The releases in which a flag holds, from `flag`, `flag=33-`, `flag=-35` or `flag=33-35`.
fn parse_span(word: &str, flag: &str) -> Option<RangeInclusive<u32>> {
    let (first, last) = match word.strip_prefix(flag)? {
        "" => ("", ""),
        rest => rest.strip_prefix('=')?.split_once('-')?,
    };
    Some(first.parse().unwrap_or(OLDEST_MINOR)..=last.parse().unwrap_or(NEWEST_MINOR))
}

fn parse_type(word: &str, ids: &HashMap<(&str, &str), MessageId>) -> Option<(Shape, Type)> {
    let (shape, name) = [
        ("*", Shape::Pointer),
        ("[]", Shape::Repeated),
        ("{}", Shape::Map),
    ]
    .into_iter()
    .find_map(|(prefix, shape)| Some((shape, word.strip_prefix(prefix)?)))
    .unwrap_or((Shape::Value, word));
    let ty = match name {
        "string" => Type::String,
        "bytes" => Type::Bytes,
        "bool" => Type::Bool,
        "int32" => Type::Int32,
        "int64" => Type::Int64,
        "double" => Type::Double,
        "time" => Type::Time,
        "microtime" => Type::MicroTime,
        "quantity" => Type::Quantity,
        "intorstring" => Type::IntOrString,
        "json" => Type::Json,
        _ => Type::Message(*ids.get(&name.rsplit_once('.')?)?),
    };
    Some((shape, ty))
}

fn parse_heading(line: &'static str, index: usize) -> Option<Message> {
    let mut words = line.split(' ');
    let form = match words.next()? {
        "kind" => Form::Kind,
        "struct" => Form::Struct,
        "union" => Form::Union,
        "list" => Form::List,
        _ => return None,
    };
    Some(Message {
        id: MessageId(index.try_into().ok()?),
        api_version: words.next()?,
        name: words.next()?,
        form,
        fields: Vec::new(),
        empties: Default::default(),
        retired: Vec::new(),
        slots: Vec::new(),
        indexes: HashMap::default(),
    })
}

impl Schema {
    /// Panics on a line that the codec cannot honour. The table is part of the program, so any
    /// test finds that.
    fn parse(table: &'static str) -> Self {
        let unsupported = |line: &str| -> ! { panic!("schema.txt: unsupported line {line:?}") };
        let mut messages = Vec::new();
        let mut fields = Vec::new();
        for line in table
            .lines()
            .filter(|line| !line.is_empty() && !line.starts_with('#'))
        {
            if line.starts_with(' ') {
                fields.push((messages.len() - 1, line));
            } else {
                let message = parse_heading(line, messages.len());
                messages.push(message.unwrap_or_else(|| unsupported(line)));
            }
        }
        let ids = messages
            .iter()
            .map(|each| ((each.api_version, each.name), each.id))
            .collect();
        for (index, line) in fields {
            messages[index]
                .add(line, &ids)
                .unwrap_or_else(|| unsupported(line));
        }
        let mut by_name = HashMap::<_, Vec<_>>::default();
        for message in &messages {
            by_name.entry(message.name).or_default().push(message.id);
        }
        Self { messages, by_name }
    }
}
