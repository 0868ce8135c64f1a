//! Lists the prefix into a side buffer.

use std::mem::take;
use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use futures_util::TryStreamExt;
use tokio::sync::mpsc;

use crate::memory::{self, Charge};
use crate::store::mirror::{Mirror, Snapshot};
use crate::store::origin::{Connection, Error, Pager, unordered_pages};
use crate::store::{KeyValue, Revision};

/// Waking another thread for each page would cost a good part of what indexing it does.
/// So a batch is gathered until it has this many keys, or this many bytes.
const BATCH_KEYS: usize = 1000;
const BATCH_BYTES: usize = 8 << 20;
/// How far etcd's pages may be ahead of the indexing, so that neither waits for the other.
const BATCHES_AHEAD: usize = 3;

/// Everything held at `revision` and the charge for it, or `None` if that passes the ceiling.
///
/// A relist does not go by the sizes that the mirror knows: they may have changed in the gap.
pub async fn run(
    connection: &Arc<dyn Connection>,
    mirror: &Arc<Mirror>,
    revision: Revision,
) -> Result<Option<(Snapshot, Charge)>, Error> {
    let (batches, fetched) = mpsc::channel(BATCHES_AHEAD);
    mirror.listed_bytes.store(0, Relaxed);
    let (fits, indexed) = tokio::join!(
        fetch(connection, mirror, revision, batches),
        index(mirror, fetched)
    );
    mirror.listed_bytes.store(0, Relaxed);
    memory::release_now();
    if fits? { indexed } else { Ok(None) }
}

/// Stops with `false` once the keys and values alone pass the ceiling.
async fn fetch(
    connection: &Arc<dyn Connection>,
    mirror: &Mirror,
    revision: Revision,
    batches: mpsc::Sender<Vec<KeyValue>>,
) -> Result<bool, Error> {
    let pager = |range| Pager::new(connection.clone(), range, revision);
    let pagers = mirror.settings.held().into_iter().map(pager).collect();
    let (mut fetched, mut bytes) = (pin!(unordered_pages(pagers)), 0);
    let (mut batch, mut sent) = (Vec::new(), 0);
    while let Some(page) = fetched.try_next().await? {
        bytes += page.iter().map(KeyValue::size).sum::<usize>();
        mirror.listed_bytes.fetch_max(bytes, Relaxed);
        if bytes > mirror.settings.max_bytes {
            return Ok(false);
        }
        batch.extend(page);
        if batch.len() >= BATCH_KEYS || bytes - sent >= BATCH_BYTES {
            sent = bytes;
            // If the indexing has ended, its outcome says why.
            if batches.send(take(&mut batch)).await.is_err() {
                break;
            }
        }
    }
    _ = batches.send(batch).await;
    Ok(true)
}

/// Pages are indexed, off the runtime's threads, while etcd reads the next.
async fn index(
    mirror: &Arc<Mirror>,
    mut batches: mpsc::Receiver<Vec<KeyValue>>,
) -> Result<Option<(Snapshot, Charge)>, Error> {
    let (mut snapshot, mut stored) = (Snapshot::default(), mirror.meters.stored.charge(0));
    while let Some(batch) = batches.recv().await {
        let indexer = mirror.clone();
        let indexing = tokio::task::spawn_blocking(move || {
            indexer.fill(&mut snapshot, batch);
            snapshot
        });
        snapshot = indexing
            .await
            .map_err(|error| Error::Call(format!("indexing failed: {error}")))?;
        stored.set(snapshot.values);
        mirror.listed_bytes.fetch_max(snapshot.footprint(), Relaxed);
        if snapshot.footprint() > mirror.settings.max_bytes {
            return Ok(None);
        }
    }
    Ok(Some((snapshot, stored)))
}
