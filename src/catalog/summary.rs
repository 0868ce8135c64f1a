//! What selectors see of a built-in object, noted as it arrives so that they need not read it again.
//!
//! It is one string of texts, each after a character that gives its length: the values of the
//! resource's selectable fields in their order, and then each label's key and value. The first
//! character counts those fields.

use std::borrow::Cow;

use crate::api::options::Selection;
use crate::api::resource::SelectableField;
use crate::codec::FieldReader;

pub(super) struct Writer {
    out: String,
    fits: bool,
}

impl Writer {
    pub fn new<'p>(reader: &mut FieldReader<'_, 'p>, fields: &'p [SelectableField]) -> Self {
        let (out, fits) = (String::with_capacity(512), true);
        let mut writer = Self { out, fits };
        writer.count(fields.len());
        fields.iter().for_each(|it| writer.text(&reader.get(it)));
        writer
    }

    pub fn label(&mut self, key: &str, value: &str) {
        self.text(key);
        self.text(value);
    }

    /// Empty if some text was too long for it.
    pub fn finish(self) -> Box<str> {
        if self.fits { &self.out[..] } else { "" }.into()
    }

    fn count(&mut self, count: usize) {
        self.fits &= count < 0x80;
        self.out.push(char::from(count as u8));
    }

    fn text(&mut self, text: &str) {
        self.count(text.len());
        self.out.push_str(text);
    }
}

/// `None` if the summary cannot tell. `fields` are those of the resource that it was written for.
pub fn matches(summary: &str, fields: &[SelectableField], selection: &Selection) -> Option<bool> {
    let noted = usize::from(*summary.as_bytes().first()?);
    if selection.shard.is_some() || (noted != fields.len() && !selection.fields.is_empty()) {
        return None;
    }
    let field = |wanted: &SelectableField| {
        let index = fields.iter().position(|field| field.label == wanted.label);
        let value = index.and_then(|index| texts(summary).nth(index));
        Cow::Borrowed(value.unwrap_or_default())
    };
    let label = |wanted: &str| {
        let mut texts = texts(summary).skip(noted);
        let mut labels = std::iter::from_fn(|| texts.next().zip(texts.next()));
        let found = labels.find(|(key, _)| *key == wanted);
        found.map(|(_, value)| Cow::Borrowed(value))
    };
    Some(selection.fields.matches(field) && selection.labels.matches(label))
}

fn texts(summary: &str) -> impl Iterator<Item = &str> {
    let mut rest = &summary[1..];
    std::iter::from_fn(move || {
        let (len, text) = (*rest.as_bytes().first()?, rest.get(1..)?);
        let (text, after) = text.split_at_checked(len.into())?;
        rest = after;
        Some(text)
    })
}
