//! gRPC's framing, done by hand so that a large message is never held whole.

use std::convert::Infallible;

use async_stream::stream;
use bytes::{BufMut, Bytes, BytesMut};
use futures_util::{Stream, StreamExt};
use http::header::CONTENT_TYPE;
use http::{HeaderMap, HeaderValue};
use http_body::Frame;
use http_body_util::{BodyExt, Full, StreamBody};
use hyper::body::Incoming;
use prost::Message;
use prost::encoding::{WireType, encode_key, encode_varint, encoded_len_varint, int64};
use tonic::Status;
use tonic::body::Body;

use super::{Response, unavailable};
use crate::store::origin::etcd::KeyValue;

/// A flag for compression, and the length.
pub const PREFIX: usize = 5;
/// The most that etcd's clients accept.
pub const MAX_MESSAGE: usize = i32::MAX as usize;
/// etcd's default limit on a request, which is also where it splits a watch's reply.
pub const MAX_REQUEST: usize = 2 << 20;
pub const GRPC: HeaderValue = HeaderValue::from_static("application/grpc");
const CHUNK: usize = 64 << 10;
/// A smaller value is cheaper to copy than to send in a frame of its own.
const SHARED_FROM: usize = 32 << 10;

pub fn framed(message: &impl Message) -> Bytes {
    let mut writer = Writer::default();
    writer.begin(message.encoded_len());
    writer.fields(message);
    writer.open.freeze()
}

/// The body of a call with one request.
pub fn unary(message: Bytes) -> Body {
    Body::new(Full::new(message))
}

