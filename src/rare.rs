//! A future that is polled only after some such future has been woken.
//!
//! Each connection and each watch also waits for the drain. To poll a cancellation token takes two
//! locks in memory that is cold by the next event, whereas one count for the whole process is in
//! every core's cache.

use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};
use std::task::{Context, Poll, Wake, Waker};

static WAKES: AtomicU64 = AtomicU64::new(0);

/// For what happens about once in the life of the process, but is awaited beside frequent work.
pub struct Rare<F> {
    future: Pin<Box<F>>,
    /// The task and the count at the last poll, if that was pending.
    pending: Option<(Waker, u64)>,
}

impl<F> Rare<F> {
    pub fn new(future: F) -> Self {
        Self {
            future: Box::pin(future),
            pending: None,
        }
    }
}

impl<F: Future> Future for Rare<F> {
    type Output = F::Output;

    fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<F::Output> {
        let (task, wakes) = (cx.waker(), WAKES.load(SeqCst));
        if matches!(&self.pending, Some((known, seen)) if *seen == wakes && known.will_wake(task)) {
            return Poll::Pending;
        }
        let counting = Waker::from(Arc::new(Counting(task.clone())));
        let poll = Future::poll(self.future.as_mut(), &mut Context::from_waker(&counting));
        self.pending = poll.is_pending().then(|| (task.clone(), wakes));
        poll
    }
}

struct Counting(Waker);

impl Wake for Counting {
    fn wake(self: Arc<Self>) {
        WAKES.fetch_add(1, SeqCst);
        self.0.wake_by_ref();
    }
}

#[cfg(test)]
mod tests {
    use std::cell::Cell;
    use std::future::poll_fn;
    use std::pin::pin;

    use futures_util::poll;
    use tokio_util::sync::CancellationToken;

    use super::*;

    #[tokio::test]
    async fn it_is_left_alone_until_it_is_woken_and_follows_its_task() {
        let (token, polls) = (CancellationToken::new(), Cell::new(0));
        let mut cancelled = pin!(token.cancelled());
        let mut rare = Rare::new(poll_fn(|cx| {
            polls.set(polls.get() + 1);
            cancelled.as_mut().poll(cx)
        }));
        for _ in 0..100 {
            assert!(poll!(&mut rare).is_pending());
        }
        assert_eq!(polls.get(), 1);

        let mut moved = Rare::new(token.clone().cancelled_owned());
        assert!(poll!(&mut moved).is_pending());
        let other_task = tokio::spawn(moved);
        tokio::task::yield_now().await;
        token.cancel();
        assert!(poll!(&mut rare).is_ready());
        other_task.await.unwrap();
    }
}
