//! `watchcache get`.

mod sort;
mod source;

use anyhow::ensure;
use serde_json::Value;

use self::sort::SortBy;
use self::source::Source;
use super::past::{self, Past};
use super::print::{Output, Printer, Style, fill};
use super::resolve::{Subjects, resources};
use super::select::{Selectors, Target};
use super::server::Server;
use crate::cli::list::{self, List};
use crate::cli::terminal::{Terminal, progress};
use crate::inspect::past::Moment;
use crate::proto::v1::Item;

#[derive(clap::Args)]
#[command(after_help = "Examples:
  watchcache get pods -A -l app=web
  watchcache get deploy web -n shop -o yaml
  watchcache get deploy,svc -n shop --show-labels
  watchcache get pods -A --sort-by .spec.nodeName -o custom-columns=NAME:.metadata.name,NODE:.spec.nodeName
  watchcache get cm -n shop --show-storage
  watchcache get pods -n shop --at 10m")]
pub struct Args {
    #[command(flatten)]
    subjects: Subjects,
    #[command(flatten)]
    selectors: Selectors,
    #[command(flatten)]
    style: Style,
    /// Sort by the value at this path, such as .metadata.creationTimestamp
    #[arg(long, value_name = "PATH", value_parser = SortBy::parse)]
    sort_by: Option<SortBy>,
    /// The objects as they were: a revision, a duration such as 10m, or a time
    #[arg(long, value_name = "WHEN", value_parser = past::moment)]
    at: Option<Moment>,
    #[command(flatten)]
    server: Server,
}

/// An item that waits for the others: to be sorted, or until it is known how names are shown.
struct Held<'a> {
    target: &'a Target,
    item: Item,
    key: Value,
}

/// Where the items go.
enum Sink {
    /// Each is printed by itself.
    Items,
    List(List),
    /// Into one list, for a template.
    Values(Vec<Value>),
}

/// As in kubectl, a target that is refused or absent fails the command, but the others are printed.
pub async fn run(args: Args, terminal: &mut Terminal) -> anyhow::Result<()> {
    let mut printer = Printer::new(args.style, args.sort_by.is_some())?;
    let (source, targets) = resolve(args.server, &args.subjects, &args.selectors, args.at).await?;
    let moments = source.moments(&targets)?;
    let mut sink = Sink::new(&printer, &targets);
    let holds = printer.is_table() || args.sort_by.is_some();
    let spinner = holds.then(|| progress("listing", None));
    let (mut held, mut answered, mut faults) = (Vec::new(), Vec::new(), Vec::new());
    let (mut revision, mut is_empty) = (String::new(), true);
    for target in &targets {
        let mut answer = match source.open(target, &printer).await {
            Ok(answer) => answer,
            Err(fault) => {
                faults.push(format!("{fault:#}"));
                continue;
            }
        };
        answered.push(&target.resource);
        while terminal.is_open()
            && let Some(part) = source.next(&mut answer).await?
        {
            // Several lists have no one revision.
            if targets.len() == 1 {
                revision = part.resource_version;
            }
            is_empty &= part.items.is_empty();
            for item in part.items {
                let key = match &args.sort_by {
                    Some(path) => path.key(&printer.object(&item)?, &item.name)?,
                    None => Value::Null,
                };
                match holds {
                    true => held.push(Held { target, item, key }),
                    false => sink.item(&mut printer, target, &item, terminal)?,
                }
            }
        }
    }
    drop(spinner);
    if args.sort_by.is_some() {
        arrange(&mut held, printer.is_table())?;
    }
    printer.shows_kind = answered.iter().any(|resource| *resource != answered[0]);
    for Held { target, item, .. } in held {
        sink.item(&mut printer, target, &item, terminal)?;
    }
    if !answered.is_empty() {
        sink.end(&mut printer, &revision, terminal)?;
        let is_silent = printer.is_table() || matches!(printer.output(), Some(Output::Name));
        if is_empty && is_silent && faults.is_empty() {
            let is_in_one = |it: &Target| it.resource.namespaced && !it.shows_namespace;
            past::say(&match targets.iter().all(is_in_one) {
                true => format!(
                    "No resources found in {} namespace.",
                    args.subjects.namespace
                ),
                false => "No resources found".into(),
            });
        }
        moments.iter().for_each(|sentence| past::say(sentence));
    }
    ensure!(faults.is_empty(), "{}", faults.join("\nerror: "));
    Ok(())
}

/// With a moment, a resource may be one that has since been deleted.
async fn resolve(
    server: Server,
    subjects: &Subjects,
    selectors: &Selectors,
    moment: Option<Moment>,
) -> anyhow::Result<(Source, Vec<Target>)> {
    let client = server.client()?;
    let (names, past) = if moment.is_some() {
        let namespace = Some(&*subjects.namespace).filter(|_| !selectors.all_namespaces);
        let past = Past::locate(client.clone(), moment, namespace.unwrap_or_default()).await?;
        (past.names(), Some(past))
    } else {
        (resources(&client).await?.resources, None)
    };
    let targets = selectors.targets(subjects.among(&names)?)?;
    Ok((Source { client, past }, targets))
}

/// Sorts each table by itself, or else all items together.
fn arrange(held: &mut [Held], are_tables: bool) -> anyhow::Result<()> {
    ensure!(
        held.len() < 2 || held.iter().any(|it| !it.key.is_null()),
        "no object has a value at the path of --sort-by"
    );
    for group in held.chunk_by_mut(|a, b| !are_tables || a.target.resource == b.target.resource) {
        // They must stay with whichever row comes first.
        let columns = std::mem::take(&mut group[0].item.columns);
        sort::sort(group, |it| &it.key);
        group[0].item.columns = columns;
    }
    Ok(())
}

impl Sink {
    fn new(printer: &Printer, targets: &[Target]) -> Self {
        match (printer.output(), targets) {
            (_, [Target { name: Some(_), .. }]) => Self::Items,
            (Some(Output::Data(data)), _) => Self::List(List::new(*data)),
            (Some(Output::JsonPath(_)), _) => Self::Values(Vec::new()),
            _ => Self::Items,
        }
    }

    fn item(
        &mut self,
        printer: &mut Printer,
        target: &Target,
        item: &Item,
        terminal: &mut Terminal,
    ) -> anyhow::Result<()> {
        match self {
            Self::Items => printer.item(target, None, item, terminal)?,
            Self::List(list) => list.item(&printer.value(None, item)?, terminal)?,
            Self::Values(values) => values.push(printer.value(None, item)?),
        }
        Ok(())
    }

    fn end(
        self,
        printer: &mut Printer,
        revision: &str,
        terminal: &mut Terminal,
    ) -> anyhow::Result<()> {
        match (self, printer.output()) {
            (Self::List(list), _) => list.end(revision, terminal),
            (Self::Values(values), Some(Output::JsonPath(template))) => {
                terminal.values(&fill(template, &list::whole(values, revision))?);
            }
            _ => printer.custom_titles(None),
        }
        printer.flush(terminal);
        Ok(())
    }
}
