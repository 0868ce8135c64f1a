//! Tables: the columns that kubectl prints for a resource, and an object's row.

mod age;
mod builtin;
mod custom;

use std::sync::LazyLock;

use serde_json::Value;

pub use self::age::Ages;
use self::age::Content;
use super::error::Fault;
use super::whole::Whole;
use super::{Object, json, to_json};
use crate::api::accept::{Format, Include, MetaVersion};
use crate::api::builtin::{DEFAULT_MINOR, resources};
use crate::api::resource::{Resource, SelectableField};

const INITIAL_EVENTS_END: &str = "k8s.io/initial-events-end";

/// From a stored value to its place among the rows.
pub type Rank = fn(&[u8]) -> Option<i64>;
type Reader = Box<dyn Fn(&Value) -> Content + Send + Sync>;

struct Column {
    name: String,
    /// An OpenAPI type and format. With no type, the cell has no column over it.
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
    of_pods: bool,
    minor: u32,
}

/// Whether a table with no rows has `null` for them.
pub fn has_nil_rows(resource: &Resource) -> bool {
    resource.custom.is_none() && !builtin::has_printer(&resource.kind)
}

/// The number that rows are sorted by, for the one kind whose rows are not in key order.
pub fn rank(resource: &Resource) -> Option<Rank> {
    static FLOW_SCHEMAS: LazyLock<Option<Resource>> = LazyLock::new(|| {
        let mut all = resources(DEFAULT_MINOR).into_iter();
        all.find(|resource| resource.kind == "FlowSchema")
    });
    (resource.custom.is_none() && resource.kind == "FlowSchema").then_some(|value| {
        let precedence = SelectableField::text("spec.matchingPrecedence");
        let object = Object::open(FLOW_SCHEMAS.as_ref(), value).ok()?;
        object.field(&precedence).parse().ok()
    })
}

impl Table {
    pub fn new(resource: &Resource, version: MetaVersion, include: Include) -> Self {
        let columns = match &resource.custom {
            Some(definition) => custom::columns(&definition.columns),
            None => builtin::columns(&resource.kind, resource.minor()),
        };
        let opening = || to_json::opening(&resource.api_version(), &resource.kind);
        let object_opening = resource.custom.is_none().then(opening);
        Self {
            columns,
            version,
            include,
            object_opening,
            of_pods: resource.custom.is_none() && resource.kind == "Pod",
            minor: resource.minor(),
        }
    }

    /// The JSON of `columnDefinitions`.
    pub fn definitions(&self) -> Vec<u8> {
        let mut out = vec![b'['];
        for column in self.columns.iter().filter(|column| !column.kind.is_empty()) {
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

    /// `internal` is the object in the version that the columns are written for, if that is another.
    pub fn row(
        &self,
        whole: Whole,
        internal: Option<Whole>,
        out: &mut Vec<u8>,
    ) -> Result<Ages, Fault> {
        let mut embedded = Vec::new();
        if self.include == Include::Object {
            whole.write(Format::Json, self.minor, &mut embedded)?;
            if let Some(opening) = &self.object_opening {
                embedded.splice(..1, opening.iter().copied());
            }
        }
        let whole = internal.unwrap_or(whole);
        if self.include != Include::Object {
            whole.write_metadata(Format::Json, self.version, self.minor, &mut embedded)?;
        }
        let object = whole.into_tree(self.minor, self.of_pods.then(|| &*builtin::POD_FIELDS))?;
        let (row, mut ages) = (out.len(), Ages::default());
        out.extend_from_slice(br#"{"cells":["#);
        for column in &self.columns {
            ages.write((column.read)(&object), out, row);
            out.push(b',');
        }
        json::close(b']', out);
        if self.of_pods {
            out.extend_from_slice(builtin::row_conditions(&object).as_bytes());
        }
        out.extend_from_slice(br#","object":"#);
        // The end of a streaming list is told by its metadata alone.
        let omitted = self.include == Include::None
            && object["metadata"]["annotations"][INITIAL_EVENTS_END] != "true";
        out.extend_from_slice(if omitted { b"null" } else { &embedded });
        out.push(b'}');
        Ok(ages)
    }
}
