//! Rounds that somebody asks for. They run whether or not the periodic ones do.

use std::sync::Arc;
use std::time::Duration;

use tokio::sync::{mpsc, oneshot};

use super::{Checker, Mismatch, Round, Verdict};

/// As many as this share one round.
const WAITING: usize = 1024;
/// Lets the report of a fatal mismatch reach those who asked. The mirror is quarantined meanwhile.
const LAST_WORDS: Duration = Duration::from_millis(500);
/// Later requests wait this long for a repair. After that they get a round of the mirror as it is.
const REPAIR: Duration = Duration::from_secs(60);

pub struct Demands(mpsc::Sender<oneshot::Sender<Round>>);

/// The one worker that answers [`Demands`].
pub struct OnDemand {
    checker: Arc<Checker>,
    demands: mpsc::Receiver<oneshot::Sender<Round>>,
}

impl Demands {
    pub fn new(checker: Arc<Checker>) -> (Self, OnDemand) {
        let (sender, demands) = mpsc::channel(WAITING);
        (Self(sender), OnDemand { checker, demands })
    }

    /// The next round to start, which all who wait for it share. `None` if the worker has ended.
    pub async fn round(&self) -> Option<Round> {
        let (reply, round) = oneshot::channel();
        self.0.send(reply).await.ok()?;
        round.await.ok()
    }
}

impl OnDemand {
    /// A round runs here rather than in its request, so a caller that leaves cannot cut it short.
    pub async fn run(mut self, fatal: bool) -> Mismatch {
        let mut waiting = Vec::new();
        while self.demands.recv_many(&mut waiting, WAITING).await > 0 {
            let round = self.checker.round().await;
            for reply in waiting.drain(..) {
                let _ = reply.send(round.clone());
            }
            if round.status != Verdict::Failure {
                continue;
            }
            if fatal {
                tokio::time::sleep(LAST_WORDS).await;
                return Mismatch;
            }
            // As after a periodic round, the repair is checked too.
            let repaired = self.checker.store.ready();
            if tokio::time::timeout(REPAIR, repaired).await.is_ok() {
                self.checker.round().await;
            }
        }
        std::future::pending().await
    }
}
