//! An etcd backup, or a stopped member's database, as an origin that never changes.

mod bolt;
mod index;
mod open;
#[cfg(test)]
mod sample;
#[cfg(test)]
mod tests;

use std::fmt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use bytes::Bytes;
use tokio::task::{JoinError, JoinHandle, spawn_blocking};
use tonic::async_trait;

use self::index::Record;
use self::open::Opened;
use super::{Connection, Error, Event, Header, Origin, Page, Replay, Update, Watch};
use crate::store::{Key, KeyRange, KeyValue, Revision};

/// An update ends with the revision that takes it past this.
const UPDATE_BYTES: usize = 1 << 20;

/// Answers as the etcd that wrote the file did, at every revision that it had not compacted.
///
/// Only an index is kept in memory. A value is read when it is asked for, and one that the file no
/// longer has is an error.
#[derive(Clone)]
pub struct Backup(Arc<Shared>);

struct Shared {
    path: PathBuf,
    opened: Opened,
    bytes_read: AtomicU64,
}

impl Backup {
    /// Reads and checks the whole file. `progress` counts the bytes that are done.
    pub fn open(path: &Path, progress: &AtomicU64) -> Result<Self, open::Error> {
        Ok(Self(Arc::new(Shared {
            path: path.into(),
            opened: open::open(path, progress)?,
            bytes_read: AtomicU64::new(0),
        })))
    }

    pub fn oldest(&self) -> Revision {
        Revision(self.0.opened.index.oldest)
    }

    pub fn newest(&self) -> Revision {
        Revision(self.0.opened.index.newest)
    }

    /// Whether a SHA-256 vouched for it.
    pub fn has_checksum(&self) -> bool {
        self.0.opened.has_checksum
    }

    /// The size of the keys and values of the newest revision.
    pub fn current_bytes(&self) -> u64 {
        let current = self.0.opened.index.range(&[], None, self.newest().0);
        current.map(|record| u64::from(record.size)).sum()
    }

    /// How much has been read since the opening.
    pub fn bytes_read(&self) -> u64 {
        self.0.bytes_read.load(Relaxed)
    }

    fn header(&self) -> Header {
        Header {
            revision: self.newest(),
            ..Header::default()
        }
    }

    fn check_holds(&self, revision: Revision) -> Result<(), Error> {
        match revision {
            _ if revision < self.oldest() => Err(Error::Compacted(Some(self.oldest()))),
            _ if revision > self.newest() => Err(Error::FutureRevision),
            _ => Ok(()),
        }
    }

    fn read(&self, record: &Record, buffer: &mut Vec<u8>) -> Result<KeyValue, Error> {
        self.0.bytes_read.fetch_add(record.size.into(), Relaxed);
        let stored = record.read(&self.0.opened.file, buffer).ok_or_else(|| {
            let advice = "start watchcache again";
            Error::Call(format!(
                "the backup has changed since it was opened, or can no longer be read; {advice}"
            ))
        })?;
        Ok(KeyValue {
            key: Key::new(stored.key),
            value: Bytes::copy_from_slice(stored.value),
            create_revision: Revision(stored.create_revision),
            mod_revision: Revision(stored.mod_revision),
            version: stored.version,
            lease: stored.lease,
        })
    }

    fn page(&self, range: &KeyRange, revision: Revision, limit: usize) -> Result<Page, Error> {
        self.check_holds(revision)?;
        let index = &self.0.opened.index;
        let mut records = index.range(&range.start, range.end.as_deref(), revision.0);
        let (first, mut buffer) = (records.by_ref().take(limit), Vec::new());
        let values = first.map(|record| self.read(record, &mut buffer));
        let values = values.collect::<Result<Vec<_>, _>>()?;
        let count = values.len() + records.count();
        Ok(Page { values, count })
    }

