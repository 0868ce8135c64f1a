//! Charges every reply to the reply budget, and lets that budget hang up on a client.
//!
//! hyper polls a body only while it has room for more, and drops each chunk once it is written. So
//! the chunks that are still alive are what the client has not taken.

use std::pin::Pin;
use std::task::{Context, Poll, ready};

use bytes::Bytes;
use futures_util::FutureExt;
use futures_util::future::{AbortHandle, Abortable};
use http_body::{Body, Frame, SizeHint};

use crate::memory::Account;

/// A larger chunk is handed over in parts, so that a slow client's progress shows.
const PART: usize = 128 << 10;
/// On HTTP/2 a stream that has ended cannot be reset, so it ends only when this little is unsent.
const LEFT_BEHIND: usize = 32 << 10;

tokio::task_local! {
    static TASK: AbortHandle;
}

/// Runs `task` until it ends, or its [`this_task`] is aborted.
pub fn abortable(task: impl Future) -> impl Future<Output = ()> {
    let (handle, registration) = AbortHandle::new_pair();
    TASK.scope(handle, Abortable::new(task, registration))
        .map(drop)
}

/// The way to end a whole HTTP/1.1 connection, or one stream of an HTTP/2 one.
pub fn this_task() -> AbortHandle {
    TASK.with(AbortHandle::clone)
}

/// Runs each HTTP/2 stream so that it can be ended alone.
#[derive(Clone)]
pub struct Executor;

impl<F: Future<Output: Send> + Send + 'static> hyper::rt::Executor<F> for Executor {
    fn execute(&self, stream: F) {
        tokio::spawn(abortable(stream));
    }
}

/// A body that is made only while the budget has room, and counts until its client has taken it.
pub struct Charged {
    /// `None` once it has ended.
    body: Option<tonic::body::Body>,
    account: Account,
    /// What is left of a large chunk.
    rest: Bytes,
    trailers: Option<Box<Frame<Bytes>>>,
    /// Whether it is made already, so that waiting for room would save nothing.
    is_whole: bool,
    lingers: bool,
}

impl Charged {
    pub fn new(body: tonic::body::Body, account: Account, is_http2: bool) -> Self {
        let size = body.size_hint().exact();
        Self {
            is_whole: size.is_some(),
            lingers: is_http2 && size.is_none_or(|size| size > LEFT_BEHIND as u64),
            body: Some(body).filter(|body| !body.is_end_stream()),
            account,
            rest: Bytes::new(),
            trailers: None,
        }
    }

    fn end(&mut self) {
        self.body = None;
        self.account.release_to(0);
    }
}

impl Body for Charged {
    type Data = Bytes;
    type Error = tonic::Status;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, Self::Error>>> {
        let this = &mut *self;
        while this.rest.is_empty() {
            let Some(body) = &mut this.body else {
                if this.lingers {
                    ready!(this.account.poll_sent(cx, LEFT_BEHIND));
                }
                this.account.ticket().release_seat();
                return Poll::Ready(this.trailers.take().map(|trailers| Ok(*trailers)));
            };
            if !this.is_whole {
                ready!(this.account.poll_room(cx));
            }
            let frame = ready!(Pin::new(&mut *body).poll_frame(cx)).transpose()?;
            let has_ended = frame.is_none() || body.is_end_stream();
            match frame.map(Frame::into_data) {
                Some(Ok(chunk)) => this.rest = this.account.track(chunk),
                Some(Err(trailers)) => this.trailers = Some(Box::new(trailers)),
                None => {}
            }
            if has_ended || this.trailers.is_some() {
                this.end();
            }
        }
        let part = match this.rest.len() > PART {
            true => this.rest.split_to(PART),
            false => std::mem::take(&mut this.rest),
        };
        this.account.note_sent(part.len());
        // Before the client has it, whose next request must find the seat free.
        if this.is_end_stream() {
            this.account.ticket().release_seat();
        }
        Poll::Ready(Some(Ok(Frame::data(part))))
    }

    fn is_end_stream(&self) -> bool {
        self.body.is_none() && self.rest.is_empty() && self.trailers.is_none() && !self.lingers
    }

    fn size_hint(&self) -> SizeHint {
        let unmade = self
            .body
            .as_ref()
            .map_or(Some(0), |body| body.size_hint().exact());
        unmade.map_or_else(SizeHint::new, |bytes| {
            SizeHint::with_exact(bytes + self.rest.len() as u64)
        })
    }
}

impl Drop for Charged {
    fn drop(&mut self) {
        self.end();
        self.account.ticket().release_seat();
    }
}
