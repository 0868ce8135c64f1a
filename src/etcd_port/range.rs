//! Range: from a snapshot of the mirror where that gives etcd's own answer.

use async_stream::try_stream;
use etcd_client::proto::PbRangeResponse;
use hyper::body::Incoming;
use prost::Message;
use tonic::Status;
use tonic::body::Body;

use super::frame::{self, MAX_MESSAGE, MAX_REQUEST, PREFIX, Reader, Writer};
use super::messages::{self, RangeRequest};
use super::{Call, Response, count, unavailable};
use crate::store::origin::etcd::{Header, KeyRange, Revision};
use crate::store::router::{Query, Reason, Route, Shape, Source, Trace, Want};

/// The field of a reply that holds its keys and values.
const KVS: u32 = 2;

impl Call {
    pub(super) async fn range(
        &self,
        body: Incoming,
        trace: &mut Trace,
    ) -> Result<Response, Status> {
        let Some(message) = Reader::new(body, MAX_REQUEST).message().await? else {
            return self.forward(Body::empty(), None).await;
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
        let permit = match request.range_end.is_empty() || request.count_only || request.limit == 1
        {
            true => None,
            false => self.port.router.queue_list().await,
        };
        self.forward(frame::unary(message), permit).await
    }

    fn mirrored_range(&self, request: &RangeRequest, payload: &[u8]) -> Result<KeyRange, Reason> {
        if self.has_token() {
            return Err(Reason::Authenticated);
        }
        if !messages::is_all_of(request, payload) || !matches!(request.sort_order, 0 | 1) {
            return Err(Reason::UnsupportedOption);
        }
        messages::key_range(&request.key, &request.range_end)
            .filter(|range| self.port.voucher.holds(range))
            .ok_or(Reason::KeysNotHeld)
    }

    /// A serializable read waits for the probe too: on etcd it would see a write just made there.
    async fn read(&self, request: &RangeRequest, range: KeyRange) -> Result<Response, Reason> {
        let (router, voucher) = (&self.port.router, &self.port.voucher);
        voucher.fitness()?;
        let past = (request.revision > 0).then_some(Revision(request.revision));
        if past.is_none() && !router.supports_consistent_reads() {
            return Err(Reason::ConsistentReadsUnsupported);
        }
        let mut header = voucher.vouch(past).await?;
        let want = past.map_or(Want::AtLeast(header.revision), Want::Exactly);
        let mut trace = Trace::default();
        let located = router
            .locate(Query::new(want, Shape::Get), &mut trace)
            .await;
        let snapshot = match (located, trace.route) {
            (Ok(Some(snapshot)), _) => snapshot,
            (_, Some(Route::Etcd(reason))) => return Err(reason),
            _ => return Err(Reason::WaitTimedOut),
        };
        header.revision = header.revision.max(snapshot.revision());
        let reply = self.render(request, range, Source::Mirror(snapshot), header);
        reply.await.ok_or(Reason::UnsupportedOption)
    }

    /// Walks the range twice, since a message starts with its length. `None` if that is too great.
    async fn render(
        &self,
        request: &RangeRequest,
        range: KeyRange,
        source: Source,
        header: Header,
    ) -> Option<Response> {
        let total = source.count(&range, usize::MAX).await.ok()?;
        let returned = match usize::try_from(request.limit) {
            _ if request.count_only => 0,
            Ok(limit @ 1..) => limit.min(total),
            _ => total,
        };
        let head = PbRangeResponse {
            header: messages::header(header),
            kvs: Vec::new(),
            more: !request.count_only && returned < total,
            count: total as i64,
        };
        let with_values = !request.keys_only;
        let mut pages = source.pages(&self.port.router, range, None);

        let (mut length, mut measured, mut left) = (head.encoded_len(), pages.clone(), returned);
        while left > 0 {
            let page = measured.next(left).await.ok()?;
            left -= page.len();
            let sizes = page.iter().map(|kv| frame::key_value_len(kv, with_values));
            length += sizes.map(frame::nested_len).sum::<usize>();
        }
        if length > MAX_MESSAGE {
            return None;
        }

        Some(frame::reply(try_stream! {
            let mut writer = Writer::default();
            writer.begin(length);
            writer.fields(&head);
            let mut left = returned;
            while left > 0 {
                for entry in pages.next(left).await.map_err(unavailable)? {
                    left -= 1;
                    writer.key_value(KVS, &entry, with_values);
                    for chunk in writer.take() {
                        yield chunk;
                    }
                }
            }
            for chunk in writer.finish() {
                yield chunk;
            }
        }))
    }
}
