//! One request, as the limits see it.

use std::sync::{Arc, Weak};
use std::time::Duration;

use http::{HeaderMap, HeaderName, HeaderValue};
use parking_lot::Mutex;

use super::{Flow, Permit};

const HEADERS: [HeaderName; 2] = [
    HeaderName::from_static("x-kubernetes-pf-flowschema-uid"),
    HeaderName::from_static("x-kubernetes-pf-prioritylevel-uid"),
];

tokio::task_local! {
    static CURRENT: Ticket;
}

/// What a limit needs of a reply in order to take a permit back from it.
pub trait Reply: Send + Sync {
    /// How long its client has taken nothing of what waits for it.
    fn stalled(&self) -> Duration;
    /// How long it has waited for its client in all.
    fn waited(&self) -> Duration;
    /// Breaks it off, so that it never ends as a whole reply.
    fn abort(&self);
}

/// A request's flow, its reply and its seat. A clone is the same request.
#[derive(Clone)]
pub struct Ticket(Arc<Inner>);

struct Inner {
    reply: Option<Weak<dyn Reply>>,
    state: Mutex<State>,
}

struct State {
    flow: Flow,
    is_classified: bool,
    /// Of its FlowSchema and its level.
    uids: Option<Arc<[HeaderValue; 2]>>,
    seat: Option<Permit>,
}

impl Ticket {
    /// Without a `reply`, its permits are never taken back.
    pub fn new(flow: Flow, reply: Option<Weak<dyn Reply>>) -> Self {
        let state = Mutex::new(State {
            flow,
            is_classified: false,
            uids: None,
            seat: None,
        });
        Self(Arc::new(Inner { reply, state }))
    }

    /// Makes this the [`current`](Self::current) one while `handler` makes the head of its reply.
    pub fn scope<F: Future>(self, handler: F) -> impl Future<Output = F::Output> {
        CURRENT.scope(self, handler)
    }

    /// The request that this task is handling. Any other work is a flow of the sidecar's own, so
    /// take the ticket along into a reply's body or a new task.
    pub fn current() -> Self {
        let current = CURRENT.try_with(Self::clone);
        current.unwrap_or_else(|_| Self::new(Flow::unclassified(()), None))
    }

    pub fn flow(&self) -> Flow {
        self.0.state.lock().flow.clone()
    }

    pub(super) fn reply(&self) -> Option<Weak<dyn Reply>> {
        self.0.reply.clone()
    }

    /// Moves it from its peer's flow to the one that `classify` finds. Only the first call counts.
    pub fn classify(&self, classify: impl FnOnce() -> (Flow, Option<Arc<[HeaderValue; 2]>>)) {
        let state = &mut *self.0.state.lock();
        if !std::mem::replace(&mut state.is_classified, true) {
            (state.flow, state.uids) = classify();
        }
    }

    /// Adds kube-apiserver's two headers, if a FlowSchema classified it.
    pub fn annotate(&self, headers: &mut HeaderMap) {
        if let Some(uids) = &self.0.state.lock().uids {
            for (name, uid) in HEADERS.into_iter().zip(uids.iter()) {
                headers.insert(name, uid.clone());
            }
        }
    }

    /// Keeps `seat` until it is [released](Self::release_seat), or the request ends.
    pub fn hold_seat(&self, seat: Permit) {
        let _earlier = self.0.state.lock().seat.replace(seat);
    }

    pub fn release_seat(&self) {
        let _seat = self.0.state.lock().seat.take();
    }

    /// kube-apiserver takes the request over, and classifies it itself.
    pub fn note_forwarded(&self) {
        self.release_seat();
        self.0.state.lock().uids = None;
    }
}
