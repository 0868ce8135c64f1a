//! Lists the prefix into a side buffer.

use std::sync::Arc;

use crate::store::mirror::{Mirror, Snapshot};
use crate::store::origin::etcd::{Connection, Error, Pager, Revision};

/// Everything held at `revision`, or `None` if that passes the ceiling.
pub async fn run(
    connection: &Connection,
    mirror: &Arc<Mirror>,
    revision: Revision,
) -> Result<Option<Snapshot>, Error> {
    let mut snapshot = Snapshot::default();
    for range in mirror.settings.held() {
        let mut pager = Pager::new(connection.clone(), range, revision);
        let mut page = pager.next(usize::MAX).await?;
        while !page.is_empty() {
            // One page is indexed, off the runtime's threads, while etcd reads the next.
            let indexer = mirror.clone();
            let indexing = tokio::task::spawn_blocking(move || {
                indexer.fill(&mut snapshot, page);
                snapshot
            });
            page = pager.next(usize::MAX).await?;
            snapshot = indexing
                .await
                .map_err(|error| Error::Call(format!("indexing failed: {error}")))?;
            if snapshot.footprint() > mirror.settings.max_bytes {
                return Ok(None);
            }
        }
    }
    Ok(Some(snapshot))
}
