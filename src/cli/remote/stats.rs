//! `watchcache stats`.

use bytesize::ByteSize;

use super::history::reach;
use super::server::{Server, ask};
use crate::cli::terminal::{Data, NOTE, PLAIN, Table, Terminal, progress};
use crate::inspect::stats::{DEFAULT_TOP, MOST_TOP, Stats, Usage};
use crate::proto::v1::StatsRequest;

#[derive(clap::Args)]
pub struct Args {
    /// The rows of each ranking
    #[arg(long, value_name = "N", default_value_t = DEFAULT_TOP, value_parser = clap::value_parser!(u32).range(1..=i64::from(MOST_TOP)))]
    top: u32,
    /// The format, if not tables
    #[arg(short, long, value_name = "FORMAT")]
    output: Option<Data>,
    #[command(flatten)]
    server: Server,
}

pub async fn run(args: Args, terminal: &mut Terminal) -> anyhow::Result<()> {
    let (client, request) = (args.server.client()?, StatsRequest { top: args.top });
    let spinner = progress("counting", None);
    let stats: Stats = ask(&client, async |stub, r| stub.stats(r).await, request).await?;
    drop(spinner);
    match args.output {
        Some(data) => terminal.lines(&data.text(&stats)?),
        None => print(&stats, terminal),
    }
    Ok(())
}

fn print(stats: &Stats, terminal: &mut Terminal) {
    let resources = stats
        .resources
        .iter()
        .map(|row| usage(&row.name, row.usage));
    let resources = resources.chain([usage("(all keys)", stats.total)]);
    section(
        terminal,
        ["RESOURCE", "KEYS", "BYTES", "CHANGES"],
        resources,
    );

    let largest = stats
        .largest
        .iter()
        .map(|row| [row.location.key.clone(), size(row.bytes)]);
    section(terminal, ["LARGEST", "BYTES"], largest);

    let rewritten = stats.most_rewritten.iter().map(|row| {
        let version = Some(row.version).filter(|&version| version > 0);
        [
            row.location.key.clone(),
            row.changes.to_string(),
            version.map_or("deleted".into(), |version| version.to_string()),
            row.writers.join(","),
        ]
    });
    section(
        terminal,
        ["MOST REWRITTEN", "CHANGES", "VERSION", "WRITERS"],
        rewritten,
    );

    let unowned = stats.unowned.iter().map(|row| usage(&row.name, row.usage));
    section(
        terminal,
        ["OF NO RESOURCE", "KEYS", "BYTES", "CHANGES"],
        unowned,
    );

    let lagging = stats.lagging_watchers.iter().map(|row| {
        let waited = row.seconds_behind.map(|seconds| format!("{seconds}s"));
        let waited = waited.unwrap_or_else(|| "beyond history".into());
        [
            row.location.key.clone(),
            row.revisions_behind.to_string(),
            waited,
        ]
    });
    section(
        terminal,
        ["LAGGING WATCHER OF", "REVISIONS", "BEHIND"],
        lagging,
    );

    terminal.line(
        PLAIN,
        &format!("Lagging watchers: {}.", stats.lagging_watcher_count),
    );
    terminal.line(
        PLAIN,
        &format!("CHANGES counts those in history. {}", reach(&stats.reach)),
    );
    if !stats.excluded.is_empty() {
        terminal.line(
            NOTE,
            &format!("Excluded, and not counted: {}", stats.excluded.join(" ")),
        );
    }
}

fn section<const N: usize>(
    terminal: &mut Terminal,
    titles: [&str; N],
    rows: impl Iterator<Item = [String; N]>,
) {
    let mut rows = rows.peekable();
    if rows.peek().is_some() {
        let mut table = Table::titled(&titles);
        rows.for_each(|row| table.row(PLAIN, &row));
        table.print(terminal);
        terminal.line(PLAIN, "");
    }
}

fn usage(name: &str, usage: Usage) -> [String; 4] {
    [
        name.into(),
        usage.keys.to_string(),
        size(usage.bytes),
        usage.changes.to_string(),
    ]
}

fn size(bytes: usize) -> String {
    ByteSize(bytes as u64).to_string()
}
