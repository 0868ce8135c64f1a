//! The bytes around items: an object's envelope, a list's head and tail, a watch event.

use super::{Format, ListMeta};
use crate::codec::splice::Splice;
use crate::codec::stored::MAGIC;
use crate::codec::{json, to_json, wire};

/// The field of a protobuf list that holds its items.
pub const ITEMS: u32 = 2;

/// An envelope's empty contentEncoding and contentType.
const ENVELOPE_END: &[u8] = b"\x1a\x00\x22\x00";

/// Room for what surrounds an item, so that the item is copied once.
const USUAL_FRAME: usize = 160;

/// An item that can be put together where it is needed, which spares it a copy.
pub trait Item {
    fn size(&self) -> usize;
    fn write(self, out: &mut Vec<u8>);
}

impl<T: AsRef<[u8]> + ?Sized> Item for &T {
    fn size(&self) -> usize {
        self.as_ref().len()
    }

    fn write(self, out: &mut Vec<u8>) {
        out.extend_from_slice(self.as_ref());
    }
}

impl Item for Splice<'_> {
    fn size(&self) -> usize {
        self.len()
    }

    fn write(self, out: &mut Vec<u8>) {
        Splice::write(&self, out);
    }
}

/// How one kind, of objects or of lists, is named in a reply.
#[derive(Debug)]
pub enum Frame {
    /// Items lack their kind. `opening` replaces their first brace.
    Json { opening: Vec<u8> },
    /// Items are whole objects, and a list has its keys sorted.
    Custom { api_version: String, kind: String },
    /// Items are whole objects, and a list is laid out as a built-in one.
    Metadata { opening: Vec<u8> },
    /// Items are rows, and a single object is a table of one. `columns` is JSON.
    Table { opening: Vec<u8>, columns: Vec<u8> },
    /// Items are bare messages. `opening` is the envelope up to the message.
    Protobuf { opening: Vec<u8> },
}

impl Frame {
    pub fn builtin(format: Format, api_version: &str, kind: &str) -> Self {
        if format == Format::Json {
            return Self::Json {
                opening: to_json::opening(api_version, kind),
            };
        }
        let mut opening = MAGIC.to_vec();
        let len = wire::bytes_len(1, api_version.len()) + wire::bytes_len(2, kind.len());
        wire::put_header(1, len, &mut opening);
        wire::put_bytes(1, api_version.as_bytes(), &mut opening);
        wire::put_bytes(2, kind.as_bytes(), &mut opening);
        Self::Protobuf { opening }
    }

    pub fn custom(api_version: &str, kind: &str) -> Self {
        Self::Custom {
            api_version: api_version.to_owned(),
            kind: kind.to_owned(),
        }
    }

    fn object(&self, item: impl Item, resource_version: i64, out: &mut Vec<u8>) {
        match self {
            Self::Json { opening } => {
                let (last, start) = opening.split_last().expect("an opening is not empty");
                out.extend_from_slice(start);
                let brace = out.len();
                item.write(out);
                out[brace] = *last;
            }
            Self::Custom { .. } | Self::Metadata { .. } => item.write(out),
            Self::Table { .. } => {
                self.list_start(
                    &ListMeta {
                        resource_version,
                        ..ListMeta::default()
                    },
                    0,
                    out,
                );
                out.push(b'[');
                item.write(out);
                out.extend_from_slice(b"]}");
            }
            Self::Protobuf { opening } => {
                out.extend_from_slice(opening);
                wire::put_header(2, item.size(), out);
                item.write(out);
                out.extend_from_slice(ENVELOPE_END);
            }
        }
    }

    pub fn body(&self, item: impl Item, resource_version: i64, out: &mut Vec<u8>) {
        out.reserve(item.size() + USUAL_FRAME);
        self.object(item, resource_version, out);
        if !matches!(self, Self::Protobuf { .. }) {
            out.push(b'\n');
        }
    }

