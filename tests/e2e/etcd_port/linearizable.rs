//! Clients write to etcd and read through the port at once, and their history is checked.

use std::cell::{Cell, RefCell};
use std::time::Duration;

use etcd_client::Client;
use futures_util::future::join_all;
use support::Etcd;

use super::{connect, on, reads};
use crate::common::relayed;

const KEY: &str = "/app/register";

/// One finished call on the register.
#[derive(Debug, Clone)]
struct Operation {
    is_write: bool,
    value: Vec<u8>,
    /// Of the write itself, or of the write that a read saw.
    revision: i64,
    began: u64,
    ended: u64,
}

/// Revisions fix the order of the writes, and each read belongs just after the write that it saw.
/// So no search is needed: the history is linearizable if that order agrees with real time.
fn check(history: &[Operation]) -> Result<(), String> {
    let place = |op: &Operation| (op.revision, !op.is_write);
    for op in history {
        let writes = history
            .iter()
            .filter(|w| w.is_write && w.revision == op.revision);
        if !writes.map(|write| &write.value).eq([&op.value]) {
            return Err(format!("no one write explains {op:?}"));
        }
        let mut before = history.iter().filter(|earlier| earlier.ended < op.began);
        if let Some(earlier) = before.find(|earlier| place(earlier) > place(op)) {
            return Err(format!("{op:?} began after {earlier:?} had ended"));
        }
    }
    Ok(())
}

#[derive(Default)]
struct Recorder {
    clock: Cell<u64>,
    history: RefCell<Vec<Operation>>,
}

impl Recorder {
    fn tick(&self) -> u64 {
        self.clock.replace(self.clock.get() + 1)
    }

    async fn record(&self, is_write: bool, call: impl Future<Output = (Vec<u8>, i64)>) {
        let began = self.tick();
        let (value, revision) = call.await;
        self.history.borrow_mut().push(Operation {
            is_write,
            value,
            revision,
            began,
            ended: self.tick(),
        });
    }

    async fn write(&self, etcd: &Etcd) {
        let value = self.tick().to_string().into_bytes();
        let put = async { (value.clone(), etcd.put(KEY, value.clone()).await) };
        self.record(true, put).await;
    }

    async fn read(&self, client: &mut Client) {
        let get = async {
            let kv = client.get(KEY, None).await.unwrap().take_kvs().remove(0);
            (kv.value().to_vec(), kv.mod_revision())
        };
        self.record(false, get).await;
    }
}

#[tokio::test]
async fn reads_through_the_port_are_linearizable_while_the_mirror_lags() {
    let (etcd, relay, sidecar) = relayed().await;
    let sidecar = sidecar.flag("--etcd-prefix=/app").listen("etcd");
    let sidecar = sidecar.start().await;
    relay.delay_watch(Duration::from_millis(5));
    let recorder = Recorder::default();
    recorder.write(&etcd).await;
    let client = async |seed| {
        let (mut rng, mut client) = (fastrand::Rng::with_seed(seed), connect(&sidecar).await);
        for _ in 0..150 {
            match rng.u8(..3) {
                0 => recorder.write(&etcd).await,
                _ => recorder.read(&mut client).await,
            }
        }
    };
    join_all((0..8).map(client)).await;
    assert!(reads(&sidecar, "reason", "consistent-read").await > 600.0);
    check(&recorder.history.take()).unwrap();
}

#[tokio::test]
async fn the_checker_rejects_a_stale_history() {
    // A copy of etcd that stops at the first write stands for a cache that does not keep up.
    let (etcd, copy) = (Etcd::start().await, Etcd::start().await);
    let sidecar = on(copy.url()).start().await;
    let (recorder, mut client) = (Recorder::default(), connect(&sidecar).await);
    recorder.write(&etcd).await;
    copy.put(KEY, etcd.get(KEY).await.unwrap().value()).await;
    recorder.read(&mut client).await;
    recorder.write(&etcd).await;
    check(&recorder.history.borrow()).unwrap();

    recorder.read(&mut client).await;
    let mut history = recorder.history.take();
    assert!(check(&history).unwrap_err().contains("began after"));
    history[1].value = b"invented".to_vec();
    assert!(check(&history[..2]).unwrap_err().contains("no one write"));
}
