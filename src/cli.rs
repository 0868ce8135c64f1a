//! The command line: flags, configuration, subcommands and the wiring between modules.

mod config;
mod decode;
mod list;
mod logging;
mod remote;
mod serve;
mod terminal;

use std::process::ExitCode;

use clap::{CommandFactory, Parser, Subcommand};

/// A caching sidecar for etcd that answers Kubernetes list and watch requests
#[derive(Parser)]
#[command(name = "watchcache", version)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Mirror etcd and serve reads from the mirror
    Serve(Box<serve::Args>),
    #[command(flatten)]
    Remote(Box<remote::Command>),
    /// Print values from etcd as JSON
    Decode(decode::Args),
    /// Print a shell's completions; for bash, `source <(watchcache completion bash)`
    Completion { shell: clap_complete::Shell },
}

/// Runs the binary.
pub fn main() -> ExitCode {
    let outcome = match config::parse::<Cli>(std::env::args_os().collect()).command {
        Command::Serve(args) => serve::run(*args),
        Command::Remote(command) => remote::run(*command),
        Command::Completion { shell } => completion(shell),
        Command::Decode(args) => decode::run(args),
    };
    outcome.map_or_else(
        |error| {
            for line in format!("error: {error:#}").lines() {
                eprintln!("{}", terminal::printable(line));
            }
            ExitCode::FAILURE
        },
        |()| ExitCode::SUCCESS,
    )
}

fn completion(shell: clap_complete::Shell) -> anyhow::Result<()> {
    // clap_complete panics if it cannot write.
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut Cli::command(), "watchcache", &mut script);
    let mut terminal = terminal::Terminal::new();
    terminal.verbatim(&script);
    terminal.finish()
}
