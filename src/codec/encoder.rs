//! Replies for one resource in one form.
//!
//! An *item* is an object rendered without its context, so that one rendering serves gets, lists
//! and watches. `frame` puts the context around it.

mod frame;
mod status;

use std::sync::Arc;

use frame::Frame;
pub use frame::Item;
pub use status::{error_event, status};

use super::error::{DecodeError, Fault};
use super::splice::{RESOURCE_VERSION, Splice};
use super::stored::{Stored, StoredValue};
use super::table::{self, Ages, Rank, Table};
use super::whole::{PARTIAL, Whole, hides_annotations};
use super::{convert, custom, to_json, wire};
use crate::api::accept::{Form, Format, View};
use crate::api::resource::Resource;

/// The last release whose streaming lists end with an empty list, which its client-go requires.
const LAST_WITH_BLUEPRINT: u32 = 33;

/// The metadata of a list.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct ListMeta {
    pub resource_version: i64,
    pub continue_token: Option<String>,
    pub remaining: Option<i64>,
    /// The shard selector that was applied.
    pub shard: Option<String>,
}

/// Renders one reply, of one resource in one form. Every `out` is appended to.
pub struct Encoder {
    resource: Arc<Resource>,
    /// The version that cells and metadata come from, if the view has them and it is another.
    internal: Option<Box<Resource>>,
    form: Form,
    table: Option<Table>,
    object: Frame,
    list: Frame,
}

impl Encoder {
    /// A custom resource has no protobuf form, and is JSON whatever `form` says: negotiation
    /// must not offer it.
    pub fn new(resource: Arc<Resource>, form: impl Into<Form>) -> Self {
        let (mut form, mut table) = (form.into(), None);
        let [object, list] = match (form.view, form.format) {
            (View::Objects, format) => {
                let api_version = resource.api_version();
                if resource.custom.is_some() {
                    form.format = Format::Json;
                }
                [&resource.kind, &resource.list_kind].map(|kind| match resource.custom {
                    Some(_) => Frame::custom(&api_version, kind),
                    None => Frame::builtin(format, &api_version, kind),
                })
            }
            (View::Metadata(version), format) => {
                [PARTIAL, "PartialObjectMetadataList"].map(|kind| match format {
                    Format::Json => Frame::Metadata {
                        opening: to_json::opening(version.api_version(), kind),
                    },
                    Format::Protobuf => Frame::builtin(format, version.api_version(), kind),
                })
            }
            (View::Table(version, include), _) => {
                let table = table.insert(Table::new(&resource, version, include));
                [(); 2].map(|()| Frame::Table {
                    opening: to_json::opening(version.api_version(), "Table"),
                    columns: table.definitions(),
                })
            }
        };
        let internal = (form.view != View::Objects).then(|| convert::internal(&resource));
        Self {
            internal: internal.flatten().map(Box::new),
            resource,
            form,
            table,
            object,
            list,
        }
    }

    /// What a list is to be sorted by, if not by key.
    pub fn rank(&self) -> Option<Rank> {
        self.table.as_ref().and(table::rank(&self.resource))
    }

    /// The JSON of `columnDefinitions`, if the items are rows.
    pub fn columns(&self) -> Option<Vec<u8>> {
        self.table.as_ref().map(Table::definitions)
    }

    fn is_plain(&self) -> bool {
        self.form.view == View::Objects && self.form.managed_fields
    }

