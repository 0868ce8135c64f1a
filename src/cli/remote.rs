//! The commands that ask a running sidecar, over its gRPC port.

mod changes;
mod check;
mod export;
mod get;
mod history;
mod past;
mod print;
mod resolve;
mod select;
mod server;
mod stats;
mod top;
mod verify;
mod watch;

use anyhow::Context;

use super::terminal::Terminal;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Print objects
    Get(get::Args),
    /// Print objects, and then their changes
    Watch(watch::Args),
    /// Print each held change of one object as a diff, with who made it
    History(history::Args),
    /// Print every held change, in order: what, by whom, and which fields
    Changes(changes::Args),
    /// Print manifests that `kubectl create -f` accepts, to bring back what was deleted
    Export(export::Args),
    /// Show why etcd is full, or busy
    Stats(stats::Args),
    /// Show who is loading the cluster now
    Top(top::Args),
    /// Compare the mirror with etcd now, and fail if they differ
    Check(check::Args),
    /// Compare every resource with your kube-apiserver, and fail if any object differs
    Verify(verify::Args),
}

pub fn run(command: Command) -> anyhow::Result<()> {
    let mut runtime = tokio::runtime::Builder::new_current_thread();
    let runtime = runtime
        .enable_all()
        .build()
        .context("cannot start the runtime")?;
    let mut terminal = Terminal::new();
    let outcome = runtime.block_on(async {
        match command {
            Command::Get(args) => get::run(args, &mut terminal).await,
            Command::Watch(args) => watch::run(args, &mut terminal).await,
            Command::History(args) => history::run(args, &mut terminal).await,
            Command::Changes(args) => changes::run(args, &mut terminal).await,
            Command::Export(args) => export::run(args, &mut terminal).await,
            Command::Stats(args) => stats::run(args, &mut terminal).await,
            Command::Top(args) => top::run(args, &mut terminal).await,
            Command::Check(args) => check::run(args, &mut terminal).await,
            Command::Verify(args) => verify::run(args, &mut terminal).await,
        }
    });
    outcome.and(terminal.finish())
}
