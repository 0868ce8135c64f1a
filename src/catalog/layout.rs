//! Where each resource's keys lie under the prefix, and whose a given key is.

use std::sync::Arc;

use fnv::FnvHashMap;

use super::Mode;
use crate::api::nesting::Nesting;
use crate::api::resource::Resource;
use crate::store::{Key, KeyRange};

const DEFINITIONS: &str = "apiextensions.k8s.io/customresourcedefinitions";
pub(super) const API_SERVICES: &str = "apiregistration.k8s.io/apiservices";

pub struct Layout {
    pub mode: Mode,
    pub nesting: Nesting,
    /// With a final slash, unless it is empty.
    prefix: Key,
    resources: Vec<Arc<Resource>>,
    /// For each directory, the index of the version that its values are read as by default.
    primary: FnvHashMap<Vec<u8>, usize>,
    excluded: Vec<String>,
    /// The directories that each further etcd holds.
    overrides: Vec<Vec<String>>,
}

pub enum Owner<'a> {
    /// An index into [`Layout::resources`].
    Builtin(usize),
    /// The key has the shape of a custom resource's. There may be no such CRD.
    Custom { group: &'a str, plural: &'a str },
}

impl Layout {
    /// `resources` has preferred versions first. `excluded` has names such as `events` or `widgets.example.com`.
    pub fn new(
        prefix: &str,
        resources: Vec<Resource>,
        excluded: &[String],
    ) -> Result<Self, String> {
        let excluded = excluded
            .iter()
            .map(|name| directory_of(name, &resources))
            .collect::<Result<_, _>>()?;
        let mut primary = FnvHashMap::default();
        for (index, resource) in resources
            .iter()
            .enumerate()
            .filter(|(_, r)| r.needs_conversion.is_none())
        {
            primary
                .entry(resource.directory.clone().into_bytes())
                .or_insert(index);
        }
        let prefix = match prefix {
            "" => Key::default(),
            prefix => Key::new(clean(prefix)),
        };
        Ok(Self {
            mode: Mode::Alone,
            nesting: Nesting::DEFAULT,
            prefix,
            resources: resources.into_iter().map(Arc::new).collect(),
            primary,
            excluded,
            overrides: Vec::new(),
        })
    }

    pub fn range(&self) -> KeyRange {
        KeyRange::prefix(self.prefix.clone())
    }

    pub fn resources(&self) -> &[Arc<Resource>] {
        &self.resources
    }

    pub fn folder(&self, directory: &str) -> Key {
        self.prefix.join([directory, "/"].concat())
    }

    /// The keys of all CRDs.
    pub fn definitions(&self) -> KeyRange {
        KeyRange::prefix(self.folder(DEFINITIONS))
    }

    pub fn definition(&self, group: &str, plural: &str) -> Key {
        self.prefix.join(format!("{DEFINITIONS}/{plural}.{group}"))
    }

    pub fn api_service(&self, group: &str, version: &str) -> Key {
        self.prefix
            .join([API_SERVICES, "/", version, ".", group].concat())
    }

    pub fn excludes(&self, directory: &str) -> bool {
        self.excluded.iter().any(|excluded| excluded == directory)
    }

    /// Moves what kube-apiserver's `--etcd-servers-overrides` calls `GROUP/RESOURCE` to the store of
    /// that number, from 1, unless it has been moved. Returns whether that moves anything, which there too it may not.
    pub fn relocate(&mut self, group: &str, plural: &str, store: usize) -> bool {
        let is_named = |resource: &&Arc<Resource>| {
            resource.group == group
                && (plural == "*" || resource.plural == plural)
                // The Events of both groups go where the core group's do.
                && group != "events.k8s.io"
                && ![DEFINITIONS, API_SERVICES].contains(&&*resource.directory)
                && !self.excludes(&resource.directory)
 && self.store_of(&resource.directory) == 0
        };
        let moved = Vec::from_iter(
            self.resources
                .iter()
                .filter(is_named)
                .map(|r| r.directory.clone()),
        );
        self.overrides
            .resize(self.overrides.len().max(store), Vec::new());
        self.overrides[store - 1].extend(moved.iter().cloned());
        !moved.is_empty()
    }

    /// The number of the store that holds a directory. The main one is 0.
    pub fn store_of(&self, directory: &str) -> usize {
        let holds = |directories: &Vec<String>| directories.iter().any(|held| held == directory);
        self.overrides
            .iter()
            .position(holds)
            .map_or(0, |index| index + 1)
    }

    /// The keys that a store covers, and the parts of them that it does not hold.
    pub fn keys_of(&self, store: usize) -> (KeyRange, Vec<KeyRange>) {
        let range = |directory: &String| KeyRange::prefix(self.folder(directory));
        let Some(index) = store.checked_sub(1) else {
            let elsewhere = self.excluded.iter().chain(self.overrides.iter().flatten());
            return (self.range(), elsewhere.map(range).collect());
        };
        let held = Vec::from_iter(self.overrides[index].iter().map(range));
        let start = held
            .iter()
            .map(|range| range.start.clone())
            .min()
            .unwrap_or_default();
        let end = held
            .iter()
            .filter_map(|range| range.end.clone())
            .max()
            .unwrap_or_default();
        let span = KeyRange {
            start,
            end: Some(end),
        };
        (span.clone(), span.without(held))
    }

