//! Accepts connections and speaks TLS, HTTP/1.1 and HTTP/2 on them, for every listener.

use std::convert::Infallible;
use std::net::IpAddr;
use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use http::{Request, Response, Version};
use hyper::body::Incoming;
use hyper::service::service_fn;
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::server::conn::auto;
use tokio::sync::Semaphore;
use tokio::time::{sleep, timeout};
use tokio_rustls::TlsAcceptor;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;
use tower::{Service, ServiceExt};

use super::cork::Corked;
use super::escape::Escaping;
use super::listener::{Io, Listener};
use super::record::Recorder;
use super::reply::{self, Charged};
use crate::access::{Certified, Peer};
use crate::api::status::Status;
use crate::descriptors::{self, Claimant};
use crate::fairness::Flow;
use crate::http::refusal;
use crate::memory::{CONNECTION_BYTES, HangUp, ReplyBudget};
use crate::metrics::{self, Counted};
use crate::rare::Rare;
use crate::tls::ServerTls;

/// For a TLS handshake and the first request.
const OPENING_TIMEOUT: Duration = Duration::from_secs(10);
/// For an HTTP/1.1 connection between requests. Go's clients give up theirs after 90 s.
const IDLE_TIMEOUT: Duration = Duration::from_secs(120);
const PING_INTERVAL: Duration = Duration::from_secs(60);
const MAX_STREAMS: u32 = 1000;
const MAX_HEADERS: usize = 1000;
/// h2 counts each unread frame as 256 bytes, and hangs up at half the connection's window. With
/// these, a stream's window is full before that, however small its frames are.
const STREAM_WINDOW: u32 = 128 << 10;
const CONNECTION_WINDOW: u32 = 16 << 20;
const SEND_BUFFER: usize = 128 << 10;
/// Takes a whole chunk of a list, which then goes out in one write.
const TLS_BUFFER: usize = 80 << 10;
/// Past the connection limit, this many more are accepted just to be told so, each for a moment.
const REFUSALS_AT_ONCE: usize = 64;
const REFUSAL_TIMEOUT: Duration = Duration::from_secs(2);
const ACCEPT_RETRY: Duration = Duration::from_millis(100);

#[derive(Clone)]
pub struct Limits {
    /// For each listener.
    pub connections: usize,
    pub head_bytes: usize,
    pub replies: Arc<ReplyBudget>,
    /// Whose file descriptors its connections take.
    pub claimant: Claimant,
    /// Clients stream many small requests, as in etcd's Watch.
    pub streams_requests: bool,
    /// Clients write URLs by hand.
    pub escapes_urls: bool,
    /// Told of the requests that are refused at these limits, which no handler sees.
    pub recorder: Option<Arc<Recorder>>,
}

/// How a listener is stopped.
#[derive(Clone, Default)]
pub struct Lifecycle {
    /// Once cancelled, nothing is accepted, and connections close after their open requests.
    pub draining: CancellationToken,
    pub connections: TaskTracker,
}

/// What a handler keeps for as long as one connection lasts: one value of each type.
#[derive(Clone, Default)]
pub struct ConnectionState(Arc<parking_lot::Mutex<http::Extensions>>);

impl ConnectionState {
    pub fn get<T: Clone + Send + Sync + 'static>(&self, first: impl FnOnce() -> T) -> T {
        self.0.lock().get_or_insert_with(first).clone()
    }
}

/// What a listener serves. The request's extensions hold its [`Peer`], its [`ConnectionState`]
/// and its reply's [`Account`](crate::memory::Account), whose ticket is the current one.
pub trait Handler:
    Service<
        Request<Incoming>,
        Response = Response<tonic::body::Body>,
        Error = Infallible,
        Future: Send,
    > + Clone
    + Send
    + Sync
    + 'static
{
}

