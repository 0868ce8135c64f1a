//! The comparisons that take more than one request. Each returns its failures.

use futures_util::future::join_all;
use serde_json::{Value, json};
use support::Http;

use super::answer::{Reading, Until};
use super::case::{Case, get};
use super::cases::{NOT_OLDER, STREAM};
use super::changes::{self, CONFIGMAPS, PODS, WIDGETS};
use super::world::World;

/// A watch that is open on kube-apiserver and on a sidecar.
struct Watch<'a>(&'a Case, [Reading; 2]);

impl<'a> Watch<'a> {
    async fn open(case: &'a Case, world: &World) -> Self {
        Self(
            case,
            tokio::join!(case.send(&world.reference), case.send(&world.mirrored)).into(),
        )
    }

    async fn read(self, until: Until) -> Self {
        let Self(case, [theirs, ours]) = self;
        Self(
            case,
            tokio::join!(theirs.read(until), ours.read(until)).into(),
        )
    }

    fn difference(&self) -> Option<String> {
        self.0.difference(&self.1[0], &self.1[1])
    }
}

/// Makes the [`changes`] while watches are open.
pub async fn watches_see_changes_as_they_happen(world: &World, past: i64) -> Vec<String> {
    // A watch, and the number of events that it gets before the changes and from them.
    #[rustfmt::skip]
    let cases = [
        (get!(200, "{CONFIGMAPS}?watch=1&resourceVersion={past}"), 0, 9),
        (get!(200, "{CONFIGMAPS}?watch=1&resourceVersion={past}&labelSelector=app=web").protobuf(), 0, 6),
        (get!(200, "{CONFIGMAPS}?watch=1&sendInitialEvents=false&{NOT_OLDER}"), 0, 9),
        (get!(200, "{CONFIGMAPS}?watch=1&fieldSelector=metadata.name=a"), 1, 1),
        (get!(200, "{CONFIGMAPS}?{STREAM}"), 4, 9),
        (get!(200, "{PODS}?{STREAM}&fieldSelector=spec.nodeName=n2"), 1, 4),
        (get!(200, "{WIDGETS}?{STREAM}&fieldSelector=spec.color=red"), 1, 2),
        (get!(200, "/apis/events.k8s.io/v1/namespaces/shop/events?watch=1&resourceVersion={past}"), 0, 1),
    ];
    let opening = cases.iter().map(async |(case, before, after)| {
        (
            Watch::open(case, world)
                .await
                .read(Until::Events(*before))
                .await,
            *after,
        )
    });
    let open = join_all(opening).await;
    changes::make(&world.apiserver).await;
    let reading = open
        .into_iter()
        .map(|(watch, after)| watch.read(Until::Events(after)));
    join_all(reading)
        .await
        .iter()
        .filter_map(Watch::difference)
        .collect()
}

pub async fn changing_a_crd_ends_its_watches(world: &World) -> Option<String> {
    let case = get!(200, "/apis/example.com/v1/gadgets?watch=1");
    let watch = Watch::open(&case, world).await.read(Until::Events(1)).await;
    let crd = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions/gadgets.example.com";
    let schema = json!({"openAPIV3Schema": {"type": "object"}});
    let version = json!({"name": "v1", "served": true, "storage": true, "schema": schema});
    world
        .apiserver
        .patch(crd, json!({"spec": {"versions": [version]}}))
        .await;
    watch.read(Until::End).await.difference()
}

/// Asks a different server for each page, in every order, and expects kube-apiserver's own pages.
pub async fn tokens_cross_between_the_servers(world: &World) -> Vec<String> {
    let World {
        reference,
        mirrored,
        forwarding,
        ..
    } = world;
    let mut failures = Vec::new();
    for path in [
        "/api/v1/configmaps?limit=2",
        "/api/v1/configmaps?limit=2&labelSelector=len=3",
        "/api/v1/namespaces/a/configmaps?limit=1",
        "/api/v1/namespaces?limit=2",
        "/api/v1/namespaces/shop/events?limit=1",
        "/apis/example.com/v1/widgets?limit=1",
    ] {
        let expected = pages(path, &[reference]).await;
        assert!(expected.len() > 1, "{path} has only one page: {expected:?}");
        for (order, servers) in [
            ("kube-apiserver, mirror", &[reference, mirrored][..]),
            ("mirror, kube-apiserver", &[mirrored, reference]),
            ("kube-apiserver, etcd", &[reference, forwarding]),
            ("etcd, kube-apiserver", &[forwarding, reference]),
            ("mirror, etcd", &[mirrored, forwarding]),
        ] {
            let got = pages(path, servers).await;
            if got != expected {
                failures.push(format!(
                    "GET {path}, page by page from {order}\n    expected {expected:?}\n    got      {got:?}"
                ));
            }
        }
    }
    // kube-apiserver misreads its own token here, and repeats an object. Its token still works.
    let path = "/api/v1/configmaps?limit=1&fieldSelector=metadata.namespace=a";
    for servers in [
        [reference, mirrored, forwarding],
        [forwarding, mirrored, mirrored],
    ] {
        let got = pages(path, &servers).await;
        if got != ["a/a +null", "a/a-b +null", "a/a.b +null"] {
            failures.push(format!("GET {path}, page by page, gave {got:?}"));
        }
    }
    failures
}

/// Each page's objects and remaining count, from the servers in turn.
async fn pages(path: &str, servers: &[&Http]) -> Vec<String> {
    let (mut pages, mut token, mut first) = (Vec::new(), String::new(), None);
    // The bound stops a token that leads back to itself.
    for server in servers.iter().cycle().take(50) {
        let reply = server.get(&format!("{path}&continue={token}")).await;
        if reply.status != 200 {
            pages.push(reply.text().into_owned());
            break;
        }
        let metadata: Value = reply.json()["metadata"].take();
        let moved = *first.get_or_insert(reply.revision()) != reply.revision();
        let revision = if moved { " at another revision" } else { "" };
        pages.push(format!(
            "{} +{}{revision}",
            reply.names().join(" "),
            metadata["remainingItemCount"]
        ));
        token = metadata["continue"].as_str().unwrap_or_default().to_owned();
        if token.is_empty() {
            break;
        }
    }
    pages
}
