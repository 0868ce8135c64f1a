//! A watch while etcd serves it.

use std::time::Duration;

use bytes::Bytes;
use tokio::sync::OwnedSemaphorePermit;
use tokio::time::sleep;
use tonic::{Code, Status};

use super::{Source, Step, Watcher};
use crate::etcd_port::frame;
use crate::etcd_port::messages::{Action, Create, NO_WATCH, WatchReply, WatchRequest};
use crate::etcd_port::watch::relay::{Relay, Relayed};
use crate::metrics;
use crate::store::origin::etcd::Revision;

/// How long etcd may be quiet before it is asked how far the watch has come.
const CATCH_UP_PROGRESS: Duration = Duration::from_millis(25);
/// The same for a watch that only waits for the mirror, and the pause before dialling again.
const IDLE: Duration = Duration::from_millis(500);

pub struct FromEtcd {
    relay: Relay,
    /// etcd's revision when it took the watch.
    opened_at: Revision,
    /// Kept until the watch has reached that revision.
    place: Option<OwnedSemaphorePermit>,
    /// etcd has shown that the cursor is not compacted, so the mirror may take over from it.
    may_join: bool,
}

impl Watcher {
    pub(super) async fn open_etcd(&self, create: Bytes) -> Result<(Source, Relayed), Status> {
        let mut place = None;
        if self.range.is_ok() && self.cursor >= Revision(0) {
            place = self.call.port.router.queue_catch_up().await;
            metrics::CATCH_UPS.inc();
        }
        let (relay, created) = Relay::open(&self.call, self.id, create).await?;
        let opened_at = created.revision();
        let from = FromEtcd {
            relay,
            opened_at,
            // Without progress messages, nothing would tell that a catch-up is over.
            place: place.filter(|_| self.trusts_progress()),
            may_join: self.cursor >= opened_at,
        };
        Ok((Source::Etcd(Box::new(from)), created))
    }

    /// Goes on from the cursor, for a client that already has its `created` reply.
    pub(super) async fn resume_on_etcd(&mut self) -> Result<(Source, Option<Step>), Status> {
        let request = WatchRequest::from(Action::Create(Create {
            start_revision: self.cursor.next().0,
            ..self.request.clone()
        }));
        let (source, created) = match self.open_etcd(frame::framed(&request)).await {
            Ok(opened) => opened,
            Err(status) => return self.outlast(status).await,
        };
        if created.reply.canceled {
            let ended = frame::framed(&WatchReply {
                created: false,
                watch_id: self.id,
                ..created.reply
            });
            return Ok((Source::None, Some(Step::Ended(vec![ended]))));
        }
        if self.owes_progress {
            self.asked.mark_changed();
        }
        Ok((source, None))
    }

    pub(super) async fn follow_etcd(
        &mut self,
        mut from: Box<FromEtcd>,
    ) -> Result<(Source, Option<Step>), Status> {
        if from.may_join
            && let Some(joined) = self.join()
        {
            return Ok((joined, None));
        }
        from.place.take_if(|_| self.cursor >= from.opened_at);
        let catching_up = from.place.is_some();
        let quiet = if catching_up { CATCH_UP_PROGRESS } else { IDLE };
        let (mut step, mut ask) = (None, false);
        tokio::select! {
            relayed = from.relay.next() => match relayed {
                Ok(relayed) => step = self.take(relayed, &mut from),
                Err(status) => {
                    drop(from);
                    return self.outlast(status).await;
                }
            },
            Ok(()) = self.asked.changed() => (self.owes_progress, ask) = (true, true),
            () = sleep(quiet), if self.range.is_ok() => {
                ask = catching_up || self.call.port.voucher.fitness().is_ok();
            }
        }
        if ask && self.trusts_progress() {
            from.relay.request_progress();
        }
        Ok((Source::Etcd(from), step))
    }

    fn take(&mut self, relayed: Relayed, from: &mut FromEtcd) -> Option<Step> {
        if relayed.reply.canceled {
            return Some(Step::Ended(relayed.chunks));
        }
        // The header of a batch of events is etcd's current revision, not the batch's last.
        let progress = self.trusts_progress().then(|| relayed.revision());
        if let Some(revision) = relayed.last_event().or(progress) {
            self.cursor = self.cursor.max(revision);
            from.may_join = true;
        }
        match relayed.reply.watch_id {
            NO_WATCH => {
                std::mem::take(&mut self.owes_progress).then_some(Step::Reached(self.cursor))
            }
            _ => Some(Step::Advanced(relayed.chunks, self.cursor)),
        }
    }

    /// A watch that the mirror can take back waits for a lost etcd, unless it requires a leader.
    async fn outlast(&self, status: Status) -> Result<(Source, Option<Step>), Status> {
        let leader = self.call.head.headers.get("hasleader");
        let waits = status.code() == Code::Unavailable
            && self.range.is_ok()
            && self.cursor >= Revision(0)
            && leader.is_none_or(|required| required != "true");
        if !waits {
            return Err(status);
        }
        sleep(IDLE.mul_f64(1.0 + fastrand::f64())).await;
        Ok((Source::None, None))
    }

    fn trusts_progress(&self) -> bool {
        self.call.port.router.upstream().progress_is_reliable()
    }
}
