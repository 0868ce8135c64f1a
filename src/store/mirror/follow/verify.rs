//! After a reconnect: is this still the etcd that the mirror was following?

use std::cmp::Reverse;
use std::collections::BTreeSet;

use crate::store::Key;
use crate::store::mirror::{Mirror, State};
use crate::store::origin::{Connection, Error, Header};

const WITNESSES: usize = 8;

pub enum Verdict {
    Same,
    /// etcd no longer has the mirror's revision, so there is no way to resume.
    Compacted,
    Different(String),
}

/// `header` comes from a linearizable read, so a member that merely lags is not mistaken for a
/// restored one.
pub async fn run(
    connection: &dyn Connection,
    header: Header,
    mirror: &Mirror,
) -> Result<Verdict, Error> {
    let state = mirror.state();
    let (cluster, revision) = (state.build.cluster_id, state.revision());
    if header.cluster_id != cluster {
        return Ok(Verdict::Different(format!(
            "the cluster id was {cluster:x} and is {:x}",
            header.cluster_id
        )));
    }
    if header.revision < revision {
        return Ok(Verdict::Different(format!(
            "the revision was {revision} and is {}",
            header.revision
        )));
    }
    match read_back(connection, mirror, &state).await {
        Err(Error::Compacted(_)) => Ok(Verdict::Compacted),
        verdict => verdict,
    }
}

/// A backup lacks the newest changes, so they show a restore even when etcd has since been written
/// past the mirror's revision. The count shows the deletes that history has forgotten.
async fn read_back(
    connection: &dyn Connection,
    mirror: &Mirror,
    state: &State,
) -> Result<Verdict, Error> {
    let (snapshot, revision) = (state.snapshot(), state.revision());
    for key in witnesses(mirror, state) {
        if connection.get(&key, revision).await?.as_ref()
            != snapshot.get(&key).map(|entry| &***entry)
        {
            return Ok(Verdict::Different(format!(
                "{key} differs at revision {revision}"
            )));
        }
    }
    let mut keys = 0;
    for range in mirror.settings.held() {
        keys += connection.count(&range, revision).await?;
    }
    if keys != snapshot.len() {
        return Ok(Verdict::Different(format!(
            "revision {revision} had {} keys and has {keys}",
            snapshot.len()
        )));
    }
    Ok(Verdict::Same)
}

/// The keys that changed last, and the newest of those that still exist.
fn witnesses(mirror: &Mirror, state: &State) -> BTreeSet<Key> {
    let mut live: Vec<_> = state.snapshot().range(&mirror.settings.range).collect();
    if live.len() > WITNESSES {
        live.select_nth_unstable_by_key(WITNESSES, |entry| Reverse(entry.mod_revision));
    }
    let changed = state
        .commits_after(state.oldest())
        .rev()
        .flat_map(|commit| commit.changes.iter())
        .map(|change| &change.key);
    changed
        .take(WITNESSES)
        .chain(live.iter().take(WITNESSES).map(|entry| &entry.key))
        .cloned()
        .collect()
}
