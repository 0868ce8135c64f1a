//! Objects as data: kubectl's List, and the form that tells how etcd stores an object.

use serde_json::{Value, json};

use super::terminal::{Data, Terminal};
use crate::proto::v1::Storage;

const JSON_OPENING: &str = "{\n  \"apiVersion\": \"v1\",\n  \"items\": [";

/// The `storage` beside an `object`.
pub fn storage(stored: &Storage) -> Value {
    json!({
        "key": stored.key,
        "createRevision": stored.create_revision,
        "modRevision": stored.mod_revision,
        "version": stored.version,
        "size": stored.size,
    })
}

/// What a [`List`] prints, as one value.
pub fn whole(items: Vec<Value>, revision: &str) -> Value {
    let mut list =
        json!({"apiVersion": "v1", "kind": "List", "metadata": {"resourceVersion": revision}});
    list["items"] = items.into();
    list
}

/// kubectl's List, printed as its items come. JSON is left open unless the list ends well.
pub struct List {
    data: Data,
    /// Held back until it is known whether a comma follows.
    last: Option<String>,
}

impl List {
    pub fn new(data: Data) -> Self {
        Self { data, last: None }
    }

    pub fn item(&mut self, value: &Value, terminal: &mut Terminal) -> anyhow::Result<()> {
        let (opening, comma, text) = match self.data {
            Data::Json => {
                let text = format!("    {}", self.data.text(value)?.replace('\n', "\n    "));
                (JSON_OPENING, ",", text)
            }
            Data::Yaml => ("apiVersion: v1\nitems:", "", self.data.text(&[value])?),
        };
        match self.last.replace(text) {
            Some(previous) => terminal.lines(&(previous + comma)),
            None => terminal.lines(opening),
        }
        Ok(())
    }

    pub fn end(self, revision: &str, terminal: &mut Terminal) {
        let revision = Value::from(revision);
        terminal.lines(self.last.as_deref().unwrap_or(match self.data {
            Data::Json => JSON_OPENING,
            Data::Yaml => "apiVersion: v1\nitems: []",
        }));
        terminal.lines(&match self.data {
            Data::Json => format!(
                "  ],\n  \"kind\": \"List\",\n  \"metadata\": {{\n    \"resourceVersion\": {revision}\n  }}\n}}"
            ),
            Data::Yaml => format!("kind: List\nmetadata:\n  resourceVersion: {revision}"),
        });
    }
}
