//! The values that field selectors compare, as the served object has them.

use std::borrow::Cow;

use serde_json::Value;

use super::{Body, Object, text};
use crate::api::jsonpath;
use crate::api::resource::{Resource, SelectableField};
use crate::codec::convert::{self, Conversion};
use crate::codec::schema::{Field, MAX_FIELDS, Message, Shape, Type, split_path};
use crate::codec::wire::{self, Reader, payloads};
use crate::codec::{custom, json, to_json, tree};

/// For each field of a message, the payload of its last record.
type Payloads<'a> = [Option<&'a [u8]>; MAX_FIELDS];

/// Reads an object's fields. Those of one message take one pass over it, if asked for in a row.
pub struct FieldReader<'a, 'p> {
    object: &'a Object<'a>,
    /// The path of the message that was read last, and its type if the object has it.
    parent: Option<(&'p str, Option<&'static Message>)>,
    payloads: Payloads<'a>,
}

impl<'a, 'p> FieldReader<'a, 'p> {
    pub fn new(object: &'a Object<'a>) -> Self {
        Self {
            object,
            parent: None,
            payloads: [None; MAX_FIELDS],
        }
    }

    pub fn get(&mut self, field: &'p SelectableField) -> Cow<'a, str> {
        let mut values = field.paths.iter().filter_map(|path| self.at(path));
        values
            .find(|value| !value.is_empty())
            .unwrap_or(Cow::Borrowed(field.missing))
    }

    fn at(&mut self, path: &'p str) -> Option<Cow<'a, str>> {
        match (&self.object.body, path) {
            (Body::Protobuf { message, bytes, .. }, _) => self.in_protobuf(message, bytes, path),
            (_, "metadata.name") => Some(self.object.name()),
            (_, "metadata.namespace") => Some(self.object.namespace()),
            (
                Body::Json {
                    resource,
                    text,
                    tree,
                    ..
                },
                _,
            ) => {
                let tree = tree.get_or_init(|| served_tree(*resource, text).unwrap_or_default());
                let (first, rest) = split_path(path);
                json::scalar_text(jsonpath::at(&tree[self.stored_name(first)], rest))
            }
        }
    }

    fn in_protobuf(
        &mut self,
        root: &'static Message,
        bytes: &'a [u8],
        path: &'p str,
    ) -> Option<Cow<'a, str>> {
        let (parent, name) = match path.bytes().rposition(|byte| byte == b'.') {
            Some(dot) => (&path[..dot], &path[dot + 1..]),
            None => ("", self.stored_name(path)),
        };
        if self.parent.is_none_or(|(last, _)| last != parent) {
            self.payloads.fill(None);
            let (first, rest) = split_path(parent);
            let first = self.stored_name(first);
            let message = read(root, bytes, (first, rest), &mut self.payloads);
            self.parent = Some((parent, message));
        }
        let (index, field) = single(self.parent?.1?, name)?;
        scalar(field.ty, self.payloads[index]?)
    }

    /// Of a field at the top of the object.
    fn stored_name(&self, served: &'p str) -> &'p str {
        match self.object.conversion {
            Conversion::Event => convert::stored_event_name(served),
            _ => served,
        }
    }
}

fn served_tree(resource: Option<&Resource>, text: &[u8]) -> Option<Value> {
    match resource.and_then(|resource| Some((resource, resource.custom.as_ref()?))) {
        Some((resource, definition)) => custom::to_served(resource, definition, text).ok(),
        None => tree::parse(text).ok(),
    }
}

/// The field of this name and its index, unless it is an array or a map.
fn single(message: &'static Message, name: &str) -> Option<(usize, &'static Field)> {
    let is_single = |field: &&Field| matches!(field.shape, Shape::Value | Shape::Pointer);
    message.numbered(message.named(name).filter(is_single)?.number)
}

/// Reads each occurrence of the message at a path into `found`, and returns its type.
fn read<'a>(
    message: &'static Message,
    bytes: &'a [u8],
    (name, rest): (&str, &str),
    found: &mut Payloads<'a>,
) -> Option<&'static Message> {
    if !name.is_empty() {
        let (_, field) = single(message, name)?;
        let (inner, path) = (field.message()?, split_path(rest));
        return payloads(bytes, field.number)
            .fold(None, |ty, part| read(inner, part, path, found).or(ty));
    }
    let mut reader = Reader::new(bytes);
    while let Ok(Some(record)) = reader.read() {
        if let Some((index, _)) = message.numbered(record.number) {
            found[index] = Some(record.payload);
        }
    }
    Some(message)
}

fn scalar(ty: Type, payload: &[u8]) -> Option<Cow<'_, str>> {
    match ty {
        Type::String => Some(text(payload)),
        Type::Bool if wire::number(payload) == 0 => Some("false".into()),
        Type::Bool => Some("true".into()),
        Type::Int32 | Type::Int64 => {
            let mut out = Vec::new();
            to_json::write_leaf(ty, payload, &mut out).ok()?;
            String::from_utf8(out).ok().map(Cow::Owned)
        }
        _ => None,
    }
}
