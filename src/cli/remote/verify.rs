//! `watchcache verify`: the sidecar's objects beside kube-apiserver's, at one revision.

mod apiserver;
mod compare;
mod fields;

use std::path::PathBuf;

use anyhow::bail;
use serde::Serialize;

use self::apiserver::ApiServer;
use self::compare::{Compared, Fault, Side, compare};
use super::resolve::resources;
use super::server::Server;
use crate::cli::terminal::{BAD, Data, GOOD, NOTE, PLAIN, Table, Terminal, printable, progress};
use crate::inspect::resources::Resources;

#[derive(clap::Args)]
#[command(after_help = "Example:\n  watchcache verify --kubeconfig ~/.kube/config")]
pub struct Args {
    /// How to reach kube-apiserver. Its credentials are not sent to the sidecar
    #[arg(long, value_name = "FILE")]
    kubeconfig: PathBuf,
    /// The kubeconfig's context, if not its current one
    #[arg(long, value_name = "NAME")]
    context: Option<String>,
    /// The format, if not text
    #[arg(short, long, value_name = "FORMAT")]
    output: Option<Data>,
    #[command(flatten)]
    server: Server,
}

#[derive(Default, Serialize)]
struct Report {
    compared: Vec<Compared>,
    /// What one side does not serve, or not to this caller.
    skipped: Vec<Left>,
    /// What should have been compared, and could not be.
    failed: Vec<Left>,
}

#[derive(Serialize)]
struct Left {
    resource: String,
    reason: String,
}

pub async fn run(args: Args, terminal: &mut Terminal) -> anyhow::Result<()> {
    let client = args.server.client()?;
    let apiserver = ApiServer::new(&args.kubeconfig, args.context).await?;
    let Resources {
        resources: served,
        unreadable_groups,
    } = resources(&client).await?;
    let (listable, skipped) = apiserver.discover().await?;
    let mut report = Report {
        skipped,
        ..Report::default()
    };
    let bar = progress("", Some(listable.len()));
    let mut revision = None;
    for resource in bar.wrap_iter(listable.iter()) {
        bar.set_message(printable(&resource.name()).into_owned());
        // Asking for a resource whose CRD is unreadable brings out the reason.
        let is_broken = unreadable_groups.contains(&resource.group);
        let outcome = match is_broken || served.iter().any(|names| resource.is(names)) {
            true => compare(&apiserver, &client, resource, &mut revision).await,
            false => Err(Fault::Refused(format!(
                "watchcache does not serve it in {}: it is not in this etcd, is excluded, or needs conversion",
                resource.version
            ))),
        };
        let (list, reason) = match outcome {
            Ok(compared) => {
                report.compared.push(compared);
                continue;
            }
            Err(Fault::Refused(reason)) => (&mut report.skipped, reason),
            Err(Fault::Expired(reason) | Fault::Failed(reason)) => (&mut report.failed, reason),
        };
        let resource = resource.name();
        list.push(Left { resource, reason });
    }
    drop(bar);
    match args.output {
        Some(data) => terminal.lines(&data.text(&report)?),
        None => report.print(terminal),
    }
    let differing: usize = report.compared.iter().map(|r| r.differing.len()).sum();
    match (differing, report.failed.len()) {
        (0, 0) if report.compared.is_empty() => bail!("no resource could be compared"),
        (0, 0) => Ok(()),
        (0, failed) => bail!("the comparison failed for {failed} of the resources"),
        _ => bail!("watchcache and kube-apiserver differ in {differing} of the objects"),
    }
}

impl Report {
    fn print(&self, terminal: &mut Terminal) {
        let mut table = Table::default();
        for (style, what, list) in [
            (NOTE, "skipped", &self.skipped),
            (BAD, "failed", &self.failed),
        ] {
            for left in list {
                table.row(style, &[what, &left.resource, &left.reason]);
            }
        }
        table.print(terminal);
        for compared in &self.compared {
            for object in &compared.differing {
                let how = match object.only_in {
                    Some(Side::Apiserver) => "is only in kube-apiserver",
                    Some(Side::Watchcache) => "is only in watchcache",
                    None => "differs",
                };
                terminal.line(BAD, &format!("{} {} {how}", compared.resource, object.key));
                for field in &object.fields {
                    terminal.line(PLAIN, &format!("  {field}"));
                }
            }
        }
        let mut revisions = Vec::from_iter(self.compared.iter().map(|r| r.revision.to_string()));
        revisions.dedup();
        let objects: usize = self.compared.iter().map(|r| r.objects).sum();
        let differing: usize = self.compared.iter().map(|r| r.differing.len()).sum();
        let (resources, revisions) = (self.compared.len(), revisions.join(", then "));
        if resources > 0 {
            terminal.line(
                if differing == 0 { GOOD } else { BAD },
                &format!("Compared {objects} objects of {resources} resources at revision {revisions}: {differing} differ."),
            );
        }
    }
}
