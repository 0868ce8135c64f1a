//! The fields of a kubeconfig, each checked only when it is asked for. As in Go, one that is
//! absent, null or empty has its zero value.

use std::fs;
use std::path::{Path, PathBuf};

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use serde_json::{Map, Value};
use serde_saphyr::DuplicateKeyPolicy;

use crate::tls::Pem;

/// One mapping of the file. It has no `Debug`, so credentials cannot be logged.
#[derive(Default)]
pub struct Node {
    members: Map<String, Value>,
    /// The kubeconfig's folder, where relative paths begin.
    folder: PathBuf,
}

impl Node {
    /// A mapping of strings that comes from no file.
    pub fn of(folder: &Path, fields: &[(&str, &str)]) -> Self {
        let members = fields.iter().map(|&(key, text)| (key.into(), text.into()));
        Self {
            members: members.collect(),
            folder: folder.into(),
        }
    }

    /// The first YAML document of a file.
    pub fn read(path: &Path) -> Result<Self, String> {
        const UNREADABLE: &str = "it cannot be read as a kubeconfig";
        let text = fs::read(path).map_err(|error| error.to_string())?;
        let options = serde_saphyr::options! { duplicate_keys: DuplicateKeyPolicy::LastWins };
        let members = match serde_saphyr::read_with_options(&mut &text[..], options).next() {
            None => return Err("it is empty".into()),
            Some(Ok(Value::Object(members))) => members,
            Some(Ok(_)) => return Err(format!("{UNREADABLE}: it is not a YAML mapping")),
            // The parser's own message quotes lines of the file.
            Some(Err(error)) => {
                let line = error.location().map(|at| format!(" at line {}", at.line()));
                let line = line.unwrap_or_default();
                return Err(format!("{UNREADABLE}: its YAML is malformed{line}"));
            }
        };
        let folder = path.parent().unwrap_or(path).into();
        Ok(Self { members, folder })
    }

    pub fn keys(&self) -> impl Iterator<Item = &str> {
        self.members.keys().map(String::as_str)
    }

    pub fn value(&self, field: &str) -> &Value {
        self.members.get(field).unwrap_or(&Value::Null)
    }

    fn get<'a, T>(
        &'a self,
        field: &str,
        what: &str,
        read: impl FnOnce(&'a Value) -> Option<T>,
    ) -> Result<Option<T>, String> {
        let value = Some(self.value(field)).filter(|value| !value.is_null());
        let read = |value| read(value).ok_or_else(|| format!("its {field:?} must be {what}"));
        value.map(read).transpose()
    }

    pub fn text(&self, field: &str) -> Result<Option<&str>, String> {
        let text = self.get(field, "a string; put it in quotes", Value::as_str)?;
        Ok(text.filter(|text| !text.is_empty()))
    }

    pub fn flag(&self, field: &str) -> Result<bool, String> {
        Ok(self.get(field, "true or false", Value::as_bool)? == Some(true))
    }

    pub fn texts(&self, field: &str) -> Result<Vec<String>, String> {
        let text = |item: &Value| item.as_str().map(str::to_owned);
        let read = |list: &Value| list.as_array()?.iter().map(text).collect();
        Ok(self
            .get(field, "a list of strings", read)?
            .unwrap_or_default())
    }

    pub fn path(&self, field: &str) -> Result<Option<PathBuf>, String> {
        Ok(self.text(field)?.map(|path| self.folder.join(path)))
    }

    fn below(&self, value: &Value) -> Option<Self> {
        Some(Self {
            members: value.as_object()?.clone(),
            folder: self.folder.clone(),
        })
    }

    pub fn child(&self, field: &str) -> Result<Option<Self>, String> {
        self.get(field, "a mapping", |value| self.below(value))
    }

    pub fn children(&self, field: &str) -> Result<Vec<Self>, String> {
        let read = |list: &Value| {
            let items = list.as_array()?.iter().filter(|item| !item.is_null());
            items.map(|item| self.below(item)).collect()
        };
        Ok(self
            .get(field, "a list of mappings", read)?
            .unwrap_or_default())
    }

    /// The `cluster`, `user` or `context` called `name`.
    pub fn named(&self, kind: &str, name: &str) -> Result<Self, String> {
        let mut entries = self.children(&format!("{kind}s"))?;
        entries.retain(|entry| entry.value("name") == name);
        match &entries[..] {
            [entry] => Ok(entry.child(kind)?.unwrap_or_default()),
            [] => Err(format!("it has no {kind} {name:?}")),
            _ => Err(format!("it has more than one {kind} {name:?}")),
        }
    }

    /// The file in `field`, or the base64 in `field-data`.
    pub fn pem(&self, field: &str) -> Result<Option<Pem>, String> {
        let inline = format!("{field}-data");
        match (self.path(field)?, self.text(&inline)?) {
            (Some(_), Some(_)) => Err(format!("it has both {field} and {inline}; keep one")),
            (Some(path), None) => {
                let pem =
                    Pem::read(&path).map_err(|error| format!("cannot read its {field} {error}"));
                pem.map(Some)
            }
            (None, Some(data)) => {
                let text = BASE64_STANDARD.decode(data.replace(['\r', '\n'], ""));
                let text = text.map_err(|_| format!("its {inline} is not base64"))?;
                let source = inline.into();
                Ok(Some(Pem { source, text }))
            }
            (None, None) => Ok(None),
        }
    }
}
