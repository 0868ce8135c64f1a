//! Passes a call to etcd and its answer back, with the metadata and the trailers of both.

use std::future::pending;

use async_stream::stream;
use etcd_client::proto::PbMemberListResponse;
use futures_util::{StreamExt, stream};
use http::Request;
use http::header::CONTENT_LENGTH;
use http_body::Frame;
use http_body_util::{BodyStream, StreamBody};
use hyper::body::Incoming;
use tonic::Status;
use tonic::body::Body;

use super::frame::{self, MAX_MESSAGE, Piece, Reader};
use super::{Call, Response, WATCH, stopping, unavailable};
use crate::fairness::Permit;
use crate::store::origin::etcd::Link;

/// Calls that may never end by themselves, so a shutdown does not wait for them.
const ENDLESS: [&str; 6] = [
    WATCH,
    "/etcdserverpb.Lease/LeaseKeepAlive",
    "/v3electionpb.Election/Campaign",
    "/v3electionpb.Election/Observe",
    "/v3lockpb.Lock/Lock",
    "/grpc.health.v1.Health/Watch",
];

/// A client reads a status only between messages, so one is passed on only when it is whole. A
/// larger one would cost too much memory.
const WHOLE_UP_TO: usize = 4 << 20;
/// After a smaller piece, more is unlikely to be waiting behind it.
const LARGE_PIECE: usize = 16 << 10;

impl Call {
    /// Starts this call on etcd, with `body` for the client's.
    async fn send(&self, body: Body) -> Result<http::Response<Incoming>, Status> {
        let mut request = Request::new(body);
        *request.method_mut() = self.head.method.clone();
        *request.uri_mut() = self.head.uri.clone();
        *request.headers_mut() = self.head.headers.clone();
        request.headers_mut().remove(CONTENT_LENGTH);
        self.link.send(request).await.map_err(unavailable)
    }

    /// As [`send`](Self::send), for replies that the port reads.
    pub(super) async fn open(&self, body: Body) -> Result<Reader, Status> {
        let response = self.send(body).await?;
        match frame::failure(response.headers()) {
            Some(status) => Err(status),
            None => Ok(Reader::new(response.into_body(), MAX_MESSAGE)),
        }
    }

    /// Forwards a call that may read many keys, when its turn comes.
    pub(super) async fn forward_list(&self, body: Body) -> Result<Response, Status> {
        self.forward(body, self.port.store.queue_list().await).await
    }

    /// `permit` is kept until the reply has ended.
    pub(super) async fn forward(
        &self,
        mut body: Body,
        permit: Option<Permit>,
    ) -> Result<Response, Status> {
        let stop = ENDLESS
            .contains(&self.head.uri.path())
            .then(|| self.port.draining.child_token());
        if let Some(stop) = &stop {
            // The request has a task of its own, which would keep both streams open.
            let requests = BodyStream::new(body).take_until(stop.clone().cancelled_owned());
            body = Body::new(StreamBody::new(requests));
        }
        let ends_request = stop.clone().map(|stop| stop.drop_guard());
        let mut stopped = Box::pin(async move {
            match stop {
                Some(stop) => stop.cancelled().await,
                None => pending().await,
            }
        });
        let response = tokio::select! {
            biased;
            () = &mut stopped => return Err(stopping()),
            response = self.send(body) => response?,
        };
        if response.headers().contains_key(Status::GRPC_STATUS) {
            return Ok(response.map(|_| Body::empty()));
        }
        Ok(response.map(|body| {
            let (mut reader, account) = (Reader::new(body, WHOLE_UP_TO), self.account.clone());
            frame::body(stream! {
                let _held = (permit, ends_request);
                let trailers = loop {
                    let piece = tokio::select! {
                        biased;
                        () = &mut stopped => Err(stopping()),
                        piece = reader.piece() => piece,
                    };
                    match piece {
                        Ok(Piece::Data(data)) => {
                            // While the client takes this, etcd fills the stream's window.
                            let _behind = (data.len() >= LARGE_PIECE).then(|| account.hold(Link::WINDOW));
                            yield Frame::data(data);
                        }
                        Ok(Piece::End(trailers)) if !trailers.is_empty() => break trailers,
                        Ok(Piece::End(_)) => break frame::trailers(&cut_short()),
                        Err(status) => break frame::trailers(&status),
                    }
                };
                yield Frame::trailers(trailers);
            })
        }))
    }

    /// etcd's members, each at the sidecar's address, for clients that take their endpoints from it.
    pub(super) async fn member_list(&self, body: Incoming) -> Result<Response, Status> {
        let reply = self.open(Body::new(body)).await?.message().await?;
        let mut list: PbMemberListResponse = frame::decode(&reply.ok_or_else(cut_short)?)?;
        for member in &mut list.members {
            // A member that has not started has none.
            if !member.client_ur_ls.is_empty() {
                member.client_ur_ls = self.port.settings.advertised.clone();
            }
        }
        Ok(frame::reply(stream::iter([Ok(frame::framed(&list))])))
    }
}

pub fn cut_short() -> Status {
    unavailable("etcd ended the call early")
}
