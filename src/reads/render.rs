//! Renders entries, each once for all readers, within a budget.

use std::num::NonZeroU64;
use std::sync::{Arc, Weak};
use std::time::Duration;

use quick_cache::Weighter;
use quick_cache::sync::Cache;

use super::ReadError;
use crate::catalog::Served;
use crate::codec::{DecodeError, Encoder, Format};
use crate::mirror::Entry;
use crate::upstream::Revision;

const ITEM_OVERHEAD: usize = 192;
/// Sizes the cache's shards and tables, not its capacity.
const TYPICAL_ITEM: usize = 4096;
/// About a quarter of a millisecond of transcoding.
const EFFORT_PER_BREATH: usize = 96 << 10;
const COPYING_IS_CHEAPER: usize = 4;
const SWEEP_PERIOD: Duration = Duration::from_secs(10);

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct Slot {
    entry: NonZeroU64,
    served: u64,
    format: Format,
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
        Self(Cache::with_weighter(
            (max_bytes / TYPICAL_ITEM).max(1),
            max_bytes as u64,
            ByLength,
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
    format: Format,
    /// Work done since the last breath, in bytes transcoded.
    effort: usize,
}

impl Renderer {
    pub(super) fn new(cache: Arc<RenderCache>, served: &Served, format: Format) -> Self {
        Self {
            cache,
            encoder: Encoder::new(served.resource.clone(), format),
            served: served.id,
            format,
            effort: 0,
        }
    }

    pub fn encoder(&self) -> &Encoder {
        &self.encoder
    }

    pub fn format(&self) -> Format {
        self.format
    }

    /// Whether a list in this format opens with its length.
    pub fn needs_length(&self) -> bool {
        self.format == Format::Protobuf
    }

    /// Lets the runtime's other tasks run, if this one has worked for long enough.
    pub async fn breathe(&mut self) {
        if self.effort >= EFFORT_PER_BREATH {
            self.effort = 0;
            tokio::task::yield_now().await;
        }
    }

    /// Calls `frame` with the item for `entry`, shown at `revision`.
    pub fn with_item(
        &mut self,
        entry: &Arc<Entry>,
        revision: Revision,
        frame: impl FnOnce(&Encoder, &[u8]),
    ) -> Result<(), ReadError> {
        // Protobuf is a splice of the stored bytes, cheaper than the memory to keep it.
        let cached = entry.id().filter(|_| self.format == Format::Json);
        let slot = cached.map(|entry| Slot {
            entry,
            served: self.served,
            format: self.format,
            revision,
        });
        if let Some(rendered) = slot.and_then(|slot| self.cache.0.get(&slot)) {
            self.effort += rendered.item.len() / COPYING_IS_CHEAPER;
            frame(&self.encoder, &rendered.item);
            return Ok(());
        }
        let mut item = Vec::with_capacity(entry.value.len() * 2);
        self.encoder
            .item(&entry.value, revision.0, &mut item)
            .map_err(|cause| undecodable(entry, cause))?;
        self.effort += item.len()
            / if self.format == Format::Json {
                1
            } else {
                COPYING_IS_CHEAPER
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
        frame(&self.encoder, &item);
        Ok(())
    }

    /// Appends the entry as a whole object, with its kind.
    pub fn object(
        &mut self,
        entry: &Arc<Entry>,
        revision: Revision,
        out: &mut Vec<u8>,
    ) -> Result<(), ReadError> {
        self.with_item(entry, revision, |encoder, item| encoder.object(item, out))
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
