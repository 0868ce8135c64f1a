//! Holds the mirror against a plain model: a map for every revision, and a list of all changes.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::writer::Writer;
use super::*;
use crate::store::origin::etcd::{Event, Header, Revision, Update};

/// Names that sort around the slash, and folders that are prefixes of one another.
const PLACES: [&str; 9] = [
    "/r/", "/r/a/", "/r/a/x", "/r/a/x-", "/r/a-b/x", "/r/a0", "/r/a/y/z", "/r/b/x", "/r/b/y",
];

/// A value is one byte, which is also its term. Zero is unreadable.
struct ByValue;

fn term(value: u8) -> Term {
    if value == 0 {
        Term::UNREADABLE
    } else {
        Term::of(value)
    }
}

impl Indexer for ByValue {
    fn terms(&self, kv: &KeyValue) -> Vec<Term> {
        vec![term(kv.value[0])]
    }
}

/// A key's value and the revision that wrote it.
type Contents = BTreeMap<Key, (u8, i64)>;
/// A revision, a key, its old value and its new one.
type Told = (i64, Key, Option<u8>, Option<u8>);

#[derive(Debug, Clone)]
enum Op {
    /// Some revisions, each a few puts and deletes, then some that pass outside the prefix.
    Write(Vec<BTreeMap<Key, Option<u8>>>, i64),
    /// From this far back; a negative distance starts ahead of the mirror.
    Watch(KeyRange, Option<u8>, i64),
    Poll(prop::sample::Index),
    List(KeyRange, u8, i64),
}

fn key() -> impl Strategy<Value = Key> + Clone {
    prop::sample::select(&PLACES[..]).prop_map(Key::new)
}

fn range() -> impl Strategy<Value = KeyRange> {
    prop_oneof![
        key().prop_map(KeyRange::prefix),
        key().prop_map(KeyRange::single),
        (key(), prop::option::of(key())).prop_map(|(start, end)| KeyRange { start, end }),
    ]
}

fn op() -> impl Strategy<Value = Op> {
    let revision = prop::collection::btree_map(key(), prop::option::weighted(0.7, 0..4u8), 1..4);
    prop_oneof![
        4 => (prop::collection::vec(revision, 0..12), 0..3i64).prop_map(|(revisions, idle)| Op::Write(revisions, idle)),
        1 => (range(), prop::option::of(1..4u8), -3..90i64).prop_map(|(range, value, back)| Op::Watch(range, value, back)),
        3 => any::<prop::sample::Index>().prop_map(Op::Poll),
        2 => (range(), 0..4u8, -1..120i64).prop_map(|(range, value, back)| Op::List(range, value, back)),
    ]
}

struct Watcher {
    subscription: Subscription,
    range: KeyRange,
    value: Option<u8>,
    /// It has been told everything up to here.
    told: i64,
}

struct World {
    mirror: Arc<Mirror>,
    writer: Writer,
    /// Indexed by revision.
    contents: Vec<Contents>,
    changes: Vec<Told>,
    watchers: Vec<Watcher>,
    /// Snapshots that must stay as they were taken.
    held: Vec<Snapshot>,
}

impl World {
    fn new(history_bytes: usize) -> Self {
        let range = KeyRange::prefix(Key::new("/r/"));
        let settings = Settings {
            range,
            excluded: Vec::new(),
            max_bytes: usize::MAX,
            history_age: Duration::MAX,
            history_bytes,
        };
        let (mirror, follower) = Mirror::new(settings, ByValue);
        let mut writer = follower.into_writer();
        writer.replace(Snapshot::default(), Header::default(), Phase::Ready);
        Self {
            mirror,
            writer,
            contents: vec![Contents::new()],
            changes: Vec::new(),
            watchers: Vec::new(),
            held: Vec::new(),
        }
    }

    fn now(&self) -> i64 {
        self.contents.len() as i64 - 1
    }

    fn write(&mut self, revisions: Vec<BTreeMap<Key, Option<u8>>>, idle: i64) {
        let mut events = Vec::new();
        for writes in revisions
            .into_iter()
            .chain((0..idle).map(|_| BTreeMap::new()))
        {
            let (revision, mut contents) = (self.now() + 1, self.contents.last().unwrap().clone());
            for (key, new) in writes {
                let old = match new {
                    Some(value) => contents.insert(key.clone(), (value, revision)),
                    None if contents.contains_key(&key) => contents.remove(&key),
                    None => continue,
                };
                self.changes
                    .push((revision, key.clone(), old.map(|(value, _)| value), new));
                let revision = Revision(revision);
                let value = new.map(|value| KeyValue {
                    key: key.clone(),
                    value: vec![value].into(),
                    mod_revision: revision,
                    ..KeyValue::default()
                });
                events.push(Event {
                    key,
                    revision,
                    value,
                    previous: None,
                });
            }
            self.contents.push(contents);
        }
        self.writer.apply(Update {
            events,
            revision: Revision(self.now()),
        });
    }

