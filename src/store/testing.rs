//! A store on a scripted origin, for unit tests on paused time.

use std::sync::Arc;
use std::time::Duration;

use super::origin::scripted::Scripted;
use super::*;

pub struct NoTerms;

impl Indexer for NoTerms {
    fn describe(&self, _: &KeyValue) -> Description {
        Description::default()
    }
}

pub fn everything() -> Filter {
    Filter {
        range: KeyRange::prefix(Key::new("/r/")),
        term: None,
    }
}

pub fn settings(history_bytes: usize) -> Settings {
    Settings {
        name: String::new(),
        mirror: MirrorSettings {
            range: everything().range,
            excluded: Vec::new(),
            max_bytes: usize::MAX,
            history_age: Duration::MAX,
            history_bytes,
        },
        gates: Gates {
            consistent_list_from_cache: true,
            list_from_cache_snapshot: true,
            resilient_initialization: true,
        },
        max_forwarded_lists: 16,
        max_forwarded_watches: 16,
    }
}

/// Its tasks run, but have had no turn yet.
pub fn spawn(origin: &Arc<Scripted>, settings: Settings) -> Arc<Store> {
    let (store, tasks) = Store::new(origin.clone(), settings, NoTerms, Meters::default());
    tokio::spawn(tasks.follow);
    tokio::spawn(tasks.catch_up);
    store
}

pub async fn started(origin: &Arc<Scripted>, history_bytes: usize) -> Arc<Store> {
    let store = spawn(origin, settings(history_bytes));
    store.ready().await;
    store
}

/// Entries as the mirror holds them, with empty keys and values.
pub fn entries(count: usize) -> Vec<Arc<Entry>> {
    let (store, _) = Store::new(Scripted::new(), settings(0), NoTerms, Meters::default());
    Vec::from_iter((0..count).map(|_| store.mirror.entry(KeyValue::default(), true)))
}

/// The revision of each change up to `end`.
pub async fn drain(feed: &mut Feed, end: Revision) -> Result<Vec<i64>, Error> {
    let mut revisions = Vec::new();
    loop {
        let next = tokio::time::timeout(Duration::from_secs(600), feed.next_until(end));
        let batch = next.await.expect("the feed has stalled")?;
        revisions.extend(batch.changes().map(|change| change.revision.0));
        if batch.revision >= end {
            return Ok(revisions);
        }
    }
}
