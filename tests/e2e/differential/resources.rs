//! The cases that every resource gets. kube-apiserver's discovery says which there are.

use serde_json::Value;
use support::Http;

use super::case::{Case, get};
use super::cases::STREAM;
use super::world::World;

pub const DISCOVERY: &str = "application/json;g=apidiscovery.k8s.io;v=v2;as=APIGroupDiscoveryList";

/// One version of a stored resource.
pub struct Served {
    /// `/api/v1`, `/apis/apps/v1`.
    root: String,
    plural: String,
}

impl Served {
    pub fn collection(&self) -> String {
        format!("{}/{}", self.root, self.plural)
    }

    /// The path of an object that is listed as `namespace/name` or `name`.
    fn object(&self, listed: &str) -> String {
        match listed.split_once('/') {
            Some((namespace, name)) => format!(
                "{}/namespaces/{namespace}/{}/{name}",
                self.root, self.plural
            ),
            None => format!("{}/{listed}", self.collection()),
        }
    }
}

pub async fn discover(apiserver: &Http) -> Vec<Served> {
    let each = |value: &Value| value.as_array().cloned().unwrap_or_default();
    let text = |value: &Value| value.as_str().unwrap_or_default().to_owned();
    let mut served = Vec::new();
    for prefix in ["/api", "/apis"] {
        for group in each(
            &apiserver
                .accept(DISCOVERY)
                .get(prefix)
                .await
                .success()
                .json()["items"],
        ) {
            for version in each(&group["versions"]) {
                let (group, name) = (text(&group["metadata"]["name"]), text(&version["version"]));
                let root = format!("{prefix}/{group}/{name}").replace("//", "/");
                let resources = each(&version["resources"]).into_iter();
                let stored = resources.filter(|r| each(&r["verbs"]).contains(&"watch".into()));
                served.extend(stored.map(|r| Served {
                    root: root.clone(),
                    plural: text(&r["resource"]),
                }));
            }
        }
    }
    assert!(
        served.iter().any(|resource| resource.plural == "pods"),
        "discovery is empty"
    );
    served
}

pub fn compact_cases(world: &World) -> Vec<Case> {
    let mut cases = Vec::new();
    for list in world.served.iter().map(Served::collection) {
        // The list has shown the objects, so the streams need only show their bookmarks.
        let stream = || get!(200, "{list}?{STREAM}&labelSelector=no=match").until_bookmark();
        cases.extend([get!(200, "{list}"), get!(200, "{list}").table(), stream()]);
        if !list.contains("example.com") {
            cases.extend([get!(200, "{list}").protobuf(), stream().protobuf()]);
        }
    }
    cases.into_iter().map(Case::mirror_only).collect()
}

pub async fn cases(world: &World) -> Vec<Case> {
    let mut cases = Vec::new();
    for resource in &world.served {
        let list = resource.collection();
        let names = world.reference.get(&list).await.success().names();
        let object = resource.object(names.last().unwrap_or_else(|| panic!("{list} is empty")));
        let status = world
            .reference
            .get(&format!("{object}/status"))
            .await
            .status;
        let protobuf = if resource.root.contains("example.com") {
            406
        } else {
            200
        };
        cases.extend(super::views::of_resource(&list, &object));
        cases.extend([
            get!(200, "{list}"),
            get!(protobuf, "{list}").protobuf(),
            get!(200, "{object}"),
            get!(200, "{object}?pretty=true"),
            get!(protobuf, "{object}").protobuf(),
            get!(status, "{object}/status"),
            get!(404, "{object}-absent"),
            get!(400, "{list}?fieldSelector=no.such=field"),
            get!(200, "{list}?{STREAM}").until_bookmark(),
            get!(protobuf, "{list}?{STREAM}")
                .protobuf()
                .until_bookmark(),
        ]);
    }
    cases
}
