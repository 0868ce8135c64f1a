//! Writes a log from a thread of its own, so that a slow disk, or a reader who stops, cannot stop
//! the sidecar.

use std::io::{self, ErrorKind, Write};
use std::sync::Arc;
use std::time::Duration;

use parking_lot::{Condvar, Mutex};
use prometheus::IntCounter;

/// How long the last lines may delay an exit.
const FLUSH_TIME: Duration = Duration::from_secs(1);

/// Each write is one line, which is kept whole, or dropped and counted. It never blocks.
#[derive(Clone)]
pub struct Queue(Arc<Shared>);

struct Shared {
    state: Mutex<State>,
    changed: Condvar,
    most_waiting: usize,
    dropped: IntCounter,
}

#[derive(Default)]
struct State {
    waiting: Vec<u8>,
    is_writing: bool,
}

impl Queue {
    /// Up to `most_waiting` bytes wait while as many again are being written.
    pub fn start(
        name: &str,
        sink: impl Write + Send + 'static,
        most_waiting: usize,
        dropped: IntCounter,
    ) -> io::Result<Self> {
        let shared = Arc::new(Shared {
            state: Mutex::default(),
            changed: Condvar::new(),
            most_waiting,
            dropped,
        });
        let queue = Self(shared.clone());
        std::thread::Builder::new()
            .name(name.into())
            .spawn(move || shared.write_to(sink))?;
        Ok(queue)
    }

    pub fn push(&self, line: &[u8]) {
        let mut state = self.0.state.lock();
        if state.waiting.len() + line.len() > self.0.most_waiting {
            self.0.dropped.inc();
        } else {
            state.waiting.extend_from_slice(line);
            self.0.changed.notify_all();
        }
    }

    /// Waits a moment for what is queued to be written. Returns whether it was.
    pub fn finish(&self) -> bool {
        let Shared { state, changed, .. } = &*self.0;
        let is_busy = |state: &mut State| state.is_writing || !state.waiting.is_empty();
        !changed
            .wait_while_for(&mut state.lock(), is_busy, FLUSH_TIME)
            .timed_out()
    }
}

impl Shared {
    fn write_to(&self, mut sink: impl Write) {
        loop {
            let mut state = self.state.lock();
            state.is_writing = false;
            self.changed.notify_all();
            self.changed
                .wait_while(&mut state, |state| state.waiting.is_empty());
            state.is_writing = true;
            let lines = std::mem::take(&mut state.waiting);
            drop(state);
            let mut rest = &lines[..];
            while !rest.is_empty() {
                match sink.write(rest) {
                    Ok(written @ 1..) => rest = &rest[written..],
                    Err(error) if error.kind() == ErrorKind::Interrupted => {}
                    _ => break,
                }
            }
            let lost = memchr::memchr_iter(b'\n', rest).count();
            self.dropped.inc_by(lost as u64);
        }
    }
}

impl Write for Queue {
    fn write(&mut self, line: &[u8]) -> io::Result<usize> {
        self.push(line);
        Ok(line.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
