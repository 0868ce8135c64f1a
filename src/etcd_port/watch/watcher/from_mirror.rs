//! A watch while the mirror serves it.

use tokio::sync::watch;
use tokio::time::{Instant, sleep_until, timeout};

use super::{Source, Step, Watcher};
use crate::etcd_port::watch::events;
use crate::etcd_port::{Port, frame};
use crate::store::mirror::Subscription;
use crate::store::origin::etcd::Revision;
use crate::store::router::REVISION_WAIT;

pub struct FromMirror {
    subscription: Subscription,
    fitness: watch::Receiver<bool>,
    /// The revision at which to answer a progress request. The mirror has reached it.
    goal: Option<Revision>,
    /// When a quiet watch with `progress_notify` is next told how far it has come.
    notify_at: Instant,
}

impl FromMirror {
    pub fn new(subscription: Subscription, port: &Port) -> Self {
        let mut fitness = port.voucher.changes();
        fitness.mark_changed();
        Self {
            subscription,
            fitness,
            goal: None,
            notify_at: Instant::now() + port.settings.progress_interval,
        }
    }
}

impl Watcher {
    pub(super) async fn follow_mirror(&mut self, mut from: FromMirror) -> (Source, Option<Step>) {
        if self.owes_progress && from.goal.is_none() {
            from.goal = Box::pin(self.current()).await;
        }
        // As in etcd, a watch that has not reached its start has no progress.
        let start = Revision(self.request.start_revision);
        if from.goal.is_some_and(|goal| self.cursor >= goal) {
            (from.goal, self.owes_progress) = (None, false);
            let step = (self.cursor >= start).then_some(Step::Reached(self.cursor));
            return (Source::Mirror(from), step);
        }
        let (mut notify, mut unfit) = (false, false);
        let batch = tokio::select! {
            biased;
            () = std::future::ready(()), if from.goal.is_some() => from.subscription.poll(),
            Ok(()) = self.asked.changed() => {
                self.owes_progress = true;
                from.subscription.poll()
            }
            Ok(()) = from.fitness.changed() => {
                unfit = self.call.port.voucher.fitness().is_err();
                from.subscription.poll()
            }
            batch = from.subscription.next() => batch,
            () = sleep_until(from.notify_at), if self.request.progress_notify => {
                notify = true;
                from.subscription.poll()
            }
        };
        self.cursor = from.subscription.cursor();
        let Ok(batch) = batch else {
            return (Source::None, None);
        };
        let mut chunks = events::encode(self.reply(self.cursor), &batch.changes, &self.request);
        if notify || !chunks.is_empty() {
            from.notify_at = Instant::now() + self.call.port.settings.progress_interval;
        }
        if notify && chunks.is_empty() && self.cursor >= start {
            chunks.push(frame::framed(&self.reply(self.cursor)));
        }
        let step = (!chunks.is_empty()).then_some(Step::Advanced(chunks, self.cursor));
        match unfit {
            true => (Source::None, step),
            false => (Source::Mirror(from), step),
        }
    }

    /// etcd's revision now, once the mirror has reached it. `None` if that takes too long.
    async fn current(&self) -> Option<Revision> {
        let reached = async {
            let revision = self.mirror().probe().await.revision;
            (self.mirror().reach(revision).await.revision() >= revision).then_some(revision)
        };
        self.call.port.voucher.fitness().ok()?;
        timeout(REVISION_WAIT, reached).await.ok()?
    }
}
