//! `watchcache check`.

use anyhow::bail;

use super::resolve::qualified;
use super::server::{Server, ask};
use crate::checker::{Round, Verdict};
use crate::cli::terminal::{BAD, Data, GOOD, NOTE, PLAIN, Table, Terminal, progress};
use crate::proto::v1::CheckRequest;

#[derive(clap::Args)]
pub struct Args {
    /// The format, if not a table
    #[arg(short, long, value_name = "FORMAT")]
    output: Option<Data>,
    #[command(flatten)]
    server: Server,
}

pub async fn run(args: Args, terminal: &mut Terminal) -> anyhow::Result<()> {
    let (client, request) = (args.server.client()?, CheckRequest::default());
    let spinner = progress("comparing the mirror with etcd", None);
    let round: Round = ask(&client, async |stub, r| stub.check(r).await, request).await?;
    drop(spinner);
    match args.output {
        Some(data) => terminal.lines(&data.text(&round)?),
        None => print(&round, terminal),
    }
    let error = round.resources.iter().find_map(|row| row.error.as_deref());
    match round.status {
        Verdict::Success => Ok(()),
        Verdict::Failure => bail!("the mirror differed from etcd, and is no longer served"),
        _ => bail!("the round could not finish: {}", error.unwrap_or_default()),
    }
}

/// Resources that agree in being empty are only counted.
fn print(round: &Round, terminal: &mut Terminal) {
    let mut table = Table::titled(&["RESOURCE", "REVISION", "ITEMS", "MIRROR", "ETCD", "STATUS"]);
    for row in &round.resources {
        let style = match row.status {
            Verdict::Success if row.items == 0 => continue,
            Verdict::Success => PLAIN,
            Verdict::Failure => BAD,
            _ => NOTE,
        };
        let status = match &row.error {
            Some(error) => format!("error: {error}"),
            None if row.status == Verdict::Failure && row.mirror_digest == row.etcd_digest => {
                "failure: the values differ".into()
            }
            None => row.status.as_str().into(),
        };
        let (name, items) = (qualified(&row.resource, &row.group), row.items.to_string());
        let cells = [
            &name,
            &row.resource_version,
            &items,
            &row.mirror_digest,
            &row.etcd_digest,
            &status,
        ];
        table.row(style, &cells);
    }
    table.print(terminal);
    for key in round.resources.iter().flat_map(|row| &row.differing_keys) {
        terminal.line(BAD, &format!("differs: {key}"));
    }
    if round.status == Verdict::Success {
        let keys: usize = round.resources.iter().map(|row| row.items).sum();
        terminal.line(GOOD, &format!("The mirror equals etcd in all {keys} keys."));
    }
}
