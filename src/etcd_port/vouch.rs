//! Has etcd vouch for an answer from the mirror: that it is current, that its revision is not
//! compacted, and that a caller without a token may have it.
//!
//! Nothing is remembered about etcd's authentication. Every answer rests on a read without
//! credentials that was sent after its request arrived, so turning authentication on leaves no gap.

use std::sync::Arc;
use std::sync::atomic::{AtomicI64, AtomicU64, Ordering::SeqCst};
use std::time::Duration;

use http::Request;
use http::header::{CONTENT_TYPE, TE};
use tokio::sync::{Mutex, watch};
use tokio::time::{sleep, timeout};

use super::RANGE;
use super::frame::{self, MAX_REQUEST, Reader};
use super::messages::RangeRequest;
use crate::store::mirror::{Mirror, Phase};
use crate::store::origin::etcd::{Header, KeyRange, Link, Revision};
use crate::store::router::{REVISION_WAIT, Reason, Router};

/// A mirror that has not been known to be current for this long is passed over.
const MAX_LAG: Duration = Duration::from_secs(5);
const MONITOR_PERIOD: Duration = Duration::from_millis(100);

pub struct Voucher {
    mirror: Arc<Mirror>,
    held: Vec<KeyRange>,
    /// Carries the reads without credentials.
    link: Link,
    /// If not, the mirror's own probe is such a read.
    has_credentials: bool,
    /// How many shared reads have been sent.
    sent: AtomicU64,
    /// The number of the last that was answered, and its outcome.
    last: Mutex<(u64, Result<(), Reason>)>,
    /// Whether the mirror is fit to answer.
    fit: watch::Sender<bool>,
    highest: AtomicI64,
}

impl Voucher {
    pub fn start(router: &Router) -> Arc<Self> {
        let voucher = Arc::new(Self {
            mirror: router.mirror().clone(),
            held: router.mirror().settings().held(),
            link: Link::new(router.upstream().clone()),
            has_credentials: router.upstream().has_credentials(),
            sent: AtomicU64::new(0),
            last: Mutex::new((0, Err(Reason::Unvouched))),
            fit: watch::Sender::new(false),
            highest: AtomicI64::new(0),
        });
        tokio::spawn(voucher.clone().monitor());
        voucher
    }

    async fn monitor(self: Arc<Self>) {
        loop {
            let fit = self.fitness().is_ok();
            self.fit
                .send_if_modified(|known| std::mem::replace(known, fit) != fit);
            self.highest
                .fetch_max(self.mirror.state().revision().0, SeqCst);
            sleep(MONITOR_PERIOD).await;
        }
    }

    pub fn holds(&self, range: &KeyRange) -> bool {
        self.held.iter().any(|held| {
            let ends_within = |limit| range.end.as_ref().is_some_and(|end| end <= limit);
            held.start <= range.start && held.end.as_ref().is_none_or(ends_within)
        })
    }

    /// Why the mirror cannot answer now, if it cannot.
    pub fn fitness(&self) -> Result<(), Reason> {
        match self.mirror.state().phase() {
            Phase::Starting => Err(Reason::NotReady),
            Phase::Quarantined => Err(Reason::Quarantined),
            Phase::Overflowed => Err(Reason::Overflowed),
            Phase::Ready if self.mirror.lag() > MAX_LAG => Err(Reason::Lagging),
            Phase::Ready => Ok(()),
        }
    }

    /// Signalled when [`fitness`](Self::fitness) has changed.
    pub fn changes(&self) -> watch::Receiver<bool> {
        self.fit.subscribe()
    }

    /// The highest revision that the mirror has had, which after a restore is ahead of etcd.
    pub fn highest(&self) -> Revision {
        Revision(self.highest.load(SeqCst))
    }

    /// etcd's header now, if it would let anyone read at `revision`, or at its latest.
    pub async fn vouch(&self, revision: Option<Revision>) -> Result<Header, Reason> {
        self.fitness()?;
        let permitted = async {
            match revision {
                Some(past) if past < self.mirror.state().oldest() => Err(Reason::RevisionNotHeld),
                // A compaction sends no event, so only etcd knows of it.
                Some(past) => self.read(past).await,
                None if self.has_credentials => self.shared_read().await,
                None => Ok(()),
            }
        };
        let both = async { tokio::try_join!(permitted, async { Ok(self.mirror.probe().await) }) };
        let both = timeout(REVISION_WAIT, both).await;
        Ok(both.map_err(|_| Reason::WaitTimedOut)??.1)
    }

    /// One read at a time, which answers everyone who arrived before it was sent.
    async fn shared_read(&self) -> Result<(), Reason> {
        let before = self.sent.load(SeqCst);
        let mut last = self.last.lock().await;
        if last.0 <= before {
            let number = self.sent.fetch_add(1, SeqCst) + 1;
            *last = (number, self.read(Revision(0)).await);
        }
        last.1
    }

    /// Counts one key, linearizably and without credentials.
    async fn read(&self, revision: Revision) -> Result<(), Reason> {
        let probe = RangeRequest {
            key: self.mirror.settings().range.start.successor().to_vec(),
            revision: revision.0,
            count_only: true,
            ..RangeRequest::default()
        };
        let answered = async {
            let request = Request::post(RANGE)
                .header(CONTENT_TYPE, frame::GRPC)
                .header(TE, "trailers")
                .header("hasleader", "true")
                .body(frame::unary(frame::framed(&probe)));
            let response = self.link.send(request.ok()?).await.ok()?;
            let mut reader = Reader::new(response.into_body(), MAX_REQUEST);
            reader.message().await.ok()??;
            reader.message().await.ok()?.is_none().then_some(())
        };
        answered.await.ok_or(Reason::Unvouched)
    }
}
