//! Drops a client that has stopped reading, and with it the snapshot that its reply holds.
//!
//! hyper polls a body only while it has room for more. So a body that has yielded a frame and has
//! not been polled since is blocked on the client, whether by TCP or by HTTP/2's flow control.
//! The body notes that in its task, and the task's guard ends the task at the deadline: a whole
//! HTTP/1.1 connection, but only one stream of an HTTP/2 one.

use std::cell::Cell;
use std::future::poll_fn;
use std::pin::{Pin, pin};
use std::task::{Context, Poll};
use std::time::Duration;

use http_body::{Body, Frame, SizeHint};
use tokio::time::{Instant, sleep};

use crate::metrics;

tokio::task_local! {
    static BLOCKED_SINCE: Cell<Option<Instant>>;
}

fn note(blocked_since: Option<Instant>) {
    // A body may be dropped after its task's scope has ended.
    let _ = BLOCKED_SINCE.try_with(|cell| cell.set(blocked_since));
}

/// Runs `task` until it ends, or a [`Watched`] body in it has been blocked for `limit`.
pub async fn guard(task: impl Future, limit: Duration) {
    let mut task = pin!(task);
    let mut deadline = pin!(sleep(limit));
    let guarded = poll_fn(|cx| {
        if task.as_mut().poll(cx).is_ready() {
            return Poll::Ready(());
        }
        let Some(since) = BLOCKED_SINCE.with(Cell::get) else {
            return Poll::Pending;
        };
        deadline.as_mut().reset(since + limit);
        deadline.as_mut().poll(cx).map(|()| {
            metrics::LIMITED.with_label_values(&["stall"]).inc();
            tracing::warn!(
                ?limit,
                "dropped a client that had stopped reading (--stall-timeout)"
            );
        })
    });
    BLOCKED_SINCE.scope(Cell::new(None), guarded).await;
}

/// Runs each HTTP/2 stream under a guard of its own.
#[derive(Clone)]
pub struct Executor(pub Duration);

impl<F: Future<Output: Send> + Send + 'static> hyper::rt::Executor<F> for Executor {
    fn execute(&self, stream: F) {
        tokio::spawn(guard(stream, self.0));
    }
}

pub struct Watched<B>(pub B);

impl<B: Body + Unpin> Body for Watched<B> {
    type Data = B::Data;
    type Error = B::Error;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<B::Data>, B::Error>>> {
        let polled = Pin::new(&mut self.0).poll_frame(cx);
        note(matches!(polled, Poll::Ready(Some(Ok(_)))).then(Instant::now));
        polled
    }

    fn is_end_stream(&self) -> bool {
        self.0.is_end_stream()
    }

    fn size_hint(&self) -> SizeHint {
        self.0.size_hint()
    }
}

impl<B> Drop for Watched<B> {
    fn drop(&mut self) {
        note(None);
    }
}
