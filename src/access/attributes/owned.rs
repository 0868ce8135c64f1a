//! Attributes that outlive their request.

use super::Attributes;

pub struct Owned {
    path: Option<String>,
    texts: [String; 9],
}

impl Owned {
    pub fn new(asked: &Attributes<'_>) -> Self {
        let texts = [
            asked.verb,
            asked.group,
            asked.version,
            asked.resource,
            asked.subresource,
            asked.namespace,
            &asked.name,
            &asked.field_selector,
            asked.label_selector,
        ];
        Self {
            path: asked.path.map(str::to_owned),
            texts: texts.map(str::to_owned),
        }
    }

    pub fn attributes(&self) -> Attributes<'_> {
        let [
            verb,
            group,
            version,
            resource,
            subresource,
            namespace,
            name,
            field_selector,
            label_selector,
        ] = &self.texts;
        Attributes {
            verb,
            path: self.path.as_deref(),
            group,
            version,
            resource,
            subresource,
            namespace,
            name: name.into(),
            field_selector: field_selector.into(),
            label_selector,
        }
    }
}
