//! The command line: flags, configuration, subcommands and the wiring between modules.

mod config;
mod decode;
mod logging;
mod serve;

use std::process::ExitCode;

use clap::{Parser, Subcommand};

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
    /// Print a value from etcd as JSON
    Decode(decode::Args),
}

/// Runs the binary.
pub fn main() -> ExitCode {
    let outcome = match config::parse::<Cli>(std::env::args_os().collect()).command {
        Command::Serve(args) => serve::run(*args),
        Command::Decode(args) => decode::run(args),
    };
    outcome.map_or_else(
        |error| {
            eprintln!("error: {error:#}");
            ExitCode::FAILURE
        },
        |()| ExitCode::SUCCESS,
    )
}
