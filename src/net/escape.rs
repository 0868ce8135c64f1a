//! Percent-encodes what Go takes in a request's URL and the `http` crate refuses, such as the `>`
//! of `?labelSelector=size>1`. hyper has no hook before it parses a URL, so this works on the bytes
//! that it is about to read.
//!
//! hyper stays the only judge of a request. Where this is unsure of the framing, it stops editing.

mod http1;
mod http2;

use std::io::{self, IoSlice};
use std::pin::Pin;
use std::task::{Context, Poll, ready};

use bytes::{Buf, BufMut, BytesMut};
use percent_encoding::percent_encode_byte;
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};

use self::http1::Http1;
use self::http2::{Http2, PREFACE};

fn escape(url: &[u8], out: &mut impl BufMut) {
    let is_refused = |byte: &u8| matches!(byte, b'<' | b'>' | b'"' | b'`' | b'#');
    for piece in url.split_inclusive(is_refused) {
        match piece {
            [plain @ .., last] if is_refused(last) => {
                out.put_slice(plain);
                out.put_slice(percent_encode_byte(*last).as_bytes());
            }
            plain => out.put_slice(plain),
        }
    }
}

enum Protocol {
    /// So much of HTTP/2's preface has been seen, which has nothing to escape.
    Unknown(usize),
    Http1(Http1),
    Http2(Box<Http2>),
}

/// A connection whose incoming URLs are escaped.
pub struct Escaping<T> {
    io: T,
    protocol: Protocol,
    head_bytes: usize,
    /// Edited, and not read yet.
    ready: BytesMut,
}

impl<T> Escaping<T> {
    /// `head_bytes` is hyper's limit on a request's head.
    pub fn new(io: T, head_bytes: usize) -> Self {
        Self {
            io,
            protocol: Protocol::Unknown(0),
            head_bytes,
            ready: BytesMut::new(),
        }
    }

    fn edit(&mut self, mut bytes: &[u8]) -> io::Result<()> {
        self.ready.reserve(bytes.len());
        if let Protocol::Unknown(seen) = self.protocol {
            let same = PREFACE[seen..]
                .iter()
                .zip(bytes)
                .take_while(|(a, b)| a == b)
                .count();
            self.protocol = if seen + same == PREFACE.len() {
                Protocol::Http2(Box::new(Http2::new(self.head_bytes)))
            } else if same < bytes.len() {
                Protocol::Http1(Http1::default())
            } else {
                Protocol::Unknown(seen + same)
            };
            self.ready.extend_from_slice(&bytes[..same]);
            bytes = &bytes[same..];
        }
        match &mut self.protocol {
            Protocol::Unknown(_) => {}
            Protocol::Http1(http1) => http1.edit(bytes, &mut self.ready),
            Protocol::Http2(http2) => http2.edit(bytes, &mut self.ready)?,
        }
        Ok(())
    }
}

impl<T: AsyncRead + Unpin> AsyncRead for Escaping<T> {
    fn poll_read(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        let (this, start) = (&mut *self, buffer.filled().len());
        while this.ready.is_empty() {
            if let Protocol::Http2(http2) = &mut this.protocol
                && http2.has_more()
            {
                http2.edit(&[], &mut this.ready)?;
                continue;
            }
            ready!(Pin::new(&mut this.io).poll_read(cx, buffer))?;
            if buffer.filled().len() == start {
                return Poll::Ready(Ok(()));
            }
            let edited = this.edit(&buffer.filled()[start..]);
            buffer.set_filled(start);
            edited?;
        }
        let taken = this.ready.len().min(buffer.remaining());
        buffer.put_slice(&this.ready[..taken]);
        this.ready.advance(taken);
        if this.ready.is_empty() {
            this.ready = BytesMut::new();
        }
        Poll::Ready(Ok(()))
    }
}

impl<T: AsyncWrite + Unpin> AsyncWrite for Escaping<T> {
    fn poll_write(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        Pin::new(&mut self.io).poll_write(cx, bytes)
    }

    fn poll_write_vectored(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        parts: &[IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        Pin::new(&mut self.io).poll_write_vectored(cx, parts)
    }

    fn is_write_vectored(&self) -> bool {
        self.io.is_write_vectored()
    }

    fn poll_flush(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.io).poll_flush(cx)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.io).poll_shutdown(cx)
    }
}

#[cfg(test)]
mod tests {
    use loona_hpack::{Decoder, Encoder};
    use tokio::io::{AsyncReadExt, AsyncWriteExt, duplex};

    use super::*;

