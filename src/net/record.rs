//! Follows each HTTP and gRPC request to its last byte, for `top`, the audit log and the access log.

use std::convert::Infallible;
use std::future::{poll_fn, ready};
use std::net::IpAddr;
use std::pin::{Pin, pin};
use std::sync::Arc;
use std::task::{Context, Poll};
use std::time::Instant;

use bytes::Bytes;
use http::header::USER_AGENT;
use http::{HeaderValue, Method, Request, Response, Uri};
use http_body::{Frame, SizeHint};
use hyper::body::Incoming;
use tonic::Code;
use tonic::body::Body;
use tower::ServiceExt;

use super::access_log::{Line, Reply};
use super::connection::Handler;
use crate::access::audit::{Arrival, Audit, Audited, Outcome};
use crate::access::{Noted, Notes, Peer, RequestInfo};
use crate::inspect::top::{Key, RowId, Table, Usage};
use crate::work::{self, Work};

/// Only the audit policy can ask for these.
const PROBES: [&str; 5] = [
    "/livez",
    "/healthz",
    "/readyz",
    "/grpc.health.v1.Health/Check",
    "/grpc.health.v1.Health/Watch",
];

/// Where the requests of one listener are recorded.
pub struct Recorder {
    pub listener: &'static str,
    pub top: Arc<Table>,
    pub audit: Option<Arc<Audit>>,
    pub access_log: bool,
}

impl Recorder {
    pub fn wrap(self: Arc<Self>, handler: impl Handler) -> impl Handler {
        tower::service_fn(move |mut request: Request<Incoming>| {
            let record = Record::new(self.clone(), &mut request);
            record.around(handler.clone().oneshot(request))
        })
    }

    /// Records a request that was turned away before any handler saw it.
    pub(super) async fn refused(
        self: Arc<Self>,
        mut request: Request<Incoming>,
        refusal: Response<Body>,
    ) -> Response<Body> {
        let record = Record::new(self, &mut request);
        let Ok(refusal) = record.around(ready(Ok(refusal))).await;
        refusal
    }
}

/// One request. However it ends, dropping this completes what is recorded of it.
struct Record {
    recorder: Arc<Recorder>,
    started: Instant,
    /// Until the reply begins. It shares the connection's buffer, which a watch must not keep.
    head: Option<Box<Head>>,
    row: Option<RowId>,
    /// What has not been added to the row yet.
    usage: Usage,
    is_watch: bool,
    audited: Vec<Audited>,
    line: Option<Box<Line>>,
}

struct Head {
    method: Method,
    uri: Uri,
    agent: Option<HeaderValue>,
    address: Option<IpAddr>,
    notes: Arc<Notes>,
    arrival: Option<Arrival>,
}

impl Record {
    fn new(recorder: Arc<Recorder>, request: &mut Request<Incoming>) -> Self {
        let notes = Notes::new(recorder.audit.is_some());
        request.extensions_mut().insert(notes.clone());
        let peer = request.extensions().get::<Peer>();
        let head = Head {
            method: request.method().clone(),
            uri: request.uri().clone(),
            agent: request.headers().get(USER_AGENT).cloned(),
            address: peer.and_then(|peer| peer.address),
            notes,
            arrival: recorder.audit.as_ref().map(|_| Arrival::of(request)),
        };
        Self {
            recorder,
            started: Instant::now(),
            head: Some(Box::new(head)),
            row: None,
            usage: Usage::default(),
            is_watch: false,
            audited: Vec::new(),
            line: None,
        }
    }

    async fn around(
        mut self,
        answer: impl Future<Output = Result<Response<Body>, Infallible>>,
    ) -> Result<Response<Body>, Infallible> {
        let mut answer = pin!(answer);
        let (mut response, now) = poll_fn(|cx| {
            let (poll, work) = work::measure(|| answer.as_mut().poll(cx));
            self.count(&work);
            poll.map_ok(|response| (response, work.ended))
        })
        .await?;
        self.begin_reply(Some(&mut response), now);
        Ok(response.map(|body| Body::new(Recorded { body, record: self })))
    }

    fn count(&mut self, work: &Work) {
        self.usage.busy_seconds += work.time.as_secs_f64();
        self.usage.objects_examined += work.examined;
    }

