//! What a start costs, on one etcd or on several in turns, so that a drift of the machine hits all.
//!
//! A virtual machine may give most of its free memory back to its host, and is then slow to touch
//! it again. A small start fits in what is left, and a large one does not. So a large start is set
//! against several small ones that stay running, and together need as much memory.

use std::time::Duration;

use support::{Etcd, Sidecar};

use crate::bench::Bench;
use crate::report::Figures;
use crate::usage::Usage;

const ROUNDS: usize = 5;

#[derive(Default, PartialEq, Eq, PartialOrd, Ord)]
struct Round {
    /// These three are means over the round's starts.
    wall: Duration,
    cpu: Duration,
    etcd_cpu: Duration,
    first_wall: Duration,
}

/// Each etcd comes with the number of sidecars that a round starts on it.
pub async fn measure<const N: usize>(bench: &Bench, etcds: [(&Etcd, u32); N]) -> [Figures; N] {
    let mut rounds = etcds.map(|_| Vec::new());
    bench.settle().await;
    for _ in 0..ROUNDS {
        for (&(etcd, starts), rounds) in etcds.iter().zip(&mut rounds) {
            rounds.push(round(bench, etcd, starts).await);
        }
    }
    rounds.map(figures)
}

async fn round(bench: &Bench, etcd: &Etcd, starts: u32) -> Round {
    let usage = Usage::of(etcd.process.pid());
    let (mut round, mut running) = (Round::default(), Vec::<Sidecar>::new());
    for _ in 0..starts {
        let before = usage.cpu();
        let (sidecar, server) = bench.unguarded_sidecar_on(etcd, &[]).await;
        round.wall += server.start_up / starts;
        round.cpu += server.usage.cpu() / starts;
        round.etcd_cpu += (usage.cpu() - before) / starts;
        if running.is_empty() {
            round.first_wall = server.start_up;
        }
        running.push(sidecar);
    }
    round
}

fn figures(mut rounds: Vec<Round>) -> Figures {
    let mut firsts = Vec::from_iter(rounds.iter().map(|round| round.first_wall));
    // etcd may have to read its file from disk for this one.
    let very_first = firsts[0];
    firsts.sort();
    rounds.sort();
    let median = &rounds[ROUNDS / 2];
    let name = format!("Start to first list, median of {ROUNDS} rounds: wall time");
    let figures = [
        (&*name, median.wall),
        ("That start's CPU", median.cpu),
        ("That start's CPU in etcd", median.etcd_cpu),
        (
            "Only each round's first start: wall time",
            firsts[ROUNDS / 2],
        ),
        ("The very first start: wall time", very_first),
    ];
    Vec::from_iter(figures.map(|(name, time)| (name.into(), time.into())))
}