    pub fn event(&self, kind: &str, item: impl Item, resource_version: i64, out: &mut Vec<u8>) {
        out.reserve(item.size() + USUAL_FRAME);
        if let Self::Protobuf { opening } = self {
            let object_len = opening.len() + wire::bytes_len(2, item.size()) + ENVELOPE_END.len();
            protobuf_event_start(kind, object_len, out);
            return self.object(item, resource_version, out);
        }
        out.extend_from_slice(br#"{"type":"#);
        json::write_string(kind.as_bytes(), out);
        out.extend_from_slice(br#","object":"#);
        self.object(item, resource_version, out);
        out.extend_from_slice(b"}\n");
    }

    /// The body of a list that Go has put nothing into, not even a revision. A table has none.
    pub fn blueprint(&self) -> Option<Vec<u8>> {
        let mut out = Vec::new();
        match self {
            Self::Json { opening } | Self::Metadata { opening } => {
                out.extend_from_slice(opening);
                out.extend_from_slice(b"\"metadata\":{},\"items\":null}\n");
            }
            Self::Custom { api_version, kind } => {
                json::write_value(
                    &serde_json::json!({"apiVersion": api_version, "items": [], "kind": kind}),
                    &mut out,
                );
                out.push(b'\n');
            }
            Self::Protobuf { .. } => self.object(b"\x0a\x06\x0a\0\x12\0\x1a\0", 0, &mut out),
            Self::Table { .. } => return None,
        }
        Some(out)
    }

    /// In JSON, up to the items' opening bracket.
    pub fn list_start(&self, meta: &ListMeta, items_len: usize, out: &mut Vec<u8>) {
        let token = meta
            .continue_token
            .as_deref()
            .unwrap_or_default()
            .as_bytes();
        match self {
            Self::Json { opening } | Self::Metadata { opening } | Self::Table { opening, .. } => {
                out.extend_from_slice(opening);
                out.extend_from_slice(br#""metadata":{"#);
                write_resource_version(meta, out);
                if !token.is_empty() {
                    out.extend_from_slice(br#","continue":"#);
                    json::write_string(token, out);
                }
                write_remaining(meta, out);
                write_shard(meta, out);
                if let Self::Table { columns, .. } = self {
                    out.extend_from_slice(br#"},"columnDefinitions":"#);
                    out.extend_from_slice(columns);
                    out.extend_from_slice(br#","rows":"#);
                } else {
                    out.extend_from_slice(br#"},"items":"#);
                }
            }
            Self::Custom { api_version, .. } => {
                out.extend_from_slice(br#"{"apiVersion":"#);
                json::write_string(api_version.as_bytes(), out);
                out.extend_from_slice(br#","items":"#);
            }
            Self::Protobuf { opening } => {
                let mut fields = Vec::new();
                wire::put_bytes(1, b"", &mut fields);
                wire::put_bytes(2, meta.resource_version.to_string().as_bytes(), &mut fields);
                wire::put_bytes(3, token, &mut fields);
                if let Some(remaining) = meta.remaining {
                    wire::put_number(4, remaining, &mut fields);
                }
                if let Some(shard) = &meta.shard {
                    wire::put_header(5, wire::bytes_len(1, shard.len()), &mut fields);
                    wire::put_bytes(1, shard.as_bytes(), &mut fields);
                }
                out.extend_from_slice(opening);
                wire::put_header(2, wire::bytes_len(1, fields.len()) + items_len, out);
                wire::put_bytes(1, &fields, out);
            }
        }
    }

    pub fn list_end(&self, meta: &ListMeta, out: &mut Vec<u8>) {
        match self {
            Self::Json { .. } | Self::Metadata { .. } | Self::Table { .. } => {
                out.extend_from_slice(b"}\n")
            }
            Self::Custom { kind, .. } => {
                out.extend_from_slice(br#","kind":"#);
                json::write_string(kind.as_bytes(), out);
                out.extend_from_slice(br#","metadata":{"continue":"#);
                json::write_string(
                    meta.continue_token
                        .as_deref()
                        .unwrap_or_default()
                        .as_bytes(),
                    out,
                );
                write_remaining(meta, out);
                out.push(b',');
                write_resource_version(meta, out);
                write_shard(meta, out);
                out.extend_from_slice(b"}}\n");
            }
            Self::Protobuf { .. } => out.extend_from_slice(ENVELOPE_END),
        }
    }
}

fn protobuf_event_start(kind: &str, object_len: usize, out: &mut Vec<u8>) {
    let extension_len = wire::bytes_len(1, object_len);
    let event_len = wire::bytes_len(1, kind.len()) + wire::bytes_len(2, extension_len);
    // etcd holds no value near 4 GiB.
    out.extend_from_slice(&(event_len as u32).to_be_bytes());
    wire::put_bytes(1, kind.as_bytes(), out);
    wire::put_header(2, extension_len, out);
    wire::put_header(1, object_len, out);
}

fn write_resource_version(meta: &ListMeta, out: &mut Vec<u8>) {
    out.extend_from_slice(br#""resourceVersion":""#);
    json::write_integer(meta.resource_version, out);
    out.push(b'"');
}

fn write_shard(meta: &ListMeta, out: &mut Vec<u8>) {
    if let Some(shard) = &meta.shard {
        out.extend_from_slice(br#","shardInfo":{"selector":"#);
        json::write_string(shard.as_bytes(), out);
        out.push(b'}');
    }
}

fn write_remaining(meta: &ListMeta, out: &mut Vec<u8>) {
    if let Some(remaining) = meta.remaining {
        out.extend_from_slice(br#","remainingItemCount":"#);
        json::write_integer(remaining, out);
    }
}
