//! Has the allocator give freed memory back, which by itself it does only while it is busy.

use std::cell::Cell;
use std::time::{Duration, Instant};

const PERIOD: Duration = Duration::from_secs(1);

/// For a thread that is about to sleep: only it can collect what others have freed of its pages.
pub fn release_when_idle() {
    thread_local! {
        static LAST: Cell<Instant> = Cell::new(Instant::now());
    }
    if LAST.get().elapsed() > PERIOD {
        LAST.set(Instant::now());
        mimalloc::collect(false);
    }
}

/// Runs for ever.
pub async fn release_periodically() {
    loop {
        tokio::time::sleep(PERIOD).await;
        _ = tokio::task::spawn_blocking(|| mimalloc::collect(false)).await;
    }
}
