//! gRPC's framing, done by hand so that a large message is never held whole.

use bytes::{BufMut, Bytes, BytesMut};
use http::HeaderMap;
use http_body::Frame;
use http_body_util::{BodyExt, Full};
use hyper::body::Incoming;
use prost::Message;
use prost::encoding::{WireType, encode_key, encode_varint, encoded_len_varint, int64};
use tonic::Status;
use tonic::body::Body;

use super::unavailable;
pub use crate::net::frame::{GRPC, PREFIX, body, framed, reply, trailers};
use crate::store::KeyValue;

/// The most that etcd's clients accept.
pub const MAX_MESSAGE: usize = i32::MAX as usize;
/// etcd's default limit on a request, which is also where it splits a watch's reply.
pub const MAX_REQUEST: usize = 2 << 20;
const CHUNK: usize = 64 << 10;
/// A smaller value is cheaper to copy than to send in a frame of its own.
const SHARED_FROM: usize = 32 << 10;

/// The body of a call with one request.
pub fn unary(message: Bytes) -> Body {
    Body::new(Full::new(message))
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
            Piece::End(trailers) if let Some(status) = failure(&trailers) => Err(status),
            Piece::End(_) if self.buffer.is_empty() => Ok(None),
            Piece::End(_) => Err(Status::internal("unexpected EOF")),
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
        // Taken whole if it can be, so that an idle stream keeps no room for its largest message.
        (ready > 0).then(|| match ready == self.buffer.len() {
            true => std::mem::take(&mut self.buffer).freeze(),
            false => self.buffer.split_to(ready).freeze(),
        })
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
