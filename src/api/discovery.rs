//! The discovery documents, aggregated and legacy, for a set of resources that can only be read.

use serde_json::{Value, json};

use super::resource::Resource;
use super::version::preferred_first;

const VERBS: [&str; 3] = ["get", "list", "watch"];

/// One API group. Its versions are in order of preference.
pub struct Group<'a> {
    pub name: &'a str,
    versions: Vec<(&'a str, Vec<&'a Resource>)>,
    /// Some of its resources are unknown, and clients must not conclude that they are gone.
    stale: bool,
}

/// Groups come in the order of their first resource. `stale` names those with an unreadable CRD.
pub fn groups<'a>(
    resources: impl Iterator<Item = &'a Resource>,
    stale: impl Iterator<Item = &'a str>,
) -> Vec<Group<'a>> {
    let mut groups = Vec::new();
    for resource in resources {
        let versions = &mut find(&mut groups, &resource.group).versions;
        match versions
            .iter_mut()
            .find(|(name, _)| *name == resource.version)
        {
            Some((_, members)) => members.push(resource),
            None => versions.push((&resource.version, vec![resource])),
        }
    }
    for name in stale {
        find(&mut groups, name).stale = true;
    }
    for group in &mut groups {
        // Only a version can be marked stale, so a group needs one.
        if group.versions.is_empty() {
            group.versions.push(("v1", Vec::new()));
        }
        group.versions.sort_by(|a, b| preferred_first(a.0, b.0));
    }
    groups
}

fn find<'a, 'g>(groups: &'g mut Vec<Group<'a>>, name: &'a str) -> &'g mut Group<'a> {
    let found = groups.iter().rposition(|group| group.name == name);
    let index = found.unwrap_or_else(|| {
        groups.push(Group {
            name,
            versions: Vec::new(),
            stale: false,
        });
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

impl Group<'_> {
    /// `/apis/GROUP`.
    pub fn document(&self) -> Value {
        let mut group = self.summary();
        (group["kind"], group["apiVersion"]) = ("APIGroup".into(), "v1".into());
        group
    }

    /// `/apis/GROUP/VERSION`, if the group has that version.
    pub fn resource_list(&self, version: &str) -> Option<Value> {
        let (_, members) = self.versions.iter().find(|(name, _)| *name == version)?;
        let mut resources = Vec::new();
        for resource in members {
            let entry = |name: &str, singular: &str, verbs: &[&str]| json!({"name": name, "singularName": singular, "namespaced": resource.namespaced, "kind": resource.kind, "verbs": verbs});
            resources.push(with_aliases(
                resource,
                entry(&resource.plural, &resource.singular, &VERBS),
            ));
            if resource.has_status {
                resources.push(entry(&format!("{}/status", resource.plural), "", &["get"]));
            }
        }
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
            .map(|(version, _)| json!({"groupVersion": self.qualify(version), "version": version}))
            .collect();
        json!({"name": self.name, "preferredVersion": versions.first(), "versions": versions})
    }

    fn aggregated(&self) -> Value {
        let freshness = if self.stale { "Stale" } else { "Current" };
        let versions = self.versions.iter().map(|(version, members)| {
            let resources: Vec<_> = members.iter().copied().map(aggregated_resource).collect();
            json!({"version": version, "resources": resources, "freshness": freshness})
        });
        let metadata = match self.name {
            "" => json!({}),
            name => json!({"name": name}),
        };
        json!({"metadata": metadata, "versions": versions.collect::<Vec<_>>()})
    }
}

fn aggregated_resource(resource: &Resource) -> Value {
    // Empty stands for those of the list, and kube-apiserver spells out only a CRD's.
    let (group, version) = match resource.custom {
        Some(_) => (&*resource.group, &*resource.version),
        None => ("", ""),
    };
    let kind = json!({"group": group, "version": version, "kind": resource.kind});
    let mut entry = json!({
        "resource": resource.plural,
        "responseKind": kind,
        "scope": if resource.namespaced { "Namespaced" } else { "Cluster" },
        "singularResource": resource.singular,
        "verbs": VERBS,
    });
    if resource.has_status {
        entry["subresources"] =
            json!([{"subresource": "status", "responseKind": kind, "verbs": ["get"]}]);
    }
    with_aliases(resource, entry)
}

fn with_aliases(resource: &Resource, mut entry: Value) -> Value {
    for (key, names) in [
        ("shortNames", &resource.short_names),
        ("categories", &resource.categories),
    ] {
        if !names.is_empty() {
            entry[key] = json!(names);
        }
    }
    entry
}
