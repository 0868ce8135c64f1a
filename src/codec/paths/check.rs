//! Whether a resource's schema can have a path. A misspelt one would otherwise select nothing, or
//! everything, and look like an answer.

use serde_json::Value;

use super::test::Test;
use crate::api::go;
use crate::api::jsonpath::{Move, escape};
use crate::api::resource::Resource;
use crate::codec::schema::{self, Field, Form, Message, Shape, Type};

/// What the schema says of one place in an object.
enum Node<'a> {
    /// Nothing.
    Any,
    Scalar,
    Time,
    List(Box<Self>),
    /// Its keys are the user's.
    Map(Box<Self>),
    Message(&'static Message),
    /// An object of an OpenAPI schema.
    Custom(&'a Value),
    /// An object with `kind`, `apiVersion` and `metadata` beside its own members.
    Resource(Box<Self>),
}

/// `message` is that of a built-in resource. The error says where the route leaves the schema.
/// `test` is what the values at its end must pass.
pub fn route(
    resource: &Resource,
    message: Option<&'static Message>,
    route: &[Move],
    test: &Test,
) -> Result<(), String> {
    let own = match (&resource.custom, message) {
        (Some(custom), _) if !custom.preserve_unknown_fields => {
            let served = custom
                .schemas
                .iter()
                .find(|(name, _)| *name == custom.served);
            served.map_or(Node::Any, |(_, schema)| Node::custom_object(schema))
        }
        (_, message) => message.map_or(Node::Any, Node::Message),
    };
    let (mut node, mut at) = (Node::Resource(own.into()), resource.kind.clone());
    for step in route {
        node = match (node, step) {
            (Node::Any, _) => return Ok(()),
            (Node::Scalar | Node::Time, _) => {
                return Err(format!(
                    r"{at} is a plain value, with nothing below it; a dot within a key is written \."
                ));
            }
            (Node::List(item), Move::Items | Move::Children) => *item,
            (Node::List(_), Move::Key(key)) => {
                return Err(format!("{at} is a list; write [*] before .{}", escape(key)));
            }
            (_, Move::Items) => return Err(format!("{at} is not a list")),
            (Node::Map(value), Move::Children) => *value,
            (_, Move::Children) => Node::Any,
            (object, Move::Key(key)) => {
                let names = object.names(resource.minor());
                let member = object.member(key, resource.minor());
                member.ok_or_else(|| unknown(&at, key, &names))?
            }
        };
        at += &match step {
            Move::Key(key) => format!(".{}", escape(key)),
            Move::Items => "[*]".to_owned(),
            Move::Children => ".*".to_owned(),
        };
    }
    let is_compared = !matches!(test, Test::Exists);
    match node {
        Node::Time if matches!(test, Test::Amount(..)) => Err(format!(
            "{at} is a time; compare it with one such as 2026-01-31T12:00:00Z"
        )),
        Node::List(_) if is_compared => Err(format!("{at} is a list; write [*] after it")),
        Node::Any | Node::Scalar | Node::Time => Ok(()),
        _ if is_compared => Err(format!("{at} is an object; name one of its fields")),
        _ => Ok(()),
    }
}

fn unknown(at: &str, key: &str, names: &[&str]) -> String {
    let closeness = |name: &&&str| strsim::jaro_winkler(&name.to_lowercase(), &key.to_lowercase());
    let nearest = names
        .iter()
        .max_by(|a, b| closeness(a).total_cmp(&closeness(b)));
    let hint = nearest.map(|name| format!("; the nearest is {}", go::quote(name)));
    format!(
        "{at} has no field {}{}",
        go::quote(key),
        hint.unwrap_or_default()
    )
}

impl<'a> Node<'a> {
    fn builtin(field: &Field) -> Self {
        let one = match (field.ty, field.message()) {
            (_, Some(message)) => match message.form {
                Form::Kind => Self::Resource(Self::Message(message).into()),
                Form::Struct => Self::Message(message),
                Form::List => Self::builtin(&message.fields[0]),
                Form::Union => Self::Any,
            },
            (Type::Json, _) => Self::Any,
            (Type::Time | Type::MicroTime, _) => Self::Time,
            _ => Self::Scalar,
        };
        match field.shape {
            Shape::Repeated => Self::List(one.into()),
            Shape::Map => Self::Map(one.into()),
            Shape::Value | Shape::Pointer => one,
        }
    }

    fn custom(schema: &'a Value) -> Self {
        match schema["type"].as_str() {
            _ if schema["x-kubernetes-embedded-resource"] == true => {
                Self::Resource(Self::custom_object(schema).into())
            }
            Some("object") => Self::custom_object(schema),
            Some("array") if !keeps_unknown(schema) => {
                Self::List(Self::custom(&schema["items"]).into())
            }
            Some("array") | None => Self::Any,
            Some("string") if schema["format"] == "date-time" => Self::Time,
            Some(_) => Self::Scalar,
        }
    }

    fn custom_object(schema: &'a Value) -> Self {
        match schema.get("additionalProperties") {
            Some(values) if schema["properties"].is_null() => {
                Self::Map(Self::custom(values).into())
            }
            _ => Self::Custom(schema),
        }
    }

    fn member(self, key: &str, minor: u32) -> Option<Self> {
        match self {
            Self::Resource(_) if matches!(key, "kind" | "apiVersion") => Some(Self::Scalar),
            Self::Resource(_) if key == "metadata" => {
                Some(Self::Message(schema::meta("ObjectMeta")))
            }
            Self::Resource(own) => own.member(key, minor),
            Self::Map(value) => Some(*value),
            Self::Message(message) => {
                let field = message
                    .member(key)
                    .filter(|field| field.releases.contains(&minor));
                field.map(Self::builtin)
            }
            Self::Custom(schema) => {
                let is_open = keeps_unknown(schema) || schema.get("additionalProperties").is_some();
                let named = schema["properties"].get(key).map(Self::custom);
                named.or(is_open.then_some(Self::Any))
            }
            Self::Any => Some(Self::Any),
            Self::Scalar | Self::Time | Self::List(_) => None,
        }
    }

    fn names(&self, minor: u32) -> Vec<&'a str> {
        match self {
            Self::Resource(own) => {
                [own.names(minor), vec!["kind", "apiVersion", "metadata"]].concat()
            }
            Self::Message(message) => {
                let fields = message.members().into_iter();
                let current = fields.filter(|field| field.releases.contains(&minor));
                current.map(|field| field.name).collect()
            }
            Self::Custom(schema) => {
                let members = schema["properties"].as_object().into_iter().flatten();
                members.map(|(name, _)| name.as_str()).collect()
            }
            _ => Vec::new(),
        }
    }
}

fn keeps_unknown(schema: &Value) -> bool {
    schema["x-kubernetes-preserve-unknown-fields"] == true
}