    /// Renders a stored value as an item, and tells what ages it shows. On an error, `out` is as it was.
    ///
    /// Protobuf is passed on unread below the metadata: only [`check`](super::check) finds a flaw
    /// there.
    pub fn item<'a>(
        &self,
        value: impl Into<StoredValue<'a>>,
        resource_version: i64,
        out: &mut Vec<u8>,
    ) -> Result<Ages, DecodeError> {
        let value = value.into();
        if self.splices() {
            self.with_splice(value, resource_version, |item| item.write(out))?;
            return Ok(Ages::default());
        }
        let mut digits = itoa::Buffer::new();
        let resource_version = digits.format(resource_version);
        if let Some(definition) = &self.resource.custom {
            let stored = Stored::open(value.bytes)?;
            let mut object = custom::to_served(&self.resource, definition, stored.json()?)?;
            object["metadata"]["resourceVersion"] = resource_version.into();
            return Ok(self.view(Whole::Custom(object), None, out)?);
        }
        if !self.is_plain() {
            let whole = |resource: &Resource| {
                let served = convert::to_served(resource, value)?;
                let spliced = Splice::new(&served.bytes, RESOURCE_VERSION, resource_version)?;
                Ok::<_, DecodeError>(Whole::Builtin(served.message, spliced.to_vec()))
            };
            let internal = self.internal.as_deref().map(whole).transpose()?;
            return Ok(self.view(whole(&self.resource)?, internal, out)?);
        }
        let served = convert::to_served(&self.resource, value)?;
        let spliced = Splice::new(&served.bytes, RESOURCE_VERSION, resource_version)?;
        let start = out.len();
        // The copy costs a hundredth of the transcoding, and keeps that free of special cases.
        to_json::of_release(
            self.resource.minor(),
            served.message,
            b"{",
            &spliced.to_vec(),
            out,
        )
        .inspect_err(|_| out.truncate(start))?;
        Ok(Ages::default())
    }

    fn view(
        &self,
        mut whole: Whole,
        mut internal: Option<Whole>,
        out: &mut Vec<u8>,
    ) -> Result<Ages, Fault> {
        if !self.form.managed_fields {
            whole.drop_managed_fields()?;
            internal
                .iter_mut()
                .try_for_each(Whole::drop_managed_fields)?;
        }
        let (start, format, minor) = (out.len(), self.form.format, self.resource.minor());
        match (&self.table, self.form.view) {
            (Some(table), _) => table.row(whole, internal, out),
            (None, View::Metadata(version)) => internal
                .unwrap_or(whole)
                .write_metadata(format, version, minor, out)
                .map(|()| Ages::default()),
            (None, _) => whole.write(format, minor, out).map(|()| Ages::default()),
        }
        .inspect_err(|_| out.truncate(start))
    }

    /// The body of a get.
    pub fn object(&self, item: impl Item, resource_version: i64, out: &mut Vec<u8>) {
        self.object.body(item, resource_version, out);
    }

    /// How many bytes [`list_item`](Self::list_item) adds for this value.
    pub fn list_item_len<'a>(
        &self,
        value: impl Into<StoredValue<'a>>,
        resource_version: i64,
    ) -> Result<usize, DecodeError> {
        if !self.splices() {
            let mut item = Vec::new();
            self.item(value, resource_version, &mut item)?;
            return Ok(match self.form.format {
                Format::Json => item.len() + 1,
                Format::Protobuf => wire::bytes_len(frame::ITEMS, item.len()),
            });
        }
        self.with_splice(value.into(), resource_version, |item| {
            wire::bytes_len(frame::ITEMS, item.len())
        })
    }

    /// Whether an item is as a rule the stored bytes, or their metadata, but for its resourceVersion.
    pub fn splices(&self) -> bool {
        let is_stored = match self.form.view {
            View::Objects => true,
            View::Metadata(_) => self.internal.is_none() && !hides_annotations(&self.resource.kind),
            View::Table(..) => false,
        };
        let is_builtin = self.resource.custom.is_none();
        self.form.format == Format::Protobuf && self.form.managed_fields && is_builtin && is_stored
    }

    /// [`item`](Self::item) and [`list_item`](Self::list_item) in one copy, for an encoder that
    /// [`splices`](Self::splices).
    pub fn splice_list_item<'a>(
        &self,
        value: impl Into<StoredValue<'a>>,
        resource_version: i64,
        out: &mut Vec<u8>,
    ) -> Result<(), DecodeError> {
        self.with_splice(value.into(), resource_version, |item| {
            wire::put_header(frame::ITEMS, item.len(), out);
            item.write(out);
        })
    }

    /// The same for [`item`](Self::item) and [`event`](Self::event).
    pub fn splice_event<'a>(
        &self,
        kind: &str,
        value: impl Into<StoredValue<'a>>,
        resource_version: i64,
        out: &mut Vec<u8>,
    ) -> Result<(), DecodeError> {
        self.with_splice(value.into(), resource_version, |item| {
            self.object.event(kind, item, resource_version, out)
        })
    }

    fn with_splice<T>(
        &self,
        value: StoredValue<'_>,
        resource_version: i64,
        take: impl FnOnce(Splice) -> T,
    ) -> Result<T, DecodeError> {
        let served = convert::to_served(&self.resource, value)?;
        let mut digits = itoa::Buffer::new();
        let text = digits.format(resource_version);
        if self.form.view == View::Objects {
            return Ok(take(Splice::new(&served.bytes, RESOURCE_VERSION, text)?));
        }
        let metadata = wire::merged(&served.bytes, RESOURCE_VERSION[0])?;
        Ok(take(Splice::alone(&metadata, RESOURCE_VERSION, text)?))
    }

    /// Begins a list. Protobuf needs `items_len`, the sum of [`list_item_len`](Self::list_item_len).
    pub fn list_start(&self, meta: &ListMeta, items_len: usize, out: &mut Vec<u8>) {
        self.list.list_start(meta, items_len, out);
    }

    pub fn list_item(&self, item: &[u8], first: bool, out: &mut Vec<u8>) {
        match self.form.format {
            Format::Protobuf => wire::put_header(frame::ITEMS, item.len(), out),
            Format::Json if first => out.push(b'['),
            Format::Json => out.push(b','),
        }
        out.extend_from_slice(item);
    }

    pub fn list_end(&self, meta: &ListMeta, empty: bool, out: &mut Vec<u8>) {
        if self.form.format == Format::Json {
            // Go writes a slice that nothing was appended to as null.
            let is_nil = match self.form.view {
                View::Objects => false,
                View::Metadata(_) => true,
                View::Table(..) => table::has_nil_rows(&self.resource),
            };
            out.extend_from_slice(match (empty, is_nil) {
                (false, _) => b"]",
                (true, false) => b"[]",
                (true, true) => b"null",
            });
        }
        self.list.list_end(meta, out);
    }

    /// The item of a BOOKMARK event.
    pub fn bookmark(&self, resource_version: i64, initial_events_end: bool, out: &mut Vec<u8>) {
        let has_blueprint = initial_events_end && self.resource.minor() <= LAST_WITH_BLUEPRINT;
        let blueprint = has_blueprint.then(|| self.list.blueprint()).flatten();
        Whole::bookmark(
            &self.resource,
            resource_version,
            initial_events_end,
            blueprint.as_deref(),
        )
        .and_then(|whole| self.view(whole, None, out))
        .expect("a bookmark holds nothing from outside, and fits its kind");
    }

    /// One framed watch event. `kind` is `ADDED`, `MODIFIED`, `DELETED` or `BOOKMARK`.
    pub fn event(&mut self, kind: &str, item: impl Item, resource_version: i64, out: &mut Vec<u8>) {
        self.object.event(kind, item, resource_version, out);
        // Only a watch's first Table names its columns, except that of APIServices.
        if let Frame::Table { columns, .. } = &mut self.object
            && self.resource.group != "apiregistration.k8s.io"
        {
            *columns = b"null".to_vec();
        }
    }
}