/// A reply of `chunks`. An error ends it with that status.
pub fn reply(chunks: impl Stream<Item = Result<Bytes, Status>> + Send + 'static) -> Response {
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

/// Writes protobuf in chunks, of which large values are the mirror's own bytes.
#[derive(Default)]
pub struct Writer {
    full: Vec<Bytes>,
    open: BytesMut,
}

impl Writer {
    /// Starts a message of `length` bytes.
    pub fn begin(&mut self, length: usize) {
        self.open.reserve((PREFIX + length).min(CHUNK));
        self.open.put_u8(0);
        self.open.put_u32(length.try_into().unwrap_or(u32::MAX));
    }

    pub fn fields(&mut self, message: &impl Message) {
        message.encode_raw(&mut self.open);
    }

    /// Writes the field even if it is zero, so it overrides an earlier one.
    pub fn number(&mut self, tag: u32, value: i64) {
        int64::encode(tag, &value, &mut self.open);
    }

    /// Starts a field that holds `length` bytes.
    pub fn nested(&mut self, tag: u32, length: usize) {
        encode_key(tag, WireType::LengthDelimited, &mut self.open);
        encode_varint(length as u64, &mut self.open);
    }

    pub fn bytes(&mut self, bytes: &Bytes) {
        if bytes.len() < SHARED_FROM {
            return self.open.extend_from_slice(bytes);
        }
        self.close();
        self.full.push(bytes.clone());
    }

    pub fn key_value(&mut self, tag: u32, kv: &KeyValue, with_value: bool) {
        let length = key_value_len(kv, with_value);
        if self.open.len() + nested_len(length) > CHUNK {
            self.close();
            self.open.reserve(CHUNK);
        }
        self.nested(tag, length);
        self.nested(1, kv.key.len());
        self.open.extend_from_slice(&kv.key);
        numbers(kv).for_each(|(tag, value)| self.number(tag, value));
        if with_value && !kv.value.is_empty() {
            self.nested(5, kv.value.len());
            self.bytes(&kv.value);
        }
    }

    /// The chunks that are complete.
    pub fn take(&mut self) -> Vec<Bytes> {
        std::mem::take(&mut self.full)
    }

    pub fn finish(mut self) -> Vec<Bytes> {
        self.close();
        self.full
    }

    fn close(&mut self) {
        if !self.open.is_empty() {
            self.full.push(self.open.split().freeze());
        }
    }
}

/// The size of a field that holds `length` bytes. Every tag here takes one byte.
pub fn nested_len(length: usize) -> usize {
    1 + encoded_len_varint(length as u64) + length
}

pub fn key_value_len(kv: &KeyValue, with_value: bool) -> usize {
    let value = match with_value && !kv.value.is_empty() {
        true => nested_len(kv.value.len()),
        false => 0,
    };
    let numbers = numbers(kv).map(|(tag, value)| int64::encoded_len(tag, &value));
    nested_len(kv.key.len()) + value + numbers.sum::<usize>()
}

fn numbers(kv: &KeyValue) -> impl Iterator<Item = (u32, i64)> {
    [
        (2, kv.create_revision.0),
        (3, kv.mod_revision.0),
        (4, kv.version),
        (6, kv.lease),
    ]
    .into_iter()
    .filter(|(_, value)| *value != 0)
}

pub enum Piece {
    /// A message with its prefix, or a part of one that is too large to hold.
    Data(Bytes),
    /// The trailers, if there are any.
    End(HeaderMap),
}

/// Splits a body into messages. All its methods are safe to cancel.
pub struct Reader {
    body: Incoming,
    /// The largest message that is gathered whole.
    limit: usize,
    buffer: BytesMut,
    /// What remains of a message past the limit.
    passing: usize,
}

impl Reader {
    pub fn new(body: Incoming, limit: usize) -> Self {
        Self {
            body,
            limit,
            buffer: BytesMut::new(),
            passing: 0,
        }
    }

    pub async fn piece(&mut self) -> Result<Piece, Status> {
        loop {
            if let Some(data) = self.split() {
                return Ok(Piece::Data(data));
            }
            let frame = self.body.frame().await.transpose();
            let frame = frame.map_err(|error| unavailable(format_args!("lost etcd: {error}")))?;
            match frame.map(Frame::into_data) {
                Some(Ok(data)) => self.buffer.extend_from_slice(&data),
                Some(Err(other)) => {
                    return Ok(Piece::End(other.into_trailers().unwrap_or_default()));
                }
                None => return Ok(Piece::End(HeaderMap::new())),
            }
        }
    }

    /// The next message with its prefix, or `None` at an end without an error.
    pub async fn message(&mut self) -> Result<Option<Bytes>, Status> {
        match self.piece().await? {
            Piece::Data(data) if self.passing == 0 => Ok(Some(data)),
            Piece::Data(data) => Err(Status::resource_exhausted(format!(
                "grpc: received message larger than max ({} vs. {})",
                data.len() + self.passing - PREFIX,
                self.limit
            ))),
            Piece::End(trailers) => failure(&trailers).map_or(Ok(None), Err),
        }
    }

    fn split(&mut self) -> Option<Bytes> {
        if self.passing == 0 {
            let [_, length @ ..] = *self.buffer.first_chunk::<PREFIX>()?;
            let length = u32::from_be_bytes(length) as usize;
            if length <= self.limit && self.buffer.len() < PREFIX + length {
                return None;
            }
            self.passing = PREFIX + length;
        }
        let ready = self.passing.min(self.buffer.len());
        self.passing -= ready;
        (ready > 0).then(|| self.buffer.split_to(ready).freeze())
    }
}

/// The status in `headers`, unless it is OK.
pub fn failure(headers: &HeaderMap) -> Option<Status> {
    let status = Status::from_header_map(headers).filter(|s| s.code() != tonic::Code::Ok)?;
    Some(Status::new(status.code(), status.message()))
}

/// Decodes a message that has its prefix.
pub fn decode<M: Message + Default>(message: &Bytes) -> Result<M, Status> {
    M::decode(&message[PREFIX..])
        .map_err(|error| Status::internal(format!("grpc: failed to unmarshal a message: {error}")))
}
