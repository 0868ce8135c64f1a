//! Guesses where the next few hundred keys end, from the keys so far.
//!
//! Keys form a tree by their common prefixes. The window covers the present branch at some depth,
//! and a few branches after it. A wrong guess costs one request that is empty or wide, and never a key.

use std::collections::BTreeSet;

use super::PAGE_KEYS;
use crate::store::origin::Page;
use crate::store::{Key, KeyRange, KeyValue};

/// A request that made etcd count more keys than this was too wide.
const MOST_COUNTED: usize = 12 * PAGE_KEYS;
/// Counting this many costs etcd more than a few empty requests do.
const CROWDED: usize = 100 * PAGE_KEYS;
/// How many branches a window may cover. The later ones are tried only below a crowded depth.
const BRANCHES: [u8; 3] = [2, 8, 32];

#[derive(Clone, Default)]
pub struct Window {
    /// The positions at which neighbouring keys have been seen to differ.
    forks: BTreeSet<usize>,
    /// Those of them at which the narrowest window was crowded.
    crowded: BTreeSet<usize>,
    /// One of the forks. `None` leaves the request unbounded.
    depth: Option<usize>,
    /// An index into `BRANCHES`.
    width: usize,
    last: Option<Key>,
}

impl Window {
    /// Where a request that begins at `start` ends, if it is bounded. It moves up from a depth
    /// that gives no window, as after the last branch of a fork.
    pub fn next_end(&mut self, start: &Key) -> Option<Key> {
        loop {
            match self.end(self.depth?, BRANCHES[self.width], start) {
                None => self.widen(),
                end => return end,
            }
        }
    }

    /// Takes note of the answer to a request for `wanted` keys.
    pub fn learn(&mut self, page: &Page, wanted: usize) {
        for KeyValue { key, .. } in &page.values {
            if let Some(last) = self.last.replace(key.clone()) {
                self.forks.insert(common_len(&last, key));
            }
        }
        if page.count > CROWDED && self.width == 0 {
            self.crowded.extend(self.depth);
        }
        if page.count > MOST_COUNTED {
            self.narrow(page);
        } else if page.count < wanted {
            self.widen();
        }
    }

    /// A key that cuts `rest` as near the root as can be, and the window to go on with from there.
    pub fn split(&self, rest: &KeyRange) -> Option<(Key, Self)> {
        let above = self.forks.range(..self.depth?);
        let after_next_window = (self.depth?, 2 * BRANCHES[self.width]);
        let mut ends = (above.map(|&depth| (depth, BRANCHES[0])))
            .chain([after_next_window])
            .filter_map(|(depth, branches)| self.end(depth, branches, &rest.start));
        let cut = ends.find(|end| rest.contains(end))?;
        let last = Some(cut.clone());
        Some((
            cut,
            Self {
                last,
                ..self.clone()
            },
        ))
    }

    fn end(&self, depth: usize, branches: u8, start: &Key) -> Option<Key> {
        let last = self.last.as_ref()?;
        let byte = last.get(depth)?.checked_add(branches)?;
        Some(Key::new([&last[..depth], &[byte]].concat())).filter(|end| end > start)
    }

    fn widen(&mut self) {
        let above = |depth| self.forks.range(..depth).next_back().copied();
        let above = self.depth.and_then(above);
        let is_crowded = above.is_some_and(|depth| self.crowded.contains(&depth));
        if is_crowded && self.width + 1 < BRANCHES.len() {
            self.width += 1;
        } else {
            (self.depth, self.width) = (above, 0);
        }
    }

    /// Moves down one fork. From a crowded range it goes on to the last at which all of `page` is on
    /// one branch: each fork too many costs an empty request on the way back up.
    fn narrow(&mut self, page: &Page) {
        let mut below = self.forks.range(self.depth.map_or(0, |depth| depth + 1)..);
        let shared = match &page.values[..] {
            [first, .., last] if page.count > CROWDED => common_len(&first.key, &last.key),
            _ => 0,
        };
        let around = self.forks.range(..shared).next_back();
        self.depth = below.next().max(around).copied().max(self.depth);
        self.width = 0;
    }
}

fn common_len(one: &Key, other: &Key) -> usize {
    let pairs = one.iter().zip(other.iter());
    pairs.take_while(|(a, b)| a == b).count()
}
