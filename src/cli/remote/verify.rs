//! `watchcache verify`: the sidecar's objects beside kube-apiserver's, each resource at one revision.

mod apiserver;
mod compare;
mod fields;
mod report;

use std::path::PathBuf;

use anyhow::bail;
use futures_util::{StreamExt, stream};

use self::apiserver::{Cluster, Listable};
use self::compare::{Fault, compare};
use self::fields::Ignore;
use self::report::{Left, Report};
use super::resolve::resources;
use super::server::Server;
use crate::cli::terminal::{Data, Terminal, printable, progress};
use crate::inspect::resources::Resources;

/// kube-apiserver takes about 0.1 s to confirm that its cache of a resource is current.
const RESOURCES_AT_ONCE: usize = 4;

#[derive(clap::Args)]
#[command(after_help = "Example:\n  watchcache verify --kubeconfig ~/.kube/config")]
pub struct Args {
    /// How to reach kube-apiserver. Its credentials are not sent to the sidecar
    #[arg(long, value_name = "FILE")]
    kubeconfig: PathBuf,
    /// The kubeconfig's context, if not its current one
    #[arg(long, value_name = "NAME")]
    context: Option<String>,
    /// Overlook differences at or below this JSONPath, such as .spec.containers[*].image; may be repeated
    #[arg(long, value_name = "PATH")]
    ignore: Vec<Ignore>,
    /// The format, if not text
    #[arg(short, long, value_name = "FORMAT")]
    output: Option<Data>,
    #[command(flatten)]
    server: Server,
}

pub async fn run(args: Args, terminal: &mut Terminal) -> anyhow::Result<()> {
    let client = args.server.client()?;
    let cluster = Cluster::new(&args.kubeconfig, args.context).await?;
    let Resources {
        resources: served,
        unreadable_groups,
    } = resources(&client).await?;
    let (listable, skipped) = cluster.discover().await?;
    let mut report = Report::new(skipped, &args.ignore);
    let outcome = async |resource: &Listable| {
        // Asking for a resource whose CRD is unreadable brings out the reason.
        let is_broken = unreadable_groups.contains(&resource.group);
        match is_broken || served.iter().any(|names| resource.is(names)) {
            true => compare(&cluster, &client, resource, &args.ignore).await,
            false => Err(Fault::Refused(format!(
                "watchcache does not serve it in {}: it is not in this etcd, is excluded, or needs conversion",
                resource.version
            ))),
        }
    };
    let mut outcomes = stream::iter(&listable)
        .map(outcome)
        .buffered(RESOURCES_AT_ONCE);
    let bar = progress("", Some(listable.len()));
    for resource in bar.wrap_iter(listable.iter()) {
        bar.set_message(printable(&resource.name()).into_owned());
        let Some(outcome) = outcomes.next().await else {
            break;
        };
        let (list, reason) = match outcome {
            Ok(compared) => {
                report.add(compared);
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
    let differing = report.differing();
    match (differing, report.failed.len()) {
        (0, 0) if report.compared.is_empty() => bail!("no resource could be compared"),
        (0, 0) => Ok(()),
        (0, failed) => bail!("the comparison failed for {failed} of the resources"),
        _ => bail!("watchcache and kube-apiserver differ in {differing} of the objects"),
    }
}
