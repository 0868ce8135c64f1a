//! This build beside another, to see whether a change has made anything slower.
//!
//! The two take turns, each time in a new process, so that a drift of the machine hits both.

use std::path::PathBuf;

use crate::bench::Bench;
use crate::report::{Comparison, Figure, Figures};

pub struct Baseline {
    pub program: PathBuf,
    pub rounds: u32,
}

impl Baseline {
    /// Prints the median and the range of each figure, for both builds. A busy machine only adds
    /// to a time, so the ratio of the least figures is the steadier one.
    pub async fn compare(&self, bench: &Bench, measure: impl AsyncFn() -> Figures) {
        let (mut theirs, mut ours) = (Vec::new(), Vec::new());
        for round in 0..self.rounds {
            eprintln!("Round {} of {}", round + 1, self.rounds);
            for is_ours in [round % 2 == 0, round % 2 != 0] {
                bench.settle().await;
                bench
                    .program
                    .replace((!is_ours).then(|| self.program.clone()));
                let figures = measure().await;
                if is_ours { &mut ours } else { &mut theirs }.push(figures);
            }
        }
        println!("\n| Work | This build | The baseline | Medians | Least |\n|---|--:|--:|--:|--:|");
        for (row, (name, _)) in ours[0].iter().enumerate() {
            let [ours, theirs] = [&ours, &theirs].map(|rounds| sorted(rounds, row));
            let ratio = |index: usize| Comparison::new("", ours[index], theirs[index]).ratio();
            println!(
                "| {name} | {} | {} | {:.2}x | {:.2}x |",
                median_and_range(&ours),
                median_and_range(&theirs),
                ratio(ours.len() / 2),
                ratio(0),
            );
        }
    }
}

fn sorted(rounds: &[Figures], row: usize) -> Vec<Figure> {
    let mut samples = Vec::from_iter(rounds.iter().map(|figures| figures[row].1));
    samples.sort();
    samples
}

fn median_and_range(sorted: &[Figure]) -> String {
    let (least, most) = (sorted[0], sorted[sorted.len() - 1]);
    format!("{} ({least} to {most})", sorted[sorted.len() / 2])
}
