//! Gathers a burst of HTTP/2 frames into one write.
//!
//! Clients take frames of 16 KiB, and h2 flushes after each, so a list would pay for a system call
//! and a wake-up of its client every 16 KiB. Here a flush that follows new data is put off, and the
//! task is woken again. h2 flushes whenever it is polled, and that second flush is carried out.

use std::io::{self, IoSlice};
use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::task::{Context, Poll, ready};

use bytes::{Buf, BytesMut};
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};

/// A smaller write is a whole reply or an event, and goes out at once unless others are waiting.
const PART_OF_A_BURST: usize = 12 << 10;
const FULL: usize = 112 << 10;
const CAPACITY: usize = FULL + (17 << 10);

pub struct Corked<T> {
    io: T,
    /// `None` until the client has sent something. HTTP/1.1 makes its own large writes.
    is_http2: Option<bool>,
    /// Has no capacity between bursts, so an idle connection costs nothing more.
    gathered: BytesMut,
    /// Something was gathered since the last flush.
    growing: bool,
    /// Whether the last write had to wait for the client.
    is_full: Arc<AtomicBool>,
}

impl<T: AsyncWrite + Unpin> Corked<T> {
    pub fn new(io: T, is_full: Arc<AtomicBool>) -> Self {
        Self {
            io,
            is_http2: None,
            gathered: BytesMut::new(),
            growing: false,
            is_full,
        }
    }

    fn note<P>(&self, polled: Poll<P>) -> Poll<P> {
        self.is_full.store(polled.is_pending(), Relaxed);
        polled
    }

    fn poll_drain(&mut self, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        while !self.gathered.is_empty() {
            let polled = Pin::new(&mut self.io).poll_write(cx, &self.gathered);
            match ready!(self.note(polled))? {
                0 => return Poll::Ready(Err(io::ErrorKind::WriteZero.into())),
                written if written == self.gathered.len() => self.gathered = BytesMut::new(),
                written => self.gathered.advance(written),
            }
        }
        Poll::Ready(Ok(()))
    }
}

impl<T: AsyncRead + Unpin> AsyncRead for Corked<T> {
    fn poll_read(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        ready!(Pin::new(&mut self.io).poll_read(cx, buffer))?;
        self.is_http2
            .get_or_insert_with(|| buffer.filled().starts_with(b"PRI * HTTP/2.0"));
        Poll::Ready(Ok(()))
    }
}

impl<T: AsyncWrite + Unpin> AsyncWrite for Corked<T> {
    fn poll_write(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        self.poll_write_vectored(cx, &[IoSlice::new(bytes)])
    }

    fn poll_write_vectored(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        parts: &[IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        let len = parts.iter().map(|part| part.len()).sum();
        if self.gathered.len() + len > self.gathered.capacity() {
            ready!(self.poll_drain(cx))?;
        }
        if self.gathered.is_empty() {
            if self.is_http2 != Some(true) || !(PART_OF_A_BURST..FULL).contains(&len) {
                let polled = Pin::new(&mut self.io).poll_write_vectored(cx, parts);
                return self.note(polled);
            }
            self.gathered.reserve(CAPACITY);
        }
        parts
            .iter()
            .for_each(|part| self.gathered.extend_from_slice(part));
        self.growing = true;
        Poll::Ready(Ok(len))
    }

    fn is_write_vectored(&self) -> bool {
        self.io.is_write_vectored()
    }

    fn poll_flush(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        if std::mem::take(&mut self.growing) {
            cx.waker().wake_by_ref();
            return Poll::Ready(Ok(()));
        }
        ready!(self.poll_drain(cx))?;
        let polled = Pin::new(&mut self.io).poll_flush(cx);
        self.note(polled)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        ready!(self.poll_drain(cx))?;
        Pin::new(&mut self.io).poll_shutdown(cx)
    }
}

#[cfg(test)]
mod tests {
    use futures_util::FutureExt;
    use tokio::io::{AsyncReadExt, AsyncWriteExt, DuplexStream, duplex};

    use super::*;

    async fn opened_with(greeting: &[u8], room: usize) -> (Corked<DuplexStream>, DuplexStream) {
        let (server, mut client) = duplex(room);
        let mut server = Corked::new(server, Arc::default());
        client.write_all(greeting).await.unwrap();
        server
            .read_exact(&mut vec![0; greeting.len()])
            .await
            .unwrap();
        (server, client)
    }

    #[tokio::test]
    async fn only_http2_frames_wait_and_only_for_a_second_flush() {
        for (greeting, waits) in [
            (&b"PRI * HTTP/2.0\r\n"[..], true),
            (b"GET / HTTP/1.1\r\n", false),
        ] {
            let (mut server, mut client) = opened_with(greeting, 1 << 20).await;
            server.write_all(&[1; 16 << 10]).await.unwrap();
            server.flush().await.unwrap();
            assert_eq!(client.read_u8().now_or_never().is_none(), waits);
            server.flush().await.unwrap();
            assert!(client.read_u8().now_or_never().is_some());
        }
    }

    #[tokio::test]
    async fn writes_of_every_size_reach_a_slow_client_in_order() {
        let (mut server, mut client) = opened_with(b"PRI * HTTP/2.0\r\n", 5000).await;
        let sizes = [9, 16_393, 9, 16_393, 200_000, 16_393, 100_000, 100_000, 30];
        let writes: Vec<_> = (0..45)
            .zip(sizes.iter().cycle())
            .map(|(byte, &size)| vec![byte; size])
            .collect();
        let writing = async {
            for write in &writes {
                server.write_all(write).await.unwrap();
                server.flush().await.unwrap();
            }
            server.shutdown().await.unwrap();
        };
        let mut received = Vec::new();
        tokio::join!(writing, client.read_to_end(&mut received))
            .1
            .unwrap();
        assert!(received == writes.concat());
    }
}
