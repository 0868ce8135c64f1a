//! Reads a range in pages, all at one revision, at a cost to etcd that is linear in the range.
//!
//! etcd builds a whole reply before the sidecar can refuse it, and counts the whole rest of the
//! requested range for each page. So a page is bounded twice: in keys, so that it is light even if
//! every value is as large as etcd allows; and in its range, which ends soon after the page does.

use std::collections::BTreeSet;
use std::sync::Arc;

use super::{Connection, Error};
use crate::store::{Key, KeyRange, KeyValue, Revision};

/// 60 MiB, if every value has etcd's default limit of 1.5 MiB.
const PAGE_KEYS: usize = 40;
/// After a page of large values, the next is cut to about this weight.
const PAGE_BYTES: usize = 4 << 20;
/// A request that made etcd count more keys than this was too wide.
const MOST_COUNTED: usize = 12 * PAGE_KEYS;

/// A clone continues from the same place.
#[derive(Clone)]
pub struct Pager {
    connection: Arc<dyn Connection>,
    revision: Revision,
    /// `None` once everything is read.
    rest: Option<KeyRange>,
    page_keys: usize,
    window: Window,
}

/// Guesses where the next few hundred keys end, from the keys so far. Keys form a tree by their
/// common prefixes; the window covers the present branch at some depth, and the branch after it.
/// A wrong guess costs one request that is empty or wide, and never a key.
#[derive(Clone, Default)]
struct Window {
    /// The positions at which neighbouring keys have been seen to differ.
    forks: BTreeSet<usize>,
    /// One of those. `None` leaves the request unbounded.
    depth: Option<usize>,
    last: Option<Key>,
}

impl Window {
    /// Where a request that begins at `start` ends, if before the end of the range.
    fn end(&self, start: &Key) -> Option<Key> {
        let (depth, last) = (self.depth?, self.last.as_ref()?);
        let byte = last.get(depth)?.checked_add(2)?;
        Some(Key::new([&last[..depth], &[byte]].concat())).filter(|end| end > start)
    }

    /// Moves up from a depth that gives no window, as after the last branch of a fork.
    fn next_end(&mut self, start: &Key) -> Option<Key> {
        while self.depth.is_some() && self.end(start).is_none() {
            self.widen();
        }
        self.end(start)
    }

    fn note(&mut self, key: &Key) {
        if let Some(last) = self.last.replace(key.clone()) {
            let common = last.iter().zip(key.iter()).take_while(|(a, b)| a == b);
            self.forks.insert(common.count());
        }
    }

    fn widen(&mut self) {
        let above = |depth| self.forks.range(..depth).next_back().copied();
        self.depth = self.depth.and_then(above);
    }

    fn narrow(&mut self) {
        let below = self.forks.range(self.depth.map_or(0, |depth| depth + 1)..);
        self.depth = below.copied().next().or(self.depth);
    }
}

impl Pager {
    pub fn new(connection: Arc<dyn Connection>, range: KeyRange, revision: Revision) -> Self {
        Self {
            connection,
            revision,
            rest: Some(range).filter(|range| !range.is_empty()),
            page_keys: PAGE_KEYS / 4,
            window: Window::default(),
        }
    }

    /// The next page, of `at_most` keys or fewer. An empty one is the end.
    pub async fn next(&mut self, at_most: usize) -> Result<Vec<KeyValue>, Error> {
        while let Some(rest) = self.rest.clone() {
            let end = self.window.next_end(&rest.start);
            let end = end.filter(|end| rest.contains(end));
            let asked = KeyRange {
                start: rest.start.clone(),
                end: end.clone().or(rest.end.clone()),
            };
            let keys = self.page_keys.min(at_most).max(1);
            let page = match self.connection.range(&asked, self.revision, keys).await {
                // This etcd takes larger values than the default allows.
                Err(Error::TooLarge) if keys > 1 => {
                    self.page_keys = 1;
                    continue;
                }
                page => page?,
            };
            page.values.iter().for_each(|kv| self.window.note(&kv.key));
            self.rest = match page.values.last() {
                Some(last) if page.count > page.values.len() => Some(rest.after(&last.key)),
                _ => end.map(|end| rest.starting_at(end)),
            };
            if page.count > MOST_COUNTED {
                self.window.narrow();
            } else if page.count < keys {
                self.window.widen();
            }
            if !page.values.is_empty() {
                let bytes: usize = page.values.iter().map(KeyValue::size).sum();
                let fitting = PAGE_BYTES * page.values.len() / bytes.max(1);
                self.page_keys = fitting.clamp(1, PAGE_KEYS);
                return Ok(page.values);
            }
        }
        Ok(Vec::new())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::store::origin::Origin;
    use crate::store::origin::scripted::Scripted;

    /// Reads them all. Returns the keys that were counted for each key, and the keys for each request.
    async fn cost(mut keys: Vec<Vec<u8>>) -> (f64, f64) {
        keys.sort();
        keys.dedup();
        let origin = Scripted::new();
        origin.write(keys.iter().map(|key| (key, Some("v"))));
        let (connection, header) = origin.shared().await.unwrap();
        let mut pager = Pager::new(
            connection,
            KeyRange::prefix(Key::default()),
            header.revision,
        );
        let mut read = Vec::new();
        while let page @ [_, ..] = &pager.next(usize::MAX).await.unwrap()[..] {
            assert!(page.len() <= PAGE_KEYS);
            read.extend(page.iter().map(|kv| kv.key.to_vec()));
        }
        assert!(read == keys, "it skipped or repeated a key");
        let (asked, total) = (origin.asked(), keys.len() as f64);
        (asked.counted as f64 / total, total / asked.ranges as f64)
    }

    #[tokio::test]
    async fn the_cost_of_a_key_does_not_grow_with_the_range() {
        type Shape = fn(usize, &mut fastrand::Rng) -> Vec<u8>;
        let shapes: [(&str, Shape); 5] = [
            ("numbered", |i, _| format!("/r/secrets/a/s-{i:07}").into()),
            ("unpadded", |i, _| format!("/r/leases/node-{i}").into()),
            ("namespaces", |i, _| {
                format!("/r/pods/load-{:03}/web-{i:07}", i % 100).into()
            }),
            ("workloads", |i, random| {
                let name = |seed: usize, len| {
                    let mut random = fastrand::Rng::with_seed(seed as u64);
                    String::from_iter((0..random.usize(3..len)).map(|_| random.lowercase()))
                };
                let (namespace, workload) = (name(i / 700, 12), name(i / 30, 30));
                format!("/r/pods/{namespace}/{workload}-{:x}", random.u32(..)).into()
            }),
            ("binary", |_, random| random.u64(..).to_be_bytes().into()),
        ];
        for (name, shape) in shapes {
            let mut random = fastrand::Rng::with_seed(1);
            let mut keys = |count| Vec::from_iter((0..count).map(|i| shape(i, &mut random)));
            let (small, large) = (cost(keys(20_000)).await, cost(keys(200_000)).await);
            println!("{name}: {small:.1?} and {large:.1?}");
            // With 256 branches at each fork, no depth gives a window of the right size for some
            // counts. The cost then rises and falls with the count, up to a bound.
            let is_steady = large.0 <= small.0 * 1.5 || name == "binary";
            assert!(is_steady && large.0 < 50.0, "{name}");
            assert!(small.1 > 20.0 && large.1 > 20.0, "{name}");
        }
    }
}
