//! Kubernetes' own resources, release by release. The facts are in [`table`].

mod notation;
mod settings;
mod table;

use std::ops::RangeInclusive;

pub use self::settings::{Feature, Settings};
use super::resource::{Resource, SelectableField};
use super::version;

/// The oldest Kubernetes release in the table: 1.32.
pub const OLDEST_MINOR: u32 = 32;
/// The newest Kubernetes release in the table: 1.37.
pub const NEWEST_MINOR: u32 = 37;
/// The release that is assumed where none is known: 1.34.
pub const DEFAULT_MINOR: u32 = 34;
/// How many releases the table has.
pub const RELEASES: usize = (NEWEST_MINOR - OLDEST_MINOR + 1) as usize;

/// A release's place in an array of [`RELEASES`].
pub fn release_index(minor: u32) -> usize {
    (minor.clamp(OLDEST_MINOR, NEWEST_MINOR) - OLDEST_MINOR) as usize
}

/// The stored resources that Kubernetes 1.`minor` serves by default, in the order of its
/// discovery: by group, then with the preferred version first, then by name.
pub fn resources(minor: u32) -> Vec<Resource> {
    // No alpha or beta version has been on by default since 1.32.
    select(minor, version::is_stable)
}

/// Those, and the alpha and beta ones that it serves only when told to, in the same order.
pub fn all_resources(minor: u32) -> Vec<Resource> {
    select(minor, |_| true)
}

/// Whether kube-apiserver itself owns this group in any release.
pub fn is_group(group: &str) -> bool {
    table::GROUPS.iter().any(|(name, _)| *name == group)
}

/// Whether kube-apiserver itself stores this resource in any release.
pub fn is_resource(group: &str, plural: &str) -> bool {
    row(group, plural).is_some()
}

/// The gate without which kube-apiserver leaves a resource out, even from a version that is on.
pub fn required_feature(resource: &Resource) -> Option<Feature> {
    row(&resource.group, &resource.plural)?.feature
}

fn row(group: &str, plural: &str) -> Option<&'static Row> {
    let groups = table::GROUPS.iter().filter(|(name, _)| *name == group);
    let mut rows = groups.flat_map(|(_, rows)| *rows);
    rows.find(|row| row.plural == plural)
}

/// Whether kube-apiserver serves this resource without storing it.
pub fn is_virtual(group: &str, version: &str, plural: &str) -> bool {
    version == "v1" && table::VIRTUAL.contains(&(group, plural))
}

/// Whether all that this group serves is virtual.
pub fn has_only_virtual(group: &str) -> bool {
    let mut groups = table::GROUPS.iter();
    groups.any(|(name, rows)| *name == group && rows.is_empty())
}

/// kube-apiserver's own groups, in the order of its discovery.
pub fn groups() -> impl Iterator<Item = &'static str> {
    table::GROUPS.iter().map(|(name, _)| *name)
}

fn select(minor: u32, wanted: impl Fn(&str) -> bool) -> Vec<Resource> {
    let (mut all, settings) = (Vec::new(), Settings::default());
    for (group, rows) in table::GROUPS {
        let first = all.len();
        for row in *rows {
            let served = row
                .versions
                .iter()
                .filter(|v| v.releases.contains(&minor) && wanted(v.name));
            all.extend(served.map(|version| row.resource(group, version, minor, settings)));
        }
        all[first..].sort_by(|a, b| {
            version::preferred_first(&a.version, &b.version).then(a.plural.cmp(&b.plural))
        });
    }
    all
}

/// One resource, in all its versions.
struct Row {
    plural: &'static str,
    kind: &'static str,
    namespaced: bool,
    versions: &'static [Version],
    directory: &'static str,
    short_names: &'static [&'static str],
    categories: &'static [&'static str],
    /// The first release with `NAME/status`.
    status_since: Option<u32>,
    selects_namespace: bool,
    fields: &'static [Field],
    feature: Option<Feature>,
}

struct Version {
    name: &'static str,
    releases: RangeInclusive<u32>,
    deprecation: Option<Deprecation>,
    /// In these releases, objects are stored in this other version, which the codec cannot convert.
    stored_as: Option<(RangeInclusive<u32>, &'static str)>,
}

struct Deprecation {
    since: u32,
    removed: Option<u32>,
    /// An apiVersion and a kind.
    replacement: Option<&'static str>,
}

struct Field {
    label: &'static str,
    /// `None` when the label is the path.
    paths: Option<&'static [&'static str]>,
    missing: &'static str,
    since: u32,
}

