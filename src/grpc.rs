//! The gRPC front end: `watchcache.v1.WatchCache`, `Inspect` and `Past`, reflection and health.

mod convert;
mod inspect;
mod past;
mod service;
mod stream;

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use http::Request;
use http::request::Parts;
use hyper::body::Incoming;
use tonic::service::Routes;
use tonic_health::ServingStatus;
use tonic_health::server::HealthReporter;
use tower::ServiceExt;

pub use self::convert::status;
use self::inspect::Inspection;
use self::past::LookBack;
use self::service::Service;
use crate::access::{Access, Attributes};
use crate::api::status::Status;
use crate::inspect::Health;
use crate::inspect::top::TOP_PATH;
use crate::inspect::{Inspector, STATS_PATH};
use crate::net::Handler;
use crate::proto::v1::clients_server::ClientsServer;
use crate::proto::v1::inspect_server::InspectServer;
use crate::proto::v1::past_server::PastServer;
use crate::proto::v1::watch_cache_server::{SERVICE_NAME, WatchCacheServer};
use crate::reads::Reads;

const DESCRIPTORS: &[u8] = tonic::include_file_descriptor_set!("watchcache");
const HEALTH_PERIOD: Duration = Duration::from_millis(100);

pub struct Api {
    pub reads: Arc<Reads>,
    pub inspector: Arc<Inspector>,
    pub health: Arc<Health>,
    pub access: Access,
    pub max_request_bytes: usize,
}

impl Api {
    pub fn handler(self) -> Result<impl Handler, tonic_reflection::server::Error> {
        let (reporter, health) = tonic_health::server::health_reporter();
        tokio::spawn(report_health(self.health, reporter));
        let reflection = || {
            tonic_reflection::server::Builder::configure()
                .register_encoded_file_descriptor_set(DESCRIPTORS)
                .register_encoded_file_descriptor_set(tonic_health::pb::FILE_DESCRIPTOR_SET)
        };
        let access = Arc::new(self.access);
        let service = Service {
            reads: self.reads,
            access: access.clone(),
            looks_back: false,
        };
        let past = LookBack {
            inspector: self.inspector.clone(),
            lists: Service {
                looks_back: true,
                ..service.clone()
            },
        };
        let inspection = Inspection {
            inspector: self.inspector,
            access: access.clone(),
        };
        let routes = Routes::new(
            WatchCacheServer::new(service).max_decoding_message_size(self.max_request_bytes),
        )
        .add_service(
            ClientsServer::new(inspection.clone())
                .max_decoding_message_size(self.max_request_bytes),
        )
        .add_service(
            InspectServer::new(inspection).max_decoding_message_size(self.max_request_bytes),
        )
        .add_service(PastServer::new(past).max_decoding_message_size(self.max_request_bytes))
        .add_service(health)
        .add_service(reflection().build_v1()?)
        .add_service(reflection().build_v1alpha()?)
        .prepare();
        Ok(tower::service_fn(move |request: Request<Incoming>| {
            let (mut head, body) = request.into_parts();
            let (access, routes) = (access.clone(), routes.clone());
            Box::pin(async move {
                match admit(&access, &mut head).await {
                    Ok(()) => routes
                        .oneshot(Request::from_parts(head, body))
                        .await
                        .map(stream::unwrap),
                    Err(refusal) => Ok::<_, Infallible>(status(refusal).into_http()),
                }
            })
        }))
    }
}

/// Leaves the [`Caller`](crate::access::Caller) in the extensions. A method that is not known to
/// judge its own requests needs the right to post to its path, so a new one is never open to all.
async fn admit(access: &Access, head: &mut Parts) -> Result<(), Status> {
    let path = head.uri.path();
    if ["Check", "Watch"]
        .map(Some)
        .contains(&path.strip_prefix("/grpc.health.v1.Health/"))
    {
        return Ok(());
    }
    let caller = access.admit(head).await?;
    let asked = match path {
        "/watchcache.v1.WatchCache/Get"
        | "/watchcache.v1.WatchCache/List"
        | "/watchcache.v1.WatchCache/Watch"
        | "/watchcache.v1.Inspect/History"
        | "/watchcache.v1.Past/List"
        | "/watchcache.v1.Past/Changes"
        | "/grpc.reflection.v1.ServerReflection/ServerReflectionInfo"
        | "/grpc.reflection.v1alpha.ServerReflection/ServerReflectionInfo" => None,
        "/watchcache.v1.Past/Locate" => Some(Attributes::url("get", "/apis")),
        "/watchcache.v1.Inspect/Resources" => Some(Attributes::url("get", "/apis")),
        "/watchcache.v1.Inspect/Stats" => Some(Attributes::url("get", STATS_PATH)),
        "/watchcache.v1.Clients/Top" => Some(Attributes::url("get", TOP_PATH)),
        "/watchcache.v1.Inspect/Check" => Some(Attributes::url("post", "/watchcache/check")),
        _ => Some(Attributes::url("post", path)),
    };
    if let Some(asked) = asked {
        access.permit(&caller, &asked).await?;
    }
    head.extensions.insert(caller);
    Ok(())
}

/// The standard health service says what `/readyz` says.
async fn report_health(health: Arc<Health>, reporter: HealthReporter) {
    let mut reported = None;
    loop {
        let status = if health.readiness().is_ok() {
            ServingStatus::Serving
        } else {
            ServingStatus::NotServing
        };
        if reported.replace(status) != Some(status) {
            for service in ["", SERVICE_NAME] {
                reporter.set_service_status(service, status).await;
            }
        }
        tokio::time::sleep(HEALTH_PERIOD).await;
    }
}
