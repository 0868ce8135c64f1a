//! The etcd front end: the mirror answers the ranges and watches that it can, and etcd all the rest.
//!
//! Whatever is in doubt is forwarded, so that every refusal is etcd's own.

mod forward;
mod frame;
mod gateway;
mod messages;
mod permission;
mod range;
mod watch;

use std::convert::Infallible;
use std::sync::Arc;
use std::time::{Duration, Instant};

use futures_util::FutureExt;
use http::header::CONTENT_TYPE;
use http::request::Parts;
use http::{HeaderMap, Request, Version};
use hyper::body::Incoming;
use tokio_util::sync::CancellationToken;
use tonic::Status;
use tonic::body::Body;

use self::permission::Permission;
use crate::access::Credential;
use crate::descriptors::Claimant;
use crate::fairness::Limit;
use crate::memory::Account;
use crate::metrics;
use crate::net::{ConnectionState, Handler};
use crate::store::origin::etcd::{Etcd, Link};
use crate::store::{KeyRange, Reason, Route, Store, Trace};

const RANGE: &str = "/etcdserverpb.KV/Range";
const RANGE_STREAM: &str = "/etcdserverpb.KV/RangeStream";
const WATCH: &str = "/etcdserverpb.Watch/Watch";
const MEMBER_LIST: &str = "/etcdserverpb.Cluster/MemberList";

/// The metadata in which etcd looks for a token.
const TOKEN_HEADERS: [&str; 2] = ["token", "authorization"];

type Response = http::Response<Body>;

/// Who may use the port. etcd's own authentication comes on top.
#[derive(Debug, Clone)]
pub enum Callers {
    Anyone,
    /// Anyone who can reach a loopback address, but no web page.
    Local,
    Certified,
    Named(Vec<String>),
}

#[derive(Debug, Clone)]
pub struct Settings {
    pub callers: Callers,
    /// If there are any, they replace every member's client URLs in the member list.
    pub advertised: Vec<String>,
    pub progress_interval: Duration,
    pub max_catch_ups: usize,
}

pub struct Port {
    store: Arc<Store>,
    /// The store's origin, to which calls are forwarded.
    etcd: Arc<Etcd>,
    permission: Permission,
    /// For watches that etcd must serve from a past revision itself.
    catch_ups: Arc<Limit>,
    settings: Settings,
    watchers: Arc<Limit>,
    draining: CancellationToken,
}

/// One call of a client.
struct Call {
    port: Arc<Port>,
    /// Shared by the calls of one client connection, so a client that stops reading stalls no other.
    link: Arc<Link>,
    head: Parts,
    account: Account,
}

impl Port {
    /// `watchers` holds the permits under the limit on watches.
    pub fn handler(
        store: Arc<Store>,
        etcd: Arc<Etcd>,
        settings: Settings,
        watchers: Arc<Limit>,
        draining: CancellationToken,
    ) -> impl Handler {
        let port = Arc::new(Self {
            permission: Permission::new(store.clone(), etcd.clone()),
            catch_ups: Limit::new("catch-ups", settings.max_catch_ups),
            store,
            etcd,
            settings,
            watchers,
            draining,
        });
        tower::service_fn(move |request| {
            let answer = port.clone().answer(request);
            // Boxed, since it is large, and each layer around it would copy it.
            Box::pin(answer).map(Ok::<_, Infallible>)
        })
    }

    async fn answer(self: Arc<Self>, request: Request<Incoming>) -> Response {
        let started = Instant::now();
        let (head, body) = request.into_parts();
        let media = head.headers.get(CONTENT_TYPE);
        if head.version != Version::HTTP_2
            || !media.is_some_and(|media| media.as_bytes().starts_with(b"application/grpc"))
        {
            let path = head.uri.path().to_owned();
            let response = Box::pin(self.pass_http(head, body)).await;
            let code = response.status().as_u16();
            crate::net::observe("etcd", "http", &path, code, &Trace::default(), started);
            return response;
        }
        let uri = head.uri.clone();
        let verb = match uri.path() {
            RANGE => "range",
            WATCH => "watch",
            _ => "other",
        };
        let mut trace = Trace::default();
        let response = self.dispatch(head, body, &mut trace).await;
        let response = response.unwrap_or_else(Status::into_http);
        let code = Status::from_header_map(response.headers()).map_or(0, |s| s.code() as u16);
        crate::net::observe("etcd", verb, &uri.path(), code, &trace, started);
        response
    }

    async fn dispatch(
        self: Arc<Self>,
        head: Parts,
        body: Incoming,
        trace: &mut Trace,
    ) -> Result<Response, Status> {
        self.admit(&head)?;
        let state = head
            .extensions
            .get::<ConnectionState>()
            .cloned()
            .unwrap_or_default();
        let call = Call {
            link: state.get(|| Arc::new(Link::new(self.etcd.clone(), Claimant::Client))),
            account: crate::net::account(&head.extensions),
            port: self,
            head,
        };
        let advertises = !call.port.settings.advertised.is_empty();
        match call.head.uri.path() {
            RANGE | RANGE_STREAM if is_compressed(&call.head.headers) => {
                call.forward_list(Body::new(body)).await
            }
            _ if is_compressed(&call.head.headers) => call.forward(Body::new(body), None).await,
            RANGE_STREAM => call.forward_list(Body::new(body)).await,
            RANGE => call.range(body, trace).await,
            WATCH if call.has_token() => {
                count(Route::Etcd(Reason::Authenticated));
                call.forward(Body::new(body), None).await
            }
            WATCH => Ok(call.watch(body)),
            MEMBER_LIST if advertises => call.member_list(body).await,
            _ => call.forward(Body::new(body), None).await,
        }
    }

    /// The keys that a request names, if the mirror holds them all.
    fn held_range(&self, key: &[u8], range_end: &[u8]) -> Result<KeyRange, Reason> {
        let range = messages::key_range(key, range_end);
        range
            .filter(|range| self.store.holds(range))
            .ok_or(Reason::KeysNotHeld)
    }

    fn admit(&self, head: &Parts) -> Result<(), Status> {
        let certified = match Credential::of(head) {
            Credential::Certificate(user) => Some(&user.info),
            _ => None,
        };
        match (&self.settings.callers, certified) {
            (Callers::Anyone | Callers::Local, _) | (Callers::Certified, Some(_)) => Ok(()),
            (_, None) => Err(Status::unauthenticated(
                "watchcache: this port needs a client certificate with a common name",
            )),
            (Callers::Named(names), Some(caller)) if names.contains(&caller.username) => Ok(()),
            (Callers::Named(_), Some(caller)) => Err(Status::permission_denied(format!(
                "watchcache: the certificate's name {:?} is not in --etcd-listen-allowed-names",
                caller.username
            ))),
        }
    }
}

impl Call {
    /// Only etcd knows what a token may read.
    fn has_token(&self) -> bool {
        TOKEN_HEADERS
            .iter()
            .any(|name| self.head.headers.contains_key(*name))
    }
}

fn is_compressed(headers: &HeaderMap) -> bool {
    headers
        .get("grpc-encoding")
        .is_some_and(|encoding| encoding != "identity")
}

/// Counts a range, or the start of a watch.
fn count(route: Route) {
    let trace = Trace {
        route: Some(route),
        ..Trace::default()
    };
    let (source, reason) = trace.labels();
    metrics::READS.with_label_values(&[source, reason]).inc();
}

/// The code on which etcd's clients try again, where that is safe.
fn unavailable(cause: impl std::fmt::Display) -> Status {
    Status::unavailable(format!("watchcache: {cause}"))
}

fn stopping() -> Status {
    unavailable("shutting down")
}
