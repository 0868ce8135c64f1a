//! Locate, List and Changes: the service that looks back.

use std::sync::Arc;

use tonic::Request;

use super::inspect::document;
use super::service::{Answer, Service, split};
use super::stream::Replies;
use crate::inspect::Inspector;
use crate::proto::v1::past_server::Past;
use crate::proto::v1::watch_cache_server::WatchCache;
use crate::proto::v1::{ChangesRequest, Document, ListRequest, ListResponse, LocateRequest};

pub struct LookBack {
    pub inspector: Arc<Inspector>,
    /// One that `looks_back`.
    pub lists: Service,
}

#[tonic::async_trait]
impl Past for LookBack {
    type ListStream = Replies<ListResponse>;

    async fn locate(&self, request: Request<LocateRequest>) -> Answer<Document> {
        let (caller, LocateRequest { at, namespace }) = split(request);
        let access = &self.lists.access;
        let located = self.inspector.locate(access, &caller, &at, &namespace);
        document("locate", located).await
    }

    async fn list(&self, request: Request<ListRequest>) -> Answer<Self::ListStream> {
        self.lists.list(request).await
    }

    async fn changes(&self, request: Request<ChangesRequest>) -> Answer<Document> {
        let (caller, request) = split(request);
        let page = self.inspector.changes(&self.lists.access, &caller, request);
        document("changes", page).await
    }
}
