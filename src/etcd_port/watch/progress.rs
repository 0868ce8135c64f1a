//! Answers a stream's progress request once each of its watches has said how far it has come.

use std::collections::BTreeMap;

use crate::etcd_port::messages::NO_WATCH;
use crate::store::Revision;

/// A client resumes after the revision in a progress message. So none may be above an event that
/// has not been sent, or below one that has.
#[derive(Default)]
pub struct Progress {
    watches: BTreeMap<i64, Answer>,
    /// How many of them are `Awaited`.
    awaited: usize,
    /// The highest revision that the client has been told of.
    told: Revision,
}

#[derive(Clone, Copy, PartialEq)]
enum Answer {
    NotAsked,
    Awaited,
    /// Every event of the watch up to here has been sent, and none after.
    Reached(Revision),
}

/// The progress messages to send now: a watch's id, or [`NO_WATCH`] for all, and a revision.
pub type Messages = Vec<(i64, Revision)>;

impl Progress {
    pub fn told(&self) -> Revision {
        self.told
    }

    pub fn add(&mut self, id: i64) {
        self.watches.insert(id, Answer::NotAsked);
    }

    pub fn remove(&mut self, id: i64) -> Messages {
        match self.watches.remove(&id) {
            Some(Answer::Awaited) => self.one_less(),
            _ => Vec::new(),
        }
    }

    pub fn request(&mut self) {
        self.watches
            .values_mut()
            .for_each(|answer| *answer = Answer::Awaited);
        self.awaited = self.watches.len();
    }

    /// The client has been sent something of this watch at `revision`.
    pub fn sent(&mut self, id: i64, revision: Revision) {
        if let Some(Answer::Reached(reached)) = self.watches.get_mut(&id) {
            *reached = revision.max(*reached);
        }
        self.told = self.told.max(revision);
    }

    pub fn reached(&mut self, id: i64, revision: Revision) -> Messages {
        let answer = self.watches.get_mut(&id);
        match answer.map(|answer| std::mem::replace(answer, Answer::Reached(revision))) {
            Some(Answer::Awaited) => self.one_less(),
            // The answer to a request that came while an earlier one was open.
            Some(_) if self.awaited == 0 => self.messages(),
            _ => Vec::new(),
        }
    }

    fn one_less(&mut self) -> Messages {
        self.awaited -= 1;
        if self.awaited == 0 {
            self.messages()
        } else {
            Vec::new()
        }
    }

    /// One message for all watches if one revision is true of them all, and else one for each.
    fn messages(&mut self) -> Messages {
        let mut messages = Vec::new();
        for (id, answer) in &mut self.watches {
            if let Answer::Reached(revision) = std::mem::replace(answer, Answer::NotAsked) {
                messages.push((*id, revision));
            }
        }
        let revisions = messages.iter().map(|(_, revision)| *revision);
        let (lowest, highest) = (revisions.clone().min(), revisions.max());
        let is_of_all = messages.len() == self.watches.len();
        if let Some(lowest) = lowest.filter(|lowest| is_of_all && *lowest >= self.told) {
            self.told = lowest;
            return vec![(NO_WATCH, lowest)];
        }
        self.told = self.told.max(highest.unwrap_or_default());
        messages
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn asked() -> Progress {
        let mut progress = Progress::default();
        (0..2).for_each(|id| progress.add(id));
        progress.request();
        assert_eq!(progress.reached(0, Revision(10)), []);
        progress
    }

    #[test]
    fn one_message_gives_the_lowest_revision_once_every_watch_has_answered() {
        assert_eq!(asked().reached(1, Revision(12)), [(NO_WATCH, Revision(10))]);
    }

    #[test]
    fn no_message_for_all_goes_back_behind_an_event() {
        let mut progress = asked();
        progress.sent(1, Revision(11));
        assert_eq!(
            progress.reached(1, Revision(12)),
            [(0, Revision(10)), (1, Revision(12))]
        );

        let mut progress = asked();
        progress.sent(0, Revision(13));
        assert_eq!(
            progress.reached(1, Revision(13)),
            [(NO_WATCH, Revision(13))]
        );
    }

    #[test]
    fn no_message_speaks_for_a_watch_that_came_after_the_request() {
        let mut progress = asked();
        progress.add(2);
        assert_eq!(
            progress.reached(1, Revision(10)),
            [(0, Revision(10)), (1, Revision(10))]
        );
    }

    #[test]
    fn a_cancelled_watch_is_not_waited_for() {
        assert_eq!(asked().remove(1), [(NO_WATCH, Revision(10))]);
    }
}
