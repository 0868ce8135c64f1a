//! A list as runs of neighbouring items, each compressed once for every client that asks for it.
//!
//! A run is deflate blocks that refer to nothing before them and end on a byte boundary, so runs
//! can follow one another in any order. They are cut by the keys: a write spoils only its own run,
//! and a page or a namespace is soon cut where the whole list is.

use std::io;
use std::ops::Range;
use std::sync::{Arc, Weak};

use flate2::{Compress, Compression, Crc, FlushCompress};
use jiff::{SignedDuration, Timestamp};
use xxhash_rust::xxh3::{xxh3_64, xxh3_128};

use super::{Listing, ReadError, Reads, RenderCache, Renderer};
use crate::api::accept::Form;
use crate::api::status::Status;
use crate::catalog::Served;
use crate::codec::Ages;
use crate::store::Entry;

/// In stored bytes. A run is twice this on average, and at most four times and one value.
/// Longer ones compress better, but a write spoils more.
const LEAST: usize = 48 << 10;
const LEVEL: Compression = Compression::new(3);
/// Rows whose ages change sooner than this will hardly be sent again.
const BRIEF: SignedDuration = SignedDuration::from_secs(2);
/// How much is compressed before the runtime's other tasks get a turn.
const PIECE: usize = 32 << 10;

pub struct Run {
    pub deflated: Box<[u8]>,
    /// The checksum and the length of the items.
    pub crc: Crc,
    /// While the ages in its rows are right.
    period: Range<Timestamp>,
    sources: Box<[Weak<Entry>]>,
}

impl Run {
    pub(super) fn footprint(&self) -> usize {
        self.deflated.len() + size_of_val(&*self.sources)
    }

    pub(super) fn is_current(&self) -> bool {
        self.period == Ages::ALWAYS || self.period.contains(&Timestamp::now())
    }

    /// Whether a list can still have it.
    pub(super) fn is_live(&self) -> bool {
        self.is_current() && self.sources.iter().all(|source| source.strong_count() > 0)
    }
}

/// The items of one list, run by run.
pub struct Runs {
    listing: Listing,
    page: std::vec::IntoIter<Arc<Entry>>,
    cache: Arc<RenderCache>,
    served: Arc<Served>,
    form: Form,
    is_first: bool,
}

impl Reads {
    pub fn runs(&self, listing: Listing, served: Arc<Served>, form: Form) -> Runs {
        Runs {
            listing,
            page: Vec::new().into_iter(),
            cache: self.cache.clone(),
            served,
            form,
            is_first: true,
        }
    }
}

impl Runs {
    pub async fn next(&mut self) -> Result<Option<Arc<Run>>, ReadError> {
        let entries = self.cut().await?;
        if entries.is_empty() {
            return Ok(None);
        }
        let is_first = std::mem::take(&mut self.is_first);
        let slot = Slot::of(&entries, self.served.id, self.form, is_first);
        if let Some(run) = slot.and_then(|slot| self.cache.run(slot)) {
            return Ok(Some(run));
        }
        let cache = self.cache.clone();
        let renderer = Renderer::new(cache.clone(), &self.served, self.form).keeping_nothing();
        let made = make(renderer, entries, is_first);
        // In a task of its own: others may wait for this run, and this client may stop reading.
        let task = tokio::spawn(async move {
            match slot {
                Some(slot) => cache.share_run(slot, made).await,
                None => made.await,
            }
        });
        let run = task.await.map_err(|error| internal(&error))?;
        run.map(Some)
    }

    async fn cut(&mut self) -> Result<Vec<Arc<Entry>>, ReadError> {
        let (mut entries, mut bytes) = (Vec::new(), 0);
        loop {
            if self.page.len() == 0 {
                self.page = self.listing.next().await?.into_iter();
            }
            let Some(entry) = self.page.next() else {
                return Ok(entries);
            };
            bytes += entry.size();
            let is_last = ends_run(&entry.key, entry.size(), bytes);
            entries.push(entry);
            if is_last {
                return Ok(entries);
            }
        }
    }
}