    /// `response` is `None` if the caller has left without one.
    fn begin_reply(&mut self, mut response: Option<&mut Response<Body>>, now: Instant) {
        let Some(mut head) = self.head.take() else {
            return;
        };
        let mut noted = head.notes.take();
        let code = response.as_deref().map(code);
        if let Some((audit, arrival)) = self.recorder.audit.as_ref().zip(head.arrival.take())
            && !noted.forwarded
        {
            if let Some(response) = &mut response {
                arrival.add_id(response.headers_mut());
            }
            let outcome = match response.as_deref().zip(code) {
                Some((response, code)) => Outcome::of(response, code),
                None => Outcome::closed_early(),
            };
            let info = self.audited_as(&head, &noted);
            for info in [info].into_iter().chain(std::mem::take(&mut noted.parts)) {
                let audited = audit.begin(arrival.clone(), info, &mut noted, outcome.clone());
                self.audited.reserve_exact(audited.iter().len());
                self.audited.extend(audited);
            }
        }
        if PROBES.contains(&head.uri.path()) {
            return;
        }
        self.open_row(&head, &noted, code, now);
        if self.recorder.access_log {
            self.line = Some(Box::new(Line {
                listener: self.recorder.listener,
                address: head.address,
                path: head.uri.path().to_owned(),
                method: head.method,
                noted,
                started: self.started,
                reply: response.as_deref().map(Reply::of).unwrap_or_default(),
            }));
        }
    }

    /// A request that kube-apiserver could get too is what it would be there. Any other is what it
    /// was judged as, so that a rule for Secrets covers every way to read one.
    fn audited_as(&self, head: &Head, noted: &Noted) -> RequestInfo {
        let is_own = self.is_grpc() || head.uri.path().starts_with("/watchcache/");
        let judged = noted.judged.as_ref().filter(|_| is_own).cloned();
        judged.unwrap_or_else(|| RequestInfo::of(&head.method, &head.uri))
    }

    fn is_grpc(&self) -> bool {
        self.recorder.listener == "grpc"
    }

    fn open_row(&mut self, head: &Head, noted: &Noted, code: Option<u16>, now: Instant) {
        // A write to a sidecar that cannot forward is judged as a read before it is refused.
        let is_read = head.method == Method::GET || self.is_grpc();
        let parsed;
        let info = match &noted.judged {
            Some(judged) if is_read => judged,
            _ => {
                parsed = RequestInfo::of(&head.method, &head.uri);
                &parsed
            }
        };
        let user = noted.user.as_ref().map(|user| &user.info.username);
        let user = user.or(noted.service_account.as_ref());
        let agent = head.agent.as_ref().map_or(&[][..], HeaderValue::as_bytes);
        let key = Key::new(user.map_or("", String::as_str), head.address, agent, info);
        self.is_watch = info.verb == "watch" && code == Some(200);
        let usage = Usage {
            requests: 1,
            refusals: matches!(code, Some(401 | 403 | 429)).into(),
            seconds: (now - self.started).as_secs_f64() * f64::from(self.is_watch),
            ..std::mem::take(&mut self.usage)
        };
        self.row = Some(self.recorder.top.open(&key, now, usage, self.is_watch));
    }

    fn add_to_row(&mut self, now: Instant, closes_watch: bool) {
        if let Some(row) = self.row {
            let usage = std::mem::take(&mut self.usage);
            self.recorder.top.add(row, now, usage, closes_watch);
        }
    }
}

impl Drop for Record {
    fn drop(&mut self) {
        let now = Instant::now();
        self.begin_reply(None, now);
        if !self.is_watch {
            self.usage.seconds = (now - self.started).as_secs_f64();
        }
        self.add_to_row(now, self.is_watch);
    }
}

/// HTTP's code, or the nearest to gRPC's.
fn code(response: &Response<Body>) -> u16 {
    let Some(grpc) = response.headers().get("grpc-status") else {
        return response.status().as_u16();
    };
    match Code::from_bytes(grpc.as_bytes()) {
        Code::Ok => 200,
        Code::InvalidArgument | Code::OutOfRange => 400,
        Code::Unauthenticated => 401,
        Code::PermissionDenied => 403,
        Code::NotFound | Code::Unimplemented => 404,
        Code::ResourceExhausted => 429,
        Code::Unavailable => 503,
        Code::DeadlineExceeded | Code::Cancelled => 504,
        _ => 500,
    }
}

struct Recorded {
    body: Body,
    record: Record,
}

impl http_body::Body for Recorded {
    type Data = Bytes;
    type Error = tonic::Status;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, Self::Error>>> {
        let Self { body, record } = &mut *self;
        let (poll, work) = work::measure(|| Pin::new(&mut *body).poll_frame(cx));
        record.count(&work);
        if let Poll::Ready(Some(Ok(frame))) = &poll {
            let bytes = frame.data_ref().map_or(0, Bytes::len);
            record.usage.bytes += bytes as u64;
            if let Some(line) = &mut record.line {
                line.reply.bytes += bytes;
                if let Some(trailers) = frame.trailers_ref() {
                    line.reply.read(trailers);
                }
            }
        }
        // A long reply shows while it lasts. The end of any is left to the drop.
        let has_news = record.usage.bytes > 0 || record.usage.objects_examined > 0;
        if has_news && !body.is_end_stream() {
            record.add_to_row(work.ended, false);
        }
        poll
    }

    fn is_end_stream(&self) -> bool {
        self.body.is_end_stream()
    }

    fn size_hint(&self) -> SizeHint {
        self.body.size_hint()
    }
}
