//! Structured logs on standard error.

mod queue;
mod rotation;

use std::io::{IsTerminal, stderr};

use tracing::level_filters::LevelFilter;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::prelude::*;

pub use self::queue::Queue;
pub use self::rotation::{RotatingFile, Rotation};
use crate::metrics;

const MOST_WAITING: usize = 1 << 20;

#[derive(Debug, Clone, Copy, clap::ValueEnum)]
pub enum Format {
    Text,
    Json,
}

#[derive(Debug, Clone, Copy, clap::ValueEnum)]
pub enum Level {
    Error,
    Warn,
    Info,
    /// Adds a line for each request
    Debug,
}

pub fn init(format: Format, level: Level) -> std::io::Result<Queue> {
    let queue = Queue::start("log", stderr(), MOST_WAITING, metrics::LOG_DROPS.clone())?;
    let writer = queue.clone();
    let level = match level {
        Level::Error => LevelFilter::ERROR,
        Level::Warn => LevelFilter::WARN,
        Level::Info => LevelFilter::INFO,
        Level::Debug => LevelFilter::DEBUG,
    };
    // Libraries stay at warnings: below that they log headers, and so tokens.
    let targets = Targets::new()
        .with_default(level.min(LevelFilter::WARN))
        .with_target("watchcache", level)
        .with_target(crate::net::access_log::TARGET, LevelFilter::INFO);
    let lines = tracing_subscriber::fmt::layer()
        .with_writer(move || writer.clone())
        .with_target(false);
    let lines = match format {
        Format::Text => lines
            .with_ansi(stderr().is_terminal() && std::env::var_os("NO_COLOR").is_none())
            .boxed(),
        Format::Json => lines.json().flatten_event(true).boxed(),
    };
    tracing_subscriber::registry()
        .with(lines)
        .with(targets)
        .init();
    Ok(queue)
}