    fn check(&self, snapshot: &Snapshot, range: &KeyRange, value: u8) {
        let model = &self.contents[snapshot.revision().0 as usize];
        let expected: Vec<_> = model
            .iter()
            .filter(|(key, _)| range.contains(key))
            .map(|(key, stored)| (key.clone(), *stored))
            .collect();
        let row = |entry: &Arc<Entry>| (entry.key.clone(), (entry.value[0], entry.mod_revision.0));
        let (mut paged, mut rest) = (Vec::new(), range.clone());
        while let page @ [.., last] = &snapshot.range(&rest).take(2).collect::<Vec<_>>()[..] {
            rest = rest.after(&last.key);
            paged.extend(page.iter().copied().map(row));
        }
        assert_eq!(paged, expected);
        let indexed: Vec<_> = snapshot.with_term(range, term(value)).map(row).collect();
        assert_eq!(
            indexed,
            expected
                .into_iter()
                .filter(|(_, stored)| stored.0 == value)
                .collect::<Vec<_>>()
        );
        assert_eq!(
            snapshot.footprint(),
            snapshot
                .range(&self.mirror.settings.range)
                .map(|entry| entry.footprint())
                .sum::<usize>()
        );
    }

    fn poll(&mut self, index: usize) {
        let now = self.now();
        let watcher = &mut self.watchers[index];
        let concerns = |side: &Option<u8>| {
            watcher.value.is_none() || *side == watcher.value || *side == Some(0)
        };
        let wanted = |(revision, key, old, new): &&Told| {
            *revision > watcher.told
                && watcher.range.contains(key)
                && (concerns(old) || concerns(new))
        };
        let due: Vec<Told> = self.changes.iter().filter(wanted).cloned().collect();
        match watcher.subscription.poll() {
            Ok(batch) => {
                let value = |entry: &Option<Arc<Entry>>| entry.as_ref().map(|entry| entry.value[0]);
                let got: Vec<Told> = batch
                    .changes
                    .iter()
                    .map(|c| {
                        (
                            c.revision.0,
                            c.key.clone(),
                            value(&c.previous),
                            value(&c.current),
                        )
                    })
                    .collect();
                assert_eq!(got, due);
                assert_eq!(batch.revision.0, now.max(watcher.told));
                watcher.told = batch.revision.0;
            }
            Err(interruption) => {
                assert_eq!(interruption, Interruption::Evicted);
                assert!(
                    due[0].0 <= self.mirror.state().oldest().0,
                    "expired although its next change is held"
                );
                assert!(
                    watcher.subscription.cursor().0 < due[0].0,
                    "its cursor passed an untold change"
                );
                self.watchers.swap_remove(index);
            }
        }
    }

    fn run(&mut self, op: Op) {
        let state = self.mirror.state();
        match op {
            Op::Write(revisions, idle) => self.write(revisions, idle),
            Op::Watch(range, value, back) => {
                let told = (self.now() - back).max(0);
                let subscription = self.mirror.subscribe(
                    Filter {
                        range: range.clone(),
                        term: value.map(term),
                    },
                    Revision(told),
                    0,
                );
                assert_eq!(subscription.is_some(), told >= state.oldest().0);
                if let Some(subscription) = subscription {
                    self.watchers.push(Watcher {
                        subscription,
                        range,
                        value,
                        told,
                    });
                    self.poll(self.watchers.len() - 1);
                }
            }
            Op::Poll(index) if !self.watchers.is_empty() => {
                self.poll(index.index(self.watchers.len()))
            }
            Op::Poll(_) => {}
            Op::List(range, value, back) => {
                let revision = Revision(self.now() - back);
                let snapshot = state.at(revision);
                assert_eq!(
                    snapshot.is_some(),
                    (state.oldest()..=state.revision()).contains(&revision)
                );
                if let Some(snapshot) = snapshot {
                    assert_eq!(snapshot.revision(), revision);
                    self.check(&snapshot, &range, value);
                    self.held.push(snapshot);
                }
            }
        }
    }
}

#[test]
fn no_room_is_spare_while_a_reader_holds_replaced_contents() {
    let mut world = World::new(usize::MAX);
    world.write(vec![[(Key::new("/r/a"), Some(1))].into()], 0);
    let held = world.mirror.state().snapshot().clone();
    assert!(held.footprint() > 0 && world.mirror.spare() == held.footprint());

    let mut listed = Snapshot::default();
    let same = KeyValue::clone(held.get(&Key::new("/r/a")).unwrap());
    world.mirror.fill(&mut listed, vec![same]);
    let footprint = listed.footprint();
    world
        .writer
        .replace(listed, Header::default(), Phase::Ready);
    assert_eq!(world.mirror.spare(), 0);
    drop(held);
    assert_eq!(world.mirror.spare(), footprint);
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 200, rng_seed: RngSeed::Fixed(0x5eed), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn every_snapshot_page_and_watch_equals_the_model(
        history_bytes in prop::sample::select(&[0, 30_000, 250_000, usize::MAX][..]),
        ops in prop::collection::vec(op(), 1..70),
    ) {
        let mut world = World::new(history_bytes);
        for op in ops {
            world.run(op);
            assert!(world.mirror.state().history_footprint() <= history_bytes);
        }
        for index in (0..world.watchers.len()).rev() {
            world.poll(index);
        }
        for snapshot in &world.held {
            world.check(snapshot, &world.mirror.settings.range, 1);
        }
    }
}
