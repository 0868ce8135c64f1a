//! Priority and Fairness: the cluster's levels hold, and no caller takes what another needs.

mod seeded;

use futures_util::future::join_all;
use serde_json::{Value, json};
use support::{Http, Object, PROTOBUF, Sidecar, eventually, eventually_some, within};
use tokio::task::JoinSet;

use super::World;
use crate::common::{CONFIGMAPS, PODS, config, limited};

const SCHEMAS: &str = "/apis/flowcontrol.apiserver.k8s.io/v1/flowschemas";
const LEVELS: &str = "/apis/flowcontrol.apiserver.k8s.io/v1/prioritylevelconfigurations";
const SCHEMA_UID: &str = "x-kubernetes-pf-flowschema-uid";
const LEVEL_UID: &str = "x-kubernetes-pf-prioritylevel-uid";
/// After the shipped FlowSchema, and before any seeded one.
const PRECEDENCE: u32 = 750;
const READERS: [&str; 4] = ["polite", "hoarder", "single", "queued"];

impl World {
    /// Puts all requests of `user` into a new level, and waits until both servers do so.
    async fn confine(&self, user: &str, name: &str, limited: Value) {
        let metadata = json!({"name": name});
        let level = json!({"metadata": metadata, "spec": {"type": "Limited", "limited": limited}});
        self.apiserver.create(LEVELS, level).await;
        let rule = json!({
            "subjects": [{"kind": "User", "user": {"name": user}}],
            "resourceRules": [{"verbs": ["*"], "apiGroups": ["*"], "resources": ["*"], "namespaces": ["*"], "clusterScope": true}],
        });
        let spec = json!({"priorityLevelConfiguration": metadata, "matchingPrecedence": PRECEDENCE, "rules": [rule]});
        let schema = json!({"metadata": metadata, "spec": spec});
        let schema = self.apiserver.create(SCHEMAS, schema).await;
        let identity = self.apiserver.pki.client(user, None);
        for http in self.both().map(|http| http.identity(&identity)) {
            eventually("the FlowSchema applies", async || {
                let uid = http.get(PODS).await.headers.get(SCHEMA_UID).cloned();
                uid.is_some_and(|uid| schema["metadata"]["uid"] == uid.to_str().unwrap())
            })
            .await;
        }
    }

    fn client(&self, user: &str) -> Http {
        self.sidecar.http().http2().token(user).accept(PROTOBUF)
    }
}

async fn until_queued(sidecar: &Sidecar, limit: &str, count: usize) {
    eventually("so many requests wait", async || {
        let labels = [("limit", limit)];
        sidecar.metric("watchcache_queued_requests", &labels).await >= count as f64
    })
    .await;
}

#[tokio::test]
async fn levels_hold_and_a_polite_client_is_served_beside_greedy_ones() {
    let world = World::start(
        |api| {
            READERS
                .iter()
                .fold(api.user("nobody", &[]), |api, name| api.user(name, &[]))
        },
        &[
            "--authentication-token-webhook-cache-ttl=1h",
            "--authorization-webhook-cache-authorized-ttl=1h",
        ],
    )
    .await;
    for reader in READERS {
        let rules =
            json!([{"verbs": ["get", "list", "watch"], "apiGroups": [""], "resources": ["*"]}]);
        world.grant(reader, None, rules).await;
        let direct = world.apiserver.http().token(reader);
        eventually("the right holds", async || direct.is_ok(PODS).await).await;
    }
    // More than an HTTP/2 stream's window.
    for index in 0..100 {
        world.etcd.store(&config(index).size(40_000)).await;
    }
    a_level_with_no_shares_runs_one_request_at_a_time(&world).await;
    a_level_queues_as_many_as_it_says(&world).await;
    unread_lists_cost_another_client_nothing(&world).await;
    a_caller_with_no_rights_delays_only_its_own_reviews(&world).await;
    a_refused_review_is_a_429_and_the_shipped_schema_prevents_it(&world).await;
}

async fn a_level_with_no_shares_runs_one_request_at_a_time(world: &World) {
    let level = json!({"nominalConcurrencyShares": 0, "limitResponse": {"type": "Reject"}});
    world.confine("single", "single", level).await;
    let (http, one) = (world.client("single"), config(0).path());
    http.get(&one).await.success();
    let request = json!({"resource": "pods"});
    world
        .grpc("single", "List", request.clone())
        .await
        .success();

    let unread = world
        .client("single")
        .request("GET", CONFIGMAPS)
        .send()
        .await
        .unwrap();
    assert_eq!(unread.status(), 200);
    for reply in join_all((0..100).map(|i| http.get(if i < 90 { PODS } else { &one }))).await {
        assert_eq!((reply.status, reply.header("retry-after")), (429, "1"));
        assert_eq!(unread.headers()[LEVEL_UID], reply.header(LEVEL_UID));
        assert!(reply.text().contains("priority level"), "{reply:?}");
    }
    let refused = world.grpc("single", "List", request).await;
    assert!(
        refused.stderr.contains("ResourceExhausted"),
        "{}",
        refused.stderr
    );
    let labels = [
        ("priority_level", "single"),
        ("reason", "concurrency-limit"),
    ];
    let rejected = world
        .sidecar
        .metric("watchcache_rejected_requests_total", &labels);
    assert_eq!(rejected.await, 101.0);
    assert!(unread.bytes().await.unwrap().len() > 4_000_000);

    // A watch has its seat only for its initial events.
    let http = http.accept("application/json");
    let mut watch = http.watch(&format!("{PODS}?watch=1")).await;
    world.etcd.store(&Object::pod("a", "web")).await;
    assert_eq!(watch.event().await["type"], "ADDED");
    let _resumed = http
        .watch(&format!(
            "{PODS}?watch=1&resourceVersion={}",
            world.etcd.revision().await
        ))
        .await;
    for _ in 0..20 {
        http.get(PODS).await.success();
    }

    world.apiserver.delete(&format!("{LEVELS}/single")).await;
    eventually("the level's series go with it", async || {
        !world
            .sidecar
            .http()
            .token(support::ADMIN)
            .metrics()
            .await
            .0
            .contains("\"single\"")
    })
    .await;
}

