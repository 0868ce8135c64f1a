//! After a reconnect: is this still the etcd that the mirror was following?

use std::collections::VecDeque;

use crate::mirror::{Snapshot, State};
use crate::upstream::{Connection, Error, Header, Key, KeyRange};

const WITNESSES: usize = 8;

pub enum Verdict {
    Same,
    /// etcd no longer has the mirror's revision, so there is no way to resume.
    Compacted,
    Different(String),
}

/// The keys that changed last. A backup lacks the newest changes, so they show a restore even
/// when etcd has since been written past the mirror's revision.
#[derive(Default)]
pub struct Witnesses(VecDeque<Key>);

impl Witnesses {
    pub fn newest_of(snapshot: &Snapshot, range: &KeyRange) -> Self {
        let mut entries: Vec<_> = snapshot
            .range(range)
            .map(|entry| (entry.mod_revision, &entry.key))
            .collect();
        entries.sort_unstable_by_key(|(revision, _)| *revision);
        Self(
            entries
                .iter()
                .rev()
                .take(WITNESSES)
                .map(|(_, key)| (*key).clone())
                .collect(),
        )
    }

    pub fn note(&mut self, key: &Key) {
        if !self.0.contains(key) {
            self.0.push_front(key.clone());
            self.0.truncate(WITNESSES);
        }
    }

    /// `header` comes from a linearizable read, so a member that merely lags is not mistaken for
    /// a restored one.
    pub async fn verify(
        &self,
        connection: &Connection,
        header: Header,
        state: &State,
    ) -> Result<Verdict, Error> {
        let (cluster, revision) = (state.generation.cluster_id, state.revision());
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
        for key in &self.0 {
            match connection.get(key, revision).await {
                Ok(theirs)
                    if theirs.as_ref() == state.snapshot().get(key).map(|entry| &***entry) => {}
                Ok(_) => {
                    return Ok(Verdict::Different(format!(
                        "{key} differs at revision {revision}"
                    )));
                }
                Err(Error::Compacted) => return Ok(Verdict::Compacted),
                Err(error) => return Err(error),
            }
        }
        Ok(Verdict::Same)
    }
}
