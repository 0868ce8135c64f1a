//! `watchcache changes`.

use anyhow::{bail, ensure};
use serde::Serialize;

use super::past::{self, Past, say};
use super::resolve::find;
use super::server::{Server, read};
use crate::cli::terminal::{BAD, Data, GOOD, NOTE, PLAIN, Table, Terminal, progress};
use crate::inspect::changes::{Listed, Page};
use crate::inspect::history::Reach;
use crate::inspect::past::Moment;
use crate::proto::v1::ChangesRequest;

/// A row names this many fields, and counts the rest.
const FIELDS_IN_A_ROW: usize = 5;

#[derive(clap::Args)]
#[command(after_help = "Examples:
  watchcache changes --since 10m
  watchcache changes deploy -n shop --since 4711")]
pub struct Args {
    /// A plural, a singular, a short name or a kind [default: all that you may list and watch]
    resource: Option<String>,
    /// The namespace [default: all]
    #[arg(short, long, value_parser = clap::builder::NonEmptyStringValueParser::new())]
    namespace: Option<String>,
    /// Only what followed this: a duration such as 10m, a time, or a revision [default: all of history]
    #[arg(long, value_name = "WHEN")]
    since: Option<Moment>,
    /// List heartbeats too, instead of counting them
    #[arg(long)]
    heartbeats: bool,
    /// The format, if not a table
    #[arg(short, long, value_name = "FORMAT")]
    output: Option<Data>,
    #[command(flatten)]
    server: Server,
}

#[derive(Default, Serialize)]
struct Report {
    /// That of the first etcd that was asked.
    #[serde(flatten)]
    reach: Option<Reach>,
    changes: Vec<Listed>,
    heartbeats: usize,
    forbidden: Vec<String>,
    undecided: Vec<String>,
    excluded: Vec<String>,
}

pub async fn run(args: Args, terminal: &mut Terminal) -> anyhow::Result<()> {
    let mut request = ChangesRequest {
        namespace: args.namespace.unwrap_or_default(),
        heartbeats: args.heartbeats,
        ..ChangesRequest::default()
    };
    let past = Past::locate(args.server.client()?, args.since, &request.namespace).await?;
    let mut etcds = 0..past.located.points.len();
    if let Some(typed) = &args.resource {
        ensure!(
            !typed.contains('/'),
            "name a resource; for one object, use `watchcache history {typed}`"
        );
        let all = past.names();
        let names = find(&all, typed)?;
        (request.group, request.resource) = (names.group.clone(), names.plural.clone());
        if !names.namespaced {
            request.namespace.clear();
        }
        etcds = past.etcd_of(names)..past.etcd_of(names) + 1;
    } else if past.is_revision() && etcds.len() > 1 {
        say(
            "warning: the resources of --etcd-servers-overrides have revisions of their own, and are left out; name one, or give --since a time",
        );
        etcds = 0..1;
    }

    let (mut report, spinner) = (Report::default(), progress("reading history", None));
    for etcd in etcds.clone() {
        let warning = gather(&past, etcd, request.clone(), &mut report).await?;
        spinner.suspend(|| warning.iter().for_each(|it| say(&format!("warning: {it}"))));
    }
    drop(spinner);
    if etcds.len() > 1 {
        report.changes.sort_by(|a, b| a.time.cmp(&b.time));
    }
    match args.output {
        Some(data) => terminal.lines(&data.text(&report)?),
        None => print(&report, terminal),
    }
    Ok(())
}

/// Adds the changes of one etcd. Returns a warning if they begin later than was asked.
async fn gather(
    past: &Past,
    etcd: usize,
    mut request: ChangesRequest,
    report: &mut Report,
) -> anyhow::Result<Option<String>> {
    let (point, client) = (past.point(etcd)?, &past.client);
    request.etcd = etcd as u32;
    request.after = past.moment.and(point.at).unwrap_or(0);
    request.through = point.reach.revision;
    ensure!(
        request.after <= request.through,
        past::too_new(&point.reach)
    );
    let ask = async |request: &ChangesRequest| {
        let request = client.request(request.clone())?;
        read::<Page>(client, past::stub(client).changes(request).await)
    };
    let mut page = ask(&request).await?;
    let oldest = page.reach.oldest_revision;
    let warning = match page.reach.oldest_in_backup {
        _ if page.after == request.after.max(1) => None,
        Some(first) if first < oldest => Some(format!(
            "the backup's changes up to revision {oldest} are not loaded; raise --history-size"
        )),
        _ => past.moment.map(|_| past::too_short(&page.reach)),
    };
    report.reach.get_or_insert(page.reach.clone());
    report.forbidden.append(&mut page.forbidden);
    report.undecided.append(&mut page.undecided);
    report.excluded.append(&mut page.excluded);
    loop {
        report.changes.append(&mut page.changes);
        report.heartbeats += page.heartbeats;
        if page.through >= request.through {
            return Ok(warning);
        }
        request.after = page.through;
        page = ask(&request).await?;
        if page.after != request.after || page.through <= page.after {
            bail!(
                "history has dropped changes while they were read; try again, or give a later --since"
            );
        }
    }
}

fn print(report: &Report, terminal: &mut Terminal) {
    let titles = [
        "TIME",
        "REVISION",
        "TYPE",
        "NAMESPACE",
        "OBJECT",
        "MANAGER",
        "FIELDS",
    ];
    let first = usize::from(report.changes.iter().all(|it| it.time.is_none()));
    let mut table = Table::titled(&titles[first..]);
    for change in &report.changes {
        let or_dash = |text: &Option<String>| text.clone().unwrap_or("-".into());
        let cells = [
            or_dash(&change.time),
            change.revision.to_string(),
            change.kind.clone(),
            or_dash(&change.namespace),
            format!("{}/{}", change.resource, change.name),
            or_dash(&change.manager),
            fields(change),
        ];
        let style = match &*change.kind {
            "ADDED" => GOOD,
            "DELETED" => BAD,
            _ => PLAIN,
        };
        table.row(style, &cells[first..]);
    }
    match report.changes.is_empty() {
        true => terminal.line(PLAIN, "No changes found."),
        false => table.print(terminal),
    }
    terminal.line(PLAIN, "");
    if report.heartbeats > 0 {
        let count = report.heartbeats;
        let text = format!("Heartbeats, such as Leases: {count}. --heartbeats lists them.");
        terminal.line(PLAIN, &text);
    }
    for (names, why) in [
        (&report.forbidden, "you may not list and watch them"),
        (
            &report.undecided,
            "kube-apiserver cannot be asked whether you may read them",
        ),
        (&report.excluded, "they are in --exclude-resources"),
    ] {
        if !names.is_empty() {
            terminal.line(NOTE, &format!("Left out, since {why}: {}", names.join(" ")));
        }
    }
    if let Some(reach) = &report.reach {
        terminal.line(PLAIN, &past::reach(reach));
    }
}

fn fields(change: &Listed) -> String {
    let named = &change.fields[..change.fields.len().min(FIELDS_IN_A_ROW)];
    match change.fields.len() - named.len() + change.more_fields {
        _ if change.is_unreadable => "(encrypted or unreadable)".into(),
        0 => named.join(" "),
        more => format!("{} and {more} more", named.join(" ")),
    }
}
