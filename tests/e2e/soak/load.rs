//! The two tasks that talk to etcd itself: writers, and the recorder that feeds the oracle.

use std::time::Duration;

use etcd_client::{EventType, KeyValue, Txn, TxnOp, WatchOptions};
use fastrand::Rng;
use support::Object;
use tokio::time::{sleep, timeout};
use xxhash_rust::xxh3::xxh3_64;

use super::driver::Soak;
use super::oracle::Item;
use crate::common::config;

const FOLDER: &str = "/registry/configmaps/a/";
const NAMES: usize = 60;
/// Begins every payload, and is followed by the eight hex digits that decide the whole object.
pub const STAMP: &str = "stamp-";
pub const LABEL: &str = "marked";

fn payload(stamp: u32) -> String {
    format!("{STAMP}{stamp:08x}{}", "x".repeat(stamp as usize % 2048))
}

fn is_marked(stamp: u32) -> bool {
    stamp.is_multiple_of(3)
}

fn object(name: &str, stamp: u32) -> Object {
    let object = config(name).payload(&payload(stamp));
    if is_marked(stamp) {
        object.label(LABEL, "yes")
    } else {
        object
    }
}

/// Puts and deletes, several keys in some revisions, and now and then a key that no reader covers.
pub async fn write(soak: &Soak, mut random: Rng) {
    let mut kv = soak.etcd.lock().await.kv();
    loop {
        let (first, count) = (random.usize(..NAMES), [1, 1, 1, 8][random.usize(..4)]);
        let operations = (first..first + count).map(|index| {
            let object = object(&(index % NAMES).to_string(), random.u32(..));
            match random.u8(..10) {
                0 => TxnOp::put(format!("/elsewhere/{index}"), "", None),
                1 | 2 => TxnOp::delete(object.key(), None),
                _ => TxnOp::put(object.key(), object.value(), None),
            }
        });
        let txn = Txn::new().and_then(operations.collect::<Vec<_>>());
        if let Ok(Ok(reply)) = timeout(Duration::from_secs(5), kv.txn(txn)).await {
            soak.acknowledged
                .update(|known| known.max(reply.header().unwrap().revision()));
            soak.count("writes");
        }
        sleep(Duration::from_millis(random.u64(5..40))).await;
    }
}

/// Follows etcd's whole keyspace, so it also learns of writes whose acknowledgement was lost.
pub async fn record(soak: &Soak) {
    loop {
        let mut client = soak.etcd.lock().await.watcher();
        let next = soak.oracle.borrow().head + 1;
        let options = WatchOptions::new()
            .with_all_keys()
            .with_start_revision(next);
        if let Ok(mut stream) = client.watch("", Some(options)).await {
            while let Ok(Some(batch)) = stream.message().await {
                assert!(!batch.canceled(), "the recorder lost etcd's history");
                soak.oracle.send_modify(|oracle| {
                    for event in batch.events() {
                        let stored = event.kv().unwrap();
                        oracle.head = stored.mod_revision();
                        if let Some(name) = stored.key_str().unwrap().strip_prefix(FOLDER) {
                            let is_put = event.event_type() == EventType::Put;
                            oracle.record(name, oracle.head, is_put.then(|| item(name, stored)));
                        }
                    }
                });
            }
        }
        sleep(Duration::from_millis(20)).await;
    }
}

fn item(name: &str, stored: &KeyValue) -> Item {
    let start = memchr::memmem::find(stored.value(), STAMP.as_bytes()).unwrap() + STAMP.len();
    let digits = str::from_utf8(&stored.value()[start..][..8]).unwrap();
    let stamp = u32::from_str_radix(digits, 16).unwrap();
    Item {
        name: name.to_owned(),
        revision: stored.mod_revision(),
        marked: is_marked(stamp),
        payload_hash: xxh3_64(payload(stamp).as_bytes()),
    }
}