    /// The folders that no store holds.
    pub fn excluded_folders(&self) -> impl Iterator<Item = Key> {
        self.excluded.iter().map(|directory| self.folder(directory))
    }

    pub fn is_primary(&self, resource: &Arc<Resource>) -> bool {
        self.primary
            .get(resource.directory.as_bytes())
            .is_some_and(|&i| Arc::ptr_eq(&self.resources[i], resource))
    }

    pub fn owner<'a>(&self, key: &'a Key) -> Option<Owner<'a>> {
        let path = key.strip_prefix(&*self.prefix)?;
        let mut directories = memchr::memchr_iter(b'/', path).map(|slash| &path[..slash]);
        if let Some(&index) = self.primary.get(directories.next()?) {
            return Some(Owner::Builtin(index));
        }
        let two_deep = directories.next()?;
        if let Some(&index) = self.primary.get(two_deep) {
            return Some(Owner::Builtin(index));
        }
        let (group, plural) = str::from_utf8(two_deep).ok()?.split_once('/')?;
        group
            .contains('.')
            .then_some(Owner::Custom { group, plural })
    }
}

/// The folder that kube-apiserver makes of its `--etcd-prefix`, with Go's `path.Join("/", prefix)`.
fn clean(prefix: &str) -> String {
    let mut parts = Vec::new();
    for part in prefix.split('/') {
        match part {
            "" | "." => {}
            ".." => _ = parts.pop(),
            name => parts.push(name),
        }
    }
    parts
        .iter()
        .fold("/".to_owned(), |path, name| path + name + "/")
}

fn directory_of(name: &str, resources: &[Resource]) -> Result<String, String> {
    let name = name.trim();
    let builtin = resources
        .iter()
        .find(|resource| resource.qualified_name() == name || resource.plural == name);
    match (builtin, name.split_once('.')) {
        (Some(resource), _) if resource.directory == DEFINITIONS => Err(format!(
            "{name} cannot be excluded: custom resources are found through them"
        )),
        (Some(resource), _) => Ok(resource.directory.clone()),
        (None, Some((plural, group))) if group.contains('.') && !name.contains('/') => {
            Ok(format!("{group}/{plural}"))
        }
        (None, _) => Err(format!(
            "{name:?} is not a resource; give a plural such as events or deployments.apps, or a CRD's full name"
        )),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::api::builtin;

    fn owner(key: &str) -> Option<String> {
        let layout = Layout::new("/registry", builtin::resources(34), &[]).unwrap();
        Some(match layout.owner(&Key::new(key))? {
            Owner::Builtin(index) => format!(
                "{} {}",
                layout.resources[index].api_version(),
                layout.resources[index].plural
            ),
            Owner::Custom { group, plural } => format!("custom {group} {plural}"),
        })
    }

    #[test]
    fn a_key_belongs_to_the_resource_of_its_whole_directory() {
        for (key, expected) in [
            ("/registry/pods/a/b", Some("v1 pods")),
            ("/registry/minions/n", Some("v1 nodes")),
            ("/registry/services/specs/a/b", Some("v1 services")),
            ("/registry/events/a/b", Some("v1 events")),
            (
                "/registry/horizontalpodautoscalers/a/b",
                Some("autoscaling/v2 horizontalpodautoscalers"),
            ),
            (
                "/registry/example.com/widgets/a/b",
                Some("custom example.com widgets"),
            ),
            ("/registry/pods", None),
            ("/registry/podsx/a/b", None),
            ("/registry/ranges/serviceips", None),
            ("/registry2/pods/a/b", None),
        ] {
            assert_eq!(owner(key).as_deref(), expected, "{key}");
        }
    }

    #[test]
    fn a_prefix_is_cleaned_as_kube_apiserver_cleans_it() {
        for prefix in ["registry", "/registry/", "//registry", "./x/../registry"] {
            assert_eq!(clean(prefix), "/registry/", "{prefix}");
        }
        assert_eq!(clean("/"), "/");
    }

    #[test]
    fn only_real_resources_can_be_excluded() {
        let exclude = |name: &str| {
            Layout::new("/registry/", builtin::resources(34), &[name.into()]).map(|l| l.excluded)
        };
        assert_eq!(exclude("nodes").unwrap(), ["minions"]);
        assert_eq!(
            exclude("widgets.example.com").unwrap(),
            ["example.com/widgets"]
        );
        assert!(exclude("evnets").unwrap_err().contains("not a resource"));
        assert!(
            exclude("customresourcedefinitions")
                .unwrap_err()
                .contains("cannot be excluded")
        );
    }
}