impl<S> Handler for S where
    S: Service<
            Request<Incoming>,
            Response = Response<tonic::body::Body>,
            Error = Infallible,
            Future: Send,
        > + Clone
        + Send
        + Sync
        + 'static
{
}

struct Shared<S> {
    handler: S,
    builder: auto::Builder<reply::Executor>,
    tls: Option<Arc<ServerTls>>,
    draining: CancellationToken,
    limits: Limits,
}

/// Accepts connections until the lifecycle drains.
pub async fn serve(
    listener: Listener,
    handler: impl Handler,
    limits: Limits,
    lifecycle: Lifecycle,
) {
    let shared = Arc::new(Shared {
        handler,
        builder: builder(&limits),
        limits: limits.clone(),
        tls: listener.tls.clone(),
        draining: lifecycle.draining.clone(),
    });
    let permits = Arc::new(Semaphore::new(limits.connections));
    let refusals = Arc::new(Semaphore::new(REFUSALS_AT_ONCE));
    let gauge = metrics::CONNECTIONS.with_label_values(&[listener.name]);
    while let Some(accepted) = lifecycle
        .draining
        .run_until_cancelled(listener.accept())
        .await
    {
        let (stream, descriptor, from) = match accepted {
            Ok(accepted) => accepted,
            Err(error) => {
                tracing::warn!(listener = listener.name, %error, "cannot accept a connection");
                sleep(ACCEPT_RETRY).await;
                continue;
            }
        };
        let shared = shared.clone();
        let has_descriptor = descriptors::may_keep(&descriptor, limits.claimant);
        if has_descriptor && let Ok(permit) = permits.clone().try_acquire_owned() {
            let memory = limits.replies.meters().connections.charge(CONNECTION_BYTES);
            let held = (permit, Counted::new(&gauge), memory);
            lifecycle.connections.spawn(async move {
                reply::abortable(Box::pin(shared.open(stream, from, None))).await;
                drop(held);
            });
            continue;
        }
        let (limit, why) = match has_descriptor {
            true => (
                "connections",
                "too many connections (--max-connections); try again shortly",
            ),
            false => (
                "file-descriptors",
                "too many connections for the limit on open files; try again shortly",
            ),
        };
        metrics::count_limited(limit);
        if descriptors::may_keep(&descriptor, Claimant::Brief)
            && let Ok(permit) = refusals.clone().try_acquire_owned()
        {
            tokio::spawn(async move {
                let refusing = reply::abortable(Box::pin(shared.open(stream, from, Some(why))));
                let _ = timeout(REFUSAL_TIMEOUT, refusing).await;
                drop(permit);
            });
        }
    }
}

fn builder(limits: &Limits) -> auto::Builder<reply::Executor> {
    let mut builder = auto::Builder::new(reply::Executor);
    builder
        .http1()
        .timer(TokioTimer::new())
        .header_read_timeout(IDLE_TIMEOUT)
        .max_headers(MAX_HEADERS)
        .max_buf_size(limits.head_bytes);
    builder
        .http2()
        .timer(TokioTimer::new())
        .keep_alive_interval(PING_INTERVAL)
        .keep_alive_timeout(PING_INTERVAL)
        .max_concurrent_streams(MAX_STREAMS)
        .max_pending_accept_reset_streams(MAX_STREAMS as usize)
        .max_send_buf_size(SEND_BUFFER)
        .max_header_list_size(limits.head_bytes.try_into().unwrap_or(u32::MAX));
    if limits.streams_requests {
        builder
            .http2()
            .initial_stream_window_size(STREAM_WINDOW)
            .initial_connection_window_size(CONNECTION_WINDOW);
    }
    builder
}

