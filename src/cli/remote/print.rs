//! What `get` and `watch` share: their flags, and an item as a row, a name, JSON or YAML.

use anyhow::{Context, bail};
use clap::ValueEnum;
use serde::Deserialize;
use serde_json::{Value, json};

use super::past::Past;
use super::resolve::{Resolved, Subject, qualified};
use super::server::Server;
use crate::cli::terminal::{BAD, BOLD, Data, GOOD, PLAIN, Table, Terminal};
use crate::client::{Client, ListOptions, Query};
use crate::codec;
use crate::inspect::past::Moment;
use crate::proto::v1::{Encoding, EventType, Item, ListRequest, item};

const STORAGE_TITLES: [&str; 5] = ["KEY", "CREATE_REVISION", "MOD_REVISION", "VERSION", "SIZE"];

#[derive(clap::Args)]
pub struct Selection {
    #[command(flatten)]
    subject: Subject,
    /// Every namespace
    #[arg(short = 'A', long)]
    all_namespaces: bool,
    /// A label selector, such as app=web
    #[arg(short = 'l', long)]
    selector: Option<String>,
    /// A field selector, such as spec.nodeName=n1
    #[arg(long, value_name = "SELECTOR")]
    field_selector: Option<String>,
    #[command(flatten)]
    style: Style,
    #[command(flatten)]
    server: Server,
}

#[derive(clap::Args)]
struct Style {
    /// The format, if not a table
    #[arg(short, long, value_name = "FORMAT")]
    output: Option<Output>,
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

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
enum Output {
    Json,
    Yaml,
    Name,
    Wide,
}

#[derive(Deserialize)]
struct Column {
    name: String,
    priority: i32,
}

/// The objects that a command is about, and how it shows them.
pub struct Printer {
    pub client: Client,
    pub subject: Resolved,
    pub query: Query,
    style: Style,
    /// Those of the rows so far.
    columns: Vec<Column>,
    pub table: Table,
}

impl Selection {
    pub async fn open(self) -> anyhow::Result<Printer> {
        Ok(self.open_at(None).await?.0)
    }

    /// With a moment, the resource may be one that has since been deleted.
    pub async fn open_at(self, moment: Option<Moment>) -> anyhow::Result<(Printer, Option<Past>)> {
        let client = self.server.client()?;
        let (mut subject, past) = if moment.is_some() {
            let namespace = Some(&*self.subject.namespace).filter(|_| !self.all_namespaces);
            let past = Past::locate(client.clone(), moment, namespace.unwrap_or_default()).await?;
            (self.subject.among(&past.names())?, Some(past))
        } else {
            (self.subject.resolve(&client).await?, None)
        };
        if self.style.show_storage && self.style.output == Some(Output::Name) {
            bail!("-o name has no room for --show-storage");
        }
        let fields = match (&subject.name, self.field_selector) {
            (Some(_), fields) if fields.is_some() || self.selector.is_some() => {
                bail!("give a name or a selector, not both")
            }
            (Some(_), _) if self.all_namespaces && subject.resource.namespaced => {
                bail!("a name needs its namespace: give -n rather than -A")
            }
            (Some(name), _) => name_selector(name),
            (None, fields) => fields.unwrap_or_default(),
        };
        if self.all_namespaces {
            subject.namespace.clear();
        }
        let labels = self.selector.unwrap_or_default();
        let printer = Printer {
            query: subject.query().labels(labels).fields(fields),
            client,
            subject,
            style: self.style,
            columns: Vec::new(),
            table: Table::default(),
        };
        Ok((printer, past))
    }
}

pub fn name_selector(name: &str) -> String {
    let escaped = name
        .replace('\\', r"\\")
        .replace(',', r"\,")
        .replace('=', r"\=");
    format!("metadata.name={escaped}")
}

impl Printer {
    /// The format, if whole objects are printed.
    pub fn data(&self) -> Option<Data> {
        match self.style.output? {
            Output::Json => Some(Data::Json),
            Output::Yaml => Some(Data::Yaml),
            Output::Name | Output::Wide => None,
        }
    }

    pub fn is_table(&self) -> bool {
        matches!(self.style.output, None | Some(Output::Wide))
    }

    /// A request's `encoding` and `with_storage`.
    pub fn wanted(&self) -> (i32, bool) {
        let encoding = self.data().map_or(Encoding::TableRow, |_| Encoding::Json);
        (encoding.into(), self.style.show_storage)
    }

    pub fn list_request(&self) -> ListRequest {
        let mut request = self.query.list(&ListOptions::default());
        (request.encoding, request.with_storage) = self.wanted();
        request
    }

    /// The object; or, with an event or with storage, a map that has it as `object`.
    pub fn value(&self, event: Option<EventType>, item: &Item) -> anyhow::Result<Value> {
        let mut object = parse(item)?;
        if let Some(Value::Object(metadata)) = object.get_mut("metadata") {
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
            wrapper["storage"] = json!({
                "key": stored.key,
                "createRevision": stored.create_revision,
                "modRevision": stored.mod_revision,
                "version": stored.version,
                "size": stored.size,
            });
        }
        Ok(wrapper)
    }

    /// Prints an item, or adds it to the table.
    pub fn item(
        &mut self,
        event: Option<EventType>,
        item: &Item,
        terminal: &mut Terminal,
    ) -> anyhow::Result<()> {
        if let Some(data) = self.data() {
            if data == Data::Yaml && event.is_some() {
                terminal.line(PLAIN, "---");
            }
            terminal.lines(&data.text(&self.value(event, item)?)?);
        } else if !self.is_table() {
            let resource = &self.subject.resource;
            let kind = qualified(&resource.kind.to_lowercase(), &resource.group);
            terminal.line(PLAIN, &format!("{kind}/{}", item.name));
        } else {
            self.row(event, item)?;
        }
        Ok(())
    }

    fn row(&mut self, event: Option<EventType>, item: &Item) -> anyhow::Result<()> {
        let shows_namespace = self.subject.resource.namespaced && self.subject.namespace.is_empty();
        let is_shown =
            |column: &Column| column.priority == 0 || self.style.output == Some(Output::Wide);
        if !item.columns.is_empty() {
            let columns: Vec<Column> = serde_json::from_str(&item.columns)?;
            // Each call names its columns, and a changed CRD may have others.
            let is_news = !columns
                .iter()
                .map(|c| &c.name)
                .eq(self.columns.iter().map(|c| &c.name));
            if is_news && !self.style.no_headers {
                let mut titles = Vec::from_iter(event.map(|_| "EVENT".to_owned()));
                titles.extend(shows_namespace.then(|| "NAMESPACE".into()));
                titles.extend(
                    columns
                        .iter()
                        .filter(|c| is_shown(c))
                        .map(|c| c.name.to_uppercase()),
                );
                titles.extend(
                    item.storage
                        .iter()
                        .flat_map(|_| STORAGE_TITLES.map(String::from)),
                );
                self.table.row(BOLD, &titles);
            }
            self.columns = columns;
        }
        let mut cells = Vec::from_iter(event.map(|event| event_name(event).to_owned()));
        cells.extend(shows_namespace.then(|| item.namespace.clone()));
        let row = parse(item)?;
        for (index, _) in self.columns.iter().enumerate().filter(|(_, c)| is_shown(c)) {
            cells.push(match &row["cells"][index] {
                Value::String(text) => text.clone(),
                Value::Null => String::new(),
                other => other.to_string(),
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
        let style = match event {
            Some(EventType::Added) => GOOD,
            Some(EventType::Deleted) => BAD,
            _ => PLAIN,
        };
        self.table.row(style, &cells);
        Ok(())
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
