//! Random FlowSchemas and requests: both servers must name the same schema and the same level.
//! `FLOWSCHEMA_SEED` picks others.

use std::collections::HashSet;

use fastrand::Rng;
use futures_util::{StreamExt, stream};
use serde_json::{Value, json};
use support::{ADMIN, Reply};

use super::{LEVEL_UID, LEVELS, SCHEMA_UID, SCHEMAS, World};

const ROUNDS: usize = 8;
const SCHEMAS_IN_ROUND: usize = 24;
const REQUESTS_IN_ROUND: usize = 250;

/// Some names begin with others, so that a match by prefix shows.
const USERS: [(&str, &[&str]); 8] = [
    ("ann", &["red"]),
    ("anna", &["red", "blue"]),
    ("bob", &["reddish"]),
    (
        "system:serviceaccount:shop:web",
        &["system:serviceaccounts"],
    ),
    ("system:serviceaccount:shop:web2", &["blue"]),
    ("system:serviceaccount:shop2:web", &[]),
    (
        "system:serviceaccount:kube-system:web",
        &["system:serviceaccounts"],
    ),
    ("system:node:one", &["system:nodes"]),
];
const NAMESPACES: [&str; 3] = ["shop", "shop2", "kube-system"];
const RESOURCES: [(&str, &str); 5] = [
    ("api/v1", "pods"),
    ("api/v1", "nodes"),
    ("apis/apps/v1", "deployments"),
    ("apis/coordination.k8s.io/v1", "leases"),
    ("apis/example.com/v1", "pods"),
];
/// The sidecar leaves other non-resource URLs to kube-apiserver.
const URLS: [&str; 6] = [
    "/watchcache",
    "/watchcache/stats",
    "/watchcache/statsd",
    "/watchcache/stats/more",
    "/watchcache/a/b",
    "/watchcache/a",
];

fn pick<'a>(rng: &mut Rng, words: &[&'a str]) -> &'a str {
    words[rng.usize(..words.len())]
}

/// Some of `words`, or else the wildcard.
fn some(rng: &mut Rng, words: &[&str]) -> Value {
    let count = rng.usize(1..=words.len().min(3));
    match rng.u8(..5) {
        0 | 1 => json!(["*"]),
        _ => json!(rng.choose_multiple(words, count)),
    }
}

fn several(rng: &mut Rng, mut make: impl FnMut(&mut Rng) -> Value) -> Value {
    (0..rng.usize(1..=2)).map(|_| make(rng)).collect()
}

fn subject(rng: &mut Rng) -> Value {
    match rng.u8(..3) {
        0 => {
            let name = pick(rng, &["ann", "anna", "bob", "an", "red", USERS[3].0, "*"]);
            json!({"kind": "User", "user": {"name": name}})
        }
        1 => {
            let name = pick(
                rng,
                &[
                    "red",
                    "blue",
                    "ann",
                    "system:authenticated",
                    "system:nodes",
                    "*",
                ],
            );
            json!({"kind": "Group", "group": {"name": name}})
        }
        _ => {
            let (namespace, name) = (pick(rng, &NAMESPACES), pick(rng, &["web", "web2", "*"]));
            json!({"kind": "ServiceAccount", "serviceAccount": {"namespace": namespace, "name": name}})
        }
    }
}

fn resource_rule(rng: &mut Rng) -> Value {
    let resources = [
        "pods",
        "pods/status",
        "pods/*",
        "*/status",
        "nodes",
        "namespaces",
        "deployments",
        "deployments/scale",
        "leases",
    ];
    let mut rule = json!({
        "verbs": some(rng, &["get", "list", "watch", "create"]),
        "apiGroups": some(rng, &["", "apps", "example.com"]),
        "resources": some(rng, &resources),
        "clusterScope": rng.bool(),
    });
    if rule["clusterScope"] == false || rng.bool() {
        rule["namespaces"] = some(rng, &NAMESPACES);
    }
    rule
}

fn url_rule(rng: &mut Rng) -> Value {
    let urls = [
        "/watchcache/stats",
        "/watchcache/*",
        "/watchcache/a/",
        "/watchcache/a/*",
        "/watch",
        "/watchcache/stats/more",
    ];
    json!({"verbs": some(rng, &["get", "list"]), "nonResourceURLs": some(rng, &urls)})
}

