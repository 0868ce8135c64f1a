//! The faults, and the order in which they strike.

use std::time::{Duration, Instant};

use fastrand::Rng;
use futures_util::future::{join_all, try_join_all};
use support::{Sidecar, eventually};
use tokio::time::sleep;

use super::driver::Soak;
use super::oracle::Selector;
use super::readers::Reader;
use crate::common::CONFIGMAPS;
use crate::memory::{connect, get};

#[derive(Debug, Clone, Copy)]
pub enum Fault {
    Cut,
    CutWithinAMessage,
    Silence,
    KillEtcd,
    /// A crowd of watchers then resumes from before the restart.
    KillSidecar,
    UnreadReplies,
    Compact,
    /// The mirrors come back to a revision that etcd no longer has.
    CompactWhileCut,
}

pub const ALL: [Fault; 8] = [
    Fault::Cut,
    Fault::CutWithinAMessage,
    Fault::Silence,
    Fault::KillEtcd,
    Fault::KillSidecar,
    Fault::UnreadReplies,
    Fault::Compact,
    Fault::CompactWhileCut,
];

impl Fault {
    pub fn name(self) -> String {
        format!("faults: {self:?}")
    }

    async fn strike(self, soak: &Soak, random: &mut Rng) {
        let outage = Duration::from_millis(random.u64(200..1500));
        match self {
            Self::Cut => soak.relay.cut(),
            Self::CutWithinAMessage => {
                soak.relay.cut_after(random.usize(1..30_000));
                eventually("the relay cuts", async || !soak.relay.is_armed()).await;
            }
            Self::Silence => {
                soak.relay.silence();
                sleep(outage).await;
            }
            Self::KillEtcd => {
                let mut etcd = soak.etcd.lock().await;
                etcd.process.kill();
                sleep(outage).await;
                etcd.restart().await;
            }
            Self::KillSidecar => {
                let mut sidecar = soak.mortal.lock().await;
                raised_no_false_alarm(&sidecar);
                let before = soak.acknowledged.get();
                sidecar.restart_unready().await;
                drop(sidecar);
                let crowd = (0..50).map(|behind| {
                    let (random, selector) = (random.fork(), Selector::Marked);
                    let reader = Reader {
                        soak,
                        random,
                        selector,
                    };
                    reader.resume((before - behind).max(1))
                });
                try_join_all(crowd).await.expect("a crowd resumes");
            }
            Self::UnreadReplies => {
                let sender = connect(&soak.survivor.address("http")).await;
                let path = format!("{CONFIGMAPS}?watch=1&resourceVersion=0");
                let send = |_| sender.clone().send_request(get(&path, &[]));
                let _unread = join_all((0..100).map(send)).await;
                sleep(outage * 2).await;
            }
            Self::Compact => compact(soak).await,
            Self::CompactWhileCut => {
                soak.relay.refuse().await;
                sleep(outage).await;
                compact(soak).await;
            }
        }
        soak.relay.heal();
        soak.count(&self.name());
    }
}

/// Shuffled rounds of every fault. In the first, the mirrors recover from each; later ones overlap.
pub async fn inflict(soak: &Soak, mut random: Rng, duration: Duration) {
    let started = Instant::now();
    for round in 0.. {
        let mut faults = ALL;
        random.shuffle(&mut faults);
        for fault in faults {
            if round > 0 && started.elapsed() > duration {
                recovery(soak).await;
                raised_no_false_alarm(&soak.survivor);
                return raised_no_false_alarm(&*soak.mortal.lock().await);
            }
            sleep(Duration::from_millis(random.u64(100..1500))).await;
            fault.strike(soak, &mut random).await;
            if round == 0 || random.bool() {
                let healed = Instant::now();
                recovery(soak).await;
                println!("{fault:?}: recovered in {:.1?}", healed.elapsed());
            }
        }
    }
}

/// Never past the recorder, which must not lose history.
async fn compact(soak: &Soak) {
    // etcd refuses to compact twice at one revision.
    let fresh = soak.oracle.borrow().head + 3;
    let revision = soak.oracle_at(fresh).await.head;
    soak.etcd.lock().await.compact(revision).await;
}

async fn recovery(soak: &Soak) {
    let fresh = (soak.acknowledged.get() + 1) as f64;
    for client in &soak.clients {
        eventually("a mirror catches up", async || {
            sleep(Duration::from_millis(200)).await;
            client
                .metrics()
                .await
                .sum("watchcache_mirror_revision", &[])
                >= Some(fresh)
        })
        .await;
    }
}

/// No fault here changes etcd's history, and a mismatch ends these sidecars.
fn raised_no_false_alarm(sidecar: &Sidecar) {
    assert_eq!(sidecar.process.status(), None, "a sidecar ended");
    let log = sidecar.process.log();
    let alarm = log
        .lines()
        .find(|line| line.contains("panicked") || line.contains("restore"));
    assert_eq!(alarm, None);
}
