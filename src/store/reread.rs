//! Reads from etcd what a snapshot should hold, for comparing the two.

use std::sync::Arc;

use super::origin::{self, Connection, Pager};
use super::{Error, KeyRange, KeyValue, Snapshot, State, Store};

const PAGE_BYTES: usize = 8 << 20;
const PAGE_KEYS: usize = 10_000;

/// etcd's side of one snapshot.
pub struct Reread<'a> {
    snapshot: &'a Snapshot,
    connection: Arc<dyn Connection>,
}

/// Pages that are cut where the snapshot says, so etcd counts each key once. They hold etcd's keys
/// even where the snapshot is wrong.
pub struct KnownPages<'a> {
    of: &'a Reread<'a>,
    rest: Option<KeyRange>,
    /// Reads a part that was not as the snapshot said.
    surprise: Option<Pager>,
}

impl Store {
    pub async fn reread<'a>(&self, state: &'a State) -> Result<Reread<'a>, Error> {
        let (connection, _) = self.origin.shared().await?;
        let snapshot = state.snapshot();
        Ok(Reread {
            snapshot,
            connection,
        })
    }

    /// Stops serving the contents that `state` came from, and has them listed anew.
    pub fn quarantine(&self, state: &State) {
        self.mirror.quarantine(state);
    }
}

impl Reread<'_> {
    pub fn pages(&self, range: KeyRange) -> KnownPages<'_> {
        KnownPages {
            of: self,
            rest: Some(range),
            surprise: None,
        }
    }
}

impl KnownPages<'_> {
    /// An empty page is the end.
    pub async fn next(&mut self) -> Result<Vec<KeyValue>, Error> {
        let Reread {
            snapshot,
            connection,
        } = self.of;
        loop {
            if let Some(pager) = &mut self.surprise {
                match pager.next(usize::MAX).await? {
                    page if page.is_empty() => self.surprise = None,
                    page => return Ok(page),
                }
            }
            let Some(mut part) = self.rest.take() else {
                return Ok(Vec::new());
            };
            let (mut keys, mut bytes) = (0, 0);
            for entry in snapshot.range(&part.clone()) {
                if keys == PAGE_KEYS || bytes >= PAGE_BYTES {
                    self.rest = Some(part.starting_at(entry.key.clone()));
                    part.end = Some(entry.key.clone());
                    break;
                }
                (keys, bytes) = (keys + 1, bytes + entry.size());
            }
            match connection
                .range(&part, snapshot.revision(), keys.max(1))
                .await
            {
                Ok(page) if page.count == 0 => {}
                Ok(page) if page.count == page.values.len() => return Ok(page.values),
                Ok(_) | Err(origin::Error::TooLarge) => {
                    self.surprise = Some(Pager::new(connection.clone(), part, snapshot.revision()));
                }
                Err(error) => return Err(error.into()),
            }
        }
    }
}
