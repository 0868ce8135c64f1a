//! Has the allocator give freed memory back, which by itself it does only while it is busy.

use std::cell::Cell;
use std::time::{Duration, Instant};

const PERIOD: Duration = Duration::from_secs(1);

/// With huge pages the allocator gives back only whole ones, which a few live values then prevent.
pub fn configure_allocator() {
    const KIBIBYTES: std::ffi::c_long = 64;
    mimalloc::option_set(mimalloc::sys::mi_option_arena_purge_min_size, KIBIBYTES);
}

/// The resident size now. 0 where the system does not tell.
pub fn resident() -> usize {
    let status = std::fs::read_to_string("/proc/self/status").unwrap_or_default();
    let size = status
        .lines()
        .find_map(|line| line.strip_prefix("VmRSS:")?.trim().strip_suffix(" kB"));
    size.and_then(|kibibytes| kibibytes.parse::<usize>().ok())
        .unwrap_or(0)
        << 10
}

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

/// After work that has left large buffers behind, such as a list.
pub fn release_now() {
    mimalloc::collect(true);
}

/// Runs for ever.
pub async fn release_periodically() {
    loop {
        tokio::time::sleep(PERIOD).await;
        _ = tokio::task::spawn_blocking(|| mimalloc::collect(false)).await;
    }
}
