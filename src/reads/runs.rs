//! A list as runs of neighbouring items, each compressed once for every client that asks for it.
//!
//! A run is deflate blocks that refer to nothing before them and end on a byte boundary, so runs
//! can follow one another in any order. They are cut by the keys: a write spoils only its own run,
//! and a page or a namespace is soon cut where the whole list is.

use std::collections::VecDeque;
use std::io;
use std::ops::Range;
use std::sync::{Arc, Weak};

use flate2::{Compress, Compression, Crc, FlushCompress};
use jiff::Timestamp;
use xxhash_rust::xxh3::{xxh3_64, xxh3_128};

use super::matches::Matches;
use super::{EventKind, Listing, ReadError, Reads, RenderCache, Renderer, Watching};
use crate::api::accept::{Form, Format, View};
use crate::api::status::Status;
use crate::catalog::Served;
use crate::codec::Ages;
use crate::store::Entry;

/// In stored bytes. A run is twice this on average, and at most four times and one value.
/// Longer ones compress better, but a write spoils more.
const LEAST: usize = 48 << 10;
/// On pods, level 1 sends a third more, and level 3 saves 6% for a third more time.
pub const COMPRESSION: Compression = Compression::new(2);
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
    /// Any bytes as a run.
    pub async fn of(plain: &[u8]) -> Result<Self, ReadError> {
        let mut crc = Crc::new();
        crc.update(plain);
        Ok(Self {
            deflated: deflate(plain).await.map_err(|error| internal(&error))?,
            crc,
            period: Ages::ALWAYS,
            sources: Box::default(),
        })
    }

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

/// The items of one list, or the initial events of one watch, run by run.
pub struct Runs {
    matches: Matches,
    page: std::vec::IntoIter<Arc<Entry>>,
    /// Cut, but not taken yet.
    ahead: VecDeque<Cut>,
    cache: Arc<RenderCache>,
    served: Arc<Served>,
    form: Form,
    /// That of the next run to be cut.
    framing: Framing,
}

/// What surrounds each object of a run.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Framing {
    /// In JSON the first item follows a bracket, and the others a comma.
    FirstItems,
    Items,
    Events,
}

/// What one run is made of.
struct Cut {
    entries: Vec<Arc<Entry>>,
    framing: Framing,
    slot: Option<Slot>,
}

impl Reads {
    /// Takes the items out of `listing`.
    pub fn list_runs(&self, listing: &mut Listing, served: &Arc<Served>, form: Form) -> Runs {
        self.runs(listing.matches.take(), served, form, Framing::FirstItems)
    }

    /// Takes the initial events out of `watching`, if they are the same for other watchers. The
    /// first event of a table is not: it names the columns.
    pub fn event_runs(
        &self,
        watching: &mut Watching,
        served: &Arc<Served>,
        form: Form,
    ) -> Option<Runs> {
        let is_shared = !matches!(form.view, View::Table(..)) && self.cache.capacity() > 0;
        let matches = is_shared.then(|| watching.take_initial())??;
        Some(self.runs(matches, served, form, Framing::Events))
    }

    fn runs(&self, matches: Matches, served: &Arc<Served>, form: Form, framing: Framing) -> Runs {
        Runs {
            matches,
            page: Vec::new().into_iter(),
            ahead: VecDeque::new(),
            cache: self.cache.clone(),
            served: served.clone(),
            form,
            framing,
        }
    }
}

impl Runs {
    /// The length of all items of a list from the mirror, if the format needs it before them.
    /// A cached run knows its own. Ask before taking any.
    pub async fn items_len(&mut self, renderer: &mut Renderer) -> Result<usize, ReadError> {
        let mut len = 0;
        while self.form.format == Format::Protobuf
            && let Some(cut) = self.cut().await?
        {
            len += match self.cached(&cut) {
                Some(run) => run.crc.amount() as usize,
                None => renderer.items_len(&cut.entries).await?,
            };
            self.ahead.push_back(cut);
            tokio::task::consume_budget().await;
        }
        Ok(len)
    }

