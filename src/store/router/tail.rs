//! A watch on etcd, for a client whose cursor the mirror cannot serve.
//!
//! It has a connection of its own, which a slow client would stall, and a task of its own, so that
//! a slow client cannot keep its place under the cap.

use std::sync::Arc;
use std::time::Duration;

use tokio::sync::mpsc;
use tokio::time::{sleep, timeout};
use tokio_util::task::AbortOnDropHandle;

use super::{Error, Router};
use crate::metrics;
use crate::store::mirror::{Batch, Change, Filter, Mirror, Phase};
use crate::store::origin::etcd::{self as upstream, Event, Revision, Watch};

/// How long etcd may be quiet before it is asked how far the watch has come.
const CATCH_UP_PROGRESS: Duration = Duration::from_millis(25);
const FORWARDED_PROGRESS: Duration = Duration::from_secs(2);
/// A client that leaves a batch untaken for this long starts a new tail when it is back.
const PATIENCE: Duration = Duration::from_secs(2);
const RETRY: Duration = Duration::from_millis(500);

pub(super) struct Tail {
    batches: mpsc::Receiver<Result<Batch, Error>>,
    _task: AbortOnDropHandle<()>,
}

impl Tail {
    pub fn start(router: Arc<Router>, filter: Filter, after: Revision) -> Self {
        let (sender, batches) = mpsc::channel(1);
        let task = tokio::spawn(async move {
            match follow(&router, &filter, after, &sender).await {
                Ok(()) => {}
                // An error would send the client back to list, the last thing an ailing etcd needs.
                Err(Error::Upstream(error)) if !matches!(error, upstream::Error::Compacted) => {
                    tracing::debug!(%error, "a watch cannot follow etcd; retrying");
                    sleep(RETRY.mul_f64(1.0 + fastrand::f64())).await;
                }
                Err(error) => drop(sender.send(Err(error)).await),
            }
        });
        Self {
            batches,
            _task: AbortOnDropHandle::new(task),
        }
    }

    /// The next batch, which may be empty. `None` asks for a new tail. Safe to cancel.
    pub async fn next(&mut self) -> Option<Result<Batch, Error>> {
        self.batches.recv().await
    }
}

async fn follow(
    router: &Router,
    filter: &Filter,
    after: Revision,
    sender: &mpsc::Sender<Result<Batch, Error>>,
) -> Result<(), Error> {
    // A catch-up ends soon, so it can wait its turn. With no mirror to join, no turn would come.
    let phase = router.mirror.state().phase();
    let (_place, quiet) = match phase {
        Phase::Overflowed => (
            Some(
                router
                    .forwarded_watches
                    .try_acquire()
                    .map_err(|_| Error::Busy("watches"))?,
            ),
            FORWARDED_PROGRESS,
        ),
        _ => (router.catch_ups.acquire().await.ok(), CATCH_UP_PROGRESS),
    };
    let (connection, header) = router.upstream.dedicated().await?;
    if header.revision < after {
        return Err(Error::Invalidated);
    }
    let mut watch = Watch::open(&connection, filter.range.clone(), after, true).await?;
    metrics::CATCH_UPS.inc();
    loop {
        let Ok(message) = timeout(quiet, watch.next()).await else {
            watch.request_progress().await?;
            continue;
        };
        let Some(update) = message? else { continue };
        let changes = update
            .events
            .into_iter()
            .map(|event| change(&router.mirror, event));
        let mut changes: Vec<_> = changes.collect::<Result<_, _>>()?;
        changes.retain(|change| filter.matches(change));
        if sender
            .send_timeout(
                Ok(Batch {
                    changes,
                    revision: update.revision,
                }),
                PATIENCE,
            )
            .await
            .is_err()
        {
            return Ok(());
        }
    }
}

/// etcd leaves out a previous value that it has compacted, and an event is no use without it.
fn change(mirror: &Mirror, event: Event) -> Result<Change, upstream::Error> {
    let is_create = event
        .value
        .as_ref()
        .is_some_and(|kv| kv.create_revision == kv.mod_revision);
    if event.previous.is_none() && !is_create {
        return Err(upstream::Error::Compacted);
    }
    Ok(Change {
        key: event.key,
        revision: event.revision,
        current: event.value.map(|kv| mirror.describe(kv)),
        previous: event.previous.map(|kv| mirror.describe(kv)),
    })
}
