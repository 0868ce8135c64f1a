//! Measures what a piece of a request costs: the time that it keeps a thread, and the objects that
//! it examines.
//!
//! A poll runs on one thread from start to end, so a count for each thread needs no lock, and no
//! read has to be told whose it is.

use std::cell::Cell;
use std::time::{Duration, Instant};

thread_local! {
    static EXAMINED: Cell<u64> = const { Cell::new(0) };
}

pub struct Work {
    pub ended: Instant,
    pub time: Duration,
    pub examined: u64,
}

/// Counts objects, or changes, that the running request has looked at.
#[inline]
pub fn examine(count: usize) {
    EXAMINED.set(EXAMINED.get().wrapping_add(count as u64));
}

pub fn measure<T>(poll: impl FnOnce() -> T) -> (T, Work) {
    let (started, before) = (Instant::now(), EXAMINED.get());
    let outcome = poll();
    let ended = Instant::now();
    let work = Work {
        ended,
        time: ended - started,
        examined: EXAMINED.get().wrapping_sub(before),
    };
    (outcome, work)
}
