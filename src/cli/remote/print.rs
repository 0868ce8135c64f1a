//! How `get` and `watch` show an item: as a row, a name, JSON, YAML or through a template.

mod output;

use anyhow::{Context, bail, ensure};
use serde::Deserialize;
use serde_json::{Value, json};

pub use self::output::{Output, PATH_FAULTS, fill};
use super::resolve::qualified;
use super::select::Target;
use crate::cli::list;
use crate::cli::terminal::{BAD, BOLD, Data, GOOD, PLAIN, Table, Terminal};
use crate::client::ListOptions;
use crate::codec;
use crate::inspect::resources::Names;
use crate::proto::v1::{Encoding, EventType, Item, ListRequest, RowEncoding, item};

const STORAGE_TITLES: [&str; 5] = ["KEY", "CREATE_REVISION", "MOD_REVISION", "VERSION", "SIZE"];

#[derive(clap::Args)]
pub struct Style {
    /// The format, if not a table; such as jsonpath='{.items[*].metadata.name}' or custom-columns=NODE:.spec.nodeName
    #[arg(short, long, value_name = "FORMAT", value_parser = output::Parser)]
    output: Option<Output>,
    /// Add a column for each of these labels
    #[arg(short = 'L', long, value_name = "KEYS", value_delimiter = ',')]
    label_columns: Vec<String>,
    /// Add a column with all labels
    #[arg(long)]
    show_labels: bool,
    /// Add the etcd key, create_revision, mod_revision, version and stored size
    #[arg(long)]
    show_storage: bool,
    /// Keep metadata.managedFields in JSON and YAML
    #[arg(long)]
    show_managed_fields: bool,
    /// Leave out the table's titles
    #[arg(long)]
    no_headers: bool,
}

#[derive(Deserialize)]
struct Column {
    name: String,
    format: String,
    priority: i32,
}

/// Shows items. Rows wait for a [`flush`](Self::flush), so that their columns line up.
pub struct Printer {
    style: Style,
    /// An [`Encoding`] or a [`RowEncoding`].
    encoding: i32,
    /// Whether a name in a table follows its kind, as in `pod/web`.
    pub shows_kind: bool,
    /// The resource and the columns of the rows so far.
    resource: Option<Names>,
    columns: Vec<Column>,
    has_custom_titles: bool,
    table: Table,
}

impl Style {
    fn is_table(&self) -> bool {
        matches!(self.output, None | Some(Output::Wide))
    }

    fn has_labels(&self) -> bool {
        self.show_labels || !self.label_columns.is_empty()
    }
}

impl Printer {
    /// If `needs_objects`, even a row comes with its [`object`](Self::object).
    pub fn new(style: Style, needs_objects: bool) -> anyhow::Result<Self> {
        if style.show_storage && matches!(style.output, Some(Output::Name)) {
            bail!("-o name has no room for --show-storage");
        }
        ensure!(
            style.is_table() || !style.has_labels(),
            "--show-labels and -L add columns only to the usual table, or to -o wide"
        );
        let encoding = match style.output {
            None | Some(Output::Wide | Output::Name) if needs_objects => {
                RowEncoding::WithObject.into()
            }
            _ if style.has_labels() => RowEncoding::WithMetadata.into(),
            None | Some(Output::Wide | Output::Name) => Encoding::TableRow.into(),
            Some(_) => Encoding::Json.into(),
        };
        Ok(Self {
            style,
            encoding,
            shows_kind: false,
            resource: None,
            columns: Vec::new(),
            has_custom_titles: false,
            table: Table::default(),
        })
    }

    pub fn output(&self) -> Option<&Output> {
        self.style.output.as_ref()
    }

    /// Whether each resource gets a table with its own columns.
    pub fn is_table(&self) -> bool {
        self.style.is_table()
    }

    /// A request's `encoding` and `with_storage`.
    pub fn wanted(&self) -> (i32, bool) {
        (self.encoding, self.style.show_storage)
    }

    pub fn list_request(&self, target: &Target) -> ListRequest {
        let mut request = target.query.list(&ListOptions::default());
        (request.encoding, request.with_storage) = self.wanted();
        request
    }

    /// The object, be it alone or in a row.
    pub fn object(&self, item: &Item) -> anyhow::Result<Value> {
        let mut value = parse(item)?;
        Ok(match self.encoding.try_into() {
            Ok(Encoding::Json) => value,
            _ => value.get_mut("object").map(Value::take).unwrap_or_default(),
        })
    }

    /// The object; or, with an event or with storage, a map that has it as `object`.
    pub fn value(&self, event: Option<EventType>, item: &Item) -> anyhow::Result<Value> {
        let mut object = parse(item)?;
        if matches!(self.output(), Some(Output::Data(_)))
            && let Some(Value::Object(metadata)) = object.get_mut("metadata")
        {
            metadata.retain(|name, _| self.style.show_managed_fields || name != "managedFields");
        }
        if event.is_none() && item.storage.is_none() {
            return Ok(object);
        }
        let mut wrapper = json!({});
        wrapper["object"] = object;
        if let Some(event) = event {
            wrapper["type"] = event_name(event).into();
        }
        if let Some(stored) = &item.storage {
            wrapper["storage"] = list::storage(stored);
        }
        Ok(wrapper)
    }

