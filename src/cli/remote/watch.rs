//! `watchcache watch`. It outlasts timeouts and restarts, and prints each event once.

use std::collections::HashSet;
use std::time::Duration;

use anyhow::bail;

use super::print::{Printer, Style};
use super::resolve::Subject;
use super::select::{Selectors, Target};
use super::server::Server;
use crate::backoff::Backoff;
use crate::cli::terminal::{Terminal, printable};
use crate::client::{self, Client, ErrorKind};
use crate::proto::v1::EventType;

const RETRY: Backoff = Backoff {
    first: Duration::from_millis(500),
    longest: Duration::from_secs(5),
};

#[derive(clap::Args)]
#[command(after_help = "Examples:
  watchcache watch pods -A
  watchcache watch cm/settings -n shop -o json --watch-only")]
pub struct Args {
    /// Print only changes, and not the present objects first
    #[arg(long)]
    watch_only: bool,
    /// Print the changes after this revision
    #[arg(long, value_name = "REVISION", value_parser = clap::value_parser!(i64).range(1..))]
    since: Option<i64>,
    #[command(flatten)]
    subject: Subject,
    #[command(flatten)]
    selectors: Selectors,
    #[command(flatten)]
    style: Style,
    #[command(flatten)]
    server: Server,
}

/// What has been printed.
struct Position {
    /// Every event up to here.
    complete: i64,
    /// And those of these objects in the next revision, within which a cut may fall.
    begun: HashSet<(String, String)>,
}

pub async fn run(args: Args, terminal: &mut Terminal) -> anyhow::Result<()> {
    let (client, mut printer) = (args.server.client()?, Printer::new(args.style, false)?);
    let subject = args.subject.resolve(&client).await?;
    let target = args.selectors.target(subject)?;
    let complete = match args.since {
        Some(revision) => revision,
        None => list(&client, &target, &mut printer, args.watch_only, terminal).await?,
    };
    let begun = HashSet::new();
    let mut position = Position { complete, begun };
    let mut failures = 0;
    while terminal.is_open() {
        let before = position.complete;
        let Err(error) = follow(&client, &target, &mut printer, &mut position, terminal).await
        else {
            continue;
        };
        let after = position.complete;
        match error.downcast_ref().map(client::Error::kind) {
            Some(ErrorKind::Unavailable) => {
                let why = printable(&error.to_string()).into_owned();
                eprintln!("warning: {why}; resuming after revision {after}");
                failures = if after > before { 0 } else { failures + 1 };
                tokio::time::sleep(RETRY.jittered(failures)).await;
            }
            Some(ErrorKind::Expired) => {
                bail!("the changes after revision {after} are lost: {error}")
            }
            _ => return Err(error),
        }
    }
    Ok(())
}

/// Prints the present objects, unless `silently`, and returns their revision.
async fn list(
    client: &Client,
    target: &Target,
    printer: &mut Printer,
    silently: bool,
    terminal: &mut Terminal,
) -> anyhow::Result<i64> {
    let mut request = printer.list_request(target);
    request.limit = silently.into();
    let reply = client.stub().list(client.request(request)?).await;
    let mut parts = reply.map_err(client.failed())?.into_inner();
    let mut revision = 0;
    while let Some(part) = parts.message().await.map_err(client.failed())? {
        revision = part.resource_version.parse()?;
        for item in part.items.iter().filter(|_| !silently) {
            printer.item(target, Some(EventType::Added), item, terminal)?;
        }
    }
    printer.flush(terminal);
    Ok(revision)
}

async fn follow(
    client: &Client,
    target: &Target,
    printer: &mut Printer,
    position: &mut Position,
    terminal: &mut Terminal,
) -> anyhow::Result<()> {
    let mut request = target.query.watch(position.complete);
    (request.encoding, request.with_storage) = printer.wanted();
    let reply = client.stub().watch(client.request(request)?).await;
    let mut events = reply.map_err(client.failed())?.into_inner();
    while terminal.is_open()
        && let Some(event) = events.message().await.map_err(client.failed())?
    {
        let revision: i64 = event.resource_version.parse()?;
        let complete = revision - i64::from(event.item.is_some());
        if complete > position.complete {
            position.complete = complete;
            position.begun.clear();
        }
        if let Some(item) = &event.item
            && position
                .begun
                .insert((item.namespace.clone(), item.name.clone()))
        {
            printer.item(target, Some(event.r#type()), item, terminal)?;
            printer.flush(terminal);
        }
    }
    Ok(())
}
