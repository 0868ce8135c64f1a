//! An origin in memory, whose faults a test decides. It is for tests of ordering, on paused time.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;

use tokio::sync::watch;
use tonic::async_trait;

use super::{Connection, Error, Event, Header, Origin, Page, Update, Watch};
use crate::store::{Key, KeyRange, KeyValue, Revision};

/// How many revisions a watch that is behind sends at a time.
const BATCH: usize = 10;

/// What the origin has been asked for.
#[derive(Debug, Default, Clone, Copy)]
pub struct Asked {
    pub ranges: usize,
    /// The keys of the requested ranges, whatever their limits.
    pub counted: usize,
    pub watches: usize,
    /// The events sent to watches that wanted previous values, as a catch-up does.
    pub replayed: usize,
}

/// What a test may change. Revision 1 is empty, as in etcd.
#[derive(Clone, Default)]
pub struct Script {
    /// The events of revision 2 and on.
    log: Vec<Vec<Event>>,
    /// Every version of each key, oldest first.
    versions: BTreeMap<Key, Vec<(Revision, Option<KeyValue>)>>,
    pub compacted: Revision,
    /// Connections fail once this has changed.
    pub cuts: u32,
    /// What new connections fail with.
    pub refusal: Option<Error>,
    pub watches_are_stalled: bool,
    pub ranges_are_stalled: bool,
}

impl Script {
    fn revision(&self) -> Revision {
        Revision(self.log.len() as i64 + 1)
    }
}

#[derive(Clone, Default)]
pub struct Scripted {
    script: watch::Sender<Script>,
    asked: Arc<parking_lot::Mutex<Asked>>,
}

impl Scripted {
    pub fn new() -> Arc<Self> {
        Arc::default()
    }

    pub fn edit(&self, edit: impl FnOnce(&mut Script)) {
        self.script.send_modify(edit);
    }

    pub fn asked(&self) -> Asked {
        *self.asked.lock()
    }

    pub fn backup(&self) -> Script {
        self.script.borrow().clone()
    }

    pub fn restore(&self, backup: Script) {
        self.edit(|script| {
            *script = Script {
                cuts: script.cuts + 1,
                ..backup
            }
        });
    }

    pub fn put(&self, key: &str, value: &str) -> Revision {
        self.write([(key, Some(value))])
    }

    /// One revision. `None` deletes a key.
    pub fn write<'a>(
        &self,
        writes: impl IntoIterator<Item = (impl AsRef<[u8]>, Option<&'a str>)>,
    ) -> Revision {
        self.edit(|script| {
            let revision = script.revision().next();
            let events = writes.into_iter().map(|(key, value)| {
                let key = Key::new(key);
                let versions = script.versions.entry(key.clone()).or_default();
                let previous = versions.last().and_then(|(_, kv)| kv.clone());
                let value = value.map(|value| KeyValue {
                    key: key.clone(),
                    value: value.to_owned().into(),
                    create_revision: previous.as_ref().map_or(revision, |kv| kv.create_revision),
                    mod_revision: revision,
                    ..KeyValue::default()
                });
                versions.push((revision, value.clone()));
                Event {
                    key,
                    revision,
                    value,
                    previous,
                }
            });
            let events = events.collect();
            script.log.push(events);
        });
        self.script.borrow().revision()
    }
}

#[async_trait]
impl Origin for Scripted {
    async fn dedicated(&self) -> Result<(Arc<dyn Connection>, Header), Error> {
        if let Some(refusal) = self.script.borrow().refusal.clone() {
            return Err(refusal);
        }
        let link = Link {
            origin: self.clone(),
            cuts: self.script.borrow().cuts,
        };
        let header = link.probe().await?;
        Ok((Arc::new(link), header))
    }

    async fn shared(&self) -> Result<(Arc<dyn Connection>, Header), Error> {
        self.dedicated().await
    }

    fn avoid(&self, _: &dyn Connection) {}

    fn progress_is_reliable(&self) -> bool {
        true
    }
}

#[derive(Clone)]
struct Link {
    origin: Scripted,
    cuts: u32,
}

impl Link {
    /// Waits for `ready`, and reads the script unless the connection is cut.
    async fn when<T>(
        &self,
        ready: impl Fn(&Script) -> bool,
        read: impl FnOnce(&Script) -> Result<T, Error>,
    ) -> Result<T, Error> {
        let mut changes = self.origin.script.subscribe();
        let script = changes.wait_for(|script| script.cuts != self.cuts || ready(script));
        match script.await.unwrap() {
            script if script.cuts != self.cuts => Err(Error::Call("cut".into())),
            script => read(&script),
        }
    }
}

impl fmt::Display for Link {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("scripted")
    }
}

#[async_trait]
impl Connection for Link {
    async fn probe(&self) -> Result<Header, Error> {
        let revision = self.when(|_| true, |script| Ok(script.revision())).await?;
        Ok(Header {
            revision,
            ..Header::default()
        })
    }

    async fn range(
        &self,
        range: &KeyRange,
        revision: Revision,
        limit: usize,
    ) -> Result<Page, Error> {
        let read = |script: &Script| {
            if revision < script.compacted {
                return Err(Error::Compacted(None));
            }
            let mut live =
                script
                    .versions
                    .range::<Key, _>(range.bounds())
                    .filter_map(|(_, versions)| {
                        versions.iter().rfind(|(at, _)| *at <= revision)?.1.as_ref()
                    });
            let values = Vec::from_iter(live.by_ref().take(limit).cloned());
            let count = values.len() + live.count();
            Ok(Page { values, count })
        };
        let page = self
            .when(|script| !script.ranges_are_stalled || limit <= 1, read)
            .await?;
        let mut asked = self.origin.asked.lock();
        asked.ranges += 1;
        asked.counted += page.count;
        Ok(page)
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
        self.origin.asked.lock().watches += 1;
        Ok(Box::new(Stream {
            link: self.clone(),
            range,
            cursor: after.max(Revision(1)),
            with_previous,
            owes_progress: false,
        }))
    }
}

struct Stream {
    link: Link,
    range: KeyRange,
    cursor: Revision,
    with_previous: bool,
    owes_progress: bool,
}

#[async_trait]
impl Watch for Stream {
    async fn next(&mut self) -> Result<Option<Update>, Error> {
        let has_news =
            |script: &Script| !script.watches_are_stalled && script.revision() > self.cursor;
        loop {
            let read = |script: &Script| {
                if self.cursor < script.compacted {
                    return Err(Error::Compacted(Some(script.compacted)));
                }
                let unsent = &script.log[self.cursor.0 as usize - 1..];
                let wanted = |event: &&Event| self.range.contains(&event.key);
                let batch = unsent
                    .iter()
                    .filter(|events| events.iter().any(|e| wanted(&e)));
                let events = Vec::from_iter(batch.take(BATCH).flatten().filter(wanted).cloned());
                Ok((events, script.revision()))
            };
            let (events, now) = self.link.when(has_news, read).await?;
            if events.is_empty() && !std::mem::take(&mut self.owes_progress) {
                self.link
                    .when(|script| script.revision() > now, |_| Ok(()))
                    .await?;
                continue;
            }
            self.cursor = events.last().map_or(now, |event| event.revision);
            if self.with_previous {
                self.link.origin.asked.lock().replayed += events.len();
            }
            return Ok(Some(Update {
                events,
                revision: self.cursor,
            }));
        }
    }

    async fn request_progress(&mut self) -> Result<(), Error> {
        self.owes_progress = true;
        Ok(())
    }
}
