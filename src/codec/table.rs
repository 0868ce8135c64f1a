//! Tables: the columns that kubectl prints for a resource, and an object's row.

mod age;
mod custom;
mod jsonpath;

use serde_json::Value;

use super::error::Fault;
use super::whole::Whole;
use super::{json, to_json};
use crate::api::accept::{Format, Include, MetaVersion};
use crate::api::resource::Resource;

const INITIAL_EVENTS_END: &str = "k8s.io/initial-events-end";

type Reader = Box<dyn Fn(&Value) -> Value + Send + Sync>;

struct Column {
    name: String,
    /// An OpenAPI type and format.
    kind: String,
    format: String,
    help: String,
    /// Above zero, only `-o wide` shows it.
    priority: i32,
    read: Reader,
}

pub struct Table {
    columns: Vec<Column>,
    version: MetaVersion,
    include: Include,
    /// Replaces the first brace of an embedded built-in object.
    object_opening: Option<Vec<u8>>,
}

impl Table {
    pub fn new(resource: &Resource, version: MetaVersion, include: Include) -> Self {
        let columns = match &resource.custom {
            Some(definition) => custom::columns(&definition.columns),
            None => custom::columns(&[]),
        };
        let opening = || to_json::opening(&resource.api_version(), &resource.kind);
        let object_opening = resource.custom.is_none().then(opening);
        Self {
            columns,
            version,
            include,
            object_opening,
        }
    }

    /// The JSON of `columnDefinitions`.
    pub fn definitions(&self) -> Vec<u8> {
        let mut out = vec![b'['];
        for column in &self.columns {
            for (key, text) in [
                (r#"{"name":"#, &column.name),
                (r#","type":"#, &column.kind),
                (r#","format":"#, &column.format),
                (r#","description":"#, &column.help),
            ] {
                out.extend_from_slice(key.as_bytes());
                json::write_string(text.as_bytes(), &mut out);
            }
            out.extend_from_slice(format!(r#","priority":{}}},"#, column.priority).as_bytes());
        }
        json::close(b']', &mut out);
        out
    }

    pub fn row(&self, whole: Whole, out: &mut Vec<u8>) -> Result<(), Fault> {
        let mut embedded = Vec::new();
        if self.include == Include::Object {
            whole.write(Format::Json, &mut embedded)?;
            if let Some(opening) = &self.object_opening {
                embedded.splice(..1, opening.iter().copied());
            }
        } else {
            whole.write_metadata(Format::Json, self.version, &mut embedded)?;
        }
        let object = whole.into_tree()?;
        out.extend_from_slice(br#"{"cells":"#);
        let cells = self.columns.iter().map(|column| (column.read)(&object));
        json::write_value(&cells.collect(), out);
        out.extend_from_slice(br#","object":"#);
        // The end of a streaming list is told by its metadata alone.
        let omitted = self.include == Include::None
            && object["metadata"]["annotations"][INITIAL_EVENTS_END] != "true";
        out.extend_from_slice(if omitted { b"null" } else { &embedded });
        out.push(b'}');
        Ok(())
    }
}
