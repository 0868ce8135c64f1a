//! Reads a range in pages, all at one revision, at a cost to etcd that is linear in the range.
//!
//! etcd builds a whole reply before the sidecar can refuse it, and counts the whole rest of the
//! requested range for each page. So a page is bounded twice: in keys, so that it is light even if
//! every value is as large as etcd allows; and in its range, which ends soon after the page does.

mod window;

use std::sync::Arc;

use async_stream::try_stream;
use futures_util::stream::FuturesUnordered;
use futures_util::{Stream, StreamExt};

use self::window::Window;
use super::{Connection, Error};
use crate::store::{KeyRange, KeyValue, Revision};

/// 60 MiB, if every value has etcd's default limit of 1.5 MiB.
const PAGE_KEYS: usize = 40;
/// After a page of large values, the next is cut to about this weight.
const PAGE_BYTES: usize = 4 << 20;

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

    /// Gives the later part of what is left to another pager, if the keys so far show a place to
    /// cut that is outside the present window, and the values are small.
    pub fn split(&mut self) -> Option<Self> {
        let rest = self.rest.as_mut().filter(|_| self.page_keys == PAGE_KEYS)?;
        let (cut, window) = self.window.split(rest)?;
        let later = Some(rest.starting_at(cut.clone()));
        rest.end = Some(cut);
        Some(Self {
            rest: later,
            window,
            ..self.clone()
        })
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
            self.window.learn(&page, keys);
            self.rest = match page.values.last() {
                Some(last) if page.count > page.values.len() => Some(rest.after(&last.key)),
                _ => end.map(|end| rest.starting_at(end)),
            };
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

/// The pages of several ranges, in no order. It asks for two at a time, so that etcd makes one
/// while the other is on its way.
pub fn unordered_pages(pagers: Vec<Pager>) -> impl Stream<Item = Result<Vec<KeyValue>, Error>> {
    let ask = |mut pager: Pager| async move { (pager.next(usize::MAX).await, pager) };
    try_stream! {
        let mut waiting = pagers.into_iter();
        let mut asked = FuturesUnordered::from_iter(waiting.next().map(ask));
        while let Some((page, mut pager)) = asked.next().await {
            let page = page?;
            if page.is_empty() {
                asked.extend(waiting.next().map(ask));
                continue;
            }
            if asked.is_empty() {
                asked.extend(pager.split().map(ask));
            }
            asked.push(ask(pager));
            yield page;
        }
    }
}

#[cfg(test)]
mod tests {
    use futures_util::TryStreamExt;

    use super::*;
    use crate::store::Key;
    use crate::store::origin::Origin;
    use crate::store::origin::scripted::Scripted;

    /// Reads them all. Returns the keys that were counted for each key, and the keys for each request.
    async fn cost(mut keys: Vec<Vec<u8>>, in_order: bool) -> (f64, f64) {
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
        let mut pages = Vec::new();
        if in_order {
            while let page @ [_, ..] = &pager.next(usize::MAX).await.unwrap()[..] {
                pages.push(page.to_vec());
            }
        } else {
            pages = unordered_pages(vec![pager]).try_collect().await.unwrap();
            pages.sort_by(|a, b| a[0].key.cmp(&b[0].key));
        }
        assert!(pages.iter().all(|page| page.len() <= PAGE_KEYS));
        let read = Vec::from_iter(pages.iter().flatten().map(|kv| kv.key.to_vec()));
        assert!(read == keys, "it skipped or repeated a key");
        let (asked, total) = (origin.asked(), keys.len() as f64);
        (asked.counted as f64 / total, total / asked.ranges as f64)
    }

    #[tokio::test]
    async fn unordered_pages_come_from_two_places_unless_the_values_are_large() {
        for (size, is_split) in [(10, true), (PAGE_BYTES / PAGE_KEYS + 1, false)] {
            let (origin, value) = (Scripted::new(), "v".repeat(size));
            let key = |i: usize| format!("/r/{}/{:03}", i / 500 * 2, i % 500);
            let keys = Vec::from_iter((0..1500).map(key));
            origin.write(keys.iter().map(|key| (key, Some(&*value))));
            let (connection, header) = origin.shared().await.unwrap();
            let ranges = ["/r/", "/s/"].map(|prefix| KeyRange::prefix(Key::new(prefix)));
            let pagers = ranges.map(|it| Pager::new(connection.clone(), it, header.revision));
            let pages = unordered_pages(pagers.into()).try_concat().await.unwrap();
            let mut read = Vec::from_iter(pages.iter().map(|kv| kv.key.to_string()));
            assert_eq!(read != keys, is_split);
            read.sort();
            assert_eq!(read, keys);
        }
    }

    #[tokio::test]
    async fn the_cost_of_a_key_does_not_grow_with_the_range() {
        type Shape = fn(usize, &mut fastrand::Rng) -> Vec<u8>;
        fn pod(i: usize, namespace: usize, workload: usize, random: &mut fastrand::Rng) -> Vec<u8> {
            let name = |seed: usize, len| {
                let mut random = fastrand::Rng::with_seed(seed as u64);
                String::from_iter((0..random.usize(3..len)).map(|_| random.lowercase()))
            };
            let (namespace, workload) = (name(i / namespace, 12), name(i / workload, 30));
            format!("/r/pods/{namespace}/{workload}-{:x}", random.u32(..)).into()
        }
        let shapes: [(&str, Shape); 6] = [
            ("numbered", |i, _| format!("/r/secrets/a/s-{i:07}").into()),
            ("unpadded", |i, _| format!("/r/leases/node-{i}").into()),
            ("namespaces", |i, _| {
                format!("/r/pods/load-{:03}/web-{i:07}", i % 100).into()
            }),
            ("workloads", |i, random| pod(i, 700, 30, random)),
            ("small namespaces", |i, random| pod(i, 40, 5, random)),
            ("binary", |_, random| random.u64(..).to_be_bytes().into()),
        ];
        for ((name, shape), in_order) in shapes.iter().flat_map(|it| [(*it, true), (*it, false)]) {
            let mut random = fastrand::Rng::with_seed(1);
            let mut keys = |count| Vec::from_iter((0..count).map(|i| shape(i, &mut random)));
            let small = cost(keys(20_000), in_order).await;
            let large = cost(keys(200_000), in_order).await;
            println!("{name}: {small:.1?} and {large:.1?}");
            // With 256 branches at each fork, no depth gives a window of the right size for some
            // counts. The cost then rises and falls with the count, up to a bound.
            let is_steady = large.0 <= small.0 * 1.5 || name == "binary";
            assert!(is_steady && large.0 < 50.0, "{name}");
            assert!(small.1 > 20.0 && large.1 > 20.0, "{name}");
        }
    }
}