async fn handshake(
    tls: &ServerTls,
    io: Box<dyn Io>,
) -> Option<(Box<dyn Io>, Option<Arc<Certified>>)> {
    match timeout(OPENING_TIMEOUT, TlsAcceptor::from(tls.config()).accept(io)).await {
        Ok(Ok(mut stream)) => {
            stream.get_mut().1.set_buffer_limit(Some(TLS_BUFFER));
            let chain = stream.get_ref().1.peer_certificates();
            let certified = chain.and_then(Certified::from_chain).map(Arc::new);
            return Some((Box::new(stream), certified));
        }
        Ok(Err(error)) => tracing::debug!(%error, "a TLS handshake failed"),
        Err(_) => tracing::debug!("a TLS handshake timed out"),
    }
    None
}

impl<S: Handler> Shared<S> {
    async fn open(&self, io: Box<dyn Io>, address: Option<IpAddr>, refused: Option<&'static str>) {
        let opened = match &self.tls {
            Some(tls) => Box::pin(handshake(tls, io)).await,
            None => Some((io, None)),
        };
        if let Some((io, certified)) = opened {
            self.speak(io, Peer { address, certified }, refused).await;
        }
    }

    async fn speak(&self, io: Box<dyn Io>, peer: Peer, refused: Option<&'static str>) {
        let used = Arc::new(AtomicBool::new(false));
        let (handler, note_use) = (self.handler.clone(), used.clone());
        let (state, replies) = (ConnectionState::default(), self.limits.replies.clone());
        let socket_is_full = Arc::new(AtomicBool::new(false));
        let whole = HangUp {
            stream: reply::this_task(),
            connection: reply::this_task(),
            socket_is_full: socket_is_full.clone(),
        };
        let flow = match &peer.certified {
            Some(certified) => Flow::unclassified(&certified.user.info.username),
            None => Flow::unclassified(peer.address),
        };
        let recorder = refused.and(self.limits.recorder.clone());
        let service = service_fn(move |mut request: Request<Incoming>| {
            note_use.store(true, Ordering::Relaxed);
            request.extensions_mut().insert(peer.clone());
            request.extensions_mut().insert(state.clone());
            let (handler, replies, whole) = (handler.clone(), replies.clone(), whole.clone());
            let flow = flow.clone();
            let recorder = recorder.clone();
            // Boxed, or hyper would keep room for it for as long as the reply lasts.
            Box::pin(async move {
                let stream = reply::this_task();
                let account = replies.open(HangUp { stream, ..whole }, flow);
                request.extensions_mut().insert(account.clone());
                let is_http2 = request.version() == Version::HTTP_2;
                let mut response = match refused {
                    None => {
                        let ticket = account.ticket().clone();
                        ticket.scope(handler.oneshot(request)).await?
                    }
                    Some(why) => {
                        let refusal = refusal(&request, Status::too_many_requests(why));
                        match recorder {
                            Some(recorder) => Box::pin(recorder.refused(request, refusal)).await,
                            None => refusal,
                        }
                    }
                };
                account.ticket().annotate(response.headers_mut());
                Ok::<_, Infallible>(response.map(|body| Charged::new(body, account, is_http2)))
            })
        });
        let io: Box<dyn Io> = match self.limits.escapes_urls {
            true => Box::new(Escaping::new(io, self.limits.head_bytes)),
            false => io,
        };
        let mut connection = pin!(self.builder.serve_connection_with_upgrades(
            TokioIo::new(Corked::new(io, socket_is_full)),
            service
        ));
        let unused = async {
            sleep(OPENING_TIMEOUT).await;
            if used.load(Ordering::Relaxed) {
                std::future::pending::<()>().await;
            }
        };
        let result = tokio::select! {
            biased;
            result = &mut connection => result,
            () = unused => {
                connection.as_mut().graceful_shutdown();
                timeout(OPENING_TIMEOUT, connection).await.unwrap_or(Ok(()))
            }
            () = Rare::new(self.draining.cancelled()) => {
                connection.as_mut().graceful_shutdown();
                connection.await
            }
        };
        if let Err(error) = result {
            tracing::debug!(%error, "a connection ended with an error");
        }
    }
}
