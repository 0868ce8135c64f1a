//! A watch while the store serves it: a feed, told in etcd's messages.

use std::sync::Arc;
use std::time::Duration;

use tokio::sync::watch;
use tokio::time::{Instant, sleep_until};
use tonic::Status;

use super::events::Events;
use super::{Replies, Step};
use crate::etcd_port::messages::{Create, WatchReply};
use crate::etcd_port::{frame, unavailable};
use crate::store::origin::{self, Header};
use crate::store::{self, Admission, Batch, Feed, Revision, Store};

/// Sends every event once and in order. A progress message never overtakes an event, and the
/// answer to a progress request covers every write made before that request.
pub struct Local {
    pub store: Arc<Store>,
    pub admission: Admission,
    pub feed: Feed,
    pub id: i64,
    pub request: Create,
    pub requires_leader: bool,
    /// Signals each progress request of the stream.
    pub asked: watch::Receiver<()>,
    /// The revision at which to answer the last of them.
    pub goal: Option<Revision>,
    pub progress_interval: Duration,
    /// When it last told its client anything.
    pub told_at: Instant,
}

impl Local {
    /// It is not called again after `Ended` or an error, which ends the whole stream.
    pub(super) async fn next(&mut self) -> Result<Step, Status> {
        // As in etcd, a watch that has not reached its start has no progress.
        let start = Revision(self.request.start_revision);
        loop {
            let (goal, feed) = (self.goal, &mut self.feed);
            let changes = async move {
                match goal {
                    Some(goal) => feed.next_until(goal).await,
                    None => feed.next().await,
                }
            };
            let notify_at = self.told_at + self.progress_interval;
            let (batch, notify) = tokio::select! {
                biased;
                Ok(()) = self.asked.changed(), if goal.is_none() => {
                    self.goal = Box::pin(self.store.probe()).await.ok().map(|header| header.revision);
                    continue;
                }
                batch = changes => (batch, false),
                error = self.store.outage(), if self.requires_leader => return Err(no_leader(error)),
                () = sleep_until(notify_at), if self.request.progress_notify => (Ok(self.feed.poll()), true),
            };
            let batch = match batch {
                Ok(batch) => batch,
                Err(store::Error::Expired { compacted, .. }) => {
                    return Ok(compacted_at(&self.store, self.id, compacted));
                }
                Err(_) => return Ok(invalidated(&self.store, &self.admission, self.id)),
            };
            let revision = batch.revision;
            let replies = match self.events(batch) {
                Some(events) => Replies::Events(Box::new(events)),
                None if self.goal.take_if(|goal| revision >= *goal).is_some()
                    && revision >= start =>
                {
                    return Ok(Step::Reached(revision));
                }
                None if notify && revision >= start => {
                    Replies::Made(vec![frame::framed(&self.reply(revision))])
                }
                None => {
                    self.told_at = if notify { Instant::now() } else { self.told_at };
                    continue;
                }
            };
            self.told_at = Instant::now();
            return Ok(Step::Advanced(replies, revision));
        }
    }

    fn events(&self, batch: Batch) -> Option<Events> {
        Events::new(self.reply(batch.revision), batch, &self.request)
    }

    fn reply(&self, revision: Revision) -> WatchReply {
        WatchReply::new(
            Header {
                revision,
                ..self.store.header()
            },
            self.id,
        )
    }
}

/// What the client holds may be wrong. A compaction is what makes every client read anew.
pub(super) fn invalidated(store: &Store, admission: &Admission, id: i64) -> Step {
    compacted_at(store, id, admission.trusted_from().next())
}

fn compacted_at(store: &Store, id: i64, revision: Revision) -> Step {
    Step::Ended(vec![frame::framed(&WatchReply {
        canceled: true,
        compact_revision: revision.0,
        ..WatchReply::new(store.header(), id)
    })])
}

fn no_leader(error: origin::Error) -> Status {
    match error {
        origin::Error::NoMember {
            leaderless: true, ..
        } => Status::unavailable(origin::Error::NoLeader.to_string()),
        other => unavailable(other),
    }
}

#[cfg(test)]
mod tests {
    use tokio::time::{sleep, timeout};

    use super::*;
    use crate::store::origin::scripted::Scripted;
    use crate::store::testing::{everything, started};

    const INTERVAL: Duration = Duration::from_secs(5);

    async fn watch(origin: &Arc<Scripted>, start_revision: i64) -> (Local, watch::Sender<()>) {
        let store = started(origin, usize::MAX).await;
        let (asking, asked) = watch::channel(());
        let admission = store.admit_any_watch();
        let local = Local {
            feed: admission.feed(everything(), Revision(start_revision - 1)),
            store,
            admission,
            id: 0,
            request: Create {
                start_revision,
                ..Create::default()
            },
            requires_leader: false,
            asked,
            goal: None,
            progress_interval: INTERVAL,
            told_at: Instant::now(),
        };
        (local, asking)
    }

    /// Its steps until it has been quiet for less than `INTERVAL`.
    async fn steps(local: &mut Local) -> Vec<String> {
        let mut steps = Vec::new();
        while let Ok(step) = timeout(Duration::from_secs(2), local.next()).await {
            steps.push(match step.unwrap() {
                Step::Advanced(Replies::Events(_), revision) => format!("events {revision}"),
                Step::Advanced(_, revision) => format!("notified {revision}"),
                Step::Reached(revision) => format!("reached {revision}"),
                _ => "other".into(),
            });
        }
        steps
    }

    #[tokio::test(start_paused = true)]
    async fn progress_follows_the_gap_and_every_write_made_before_the_request() {
        let origin = Scripted::new();
        origin.put("/r/a", "old");
        let (mut local, asking) = watch(&origin, 2).await;
        origin.edit(|script| script.watches_are_stalled = true);
        origin.put("/r/b", "new");
        origin.put("outside", "");
        asking.send_replace(());
        assert_eq!(steps(&mut local).await, [""; 0]);
        origin.edit(|script| script.watches_are_stalled = false);
        assert_eq!(steps(&mut local).await, ["events 3", "reached 4"]);
    }

    #[tokio::test(start_paused = true)]
    async fn a_watch_has_no_progress_before_its_start() {
        let origin = Scripted::new();
        let (mut local, asking) = watch(&origin, 2).await;
        local.request.progress_notify = true;
        asking.send_replace(());
        sleep(INTERVAL).await;
        assert_eq!(steps(&mut local).await, [""; 0]);
        origin.put("outside", "");
        sleep(INTERVAL).await;
        assert_eq!(steps(&mut local).await, ["notified 2"]);
    }

    #[tokio::test(start_paused = true)]
    async fn a_watch_that_requires_a_leader_outlasts_an_election_and_no_more() {
        let origin = Scripted::new();
        let (mut local, _asking) = watch(&origin, 2).await;
        local.requires_leader = true;
        let lose_leader = || {
            let failures = String::new();
            origin.edit(|script| {
                script.refusal = Some(origin::Error::NoMember {
                    failures,
                    leaderless: true,
                });
                script.cuts += 1;
            });
        };
        lose_leader();
        assert!(timeout(Duration::from_secs(1), local.next()).await.is_err());
        origin.edit(|script| script.refusal = None);
        assert!(
            timeout(Duration::from_secs(10), local.next())
                .await
                .is_err()
        );

        lose_leader();
        let ended = timeout(Duration::from_secs(3), local.next()).await.unwrap();
        assert_eq!(ended.err().unwrap().message(), "etcdserver: no leader");
    }
}
