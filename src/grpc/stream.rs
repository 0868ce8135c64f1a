//! Sends a stream of messages past tonic's encoder.
//!
//! That encoder keeps its largest buffer for as long as a call lasts, so an idle watcher would hold
//! the size of the largest event that it ever got.

use std::sync::Arc;
use std::task::Poll;

use bytes::Bytes;
use futures_util::stream::{self, Empty};
use futures_util::{Stream, StreamExt};
use parking_lot::Mutex;
use prost::Message;
use tonic::body::Body;
use tonic::{Response, Status};

use crate::net::frame;

/// Messages that are ready go out together, up to about this size.
const CHUNK: usize = 32 << 10;

/// What tonic takes for the stream.
pub type Replies<T> = Empty<Result<T, Status>>;

/// The real body, on its way through a response's extensions.
#[derive(Clone)]
struct Wrapped(Arc<Mutex<Body>>);

pub fn wrap<T: Message + 'static>(
    messages: impl Stream<Item = Result<T, Status>> + Send + 'static,
) -> Response<Replies<T>> {
    let body = frame::reply(chunks(messages)).into_body();
    let mut response = Response::new(stream::empty());
    response
        .extensions_mut()
        .insert(Wrapped(Arc::new(Mutex::new(body))));
    response
}

pub fn unwrap(mut response: http::Response<Body>) -> http::Response<Body> {
    if let Some(Wrapped(body)) = response.extensions_mut().remove() {
        *response.body_mut() = std::mem::take(&mut body.lock());
    }
    response
}

fn chunks<T: Message>(
    messages: impl Stream<Item = Result<T, Status>>,
) -> impl Stream<Item = Result<Bytes, Status>> {
    let (mut messages, mut failure) = (Box::pin(messages.fuse()), None);
    stream::poll_fn(move |cx| {
        let mut out = Vec::new();
        while out.len() < CHUNK && failure.is_none() {
            match messages.poll_next_unpin(cx) {
                Poll::Ready(Some(Ok(message))) => frame::append(&message, &mut out),
                Poll::Ready(Some(Err(status))) => failure = Some(status),
                Poll::Pending if out.is_empty() => return Poll::Pending,
                Poll::Ready(None) | Poll::Pending => break,
            }
        }
        Poll::Ready(match out.is_empty() {
            true => failure.take().map(Err),
            false => Some(Ok(out.into())),
        })
    })
}