impl Row {
    fn resource(&self, group: &str, version: &Version, minor: u32, settings: Settings) -> Resource {
        let mut fields = SelectableField::metadata(self.selects_namespace);
        fields.extend(
            self.fields
                .iter()
                .filter(|f| f.since <= minor)
                .map(Field::selectable),
        );
        let mut resource = Resource {
            group: group.to_owned(),
            version: version.name.to_owned(),
            plural: self.plural.to_owned(),
            singular: self.kind.to_ascii_lowercase(),
            kind: self.kind.to_owned(),
            list_kind: format!("{}List", self.kind),
            namespaced: self.namespaced,
            directory: self.directory.to_owned(),
            short_names: owned(self.short_names),
            categories: owned(self.categories),
            has_status: self.status_since.is_some_and(|since| since <= minor),
            deprecation: None,
            fields,
            needs_conversion: None,
            release: Some(minor),
            settings,
            custom: None,
        };
        if let Some(deprecation) = version.deprecation.as_ref().filter(|d| d.since <= minor) {
            resource.deprecation = Some(deprecation.warning(&resource));
        }
        if let Some((_, stored)) = version.stored_as.as_ref().filter(|s| s.0.contains(&minor)) {
            resource.needs_conversion = Some(format!(
                "{} are stored as {group}/{stored}, and only kube-apiserver can convert them to {}",
                resource.qualified_name(),
                resource.api_version(),
            ));
        }
        resource
    }
}

impl Deprecation {
    fn warning(&self, resource: &Resource) -> String {
        let (api_version, kind) = (resource.api_version(), &resource.kind);
        let mut text = format!("{api_version} {kind} is deprecated in v1.{}+", self.since);
        if let Some(removed) = self.removed {
            text += &format!(", unavailable in v1.{removed}+");
        }
        if let Some(replacement) = self.replacement {
            text += &format!("; use {replacement}");
        }
        text
    }
}

impl Field {
    fn selectable(&self) -> SelectableField {
        SelectableField {
            label: self.label.to_owned(),
            paths: owned(self.paths.unwrap_or(&[self.label])),
            missing: self.missing,
        }
    }
}

fn owned(texts: &[&str]) -> Vec<String> {
    texts.iter().map(|&text| text.to_owned()).collect()
}

/// One version of a resource that some release serves, for tests.
#[cfg(test)]
pub fn named(api_version: &str, plural: &str) -> Resource {
    [34, NEWEST_MINOR, 36, 35, 33, OLDEST_MINOR]
        .into_iter()
        .flat_map(|minor| select(minor, |_| true))
        .find(|r| r.api_version() == api_version && r.plural == plural)
        .unwrap_or_else(|| panic!("no release serves {api_version} {plural}"))
}

#[cfg(test)]
mod tests {
    use std::collections::HashSet;

    use super::*;

    fn versions(all: Vec<Resource>, plural: &str) -> Vec<String> {
        all.iter()
            .filter(|r| r.plural == plural)
            .map(Resource::api_version)
            .collect()
    }

    #[test]
    fn no_release_serves_a_version_twice_or_nests_two_directories() {
        for minor in OLDEST_MINOR..=NEWEST_MINOR {
            let all = select(minor, |_| true);
            let names: HashSet<_> = all.iter().map(|r| (r.api_version(), &r.plural)).collect();
            assert_eq!(names.len(), all.len(), "1.{minor}");
            for (a, b) in all.iter().flat_map(|a| all.iter().map(move |b| (a, b))) {
                assert!(!a.directory.starts_with(&format!("{}/", b.directory)));
                assert_eq!(a.directory == b.directory, a.plural == b.plural);
            }
        }
    }

    #[test]
    fn versions_come_and_go_with_releases() {
        assert!(versions(resources(32), "servicecidrs").is_empty());
        assert_eq!(
            versions(resources(33), "servicecidrs"),
            ["networking.k8s.io/v1"]
        );
        assert_eq!(
            versions(all_resources(36), "servicecidrs"),
            ["networking.k8s.io/v1", "networking.k8s.io/v1beta1"]
        );
        assert_eq!(
            versions(all_resources(37), "servicecidrs"),
            ["networking.k8s.io/v1"]
        );
    }

    #[test]
    fn the_preferred_version_comes_first() {
        let served = versions(resources(34), "horizontalpodautoscalers");
        assert_eq!(served, ["autoscaling/v2", "autoscaling/v1"]);
        assert_eq!(
            versions(resources(34), "events"),
            ["v1", "events.k8s.io/v1"]
        );
    }

    #[test]
    fn only_alpha_versions_need_kube_apiserver_to_convert_them() {
        for minor in OLDEST_MINOR..=NEWEST_MINOR {
            for resource in select(minor, |name| !name.contains("alpha")) {
                assert_eq!(resource.needs_conversion, None);
            }
        }
    }

    #[test]
    fn a_warning_starts_with_the_release_that_deprecates() {
        assert!(resources(32).iter().all(|r| r.deprecation.is_none()));
        assert_eq!(
            named("storage.k8s.io/v1beta1", "volumeattributesclasses")
                .deprecation
                .unwrap(),
            "storage.k8s.io/v1beta1 VolumeAttributesClass is deprecated in v1.34+, \
             unavailable in v1.37+; use storage.k8s.io/v1 VolumeAttributesClass"
        );
    }

    #[test]
    fn groups_with_nothing_stored_are_built_in_too() {
        assert!(is_group("") && is_group("authorization.k8s.io") && !is_group("example.com"));
        assert!(is_virtual("", "v1", "bindings"));
        assert!(!is_virtual("", "v2", "bindings") && !is_virtual("", "v1", "pods"));
    }
}
