//! Compresses a large reply as it streams, for a client that asks for that.

pub mod assemble;
mod member;

use std::io::{self, Write};

use async_stream::try_stream;
use bytes::Bytes;
use flate2::write::GzEncoder;
use futures_util::{Stream, StreamExt, TryStreamExt, stream};
use http::header::{ACCEPT_ENCODING, CONTENT_ENCODING, VARY};
use http::{HeaderMap, HeaderValue};
use http_body::Frame;
use http_body_util::{BodyExt, Full, StreamBody};
use tonic::body::Body;

use super::reply::{Response, header};
use crate::api::status::Status;
use crate::reads::COMPRESSION;

/// kube-apiserver sends a reply of up to this size as it is.
const THRESHOLD: usize = 128 << 10;
/// How much is compressed before the runtime's other tasks get a turn.
const PIECE: usize = 32 << 10;

/// What a compressor and the bytes that were read ahead for it take.
pub const MEMORY: usize = 768 << 10;

pub fn is_wanted(request: &HeaderMap) -> bool {
    let offers = header(request, ACCEPT_ENCODING).unwrap_or_default();
    offers.split(',').any(|offer| offer.trim() == "gzip")
}

/// Never for a watch: it reads ahead until the reply proves large.
pub async fn if_wanted(request: &HeaderMap, response: Response) -> Result<Response, Status> {
    if !is_wanted(request) {
        return Ok(response);
    }
    let (mut head, body) = response.into_parts();
    let mut rest = body.into_data_stream();
    let (mut start, mut len) = (Vec::new(), 0);
    while len <= THRESHOLD {
        let next = rest.try_next().await;
        let Some(chunk) = next.map_err(|error| Status::internal(error.message()))? else {
            let whole = match &start[..] {
                [only] => Bytes::clone(only),
                chunks => chunks.concat().into(),
            };
            return Ok(Response::from_parts(head, Body::new(Full::new(whole))));
        };
        len += chunk.len();
        start.push(chunk);
    }
    mark(&mut head.headers);
    let plain = stream::iter(start)
        .map(Ok)
        .chain(rest.map_err(io::Error::other));
    let body = StreamBody::new(compress(plain).map_ok(Frame::data));
    Ok(Response::from_parts(head, Body::new(body)))
}

fn mark(reply: &mut HeaderMap) {
    reply.insert(CONTENT_ENCODING, HeaderValue::from_static("gzip"));
    reply.append(VARY, HeaderValue::from_static("Accept-Encoding"));
}

/// After an error there is no trailer, so the reply never ends as valid gzip.
fn compress(
    mut plain: impl Stream<Item = io::Result<Bytes>> + Unpin,
) -> impl Stream<Item = io::Result<Bytes>> {
    try_stream! {
        let mut encoder = GzEncoder::new(Vec::new(), COMPRESSION);
        while let Some(chunk) = plain.try_next().await? {
            for piece in chunk.chunks(PIECE) {
                encoder.write_all(piece)?;
                tokio::task::yield_now().await;
            }
            if encoder.get_ref().len() >= PIECE {
                yield Bytes::from(std::mem::take(encoder.get_mut()));
            }
        }
        yield Bytes::from(encoder.finish()?);
    }
}
