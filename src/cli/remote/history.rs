//! `watchcache history`.

use anyhow::Context;

use super::resolve::Subject;
use super::server::{Server, ask};
use crate::cli::terminal::{BAD, BOLD, Data, GOOD, NOTE, PLAIN, Terminal};
use crate::inspect::history::{History, Reach};
use crate::proto::v1::HistoryRequest;

#[derive(clap::Args)]
#[command(after_help = "Example:\n  watchcache history deploy web -n shop")]
pub struct Args {
    #[command(flatten)]
    subject: Subject,
    /// The format, if not text
    #[arg(short, long, value_name = "FORMAT")]
    output: Option<Data>,
    #[command(flatten)]
    server: Server,
}

pub async fn run(args: Args, terminal: &mut Terminal) -> anyhow::Result<()> {
    let client = args.server.client()?;
    let subject = args.subject.resolve(&client).await?;
    let request = HistoryRequest {
        group: subject.resource.group,
        version: subject.resource.version,
        resource: subject.resource.plural,
        namespace: subject.namespace,
        name: subject
            .name
            .context("name one object: watchcache history RESOURCE NAME")?,
    };
    let history: History = ask(&client, async |stub, r| stub.history(r).await, request).await?;
    if let Some(data) = args.output {
        terminal.lines(&data.text(&history)?);
        return Ok(());
    }
    for change in &history.changes {
        let by = change.manager.as_ref().map(|name| format!(" by {name}"));
        let time = change.time.as_ref().map(|time| format!(", {time}"));
        let (kind, revision) = (&change.kind, change.revision);
        let title = format!(
            "{kind} at revision {revision}{}{}",
            time.unwrap_or_default(),
            by.unwrap_or_default()
        );
        terminal.line(BOLD, &title);
        match &change.error {
            Some(error) => terminal.line(NOTE, &format!("no diff: {error}")),
            None if change.diff.is_empty() => terminal.line(NOTE, "no field changed"),
            None => {}
        }
        for line in change.diff.lines() {
            let style = match line.as_bytes() {
                [b'+', ..] => GOOD,
                [b'-', ..] => BAD,
                [b'@', ..] => NOTE,
                _ => PLAIN,
            };
            terminal.line(style, line);
        }
        terminal.line(PLAIN, "");
    }
    if history.changes.is_empty() {
        terminal.line(PLAIN, &format!("{} has no change in history.", history.key));
    }
    if history.omitted > 0 {
        let text = format!(
            "{} older changes are left out for their size.",
            history.omitted
        );
        terminal.line(NOTE, &text);
    }
    terminal.line(PLAIN, &reach(&history.reach));
    Ok(())
}

pub fn reach(reach: &Reach) -> String {
    let since = reach
        .oldest_time
        .as_ref()
        .map(|time| format!("; its first change came at {time}"));
    format!(
        "History reaches from revision {} to {}{}.",
        reach.oldest_revision,
        reach.revision,
        since.unwrap_or_default()
    )
}
