//! Where each resource's keys lie under the prefix, and whose a given key is.

use std::sync::Arc;

use fnv::FnvHashMap;

use super::Mode;
use crate::api::nesting::Nesting;
use crate::api::resource::Resource;
use crate::store::origin::etcd::{Key, KeyRange};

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
            prefix => Key::new(prefix.trim_end_matches('/')).join("/"),
        };
        Ok(Self {
            mode: Mode::Alone,
            nesting: Nesting::DEFAULT,
            prefix,
            resources: resources.into_iter().map(Arc::new).collect(),
            primary,
            excluded,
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

    pub fn excluded_ranges(&self) -> Vec<KeyRange> {
        self.excluded
            .iter()
            .map(|directory| KeyRange::prefix(self.folder(directory)))
            .collect()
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
