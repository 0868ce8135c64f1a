//! The HTTP front end: Kubernetes' paths, the probes and the sidecar's own pages.

mod body;
mod delegate;
mod discovery;
mod gzip;
mod inspect;
mod page;
mod probes;
mod reply;
mod resources;

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Instant;

use http::header::WARNING;
use http::request::Parts;
use http::{HeaderValue, Request, StatusCode};
use hyper::body::Incoming;

pub use self::probes::probes_only;
pub use self::reply::refusal;
use self::reply::{Response, Style};
use crate::access::{Access, Attributes, Caller, Notes};
use crate::api::path;
use crate::api::status::Status;
use crate::apiserver::forward::Forwarder;
use crate::grpc;
use crate::inspect::Health;
use crate::inspect::top::TOP_PATH;
use crate::inspect::{CONSISTENCY_PATH, Inspector, STATS_PATH};
use crate::net::{Address, Handler, observe};
use crate::reads::{ReadError, Reads};
use crate::store::Trace;

const PAGE_PATH: &str = "/watchcache/";
/// What `/` lists.
const PATHS: [&str; 12] = [
    "/api",
    "/apis",
    "/healthz",
    "/livez",
    "/metrics",
    "/readyz",
    "/version",
    PAGE_PATH,
    CONSISTENCY_PATH,
    "/watchcache/history/",
    STATS_PATH,
    TOP_PATH,
];

pub struct Api {
    pub reads: Arc<Reads>,
    pub inspector: Arc<Inspector>,
    pub health: Arc<Health>,
    pub access: Access,
    /// Where a gRPC client that comes here should go.
    pub grpc: Address,
    /// Present with `--apiserver-kubeconfig`.
    pub forwarder: Option<Forwarder>,
}

/// One request, and what has been learnt about it so far.
struct Exchange {
    request: Parts,
    /// How to write the reply, be it an error.
    style: Style,
    verb: &'static str,
    trace: Trace,
    caller: Caller,
    /// That the resource is deprecated, which an error says too.
    warning: Option<HeaderValue>,
    /// Whether kube-apiserver could still answer in the sidecar's place, and whether it did.
    can_forward: bool,
    forwarded: bool,
}

impl Api {
    pub fn handler(self) -> impl Handler {
        let api = Arc::new(self);
        tower::service_fn(move |request: Request<Incoming>| {
            let api = api.clone();
            // Boxed, since it is large, and each layer around it would copy it.
            Box::pin(async move { Ok::<_, Infallible>(api.handle(request).await) })
        })
    }

    async fn handle(&self, request: Request<Incoming>) -> Response {
        let (request, body) = request.into_parts();
        let path = request.uri.path();
        let discreet = path == "/metrics" && !self.may_see_all_metrics(&request).await;
        if let Some(response) = probes::answer(&self.health, path, discreet) {
            return response;
        }
        if is_grpc_call(&request) {
            return grpc::status(self.wrong_port()).into_http();
        }
        let started = Instant::now();
        let mut exchange = Exchange {
            style: Style::for_errors(&request.headers, request.uri.query()),
            request,
            verb: "other",
            trace: Trace::default(),
            caller: Caller::default(),
            warning: None,
            can_forward: false,
            forwarded: false,
        };
        let answer = match &self.forwarder {
            Some(forwarder) => self.answer_or_forward(&mut exchange, body, forwarder).await,
            None => self.answer(&mut exchange).await,
        };
        let mut response = match answer {
            Ok(response) => response,
            Err(error) => exchange.style.status(&error.into_status()),
        };
        let forwarded = exchange.forwarded.then(|| response.status());
        Notes::note_answer(&exchange.request, forwarded);
        let (uri, headers) = (&exchange.request.uri, response.headers_mut());
        if !exchange.forwarded {
            reply::annotate(headers, &exchange.trace);
            headers.extend(exchange.warning.map(|value| (WARNING, value)));
        }
        // The query of a proxied request may hold anything, a token too.
        let whole = uri
            .path_and_query()
            .filter(|_| matches!(exchange.verb, "get" | "list" | "watch"));
        let subject = whole.map_or(uri.path(), |whole| whole.as_str());
        observe(
            "http",
            exchange.verb,
            &subject,
            response.status().as_u16(),
            &exchange.trace,
            started,
        );
        response
    }

    async fn answer(&self, exchange: &mut Exchange) -> Result<Response, ReadError> {
        let request = &exchange.request;
        exchange.caller = self.access.admit(request).await?;
        if let Some(path) = path::parse(request.uri.path())? {
            return self.resource(exchange, path).await;
        }
        if let Some(object) = request.uri.path().strip_prefix("/watchcache/history") {
            return Box::pin(self.history(exchange, object)).await;
        }
        // Every other path is a non-resource URL, so a new page is never open to all.
        let verb = request.method.as_str().to_ascii_lowercase();
        let asked = Attributes::url(&verb, request.uri.path());
        self.access.permit(&exchange.caller, &asked).await?;
        if let Some(page) = discovery::Page::parse(request.uri.path()) {
            return Box::pin(self.discovery(exchange, page)).await;
        }
        match request.uri.path().trim_end_matches('/') {
            "" => paths(exchange),
            _ if request.uri.path() == "/watchcache" => Ok(page::redirect()),
            _ if request.uri.path() == PAGE_PATH => Box::pin(self.page(exchange)).await,
            CONSISTENCY_PATH => Box::pin(self.consistency(exchange)).await,
            STATS_PATH => Box::pin(self.stats(exchange)).await,
            TOP_PATH => self.top(exchange),
            _ => Ok(page_not_found()),
        }
    }

    /// Anyone may ask, so it tells the port's number and no more.
    fn wrong_port(&self) -> Status {
        let advice = match &self.grpc {
            Address::Tcp(address) => format!("use its gRPC port, {}", address.port()),
            Address::Unix(_) => "use the Unix socket of its --grpc-listen".into(),
            Address::Off => "its --grpc-listen is off".into(),
        };
        Status::bad_request(format!("this is watchcache's HTTP port; {advice}"))
    }
}

/// A call of the gRPC port's services. One below `/api` may be meant for a pod, and is forwarded.
fn is_grpc_call(request: &Parts) -> bool {
    let path = request.uri.path();
    (path.starts_with("/watchcache.v1.") || path.starts_with("/grpc."))
        && reply::is_grpc(&request.headers)
}

/// `/`, in kube-apiserver's form.
fn paths(exchange: &Exchange) -> Result<Response, ReadError> {
    inspect::only_get(exchange)?;
    let paths = serde_json::json!({"paths": PATHS});
    Ok(exchange.style.document(&paths)?)
}

/// What Go's HTTP server says of a path that nothing handles.
fn page_not_found() -> Response {
    reply::text(StatusCode::NOT_FOUND, "404 page not found\n")
}
