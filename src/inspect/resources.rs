//! The names of the resources, from which a command resolves what its user typed.

use serde::{Deserialize, Serialize};

use super::Inspector;
use crate::api::resource::Resource;
use crate::reads::ReadError;

#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Resources {
    /// Every served version, a resource's preferred one first.
    pub resources: Vec<Names>,
    /// Groups with a CRD that cannot be read, whose resources are missing above.
    pub unreadable_groups: Vec<String>,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Names {
    pub group: String,
    pub version: String,
    pub plural: String,
    pub singular: String,
    pub kind: String,
    pub short_names: Vec<String>,
    /// Such as `all`. An older server sends none.
    #[serde(default)]
    pub categories: Vec<String>,
    pub namespaced: bool,
}

impl Names {
    pub(super) fn of(resource: &Resource) -> Self {
        Self {
            group: resource.group.clone(),
            version: resource.version.clone(),
            plural: resource.plural.clone(),
            singular: resource.singular.clone(),
            kind: resource.kind.clone(),
            short_names: resource.short_names.clone(),
            categories: resource.categories.clone(),
            namespaced: resource.namespaced,
        }
    }
}

impl Inspector {
    pub async fn resources(&self) -> Result<Resources, ReadError> {
        let inventory = self.reads.catalog().inventory().await?;
        let names = inventory.served.iter().map(|it| Names::of(&it.resource));
        Ok(Resources {
            resources: names.collect(),
            unreadable_groups: inventory
                .unreadable
                .iter()
                .map(|(group, _)| group.clone())
                .collect(),
        })
    }
}