/// `bytes` counts the run with this value. The chance goes by size, so that small values and large
/// ones make runs of one weight.
fn ends_run(key: &[u8], size: usize, bytes: usize) -> bool {
    bytes >= LEAST * 4 || (bytes >= LEAST && xxh3_64(key) as usize % LEAST < size)
}

/// Names a run in the cache.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) struct Slot {
    /// A digest of their ids.
    entries: [u8; 16],
    served: u64,
    form: Form,
    /// In JSON the first item follows a bracket, and the others a comma.
    is_first: bool,
}

impl Slot {
    fn of(entries: &[Arc<Entry>], served: u64, form: Form, is_first: bool) -> Option<Self> {
        let mut ids = Vec::with_capacity(entries.len() * size_of::<u64>());
        for entry in entries {
            ids.extend(entry.id()?.get().to_le_bytes());
        }
        Some(Self {
            entries: xxh3_128(&ids).to_le_bytes(),
            served,
            form,
            is_first,
        })
    }
}

async fn make(
    mut renderer: Renderer,
    entries: Vec<Arc<Entry>>,
    is_first: bool,
) -> Result<Arc<Run>, ReadError> {
    let (mut plain, mut ages) = (Vec::with_capacity(LEAST * 4), Ages::default());
    for (index, entry) in entries.iter().enumerate() {
        ages.observe(|| renderer.list_item(entry, is_first && index == 0, &mut plain))?;
        renderer.yield_if_over_budget().await;
    }
    let is_brief = ages.period.end.duration_since(Timestamp::now()) < BRIEF;
    let level = if is_brief { Compression::fast() } else { LEVEL };
    let deflated = deflate(&plain, level).await;
    let mut crc = Crc::new();
    crc.update(&plain);
    Ok(Arc::new(Run {
        deflated: deflated.map_err(|error| internal(&error))?,
        crc,
        period: ages.period,
        sources: entries.iter().map(Arc::downgrade).collect(),
    }))
}

async fn deflate(plain: &[u8], level: Compression) -> io::Result<Box<[u8]>> {
    // More than deflate can make of any input, so no call runs out of room.
    let mut out = vec![0; plain.len() + plain.len() / 4 + 1024];
    let mut deflater = Compress::new(level, false);
    while deflater.total_in() < plain.len() as u64 {
        let rest = &plain[deflater.total_in() as usize..];
        let (piece, flush) = match rest.split_at_checked(PIECE) {
            Some((piece, [_, ..])) => (piece, FlushCompress::None),
            _ => (rest, FlushCompress::Sync),
        };
        deflater.compress(piece, &mut out[deflater.total_out() as usize..], flush)?;
        tokio::task::yield_now().await;
    }
    Ok(out[..deflater.total_out() as usize].into())
}

fn internal(error: &dyn std::error::Error) -> ReadError {
    Status::internal(format!("cannot compress the list: {error}")).into()
}

#[cfg(test)]
mod tests {
    use std::collections::HashSet;

    use super::*;

    fn cut(keys: impl Iterator<Item = usize>, size: usize) -> HashSet<Vec<usize>> {
        let (mut runs, mut run) = (HashSet::new(), Vec::new());
        for key in keys {
            run.push(key);
            if ends_run(key.to_string().as_bytes(), size, run.len() * size) {
                runs.insert(std::mem::take(&mut run));
            }
        }
        runs
    }

    #[test]
    fn a_deletion_or_another_start_changes_few_runs() {
        for size in [300, 8000, 100_000] {
            let count = 400 * LEAST / size;
            let whole = cut(0..count, size);
            assert!(whole.len() > 150, "{size}");
            for at in (1..10).map(|tenth| count * tenth / 20) {
                let changed = |runs: HashSet<_>| runs.difference(&whole).count();
                assert!(changed(cut((0..count).filter(|&key| key != at), size)) < 15);
                assert!(changed(cut(at..count, size)) < 15);
            }
        }
    }
}