    pub async fn next(&mut self) -> Result<Option<Arc<Run>>, ReadError> {
        self.matches.check_deadline()?;
        let cut = match self.ahead.pop_front() {
            None => self.cut().await?,
            cut => cut,
        };
        let Some(cut) = cut else { return Ok(None) };
        if cut.framing == Framing::Events {
            self.served.metrics.initial_events(cut.entries.len());
        }
        if let Some(run) = self.cached(&cut) {
            return Ok(Some(run));
        }
        let (cache, slot) = (self.cache.clone(), cut.slot);
        let renderer = Renderer::new(cache.clone(), &self.served, self.form).keeping_only_rows();
        let made = make(renderer, cut);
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

    fn cached(&self, cut: &Cut) -> Option<Arc<Run>> {
        self.cache.run(cut.slot?)
    }

    async fn cut(&mut self) -> Result<Option<Cut>, ReadError> {
        let (mut entries, mut bytes) = (Vec::new(), 0);
        loop {
            if self.page.len() == 0 {
                self.page = self.matches.next().await?.into_iter();
            }
            let Some(entry) = self.page.next() else { break };
            bytes += entry.size();
            let is_last = ends_run(&entry.key, entry.size(), bytes);
            entries.push(entry);
            if is_last {
                break;
            }
        }
        let framing = self.framing;
        if framing == Framing::FirstItems {
            self.framing = Framing::Items;
        }
        Ok((!entries.is_empty()).then(|| Cut {
            slot: Slot::of(&entries, self.served.id, self.form, framing),
            entries,
            framing,
        }))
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
    framing: Framing,
}

impl Slot {
    fn of(entries: &[Arc<Entry>], served: u64, form: Form, framing: Framing) -> Option<Self> {
        let mut ids = Vec::with_capacity(entries.len() * size_of::<u64>());
        for entry in entries {
            ids.extend(entry.id()?.get().to_le_bytes());
        }
        Some(Self {
            entries: xxh3_128(&ids).to_le_bytes(),
            served,
            form,
            framing,
        })
    }
}

async fn make(mut renderer: Renderer, cut: Cut) -> Result<Arc<Run>, ReadError> {
    let mut plain = Vec::with_capacity(LEAST * 4);
    for entry in &cut.entries {
        match cut.framing {
            Framing::Events => {
                renderer.event(EventKind::Added, entry, entry.mod_revision, &mut plain)
            }
            framing => {
                let is_first = framing == Framing::FirstItems && plain.is_empty();
                renderer.list_item(entry, is_first, &mut plain)
            }
        }?;
        renderer.yield_if_over_budget().await;
    }
    Ok(Arc::new(Run {
        period: renderer.period,
        sources: cut.entries.iter().map(Arc::downgrade).collect(),
        ..Run::of(&plain).await?
    }))
}

async fn deflate(plain: &[u8]) -> io::Result<Box<[u8]>> {
    // More than deflate can make of any input, so no call runs out of room.
    let mut out = Vec::with_capacity(plain.len() + plain.len() / 4 + 1024);
    let mut deflater = Compress::new(COMPRESSION, false);
    while deflater.total_in() < plain.len() as u64 {
        let rest = &plain[deflater.total_in() as usize..];
        let (piece, flush) = match rest.split_at_checked(PIECE) {
            Some((piece, [_, ..])) => (piece, FlushCompress::None),
            _ => (rest, FlushCompress::Sync),
        };
        deflater.compress_vec(piece, &mut out, flush)?;
        tokio::task::yield_now().await;
    }
    Ok(out[..].into())
}

fn internal(error: &dyn std::error::Error) -> ReadError {
    Status::internal(format!("cannot compress the list: {error}")).into()
}

#[cfg(test)]
mod tests {
    use std::collections::HashSet;

    use super::*;

    impl Run {
        pub fn of_size(size: usize) -> Self {
            Self {
                deflated: vec![0; size].into(),
                crc: Crc::new(),
                period: Ages::ALWAYS,
                sources: Box::default(),
            }
        }
    }

    impl Slot {
        pub fn numbered(number: usize) -> Self {
            Self::of(&[], number as u64, Format::Json.into(), Framing::Items).unwrap()
        }
    }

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
