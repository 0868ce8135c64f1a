//! Keeps a store equal to the server's objects: a list, then a watch, resumed for as long as it can be.

use std::time::Duration;

use serde::de::DeserializeOwned;
use tokio::sync::watch;
use tokio::time::{Instant, sleep};

use super::list::Watch;
use super::object::revision;
use super::store::Writer;
use super::{Client, Error, ErrorKind, Key, ListOptions, Object, Query};
use crate::backoff::Backoff;
use crate::proto::v1::EventType;

const BACKOFF: Backoff = Backoff {
    first: Duration::from_millis(200),
    longest: Duration::from_secs(30),
};
/// A watch that lasted this long was sound, even if nothing happened in it.
const SOUND: Duration = Duration::from_secs(10);

#[derive(Debug, Default)]
pub struct Health {
    pub synced: bool,
    /// Set from a failure until the next list or watch is under way.
    pub error: Option<Error>,
}

pub struct Reflector<T> {
    client: Client,
    query: Query,
    writer: Writer<T>,
    health: watch::Sender<Health>,
    /// Every change up to here is in the store. `None` when a list is due.
    resume_from: Option<i64>,
    failures: u32,
}

impl<T: DeserializeOwned> Reflector<T> {
    pub fn new(client: Client, query: Query, writer: Writer<T>) -> (Self, watch::Receiver<Health>) {
        let (health, receiver) = watch::channel(Health::default());
        let reflector = Self {
            client,
            query,
            writer,
            health,
            resume_from: None,
            failures: 0,
        };
        (reflector, receiver)
    }

    pub async fn run(mut self) {
        loop {
            if let Err(error) = self.attempt().await {
                // Only these say nothing about the revision. After any other, the same watch would
                // fail in the same place for ever.
                use ErrorKind::{Denied, Settings, Unauthenticated, Unavailable};
                if !matches!(
                    error.kind(),
                    Unavailable | Unauthenticated | Denied | Settings
                ) {
                    self.resume_from = None;
                }
                tracing::warn!(
                    resource = self.query.resource(),
                    error = ?error.to_string(),
                    resume_from = self.resume_from,
                    "the informer will try again"
                );
                self.health.send_modify(|health| health.error = Some(error));
            }
            sleep(BACKOFF.jittered(self.failures)).await;
            self.failures = self.failures.saturating_add(1);
        }
    }

    async fn attempt(&mut self) -> Result<(), Error> {
        let (from, watch) = match self.resume_from {
            Some(revision) => (revision, None),
            None => self.list().await?,
        };
        let watch = match watch {
            Some(watch) => watch,
            None => self.client.watch(self.query.watch(from)).await?,
        };
        self.recovered();
        let opened = Instant::now();
        let ended = self.follow(watch).await;
        if opened.elapsed() >= SOUND || self.resume_from > Some(from) {
            self.failures = 0;
        }
        ended
    }

    /// Initial events come in key order, so the store and the revision move only with a whole list.
    async fn list(&mut self) -> Result<(i64, Option<Watch>), Error> {
        let latest = ListOptions::default();
        let (list, watch) = self.client.list_and_watch(&self.query, &latest).await?;
        self.writer.replace(list.items, list.revision);
        self.resume_from = Some(list.revision);
        self.recovered();
        Ok((list.revision, watch))
    }

    async fn follow(&mut self, mut watch: Watch) -> Result<(), Error> {
        while let Some(event) = watch.message().await.map_err(self.client.failed())? {
            let revision = revision(&event.resource_version)?;
            // A revision may have more events, and a cut may fall between them. So a resumed watch
            // repeats the last revision, and the store ignores what it already has.
            let complete = match (event.r#type(), event.item) {
                (EventType::Bookmark, _) => {
                    self.writer.advance(revision);
                    revision
                }
                (EventType::Deleted, Some(item)) => {
                    let key = Key::new(item.namespace, item.name);
                    self.writer.remove(&key, revision);
                    revision - 1
                }
                (_, item) => {
                    self.writer.put(Object::decode(item)?);
                    revision - 1
                }
            };
            self.resume_from = self.resume_from.max(Some(complete));
            tokio::task::consume_budget().await;
        }
        Ok(())
    }

    fn recovered(&self) {
        self.health.send_replace(Health {
            synced: true,
            error: None,
        });
    }
}
