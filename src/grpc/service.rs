//! Get, List and Watch.

use std::sync::Arc;
use std::time::Instant;

use async_stream::try_stream;
use futures_util::Stream;
use prost::Message;
use tonic::metadata::MetadataMap;
use tonic::{Request, Response};

use super::convert::{self, Items};
use super::stream::{self, Replies};
use crate::access::{Access, Attributes, Caller};
use crate::api::accept::Form;
use crate::api::options::Params;
use crate::api::path::ResourcePath;
use crate::api::status::Status;
use crate::inspect::past;
use crate::net::{self, observe};
use crate::proto::v1::watch_cache_server::WatchCache;
use crate::proto::v1::{
    GetRequest, GetResponse, ListRequest, ListResponse, WatchRequest, WatchResponse,
};
use crate::reads::{Listing, ReadError, Reads, Room, Target, Watching};
use crate::store::Trace;

/// A message ends with the item that takes it past this size, far below clients' 4 MiB limit.
const MESSAGE_BYTES: usize = 56 << 10;

pub type Answer<T> = Result<Response<T>, tonic::Status>;

#[derive(Clone)]
pub struct Service {
    pub reads: Arc<Reads>,
    pub access: Arc<Access>,
    /// Set for the lists of the service Past, which take more rights and know deleted resources.
    pub looks_back: bool,
}

/// The fields that every request has.
#[derive(Debug)]
struct Subject {
    group: String,
    version: String,
    resource: String,
    namespace: String,
    encoding: i32,
    with_storage: bool,
}

macro_rules! subject {
    ($request:expr) => {
        Subject {
            group: std::mem::take(&mut $request.group),
            version: std::mem::take(&mut $request.version),
            resource: std::mem::take(&mut $request.resource),
            namespace: std::mem::take(&mut $request.namespace),
            encoding: $request.encoding,
            with_storage: $request.with_storage,
        }
    };
}

#[tonic::async_trait]
impl WatchCache for Service {
    type ListStream = Replies<ListResponse>;
    type WatchStream = Replies<WatchResponse>;

    async fn get(&self, request: Request<GetRequest>) -> Answer<GetResponse> {
        let room = Room::new(net::account(request.extensions()), 0);
        let (caller, mut request) = split(request);
        let mut call = Call::new("get", caller, subject!(request));
        let answer = async {
            let params = Params {
                resource_version: request.resource_version,
                ..Params::default()
            };
            let (mut target, form) = self.open(&call, Some(request.name), &params).await?;
            let entry = self
                .reads
                .get(&mut target, &params, &room, &mut call.trace)
                .await?;
            let item = self
                .items(&call, target, form)
                .item(&entry, entry.mod_revision)?;
            Ok(Response::new(GetResponse { item: Some(item) }))
        }
        .await;
        call.finish(answer)
    }

    async fn list(&self, request: Request<ListRequest>) -> Answer<Self::ListStream> {
        let room = Room::new(net::account(request.extensions()), 0);
        let (caller, mut request) = split(request);
        let mut call = Call::new("list", caller, subject!(request));
        let answer = async {
            let params = request.into();
            let (mut target, form) = self.open(&call, None, &params).await?;
            let listing = self
                .reads
                .list(&mut target, &params, None, &room, &mut call.trace)
                .await?;
            Ok(stream::wrap(list_replies(
                listing,
                self.items(&call, target, form),
            )))
        }
        .await;
        call.finish(answer)
    }

    async fn watch(&self, request: Request<WatchRequest>) -> Answer<Self::WatchStream> {
        let room = Room::new(net::account(request.extensions()), 0);
        let (caller, mut request) = split(request);
        let mut call = Call::new("watch", caller, subject!(request));
        let answer = async {
            let params = request.into();
            let (mut target, form) = self.open(&call, None, &params).await?;
            let watching = self
                .reads
                .watch(&mut target, &params, &room, &mut call.trace)
                .await?;
            Ok(stream::wrap(watch_replies(
                watching,
                self.items(&call, target, form),
            )))
        }
        .await;
        call.finish(answer)
    }
}

