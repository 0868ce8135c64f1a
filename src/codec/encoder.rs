//! Replies for one resource in one format.
//!
//! An *item* is an object rendered without its context, so that one rendering serves gets, lists
//! and watches. `frame` puts the context around it.

mod frame;

use std::sync::Arc;

use frame::Frame;

use super::error::DecodeError;
use super::splice::{RESOURCE_VERSION, Splice};
use super::stored::Stored;
use super::{convert, custom, json, schema, to_json, to_protobuf, wire, zero};
use crate::api::resource::Resource;

/// The encoding of a reply.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum Format {
    Json,
    Protobuf,
}

/// The metadata of a list.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct ListMeta {
    pub resource_version: i64,
    pub continue_token: Option<String>,
    pub remaining: Option<i64>,
}

/// Renders one resource in one format. Every `out` is appended to.
#[derive(Debug, Clone)]
pub struct Encoder {
    resource: Arc<Resource>,
    format: Format,
    object: Arc<Frame>,
    list: Arc<Frame>,
}

impl Encoder {
    /// A custom resource has no protobuf form, and is JSON whatever `format` says: negotiation
    /// must not offer it.
    pub fn new(resource: Arc<Resource>, format: Format) -> Self {
        let api_version = resource.api_version();
        let frame = |kind| match resource.custom {
            Some(_) => Arc::new(Frame::custom(&api_version, kind)),
            None => Arc::new(Frame::builtin(format, &api_version, kind)),
        };
        let (object, list) = (frame(&resource.kind), frame(&resource.list_kind));
        let format = if resource.custom.is_some() {
            Format::Json
        } else {
            format
        };
        Self {
            resource,
            format,
            object,
            list,
        }
    }

    /// Renders a stored value as an item. On an error, `out` is as it was.
    ///
    /// Protobuf is passed on unread below the metadata: only [`check`](super::check) finds a flaw
    /// there.
    pub fn item(
        &self,
        value: &[u8],
        resource_version: i64,
        out: &mut Vec<u8>,
    ) -> Result<(), DecodeError> {
        let stored = Stored::open(value)?;
        let mut digits = itoa::Buffer::new();
        let resource_version = digits.format(resource_version);
        if let Some(definition) = &self.resource.custom {
            let mut object = custom::to_served(&self.resource, definition, stored.json()?)?;
            object["metadata"]["resourceVersion"] = resource_version.into();
            json::write_value(&object, out);
            return Ok(());
        }
        let served = convert::to_served(&self.resource, stored)?;
        let spliced = Splice::new(&served.bytes, RESOURCE_VERSION, resource_version)?;
        let start = out.len();
        match self.format {
            Format::Protobuf => spliced.write(out),
            // The copy costs a hundredth of the transcoding, and keeps that free of special cases.
            Format::Json => to_json::served(served.message, &spliced.to_vec(), out)
                .inspect_err(|_| out.truncate(start))?,
        }
        Ok(())
    }

    /// The body of a get.
    pub fn object(&self, item: &[u8], out: &mut Vec<u8>) {
        self.object.body(item, out);
    }

    /// How many bytes [`list_item`](Self::list_item) adds for this value, less JSON's comma.
    pub fn list_item_len(&self, value: &[u8], resource_version: i64) -> Result<usize, DecodeError> {
        if self.format == Format::Json {
            let mut item = Vec::new();
            self.item(value, resource_version, &mut item)?;
            return Ok(item.len());
        }
        let served = convert::to_served(&self.resource, Stored::open(value)?)?;
        let mut digits = itoa::Buffer::new();
        let spliced = Splice::new(
            &served.bytes,
            RESOURCE_VERSION,
            digits.format(resource_version),
        )?;
        Ok(wire::bytes_len(frame::ITEMS, spliced.len()))
    }

    /// Begins a list. Protobuf needs `items_len`, the sum of [`list_item_len`](Self::list_item_len).
    pub fn list_start(&self, meta: &ListMeta, items_len: usize, out: &mut Vec<u8>) {
        self.list.list_start(meta, items_len, out);
    }

    pub fn list_item(&self, item: &[u8], first: bool, out: &mut Vec<u8>) {
        match self.format {
            Format::Protobuf => wire::put_header(frame::ITEMS, item.len(), out),
            Format::Json if first => {}
            Format::Json => out.push(b','),
        }
        out.extend_from_slice(item);
    }

    pub fn list_end(&self, meta: &ListMeta, out: &mut Vec<u8>) {
        self.list.list_end(meta, out);
    }

    /// The item of a BOOKMARK event.
    pub fn bookmark(&self, resource_version: i64, initial_events_end: bool, out: &mut Vec<u8>) {
        let mut text = Vec::new();
        json::write_value(
            &zero::bookmark(&self.resource, resource_version, initial_events_end),
            &mut text,
        );
        if self.resource.custom.is_some() {
            return out.extend_from_slice(&text);
        }
        // Every kind has its metadata where this one has.
        let message = convert::served_message(&self.resource)
            .unwrap_or_else(|_| schema::meta("PartialObjectMetadata"));
        let mut bytes = Vec::new();
        let written =
            to_protobuf::message(message, &text, &mut bytes).and_then(|_| match self.format {
                Format::Json => to_json::served(message, &bytes, out),
                Format::Protobuf => {
                    out.append(&mut bytes);
                    Ok(())
                }
            });
        written.expect("a bookmark holds nothing from outside, and fits its kind");
    }

    /// One framed watch event. `kind` is `ADDED`, `MODIFIED`, `DELETED` or `BOOKMARK`.
    pub fn event(&self, kind: &str, item: &[u8], out: &mut Vec<u8>) {
        self.object.event(kind, item, out);
    }
}

/// The body of a reply, from a meta/v1 Status in compact JSON.
pub fn status(format: Format, status: &[u8], out: &mut Vec<u8>) {
    let (frame, item) = status_item(format, status);
    frame.body(&item, out);
}

/// A framed ERROR event, from a meta/v1 Status in compact JSON.
pub fn error_event(format: Format, status: &[u8], out: &mut Vec<u8>) {
    let (frame, item) = status_item(format, status);
    frame.event("ERROR", &item, out);
}

fn status_item(format: Format, status: &[u8]) -> (Frame, Vec<u8>) {
    let mut item = Vec::new();
    if format == Format::Json {
        // This gives the text Go's escapes.
        if json::write_raw(status, &mut item).is_err() {
            item.extend_from_slice(status);
        }
        return (Frame::custom("v1", "Status"), item);
    }
    if to_protobuf::message(schema::meta("Status"), status, &mut item).is_err() {
        // The client still learns of a failure, with the text as its message.
        item.clear();
        wire::put_bytes(2, b"Failure", &mut item);
        wire::put_bytes(3, status, &mut item);
        wire::put_number(6, 500, &mut item);
    }
    (Frame::builtin(format, "v1", "Status"), item)
}
