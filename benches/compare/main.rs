//! `make bench`: kube-apiserver and watchcache, measured by one client on one etcd in one run.

mod bench;
mod pods;
mod report;
mod rows;
mod usage;

use clap::Parser;

use crate::bench::Bench;
use crate::rows::ROWS;

/// Compares watchcache with kube-apiserver, and prints a Markdown table.
#[derive(Parser)]
struct Options {
    /// Measure only the rows whose names contain one of these, in any case
    rows: Vec<String>,
    /// How many pods to store
    #[arg(long, default_value_t = 20_000, value_parser = clap::value_parser!(u32).range(1..=5_000_000))]
    pods: u32,
    /// `cargo bench` passes this
    #[arg(long = "bench", hide = true)]
    _bench: bool,
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> anyhow::Result<()> {
    let options = Options::parse();
    anyhow::ensure!(
        cfg!(target_os = "linux"),
        "the benchmark reads /proc, so it needs Linux"
    );
    let matches =
        |name: &str, filter: &String| name.to_lowercase().contains(&filter.to_lowercase());
    let names: Vec<_> = ROWS.iter().map(|row| row.name).collect();
    for filter in &options.rows {
        let known = names.iter().any(|name| matches(name, filter));
        anyhow::ensure!(
            known,
            "no row matches {filter:?}; the rows are:\n{}",
            names.join("\n")
        );
    }
    let chosen =
        |name| options.rows.is_empty() || options.rows.iter().any(|filter| matches(name, filter));

    let run = async {
        let bench = Bench::start(options.pods).await;
        let mut results = Vec::new();
        for row in ROWS.iter().filter(|row| chosen(row.name)) {
            eprintln!("Measuring: {}", row.name);
            let apiserver = (row.measure)(&bench, &bench.apiserver).await;
            let sidecar = (row.measure)(&bench, &bench.sidecar).await;
            results.push((row.name, apiserver, sidecar));
        }
        eprintln!("Comparing the two servers' answers");
        pods::compare(&bench).await;
        report::print(&bench, &results).await;
    };
    // Dropping the run stops the servers and removes their data.
    tokio::select! {
        biased;
        _ = tokio::signal::ctrl_c() => anyhow::bail!("interrupted"),
        () = run => Ok(()),
    }
}
