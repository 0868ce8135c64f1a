//! Prints the results as Markdown, with what they were measured on.

use std::time::Duration;
use std::{fmt, thread};

use crate::bench::Bench;
use crate::usage::{proc_bytes, proc_field};

/// One measurement. Less is better.
#[derive(Clone, Copy)]
pub enum Figure {
    Time(Duration),
    Bytes(u64),
}

impl Figure {
    fn value(self) -> f64 {
        match self {
            Self::Time(time) => time.as_secs_f64(),
            Self::Bytes(bytes) => bytes as f64,
        }
    }
}

impl fmt::Display for Figure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Time(time) => write!(f, "{time:.2?}"),
            Self::Bytes(_) => write!(f, "{:.0} MB", self.value() / 1e6),
        }
    }
}

/// Each result is a row's name, kube-apiserver's figure, and watchcache's.
pub async fn print(bench: &Bench, results: &[(&str, Figure, Figure)]) {
    let version = bench.apiserver.http.get("/version").await.json();
    let version = version["gitVersion"]
        .as_str()
        .expect("kube-apiserver's version");
    println!("\n| Work | kube-apiserver {version} | watchcache | Ratio |\n|---|--:|--:|--:|");
    for (name, apiserver, sidecar) in results {
        println!(
            "| {name} | {apiserver} | {sidecar} | {:.1}x |",
            apiserver.value() / sidecar.value()
        );
    }

    let etcd = bench.etcd.client().status().await.expect("etcd's status");
    println!(
        "\n{} pods of {} bytes each in etcd {}. HTTP/1.1 over TLS on loopback; kube-apiserver \
         checks an administrator's token, and watchcache checks none.",
        bench.pods,
        bench.pod_bytes,
        etcd.version(),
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
