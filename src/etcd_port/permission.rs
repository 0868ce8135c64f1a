//! Asks etcd to confirm an answer from the mirror: that it is current, that its revision is not
//! compacted, and that a caller without a token may have it.
//!
//! Nothing is remembered about etcd's authentication. Every answer rests on a read without
//! credentials that was sent after its request arrived, so turning authentication on leaves no gap.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};
use std::time::Duration;

use etcd_client::proto::PbRangeResponse;
use http::Request;
use http::header::{CONTENT_TYPE, TE};
use tokio::sync::Mutex;
use tokio::time::timeout;

use super::RANGE;
use super::frame::{self, MAX_REQUEST, Reader};
use super::messages::RangeRequest;
use crate::descriptors::Claimant;
use crate::store::origin::Header;
use crate::store::origin::etcd::{Etcd, Link};
use crate::store::{REVISION_WAIT, Reason, Revision, Store};

/// A mirror that has not been known to be current for this long is passed over.
pub const MAX_LAG: Duration = Duration::from_secs(5);

/// What a read must see.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Isolation {
    /// Every acknowledged write, which takes a quorum.
    Linearizable,
    /// What the member has, which it can tell without a leader.
    Serializable,
}

pub struct Permission {
    store: Arc<Store>,
    /// Carries the reads without credentials.
    link: Link,
    /// If not, the mirror's own probe is such a read.
    has_credentials: bool,
    /// By isolation.
    shared: [SharedRead; 2],
}

/// One read at a time, which answers everyone who arrived before it was sent.
#[derive(Default)]
struct SharedRead {
    /// How many have been sent.
    sent: AtomicU64,
    /// The number of the last that was answered, and its outcome.
    last: Mutex<(u64, Option<Header>)>,
}

impl Permission {
    pub fn new(store: Arc<Store>, etcd: Arc<Etcd>) -> Self {
        Self {
            store,
            has_credentials: etcd.has_credentials(),
            link: Link::new(etcd, Claimant::Sidecar),
            shared: Default::default(),
        }
    }

    /// etcd's header now, if it would let anyone read at `revision`, or at its latest.
    pub async fn check(
        &self,
        revision: Option<Revision>,
        isolation: Isolation,
    ) -> Result<Header, Reason> {
        let is_probe_enough = !self.has_credentials
            && isolation == Isolation::Linearizable
            && self.store.fresh_view(MAX_LAG).is_ok();
        let answer = async {
            match revision {
                // A compaction sends no event, so only etcd knows of it.
                Some(past) => self.read(past, isolation).await.ok_or(Reason::Unconfirmed),
                None if is_probe_enough => {
                    self.store.probe().await.map_err(|_| Reason::WaitTimedOut)
                }
                None => self.shared_read(isolation).await.ok_or(Reason::Unconfirmed),
            }
        };
        timeout(REVISION_WAIT, answer)
            .await
            .unwrap_or(Err(Reason::WaitTimedOut))
    }

    async fn shared_read(&self, isolation: Isolation) -> Option<Header> {
        let shared = &self.shared[isolation as usize];
        let before = shared.sent.load(SeqCst);
        let mut last = shared.last.lock().await;
        if last.0 <= before {
            let number = shared.sent.fetch_add(1, SeqCst) + 1;
            *last = (number, self.read(Revision(0), isolation).await);
        }
        last.1
    }

    /// Counts one key, without credentials.
    async fn read(&self, revision: Revision, isolation: Isolation) -> Option<Header> {
        let probe = RangeRequest {
            key: self.store.range().start.successor().to_vec(),
            revision: revision.0,
            count_only: true,
            serializable: isolation == Isolation::Serializable,
            ..RangeRequest::default()
        };
        let request = Request::post(RANGE)
            .header(CONTENT_TYPE, frame::GRPC)
            .header(TE, "trailers")
            .header(
                "hasleader",
                if probe.serializable { "false" } else { "true" },
            )
            .body(frame::unary(frame::framed(&probe)));
        let response = self.link.send(request.ok()?).await.ok()?;
        let mut reader = Reader::new(response.into_body(), MAX_REQUEST);
        let reply: PbRangeResponse = frame::decode(&reader.message().await.ok()??).ok()?;
        reader.message().await.ok()?.is_none().then_some(())?;
        Header::of(reply.header).ok()
    }
}
