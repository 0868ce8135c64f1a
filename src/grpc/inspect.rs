//! Resources, History, Stats, Top and Check.

use std::sync::Arc;
use std::time::Instant;

use serde::Serialize;
use tonic::{Request, Response};

use super::service::{Answer, split};
use crate::access::Access;
use crate::api::path::ResourcePath;
use crate::api::status::Status;
use crate::inspect::Inspector;
use crate::net::observe;
use crate::proto::v1::clients_server::Clients;
use crate::proto::v1::inspect_server::Inspect;
use crate::proto::v1::{
    CheckRequest, Document, HistoryRequest, ResourcesRequest, StatsRequest, TopRequest,
};
use crate::reads::ReadError;
use crate::store::Trace;

#[derive(Clone)]
pub struct Inspection {
    pub inspector: Arc<Inspector>,
    pub access: Arc<Access>,
}

#[tonic::async_trait]
impl Clients for Inspection {
    async fn top(&self, request: Request<TopRequest>) -> Answer<Document> {
        let TopRequest { top, minutes, sort } = request.into_inner();
        let made = async { Ok(self.inspector.clients.top(top, minutes, &sort)?) };
        document("top", made).await
    }
}

#[tonic::async_trait]
impl Inspect for Inspection {
    async fn resources(&self, _: Request<ResourcesRequest>) -> Answer<Document> {
        document("resources", self.inspector.resources()).await
    }

    async fn history(&self, request: Request<HistoryRequest>) -> Answer<Document> {
        let (caller, request) = split(request);
        let path = ResourcePath {
            group: request.group,
            version: request.version,
            plural: request.resource,
            namespace: Some(request.namespace).filter(|n| !n.is_empty()),
            name: Some(request.name),
            ..ResourcePath::default()
        };
        document(
            "history",
            self.inspector.history(&self.access, &caller, path),
        )
        .await
    }

    async fn stats(&self, request: Request<StatsRequest>) -> Answer<Document> {
        let (caller, request) = split(request);
        document(
            "stats",
            self.inspector.stats(&self.access, &caller, request.top),
        )
        .await
    }

    async fn check(&self, request: Request<CheckRequest>) -> Answer<Document> {
        let (caller, _) = split(request);
        document("check", self.inspector.check(&self.access, &caller)).await
    }
}

pub(super) async fn document<T: Serialize>(
    method: &str,
    made: impl Future<Output = Result<T, ReadError>>,
) -> Answer<Document> {
    let started = Instant::now();
    let json = made
        .await
        .map_err(ReadError::into_status)
        .and_then(|document| {
            serde_json::to_string(&document).map_err(|error| Status::internal(error.to_string()))
        });
    let code = json.as_ref().map_or_else(|status| status.code, |_| 200);
    observe("grpc", "other", &method, code, &Trace::default(), started);
    let json = json.map_err(super::status)?;
    Ok(Response::new(Document { json }))
}
