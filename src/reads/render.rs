//! Renders entries, each once for all readers, within a budget.

use std::num::NonZeroU64;
use std::sync::{Arc, Weak};
use std::time::Duration;

use quick_cache::sync::Cache;
use quick_cache::{OptionsBuilder, Weighter};

use super::{ReadError, Watching};
use crate::api::accept::{Form, View};
use crate::catalog::Served;
use crate::codec::{DecodeError, Encoder, Format};
use crate::mirror::Entry;
use crate::upstream::Revision;

const ITEM_OVERHEAD: usize = 192;
/// Each has its share of the budget, so with many of them a large object would fit in none.
const SHARDS: usize = 8;
/// Sizes the cache's tables, not its capacity.
const TYPICAL_ITEM: usize = 4096;
/// About a quarter of a millisecond of transcoding.
const EFFORT_PER_BREATH: usize = 96 << 10;
const CHANGES_COME_FIRST: usize = 16;
const COPYING_IS_CHEAPER: usize = 4;
const TREES_ARE_DEARER: usize = 4;
const SWEEP_PERIOD: Duration = Duration::from_secs(10);

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct Slot {
    entry: NonZeroU64,
    served: u64,
    form: Form,
    /// A DELETED event shows an old value under a new revision.
    revision: Revision,
}

#[derive(Clone)]
struct Rendered {
    item: Arc<[u8]>,
    source: Weak<Entry>,
}

#[derive(Clone)]
struct ByLength;

impl Weighter<Slot, Rendered> for ByLength {
    fn weight(&self, _: &Slot, rendered: &Rendered) -> u64 {
        (rendered.item.len() + ITEM_OVERHEAD) as u64
    }
}

/// Its policy resists scans: a list larger than the budget does not flush what is in use.
pub struct RenderCache(Cache<Slot, Rendered, ByLength>);

impl RenderCache {
    pub(super) fn new(max_bytes: usize) -> Self {
        let options = OptionsBuilder::new()
            .shards(SHARDS)
            .estimated_items_capacity((max_bytes / TYPICAL_ITEM).max(1))
            .weight_capacity(max_bytes as u64)
            .build()
            .expect("both capacities are set");
        Self(Cache::with_options(
            options,
            ByLength,
            Default::default(),
            Default::default(),
        ))
    }

    pub fn footprint(&self) -> usize {
        self.0.weight() as usize
    }

    pub fn capacity(&self) -> usize {
        self.0.capacity() as usize
    }

    /// Frees the renderings of values that have left the mirror and its history, for ever.
    pub async fn sweep(self: Arc<Self>) {
        loop {
            tokio::time::sleep(SWEEP_PERIOD).await;
            self.0
                .retain(|_, rendered| rendered.source.strong_count() > 0);
        }
    }
}

/// An encoder for one resource and format, with the cache behind it.
pub struct Renderer {
    cache: Arc<RenderCache>,
    encoder: Encoder,
    served: u64,
    is_custom: bool,
    form: Form,
    /// Work done since the last breath, in bytes transcoded.
    effort: usize,
}

impl Renderer {
    pub(super) fn new(cache: Arc<RenderCache>, served: &Served, form: Form) -> Self {
        Self {
            cache,
            encoder: Encoder::new(served.resource.clone(), form),
            served: served.id,
            is_custom: served.resource.custom.is_some(),
            form,
            effort: 0,
        }
    }

    pub fn encoder(&mut self) -> &mut Encoder {
        &mut self.encoder
    }

    pub fn format(&self) -> Format {
        self.form.format
    }

    /// Whether a list in this format opens with its length.
    pub fn needs_length(&self) -> bool {
        self.form.format == Format::Protobuf
    }

    /// Counts work done on an item after it was rendered: parsing `len` bytes into a tree.
    pub fn reworked(&mut self, len: usize) {
        self.effort += len * TREES_ARE_DEARER;
    }

    /// Lets the runtime's other tasks run, if this one has worked for long enough.
    pub async fn breathe(&mut self) {
        if self.effort >= EFFORT_PER_BREATH {
            self.effort = 0;
            tokio::task::yield_now().await;
        }
    }

    /// The same in a watch. Its changes get a far longer turn than lists: with an equal one,
    /// a few lists would make a busy watcher fall ever further behind.
    pub fn breathe_in(&mut self, watch: &Watching) -> impl Future<Output = ()> + use<'_> {
        let is_due = watch.is_listing() || self.effort >= EFFORT_PER_BREATH * CHANGES_COME_FIRST;
        async move {
            if is_due {
                self.breathe().await;
            }
        }
    }

    /// Calls `frame` with the item for `entry`, shown at `revision`.
    pub fn with_item(
        &mut self,
        entry: &Arc<Entry>,
        revision: Revision,
        frame: impl FnOnce(&mut Encoder, &[u8]),
    ) -> Result<(), ReadError> {
        // Protobuf is a splice of the stored bytes, cheaper than the memory to keep it. A row
        // holds ages, which change.
        let is_row = matches!(self.form.view, View::Table(..));
        let cached = entry
            .id()
            .filter(|_| self.form.format == Format::Json && !is_row);
        let slot = cached.map(|entry| Slot {
            entry,
            served: self.served,
            form: self.form,
            revision,
        });
        if let Some(rendered) = slot.and_then(|slot| self.cache.0.get(&slot)) {
            self.effort += rendered.item.len() / COPYING_IS_CHEAPER;
            frame(&mut self.encoder, &rendered.item);
            return Ok(());
        }
        let mut item = Vec::with_capacity(entry.value.len() * 2);
        self.encoder
            .item(&entry.value, revision.0, &mut item)
            .map_err(|cause| undecodable(entry, cause))?;
        self.effort += match self.form.format {
            Format::Json if is_row || self.is_custom => entry.value.len() * TREES_ARE_DEARER,
            Format::Json => item.len(),
            Format::Protobuf => item.len() / COPYING_IS_CHEAPER,
        };
        if let Some(slot) = slot {
            self.cache.0.insert(
                slot,
                Rendered {
                    item: item.as_slice().into(),
                    source: Arc::downgrade(entry),
                },
            );
        }
        frame(&mut self.encoder, &item);
        Ok(())
    }

    /// Appends the entry as a whole object, with its kind.
    pub fn object(
        &mut self,
        entry: &Arc<Entry>,
        revision: Revision,
        out: &mut Vec<u8>,
    ) -> Result<(), ReadError> {
        self.with_item(entry, revision, |encoder, item| {
            encoder.object(item, revision.0, out)
        })
    }

    pub(super) fn list_item_len(&self, entry: &Entry) -> Result<usize, ReadError> {
        self.encoder
            .list_item_len(&entry.value, entry.mod_revision.0)
            .map_err(|cause| undecodable(entry, cause))
    }
}

fn undecodable(entry: &Entry, cause: DecodeError) -> ReadError {
    ReadError::Undecodable {
        key: entry.key.clone(),
        cause,
    }
}
