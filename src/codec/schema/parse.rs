//! Reads `schema.txt`.

use std::ops::RangeInclusive;

use foldhash::HashMap;

use super::{Field, Form, MAX_FIELDS, Message, MessageId, Schema, Shape, Slot, Type};
use crate::api::builtin::{NEWEST_MINOR, OLDEST_MINOR, release_index};
use crate::codec::wire;

impl Message {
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
    pub(super) fn parse(table: &'static str) -> Self {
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
