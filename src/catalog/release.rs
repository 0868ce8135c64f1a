//! The cluster's release, as far as etcd shows it, for a start while kube-apiserver is down.
//!
//! No stored object states it. But kube-apiserver keeps an APIService for each version that it
//! serves, and the kubelet a mirror pod if kube-apiserver runs as a static pod.

use serde_json::Value;

use super::layout::API_SERVICES;
use super::{Catalog, label_term};
use crate::api::builtin::{self, NEWEST_MINOR, OLDEST_MINOR};
use crate::codec;
use crate::store::{KeyRange, Snapshot};

/// kube-apiserver's label on the APIServices of its own groups.
const BUILTIN_LABEL: (&str, &str) = ("kube-aggregator.kubernetes.io/automanaged", "onstart");

impl Catalog {
    /// The known releases that the mirror leaves possible, oldest first. `None` until it is ready.
    pub fn possible_releases(&self) -> Option<Vec<u32>> {
        let state = self.stores[0].view().ok()?;
        let snapshot = state.snapshot();
        let range = |directory| KeyRange::prefix(self.layout.folder(directory));
        let (services, term) = (
            range(API_SERVICES),
            label_term(BUILTIN_LABEL.0, BUILTIN_LABEL.1),
        );
        let names = snapshot.with_term(&services, term);
        let names =
            names.filter_map(|entry| str::from_utf8(&entry.key[services.start.len()..]).ok());
        let evidence = Evidence {
            versions: names.filter_map(|name| name.split_once('.')).collect(),
            has_service_cidrs: snapshot.range(&range("servicecidrs")).next().is_some(),
            pods: static_pods(snapshot, &range("pods/kube-system")),
        };
        Some(evidence.releases())
    }
}

struct Evidence<'a> {
    /// Each served version, and its group.
    versions: Vec<(&'a str, &'a str)>,
    /// kube-apiserver makes one at its start, if it serves them.
    has_service_cidrs: bool,
    /// The release of each of kube-apiserver's static pods.
    pods: Vec<u32>,
}

impl Evidence<'_> {
    fn releases(&self) -> Vec<u32> {
        let fitting = Vec::from_iter((OLDEST_MINOR..=NEWEST_MINOR).filter(|&it| self.fits(it)));
        // In the middle of an upgrade, clients may rely only on the oldest.
        match self.pods.iter().min() {
            Some(oldest) if fitting.contains(oldest) => vec![*oldest],
            Some(oldest) if !(OLDEST_MINOR..=NEWEST_MINOR).contains(oldest) => Vec::new(),
            _ => fitting,
        }
    }

    fn fits(&self, minor: u32) -> bool {
        let all = builtin::all_resources(minor);
        let has = |&(version, group): &(&str, &str)| {
            builtin::has_only_virtual(group)
                || all
                    .iter()
                    .any(|it| it.group == group && it.version == version)
        };
        let serves_service_cidrs = all.iter().any(|it| {
            it.plural == "servicecidrs" && self.versions.contains(&(&it.version, &it.group))
        });
        !self.versions.is_empty()
            && self.versions.iter().all(has)
            && (serves_service_cidrs || !self.has_service_cidrs)
    }
}

fn static_pods(snapshot: &Snapshot, kube_system: &KeyRange) -> Vec<u32> {
    let pods = snapshot.with_term(kube_system, label_term("component", "kube-apiserver"));
    let pods = pods.filter_map(|entry| codec::parse(&codec::decode(&entry.value).ok()?).ok());
    pods.filter_map(|pod| release_of(&pod)).collect()
}

/// From the release that a mirror pod emulates, or else from its image's tag.
fn release_of(pod: &Value) -> Option<u32> {
    pod["metadata"]["annotations"].get("kubernetes.io/config.mirror")?;
    let container = &pod["spec"]["containers"][0];
    let words = ["command", "args"].map(|list| container[list].as_array());
    let mut words = words.into_iter().flatten().flatten();
    let emulated = words.find_map(|word| word.as_str()?.strip_prefix("--emulated-version="));
    let version = match emulated {
        Some(version) => version.trim_start_matches("kube="),
        None => {
            let image = container["image"].as_str()?.split('@').next()?;
            image.rsplit_once(':')?.1.trim_start_matches('v')
        }
    };
    let minor = version.strip_prefix("1.")?.split(['.', '-', ',']).next();
    minor?.parse().ok()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn releases(services: &[&str], has_service_cidrs: bool, pods: &[u32]) -> Vec<u32> {
        let common = ["v1.", "v1.networking.k8s.io", "v1.authorization.k8s.io"];
        let names = common.iter().chain(services);
        let evidence = Evidence {
            versions: names.filter_map(|name| name.split_once('.')).collect(),
            has_service_cidrs,
            pods: pods.to_vec(),
        };
        evidence.releases()
    }

    #[test]
    fn served_versions_rule_releases_out_and_static_pods_choose_among_the_rest() {
        let devices = ["v1.resource.k8s.io"];
        assert_eq!(releases(&[], false, &[])[0], 32);
        assert_eq!(releases(&["v1beta1.networking.k8s.io"], true, &[])[0], 32);
        assert_eq!(releases(&[], true, &[])[0], 33);
        assert_eq!(releases(&devices, true, &[]), [34, 35, 36, 37]);
        assert_eq!(releases(&devices, true, &[36, 35]), [35]);
        assert_eq!(releases(&devices, true, &[33])[0], 34);
        assert!(releases(&devices, true, &[NEWEST_MINOR + 1]).is_empty());
        assert!(releases(&["v1beta3.flowcontrol.apiserver.k8s.io"], false, &[]).is_empty());
    }

    #[test]
    fn a_static_pod_names_its_release() {
        let pod = |image: &str, flag: &str| {
            let container = json!({"image": image, "command": ["kube-apiserver", flag]});
            let metadata = json!({"annotations": {"kubernetes.io/config.mirror": "1"}});
            json!({"metadata": metadata, "spec": {"containers": [container]}})
        };
        for (image, flag, expected) in [
            ("registry.example:5000/kube-apiserver:v1.35.2", "", Some(35)),
            ("kube-apiserver:v1.36.0-rc.1@sha256:00", "", Some(36)),
            (
                "kube-apiserver:v1.35.2",
                "--emulated-version=kube=1.34",
                Some(34),
            ),
            ("registry.example:5000/kube-apiserver", "", None),
        ] {
            assert_eq!(release_of(&pod(image, flag)), expected, "{image}");
        }
        let mut ordinary = pod("kube-apiserver:v1.35.2", "");
        ordinary["metadata"].take();
        assert_eq!(release_of(&ordinary), None);
    }
}
