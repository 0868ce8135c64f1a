//! An answer that is read an event at a time.

use bytes::{Buf, Bytes, BytesMut};
use reqwest::Response;
use reqwest::header::HeaderMap;
use serde_json::Value;

use crate::within;

/// An answer that is still arriving, such as a watch.
pub struct Stream {
    /// The status code.
    pub status: u16,
    /// The headers.
    pub headers: HeaderMap,
    path: String,
    pub(super) response: Response,
    buffer: BytesMut,
}

impl Stream {
    pub(super) fn of(path: &str, response: Response) -> Self {
        Self {
            status: response.status().as_u16(),
            headers: response.headers().clone(),
            path: path.to_owned(),
            response,
            buffer: BytesMut::new(),
        }
    }

    /// The next JSON event, which must come.
    pub async fn event(&mut self) -> Value {
        let event = self.next().await;
        event.unwrap_or_else(|| panic!("{} ended instead of sending an event", self.path))
    }

    /// The next JSON event, or `None` at a clean end.
    pub async fn next(&mut self) -> Option<Value> {
        let line = self
            .line()
            .await
            .unwrap_or_else(|error| panic!("{}: {error:?}", self.path))?;
        let event = serde_json::from_slice(&line);
        Some(event.unwrap_or_else(|error| panic!("{}: {error} in {line:?}", self.path)))
    }

    /// Every JSON event up to a clean end.
    pub async fn rest(&mut self) -> Vec<Value> {
        let mut events = Vec::new();
        while let Some(event) = self.next().await {
            events.push(event);
        }
        events
    }

    /// The next line with its newline; `None` at a clean end; an error if the server aborted.
    pub async fn line(&mut self) -> reqwest::Result<Option<Bytes>> {
        self.take(|bytes| memchr::memchr(b'\n', bytes).map(|end| end + 1))
            .await
    }

    /// The next protobuf frame, without its length. It ends as [`line`](Self::line) does.
    pub async fn frame(&mut self) -> reqwest::Result<Option<Bytes>> {
        let frame = self.take(|mut bytes| {
            let length = bytes.try_get_u32().ok()? as usize;
            (bytes.len() >= length).then_some(4 + length)
        });
        Ok(frame.await?.map(|frame| frame.slice(4..)))
    }

    /// Reads until `complete` finds a whole piece, and gives its length.
    async fn take(
        &mut self,
        complete: fn(&[u8]) -> Option<usize>,
    ) -> reqwest::Result<Option<Bytes>> {
        loop {
            if let Some(length) = complete(&self.buffer) {
                return Ok(Some(self.buffer.split_to(length).freeze()));
            }
            match within(&format!("{} sends more", self.path), self.response.chunk()).await? {
                Some(chunk) => self.buffer.extend_from_slice(&chunk),
                None if self.buffer.is_empty() => return Ok(None),
                None => panic!("{} ended within an event: {:?}", self.path, self.buffer),
            }
        }
    }
}
