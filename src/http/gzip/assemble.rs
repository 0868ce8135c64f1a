//! Puts a gzip list, or a gzip streaming list, together from compressed runs.

use std::io::Read;
use std::pin::pin;
use std::sync::Arc;

use async_stream::{stream, try_stream};
use flate2::read::GzDecoder;
use futures_util::{StreamExt, stream};

use super::member::Member;
use super::{THRESHOLD, mark};
use crate::api::status::Status;
use crate::catalog::Served;
use crate::codec::Encoder;
use crate::http::body::{self, CHUNK, CHUNK_CAPACITY, note_abort, streamed};
use crate::http::reply::{Response, Style};
use crate::reads::{Listing, ReadError, Reads, Renderer, Run, Runs, Watching};

/// Whether the list is large, and its items are the same for other clients too.
pub fn suits(reads: &Reads, listing: &Listing, encoder: &Encoder, style: Style) -> bool {
    let is_rewritten = style.media.yaml || style.indenter().is_some() || encoder.rank().is_some();
    listing.mirrored_bytes > THRESHOLD && !is_rewritten && reads.cache().capacity() > 0
}

/// For a listing that [`suits`]. After an error there is no trailer, so it never ends as valid gzip.
pub async fn list(
    reads: &Reads,
    mut listing: Listing,
    mut renderer: Renderer,
    style: Style,
    served: Arc<Served>,
) -> Result<Response, ReadError> {
    let mut runs = reads.list_runs(&mut listing, &served, style.media.form);
    let (mut start, mut end) = (Vec::new(), Vec::new());
    let items_len = runs.items_len(&mut renderer).await?;
    renderer
        .encoder()
        .list_start(&listing.meta, items_len, &mut start);
    renderer.encoder().list_end(&listing.meta, false, &mut end);
    let mut list = List {
        runs,
        member: Member::new(),
        end: Some(end),
        _listing: listing,
    };
    list.member.store(&start);
    while list.end.is_some() && list.member.len() <= THRESHOLD {
        list.advance().await?;
    }
    // Only now can it be known: a view may be far smaller than its objects.
    if list.member.len() <= THRESHOLD {
        let mut plain = Vec::new();
        let read = GzDecoder::new(&list.member.out[..]).read_to_end(&mut plain);
        read.map_err(|error| Status::internal(error.to_string()))?;
        return Ok(style.whole(plain));
    }
    let body = streamed(stream! {
        while list.end.is_some() {
            if list.member.out.len() >= CHUNK {
                yield Ok(list.member.take(CHUNK_CAPACITY));
            }
            if let Err(error) = list.advance().await {
                note_abort(&error, &served);
                yield Err(error);
                return;
            }
        }
        yield Ok(list.member.take(0));
    });
    let mut response = style.stream(false, body);
    mark(response.headers_mut());
    Ok(response)
}

struct List {
    runs: Runs,
    member: Member,
    /// What follows the items, until it is written.
    end: Option<Vec<u8>>,
    /// The list counts as open for as long as this lives.
    _listing: Listing,
}

impl List {
    /// Adds the next run, or else the end.
    async fn advance(&mut self) -> Result<(), ReadError> {
        if let Some(run) = self.runs.next().await? {
            self.member.add(&run);
        } else if let Some(end) = self.end.take() {
            self.member.store(&end);
            self.member.finish();
        }
        Ok(())
    }
}

/// A watch that begins with a state. Of what follows that, only bursts are compressed: each watcher
/// would pay for its own, and single events shrink little.
pub fn watch(
    reads: &Reads,
    mut watching: Watching,
    renderer: Renderer,
    style: Style,
    served: Arc<Served>,
) -> Response {
    let mut runs = reads.event_runs(&mut watching, &served, style.media.form);
    let body = streamed(try_stream! {
        let (mut member, mut failure) = (Member::new(), None);
        while let Some(initial) = &mut runs {
            match initial.next().await {
                Ok(Some(run)) => member.add(&run),
                ended => (runs, failure) = (None, ended.err()),
            }
            if member.out.len() >= CHUNK {
                yield member.take(CHUNK_CAPACITY);
            }
        }
        let mut rest = pin!(match failure {
            Some(error) => stream::iter([body::last_event(error, &renderer, &served)]).left_stream(),
            None => body::events(watching, renderer, served).right_stream(),
        });
        while let Some(chunk) = rest.next().await {
            if chunk.len() >= CHUNK {
                member.add(&Box::pin(Run::of(&chunk)).await?);
            } else {
                member.store(&chunk);
                member.flush();
            }
            drop(chunk);
            yield member.take(0);
        }
        member.finish();
        yield member.take(0);
    });
    let mut response = style.stream(true, body);
    mark(response.headers_mut());
    response
}
