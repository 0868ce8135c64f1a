//! The last few events that a thread has framed.
//!
//! A write wakes all its watchers at once, and those of one form want the same bytes. Each thread
//! keeps its own, so that they take no lock, and share no count with another core.

use std::cell::RefCell;
use std::collections::VecDeque;

use bytes::Bytes;

use super::EventKind;
use super::cache::Slot;

const COUNT: usize = 8;
const LARGEST: usize = 64 << 10;

thread_local! {
    static RECENT: RefCell<VecDeque<(Slot, EventKind, Bytes)>> = RefCell::default();
}

pub(super) fn get(slot: Slot, kind: EventKind) -> Option<Bytes> {
    RECENT.with_borrow(|recent| {
        let found = recent.iter().find(|it| (it.0, it.1) == (slot, kind));
        found.map(|(.., event)| event.clone())
    })
}

pub(super) fn insert(slot: Slot, kind: EventKind, event: &Bytes) {
    if event.len() <= LARGEST {
        RECENT.with_borrow_mut(|recent| {
            recent.truncate(COUNT - 1);
            recent.push_front((slot, kind, event.clone()));
        });
    }
}
