//! Renders entries through the cache, and keeps a reply from holding on to its thread.

use std::ops::Range;
use std::sync::Arc;

use bytes::Bytes;
use jiff::Timestamp;

use super::cache::{RenderCache, Rendered, Slot};
use super::{EventKind, ReadError, Watching, recent};
use crate::api::accept::{Form, View};
use crate::catalog::{Served, stored_value};
use crate::codec::{Ages, DecodeError, Delta, Encoder, Format, Item};
use crate::store::{Entry, Revision};

/// About a quarter of a millisecond of transcoding.
const EFFORT_PER_TURN: usize = 96 << 10;
const CHANGES_TURN_FACTOR: usize = 16;
const COPY_COST_DIVISOR: usize = 4;
const SKIM_COST: usize = 256;
const TREE_COST_FACTOR: usize = 4;

/// An encoder for one resource and format, with the cache behind it.
pub struct Renderer {
    cache: Arc<RenderCache>,
    encoder: Encoder,
    served: u64,
    is_custom: bool,
    form: Form,
    /// Whether what it renders goes into the cache.
    keeps: bool,
    /// Work done since the last yield, in bytes transcoded.
    effort: usize,
    /// While the ages in all that it has rendered are right.
    pub(super) period: Range<Timestamp>,
}

impl Renderer {
    pub(super) fn new(cache: Arc<RenderCache>, served: &Served, form: Form) -> Self {
        Self {
            cache,
            encoder: Encoder::new(served.resource.clone(), form),
            served: served.id,
            is_custom: served.resource.custom.is_some(),
            form,
            keeps: true,
            effort: 0,
            period: Ages::ALWAYS,
        }
    }

    /// For items that are kept in runs. A row outlasts its run, which ends with its first age.
    pub(super) fn keeping_only_rows(self) -> Self {
        Self {
            keeps: self.makes_rows(),
            ..self
        }
    }

    pub fn encoder(&mut self) -> &mut Encoder {
        &mut self.encoder
    }

    pub fn format(&self) -> Format {
        self.form.format
    }

    /// Counts work done on an item after it was rendered: parsing `len` bytes into a tree.
    pub fn reworked(&mut self, len: usize) {
        self.effort += len * TREE_COST_FACTOR;
    }

    /// Lets the runtime's other tasks run, if this one has worked for long enough.
    pub async fn yield_if_over_budget(&mut self) {
        if self.effort >= EFFORT_PER_TURN {
            self.effort = 0;
            tokio::task::yield_now().await;
        }
    }

