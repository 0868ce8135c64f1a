//! Random writes, and after each the same random reads from the port and from etcd.

use etcd_client::proto::PbEvent;
use etcd_client::{
    Client, Compare, CompareOp, DeleteOptions, GetOptions, PutOptions, SortOrder, SortTarget, Txn,
    TxnOp, WatchFilterType, WatchOptions, WatchStream,
};
use fastrand::Rng;
use support::Etcd;

use super::{connect, next, next_or_progress, on, reads, revision, status};

const SEEDS: [u64; 2] = [1, 2];
const ROUNDS: usize = 5;
const WRITES: usize = 30;

/// Inside the prefix, at its edges and outside it.
const KEYS: [&[u8]; 12] = [
    b"/app/",
    b"/app/a",
    b"/app/a/1",
    b"/app/a/2",
    b"/app/a0",
    b"/app/b",
    b"/app/b/\0",
    b"/app/pods/x/y",
    b"/app/\xff\xff",
    b"/app",
    b"/app0",
    b"compact_rev_key",
];

struct Random {
    rng: Rng,
    leases: Vec<i64>,
    /// etcd's revision, and the one it has compacted to.
    now: i64,
    compacted: i64,
}

impl Random {
    fn one_in(&mut self, n: u8) -> bool {
        self.rng.u8(..n) == 0
    }

    /// `set(options)`, one time in `n`.
    fn maybe<T>(&mut self, n: u8, options: T, set: impl FnOnce(T) -> T) -> T {
        if self.one_in(n) {
            set(options)
        } else {
            options
        }
    }

    fn key(&mut self) -> &'static [u8] {
        KEYS[self.rng.usize(..KEYS.len())]
    }

    fn value(&mut self) -> Vec<u8> {
        let length = [0, 1, 127, 128, 300, 40_000][self.rng.usize(..6)];
        vec![self.rng.u8(..); length]
    }

    fn span(&mut self) -> (&'static [u8], &'static [u8]) {
        match self.rng.u8(..10) {
            0..=3 => (b"/app/", b"/app0"),
            4..=5 => (self.key(), b""),
            6 => (self.key(), b"\0"),
            _ => (self.key(), self.key()),
        }
    }

    /// Often near the compaction or near the present, on either side.
    fn revision(&mut self) -> i64 {
        match self.rng.u8(..4) {
            0 => self.compacted + self.rng.i64(-1..=1),
            1 => self.now + self.rng.i64(-1..=1),
            _ => self.rng.i64(self.compacted..=self.now),
        }
    }

    async fn write(&mut self, client: &mut Client) {
        let (key, value) = (self.key(), self.value());
        match self.rng.u8(..12) {
            0 => self
                .leases
                .push(client.lease_grant(600, None).await.unwrap().id()),
            1 if !self.leases.is_empty() => {
                client.lease_revoke(self.leases.remove(0)).await.unwrap();
            }
            2 => drop(client.delete(key, None).await.unwrap()),
            3 => {
                let range = DeleteOptions::new().with_range(self.key());
                client.delete(key, Some(range)).await.unwrap();
            }
            4..=6 => {
                let others = KEYS.into_iter().filter(|other| *other != key);
                let others = self.rng.choose_multiple(others, 3);
                let puts = others.iter().map(|k| TxnOp::put(*k, self.value(), None));
                let puts: Vec<_> = puts.collect();
                let txn = Txn::new()
                    .when([Compare::version(key, CompareOp::Greater, 0)])
                    .and_then([TxnOp::delete(key, None), puts[0].clone()])
                    .or_else(puts);
                client.txn(txn).await.unwrap();
            }
            _ => {
                let lease = self.rng.choice(self.leases.clone()).unwrap_or(0);
                let options = PutOptions::new().with_lease(lease);
                client.put(key, value, Some(options)).await.unwrap();
            }
        }
    }

    fn range(&mut self) -> (&'static [u8], GetOptions) {
        let ((key, end), limit, at) = (self.span(), self.rng.i64(-1..6), self.revision());
        let mut options = GetOptions::new().with_range(end);
        options = self.maybe(2, options, |o| o.with_limit(limit));
        options = self.maybe(2, options, |o| o.with_revision(at));
        options = self.maybe(4, options, GetOptions::with_keys_only);
        options = self.maybe(6, options, GetOptions::with_count_only);
        options = self.maybe(3, options, GetOptions::with_serializable);
        options = self.maybe(20, options, |o| o.with_min_mod_revision(at));
        for (target, order) in [
            (SortTarget::Key, SortOrder::Ascend),
            (SortTarget::Key, SortOrder::Descend),
            (SortTarget::Mod, SortOrder::None),
        ] {
            options = self.maybe(20, options, |o| o.with_sort(target, order));
        }
        (key, options)
    }

    fn watch(&mut self) -> (&'static [u8], WatchOptions) {
        let ((key, end), start, id) = (self.span(), self.revision(), self.rng.i64(0..100));
        let mut options = WatchOptions::new().with_range(end).with_watch_id(id);
        if !self.one_in(4) {
            options = options.with_start_revision(start.max(0));
        }
        options = self.maybe(2, options, WatchOptions::with_prev_key);
        options = self.maybe(2, options, WatchOptions::with_fragment);
        for filter in [WatchFilterType::NoPut, WatchFilterType::NoDelete] {
            options = self.maybe(5, options, |o| o.with_filters([filter]));
        }
        (key, options)
    }
}

