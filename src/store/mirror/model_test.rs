//! Holds the mirror against a plain model: a map for every revision, and a list of all changes.

use std::collections::BTreeMap;
use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::task::{Context, Wake, Waker};
use std::time::Duration;

use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::writer::Writer;
use super::*;
use crate::store::Revision;
use crate::store::origin::{Event, Header, Update};

/// Names that sort around the slash, and folders that are prefixes of one another.
const FOLDERS: [&str; 9] = [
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
    fn describe(&self, kv: &KeyValue) -> super::Description {
        term(kv.value[0]).into()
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
    prop::sample::select(&FOLDERS[..]).prop_map(Key::new)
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

#[derive(Default)]
struct Woken(AtomicBool);

impl Wake for Woken {
    fn wake(self: Arc<Self>) {
        self.0.store(true, Relaxed);
    }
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
        let (mirror, follower) =
            Mirror::new(settings, ByValue, Meters::default(), StoreMetrics::new(""));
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

    /// Writes while a new watcher of everything sleeps, which must be woken if anything changed.
    fn write_and_wake(&mut self, revisions: Vec<BTreeMap<Key, Option<u8>>>, idle: i64) {
        let (state, range) = (self.mirror.state(), self.mirror.settings.range.clone());
        let filter = Arc::new(Filter { range, term: None });
        let mut sleeper = self
            .mirror
            .subscribe(&filter, state.revision(), state.generation())
            .unwrap();
        let (mut next, woken) = (pin!(sleeper.next(None)), Arc::new(Woken::default()));
        let waker = Waker::from(woken.clone());
        assert!(
            next.as_mut()
                .poll(&mut Context::from_waker(&waker))
                .is_pending()
        );
        let before = self.changes.len();
        self.write(revisions, idle);
        assert_eq!(woken.0.load(Relaxed), self.changes.len() > before);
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
        let entries = snapshot.range(&self.mirror.settings.range);
        assert_eq!(
            snapshot.values,
            entries.map(|entry| entry.footprint()).sum::<usize>()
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
                    .changes()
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
            Op::Write(revisions, idle) => self.write_and_wake(revisions, idle),
            Op::Watch(range, value, back) => {
                let told = (self.now() - back).max(0);
                let subscription = self.mirror.subscribe(
                    &Arc::new(Filter {
                        range: range.clone(),
                        term: value.map(term),
                    }),
                    Revision(told),
                    state.generation(),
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
fn an_unreadable_value_visits_only_the_watchers_of_its_folders() {
    let mut world = World::new(usize::MAX);
    for folder in ["/r/", "/r/a/", "/r/b/", "/r/b/"] {
        world.run(Op::Watch(KeyRange::prefix(Key::new(folder)), Some(1), 0));
    }
    world.write(vec![[(Key::new("/r/a/x"), Some(0))].into()], 0);
    let state = world.mirror.state();
    let commit = state.commits_after(Revision(0)).next().unwrap();
    assert_eq!(
        world
            .mirror
            .wakers
            .lock()
            .candidates(&commit.changes[0])
            .count(),
        2
    );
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
