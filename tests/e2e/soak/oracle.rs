//! What etcd held at every revision, and whether an answer agrees with it. Nothing here comes
//! through a sidecar, and nothing here does I/O.

use std::collections::BTreeMap;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Invariant {
    /// 1: a reply is etcd's state at the revision that it names.
    RightAnswer,
    /// 2: a consistent read sees every write acknowledged before it.
    ConsistentRead,
    /// 3: a watch delivers each matching event once and in order, or says 410.
    CompleteWatch,
}

#[derive(Debug)]
pub struct Violation(pub Invariant, pub String);

pub type Verdict<T = ()> = Result<T, Violation>;

impl Invariant {
    pub fn demands(self, holds: bool, otherwise: impl FnOnce() -> String) -> Verdict {
        holds
            .then_some(())
            .ok_or_else(|| Violation(self, otherwise()))
    }
}

/// One version of an object.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Item {
    pub name: String,
    pub revision: i64,
    /// Whether it has the label that selectors ask for.
    pub marked: bool,
    pub payload_hash: u64,
}

#[derive(Debug, Clone, Copy)]
pub enum Selector {
    All,
    Marked,
}

impl Selector {
    fn admits(self, item: &Item) -> bool {
        item.marked || matches!(self, Self::All)
    }
}

struct Change {
    revision: i64,
    before: Option<Item>,
    after: Option<Item>,
}

impl Change {
    /// The event that a watcher is owed. An object that leaves keeps its old body.
    fn event(&self, selector: Selector) -> Option<(&'static str, Item)> {
        let seen = |item: &Option<Item>| item.clone().filter(|item| selector.admits(item));
        let revision = self.revision;
        Some(match (seen(&self.before), seen(&self.after)) {
            (None, after) => ("ADDED", after?),
            (Some(_), Some(after)) => ("MODIFIED", after),
            (Some(before), None) => ("DELETED", Item { revision, ..before }),
        })
    }
}

/// How far one watch has come.
pub struct Cursor {
    selector: Selector,
    /// The index of the first change that it has not passed.
    next: usize,
    revision: i64,
}

#[derive(Default)]
pub struct Oracle {
    /// Every change up to this revision is known.
    pub head: i64,
    changes: Vec<Change>,
    /// For each name, the indexes of its changes.
    versions: BTreeMap<String, Vec<usize>>,
}

impl Oracle {
    pub fn record(&mut self, name: &str, revision: i64, after: Option<Item>) {
        let versions = self.versions.entry(name.to_owned()).or_default();
        let before = versions
            .last()
            .and_then(|&last| self.changes[last].after.clone());
        versions.push(self.changes.len());
        self.changes.push(Change {
            revision,
            before,
            after,
        });
    }

    pub fn list(&self, selector: Selector, revision: i64, items: &[Item]) -> Verdict {
        let at_revision = |versions: &Vec<usize>| {
            let known = versions.partition_point(|&index| self.changes[index].revision <= revision);
            self.changes[*versions[..known].last()?].after.as_ref()
        };
        let held = self.versions.values().filter_map(at_revision);
        let held: Vec<_> = held.filter(|item| selector.admits(item)).collect();
        (0..held.len().max(items.len())).try_for_each(|index| {
            let (held, listed) = (held.get(index).copied(), items.get(index));
            Invariant::RightAnswer.demands(held == listed, || {
                format!("at revision {revision} etcd held {held:?}, but the list has {listed:?}")
            })
        })
    }

    pub fn watch(&self, selector: Selector, revision: i64) -> Cursor {
        let next = self
            .changes
            .partition_point(|change| change.revision <= revision);
        Cursor {
            selector,
            next,
            revision,
        }
    }

    fn owed(&self, cursor: &Cursor) -> Option<(usize, (&'static str, Item))> {
        let mut pending = cursor.next..self.changes.len();
        pending.find_map(|index| Some((index, self.changes[index].event(cursor.selector)?)))
    }

    pub fn event(&self, cursor: &mut Cursor, kind: &str, item: &Item) -> Verdict {
        match self.owed(cursor) {
            Some((index, owed)) if (owed.0, &owed.1) == (kind, item) => {
                (cursor.next, cursor.revision) = (index + 1, item.revision);
                Ok(())
            }
            owed => Err(Violation(
                Invariant::CompleteWatch,
                format!(
                    "a watch was owed {:?}, but got {kind} {item:?}",
                    owed.map(|owed| owed.1)
                ),
            )),
        }
    }

    pub fn bookmark(&self, cursor: &mut Cursor, revision: i64) -> Verdict {
        let overtaken = self
            .owed(cursor)
            .filter(|(_, (_, item))| item.revision <= revision);
        Invariant::CompleteWatch.demands(
            overtaken.is_none() && revision >= cursor.revision,
            || {
                format!(
                    "a watch at {} was told {revision}, while owed {overtaken:?}",
                    cursor.revision
                )
            },
        )?;
        *cursor = self.watch(cursor.selector, revision);
        Ok(())
    }

    /// The revision to resume after. Only a broken connection may end within a revision.
    pub fn ended(&self, mut cursor: Cursor, cleanly: bool) -> Verdict<i64> {
        let revision = cursor.revision;
        match self.bookmark(&mut cursor, revision) {
            Err(_) if !cleanly => Ok(revision - 1),
            verdict => verdict.map(|()| revision),
        }
    }
}

#[test]
fn the_oracle_refuses_every_kind_of_wrong_watch() {
    let item = |name: &str, revision| Item {
        name: name.into(),
        revision,
        marked: true,
        payload_hash: 0,
    };
    let mut oracle = Oracle::default();
    for (name, revision) in [("a", 2), ("b", 2), ("c", 3)] {
        oracle.record(name, revision, Some(item(name, revision)));
    }
    let judge = |events: &[(&str, i64)]| {
        let mut cursor = oracle.watch(Selector::All, 1);
        events.iter().try_for_each(|&(name, revision)| match name {
            "bookmark" => oracle.bookmark(&mut cursor, revision),
            _ => oracle.event(&mut cursor, "ADDED", &item(name, revision)),
        })?;
        oracle.ended(cursor, true)
    };
    assert_eq!(
        judge(&[("a", 2), ("b", 2), ("bookmark", 2), ("c", 3)]).unwrap(),
        3
    );
    for (fault, events) in [
        ("lost", &[("a", 2), ("c", 3)][..]),
        ("repeated", &[("a", 2), ("a", 2), ("b", 2)]),
        ("swapped", &[("b", 2), ("a", 2)]),
        ("overtaken", &[("a", 2), ("b", 2), ("bookmark", 3)]),
        ("going back", &[("a", 2), ("b", 2), ("bookmark", 1)]),
        ("ended within a revision", &[("a", 2)]),
    ] {
        assert!(judge(events).is_err(), "{fault}");
    }
}
