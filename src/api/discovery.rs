//! The discovery documents, aggregated and legacy.

mod entries;

use serde_json::{Value, json};

use self::entries::Entry;
use super::builtin;
use super::resource::Resource;
use super::version::preferred_first;

/// What the documents describe.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Offer {
    /// A server that can only be read.
    Reads,
    /// The cluster, as kube-apiserver would. A controller takes a resource that is missing, or that
    /// lacks `delete`, for one with nothing to clean up, and kubectl keeps the documents for hours.
    Cluster,
}

/// One API group. Its versions are in order of preference.
pub struct Group<'a> {
    pub name: &'a str,
    versions: Vec<Version<'a>>,
}

struct Version<'a> {
    name: &'a str,
    entries: Vec<Entry<'a>>,
    /// Some of its resources are unknown, and clients must not conclude that they are gone.
    stale: bool,
}

/// What is known to exist beside the resources.
#[derive(Debug, Clone, Copy)]
pub enum Gap<'a> {
    /// A group with an unreadable CRD.
    Group(&'a str),
    /// A group and a version that only another server can describe.
    Version(&'a str, &'a str),
}

/// Built-in groups come first, and others in the order of their first resource.
pub fn groups<'a>(
    offer: Offer,
    resources: impl Iterator<Item = &'a Resource>,
    gaps: impl Iterator<Item = Gap<'a>>,
) -> Vec<Group<'a>> {
    let mut groups = Vec::new();
    builtin::groups().for_each(|name| _ = find(&mut groups, name));
    for resource in resources {
        let version = find(&mut groups, &resource.group).version(&resource.version);
        version.entries.push(Entry::stored(resource, offer));
    }
    for (group, entry) in Entry::all_virtual().filter(|_| offer == Offer::Cluster) {
        let entries = &mut find(&mut groups, group).version("v1").entries;
        entries.push(entry);
        entries.sort_by_key(|entry| entry.plural);
    }
    for gap in gaps {
        match gap {
            Gap::Version(group, version) => find(&mut groups, group).version(version).stale = true,
            Gap::Group(name) => {
                let group = find(&mut groups, name);
                // Only a version can be marked stale, so a group needs one.
                if group.versions.is_empty() {
                    group.version("v1");
                }
                group.versions.iter_mut().for_each(|it| it.stale = true);
            }
        }
    }
    groups.retain(|group| !group.versions.is_empty());
    for group in &mut groups {
        group
            .versions
            .sort_by(|a, b| preferred_first(a.name, b.name));
    }
    groups
}

fn find<'a, 'g>(groups: &'g mut Vec<Group<'a>>, name: &'a str) -> &'g mut Group<'a> {
    let found = groups.iter().rposition(|group| group.name == name);
    let index = found.unwrap_or_else(|| {
        let versions = Vec::new();
        groups.push(Group { name, versions });
        groups.len() - 1
    });
    &mut groups[index]
}

/// `/api` or `/apis`, as an APIGroupDiscoveryList.
pub fn aggregated(groups: &[Group]) -> Value {
    let items: Vec<_> = groups.iter().map(Group::aggregated).collect();
    json!({"kind": "APIGroupDiscoveryList", "apiVersion": "apidiscovery.k8s.io/v2", "metadata": {}, "items": items})
}

/// `/api`.
pub fn core_versions(address: &str) -> Value {
    let addresses = json!([{"clientCIDR": "0.0.0.0/0", "serverAddress": address}]);
    json!({"kind": "APIVersions", "versions": ["v1"], "serverAddressByClientCIDRs": addresses})
}

/// `/apis`.
pub fn group_list(groups: &[Group]) -> Value {
    let groups: Vec<_> = groups.iter().map(Group::summary).collect();
    json!({"kind": "APIGroupList", "apiVersion": "v1", "groups": groups})
}

/// `/version`. Generated clients insist on every field, even those that mean nothing here.
pub fn version(minor: u32) -> Value {
    let architecture = match std::env::consts::ARCH {
        "x86_64" => "amd64",
        "aarch64" => "arm64",
        other => other,
    };
    json!({
        "major": "1",
        "minor": minor.to_string(),
        "gitVersion": format!("v1.{minor}.0+watchcache-{}", env!("CARGO_PKG_VERSION")),
        "gitCommit": "",
        "gitTreeState": "",
        "buildDate": "",
        "goVersion": "",
        "compiler": "rustc",
        "platform": format!("{}/{architecture}", std::env::consts::OS),
    })
}

impl<'a> Group<'a> {
    fn version(&mut self, name: &'a str) -> &mut Version<'a> {
        let found = self.versions.iter().position(|it| it.name == name);
        let index = found.unwrap_or_else(|| {
            self.versions.push(Version {
                name,
                entries: Vec::new(),
                stale: false,
            });
            self.versions.len() - 1
        });
        &mut self.versions[index]
    }

    /// `/apis/GROUP`.
    pub fn document(&self) -> Value {
        let mut group = self.summary();
        (group["kind"], group["apiVersion"]) = ("APIGroup".into(), "v1".into());
        group
    }

    /// `/apis/GROUP/VERSION`, if the group has that version.
    pub fn resource_list(&self, version: &str) -> Option<Value> {
        let found = self.versions.iter().find(|it| it.name == version)?;
        let resources = Vec::from_iter(found.entries.iter().flat_map(Entry::legacy));
        Some(
            json!({"kind": "APIResourceList", "apiVersion": "v1", "groupVersion": self.qualify(version), "resources": resources}),
        )
    }

    fn qualify(&self, version: &str) -> String {
        match self.name {
            "" => version.to_owned(),
            name => format!("{name}/{version}"),
        }
    }

    fn summary(&self) -> Value {
        let versions: Vec<_> = self
            .versions
            .iter()
            .map(|it| json!({"groupVersion": self.qualify(it.name), "version": it.name}))
            .collect();
        json!({"name": self.name, "preferredVersion": versions.first(), "versions": versions})
    }

    fn aggregated(&self) -> Value {
        let versions = self.versions.iter().map(|version| {
            let freshness = if version.stale { "Stale" } else { "Current" };
            let resources = Vec::from_iter(version.entries.iter().map(Entry::aggregated));
            json!({"version": version.name, "resources": resources, "freshness": freshness})
        });
        let metadata = match self.name {
            "" => json!({}),
            name => json!({"name": name}),
        };
        json!({"metadata": metadata, "versions": versions.collect::<Vec<_>>()})
    }
}