fn schema(rng: &mut Rng, name: String) -> Value {
    let rule = |rng: &mut Rng| json!({"subjects": several(rng, subject), "resourceRules": several(rng, resource_rule), "nonResourceRules": [url_rule(rng)]});
    let level = pick(
        rng,
        &[
            "workload-low",
            "workload-high",
            "system",
            "exempt",
            "missing",
        ],
    );
    json!({
        "metadata": {"name": name, "labels": {"seeded": "yes"}},
        "spec": {
            "priorityLevelConfiguration": {"name": level},
            // Few values, so that names must break ties. 0 stands for the default.
            "matchingPrecedence": rng.choice([0, 760, 800, 900, 1000, 9000, 9950]),
            "rules": several(rng, rule),
        },
    })
}

fn request(rng: &mut Rng) -> String {
    let (root, plural) = RESOURCES[rng.usize(..RESOURCES.len())];
    let namespace = pick(rng, &NAMESPACES);
    let scope = match rng.u8(..3) {
        0 => String::new(),
        _ => format!("/namespaces/{namespace}"),
    };
    let ends = [
        "",
        "",
        "?watch=1",
        "?fieldSelector=metadata.name=one",
        "/one",
        "/one?watch=1",
        "/one/status",
        "/one/scale",
        "/one/log",
    ];
    match rng.u8(..12) {
        0..=2 => pick(rng, &URLS).to_owned(),
        3 => format!(
            "/api/v1/namespaces/{namespace}{}",
            pick(rng, &["", "/status"])
        ),
        4 => format!("/{root}/watch{scope}/{plural}"),
        _ => format!("/{root}{scope}/{plural}{}", pick(rng, &ends)),
    }
}

fn uids(reply: &Reply) -> [Option<String>; 2] {
    [SCHEMA_UID, LEVEL_UID].map(|name| Some(reply.headers.get(name)?.to_str().unwrap().to_owned()))
}

#[tokio::test]
async fn requests_are_classified_as_by_kube_apiserver() {
    let seed = std::env::var("FLOWSCHEMA_SEED").map_or(1, |seed| seed.parse().unwrap());
    let rng = &mut Rng::with_seed(seed);
    let users = |api: support::ApiServerBuilder| {
        USERS
            .iter()
            .fold(api, |api, (name, groups)| api.user(name, groups))
    };
    let world = World::start(users, &[]).await;
    let (both, mut seen) = (world.both().map(|http| http.http2()), HashSet::new());
    for round in 0..ROUNDS {
        world
            .apiserver
            .delete(&format!("{SCHEMAS}?labelSelector=seeded"))
            .await;
        let mut schemas = Vec::new();
        for index in 0..SCHEMAS_IN_ROUND {
            let name = format!("{}{index}", rng.lowercase());
            let schema = schema(rng, name);
            schemas.push(world.apiserver.create(SCHEMAS, schema).await);
        }
        // Both servers see changes in order, so once this one applies all do.
        let (marker, level) = (
            format!("marker-{round}"),
            json!({"limitResponse": {"type": "Reject"}}),
        );
        world.confine(&marker, &marker, level).await;

        let requests =
            (0..REQUESTS_IN_ROUND).map(|_| (USERS[rng.usize(..USERS.len())].0, request(rng)));
        let compare = async |(user, path): (&str, String)| {
            let [ours, theirs] = both.each_ref().map(|http| http.token(user));
            let (ours, theirs) = tokio::join!(ours.get(&path), theirs.get(&path));
            // None of these users has any right, and the sidecar refuses without forwarding.
            assert_eq!(
                (ours.status, super::super::route(&ours.headers)),
                (403, "not-routed"),
                "{path}"
            );
            let spec = |reply| {
                schemas
                    .iter()
                    .find(|s| s["metadata"]["uid"] == json!(uids(reply)[0]))
                    .map(|s| s["spec"].to_string())
            };
            assert_eq!(
                uids(&ours),
                uids(&theirs),
                "seed {seed}, {user}, {path}\nours: {:?}\ntheirs: {:?}",
                spec(&ours),
                spec(&theirs)
            );
            uids(&ours)
        };
        seen.extend(
            stream::iter(requests)
                .map(compare)
                .buffer_unordered(4)
                .collect::<Vec<_>>()
                .await,
        );
    }
    assert!(
        seen.len() > ROUNDS * SCHEMAS_IN_ROUND / 3,
        "only {} schemas matched",
        seen.len()
    );

    let exempt = world
        .apiserver
        .http()
        .get(&format!("{LEVELS}/exempt"))
        .await
        .json();
    let reply = both[0].token(ADMIN).get("/api/v1/pods").await.success();
    assert_eq!(exempt["metadata"]["uid"], reply.header(LEVEL_UID));
}
