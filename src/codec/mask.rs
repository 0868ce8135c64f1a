//! A choice among the fields of a message, at any depth, so that only those are transcoded.

use super::schema::{Form, Message, Shape};

/// The default chooses nothing.
#[derive(Debug, Default)]
pub struct Mask {
    /// Bit `i` stands for `fields[i]`.
    pub fields: u64,
    /// The chosen fields of which only a part is wanted, by index.
    parts: Vec<(usize, Mask)>,
}

impl Mask {
    /// Chooses all that lies at these JSON keys. A list is passed through, and a map is chosen whole.
    pub fn add(&mut self, message: &Message, keys: &[&str]) {
        let Some((key, rest)) = keys.split_first() else {
            (self.fields, self.parts) = (!0, Vec::new());
            return;
        };
        for (index, field) in message.fields.iter().enumerate() {
            let inner = field.message();
            let rest = match inner {
                Some(inner) if field.inline && inner.member(key).is_some() => keys,
                _ if !field.inline && field.name == *key => rest,
                _ => continue,
            };
            let is_new = self.fields & 1 << index == 0;
            self.fields |= 1 << index;
            let inner = inner.filter(|inner| matches!(inner.form, Form::Kind | Form::Struct));
            let Some(inner) = inner.filter(|_| field.shape != Shape::Map && !rest.is_empty())
            else {
                self.parts.retain(|(at, _)| *at != index);
                continue;
            };
            if is_new {
                self.parts.push((index, Self::default()));
            }
            if let Some((_, part)) = self.parts.iter_mut().find(|(at, _)| *at == index) {
                part.add(inner, rest);
            }
        }
    }

    /// `None` if all of the field is wanted.
    pub fn part(&self, index: usize) -> Option<&Self> {
        let found = self.parts.iter().find(|(at, _)| *at == index);
        found.map(|(_, part)| part)
    }
}
