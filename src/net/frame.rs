//! gRPC's messages and trailers as an HTTP body.

use std::convert::Infallible;

use async_stream::stream;
use bytes::{BufMut, Bytes};
use futures_util::{Stream, StreamExt};
use http::header::CONTENT_TYPE;
use http::{HeaderMap, HeaderValue, Response};
use http_body::Frame;
use http_body_util::StreamBody;
use prost::Message;
use tonic::Status;
use tonic::body::Body;

/// A flag for compression, and the length.
pub const PREFIX: usize = 5;
pub const GRPC: HeaderValue = HeaderValue::from_static("application/grpc");

pub fn framed(message: &impl Message) -> Bytes {
    let mut out = Vec::new();
    append(message, &mut out);
    out.into()
}

pub fn append(message: &impl Message, out: &mut Vec<u8>) {
    let length = message.encoded_len();
    out.reserve(PREFIX + length);
    out.put_u8(0);
    out.put_u32(length.try_into().unwrap_or(u32::MAX));
    message.encode_raw(out);
}

/// A reply of `chunks`. An error ends it with that status.
pub fn reply(chunks: impl Stream<Item = Result<Bytes, Status>> + Send + 'static) -> Response<Body> {
    let frames = stream! {
        let mut status = Status::ok("");
        for await chunk in chunks {
            match chunk {
                Ok(chunk) => yield Frame::data(chunk),
                Err(error) => {
                    status = error;
                    break;
                }
            }
        }
        yield Frame::trailers(trailers(&status));
    };
    let mut response = Response::new(body(frames));
    response.headers_mut().insert(CONTENT_TYPE, GRPC);
    response
}

pub fn body(frames: impl Stream<Item = Frame<Bytes>> + Send + 'static) -> Body {
    Body::new(StreamBody::new(frames.map(Ok::<_, Infallible>)))
}

pub fn trailers(status: &Status) -> HeaderMap {
    let mut trailers = HeaderMap::new();
    // The code goes in first, and the text is escaped, so nothing can be missing.
    let _ = status.add_header(&mut trailers);
    trailers
}
