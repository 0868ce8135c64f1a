//! `watchcache get`.

use anyhow::ensure;
use serde_json::Value;
use tonic::Streaming;

use super::past::{self, Past};
use super::print::{Printer, Selection};
use crate::cli::terminal::{Data, Terminal, printable, progress};
use crate::inspect::past::Moment;
use crate::proto::v1::ListResponse;

const JSON_OPENING: &str = "{\n  \"apiVersion\": \"v1\",\n  \"items\": [";

#[derive(clap::Args)]
#[command(after_help = "Examples:
  watchcache get pods -A -l app=web
  watchcache get deploy web -n shop -o yaml
  watchcache get cm -n shop --show-storage
  watchcache get pods -n shop --at 10m")]
pub struct Args {
    #[command(flatten)]
    selection: Selection,
    /// The objects as they were: a revision, a duration such as 10m, or a time
    #[arg(long, value_name = "WHEN", value_parser = past::moment, help_heading = None)]
    at: Option<Moment>,
}

pub async fn run(args: Args, terminal: &mut Terminal) -> anyhow::Result<()> {
    let (mut printer, past) = args.selection.open_at(args.at).await?;
    let client = printer.client.clone();
    if let Some(past) = past {
        return look_back(&past, &mut printer, terminal).await;
    } else if let Some(name) = &printer.subject.name {
        let mut request = printer.query.get(name);
        (request.encoding, request.with_storage) = printer.wanted();
        let reply = client.stub().get(client.request(request)?).await;
        let item = reply.map_err(client.failed())?.into_inner().item;
        printer.item(None, &item.unwrap_or_default(), terminal)?;
    } else {
        let request = client.request(printer.list_request())?;
        let reply = client.stub().list(request).await.map_err(client.failed())?;
        list(reply.into_inner(), &mut printer, terminal).await?;
    }
    printer.table.print(terminal);
    Ok(())
}

/// A get cannot name an exact revision, so one object is a list with a selector on its name.
async fn look_back(
    past: &Past,
    printer: &mut Printer,
    terminal: &mut Terminal,
) -> anyhow::Result<()> {
    let names = printer.subject.resource.clone();
    let etcd = past.etcd_of(&names);
    let (revision, reach) = (past.revision(etcd)?, past::reach(&past.point(etcd)?.reach));
    let parts = past.list(printer.list_request(), revision).await;
    let mut parts = parts.map_err(|error| past.explain(error, &names))?;
    if let Some(name) = printer.subject.name.clone() {
        let mut items = Vec::new();
        while let Some(part) = parts.message().await.map_err(past.client.failed())? {
            items.extend(part.items);
        }
        let plural = &names.plural;
        ensure!(
            !items.is_empty(),
            "{plural} {name:?} not found at revision {revision}. {reach}"
        );
        printer.item(None, &items[0], terminal)?;
    } else {
        list(parts, printer, terminal).await?;
    }
    printer.table.print(terminal);
    terminal.flush();
    past::say(&format!("This was at revision {revision}. {reach}"));
    Ok(())
}

async fn list(
    mut parts: Streaming<ListResponse>,
    printer: &mut Printer,
    terminal: &mut Terminal,
) -> anyhow::Result<()> {
    let client = printer.client.clone();
    let mut list = printer.data().map(List::new);
    // Only a table keeps its reader waiting.
    let spinner = printer.is_table().then(|| progress("listing", None));
    let (mut revision, mut is_empty) = (String::new(), true);
    while terminal.is_open()
        && let Some(part) = parts.message().await.map_err(client.failed())?
    {
        revision = part.resource_version;
        is_empty &= part.items.is_empty();
        for item in &part.items {
            match &mut list {
                Some(list) => list.item(&printer.value(None, item)?, terminal)?,
                None => printer.item(None, item, terminal)?,
            }
        }
    }
    drop(spinner);
    match (list, &*printer.subject.namespace) {
        (Some(list), _) => list.end(&revision, terminal),
        _ if !is_empty => {}
        (None, "") => eprintln!("No resources found"),
        (None, name) => eprintln!("No resources found in {} namespace.", printable(name)),
    }
    Ok(())
}

/// kubectl's List, printed as its items come. JSON is left open unless the list ends well.
struct List {
    data: Data,
    /// Held back until it is known whether a comma follows.
    last: Option<String>,
}

impl List {
    fn new(data: Data) -> Self {
        Self { data, last: None }
    }

    fn item(&mut self, value: &Value, terminal: &mut Terminal) -> anyhow::Result<()> {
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

    fn end(self, revision: &str, terminal: &mut Terminal) {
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
