//! Fills the history of new contents from a backup, before any reader sees them.

use crate::memory::Charge;
use crate::store::Revision;
use crate::store::mirror::history::History;
use crate::store::mirror::{Mirror, Snapshot};
use crate::store::origin::{Connection, Error, Replay};

/// Brings `snapshot` from the start of `replay` up to `end`, and returns the changes between.
pub async fn run(
    connection: &dyn Connection,
    mirror: &Mirror,
    replay: Replay,
    end: Revision,
    snapshot: &mut Snapshot,
    stored: &mut Charge,
) -> Result<History, Error> {
    let mut history = History::of_backup(replay);
    let range = mirror.settings.range.clone();
    let mut watch = connection.watch(range, replay.after, false).await?;
    snapshot.revision = replay.after;
    while snapshot.revision < end && snapshot.footprint() <= mirror.settings.max_bytes {
        if let Some(update) = watch.next().await? {
            mirror.advance(snapshot, &mut history, update);
            stored.set(snapshot.values + history.old_values);
        }
    }
    Ok(history)
}