    /// Prints an item, or adds it to the table.
    pub fn item(
        &mut self,
        target: &Target,
        event: Option<EventType>,
        item: &Item,
        terminal: &mut Terminal,
    ) -> anyhow::Result<()> {
        match self.output() {
            Some(Output::Data(data)) => {
                if *data == Data::Yaml && event.is_some() {
                    terminal.line(PLAIN, "---");
                }
                terminal.lines(&data.text(&self.value(event, item)?)?);
            }
            Some(Output::JsonPath(template)) => {
                terminal.values(&fill(template, &self.value(None, item)?)?);
            }
            Some(Output::Name) => terminal.line(PLAIN, &with_kind(target, &item.name)),
            Some(Output::Columns(columns)) => {
                let value = self.value(None, item)?;
                let cells = columns.iter().map(|column| column.cell(&value, &item.name));
                let cells = cells.collect::<anyhow::Result<_>>()?;
                self.custom_titles(event);
                self.row(event, cells);
            }
            None | Some(Output::Wide) => {
                self.note_columns(target, event, item, terminal)?;
                self.row(event, self.cells(target, item)?);
            }
        }
        Ok(())
    }

    pub fn flush(&mut self, terminal: &mut Terminal) {
        self.table.print(terminal);
        terminal.flush();
    }

    /// Adds the titles of custom columns, once. They are printed even over no rows.
    pub fn custom_titles(&mut self, event: Option<EventType>) {
        if let Some(Output::Columns(columns)) = &self.style.output
            && !std::mem::replace(&mut self.has_custom_titles, true)
        {
            self.titles(event, columns.iter().map(|it| it.title.clone()).collect());
        }
    }

    /// Each call names its columns in its first row, and a changed CRD may have others.
    fn note_columns(
        &mut self,
        target: &Target,
        event: Option<EventType>,
        item: &Item,
        terminal: &mut Terminal,
    ) -> anyhow::Result<()> {
        if item.columns.is_empty() {
            return Ok(());
        }
        let previous = self.resource.replace(target.resource.clone());
        if previous.is_some_and(|previous| previous != target.resource) {
            std::mem::take(&mut self.table).print(terminal);
            self.columns.clear();
            if !self.style.no_headers {
                terminal.line(PLAIN, "");
            }
        }
        let before = std::mem::replace(&mut self.columns, serde_json::from_str(&item.columns)?);
        let names = self.columns.iter().map(|column| &column.name);
        if names.eq(before.iter().map(|column| &column.name)) {
            return Ok(());
        }
        let mut titles = Vec::from_iter(target.shows_namespace.then(|| "NAMESPACE".into()));
        titles.extend(self.shown().map(|(_, column)| column.name.to_uppercase()));
        if item.storage.is_some() {
            titles.extend(STORAGE_TITLES.map(String::from));
        }
        for key in &self.style.label_columns {
            titles.push(key.rsplit('/').next().unwrap_or(key).to_uppercase());
        }
        titles.extend(self.style.show_labels.then(|| "LABELS".into()));
        self.titles(event, titles);
        Ok(())
    }

    fn shown(&self) -> impl Iterator<Item = (usize, &Column)> {
        let is_wide = matches!(self.output(), Some(Output::Wide));
        let columns = self.columns.iter().enumerate();
        columns.filter(move |(_, column)| column.priority == 0 || is_wide)
    }

    fn cells(&self, target: &Target, item: &Item) -> anyhow::Result<Vec<String>> {
        let row = parse(item)?;
        let mut cells = Vec::from_iter(target.shows_namespace.then(|| item.namespace.clone()));
        let name_column = self.columns.iter().position(|it| it.format == "name");
        for (index, _) in self.shown() {
            let cell = text(&row["cells"][index]);
            cells.push(match self.shows_kind && name_column == Some(index) {
                true => with_kind(target, &cell),
                false => cell,
            });
        }
        if let Some(stored) = &item.storage {
            let numbers = [
                stored.create_revision,
                stored.mod_revision,
                stored.version,
                stored.size,
            ];
            cells.push(stored.key.clone());
            cells.extend(numbers.map(|number| number.to_string()));
        }
        let labels = &row["object"]["metadata"]["labels"];
        let keys = self.style.label_columns.iter();
        cells.extend(keys.map(|key| text(&labels[key])));
        if self.style.show_labels {
            let pairs = labels.as_object().into_iter().flatten();
            let pairs = Vec::from_iter(pairs.map(|(key, it)| format!("{key}={}", text(it))));
            cells.push(match pairs.is_empty() {
                true => "<none>".into(),
                false => pairs.join(","),
            });
        }
        Ok(cells)
    }

    fn titles(&mut self, event: Option<EventType>, mut titles: Vec<String>) {
        if event.is_some() {
            titles.insert(0, "EVENT".into());
        }
        if !self.style.no_headers {
            self.table.row(BOLD, &titles);
        }
    }

    fn row(&mut self, event: Option<EventType>, mut cells: Vec<String>) {
        if let Some(event) = event {
            cells.insert(0, event_name(event).into());
        }
        let style = match event {
            Some(EventType::Added) => GOOD,
            Some(EventType::Deleted) => BAD,
            _ => PLAIN,
        };
        self.table.row(style, &cells);
    }
}

fn with_kind(target: &Target, name: &str) -> String {
    let Names { kind, group, .. } = &target.resource;
    format!("{}/{name}", qualified(&kind.to_lowercase(), group))
}

fn text(cell: &Value) -> String {
    match cell {
        Value::String(text) => text.clone(),
        Value::Null => String::new(),
        other => other.to_string(),
    }
}

fn event_name(event: EventType) -> &'static str {
    event.as_str_name().trim_start_matches("EVENT_TYPE_")
}

pub fn parse(item: &Item) -> anyhow::Result<Value> {
    let Some(item::Object::Json(json)) = &item.object else {
        bail!("the server sent no JSON");
    };
    codec::parse(json.as_bytes()).with_context(|| format!("cannot read {:?}", item.name))
}
