//! Streams lists and watches in chunks, rendering no further ahead than the client reads.

use std::sync::Arc;

use async_stream::stream;
use bytes::Bytes;
use futures_util::{Stream, StreamExt};
use http_body::Frame;
use http_body_util::{Full, StreamBody};
use tonic::body::Body;

use super::reply::Style;
use crate::api::status::Status;
use crate::catalog::Served;
use crate::codec::{self, Pretty, yaml};
use crate::reads::{Event, Listing, ReadError, Renderer, Watching};
use crate::store::Entry;

/// A chunk ends with the item that takes it past this size. hyper asks for another while it holds
/// less than `--max-request-size`, so by default it holds only one.
pub const CHUNK: usize = 64 << 10;
pub const CHUNK_CAPACITY: usize = CHUNK + (16 << 10);

/// The first chunk is made at once, so that a failure in it is still an error reply. A later one
/// aborts the reply, which therefore never ends as a valid list.
pub async fn list(
    mut listing: Listing,
    mut renderer: Renderer,
    style: Style,
    served: Arc<Served>,
) -> Result<Body, ReadError> {
    let items_len = listing.items_len(&mut renderer).await?;
    let (encoder, mut head) = (renderer.encoder(), Vec::with_capacity(CHUNK_CAPACITY));
    encoder.list_start(&listing.meta, items_len, &mut head);
    let mut yaml = None;
    if style.media.yaml {
        encoder.list_end(&listing.meta, true, &mut head);
        let list = yaml::List::start(&std::mem::take(&mut head), &mut head);
        yaml = Some(list.map_err(|error| Status::internal(error.to_string()))?);
    }
    // Only FlowSchemas are sorted, and a cluster has a few dozen.
    let mut sorted = Vec::new();
    if let Some(rank) = encoder.rank() {
        while let page @ [_, ..] = &listing.next().await?[..] {
            sorted.extend_from_slice(page);
        }
        sorted.sort_by_cached_key(|entry| rank(&entry.value));
    }
    let mut writer = ListWriter {
        listing,
        renderer,
        indenter: style.indenter(),
        yaml,
        page: sorted.into_iter(),
        written: 0,
        ended: false,
    };
    let first = writer.chunk(head).await?;
    if writer.ended {
        return Ok(Body::new(Full::new(first)));
    }
    Ok(streamed(stream! {
        yield Ok(first);
        while !writer.ended {
            let chunk = writer.chunk(Vec::with_capacity(CHUNK_CAPACITY)).await;
            if let Err(error) = &chunk {
                note_abort(error, &served);
                writer.ended = true;
            }
            yield chunk;
        }
    }))
}

pub fn note_abort(error: &ReadError, served: &Served) {
    tracing::warn!(
        error = error.to_string(),
        "aborted a list after its first byte"
    );
    if error.needs_apiserver() {
        served.late_failures.note(false);
    }
}

struct ListWriter {
    listing: Listing,
    renderer: Renderer,
    indenter: Option<Pretty>,
    yaml: Option<yaml::List>,
    page: std::vec::IntoIter<Arc<Entry>>,
    written: usize,
    ended: bool,
}

impl ListWriter {
    async fn chunk(&mut self, mut out: Vec<u8>) -> Result<Bytes, ReadError> {
        while out.len() < CHUNK && !self.ended {
            if let Some(entry) = self.page.next() {
                self.item(&entry, &mut out)?;
                self.renderer.yield_if_over_budget().await;
                continue;
            }
            self.page = self.listing.next().await?.into_iter();
            self.ended = self.page.len() == 0;
        }
        match &self.yaml {
            _ if !self.ended => {}
            Some(list) => list.end(&mut out),
            None => {
                self.renderer
                    .encoder()
                    .list_end(&self.listing.meta, self.written == 0, &mut out)
            }
        }
        if let Some(indenter) = &mut self.indenter {
            let compact = std::mem::replace(&mut out, Vec::with_capacity(CHUNK_CAPACITY * 2));
            indenter.push(&compact, &mut out);
        }
        if out.len() < CHUNK / 4 {
            out.shrink_to_fit();
        }
        Ok(out.into())
    }

    fn item(&mut self, entry: &Arc<Entry>, out: &mut Vec<u8>) -> Result<(), ReadError> {
        let (first, start, mut rewritten) = (self.written == 0, out.len(), Ok(()));
        self.written += 1;
        let Some(list) = &mut self.yaml else {
            return self.renderer.list_item(entry, first, out);
        };
        self.renderer
            .with_item(entry, entry.mod_revision, |_, item| {
                rewritten = list.item(item, out)
            })?;
        self.renderer.reworked(out.len() - start);
        rewritten.map_err(|cause| ReadError::Undecodable {
            key: entry.key.clone(),
            cause,
        })
    }
}

pub fn watch(watching: Watching, renderer: Renderer, served: Arc<Served>) -> Body {
    streamed(events(watching, renderer, served).map(Ok))
}

/// An error becomes the last event, and the reply ends cleanly after it.
pub fn events(
    mut watching: Watching,
    mut renderer: Renderer,
    served: Arc<Served>,
) -> impl Stream<Item = Bytes> {
    stream! {
        let mut out = Vec::new();
        let error = 'events: loop {
            let events = match watching.next().await {
                Some(Ok(events)) => events,
                Some(Err(error)) => break error,
                None => return,
            };
            if let [Event::Object { kind, entry, revision }] = &events[..] {
                let event = renderer.shared_event(*kind, entry, *revision);
                drop(events);
                match event {
                    Ok(event) => yield event,
                    Err(error) => break error,
                }
                continue;
            }
            if events.iter().map(stored_size).sum::<usize>() >= CHUNK / 2 {
                out.reserve_exact(CHUNK_CAPACITY);
            }
            for event in events {
                if let Err(error) = write_event(&mut renderer, &event, &mut out) {
                    break 'events error;
                }
                if out.len() >= CHUNK {
                    yield std::mem::take(&mut out).into();
                    renderer.yield_in_watch(&watching).await;
                    // Not before the client has made room: no budget counts it yet.
                    out.reserve_exact(CHUNK_CAPACITY);
                }
            }
            let last = std::mem::take(&mut out);
            if !last.is_empty() {
                yield last.into();
            }
        };
        if !out.is_empty() {
            yield out.into();
        }
        yield last_event(error, &renderer, &served);
    }
}

pub fn last_event(error: ReadError, renderer: &Renderer, served: &Served) -> Bytes {
    if error.needs_apiserver() {
        served.late_failures.note(true);
    }
    let mut out = Vec::new();
    codec::error_event(renderer.format(), &error.into_status().to_json(), &mut out);
    out.into()
}

fn stored_size(event: &Event) -> usize {
    match event {
        Event::Object { entry, .. } => entry.size(),
        Event::Bookmark { .. } => 0,
    }
}

fn write_event(renderer: &mut Renderer, event: &Event, out: &mut Vec<u8>) -> Result<(), ReadError> {
    match event {
        Event::Object {
            kind,
            entry,
            revision,
        } => renderer.event(*kind, entry, *revision, out),
        Event::Bookmark {
            revision,
            ends_initial_events,
        } => {
            let mut item = Vec::new();
            renderer
                .encoder()
                .bookmark(revision.0, *ends_initial_events, &mut item);
            renderer.encoder().event("BOOKMARK", &item, revision.0, out);
            Ok(())
        }
    }
}

pub fn streamed(chunks: impl Stream<Item = Result<Bytes, ReadError>> + Send + 'static) -> Body {
    Body::new(StreamBody::new(chunks.map(|chunk| chunk.map(Frame::data))))
}
