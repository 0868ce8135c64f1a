//! Just enough of HTTP/2's framing (RFC 9113, section 4.1) to tell streams apart.

use bytes::{Buf, BytesMut};

/// What a client sends before its first frame.
pub const PREFACE: &[u8] = b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n";

const HEADER: usize = 9;
const END_STREAM: u8 = 1;

#[derive(Clone, Copy, PartialEq)]
pub enum Kind {
    Data,
    Headers,
    Reset,
    Other,
}

/// One frame; or, in any other protocol, whatever one read gave, as data of stream 0.
pub struct Frame {
    pub kind: Kind,
    pub stream: u32,
    /// Its sender has no more for this stream.
    pub last: bool,
    pub bytes: BytesMut,
    header: usize,
}

impl Frame {
    /// Takes the first frame out of `buffer`, if all of it is there.
    pub fn take(buffer: &mut BytesMut, http2: bool) -> Option<Self> {
        if !http2 {
            let all = |bytes| Self {
                kind: Kind::Data,
                stream: 0,
                last: false,
                bytes,
                header: 0,
            };
            return (!buffer.is_empty()).then(|| all(buffer.split()));
        }
        let mut header = buffer.get(..HEADER)?;
        let length = HEADER + header.get_uint(3) as usize;
        let kind = match header.get_u8() {
            0 => Kind::Data,
            1 => Kind::Headers,
            3 => Kind::Reset,
            _ => Kind::Other,
        };
        let (flags, stream) = (header.get_u8(), header.get_u32());
        let last = kind == Kind::Reset || (kind != Kind::Other && flags & END_STREAM != 0);
        (buffer.len() >= length).then(|| Self {
            kind,
            stream,
            last,
            bytes: buffer.split_to(length),
            header: HEADER,
        })
    }

    pub fn payload(&mut self) -> &mut [u8] {
        &mut self.bytes[self.header..]
    }
}
