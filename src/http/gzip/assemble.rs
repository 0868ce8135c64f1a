//! Puts one ordinary gzip member together from a list's compressed runs.

use std::io::Read;
use std::sync::Arc;

use async_stream::stream;
use bytes::Bytes;
use flate2::Crc;
use flate2::read::GzDecoder;

use super::{THRESHOLD, mark};
use crate::api::status::Status;
use crate::catalog::Served;
use crate::codec::Encoder;
use crate::http::body::{CHUNK, CHUNK_CAPACITY, note_abort, streamed};
use crate::http::reply::{Response, Style};
use crate::reads::{Listing, ReadError, Reads, Runs};

/// Deflate, with no name and no time, from an unknown system.
const HEADER: [u8; 10] = [0x1f, 0x8b, 8, 0, 0, 0, 0, 0, 0, 0xff];
const FINAL_BLOCK: [u8; 5] = [1, 0, 0, 0xff, 0xff];

/// Whether the list is large, and its items are the same for other clients too.
pub fn suits(reads: &Reads, listing: &Listing, encoder: &Encoder, style: Style) -> bool {
    let is_rewritten = style.media.yaml || style.indenter().is_some() || encoder.rank().is_some();
    listing.mirrored_bytes > THRESHOLD && !is_rewritten && reads.cache().capacity() > 0
}

/// For a listing that [`suits`]. After an error there is no trailer, so it never ends as valid gzip.
pub async fn list(
    reads: &Reads,
    listing: Listing,
    encoder: &Encoder,
    style: Style,
    served: Arc<Served>,
) -> Result<Response, ReadError> {
    let (mut start, mut end) = (Vec::new(), Vec::new());
    encoder.list_start(&listing.meta, listing.items_len, &mut start);
    encoder.list_end(&listing.meta, false, &mut end);
    let mut member = Member {
        runs: reads.runs(listing, served.clone(), style.media.form),
        out: HEADER.to_vec(),
        crc: Crc::new(),
        end: Some(end),
    };
    member.store(&start);
    while member.end.is_some() && member.len() <= THRESHOLD {
        member.advance().await?;
    }
    // Only now can it be known: a view may be far smaller than its objects.
    if member.len() <= THRESHOLD {
        let mut plain = Vec::new();
        let read = GzDecoder::new(&member.out[..]).read_to_end(&mut plain);
        read.map_err(|error| Status::internal(error.to_string()))?;
        return Ok(style.whole(plain));
    }
    let body = streamed(stream! {
        while member.end.is_some() {
            if member.out.len() >= CHUNK {
                let next = Vec::with_capacity(CHUNK_CAPACITY);
                yield Ok(Bytes::from(std::mem::replace(&mut member.out, next)));
            }
            if let Err(error) = member.advance().await {
                note_abort(&error, &served);
                yield Err(error);
                return;
            }
        }
        yield Ok(member.out.into());
    });
    let mut response = style.stream(false, body);
    mark(response.headers_mut());
    Ok(response)
}

struct Member {
    runs: Runs,
    /// Not sent yet.
    out: Vec<u8>,
    crc: Crc,
    /// What follows the items, until it is written.
    end: Option<Vec<u8>>,
}

impl Member {
    /// Before compression.
    fn len(&self) -> usize {
        self.crc.amount() as usize
    }

    /// Adds the next run, or else the end.
    async fn advance(&mut self) -> Result<(), ReadError> {
        if let Some(run) = self.runs.next().await? {
            self.out.reserve_exact(run.deflated.len());
            self.out.extend_from_slice(&run.deflated);
            self.crc.combine(&run.crc);
        } else if let Some(end) = self.end.take() {
            self.store(&end);
            self.out.extend(FINAL_BLOCK);
            self.out.extend(self.crc.sum().to_le_bytes());
            self.out.extend(self.crc.amount().to_le_bytes());
        }
        Ok(())
    }

    /// Adds bytes without compressing them.
    fn store(&mut self, plain: &[u8]) {
        for block in plain.chunks(u16::MAX.into()) {
            let len = block.len() as u16;
            self.out.push(0);
            self.out.extend(len.to_le_bytes());
            self.out.extend((!len).to_le_bytes());
            self.out.extend_from_slice(block);
        }
        self.crc.update(plain);
    }
}
