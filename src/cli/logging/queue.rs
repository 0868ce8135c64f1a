//! Writes the log from a thread of its own, so that a reader who stops cannot stop the sidecar.

use std::io::{self, Write};
use std::sync::Arc;
use std::time::Duration;

use parking_lot::{Condvar, Mutex};

use crate::metrics;

const MOST_WAITING: usize = 1 << 20;
/// How long the last lines may delay an exit.
const FLUSH_TIME: Duration = Duration::from_secs(1);

/// Each write is one line, which is kept whole, or dropped and counted. It never blocks.
#[derive(Clone, Default)]
pub struct Queue(Arc<(Mutex<State>, Condvar)>);

#[derive(Default)]
struct State {
    waiting: Vec<u8>,
    is_writing: bool,
}

impl Queue {
    pub fn start(mut sink: impl Write + Send + 'static) -> io::Result<Self> {
        let queue = Self::default();
        let shared = queue.0.clone();
        std::thread::Builder::new()
            .name("log".into())
            .spawn(move || {
                let (state, changed) = &*shared;
                loop {
                    let mut state = state.lock();
                    state.is_writing = false;
                    changed.notify_all();
                    changed.wait_while(&mut state, |state| state.waiting.is_empty());
                    state.is_writing = true;
                    let lines = std::mem::take(&mut state.waiting);
                    drop(state);
                    if sink.write_all(&lines).is_err() {
                        metrics::LOG_DROPS
                            .inc_by(memchr::memchr_iter(b'\n', &lines).count() as u64);
                    }
                }
            })?;
        Ok(queue)
    }

    /// Waits a moment for what is queued to be written. Returns whether it was.
    pub fn finish(&self) -> bool {
        let (state, changed) = &*self.0;
        let is_busy = |state: &mut State| state.is_writing || !state.waiting.is_empty();
        !changed
            .wait_while_for(&mut state.lock(), is_busy, FLUSH_TIME)
            .timed_out()
    }
}

impl Write for Queue {
    fn write(&mut self, line: &[u8]) -> io::Result<usize> {
        let (state, changed) = &*self.0;
        let mut state = state.lock();
        if state.waiting.len() + line.len() > MOST_WAITING {
            metrics::LOG_DROPS.inc();
        } else {
            state.waiting.extend_from_slice(line);
            changed.notify_all();
        }
        Ok(line.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
