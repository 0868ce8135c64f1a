//! `make bench`: kube-apiserver and watchcache, measured by one client on one etcd in one run.

mod access;
mod backup;
mod baseline;
mod bench;
mod chart;
mod client;
mod clients;
mod data;
mod etcd_port;
mod fairness;
mod growth;
mod load;
mod pods;
mod programs;
mod protocols;
mod report;
mod rows;
mod shapes;
mod starts;
mod usage;

use std::path::PathBuf;

use clap::{Parser, ValueEnum};

use crate::baseline::Baseline;
use crate::bench::Bench;

/// Measures watchcache, and prints Markdown tables.
#[derive(Parser)]
struct Options {
    /// The tables to measure [default: all]
    tables: Vec<Table>,
    /// How many pods to store. The table of growth adds nine times as many
    #[arg(long, default_value_t = 20_000, value_parser = clap::value_parser!(u32).range(1000..=500_000))]
    pods: u32,
    /// Measure only the rows of the first table whose names hold this text, or one of several with | between them
    #[arg(
        long,
        value_name = "TEXT",
        default_value = "",
        hide_default_value = true
    )]
    rows: String,
    /// Where to draw the first table as SVG
    #[arg(long, value_name = "FILE", default_value = "target/performance.svg")]
    chart: PathBuf,
    /// Compare with this other build of watchcache, not with kube-apiserver
    #[arg(long, value_name = "FILE")]
    baseline: Option<PathBuf>,
    /// How often each of the two builds is measured
    #[arg(long, default_value_t = 5, requires = "baseline", value_parser = clap::value_parser!(u32).range(1..))]
    rounds: u32,
    /// `cargo bench` passes this
    #[arg(long = "bench", hide = true)]
    _bench: bool,
}

/// In the order in which they run: the later ones add to what etcd holds.
#[derive(Debug, Clone, Copy, PartialEq, ValueEnum)]
enum Table {
    /// Beside kube-apiserver
    Compare,
    /// HTTP/2, gRPC, indented JSON and gzip
    Protocols,
    /// Gets under RBAC, by review and from the mirror
    Access,
    /// The etcd port, beside etcd and its gRPC proxy
    EtcdPort,
    /// Custom resources and large ConfigMaps
    Data,
    /// Many watchers, many lists, and writes at full speed
    Load,
    /// A polite client beside one that lists on 200 connections
    Fairness,
    /// Ten times the pods
    Growth,
    /// Opening a backup of ten times the pods, beside restoring it
    Backup,
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> anyhow::Result<()> {
    let options = Options::parse();
    anyhow::ensure!(
        cfg!(target_os = "linux"),
        "the benchmark reads /proc, so it needs Linux"
    );
    rlimit::increase_nofile_limit(u64::MAX)?;
    if let Some(program) = &options.baseline {
        anyhow::ensure!(program.is_file(), "--baseline: {program:?} is not a file");
    }
    let run = async {
        let bench = Bench::start(options.pods).await;
        let chosen = |table: &&Table| options.tables.is_empty() || options.tables.contains(table);
        for &table in Table::value_variants().iter().filter(chosen) {
            if table == Table::Data {
                data::store(&bench).await;
            }
            match options.baseline.clone() {
                None => measure(&bench, table, &options).await?,
                Some(program) => {
                    let rounds = options.rounds;
                    compare(&bench, table, &options, Baseline { program, rounds }).await
                }
            }
            if table == Table::Data {
                data::remove(&bench).await;
            }
        }
        report::conditions(&bench).await;
        Ok(())
    };
    // Dropping the run stops the servers and removes their data.
    tokio::select! {
        biased;
        _ = tokio::signal::ctrl_c() => anyhow::bail!("interrupted"),
        outcome = run => outcome,
    }
}

async fn measure(bench: &Bench, table: Table, options: &Options) -> anyhow::Result<()> {
    match table {
        Table::Compare => {
            let results = rows::run(bench, &options.rows).await;
            std::fs::write(&options.chart, chart::draw(&results))?
        }
        Table::Protocols => protocols::run(bench).await,
        Table::Access => access::run(bench).await,
        Table::EtcdPort => etcd_port::run(bench).await,
        Table::Data => data::run(bench).await,
        Table::Load => load::run(bench).await,
        Table::Fairness => fairness::run(bench).await,
        Table::Growth => growth::run(bench).await,
        Table::Backup => backup::run(bench).await,
    }
    Ok(())
}

async fn compare(bench: &Bench, table: Table, options: &Options, baseline: Baseline) {
    if matches!(table, Table::Access | Table::Fairness | Table::Backup) {
        return eprintln!("Skipping a table that has no comparison with a baseline: {table:?}");
    }
    if table == Table::Growth {
        growth::fill(bench).await;
    }
    let figures = async || match table {
        Table::Protocols => report::firsts(protocols::measure(bench).await),
        Table::EtcdPort => etcd_port::figures(bench).await,
        Table::Data => data::figures(bench).await,
        Table::Load => load::figures(bench).await,
        Table::Growth => growth::figures(bench).await,
        _ => rows::figures(bench, &options.rows).await,
    };
    baseline.compare(bench, figures).await
}
