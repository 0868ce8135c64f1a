//! Prints the results as Markdown, with what they were measured on.

use std::time::Duration;
use std::{fmt, thread};

use crate::bench::Bench;
use crate::usage::{proc_bytes, proc_field};

/// One measurement. Less is better.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Figure {
    Time(Duration),
    Bytes(u64),
}

/// The measurements of one server, by name.
pub type Figures = Vec<(String, Figure)>;

impl From<Duration> for Figure {
    fn from(time: Duration) -> Self {
        Self::Time(time)
    }
}

impl From<u64> for Figure {
    fn from(bytes: u64) -> Self {
        Self::Bytes(bytes)
    }
}

impl Figure {
    fn value(self) -> f64 {
        match self {
            Self::Time(time) => time.as_secs_f64(),
            Self::Bytes(bytes) => bytes as f64,
        }
    }
}

/// Three significant digits.
impl fmt::Display for Figure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let units = match self {
            Self::Time(_) => [(1.0, "s"), (1e-3, "ms"), (1e-6, "µs")],
            Self::Bytes(_) => [(1e9, "GB"), (1e6, "MB"), (1e3, "kB")],
        };
        let (size, unit) = units
            .into_iter()
            .find(|(size, _)| self.value() >= *size)
            .unwrap_or(units[2]);
        let number = self.value() / size;
        let decimals = usize::from(number < 100.0) + usize::from(number < 10.0);
        write!(f, "{number:.decimals$} {unit}")
    }
}

/// One row: the same thing, measured two ways.
pub struct Comparison {
    pub name: String,
    pub first: Figure,
    pub second: Figure,
}

impl Comparison {
    pub fn new(
        name: impl Into<String>,
        first: impl Into<Figure>,
        second: impl Into<Figure>,
    ) -> Self {
        Self {
            name: name.into(),
            first: first.into(),
            second: second.into(),
        }
    }

    pub fn ratio(&self) -> f64 {
        self.first.value() / self.second.value()
    }
}

/// The first figure of each row.
pub fn firsts(rows: Vec<Comparison>) -> Figures {
    rows.into_iter().map(|row| (row.name, row.first)).collect()
}

/// The last column is the first figure over the second.
pub fn table([subject, first, second]: [&str; 3], rows: &[Comparison]) {
    println!("\n| {subject} | {first} | {second} | Ratio |\n|---|--:|--:|--:|");
    for row in rows {
        let decimals = if row.ratio() < 2.0 { 2 } else { 1 };
        println!(
            "| {} | {} | {} | {:.decimals$}x |",
            row.name,
            row.first,
            row.second,
            row.ratio()
        );
    }
}

pub fn percentile(mut samples: Vec<Duration>, percent: usize) -> Duration {
    samples.sort();
    samples[samples.len() * percent / 100]
}

pub async fn conditions(bench: &Bench) {
    let etcd = bench.etcd.client().status().await.expect("etcd's status");
    println!(
        "\n{} pods of {} bytes in all; etcd {}; kube-apiserver {}.",
        bench.pods,
        bench.template.bytes(bench.pods),
        etcd.version(),
        bench.version,
    );
    println!(
        "{} cores of {} and {} GiB, shared by etcd, both servers and the client.",
        thread::available_parallelism().expect("the number of cores"),
        proc_field("cpuinfo", "model name").unwrap_or_else(|| std::env::consts::ARCH.to_owned()),
        proc_bytes("meminfo", "MemTotal").div_ceil(1 << 30),
    );
    if cfg!(debug_assertions) {
        println!("This is a debug build: its figures say nothing about watchcache's speed.");
    }
}