    /// The next few whole revisions.
    fn update(
        &self,
        range: &KeyRange,
        after: Revision,
        with_previous: bool,
    ) -> Result<Update, Error> {
        let index = &self.0.opened.index;
        let (mut events, mut revision) = (Vec::new(), after);
        let (mut bytes, mut buffer) = (0, Vec::new());
        for position in index.after(after.0)..index.records.len() {
            let record = &index.records[position];
            if bytes >= UPDATE_BYTES && record.revision > revision.0 {
                break;
            }
            revision = Revision(record.revision);
            let kv = self.read(record, &mut buffer)?;
            bytes += kv.size();
            if range.contains(&kv.key) {
                let previous = index.previous(position).filter(|_| with_previous);
                let previous = previous.map(|record| self.read(record, &mut buffer));
                let previous = previous.transpose()?;
                bytes += previous.as_ref().map_or(0, KeyValue::size);
                events.push(Event {
                    key: kv.key.clone(),
                    revision,
                    value: (!record.is_delete).then_some(kv),
                    previous,
                });
            }
        }
        Ok(Update { events, revision })
    }
}

fn joined<T>(outcome: Result<Result<T, Error>, JoinError>) -> Result<T, Error> {
    outcome.map_err(|error| Error::Call(format!("cannot read the backup: {error}")))?
}

impl fmt::Display for Backup {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:?}", self.0.path)
    }
}

#[async_trait]
impl Origin for Backup {
    async fn dedicated(&self) -> Result<(Arc<dyn Connection>, Header), Error> {
        self.shared().await
    }

    async fn shared(&self) -> Result<(Arc<dyn Connection>, Header), Error> {
        Ok((Arc::new(self.clone()), self.header()))
    }

    /// There is no other member.
    fn avoid(&self, _: &dyn Connection) {}

    fn progress_is_reliable(&self) -> bool {
        true
    }
}

#[async_trait]
impl Connection for Backup {
    async fn probe(&self) -> Result<Header, Error> {
        Ok(self.header())
    }

    async fn range(
        &self,
        range: &KeyRange,
        revision: Revision,
        limit: usize,
    ) -> Result<Page, Error> {
        let (backup, range) = (self.clone(), range.clone());
        joined(spawn_blocking(move || backup.page(&range, revision, limit)).await)
    }

    async fn count(&self, range: &KeyRange, revision: Revision) -> Result<usize, Error> {
        Ok(self.range(range, revision, 0).await?.count)
    }

    async fn watch(
        &self,
        range: KeyRange,
        after: Revision,
        with_previous: bool,
    ) -> Result<Box<dyn Watch>, Error> {
        let after = after.max(Revision(1));
        self.check_holds(after)?;
        Ok(Box::new(Changes {
            backup: self.clone(),
            range,
            after,
            with_previous,
            reading: None,
        }))
    }

    fn replay(&self, bytes: usize, overhead: usize) -> Option<Replay> {
        let (index, oldest) = (&self.0.opened.index, self.oldest());
        let mut taken = 0;
        let too_many = (index.after(oldest.0)..index.records.len()).rfind(|&position| {
            taken += overhead + index.previous(position).map_or(0, |old| old.size as usize);
            taken > bytes
        });
        let after = too_many.map_or(oldest, |at| Revision(index.records[at].revision));
        Some(Replay { oldest, after })
    }
}

/// Gives the changes that the file holds, and then waits for ever.
struct Changes {
    backup: Backup,
    range: KeyRange,
    after: Revision,
    with_previous: bool,
    /// Outlives a cancelled call, so that a slow disk is not asked again and again.
    reading: Option<JoinHandle<Result<Update, Error>>>,
}

#[async_trait]
impl Watch for Changes {
    async fn next(&mut self) -> Result<Option<Update>, Error> {
        if self.after >= self.backup.newest() {
            std::future::pending::<()>().await;
        }
        let (after, with_previous) = (self.after, self.with_previous);
        let reading = self.reading.get_or_insert_with(|| {
            let (backup, range) = (self.backup.clone(), self.range.clone());
            spawn_blocking(move || backup.update(&range, after, with_previous))
        });
        let update = joined(reading.await);
        self.reading = None;
        let update = update?;
        self.after = update.revision;
        Ok(Some(update))
    }

    /// Every update says how far it has come, and the last one reaches the end.
    async fn request_progress(&mut self) -> Result<(), Error> {
        Ok(())
    }
}