/// The events up to `end`, or the compaction that cancelled the watch. Batches may differ.
async fn outcome(stream: &mut WatchStream, end: i64) -> Result<Vec<(i64, PbEvent)>, i64> {
    let mut events = Vec::new();
    loop {
        let reply = next_or_progress(stream).await;
        if reply.canceled {
            return Err(reply.compact_revision);
        }
        if reply.events.is_empty() && revision(&reply) >= end {
            return Ok(events);
        }
        events.extend(reply.events.into_iter().map(|e| (reply.watch_id, e)));
    }
}

#[tokio::test]
async fn every_range_and_watch_equals_etcds() {
    futures_util::future::join_all(SEEDS.map(run)).await;
}

async fn run(seed: u64) {
    let etcd = Etcd::start().await;
    // History is short, so that it often starts after the compaction, and often before.
    let sidecar = on(etcd.url()).flag("--history-size=400KiB").start().await;
    let mut clients = [connect(&sidecar).await, etcd.client()];
    let mut random = Random {
        rng: Rng::with_seed(seed),
        leases: Vec::new(),
        now: 1,
        compacted: 0,
    };
    for _ in 0..ROUNDS {
        let mut watches = Vec::new();
        for _ in 0..WRITES {
            let (key, options) = random.watch();
            let case = format!("seed {seed}: watch {} {options:?}", key.escape_ascii());
            let mut ours = clients[0].watch(key, Some(options.clone())).await.unwrap();
            let mut theirs = clients[1].watch(key, Some(options)).await.unwrap();
            let created = next(&mut theirs).await;
            assert_eq!(next(&mut ours).await, created, "{case}");
            if !created.canceled {
                watches.push((case, ours, theirs));
            }

            let writer = random.rng.usize(..2);
            random.write(&mut clients[writer]).await;
            random.now = etcd.revision().await;
            for _ in 0..4 {
                let (key, options) = random.range();
                let mut answers = Vec::new();
                for client in &mut clients {
                    let answer = client.get(key, Some(options.clone())).await;
                    answers.push(answer.map(|reply| reply.0).map_err(status));
                }
                let key = key.escape_ascii();
                assert_eq!(answers[0], answers[1], "seed {seed}: {key} {options:?}");
            }
        }
        let end = etcd.put("last", "").await;
        for (case, mut ours, mut theirs) in watches {
            let expected = outcome(&mut theirs, end).await;
            assert_eq!(outcome(&mut ours, end).await, expected, "{case}");
        }
        random.now = end;
        random.compacted = random.rng.i64(random.compacted.max(end - 15) + 1..end);
        clients[0].compact(random.compacted, None).await.unwrap();
    }
    for reason in [
        "consistent-read",
        "snapshot",
        "history",
        "keys-not-held",
        "unsupported-option",
        "unvouched",
    ] {
        let count = reads(&sidecar, "reason", reason).await;
        assert!(count > 5.0, "seed {seed} tried {reason} {count} times");
    }
}