async fn a_level_queues_as_many_as_it_says(world: &World) {
    let queuing = json!({"queues": 4, "handSize": 2, "queueLengthLimit": 3});
    let response = json!({"type": "Queue", "queuing": queuing});
    let level = json!({"nominalConcurrencyShares": 0, "limitResponse": response});
    world.confine("queued", "queued", level).await;
    let http = world.client("queued");
    http.get(PODS).await.success();
    let before = limited(&world.sidecar, "lists").await;
    let unread = world
        .client("queued")
        .request("GET", CONFIGMAPS)
        .send()
        .await
        .unwrap();
    let release = async {
        let refused = async || limited(&world.sidecar, "lists").await - before == 14.0;
        eventually("the queue overflows", refused).await;
        unread.bytes().await.unwrap();
    };
    let (replies, ()) = tokio::join!(join_all((0..20).map(|_| http.get(PODS))), release);
    assert_eq!(replies.iter().filter(|r| r.status == 200).count(), 6);
}

/// Both are in the level `global-default`, and all limits are at their defaults.
async fn unread_lists_cost_another_client_nothing(world: &World) {
    let (polite, mut hoard) = (world.client("polite"), JoinSet::new());
    let expected = polite.get(CONFIGMAPS).await.success();
    let hoarders = [(); 2].map(|()| world.client("hoarder"));
    for hoarder in &hoarders {
        let reply = hoarder.get(CONFIGMAPS).await.success();
        assert_eq!(reply.header(LEVEL_UID), expected.header(LEVEL_UID));
    }
    for index in 0..1100 {
        hoard.spawn(hoarders[index % 2].request("GET", CONFIGMAPS).send());
    }
    eventually("the hoarder fills a limit", async || {
        limited(&world.sidecar, "reply-memory").await > 0.0
    })
    .await;
    for _ in 0..5 {
        let reply = polite.get(CONFIGMAPS).await.success();
        assert_eq!(reply.body.len(), expected.body.len());
        polite.get(&config(0).path()).await.success();
    }
}

async fn a_caller_with_no_rights_delays_only_its_own_reviews(world: &World) {
    let (nobody, mut flood) = (world.client("nobody"), JoinSet::new());
    assert_eq!(nobody.get(PODS).await.status, 403);
    // A consistent read would also wait for etcd, while kube-apiserver works off the flood.
    let path = format!("{}?resourceVersion=0", config(1).path());
    let polite = world.client("polite");
    polite.get(PODS).await.success();

    world.apiserver.process.freeze();
    for index in 0..360 {
        let nobody = nobody.clone();
        flood.spawn(async move { nobody.get(&config(index).path()).await.status });
    }
    until_queued(&world.sidecar, "reviews", 300).await;
    let thaw = async {
        until_queued(&world.sidecar, "reviews", 301).await;
        world.apiserver.process.thaw();
    };
    tokio::join!(polite.get(&path), thaw).0.success();
    let ahead = Vec::from_iter(std::iter::from_fn(|| flood.try_join_next()));
    assert!(ahead.len() < 300, "it came last, after {}", ahead.len());
    let rest = within("the flood ends", flood.join_all()).await;
    assert!(
        rest.iter().all(|status| [403, 429].contains(status)),
        "{rest:?}"
    );
}

async fn a_refused_review_is_a_429_and_the_shipped_schema_prevents_it(world: &World) {
    let level = json!({"nominalConcurrencyShares": 0, "borrowingLimitPercent": 0, "limitResponse": {"type": "Reject"}});
    world.confine("watchcache", "starved", level).await;
    let (polite, mut round) = (world.client("polite"), 0);
    let mut unseen = async || {
        round += 1;
        let paths = Vec::from_iter((0..40).map(|i| config(format!("{round}-{i}")).path()));
        join_all(paths.iter().map(|path| polite.get(path))).await
    };
    let refused = eventually_some("kube-apiserver refuses a review", async || {
        unseen().await.into_iter().find(|reply| reply.status != 404)
    })
    .await;
    assert_eq!((refused.status, refused.header("retry-after")), (429, "1"));
    assert!(
        refused.text().contains("kube-apiserver answered"),
        "{refused:?}"
    );

    let shipped = include_str!("../../../deploy/rbac/flowschema.yaml");
    world.apiserver.kubectl().apply(shipped).await.success();
    let level = world
        .apiserver
        .http()
        .get(&format!("{LEVELS}/watchcache"))
        .await
        .json();
    let [_, direct] = world.both();
    let direct = direct.identity(&world.apiserver.pki.client("watchcache", None));
    for path in [
        "/apis/authentication.k8s.io/v1/tokenreviews",
        "/apis/authorization.k8s.io/v1/subjectaccessreviews",
    ] {
        eventually("the shipped level applies", async || {
            let reply = direct.send("POST", path, Some(&json!({}))).await;
            level["metadata"]["uid"] == reply.header(LEVEL_UID)
        })
        .await;
    }
    assert!(unseen().await.iter().all(|reply| reply.status == 404));
}
