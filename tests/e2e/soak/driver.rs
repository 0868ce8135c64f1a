//! Starts etcd and two replicas, and runs every task of a soak side by side. A seed fixes each
//! task's choices, but not how the tasks interleave.

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::time::Duration;

use fastrand::Rng;
use futures_util::future::{join_all, try_join, try_join_all};
use support::{Etcd, Http, PATIENCE, Relay, Sidecar, within};
use tokio::sync::{Mutex, watch};
use tokio::time::sleep;

use super::oracle::{Oracle, Selector, Verdict};
use super::readers::Reader;
use super::{faults, load};

/// Small enough to fill within seconds.
const FLAGS: [&str; 5] = [
    "--max-reply-memory=8MiB",
    "--history-size=256KiB",
    "--render-cache-size=1MiB",
    "--bookmark-period=300ms",
    "--check-period=2s",
];

/// Takes the place of the faults, to show that the oracle can fail.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Defect {
    /// The relay changes values on their way to the mirrors.
    AlteredValue,
    /// The mirrors lag, and reads that count as consistent are sent with resourceVersion 0.
    StaleReads,
    /// Watches resume a few revisions too late.
    SkippedRevisions,
}

pub struct Soak {
    pub etcd: Mutex<Etcd>,
    pub relay: Relay,
    /// The replica that is never killed, so that its memory tells of the whole run.
    pub survivor: Sidecar,
    pub mortal: Mutex<Sidecar>,
    pub clients: [Http; 2],
    pub oracle: watch::Sender<Oracle>,
    /// The highest revision that etcd has acknowledged to a writer.
    pub acknowledged: Cell<i64>,
    /// Once the faults are over, the revision that every watcher must reach.
    pub finish: Cell<Option<i64>>,
    pub tally: RefCell<BTreeMap<String, u64>>,
    pub defect: Option<Defect>,
    seed: u64,
}

impl Soak {
    pub async fn start(seed: u64, defect: Option<Defect>) -> Self {
        let etcd = Etcd::start().await;
        let relay = Relay::to(etcd.address());
        let replica = || {
            let sidecar = FLAGS
                .into_iter()
                .fold(Sidecar::on(relay.url()), |sidecar, flag| sidecar.flag(flag));
            match defect {
                None => sidecar.env("KUBE_WATCHCACHE_CONSISTENCY_CHECKER", "true"),
                // The checker must not find the defect first.
                Some(_) => sidecar.flag("--feature-gates=DetectCacheInconsistency=false"),
            }
        };
        let (survivor, mortal) = tokio::join!(replica().exact_memory().start(), replica().start());
        let mut oracle = Oracle::default();
        oracle.head = etcd.revision().await;
        Self {
            clients: [survivor.http(), mortal.http()],
            acknowledged: oracle.head.into(),
            oracle: watch::Sender::new(oracle),
            etcd: etcd.into(),
            relay,
            survivor,
            mortal: mortal.into(),
            finish: Cell::default(),
            tally: RefCell::default(),
            defect,
            seed,
        }
    }

    /// The first violation, or else the survivor's resident KiB over time.
    pub async fn run(&self, duration: Duration) -> Verdict<Vec<u64>> {
        let mut random = Rng::with_seed(self.seed);
        let writers = join_all([(); 3].map(|()| load::write(self, random.fork())));
        let mut reader = |selector| Reader {
            soak: self,
            random: random.fork(),
            selector,
        };
        let selectors = [Selector::All, Selector::Marked];
        let listers = try_join_all(selectors.map(|selector| reader(selector).keep_listing()));
        // A watcher would meet an altered value before any list does.
        let watchers = selectors.repeat(if self.defect == Some(Defect::AlteredValue) {
            0
        } else {
            3
        });
        let watchers = try_join_all(
            watchers
                .into_iter()
                .map(|selector| reader(selector).keep_watching()),
        );
        let trouble = async {
            match self.defect {
                None => faults::inflict(self, random, duration).await,
                Some(defect) => within("the oracle notices the defect", self.show(defect)).await,
            }
            self.finish.set(Some(self.acknowledged.get()));
            sleep(PATIENCE).await;
        };
        let mut memory = Vec::new();
        tokio::select! {
            verdict = try_join(listers, watchers) => drop(verdict?),
            () = trouble => panic!("a watcher never reached revision {:?}", self.finish.get()),
            _ = async { tokio::join!(writers, load::record(self), self.weigh(&mut memory)) } => unreachable!(),
        }
        Ok(memory)
    }

    async fn show(&self, defect: Defect) {
        loop {
            match defect {
                Defect::AlteredValue => self.relay.replace(load::STAMP, load::STAMP.to_uppercase()),
                Defect::StaleReads => self.relay.delay_watch(Duration::from_millis(300)),
                Defect::SkippedRevisions => {}
            }
            sleep(Duration::from_millis(100)).await;
        }
    }

    async fn weigh(&self, samples: &mut Vec<u64>) {
        loop {
            samples.push(self.survivor.process.resident() as u64 / 1024);
            sleep(Duration::from_millis(500)).await;
        }
    }

    /// The oracle, once it knows this revision. The guard must not be held across an await.
    pub async fn oracle_at(&self, revision: i64) -> watch::Ref<'_, Oracle> {
        let mut changes = self.oracle.subscribe();
        let known = changes.wait_for(|oracle| oracle.head >= revision);
        drop(within(&format!("etcd reaches revision {revision}"), known).await);
        self.oracle.borrow()
    }

    pub fn count(&self, what: &str) {
        *self.tally.borrow_mut().entry(what.to_owned()).or_default() += 1;
    }

    pub fn counted(&self, what: &str) -> u64 {
        self.tally.borrow().get(what).copied().unwrap_or_default()
    }
}
