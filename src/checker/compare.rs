//! Walks a snapshot and etcd side by side, at the snapshot's revision.

use std::time::Duration;

use tokio::time::{Instant, sleep};

use super::digest::Digests;
use crate::store::{Error, Key, KeyRange, KeyValue, Reread, Snapshot};

const MAX_EXAMPLES: usize = 20;
/// A page that took longer than this is followed by a rest as long, which halves the load on etcd.
const HEAVY_PAGE: Duration = Duration::from_millis(10);
const LONGEST_REST: Duration = Duration::from_millis(200);

#[derive(Default)]
pub struct Comparison {
    pub mirror: Digests,
    pub etcd: Digests,
    /// How many keys differ, and the first of them.
    pub differing: usize,
    pub examples: Vec<Key>,
}

pub async fn compare(
    snapshot: &Snapshot,
    etcd: &Reread<'_>,
    ranges: &[KeyRange],
    namespaced: bool,
) -> Result<Comparison, Error> {
    let mut comparison = Comparison::default();
    for range in ranges {
        let mut pair = |ours: Option<&KeyValue>, theirs: Option<&KeyValue>| {
            comparison.add(range, namespaced, ours, theirs)
        };
        let mut held = snapshot.range(range).peekable();
        let mut pager = etcd.pages(range.clone());
        loop {
            let started = Instant::now();
            let page = pager.next().await?;
            if page.is_empty() {
                break;
            }
            for theirs in page {
                while let Some(extra) = held.next_if(|ours| ours.key < theirs.key) {
                    pair(Some(extra), None);
                }
                pair(
                    held.next_if(|ours| ours.key == theirs.key)
                        .map(|ours| &***ours),
                    Some(&theirs),
                );
                tokio::task::consume_budget().await;
            }
            if started.elapsed() > HEAVY_PAGE {
                sleep(started.elapsed().min(LONGEST_REST)).await;
            }
        }
        held.for_each(|extra| pair(Some(extra), None));
    }
    Ok(comparison)
}

impl Comparison {
    fn add(
        &mut self,
        range: &KeyRange,
        namespaced: bool,
        ours: Option<&KeyValue>,
        theirs: Option<&KeyValue>,
    ) {
        for (digests, kv) in [(&mut self.mirror, ours), (&mut self.etcd, theirs)] {
            if let Some(kv) = kv {
                digests.add(
                    kv.key.strip_prefix(&*range.start).unwrap_or(&kv.key),
                    namespaced,
                    kv,
                );
            }
        }
        if ours != theirs {
            self.differing += 1;
            if self.examples.len() < MAX_EXAMPLES {
                self.examples
                    .extend(ours.or(theirs).map(|kv| kv.key.clone()));
            }
        }
    }
}
