//! Range: from a snapshot of the mirror where that gives etcd's own answer.

use std::sync::Arc;

use async_stream::stream;
use etcd_client::proto::PbRangeResponse;
use hyper::body::Incoming;
use prost::Message;
use tonic::Status;

use super::frame::{self, MAX_MESSAGE, MAX_REQUEST, PREFIX, Reader, Writer};
use super::messages::{self, RangeRequest};
use super::permission::{Isolation, MAX_LAG};
use super::{Call, Response, count};
use crate::store::origin::Header;
use crate::store::{
    Entry, KeyRange, Query, Reason, Revision, Route, Shape, Snapshot, Source, Trace, Want,
};

/// The field of a reply that holds its keys and values.
const KVS: u32 = 2;
/// What a large reply takes on its way to a client that does not read.
const BUFFERS: usize = 256 << 10;

impl Call {
    pub(super) async fn range(
        &self,
        body: Incoming,
        trace: &mut Trace,
    ) -> Result<Response, Status> {
        let Some(message) = Reader::new(body, MAX_REQUEST).message().await? else {
            return Err(Status::internal("the call has no request"));
        };
        let request: RangeRequest = frame::decode(&message).unwrap_or_default();
        let answer = match self.mirrored_range(&request, &message[PREFIX..]) {
            Ok(range) => self.read(&request, range).await,
            Err(reason) => Err(reason),
        };
        let route = match &answer {
            Ok(_) if request.revision > 0 => Route::Mirror(Reason::Snapshot),
            Ok(_) => Route::Mirror(Reason::ConsistentRead),
            Err(reason) => Route::Etcd(*reason),
        };
        trace.route = Some(route);
        count(route);
        if let Ok(response) = answer {
            return Ok(response);
        }
        match request.range_end.is_empty() || request.count_only || request.limit == 1 {
            true => self.forward(frame::unary(message), None).await,
            false => self.forward_list(frame::unary(message)).await,
        }
    }

    fn mirrored_range(&self, request: &RangeRequest, payload: &[u8]) -> Result<KeyRange, Reason> {
        if self.has_token() {
            return Err(Reason::Authenticated);
        }
        if !messages::is_all_of(request, payload) || !matches!(request.sort_order, 0 | 1) {
            return Err(Reason::UnsupportedOption);
        }
        self.port.held_range(&request.key, &request.range_end)
    }

    async fn read(&self, request: &RangeRequest, range: KeyRange) -> Result<Response, Reason> {
        loop {
            let (snapshot, header) = self.locate(request).await?;
            let total = snapshot.range(&range).count();
            let returned = match usize::try_from(request.limit) {
                _ if request.count_only => 0,
                Ok(limit @ 1..) => limit.min(total),
                _ => total,
            };
            let needed = returned * size_of::<Arc<Entry>>() + BUFFERS.min(returned * (16 << 10));
            if !self.account.try_reserve(needed) {
                drop(snapshot);
                self.account.reserve(needed + needed / 8).await;
                continue;
            }
            let head = PbRangeResponse {
                header: messages::header(header),
                kvs: Vec::new(),
                more: !request.count_only && returned < total,
                count: total as i64,
            };
            let reply = render(head, snapshot, range, returned, !request.keys_only);
            return reply.await.ok_or(Reason::UnsupportedOption);
        }
    }

    /// A serializable read asks etcd too: there it would see a write that was just made.
    async fn locate(&self, request: &RangeRequest) -> Result<(Snapshot, Header), Reason> {
        let store = &self.port.store;
        let oldest = store.fresh_view(MAX_LAG)?.oldest();
        let past = (request.revision > 0).then_some(Revision(request.revision));
        match past {
            None if !store.supports_consistent_reads() => {
                return Err(Reason::ConsistentReadsUnsupported);
            }
            Some(past) if past < oldest => return Err(Reason::RevisionNotHeld),
            _ => {}
        }
        let isolation = match request.serializable {
            true => Isolation::Serializable,
            false => Isolation::Linearizable,
        };
        let located = async {
            let mut header = self.port.permission.check(past, isolation).await?;
            let want = past.map_or(Want::AtLeast(header.revision), Want::Exactly);
            let mut trace = Trace::default();
            let located = store
                .read_mirror(Query::new(want, Shape::Get), &mut trace)
                .await;
            let snapshot = match (located, trace.route) {
                (Ok(Some(snapshot)), _) => snapshot,
                (_, Some(Route::Etcd(reason))) => return Err(reason),
                _ => return Err(Reason::WaitTimedOut),
            };
            header.revision = header.revision.max(snapshot.revision());
            Ok((snapshot, header))
        };
        // Without a leader the mirror stands still, while etcd may well answer.
        tokio::select! {
            biased;
            () = store.disconnected() => Err(Reason::Lagging),
            located = located => located,
        }
    }
}

/// Takes the entries first, since a message starts with its length. `None` if that is too great.
async fn render(
    head: PbRangeResponse,
    snapshot: Snapshot,
    range: KeyRange,
    mut left: usize,
    with_values: bool,
) -> Option<Response> {
    let mut pages = Source::mirror(snapshot).pages(range, None);
    let (mut length, mut taken) = (head.encoded_len(), Vec::new());
    while left > 0 {
        let page = pages.next(left).await.ok()?;
        left -= page.len();
        let sizes = page.iter().map(|kv| frame::key_value_len(kv, with_values));
        length += sizes.map(frame::nested_len).sum::<usize>();
        taken.push(page);
    }
    (length <= MAX_MESSAGE).then(|| {
        frame::reply(stream! {
            let mut writer = Writer::default();
            writer.begin(length);
            writer.fields(&head);
            for entry in taken.into_iter().flatten() {
                writer.key_value(KVS, &entry, with_values);
                for chunk in writer.take() {
                    yield Ok(chunk);
                }
            }
            for chunk in writer.finish() {
                yield Ok(chunk);
            }
        })
    })
}