    /// The same in a watch. Its changes get a far longer turn than lists: with an equal one,
    /// a few lists would make a busy watcher fall ever further behind.
    pub fn yield_in_watch(&mut self, watch: &Watching) -> impl Future<Output = ()> + use<'_> {
        let is_due = watch.is_listing() || self.effort >= EFFORT_PER_TURN * CHANGES_TURN_FACTOR;
        async move {
            if is_due {
                self.yield_if_over_budget().await;
            }
        }
    }

    fn makes_rows(&self) -> bool {
        matches!(self.form.view, View::Table(..))
    }

    /// Protobuf is a splice of the stored bytes, cheaper than the memory to keep it.
    fn slot(&self, entry: &Entry, revision: Revision) -> Option<Slot> {
        let is_kept = self.form.format == Format::Json;
        is_kept.then(|| self.name(entry, revision))?
    }

    fn name(&self, entry: &Entry, revision: Revision) -> Option<Slot> {
        Some(Slot {
            entry: entry.id()?,
            served: self.served,
            form: self.form,
            revision,
        })
    }

    fn cached(&self, entry: &Entry, revision: Revision) -> Option<Arc<Rendered>> {
        self.cache.get(&self.slot(entry, revision)?)
    }

    /// The cached item, unless it has ages to bring up to date.
    fn ready<'a>(&mut self, entry: &'a Entry, revision: Revision) -> Option<Ready<'a>> {
        let rendered = (!self.makes_rows()).then(|| self.cached(entry, revision))??;
        self.effort += rendered.delta.item_len() / COPY_COST_DIVISOR;
        Some(Ready { rendered, entry })
    }

    /// Calls `frame` with the item for `entry`, shown at `revision`.
    pub fn with_item(
        &mut self,
        entry: &Arc<Entry>,
        revision: Revision,
        frame: impl FnOnce(&mut Encoder, &[u8]),
    ) -> Result<(), ReadError> {
        if let Some(rendered) = self.cached(entry, revision) {
            let mut item = rendered.delta.item(&entry.value);
            if !rendered.ages.is_empty() {
                rendered.ages.update(item.to_mut(), 0, &mut self.period);
            }
            self.effort += item.len() / COPY_COST_DIVISOR;
            frame(&mut self.encoder, &item);
            return Ok(());
        }
        let mut item = Vec::with_capacity(entry.value.len() * 2);
        let ages = self
            .encoder
            .item(stored_value(entry), revision.0, &mut item)
            .map_err(|cause| undecodable(entry, cause))?;
        self.effort += match self.form.format {
            Format::Json if self.makes_rows() || self.is_custom => {
                entry.value.len() * TREE_COST_FACTOR
            }
            Format::Json => item.len(),
            Format::Protobuf => item.len() / COPY_COST_DIVISOR,
        };
        let slot = self.slot(entry, revision).filter(|_| self.keeps);
        let delta = slot.map(|slot| (slot, Delta::new(&item, &entry.value)));
        ages.update(&mut item, 0, &mut self.period);
        if let Some((slot, delta)) = delta {
            self.cache.insert(slot, delta, ages, entry);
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
        if let Some(item) = self.ready(entry, revision) {
            self.encoder.object(item, revision.0, out);
            return Ok(());
        }
        self.with_item(entry, revision, |encoder, item| {
            encoder.object(item, revision.0, out)
        })
    }

    /// Appends the entry as an item of a list.
    pub fn list_item(
        &mut self,
        entry: &Arc<Entry>,
        first: bool,
        out: &mut Vec<u8>,
    ) -> Result<(), ReadError> {
        let (revision, start) = (entry.mod_revision, out.len());
        if self.encoder.splices() {
            self.encoder
                .splice_list_item(stored_value(entry), revision.0, out)
                .map_err(|cause| undecodable(entry, cause))?;
        } else if let Some(rendered) = self.cached(entry, revision) {
            // In JSON an item only follows a separator, so it can be put together in place.
            self.encoder.list_item(&[], first, out);
            let item = out.len();
            rendered.delta.write(&entry.value, out);
            rendered.ages.update(out, item, &mut self.period);
        } else {
            return self.with_item(entry, revision, |encoder, item| {
                encoder.list_item(item, first, out)
            });
        }
        self.effort += (out.len() - start) / COPY_COST_DIVISOR;
        Ok(())
    }

    /// Appends the entry as a watch event.
    pub fn event(
        &mut self,
        kind: EventKind,
        entry: &Arc<Entry>,
        revision: Revision,
        out: &mut Vec<u8>,
    ) -> Result<(), ReadError> {
        if let Some(item) = self.ready(entry, revision) {
            self.encoder.event(kind.as_str(), item, revision.0, out);
            return Ok(());
        }
        if !self.encoder.splices() {
            return self.with_item(entry, revision, |encoder, item| {
                encoder.event(kind.as_str(), item, revision.0, out)
            });
        }
        self.effort += entry.value.len() / COPY_COST_DIVISOR;
        self.encoder
            .splice_event(kind.as_str(), stored_value(entry), revision.0, out)
            .map_err(|cause| undecodable(entry, cause))
    }

    /// The same as bytes of its own, which the change's other watchers may share. A table's they
    /// may not: its first event names the columns, and its ages change.
    pub fn shared_event(
        &mut self,
        kind: EventKind,
        entry: &Arc<Entry>,
        revision: Revision,
    ) -> Result<Bytes, ReadError> {
        let slot = self.name(entry, revision).filter(|_| !self.makes_rows());
        if let Some(event) = slot.and_then(|slot| recent::get(slot, kind)) {
            return Ok(event);
        }
        let mut event = Vec::new();
        self.event(kind, entry, revision, &mut event)?;
        let event = Bytes::from(event);
        if let Some(slot) = slot {
            recent::insert(slot, kind, &event);
        }
        Ok(event)
    }

    /// The length of these entries as the items of a list.
    pub(super) async fn items_len(&mut self, entries: &[Arc<Entry>]) -> Result<usize, ReadError> {
        let mut len = 0;
        for entry in entries {
            len += self.list_item_len(entry)?;
            self.effort += match self.encoder.splices() {
                true => SKIM_COST,
                false => entry.value.len(),
            };
            self.yield_if_over_budget().await;
        }
        Ok(len)
    }

    pub(super) fn list_item_len(&self, entry: &Entry) -> Result<usize, ReadError> {
        self.encoder
            .list_item_len(stored_value(entry), entry.mod_revision.0)
            .map_err(|cause| undecodable(entry, cause))
    }
}

struct Ready<'a> {
    rendered: Arc<Rendered>,
    entry: &'a Entry,
}

impl Item for Ready<'_> {
    fn size(&self) -> usize {
        self.rendered.delta.item_len()
    }

    fn write(self, out: &mut Vec<u8>) {
        self.rendered.delta.write(&self.entry.value, out);
    }
}

fn undecodable(entry: &Entry, cause: DecodeError) -> ReadError {
    ReadError::Undecodable {
        key: entry.key.clone(),
        cause,
    }
}
