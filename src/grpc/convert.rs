//! Between gRPC's messages and the terms of `reads`.

use std::sync::Arc;

use tonic::Code;
use tonic::metadata::MetadataValue;

use crate::api::accept::{Form, Include, MetaVersion, View};
use crate::api::options::Params;
use crate::api::status::{Reason, Status};
use crate::codec::Format;
use crate::proto::v1::{self, EventType, Item, ListRequest, WatchRequest, WatchResponse, item};
use crate::reads::{Event, EventKind, ReadError, Renderer, Target};
use crate::store::{Entry, Revision};

/// gRPC clients refuse trailers past 8 KiB, and a message may quote a long selector.
const LONGEST_MESSAGE: usize = 1024;

pub fn status(mut status: Status) -> tonic::Status {
    let code = match status.reason {
        Reason::BadRequest | Reason::Invalid | Reason::NotAcceptable => Code::InvalidArgument,
        Reason::Unauthorized => Code::Unauthenticated,
        Reason::Forbidden => Code::PermissionDenied,
        Reason::NotFound => Code::NotFound,
        Reason::MethodNotAllowed => Code::Unimplemented,
        Reason::Expired => Code::OutOfRange,
        Reason::TooManyRequests => Code::ResourceExhausted,
        Reason::InternalError => Code::Internal,
        Reason::ServiceUnavailable => Code::Unavailable,
        Reason::Timeout => Code::DeadlineExceeded,
    };
    status
        .message
        .truncate(status.message.floor_char_boundary(LONGEST_MESSAGE));
    let json = MetadataValue::from_bytes(&status.to_json());
    let mut error = tonic::Status::new(code, status.message);
    error
        .metadata_mut()
        .insert_bin("kubernetes-status-bin", json);
    error
}

impl From<ReadError> for tonic::Status {
    fn from(error: ReadError) -> Self {
        status(error.into_status())
    }
}

pub fn form(encoding: i32, target: &Target) -> Result<Form, Status> {
    let row = |include| Form {
        view: View::Table(MetaVersion::V1, include),
        ..Format::Json.into()
    };
    match v1::Encoding::try_from(encoding) {
        Ok(v1::Encoding::Json) => Ok(Format::Json.into()),
        Ok(v1::Encoding::TableRow) => Ok(row(Include::None)),
        _ if encoding == v1::RowEncoding::WithMetadata as i32 => Ok(row(Include::Metadata)),
        _ if encoding == v1::RowEncoding::WithObject as i32 => Ok(row(Include::Object)),
        Ok(v1::Encoding::Protobuf) if target.served.resource.custom.is_none() => {
            Ok(Format::Protobuf.into())
        }
        Ok(v1::Encoding::Protobuf) => Err(Status::not_acceptable(
            "a custom resource has no protobuf; ask for ENCODING_JSON",
        )),
        Err(_) => Err(Status::bad_request(format!("unknown encoding {encoding}"))),
    }
}

impl From<ListRequest> for Params {
    fn from(request: ListRequest) -> Self {
        Self {
            label_selector: request.label_selector,
            field_selector: request.field_selector,
            shard_selector: request.shard_selector,
            resource_version: request.resource_version,
            resource_version_match: request.resource_version_match,
            limit: request.limit,
            continue_token: request.r#continue,
            ..Self::default()
        }
    }
}

impl From<WatchRequest> for Params {
    fn from(request: WatchRequest) -> Self {
        Self {
            watch: true,
            label_selector: request.label_selector,
            field_selector: request.field_selector,
            shard_selector: request.shard_selector,
            resource_version: request.resource_version,
            resource_version_match: request.resource_version_match,
            send_initial_events: request.send_initial_events,
            allow_watch_bookmarks: request.allow_watch_bookmarks,
            timeout_seconds: Some(request.timeout_seconds),
            ..Self::default()
        }
    }
}

/// Makes the items of one call.
pub struct Items {
    pub target: Target,
    pub renderer: Renderer,
    with_storage: bool,
    /// Set if the items are rows, and empty after the first.
    columns: Option<String>,
}

impl Items {
    pub fn new(target: Target, mut renderer: Renderer, with_storage: bool) -> Self {
        let columns = renderer.encoder().columns();
        Self {
            target,
            renderer,
            with_storage,
            columns: columns.map(|json| String::from_utf8_lossy(&json).into()),
        }
    }

    pub fn item(&mut self, entry: &Arc<Entry>, revision: Revision) -> Result<Item, ReadError> {
        let mut bytes = Vec::new();
        if self.columns.is_some() {
            self.renderer
                .with_item(entry, revision, |_, row| bytes.extend_from_slice(row))?;
        } else {
            self.renderer.object(entry, revision, &mut bytes)?;
        }
        let object = match self.renderer.format() {
            Format::Protobuf => item::Object::Protobuf(bytes),
            Format::Json => {
                bytes.pop_if(|last| *last == b'\n');
                // Raw JSON inside an object is passed on as it was stored, and need not be UTF-8.
                item::Object::Json(
                    String::from_utf8(bytes)
                        .unwrap_or_else(|e| String::from_utf8_lossy(e.as_bytes()).into()),
                )
            }
        };
        let path = String::from_utf8_lossy(
            entry
                .key
                .strip_prefix(&*self.target.served.folder)
                .unwrap_or_default(),
        );
        let (namespace, name) = path
            .split_once('/')
            .filter(|_| self.target.served.resource.namespaced)
            .unwrap_or(("", &path));
        Ok(Item {
            namespace: namespace.into(),
            name: name.into(),
            resource_version: revision.to_string(),
            object: Some(object),
            columns: self
                .columns
                .as_mut()
                .map(std::mem::take)
                .unwrap_or_default(),
            storage: self.with_storage.then(|| v1::Storage {
                key: String::from_utf8_lossy(&entry.key).into(),
                create_revision: entry.create_revision.0,
                mod_revision: entry.mod_revision.0,
                version: entry.version,
                size: entry.value.len() as i64,
            }),
        })
    }

    pub fn event(&mut self, event: Event) -> Result<WatchResponse, ReadError> {
        let (kind, revision, item, initial_events_end) = match event {
            Event::Bookmark {
                revision,
                ends_initial_events,
            } => (EventType::Bookmark, revision, None, ends_initial_events),
            Event::Object {
                kind,
                entry,
                revision,
            } => {
                let kind = match kind {
                    EventKind::Added => EventType::Added,
                    EventKind::Modified => EventType::Modified,
                    EventKind::Deleted => EventType::Deleted,
                };
                (kind, revision, Some(self.item(&entry, revision)?), false)
            }
        };
        Ok(WatchResponse {
            r#type: kind.into(),
            resource_version: revision.to_string(),
            item,
            initial_events_end,
        })
    }
}
