//! `watchcache top`.

use std::time::Duration;

use bytesize::ByteSize;
use clap::ValueEnum;

use super::server::{Server, read};
use crate::cli::terminal::{BAD, Data, NOTE, PLAIN, Table, Terminal};
use crate::inspect::top::{DEFAULT_ROWS, Load, MOST_MINUTES, MOST_ROWS, Order, Top};
use crate::proto::v1::TopRequest;
use crate::proto::v1::clients_client::ClientsClient;

const REFRESH: Duration = Duration::from_secs(2);
/// The heading, the titles, the row of the others, and the cursor's line.
const OTHER_LINES: u32 = 4;
const TITLES: [&str; 11] = [
    "USER",
    "VERB",
    "RESOURCE",
    "REQUESTS",
    "REFUSED",
    "WATCHES",
    "OBJECTS",
    "BYTES",
    "TIME",
    "BUSY",
    "USER AGENT",
];
/// On a screen, so that one long name does not push every row's figures out of sight.
const WIDEST_CELL: usize = 48;

#[derive(clap::Args)]
pub struct Args {
    /// The rows to show [default: 20, or what fits the terminal]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..=i64::from(MOST_ROWS)))]
    top: Option<u32>,
    /// How far back to count
    #[arg(long, value_name = "N", default_value_t = MOST_MINUTES, value_parser = clap::value_parser!(u32).range(1..=i64::from(MOST_MINUTES)))]
    minutes: u32,
    /// What to rank by
    #[arg(long, value_name = "COLUMN", default_value = "cost")]
    sort: Order,
    /// Print once, even on a terminal
    #[arg(long)]
    once: bool,
    /// The format, if not a table
    #[arg(short, long, value_name = "FORMAT")]
    output: Option<Data>,
    #[command(flatten)]
    server: Server,
}

pub async fn run(args: Args, terminal: &mut Terminal) -> anyhow::Result<()> {
    let client = args.server.client()?;
    let refreshes = terminal.is_screen() && !args.once && args.output.is_none();
    let sort = args.sort.to_possible_value().unwrap_or_default();
    let fetch = async || -> anyhow::Result<Top> {
        let fitting = terminal_size::terminal_size().filter(|_| refreshes);
        let fitting = fitting.map(|(_, height)| u32::from(height.0).saturating_sub(OTHER_LINES));
        let rows = args.top.or(fitting).unwrap_or(DEFAULT_ROWS);
        let request = TopRequest {
            top: rows.clamp(1, MOST_ROWS),
            minutes: args.minutes,
            sort: sort.get_name().to_owned(),
        };
        let reply = ClientsClient::new(client.channel())
            .top(client.request(request)?)
            .await;
        read(&client, reply)
    };
    let top = fetch().await?;
    if !refreshes {
        match args.output {
            Some(data) => terminal.lines(&data.text(&top)?),
            None => print(&top, usize::MAX, terminal),
        }
        return Ok(());
    }
    let mut latest = Ok(top);
    while terminal.is_open() {
        terminal.redraw(|terminal| match &latest {
            Ok(top) => print(top, WIDEST_CELL, terminal),
            Err(error) => terminal.line(BAD, &format!("Trying again: {error:#}")),
        });
        tokio::time::sleep(REFRESH).await;
        latest = fetch().await;
    }
    Ok(())
}

fn print(top: &Top, widest: usize, terminal: &mut Terminal) {
    let mut total = top.others;
    top.clients.iter().for_each(|row| total += row.load);
    let heading = format!(
        "In the last {}: {} requests, {} sent. Open watches: {}.",
        humantime::format_duration(Duration::from_secs(top.window_seconds)),
        total.usage.requests,
        ByteSize(total.usage.bytes),
        total.open_watches
    );
    terminal.line(PLAIN, &heading);
    let mut table = Table::titled(&TITLES);
    for row in &top.clients {
        let (client, refusals) = (&row.client, row.load.usage.refusals);
        let names = [&client.name(), &client.verb, &client.resource];
        let mut cells = Vec::from(names.map(|name| shortened(name, widest)));
        cells.extend(figures(&row.load));
        cells.push(client.user_agent.clone());
        table.row(if refusals > 0 { NOTE } else { PLAIN }, &cells);
    }
    if top.others != Load::default() {
        let mut cells = Vec::from(["(others)", "", ""].map(String::from));
        cells.extend(figures(&top.others));
        table.row(PLAIN, &cells);
    }
    table.print(terminal);
}

fn figures(
    Load {
        usage,
        open_watches,
    }: &Load,
) -> [String; 7] {
    [
        usage.requests.to_string(),
        usage.refusals.to_string(),
        open_watches.to_string(),
        usage.objects_examined.to_string(),
        ByteSize(usage.bytes).to_string(),
        format!("{:.3}s", usage.seconds),
        format!("{:.3}s", usage.busy_seconds),
    ]
}

/// Keeps the end, where the names of service accounts differ.
fn shortened(text: &str, widest: usize) -> String {
    match text.chars().count().saturating_sub(widest) {
        0 => text.to_owned(),
        over => "…".chars().chain(text.chars().skip(over + 1)).collect(),
    }
}
