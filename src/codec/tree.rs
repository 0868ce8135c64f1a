//! Parses JSON into a tree, or checks that it would parse as it is. One visitor does both, so that
//! they cannot disagree about depth, UTF-8 or the range of numbers.
//!
//! `Value`'s own parser is unfit for users' data: it gives one object key a private meaning.

mod mend;

use std::fmt;

use serde::de::{self, DeserializeSeed};
use serde_json::{Map, Value};

use super::error::Fault;
use crate::api::nesting::Nesting;

pub fn parse(text: &[u8]) -> Result<Value, Fault> {
    let tree = Tree::<true>(Nesting::RENDERED);
    tree.read(text).or_else(|_| tree.read(&mend::json(text)))
}

/// Checks that [`parse`] accepts `text` unmended, without building anything.
pub fn check(text: &[u8], nesting: Nesting) -> Result<(), Fault> {
    Tree::<false>(nesting).read(text).map(drop)
}

#[derive(Clone, Copy)]
struct Tree<const BUILD: bool>(Nesting);

impl<const BUILD: bool> Tree<BUILD> {
    fn read(self, text: &[u8]) -> Result<Value, Fault> {
        let text = str::from_utf8(text).map_err(Fault::new)?;
        let mut deserializer = serde_json::Deserializer::from_str(text);
        deserializer.disable_recursion_limit();
        let value = self.deserialize(&mut deserializer)?;
        deserializer.end()?;
        Ok(value)
    }

    fn descend<E: de::Error>(self) -> Result<Self, E> {
        self.0.descend().map(Self).map_err(E::custom)
    }
}

impl<'de, const BUILD: bool> DeserializeSeed<'de> for Tree<BUILD> {
    type Value = Value;

    fn deserialize<D: de::Deserializer<'de>>(self, deserializer: D) -> Result<Value, D::Error> {
        deserializer.deserialize_any(self)
    }
}

impl<'de, const BUILD: bool> de::Visitor<'de> for Tree<BUILD> {
    type Value = Value;

    fn expecting(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("any JSON value")
    }

    fn visit_unit<E>(self) -> Result<Value, E> {
        Ok(Value::Null)
    }

    fn visit_bool<E>(self, value: bool) -> Result<Value, E> {
        Ok(value.into())
    }

    fn visit_i64<E>(self, value: i64) -> Result<Value, E> {
        Ok(value.into())
    }

    fn visit_u64<E>(self, value: u64) -> Result<Value, E> {
        Ok(value.into())
    }

    fn visit_f64<E>(self, value: f64) -> Result<Value, E> {
        Ok(value.into())
    }

    fn visit_str<E>(self, text: &str) -> Result<Value, E> {
        Ok(if BUILD { text.into() } else { Value::Null })
    }

    fn visit_seq<A: de::SeqAccess<'de>>(self, mut source: A) -> Result<Value, A::Error> {
        let (mut items, child) = (Vec::new(), self.descend()?);
        while let Some(item) = source.next_element_seed(child)? {
            if BUILD {
                items.push(item);
            }
        }
        Ok(items.into())
    }

    fn visit_map<A: de::MapAccess<'de>>(self, mut source: A) -> Result<Value, A::Error> {
        let (mut members, child) = (Map::new(), self.descend()?);
        while let Some((key, member)) = source.next_entry_seed(child, child)? {
            if let Value::String(key) = key {
                members.insert(key, member);
            }
        }
        Ok(members.into())
    }
}
