//! What etcd has sent and the client has not yet been given: where it is delayed and altered.

use std::collections::{HashSet, VecDeque};
use std::time::Duration;

use memchr::memmem;
use tokio::time::Instant;

use super::frame::{Frame, Kind};
use super::{Faults, Replacement};

/// How long a frame that ends in the start of a pattern waits for the rest of it.
const LINGER: Duration = Duration::from_millis(500);

struct Waiting {
    frame: Frame,
    arrived: Instant,
    lingers: bool,
}

impl Waiting {
    fn due(&self, faults: &Faults) -> Instant {
        self.arrived
            + if self.lingers {
                faults.delay.max(LINGER)
            } else {
                faults.delay
            }
    }
}

#[derive(Default)]
pub struct Backlog {
    /// Every frame passes through here, in order.
    line: VecDeque<Waiting>,
    /// The data of watches then steps aside, so that other frames can pass. Headers never do:
    /// their compression depends on their order.
    aside: VecDeque<Waiting>,
}

impl Backlog {
    pub fn push(&mut self, frame: Frame) {
        self.line.push_back(Waiting {
            frame,
            arrived: Instant::now(),
            lingers: false,
        });
    }

    pub fn is_empty(&self) -> bool {
        self.line.is_empty() && self.aside.is_empty()
    }

    /// Makes the replacement if the newest frame completes its pattern, and says whether it did.
    pub fn replace(&mut self, Replacement { from, to }: &Replacement) -> bool {
        let Some(newest) = self
            .line
            .back()
            .filter(|newest| newest.frame.kind == Kind::Data)
        else {
            return false;
        };
        let (stream, newest) = (newest.frame.stream, self.line.len() - 1);
        let mut parts: Vec<_> = (self.line.iter_mut().enumerate())
            .filter(|(index, part)| {
                *index == newest || (part.lingers && part.frame.stream == stream)
            })
            .map(|(_, part)| part)
            .collect();
        let mut text = Vec::new();
        for part in &mut parts {
            text.extend_from_slice(part.frame.payload());
        }

        let found = memmem::find(&text, from);
        let begun = match found {
            Some(start) => {
                text[start..start + to.len()].copy_from_slice(to);
                0
            }
            None => (1..from.len())
                .rfind(|length| text.ends_with(&from[..*length]))
                .unwrap_or(0),
        };
        let mut rest = text.as_slice();
        for part in parts {
            let payload = part.frame.payload();
            payload.copy_from_slice(&rest[..payload.len()]);
            rest = &rest[payload.len()..];
            part.lingers = rest.len() < begun;
        }
        found.is_some()
    }

    /// Removes the bytes whose time has come. `watches` are the streams whose requests are open.
    pub fn release(&mut self, faults: &Faults, watches: &HashSet<u32>) -> Vec<u8> {
        let now = Instant::now();
        let held = |waiting: &Waiting| {
            watches.contains(&waiting.frame.stream) && waiting.arrived + faults.watch_delay > now
        };
        let mut bytes = Vec::new();
        self.rejoin(&mut bytes, |waiting| !held(waiting));
        while let Some(next) = self.line.pop_front_if(|next| next.due(faults) <= now) {
            if next.frame.kind == Kind::Data && held(&next) {
                self.aside.push_back(next);
                continue;
            }
            if next.frame.last {
                self.rejoin(&mut bytes, |waiting| {
                    waiting.frame.stream == next.frame.stream
                });
            }
            bytes.extend_from_slice(&next.frame.bytes);
        }
        bytes
    }

    fn rejoin(&mut self, bytes: &mut Vec<u8>, chosen: impl Fn(&Waiting) -> bool) {
        self.aside.retain(|waiting| {
            let goes = chosen(waiting);
            if goes {
                bytes.extend_from_slice(&waiting.frame.bytes);
            }
            !goes
        });
    }

    /// When [`release`](Self::release) will next have something, if nothing else changes.
    pub fn next_due(&self, faults: &Faults) -> Option<Instant> {
        let aside = self
            .aside
            .front()
            .map(|waiting| waiting.arrived + faults.watch_delay);
        self.line
            .front()
            .map(|waiting| waiting.due(faults))
            .into_iter()
            .chain(aside)
            .min()
    }
}
