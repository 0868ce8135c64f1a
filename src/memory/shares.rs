//! What each flow holds of the reply budget. It is added up only while room is wanted.

use fnv::FnvHashMap;

use crate::fairness::Flow;

#[derive(Default)]
pub(super) struct Shares {
    /// The levels that hold or want room.
    levels: FnvHashMap<u64, Level>,
    weights: f64,
    bytes: usize,
}

#[derive(Default)]
struct Level {
    weight: f64,
    bytes: usize,
    flows: FnvHashMap<u64, usize>,
}

impl Shares {
    /// With no `bytes`, it notes that `flow` wants some.
    pub fn add(&mut self, flow: &Flow, bytes: usize) {
        let level = self.levels.entry(flow.level.id).or_insert_with(|| {
            let weight = flow.level.weight();
            self.weights += weight;
            Level {
                weight,
                ..Level::default()
            }
        });
        self.bytes += bytes;
        level.bytes += bytes;
        *level.flows.entry(flow.id).or_default() += bytes;
    }

    pub fn held(&self, flow: &Flow) -> usize {
        let level = self.levels.get(&flow.level.id);
        level
            .and_then(|level| level.flows.get(&flow.id).copied())
            .unwrap_or(0)
    }

    /// The lowest has the next turn: by its level's bytes for its shares, and then by its own.
    pub fn rank(&self, flow: &Flow) -> (u64, usize) {
        let level = self.levels.get(&flow.level.id).map_or(0, |l| l.bytes);
        ((level as f64 / flow.level.weight()) as u64, self.held(flow))
    }

    /// Whether `flow` holds less than its part of what all hold. Some flow never does.
    pub fn is_below_share(&self, flow: &Flow) -> bool {
        self.levels.get(&flow.level.id).is_some_and(|level| {
            let part = level.weight / self.weights / level.flows.len() as f64;
            self.held(flow) < (self.bytes as f64 * part) as usize
        })
    }
}
