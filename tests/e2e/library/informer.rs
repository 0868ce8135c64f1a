//! The informer's store equals etcd, whatever happens between them.

use std::collections::BTreeMap;

use etcd_client::GetOptions;
use k8s_openapi::api::core::v1::{ConfigMap, Pod};
use serde_json::Value;
use support::{Etcd, Object, Sidecar, eventually, within};
use watchcache::client::{Client, ErrorKind, Event, Informer, Key, Query, Subscription};

use super::{NO_STREAMING, configmaps, relayed};
use crate::common::{config, store_all};

type Revisions = BTreeMap<String, i64>;

/// An informer, and a handler that rebuilds the contents from its events alone.
struct Follower {
    informer: Informer<ConfigMap>,
    events: Subscription<ConfigMap>,
    told: Revisions,
}

impl Follower {
    fn new(client: Client) -> Self {
        let informer = Informer::builder(client, configmaps()).start();
        Self {
            events: informer.subscribe(),
            informer,
            told: Revisions::new(),
        }
    }

    async fn equals(&mut self, etcd: &Etcd, after: &str) {
        let all = Some(GetOptions::new().with_prefix());
        let stored = etcd.kv().get("/registry/configmaps/", all).await.unwrap();
        let stored = Revisions::from_iter(stored.kvs().iter().map(|kv| {
            let key = kv.key_str().unwrap().replace("/registry/configmaps/", "");
            (key, kv.mod_revision())
        }));
        while self.told != stored {
            let event = within(after, self.events.next()).await.unwrap();
            let (key, revision) = (event.object().key().to_string(), event.object().revision());
            match event {
                Event::Added(_) => assert_eq!(self.told.insert(key, revision), None),
                Event::Updated { old, .. } => {
                    assert_eq!(self.told.insert(key, revision), Some(old.revision()));
                }
                Event::Deleted(_) => assert_eq!(self.told.remove(&key), Some(revision)),
                other => panic!("{other:?}"),
            }
        }
        let held = self.informer.store().list();
        let held = Revisions::from_iter(held.iter().map(|o| (o.key().to_string(), o.revision())));
        assert_eq!(held, stored, "{after}");
    }
}

async fn survives_everything(gates: &str) {
    let etcd = Etcd::start().await;
    let objects = |range: std::ops::Range<i32>| range.map(|n| config(n).size(500));
    // More than a page, and the first keys are the newest.
    store_all(&etcd, objects(0..600).rev()).await;
    let mut sidecar = Sidecar::on(etcd.url()).flag(gates).start().await;
    let (relay, client) = relayed(&sidecar);

    relay.cut_after(100_000);
    let mut follower = Follower::new(client);
    within("it syncs", follower.informer.synced())
        .await
        .unwrap();
    assert!(!relay.is_armed());
    assert_eq!(follower.informer.store().len(), 600);
    follower.equals(&etcd, "a cut in the list").await;
    let stuck = follower.informer.subscribe();

    etcd.store(&config(1).payload("new")).await;
    etcd.delete(config(2).key()).await;
    follower.equals(&etcd, "writes").await;

    let lists = async |sidecar: &Sidecar| {
        let metrics = sidecar.metrics().await;
        let initial = metrics.sum("apiserver_init_events_total", &[("resource", "configmaps")]);
        let plain = metrics.sum("watchcache_requests_total", &[("verb", "list")]);
        (initial.unwrap_or(0.0), plain.unwrap_or(0.0))
    };
    let listed = lists(&sidecar).await;
    let is_streaming = gates != NO_STREAMING;
    assert_eq!(
        (listed.0 > 0.0, listed.1 > 0.0),
        (is_streaming, !is_streaming)
    );
    relay.cut_after(40_000);
    store_all(&etcd, objects(1000..1120)).await;
    follower.equals(&etcd, "a cut within one revision").await;
    assert!(!relay.is_armed());
    assert_eq!(lists(&sidecar).await, listed, "it resumes without a list");

    sidecar.process.kill();
    eventually("it knows", async || follower.informer.error().is_some()).await;
    etcd.delete(config(3).key()).await;
    sidecar.restart().await;
    follower.equals(&etcd, "a restart").await;
    assert_eq!(lists(&sidecar).await, (0.0, 0.0));

    sidecar.process.kill();
    etcd.delete(config(4).key()).await;
    etcd.store(&config(5).payload("missed")).await;
    etcd.compact(etcd.store(&config("last")).await).await;
    sidecar.restart().await;
    follower.equals(&etcd, "a compaction").await;
    assert_ne!(lists(&sidecar).await, (0.0, 0.0));
    assert!(follower.informer.error().is_none());
    let missed = follower.informer.store().get(&Key::new("a", "5")).unwrap();
    assert_eq!(missed.data.as_ref().unwrap()["payload"], "missed");
    drop(stuck);
}

#[tokio::test]
async fn the_store_equals_etcd_after_writes_cuts_restarts_and_a_compaction_by_streaming_list() {
    survives_everything("--feature-gates=WatchList=true").await;
}

#[tokio::test]
async fn the_store_equals_etcd_after_writes_cuts_restarts_and_a_compaction_by_paged_list() {
    survives_everything(NO_STREAMING).await;
}

#[tokio::test]
async fn a_repaired_mirror_is_an_update_at_the_same_revision() {
    let (etcd, relay, sidecar) = crate::common::relayed().await;
    etcd.store(&config("x").payload("value-1")).await;
    relay.replace("value-1", "value-2");
    let sidecar = sidecar.start().await;
    let client = Client::new(&sidecar.url("grpc")).unwrap();
    let informer = Informer::<Value>::builder(client, configmaps()).start();
    let mut events = informer.subscribe();
    within("the wrong object", events.next()).await;
    // Any write moves etcd past what the informer has seen.
    etcd.put("/registry/other", "").await;
    crate::commands::on(&sidecar, "check").await.failure();
    let Some(Event::Updated { old, new }) = within("the repair", events.next()).await else {
        panic!("not an update");
    };
    assert_eq!(old.revision(), new.revision());
    assert_eq!(
        [&old["data"]["payload"], &new["data"]["payload"]],
        ["value-2", "value-1"]
    );
}

#[tokio::test]
async fn an_index_follows_its_objects_and_an_unreadable_one_is_told_until_it_goes() {
    let etcd = Etcd::start().await;
    let pod = |name, node| Object::pod("a", name).node(node);
    store_all(&etcd, [pod("p", "n1"), pod("q", "n1")]).await;
    let sidecar = Sidecar::on(etcd.url()).start().await;
    let client = Client::new(&sidecar.url("grpc")).unwrap();
    let pods = Informer::<Pod>::builder(client, Query::new("", "pods"))
        .index("node", |pod| pod.spec.as_ref()?.node_name.clone())
        .start();
    pods.synced().await.unwrap();
    let on = |node| {
        let found = pods.store().by_index("node", node).unwrap();
        Vec::from_iter(found.iter().map(|pod| pod.key().name().to_owned()))
    };
    assert_eq!(on("n1"), ["p", "q"]);
    assert!(pods.store().by_index("nod", "n1").is_none());

    etcd.put("/registry/pods/a/broken", "?").await;
    let kind = || pods.error().map(|error| error.kind());
    eventually("it tells", async || kind() == Some(ErrorKind::Unservable)).await;
    etcd.store(&pod("q", "n2")).await;
    etcd.delete("/registry/pods/a/broken").await;
    eventually("it recovers", async || {
        on("n2") == ["q"] && kind().is_none()
    })
    .await;
    assert_eq!(on("n1"), ["p"]);
}