    /// What hyper would read, which must not depend on how the bytes arrive.
    async fn edited(bytes: &[u8]) -> io::Result<Vec<u8>> {
        let mut results = Vec::new();
        for at_once in [1, 7, 1 << 20] {
            let ((mut client, server), mut read) = (duplex(at_once), Vec::new());
            let write = async move { _ = client.write_all(bytes).await };
            let receive = async { Escaping::new(server, 20_000).read_to_end(&mut read).await };
            tokio::join!(write, receive).1?;
            results.push(read);
        }
        results.dedup();
        assert_eq!(results.len(), 1);
        Ok(results.remove(0))
    }

    #[tokio::test]
    async fn on_http1_only_request_lines_change() {
        let requests = |url: &str| {
            [
                format!("POST {url} HTTP/1.1\r\nX: \"<\"\r\ncontent-LENGTH:  9 \r\n\r\n<\r\n\r\nGET>"),
                format!("\r\nPUT {url} HTTP/1.1\r\nContent-Length: 1\r\nTransfer-Encoding: chunked\r\n\r\n"),
                "a;x=\"y\"\r\n>>>>>\r\n\r\n>\r\n0\r\nTrailer: >\r\n\r\n".into(),
                format!("GET {url} HTTP/1.1\nUpgrade: h2c\n\n"),
                format!("GET {url} HTTP/1.1\r\nUpgrade: websocket\r\n\r\nGET /> HTTP/1.1\r\n\r\n"),
            ]
            .concat()
        };
        let read = edited(requests("/?a<1,b>\"2\"").as_bytes()).await.unwrap();
        assert_eq!(
            String::from_utf8_lossy(&read),
            requests("/?a%3C1,b%3E%222%22")
        );
    }

    fn frame(kind: u8, flags: u8, stream: u8, payload: &[u8]) -> Vec<u8> {
        let length = (payload.len() as u32).to_be_bytes();
        [&length[1..], &[kind, flags, 0, 0, 0, stream], payload].concat()
    }

    #[tokio::test]
    async fn on_http2_only_paths_change_even_when_they_are_indexed() {
        let long = "x".repeat(17_000);
        let fields = |path: &'static str| {
            [
                (&b":path"[..], path.as_bytes()),
                (b"other", b">"),
                (b"long", long.as_bytes()),
            ]
        };
        let (mut encoder, data) = (Encoder::new(), frame(0, 1, 1, b"<>"));
        let first = encoder.encode(fields("/?a>1").into_iter().take(2));
        let padded = [&[2][..], &[9; 5], &first, &[0, 0]].concat();
        let second = encoder.encode(fields("/?a>1"));
        let sent = [
            PREFACE.to_vec(),
            frame(1, 0x2c, 1, &padded),
            data.clone(),
            frame(1, 1, 3, &second[..9000]),
            frame(9, 4, 3, &second[9000..]),
        ];
        let read = edited(&sent.concat()).await.unwrap();

        let (mut rest, mut frames) = (&read[PREFACE.len()..], Vec::new());
        while let [a, b, c, kind, flags, _, _, _, stream, more @ ..] = rest {
            let payload;
            (payload, rest) = more.split_at(u32::from_be_bytes([0, *a, *b, *c]) as usize);
            frames.push(((*kind, *flags, *stream), payload));
        }
        let heads = Vec::from_iter(frames.iter().map(|(head, _)| *head));
        assert_eq!(heads, [(1, 4, 1), (0, 1, 1), (1, 1, 3), (9, 4, 3)]);
        let expected = fields("/?a%3E1").map(|(name, value)| (name.to_vec(), value.to_vec()));
        let mut decoder = Decoder::new();
        assert_eq!(decoder.decode(frames[0].1).unwrap(), expected[..2]);
        assert_eq!(frames[1].1, b"<>");
        assert_eq!(
            decoder
                .decode(&[frames[2].1, frames[3].1].concat())
                .unwrap(),
            expected
        );
    }

    #[tokio::test]
    async fn a_header_block_can_neither_grow_without_end_nor_be_broken() {
        let mut encoder = Encoder::new();
        let repeated = encoder.encode([(&b"a"[..], &[b'x'; 4000][..]); 4000]);
        let read = edited(&[PREFACE, &frame(1, 4, 1, &repeated)].concat())
            .await
            .unwrap();
        assert!(
            (20_000..30_000).contains(&read.len()),
            "just enough for a 431"
        );

        let endless = [
            frame(1, 0, 1, b""),
            frame(9, 0, 1, &[0x82; 16_000]).repeat(9),
        ]
        .concat();
        let empty = [frame(1, 0, 1, b""), frame(9, 0, 1, b"").repeat(9)].concat();
        for frames in [
            endless,
            empty,
            frame(1, 4, 1, b"\xff"),
            frame(1, 0xc, 1, b"\x09"),
        ] {
            assert!(edited(&[PREFACE, &frames].concat()).await.is_err());
        }
    }
}