impl Service {
    /// Authorizes the read, and only then looks up its resource.
    async fn open(
        &self,
        call: &Call,
        name: Option<String>,
        params: &Params,
    ) -> Result<(Target, Form), ReadError> {
        let Subject {
            group,
            version,
            resource,
            namespace,
            encoding,
            ..
        } = &call.subject;
        if resource.is_empty() {
            return Err(
                Status::bad_request("resource is required: a plural name such as pods").into(),
            );
        }
        let path = ResourcePath {
            group: group.clone(),
            version: version.clone(),
            plural: resource.clone(),
            namespace: Some(namespace.clone()).filter(|n| !n.is_empty()),
            name,
            ..ResourcePath::default()
        };
        let target = if self.looks_back {
            Box::pin(self.access.permit_past(&call.caller, &path, params)).await?;
            Box::pin(past::target(&self.reads, path, params)).await?
        } else {
            let asked = Attributes::selection(call.verb, &path, params);
            self.access.permit(&call.caller, &asked).await?;
            self.reads.target(path).await?
        };
        let form = convert::form(*encoding, &target)?;
        Ok((target, form))
    }

    fn items(&self, call: &Call, target: Target, form: Form) -> Items {
        let renderer = self.reads.renderer(&target.served, form);
        Items::new(target, renderer, call.subject.with_storage)
    }
}

pub fn split<T>(request: Request<T>) -> (Caller, T) {
    let (_, mut extensions, message) = request.into_parts();
    (extensions.remove().unwrap_or_default(), message)
}

struct Call {
    verb: &'static str,
    caller: Caller,
    subject: Subject,
    trace: Trace,
    started: Instant,
}

impl Call {
    fn new(verb: &'static str, caller: Caller, subject: Subject) -> Self {
        Self {
            verb,
            caller,
            subject,
            trace: Trace::default(),
            started: Instant::now(),
        }
    }

    fn finish<T>(self, answer: Result<Response<T>, ReadError>) -> Answer<T> {
        let answer = answer.map_err(ReadError::into_status);
        let code = answer.as_ref().map_or_else(|status| status.code, |_| 200);
        observe(
            "grpc",
            self.verb,
            &self.subject,
            code,
            &self.trace,
            self.started,
        );
        let mut answer = answer.map_err(convert::status);
        self.annotate(match &mut answer {
            Ok(response) => response.metadata_mut(),
            Err(status) => status.metadata_mut(),
        });
        answer
    }

    fn annotate(&self, metadata: &mut MetadataMap) {
        if let Ok(value) = self.trace.cache_status().try_into() {
            metadata.insert("cache-status", value);
        }
        if let Some(age) = self.trace.age {
            metadata.insert("age", age.as_secs().into());
        }
    }
}

fn list_replies(
    mut listing: Listing,
    mut items: Items,
) -> impl Stream<Item = Result<ListResponse, tonic::Status>> {
    let empty = ListResponse {
        resource_version: listing.meta.resource_version.to_string(),
        r#continue: listing.meta.continue_token.clone().unwrap_or_default(),
        remaining_item_count: listing.meta.remaining,
        items: Vec::new(),
    };
    try_stream! {
        let (mut reply, mut bytes) = (empty.clone(), 0);
        loop {
            let page = listing.next().await?;
            if page.is_empty() {
                break;
            }
            for entry in page {
                if bytes >= MESSAGE_BYTES {
                    yield std::mem::replace(&mut reply, empty.clone());
                    bytes = 0;
                    items.renderer.yield_if_over_budget().await;
                }
                let item = items.item(&entry, entry.mod_revision)?;
                bytes += item.encoded_len();
                reply.items.push(item);
            }
        }
        yield reply;
    }
}

fn watch_replies(
    mut watching: Watching,
    mut items: Items,
) -> impl Stream<Item = Result<WatchResponse, tonic::Status>> {
    try_stream! {
        while let Some(events) = watching.next().await {
            for event in events? {
                yield items.event(event)?;
                items.renderer.yield_in_watch(&watching).await;
            }
        }
    }
}
