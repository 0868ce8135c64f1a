//! Lists the prefix into a side buffer.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use tokio::sync::mpsc;

use crate::memory::Charge;
use crate::store::mirror::{Mirror, Snapshot};
use crate::store::origin::{Connection, Error, Pager};
use crate::store::{KeyValue, Revision};

/// Everything held at `revision` and the charge for it, or `None` if that passes the ceiling.
///
/// A relist does not go by the sizes that the mirror knows: they may have changed in the gap.
pub async fn run(
    connection: &Arc<dyn Connection>,
    mirror: &Arc<Mirror>,
    revision: Revision,
) -> Result<Option<(Snapshot, Charge)>, Error> {
    let (pages, fetched) = mpsc::channel(1);
    let fetch = async move {
        for range in mirror.settings.held() {
            let mut pager = Pager::new(connection.clone(), range, revision);
            loop {
                let page = pager.next(usize::MAX).await?;
                if page.is_empty() || pages.send(page).await.is_err() {
                    break;
                }
            }
            if pages.is_closed() {
                break;
            }
        }
        Ok(())
    };
    let (fetching, indexed) = tokio::join!(fetch, index(mirror, fetched));
    mirror.listed_bytes.store(0, Relaxed);
    fetching.and(indexed)
}

/// One page is indexed, off the runtime's threads, while etcd reads the next.
async fn index(
    mirror: &Arc<Mirror>,
    mut pages: mpsc::Receiver<Vec<KeyValue>>,
) -> Result<Option<(Snapshot, Charge)>, Error> {
    let (mut snapshot, mut stored) = (Snapshot::default(), mirror.meters.stored.charge(0));
    while let Some(page) = pages.recv().await {
        let indexer = mirror.clone();
        let indexing = tokio::task::spawn_blocking(move || {
            indexer.fill(&mut snapshot, page);
            snapshot
        });
        snapshot = indexing
            .await
            .map_err(|error| Error::Call(format!("indexing failed: {error}")))?;
        stored.set(snapshot.values);
        mirror.listed_bytes.store(snapshot.footprint(), Relaxed);
        if snapshot.footprint() > mirror.settings.max_bytes {
            return Ok(None);
        }
    }
    Ok(Some((snapshot, stored)))
}
